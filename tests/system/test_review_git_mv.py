"""`git mv` of a directory under review, where the overlay itself cannot rename one."""

import pytest

from rig.review import REVIEW, assert_clean, commit_files, listed, reviewed, snapshot
from rig.user import ok

FILES = {"src/a": "a\n", "src/deep/b": "b\n", "src/closed/c": "c\n", "other/d": "d\n",
         "place/e": "e\n"}


@pytest.mark.parametrize("script, flags", [
    ("git mv src lib", ()),
    ("git -c alias.move=mv move src lib", ()),
    ("git status; /usr/bin/git mv -v -- src/ other place", ("-p", "agent")),
    ("echo more >>src/a; git -c a.b=c -C src mv deep ../moved", ()),
    ("(cd src; git mv ../src ../lib)", ()),
    ("git mv src lib; git mv lib src", ()),
    ("! git mv src missing/lib; git mv -n other lib", ()),
])
def test_it_ends_as_without_a_review(user, script, flags):
    commit_files(user, FILES)
    ok(user.free("ln -s a src/link; mkdir -m 750 src/empty; chmod 555 src/closed; cp -a . ../copy"))
    copy = user.project / "../copy"
    script += "; git add -A; git commit -q --allow-empty -m moved"
    ok(user.free(f"set -e; {script}", cwd=copy))
    reviewed(user, script, *flags)
    ok(user.agentjail("apply"))
    assert snapshot(user.project, [".git"]) == snapshot(copy, [".git"])
    assert_clean(user)


def test_a_hidden_file_stays_hidden_and_in_place(user):
    commit_files(user, FILES)
    user.write(user.project / "src/deep/key", "secret\n")
    result = user.jailed("git mv src lib; touch new; grep -r secret .; ls", *REVIEW,
                         "--hide", "src/deep/key")
    assert result.stdout.split() == ["new", "other", "place", "src"] and "busy" in result.stderr
    assert listed(user) == {"new": "added"}


def test_a_move_that_stops_half_way_is_put_back(user):
    commit_files(user, FILES)
    # An overlay cannot copy a file of another user's.
    (user.project / "src/deep/roots").write_text("")
    result = user.jailed("git mv src lib; touch new; ls", *REVIEW)
    assert result.stdout.split() == ["new", "other", "place", "src"] and "fatal" in result.stderr
    assert listed(user) == {"new": "added"}
