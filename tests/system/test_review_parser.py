"""When agentjail-parse fails, `diff` and `apply` stop, and the review loses nothing."""

from rig.review import assert_clean, commit_files, listed, reviewed, snapshot
from rig.user import ok

WORK = """
    echo new >a; echo log >kept.log; git add -f a kept.log; git commit -qm work
    git branch -D old; git branch topic; git pack-refs --all
    git remote add new https://a.test/r
"""


def prepare(user):
    commit_files(user, {"a": "a\n", ".gitignore": "*.log\n"})
    ok(user.free("git branch old; git pack-refs --all"))
    reviewed(user, WORK)


def test_apply_changes_nothing_whichever_request_fails(user):
    prepare(user)
    before = snapshot(user.project)

    for when in range(1, 100):
        result = user.run("strace", "-o", "/dev/null", "-e", "trace=sendmsg", "-e",
                          f"inject=sendmsg:error=EIO:when={when}", "agentjail", "apply", "--force")
        if result.returncode == 0:
            break
        assert result.returncode == 125 and "Input/output error" in result.stderr, when
        assert snapshot(user.project) == before, when

    assert result.returncode == 0 and when > 5
    assert ok(user.free("git branch --list old topic; git remote")).split() == ["topic", "new"]
    assert_clean(user)


def test_diff_shows_nothing_without_the_parser(user):
    prepare(user)
    ok(user.free(f"cp -r {user.prefix} ~/moved; rm ~/moved/libexec/agentjail/agentjail-parse"))

    result = user.run(user.home / "moved/bin/agentjail", "diff")
    assert (result.returncode, result.stdout) == (125, "")
    assert "agentjail-parse" in result.stderr
    assert set(listed(user)) == {"a", "kept.log"}
