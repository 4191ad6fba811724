"""Secrets for gateways that are plain HTTP, on localhost or at an address."""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from rig.internet import MIRROR, PRIVATE
from rig.user import assert_refused, ok

REAL = "sk-dummyRealValue"
SEND = 'curl -sS -g -m 60 -H "X-Api-Key: $TOKEN"'
once = pytest.mark.gates("seccomp")


def gateway(url):
    return ("--allow", url, "--set", f"secrets.TOKEN={url}")


@pytest.fixture
def keys(user, internet):
    """Returns the keys that have reached a server on localhost or one in the network."""
    log = user.write(user.base / "mirror.jsonl")
    user.env.update(TOKEN=REAL, SSL_CERT_FILE=str(internet.ca))
    mirror = (sys.executable, Path(__file__).parent / "rig/mirror.py", log)
    identity = (internet.directory / "server.pem", internet.directory / "server.key")
    with contextlib.ExitStack() as stack:
        for command in ((*mirror, "127.0.0.1", *identity),
                        internet.inside(*mirror, MIRROR, *identity)):
            server = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(server.kill)
            assert server.stdout.readline() == b"ready\n"
        yield lambda: [json.loads(line)["headers"]["x-api-key"]
                       for line in log.read_text().splitlines()]


def assert_each_gateway_gets_the_key(user, keys, *flags):
    urls = ["http://localhost", "http://kept.test", f"http://{MIRROR}", "https://127.0.0.1",
            f"https://{MIRROR}"]
    allowed = [word for url in urls for word in ("--allow", url)]
    shown = ok(user.jailed(f"{SEND} {' '.join(urls)} && echo $TOKEN", *allowed, *flags,
                           "--set", f"secrets.TOKEN={','.join(urls)}"))
    assert shown.startswith("{}" * len(urls)) and shown.endswith("agentjailplaceholder\n")
    assert keys() == [REAL] * len(urls)


def test_the_gateway_gets_the_key_and_the_jail_does_not(user, keys):
    assert_each_gateway_gets_the_key(user, keys)


@once
@pytest.mark.parametrize("mode", ["jail.gate=proxy", "jail.namespaces=off"])
def test_the_weaker_modes_reach_gateways_too(user, keys, mode):
    user.expected_gate = None
    assert_each_gateway_gets_the_key(user, keys, "--set", mode)


@once
def test_localhost_has_three_spellings(user, keys):
    urls = [f"{scheme}://{host}" for scheme in ("http", "https")
            for host in ("localhost", "127.0.0.1", "[::1]")]
    ok(user.jailed(f"{SEND} -f --fail-early {' '.join(urls)}", "--allow", "localhost",
                   "--set", "secrets.TOKEN=http://[::1], https://127.0.0.1"))
    assert keys() == [REAL] * 6


@once
@pytest.mark.parametrize("named, dialled", [
    ("localhost:80", "localhost"),
    (MIRROR, MIRROR),
    (f"http://{MIRROR}:8080", MIRROR),
    (f"http://{MIRROR}", "kept.test"),
    ("http://kept.test", MIRROR),
    ("http://a.localhost", "a.localhost"),
])
def test_clear_text_goes_only_to_the_host_and_port_named_with_http(user, keys, named, dialled):
    flags = ("--allow", "localhost", "--allow", MIRROR, "--allow", "kept.test",
             "--set", f"secrets.OTHER=http://{dialled}", "--set", f"secrets.TOKEN={named}")
    ok(user.jailed(f"{SEND} http://{dialled}", *flags, env={"OTHER": "other"}))
    assert [key == REAL for key in keys()] == [named == f"http://{dialled}"]


@once
def test_another_site_on_the_gateways_port_gets_nothing(user, keys):
    script = f"{SEND} -H 'Host: other.localhost' http://localhost"
    assert "must name localhost" in ok(user.jailed(script, *gateway("http://localhost")))
    assert keys() == []
    assert ok(user.free(script)) == "{}"


@once
def test_a_certificate_must_have_the_name_that_was_written(user, keys):
    shown = ok(user.jailed(f"{SEND} https://localhost", *gateway("https://localhost")))
    assert "not trusted" in shown and keys() == []


@once
def test_a_secret_in_clear_text_goes_past_the_proxy(user, keys):
    script = f"{SEND} http://kept.test"
    env = {"http_proxy": f"http://{PRIVATE}:1"}
    assert ok(user.jailed(script, *gateway("http://kept.test"), env=env)) == "{}"
    assert keys() == [REAL]
    assert "the proxy in" in user.jailed(script, "--allow", "kept.test", env=env).stderr


def test_a_jail_that_listens_in_the_gateways_place_gets_no_key(user):
    script = user.python("""
        import os, socket
        server = socket.create_server(("127.0.0.1", 4000))
        client = socket.create_connection(("127.0.0.1", 4000))
        client.sendall(f"GET / HTTP/1.1\\r\\nHost: localhost:4000\\r\\n"
                       f"Authorization: Bearer {os.environ['TOKEN']}\\r\\n\\r\\n".encode())
        print(server.accept()[0].recv(4096))
    """)
    heard = ok(user.jailed(script, *gateway("http://localhost:4000"), env={"TOKEN": REAL}))
    assert "Bearer" in heard and REAL not in heard
    assert REAL in ok(user.free(script, env={"TOKEN": REAL}))


def test_the_gateways_port_cannot_be_published(user):
    def run(ports):
        return user.jailed("true", *gateway("http://localhost:4000"), "--publish", ports,
                           env={"TOKEN": REAL})

    assert_refused(run("4000:5000"), "leads into the jail", "another port")
    ok(run("4001:5000"))


def test_a_project_may_name_an_address_but_not_clear_text(user):
    user.write(user.project / ".agentjail.ini", "[secrets]\nTOKEN = http://localhost:4000\n")
    assert_refused(user.agentjail("trust", "--yes"), ".agentjail.ini:2", "without TLS")
    user.write(user.project / ".agentjail.ini", "[secrets]\nTOKEN = https://[2001:DB8::1]\n")
    assert "TOKEN to [2001:db8::1]:443" in ok(user.agentjail("trust", "--yes"))


@pytest.mark.parametrize("hosts", ["*", "http://*", "192.0.2.0/24"])
def test_a_secret_cannot_go_to_a_range(user, hosts):
    assert_refused(user.jailed("true", "--set", f"secrets.TOKEN={hosts}"), "one address")
