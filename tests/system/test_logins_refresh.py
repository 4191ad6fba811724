"""No refresh loses a login: not several at once, nor one that is cut short or goes wrong."""

import contextlib
import fcntl
import gzip
import json
import os
import re
import signal

import pytest

from rig.agent_logins import AGENTS, CLAUDE, CODEX, OPENCODE
from rig.laptop import wait_for
from rig.login_jail import TOKEN_URLS, Jail, host_tokens, is_current
from rig.oauth import CLAUDE_SCOPES
from rig.user import pids_named
from test_logins import each

pytestmark = pytest.mark.gates("seccomp")


def await_saved(user, agent, login):
    wait_for(lambda: is_current(host_tokens(user, agent), login))


@each(*AGENTS)
def test_two_jails_at_once_make_one_refresh(user, services, agent):
    login = agent.log_in(user, services, expired=True)
    jails = [Jail(user, agent, cwd=user.mkdir(user.home / "src" / name)) for name in "ab"]
    tokens = [jail.tokens().refresh for jail in jails]
    hold = services.hold()
    for jail, token in zip(jails, tokens):
        jail.start_refresh(token)
    hold.wait()
    hold.release()

    for jail in jails:
        jail.assert_refreshed(jail.reply())
    assert len(services.refreshes()) == 1 and is_current(host_tokens(user, agent), login)


def is_locked(user, agent):
    """Whether the agent on the host would have to wait before a refresh."""
    if agent is CLAUDE:
        return (user.home / ".claude/.oauth_refresh.lock").is_dir()
    with open(user.home / ".codex/auth.lock") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextlib.contextmanager
