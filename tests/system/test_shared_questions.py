"""Jails of one repository that ask the same thing put one question, which names them all."""

import contextlib
import os
import signal

import pytest

from rig.desktop import Desktop
from rig.laptop import wait_for
from rig.live import LiveJail
from rig.terminal import Terminal
from rig.user import ok, processes

pytestmark = pytest.mark.usefixtures("internet")
one_gate = pytest.mark.gates("seccomp")
WAIT = ("--set", "jail.ask=wait")
PATIENT = ("--set", "jail.ask-timeout=1h")
NAMES = ("api", "web", "docs")
GET = "curl -sf allowed.test || echo refused"
HELLO = (0, "hello from allowed.test\n")
REFUSED = (0, "refused\n")


@pytest.fixture
def start(user):
    """Gives a function that starts a named jail in a worktree of its own."""
    user.init_repository()

    def start_one(name, *flags):
        ok(user.free(f"git worktree add -q ../in-{name}"))
        return LiveJail(user, "--name", name, *PATIENT, *flags,
                        cwd=user.project.with_name(f"in-{name}"))

    return start_one


def listed(user):
    return [[each.get("name") for each in question["askers"]] for question in user.pending()]


def ask(user, jail, line=GET):
    """Returns the id of the question once it names this jail."""
    jail.send(line)
    return wait_for(lambda: [each for each in user.pending() if each["run"] == jail.id])[0]["id"]


def await_shown(desktop, *names):
    """Waits until the only notification names these runs and no others."""
    def is_shown():
        last = "".join(desktop.notifications()[-1:])
        return [name for name in NAMES if f"~/src/in-{name} ({name})" in last] == list(names)

    wait_for(is_shown)
    wait_for(lambda: desktop.displayed() == 1 and is_shown())


def suspend(jail):
    os.kill(jail.process.pid, signal.SIGSTOP)
    wait_for(lambda: processes()[jail.process.pid][1] == "T")


@one_gate
@pytest.mark.parametrize("answer, first, second", [
    (["approve"], HELLO, HELLO), (["deny"], REFUSED, REFUSED), (["approve", "--once"], HELLO, None),
])
def test_three_jails_put_one_question_and_all_get_the_answer(user, start, answer, first, second):
    jails = [start(name, *WAIT) for name in NAMES]
    for jail in jails:
        jail.send(GET)
    wait_for(lambda: sum(map(len, listed(user))) == 3)
    [question] = user.pending()
    assert {(each["name"], each["run"], each["program"]) for each in question["askers"]} == {
        (name, jail.id, "curl") for name, jail in zip(NAMES, jails)}
    table = ok(user.agentjail("pending"))
    assert table.count("allowed.test:80") == 1 and all(f"in-{n} ({n})" in table for n in NAMES)

    ok(user.agentjail(*answer, question["id"]))
    assert [jail.result() for jail in jails] == [first] * 3 and user.pending() == []
    if second is None:
        ask(user, jails[0])
        assert listed(user) == [["api"]]
    else:
        assert [jail.run(GET) for jail in jails] == [second] * 3


@one_gate
def test_an_answer_does_not_cover_a_jail_that_asked_after_the_user_looked(user, start):
    early, late = start("api", *WAIT), start("web", *WAIT)
    seen = ask(user, early)
    ask(user, late)
    ok(user.agentjail("approve", seen))
    assert early.result() == HELLO and listed(user) == [["web"]]
    late.answer("deny")
    assert late.result() == REFUSED


@one_gate
@pytest.mark.parametrize("first, second", [
    (GET, "curl -s https://allowed.test"), ("git push", "git push"),
    ("agentjail request --allow a.test --reason one", "agentjail request --allow a.test"),
])
def test_what_differs_or_acts_on_its_own_worktree_is_asked_separately(user, start, first, second):
    for name, line in (("api", first), ("web", second)):
        ask(user, start(name, *WAIT, "--set", "commands.git push=ask"), line)
    assert listed(user) == [["api"], ["web"]]


@one_gate
def test_another_repository_is_asked_separately_and_gets_no_always(user, start):
    ours, theirs = start("api", *WAIT), LiveJail(user, *WAIT, *PATIENT, cwd=user.outside)
    seen = ask(user, ours)
    ask(user, theirs)
    assert listed(user) == [["api"], [None]]
    ok(user.agentjail("approve", "--always", seen))
    theirs.answer("approve", "--once")
    assert (ours.result(), theirs.result()) == (HELLO, HELLO)
    ask(user, theirs)


