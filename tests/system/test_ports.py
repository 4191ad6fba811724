"""Servers in the jail, seen from the host."""

import re
import socket
import subprocess

import pytest

from rig.internet import LAPTOP
from rig.laptop import TIMEOUT
from rig.user import assert_refused, ok

ECHO = """
    import socket, sys, threading
    def echo(client):
        while block := client.recv(65536):
            client.sendall(block)
        client.sendall(b"end"); client.close()
    def serve(server):
        while True:
            threading.Thread(target=echo, args=(server.accept()[0],), daemon=True).start()
    for port in map(int, sys.argv[2:]):
        server = socket.create_server((sys.argv[1], port), family=10 if ":" in sys.argv[1] else 2)
        threading.Thread(target=serve, args=(server,), daemon=True).start()
    print("ready", flush=True); sys.stdin.read()
"""


def start_server(user, arguments, *flags):
    jail = user.start_jailed(f"{user.python(ECHO)} {arguments}", *flags, stdin=subprocess.PIPE)
    assert jail.stdout.readline() == "ready\n", jail.communicate()
    return jail


def host_port(line, words):
    return int(re.fullmatch(rf"agentjail: {words} is at localhost:(\d+)\n", line)[1])


def exchange(address, port):
    with socket.create_connection((address, port), timeout=TIMEOUT) as client:
        for word in (b"ping", b"pong"):
            client.sendall(word)
            assert client.recv(9) == word
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == b"end"


@pytest.mark.parametrize("bound", ["127.0.0.1", "::1", "0.0.0.0"])
def test_only_the_published_port_answers_and_only_on_loopback(user, internet, bound):
    jail = start_server(user, f"{bound} 3000 3001", "--publish", "3000")
    exchange("127.0.0.1", 3000)
    exchange("::1", 3000)
    for address in ((LAPTOP, 3000), ("127.0.0.1", 3001)):
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(address)

    assert jail.communicate()[1] == (
        "agentjail: a server listened on port 3001; to reach it from outside: --publish 3001, "
        "or under [ports]: 3001 = publish\n")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", 3000))


def test_a_server_of_the_hosts_that_the_jail_missed_is_named(user, internet):
    script = "for port in 5432 5433; do : <>/dev/tcp/localhost/$port; done 2>/dev/null; true"
    with socket.create_server(("127.0.0.1", 5432)):
        assert user.jailed(script).stderr == (
            "agentjail: the jail has its own localhost; to reach the host's port 5432: "
            "--allow localhost:5432, or under [network]: localhost:5432 = allow\n")
        assert user.jailed(script, "--allow", "localhost:5432").stderr == ""
    assert user.jailed(f"{script}; getent hosts $(hostname)").stderr == ""


def test_parallel_jails_never_collide_on_a_port(user):
    user.profile("dev", "[ports]\n3000 = publish\n")
    first = start_server(user, "127.0.0.1 3000", "-p", "dev")
    second = start_server(user, "127.0.0.1 3000", "-p", "dev")
    moved = host_port(second.stderr.readline(), "port 3000 is taken on the host, so the jail's")
    picked = start_server(user, "127.0.0.1 3000", "-p", "dev", "--publish", "0:3000")
    start_server(user, "127.0.0.1 3000", "-p", "dev", "--publish", "3001:3000", "--net", "none")
    exchange("127.0.0.1", 3000)
    assert first.communicate() == ("", "")

    for port in moved, host_port(picked.stderr.readline(), "port 3000 of the jail"), 3001:
        exchange("127.0.0.1", port)
        exchange("::1", port)


@pytest.mark.parametrize("holder", ["127.0.0.1", "::1"])
@pytest.mark.parametrize("ports", ["3001:3000", "3001:3001"])
def test_a_named_port_of_the_host_never_moves(user, holder, ports):
    with socket.create_server((holder, 3001), family=10 if ":" in holder else 2):
        assert_refused(user.jailed("touch ran", "--publish", ports), "port 3001 is taken",
                       f"--publish 0:{ports[5:]}")
    assert not (user.project / "ran").exists()


def test_a_port_with_no_server_yet_resets_and_the_jail_goes_on(user):
    jail = start_server(user, "127.0.0.1", "--publish", "3000")
    with pytest.raises(ConnectionResetError):
        socket.create_connection(("127.0.0.1", 3000)).recv(1)
    assert jail.communicate() == ("", "") and jail.returncode == 0


def test_many_visitors_and_a_large_answer_sent_at_exit(user):
    jail = user.start_jailed(user.python("""
        import socket
        server = socket.create_server(("127.0.0.1", 3000))
        print("ready", flush=True)
        for client in [server.accept()[0] for _ in range(50)]:
            client.sendall(bytes(200_000)); client.close()
    """), "--publish", "3000")
    jail.stdout.readline()
    clients = [socket.create_connection(("127.0.0.1", 3000), timeout=TIMEOUT) for _ in range(50)]
    assert {len(client.makefile("rb").read()) for client in clients} == {200_000}


@pytest.mark.parametrize("flags, words", [
    (["--publish", "http"], ["not a port", "HOST_PORT:JAIL_PORT"]),
    (["--publish", "0.0.0.0:3000:3000"], ["not a port"]),
    (["--publish", "70000"], ["65535"]),
    (["--publish", "0"], ["not a port"]),
    (["--publish", "3000:0"], ["not a port"]),
    (["--publish", "*"], ["name each port", "* = ask"]),
    (["--set", "ports.3001:3000=ask"], ["3000 = ask"]),
    (["--publish", "80"], ["Permission denied", "--publish 8080:80"]),
])
def test_a_port_that_cannot_be_published_is_an_error(user, flags, words):
    assert_refused(user.jailed("true", *flags), *words)


def test_trust_tells_of_ports_and_links(user):
    user.write(user.project / ".agentjail.ini", "[ports]\n3000=publish\n[services]\nbrowser=allow")
    shown = ok(user.agentjail("trust", "--yes"))
    assert "can serve on port 3000" in shown and "links in your browser without asking" in shown


def test_a_stream_that_the_server_cuts_does_not_look_whole(user):
    jail = user.start_jailed(user.python("""
        import socket, struct
        server = socket.create_server(("127.0.0.1", 3000))
        print("ready", flush=True)
        client = server.accept()[0]; client.recv(1)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        client.close(); input()
    """), "--publish", "3000", stdin=subprocess.PIPE)
    jail.stdout.readline()
    with socket.create_connection(("127.0.0.1", 3000)) as client:
        client.sendall(b"x")
        with pytest.raises(ConnectionResetError):
            client.recv(1)


def test_a_low_soft_limit_on_descriptors_binds_the_command_and_not_the_published_ports(user):
    flags = " ".join(f"--publish {port}" for port in range(3000, 3070))
    assert ok(user.free(f"ulimit -Sn 64; agentjail {flags} -- sh -c 'ulimit -Sn'")) == "64\n"
