"""The logins of HTTP MCP servers stay outside the jail, as the agents' own do."""

import json

import pytest

from rig import agent_logins
from rig.agent_logins import AGENT_TIMEOUT, GEMINI, OPENCODE
from rig.laptop import wait_for
from rig.login_jail import Jail, host_tokens, is_current, tokens_in
from rig.mcp_logins import CLIENTS, url
from rig.mock_mcp import CLIENT, ISSUERS
from test_logins import kept_homes

pytestmark = [pytest.mark.gates("seccomp"), pytest.mark.timeout(900)]
each_client = pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.agent.program)
PING = ("-d", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}))


@pytest.fixture(autouse=True)
def allowed(user):
    user.write(user.home / ".config/agentjail/config.ini",
               "[network]\nmcp.test = allow\ntools.test = allow\nlogin.test = allow\n")


def saved(user, client, host):
    return tokens_in(client.path(user).read_text(), client.content, host)


def shown(jail, client, host):
    return tokens_in(jail.read(client.path(jail.user)), client.content, host)


def ping(jail, host, token):
    return jail.request(url(host), "-H", f"Authorization: Bearer {token}", *PING)[0]


def refresh(jail, endpoint, token):
    return jail.post(endpoint, form=True, grant_type="refresh_token", refresh_token=token,
                     client_id=CLIENT)


def sent(services):
    return str([(str(request.headers), request.body) for request in services.requests])


@pytest.mark.parametrize("client, host", [
    pytest.param(client, host, id=f"{client.agent.program}-{host}")
    for client in CLIENTS for host in ISSUERS if host == "mcp.test" or client.agent is not OPENCODE
])
def test_placeholders_serve_and_are_refreshed(user, services, client, host):
    login = client.log_in(user, services, host)
    jail = Jail(user, client.agent)
    tokens = shown(jail, client, host)
    assert ping(jail, host, tokens.access) == 200

    login.expire()
    status, body = refresh(jail, f"{ISSUERS[host]}/token", tokens.refresh)
    assert status == 200, body
    assert ping(jail, host, json.loads(body)["access_token"]) == 200
    jail.end()
    assert is_current(saved(user, client, host), login)
    assert services.leaked(jail.seen + kept_homes(user)) == []


@each_client
def test_tokens_go_only_to_their_own_server_and_its_token_endpoint(user, services, client):
    own, login = client.agent.log_in(user, services), client.log_in(user, services, "tools.test")
    jail = Jail(user, client.agent)
    tokens = shown(jail, client, "tools.test")
    ping(jail, "mcp.test", tokens.access)
    ping(jail, "tools.test", jail.tokens().access)
    jail.status(tokens.access)
    jail.refresh(tokens.refresh)
    for endpoint in ("mcp.test/token", "tools.test/mcp", "login.test/register"):
        refresh(jail, f"https://{endpoint}", tokens.refresh)
    refresh(jail, "https://login.test/token", jail.tokens().refresh)
    for token in (tokens.access, tokens.refresh):
        jail.post("https://login.test/revoke", form=True, token=token)
    assert services.leaked(sent(services)) == [] and not own.revoked and not login.revoked

    assert ping(jail, "tools.test", tokens.access) == 200 and services.leaked(sent(services))


def test_an_entry_that_the_jail_changes_sends_no_token_elsewhere(user, services):
    [client] = [client for client in CLIENTS if client.agent is GEMINI]
    client.log_in(user, services, "tools.test")
    path = client.path(user)
    before = path.read_bytes()
    jail = Jail(user, GEMINI)
    tokens = shown(jail, client, "tools.test")
    jail.write(path, jail.read(path).replace("tools.test", "mcp.test").replace("login.", "mcp."))
    jail.end()

    jail = Jail(user, GEMINI)
    ping(jail, "mcp.test", tokens.access)
    refresh(jail, "https://mcp.test/token", tokens.refresh)
    assert services.leaked(sent(services)) == [] and path.read_bytes() == before


@pytest.mark.large
@each_client
def test_the_real_agent_uses_its_login(user, services, agents, client):
    agent = client.agent
    host = "mcp.test" if agent is OPENCODE else "tools.test"
    agent_logins.install(user, agents)
    own = agent.log_in(user, services)
    client.add_server(user, host)
    # Gemini CLI refuses a token endpoint at a reserved address, such as the jail gives each name.
    login = client.log_in(user, services, host, expired=agent is not GEMINI)
    services.script(f"cat ~/{client.file}")

    def has_listed():
        return "tools/list" in [request.fields.get("method") for request in services.requests
                                if request.host == host and request.status == 200]

    # Some agents connect in the background.
    services.before_chat = lambda: wait_for(has_listed, AGENT_TIMEOUT)
    agent.chat(user, env={"GEMINI_CLI_TRUST_WORKSPACE": "true"})
    assert has_listed() and host in services.tool_results()[0]
    assert services.leaked(services.tool_results()[0] + kept_homes(user)) == []
    assert is_current(saved(user, client, host), login)
    assert is_current(host_tokens(user, agent), own)
