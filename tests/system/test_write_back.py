"""The jail's edit of a redacted file reaches the real one, or fails, or is kept and named."""

import signal

import pytest

from rig.laptop import wait_for
from rig.shell import Shell
from rig.user import ok
from rig.waiting import await_file_watch

AGENT = ("-p", "agent")
CANARY = "canary4f9Qz7Lm2Xw8Rt5Yb1"
ENV = f"PORT=3000\nAPI_KEY={CANARY}\nDB_PASSWORD=hunter2hunter2\nMODE=dev\n"


def edit(script, name=".env"):
    """A command that changes the file in place with sed."""
    return f"sed '{script}' {name} >/tmp/new; cat /tmp/new >{name}"


def kept(user):
    runs = user.home / ".local/state/agentjail/runs"
    return [path.read_text() for path in runs.glob("*/edits/*/item")]


@pytest.fixture
def env(user):
    user.init_repository()
    return user.write(user.project / ".env", ENV, 0o640)


@pytest.mark.parametrize("text", [
    ENV, ENV.replace("\n", "\r\n"), "\ufeff" + ENV,
    ENV.replace("hunter2hunter2", '"-----BEGIN PRIVATE KEY-----\nMIIEvQIBADAN\nhkiG9w0BAQEFAASC\n'
                '-----END PRIVATE KEY-----"'),
], ids=["plain", "CRLF", "BOM", "several lines"])
def test_harmless_edits_land_and_every_other_byte_stays(user, env, text):
    user.write(env, text.encode(), 0o640)
    result = user.jailed(f"echo DEBUG=1 >>.env; {edit('s/3000/4000/; /MODE/d')}", *AGENT)
    assert ok(result) == "" and "did not reach" not in result.stderr
    assert env.read_bytes().decode() == text.replace("3000", "4000").split("MODE")[0] + "DEBUG=1\n"
    assert env.stat().st_mode & 0o777 == 0o640


def test_edits_land_during_the_run_and_the_jail_may_change_a_secret_of_its_own(user, env):
    shell = Shell(user, *AGENT)
    shell(edit("/API_KEY/a JWT_SECRET=development"))
    wait_for(lambda: "JWT_SECRET=development\nDB_PASSWORD=hunter2" in env.read_text())
    assert shell("grep JWT .env") == "JWT_SECRET=development\n"
    shell(edit("s/development/testing/"))
    wait_for(lambda: env.read_text() == ENV.replace("DB_", "JWT_SECRET=testing\nDB_"))


@pytest.mark.parametrize("command", [
    edit("/API_KEY/d"), edit("s/API_KEY=.*/API_KEY=mine/"), edit("s/API_KEY/VITE_KEY/"),
    edit("s/API_KEY/# API_KEY/"), edit('s/PORT.*/VITE_ALL="/; s/MODE.*/"/'),
    "grep API_KEY .env >/tmp/line; cat /tmp/line >>.env", ". ./.env; echo COPY=$API_KEY >>.env",
    "echo API_KEY=mine >>.env", "echo 'A=\"' >>.env", "printf 'A=\\0' >>.env", ": >.env",
])
def test_an_edit_that_touches_a_secret_is_kept_and_named(user, env, command):
    result = user.jailed(f"{command}; cat .env", *AGENT, "-q")
    assert env.read_text() == ENV and kept(user) == [ok(result)]
    assert "the jail's edit of .env did not reach your file" in result.stderr


def test_an_edit_cannot_send_a_token_to_another_host(user):
    npmrc = user.write(user.project / ".npmrc", f"//a.test/:_authToken={CANARY}\n")
    ok(user.jailed("echo save-exact=true >>.npmrc", *AGENT))
    before = npmrc.read_text()
    result = user.jailed(edit("s/a.test/b.test/", ".npmrc"), *AGENT)
    assert npmrc.read_text() == before and "save-exact" in before
    assert "did not reach" in result.stderr


@pytest.mark.parametrize("mine, lost", [("s/3000/4000/", False), ("s/=dev/=prod/", True)])
def test_the_users_edit_at_the_same_time_is_never_lost(user, env, mine, lost):
    shell = Shell(user, *AGENT)
    await_file_watch(shell.jail)
    shell.jail.send_signal(signal.SIGSTOP)
    shell(edit("s/=dev/=test/"))
    theirs = ok(user.free(f"sed '{mine}' .env"))
    env.write_text(theirs)
    shell.jail.send_signal(signal.SIGCONT)

    assert ("did not reach" in shell.jail.communicate()[1]) == lost == (kept(user) != [])
    assert env.read_text() == theirs.replace("=dev", "=test")


@pytest.mark.parametrize("command, flags", [
    ("sed -i s/3000/4000/ .env", ()), ("rm .env", ()), ("echo A=1 >>.env", ("--review",)),
    ("echo A=1 >>.env", ("--set", "filesystem..env=protect")), ("echo A=1 >>.gemini/.env", ()),
])
def test_what_cannot_land_fails(user, env, command, flags):
    watched = user.write(user.project / ".gemini/.env", ENV)
    assert ok(user.jailed(f"! {command} && grep -h PORT .env", *AGENT, *flags)) == "PORT=3000\n"
    assert env.read_text() == watched.read_text() == ENV


def test_diff_shows_the_edit_and_undo_takes_it_back(user, env):
    ok(user.jailed("echo DEBUG=1 >>.env", *AGENT))
    assert ".env" in ok(user.agentjail("diff"))
    ok(user.agentjail("undo"))
    assert env.read_text() == ENV


def test_the_jail_fills_an_empty_file_and_a_later_run_shows_no_secret_of_it(user):
    env = user.write(user.project / "web/.env")
    assert "did not reach" not in user.jailed(f"printf {ENV!r} >web/.env", *AGENT).stderr
    assert env.read_text() == ENV
    user.assert_walled(f"grep {CANARY} web/.env", *AGENT)
