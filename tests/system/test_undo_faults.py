"""`undo`, killed or failing at each step, can be run again. Ctrl-C leaves one whole version."""

import os
import re

import pytest

from rig.laptop import UID, run
from rig.review import commit_files, reviewed, snapshot
from rig.undo import assert_same, assert_sound, copy_of, jailed, undo, way_back
from rig.user import assert_refused, ok

FILES = {"a": "a\n", "gone": "g\n", "was-file": "f\n", "was-directory/in": "d\n"}
WORK = """
    echo its >a; rm -r gone was-file was-directory; mkdir -m 500 was-file; ln -s a was-directory
    git commit -qam work; git branch -qD topic; git pack-refs --all
"""


def with_fault(user, call, fault, when, *arguments):
    return user.run("strace", "-o", "/dev/null", "-e", f"trace={call}", "-e",
                    f"inject={call}:{fault}:when={when}", "agentjail", *arguments)


def each_step(user, calls, *arguments):
    """Yields each (call, number) of that command, with the home as it was before."""
    trace = user.outside / "trace"
    reset = ("sh", "-c", 'cd "$0"; rm -rf home; cp -a saved home', user.base)
    run("cp", "-a", user.home, user.base / "saved")
    run(*reset)  # A copy has new inodes, which can add steps.
    ok(user.run("strace", "-o", trace, "-e", f"trace={calls}", "agentjail", *arguments))
    steps = re.findall(r"^(\w+)\(", trace.read_text(), re.M)
    assert len(steps) > 5
    for number, call in enumerate(steps):
        run(*reset)
        yield call, steps[:number + 1].count(call)


@pytest.fixture
def project(user):
    commit_files(user, FILES)
    ok(user.free("rm .git/hooks/*; git branch topic"))
    return user.project


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("fault, calls", [
    ("signal=KILL", "renameat,unlink,unlinkat,fchmod,fdatasync"),
    ("error=ENOSPC", "write,pwrite64"),
], ids=["kill", "full-disk"])
def test_a_fault_at_each_step_loses_nothing(user, project, fault, calls):
    before = copy_of(user)
    jailed(user, WORK)
    after = copy_of(user)

    for call, when in each_step(user, calls, "undo"):
        with_fault(user, call, fault, when, "undo")
        assert "agentjail" not in ok(user.free("git add -An")), (call, when)
        second = undo(user)
        assert_same(project, before)
        if "To go back" in second:
            undo(user, "--to", way_back(second))
            assert_same(project, after)
    assert_sound(user)


def test_an_edit_after_a_kill_is_the_users(user, project):
    jailed(user, WORK)
    assert with_fault(user, "renameat", "signal=KILL", 3, "undo").returncode != 0
    user.write(project / "a", "mine\n")
    result = user.agentjail("undo")
    assert result.returncode == 1 and "a was changed" in result.stderr, result
    assert ok(user.free("git status -s")) == " M a\n"


def test_a_run_after_a_kill_is_undone_without_the_temporary_files(user, project):
    jailed(user, WORK)
    assert with_fault(user, "renameat", "signal=KILL", 3, "undo").returncode != 0
    assert list(project.glob(".agentjail-*"))
    jailed(user, "touch new")
    undo(user)
    assert "Nothing to undo" in undo(user, "--force")
    assert not list(project.glob(".agentjail-*")) and not (project / "new").exists()


@pytest.mark.timeout(600)
def test_ctrl_c_during_apply_leaves_one_whole_version(user, project):
    reviewed(user, "echo its >a; rm -r gone was-*; echo new >was-directory")
    before = snapshot(project)
    after = None
    outcomes = set()

    for call, when in each_step(user, "renameat,fchmod,mkdirat", "apply", "--force"):
        assert with_fault(user, call, "signal=INT", when, "apply", "--force").returncode == -2
        state = snapshot(project)
        after = after or (state != before and state)
        assert state in (before, after), (call, when)
        outcomes.add(state == before)
    assert outcomes == {True, False}
    assert sorted(os.listdir(project)) == [".git", "a", "was-directory"]


def test_apply_keeps_holes(user):
    reviewed(user, "truncate -s 50M sparse; echo middle >>sparse; truncate -s 99M sparse")
    ok(user.agentjail("apply"))
    assert (user.project / "sparse").stat().st_blocks < 1000
    assert ok(user.free("tr -d '\\0' <sparse; stat -c %s sparse")) == f"middle\n{99 << 20}\n"


@pytest.fixture
def small_disk(user):
    run("mount", "-t", "tmpfs", "-o", f"size=1m,uid={UID},gid={UID}", "tmpfs", user.project)
    user.write(user.project / "data", os.urandom(600_000))
    yield
    run("umount", "--lazy", user.project)


@pytest.mark.usefixtures("small_disk")
def test_undo_makes_room_on_a_disk_that_the_jail_has_filled(user):
    before = copy_of(user)
    jailed(user, "rm data; cat /dev/urandom >junk || true")
    undo(user)
    assert_same(user.project, before)


@pytest.mark.usefixtures("small_disk")
def test_with_no_room_to_be_had_nothing_changes(user):
    before = copy_of(user)
    jailed(user, "rm data; echo its >new")
    user.free("cat /dev/urandom >mine")
    assert_refused(user.agentjail("undo"), "No space left", "unchanged", "undo again")
    assert sorted(os.listdir(user.project)) == ["mine", "new"]
    (user.project / "mine").unlink()
    undo(user)
    assert_same(user.project, before)


def test_the_cures_for_a_full_store_work(user, project):
    data = user.mkdir(user.home / ".local/share")
    run("mount", "-t", "tmpfs", "-o", f"size=2m,uid={UID},gid={UID}", "tmpfs", data)
    try:
        before = copy_of(user)
        jailed(user, "rm a; head -c 3M /dev/urandom >junk")
        assert_refused(user.agentjail("undo"), "is full", "remove large files")
        (project / "junk").unlink()
        result = user.agentjail("undo")
        assert result.returncode == 1 and "has no end checkpoint" in result.stderr, result
        undo(user, "--force")
        assert_same(project, before)
    finally:
        run("umount", "--lazy", data)