def locked(user, agent):
    """Takes the lock as the agent does. Gives a function that keeps it from going stale."""
    if agent is CLAUDE:
        lock = user.mkdir(user.home / ".claude/.oauth_refresh.lock")
        yield lock.touch
        lock.rmdir()
        return
    with open(user.write(user.home / ".codex/auth.lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lambda: None


@each(CLAUDE, CODEX)
def test_a_refresh_holds_the_agents_own_lock(user, services, agent):
    agent.log_in(user, services, expired=True)
    jail, hold = Jail(user, agent), services.hold()
    jail.start_refresh()
    hold.wait()
    assert is_locked(user, agent)
    hold.release()
    jail.assert_refreshed(jail.reply())
    wait_for(lambda: not is_locked(user, agent))


@each(CLAUDE, CODEX)
def test_a_refresh_waits_for_one_on_the_host_and_takes_its_tokens(user, services, agent):
    login = agent.log_in(user, services, expired=True)
    jail = Jail(user, agent)
    with locked(user, agent) as touch:
        jail.start_refresh()
        wait_for(lambda: touch() or pids_named("agentjail-login"))
        login.issue()
        user.write(agent.path(user), json.dumps(agent.content(login)), 0o600)
    jail.assert_refreshed(jail.reply())
    assert services.refreshes() == [] and is_current(host_tokens(user, agent), login)


def test_the_jail_does_not_choose_the_client_or_the_scope(user, services):
    CLAUDE.log_in(user, services, expired=True)
    jail = Jail(user, CLAUDE)
    url = TOKEN_URLS[CLAUDE.provider]
    grant = {"grant_type": "refresh_token", "refresh_token": jail.tokens().refresh}
    assert jail.post(url, **grant, client_id="another")[0] == 403 and services.refreshes() == []

    jail.assert_refreshed(jail.post(url, **grant, scope="org:create_api_key", expires_in="9999999"))
    [sent] = services.refreshes()
    assert sent.fields["scope"] == CLAUDE_SCOPES and "expires_in" not in sent.fields


@each(CLAUDE, OPENCODE)
def test_a_keeper_killed_in_mid_refresh_loses_no_login(user, services, agent):
    login = agent.log_in(user, services, expired=True)
    jail, hold = Jail(user, agent), services.hold()
    token = jail.tokens().refresh
    jail.start_refresh(token)
    hold.wait()
    os.kill(*pids_named("agentjail-keeper"), signal.SIGKILL)
    assert jail.reply()[0] != 200
    hold.release()

    await_saved(user, agent, login)
    jail.assert_refreshed(jail.refresh(token))
    assert is_current(host_tokens(user, agent), login)


@pytest.mark.parametrize("ending", ["hang-up", "exit", "stop"])
def test_a_jail_that_does_not_wait_for_its_refresh_loses_no_login(user, services, ending):
    login = CLAUDE.log_in(user, services, expired=True)
    jail, hold = Jail(user, CLAUDE), services.hold()
    jail.start_refresh()
    hold.wait()
    if ending == "stop":
        user.start("agentjail", "stop")
    else:
        os.kill(*pids_named("curl"), signal.SIGKILL)
        jail.receive()
    if ending == "exit":
        jail.process.stdin.close()
    wait_for(lambda: ending == "hang-up" or pids_named("bash") + pids_named("curl") == [])
    hold.release()

    await_saved(user, CLAUDE, login)
    wait_for(lambda: not is_locked(user, CLAUDE))


@each(CLAUDE, CODEX)
@pytest.mark.parametrize("failure", [
    (400, '{"error": "invalid_grant"}'),
    (429, '{"error": "rate_limited"}'),
    (503, "<html>Try again</html>", "text/html"),
], ids=lambda failure: failure[0])
def test_a_refused_refresh_leaves_the_login_whole(user, services, agent, failure):
    agent.log_in(user, services, expired=True)
    before = agent.path(user).read_bytes()
    jail = Jail(user, agent)
    services.failure = failure
    status, body = jail.refresh()
    assert status >= 400 and ("invalid_grant" in body) == (failure[0] == 400)
    assert agent.path(user).read_bytes() == before

    services.failure = None
    jail.assert_refreshed(jail.refresh())


def test_an_error_that_quotes_the_token_does_not_bring_it_in(user, services):
    login = CLAUDE.log_in(user, services, expired=True)
    jail = Jail(user, CLAUDE)
    for error in ({"error": "invalid_grant", "error_description": f"{login.refresh} is unknown"},
                  {"error": login.refresh}, {"error": {"code": login.refresh}}):
        services.failure = (400, json.dumps(error), "application/json", {"X-Seen": login.refresh})
        assert jail.refresh()[0] >= 400
    assert services.leaked(jail.seen) == []


@each(*AGENTS)
def test_a_token_in_an_unknown_place_of_a_reply_stays_outside(user, services, agent):
    login = agent.log_in(user, services, expired=True)
    new = services.secret
    services.alter = lambda reply: (200, json.dumps({
        **reply, "session": new(), "next": {"hints": [new("x-")]}, new(): True,
        "account": {"uuid": "dummy", "pass": new()}, "copy": reply["access_token"],
    }), "application/json", {"Set-Cookie": f"session={new()}", "X-Next": new()})
    jail = Jail(user, agent)
    jail.assert_refreshed(jail.refresh())
    jail.tokens()
    assert services.leaked(jail.seen) == [] and is_current(host_tokens(user, agent), login)

    free = Jail(user, agent, jailed=False)
    free.refresh()
    assert len(services.leaked(free.seen)) >= 7


def test_a_reply_without_a_refresh_token_keeps_the_old_one(user, services):
    login = CLAUDE.log_in(user, services, expired=True)
    old = login.refresh
    services.alter = lambda reply: (200, json.dumps({"access_token": reply["access_token"]}))
    jail = Jail(user, CLAUDE)
    jail.assert_refreshed(jail.refresh())
    tokens = host_tokens(user, CLAUDE)
    assert (tokens.access, tokens.refresh) == (login.access, old)


ODD_REPLIES = {
    "text": lambda reply: (200, " ".join(map(str, reply.values())), "text/plain"),
    "envelope": lambda reply: (200, json.dumps({"data": reply})),
    "cut": lambda reply: (200, json.dumps(reply)[:-1]),
    "redirect": lambda reply: (302, "", "text/plain", {"Location": f"/#{reply['access_token']}"}),
}


@pytest.mark.parametrize("kind", ODD_REPLIES)
def test_a_reply_that_is_not_understood_leaves_the_login_whole(user, services, kind):
    CLAUDE.log_in(user, services, expired=True)
    before = CLAUDE.path(user).read_bytes()
    services.alter = ODD_REPLIES[kind]
    jail = Jail(user, CLAUDE)
    status, body = jail.refresh()
    assert status >= 500 and "invalid_grant" not in body
    assert services.leaked(jail.seen + jail.end()) == []
    assert CLAUDE.path(user).read_bytes() == before


def test_a_reply_that_is_compressed_unasked_brings_no_token_in(user, services):
    CLAUDE.log_in(user, services, expired=True)
    services.alter = lambda reply: (200, gzip.compress(json.dumps(reply).encode()),
                                    "application/json", {"Content-Encoding": "gzip"})
    jail = Jail(user, CLAUDE)
    jail.refresh()
    assert services.leaked(jail.seen) == []


@each(*AGENTS)
def test_the_line_that_the_message_names_hands_the_login_in(user, services, agent):
    agent.log_in(user, services, expired=True)
    services.alter = ODD_REPLIES["envelope"]
    jail = Jail(user, agent)
    jail.refresh()
    message = jail.end()
    line = re.search(r"[~/$][^\s\"'`]* = sync", message)
    assert line and "[filesystem]" in message, message

    user.write(user.home / ".config/agentjail/config.ini", f"[filesystem]\n{line[0]}\n")
    login = agent.log_in(user, services, expired=True)
    jail = Jail(user, agent)
    assert is_current(jail.tokens(), login)
    assert json.loads(jail.refresh()[1])["data"]["access_token"] == login.access
    jail.write(agent.path(user), json.dumps(agent.content(login)))
    jail.end()
    assert is_current(host_tokens(user, agent), login)
