"""A repository that the jail made works inside, and is disarmed before anything outside uses it."""

import contextlib
import os
from pathlib import Path

import pytest

from rig.laptop import wait_for
from rig.shell import Shell
from rig.terminal import Terminal
from rig.user import ok, processes
from rig.waiting import await_file_watch, await_idle

ARM = """git config core.fsmonitor 'touch ~/ran; false'; git config alias.hello '!echo hello';
    hook=$(git rev-parse --git-path hooks)/pre-commit;
    printf '#!/bin/sh\\necho hooked; touch ~/ran\\n' >$hook; chmod +x $hook""".replace("\n", "")
COMMIT = "git commit -q --allow-empty -m more 2>&1"
NEW = f"git init -q sub; cd sub; {COMMIT}"


def await_lease(git_directory):
    def is_leased():
        inode = f":{(git_directory / 'HEAD').stat().st_ino} "
        return any("ACTIVE" in line and inode in line
                   for line in Path("/proc/locks").read_text().splitlines())

    wait_for(is_leased)
    await_idle()


def armed_jail(user, script=f"{NEW}; {ARM}", git_directory="sub/.git", flags=()):
    shell = Shell(user, "-p", "git", *flags)
    await_file_watch(shell.jail)
    assert shell(script) is not None
    await_lease(user.project / git_directory)
    return shell


def runs_on_the_host(user, command):
    ok(user.free(command))
    return (user.home / "ran").exists()


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


def test_hooks_and_settings_work_until_the_run_ends_and_outside_after_a_yes(user):
    shell = armed_jail(user)
    for _ in range(3):
        assert shell(f"cd sub; git checkout -qb b$RANDOM; git hello; {COMMIT}") == "hello\nhooked\n"
        await_lease(user.project / "sub/.git")
    assert "restore --quarantined" in shell.jail.communicate()[1]
    assert not runs_on_the_host(user, f"cd sub; {COMMIT}")
    ok(user.agentjail("restore", "--quarantined"))
    assert runs_on_the_host(user, f"cd sub; {COMMIT}")


@pytest.mark.parametrize("then, git_directory, innocent", [
    ("true", "sub/.git", f"cd sub; {COMMIT}"),
    ("git checkout -qb other", "sub/.git", "git -C sub status"),
    ("cd ..; git add sub 2>&1", "sub/.git", "git status"),
    ("cd ..; mkdir a; mv sub a/b", "a/b/.git", "git -C a/b status"),
    ("git worktree add -q ../tree", "sub/.git/worktrees/tree", f"cd tree; {COMMIT}"),
    ("true", "sub/.git", "git --git-dir sub/.git --work-tree sub status"),
], ids=["commit", "new HEAD", "as a submodule", "moved", "worktree", "from elsewhere"])
def test_the_first_git_outside_finds_it_disarmed(user, then, git_directory, innocent):
    shell = armed_jail(user, f"{NEW}; {ARM}; {then}", git_directory)
    assert not runs_on_the_host(user, innocent)
    shell.jail.communicate()
    ok(user.agentjail("restore", "--quarantined"))
    assert runs_on_the_host(user, innocent)


def test_a_projects_first_repository_is_treated_alike(user):
    ok(user.free("rm -rf .git"))
    shell = armed_jail(user, f"git init -q; {ARM}", ".git")
    assert shell(COMMIT) == "hooked\n"
    await_lease(user.project / ".git")
    assert not runs_on_the_host(user, "git status")


def test_a_redundant_grant_changes_nothing_for_it(user):
    ok(user.free("rm -rf .git"))
    shell = Shell(user, "-p", "agent")
    shell("git init -q")
    ok(user.agentjail("grant", "--write", "."))
    assert shell(f"{ARM}; git hello; {COMMIT}") == "hello\nhooked\n"
    shell.jail.communicate()
    assert not runs_on_the_host(user, COMMIT)


def test_the_users_git_at_the_top_leaves_an_ignored_one_alone(user):
    user.write(user.project / ".gitignore", "sub\n")
    shell = armed_jail(user)
    assert not runs_on_the_host(user, f"git status; git add -A; {COMMIT}")
    assert shell(f"cd sub; {COMMIT}") == "hooked\n"


@pytest.mark.parametrize("trick", [
    "ln .git/HEAD head", "ln -sf refs/heads/master .git/HEAD", "(sleep infinity <.git/HEAD >&- &)",
    "git worktree add -q ../tree; ln .git/worktrees/tree/HEAD head"])
def test_it_is_disarmed_at_once_where_no_lease_would_hold(user, trick):
    shell = Shell(user, "-p", "git")
    shell(f"{NEW}; {trick}")
    await_idle()
    shell(f"cd sub; {ARM}")
    wait_for(lambda: "fsmonitor" not in (user.project / "sub/.git/config").read_text())


def test_a_repository_of_the_users_is_disarmed_at_once(user):
    ok(user.free(NEW))
    shell = Shell(user, "-p", "git")
    shell(f"cd sub; {ARM}")
    wait_for(lambda: "fsmonitor" not in (user.project / "sub/.git/config").read_text())


def test_an_edit_of_the_users_does_not_let_the_jails_settings_pass(user):
    shell = armed_jail(user)
    ok(user.free("echo '# mine' >>sub/.git/config"))
    await_idle()
    shell.jail.communicate()
    assert not runs_on_the_host(user, "git -C sub status")


def test_the_janitor_disarms_it_after_a_kill(user):
    armed_jail(user).jail.kill()
    wait_for(lambda: not processes())
    assert not runs_on_the_host(user, f"cd sub; {COMMIT}")


def test_ctrl_z_disarms_it(user):
    user.write(user.project / "arm", f"{NEW}; {ARM}; echo armed; read")
    with contextlib.closing(Terminal(user)) as terminal:
        terminal.enter("agentjail -p git -- bash arm")
        terminal.expect("armed")
        await_lease(user.project / "sub/.git")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        assert not runs_on_the_host(user, f"cd sub; {COMMIT}")


def test_a_checkpoint_saves_a_leased_head_and_disarms_nothing(user):
    shell = armed_jail(user, flags=("-p", "agent"))
    assert shell(f"git reset -q; cd sub; {COMMIT}; rm .git/HEAD") == "hooked\n"
    shell.jail.communicate()
    saved = ok(user.agentjail("checkpoints", "--json")).splitlines()
    [before] = [line.split('"id":')[1].split('"')[1] for line in saved if "git reset" in line]
    ok(user.agentjail("undo", "--to", before))
    assert os.path.exists(user.project / "sub/.git/HEAD")
