"""Hosts that are granted and revoked while a jail runs."""

import os
import signal

import pytest

from rig.dialer import Dialer, EchoServer
from rig.internet import ECHO_PORT, LAPTOP, WEB
from rig.laptop import wait_for
from rig.user import assert_refused, pids_named

pytestmark = pytest.mark.usefixtures("internet")
once = pytest.mark.gates("seccomp")
NAME = f"allowed.test:{ECHO_PORT}"
ASK = ("--set", "jail.ask=wait", "--set", "network.*:*=ask")
CUT = "ECONNRESET"


@pytest.mark.parametrize("host", ["allowed.test", WEB])
def test_a_grant_opens_a_host_and_a_revoke_cuts_only_its_connections(user, host):
    jail = Dialer(user, "--allow", f"other.test:{ECHO_PORT}")
    assert jail.reaches("other.test", ECHO_PORT, "other")
    for _ in range(2):
        assert jail("dial", "a", host, ECHO_PORT) in ("no such name", "EPERM")
        jail.grant("--allow", f"{host}:{ECHO_PORT}")
        assert jail.reaches(host, ECHO_PORT, "a")
        address = jail("resolve", host)
        jail.revoke("--allow", f"{host}:{ECHO_PORT}")
        assert jail("ping", "a") == CUT
        assert jail("dial", "a", address, ECHO_PORT) == "EPERM"
    assert jail("ping", "other") == "ping"
    jail.finish()
    assert any(line.get("reason") == "it was open, and was cut" for line in user.audit("connect"))


def test_a_name_that_was_looked_up_before_follows_the_rules(user):
    jail = Dialer(user, "--allow", "allowed.test")
    address = jail("resolve", "allowed.test")
    assert jail("dial", "a", address, ECHO_PORT) == "EPERM"
    jail.grant("--allow", "*.test:*")
    assert jail.reaches(address, ECHO_PORT, "a")
    jail.grant("--set", f"network.{NAME}=deny")
    assert (jail("ping", "a"), jail("dial", "a", address, ECHO_PORT)) == (CUT, "EPERM")


def test_a_connection_is_cut_when_its_address_is_no_longer_allowed(user):
    jail = Dialer(user, "--allow", "laptop.test:*")
    with EchoServer(LAPTOP) as host:
        jail.grant("--allow", f"{LAPTOP}:*")
        assert jail.reaches("laptop.test", host.port, "a")
        jail.revoke("--allow", f"{LAPTOP}:*")
        assert jail("ping", "a") == CUT
        assert not jail.reaches("laptop.test", host.port)


def test_a_grant_answers_the_question_that_connections_wait_for(user):
    jail = Dialer(user, *ASK)
    with EchoServer(LAPTOP) as host:
        for name in "ab":
            assert jail("dial", name, "laptop.test", host.port) == "ok"
        wait_for(user.pending)
        jail.grant("--set", "network.laptop.test:*=allow private")
        assert (user.pending(), jail("ping", "a"), jail("ping", "b")) == ([], "ping", "ping")

    assert jail("dial", "c", "allowed.test", ECHO_PORT) == "ok"
    wait_for(user.pending)
    jail.grant("--set", f"network.{NAME}=deny")
    assert (user.pending(), jail("ping", "c")) == ([], CUT)


def test_a_revoke_takes_back_answers_and_spares_those_on_other_hosts(user):
    jail = Dialer(user, *ASK)
    for name, host, flags in (("once", "allowed.test", ["--once"]), ("run", "allowed.test", []),
                              ("other-once", "other.test", ["--once"]), ("other-run", WEB, [])):
        assert jail("dial", name, host, ECHO_PORT) == "ok"
        jail.answer(f"{host}:{ECHO_PORT}", "approve", *flags)
        assert jail("ping", name) == "ping"

    jail.revoke("--allow", "allowed.test")
    assert [jail("ping", name) for name in ("once", "run", "other-once", "other-run")] == [
        CUT, CUT, "ping", "ping"]
    assert jail("dial", "again", "allowed.test", ECHO_PORT) == "ok"
    jail.answer(NAME, "deny")
    jail.grant("--allow", "unrelated.test")
    assert jail("dial", "again", "allowed.test", ECHO_PORT) == "EPERM"

    assert jail("dial", "again", "other.test", ECHO_PORT) == "ok"
    jail.answer(f"other.test:{ECHO_PORT}", "deny")
    jail.revoke("--allow", "unrelated.test")
    assert jail("ping", "other-once") == "ping"


