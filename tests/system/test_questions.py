"""Questions answered from a terminal, and remembered answers."""

import contextlib
import socket
import subprocess
import time
import uuid

import pytest

from rig.internet import ECHO_PORT, PRIVATE, WEB
from rig.laptop import TIMEOUT, wait_for
from rig.terminal import Terminal
from rig.user import assert_refused, ok
from rig.waiting import await_idle

pytestmark = pytest.mark.usefixtures("internet")
WAIT = ("--set", "jail.ask=wait")
GET = "curl -sf allowed.test || echo refused"
HELLO = "hello from allowed.test\n"


def question(user):
    [only] = wait_for(user.pending)
    return only


def answer(user, *command):
    ok(user.agentjail(*command, question(user)["id"]))


def answers_file(user):
    [path] = (user.home / ".local/share/agentjail/answers").glob("*.ini")
    return path


def remember(user, *command, script=GET):
    jail = user.start_jailed(script, *WAIT)
    answer(user, *command, "--always")
    return jail.communicate()


def test_a_question_holds_the_connection_and_a_yes_lasts_for_the_run(user):
    jail = user.start_jailed(f"echo $AGENTJAIL; {GET}; {GET}", *WAIT)
    asked = question(user)
    assert (asked["run"] + "\n", asked["kind"], asked["subject"], asked["program"]) == (
        jail.stdout.readline(), "connect", "allowed.test:80", "curl")
    assert asked["id"] in ok(user.agentjail("pending"))

    ok(user.agentjail("approve", asked["id"]))
    assert jail.communicate() == (HELLO * 2, "")
    assert user.audit("connect")[0]["answered_by"] == "cli"
    assert_refused(user.agentjail("approve", asked["id"]), "no open question")
    assert ok(user.jailed(GET)) == "refused\n"


def test_once_asks_again_and_a_no_does_not(user):
    jail = user.start_jailed(f"{GET}; {GET}; {GET}", *WAIT)
    answer(user, "approve", "--once")
    answer(user, "deny")
    out, err = jail.communicate(timeout=TIMEOUT)
    assert out == HELLO + "refused\n" * 2 and "--allow allowed.test:80" in err


def test_a_yes_grants_that_host_and_port_and_no_private_address(user):
    jail = user.start_jailed(f"{GET}; curl -sk https://allowed.test; curl -s intranet.test", *WAIT)
    for subject, verb in (("allowed.test:80", "approve"), ("allowed.test:443", "deny"),
                          ("intranet.test:80", "approve")):
        assert question(user)["subject"] == subject
        answer(user, verb)
    out, err = jail.communicate()
    assert out == HELLO and f"resolves to {PRIVATE}" in err


def test_no_answer_means_no(user):
    assert ok(user.jailed(GET, *WAIT, "--set", "jail.ask-timeout=0.2")) == "refused\n"
    assert user.audit("connect")[0]["answered_by"] == "timeout"
    assert ok(user.jailed(GET, "--set", "jail.ask-timeout=1h", timeout=TIMEOUT)) == "refused\n"


def test_no_resolver_sees_a_name_that_is_being_asked_about(user, internet):
    denied, allowed = (f"{uuid.uuid4().hex}.evil.test" for _ in range(2))
    jail = user.start_jailed(f"curl -s {denied}; curl -s {allowed}", *WAIT)
    answer(user, "deny")
    asked = question(user)
    assert allowed not in internet.resolver_log()

    ok(user.agentjail("approve", asked["id"]))
    jail.communicate()
    wait_for(lambda: allowed in internet.resolver_log())
    assert denied not in internet.resolver_log()


def test_fifty_connections_make_one_question_and_other_traffic_goes_on(user):
    jail = user.start_jailed(user.python(f"""
        import socket
        held = [socket.create_connection(("other.test", 80)) for _ in range(50)]
        free = socket.create_connection(("allowed.test", {ECHO_PORT}))
        free.send(b"\\0"); print(free.recv(1), flush=True)
        for server in held:
            server.send(b"GET / HTTP/1.0\\r\\n\\r\\n")
        print(sum(b"200 OK" in server.recv(99) for server in held))
    """), *WAIT, "--allow", f"allowed.test:{ECHO_PORT}")
    assert jail.stdout.readline() == "b'\\x00'\n"
    assert question(user)["id"].endswith("-1")
    answer(user, "approve")
    assert jail.communicate() == ("50\n", "")


