"""Runtimes size their heaps by the jail's limits. tests/vm has the limits that a cgroup holds."""

import subprocess

import pytest

from rig.laptop import run
from rig.user import ok

MIB = 1 << 20
# With the eBPF gate the jail is in a cgroup of its own, which here has no controllers.
both_gates = pytest.mark.gates("seccomp", "bpf")


@both_gates
def test_the_limits_are_where_a_container_has_them_and_the_hosts_cgroups_are_not(user):
    script = "grep ^0: /proc/self/cgroup; cd /sys/fs/cgroup; cat memory.max cpu.max; ls cgroup.*"
    result = user.jailed(script, "--memory", "512M", "--cpus", "0.5")
    assert ok(result) == f"0::/\n{512 * MIB}\n50000 100000\ncgroup.controllers\n"
    assert result.stderr == ""
    changed = user.jailed("cd /sys/fs/cgroup; chmod +w memory.max", "--memory", "512M")
    assert "Read-only file system" in changed.stderr


def test_the_limits_of_a_container_around_the_jail_show_where_they_are_lower(user):
    show = "cd /sys/fs/cgroup && cat memory.max cpu.max"
    top = user.mkdir(user.base / "cgroup")
    user.write(top / "memory.max", f"{1024 * MIB}\n")
    user.write(top / "cpu.max", "75000 50000\n")
    run("mount", "--bind", top, "/sys/fs/cgroup")
    try:
        for flags, memory in [((), 1024), (("--memory", "2G"), 1024), (("--memory", "512M"), 512)]:
            assert ok(user.jailed(show, *flags)) == f"{memory * MIB}\n150000 100000\n"
        user.write(top / "memory.max", "max\n")
        assert ok(user.jailed(show)) == "max\n150000 100000\n"
        user.write(top / "cpu.max", "max 100000\n")
        assert user.jailed(show).returncode == 1
    finally:
        run("umount", "/sys/fs/cgroup")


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
