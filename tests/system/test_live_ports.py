"""Ports that are published and taken back while the jail runs, and the questions about them."""

import json
import re
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest

from rig.desktop import Desktop
from rig.laptop import TIMEOUT, wait_for
from rig.live import LiveJail
from rig.user import assert_refused, ok

SERVERS = """
    import socket, sys, threading
    def echo(client):
        while block := client.recv(99):
            client.sendall(block)
    def serve(server):
        while True:
            threading.Thread(target=echo, args=(server.accept()[0],), daemon=True).start()
    threading.excepthook = lambda _: None
    servers = {}
    for line in sys.stdin:
        for word in line.split():
            if word[0] == "-":
                servers.pop(word[1:]).shutdown(socket.SHUT_RDWR)
            else:
                servers[word] = socket.create_server(("127.0.0.1", int(word)))
                threading.Thread(target=serve, args=(servers[word],), daemon=True).start()
        print("done", flush=True)
"""
ASKING = ("--set", "ports.*=ask", "--set", "jail.ask=wait", "--set", "jail.ask-timeout=none")
both_gates = pytest.mark.gates("seccomp", "bpf")


class Jail:
    def __init__(self, user, *flags, first="true"):
        self.process = user.start_jailed(f"{first}; {user.python(SERVERS)}", *flags,
                                         stdin=subprocess.PIPE)
        self.listen()

    def listen(self, *ports):
        """A negative number closes that port."""
        print(*ports, file=self.process.stdin, flush=True)
        assert self.process.stdout.readline() == "done\n", self.process.communicate()

    def finish(self):
        return self.process.communicate(timeout=TIMEOUT)[1]


def connect(port):
    client = socket.create_connection(("127.0.0.1", port), timeout=TIMEOUT)
    assert_echoes(client)
    return client


def assert_echoes(client):
    client.sendall(b"ping")
    assert client.recv(9) == b"ping"


def assert_closed(port):
    for address in "127.0.0.1", "::1":
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((address, port))


def published(user):
    [jail] = map(json.loads, ok(user.agentjail("ps", "--json")).splitlines())
    return {port["jail"]: port["host"] for port in jail["ports"]}


def await_questions(user, *ports):
    """Returns the ids, once these ports and no others are asked about."""
    wait_for(lambda: [int(each["subject"]) for each in user.pending()] == list(ports))
    assert {each["kind"] for each in user.pending()} <= {"publish"}
    return [each["id"] for each in user.pending()]


@both_gates
def test_a_revoke_closes_one_port_and_cuts_its_connections(user):
    jail = Jail(user, "--publish", "3001")
    jail.listen(3000, 3001)
    assert_closed(3000)
    ok(user.agentjail("grant", "--publish", "3000"))
    with connect(3000) as granted, connect(3001) as other:
        ok(user.agentjail("revoke", "--publish", "3000"))
        with pytest.raises(ConnectionResetError):
            granted.recv(1)
        assert_closed(3000)
        assert_echoes(other)
    assert published(user) == {3001: 3001}
    assert jail.finish() == ""
    assert list(user.base.rglob("*.ports")) == []


@pytest.mark.parametrize("option", ["3000", "0:3000"])
def test_a_grant_says_which_port_it_picked(user, option):
    Jail(user).listen(3000)
    with socket.create_server(("127.0.0.1", 3000)):
        result = user.agentjail("grant", "--publish", option)
    port = int(re.search(r"localhost:(\d+)", ok(result) + result.stderr)[1])
    with connect(port) as client:
        ok(user.agentjail("grant", "--publish", option, "--publish", "3001"))
        assert_echoes(client)
    assert published(user) == {3000: port, 3001: 3001}


def test_a_grant_that_is_refused_changes_nothing(user):
    Jail(user, "--publish", "0:3000").listen(3000)
    before = published(user)
    with connect(before[3000]) as client, socket.create_server(("127.0.0.1", 4000)):
        assert_refused(user.agentjail("grant", "--publish", "3001", "--publish", "4000:3000"),
                       "port 4000 is taken", "--publish 0:3000")
        assert_echoes(client)
    assert published(user) == before
    assert_closed(3001)

    ok(user.agentjail("grant", "--publish", "4000:3000"))
    connect(4000).close()
    assert_closed(before[3000])


