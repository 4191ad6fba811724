"""What a profile, a spelling or a strange file can and cannot do to a login."""

import json
import os
import signal

import pytest

from rig.agent_logins import CLAUDE, CODEX, OPENCODE
from rig.laptop import wait_for
from rig.login_jail import CLIENTS, TOKEN_URLS, Jail, host_tokens, is_current
from rig.oauth import ANTHROPIC
from rig.user import ok, pids_named

pytestmark = pytest.mark.gates("seccomp")


def test_no_spelling_of_the_endpoint_gets_past_the_keeper(user, services):
    jail = Jail(user, CLAUDE)
    paths = ("/v1/oauth/token", "/V1/OAuth/Token", "/v1/oauth/token/", "/v1//oauth/./%74oken",
             "/v1/oauth/token.json", "/v1/oauth%2Ftoken")
    for path in paths:
        status, body = jail.request(f"https://platform.claude.com{path}", "--path-as-is", "-d",
                                    f"grant_type=authorization_code&code=1&client_id="
                                    f"{CLIENTS[ANTHROPIC]}")
        # Each after the first is a second login, for which nobody is there to say yes.
        assert (status, "has a login already" in body) == ((200, False) if path == paths[0]
                                                           else (403, True)), path
    assert len(services.requests) == 1 and services.leaked(jail.seen) == []


def test_a_new_login_needs_a_yes_beside_a_real_key_too(user, services):
    for flags, status in ((("--env", "ANTHROPIC_API_KEY"), 403), (("--ephemeral",), 200)):
        jail = Jail(user, CLAUDE, *flags, env={"ANTHROPIC_API_KEY": "dummy" * (status == 403)})
        assert jail.post(TOKEN_URLS[ANTHROPIC], grant_type="authorization_code",
                         code="dummy")[0] == status
        assert ("has ended with the run" in jail.end()) == (status == 200)


def test_a_project_cannot_send_a_logins_key_elsewhere(user, services):
    user.write(OPENCODE.path(user), json.dumps({"acme": {"type": "api", "key": "dummy-key"}}))
    line = "[secrets]\nACME_API_KEY = api.anthropic.com\n"
    user.write(user.project / ".agentjail.ini", line)
    ok(user.agentjail("trust", "--yes"))
    assert "auth.json and may go to no host" in ok(user.agentjail("explain", "opencode"))
    assert "ACME_API_KEY = HOST" in Jail(user, OPENCODE).end()

    user.write(user.home / ".config/agentjail/config.ini", line)
    explained = ok(user.agentjail("explain", "--no-project-profile", "opencode"))
    assert "auth.json and may go to api.anthropic.com" in explained


def test_a_login_that_no_profile_describes_is_named(user, services):
    token = services.secret()
    user.write(OPENCODE.path(user), json.dumps({"acme": {"type": "oauth", "access": token}}))
    jail = Jail(user, OPENCODE)
    assert "placeholder" in jail.read(OPENCODE.path(user)) and token not in jail.seen
    assert "placeholder for 'acme'" in (summary := jail.end()) and "auth.json = sync" in summary


def test_a_file_that_is_no_json_stays_outside(user, services):
    user.write(CODEX.path(user), '{"OPENAI_API_KEY": "dummy-key",')
    jail = Jail(user, CODEX)
    assert jail.run(f"ls -I AGENTS.md {CODEX.path(user).parent}") == ""
    assert "cannot be read as JSON" in jail.end()


def test_a_login_and_a_logout_outside_reach_a_running_jail(user, services):
    user.mkdir(CODEX.path(user).parent)
    jail = Jail(user, CODEX)
    # user.write() sets the owner last, and agentjail must not meet a file that only root can read.
    content = json.dumps(CODEX.content(services.log_in(CODEX.provider)))
    user.write(user.outside / "login", content, 0o600).rename(CODEX.path(user))
    wait_for(lambda: jail.run(f"ls -I AGENTS.md {CODEX.path(user).parent}") == "auth.json\n")
    token = jail.tokens().access
    assert jail.status(token) == 200

    CODEX.path(user).unlink()
    assert jail.status(token) == 401
    wait_for(lambda: jail.run(f"ls -I AGENTS.md {CODEX.path(user).parent}") == "")


def test_placeholders_in_a_shared_home_are_never_synced_to_the_host(user, services):
    CODEX.log_in(user, services)
    before = CODEX.path(user).read_bytes()
    placeholders = (first := Jail(user, CODEX)).read(CODEX.path(user))
    first.end()
    synced = Jail(user, CODEX, "--set", f"filesystem.{CODEX.path(user)}=sync")
    synced.write(CODEX.path(user), placeholders)
    synced.end()
    assert CODEX.path(user).read_bytes() == before


def test_no_token_is_spent_while_the_file_cannot_be_written(user, services):
    login = OPENCODE.log_in(user, services, expired=True)
    jail = Jail(user, OPENCODE)
    OPENCODE.path(user).parent.chmod(0o500)
    assert jail.refresh()[0] == 503 and services.refreshes() == []

    OPENCODE.path(user).parent.chmod(0o700)
    jail.assert_refreshed(jail.refresh())
    assert is_current(host_tokens(user, OPENCODE), login)


def test_tokens_that_cannot_be_stored_are_saved_where_the_warning_says(user, services):
    login = OPENCODE.log_in(user, services, expired=True)
    jail, hold = Jail(user, OPENCODE), services.hold()
    jail.start_refresh()
    hold.wait()
    OPENCODE.path(user).chmod(0o400)
    OPENCODE.path(user).parent.chmod(0o500)
    hold.release()
    assert jail.reply()[0] == 503
    OPENCODE.path(user).parent.chmod(0o700)
    [saved] = user.home.glob(".local/share/agentjail/logins/*")
    assert str(saved) in jail.end() and login.refresh in saved.read_text()


def test_neither_a_dead_helper_nor_a_dead_agents_lock_stops_the_next_refresh(user, services):
    CLAUDE.log_in(user, services, expired=True)
    lock = user.mkdir(user.home / ".claude.lock")
    os.utime(lock, (2 ** 31 - 1,) * 2)  # However slow the test is, the lock stays fresh.
    jail = Jail(user, CLAUDE)
    jail.start_refresh()
    wait_for(lambda: pids_named("agentjail-login"))
    os.kill(*pids_named("agentjail-login"), signal.SIGKILL)
    status, body = jail.reply()
    assert status == 503 and "invalid_grant" not in body

    # An agent that died has left this lock.
    os.utime(lock, (0, 0))
    jail.assert_refreshed(jail.refresh())
    assert not lock.exists() and not (user.home / ".claude/.oauth_refresh.lock").exists()
