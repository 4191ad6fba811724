"""A login survives an odd file, a full disk and Ctrl-Z, and the jail finds no way round it."""

import contextlib
import json
import os
import signal
from urllib.parse import urlsplit

import pytest

from rig.agent_logins import CLAUDE, CODEX, OPENCODE
from rig.laptop import UID, run, wait_for
from rig.login_jail import TOKEN_URLS, Jail, host_tokens, is_current
from rig.user import ok, pids_named, processes
from rig.waiting import await_usage_polls
from test_logins import each

pytestmark = pytest.mark.gates("seccomp")


@contextlib.contextmanager
def mounted(*arguments):
    run("mount", *arguments)
    try:
        yield
    finally:
        run("umount", "--lazy", arguments[-1])


def test_a_disk_that_fills_up_during_a_refresh_loses_no_login(user, services):
    directory = user.mkdir(CLAUDE.path(user).parent)
    with mounted("-t", "tmpfs", "-o", f"size=64k,mode=700,uid={UID}", "tmpfs", directory):
        login = CLAUDE.log_in(user, services, expired=True)
        jail, hold = Jail(user, CLAUDE), services.hold()
        jail.start_refresh()
        hold.wait()
        with pytest.raises(OSError, match="No space"):
            (directory / "filler").write_bytes(bytes(1 << 20))
        hold.release()
        jail.assert_refreshed(jail.reply())
        assert is_current(host_tokens(user, CLAUDE), login)


def test_closing_the_host_during_a_refresh_loses_no_login(user, services):
    login = CLAUDE.log_in(user, services, expired=True)
    jail, hold = Jail(user, CLAUDE), services.hold()
    jail.start_refresh()
    hold.wait()
    host = urlsplit(TOKEN_URLS[CLAUDE.provider]).hostname
    ok(user.agentjail("grant", "--set", f"network.{host}=deny"))
    hold.release()
    jail.reply()
    jail.end()
    assert login.refreshes == 1 and is_current(host_tokens(user, CLAUDE), login)


def test_a_file_that_is_a_mount_point_gets_the_new_tokens(user, services):
    login = CODEX.log_in(user, services, expired=True)
    path = CODEX.path(user)
    user.write(path, path.read_text() + " " * 5000, 0o600)
    with mounted("--bind", path, path):
        jail = Jail(user, CODEX)
        jail.assert_refreshed(jail.refresh())
    assert is_current(host_tokens(user, CODEX), login)


def test_a_link_is_followed_but_not_after_the_host_has_replaced_it(user, services):
    login = CODEX.log_in(user, services, expired=True)
    path = CODEX.path(user)
    user.link(path, path.rename(user.home / "work-account.json"))
    jail = Jail(user, CODEX)
    token = jail.assert_refreshed(jail.refresh())["refresh_token"]
    assert path.is_symlink() and is_current(host_tokens(user, CODEX), login)

    login.issue()
    user.write(path.with_suffix(".new"), json.dumps(CODEX.content(login)), 0o600).rename(path)
    status, body = jail.refresh(token)
    assert status == 503 and "start the jail again" in body and not login.revoked


def test_a_copied_link_to_the_file_brings_no_token_in(user, services):
    CLAUDE.log_in(user, services)
    user.link(user.home / ".claude/skills/usage/login.json", CLAUDE.path(user))
    script = "cat ~/.claude/skills/usage/*"
    assert services.leaked(user.jailed(script, "-p", CLAUDE.profile).stdout) == []
    assert services.leaked(user.free(script).stdout)


@each(CLAUDE, CODEX)
def test_in_a_repository_of_dotfiles_the_file_stays_masked_through_a_refresh(user, services, agent):
    user.link(agent.path(user).parent, user.mkdir(user.project / "agent"))
    login = agent.log_in(user, services, expired=True)
    inode = agent.path(user).stat().st_ino
    jail = Jail(user, agent)
    jail.assert_refreshed(jail.refresh())
    assert jail.read(f"agent/{agent.path(user).name}").startswith("# hidden")
    assert jail.status("sk-dummy-somebody-elses-key") == 403
    assert "holds the real" not in jail.end() and services.leaked(jail.seen) == []
    assert is_current(host_tokens(user, agent), login) and agent.path(user).stat().st_ino == inode


