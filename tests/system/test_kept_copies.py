"""A `copy` file in a kept home is merged with the host's changes at the next start."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from rig.user import ok

FLAGS = ("--set", "jail.home=persistent", "--set", "filesystem.~/.tool=copy")


def set_aside(result):
    return [Path(path) for path in re.findall("the jail's version is kept at (.*)", result.stderr)]


def merge(user, name, base, host, jail):
    """Returns what the next jail reads, and the contents of the versions that were set aside."""
    path = user.home / ".tool" / name
    user.mkdir(path.parent)
    if base is not None:
        user.write(path, base)
    ok(user.jailed(f"cat >{path}", *FLAGS, input=jail))
    user.write(path, host)

    result = user.jailed(f"cat {path}", *FLAGS)
    again = user.jailed(f"cat {path}", *FLAGS)
    assert (again.stdout, again.stderr) == (ok(result), "") and path.read_text() == host
    return result.stdout, [aside.read_text() for aside in set_aside(result)]


@pytest.mark.parametrize("name, base, host, jail, merged", [
    ("a.md", "one\n", "one\nhost\n", "one\njail\n", "one\nhost\njail\n"),
    ("a.md", "one", "two", "one\njail\n", "two\njail\n"),
    ("deep/in/a.md", "a\nb\nc\n", "A\nb\nc\n", "a\nc\n", "A\nc\n"),
    ("a.md", "a\n", "a\nsame\n", "a\nsame\nmore\n", "a\nsame\nmore\n"),
    ("a.md", None, "host\n", "jail\n", "host\njail\n"),
    ("a.toml", "[a]\nx = 1\n", "[a]\nx = 1\n\n[b]\ny = 2\n", "[a]\nx = 1\ny = 3\n",
     "[a]\nx = 1\ny = 3\n\n[b]\ny = 2\n"),
    ("config", "[user]\n\tname = a\n", "[user]\n\tname = a\n\temail = b\n",
     "[user]\n\tname = a\n[pull]\n\trebase = true\n",
     "[user]\n\tname = a\n\temail = b\n[pull]\n\trebase = true\n"),
    ("a.jsonc", '{\n// why\n"a": 1,\n"b": "//",\n}\n', '{\n// why\n"a": 2,\n"b": "//",\n}\n',
     '{\n// why\n"a": 1,\n"b": "//",\n"c": 3 /* new */\n}\n',
     '{\n// why\n"a": 2,\n"b": "//",\n"c": 3 /* new */\n}\n'),
])
def test_text_is_merged_by_line(user, name, base, host, jail, merged):
    assert merge(user, name, base, host, jail) == (merged, [])


def test_json_is_merged_by_member_whatever_its_layout(user):
    base = {"gone": 1, "servers": {"a": 1}, "allow": ["x", "y"], "theme": "dark"}
    host = {"gone": 1, "servers": {"a": 1, "h": 2}, "allow": ["x", "h"], "theme": "light"}
    jail = {"servers": {"a": 1, "j": 3}, "allow": ["x", "y", "j"], "theme": "dark"}
    text, aside = merge(user, "a.json", json.dumps(base), json.dumps(host),
                        json.dumps(jail, indent=1))
    assert aside == [] and json.loads(text) == {
        "servers": {"a": 1, "h": 2, "j": 3}, "allow": ["x", "h", "j"], "theme": "light"}


@pytest.mark.parametrize("name, base, host, jail, read, expected", [
    ("a.md", "a\n\nb\n", "host\n\nb\n", "jail\n\nb\nc\n", str, "host\n\nb\nc\n"),
    ("a.json", '{"a": 0}', '{"a": 1}', '{"a": 2, "b": 3}', json.loads, {"a": 1, "b": 3}),
    ("a.json", "{}", '{"args": ["a"]}', '{"args": ["b"]}', json.loads, {"args": ["a"]}),
    ("a.json", "{}", '{"a": 1}', '{"cut short', json.loads, {"a": 1}),
    ("a.json", "{}", '{"a": 1}', "[" * 100000, json.loads, {"a": 1}),
    ("a.toml", "x = 1\n", 'x = 1\nmodel = "h"\n', 'model = "j"\nx = 1\n[mcp]\nz = 1\n',
     tomllib.loads, {"x": 1, "model": "h", "mcp": {"z": 1}}),
    ("a.sh", None, "#!/bin/sh\nhost\n", "#!/bin/sh\njail\n", str, "#!/bin/sh\nhost\n"),
    ("a.bin", "\0a\n", "\0a\nhost\n", "\0a\njail\n", str, "\0a\nhost\n"),
], ids=["line", "member", "command", "damaged", "deep", "key", "script", "binary"])
def test_where_both_changed_one_thing_the_host_wins(user, name, base, host, jail, read, expected):
    text, aside = merge(user, name, base, host, jail)
    assert (read(text), aside) == (expected, [jail])


def test_a_changed_copy_is_set_aside_when_its_original_goes(user):
    originals = [user.write(user.home / ".tool" / name, "one\n") for name in ("changed", "same")]
    ok(user.jailed("echo two >>~/.tool/changed", *FLAGS))
    for path in originals:
        path.unlink()
    result = user.jailed("ls ~/.tool", *FLAGS)
    assert ok(result) == "" and [path.read_text() for path in set_aside(result)] == ["one\ntwo\n"]


@pytest.mark.parametrize("host_changes_first", [False, True])
def test_a_kept_home_without_bases_loses_nothing(user, host_changes_first):
    notes = user.write(user.home / ".tool/a.md", "one\n")
    settings = user.write(user.home / ".tool/a.json", "{}")
    ok(user.jailed("""cd ~/.tool; echo jail >>a.md; echo '{"j": 1}' >a.json""", *FLAGS))
    [bases] = user.home.glob(".local/share/agentjail/homes/*/*/bases")
    shutil.rmtree(bases)  # Version 0.1.0 kept none.
    if not host_changes_first:
        assert user.jailed("true", *FLAGS).stderr == ""
    user.write(notes, "one\nhost\n")
    user.write(settings, '{"h": 2}')

    result = user.jailed("cat ~/.tool/a.md", *FLAGS)
    assert (result.stdout, [path.read_text() for path in set_aside(result)]) == (
        ("one\nhost\n", ["one\njail\n"]) if host_changes_first else ("one\nhost\njail\n", []))
    assert json.loads(ok(user.jailed("cat ~/.tool/a.json", *FLAGS))) == {"h": 2, "j": 1}


@pytest.mark.parametrize("action", ["ln -sf {secret} a.md", "rm a.md; mkfifo a.md",
                                    "cd; rm -r .tool; ln -s {secret.parent} .tool"])
def test_only_a_regular_file_of_the_jails_is_merged(user, action):
    notes = user.write(user.home / ".tool/a.md", "one\n")
    secret = user.write(user.outside / "a.md", "one\nsecret\n")
    ok(user.jailed(f"cd ~/.tool; {action.format(secret=secret)}", *FLAGS))
    user.write(notes, "one\nhost\n")
    assert ok(user.jailed("cat ~/.tool/a.md", *FLAGS)) == "one\nhost\n"
    assert secret.read_text() == "one\nsecret\n"


def test_the_helper_starts_only_if_both_sides_changed(user):
    def helper_starts(script):
        ok(user.run("strace", "-fo", user.outside / "trace", "-e", "trace=execve", "agentjail",
                    *FLAGS, "--", "sh", "-c", script))
        return "agentjail-parse" in (user.outside / "trace").read_text()

    notes = user.write(user.home / ".tool/a.md", "one\n")
    assert not helper_starts("true")
    user.write(notes, "two\n")
    assert not helper_starts("echo jail >>~/.tool/a.md") and not helper_starts("true")
    user.write(notes, "three\n")
    assert helper_starts("true")


def test_a_jail_that_shares_the_home_sees_the_merge_and_keeps_its_change(user):
    notes = user.write(user.home / ".tool/a.md", "one\n")
    first = user.start_jailed("echo jail >>~/.tool/a.md; echo; read; cat ~/.tool/a.md", *FLAGS,
                              stdin=subprocess.PIPE)
    first.stdout.readline()
    user.write(notes, "one\nhost\n")
    others = [user.start_jailed("cat ~/.tool/a.md", *FLAGS) for _ in range(4)]
    assert [jail.communicate() for jail in others] == [("one\nhost\njail\n", "")] * 4
    assert first.communicate("\n") == ("one\nhost\njail\n", "")
