"""Runtimes size their heaps by the jail's limits. tests/vm has the limits that a cgroup holds."""

import contextlib
import subprocess

import pytest

from rig.laptop import run
from rig.user import ok

MIB = 1 << 20
# With the eBPF gate the jail is in a cgroup of its own, which here has no controllers.
both_gates = pytest.mark.gates("seccomp", "bpf")


@contextlib.contextmanager
def cgroup_directory(user, files):
    """Puts these files in place of the machine's /sys/fs/cgroup."""
    top = user.base / "cgroup"
    for name, text in files.items():
        user.write(top / name, text)
    run("mount", "--bind", top, "/sys/fs/cgroup")
    try:
        yield top
    finally:
        run("umount", "/sys/fs/cgroup")


@both_gates
def test_the_limits_are_where_a_container_has_them_and_the_hosts_cgroups_are_not(user):
    script = "grep ^0: /proc/self/cgroup; cd /sys/fs/cgroup; cat memory.max cpu.max; ls cgroup.*"
    result = user.jailed(script, "--memory", "512M", "--cpus", "0.5")
    assert ok(result) == f"0::/\n{512 * MIB}\n50000 100000\ncgroup.controllers\n"
    assert result.stderr == ""


@both_gates
def test_nothing_there_is_writable(user):
    script = "findmnt -rno TARGET,VFS-OPTIONS | grep cgroup; chmod +w /sys/fs/cgroup/memory.max"
    result = user.jailed(script, "--memory", "512M")
    assert "Read-only file system" in result.stderr
    assert {line.split()[1][:3] for line in result.stdout.splitlines()} == {"ro,"}


def test_the_users_rules_for_that_directory_come_first_and_a_wide_grant_does_not(user):
    with cgroup_directory(user, {"part/file": "the host's\n"}):
        for flags, shown in [(("--read", "/sys"), f"{512 * MIB}\n"),
                             (("--read", "/sys/fs/cgroup/part"), "the host's\n"),
                             (("--hide", "/sys/fs/cgroup"), ""),
                             (("--read", "/sys", "--hide", "/sys/fs"), "")]:
            result = user.jailed("cat /sys/fs/cgroup/{memory.max,part/file} 2>/dev/null",
                                 "--memory", "512M", *flags)
            assert (result.stdout, result.stderr) == (shown, ""), flags


def test_the_limits_of_a_container_around_the_jail_show_where_they_are_lower(user):
    show = "cd /sys/fs/cgroup && cat memory.max cpu.max"
    outer = {"memory.max": f"{1024 * MIB}\n", "cpu.max": "75000 50000\n"}
    with cgroup_directory(user, outer) as top:
        for flags, memory in [((), 1024), (("--memory", "2G"), 1024), (("--memory", "512M"), 512)]:
            assert ok(user.jailed(show, *flags)) == f"{memory * MIB}\n150000 100000\n"
        user.write(top / "memory.max", "max\n")
        assert ok(user.jailed(show)) == "max\n150000 100000\n"
        user.write(top / "cpu.max", "max 100000\n")
        assert user.jailed(show).returncode == 1


def test_the_agents_default_limit_changes_no_heap(user):
    show = "cat /sys/fs/cgroup/memory.max || true"
    assert ok(user.jailed(show, "-p", "agent")) == ok(user.jailed(show))


def test_the_limits_stay_in_view_through_grants(user):
    jail = user.start_jailed("echo; read; cat /sys/fs/cgroup/memory.max", "--memory", "512M",
                             stdin=subprocess.PIPE)
    jail.stdout.readline()
    for action in ("grant", "revoke"):
        ok(user.agentjail(action, "--write", user.outside))
    assert jail.communicate("\n")[0] == f"{512 * MIB}\n"


@pytest.mark.large
@both_gates
@pytest.mark.parametrize("command", [
    "node -p 'v8.getHeapStatistics().heap_size_limit + ` ${os.availableParallelism()}`'",
    "java Sizes.java",
], ids=["node", "java"])
def test_a_runtime_plans_a_heap_and_threads_that_fit(user, command):
    user.write(user.project / "Sizes.java", """
        class Sizes {
            public static void main(String[] words) {
                Runtime runtime = Runtime.getRuntime();
                System.out.println(runtime.maxMemory() + " " + runtime.availableProcessors());
            }
        }
    """)
    heap, cpus = map(int, ok(user.jailed(command, "--memory", "512M", "--cpus", "1")).split())
    assert 64 * MIB < heap < 512 * MIB and cpus == 1
    assert int(ok(user.jailed(command)).split()[0]) > 512 * MIB
