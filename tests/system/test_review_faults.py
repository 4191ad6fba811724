"""`apply`, killed or failing at each step, can be run again to the same result."""

import collections
import re

import pytest

from rig.laptop import UID, run
from rig.review import REVIEW, assert_clean, commit_files, reviewed, reviews, snapshot
from rig.user import assert_refused, ok

FILES = {"a": "a\n" * 5000, "gone": "g\n", "was-file": "f\n", "was-directory/in": "d\n",
         "mine": "m\n"}
WORK = """
    seq 9000 >a; rm -r gone was-file was-directory; mkdir -m 500 -p new/closed was-file
    ln -s a was-directory; echo its >mine; git add -A; git commit -qm work
    git remote add new https://a.test/r; git config core.pager evil
"""
CHANGING_CALLS = ("mkdirat mkdir renameat rename unlinkat symlinkat sendfile write fsync fchmod "
                  "utimensat").split()


class Scene:
    """A review that can be applied again and again, with a conflict in it."""

    def __init__(self, user):
        self.user = user
        commit_files(user, FILES)
        ok(user.free("rm .git/hooks/*"))
        reviewed(user, WORK)
        user.write(user.project / "mine", "still mine\n")
        self.before = snapshot(user.project)
        run("cp", "-a", user.home, user.base / "saved")

    def reset(self):
        run("sh", "-c", 'cd "$0"; rm -rf home; cp -a saved home', self.user.base)

    def backups(self):
        found = snapshot(self.user.home / ".local/share/agentjail/backups")
        return [content for path, (_, content) in found.items() if path.endswith("/mine")]


def distinct_steps(trace, is_kill):
    """Returns (call, number) for a sample of each kind of step.

    A kill comes at each state that the disk can be left in, but only at the first and the last of
    the temporary files and of git's objects. An error comes once at each place in the code.
    """
    counts = collections.Counter()
    kinds = {}
    for call, rest in re.findall(r"^(\w+)\((.*)", trace, re.M):
        counts[call] += 1
        if is_kill and (call == "fsync" or re.search("= -1 |memfd:|/proc/", rest)):
            continue
        if call == "sendfile":
            rest = rest.partition(",")[0]
        if not is_kill:
            rest = re.sub(r'"[^"]*"|(?<=src/app)/(?!\.agentjail)[^>]*', "", rest)
        kind = call, re.sub(r"\b[0-9a-f]{2,}\b|\d+", "", rest)
        kinds.setdefault(kind, []).append((call, counts[call]))
    return list(dict.fromkeys(step for steps in kinds.values()
                              for step in (steps[0], steps[-1 if is_kill else 0])))


@pytest.mark.timeout(900)
@pytest.mark.parametrize("fault", ["signal=KILL", "error=ENOSPC"])
@pytest.mark.parametrize("paths", [[], ["a", "was-file", "was-directory", "mine"]],
                         ids=["all", "some"])
def test_a_fault_at_each_step_loses_nothing(user, fault, paths):
    scene = Scene(user)
    command = ("agentjail", "apply", "--force", *paths)
    trace = user.outside / "trace"
    scene.reset()  # A copy has new inodes, which adds steps.
    ok(user.run("strace", "-ys0", "-o", trace, "-e", f"trace={','.join(CHANGING_CALLS)}", *command))
    after = snapshot(user.project)
    # Once the review is renamed away it is settled, and only its files are being removed.
    calls = re.match(r"(?s).*?(\.dropped-.*?\n.*?\n.*?\n.*?\n|\Z)", trace.read_text())[0]
    steps = distinct_steps(calls, "KILL" in fault)
    if paths:
        # Until the project is touched, naming paths makes no difference.
        untouched = calls[:re.search(r'^unlinkat.*"was-file", 0', calls, re.M).start()]
        steps = [(call, when) for call, when in steps if when > untouched.count(f"\n{call}(")]
    assert len(steps) > 5

    for call, when in steps:
        scene.reset()
        first = user.run("strace", "-o", "/dev/null", "-e", f"trace={call}", "-e",
                         f"inject={call}:{fault}:when={when}", *command)
        for path, state in snapshot(user.project).items():
            if state[1] is not None and not path.startswith(".agentjail-apply"):
                assert state in (scene.before.get(path), after.get(path)), (call, when, path)

        if first.returncode != 0 and snapshot(user.project) != after or not paths and reviews(user):
            ok(user.run(*command))
        assert snapshot(user.project) == after, (call, when)
        assert scene.backups() == [b"still mine\n"], (call, when)
    if paths:
        ok(user.agentjail("apply", "--force"))
    assert_clean(user)


def test_without_force_a_second_try_tells_its_own_changes_from_the_users(user):
    commit_files(user, FILES)
    reviewed(user, WORK)
    for when in range(2, 100):
        result = user.run("strace", "-o", "/dev/null", "-e",
                          f"inject=renameat:signal=KILL:when={when}", "agentjail", "apply")
        assert "conflict" not in result.stderr
        if (user.project / "mine").read_text() == "its\n":
            break
    assert result.returncode != 0
    assert_refused(user.jailed("true", *REVIEW), "cut short")

    user.write(user.project / "mine", "edited\n")
    assert "mine was changed" in user.agentjail("apply").stderr
    user.write(user.project / "mine", "its\n")
    ok(user.agentjail("apply"))
    assert_clean(user)


def test_on_a_full_disk_the_project_stays_as_it_was(user):
    run("mount", "-t", "tmpfs", "-o", f"size=1m,uid={UID},gid={UID}", "tmpfs", user.project)
    try:
        commit_files(user, FILES)
        reviewed(user, "echo its >a; head -c 2M /dev/urandom >large; git commit -qam its")
        before = snapshot(user.project)
        assert_refused(user.agentjail("apply"), "No space left", "unchanged", "again")
        assert snapshot(user.project) == before

        reviewed(user, "echo '/large' >>.git/info/exclude")
        run("mount", "-o", "remount,size=4m", user.project)
        ok(user.agentjail("apply"))
        assert (user.project / "large").stat().st_size == 2 << 20
        assert_clean(user)
    finally:
        run("umount", "--lazy", user.project)


def test_a_second_try_still_sees_what_the_user_has_done(user):
    commit_files(user, FILES)
    reviewed(user, "echo its | tee a >mine")
    killed = user.run("strace", "-o", "/dev/null", "-e", "inject=sendfile:signal=KILL",
                      "agentjail", "apply")
    assert killed.returncode != 0
    ok(user.free("git switch -qc other; echo edited >mine"))
    assert "HEAD was" in user.agentjail("apply").stderr
    ok(user.agentjail("apply", "a"))
    assert all(words in user.agentjail("apply").stderr for words in ("HEAD was", "mine was"))
