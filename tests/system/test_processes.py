"""Namespaces, the environment, signals, and the end of a run."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from rig.laptop import TIMEOUT, UID, landlock_abi, wait_for
from rig.user import assert_refused, ok, pids_named, processes
from rig.waiting import TIME_LIMITS

NAMESPACES = "user mnt pid net ipc uts cgroup".split()


def test_every_namespace_is_new_and_no_capability_is_left(user):
    script = "cd /proc/self/ns; readlink " + " ".join(NAMESPACES)
    inside = ok(user.jailed(script)).split()
    assert len(inside) == len(NAMESPACES) and not set(inside) & set(ok(user.free(script)).split())

    status = ok(user.jailed("cat /proc/self/status /proc/1/status"))
    masks = [line.split()[1] for line in status.splitlines() if line.startswith("Cap")]
    assert masks == ["0" * 16] * 10
    assert status.count("NoNewPrivs:\t1") == status.count("Seccomp:\t2") == 2


def test_root_in_the_jail_has_no_power(user):
    def as_root(*prefix):
        script = "head -c0 /etc/shadow; grep -c ^root: /etc/shadow; test -w /proc/sys/vm/swappiness"
        return subprocess.run([*prefix, "sh", "-c", script], cwd=user.mkdir(user.outside / "root"),
                              env={**user.env, "HOME": str(user.home)}, capture_output=True)

    user.base.chmod(0o755)
    jailed, free = as_root("agentjail", "--"), as_root()
    assert (jailed.stdout, jailed.returncode) == (b"0\n", 1), jailed
    assert (free.stdout, free.returncode) == (b"1\n", 0)


def test_the_environment_is_built_from_nothing(user):
    host = {"TOKEN": "secret", "LC_TIME": "C", "APP_ONE": "1", "APP_KEY": "2", "WANTED": "3"}
    flags = ("--env", "WANTED", "--env", "SET= a=b # 'c' ", "--env", "ABSENT", "--env", "APP_*",
             "--set", "environment.APP_KEY=drop", "--set", "environment.LANG=drop")
    lines = ok(user.agentjail(*flags, "--", "env", env=host)).splitlines()
    inside = dict(line.split("=", 1) for line in lines)

    assert set(inside) == {"AGENTJAIL", "HOME", "PWD", "TMPDIR", "XDG_RUNTIME_DIR", "PATH", "USER",
                           "BROWSER",
                           "SHELL", "TERM", "LC_TIME", "APP_ONE", "WANTED", "SET"}
    assert inside["SET"] == " a=b # 'c' "


def test_proc_shows_no_variable_or_descriptor_of_the_hosts(user):
    outsider = user.start("sleep", "infinity", env={"TOKEN": "hunter2"})
    search = "getent hosts a.test; grep -qa 'hunte[r]2' /proc/[0-9]*/{environ,cmdline}"
    user.assert_walled(search, env={"TOKEN": "hunter2"})

    script = "echo /proc/[0-9]*; readlink /proc/1/fd/* /proc/1/{cwd,root,exe}; cat /proc/1/maps"
    assert user.jailed(script).stdout == "/proc/1 /proc/2\n"
    outsider.kill()


@pytest.mark.parametrize("target", ["0", "-1", "$neighbour"])
def test_no_outside_process_can_be_signalled(user, target):
    # The neighbour blocks the signal, so it is pending from the moment that kill() returns.
    neighbour = user.python("""
        import os, signal, subprocess, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        subprocess.run([word.replace("$neighbour", str(os.getpid())) for word in sys.argv[1:]])
        print("hit" if signal.sigpending() else "missed")
    """).split()

    def send(*prefix):
        # The control's kill(-1) must reach nothing but what this test started.
        assert not processes()
        script = f"trap '' USR1; kill -USR1 -- {target}; echo sent"
        output = ok(user.run(*neighbour, *prefix, "bash", "-c", script))
        user.end_processes()
        return output

    assert send("agentjail", "--") == "sent\nmissed\n"
    assert send() == "sent\nhit\n"


def test_no_other_descriptor_is_inherited(user):
    with open(user.write(user.outside / "file", "secret")) as stream:
        fd = stream.fileno()
        user.assert_walled(f"cat <&{fd}", pass_fds=[fd])
        assert ok(user.jailed("ls /proc/$$/fd; :", pass_fds=[fd])).split() == ["0", "1", "2"]


def test_a_stream_that_could_be_reconnected_is_refused(user):
    with socket.socket() as unconnected:
        assert_refused(user.jailed("true", stdin=unconnected), "socket", "cat")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ok(user.jailed("echo hello", stdout=theirs))
        assert ours.recv(99) == b"hello\n"


def test_closed_streams_are_no_harm(user):
    assert ok(user.free("agentjail -- sh -c 'cat; echo done >file' <&- >&- 2>&-; cat file")) == \
        "done\n"


def test_a_pipe_closes_when_the_command_closes_it(user):
    jail = user.start_jailed("echo last; exec >&-; read", stdin=subprocess.PIPE)
    assert jail.stdout.read() == "last\n" and jail.poll() is None
    assert ok(user.free("agentjail -- yes | head -1; echo ${PIPESTATUS[0]}")) == "y\n141\n"


def test_the_command_inherits_signal_handling_and_limits_unchanged(user):
    show = "sh -c 'grep -E \"Sig(Ign|Blk)\" /proc/self/status; ulimit -Sn; umask'"
    setup = "trap '' HUP; ulimit -Sn 500; umask 027;"
    assert ok(user.free(f"{setup} agentjail -- {show}")) == ok(user.free(f"{setup} {show}"))


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2"])
def test_signals_reach_the_command(user, name):
    # bash can miss a signal that comes just as its `wait` begins.
    jail = user.start_jailed("exec " + user.python(f"""
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIG{name}])
        print("ready", flush=True)
        signal.sigwait([signal.SIG{name}])
        print("got"); sys.exit(9)
    """))
    jail.stdout.readline()
    jail.send_signal(getattr(signal, "SIG" + name))
    assert (jail.communicate(timeout=TIMEOUT)[0], jail.returncode) == ("got\n", 9)


@pytest.mark.parametrize("flags", [(), ("--net", "none")])
def test_pools_semaphores_and_unix_sockets_work(user, flags):
    script = user.python("""
        import multiprocessing, socket
        with multiprocessing.Pool(2) as pool, multiprocessing.Semaphore():
            print(pool.map(abs, [-1, -2]))
        for address in ("/tmp/socket", "socket", "\\0abstract"):
            server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
            server.bind(address); server.listen(); client.connect(address)
            client.send(b"hi"); print(server.accept()[0].recv(2).decode())
    """)
    result = user.jailed(script, *flags)
    assert (ok(result), result.stderr) == ("[1, 2]\nhi\nhi\nhi\n", "")


def host_socket(user, address):
    """Listens as a host daemon would, and gives the command that connects there."""
    server = socket.socket(socket.AF_UNIX)
    server.bind(str(address))
    server.listen()
    if isinstance(address, Path):
        address.chmod(0o777)
    return server, user.python(f"import socket; socket.socket(1).connect({str(address)!r})")


@pytest.mark.parametrize("path", [
    "/run/user/{uid}/bus", "/run/docker.sock", "/run/dbus/system_bus_socket",
])
def test_well_known_sockets_are_unreachable_unless_granted(user, path):
    path = Path(path.format(uid=UID))
    user.mkdir(path.parent)
    server, connect = host_socket(user, path)
    with server:
        user.assert_walled(connect)
        user.assert_walled(connect, "--read", "/run")
        ok(user.jailed(connect, "--write", path))
        assert_refused(user.jailed(connect, "--read", path), "socket", "--write")
    path.unlink()


@pytest.mark.parametrize("name", ["home/.codex/control.sock", "outside/tmux/default"])
def test_other_host_sockets_are_unreachable(user, name):
    user.mkdir((user.base / name).parent)
    server, connect = host_socket(user, user.base / name)
    with server:
        user.assert_walled(connect)


def test_a_host_socket_in_the_project_is_unreachable_or_doctor_says_so(user):
    server, connect = host_socket(user, user.project / "daemon.sock")
    with server:
        if landlock_abi() >= 9:
            user.assert_walled(connect)
        else:
            ok(user.jailed(connect))
    admitted = "a host socket inside a granted directory" in ok(user.agentjail("doctor"))
    assert admitted == (landlock_abi() < 9)


@pytest.mark.parametrize("mode", ["allowlist", "none", "host"])
def test_an_abstract_socket_is_unreachable(user, mode):
    server, connect = host_socket(user, "\0/tmp/.X11-unix/X7")
    with server:
        if mode == "host" and landlock_abi() < 6:
            assert_refused(user.jailed(connect, "--net", mode), "abstract sockets", "Linux 6.12")
        else:
            user.assert_walled(connect, "--net", mode)


def test_what_the_command_leaves_running_ends_with_it(user):
    ok(user.jailed("setsid sleep infinity & nohup sleep infinity &"))
    assert processes() == {}


def test_the_time_limit_asks_first_and_is_named(user):
    script = "trap 'echo asked; exit' TERM; sleep infinity & echo ready; wait"
    for seconds in TIME_LIMITS:
        result = user.jailed(script, "--timeout", f"{seconds}s")
        assert_refused(result, f"time limit of {seconds}s", "--timeout", status=124)
        if result.stdout.startswith("ready"):
            break
    assert result.stdout == "ready\nasked\n"
    assert (user.audit("limit")[0]["subject"], user.audit("exit")[0]["status"]) == ("time", 124)
    assert user.jailed("exit 3", "--timeout", "1h").returncode == 3


@pytest.mark.parametrize("script", ["trap '' TERM", "kill -STOP $$"])
def test_the_time_limit_cannot_be_ignored(user, script):
    assert user.jailed(f"{script}; sleep infinity", "--timeout", "0.2").returncode == 124
    assert processes() == {}


def test_the_time_limit_holds_even_while_the_supervisor_is_stopped(user):
    jail = user.start_jailed("echo ready; exec sleep infinity", "--timeout", "1")
    jail.stdout.readline()
    jail.send_signal(signal.SIGSTOP)
    wait_for(lambda: not {"agentjail-init", "bash", "sleep"} & {
        name for name, _ in processes().values()})
    jail.send_signal(signal.SIGCONT)
    assert jail.wait(TIMEOUT) == 124


def test_a_lingering_socket_cannot_hold_the_supervisor(user):
    """If the jail closes the socket first, SO_LINGER would make the gate's close() wait."""
    script = user.python("""
        import contextlib, os, socket, struct, threading, time
        server = socket.create_server(("127.0.0.1", 0))
        def dial(client):
            with contextlib.suppress(OSError):
                client.connect(("203.0.113.99", 80))
        for round in range(150):
            client = socket.create_connection(server.getsockname(), 60)
            client.send(bytes(1 << 23))
            client.setsockopt(1, socket.SO_LINGER, struct.pack("ii", 1, 600))
            threading.Thread(target=dial, args=(client,), daemon=True).start()
            threading.Thread(target=os.close, args=(client.fileno(),), daemon=True).start()
            time.sleep(0.002); client.detach(); held = [*globals().get("held", []), server.accept()]
        socket.create_connection(server.getsockname()); print("served", flush=True); os._exit(0)
    """)
    assert ok(user.jailed(script, timeout=TIMEOUT)) == "served\n"


def test_an_idle_jail_has_no_helper_and_never_wakes(user):
    def switches():
        pids = pids_named("agentjail") + pids_named("agentjail-init")
        lines = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
        return [text[text.index("voluntary_ctxt"):] for text in lines]

    # With no cgroup, a memory limit would be enforced by polling.
    flags = ("-p", "claude-code", "--memory", "none")
    jail = user.start_jailed("echo ready; read", *flags, stdin=subprocess.PIPE)
    jail.stdout.readline()
    names = sorted(name for name, _ in processes().values())
    # The supervisor, its checkpoint worker and its janitor.
    assert names == ["agentjail"] * 3 + ["agentjail-init", "bash"]
    assert os.listdir(f"/proc/{jail.pid}/task") == [str(jail.pid)]

    def stays_asleep():
        before = switches()
        time.sleep(1.2)
        return switches() == before

    wait_for(stays_asleep)
