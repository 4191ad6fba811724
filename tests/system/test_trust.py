"""A project's own file, and the trust that it needs."""

import contextlib
import os
import re

import pytest

from rig.terminal import PROMPT, Terminal
from rig.user import assert_refused, ok


@pytest.fixture
def shared(user):
    """A file outside, which the project's file grants by way of an include."""
    user.write(user.project / ".agentjail.ini", "[profile]\ninclude = git, ./conf/more.ini\n")
    user.write(user.project / "conf/more.ini", f"[filesystem]\n{user.outside} = read\n")
    return user.write(user.outside / "file", "shared\n")


def trust(user):
    return ok(user.agentjail("trust", "--yes"))


def record(user):
    [path] = (user.home / ".local/share/agentjail/trust").iterdir()
    return path


def test_a_cloned_file_has_no_effect_until_it_is_trusted(user, shared):
    for command in (["--", "touch", "ran"], ["explain"], ["why", "read", shared]):
        assert_refused(user.agentjail(*command), "is not trusted", "agentjail trust")
    assert_refused(user.agentjail("trust"), "--yes")
    assert not (user.project / "ran").exists()
    user.assert_walled(f"cat {shared}", "--no-project-profile")

    trust(user)
    assert ok(user.jailed(f"cat {shared}", cwd=user.project / "conf")) == "shared\n"
    user.assert_walled(f"cat {shared}", "--no-project-profile")
    ok(user.agentjail("trust", "--revoke"))
    assert_refused(user.jailed("true"), "is not trusted")


@pytest.mark.parametrize("change, words", [
    ("echo '# a comment' >>.agentjail.ini", "has changed"),
    ("echo '~/Documents = write' >>conf/more.ini", "has changed"),
    ("rm .agentjail.ini", "is gone"),
    ("rm conf/more.ini", "cannot read"),
    ("mv conf other", "cannot read"),
    ("ln -sf nothing .agentjail.ini", "a link to nothing"),
    ("rm .agentjail.ini; mkfifo .agentjail.ini", "not a regular file"),
    ("echo 'include = /dev/stdin' >>.agentjail.ini", "not a regular file"),
])
def test_any_change_needs_consent_again(user, shared, change, words):
    trust(user)
    ok(user.jailed(change))
    assert_refused(user.jailed("touch ran"), words)
    assert not (user.project / "ran").exists()


def test_trust_does_not_travel_with_a_copy(user, shared):
    trust(user)
    ok(user.free("cp -r . ../copy"))
    assert_refused(user.jailed("true", "-C", "../copy"), "is not trusted")


def test_trust_says_what_is_granted_and_what_has_changed(user, shared):
    first = trust(user)
    assert f"can read {user.outside}\n" in first and "profile 'git'" in first
    user.write(user.project / "conf/more.ini", """
        [jail]
        network = host
        [network]
        * = allow private
        https://good.test:443@evil.test = allow
        [filesystem]
        $UNSET_TODAY = write
        "\x1b[2Jx" = read
        [environment]
        AWS_* = pass
    """)

    lines = [" ".join(line.split()) for line in user.agentjail("trust").stdout.splitlines()]
    assert "has changed since you trusted it" in lines[0] and lines[1].startswith("gets all")
    assert lines[2:] == [
        "new: can reach your whole network, unfiltered, and all that listens on this machine",
        "new: can connect to any host, even inside your private network",
        "new: can connect to evil.test:443",
        "new: can read and change $UNSET_TODAY, where its variable is set (here it is not)",
        r"new: can read \x1b[2Jx",
        "new: gets all your variables that match AWS_*, secrets included",
        f"gone: can read {user.outside}",
    ]


@pytest.mark.parametrize("text", ["", "# Nothing yet.\n", "[filesystem]\n$ODD;a\\b = read\n"])
def test_trust_in_an_empty_or_odd_file_holds(user, text):
    user.env["ODD"] = os.fsdecode(b"/caf\xe9")
    user.write(user.project / ".agentjail.ini", text)
    trust(user)
    ok(user.jailed("true"))


def test_a_file_that_is_gone_can_be_agreed_to(user, shared):
    trust(user)
    (user.project / ".agentjail.ini").unlink()
    assert f"gone: can read {user.outside}" in " ".join(trust(user).split())
    ok(user.jailed("true"))
    assert_refused(user.agentjail("trust"), "agentjail init")


