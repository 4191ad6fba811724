"""xdg-open and $BROWSER in the jail."""

import signal
import socket
import subprocess
import time

import pytest

from rig.desktop import Desktop
from rig.laptop import TIMEOUT, wait_for
from rig.user import ok
from rig.waiting import await_idle

ALLOW = ("--set", "services.browser=allow")
WAIT = ("--set", "jail.ask=wait")


@pytest.fixture
def opened(user):
    """What the host's xdg-open has been given."""
    log = user.write(user.outside / "opened")
    user.write(user.home / "bin/xdg-open", f'#!/bin/sh\necho "$@" | cat >>{log}\n', 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    return lambda: log.read_text().splitlines()


def test_a_login_opens_after_a_question_and_its_callback_arrives(user, opened):
    jail = user.start_jailed(user.python("""
        import socket, urllib.parse, webbrowser
        server = socket.create_server(("127.0.0.1", 1455))
        back = urllib.parse.quote("http://localhost:1455/auth", safe="")
        webbrowser.open(f"https://login.test/start?state=secret&redirect_uri={back}")
        print(server.accept()[0].recv(99).decode())
    """), *WAIT)
    [question] = wait_for(user.pending)
    subject = "browser login.test localhost:1455"
    assert (question["kind"], question["subject"]) == ("service", subject)
    assert question["detail"].startswith("port 1455 let in for 5 minutes, and https://login.test/")
    assert opened() == []
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("localhost", 1455))

    ok(user.agentjail("approve", "--always", question["id"]))
    assert wait_for(opened)[0].startswith("https://login.test/start?state=secret&")
    with socket.create_connection(("localhost", 1455)) as browser:
        browser.sendall(b"code=42")
        assert jail.communicate() == ("code=42\n", "")
    [line] = user.audit("service")
    assert (line["subject"], line["verdict"]) == (subject, "allow")
    assert "secret" not in str(user.audit())

    ok(user.jailed("xdg-open https://login.test/?to=http://localhost:1455"))
    assert user.jailed("xdg-open https://login.test/?to=http://localhost:5432").returncode == 4


def test_a_rule_for_a_site_opens_no_port_and_holds_in_any_spelling(user, opened):
    site = ("--set", "services.browser a.test=allow")
    ok(user.jailed("xdg-open HTTPS://A.test.:443/", *site))
    assert user.jailed("xdg-open 'https://a.test/#x=http://LOCALHOST:5432'", *site).returncode == 4
    for url in ("https://b.test./", "http://B.test:80", "https://b.test/?x=http://localhost:5432"):
        result = user.jailed(f"xdg-open '{url}'", *ALLOW, "--set", "services.browser b.test=deny")
        assert result.returncode == 4


def test_the_desktop_shows_the_link(user, opened):
    desktop = Desktop(user).start_server()
    jail = user.start_jailed("$BROWSER https://docs.test/page")
    desktop.await_prompt()
    assert "Open in browser docs.test?" in desktop.notifications()[0]
    assert "https://docs.test/page" in desktop.notifications()[0]
    desktop.press("Allow (this run)")
    assert jail.wait() == 0 and wait_for(opened) == ["https://docs.test/page"]


@pytest.mark.parametrize("url", [
    "file:///etc/passwd", "/etc/passwd", "vscode://open", "javascript:alert(1)", "--help",
    "https://good.test@evil.test/", "https://good.test\\@evil.test/", "https://a.test/ b",
    "https://a.test/\n", "https://%65vil.test/", "https:///a.test", "http://0x7f.1/",
])
def test_only_plain_http_and_https_are_opened(user, opened, url):
    script = 'xdg-open "$URL"; echo $?; xdg-open http://a.test'
    result = user.jailed(script, *ALLOW, "--env", f"URL={url}")
    assert ok(result) == "4\n" and "only a plain http or https URL" in result.stderr
    assert wait_for(opened) == ["http://a.test"]


