"""`why` answers even if a run would be refused for a reason that changes no verdict."""

import pytest

from rig.user import assert_refused, ok

SECRET = ["--set", "secrets.TOKEN=a.test"]


def assert_only_why_answers(agentjail, flags, refusal):
    assert_refused(agentjail("explain", *flags), refusal)
    assert ok(agentjail("why", *flags, "write", "file")).startswith("allow:")
    denied = agentjail("why", *flags, "write", "/usr/file")
    assert (denied.returncode, denied.stderr) == (1, "")


@pytest.mark.parametrize("flags, refusal", [
    ([*SECRET, "--set", "secrets.TOKEN.command=no-such-program"], "is missing"),
    (["--set", "http.GET a.test/**=allow", "--net", "host"], "network = host"),
])
def test_why_ignores_secrets_and_http_rules(user, flags, refusal):
    assert_only_why_answers(user.agentjail, flags, refusal)


def test_why_ignores_a_bad_count_of_git_settings(user):
    user.init_repository()
    user.mkdir(user.project / ".git/worktrees")
    assert_only_why_answers(user.agentjail, ["--env", "GIT_CONFIG_COUNT=one"], "not a number")


@pytest.mark.parametrize("landlock, flags, refusal", [
    ("error=ENOSYS", [], "Landlock is not available"),
    ("retval=2", ["--net", "host"], "abstract sockets"),
])
def test_why_ignores_an_old_kernel(user, landlock, flags, refusal):
    def agentjail(*arguments):
        return user.run("strace", "-o", "/dev/null", "-e",
                        f"inject=landlock_create_ruleset:{landlock}", "agentjail", *arguments)

    assert_only_why_answers(agentjail, flags, refusal)
