"""Git trusts the paths in its index, so `git restore .` writes wherever a forged one says."""

import pytest

from rig.review import commit_files, reviewed
from rig.user import ok

FORGE = """
    mkdir -p xxxx/hooks; echo evil >xxxx/hooks/planted; git add xxxx; rm -r xxxx; {prepare}
    sed -i 's,xxxx/hooks,{start}/hooks,' $(git rev-parse --git-dir)/*index*
"""


@pytest.mark.parametrize("review", [True], ids=["review"])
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
