"""A company network: a real tinyproxy, and a certificate authority of its own."""

import base64
import re
import socket
import subprocess
from pathlib import Path

import pytest

from rig.internet import BANNER_PORT, ECHO_PORT, PRIVATE, WEB, accepts
from rig.laptop import replace, run, wait_for
from rig.user import ok

GET = "curl -sSf -m 60"
HELLO = "hello from allowed.test\n"
ALLOW = ("--allow", "allowed.test:*")

SETTINGS = """
Listen {address}
Port {port}
LogFile "{log}"
LogLevel Connect
ConnectPort 443
BasicAuth tester hunter-2
"""


class Proxy:
    port = 3128

    def __init__(self, user, internet):
        Proxy.port += 1
        self.log_file = user.base / "proxy.log"
        self.url = f"http://tester:hunter%2D2@intranet.test:{self.port}/"
        settings = user.write(user.base / "proxy.conf",
                              SETTINGS.format(address=PRIVATE, port=self.port, log=self.log_file))
        # Only the proxy knows the last name, as in a network with no outside DNS.
        hosts = user.write(user.base / "hosts", f"{WEB} far.test\n")
        self.process = internet.spawn(*internet.inside(
            "unshare", "-m", "sh", "-c",
            f"mount --bind {hosts} /etc/hosts && exec tinyproxy -d -c {settings}"))
        wait_for(lambda: accepts((PRIVATE, self.port)))

    def requests(self):
        lines = self.log_file.read_text().splitlines()
        return [line.split("): ")[1] for line in lines if "Request (" in line]


@pytest.fixture
def proxy(user, internet):
    server = Proxy(user, internet)
    user.env |= {"HTTPS_PROXY": server.url, "http_proxy": server.url,
                 "CURL_CA_BUNDLE": str(internet.ca)}
    yield server
    server.process.kill()


def test_allowed_requests_go_through_the_proxy_and_denied_ones_never(user, proxy):
    script = f"""{GET} https://allowed.test
                 {GET} --http2 allowed.test/a allowed.test:8080/b;
                 {GET} -d x=1 far.test; {GET} https://denied.test; {GET} denied.test; {GET} {WEB}"""
    result = user.jailed(script, *ALLOW, "--allow", "far.test")
    assert result.stdout == HELLO * 3 + "hello from far.test\n"
    assert proxy.requests() == [
        "CONNECT allowed.test:443 HTTP/1.1", "GET http://allowed.test/a HTTP/1.1",
        "GET http://allowed.test:8080/b HTTP/1.1", "POST http://far.test/ HTTP/1.1"]


@pytest.mark.parametrize("exempt", ["allowed.test", ".test", "x.example, *.test", "*"])
def test_no_proxy_goes_direct(user, proxy, exempt):
    assert ok(user.jailed(f"{GET} https://allowed.test", *ALLOW, env={"NO_PROXY": exempt})) == HELLO
    assert proxy.requests() == []
    ok(user.jailed(f"{GET} https://allowed.test", *ALLOW,
                   env={"no_proxy": "d.test,allowed.test:80"}))
    assert len(proxy.requests()) == 1


def test_a_private_mirror_needs_its_grant_with_a_proxy_too(user, proxy):
    result = user.jailed(f"{GET} intranet.test", "--allow", "intranet.test")
    assert "allow private" in result.stderr and proxy.requests() == []
    for exempt in ("", "intranet.test"):
        ok(user.jailed(f"{GET} intranet.test", "--set", "network.intranet.test=allow private",
                       env={"NO_PROXY": exempt}))
    assert len(proxy.requests()) == 1


@pytest.mark.gates("seccomp")
def test_slow_lookups_do_not_switch_the_private_address_check_off(user, proxy, internet):
    before = {name: Path(name).read_text() for name in ("/etc/hosts", "/etc/resolv.conf")}
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 53))
        replace("/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:3 attempts:1\n")
        replace("/etc/hosts", f"{PRIVATE} intranet.test\n{WEB} allowed.test\n")
        try:
            jail = user.start_jailed(f"""
                {GET} allowed.test
                for i in {{1..40}}; do {GET} $i.slow.test &>/dev/null & done
                read; {GET} intranet.test
            """, "--allow", "*.test", stdin=subprocess.PIPE)
            # That many lookups keep all of the broker's resolver threads busy.
            asked = set()
            while len(asked) < 32:
                asked.update(re.findall(rb"(\d+)\x04slow", silent.recv(512)[12:]))
            out, err = jail.communicate("\n")
        finally:
            for name, text in before.items():
                replace(name, text)
    assert out == HELLO and "allow private" in err


@pytest.mark.gates("seccomp")
def test_plain_http_goes_through_the_keeper_and_the_proxy_whole(user, proxy):
    script = user.python("""
        import socket, time
        with socket.create_connection(("allowed.test", 80)) as server:
            server.sendall(b"POST / HTTP/1.1\\r\\nHost: allowed.test\\r\\n"
                           b"Content-Length: 4\\r\\n\\r\\n")
            time.sleep(0.2)
            server.sendall(b"body")
            print(server.makefile().read().split("\\n\\n")[1], end="")
    """)
    assert ok(user.jailed(script, *ALLOW, "--set", "http.DELETE allowed.test=deny")) == HELLO
    assert proxy.requests() == ["POST http://allowed.test/ HTTP/1.1"]


