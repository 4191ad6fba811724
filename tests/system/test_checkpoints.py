"""When a run takes checkpoints, and what `agentjail checkpoints` says of them."""

import fcntl
import json
import os
import re
import signal
from pathlib import Path

import pytest

from rig.laptop import run, wait_for
from rig.review import commit_files
from rig.terminal import PROMPT, Terminal
from rig.user import assert_refused, children, ok, pids_named, processes

ON = ("--set", "jail.checkpoints=on")


def checkpoints(user, **options):
    lines = ok(user.agentjail("checkpoints", "--json", **options)).splitlines()
    return [json.loads(line) for line in lines]


def reasons(user):
    return [checkpoint["reason"] for checkpoint in checkpoints(user)]


def forks_of(jail):
    """The worker and then the janitor."""
    return [pid for pid in children(jail.pid) if pid in pids_named("agentjail")]


def start_waiting(user, script, *flags):
    jail = user.start_jailed(f"{script}; echo ready; read -r _", *ON, *flags, stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    return jail


@pytest.mark.parametrize("command", [("shell", "-c", "true"), ("-p", "agent", "--", "true")])
def test_agents_and_the_shell_have_them(user, command):
    assert user.agentjail(*command).stderr == ""
    end, start = checkpoints(user)
    assert (start["reason"], end["reason"]) == ("start", "end")
    assert start["run"] == end["run"] == user.audit("start")[0]["run"]
    assert start["id"] != end["id"] and start["time"] <= end["time"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+Z", start["time"])
    assert re.search(rf"{end['id']} .* end\n{start['id']} .* start\n",
                     ok(user.agentjail("checkpoints")))


@pytest.mark.parametrize("flags", [
    (), ("-p", "agent", "--set", "jail.checkpoints=off"), ("-p", "agent", "--review"),
    ("-p", "agent", "--read", "."),
])
def test_a_run_that_needs_none_takes_none(user, flags):
    ok(user.jailed("true", *flags))
    assert checkpoints(user) == []
    assert "jail.checkpoints=on" in ok(user.agentjail("checkpoints"))


def test_what_is_left_out_is_named(user):
    commit_files(user, {".gitignore": "node_modules\ncache\ndist\n", "target/tracked": ""})
    for name in "node_modules/a/index.js", "dist/app.js":
        user.write(user.project / name)
    user.write(user.project / "cache/CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55")
    ok(user.jailed("true", *ON))
    assert checkpoints(user)[1]["left_out"] == ["cache", "node_modules"]
    assert re.findall(r"Left out: (\S+)", ok(user.agentjail("checkpoints"))) == [
        "cache", "node_modules"]


def test_a_long_run_takes_one_whenever_files_have_changed(user):
    jail = start_waiting(user, "echo an hour of work >notes", "--set", "jail.checkpoints-every=1s")
    wait_for(lambda: len(checkpoints(user)) > 1)
    periodic = checkpoints(user)[0]
    (user.project / "notes").unlink()
    jail.communicate("\n")
    ok(user.agentjail("undo", "--to", periodic["id"]))
    assert (user.project / "notes").read_text() == "an hour of work\n"


def test_the_store_is_out_of_the_jails_reach(user):
    user.write(user.project / "notes", "kept")
    ok(user.jailed("true", *ON))
    store = user.home / ".local/share/agentjail/checkpoints"
    user.assert_walled(f"grep -rq kept {store}", *ON, "--read", user.home)


def test_a_killed_run_gets_its_last_one_from_the_janitor(user):
    user.write(user.project / "notes", "mine")
    jail = start_waiting(user, "rm notes")
    jail.kill()
    jail.wait()
    assert reasons(user) == ["end", "start"]
    # The run that reports the loss is the latest by then.
    said = user.jailed("true", *ON).stderr
    [cure] = re.findall("not in git: notes; .*: (agentjail undo.*)", said)
    ok(user.free(cure))
    assert (user.project / "notes").read_text() == "mine"
    wait_for(lambda: processes() == {})


def lock_store(user):
    """While the returned file is open, no checkpoint can be taken."""
    [path] = user.home.glob(".local/share/agentjail/checkpoints/*/pack.lock")
    lock = path.open()
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def test_ctrl_c_ends_the_wait_for_the_first_one(user):
    ok(user.jailed("true", *ON))
    with lock_store(user) as lock:
        jail = user.start_jailed("touch ran", *ON)
        waiter = f"-> FLOCK .*:{os.fstat(lock.fileno()).st_ino} "
        wait_for(lambda: re.search(waiter, Path("/proc/locks").read_text()))
        jail.send_signal(signal.SIGINT)
        assert jail.wait() == -signal.SIGINT
        wait_for(lambda: processes() == {})
    assert reasons(user) == ["end", "start"] and not (user.project / "ran").exists()


def test_ctrl_c_leaves_a_slow_last_one_to_the_janitor(user):
    user.write(user.project / "notes", "mine")
    jail = start_waiting(user, "rm notes")
    with lock_store(user):
        wait_for(lambda: jail.send_signal(signal.SIGINT) or jail.poll() == -signal.SIGINT)
    ok(user.agentjail("undo"))
    assert (user.project / "notes").read_text() == "mine"


def test_a_killed_worker_is_replaced(user):
    user.write(user.project / "notes", "mine")
    jail = start_waiting(user, "rm notes")
    worker = forks_of(jail)[0]
    os.kill(worker, signal.SIGKILL)
    wait_for(lambda: not os.path.exists(f"/proc/{worker}"))
    said = jail.communicate("\n")[1]
    assert jail.returncode == 0 and "agentjail undo" in said
    assert reasons(user) == ["end", "start"]


def test_the_oldest_go_first_and_never_the_latest_start(user):
    for number in range(4):
        user.write(user.project / "data", os.urandom(1 << 20))
        ok(user.jailed("true", *ON, "--set", "limits.checkpoints=2560K"))
    assert len({checkpoint["run"] for checkpoint in checkpoints(user)}) == 2

    kept = (user.project / "data").read_bytes()
    ok(user.jailed("echo >data", *ON, "--set", "limits.checkpoints=1M"))
    assert reasons(user) == ["end", "start"]
    ok(user.agentjail("undo"))
    assert (user.project / "data").read_bytes() == kept


def test_a_project_changes_the_settings_only_with_the_users_informed_consent(user):
    user.write(user.project / ".agentjail.ini", """
        [jail]
        checkpoints = off
        checkpoints-skip = data
        checkpoints-before = git reset
        checkpoints-every = 1h
        [limits]
        checkpoints = 1M
    """)
    assert_refused(user.jailed("true", "-p", "agent"), "is not trusted")
    ok(user.jailed("true", "-p", "agent", "--no-project-profile"))
    assert reasons(user) == ["end", "start"]

    said = ok(user.agentjail("trust", "--yes"))
    for words in ("cannot be undone", "no undo, ignored directories named: data",
                  "only these commands: git reset", "interval: 1h", "more than: 1M"):
        assert words in said


def test_a_profile_that_is_added_leaves_them_on(user):
    user.write(user.project / ".agentjail.ini", "[profile]\ninclude = base, git\n")
    ok(user.agentjail("trust", "--yes"))
    ok(user.jailed("true", "-p", "agent", "-p", "base"))
    assert reasons(user) == ["end", "start"]


@pytest.fixture
def small_disk(user):
    """The data directory has room for a run, and none for the project's checkpoint."""
    run("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", user.outside)
    user.env["XDG_DATA_HOME"] = str(user.outside)
    user.write(user.project / "data", os.urandom(1 << 20))
    yield
    run("umount", "--lazy", user.outside)


def test_without_a_first_one_nothing_runs(user, small_disk):
    assert_refused(user.jailed("touch ran", *ON), "No space left", "jail.checkpoints=off")
    assert not (user.project / "ran").exists()
    ok(user.jailed("touch ran"))


@pytest.mark.parametrize("answer", ["y", "", "n"])
def test_without_a_first_one_a_yes_runs_it(user, small_disk, answer):
    terminal = Terminal(user)
    terminal.enter(f"agentjail {' '.join(ON)} -- touch ran")
    assert "No space left" in terminal.expect(r"\[y/N\] ")
    terminal.type(f"{answer}\n")
    terminal.expect(PROMPT)
    terminal.close()
    assert (user.project / "ran").exists() == (answer == "y")


def test_a_slow_first_one_shows_progress(user):
    for number in range(400):
        user.write(user.project / f"{number % 10}/{number}", str(number))
    slow = ("strace", "-fo", "/dev/null", "-P", user.project / "0", "-e",
            "inject=getdents64:delay_enter=600ms")
    result = user.run(*slow, "agentjail", *ON, "--", "true")
    assert ok(result) == "" and result.stderr.count("taking a checkpoint") == 1