@pytest.mark.parametrize("flags", [(), ("--set", "services.browser=deny", *WAIT)])
def test_a_refused_link_names_the_line_that_allows_it(user, opened, flags):
    result = user.jailed("xdg-open https://Docs.test:8443/a", *flags)
    assert result.stderr.count("under [services]: browser docs.test:8443 = allow") == 2
    assert (result.returncode, opened()) == (4, [])
    ok(user.jailed("xdg-open https://Docs.test:8443/a", *flags,
                   "--set", "services.browser docs.test:8443=allow"))


def test_the_host_runs_no_opener_or_tool_that_the_jail_could_write(user, opened):
    plant = f"""mkdir -p bin
                printf '#!/bin/sh\\ntouch {user.outside}/ran\\n' | tee bin/cat >bin/xdg-open
                chmod +x bin/*; $BROWSER http://a.test"""
    path = f"{user.project}/bin:bin:{user.env['PATH']}"
    ok(user.jailed(plant, *ALLOW, env={"PATH": path, "BROWSER": user.project / "bin/xdg-open"}))
    assert wait_for(opened) == ["http://a.test"] and not (user.outside / "ran").exists()


def test_the_hosts_opener_is_told_of_no_place_that_the_jail_can_write(user):
    seen = user.outside / "environment"
    user.write(user.home / "bin/xdg-open", f"#!/bin/sh\nenv >{seen}~; mv {seen}~ {seen}", 0o755)
    alias = user.link(user.home / "work", user.project)
    inside = {name: user.project / "x" for name in ("BROWSER", "PYTHONPATH", "XDG_DATA_DIRS")}
    path = f"{alias}/bin:{user.home}/bin:{user.env['PATH']}"

    ok(user.jailed("ln -s /usr/bin bin; $BROWSER http://a.test", *ALLOW,
                   env={**inside, "PATH": path, "DISPLAY": ":7"}))
    wait_for(seen.exists)
    assert "DISPLAY=:7" in seen.read_text()
    assert str(user.project) not in seen.read_text() and str(alias) not in seen.read_text()


def test_a_lingering_socket_sent_along_does_not_hold_the_supervisor(user, opened):
    jail = user.start_jailed(user.python("""
        import contextlib, socket, struct
        server = socket.create_server(("127.0.0.1", 0))
        stuck = socket.create_connection(server.getsockname())
        stuck.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True: stuck.send(bytes(65536))
        stuck.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 3600))
        asker = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        asker.connect("/.agentjail-browser")
        print("ready", flush=True); input()
        socket.send_fds(asker, [b"x".ljust(8192, b"\\0")], [stuck.fileno()]); stuck.close()
        print("sent", flush=True)
        assert asker.recv(8192).startswith(b"the link was not opened")
    """), stdin=subprocess.PIPE)
    jail.stdout.readline()
    jail.send_signal(signal.SIGSTOP)
    print(file=jail.stdin, flush=True)
    jail.stdout.readline()
    jail.send_signal(signal.SIGCONT)
    assert jail.wait(TIMEOUT) == 0


def test_a_callback_port_that_the_host_has_is_not_taken_over(user, opened):
    with socket.create_server(("127.0.0.1", 1456)):
        result = user.jailed("xdg-open http://127.0.0.1:1456/", *ALLOW)
        assert "port 1456 is taken" in result.stderr and opened() == []
        ok(user.jailed("xdg-open http://127.0.0.1:1456/", *ALLOW, "--allow", "localhost:1456"))


def test_a_flood_of_links_is_capped(user, opened):
    """The cap is a burst of 5, and then one link every 5 seconds."""
    start = time.monotonic()
    jail = user.start_jailed("for i in {1..30}; do xdg-open http://a.test; done", *ALLOW,
                             stdin=subprocess.DEVNULL)
    assert "too many links" in jail.communicate()[1]
    await_idle()
    assert 5 <= len(opened()) <= 5 + (time.monotonic() - start) / 5
