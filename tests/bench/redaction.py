"""What a login and five redacted files add to an agent's start."""

import json
import secrets
import shutil
import time
from pathlib import Path

from harness import run_times

# Both sides get these as they are, so that one side redacts nothing.
SYSTEM = ["/etc/environment", "/etc/npmrc", "/etc/pip.conf", "/usr/etc/npmrc",
          "/usr/local/etc/npmrc"]


def token(prefix=""):
    return prefix + secrets.token_urlsafe(32)


def files():
    server = {"type": "http", "url": "https://bench.test/mcp",
              "headers": {"Authorization": token("Bearer ")}}
    projects = {f"/src/{number}": {"allowedTools": [], "lastCost": 1.5} for number in range(30)}
    return {
        ".claude/.credentials.json": json.dumps({"claudeAiOauth": {
            "accessToken": token("sk-ant-oat01-"), "refreshToken": token("sk-ant-ort01-"),
            "expiresAt": int(time.time() + 86400) * 1000, "scopes": ["user:inference"]}}),
        ".claude.json": json.dumps({"mcpServers": {"tools": server}, "projects": projects}),
        ".claude/settings.json": json.dumps({"env": {"ACME_TOKEN": token()}}),
        ".cargo/config.toml": f'[registries.acme]\ntoken = "{token()}"\n',
        ".config/mise/config.toml": f'[env]\nACME_TOKEN = "{token()}"\n',
        "project/.env": f"PORT=3000\nACME_TOKEN={token()}\nSESSION_SECRET={token()}\n",
    }


def command(home, texts):
    for name, text in {"project/README": "", **texts}.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    shutil.copytree(Path.home() / ".config/agentjail", home / ".config/agentjail")
    return ["env", "-C", f"{home}/project", f"HOME={home}", "agentjail", "--quiet", "-p",
            "claude-code", *(f"--read={path}" for path in SYSTEM if Path(path).exists()),
            "--", "true"]


def main():
    homes = Path.home() / "redaction"
    commands = [command(homes / "full", files()), command(homes / "bare", {})]
    redacted, plain = run_times(commands, 200)
    print(f"an agent's start, with a login and five redacted files: {redacted / plain:.2f} times "
          f"that with none, {(redacted - plain) * 1000:.1f} ms more")
    shutil.rmtree(homes)
