"""Records other than addresses, and UDP sockets that only ask for a route."""

import json
import uuid

import pytest

from rig.internet import LONG_TEXT, WEB, WEB_V6
from rig.user import ok

pytestmark = pytest.mark.usefixtures("internet")
once = pytest.mark.gates("seccomp")
ALLOW = ("--allow", "allowed.test")
SRV = "_mongodb._tcp.allowed.test"
TYPES = {"A": 1, "NULL": 10, "MX": 15, "TXT": 16, "SRV": 33, "HTTPS": 65, "ANY": 255}
REFUSED = 5


def ask(user, *questions):
    """A command that prints each reply's code, and its counts of answers and of other records."""
    return user.python(f"""
        import socket, struct
        server = open("/etc/resolv.conf").read().split()[1], 53
        for name, kind in {[(name, TYPES[kind]) for name, kind in questions]}:
            labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
            question = labels + struct.pack(">BHH", 0, kind, 1)
            client = socket.socket(2, 2)
            client.sendto(b"id\\1\\0\\0\\1" + bytes(6) + question, server)
            reply = client.recv(9999)
            assert reply.startswith(b"id") and reply[12:].startswith(question)
            code, _, answers, *others = struct.unpack(">B4H", reply[3:12])
            print([code & 15, answers, sum(others)])
    """)


def replies(result):
    return [json.loads(line) for line in ok(result).splitlines()]


@pytest.mark.large
def test_node_finds_a_server_as_the_mongodb_driver_does(user):
    user.write(user.project / "find.mjs", f"""
        import dns from "node:dns/promises";
        const [server] = await dns.resolveSrv("{SRV}");
        console.log(server, await dns.resolveTxt("allowed.test"));
        console.log(await dns.resolveMx("allowed.test"), await dns.resolveTxt("other.test"));
        console.log(await (await fetch(`http://${{server.name}}:${{server.port}}`)).text());
    """)
    result = user.jailed("node find.mjs", *ALLOW, "--allow", "other.test",
                         "--allow", "*.allowed.test:8080")
    assert (ok(result), result.stderr) == (ok(user.free("node find.mjs")), "")
    assert all(text in result.stdout for text in ("replicaSet", "hello from sub", LONG_TEXT[:200]))


def test_an_allowed_name_has_its_records_but_shows_no_real_address(user):
    script = ask(user, (SRV, "SRV"), ("allowed.test", "TXT"), ("allowed.test", "MX"),
                 ("allowed.test", "SRV"), ("_ldap._tcp.allowed.test", "SRV"))
    inside, outside = replies(user.jailed(script, *ALLOW)), replies(user.free(script))
    assert inside == [[0, 1, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0], [3, 0, 0]]
    assert [reply[:2] for reply in outside] == [reply[:2] for reply in inside] and outside[0][2]
    assert {line["rule"] for line in user.audit("resolve")} == {"--allow allowed.test"}


@pytest.mark.parametrize("rule", ["*.allowed.test=allow", "*:*=allow", "*=ask"])
def test_no_text_of_the_jails_reaches_a_resolver(user, internet, rule):
    secret = uuid.uuid4().hex[:14]
    script = ask(user, *((name, kind) for kind in ("SRV", "TXT", "MX") for name in (
        f"{secret}.allowed.test", f"_{secret}._tcp.allowed.test", f"_ldap._{secret}.allowed.test",
        f"_mongodb._tcp.{secret}.allowed.test", f"{secret}.{SRV}")))
    result = user.jailed(script, *ALLOW, "--set", f"network.{rule}")
    assert replies(result) == [[REFUSED, 0, 0]] * 15 and secret not in internet.resolver_log()
    ok(user.free(script))
    assert secret in internet.resolver_log()


@once
def test_nor_does_its_choice_of_case_type_or_repeats(user, internet):
    before = len(internet.resolver_log())
    script = ask(user, *[("aLLoWed.tESt", kind) for kind in ("TXT", "NULL", "HTTPS", "ANY")] * 5,
                 (SRV, "TXT"), (SRV, "MX"))
    assert replies(user.jailed(script, *ALLOW))[:20] == [[0, 1, 0], *[[0, 0, 0]] * 3] * 5
    assert [line.split()[4:6] for line in internet.resolver_log()[before:].splitlines()
            if "query[" in line] == [["query[TXT]", "allowed.test"]]


@once
@pytest.mark.parametrize("name, flags, cure", [
    (SRV, ("--allow", "*.test"), "allowed.test"),
    (SRV, ("--set", "network.*=ask"), "allowed.test"),
    ("_own._tcp.allowed.test", ALLOW, "_own._tcp.allowed.test"),
])
def test_a_refusal_names_the_rule_that_cures_it(user, name, flags, cure):
    script = ask(user, (name, "SRV"))
    result = user.jailed(script, *flags)
    assert replies(result) == [[REFUSED, 0, 0]] and f"--allow {cure}," in result.stderr
    assert replies(user.jailed(script, *flags, "--allow", cure)) == [[0, 1, 0]]


@once
@pytest.mark.parametrize("denied", ["allowed.test:*", "*.allowed.test:*", SRV])
def test_a_denial_holds_for_records(user, denied):
    script = ask(user, (SRV, "SRV"))
    assert replies(user.jailed(script, *ALLOW, "--deny", denied)) == [[REFUSED, 0, 0]]


def test_a_udp_connect_shows_an_address_of_ones_own(user):
    script = user.python(f"""
        import socket
        for family, peer in ((2, ("{WEB}", 80)), (2, ("{WEB}", 0)), (2, ("allowed.test", 80)),
                             (10, ("{WEB_V6}", 80)), (10, ("::ffff:{WEB}", 80))):
            probe = socket.socket(family, socket.SOCK_DGRAM)
            probe.connect(peer)
            own = probe.getsockname()[0].removeprefix("::ffff:")
            server = socket.create_server((own, 0), family=10 if ":" in own else 2)
            socket.create_connection(server.getsockname()[:2]).send(own.encode())
            print(server.accept()[0].recv(99).decode())
    """)
    result = user.jailed(script, *ALLOW)
    assert ok(result).split() == ["198.18.0.1"] * 3 + ["::1", "198.18.0.1"]
    assert result.stderr == ""


@pytest.mark.parametrize("family, address", [(2, WEB), (10, f"::ffff:{WEB}")])
def test_what_is_then_sent_is_refused_at_once_and_named(user, family, address):
    script = user.python(f"""
        import socket
        client = socket.socket({family}, socket.SOCK_DGRAM)
        client.connect(("{address}", 7))
        client.send(b"hi")
        assert client.recv(2) == b"hi"
    """)
    result = user.assert_walled(script, "--allow", f"{WEB}:7")
    assert "ConnectionRefusedError" in result.stderr and f"refused {WEB}:7" in result.stderr
    assert "that was UDP" in result.stderr
