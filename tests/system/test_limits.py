"""Limits where no controller is delegated. tests/vm has those that a cgroup holds."""

import json
import os
import subprocess

import pytest

from rig.laptop import run, wait_for
from rig.user import assert_refused, ok
from rig.waiting import await_usage_polls

# Both hold what they have taken until their input ends.
HOG = """
    import sys, time
    kept = []
    for _ in range(40):
        kept.append(b"x" * (8 << 20)); time.sleep(0.01)
    sys.stdin.read()
"""

STORM = """
    import os, signal, sys
    children = 0
    try:
        while children < 100:
            if os.fork() == 0:
                signal.pause()
            children += 1
    except BlockingIOError:
        pass
    sys.stdin.read(); print(children, flush=True); os._exit(0)
"""


@pytest.fixture
def endless_input():
    read_end, write_end = os.pipe()
    yield read_end
    os.close(read_end)
    os.close(write_end)


def measured(user, script, *flags):
    """Runs a script that prints a line and then waits, while the watchdog measures it."""
    jail = user.start_jailed(script, *flags, stdin=subprocess.PIPE)
    jail.stdout.readline()
    await_usage_polls(jail)
    return *jail.communicate(), jail.returncode


def limits_reached(user):
    return [line["subject"] for line in user.audit("limit")]


@pytest.mark.parametrize("flag, value", [
    ("--memory", "512"), ("--memory", "4M"), ("--memory", "0"), ("--memory", "101%"),
    ("--memory", "-1G"), ("--memory", "8 gigs"), ("--cpus", "0"), ("--cpus", "two"),
    ("--tasks", "0"), ("--tasks", "1.5"), ("--timeout", "soon"), ("--set", "limits.scratch=1K"),
])
def test_a_quantity_that_makes_no_sense_is_an_error_before_anything_runs(user, flag, value):
    assert_refused(user.jailed("touch ran", flag, value), f"{flag} {value}: ", "; ")
    assert not (user.project / "ran").exists()


def test_explain_and_doctor_name_the_methods(user):
    flags = ("--memory", "1G", "--cpus", "1")
    means = {"memory": "watchdog", "cpus": "affinity", "tasks": "rlimit", "scratch": "tmpfs"}
    assert json.loads(ok(user.agentjail("explain", "--json", *flags)))["limits"] == means
    assert "# memory is held by: watchdog" in ok(user.jailed("agentjail explain", *flags))
    assert ", ".join(map(" by ".join, means.items())) in ok(user.agentjail("doctor"))


def test_the_defaults(user):
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    tasks, addresses, blocks = ok(user.jailed(
        "ulimit -Hu; ulimit -v; stat -fc %b /tmp", "-p", "agent")).split()
    assert int(tasks) <= 8193 and addresses == "unlimited"
    assert abs(int(blocks) * os.sysconf("SC_PAGESIZE") - memory / 2) < 1 << 20
    assert "memory = 75%" in ok(user.agentjail("explain", "claude-code"))


def test_a_fork_storm_is_held_and_the_users_other_processes_do_not_count(user):
    for _ in range(25):
        user.start("sleep", "infinity")
    jail = user.start_jailed(f"echo; exec {user.python(STORM)}", "--tasks", "20",
                             stdin=subprocess.PIPE)
    jail.stdout.readline()
    wait_for(lambda: limits_reached(user))
    out, err = jail.communicate()
    assert (jail.returncode, out) == (0, "19\n")
    assert "agentjail: the tasks limit of 20 was reached; raise it with --tasks\n" in err
    assert limits_reached(user) == ["tasks"]
    assert user.jailed("ulimit -u 50", "--tasks", "20").returncode == 1
    assert ok(user.jailed(user.python(STORM))) == "100\n"


def test_for_root_whom_the_rlimit_spares_a_storm_is_killed(user, endless_input):
    script = f"{user.python(STORM)}; echo $?"
    # In its user namespace, root is not let into what another user keeps private.
    run("chown", "-R", "0:0", user.base)
    result = run("agentjail", "--tasks", "20", "--", "bash", "-c", script, env=user.env,
                 cwd=user.project, stdin=endless_input, text=True, capture_output=True)
    assert result.stdout == "137\n" and "tasks limit of 20" in result.stderr


def test_a_storm_is_killed_where_the_rlimit_would_count_the_users_other_processes(user,
                                                                                  endless_input):
    result = user.run("setarch", "--uname-2.6", "agentjail", "--tasks", "20", "--", "bash", "-c",
                      f"{user.python(STORM)}; echo $?", stdin=endless_input)
    assert result.stdout == "137\n" and "tasks limit of 20" in result.stderr


