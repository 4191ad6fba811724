"""The summary says only what is still true, and new. `log` keeps all of it."""

import json

import pytest

from rig.dialer import Dialer
from rig.internet import ECHO_PORT, WEB
from rig.laptop import wait_for
from rig.user import ok

once = pytest.mark.gates("seccomp")
NAME = f"allowed.test:{ECHO_PORT}"
ASK = ("--set", "jail.ask=wait", "--set", "network.*:*=ask")
KEY = "-----BEGIN PRIVATE KEY-----\nMIIBdummy\n-----END PRIVATE KEY-----\n"


def stored(user):
    return ok(user.agentjail("log")).partition("\nSummary:\n")[2]


@once
@pytest.mark.parametrize("host, grant", [
    ("allowed.test", NAME), ("allowed.test", "*.test:*"), (WEB, f"{WEB}/32:*"),
])
def test_a_host_that_was_since_granted_is_only_in_the_log(user, internet, host, grant):
    jail = Dialer(user)
    assert not jail.reaches(host, ECHO_PORT) and not jail.reaches("other.example", ECHO_PORT)
    jail.grant("--allow", grant)
    summary = jail.finish()
    assert "refused other.example" in summary and host not in summary
    assert f"refused {host}" in stored(user) and "refused other.example" in stored(user)


def test_a_grant_of_another_port_leaves_the_refusal_and_a_revoke_lets_it_return(user, internet):
    jail = Dialer(user, "--allow", "allowed.test", "--allow", "other.test")
    for host in ("allowed.test", "other.test"):
        assert not jail.reaches(host, ECHO_PORT)
    wait_for(lambda: stored(user).count("refused") == 2)
    jail.grant("--allow", NAME, "--allow", "other.test:22")
    jail.revoke("--allow", NAME)
    assert not jail.reaches("allowed.test", ECHO_PORT)
    summary = jail.finish()
    assert summary.count(f"refused {NAME}") == summary.count("refused other.test") == 1


@once
def test_a_host_that_got_a_yes_at_the_second_question_is_not_named(user, internet):
    jail = Dialer(user, *ASK)
    print("dial a allowed.test", ECHO_PORT, file=jail.jail.stdin, flush=True)
    jail.answer(NAME, "deny")
    jail.jail.stdout.readline()
    jail.revoke("--allow", NAME)
    print("dial a allowed.test", ECHO_PORT, file=jail.jail.stdin, flush=True)
    jail.answer(NAME, "approve")
    assert jail.jail.stdout.readline() == "ok\n"
    assert jail.finish() == "" and f"refused {NAME}" in stored(user)


@once
def test_a_connection_leaves_the_refusal_of_a_record(user, internet):
    script = user.python(f"""
        import socket
        client = socket.socket(2, 2)
        client.connect(("127.0.0.1", 53))
        client.send(b"id\\1\\0\\0\\1" + bytes(6) + b"\\7allowed\\4test\\0\\0\\x10\\0\\1")
        client.recv(512)
        client = socket.create_connection(("allowed.test", {ECHO_PORT}))
        client.send(b"hi\\n")
        client.recv(3)
    """)
    result = user.jailed(script, "--allow", "*.test:*")
    assert result.returncode == 0 and "need a rule for the exact name" in result.stderr


@pytest.mark.parametrize("killed", [False, True])
def test_wait_and_the_next_run_leave_out_a_command_that_was_since_granted(user, killed):
    rules = ("--set", "commands.date=deny", "--set", "commands.uname=deny")
    started = json.loads(ok(user.agentjail("start", "--json", *rules)))
    user.agentjail("exec", "--", "sh", "-c", "date; uname")
    ok(user.agentjail("grant", "--set", "commands.date=allow"))
    if killed:
        ok(user.run("kill", "-KILL", started["pid"]))
        wait_for(lambda: ok(user.agentjail("ps", "--json")) == "")
        shown = wait_for(lambda: user.jailed("true").stderr)
    else:
        shown = ok(user.agentjail("stop", "--json")) + user.agentjail("wait").stderr
    assert "refused uname" in shown and "refused date" not in shown


def test_hidden_and_redacted_files_are_named_once_for_a_project(user):
    def add_secrets(project):
        user.write(project / ".env", "API_KEY=sk-0123456789abcdefghijklmnopqrstuv\n")
        user.write(project / "tls.key", KEY)

    def run(*flags, **options):
        return user.jailed("cat .env", "-p", "agent", *flags, **options).stderr

    add_secrets(user.project)
    assert run("-q") == ""
    first = run()
    assert "tls.key was hidden" in first and "placeholders in .env" in first
    assert run() == ""
    assert "tls.key was hidden" in stored(user) and "placeholders in .env" in stored(user)

    user.write(user.project / "new.key", KEY)
    later = run()
    assert "new.key was hidden" in later and "tls.key" not in later
    add_secrets(user.outside)
    assert run(cwd=user.outside) == first


def test_a_hidden_file_that_was_since_granted_is_not_named(user):
    for name in ("one.key", "two.key"):
        user.write(user.project / name, KEY)
    ok(user.agentjail("start", "-p", "agent"))
    ok(user.agentjail("grant", "--read", "one.key"))
    summary = user.agentjail("stop").stderr
    assert "two.key was hidden" in summary and "one.key" not in summary
