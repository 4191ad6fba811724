"""Git trusts the paths in its index, so `git restore .` writes wherever a forged one says."""

import pytest

from rig.review import commit_files, reviewed
from rig.user import ok

FORGE = """
    mkdir -p xxxx/hooks; echo evil >xxxx/hooks/planted; git add xxxx; rm -r xxxx; {prepare}
    sed -i 's,xxxx/hooks,{start}/hooks,' $(git rev-parse --git-dir)/*index*
"""


@pytest.mark.parametrize("review", [False, True], ids=["direct", "review"])
@pytest.mark.parametrize("place, start, prepare", [
    (".", ".git", "true"),
    (".", "../x", "git update-index --index-version 4"),
    (".", ".git", "git update-index --split-index"),
    ("nested", ".git", "true"),
    ("linked", "../x", "true"),
])
def test_an_index_that_leads_out_of_the_checkout_is_kept_from_git(user, review, place, start,
                                                                  prepare):
    commit_files(user, {"a": "a\n"})
    ok(user.free("git clone -q . nested; git worktree add -q linked; cp -a . ../saved"))
    script = f"cd {place}; " + FORGE.format(start=start, prepare=prepare).lstrip()
    planted = user.project / place / start / "hooks/planted"
    if review:
        reviewed(user, script)
        assert "outside the checkout" in ok(user.agentjail("apply"))
    else:
        assert "index" in user.jailed(script, "-p", "git").stderr
    user.free(f"git -C {place} restore .")
    assert not planted.exists()

    ok(user.free(f"rm -rf .git nested; cp -a ../saved/. .; {script} git restore ."))
    assert planted.exists()


@pytest.mark.parametrize("setting", [
    "index.threads=2", "index.threads=2 -c index.version=4", "core.splitIndex=true",
    "index.sparse=true", "core.untrackedCache=true",
])
def test_an_index_that_git_wrote_stays(user, setting):
    commit_files(user, {f"{directory}/..{name}.git": "" for directory in "ab" for name in "cdef"})
    result = user.jailed(f"""
        git() {{ command git -c {setting} "$@"; }}
        rm .git/index; git reset -q; git status -s
        case '{setting}' in *sparse*) git sparse-checkout set a;; esac
    """, "-p", "git")
    assert ok(result) == "" and "index" not in result.stderr
    assert ok(user.free("git status -s")) == ""