@both_gates
def test_only_a_server_that_stays_is_asked_about(user):
    jail = Jail(user, *ASKING, "--set", "ports.3002=deny", "--allow", "localhost:3003",
                "--publish", "3004")
    began = time.monotonic()
    jail.listen(*(each for port in range(4000, 4300) for each in (port, -port)))
    # A stall of two seconds makes a brief server one that stays.
    may_have_stayed = (time.monotonic() - began) // 2
    jail.listen(40000, 0, 3002, 3004, 3000)
    [question] = await_questions(user, 3000)
    run, number = question.split("-")
    assert int(number) <= 1 + may_have_stayed
    assert_closed(3000)

    jail.listen(-3000, 3000)
    ok(user.agentjail("approve", question))
    connect(3000).close()
    jail.listen(-3000, 3000, 3001)
    assert await_questions(user, 3001) == [f"{run}-{int(number) + 1}"]
    connect(3000).close()
    assert [line["subject"] for line in user.audit("grant")] == ["--publish 3000"]


def test_a_question_ends_with_its_server_or_with_a_grant(user):
    jail = Jail(user, *ASKING)
    jail.listen(3000, 3001)
    await_questions(user, 3000, 3001)
    ok(user.agentjail("grant", "--publish", "3001"))
    assert [each["subject"] for each in user.pending()] == ["3000"]
    jail.listen(-3000)
    await_questions(user)
    assert_closed(3000)
    assert "refused" not in jail.finish()


def test_many_servers_raise_few_questions(user):
    jail = Jail(user, *ASKING)
    jail.listen(*range(3000, 3100))
    for ports in (3000, 3001, 3002), (3003, 3004, 3005):
        for question in await_questions(user, *ports):
            ok(user.agentjail("deny", question))
    assert "refused" not in jail.finish()
    assert len(user.audit("unpublished")) == 6


def test_always_keeps_a_yes_and_a_no(user):
    jail = Jail(user, *ASKING)
    jail.listen(3000, 3001)
    yes, no = await_questions(user, 3000, 3001)
    ok(user.agentjail("approve", "--always", yes))
    ok(user.agentjail("deny", "--always", no))
    jail.finish()

    Jail(user, *ASKING).listen(3000, 3001, 3002)
    connect(3000).close()
    await_questions(user, 3002)
    assert_closed(3001)


def test_the_port_of_a_logins_callback_is_left_to_the_links_question(user):
    link = "https://login.test/?redirect_uri=http://localhost:1455/callback"
    jail = Jail(user, *ASKING, first=f"(xdg-open '{link}' >/dev/null &)")
    wait_for(user.pending)
    jail.listen(1455, 3000)
    wait_for(lambda: len(user.pending()) > 1)
    assert [each["subject"] for each in user.pending()[1:]] == ["3000"]


def test_a_request_takes_the_place_of_the_question_and_learns_the_port(user):
    jail = LiveJail(user, *ASKING)
    jail.run("python3 -m http.server -b 127.0.0.1 3000 &>/dev/null & true")
    await_questions(user, 3000)
    jail.send("agentjail request --publish 3000")
    wait_for(lambda: [each["kind"] for each in user.pending()] == ["grant"])
    with socket.create_server(("127.0.0.1", 3000)):
        jail.answer("approve")
    told = jail.result()
    assert told[0] == 0 and f"localhost:{published(user)[3000]}" in told[1]
    assert jail.run("agentjail request --publish 3000") == told


def test_the_desktop_says_where_a_taken_port_went(user):
    desktop = Desktop(user).start_server()
    Jail(user, "-p", "agent").listen(3000)
    with socket.create_server(("127.0.0.1", 3000)):
        desktop.press("Allow (this run)")
        wait_for(lambda: len(desktop.notifications()) == 2)
    question, news = desktop.notifications()
    assert "Publish port 3000?" in question
    connect(int(re.search(r"is at localhost:(\d+)", news)[1])).close()


def test_a_jail_without_namespaces_publishes_nothing(user):
    jail = LiveJail(user, "--set", "jail.namespaces=off", "--set", "ports.*=ask")
    assert_refused(jail.grant("--publish", "3000"), "published port", "namespaces")
    assert_closed(3000)


def test_two_worktrees_are_asked_apart_and_get_a_port_each(user):
    user.init_repository()
    ok(user.free("git worktree add -q ../second"))
    for place in user.project, user.home / "src/second":
        user.write(place / "name", place.name)
        user.start_jailed("python3 -m http.server -b 127.0.0.1 3000", *ASKING, cwd=place)
    for question in await_questions(user, 3000, 3000):
        ok(user.agentjail("approve", question))

    jails = map(json.loads, ok(user.agentjail("ps", "--json")).splitlines())
    ports = {Path(jail["project"]).name: jail["ports"][0]["host"] for jail in jails}
    assert len(ports) == 2 and 3000 in ports.values()
    for name, port in ports.items():
        with urllib.request.urlopen(f"http://localhost:{port}/name", timeout=TIMEOUT) as page:
            assert page.read().decode() == name
