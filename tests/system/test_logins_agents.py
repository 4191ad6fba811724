"""The four real agents, with logins that stay outside the jail."""

import json
import shlex

import pytest

from rig import agent_logins
from rig.agent_logins import AGENT_TIMEOUT, AGENTS, CLAUDE, CODEX, GEMINI, OPENCODE
from rig.login_jail import Jail, host_tokens, is_current
from rig.user import ok
from test_logins import each, kept_homes

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp"), pytest.mark.timeout(900)]


@pytest.fixture(autouse=True)
def installed(user, agents, services):
    agent_logins.install(user, agents)


@each(*AGENTS)
def test_it_refreshes_and_chats_with_placeholders(user, services, agent):
    login = agent.log_in(user, services, expired=True)
    services.script(f"cat ~/{agent.file}")
    agent.chat(user)
    assert "refresh" in services.tool_results()[0]
    assert services.leaked(services.tool_results()[0] + kept_homes(user)) == []
    assert is_current(host_tokens(user, agent), login)

    agent.chat(user, jailed=False)
    assert len(services.refreshes()) == 1 and services.leaked(services.tool_results()[0])


@each(CLAUDE, CODEX)
def test_it_refreshes_when_its_token_is_refused(user, services, agent):
    login = agent.log_in(user, services)
    login.expire()
    agent.chat(user)
    assert login.refreshes >= 1 and is_current(host_tokens(user, agent), login)


@each(CODEX, OPENCODE)
def test_a_running_jail_follows_a_refresh_by_the_host(user, services, agents, agent):
    login = agent.log_in(user, services, expired=True)
    shell = Jail(user, agent, "--read", agents)
    shell.send("echo started")
    assert shell.receive().strip() == "started"

    agent.chat(user, jailed=False)
    shell.send(shlex.join([agent.program, *agent.task]) + " 2>errors")
    assert shell.receive().strip() == "DONE", shell.read("errors")
    shell.end()
    assert len(services.refreshes()) == 1 and is_current(host_tokens(user, agent), login)


@each(*AGENTS)
def test_two_jails_and_the_host_refresh_at_once(user, services, agents, agent):
    login = agent.log_in(user, services, expired=True)
    shells = [Jail(user, agent, "--read", agents, cwd=user.mkdir(user.home / "src" / name))
              for name in "ab"]
    # These two ask the server without a lock, so they can collide with any other refresh.
    if agent not in (CODEX, OPENCODE):
        shells.append(Jail(user, agent, jailed=False))
    for shell in shells:
        shell.send(shlex.join([agent.program, *agent.task]) + " 2>errors")
    for shell in shells:
        assert shell.receive().strip() == "DONE", shell.read("errors")
        shell.end()

    # Gemini CLI takes no lock either, but Google's refresh tokens can be used again.
    assert len(services.refreshes()) == 1 or agent is GEMINI
    tokens = host_tokens(user, agent)
    assert not login.revoked and tokens.refresh == login.refresh and tokens.access in login.valid


@pytest.mark.parametrize("agent, arguments", [
    (CLAUDE, ("auth", "logout")), (CODEX, ("logout",)), (OPENCODE, ("auth", "logout", "openai")),
], ids=["claude", "codex", "opencode"])
def test_a_logout_in_the_jail_leaves_the_hosts_login(user, services, agent, arguments):
    login = agent.log_in(user, services)
    before = agent.path(user).read_bytes()
    ok(user.run(*agent.command(*arguments), timeout=AGENT_TIMEOUT))
    assert agent.path(user).read_bytes() == before and not login.revoked

    ok(user.run(*agent.command(*arguments, jailed=False), timeout=AGENT_TIMEOUT))
    assert not agent.path(user).exists() or login.refresh not in agent.path(user).read_text()
    assert login.revoked or agent is OPENCODE


def test_claude_code_cannot_blank_the_hosts_login_after_invalid_grant(user, services):
    login = CLAUDE.log_in(user, services, expired=True)
    before = CLAUDE.path(user).read_bytes()
    services.failure = (400, json.dumps({"error": "invalid_grant"}))
    assert user.run(*CLAUDE.command(*CLAUDE.task), timeout=AGENT_TIMEOUT).returncode == 1
    assert CLAUDE.path(user).read_bytes() == before

    user.run(*CLAUDE.command(*CLAUDE.task, jailed=False), timeout=AGENT_TIMEOUT)
    assert login.refresh not in CLAUDE.path(user).read_text()


@pytest.mark.parametrize("agent, command, prompt, answer", [
    (CLAUDE, "claude-code auth login", "Paste.*code", "dummy#dummy"),
    (CODEX, "--set services.browser=allow codex login", None, None),
    (CODEX, "codex login --device-auth", None, None),
    (GEMINI, "gemini --skip-trust", "authorization code", "dummy"),
    (OPENCODE, "opencode auth login -p openai -m 'ChatGPT Pro/Plus (headless)'", None, None),
], ids=["claude", "codex-browser", "codex-device", "gemini", "opencode"])
def test_a_new_login_in_the_jail_is_kept_outside(user, services, terminal, agent, command, prompt,
                                                 answer):
    terminal.enter(f"agentjail {command}; echo =$?")
    if prompt:
        terminal.expect(prompt, AGENT_TIMEOUT)
        terminal.type(f"{answer}\r")
    if agent is GEMINI:
        terminal.expect("Type your message", AGENT_TIMEOUT)
        ok(user.agentjail("stop"))
    terminal.expect(r"=\d+\r" if agent is GEMINI else "=0\r", AGENT_TIMEOUT)

    [login] = services.logins
    assert not agent.path(user).exists() and services.minted == []
    services.script(f"cat ~/{agent.file}")
    agent.chat(user)
    assert "refresh" in services.tool_results()[0]
    assert services.leaked(services.tool_results()[0] + kept_homes(user)) == []
    assert services.chats()[-1]["credential"] == f"Bearer {login.access}"
