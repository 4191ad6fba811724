"""The logins of HTTP MCP servers stay outside the jail, as the agents' own do."""

import base64
import json

import pytest

from rig import agent_logins, oauth
from rig.agent_logins import AGENT_TIMEOUT, CLAUDE, GEMINI, OPENCODE
from rig.laptop import wait_for
from rig.login_jail import Jail, host_tokens, is_current, tokens_in
from rig.mcp_logins import CLIENTS, NAME, url
from rig.mock_mcp import CLIENT, ISSUERS
from rig.user import ok
from test_logins import kept_homes

pytestmark = [pytest.mark.gates("seccomp"), pytest.mark.timeout(900)]
each_client = pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.agent.program)
PING = ("-d", json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"}))


@pytest.fixture(autouse=True)
def allowed(user):
    user.write(user.home / ".config/agentjail/config.ini",
               "[network]\nmcp.test = allow\ntools.test = allow\nlogin.test = allow\n")


def client_of(agent):
    return next(client for client in CLIENTS if client.agent is agent)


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


def test_a_refresh_at_an_issuer_that_the_file_does_not_name_harms_nothing(user, services):
    client = client_of(OPENCODE)
    login = client.log_in(user, services, "tools.test")
    jail = Jail(user, OPENCODE)
    tokens = shown(jail, client, "tools.test")
    assert refresh(jail, "https://login.test/token", tokens.refresh)[0] == 400
    assert ping(jail, "tools.test", tokens.access) == 200
    jail.end()
    assert is_current(saved(user, client, "tools.test"), login)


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
    client = client_of(GEMINI)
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


def test_a_clients_secret_is_a_placeholder_too(user, services):
    client, secret = client_of(OPENCODE), services.secret()
    content = client.content(services.log_in(oauth.MCP), "mcp.test")
    content[NAME]["clientInfo"]["clientSecret"] = secret
    user.write(client.path(user), json.dumps(content), 0o600)
    jail = Jail(user, OPENCODE)
    entry = json.loads(jail.read(client.path(user)))[NAME]
    placeholder = entry["clientInfo"]["clientSecret"]

    token = entry["tokens"]["refreshToken"]
    for proof in (("-d", f"client_secret={placeholder}"), ("-u", f"{CLIENT}:{placeholder}")):
        status, body = jail.request("https://mcp.test/token", *proof, "-d",
                                    f"grant_type=refresh_token&refresh_token={token}")
        assert status == 200, body
        token = json.loads(body)["refresh_token"]
    in_body, in_header = services.refreshes()
    assert in_body.fields["client_secret"] == secret
    assert base64.b64decode(in_header.bearer.split()[1]).decode() == f"{CLIENT}:{secret}"
    assert services.leaked(jail.seen) == []


def test_a_servers_url_keeps_its_query_but_no_key_in_it(user, services):
    """opencode uses a login only if its URL is the one in the settings."""
    client = client_of(OPENCODE)
    content = client.content(services.log_in(oauth.MCP), "mcp.test")
    content["query"] = {"serverUrl": f"{url('tools.test')}?api_key={services.secret()}"}
    content["path"] = {"serverUrl": f"https://tools.test/s/{services.secret('Zk9Q')}/mcp"}
    content[NAME]["serverUrl"] += "?project_ref=abcdefghijklmnopqrst&read_only=true"
    user.write(client.path(user), json.dumps(content), 0o600)
    user.write(user.home / OPENCODE.settings,
               client.settings("{}", content[NAME]["serverUrl"]))
    jail = Jail(user, OPENCODE)
    settings = json.loads(jail.read(user.home / OPENCODE.settings))
    entry = json.loads(jail.read(client.path(user)))[NAME]
    assert entry["serverUrl"] == settings["mcp"][NAME]["url"] == content[NAME]["serverUrl"]
    assert services.leaked(jail.seen) == []


@pytest.mark.large
def test_claude_code_logs_in_again_from_the_jail(user, services, agents, request):
    agent_logins.install(user, agents)
    terminal = request.getfixturevalue("terminal")
    client = client_of(CLAUDE)
    client.add_server(user, "tools.test")
    old = client.log_in(user, services, "tools.test")
    terminal.enter(f"agentjail --set services.browser=allow claude-code mcp login {NAME}; echo =$?")
    assert terminal.expect(r"=\d+\r", AGENT_TIMEOUT).endswith("=0\r")

    assert "Connected" in ok(user.run(*CLAUDE.command("mcp", "list"), timeout=AGENT_TIMEOUT))
    assert {request.bearer for request in services.requests
            if request.path == "/mcp" and request.status == 200} == {services.logins[1].access}
    assert is_current(saved(user, client, "tools.test"), old)
    assert services.leaked(kept_homes(user)) == []
