"""Questions as notifications, on a real server."""

import os
import signal

import pytest

from rig.desktop import Desktop
from rig.laptop import TIMEOUT, wait_for
from rig.user import ok, pids_named, processes
from rig.waiting import TIME_LIMITS, await_idle

pytestmark = pytest.mark.usefixtures("internet")
GET = "curl -sf allowed.test || echo refused"
HELLO = "hello from allowed.test\n"


@pytest.fixture
def desktop(user):
    return Desktop(user)


def answers(user):
    return {line.get("answered_by") for line in user.audit("connect")}


@pytest.mark.parametrize("label, output, next_run", [
    ("Allow (this run)", HELLO, "refused\n"),
    ("Always (this project)", HELLO, HELLO),
    ("Deny", "refused\n", "refused\n"),
])
def test_each_button_does_what_it_says(user, desktop, label, output, next_run):
    desktop.start_server()
    jail = user.start_jailed(f"{GET}; {GET}")
    desktop.press(label)
    assert jail.communicate(timeout=TIMEOUT)[0] == output * 2
    assert answers(user) == {"desktop"}
    wait_for(lambda: desktop.displayed() == 0)

    [shown] = desktop.notifications()
    for text in ("~/src/app", "Asked by: curl", "connections to allowed.test:80", "'agentjail'"):
        assert text in shown
    assert ok(user.jailed(GET, "--no-ask")) == next_run


@pytest.mark.parametrize("way", ["click", "click for its action", "close", "expire"])
def test_nothing_but_a_button_allows(user, desktop, way):
    desktop.start_server("do_action, close_current" if "action" in way else "close_current",
                         "[short]\ntimeout = 1\noverride_dbus_timeout = 1" * (way == "expire"))
    jail = user.start_jailed(GET, "--set", "jail.ask-timeout=1h")
    if "click" in way:
        desktop.click_body()
    elif way == "close":
        desktop.await_prompt()
    # With no default action, that click leaves the notification open.
    if way in ("close", "click for its action"):
        ok(user.run("dunstctl", "close"))

    assert jail.communicate(timeout=TIMEOUT)[0] == "refused\n"
    assert answers(user) <= {"nobody", "timeout"} and len(desktop.notifications()) == 1
    wait_for(lambda: desktop.displayed() == 0)


def test_a_prompt_that_times_out_is_a_no(user, desktop):
    desktop.start_server()
    for seconds in TIME_LIMITS:
        assert ok(user.jailed(GET, "--set", f"jail.ask-timeout={seconds}")) == "refused\n"
        await_idle()
        if desktop.notifications():
            break
    assert answers(user) <= {"nobody", "timeout"} and len(desktop.notifications()) == 1
    wait_for(lambda: desktop.displayed() == 0)


def test_a_crashed_prompt_is_a_no(user, desktop):
    desktop.start_server()
    jail = user.start_jailed(f"{GET}; curl -sf other.test", "--set", "jail.ask=wait", "--allow",
                             "other.test")
    desktop.await_prompt()
    os.kill(pids_named("agentjail-prompt")[0], signal.SIGKILL)
    out, err = jail.communicate(timeout=TIMEOUT)
    assert out == "refused\nhello from other.test\n" and "prompt crashed" in err


def test_a_prompt_does_not_outlive_its_server(user, desktop):
    desktop.start_server()
    jail = user.start_jailed(GET)
    desktop.await_prompt()
    desktop.server.kill()
    assert jail.communicate(timeout=TIMEOUT)[0] == "refused\n"


def test_an_answer_elsewhere_withdraws_the_notification(user, desktop):
    desktop.start_server()
    jail = user.start_jailed(f"{GET}; sleep infinity")
    desktop.await_prompt()
    [question] = user.pending()
    assert f"agentjail approve {question['id']}" in desktop.notifications()[0]

    ok(user.agentjail("approve", question["id"]))
    assert jail.stdout.readline() == HELLO
    wait_for(lambda: desktop.displayed() == 0 and not pids_named("agentjail-prompt"))


@pytest.mark.parametrize("server_hangs", [False, True])
def test_a_killed_jail_leaves_no_prompt(user, desktop, server_hangs):
    desktop.start_server()
    jail = user.start_jailed(GET)
    desktop.await_prompt()
    if server_hangs:
        desktop.server.send_signal(signal.SIGSTOP)
    jail.kill()
    # After 25 seconds, D-Bus's own time-out would end a prompt that hangs.
    wait_for(lambda: not any("agentjail" in name for name, _ in processes().values()), 20)
    desktop.server.send_signal(signal.SIGCONT)
    wait_for(lambda: desktop.displayed() == 0)
    assert user.pending() == []


def test_on_a_server_without_buttons_the_question_waits_for_a_terminal(user, desktop):
    desktop.start_server_without_buttons()
    jail = user.start_jailed(GET)
    [question] = wait_for(user.pending)
    await_idle()
    assert pids_named("agentjail-prompt")

    ok(user.agentjail("approve", question["id"]))
    assert jail.communicate(timeout=TIMEOUT) == (HELLO, "")


def test_a_bus_with_no_server_is_nobody(user, desktop):
    assert ok(user.jailed(GET, "--set", "jail.ask-timeout=1h", timeout=TIMEOUT)) == "refused\n"
    assert answers(user) == {"nobody"}


def test_markup_and_controls_are_shown_as_text(user, desktop):
    desktop.start_server()
    evil = "<b>x</b>&amp;\x1b[2J\u202e\nAllow"
    jail = user.start("agentjail", "--set", "commands.true=ask", "--", "true", evil)
    desktop.press("Deny")
    assert jail.wait(TIMEOUT) == 126
    assert r"&lt;b&gt;x&lt;/b&gt;&amp;amp;\x1b[2J\u202e\x0aAllow" in desktop.notifications()[0]


def test_the_jail_cannot_reach_the_bus(user, desktop):
    desktop.start_server()
    user.assert_walled("dunstctl count", "--env", "DBUS_SESSION_BUS_ADDRESS", "--env", "DISPLAY")
    user.assert_walled("xdotool getmouselocation", "--env", "DISPLAY")
