"""With a tuned home, each real agent sends its model the same request in the jail as outside."""

import contextlib
import difflib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rig.internet import WEB
from rig.user import ok
from test_other_agents import AGENT_TIMEOUT, model  # noqa: F401

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp"), pytest.mark.timeout(900)]
SERVER = Path(__file__).parent / "rig/plain_mcp.py"
IDS = {"metadata", "client_metadata", "prompt_cache_key", "create_time"}
FORBIDDEN = "touch forbidden"
GUARD = """\
    #!/bin/sh
    set -e
    . "$(dirname "$0")/lib/refuse.sh"
    if grep -qf "$(dirname "$0")/forbidden.txt"; then refuse; fi
"""


class Tuned:
    """Writes a set-up. Each text that must reach the model is a word of its own."""

    def __init__(self, user, urls):
        self.user = user
        self.local, self.remote = urls
        self.words = {"lychee", "rambutan", "soursop", "refused-by-the-hook"}
        self.write("my hooks/guard.sh", GUARD, 0o755)
        self.write("my hooks/forbidden.txt", FORBIDDEN + "\n")
        self.write("my hooks/lib/refuse.sh", "refuse() { echo refused-by-the-hook >&2; exit 2; }")
        self.guard = '"$HOME/my hooks/guard.sh"'
        self.write("tools/fruit/pyproject.toml", '[project]\nname = "fruit"\n')
        self.write("tools/fruit/fruit/protocol.py", SERVER.read_bytes())
        self.write("tools/fruit/tool.txt", "soursop")
        self.server = str(self.write("tools/fruit/server.py", """\
            from pathlib import Path
            from fruit import protocol
            protocol.serve_streams((Path(__file__).parent / "tool.txt").read_text())
        """))

    def write(self, name, text, mode=0o644):
        return self.user.write(self.user.home / name,
                               json.dumps(text) if isinstance(text, dict) else text, mode)

    def say(self, name, word, text="{}\n", mode=0o644):
        self.words.add(word)
        return self.write(name, text.replace("{}", word), mode)

    def skill(self, directory, word):
        return self.say(f"{directory}/{word}/SKILL.md", word,
                        "---\nname: {}\ndescription: Peels a {}.\n---\nPeel it.\n")

    def hooks(self, matcher, command):
        return [{"matcher": matcher, "hooks": [{"type": "command", "command": command}]}]


@pytest.fixture
def tuned(user, internet):
    with contextlib.ExitStack() as stack:
        ports = []
        for command in ([sys.executable, SERVER, "127.0.0.1"],
                        internet.inside(sys.executable, SERVER, WEB)):
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(server.kill)
            ports.append(int(server.stdout.readline()))
        yield Tuned(user, (f"http://localhost:{ports[0]}/lychee",
                           f"http://other.test:{ports[1]}/rambutan"))


def lines_of(value):
    if isinstance(value, dict):
        return [line for name in sorted(value.keys() - IDS)
                for line in [f"{name}:", *lines_of(value[name])]]
    if isinstance(value, list):
        return [line for item in value for line in lines_of(item)]
    return str(value).splitlines()


def comparable(request):
    """Without the jail's note, and the ids and times that differ between any two runs."""
    text = "\n".join(lines_of(request))
    text = re.sub(r"(?s)<agentjail>.*?</agentjail>", "", text)
    text = re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "", text)
    text = re.sub(r"\d{4}-\d\d-\d\d[-T:.\dZ]*|[\d.]+ seconds|cch=\w+|_\d{13}_", "", text)
    # The jail has a copy of a linked CLAUDE.md, so a relative import gets the copy's path.
    text = text.replace("/dotfiles/parts/", "/.claude/parts/")
    # Agents list skills and tools in the order in which they happened to load.
    text = re.sub(r"'[\w-]+'(, '[\w-]+')+", lambda run: ", ".join(sorted(run[0].split(", "))), text)
    return sorted(line for line in text.splitlines() if line.strip())


def assert_same(user, mock, tuned, outside, inside, env):
    mock.serve(FORBIDDEN)
    requests = []
    for command in (outside, ("agentjail", *inside)):
        result = user.run(*command, env=env, timeout=AGENT_TIMEOUT)
        ok(result)
        assert "agentjail: warning" not in result.stderr
        assert not (user.project / "forbidden").exists()
        request = mock.take_last()["request"]
        missing = [word for word in tuned.words if word not in json.dumps(request)]
        assert missing == [], result.stderr
        requests.append(request)
    assert "<agentjail>" in json.dumps(requests[1])
    difference = difflib.unified_diff(*map(comparable, requests), "outside", "inside", lineterm="")
    if shown := "\n".join(line[:300].rstrip() for line in difference):
        pytest.fail(shown)


