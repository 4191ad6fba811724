"""agentjail-parse is confined, starts only when needed, and its callers fail closed."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from rig.laptop import wait_for
from rig.review import commit_files, reviewed, snapshot
from rig.user import assert_refused, ok, pids_named, processes
from rig.waiting import await_file_watch, await_idle

NAME = "agentjail-parse"
AGENT = ("-p", "agent")
BROWSER = ("--set", "services.browser=allow")


class Helper:
    """The helper in a copy of the installation, which the user then runs."""

    def __init__(self, user, replacement):
        self.user, self.replacement = user, replacement
        copy = user.outside / "copy"
        ok(user.run("cp", "-r", user.prefix, copy))
        user.env["PATH"] = f"{copy}/bin:{user.env['PATH']}"
        self.path = copy / "libexec/agentjail" / NAME

    def kill(self):
        for pid in pids_named(NAME):
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not pids_named(NAME))

    def damage(self):
        self.path.rename(self.path.with_name("kept"))
        if self.replacement:
            ok(self.user.run("cp", self.replacement, self.path))
        self.kill()

    def repair(self):
        self.path.with_name("kept").rename(self.path)


@pytest.fixture(params=[None, "/bin/false"], ids=["missing", "dies"])
def helper(user, request):
    return Helper(user, request.param)


class Shell:
    """A jail that runs one command at a time."""

    def __init__(self, user, *flags):
        loop = 'while read -r line; do (eval "$line") </dev/null >&2; echo $?; done'
        self.jail = user.start_jailed(loop, *flags, stdin=subprocess.PIPE)
        assert self.succeeds("true")

    def succeeds(self, command):
        print(command, file=self.jail.stdin, flush=True)
        return int(self.jail.stdout.readline()) == 0

    def end(self):
        return self.jail.communicate()[1]


def descriptors(pid):
    found = {}
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # The supervisor's timers open files.
            found[int(entry.name)] = os.readlink(entry)
    return found


def shell_with_a_helper(user):
    user.init_repository()
    shell = Shell(user, *AGENT)
    assert shell.succeeds("git remote add new https://a.test/r")
    wait_for(lambda: "a.test" in (user.project / ".git/config").read_text())
    await_idle()  # A fork of the supervisor masks the new config again.
    return shell


def test_the_helper_that_read_the_users_settings_ends_before_the_command_starts(user):
    user.write(user.home / "private", "[user]\nname = Ada\n[github]\ntoken = secret\n")
    ok(user.free("git config --global include.path ~/private"))
    shell = Shell(user, *AGENT)
    assert shell.succeeds("git config user.name | grep -x Ada")
    assert not pids_named(NAME)
    shell.end()


def test_the_helper_is_confined_and_holds_nothing_of_the_supervisors(user):
    shell = shell_with_a_helper(user)
    [pid] = pids_named(NAME)
    status = Path(f"/proc/{pid}/status").read_text()
    own_filters = Path("/proc/self/status").read_text().split("Seccomp_filters:")[1].split()[0]
    assert f"Seccomp_filters:\t{int(own_filters) + 1}\n" in status and "NoNewPrivs:\t1" in status
    assert Path(f"/proc/{pid}/environ").read_bytes() == b""
    assert [target.split(":")[0] for _, target in sorted(descriptors(pid).items())] == [
        "/dev/null"] * 3 + ["socket"]

    ok(user.run("cat", f"/proc/{pids_named('bash')[0]}/environ"))
    assert "Permission denied" in user.run("cat", f"/proc/{pid}/environ").stderr

    assert [each for each in processes()
            if any(NAME in target for target in descriptors(each).values())] == [shell.jail.pid]
    shell.end()
    assert not pids_named(NAME)


def test_the_helper_ends_with_a_killed_supervisor(user):
    shell = shell_with_a_helper(user)
    assert pids_named(NAME)
    shell.jail.kill()
    wait_for(lambda: not pids_named(NAME))


def test_an_ordinary_run_starts_no_helper(user):
    commit_files(user, {".gitignore": "*.o\n"})
    ok(user.free("git remote add origin https://a.test/r; git pack-refs --all"))
    trace = user.outside / "trace"
    ok(user.run("strace", "-f", "-e", "trace=execve", "-o", trace,
                "agentjail", *AGENT, "--", "true"))
    assert '["true"]' in trace.read_text() and NAME not in trace.read_text()


@pytest.mark.parametrize("need", [
    "echo tracked >.env; git add .env", "git config core.hooksPath hooks",
    "git config --global core.excludesFile ~/ignored",
])
def test_a_start_that_needs_the_helper_is_refused_without_it(user, helper, need):
    user.init_repository()
    ok(user.free(need))
    helper.damage()
    assert_refused(user.jailed("touch ran", *AGENT), NAME)
    assert not (user.project / "ran").exists()
    helper.repair()
    ok(user.jailed("touch ran", *AGENT))


def test_a_failed_start_does_not_leave_a_tracked_file_hidden(user, helper):
    commit_files(user, {".env": "tracked"})
    helper.damage()
    assert_refused(user.jailed("true", *AGENT), NAME)
    helper.repair()
    assert ok(user.jailed("cat .env", *AGENT)) == "tracked"


def test_a_link_is_refused_and_the_next_is_opened(user, helper):
    log = user.write(user.outside / "opened")
    user.write(user.home / "bin/xdg-open", f'#!/bin/sh\necho "$@" >>{log}\n', 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    shell = Shell(user, *BROWSER)
    assert shell.succeeds("xdg-open http://a.test")
    helper.damage()
    assert not shell.succeeds("xdg-open http://b.test")
    helper.repair()
    assert shell.succeeds("xdg-open http://c.test")
    wait_for(lambda: sorted(log.read_text().split()) == ["http://a.test", "http://c.test"])
    assert NAME in shell.end()


def test_an_ssh_request_is_refused_and_the_next_is_served(user, helper):
    user.env["SSH_AUTH_SOCK"] = str(user.outside / "agent.sock")
    user.start("ssh-agent", "-D", "-a", user.env["SSH_AUTH_SOCK"]).stdout.readline()
    ok(user.free("ssh-keygen -q -t ed25519 -N '' -f ~/key; ssh-add -q ~/key; cp ~/key.pub ."))
    sign = "ssh-keygen -q -Y sign -n git -f key.pub"
    shell = Shell(user, "--set", "services.ssh-agent=allow")
    assert shell.succeeds(sign)
    helper.damage()
    assert not shell.succeeds(sign)
    helper.repair()
    assert shell.succeeds(sign)
    assert NAME in shell.end()


def test_a_new_config_goes_to_quarantine(user, helper):
    helper.damage()
    assert "quarantine" in user.jailed("git init -q first").stderr
    assert not (user.project / "first/.git/config").exists()
    helper.repair()
    assert "quarantine" not in user.jailed("git init -q second").stderr
    assert (user.project / "second/.git/config").exists()


def test_a_failure_on_a_killed_runs_config_does_not_refuse_the_next_run(user, helper):
    shell = Shell(user)
    await_file_watch(shell.jail)
    # The janitor would otherwise finish the killed run, and leave nothing to the next.
    [janitor] = set(pids_named("agentjail")) - {shell.jail.pid}
    os.kill(janitor, signal.SIGKILL)
    shell.jail.kill()
    shell.end()
    ok(user.free("git init -q left"))
    helper.damage()
    result = user.jailed("echo ran")
    assert ok(result) == "ran\n" and "left/.git/config changed" in result.stderr


def test_no_setting_is_merged(user, helper):
    user.init_repository()
    config = user.project / ".git/config"
    before = config.read_text()
    helper.damage()
    assert "did not get" in user.jailed("git remote add new https://a.test/r").stderr
    assert config.read_text() == before
    helper.repair()
    ok(user.jailed("git remote add new https://a.test/r"))
    assert "https://a.test/r" in config.read_text()


@pytest.mark.parametrize("work", [
    "git remote add new https://a.test/r", "git tag v1; git pack-refs --all", "git add a",
])
def test_apply_stops_and_succeeds_later(user, helper, work):
    commit_files(user, {"a": "a\n", "other": ""})
    reviewed(user, f"echo b >a; {work}")
    ok(user.free("touch -d yesterday other; git status"))  # The index now has to be compared.
    before = snapshot(user.project)
    helper.damage()
    assert_refused(user.agentjail("diff"), NAME)
    assert_refused(user.agentjail("apply"), NAME)
    assert snapshot(user.project) == before
    helper.repair()
    ok(user.agentjail("apply"))
    assert (user.project / "a").read_text() == "b\n"


def test_diff_does_not_guess_what_is_ignored(user, helper):
    commit_files(user, {".gitignore": "*.o\n"})
    reviewed(user, "touch a.c a.o")
    helper.damage()
    assert_refused(user.agentjail("diff"), NAME)
    helper.repair()
    assert "1 ignored file" in ok(user.agentjail("diff"))


def test_doctor_notes_a_helper_that_does_not_work(user, helper):
    assert NAME not in ok(user.agentjail("doctor"))
    helper.damage()
    assert NAME in ok(user.agentjail("doctor"))
