"""Bytes through the broker: raw TCP, half-close, back-pressure and many connections."""

import fcntl
import os
import signal
import socket
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest

from rig.internet import BANNER_PORT, ECHO_PORT, SINK_PORT, SOURCE_PORT
from rig.laptop import TIMEOUT, wait_for
from rig.user import ok, pids_named
from rig.waiting import await_idle

pytestmark = pytest.mark.usefixtures("internet")
ALLOW = ("--allow", "allowed.test:*")


def client(user, code):
    prelude = """
        import hashlib, random, socket, threading
        def dial(port):
            return socket.create_connection(("allowed.test", port), timeout=60)
    """
    return user.python(prelude.rstrip(" ") + code)


@pytest.mark.parametrize("first", [
    b"\0\0\0\x08\x04\xd2\x16/", b"hello", b"GET key", b"PING\r\n", b"\x16",
    b"\x16\x01\0\x01\x85\xa6",
])
def test_raw_tcp_is_not_held_up_whatever_it_opens_with(user, first):
    ok(user.jailed(client(user, f"""
        server = dial({ECHO_PORT})
        server.sendall({first})
        assert server.recv(99) == {first}
    """), *ALLOW))


def test_a_server_may_speak_first(user):
    script = f"exec 3<>/dev/tcp/allowed.test/{BANNER_PORT}; head -1 <&3"
    assert ok(user.jailed(script, *ALLOW)) == "220 ready\n"


def test_a_large_upload_arrives_whole_and_the_answer_follows_a_half_close(user):
    ok(user.jailed(client(user, f"""
        data = b"\\0" + random.Random(1).randbytes(64 << 20)
        server = dial({SINK_PORT})
        server.sendall(data)
        server.shutdown(socket.SHUT_WR)
        assert server.makefile().read() == hashlib.sha256(data).hexdigest()
    """), *ALLOW))


def test_stalled_readers_cost_little_stall_nobody_and_lose_nothing(user):
    """There are more of them than the broker has pipes."""
    jail = user.start_jailed(client(user, f"""
        stalled = [dial({SOURCE_PORT}) for _ in range(40)]
        for server in stalled:
            server.sendall(b"24\\n")
        print("asked", flush=True); input()
        echo = dial({ECHO_PORT}); echo.sendall(b"\\0"); print(echo.recv(1), flush=True); input()
        for server in stalled:
            assert server.makefile("rb").read() == bytes(range(256)) * 4096 * 24
    """), *ALLOW, stdin=subprocess.PIPE)
    assert jail.stdout.readline() == "asked\n"
    await_idle()  # Every buffer on the way is full.
    print(file=jail.stdin, flush=True)
    assert jail.stdout.readline() == "b'\\x00'\n"

    [broker] = pids_named("agentjail-broker")
    status = Path(f"/proc/{broker}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 24 * 1024, "it holds a whole stream"
    assert (jail.communicate("\n"), jail.returncode) == (("", ""), 0)


def test_parallel_connections_from_threads_each_get_their_own_bytes(user):
    assert ok(user.jailed(client(user, f"""
        done = []
        barrier = threading.Barrier(300)
        def talk(number):
            server = dial({ECHO_PORT}); barrier.wait()
            server.sendall(b"%09d" % number)
            done.append(server.recv(9) == b"%09d" % number)
        threads = [threading.Thread(target=talk, args=(number,)) for number in range(300)]
        [thread.start() for thread in threads]; [thread.join() for thread in threads]
        print(sum(done))
    """), *ALLOW)) == "300\n"


def test_a_server_that_is_down_shows_as_a_reset_and_in_the_log(user):
    result = user.jailed(client(user, "        dial(81).recv(1)"), *ALLOW)
    assert "ConnectionResetError" in result.stderr and "agentjail" not in result.stderr
    assert user.audit("connect")[-1]["reason"] == "Connection refused"


def talk_to_host(user, code, *flags):
    """Starts a client whose `server` is connected to us, and returns it with our end."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT)
        port = listener.getsockname()[1]
        dial = f"import socket\nserver = socket.create_connection(('localhost', {port}))\n"
        script = user.python(dial + code)
        jail = user.start_jailed(script, "--allow", f"localhost:{port}", *flags,
                                 stdin=subprocess.PIPE)
        return jail, listener.accept()[0]


@pytest.mark.parametrize("size", [5, 8_000_000])
def test_what_a_command_sends_as_it_exits_is_delivered_to_a_slow_server(user, size):
    jail, ours = talk_to_host(user, f"server.sendall(bytes({size}))")
    received = 0
    with ours:
        while block := ours.recv(1 << 16):
            received += len(block)
            time.sleep(0.025)
    assert (received, jail.communicate(), jail.returncode) == (size, ("", ""), 0)


def test_a_stream_that_is_cut_never_looks_whole(user):
    jail, ours = talk_to_host(user, "server.sendall(b'part'); input()")
    with ours, pytest.raises(ConnectionResetError):
        assert ours.recv(9) == b"part"
        # If it outlived the client for a moment, it would pass on the client's own close.
        os.kill(*pids_named("agentjail-broker"), signal.SIGSTOP)
        jail.kill()
        ours.recv(9)


def test_urgent_data_does_not_end_the_stream(user):
    _, ours = talk_to_host(user, "server.send(b'a'); server.send(b'!', 1); server.send(b'after')")
    with ours:
        assert ours.makefile("rb").read() == b"aafter"


def test_what_came_before_a_reset_still_arrives(user):
    jail, ours = talk_to_host(user, """input(); total = 0
try:
    while block := server.recv(9999): total += len(block)
except ConnectionResetError: print(total)""")
    ours.sendall(bytes(500_000))
    wait_for(lambda: fcntl.ioctl(ours, termios.TIOCOUTQ, bytes(4)) == bytes(4))
    ours.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    ours.close()
    await_idle()
    assert jail.communicate("\n") == ("500000\n", "")


def test_a_process_that_hides_from_debuggers_still_connects(user):
    ok(user.jailed(client(user, f"""
        import ctypes
        ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
        assert dial({BANNER_PORT}).recv(3) == b"220"
    """), *ALLOW))
