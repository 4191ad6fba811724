"""Taking a review back: `discard`, of all or some, and `undo` after `apply`."""

import json
import os
import random
import re
import shutil

import pytest

from rig.laptop import UID, run, wait_for
from rig.review import (REVIEW, assert_clean, commit_files, listed, report, reviewed, reviews,
                        snapshot)
from rig.user import assert_refused, ok
from rig.waiting import await_clock_tick
from test_review_faults import FILES, WORK

TREE = {name: f"{name}\n" for name in ("a", "b", "d/a", "d/b", "d/e/a", "d/e/b", "d/f/a", "g/a")}


def checkpoints(user):
    return [json.loads(line) for line in ok(user.agentjail("checkpoints", "--json")).splitlines()]


def without_objects(project):
    return {path: state for path, state in snapshot(project).items()
            if not path.startswith(".git/objects/")}


def kill_apply(user, call, when, signal="KILL", *flags):
    return user.run("strace", "-o", "/dev/null", "-e", f"trace={call}", "-e",
                    f"inject={call}:signal={signal}:when={when}", "agentjail", "apply", *flags)


def kill_apply_once(user, is_far_enough):
    """Each attempt saves two records, and then puts one more file in place."""
    for _ in range(100):
        assert kill_apply(user, "renameat", 4).returncode != 0
        if is_far_enough():
            return
    pytest.fail("apply never got that far")


def test_undo_brings_back_what_apply_has_deleted(user):
    commit_files(user, {".gitignore": "*.sqlite\n", "a": "a\n"})
    ok(user.free("echo rows >dev.sqlite; echo more >huge.sqlite; truncate -s 300M huge.sqlite"))
    reviewed(user, "rm *.sqlite; echo its >a; echo its >b; git add a; git commit -qm its")
    run_id = report(user)["run"]
    ok(user.agentjail("apply"))
    assert [each["run"] for each in checkpoints(user)] == [run_id, run_id]
    assert listed(user) == {"a": "modified", "b": "added"}

    user.write(user.project / "b", "mine\n")
    assert user.agentjail("undo").returncode == 1
    assert ok(user.free("cat dev.sqlite a b; head -1 huge.sqlite; git log -1 --format=%s")) == (
        "rows\na\nmine\nmore\nfiles\n")


def test_a_second_attempt_with_more_paths_loses_no_large_file(user):
    commit_files(user, {".gitignore": "*.sqlite\n", "a": "a\n"})
    ok(user.free("truncate -s 300M huge.sqlite"))
    reviewed(user, "rm huge.sqlite; echo its >a")
    assert kill_apply(user, "sendfile", 1, "KILL", "a").returncode != 0
    assert_refused(user.agentjail("apply"), "huge.sqlite", "again first")
    ok(user.agentjail("apply", "a"))
    assert kill_apply(user, "unlinkat", 3).returncode != 0
    ok(user.agentjail("apply"))
    ok(user.agentjail("undo"))
    assert (user.project / "huge.sqlite").exists()


def test_with_no_room_for_a_checkpoint_apply_changes_nothing(user):
    store = user.mkdir(user.home / ".local/share/agentjail/checkpoints")
    run("mount", "-t", "tmpfs", "-o", f"size=1m,mode=700,uid={UID},gid={UID}", "tmpfs", store)
    try:
        user.write(user.project / "large", os.urandom(2 << 20))
        reviewed(user, "rm large")
        assert_refused(user.agentjail("apply"), "nothing was applied", "checkpoint", "No space")
        assert (user.project / "large").exists()
        run("mount", "-o", "remount,size=16m", store)
        ok(user.agentjail("apply"))
    finally:
        run("umount", "--lazy", store)


def test_a_resumed_apply_keeps_its_first_checkpoint(user):
    commit_files(user, FILES)
    before = without_objects(user.project)
    reviewed(user, WORK)
    kill_apply_once(user, lambda: (user.project / "mine").read_text() == "its\n")
    ok(user.agentjail("apply"))
    ok(user.agentjail("undo"))
    assert without_objects(user.project) == before


@pytest.mark.parametrize("signal, stride", [("KILL", 1), ("INT", 6)])
def test_discard_after_an_interrupted_apply_leaves_one_whole_version(user, signal, stride):
    commit_files(user, FILES)
    ok(user.free("rm .git/hooks/*; git branch old; git pack-refs --all"))
    reviewed(user, WORK + "git branch -qD old")
    before = without_objects(user.project)
    run("cp", "-a", user.home, user.base / "saved")
    trace = user.outside / "trace"
    # --force, since the restored copy of the project has other inodes.
    ok(user.run("strace", "-o", trace, "-e", "trace=rename,renameat,unlinkat", "agentjail", "apply",
                "--force"))
    after = without_objects(user.project)
    steps = re.findall(r"^(\w+)\(", trace.read_text().partition(".dropped-")[0], re.M)
    taken_back = 0

    for number, call in list(enumerate(steps))[::stride]:
        run("sh", "-c", 'cd "$0"; rm -rf home; cp -a saved home', user.base)
        kill_apply(user, call, steps[:number].count(call) + 1, signal, "--force")
        if not reviews(user):
            assert without_objects(user.project) == after, (call, number)
            continue
        said = ok(user.agentjail("discard"))
        taken_back += "taken back" in said
        assert without_objects(user.project) == before, (call, number)
        assert "Left alone" not in said
    assert taken_back > 15 or signal == "INT"
    assert_clean(user)


