"""The four real agents resume a conversation that was begun outside, and have their memory."""

import json
import re

import pytest

import test_other_agents
from rig.user import ok
from test_other_agents import AGENT_TIMEOUT

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp"), pytest.mark.timeout(900)]
model = test_other_agents.model
TOKEN = "ghp_" + "canary4f9Qz7Lm2Xw8Rt5Yb1Kd3Vn6Hs0Jc7"
KEYS = {"ANTHROPIC_API_KEY": "sk-ant-dummy", "CODEX_API_KEY": "dummy", "GEMINI_API_KEY": "dummy",
        "OPENAI_API_KEY": "dummy"}


def ask(user, model, command, **options):
    """Returns all that the model was last sent, and what agentjail said."""
    result = user.free(command, env=KEYS, timeout=AGENT_TIMEOUT, **options)
    assert ok(result).strip() == "DONE"
    entries = [json.loads(line)["request"] for line in model.log.read_text().splitlines()]
    model.log.unlink()
    return json.dumps(max(entries, key=lambda entry: len(json.dumps(entry)))), result.stderr


def printed_id(stderr, start):
    return re.search(f"to resume this conversation: agentjail {start} (\\S+)\n", stderr)[1]


def test_claude_code(user, model):
    user.project = user.mkdir(user.project / ("long name " * 20))
    model.serve()
    sent, _ = ask(user, model, f"claude -p 'kumquats {TOKEN}'")
    [directory] = (user.home / ".claude/projects").iterdir()
    user.write(directory / "memory/MEMORY.md", "Prefer quinces.\n")
    user.write(directory.parent / "-other/memory/MEMORY.md", "Prefer medlars.\n")
    assert TOKEN in sent

    sent, stderr = ask(user, model, "agentjail claude-code -p figs --continue")
    assert "kumquats ghp_" in sent and TOKEN not in sent
    name = printed_id(stderr, "claude-code --resume")
    sent, _ = ask(user, model, f"agentjail claude-code -p go --resume {name}")
    assert "kumquats" in sent and "figs" in sent

    assert "Prefer quinces." in sent and "medlars" not in sent


def test_codex(user, model):
    model.serve()
    start = "codex exec --skip-git-repo-check"
    ask(user, model, f"agentjail {start} medlars")
    ask(user, model, f"{start} 'kumquats {TOKEN}'")

    sent, stderr = ask(user, model, f"agentjail {start} resume --last figs")
    assert "kumquats ghp_" in sent and TOKEN not in sent and "medlars" not in sent
    sent, _ = ask(user, model, f"agentjail {start} resume {printed_id(stderr, 'codex resume')} go")
    assert "kumquats" in sent and "figs" in sent


def test_gemini_whose_directory_has_another_name_in_the_jail(user, model):
    model.serve()
    start = "gemini --skip-trust --yolo"
    user.write(user.home / ".gemini/tmp/app/.project_root", "/another/app")
    user.write(user.home / ".gemini/tmp/app/memory/MEMORY.md", "Prefer medlars.\n")
    ask(user, model, f"agentjail {start} -p figs")
    ask(user, model, f"{start} --sandbox=false -p 'kumquats {TOKEN}'")
    user.write(user.home / ".gemini/tmp/app-1/memory/MEMORY.md", "Prefer quinces.\n")

    sent, stderr = ask(user, model, f"agentjail {start} --resume -p go")
    assert "kumquats ghp_" in sent and TOKEN not in sent and "figs" not in sent
    assert "Prefer quinces." in sent and "medlars" not in sent
    name = printed_id(stderr, "gemini --resume")
    assert list(user.home.glob(f".gemini/tmp/app-1/chats/*{name[:8]}.jsonl"))
    assert ok(user.jailed("grep -l figs ~/.gemini/tmp/app/chats/*", "-p", "gemini"))


def test_opencode_with_the_commands_that_the_warning_gives(user, model):
    model.serve()
    started = ok(user.run("opencode", "run", "--format", "json", "kumquats", env=KEYS,
                          timeout=AGENT_TIMEOUT))
    name = json.loads(started.splitlines()[0])["sessionID"]
    profile = ok(user.agentjail("profiles", "opencode"))
    recipe = re.search("opencode export.*", profile)[0].replace("ID", name)
    ok(user.free(recipe, timeout=AGENT_TIMEOUT))
    sent, stderr = ask(user, model, f"agentjail opencode run --session {name} go")
    assert "kumquats" in sent and "conversation: agentjail opencode --continue\n" in stderr