@pytest.mark.parametrize("mode", ["wait", "never"])
def test_an_always_reaches_a_running_sibling_that_asks_later(user, start, mode):
    first, later = start("api", *WAIT), start("web", "--set", f"jail.ask={mode}")
    ok(user.agentjail("approve", "--always", ask(user, first)))
    ok(user.agentjail("deny", "--always", ask(user, first, "curl -s other.test")))
    assert later.run(GET) == HELLO and later.run("curl -s other.test")[0] != 0
    assert '"answered_by":"remembered"' in ok(user.agentjail("log", "--json", "web"))

    ok(later.revoke("--allow", "allowed.test"))
    if mode == "wait":
        ask(user, later)
    else:
        assert later.run(GET) == REFUSED


@one_gate
def test_one_yes_to_a_request_grants_it_to_each_and_an_always_to_later_ones(user, start):
    jails = [start(name, *WAIT) for name in NAMES]
    strict = start("strict", *WAIT, "--set", "network.allowed.test=deny")
    request = "agentjail request --allow allowed.test"
    ask(user, jails[0], request)
    ok(user.agentjail("approve", "--always", ask(user, jails[1], request)))
    jails[2].send(request)
    assert [(jail.result()[0], jail.run(GET)) for jail in jails] == [(0, HELLO)] * 3
    ask(user, strict, request)


@one_gate
def test_the_answer_reaches_a_suspended_jail_and_does_not_wait_for_it(user, start):
    jails = [start(name, *WAIT) for name in NAMES]
    newest = [ask(user, jail) for jail in jails][-1]
    suspend(jails[0])
    jails[1].process.kill()
    wait_for(lambda: listed(user) == [["api", "docs"]])

    assert ok(user.agentjail("approve", newest)) == ""
    assert jails[2].result() == HELLO and user.pending() == []
    os.kill(jails[0].process.pid, signal.SIGCONT)
    assert jails[0].result() == HELLO


@one_gate
def test_watch_shows_the_question_again_when_a_jail_joins(user, start):
    with contextlib.closing(Terminal(user)) as watch:
        watch.enter("agentjail watch")
        watch.expect("appear here")
        jails = [start(name) for name in NAMES[:2]]
        jails[0].send(GET)
        assert "in-api (api)" in watch.expect("deny always")
        jails[1].send(GET)
        shown = watch.expect("deny always")
        assert all(text in shown for text in ("have changed", "in-api (api)", "in-web (web)"))
        watch.type("y")
        assert [jail.result() for jail in jails] == [HELLO] * 2


@one_gate
@pytest.mark.parametrize("way", ["press", "close"])
def test_one_notification_names_them_all(user, start, way):
    desktop = Desktop(user).start_server()
    jails = [start(name) for name in NAMES]
    # In turn, since a notification that is out of date could otherwise reach dunst last.
    for count, jail in enumerate(jails, 1):
        jail.send(GET)
        await_shown(desktop, *NAMES[:count])
    if way == "press":
        desktop.press("Allow (this run)")
    else:
        ok(user.run("dunstctl", "close"))
    assert [jail.result() for jail in jails] == [HELLO if way == "press" else REFUSED] * 3
    wait_for(lambda: desktop.displayed() == 0)
    for jail in jails:
        jail.finish()
    assert not list(user.home.glob("**/*.turn"))


@one_gate
@pytest.mark.parametrize("fate", ["stop", "kill", "suspend"])
def test_the_notification_outlasts_the_jails_that_showed_it(user, start, fate):
    desktop = Desktop(user).start_server()
    jails = [start(name) for name in NAMES]
    for count, jail in enumerate(jails, 1):
        jail.send(GET)
        await_shown(desktop, *NAMES[:count])
        if count == 2:
            continue

        before = len(desktop.notifications())
        if count == 1:
            suspend(jail)
        elif fate == "stop":
            ok(user.agentjail("stop", jail.id))
        elif fate == "kill":
            jail.process.kill()
        else:
            suspend(jail)

    wait_for(lambda: len(desktop.notifications()) > before)
    await_shown(desktop, *(NAMES if fate == "suspend" else NAMES[:2]))
    desktop.press("Allow (this run)")
    assert jails[1].result() == HELLO
    for jail in [jails[0]] + [jails[2]] * (fate == "suspend"):
        os.kill(jail.process.pid, signal.SIGCONT)
        assert jail.result() == HELLO
    wait_for(lambda: desktop.displayed() == 0)


@one_gate
def test_a_jail_waits_for_a_slow_asker_but_not_for_a_suspended_one(user, start):
    api = start("api", *WAIT)
    [runtime] = {path.parent for path in user.home.rglob("*") if path.is_socket()}
    holder = user.start("python3", "-uc", f"""if True:
        import fcntl, os, signal, time
        fcntl.lockf(os.open("{runtime}/askers", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX)
        print(os.listdir("{runtime}"))
        time.sleep(2.5)
        print(os.listdir("{runtime}"))
        os.kill(os.getpid(), signal.SIGSTOP)
    """)
    before = holder.stdout.readline()
    ask(user, api)
    assert processes()[holder.pid][1] == "T" and holder.stdout.readline() == before