@pytest.mark.parametrize("wrapper", ["exec", "timeout 1h"])
def test_a_runaway_child_is_killed_and_the_larger_agent_lives(user, endless_input, wrapper):
    agent = user.python(f"""
        import subprocess
        own = b"x" * (120 << 20)
        print(subprocess.run({user.python(HOG).split()}).returncode)
    """)
    result = user.jailed(f"{wrapper} {agent}; exit", "--memory", "200M", stdin=endless_input)
    assert ok(result) == "-9\n"
    assert "the memory limit of 200M was reached, and python3 was killed" in result.stderr
    [line] = user.audit("limit")
    assert (line["program"], line["rule"]) == ("python3", "--memory 200M")
    assert ok(user.jailed(agent)) == "0\n"


def test_a_command_that_is_the_hog_itself_is_killed(user, endless_input):
    result = user.jailed(f"sleep infinity & exec {user.python(HOG)}", "--memory", "100M", "-q",
                         stdin=endless_input)
    assert (result.returncode, result.stderr) == (-9, "")
    assert [line["program"] for line in user.audit("limit")] == ["python3"]


def test_memory_is_the_total_with_scratch_and_shared_pages_count_once(user, endless_input):
    forks = user.python("""
        import os, sys
        shared = b"x" * (60 << 20)
        for _ in range(4):
            if os.fork() == 0:
                own = b"x" * (int(sys.argv[1]) << 20); sys.stdin.read(); os._exit(0)
        print("forked", flush=True)
        print(any(os.wait()[1] for _ in range(4)))
    """)
    assert measured(user, f"{forks} 0", "--memory", "150M") == ("False\n", "", 0)
    assert "False" not in user.jailed(f"{forks} 40", "--memory", "150M", stdin=endless_input).stdout
    filled = f"head -c 100M /dev/zero >/tmp/file; {forks} 0"
    assert "memory limit" in user.jailed(filled, "--memory", "150M", stdin=endless_input).stderr


@pytest.mark.parametrize("work", [
    "import mmap; f = open('/dev/shm/x', 'w+b'); f.write(kept); del kept; f.flush()\n"
    "m = mmap.mmap(f.fileno(), 0); m.find(b'y')",
    "for _ in range(400): subprocess.run(['/bin/true'], check=True)",
], ids=["mapped scratch", "vfork"])
def test_no_memory_is_counted_twice(user, work):
    size = "kept = b'x' * (120 << 20)" if "mmap" not in work else "kept = bytes(120 << 20)"
    script = user.python(f"import subprocess, sys\n{size}\n{work}\n"
                         "print(flush=True); sys.stdin.read()")
    flags = ("--memory", "200M", "--set", "commands.git push=ask")
    assert measured(user, f"exec {script}", *flags) == ("", "", 0)


@pytest.mark.large
def test_node_and_java_start_under_a_small_memory_limit(user):
    user.write(user.project / "A.java", "class A { public static void main(String[] a) {} }")
    script = "node -e 'new WebAssembly.Memory({initial: 1})' && java A.java"
    assert user.jailed(script, "--memory", "512M").stderr == ""


def test_affinity_holds_and_cannot_be_widened(user):
    assert len(os.sched_getaffinity(0)) > 1
    assert ok(user.jailed("nproc", "--cpus", ".5")) == "1\n"
    widened = "taskset -c 0-1023 nproc"
    assert ok(user.jailed(widened, "--cpus", "1")) == "1\n"
    assert ok(user.free(f"taskset -c {min(os.sched_getaffinity(0))} {widened}")) != "1\n"


@pytest.mark.parametrize("place", ["/tmp", "/var/tmp", "/dev/shm", "$HOME"])
def test_scratch_is_one_sized_whole(user, place):
    script = f"head -c 3M /dev/zero >/tmp/first && head -c 3M /dev/zero >{place}/.second"
    result = user.jailed(script, "--set", "limits.scratch=4M")
    assert "No space left" in result.stderr and "scratch limit of 4M was reached" in result.stderr
    assert limits_reached(user) == ["scratch"]
    assert user.jailed(script).stderr == ""


def test_empty_files_do_not_get_round_the_scratch_limit(user):
    result = user.jailed("cd /tmp; touch {1..3000} 2>/dev/null", "--set", "limits.scratch=1M")
    assert result.returncode == 1 and limits_reached(user) == ["scratch"]


def test_a_size_for_scratch_on_disk_is_refused_and_not_ignored(user):
    disk = ("--set", "jail.scratch=disk")
    assert_refused(user.jailed("true", *disk, "--set", "limits.scratch=1G"), "cannot be held")
    ok(user.jailed("true", *disk))


def test_ps_shows_memory_cpu_and_tasks(user):
    jail = user.start_jailed("sleep infinity & (sleep infinity &); exec " + user.python("""
        kept = b"x" * (50 << 20)
        print("ready", flush=True)
        while True: pass
    """))
    jail.stdout.readline()
    shown = json.loads(ok(user.agentjail("ps", "--json")))
    assert 50 << 20 < shown["memory"] < 80 << 20 and shown["tasks"] == 3
    wait_for(lambda: 1 < json.loads(ok(user.agentjail("ps", "--json")))["cpu_percent"] < 120)
    heading, row = ok(user.agentjail("ps")).splitlines()
    assert dict(zip(heading.split(), row.split()))["TASKS"] == "3"
