"""The store of checkpoints: other mounts, damage, and `agentjail clean`."""

import os
import shutil
import time

import pytest

from rig.laptop import run
from rig.user import assert_refused, ok

ON = ("--set", "jail.checkpoints=on")


def packs(user):
    return list((user.home / ".local/share/agentjail/checkpoints").glob("*/pack/objects"))


@pytest.fixture
def mounted(user):
    """A bind mount has the same device number as the project."""
    (user.project / "mounted").mkdir()
    run("mount", "--bind", user.outside, user.project / "mounted")
    yield
    run("umount", "--lazy", user.project / "mounted")


def test_another_mount_is_named_and_not_entered(user, mounted):
    user.write(user.outside / "file", "on another mount")
    user.write(user.project / "file", "in the project")
    ok(user.jailed("true", *ON))
    saved = packs(user)[0].read_bytes()
    assert b"in the project" in saved and b"on another mount" not in saved
    assert "mounted" in ok(user.agentjail("checkpoints"))


def test_a_run_after_damage_stores_everything_again(user):
    user.write(user.project / "notes", "my only copy")
    ok(user.jailed("true", *ON))
    with packs(user)[0].open("r+b") as pack:
        pack.seek(pack.read().index(b"my only copy"))
        pack.write(b"damage")
    ok(user.jailed("true", *ON))
    assert b"my only copy" in packs(user)[0].read_bytes()


def test_clean_removes_one_checkouts_checkpoints_on_request(user):
    ok(user.agentjail("clean", "--checkpoints"))
    user.init_repository()
    ok(user.free("git worktree add -q ../tree; echo first-text >a; echo second-text >../tree/b"))
    tree = user.project.parent / "tree"
    ok(user.jailed("rm b", *ON, cwd=tree))
    jail = user.start_jailed("echo; read", *ON, stdin=-1)
    jail.stdout.readline()
    assert_refused(user.agentjail("clean", "--checkpoints"), "a jail is running")
    jail.communicate("\n")

    ok(user.agentjail("clean", "--checkpoints"))
    assert "has no checkpoints" in ok(user.agentjail("checkpoints"))
    assert b"first-text" not in packs(user)[0].read_bytes()
    ok(user.agentjail("undo", cwd=tree))
    assert (tree / "b").read_text() == "second-text\n"

    ok(user.agentjail("clean", "--checkpoints", cwd=tree))
    assert not any(b"second-text" in pack.read_bytes() for pack in packs(user))
    ok(user.jailed("true", *ON))
    assert " start\n" in ok(user.agentjail("checkpoints"))


def test_runs_add_nothing_while_the_watched_files_stay_the_same(user):
    tasks = user.write(user.project / ".vscode/tasks.json", "mine")
    ok(user.jailed("true"))
    size = packs(user)[0].stat().st_size
    ok(user.jailed(f"echo changed >{tasks}"))
    assert packs(user)[0].stat().st_size == size
    assert tasks.read_text() == "mine"


def test_clean_removes_those_of_a_project_that_is_long_gone(user):
    ok(user.free("mkdir ../other; git init -q ../other"))
    other = user.project.parent / "other"
    ok(user.jailed("true", *ON))
    ok(user.jailed("true", *ON, cwd=other))
    shutil.rmtree(other)
    assert "checkpoints" not in ok(user.agentjail("clean"))

    for pack in packs(user):
        os.utime(pack, (0, time.time() - 31 * 24 * 60 * 60))
    assert "the checkpoints of 1 project that no longer exists" in ok(user.agentjail("clean"))
    assert len(packs(user)) == 1
    assert " start\n" in ok(user.agentjail("checkpoints"))
