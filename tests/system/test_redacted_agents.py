"""The real agents, whose keys and tokens are in their settings and in passed variables."""

import json

import pytest

from rig import agent_logins
from rig.agent_logins import CLAUDE, CODEX, GEMINI, OPENCODE
from rig.user import ok

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp")]
LOOK = ("env; cat ~/.claude.json ~/.claude/settings.json ~/.claude/backups/.c* ~/.codex/*.toml "
        "~/.gemini/.env ~/.gemini/*.json ~/.config/opencode/opencode.json; true")


@pytest.fixture(autouse=True)
def installed(user, agents, services):
    agent_logins.install(user, agents)
    services.script(LOOK)


def allow(user, *hosts):
    rules = "".join(f"{host} = allow\n" for host in hosts)
    user.write(user.home / ".config/agentjail/config.ini", f"[network]\n{rules}")


def assert_works_unseen(agent, user, services, **options):
    agent.chat(user, **options)
    [seen] = services.tool_results()
    assert "agentjail" in seen and services.leaked(seen) == []


def test_claude_uses_a_console_key_and_the_tokens_of_http_mcp_servers(user, services):
    allow(user, "mcp.test", "tools.test")
    servers = {
        "bearer": {"type": "http", "url": "https://mcp.test/mcp",
                   "headers": {"Authorization": f"Bearer {services.mint('')}"}},
        "custom": {"type": "http", "url": "https://tools.test/mcp",
                   "headers": {"X-Api-Key": services.mint(""), "X-Team": services.secret()}},
    }
    user.write(user.home / ".claude.json", json.dumps({
        "primaryApiKey": services.mint("sk-ant-api03-"),
        "mcpServers": {"bearer": servers["bearer"]},
        "projects": {str(user.project): {"mcpServers": {"custom": servers["custom"]}}},
    }))
    assert_works_unseen(CLAUDE, user, services)
    listed = ok(user.run(*CLAUDE.command("mcp", "list")))
    assert listed.count("Connected") == 2, listed
    assert {request.headers["X-Team"] for request in services.requests
            if request.host == "tools.test"} == {servers["custom"]["headers"]["X-Team"]}

    CLAUDE.chat(user, jailed=False)
    assert len(services.leaked(*services.tool_results())) == 4
    assert_works_unseen(CLAUDE, user, services)


def test_claude_uses_a_gateway_of_its_settings(user, services):
    allow(user, "chatgpt.com")
    user.write(user.home / ".claude/settings.json", json.dumps({"env": {
        "ANTHROPIC_BASE_URL": "https://chatgpt.com", "ANTHROPIC_AUTH_TOKEN": services.mint(""),
        "ANTHROPIC_CUSTOM_HEADERS": f"X-Gateway-Key: {(header := services.secret())}",
    }}))
    assert_works_unseen(CLAUDE, user, services)
    assert {(request.host, request.headers["X-Gateway-Key"]) for request in services.requests
            if request.path == "/v1/messages"} == {("chatgpt.com", header)}


def test_claude_sends_the_headers_of_its_environment(user, services):
    header = services.secret()
    assert_works_unseen(CLAUDE, user, services, env={
        "ANTHROPIC_API_KEY": services.mint("sk-ant-api03-"),
        "ANTHROPIC_CUSTOM_HEADERS": f"X-Team: blue\nX-Gateway-Key: {header}",
    })
    sent = [request.headers for request in services.requests if request.path == "/v1/messages"]
    assert {(each["X-Team"], each["X-Gateway-Key"]) for each in sent} == {("blue", header)}


def test_gemini_starts_with_the_key_in_its_dotenv_file(user, services):
    user.write(user.home / ".gemini/.env", f"GEMINI_API_KEY={services.mint('AIza')}\n")
    user.write(user.home / GEMINI.settings,
               GEMINI.settings_text.replace("oauth-personal", "gemini-api-key"))
    assert_works_unseen(GEMINI, user, services)


def test_codex_uses_the_token_of_a_provider_in_its_settings(user, services):
    user.write(user.home / CODEX.settings, f"""{CODEX.settings_text}
        model_provider = "mine"
        [model_providers.mine]
        name = "Mine"
        base_url = "https://chatgpt.com/v1"
        experimental_bearer_token = "{services.mint('')}"
    """)
    assert_works_unseen(CODEX, user, services)


def test_codex_uses_an_access_token(user, services):
    assert_works_unseen(CODEX, user, services, env={"CODEX_ACCESS_TOKEN": services.mint("at-")})


@pytest.mark.parametrize("is_variable", [False, True])
@pytest.mark.parametrize("gateway", [{}, {"baseURL": "https://chatgpt.com/v1"}])
def test_opencode_uses_the_key_in_its_settings(user, services, gateway, is_variable):
    text = json.dumps({"model": "openai/gpt-5.4", "provider": {
        "openai": {"options": {"apiKey": services.mint("sk-"), **gateway}}}})
    if not is_variable:
        user.write(user.home / OPENCODE.settings, text)
    assert_works_unseen(OPENCODE, user, services,
                        env={"OPENCODE_CONFIG_CONTENT": text} if is_variable else {})