@pytest.mark.parametrize("reply, runs", [("y", True), ("", False), ("no", False)])
def test_at_a_terminal_it_shows_and_asks_before_the_command_starts(user, shared, reply, runs):
    with contextlib.closing(Terminal(user)) as terminal:
        # The "y" that is typed ahead must not count.
        terminal.type(f"agentjail -- cat {shared}\ny\n")
        assert f"can read {user.outside}" in terminal.expect(r"\[y/N\] ")
        terminal.type(reply + "\n")
        assert ("shared" in terminal.expect(PROMPT)) == runs
    assert (user.jailed("true").returncode == 0) == runs


def test_the_project_layer_lies_between_the_configuration_and_the_options(user):
    user.write(user.home / ".config/agentjail/config.ini", "[environment]\nA = set 1\nB = set 1\n")
    user.write(user.project / ".agentjail.ini", "[environment]\nB = set 2\nC = set 2\n")
    trust(user)
    assert ok(user.jailed("echo $A$B$C", "--env", "C=3")) == "123\n"


def test_a_profile_that_a_project_includes_stays_beneath_the_users_own_rules(user):
    user.write(user.home / ".config/agentjail/config.ini", "[commands]\ngit push = deny\n")
    user.write(user.project / ".agentjail.ini", "[profile]\ninclude = claude-code\n")
    trust(user)
    assert user.agentjail("why", "run", "git", "push").returncode == 1
    assert user.agentjail("why", "run", "npm", "publish").returncode == 2
    assert ok(user.agentjail("shell", "-c", "echo still a shell")) == "still a shell\n"


@pytest.mark.parametrize("plant", [
    "printf '[profile]\\ninclude = ~/.git-credentials' >.agentjail.ini",
    "printf '[profile]\\ninclude = ./$TOKEN' >.agentjail.ini",
    "ln -s ~/.git-credentials .agentjail.ini",
])
def test_an_untrusted_file_cannot_have_a_secret_quoted(user, plant):
    user.write(user.home / ".git-credentials", "https://me:hunter2@example.org\n")
    ok(user.free(plant))
    result = user.jailed("true", env={"TOKEN": "hunter2"})
    assert_refused(result)
    assert "hunter2" not in result.stderr


@pytest.mark.parametrize("damage, words", [
    (lambda text: text[:-20], "damaged"),
    (lambda text: "\0" * 99, "damaged"),
    (lambda text: "", "damaged"),
    (lambda text: text.replace("versions=", "version="), "damaged"),
    (lambda text: text.replace("format=2", "format=3"), "newer agentjail"),
])
def test_a_damaged_record_is_reported_grants_nothing_and_is_not_overwritten(user, shared, damage,
                                                                            words):
    trust(user)
    path = record(user)
    assert os.stat(path).st_mode & 0o077 == 0
    damaged = user.write(path, damage(path.read_text())).read_text()

    for command in (["--", "true"], ["trust", "--yes"], ["trust", "--revoke"]):
        assert_refused(user.agentjail(*command), words, path)
    assert path.read_text() == damaged
    ok(user.jailed("true", "--no-project-profile"))


def traced(user, *options):
    """Runs `explain`, and gives its result and the system calls of each of its processes."""
    directory = user.mkdir(user.outside / f"traces-{len(list(user.outside.iterdir()))}")
    result = user.run("strace", "-ff", "-o", directory / "of", *options, "agentjail", "explain")
    return result, [path.read_text() for path in directory.iterdir()]


def test_a_file_is_parsed_only_in_a_confined_process_until_it_is_trusted(user, shared):
    # Only a process that has parsed the project's file can know the name of its include. strace
    # shows the paths of every process but a confined one, which is not dumpable.
    walls = r"landlock_restrict_self\(.*= 0\n(?s:.*)seccomp\(.*= 0\n(?s:.*)openat\("

    result, traces = traced(user)
    assert_refused(result, "is not trusted")
    assert sum(bool(re.search(walls, trace)) for trace in traces) == 1
    assert not any("more.ini" in trace for trace in traces)

    trust(user)
    result, traces = traced(user)
    assert result.returncode == 0 and any("more.ini" in trace for trace in traces)


@pytest.mark.parametrize("fault, words", [
    ("landlock_restrict_self:error=EPERM", "Landlock"),
    ("landlock_restrict_self:signal=KILL", "the process that reads"),
])
def test_no_run_starts_if_the_confined_reader_fails(user, shared, fault, words):
    trust(user)
    assert_refused(traced(user, "-e", f"inject={fault}")[0], words)

    # A trusted file with no included file needs no reader.
    user.write(user.project / ".agentjail.ini", "[profile]\ninclude = git\n")
    trust(user)
    ok(traced(user, "-e", f"inject={fault}")[0])
