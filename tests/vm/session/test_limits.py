"""Limits held by real cgroup controllers, in a scope that systemd --user delegates."""

import json
import subprocess
from pathlib import Path

from rig.laptop import wait_for


def reached(jails):
    return [line["subject"] for line in jails.audit("limit")]


def test_explain_and_doctor_name_the_cgroup(jails):
    means = {"memory": "cgroup", "cpus": "cgroup", "tasks": "cgroup", "scratch": "tmpfs"}
    shown = jails.run("explain", "--json", "--memory", "1G", "--cpus", "1").stdout
    assert json.loads(shown)["limits"] == means
    assert ", ".join(map(" by ".join, means.items())) in jails.run("doctor").stdout


def test_the_jail_sees_its_own_cgroup_as_a_container_does(jails):
    script = "cat /proc/self/cgroup; cd /sys/fs/cgroup; stat -fc %T .; cat memory.max cpu.max"
    shown = jails.run("--memory", "512M", "--cpus", "0.5", "--", "sh", "-c", script).stdout
    assert shown == f"0::/\ncgroup2fs\n{512 << 20}\n50000 100000\n"


def test_a_fork_storm_is_held(jails):
    storm = jails.python("""
        import os, signal
        children = 0
        try:
            while children < 40:
                if os.fork() == 0:
                    signal.pause()
                children += 1
        except BlockingIOError:
            pass
        print(children)
    """)
    result = jails.run("--tasks", "20", "--set", "jail.gate=seccomp", *storm)
    assert result.stdout == "19\n" and "tasks limit of 20 was reached" in result.stderr
    assert reached(jails) == ["tasks"]
    assert jails.run(*storm).stdout == "40\n"


def test_a_memory_hog_is_killed_and_the_larger_agent_lives(jails):
    agent = jails.python("""
        import os
        if (child := os.fork()) == 0:
            while not os.path.exists("ready"): os.sched_yield()
            kept = [b"x" * (4 << 20) for _ in range(30)]
            os._exit(0)
        own = b"x" * (70 << 20)
        open("ready", "w")
        print(os.waitstatus_to_exitcode(os.wait()[1]))
        os.remove("ready")
    """)
    result = jails.run("--memory", "120M", *agent)
    assert (result.returncode, result.stdout) == (0, "-9\n")
    assert "memory limit of 120M was reached, and python3 was killed" in result.stderr
    assert reached(jails) == ["memory"]
    assert jails.run(*agent).stdout == "0\n"


def test_a_process_that_is_busy_mapping_memory_is_measured_whole(jails):
    jail = jails.start(*jails.python("""
        import mmap, os
        kept = [b"x" * (4 << 20) for _ in range(10)]
        print(flush=True)
        while not os.path.exists("enough"):
            for _ in range(100): mmap.mmap(-1, 4096).close()
    """))
    jail.stdout.readline()
    try:
        sizes = [json.loads(jails.run("ps", "--json").stdout)["memory"] for _ in range(12)]
    finally:
        (jails.project / "enough").touch()
        jail.communicate()
    assert min(sizes) > 40 << 20


def test_memory_that_no_process_maps_counts_too(jails):
    result = jails.run("--memory", "64M", *jails.python("""
        import os
        hoard = os.memfd_create("hoard")
        for _ in range(128):
            os.write(hoard, bytes(1 << 20))
    """))
    assert result.returncode == -9 and reached(jails) == ["memory"]


def test_a_build_that_only_fills_the_page_cache_is_left_alone(jails):
    result = jails.run("--memory", "48M", "--", "sh", "-c",
                       "head -c 100M /dev/zero >big; cksum big")
    assert (result.returncode, result.stderr) == (0, "")


def start_spinners(jails, *flags):
    """Returns the jail, and the cgroups that hold its busy processes, from the innermost up."""
    jail = jails.start(*flags, *jails.python("""
        import ctypes, os, sys
        ctypes.CDLL(None).prctl(15, b"spinner", 0, 0, 0)
        for _ in range(2):
            if os.fork() == 0:
                while True: pass
        print(flush=True); sys.stdin.read()
    """))
    jail.stdout.readline()
    pids = subprocess.check_output(["pgrep", "-x", "spinner"], text=True).split()
    [line] = {Path(f"/proc/{pid}/cgroup").read_text() for pid in pids}
    assert len(pids) == 3
    cgroup = Path("/sys/fs/cgroup" + line.removeprefix("0::").strip())
    return jail, [cgroup, *cgroup.parents]


def with_cpu_quota(cgroups):
    return [path for path in cgroups
            if (path / "cpu.max").exists() and (path / "cpu.max").read_text().split()[0] != "max"]


def test_cpu_spinners_are_held(jails):
    jail, cgroups = start_spinners(jails, "--cpus", "0.25")
    [limited] = with_cpu_quota(cgroups)
    quota, period = map(int, (limited / "cpu.max").read_text().split())
    assert quota / period == 0.25

    def was_throttled():
        counters = dict(map(str.split, (limited / "cpu.stat").read_text().splitlines()))
        return int(counters["nr_throttled"]) > 0 and int(counters["throttled_usec"]) > 0

    wait_for(was_throttled)
    assert "cpus limit of 0.25 was reached" in jail.communicate()[1]
    assert reached(jails) == ["cpus"]

    jail, cgroups = start_spinners(jails)
    assert with_cpu_quota(cgroups) == []
    assert "limit" not in jail.communicate()[1] and reached(jails) == []