def test_a_flood_of_hosts_is_capped_in_number_and_in_rate(user):
    """The cap is 8 open questions, and after a burst of 20, one more every 5 seconds."""
    start = time.monotonic()
    flood = user.python("""
        import socket
        for batch in range(5):
            held = [socket.socket() for _ in range(100)]
            for number, each in enumerate(held):
                each.connect_ex((f"h{batch}-{number}.test", 80))
            last = socket.create_connection(("allowed.test", 7)); last.send(b"\\0"); last.recv(1)
            print("sent", flush=True); input()
    """)
    jail = user.start_jailed(flood, *WAIT, "--allow", "allowed.test:7", stdin=subprocess.PIPE)
    asked = []
    for _ in range(5):
        assert jail.stdout.readline() == "sent\n"
        asked.append(len(user.pending()))
        for each in user.pending():
            ok(user.agentjail("deny", each["id"]))
        print(file=jail.stdin, flush=True)
    jail.communicate()
    assert asked[:2] == [8, 8] and 20 <= sum(asked) <= 20 + (time.monotonic() - start) / 5
    assert sum(line.get("answered_by") == "limit" for line in user.audit()) == 500 - sum(asked)


def test_a_port_of_the_hosts_loopback_and_an_address_can_be_asked_about(user):
    with socket.create_server(("127.0.0.1", 9999)):
        jail = user.start_jailed(f"curl -s {WEB}; curl -s localhost:9999", *WAIT,
                                 "--set", "network.localhost:9999=ask")
        assert question(user)["subject"] == f"{WEB}:80"
        answer(user, "approve")
        assert question(user)["subject"] == "localhost:9999"
        answer(user, "deny")
        assert "hello" in jail.communicate()[0]


@pytest.mark.parametrize("flags", [(), ("--read", "~", "--read", "/"), ("--write", "~/.local")])
@pytest.mark.parametrize("runtime", [None, "run"])
def test_nothing_in_a_jail_can_see_or_answer_a_question(user, flags, runtime):
    if runtime:
        user.env["XDG_RUNTIME_DIR"] = str(user.mkdir(user.home / ".local" / runtime))
    jail = user.start_jailed(GET, *WAIT)
    asked = question(user)
    flags = (*flags, "--env", "XDG_RUNTIME_DIR")

    user.assert_walled(f"agentjail pending | grep {asked['id']}", *flags)
    user.assert_walled("find ~ /run -name '*.question' -o -name '*.socket' | grep .", *flags)
    user.assert_walled(f"agentjail approve {asked['id']} || exit 1", *flags)
    assert jail.communicate()[0] == HELLO


def test_an_always_is_a_line_that_can_be_read_edited_and_removed(user):
    assert remember(user, "approve") == (HELLO, "")
    path = answers_file(user)
    assert path.read_text().endswith("\n[network]\nallowed.test:80 = allow\n")
    assert f"remembered, in place of an ask: {path}:5" in ok(user.agentjail("explain"))
    assert ok(user.jailed(GET)) == HELLO
    assert user.audit("connect")[0]["answered_by"] == "remembered"
    assert ok(user.jailed(GET, cwd=user.outside)) == "refused\n"

    def verdict(*flags):
        return user.agentjail("why", *flags, "connect", "allowed.test:80").returncode

    assert verdict("--set", "network.*=deny") == 1, "it replaces only an ask"
    user.write(path, path.read_text().replace("= allow", "= deny  # changed my mind"))
    assert (verdict(), verdict("--allow", "*")) == (1, 0)

    remember(user, "deny", script="curl -s other.test")
    assert path.read_text().endswith("= deny  # changed my mind\nother.test:80 = deny\n")
    path.unlink()
    assert verdict() == 2


