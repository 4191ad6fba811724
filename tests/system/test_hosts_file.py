"""Names from the host's /etc/hosts, and names under localhost."""

import socket
from pathlib import Path

import pytest

from rig.dialer import Dialer, EchoServer
from rig.internet import PRIVATE, WEB
from rig.laptop import replace
from rig.user import ok

pytestmark = pytest.mark.gates("seccomp", "bpf")
once = pytest.mark.gates("seccomp")
OWN = socket.gethostname()
HOSTS = f"""\
127.0.0.1 localhost shop.test
::1 localhost six.test
127.0.1.1 {OWN}.corp.test {OWN}
{PRIVATE} nas.test
{WEB} pinned.test
"""
LOCAL = ("shop.test", "six.test", OWN, f"{OWN}.corp.test")
REFUSED = "ECONNREFUSED"


@pytest.fixture(autouse=True)
def hosts():
    path = Path("/etc/hosts")
    before = path.read_text()
    replace(path, HOSTS)
    yield path
    replace(path, before)


@once
@pytest.mark.parametrize("mode", ["allowlist", "none"])
def test_loopback_names_resolve_as_outside(user, mode):
    script = f"getent hosts {' '.join(LOCAL)} 127.0.1.1; hostname -f; grep -c shop.test /etc/hosts"
    result = user.jailed(script, "--net", mode)
    assert (ok(result), result.stderr) == (ok(user.free(script)), "")


def test_they_lead_to_the_jails_own_server_without_a_rule(user):
    jail = Dialer(user, "--allow", "localhost:3000")
    with EchoServer("0.0.0.0", 3000) as host:
        for name, bound in (("shop.test", "127.0.0.1"), ("six.test", "::1"), (OWN, "0.0.0.0"),
                            (OWN, "127.0.1.1"), ("a.localhost", "127.0.0.1"),
                            ("a.localhost", "::1")):
            assert jail("listen", "server", bound, 3000) == "ok"
            assert jail("dial", "a", name, 3000) == "ok" and host.clients == [], name
            assert jail("accept", "server") == "ok"
            jail("close", "server")
    assert "refused" not in jail.finish()


@pytest.mark.parametrize("name", ["shop.test", "six.test", OWN, "a.localhost"],
                         ids=["v4", "v6", "own", "localhost"])
def test_the_hint_names_the_rule_that_reaches_the_hosts_server(user, name):
    with EchoServer("::1" if name == "six.test" else "0.0.0.0", 3000) as host:
        jail = Dialer(user)
        assert jail("dial", "a", name, 3000) == REFUSED
        summary = jail.finish()
        assert "--allow localhost:3000" in summary and "refused" not in summary
        assert host.clients == []
        assert Dialer(user, "--allow", "localhost:3000").reaches(name, 3000)


def test_a_rule_for_localhost_opens_no_server_that_is_only_at_another_address(user):
    jail = Dialer(user, "--allow", "localhost:3000")
    with EchoServer("127.0.1.1", 3000):
        socket.create_connection((OWN, 3000)).close()
        assert jail("dial", "a", OWN, 3000) == REFUSED
        assert Dialer(user, "--set", f"network.{OWN}.corp.test:3000=allow private").reaches(
            f"{OWN}.corp.test", 3000)


@pytest.mark.parametrize("namespaces", ["required", "off"])
def test_nor_does_that_address_lead_to_the_server_at_localhost(user, namespaces):
    if namespaces == "off":
        user.expected_gate = None
    jail = Dialer(user, "--allow", "localhost:3000", "--set", f"jail.namespaces={namespaces}")
    with EchoServer("127.0.1.1", 3000), EchoServer("127.0.0.1", 3000):
        assert jail("dial", "a", "127.0.1.1", 3000) == REFUSED
        assert jail.reaches("127.0.0.1", 3000)


def test_a_rule_for_the_name_still_decides(user):
    with EchoServer(port=3000):
        assert Dialer(user, "--set", "network.shop.test:3000=allow private").reaches(
            "shop.test", 3000)
        denied = Dialer(user, "--deny", "shop.test:*", "--allow", "localhost:3000")
        assert denied("resolve", "shop.test") == "no such name"


def test_a_private_name_needs_one_rule_and_the_first_hint_has_it(user, internet):
    result = user.assert_walled("curl -sSf -m 60 nas.test")
    assert "[network]: nas.test = allow private\n" in result.stderr
    assert ok(user.jailed("curl -sSf -m 60 nas.test", "--set", "network.nas.test=allow private"))


@once
def test_the_jail_sees_no_other_entry_and_no_comment(user, hosts):
    hosts.write_text(f"{HOSTS}127.0.0.1 db.test # password: hunter2\n")
    shown = ok(user.jailed("cat /etc/hosts"))
    assert "db.test" in shown and not any(word in shown for word in ("nas", "pinned", "hunter2"))
    assert "shop" not in user.jailed("cat /etc/hosts", "--hide", "/etc/hosts").stdout


@once
def test_an_untidy_file_reads_like_a_clean_one(user, hosts):
    hosts.write_bytes(b"\xef\xbb\xbf127.0.0.2\tShop.Test \r\n\r\n# 127.0.0.9 old.test\r\n"
                      b"nonsense \xff\n  127.0.0.3 \t b\xe4d.test  last.test#note")
    jail = Dialer(user)
    assert [jail("resolve", name) for name in ("shop.test", "last.test", "old.test", "localhost",
                                               OWN)] == [
        "127.0.0.2", "127.0.0.3", "no such name", "127.0.0.1", "127.0.0.1"]


@once
def test_a_long_list_of_blocked_sites_and_a_later_entry_apply_too(user, hosts):
    hosts.write_text(HOSTS + "".join(f"0.0.0.0 ads{number}.test\n" for number in range(50000)))
    jail = Dialer(user)
    with hosts.open("a") as file:
        file.write("127.0.0.1 new.test\n")
    assert [jail("resolve", name) for name in ("ads49999.test", "new.test")] == [
        "0.0.0.0", "127.0.0.1"]