def test_a_run_is_suspended_only_after_its_refresh(user, services):
    login = CLAUDE.log_in(user, services, expired=True)
    # The kernel would not stop the leader of a session.
    jail = Jail(user, CLAUDE, start_new_session=False, preexec_fn=os.setpgrp)
    hold = services.hold()
    jail.start_refresh()
    hold.wait()
    jail.process.send_signal(signal.SIGTSTP)
    wait_for(lambda: processes()[pids_named("bash")[0]][1] == "T")
    await_usage_polls(jail.process)
    hold.release()

    wait_for(lambda: processes()[jail.process.pid][1] == "T")
    assert is_current(host_tokens(user, CLAUDE), login)
    assert not (user.home / ".claude/.oauth_refresh.lock").exists()
    os.kill(jail.process.pid, signal.SIGCONT)
    jail.assert_refreshed(jail.reply())


@pytest.mark.parametrize("difference", ["type", "client", "server"])
def test_a_refresh_that_differs_names_the_line_that_hands_the_login_in(user, services, difference):
    CLAUDE.log_in(user, services, expired=True)
    before = CLAUDE.path(user).read_bytes()
    services.failure = (400, '{"error": "invalid_request"}')
    jail = Jail(user, CLAUDE)
    grant = {"grant_type": "refresh_token", "refresh_token": jail.tokens().refresh}
    if difference == "client":
        grant["client_id"] = "another"
    kind = "text/plain" if difference == "type" else "application/json"
    status, _ = jail.request(TOKEN_URLS[CLAUDE.provider], "-H", f"Content-Type: {kind}",
                             "-d", json.dumps(grant))
    assert status in (400, 403) and CLAUDE.path(user).read_bytes() == before
    assert "under [filesystem]: ~/.claude/.credentials.json = sync" in jail.end()


@pytest.mark.parametrize("agent, url", [
    (CODEX, "https://chatgpt.com/backend-api/accounts/switch-workspace-token"),
    (OPENCODE, "https://chatgpt.com/backend-api/accounts/logout_all"),
    (CLAUDE, "https://api.anthropic.com/api/auth/trusted_devices"),
], ids=["workspace", "logout", "device"])
def test_the_login_reaches_no_path_that_gives_or_ends_tokens(user, services, agent, url):
    login = agent.log_in(user, services)
    for jailed in (True, False):
        jail = Jail(user, agent, jailed=jailed)
        jail.request(url, "-H", f"Authorization: Bearer {jail.tokens().access}", "-d", "{}")
        assert [each.bearer for each in services.requests] == ([] if jailed else [login.access])


@each(CLAUDE, OPENCODE)
def test_a_new_login_needs_a_yes_beside_a_credential_for_another_host(user, services, agent):
    user.env.update(ANTHROPIC_BASE_URL="https://kept.test")
    if agent is CLAUDE:
        user.env.update(ANTHROPIC_AUTH_TOKEN="dummy-key")
    else:
        user.write(agent.path(user), json.dumps({"github-copilot": {"refresh": "dummy-token"}}))
    status, body = Jail(user, agent).post(TOKEN_URLS[agent.provider], code="dummy",
                                          grant_type="authorization_code")
    assert status == 403 and "has a login already" in body and services.logins == []


def test_a_token_that_no_profile_describes_is_nobody_elses(user, services):
    user.write(CLAUDE.path(user), json.dumps({"designOauth": {"accessToken": services.secret()}}))
    jail = Jail(user, CLAUDE)
    shown = json.loads(jail.read(CLAUDE.path(user)))["designOauth"]["accessToken"]
    assert jail.status(shown) == 401


def test_no_token_goes_to_a_server_whose_port_leads_into_the_jail(user, services):
    token = services.secret()
    entry = {"serverUrl": "http://localhost:4000/mcp", "accessToken": token}
    user.write(CLAUDE.path(user), json.dumps({"mcpOAuth": {"mine": entry}}))
    jail = Jail(user, CLAUDE, "--allow", "localhost:4000", "--publish", "4000:5000")
    outcome = jail.run(user.python("""
        import errno, socket
        server = socket.create_server(("127.0.0.1", 5000))
        print(errno.errorcode.get(socket.socket().connect_ex(("127.0.0.1", 4000))))
    """))
    assert "ECONNREFUSED" in outcome
