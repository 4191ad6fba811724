"""Frames on a run's control socket, and peers of another version."""

import json
import signal
import struct

import pytest

from rig.laptop import wait_for
from rig.user import assert_refused, ok

UNSUPPORTED, WRONG_VERSION = 1, 2

# It takes over a run's socket, and answers each request as a supervisor of another version would.
MOCK_SUPERVISOR = """
    import os, signal, socket, sys, threading
    signal.signal(signal.SIGTERM, getattr(signal, sys.argv[3]))
    server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server.bind("mock"); server.listen(); os.rename("mock", sys.argv[1])
    print(flush=True)
    def serve(client):
        with client:
            if client.recv(9999) and sys.argv[2]:
                client.send(bytes.fromhex(sys.argv[2]))
    while True:
        threading.Thread(target=serve, args=server.accept()[:1], daemon=True).start()
"""

CLIENT = """
    import socket, sys
    client = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    client.connect(sys.argv[1])
    for request in sys.argv[2:]:
        client.send(bytes.fromhex(request))
        print(client.recv(9999).hex())
"""


def header(version, kind, request=0, length=0):
    return struct.pack("<HHII", version, kind, request, length)


def start_asking_jail(user):
    """Gives the jail, its open question and its socket."""
    user.env["XDG_RUNTIME_DIR"] = str(user.mkdir(user.base / "run"))
    jail = user.start_jailed("/bin/echo done", "--set=jail.ask=wait", "--set=commands.echo=ask")
    [question] = wait_for(user.pending)
    [path] = (user.base / "run").rglob("*.socket")
    return jail, question, path


def exchange(user, path, *requests):
    said = ok(user.run("/usr/bin/python3", user.write(user.outside / "client.py", CLIENT),
                       path.name, *(request.hex() for request in requests), cwd=path.parent))
    return [bytes.fromhex(line) for line in said.splitlines()]


def test_a_supervisor_says_what_it_cannot_read_and_goes_on(user):
    jail, question, path = start_asking_jail(user)
    assert exchange(user, path, header(1, 999, 7), header(1, 998, 8)) == [
        header(1, UNSUPPORTED, 7), header(1, UNSUPPORTED, 8)]

    for request in (header(2, 19), header(1, 19, length=5), bytes(1032), b"x" * 9000):
        [reply] = exchange(user, path, request)
        assert reply.startswith(header(1, WRONG_VERSION)[:4]) and b"another version" in reply

    ok(user.agentjail("approve", question["id"]))
    assert jail.communicate()[0] == "done\n"


@pytest.mark.parametrize("reply, on_term, ended_by", [
    (b"", "SIG_DFL", signal.SIGTERM),
    (header(2, WRONG_VERSION), "SIG_DFL", signal.SIGTERM),
    (header(1, UNSUPPORTED), "SIG_IGN", signal.SIGKILL),
], ids=["hangs up", "newer version", "lacks the request and ignores SIGTERM"])
def test_a_jail_of_another_version_is_named_and_can_be_stopped(user, reply, on_term, ended_by):
    jail, question, path = start_asking_jail(user)
    mock = user.start("/usr/bin/python3", user.write(user.outside / "mock.py", MOCK_SUPERVISOR),
                      path.name, reply.hex(), on_term, cwd=path.parent)
    mock.stdout.readline()

    assert json.loads(ok(user.agentjail("ps", "--json")))["pid"] == mock.pid
    for command in ("approve", "deny"):
        assert_refused(user.agentjail(command, question["id"]), "another version", "agentjail stop")

    stopped = user.agentjail("stop")
    assert stopped.returncode == 0 and "another version" in stopped.stderr
    assert mock.wait() == -ended_by and jail.poll() is None
