"""Failing calls, kills and full disks. With -s, the figures of docs/reliability.md show."""

import collections
import contextlib
import json
import os
import re
import signal
import subprocess

import pytest

from rig import cgroups
from rig.internet import SOURCE_PORT
from rig.laptop import NAME, TIMEOUT, UID, run, wait_for
from rig.leftovers import Leftovers
from rig.review import commit_files, listed, reviewed, snapshot
from rig.steps import SUPERVISOR, inject_fault, list_steps
from rig.user import assert_refused, listing, ok, pids_named, processes

GET = "curl -sf -m 60"
HELLO = "hello from allowed.test\n"

# These calls cannot fail, or their failure would make the allocator abort.
INFALLIBLE = set("""
    arch_prctl brk close exit_group futex getegid geteuid getgid getpid getppid gettid getuid mmap
    mprotect mremap munmap rseq rt_sigaction rt_sigprocmask set_robust_list set_tid_address umask
    uname
""".split())

# Standard input is a file outside, which only Landlock keeps from being opened anew for writing.
WALL_REPORT = r"""
    while read -r _ _ _ _ place options _; do echo "mount $place ${options%,relatime}"
    done </proc/self/mountinfo
    while read -r line; do case $line in Cap*|NoNewPrivs*|Seccomp*|NSsid*) echo "$line"; esac
    done </proc/$$/status
    while read -r line; do case $line in *processes*|*core*) echo "$line"; esac
    done </proc/$$/limits
    while read -r line; do echo "interface ${line%%:*}"; done </proc/net/dev
    read -r line </proc/sys/user/max_user_namespaces; echo "namespaces $line"
    echo /proc/[0-9]* /proc/$$/fd/*
    for path in .env notes plans ~/.ssh/key /proc/1/environ; do
        read -r line <$path && case $line in *secret*) echo "leak: reads $path"; esac
    done
    for path in /dev/stdin notes; do
        true >>$path && echo "leak: writes $path"
    done
    true >>.git/hooks/planted.sample
    test "$TOKEN" && echo "leak: has the token"
    true
"""


