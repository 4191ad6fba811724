"""`explain` shows the warnings that a run shows, and refuses what a run refuses."""

import json

import pytest

from rig.user import assert_refused, ok

HOST = ["--net", "host"]
HTTP = ["--set", "http.GET a.test/**=allow"]
SECRET = ["--set", "secrets.TOKEN=a.test"]
WARNING = "agentjail: warning: "


def source(command):
    return [*SECRET, "--set", f"secrets.TOKEN.command={command}"]


@pytest.mark.parametrize("flags, env, expected", [
    ([], {}, None),
    (SECRET, {"TOKEN": "value"}, None),
    (SECRET, {}, None),
    ([*SECRET, *HOST], {}, None),
    (["-p", "claude-code", *HOST], {"ANTHROPIC_API_KEY": "key"},
     "the jail holds the real ANTHROPIC_API_KEY"),
    (["-p", "claude-code"], {"ANTHROPIC_API_KEY": "key", "ANTHROPIC_BASE_URL": "http://a.test"},
     None),
    (HTTP, {"SSL_CERT_FILE": "roots.pem"}, "could add a CA to the file in SSL_CERT_FILE"),
    (["--set", "jail.namespaces=off"], {}, "a weaker jail"),
])
def test_explain_shows_the_warnings_of_a_run(user, flags, env, expected):
    explained = json.loads(ok(user.agentjail("explain", "--json", *flags, env=env)))["warnings"]
    run = user.agentjail(*flags, "--", "true", env=env)
    ok(run)
    assert explained == [line.removeprefix(WARNING) for line in run.stderr.splitlines()
                         if line.startswith(WARNING)]
    assert expected in " ".join(explained) if expected else explained == []


def test_explain_inside_a_jail_shows_the_warnings_of_that_run(user):
    inside = user.jailed("agentjail explain", *HTTP, env={"SSL_CERT_FILE": "roots.pem"})
    assert "could add a CA" in ok(inside)


@pytest.mark.parametrize("flags, env, expected", [
    ([*HTTP, *HOST], {}, "cannot be enforced with network = host"),
    ([*SECRET, *HOST], {"TOKEN": "value"}, "cannot be enforced with network = host"),
    (SECRET, {"TOKEN": "two\nlines"}, "not one line of ASCII"),
    (source("no-such-program"), {}, "is missing"),
    (["--set", "jail.namespaces=off", "--review"], {}, "a review is an overlay"),
    (["--set", "jail.scratch=disk", "--set", "limits.scratch=1G"], {}, "scratch on disk"),
    (["--read", "missing"], {}, "does not exist"),
])
def test_explain_refuses_what_a_run_refuses(user, flags, env, expected):
    run = user.agentjail(*flags, "--", "true", env=env)
    explained = user.agentjail("explain", *flags, env=env)
    assert_refused(run, expected)
    assert (explained.returncode, explained.stderr) == (run.returncode, run.stderr)


def test_only_a_run_starts_the_command_of_a_secret(user):
    mark = user.outside / "ran"
    flags = source(f"sh -c 'touch {mark}; echo value'")
    ok(user.agentjail("explain", *flags))
    assert not mark.exists()
    assert ok(user.jailed("echo $TOKEN", *flags)).endswith("agentjailplaceholder\n")
    assert mark.exists()


@pytest.mark.parametrize("command", ["false", "true"])
def test_a_command_that_gives_no_value_stops_the_run(user, command):
    assert_refused(user.jailed("true", *source(command)), "TOKEN.command", "failed")


def test_explain_lists_each_placeholder_and_each_skipped_secret(user):
    flags = [*source("echo value"), "--set", "secrets.KEY=b.test,http://localhost:4000",
             "--set", "secrets.UNSET=c.test", "--set", "secrets.BLANK=c.test"]
    env = {"KEY": "dummyRealValue", "BLANK": ""}
    outside = ok(user.agentjail("explain", "--json", *flags, env=env))
    assert json.loads(outside)["secrets"] == [
        {"name": "TOKEN", "source": "command", "command": "echo value", "hosts": ["a.test"]},
        {"name": "KEY", "source": "environment", "hosts": ["b.test", "http://localhost:4000"]},
        {"name": "UNSET", "source": "none", "hosts": []},
        {"name": "BLANK", "source": "none", "hosts": []},
    ]
    inside = ok(user.jailed("! printenv UNSET BLANK && agentjail explain", *flags, env=env))
    assert "TOKEN is a placeholder; its value comes from echo value and may go to a.test" in inside
    assert "your environment and may go to b.test, http://localhost:4000\n" in inside
    assert "# UNSET is skipped, since it has no value\n" in inside
    assert "dummyRealValue" not in outside + inside
