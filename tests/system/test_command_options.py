"""An agent's own options for more directories, such as --add-dir, grant them."""

import json

import pytest

from rig.user import assert_refused, ok

NAMES = ("lib", "a,b", "li*", "other")
AGENTS = {"claude-code": "claude", "codex": "codex", "gemini": "gemini"}


@pytest.fixture(autouse=True)
def siblings(user):
    """Directories beside the project, and for each agent a script that tries to write in them."""
    for name in NAMES:
        user.write(user.home / "src" / name / "file")
    user.mkdir(user.project / "sub")
    for command in AGENTS.values():
        user.write(user.outside / command, """\
            #!/bin/sh
            for each in ~/src/*/file; do touch "$each" && basename "${each%/*}"; done 2>/dev/null
            exit 0
        """, 0o755)
    user.env["PATH"] = f"{user.outside}:{user.env['PATH']}"


def writable(user, *arguments):
    return set(ok(user.agentjail(*arguments)).splitlines())


@pytest.mark.parametrize("arguments, expected", [
    (["claude-code", "--add-dir", "../lib", "../a,b", "-p", "../other"], {"lib", "a,b"}),
    (["claude-code", "-p", "--add-dir=~/src/lib", "../other"], {"lib"}),
    (["claude-code", "--add-dir", "../li*", "--", "../other"], {"li*"}),
    (["codex", "exec", "--add-dir", "../lib", "../other"], {"lib"}),
    (["codex", "--add-dir", "../../lib", "-Csub"], {"lib"}),
    (["gemini", "--include-directories", "../lib, ../other,"], {"lib", "other"}),
    (["--read", "../lib", "claude-code", "--add-dir", "../lib", "../other"], {"other"}),
    (["--hide", "../lib", "claude-code", "--add-dir", "../lib", "../other"], {"other"}),
    (["claude-code", "-p", "run it with --add-dir ../lib"], set()),
    (["claude-code", "--add-dir ../lib"], set()),
    (["claude-code", "-p", "--", "--add-dir", "../lib"], set()),
    (["claude-code", "--append-system-prompt", "--add-dir=../lib"], set()),
    (["claude-code", "--add-directory", "../lib", "--add-dir"], set()),
    (["gemini", "--add-dir", "../lib"], set()),
])
def test_only_the_values_of_those_options_are_granted(user, arguments, expected):
    assert writable(user, *arguments) == expected


@pytest.mark.parametrize("value, words", [
    ("../missing", "no such directory"), ("../lib/file", "no such directory"),
    ("fix the build", "put -- before it"), ("~", "your whole home"),
])
def test_a_value_that_cannot_be_granted_stops_the_run(user, value, words):
    assert_refused(user.agentjail("claude-code", "--add-dir", "../lib", value),
                   f"--add-dir {value}", words)


def test_explain_shows_the_grant(user):
    output = ok(user.agentjail("explain", "--json", "claude-code", "--", "--add-dir", "../lib"))
    [rule] = (rule for rule in json.loads(output)["rules"] if "--add-dir ../lib" in rule.values())
    assert (rule["subject"], rule["verdict"]) == (str(user.home / "src/lib"), "write")


def test_any_profile_can_name_such_options(user):
    user.profile("mine", "[profile]\ncommand = codex\ncommand-options = -I DIR\n")
    assert writable(user, "mine", "-I", "../lib", "-I../other") == {"lib", "other"}
    user.profile("mine", "[profile]\ncommand = codex\ncommand-options = -I\n")
    assert_refused(user.agentjail("mine"), "mine.ini:3", "--add-dir DIR")


def test_a_projects_profile_grants_nothing_through_them(user):
    user.write(user.project / ".agentjail.ini", "[profile]\ncommand-options = -p DIR\n")
    assert_refused(user.agentjail("claude-code", "-p", "../lib"), "agentjail trust")
    user.write(user.project / ".agentjail.ini", "[profile]\ncommand = claude --add-dir ../lib\n")
    ok(user.agentjail("trust", "--yes"))
    assert writable(user, "claude-code") == set()
