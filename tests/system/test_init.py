"""agentjail-init: what it holds, how it fails, and the commands that it runs."""

import contextlib
import json
import os
import re
import signal
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from rig.laptop import wait_for
from rig.terminal import Terminal
from rig.user import assert_refused, ok, processes

UNSUPPORTED, WRONG_VERSION = 1, 2
READY, STARTED, STOPPED, EXITED, FAILED = range(33, 38)
CONFINE, SET_DEADLINE, SPAWN, SIGNAL, FREEZE, RESUME, IDLE, SESSION = range(48, 56)
LEAVE = 59
TO_COMMAND, TO_JOB, TO_ALL = range(3)
ALLOW_EVERY_CALL = struct.pack("<HBBI", 0x06, 0, 0, 0x7fff0000)

INIT = "libexec/agentjail/agentjail-init"
SECRET = "".join(f"dummy{number:03}" for number in range(14))
BACK_ENDS = pytest.mark.parametrize("flags", [(), ("--set=jail.namespaces=off",)],
                                    ids=["namespaces", "landlock only"])


def find_init():
    """The parent of the jail's shell."""
    [shell] = (pid for pid, (name, _) in processes().items() if name == "bash")
    return int(re.search(r"PPid:\t(\d+)", Path(f"/proc/{shell}/status").read_text())[1])


def read_memory(pid):
    content = b""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(),
                                     re.M):
            memory.seek(int(start, 16))
            content += memory.read(int(end, 16) - int(start, 16))
    return content


def start_with_secret(user, *flags):
    jail = user.start_jailed("echo ready; read", "--set=secrets.TOKEN=a.test", *flags,
                             env={"TOKEN": SECRET, "DROPPED": "dummy999"}, stdin=subprocess.PIPE)
    assert jail.stdout.readline() == "ready\n"
    return jail


@BACK_ENDS
def test_init_holds_no_piece_of_a_secret_or_of_the_hosts_environment(user, flags):
    jail = start_with_secret(user, *flags)
    assert re.findall(rb"dummy\d{3}", read_memory(find_init())) == []
    assert SECRET.encode() in read_memory(jail.pid)


@BACK_ENDS
def test_a_supervisor_with_secrets_is_closed_to_the_users_other_processes(user, flags):
    def reads(jail):
        return [user.free(script.format(jail.pid)).returncode == 0
                for script in (": </proc/{}/mem", ": </proc/{}/environ", "ls /proc/{}/fd/2")]

    guarded = start_with_secret(user, *flags)
    assert reads(guarded) == [False] * 3
    shown = json.loads(ok(user.agentjail("ps", "--json")))
    assert (shown["pid"], shown["tasks"]) == (guarded.pid, 1)
    ok(user.agentjail("stop"))

    plain = user.start_jailed("echo ready; read", *flags, stdin=subprocess.PIPE)
    plain.stdout.readline()
    # Yama may keep even a dumpable process's memory closed.
    assert reads(plain)[1:] == [True] * 2


def test_a_review_can_be_applied_at_the_end_of_a_run_with_secrets(user):
    """That enters a user namespace, to get past the modes that the jail has set."""
    user.env["TOKEN"] = SECRET
    terminal = Terminal(user)
    terminal.enter("agentjail --review --set=secrets.TOKEN=a.test -- "
                   "sh -c 'echo work >file; chmod 0 file'; echo status $?")
    terminal.expect(r"later \(Enter\)\? ")
    terminal.type("a\n")
    terminal.expect("status 0")
    terminal.close()
    assert (user.project / "file").read_text() == "work\n"


@BACK_ENDS
def test_large_arguments_and_a_large_environment_arrive_whole(user, flags):
    words = ["", *(f"{number:05}" * 20000 for number in range(8)), *["a b\n"] * 20000, ""]
    variables = {f"BIG_{number}": str(number) * 100000 for number in range(5)}
    command = ("sh", "-c", 'printf "%s\\0" "$@" "$BIG_0" "$BIG_4" | cksum', "sh", *words)
    assert ok(user.agentjail(*flags, "--env=BIG_*", "--", *command, env=variables)) == ok(
        user.run(*command, env=variables))


