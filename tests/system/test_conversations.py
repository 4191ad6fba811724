"""Conversations and memory from outside. Most tests put a script in the agent's place."""

import json
import os
import re
import uuid
from pathlib import Path

import pytest

from rig.user import listing, ok

KEY = "canary4f9Qz7Lm2Xw8Rt5Yb1"
TOKEN = "ghp_" + "canary4f9Qz7Lm2Xw8Rt5Yb1Kd3Vn6Hs0Jc7"
# It prints the conversations that it can see, oldest first, and adds $SAY to the last one.
AGENT = """#!/bin/sh
files=$(find ~/.claude ~/.codex ~/.gemini -name '*.jsonl' -printf '%T@ %p\\n' 2>/dev/null |
        sort -n | cut -d' ' -f2)
for file in $files; do cat $file; done
[ -z "$SAY" ] || echo "{\\"text\\":\\"$SAY\\"}" >>$file
"""


@pytest.fixture(autouse=True)
def scripts(user):
    for name in ("claude", "codex", "gemini", "opencode"):
        user.write(user.home / "bin" / name, AGENT, 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"


def dashed(path):
    return re.sub("[^a-zA-Z0-9]", "-", str(path))


def converse(user, profile, text, age, directory=None, **members):
    """Writes a conversation as the agent does, and returns its path and id."""
    directory = str(directory or user.project)
    name = str(uuid.uuid4())
    if profile == "claude-code":
        path = f".claude/projects/{dashed(directory)}/{name}.jsonl"
        head = {"sessionId": name, "entrypoint": "cli", "cwd": directory}
    elif profile == "codex":
        path = f".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{name}.jsonl"
        head = {"payload": {"id": name, "cwd": directory, "source": "cli"} | members}
    else:
        slug = "app-1" if directory == str(user.project) else "app"
        user.write(user.home / f".gemini/tmp/{slug}/.project_root", directory)
        path = f".gemini/tmp/{slug}/chats/session-2026-01-02T03-04-{name[:8]}.jsonl"
        head = {"sessionId": name}
    lines = (json.dumps(line, separators=(",", ":")) for line in (head | members, {"text": text}))
    path = user.write(user.home / path, "".join(line + "\n" for line in lines))
    os.utime(path, (1e9 - age, 1e9 - age))
    return path, name


def said(result):
    return [line["text"] for line in map(json.loads, ok(result).splitlines()) if "text" in line]


@pytest.mark.parametrize("profile, arguments, expected", [
    ("claude-code", "--continue", "new"), ("claude-code", "-pc go", "new"),
    ("claude-code", "--resume {old}", "old"), ("claude-code", "-p go --resume={old}", "old"),
    ("claude-code", "-r {foreign}", None), ("claude-code", "-p -- --continue", None),
    ("claude-code", "", None),
    ("codex", "resume --last", "new"), ("codex", "exec resume --last go", "new"),
    ("codex", "exec resume --json {old} go", "old"), ("codex", "resume {foreign}", None),
    ("gemini", "--resume", "new"), ("gemini", "-r latest -p go", "new"),
    ("gemini", "--resume {old}", "old"), ("gemini", "--resume {foreign}", None),
])
def test_only_the_conversation_that_is_asked_for_comes_in(user, profile, arguments, expected):
    # Claude Code files this directory's conversations with the project's.
    neighbour = user.home / "src-app"
    ids = {text: converse(user, profile, text, age, directory)[1] for text, age, directory in [
        ("old", 3, None), ("new", 2, None), ("foreign", 1, neighbour)]}
    result = user.agentjail(profile, *arguments.format(**ids).split())
    assert said(result) == ([expected] if expected else [])


@pytest.mark.parametrize("flags", [(), ("--set", "jail.home=ephemeral"),
                                   ("--set", "jail.namespaces=off")])
def test_the_jail_continues_its_own_copy(user, flags):
    path, name = converse(user, "claude-code", "outside", 1)
    before = path.read_text(), listing(user.home / ".claude")
    result = user.agentjail(*flags, "--env", "SAY=inside", "claude-code", "-c")
    assert said(result) == ["outside"]
    assert (path.read_text(), listing(user.home / ".claude")) == before
    if not flags:
        assert result.stderr == ("agentjail: to resume this conversation, with this run's options "
                                 f"added: agentjail claude-code --resume {name}\n")
        assert said(user.agentjail("claude-code", "--resume", name)) == ["outside", "inside"]
        assert said(user.agentjail("claude-code", "-c")) == ["outside", "inside"]


def test_the_printed_command_works_from_where_it_was_typed(user):
    converse(user, "codex", "outside", 1)
    result = user.free(f"agentjail -C {user.project} --env SAY=inside codex resume --last",
                       cwd=user.outside)
    command = result.stderr.partition("options added: ")[2]
    assert said(user.free(command, cwd=user.outside)) == ["outside", "inside"]


@pytest.mark.parametrize("jail_says", ["", "inside"])
def test_a_later_turn_outside_comes_in_and_loses_nothing(user, jail_says):
    path, _ = converse(user, "claude-code", "one", 1)
    ok(user.agentjail("--env", f"SAY={jail_says}", "claude-code", "-c"))
    user.write(path, path.read_text() + '{"text":"two"}\n')
    result = user.agentjail("claude-code", "-c")
    assert said(result) == ["one", "two"]
    aside = re.findall("the jail's version is kept at (.*)", result.stderr)
    assert ["inside" in Path(each).read_text() for each in aside] == [True] * bool(jail_says)


def test_turns_outside_that_the_jails_later_version_lacks_are_named(user):
    path, _ = converse(user, "claude-code", "one", 1)
    ok(user.agentjail("claude-code", "-c"))
    user.write(path, path.read_text() + '{"text":"two"}\n')
    ok(user.agentjail("--env", "SAY=inside", "claude-code"))
    result = user.agentjail("claude-code", "-c")
    assert said(result) == ["one", "inside"]
    os.unlink(re.search("also went on outside.* remove (.*)", result.stderr)[1])
    assert said(user.agentjail("claude-code", "-c")) == ["one", "two"]


def test_a_scripts_conversation_is_the_latest_only_for_a_script(user):
    converse(user, "codex", "typed", 2)
    converse(user, "codex", "scripted", 1, source="exec")
    assert said(user.agentjail("codex", "resume", "--last")) == ["typed"]
    assert said(user.agentjail("codex", "exec", "resume", "--last")) == ["typed", "scripted"]


@pytest.mark.parametrize("profile, arguments", [
    ("claude-code", "--resume"), ("claude-code", "--resume my-name"), ("codex", "resume"),
    ("gemini", "--resume 2")])
def test_a_list_a_name_or_a_number_is_said_to_miss_those_outside(user, profile, arguments):
    assert user.agentjail(profile, *arguments.split()).stderr == ""
    converse(user, profile, "outside", 1)
    result = user.agentjail(profile, *arguments.split())
    assert said(result) == [] and "finds only the jail's conversations" in result.stderr
    assert said(user.free(result.stderr.partition("the latest: ")[2])) == ["outside"]


def test_a_hidden_conversation_stays_out(user):
    path, name = converse(user, "claude-code", "outside", 1)
    assert said(user.agentjail("--hide", path.parent, "claude-code", "-r", name)) == []
    assert ok(user.agentjail("-p", "claude-code", "--", "sh", "-c", AGENT, "--continue")) == ""


def test_secrets_that_the_agent_read_outside_become_placeholders(user):
    user.write(user.project / ".env", f"API_KEY={KEY}\n")
    placeholder = ok(user.jailed("cat .env", "-p", "agent")).strip().partition("=")[2]
    image = "iVBOR" + "w0K/AIzaSyA1234567890abcdefghijklmnopqrstuv+" * 20
    code = "token = next(tokens)\ncommit 4b825dc642cb6eb9a060e54bf8d69288fbee4904 é\n"
    path, _ = converse(user, "claude-code", [
        f"it is {KEY}, then", f"1\tAPI_KEY={KEY}\n", image, code, "x " * 100000,
        f"gh auth token\n{TOKEN}\n", {"password": "canary horse"},
        "[default]\naws_secret_access_key = canaryK7MDENG/bPxRfiCY8Tq2LwZ0aUe41Hs9JxVo\n",
        "-----BEGIN OPENSSH PRIVATE KEY-----\ncanary3BlbnNzaC1rZXktdjEAAAAABG5vbmU\n-----END",
    ], 1)

    result = user.agentjail("claude-code", "-c")
    assert said(result)[0][:4] == [f"it is {placeholder}, then", f"1\tAPI_KEY={placeholder}\n",
                                   image, code]
    assert "canary" not in result.stdout and path.read_text().count("canary") == 6


def test_a_damaged_conversation_comes_in_without_its_secret(user):
    path, _ = converse(user, "claude-code", "one", 1)
    user.write(path, b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n")
               + b'\0\0\xff\n{"text":"cut short ' + TOKEN.encode())
    shown = ok(user.agentjail("claude-code", "-c"))
    assert '"one"' in shown and "cut short ghp_" in shown and TOKEN not in shown


def test_the_projects_memory_comes_in_and_takes_changes(user):
    user.init_repository()
    ok(user.free("git worktree add -q ../branch; mkdir sub"))
    projects = user.home / ".claude/projects"
    memory = user.write(projects / dashed(user.project) / "memory/MEMORY.md", f"Use {TOKEN}\n")
    user.write(projects / dashed(user.home / "src/other") / "memory/MEMORY.md", "Other.\n")
    converse(user, "claude-code", "outside", 1)
    script = "find ~/.claude/projects -type f | xargs cat"

    for directory in (user.project / "sub", user.home / "src/branch"):
        shown = ok(user.jailed(script, "-p", "claude-code", cwd=directory))
        assert re.fullmatch(r"Use ghp_\w*agentjail\w*\n", shown)
    ok(user.jailed(f"echo inside >>{memory}", "-p", "claude-code"))
    user.write(memory, "Outside.\n" + memory.read_text())
    shown = ok(user.jailed(script, "-p", "claude-code"))
    assert re.fullmatch(r"Outside.\nUse \w+\ninside\n", shown)
    assert "inside" not in memory.read_text()
    assert "agent's memory" in ok(user.agentjail("why", "-p", "claude-code", "read", memory))
    assert user.jailed(f"cat {memory}", "-p", "claude-code", "--hide", projects,
                       "--set", "jail.home=ephemeral").stdout == ""


def test_memory_of_all_projects_stays_out_until_the_user_chooses(user):
    summary = user.write(user.home / ".codex/memories/memory_summary.md", "All projects.\n")
    result = user.jailed(f"cat {summary}", "-p", "codex")
    assert result.stdout == "" and f"{summary.parent} = copy" in result.stderr
    for verdict, shown in [("hide", ""), ("copy", "All projects.\n")]:
        result = user.jailed(f"cat {summary}", "-p", "codex", "--set",
                             f"filesystem.{summary.parent}={verdict}")
        assert result.stdout == shown and "warning" not in result.stderr


def test_a_database_of_conversations_is_said_to_stay_out(user):
    assert user.agentjail("opencode", "--continue").stderr == ""
    user.write(user.home / ".local/share/opencode/opencode.db")
    for option in ("--continue", "--session=ses_1"):
        assert "finds only the jail's" in user.agentjail("opencode", option).stderr
    assert user.agentjail("opencode").stderr == ""


def test_memory_in_a_directory_of_the_users_choice_is_named(user):
    notes = user.write(user.home / "notes/memory/MEMORY.md", "All projects.\n")
    user.write(user.home / ".claude/settings.json", '{"autoMemoryDirectory": "~/notes/memory"}')
    result = user.jailed(f"cat {notes}", "-p", "claude-code")
    assert result.stdout == "" and f"--read {notes.parent}" in result.stderr


def test_a_run_in_a_subdirectory_leaves_the_jails_memory_alone(user):
    user.init_repository()
    converse(user, "gemini", "outside", 1)
    converse(user, "gemini", "foreign", 1, user.home / "src/app2")
    user.write(user.home / ".gemini/tmp/app/memory/MEMORY.md", "Other.\n")
    memory = user.write(user.home / ".gemini/tmp/app-1/memory/MEMORY.md", "Outside.\n")
    ok(user.jailed(f"echo Inside. >>{memory}", "-p", "gemini"))
    assert user.jailed("true", "-p", "gemini", cwd=user.mkdir(user.project / "sub")).stderr == ""
    assert ok(user.jailed("cat ~/.gemini/tmp/*/memory/*", "-p", "gemini")) == "Outside.\nInside.\n"


@pytest.mark.parametrize("make", [
    "for i in $(seq 500); do echo $i-b-c-d-e.jsonl; done | xargs truncate -s 40M",
    """yes '"a"' | head -c 32M >a-b-c-d-e.jsonl"""], ids=["many", "dense"])
def test_the_jails_files_neither_hold_up_nor_stop_a_start(user, make):
    path, _ = converse(user, "claude-code", "outside", 1)
    ok(user.jailed(f"mkdir -p {path.parent}; cd {path.parent}; {make}", "-p", "claude-code"))
    user.write(user.home / "bin/claude", f"#!/bin/sh\ncat {path}\n", 0o755)
    assert said(user.agentjail("claude-code", "-c")) == ["outside"]


def test_the_printed_command_takes_no_text_from_the_jail(user):
    path, _ = converse(user, "claude-code", "outside", 1)
    for name, is_printed in [("a;b", False), ("--hide", False), ("a\\u001b", False), ("a", True)]:
        line = f'{{"sessionId":"{name}","cwd":"{user.project}"}}'
        user.write(user.home / "bin/claude", f"#!/bin/sh\ncat >{path} <<'E'\n{line}\nE\n", 0o755)
        assert ("to resume" in user.agentjail("claude-code", "-c").stderr) == is_printed


def test_trust_says_what_a_projects_file_brings_in(user):
    user.write(user.project / ".agentjail.ini", """[jail]
        project-memory = ~/notes/{directory}/*
        conversations = ~/chats/*
        conversation-members = id
        resume-options = exec LATEST
        ask-once = a.test""")
    result = user.agentjail("trust", "--yes")
    for words in ("~/notes/", "~/chats/*", "another project's", "brings in", "all projects"):
        assert words in ok(result) + result.stderr