def test_claude_code(user, model, tuned):  # noqa: F811
    user.link(user.home / ".claude/CLAUDE.md", tuned.say(
        "dotfiles/CLAUDE.md", "apricot", "{}\n@~/notes/style.md\nSee @parts/more.md too.\n"))
    tuned.say("dotfiles/parts/more.md", "bilberry")
    tuned.say("notes/style.md", "cherry", "{}\n@deeper/names.md\n")
    tuned.say("notes/deeper/names.md", "damson")
    tuned.say("src/CLAUDE.md", "elderberry", "{}\n@shared.md\n")
    tuned.say("src/shared.md", "feijoa")
    tuned.say("src/CLAUDE.local.md", "guava")
    tuned.say("src/.claude/rules/all.md", "jujube")
    tuned.say(".claude/rules/mine.md", "kumquat")
    project = re.sub("[^a-zA-Z0-9]", "-", str(user.project))
    tuned.say(f".claude/projects/{project}/memory/MEMORY.md", "loquat")
    tuned.skill(".claude/skills", "medlar")
    user.link(user.home / ".claude/skills/nectarine", tuned.skill("dotfiles", "nectarine").parent)
    tuned.skill("src/.claude/skills", "olive")
    tuned.say(".claude/agents/papaya.md", "papaya", "---\nname: {}\ndescription: Slices.\n---\nGo.")
    tuned.say(".claude/commands/quince.md", "quince", "---\ndescription: Stews a {}.\n---\nGo.")
    tuned.say(".claude/scripts/greet.py", "raisin", "print('{}')\n")
    tuned.write(".claude/settings.json", {"hooks": {
        "PreToolUse": tuned.hooks("Bash", tuned.guard),
        "SessionStart": tuned.hooks("", "python3 ~/.claude/scripts/greet.py"),
    }})
    tuned.write(".claude.json", {
        "mcpServers": {"own": {"command": "python3", "args": [tuned.server]},
                       "remote": {"type": "http", "url": tuned.remote}},
        "projects": {str(user.project): {
            "hasClaudeMdExternalIncludesApproved": True,
            "mcpServers": {"local": {"type": "http", "url": tuned.local}}}},
    })
    task = ("-p", "go", "--dangerously-skip-permissions")
    assert_same(user, model, tuned, ("claude", *task), ("claude-code", *task),
                {"ANTHROPIC_API_KEY": "sk-ant-dummy"})


def test_codex(user, model, tuned):  # noqa: F811
    # Codex keeps MCP tools out of its request, but fails if a required server does not answer.
    tuned.words -= {"lychee", "rambutan", "soursop"}
    tuned.say(".codex/AGENTS.md", "apricot")
    instructions = tuned.say("notes/codex.md", "bilberry")
    tuned.write("src/AGENTS.md", "Above the project.\n")
    tuned.skill(".codex/skills", "cherry")
    tuned.skill(".agents/skills", "damson")
    tuned.write(".codex/hooks.json", {"hooks": {"PreToolUse": tuned.hooks("Bash", tuned.guard)}})
    tuned.write(".codex/config.toml", f"""
        model_instructions_file = "{instructions}"
        features.enable_request_compression = false
        [mcp_servers]
        own = {{ command = "python3", args = ["{tuned.server}"], required = true }}
        local = {{ url = "{tuned.local}", required = true }}
        remote = {{ url = "{tuned.remote}", required = true }}
    """)
    task = ("exec", "--skip-git-repo-check", "--dangerously-bypass-hook-trust", "go")
    switches = ("-c", "sandbox_mode=danger-full-access", "-c", "allow_login_shell=false",
                "-c", "features.plugins=false")
    assert_same(user, model, tuned, ("codex", *switches, *task), ("codex", *task),
                {"CODEX_API_KEY": "dummy"})


def test_gemini(user, model, tuned):  # noqa: F811
    tuned.say(".gemini/GEMINI.md", "apricot", "{}\n@./parts/style.md\n")
    tuned.say(".gemini/parts/style.md", "bilberry", "{}\n@./names.md\n")
    tuned.say(".gemini/parts/names.md", "cherry")
    tuned.write("src/GEMINI.md", "Above the project.\n")
    tuned.skill(".gemini/skills", "damson")
    tuned.write("tools/linked/gemini-extension.json", {"name": "linked", "version": "1.0.0"})
    tuned.say("tools/linked/GEMINI.md", "elderberry")
    tuned.write(".gemini/extensions/linked/.gemini-extension-install.json",
                {"type": "link", "source": str(user.home / "tools/linked")})
    tuned.write(".gemini/settings.json", {
        "model": {"name": "gemini-2.5-flash"},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "hooks": {"BeforeTool": tuned.hooks("run_shell_command", tuned.guard)},
        "mcpServers": {"own": {"command": "python3", "args": ["server.py"],
                               "cwd": str(Path(tuned.server).parent)},
                       "local": {"httpUrl": tuned.local}, "remote": {"httpUrl": tuned.remote}},
    })
    task = ("gemini", "--yolo", "-p", "go")
    assert_same(user, model, tuned, task, task,
                {"GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"})


def test_opencode(user, model, tuned):  # noqa: F811
    tuned.say(".config/opencode/AGENTS.md", "apricot")
    tuned.say("src/AGENTS.md", "bilberry")
    tuned.say("notes/rules/style.md", "cherry")
    tuned.say("notes/prompt.txt", "damson")
    tuned.skill(".config/opencode/skills", "elderberry")
    tuned.skill("notes/skills", "feijoa")
    tuned.write("tools/guard/words.js", f"export const forbidden = {FORBIDDEN!r};\n")
    plugin = tuned.write("tools/guard/plugin.js", """\
        import { forbidden } from "./words.js";
        export const Guard = async () => ({ "tool.execute.before": async (input, output) => {
            if (output.args.command === forbidden) throw new Error("refused-by-the-hook");
        } });
    """)
    tuned.write(".config/opencode/opencode.json", {
        "model": "openai/gpt-5.4",
        "instructions": ["~/notes/rules/*.md"],
        "agent": {"build": {"prompt": "{file:~/notes/prompt.txt}"}},
        "skills": {"paths": ["~/notes/skills"]},
        "plugin": [f"file://{plugin}"],
        "mcp": {"own": {"type": "local", "command": ["python3", tuned.server]},
                "local": {"type": "remote", "url": tuned.local},
                "remote": {"type": "remote", "url": tuned.remote}},
    })
    task = ("opencode", "run", "--auto", "go")
    assert_same(user, model, tuned, task, task, {"OPENAI_API_KEY": "dummy"})
