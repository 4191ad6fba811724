"""Servers on the host's loopback: rules for their ports, and `localhost = ask`."""

import contextlib
import subprocess

import pytest

from rig.dialer import Dialer, EchoServer
from rig.laptop import wait_for
from rig.user import ok

pytestmark = pytest.mark.gates("seccomp", "bpf")
once = pytest.mark.gates("seccomp")
ASK = ("--set", "network.localhost=ask")
WAIT = ("--set", "jail.ask=wait")
ALLOW = ("--allow", "localhost:5432")
REFUSED = "ECONNREFUSED"


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "0.0.0.0"])
def test_an_allowed_port_is_refused_until_the_host_listens(user, address):
    jail = Dialer(user, *ALLOW)
    dials = [(how, "a", host, 5432) for how in ("dial", "dial_without_blocking")
             for host in ("localhost", "127.0.0.1", "::1", "0.0.0.0")]
    assert [jail(*dial) for dial in dials] == [REFUSED] * len(dials)
    with EchoServer(address, 5432):
        for dial in dials:
            assert (jail(*dial), jail("ping", "a")) == ("ok", "ping"), dial
        assert jail("dial", "a", "127.0.0.2", 5432) == ("ok" if address == "0.0.0.0" else REFUSED)
        assert jail.finish() == ""


@pytest.mark.parametrize("flags", [ALLOW, (*ASK, *WAIT)])
def test_the_jail_can_bind_a_port_of_the_hosts_and_its_own_server_wins(user, flags):
    jail = Dialer(user, *flags)
    with EchoServer(port=5432) as host:
        for bound, dialled, other in (("0.0.0.0", "127.0.0.1", "::1"), ("::1", "::1", "127.0.0.1")):
            assert jail("listen", "server", bound, 5432) == "ok"
            assert (jail("dial", "a", dialled, 5432), jail("accept", "server")) == ("ok", "ok")
            assert jail("dial", "a", other, 5432) == REFUSED
            jail("close", "server")
        assert (user.pending(), host.clients) == ([], [])
        assert jail("dial", "a", "localhost", 5432) == "ok"
        wait_for(lambda: host.clients if flags == ALLOW else user.pending())


def test_the_question_ends_when_the_jails_own_server_comes_up(user):
    jail = Dialer(user, *ASK, *WAIT)
    with EchoServer(port=3000):
        assert jail("dial", "a", "localhost", 3000) == "ok"
        wait_for(user.pending)
        assert jail("listen", "server", "127.0.0.1", 3000) == "ok"
        assert jail("ping", "a") == "ECONNRESET"
        wait_for(lambda: not user.pending())
        assert (jail("dial", "a", "localhost", 3000), jail("accept", "server")) == ("ok", "ok")


def test_a_sandbox_within_the_jail_keeps_its_own_loopback(user):
    inner = user.python("""
        import fcntl, socket, struct
        fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # Brings it up.
        server = socket.create_server(("127.0.0.1", 5432))
        socket.create_connection(("127.0.0.1", 5432)).send(b"inner")
        print(server.accept()[0].recv(5).decode())
    """)
    with EchoServer(port=5432):
        assert ok(user.jailed(f"unshare -cn --keep-caps {inner}", *ALLOW,
                              "--set", "syscalls.@namespaces=allow")) == "inner\n"


def test_an_agents_connection_to_the_hosts_server_asks_once_and_goes_on(user):
    jail = Dialer(user, "-p", "agent", *WAIT)
    with EchoServer(port=5432) as host:
        assert jail("dial", "a", "localhost", 5433) == REFUSED
        assert user.pending() == []
        assert jail("dial", "a", "::1", 5432) == "ok"
        assert jail("dial_without_blocking", "b", "127.0.0.1", 5432) == "ok"
        wait_for(user.pending)
        assert host.clients == []
        jail.answer("localhost:5432", "approve", "--always")
        assert (jail("ping", "a"), jail("ping", "b")) == ("ping", "ping")
        assert jail.reaches("localhost", 5432)
        jail.finish()
        assert Dialer(user, "-p", "agent").reaches("localhost", 5432)


def test_after_a_no_the_port_is_refused_until_it_is_granted(user):
    jail = Dialer(user, *ASK, *WAIT)
    with EchoServer() as host:
        assert jail("dial", "a", "localhost", host.port) == "ok"
        jail.answer(host.subject, "deny")
        assert jail("ping", "a") == "ECONNRESET"
        jail.grant("--allow", "other.test")
        for address in ("127.0.0.1", "::1"):
            assert jail("dial", "a", address, host.port) == REFUSED
        assert host.clients == []
        jail.grant("--allow", host.subject)
        assert jail.reaches("localhost", host.port)


