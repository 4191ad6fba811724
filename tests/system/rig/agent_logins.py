"""The four real agents as users of oauth.py: their settings, commands and login files."""

import json
from dataclasses import dataclass
from typing import Callable

from rig import oauth
from rig.user import ok

AGENT_TIMEOUT = 300
BROWSER = """\
    #!/usr/bin/python3
    import sys, urllib.parse, urllib.request
    query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(sys.argv[1]).query))
    urllib.request.urlopen(f"{query['redirect_uri']}?code=dummy&state={query['state']}").read()
"""


def claude_file(login):
    return {"claudeAiOauth": {
        "accessToken": login.access, "refreshToken": login.refresh,
        "expiresAt": login.expires * 1000, "scopes": oauth.CLAUDE_SCOPES.split(),
        "subscriptionType": "max", "rateLimitTier": "default_claude_max_20x",
    }}


def codex_file(login):
    return {
        "auth_mode": "chatgpt", "OPENAI_API_KEY": None, "last_refresh": "2026-01-01T00:00:00Z",
        "tokens": {"id_token": login.identity, "access_token": login.access,
                   "refresh_token": login.refresh, "account_id": "dummy"},
    }


def gemini_file(login):
    return {
        "access_token": login.access, "refresh_token": login.refresh, "id_token": login.identity,
        "scope": "https://www.googleapis.com/auth/cloud-platform openid", "token_type": "Bearer",
        "expiry_date": login.expires * 1000,
    }


def opencode_file(login):
    return {"openai": {"type": "oauth", "access": login.access, "refresh": login.refresh,
                       "expires": login.expires * 1000, "accountId": "dummy"}}


@dataclass
class Agent:
    profile: str
    program: str
    provider: str
    task: tuple
    file: str
    content: Callable
    settings: str
    settings_text: str

    def path(self, user):
        return user.home / self.file

    def log_in(self, user, services, expired=False):
        """Writes the file that a login on the host leaves."""
        login = services.log_in(self.provider, expired)
        user.write(self.path(user), json.dumps(self.content(login), indent=2), 0o600)
        return login

    def command(self, *arguments, jailed=True):
        return ("agentjail", self.profile, *arguments) if jailed else (self.program, *arguments)

    def chat(self, user, jailed=True, **options):
        """Runs the conversation of Services.script() to its end."""
        result = user.run(*self.command(*self.task, jailed=jailed), timeout=AGENT_TIMEOUT,
                          **options)
        assert ok(result).strip() == "DONE", result
        return result


CLAUDE = Agent(
    "claude-code", "claude", oauth.ANTHROPIC, ("-p", "go", "--dangerously-skip-permissions"),
    ".claude/.credentials.json", claude_file, ".claude.json", "{}",
)
CODEX = Agent(
    "codex", "codex", oauth.OPENAI, ("exec", "--skip-git-repo-check", "go"),
    ".codex/auth.json", codex_file, ".codex/config.toml", """\
        sandbox_mode = "danger-full-access"
        features.plugins = false
        features.enable_request_compression = false  # The mock reads no zstd.
    """,
)
GEMINI = Agent(
    "gemini", "gemini", oauth.GOOGLE, ("--skip-trust", "--yolo", "-p", "go"),
    ".gemini/oauth_creds.json", gemini_file, ".gemini/settings.json", json.dumps({
        "model": {"name": "gemini-2.5-flash"},
        "security": {"auth": {"selectedType": "oauth-personal"}},
    }),
)
OPENCODE = Agent(
    "opencode", "opencode", oauth.OPENAI, ("run", "--auto", "go"),
    ".local/share/opencode/auth.json", opencode_file, ".config/opencode/opencode.json",
    json.dumps({"model": "openai/gpt-5.4"}),
)
AGENTS = (CLAUDE, CODEX, GEMINI, OPENCODE)


def install(user, agents):
    """Gives the user the real agents, set up for logins, and a browser that approves them."""
    user.env["PATH"] = f"{agents}/bin:{user.home}/bin:{user.env['PATH']}"
    user.env["BROWSER"] = str(user.write(user.home / "bin/xdg-open", BROWSER, 0o755))
    for agent in AGENTS:
        user.write(user.home / agent.settings, agent.settings_text)
    # These files make opencode believe that its plugin is installed, so it downloads nothing.
    kit = {"dependencies": {"@opencode-ai/plugin": "*"}}
    user.mkdir(user.home / ".config/opencode/node_modules")
    user.write(user.home / ".config/opencode/package-lock.json",
               json.dumps({"packages": {"": kit}}))