@BACK_ENDS
@pytest.mark.parametrize("harm, words", [
    ("rm", "is missing"),
    ("cp /bin/false", "ended as it started"),
    ("cp ~/text", "cannot start"),
    ("cp ~/newer", "another version"),
], ids=["missing", "exits", "no program", "newer"])
def test_a_missing_or_mismatched_init_stops_the_run_and_doctor_names_it(user, flags, harm, words):
    user.write(user.home / "text", "text\n")
    source = r"""
        #include <unistd.h>
        int main(void) { return write(3, "\2\0\2\0\0\0\0\0\0\0\0\0", 12) < 0; }
    """
    ok(user.run("cc", "-static", "-xc", "-o", user.home / "newer", "-", input=source))
    ok(user.free(f"cp -r {user.prefix} ~/moved; {harm} ~/moved/{INIT}"))
    moved = user.home / "moved/bin/agentjail"

    result = user.run(moved, *flags, "--", "touch", "ran")
    assert result.returncode == 125 and not (user.project / "ran").exists()
    assert re.search(f"agentjail-init.*{words}|{words}.*agentjail-init", result.stderr)
    assert result.stderr.endswith("install agentjail again\n")

    doctor = user.run(moved, "doctor")
    assert doctor.returncode != 0 and words in doctor.stdout


def test_a_run_whose_init_failed_is_not_later_taken_for_a_killed_one(user):
    user.init_repository()
    ok(user.free(f"cp -r {user.prefix} ~/moved; cp /bin/false ~/moved/{INIT}"))
    assert_refused(user.run(user.home / "moved/bin/agentjail", "--", "true"), "agentjail-init")

    hook = user.write(user.project / ".git/hooks/pre-commit", "#!/bin/sh\n", 0o755)
    envrc = user.write(user.project / ".envrc")
    assert user.jailed("true").stderr == "" and hook.exists() and envrc.exists()


def test_no_jail_can_change_the_init_program(user):
    ok(user.free(f"cp -r {user.prefix} copy"))
    user.env["PATH"] = f"{user.project}/copy/bin:{user.env['PATH']}"

    jail = user.start_jailed("echo ready; read", stdin=subprocess.PIPE)
    jail.stdout.readline()
    executable = f"/proc/{find_init()}/exe"
    assert os.path.samefile(executable, user.project / "copy" / INIT)
    assert os.statvfs(executable).f_flag & os.ST_RDONLY
    jail.communicate("\n")

    for change in ("true >>{}", "chmod 700 {}", "mv {0} {0}.old"):
        user.assert_walled(change.format(f"copy/{INIT}"))


def test_init_is_not_a_command(user):
    assert_refused(user.run(user.prefix / INIT), "run agentjail instead")


class Channel:
    """A socket on which init, or the leader of a session, takes orders."""

    def __init__(self):
        self.socket, self.theirs = socket.socketpair()
        self.socket.settimeout(30)

    def send(self, kind, command=0, numbers=(0, 0), rest=b"", version=1, fds=()):
        body = struct.pack("<II", *numbers) + rest
        header = struct.pack("<HHII", version, kind, command, len(body))
        socket.send_fds(self.socket, [header + body], fds)

    def receive(self):
        """The kind and the id, and then the text or the numbers."""
        _, kind, command, length = struct.unpack("<HHII", self.socket.recv(12, socket.MSG_WAITALL))
        body = self.socket.recv(length, socket.MSG_WAITALL) if length else b""
        if kind in (FAILED, WRONG_VERSION):
            return kind, command, body.decode()
        return kind, command, *struct.unpack(f"<{length // 4}I", body)

    def order_spawn(self, *arguments, directory="", environment=()):
        words = (str(directory), arguments[0], *arguments, *environment)
        self.send(SPAWN, 1, (0, len(arguments)), "\0".join(words).encode() + b"\0")

    def spawn(self, *arguments, **options):
        self.order_spawn(*arguments, **options)
        assert self.receive()[:2] == (STARTED, 1)
        return self


class Init(Channel):
    """The installed program, with a test in the supervisor's place."""

    def __init__(self, user):
        super().__init__()
        self.sessions = []
        # Init signals every process that it can see, so it always gets a PID namespace.
        with self.theirs:
            self.process = user.start(
                "unshare", "--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc",
                "setpriv", "--no-new-privs", "sh", "-c", 'exec "$0" 3<&0 </dev/null',
                user.prefix / INIT, stdin=self.theirs)

    def confine(self):
        self.send(CONFINE, 0, (0, len(ALLOW_EVERY_CALL)), 2 * ALLOW_EVERY_CALL)
        assert self.receive() == (READY, 0)

    def session(self):
        self.sessions.append(session := Channel())
        with session.theirs:
            self.send(SESSION, fds=[session.theirs.fileno()])
        return session