def test_with_nobody_to_ask_the_port_is_refused_with_a_hint(user):
    jail = Dialer(user, *ASK)
    with EchoServer(port=5432):
        assert jail("dial", "a", "localhost", 5432) == REFUSED
        assert "--allow localhost:5432" in jail.finish()


def test_a_published_port_never_leads_to_the_host(user):
    jail = Dialer(user, *ASK, *WAIT, "--publish", "5001", "--allow", "localhost:5002")
    with EchoServer(port=5003):
        jail.grant("--publish", "5002:5003")
        for port in (5001, 5002, 5003):
            assert jail("dial", "a", "localhost", port) == REFUSED
        assert user.pending() == []
        jail.revoke("--publish", "5002:5003")
        assert jail("dial", "a", "localhost", 5003) == "ok"
        jail.answer("localhost:5003", "approve")
        assert jail("ping", "a") == "ping"


def test_a_scan_raises_only_a_few_questions_and_leaves_room_for_others(user):
    scan = user.python("""
        import errno, signal, socket, sys
        print(sum(socket.socket().connect_ex(("127.0.0.1", port)) != errno.ECONNREFUSED
                  for port in range(5000, 6000)), flush=True)
        sys.stdin.readline()
        socket.create_connection(("other.test", 443))
        signal.pause()
    """)
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(EchoServer(port=port)) for port in range(5100, 5130)]
        jail = user.start_jailed(scan, *ASK, *WAIT, "--set", "network.other.test=ask",
                                 stdin=subprocess.PIPE)
        assert jail.stdout.readline() == "30\n"
        wait_for(lambda: sum(line.get("answered_by") == "limit" for line in user.audit()) == 26)
        assert len(user.pending()) == 4
        print(file=jail.stdin, flush=True)
        wait_for(lambda: "other.test:443" in [each["subject"] for each in user.pending()])
        assert not any(server.clients for server in servers)


@once
def test_an_allowed_port_works_where_the_kernel_cannot_look_for_servers(user):
    source = user.write(user.outside / "no-diag.c", """
        #include <errno.h>
        #include <linux/netlink.h>
        #include <seccomp.h>
        #include <unistd.h>
        int main(int count, char **words)
        {
            scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
            return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPROTONOSUPPORT), SCMP_SYS(socket), 1,
                                    SCMP_A2(SCMP_CMP_EQ, NETLINK_SOCK_DIAG)) ||
                   seccomp_load(filter) || execvp(words[1], words + 1);
        }
    """)
    ok(user.run("cc", source, "-o", user.outside / "no-diag", "-lseccomp"))
    script = "exec 3<>/dev/tcp/127.0.0.1/5432; echo hi >&3; head -1 <&3"
    with EchoServer(port=5432):
        assert ok(user.run(user.outside / "no-diag", "agentjail", *ALLOW, "--", "bash", "-c",
                           script)) == "hi\n"


@once
def test_a_jail_without_namespaces_asks_only_about_a_server_that_is_there(user):
    user.expected_gate = None
    jail = Dialer(user, *ASK, *WAIT, "--set", "jail.namespaces=off", *ALLOW)
    for port in (5432, 5433):
        assert jail("dial", "a", "localhost", port) == REFUSED
    assert user.pending() == []
    with EchoServer() as host:
        assert jail("dial", "a", "localhost", host.port) == "ok"
        jail.answer(host.subject, "approve")
        assert jail("ping", "a") == "ping"


def test_the_relays_port_leads_nowhere_and_can_be_bound_only_on_127_0_0_1(user):
    jail = Dialer(user, "--allow", "localhost:61080")
    with EchoServer(port=61080) as host:
        assert not any(jail.reaches(address, 61080) for address in ("127.0.0.1", "::1"))
        assert host.clients == []
        assert jail("listen", "server", "0.0.0.0", 61080) == "EADDRINUSE"
        assert jail("listen", "server", "127.0.0.1", 61080) == "ok"
        assert (jail("dial", "a", "127.0.0.1", 61080), jail("accept", "server")) == ("ok", "ok")


def test_another_jails_published_port_needs_a_yes_like_any_other(user):
    server = Dialer(user, "--publish", "5001")
    assert server("listen", "server", "127.0.0.1", 5001) == "ok"
    assert Dialer(user, *ALLOW)("dial", "a", "localhost", 5001) == REFUSED
    jail = Dialer(user, *ASK, *WAIT)
    assert jail("dial", "a", "localhost", 5001) == "ok"
    jail.answer("localhost:5001", "approve")
    assert server("accept", "server") == "ok"