@pytest.mark.parametrize("damage", [
    "[network]\nallowed.test:80 = allow\nother.test:80 = all", "\0\0\0",
    "[network]\nallowed.test:80 = allow\n[filesystem]\n~/Documents = read\n",
    "# agentjail answers, format 2\n[network]\nallowed.test:80 = allow\n",
])
def test_damaged_answers_are_reported_grant_nothing_and_are_not_overwritten(user, damage):
    remember(user, "approve")
    path = user.write(answers_file(user), damage)
    result = user.jailed(GET)
    assert ok(result) == "refused\n" and f"answers are ignored: {path}:" in result.stderr

    jail = user.start_jailed(GET, *WAIT)
    result = user.agentjail("approve", "--always", question(user)["id"])
    assert_refused(result, "this run only", path)
    assert jail.communicate()[0] == HELLO and path.read_text() == damage


def test_jails_that_remember_at_once_lose_nothing(user):
    hosts = [f"h{number}.test:80" for number in range(12)] + ["h0.test:80"]
    jails = [user.start_jailed(f"curl -s {host}", *WAIT) for host in hosts]
    wait_for(lambda: sum(len(each["askers"]) for each in user.pending()) == len(hosts))
    answering = [user.start("agentjail", ("approve", "deny")[number % 2], "--always", each["id"])
                 for number, each in enumerate(user.pending())]
    assert [process.wait() for process in answering] == [0] * len(set(hosts))
    for jail in jails:
        jail.communicate()

    lines = answers_file(user).read_text().split("[network]\n")[1].splitlines()
    assert sorted(line.split()[0] for line in lines) == sorted(set(hosts))


@pytest.fixture
def watch(user):
    with contextlib.closing(Terminal(user)) as terminal:
        terminal.enter("agentjail watch")
        terminal.expect("appear here")
        yield terminal


@pytest.mark.parametrize("key, output, next_run", [
    ("y", HELLO, 2), ("o", HELLO, 2), ("a", HELLO, 0), ("n", "refused\n", 2), ("d", "refused\n", 1),
])
def test_watch_answers_with_one_key(user, watch, key, output, next_run):
    jail = user.start_jailed(GET)
    shown = watch.expect(r"\[d\] deny always")
    assert all(text in shown for text in ("allowed.test:80", str(user.project), "curl"))
    watch.type(key)
    assert jail.communicate(timeout=TIMEOUT)[0] == output
    assert user.audit("connect")[0]["answered_by"] == "watch"
    assert user.agentjail("why", "connect", "allowed.test:80").returncode == next_run


def test_watch_withdraws_what_is_answered_elsewhere_and_ignores_stray_keys(user, watch):
    jail = user.start_jailed(f"{GET}; read; curl -s other.test || echo refused",
                             stdin=subprocess.PIPE)
    watch.expect("allowed.test:80")
    watch.type("\x1b[A")
    answer(user, "deny")
    watch.expect("answered elsewhere")
    watch.type("y")
    await_idle()
    print(file=jail.stdin, flush=True)
    watch.expect(r"other.test:80[\s\S]*deny always")
    watch.type("n")
    assert jail.communicate(timeout=TIMEOUT)[0] == "refused\n" * 2


def test_in_watch_a_key_pressed_twice_does_not_answer_the_next_question(user, watch):
    user.start_jailed("curl -s allowed.test & curl -s other.test; wait")
    wait_for(lambda: len(user.pending()) == 2)
    watch.expect("deny always")
    watch.type("a")
    watch.expect("from now on")
    watch.type("a")
    watch.expect("deny always")
    assert len(user.pending()) == 1


@pytest.mark.parametrize("key", ["q", "\x03"])
def test_when_watch_has_left_nobody_is_waited_for(user, watch, key):
    watch.type(key)
    watch.expect("outer> ")
    assert not watch.is_raw()
    assert ok(user.jailed(GET, timeout=TIMEOUT)) == "refused\n"
    assert_refused(user.agentjail("watch"), "needs a terminal", "pending")


def test_watch_and_pending_show_the_jails_text_as_text(user, watch):
    user.start("agentjail", "--set", "commands.true=ask", "--", "true", "\x1b[2J\u202e\n[y] x")
    assert r"true \x1b[2J\u202e\x0a[y] x" in watch.expect("deny always")
    for flags in ([], ["--json"]):
        assert ok(user.agentjail("pending", *flags)).replace("\n", "").isprintable()
