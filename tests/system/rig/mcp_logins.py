"""How each real agent names a server of mock_mcp.py, and keeps its login there."""

import hashlib
import json
from dataclasses import dataclass
from typing import Callable

from rig import oauth
from rig.agent_logins import CLAUDE, CODEX, GEMINI, OPENCODE, Agent
from rig.mock_mcp import CLIENT, ISSUERS

NAME = "tools"


def url(host):
    return f"https://{host}/mcp"


def key(host):
    """Claude Code and Codex both file a login under this."""
    server = json.dumps({"type": "http", "url": url(host), "headers": {}}, separators=(",", ":"))
    return f"{NAME}|{hashlib.sha256(server.encode()).hexdigest()[:16]}"


def claude_file(login, host):
    return {"mcpOAuth": {key(host): {
        "serverName": NAME, "serverUrl": url(host), "clientId": CLIENT, "issuer": ISSUERS[host],
        "accessToken": login.access, "refreshToken": login.refresh,
        "expiresAt": login.expires * 1000,
        "discoveryState": {"authorizationServerUrl": ISSUERS[host], "oauthMetadataFound": True},
    }}}


def codex_file(login, host):
    return {key(host): {
        "server_name": NAME, "server_url": url(host), "client_id": CLIENT, "issuer": ISSUERS[host],
        "access_token": login.access, "refresh_token": login.refresh,
        "expires_at": login.expires * 1000, "scopes": [],
    }}


def gemini_file(login, host):
    return [{
        "serverName": NAME, "mcpServerUrl": url(host), "clientId": CLIENT,
        "tokenUrl": f"{ISSUERS[host]}/token", "updatedAt": 0,
        "token": {"accessToken": login.access, "refreshToken": login.refresh,
                  "tokenType": "Bearer", "expiresAt": login.expires * 1000},
    }]


def opencode_file(login, host):
    return {NAME: {
        "serverUrl": url(host), "clientInfo": {"clientId": CLIENT},
        "tokens": {"accessToken": login.access, "refreshToken": login.refresh,
                   "expiresAt": login.expires},
    }}


def merged(text, **members):
    return json.dumps({**json.loads(text), **members})


@dataclass
class Client:
    agent: Agent
    file: str
    content: Callable
    settings: Callable

    def path(self, user):
        return user.home / self.file

    def add_server(self, user, host):
        path = user.home / self.agent.settings
        user.write(path, self.settings(path.read_text(), url(host)))

    def log_in(self, user, services, host, expired=False):
        """Claude Code's own login is in the same file, and stays."""
        login = services.log_in(oauth.MCP, expired)
        path, content = self.path(user), self.content(login, host)
        user.write(path, merged(path.read_text(), **content) if path.exists()
                   else json.dumps(content), 0o600)
        return login


CLIENTS = (
    Client(CLAUDE, CLAUDE.file, claude_file, lambda text, url: merged(
        text, mcpServers={NAME: {"type": "http", "url": url}})),
    Client(CODEX, ".codex/.credentials.json", codex_file, lambda text, url:
           f'{text}\n[mcp_servers.{NAME}]\nurl = "{url}"\nstartup_timeout_sec = 300\n'),
    Client(GEMINI, ".gemini/mcp-oauth-tokens.json", gemini_file, lambda text, url: merged(
        text, mcpServers={NAME: {"httpUrl": url, "oauth": {"enabled": True}}})),
    Client(OPENCODE, ".local/share/opencode/mcp-auth.json", opencode_file, lambda text, url: merged(
        text, mcp={NAME: {"type": "remote", "url": url, "timeout": 300000}})),
)
