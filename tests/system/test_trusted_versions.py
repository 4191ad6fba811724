"""A committed .agentjail.ini is an ordinary file in the jail, and its versions stay trusted."""

import pytest

from rig.user import assert_refused, ok

SHOW = "echo $WHICH"


def commit_version(user, name):
    user.write(user.project / ".agentjail.ini",
               f"# {name}\n[profile]\ninclude = git, ./c/more.ini\n")
    user.write(user.project / "c/more.ini", f"[environment]\nWHICH = set {name}\n")
    ok(user.free(f"git switch -qc {name}; git add -A; git commit -qm {name}"))
    ok(user.agentjail("trust", "--yes"))


@pytest.fixture
def versions(user):
    user.init_repository()
    commit_version(user, "old")
    commit_version(user, "new")


def test_checkout_and_merge_work_and_the_next_start_names_the_change(user, versions):
    result = user.jailed("git checkout -q old && git status -s")
    assert (ok(result), result.stderr) == ("", "")
    ok(user.agentjail("explain"))

    result = user.jailed(SHOW, "-q")
    assert ok(result) == "old\n"
    told, new, gone = result.stderr.splitlines()
    assert "to a version that you have trusted before" in told
    assert "new:" in new and "old" in new and "gone:" in gone

    result = user.jailed("git merge -q new && git status -s")
    assert (ok(result), result.stderr) == ("", "")
    assert ok(user.jailed(SHOW)) == "new\n"


def roll_back(user, first, second):
    """Trusts two versions in turn, and lets a jail bring back the first."""
    for name, rules in (("first", first), ("second", second)):
        user.write(user.project / name, f"[filesystem]\n{rules}\n")
        ok(user.free(f"cp {name} .agentjail.ini"))
        ok(user.agentjail("trust", "--yes"))
    ok(user.jailed("cp first .agentjail.ini"))


@pytest.mark.parametrize("first, second", [
    ("~/data = read", ""), ("~/data = write", "~/data = read"), ("", "key = hide"),
    ("", "key = read"), ("~/data = write", "~/data = write\n~/data/key = read"),
    ("", "[network]\na.test = deny"), ("[jail]\nnetwork = host", ""),
])
def test_a_jail_cannot_take_back_what_the_user_took_away(user, first, second):
    user.write(user.home / "data/key")
    roll_back(user, first, second)
    assert_refused(user.jailed("true"), "has changed")

    ok(user.agentjail("trust", "--yes"))
    for name in ("second", "first", "first"):
        ok(user.jailed(f"cp {name} .agentjail.ini"))


def test_a_version_that_grants_less_passes_and_a_yes_to_it_takes_the_rest_away(user):
    user.write(user.home / "data/key")
    roll_back(user, "key = hide", "~/data = read\n[network]\na.test = allow")
    ok(user.jailed("test ! -e ~/data/key && cp second .agentjail.ini"))
    ok(user.jailed("test -e ~/data/key && cp first .agentjail.ini"))
    ok(user.agentjail("trust", "--yes"))
    ok(user.jailed("cp second .agentjail.ini"))
    assert_refused(user.jailed("true"), "has changed")


def test_a_mixture_of_two_versions_is_not_trusted(user, versions):
    ok(user.jailed("git checkout -q old -- c"))
    assert_refused(user.jailed("true"), "has changed")


def test_having_no_file_needs_a_yes_once_and_is_always_named(user, versions):
    ok(user.jailed("git checkout -q main"))
    assert_refused(user.jailed("true"), "is gone")
    ok(user.agentjail("trust", "--yes"))
    ok(user.jailed("git checkout -q old"))
    ok(user.agentjail("trust", "--yes"))
    assert ok(user.jailed(SHOW + "; rm .agentjail.ini")) == "old\n"
    result = user.jailed(SHOW)
    assert ok(result) == "\n" and "is gone since the last run" in result.stderr


def test_revoke_drops_every_version(user, versions):
    ok(user.agentjail("trust", "--revoke"))
    for branch in ("old", "new"):
        ok(user.free(f"git checkout -q {branch}"))
        assert_refused(user.jailed("true"), "is not trusted")


@pytest.mark.parametrize("start", ["part", "part/sub"])
def test_removing_the_file_does_not_make_the_surrounding_repository_the_project(user, start):
    user.init_repository()
    user.write(user.project / "part/.agentjail.ini", "[filesystem]\nsub/key = hide\n")
    user.write(user.project / "part/sub/key")
    ok(user.agentjail("trust", "--yes", cwd=user.project / "part"))
    ok(user.jailed("rm .agentjail.ini", cwd=user.project / "part"))
    assert_refused(user.jailed("true", cwd=user.project / start), "part/.agentjail.ini", "is gone")


def test_a_profile_that_needs_no_trust_stays_read_only(user):
    user.write(user.project / "own.ini")
    user.write(user.project / ".agentjail.ini", "[profile]\ninclude = ./own.ini\n")
    ok(user.agentjail("trust", "--yes"))
    user.assert_walled("echo >>own.ini", "-p", "./own.ini")
