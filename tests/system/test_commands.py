"""Command rules."""

import subprocess

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.user import ok

DENY_PUSH = ("--set", "commands.git push=deny")
# A rule for every program makes the run use the seccomp listener, and no stand-ins.
LISTENER = ("--set", "commands.* --unheard-of=deny")


@pytest.fixture
def remote(user):
    """Gives the number of branches that a remote inside the project has."""
    user.init_repository()
    ok(user.free("git init -q --bare remote && git remote add origin $PWD/remote"))
    return lambda: len(ok(user.free("git -C remote branch")).split())


@pytest.mark.parametrize("push", [
    "git push origin main",
    "/usr/bin/git -C . -c a.b=c --no-pager push origin main",
    "git --git-dir .git push origin main",
    "env nice xargs git <<<'push origin main'",
    "git -c alias.up=push up origin main",
    "exec -a other git push origin main",
    "python3 -c 'import subprocess; subprocess.check_call(\"git push origin main\".split())'",
    "python3 -c 'import os; os.execve(os.open(\"/usr/bin/git\", 0), "
    "\"x push origin main\".split(), os.environ)'",
])
@pytest.mark.parametrize("mode, flags", [("allowlist", ()), ("allowlist", LISTENER),
                                         ("none", LISTENER)])
def test_a_denied_command_says_why_on_its_own_standard_error(user, remote, push, mode, flags):
    result = user.jailed(f"({push}) 2>said", *DENY_PUSH, "--net", mode, *flags)
    assert result.returncode != 0 and remote() == 0
    said = (user.project / "said").read_text()
    assert said.count("agentjail: 'git push' was not run") == 1 and "commands.git push" in said
    assert "[commands]: git push = allow" in result.stderr

    ok(user.jailed(push, "--net", mode))
    assert remote() == 1


def test_commands_that_only_look_alike_run(user, remote):
    result = user.jailed("""
        set -e; touch push; git add push; git commit -qm push; git log -1 -- push; git branch push
        echo >push; git --no-pager stash push -q; echo git push; ./missing/git push || test $? = 127
    """, *DENY_PUSH, "-p", "git")
    assert result.returncode == 0 and "agentjail" not in result.stderr


def test_the_first_command_is_judged_too_and_its_arguments_are_not_logged(user, remote):
    result = user.agentjail("-q", *DENY_PUSH, "--", "git", "push", "https://hunter2@example.org")
    assert (result.returncode, result.stderr.count("\n")) == (126, 1)
    [line] = user.audit("command")
    assert (line["subject"], line["verdict"]) == ("git push", "deny")
    assert "hunter2" not in ok(user.agentjail("log", "--json"))


def test_an_agent_is_asked_before_it_pushes_and_then_goes_on(user, remote):
    flags = ("-p", "claude-code", "--set", "jail.ask=wait")
    jail = user.start_jailed("git push -q origin main && git push -q origin main:other", *flags)
    [asked] = wait_for(user.pending)
    assert (asked["kind"], asked["subject"], asked["program"], asked["detail"]) == (
        "command", "git push", "bash", "git push -q origin main")
    assert remote() == 0

    ok(user.agentjail("approve", "--always", asked["id"]))
    assert (jail.wait(TIMEOUT), remote()) == (0, 2)
    ok(user.jailed("git push -q origin main:third", "-p", "claude-code"))


@pytest.mark.parametrize("command, verdict", [
    ("npm publish", 2), ("npm --registry https://mirror.test publish", 2), ("npm run publish", 0),
    ("cargo +nightly publish", 2), ("twine upload dist/x", 2), ("mvn clean deploy", 2),
    ("./gradlew build publish", 2), ("npm install", 0), ("git -C x push", 2), ("git pull", 0),
    ("python3 -m twine upload", 2), ("gradlew :lib:publish", 2), ("mvn deploy:deploy-file", 2),
    ("gradlew publishToMavenLocal", 0), ("yarn workspace a npm publish", 2), ("npm pub", 2),
])
def test_an_agent_is_asked_before_it_publishes(user, command, verdict):
    assert user.agentjail("why", "-p", "claude-code", "run", *command.split()).returncode == verdict


def test_a_waiting_command_holds_up_no_other_and_can_be_killed(user):
    jail = user.start_jailed("id & read; uname; kill $!; wait $!; echo $?", "--set",
                             "commands.id=ask", "--set", "jail.ask=wait", stdin=subprocess.PIPE)
    wait_for(user.pending)
    assert jail.communicate("\n", timeout=TIMEOUT)[0] == "Linux\n143\n"


def test_once_covers_only_the_command_line_that_was_shown(user):
    jail = user.start_jailed("for word in a b c; do printf '%s' $word | xargs echo & done; wait",
                             "--set", "commands.echo=ask", "--set", "jail.ask=wait")
    wait_for(lambda: len(user.pending()) == 3)
    ids = {each["detail"]: each["id"] for each in user.pending()}
    ok(user.agentjail("approve", "--once", ids["echo b"]))
    ok(user.agentjail("deny", ids["echo a"]))
    assert jail.communicate(timeout=TIMEOUT)[0] == "b\n"


@pytest.mark.parametrize("flags, said", [((), "126\n"), (LISTENER, "EPERM\n")])
def test_a_full_standard_error_cannot_hold_up_a_refusal(user, flags, said):
    script = user.python("""
        import os, subprocess
        unread, full = os.pipe()
        os.write(full, bytes(65536))
        try:
            print(subprocess.run(["id"], stderr=full).returncode)
        except PermissionError:
            print("EPERM")
    """)
    assert ok(user.jailed(script, "--set", "commands.id=deny", *flags, timeout=TIMEOUT)) == said


def test_a_catch_all_asks_about_each_program_by_name(user):
    flags = ("--set", "commands.*=ask", "--set", "commands.bash=allow", "--set", "jail.ask=wait")
    user.write(user.project / "a = allow", "#!/bin/sh\necho ran\n", 0o755)
    jail = user.start_jailed("'./a = allow'; uname; :", *flags)
    [asked] = wait_for(user.pending)
    assert asked["subject"] == "uname"
    ok(user.agentjail("approve", asked["id"]))
    assert jail.communicate()[0] == "Linux\n"


def test_without_a_rule_no_exec_goes_to_the_supervisor(user):
    def notifications(*flags):
        trace = user.outside / "trace"
        ok(user.run("strace", "-o", trace, "-e", "trace=ioctl", "agentjail", *flags, "--", "true"))
        return trace.read_text().count("NOTIF_RECV")

    assert (notifications(), notifications(*LISTENER)) == (0, 1)