def test_discard_spares_what_the_user_did_after_an_interrupted_apply(user):
    commit_files(user, FILES)
    reviewed(user, WORK)
    kill_apply_once(user, lambda: ok(user.free("git log -1 --format=%s")) == "work\n")
    assert_refused(user.agentjail("discard", "a"), "cut short")
    ok(user.free("echo edited >mine; echo own | tee new/own >own; git status"))
    assert "Left alone: mine" in ok(user.agentjail("discard"))
    assert ok(user.free("git log -1 --format=%s; git status -suall")) == (
        "files\n M mine\n?? new/own\n?? own\n")


def test_discard_can_be_forced_past_a_damaged_store(user):
    commit_files(user, FILES)
    reviewed(user, WORK)
    kill_apply_once(user, lambda: (user.project / "mine").read_text() == "its\n")
    for path in (user.home / ".local/share/agentjail/checkpoints").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes().replace(b"a\na\na\n", b"b\nb\nb\n"))
    assert_refused(user.agentjail("discard"), "cannot be taken back", "--force")
    assert "stays so" in ok(user.agentjail("discard", "--force"))
    assert not list(user.project.glob(".agentjail-*"))


@pytest.mark.parametrize("seed", range(12))
def test_discarding_a_path_restores_it_and_changes_nothing_else(user, seed):
    chance = random.Random(seed)
    for name, text in TREE.items():
        user.write(user.project / name, text)
    script = "; ".join([chance.choice(["rm -r d", "rm -r d; mkdir -p d/{e,f}", "rm -r d/e"])] + [
        chance.choice(["rm -rf {0}", "mkdir -p $(dirname {0}); echo its >{0}"]).format(name)
        for name in chance.choices([*TREE, "d/e/new", "new/a"], k=5)] + ["touch z"])
    expected = user.outside / "expected"
    ok(user.free(f"cp -a . {expected}; cd {expected}; {script}"))
    reviewed(user, script)

    changed = sorted(path for path in listed(user) if path.startswith("d/") and path in TREE)
    path = chance.choice(changed).removesuffix(chance.choice(["", "/a", "/b"]))
    ok(user.agentjail("discard", path))
    ok(user.free(f"rm -rf {expected}/{path}; cp -a --parents {path} {expected}"))
    contents = "find . -type f | sort | xargs grep -H ''"
    assert ok(user.jailed(contents, *REVIEW)) == ok(user.free(contents, cwd=expected))
    ok(user.agentjail("apply"))
    assert snapshot(user.project) == snapshot(expected)


def test_discard_checks_all_paths_first_and_keeps_history_whole(user):
    commit_files(user, TREE)
    ok(user.free("git branch old; git pack-refs --all"))
    reviewed(user, "echo its >a; git commit -qam its; git branch -qD old; rm -r g; echo file >g")
    before = report(user)
    assert_refused(user.agentjail("discard", "a", "b"), "no change", "diff --stat")
    assert_refused(user.agentjail("discard", ".."), "no change")
    assert_refused(user.agentjail("discard", "g/a"), "in place of g")
    assert_refused(user.agentjail("discard", ".git/objects"), "discard all of .git")
    assert report(user) == before

    ok(user.agentjail("discard", ".git", "g"))
    found = report(user)
    assert (found["refs"], found["git_files"], listed(user)) == ([], [], {"a": "modified"})
    assert "Nothing is left" in ok(user.agentjail("discard", "a"))
    assert reviews(user) == []


def test_discarding_a_path_frees_room_on_a_full_disk(user):
    commit_files(user, TREE)
    data = user.mkdir(user.home / ".local/share/agentjail")
    run("mount", "-t", "tmpfs", "-o", f"size=8m,mode=700,uid={UID},gid={UID}", "tmpfs", data)
    try:
        result = user.jailed("echo its >a; cat /dev/zero >large; cat /dev/zero >rest", *REVIEW)
        assert "No space left" in result.stderr
        user.free(f"cat /dev/zero >{data}/filler")
        assert shutil.disk_usage(data).free == 0
        ok(user.agentjail("discard", "large", "rest"))
        assert shutil.disk_usage(data).free > 1 << 20
        reviewed(user, "echo its >b")
        ok(user.agentjail("apply"))
        assert ok(user.free("git status -s")) == " M a\n M b\n"
    finally:
        run("umount", "--lazy", data)


@pytest.mark.parametrize("ending", ["exit", "kill"])
@pytest.mark.parametrize("its, mine, words", [
    ("sed -i s/a/its/ a", "rm a", "a was removed"),
    ("rm d/e/a; echo its >d/e/a; mv b c", "rm -r d", "d/e/a was removed"),
    ("sed -i s/u/its/ untracked", "mv untracked other", "untracked was removed"),
    ("git branch -f side HEAD~", "git branch -D side", "refs/heads/side was removed"),
])
def test_what_the_jail_replaced_and_the_user_removed_is_a_conflict(user, its, mine, words, ending):
    commit_files(user, TREE)
    ok(user.free("echo u >untracked; git branch side"))
    jail = user.start_jailed(f"{its}; echo new >new; echo ready; read", *REVIEW, stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    wait_for(lambda: any(user.home.glob(".local/share/agentjail/reviews/*/listing")))
    await_clock_tick()
    ok(user.free(mine))
    if ending == "kill":
        jail.kill()
    jail.communicate("\n")
    result = user.agentjail("apply")
    assert result.returncode == 125 and words in result.stderr and "new was" not in result.stderr


def test_a_direct_run_says_that_a_review_is_open(user):
    assert user.jailed("true").stderr == ""
    reviewed(user, "touch a")
    assert "unsettled review" in user.jailed("true").stderr
    assert user.jailed("true", "-q").stderr == ""
    ok(user.agentjail("discard"))
    assert user.jailed("true").stderr == ""
