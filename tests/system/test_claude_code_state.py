"""The real Claude Code: settings that change on both sides, and work in the background."""

import json

import pytest

import test_claude_code
from rig.user import ok, pids_named
from test_claude_code import KEY, UNATTENDED, claude

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp")]
model = test_claude_code.model  # the fixture


def test_servers_and_instructions_from_both_sides_are_kept(user, model):
    def add_server(name, *prefix):
        ok(user.run(*prefix, "claude", "mcp", "add", "--scope", "user", name, "true", env=KEY))

    jailed = ("agentjail", "-p", "claude-code", "--")
    notes = user.write(user.home / ".claude/CLAUDE.md", "Be brief.\n")
    model.serve("echo 'Prefer kumquats.' >>~/.claude/CLAUDE.md")
    ok(user.run("claude", "--version"))
    add_server("inside", *jailed)
    assert claude(user).stderr == ""

    add_server("outside")
    user.write(notes, "Be brief.\nPrefer quinces.\n")
    # Each run changes counters and times in ~/.claude.json, which is no cause for a warning.
    for _ in range(2):
        ok(user.run("claude", *UNATTENDED, env=KEY))
        assert claude(user).stderr == ""
    assert "Prefer quinces." in json.dumps(model.last()["request"])
    assert "Prefer kumquats." in ok(user.run(*jailed, "cat", notes)).splitlines()[:4]

    listed = ok(user.run(*jailed, "claude", "mcp", "list", env=KEY))
    assert "inside:" in listed and "outside:" in listed
    assert list(json.loads((user.home / ".claude.json").read_text())["mcpServers"]) == ["outside"]


def test_work_in_the_background_is_named_when_it_is_ended(user, model):
    user.write(user.home / ".claude.json", json.dumps({
        "hasCompletedOnboarding": True,
        "projects": {str(user.project): {"hasTrustDialogAccepted": True}},
    }))
    model.serve("sleep 1000")
    result = user.agentjail("claude-code", "--bg", "go", env=KEY)
    assert "backgrounded" in ok(result)
    assert "ended what still ran in the background: claude" in result.stderr, result
    assert pids_named("claude") == []