def test_what_is_not_web_traffic_goes_direct_as_it_would_outside(user, proxy):
    script = f"""exec 3<>/dev/tcp/allowed.test/{BANNER_PORT} 4<>/dev/tcp/allowed.test/{ECHO_PORT}
                 echo SSH-2.0-x >&4; head -1 <&3; head -1 <&4"""
    assert ok(user.jailed(script, *ALLOW)) == "220 ready\nSSH-2.0-x\n"
    assert proxy.requests() == []


@pytest.mark.gates("seccomp")
def test_a_peer_that_vanishes_would_be_noticed_with_a_proxy_and_without(user, proxy):
    def keep_alive_is_on(peer):
        listed = subprocess.check_output(["ss", "-Htno", "state", "established", "dst", peer])
        return b"timer:(keepalive," in listed

    jail = user.start_jailed(f"""
        exec 3<>/dev/tcp/allowed.test/443 4<>/dev/tcp/allowed.test/{ECHO_PORT}; read
    """, *ALLOW, stdin=subprocess.PIPE)
    wait_for(lambda: keep_alive_is_on(f"{PRIVATE}:{proxy.port}"))
    wait_for(lambda: keep_alive_is_on(f":{ECHO_PORT}"))
    assert jail.communicate("\n") == ("", "")


def test_the_password_stays_out_of_the_jail_the_log_and_the_summary(user, proxy):
    script = f"""env; cat /proc/*/environ; agentjail explain --json; curl -si allowed.test:81;
                 curl -si -X TRACE -H 'Max-Forwards: 0' allowed.test
                 curl -si {PRIVATE}:{proxy.port}"""
    result = user.jailed(script, *ALLOW)
    everything = result.stdout + result.stderr + str(user.audit())
    assert "HTTP/1.1 500 Error" in result.stdout
    assert "hunter" not in everything
    assert base64.b64encode(b"tester:hunter-2").decode() not in everything


def test_nothing_after_the_first_request_reaches_the_proxy(user, proxy):
    result = user.jailed(user.python("""
        import socket, time
        client = socket.create_connection(("allowed.test", 80))
        for part in (b"GET / HT", b"TP/1.1\\r\\nHost: allowed.test\\r\\n",
                     b"\\r\\nGET http://denied.test/ HTTP/1.1\\r\\nHost: denied.test\\r\\n\\r\\n"):
            client.sendall(part); time.sleep(0.05)
        assert client.recv(999).startswith(b"HTTP/1.1 200")
    """), *ALLOW)
    assert result.returncode == 0, result
    assert proxy.requests() == ["GET http://allowed.test/ HTTP/1.1"]


@pytest.mark.parametrize("options", [
    "-H 'Host: other.test' allowed.test",
    "--connect-to other.test:443:allowed.test:443 https://other.test",
])
def test_the_server_name_is_checked_through_a_proxy_too(user, proxy, options):
    result = user.jailed(f"{GET} {options}", *ALLOW, "--allow", "other.test")
    assert result.returncode != 0 and "asked the server for 'other.test'" in result.stderr


@pytest.mark.parametrize("change, words", [
    (("hunter%2D2", "wrong"), "it answered 40"),
    (("tester:hunter%2D2@", ""), "it answered 407, and wants a right USER:PASSWORD@"),
    (("http://", "socks5://"), "only an http:// proxy"),
    (("intranet", "missing"), "Name or service not known"),
    ((":31", ":41"), "Connection refused"),
])
def test_a_proxy_that_fails_is_named_and_never_bypassed(user, proxy, change, words):
    result = user.jailed(f"{GET} https://allowed.test", *ALLOW,
                         env={"HTTPS_PROXY": proxy.url.replace(*change)})
    assert result.returncode != 0 and "hunter" not in result.stderr
    assert f"allowed.test:443 was not reached: the proxy in HTTPS_PROXY: {words}" in result.stderr


@pytest.mark.gates("seccomp")
@pytest.mark.parametrize("variable, client", [
    ("CURL_CA_BUNDLE", f"{GET} https://allowed.test"),
    ("SSL_CERT_FILE",
     "python3 -c 'import urllib.request as r; r.urlopen(\"https://allowed.test\")'"),
])
def test_the_users_ca_settings_come_along(user, internet, variable, client):
    copy = user.write(user.home / "company/ca.pem", internet.ca.read_text())
    run("chmod", "600", copy)
    assert user.jailed(client, *ALLOW).returncode != 0
    ok(user.jailed(client, *ALLOW, env={variable: copy}))


def test_the_keeper_goes_through_the_proxy_too(user, proxy, internet):
    env = {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": internet.ca, "TOKEN": "dummy"}
    result = user.jailed(f"{GET} -v https://allowed.test", *ALLOW,
                         "--set", "secrets.TOKEN=allowed.test", env=env)
    assert ok(result) == HELLO and "O=agentjail" in result.stderr
    assert [line.split()[:2] for line in proxy.requests()] == [["CONNECT", "allowed.test:443"]]
