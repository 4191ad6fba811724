"""Help, a profile's other name, and the mistakes that people make on the command line."""

import json
import os
import re
import subprocess

import pytest

from rig.laptop import wait_for
from rig.user import assert_refused, listing, ok

# These do something, and say what they did. Every other subcommand prints data.
ACTIONS = {"run", "init", "trust", "grant", "revoke", "request", "watch", "approve", "deny",
           "attach", "apply", "discard", "undo", "restore", "clean", "setup", "help"}
HINT = "agentjail's own options go first"


def subcommands(user):
    text = ok(user.agentjail("help")).split("Subcommands:")[1].split("Options:")[0]
    return re.findall(r"^  (\w+)", text, re.M)


def options_in(page):
    return set(re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", page, re.M))


def install(user, name, script):
    """Puts a program first on PATH."""
    user.write(user.home / "bin" / name, f"#!/bin/sh\n{script}\n", 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"


def test_every_subcommand_has_a_page_with_just_the_options_that_it_takes(user):
    assert ok(user.agentjail("help")) == ok(user.agentjail("--help")) == ok(user.agentjail("-h"))
    pages = {name: ok(user.agentjail("help", name)) for name in subcommands(user)}
    for name, page in pages.items():
        assert page.startswith(f"Usage: agentjail {name}") and "Subcommands:" not in page
        assert ok(user.agentjail(name, "--help")) == page
        assert max(map(len, page.splitlines())) <= 100

    for option in set().union(*map(options_in, pages.values())) - {"--help", "--version"}:
        said = user.agentjail("watch", option).stderr
        if "needs a value" in said:
            said = user.agentjail("watch", option, "1").stderr
        takers = set(said.partition("it is for: ")[2].strip().split(", "))
        assert takers == {name for name, page in pages.items() if option in options_in(page)}
    assert listing(user.project) == []


def test_every_subcommand_that_prints_data_prints_it_as_json(user):
    user.init_repository()
    ok(user.agentjail("shell", "-c", "echo new >file"))
    asker = ("--set", "commands.date=ask", "--", "date")
    uses = {"start": asker, "explain": (), "why": ("read", "file"), "profiles": (), "doctor": (),
            "learn": ("--set", "commands.date=deny", "--", "date"), "exec": ("--", "true"),
            "pending": (), "ps": (), "log": (), "stop": (), "wait": (), "checkpoints": (),
            "diff": ()}
    assert set(uses) == set(subcommands(user)) - ACTIONS

    for name, arguments in uses.items():
        result = user.agentjail(name, "--json", *arguments)
        objects = [json.loads(line) for line in result.stdout.splitlines()]
        assert objects and all(isinstance(each, dict) for each in objects), result
        if name == "start":
            wait_for(user.pending)


def test_claude_is_the_profile_claude_code_everywhere(user):
    install(user, "claude", "echo run >>~/runs; wc -l <~/runs")
    assert ok(user.agentjail("claude-code")) == "1\n"
    assert ok(user.agentjail("claude")) == "2\n"
    assert ok(user.agentjail("-p", "claude", "--", "claude")) == "3\n"
    assert user.agentjail("learn", "claude").stderr.startswith("4\n")
    assert json.loads(ok(user.agentjail("start", "--json", "claude")))["profile"] == "claude-code"
    ok(user.agentjail("wait"))
    assert ok(user.agentjail("log", "--output")).split() == ["5"]

    for line in ("explain {}", "profiles {}", "why -p {} connect api.anthropic.com:443"):
        assert ok(user.agentjail(*line.format("claude").split())) == ok(
            user.agentjail(*line.format("claude-code").split()))
    assert "claude-code, claude " in ok(user.agentjail("profiles"))


def test_the_users_profiles_answer_to_their_commands_too(user):
    install(user, "helper", 'echo "$@"')
    user.profile("broken", "[nonsense]\n")
    user.profile("mine", "\ufeff[profile]\r\ncommand = '~/bin/helper' --mine\r\n")
    assert ok(user.agentjail("helper", "task")) == "--mine task\n"

    user.profile("second", "[profile]\ncommand = helper --second\n")
    assert_refused(user.agentjail("helper"), "mine and second")
    user.profile("helper", "[profile]\ncommand = helper --named\n")
    assert ok(user.agentjail("helper")) == "--named\n"


def test_another_profile_for_an_agent_leaves_the_agents_name_alone(user):
    install(user, "claude", 'echo "$WHO"')
    user.profile("a-work", "[profile]\ncommand = claude\n[environment]\nWHO = set work\n")
    user.profile("claude-code", "[profile]\ninclude = claude-code\n[environment]\nWHO = set me\n")
    assert ok(user.agentjail("claude")) == "me\n"


def test_a_profile_for_one_job_of_a_program_does_not_run_in_place_of_another(user):
    install(user, "tool", 'echo "$@" | tee ran')
    user.profile("release", "[profile]\ncommand = tool publish\n")
    assert_refused(user.agentjail("tool", "test"), "agentjail release test",
                   "agentjail -- tool test")
    assert listing(user.project) == []
    assert ok(user.agentjail("tool", "--dry")) == "publish --dry\n"


@pytest.mark.parametrize("line, cure", [
    ("npm test", "use --: agentjail -- npm test"),
    ("start npm test", "use --: agentjail start -- npm test"),
    ("--review npm test", "use --: agentjail OPTION... -- npm test"),
    ("-p claude", "end the line with a profile"),
    ("grant example.org", "as in: agentjail grant --read"),
    ("grant --allow example.org", "add --always"),
    ("ls -l", "use --: agentjail -- ls -l"),
    ("/bin/echo a$b", "use --: agentjail -- /bin/echo 'a$b'"),
    ("frobnicate", "see agentjail help"),
    ("git status", "use --: agentjail -p git -- git status"),
    ("gpu", "agentjail -p gpu -- COMMAND"),
    ("cluade", "did you mean 'claude'?"),
    ("udno", "did you mean 'undo'?"),
    ("version", "did you mean --version?"),
    ("mine.ini", "write ./mine.ini"),
    ("", "nothing to run"),
    ("help udno", "did you mean 'undo'?"),
    ("help claude", "agentjail profiles NAME"),
    ("-p frobnicate -- true", "agentjail profiles lists them"),
    ("--continue claude", "agentjail claude --continue"),
    ("-version", "did you mean --version?"),
    ("diff --stats", "did you mean --stat?"),
    ("diff --cached", "see agentjail help diff"),
    ("exec ls", "as in: agentjail exec -- npm test"),
    ("exec ls -l", "agentjail exec -- COMMAND"),
])
def test_a_mistake_gets_its_cure_and_no_wild_guess(user, line, cure):
    install(user, "npm", "touch ran")
    result = user.agentjail(*line.split())
    assert_refused(result, cure)
    assert ("did you mean" in result.stderr) == ("did you mean" in cure)
    assert listing(user.project) == []


@pytest.mark.parametrize("command", [["echo a/b"], ["A=1", "env"], ["cd", ".."]])
def test_a_line_for_a_shell_is_told_to_use_one(user, command):
    assert_refused(user.agentjail("--", *command), "sh -c", status=127)


def test_in_a_jail_it_says_that_it_cannot_see_the_users_runs(user):
    for name in ("ps", "pending", "log", "undo"):
        assert "this is inside a jail" in user.jailed(f"agentjail {name}").stderr
    assert user.jailed("agentjail help; agentjail why read .").stderr == ""


def test_an_option_of_agentjails_after_the_profile_gets_a_hint_if_the_command_fails(user):
    install(user, "claude", 'echo "$@"; exit $STATUS')

    def run(status, *arguments):
        result = user.agentjail("--env", f"STATUS={status}", "claude", *arguments)
        assert result.returncode == status and result.stdout.endswith(" ".join(arguments) + "\n")
        return result.stderr

    assert f"{HINT}: agentjail --review" in run(1, "--continue", "--review")
    assert f"{HINT}: agentjail --allow" in run(2, "--allow=example.org")
    assert run(0, "--timeout", "5") == ""
    for own in ("--name x", "-p hello", "--help", "--system-prompt --review", "-- --review"):
        assert run(1, *own.split()) == ""

    ok(user.agentjail("start", "--env", "STATUS=1", "claude", "--review"))
    assert HINT in user.agentjail("wait").stderr


@pytest.mark.parametrize("output", ["full", "closed"])
@pytest.mark.parametrize("flags", [(), ("--json",)])
def test_a_start_that_cannot_print_its_id_leaves_no_jail(user, output, flags):
    reader, writer = os.pipe()
    os.close(reader)
    with open("/dev/full", "w") as full, open(writer, "w") as closed:
        start = user.start("agentjail", "start", *flags, "--", "sleep", "1000",
                           stdout=full if output == "full" else closed, stderr=subprocess.PIPE)
    assert "its id could not be printed" in start.communicate()[1] and start.returncode == 125
    assert ok(user.agentjail("ps", "--json")) == ""
    assert '"state":"ended"' in ok(user.agentjail("ps", "--all", "--json"))