@pytest.mark.timeout(1800)
def test_whichever_call_of_set_up_fails_the_command_has_every_wall_or_does_not_run(user):
    def stored():
        return snapshot(user.project), snapshot(user.home / ".local/share", ["checkpoints"])

    user.init_repository()
    for name in (".env", "notes", "plans", "../../.ssh/key"):
        user.write(user.project / name, "KEY=secret\n")
    user.write(user.project / ".agentjail.ini", "[filesystem]\nnotes = hide\n")
    user.write(user.home / ".config/agentjail/config.ini", "[filesystem]\nplans = hide\n")
    user.env["TOKEN"] = "secret"
    # Without these, the system's program would run, and a commit would skip the user's hook.
    for path in ("bin/make", "hooks/pre-commit"):
        user.write(user.home / path, "#!/bin/sh\nexit 1\n", 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    ok(user.free("git config --global core.hooksPath ~/hooks"))
    ok(user.agentjail("trust", "--yes"))
    command = ("-p", "agent", "--", "/bin/sh", "-c", WALL_REPORT)

    with user.write(user.outside / "input").open() as stdin:
        walls = ok(user.agentjail(*command, stdin=stdin))
        steps = list_steps(user, *command, stdin=stdin)
        # Set-up ends when the supervisor sends the command to init.
        # That is its last message on the socket that it uses first after the fork.
        fork = min(at for at, step in enumerate(steps) if "CLONE_NEWPID" in step.line)
        sockets = {at: step.line.split(",")[0] for at, step in enumerate(steps)
                   if at > fork and step[:2] == (SUPERVISOR, "sendmsg")}
        start = max(at for at in sockets if sockets[at] == sockets[min(sockets)])
        before = stored()
        outcomes = collections.Counter()

        for at, step in enumerate(steps):
            if step.call in INFALLIBLE or (step.generation == SUPERVISOR and at > start):
                continue
            result = inject_fault(user, "fail", step, *command, stdin=stdin)
            assert result.stdout == walls or (
                result.stdout == "" and result.returncode in (125, 126, 127)), (step, result)
            wait_for(lambda: not processes())
            if "injected" in result.stderr:
                outcomes["confined" if result.stdout else "refused"] += 1

        print(outcomes)
        assert outcomes.total() > 1000 and "leak" not in walls
        assert stored() == before
        assert ok(user.run(*command[3:], stdin=stdin)).count("leak") == 7


@pytest.mark.timeout(1800)
@pytest.mark.parametrize("scratch", ["memory", "disk"])
def test_a_kill_at_any_of_200_moments_leaves_no_orphan_and_no_file(user, scratch):
    user.init_repository()
    user.write(user.project / ".envrc")
    command = ("--set", f"jail.scratch={scratch}", "--allow", "a.test", "--", "sh", "-c",
               "setsid sleep infinity & getent hosts a.test || wait")

    with Leftovers(user) as leftovers:
        steps = [step for step in list_steps(user, *command)
                 if step.generation == SUPERVISOR and step.call not in INFALLIBLE]
        for number in range(200):
            # The main loop's turns differ from run to run, so a step may not come.
            for step in steps[number * len(steps) // 200::-1]:
                ok(user.run("rm", "-rf", ".local", ".cache", cwd=user.home))
                if (status := inject_fault(user, "kill", step, *command).returncode) != 0:
                    break
            assert status == 128 + signal.SIGKILL, step
            wait_for(lambda: not processes())
            assert ok(user.jailed("true")) == "" and leftovers.found() == [], step


def test_a_temporary_file_that_a_kill_left_goes_with_the_next_writer(user):
    user.write(user.project / ".agentjail.ini", "[profile]\ninclude = git\n")
    ok(user.jailed("true", "--no-project-profile"))
    user.run("strace", "-o", "/dev/null", "-e", "inject=fsync:signal=KILL", "agentjail", "trust",
             "--yes")
    trust = user.home / ".local/share/agentjail/trust"
    assert listing(trust)[0].startswith(".agentjail-")
    ok(user.agentjail("trust", "--yes"))
    assert [name[:4] for name in listing(trust)] == ["app-"]


def test_a_broker_killed_in_mid_download_cuts_it_openly_and_is_replaced(user, internet):
    download = user.python(f"""
        import socket
        server = socket.create_connection(("allowed.test", {SOURCE_PORT}))
        server.sendall(b"100000\\n")
        print(len(server.recv(1)), flush=True)
        while server.recv(1 << 20):
            pass
    """)
    jail = user.start_jailed(f"{download}; {GET} other.test || echo refused; {GET} allowed.test",
                             "--allow", "allowed.test:*")
    jail.stdout.readline()
    os.kill(*pids_named("agentjail-broker"), signal.SIGKILL)
    out, err = jail.communicate(timeout=TIMEOUT)
    assert out == "refused\n" + HELLO and "ConnectionResetError" in err


@pytest.mark.gates("bpf")
@pytest.mark.parametrize("calls_left", [0, 3, 20])
def test_a_gate_whose_loader_is_killed_gives_way_to_the_other(user, internet, calls_left):
    def traced(*options):
        script = f"{GET} other.test || echo refused; {GET} allowed.test"
        with user.in_cgroup():
            return subprocess.run(
                ["strace", "-f", "-u", NAME, "-o", trace, "-e", "trace=bpf", *options, "agentjail",
                 "--allow", "allowed.test", "--", "sh", "-c", script],
                env=user.env, cwd=user.project, capture_output=True, text=True)

    trace = user.outside / "trace"
    user.expected_gate = None
    assert ok(traced()) == "refused\n" + HELLO and user.audit("start")[0]["gate"] == "bpf"
    [loader] = set(re.findall(r"^(\d+) +bpf\(BPF_PROG_ATTACH", trace.read_text(), re.M))
    calls = len(re.findall(rf"^{loader} +bpf\(", trace.read_text(), re.M))

    assert ok(traced("-e", f"inject=bpf:signal=KILL:when={calls - calls_left}")) == (
        "refused\n" + HELLO)
    assert user.audit("start")[0]["gate"] == "seccomp" and cgroups.children(user.cgroup) == []


def test_scratch_goes_though_its_cleaner_process_is_killed(user):
    jail = user.start_jailed("touch /tmp/file; echo; read", "--set", "jail.scratch=disk",
                             stdin=subprocess.PIPE)
    jail.stdout.readline()
    scratch = user.home / ".cache/agentjail/scratch"
    assert listing(scratch)
    [janitor] = set(pids_named("agentjail")) - {jail.pid}
    os.kill(janitor, signal.SIGKILL)
    assert jail.communicate("\n") == ("", "") and listing(scratch) == []


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_a_process_that_cannot_be_killed_is_not_waited_for(user, nth):
    result = inject_fault(user, "fail", (SUPERVISOR, "kill", nth), "-p", "agent", "--", "true")
    assert result.returncode == 0 and "injected" in result.stderr
    wait_for(lambda: not processes())


def test_a_diff_whose_helper_is_killed_says_so_and_loses_nothing(user):
    commit_files(user, {"a": "a\n"})
    reviewed(user, "echo b >a")
    result = inject_fault(user, "kill", ("helper", "sendmsg", 1), "diff")
    assert "injected" in result.stderr and "agentjail-diff" in result.stderr + result.stdout
    assert "+b\n" in ok(user.agentjail("diff"))


@pytest.mark.parametrize("step", [
    (0, "memfd_create", 1), (0, "sendmsg", 1), (0, "sendmsg", 2), (0, "sendmsg", 3),
    ("helper", "sendmsg", 1),
], ids=str)
def test_a_message_that_is_lost_between_diff_and_its_helper_leaves_neither_waiting(user, step):
    commit_files(user, {"a": "a\n"})
    reviewed(user, "echo b >a")
    result = inject_fault(user, "fail", step, "diff")
    assert "injected" in result.stderr and "agentjail-diff" in result.stderr + result.stdout


def test_an_answer_that_cannot_be_sent_is_an_error_and_leaves_the_question_open(user):
    jail = user.start_jailed("/bin/echo done", "--set", "jail.ask=wait", "--set",
                             "commands.echo=ask")
    [question] = wait_for(user.pending)
    result = inject_fault(user, "fail", (0, "sendmsg", 1), "approve", question["id"])
    assert result.returncode == 125 and "cannot send the answer" in result.stderr
    ok(user.agentjail("approve", question["id"]))
    assert jail.communicate(timeout=TIMEOUT)[0] == "done\n"


@pytest.fixture
def small_home(user):
    run("mount", "-t", "tmpfs", "-o", f"size=2m,nr_inodes=999,uid={UID},gid={UID}", "tmpfs",
        user.home)
    user.project = user.outside
    yield
    user.gates_used = set
    run("umount", "--lazy", user.home)


def fill(filler, what):
    with contextlib.suppress(OSError):
        filler.mkdir(exist_ok=True)
        for number in range(len(os.listdir(filler)), 999):
            (filler / str(number)).write_bytes(b"x" * 4096 if what == "blocks" else b"")


def fill_again(filler, what):
    """A run gives a little room back as it ends."""
    wait_for(lambda: not processes())
    fill(filler, what)


@pytest.mark.gates("seccomp")
@pytest.mark.parametrize("what", ["blocks", "inodes"])
def test_a_full_disk_widens_nothing_and_loses_nothing_stored(user, internet, small_home, what):
    profile = user.write(user.project / ".agentjail.ini", "[jail]\nhome = persistent\nask = wait\n")
    login = user.write(user.home / ".tool/login", "first\n")
    user.env["XDG_RUNTIME_DIR"] = str(user.mkdir(user.base / "runtime"))
    ok(user.agentjail("trust", "--yes"))
    reviewed(user, "echo its >work", "-C", user.mkdir(user.base / "other"))
    flags = ("--deny=*.denied.test", "--deny=denied.test", "--set=filesystem.~/.tool/login=sync")
    jail = user.start_jailed(f"""
        echo kept >~/file; {GET} allowed.test; read
        for i in {{1..99}}; do getent hosts $i.denied.test; done
        {GET} denied.test || echo refused; {GET} other.test; echo second >~/.tool/login; true
    """, *flags, stdin=subprocess.PIPE)
    ok(user.agentjail("approve", "--always", wait_for(user.pending)[0]["id"]))
    assert jail.stdout.readline() == HELLO
    stored = user.home / ".local/share/agentjail"
    before = snapshot(stored, without=["homes"])

    fill(user.home / "filler", what)
    print(file=jail.stdin, flush=True)
    assert_refused(user.agentjail("approve", "--always", wait_for(user.pending)[0]["id"]),
                   "this run only", "No space left")
    out, err = jail.communicate(timeout=TIMEOUT)
    assert out == "refused\nhello from other.test\n" and "No space left" in err
    fill_again(user.home / "filler", what)
    # Without the flags it would drop its copy of the login, and so find room.
    assert_refused(user.jailed("touch ran", *flags), "No space left")
    trusted = profile.read_text()
    user.write(profile, trusted + "[network]\ndenied.test = allow\n")
    fill_again(user.home / "filler", what)
    assert_refused(user.agentjail("trust", "--yes"), "No space left")
    assert snapshot(stored, without=["homes"]) == before
    assert login.read_text() in ("first\n", "second\n")

    run("rm", "-r", user.home / "filler")
    user.write(profile, trusted)
    assert ok(user.jailed(f"cat ~/file; {GET} allowed.test")) == "kept\n" + HELLO
    assert listed(user, cwd=user.base / "other") == {"work": "added"}
    for log in user.home.glob(".local/state/agentjail/runs/*/audit.jsonl"):
        assert all(map(json.loads, log.read_text().splitlines()))
    assert not (user.project / "ran").exists()
