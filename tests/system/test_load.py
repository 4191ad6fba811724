"""Many jails, many connections, and floods. With -s, the figures of docs/reliability.md show."""

import os
import subprocess
from pathlib import Path

import pytest

from rig import cgroups, programs
from rig.internet import WEB
from rig.laptop import wait_for
from rig.leftovers import Leftovers
from rig.user import ok, pids_named, processes

pytestmark = pytest.mark.serial
PORT = 7007
KIB = 1024
MIB = 1024 * KIB


@pytest.fixture
def load(area, internet):
    """The client's path, while its server runs."""
    program = programs.build(area, "load", "-lresolv")
    command = internet.inside(program, "serve", WEB, str(PORT))
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield program
        server.kill()


class LoadedJail:
    """One run, which makes load on request. It starts with the usual soft limit."""

    def __init__(self, user, load, hard_limit=8192):
        self.process = user.start(
            "prlimit", f"--nofile=1024:{hard_limit}", "agentjail", "--read", load,
            "--allow", f"allowed.test:{PORT}", "--allow", f"{WEB}:{PORT}",
            "--allow", "*.allowed.test", "--", "sh", "-c",
            f"while read -r words; do {load} $words 2>&1; done", stdin=subprocess.PIPE)

    def make(self, *words):
        """How many tries succeeded, and how many were refused."""
        print(*words, file=self.process.stdin, flush=True)
        return tuple(int(word) if word.isdigit() else word
                     for word in self.process.stdout.readline().split())

    def end(self):
        words = self.process.communicate()[1]
        assert self.process.returncode == 0, words
        return words


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


@pytest.mark.gates("seccomp", "bpf")
def test_100_jails_start_at_once_in_one_project(user, gate):
    user.init_repository()
    user.write(user.home / ".tool/login", "mine\n")
    script = "git rev-parse HEAD >~/.$AGENTJAIL && cat ~/.tool/login && { read || true; }"
    command = ("agentjail", "-p", "git", "--set", "jail.home=persistent",
               "--set", "filesystem.~/.tool/login=sync", "--", "bash", "-c", script)

    with Leftovers(user) as leftovers:
        jails = [user.start("sh", "-c", 'read _; exec "$@"', "-", *command, stdin=subprocess.PIPE)
                 for _ in range(100)]
        for jail in jails:
            print(file=jail.stdin, flush=True)
        first_lines = [jail.stdout.readline() for jail in jails]
        for jail in jails:
            jail.stdin.close()

        assert {(jail.stderr.read(), jail.wait()) for jail in jails} == {("", 0)}
        assert first_lines == ["mine\n"] * 100
        assert (processes(), leftovers.found()) == ({}, [])
    assert not user.cgroup or cgroups.children(user.cgroup) == []
    assert ok(user.jailed("ls -A ~ | grep -c '^[.][0-9a-f]*$'", *command[1:5])) == "100\n"


def test_2000_connections_at_once_each_carry_their_own_bytes(user, load):
    jail = LoadedJail(user, load)
    assert jail.make("hold", "allowed.test", PORT, 2000) == (2000, 0)
    assert jail.end() == ""


@pytest.mark.parametrize("hard_limit, cap", [(2048, 896), (17000, 8192)])
def test_past_the_cap_connections_are_reset_and_service_goes_on(user, load, hard_limit, cap):
    jail = LoadedJail(user, load, hard_limit)
    # The client closes none until each has its outcome, so no refusal can have waited for room.
    assert jail.make("hold", WEB, PORT, cap + 500) == (cap, 500)
    wait_for(lambda: jail.make("hold", "allowed.test", PORT, 100) == (100, 0))
    assert f"more than {cap} at once" in jail.end()


@pytest.mark.timeout(1800)
def test_a_flood_leaves_memory_descriptors_and_the_log_bounded(user, load):
    jail = LoadedJail(user, load)
    assert jail.make("hold", WEB, PORT, 1) == (1, 0)
    pids = [jail.process.pid, *pids_named("agentjail-broker")]

    def flood(first, count):
        assert jail.make("ask", "allowed.test", first, count) == (count, 0)
        assert jail.make("ask", "denied.test", first, count) == (0, count)
        assert jail.make("knock", WEB, first, count) == (0, count)
        assert jail.make("visit", WEB, PORT, count) == (count, 0)
        wait_for(lambda: max(map(descriptors, pids)) < 50)
        return [resident_bytes(pid) for pid in pids]

    # By then the table of names, and each kind of event in the log, is full.
    when_full = flood(0, 70000)
    at_last = flood(70000, 30000)
    held = [descriptors(pid) for pid in pids]
    jail.end()
    [log] = user.home.glob(".local/state/agentjail/runs/*/audit.jsonl")
    print(f"{held=} {when_full=} {at_last=} log={log.stat().st_size}")

    assert max(at_last) < 64 * MIB
    assert max(last - full for last, full in zip(at_last, when_full)) < 512 * KIB
    assert log.stat().st_size < 4 * MIB