@pytest.fixture
def init(user):
    started = Init(user)
    yield started
    for channel in (started, *started.sessions):
        channel.socket.close()


def states(name):
    return [state for found, state in processes().values() if found == name]


def test_orders_to_init_reach_the_jail_and_those_to_a_leader_only_its_session(user, init):
    init.confine()
    init.spawn("sh", "-c", "echo $$; exec sleep 300")
    second = init.session().spawn("sleep", "300")
    third = init.session().spawn("sh", "-c", 'echo unseen; echo "$WORD" >said; exit 5',
                                 directory=user.outside, environment=["WORD=a b"])
    assert third.receive() == (EXITED, 1, 5 << 8, 0)
    assert (user.outside / "said").read_text() == "a b\n"
    wait_for(lambda: states("sleep") == ["S", "S"])

    second.send(SIGNAL, 1, (signal.SIGSTOP, TO_ALL))
    assert second.receive() == (STOPPED, 1, signal.SIGSTOP, 0)
    assert sorted(states("sleep")) == ["S", "T"]
    init.send(FREEZE)
    wait_for(lambda: states("sleep") == ["T", "T"])
    init.send(RESUME, 1)
    wait_for(lambda: sorted(states("sleep")) == ["S", "T"])

    second.socket.close()
    wait_for(lambda: states("sleep") == ["S"])
    init.send(SIGNAL, 0, (signal.SIGKILL, TO_ALL))
    assert init.receive() == (EXITED, 1, signal.SIGKILL, 0)
    assert init.process.communicate(timeout=30) == ("2\n", "") and init.process.returncode == 0


def test_a_jail_without_a_main_command_waits_until_it_is_stopped(init):
    init.confine()
    init.send(IDLE, 1)
    assert init.receive() == (STARTED, 1, 1, 0)
    session = init.session().spawn("true")
    assert session.receive() == (EXITED, 1, 0, 0)
    session.send(LEAVE)
    assert session.socket.recv(1) == b""

    init.send(SIGNAL, 0, (signal.SIGTERM, TO_ALL))
    assert init.receive() == (EXITED, 1, 0, 0)
    assert init.process.wait(30) == 0


def test_a_bad_order_fails_alone(user, init):
    init.confine()
    init.spawn("sleep", "300")

    assert init.session().spawn("missing").receive() == (EXITED, 1, 127 << 8, 2)
    session = init.session().spawn("true", directory="/missing")
    assert session.receive() == (FAILED, 1, "cannot enter /missing: No such file or directory")
    assert session.receive() == (EXITED, 1, 125 << 8, 0)
    for count, strings in ((0, b"\0true\0"), (2, b"\0true\0true\0"), (1, b"\0true\0true\0x")):
        session = init.session()
        session.send(SPAWN, 1, (0, count), strings)
        assert session.receive() == (FAILED, 1, "the order to start the command is malformed")
        assert session.receive()[:2] == (EXITED, 1)
    for channel, kinds in ((init, (999, CONFINE, SPAWN, LEAVE)), (session, (CONFINE, SESSION))):
        for kind in kinds:
            channel.send(kind, 4)
            assert channel.receive() == (UNSUPPORTED, 4)

    wait_for(lambda: len(states("sleep")) == 1)
    init.socket.close()
    assert init.process.wait(30) == 0 and processes() == {}


def test_init_starts_nothing_before_its_filters_are_loaded(user, init):
    init.order_spawn("touch", "ran")
    assert init.receive() == (UNSUPPORTED, 1)
    init.send(CONFINE, 0, (0, len(ALLOW_EVERY_CALL)), ALLOW_EVERY_CALL)
    with contextlib.suppress(ConnectionError):
        init.order_spawn("touch", "ran")
    assert init.receive() == (FAILED, 0, "cannot load a seccomp filter: Invalid argument")
    assert init.process.wait(30) == 125 and not (user.project / "ran").exists()


def test_init_tells_a_supervisor_of_another_version(init):
    init.send(CONFINE, version=2)
    kind, _, text = init.receive()
    assert kind == WRONG_VERSION and "another version" in text
    init.process.wait(30)