@once
def test_a_revoke_cuts_a_connection_that_was_allowed_once(user):
    jail = Dialer(user, *ASK)
    assert jail("dial", "a", "allowed.test", ECHO_PORT) == "ok"
    jail.answer(NAME, "approve", "--once")
    assert_refused(user.agentjail("revoke", "--allow", "other.test"), "was not granted")
    assert jail("ping", "a") == "ping"
    jail.revoke("--allow", "allowed.test")
    assert jail("ping", "a") == CUT
    assert_refused(user.agentjail("revoke", "--allow", "allowed.test"), "was not granted")


@once
def test_an_answer_kept_by_another_jail_outlasts_a_grant_but_not_its_revoke(user):
    jail, other = Dialer(user, *ASK), Dialer(user, *ASK)
    assert other("dial", "a", "allowed.test", ECHO_PORT) == "ok"
    other.answer(NAME, "approve", "--always")
    other.finish()
    assert jail.reaches("allowed.test", ECHO_PORT, "a")
    jail.grant("--allow", "unrelated.test")
    assert jail("ping", "a") == "ping"
    jail.revoke("--allow", NAME)
    assert jail("ping", "a") == CUT


def test_a_revoke_cuts_a_connection_through_the_keeper(user, internet):
    user.env.update(SSL_CERT_FILE=str(internet.ca), TOKEN="dummy-value-of-a-token")
    jail = Dialer(user, "--set", "secrets.TOKEN=allowed.test")
    jail.grant("--allow", "allowed.test")
    assert jail("get_over_tls", "a", "allowed.test") == "200"
    assert pids_named("agentjail-keeper")
    jail.revoke("--allow", "allowed.test")
    assert jail("await_end", "a") in (CUT, "ok")


@once
def test_a_broker_that_does_not_cut_is_ended(user):
    jail = Dialer(user, "--allow", f"other.test:{ECHO_PORT}")
    jail.grant("--allow", NAME)
    assert jail.reaches("allowed.test", ECHO_PORT, "a")
    os.kill(*pids_named("agentjail-broker"), signal.SIGSTOP)
    jail.revoke("--allow", NAME)
    assert jail("ping", "a") == CUT
    assert jail.reaches("other.test", ECHO_PORT)


@pytest.mark.parametrize("flags", [(), ("--set", "jail.gate=proxy"),
                                   ("--set", "jail.namespaces=off")])
def test_a_port_of_the_hosts_is_granted_and_revoked(user, flags):
    if flags:
        user.expected_gate = None
    jail = Dialer(user, *flags)
    with EchoServer() as host:
        for _ in range(2):
            assert jail("dial", "a", "localhost", host.port) in ("ECONNREFUSED", "EPERM")
            jail.grant("--allow", host.subject)
            assert jail.reaches("::1", host.port) and jail.reaches("127.0.0.1", host.port, "a")
            jail.revoke("--allow", host.subject)
            assert jail("ping", "a") == CUT


@once
def test_the_proxy_gate_follows_grants(user):
    user.expected_gate = "proxy"
    jail = Dialer(user, "--set", "jail.gate=proxy")
    assert jail("tunnel", "a", "allowed.test", ECHO_PORT) == "403"
    jail.grant("--allow", NAME)
    assert (jail("tunnel", "a", "allowed.test", ECHO_PORT), jail("ping", "a")) == ("200", "ping")
    jail.revoke("--allow", NAME)
    assert (jail("ping", "a"), jail("tunnel", "a", "allowed.test", ECHO_PORT)) == (CUT, "403")

    assert jail("listen", "server", "127.0.0.1", 5432) == "ok"
    assert_refused(user.agentjail("grant", "--allow", "localhost:5432"), "5432 in the jail")
    assert (jail("dial", "a", "localhost", 5432), jail("accept", "server")) == ("ok", "ok")


@once
@pytest.mark.parametrize("mode", ["none", "host"])
def test_without_the_allowlist_a_grant_says_why_not(user, mode):
    jail = Dialer(user, "--net", mode)
    assert_refused(user.agentjail("grant", "--allow", NAME), f"network = {mode}", "--net allowlist")
    assert jail.reaches(WEB, ECHO_PORT) == (mode == "host")
