"""Questions and pasting on a real GNOME Shell. It is slow to start, so each test does much."""

import pytest

from rig.clipboard import CTRL_V, PNG
from rig.gnome import Gnome
from rig.laptop import TIMEOUT, wait_for
from rig.live import LiveJail
from rig.terminal import script
from rig.user import ok, pids_named

pytestmark = [pytest.mark.large, pytest.mark.timeout(900)]
NEW_LINE = "\u2028"
CLIPBOARD_TYPES = ("global.display.get_selection()"
                   ".get_mimetypes(imports.gi.Meta.SelectionType.SELECTION_CLIPBOARD)")


@pytest.fixture
def gnome(user):
    with Gnome(user) as shell:
        yield shell


def ask(user, gnome, *programs):
    """Starts a jail that asks about these programs, one after the other, and prints each status."""
    rules = [word for name in programs for word in ("--set", f"commands.{name}=ask")]
    jail = LiveJail(user, "--set", "jail.ask-timeout=1h", *rules)
    for name in programs:
        jail.run(f"(/usr/bin/{name} &>/dev/null; echo $? >{name}) &")
        wait_for(lambda: f"Run {name}?" in gnome.titles())
    return jail


def status(user, name):
    path = user.project / name
    return int(wait_for(lambda: path.exists() and path.read_text()))


def test_each_question_is_answered_by_itself_and_only_by_a_button(user, gnome):
    jails = [ask(user, gnome, "date", "id"), ask(user, gnome, "uname", "pwd", "nproc")]
    assert gnome.await_banner() == "Run date?"
    gnome.evaluate("rig.watch_activation()")
    gnome.click("body")
    wait_for(lambda: gnome.evaluate("rig.was_activated"))
    assert len(gnome.titles()) == 5

    waiting = {"date", "id", "uname", "pwd", "nproc"}
    title = None
    for button, expected in (("Allow (this run)", 0), ("Deny", 126), ("close", 126),
                             ("Always (this project)", 0)):
        title = gnome.await_banner(unlike=title)
        name = title.removeprefix("Run ").removesuffix("?")
        gnome.click(button)
        assert status(user, name) == expected
        waiting.remove(name)
        # GNOME closed the others when the process that had shown this one was gone.
        wait_for(lambda: len(pids_named("agentjail-prompt")) <= len(waiting))
        wait_for(lambda: gnome.titles() == sorted(f"Run {each}?" for each in waiting))
        assert {question["subject"] for question in user.pending()} == waiting

    [question] = user.pending()
    ok(user.agentjail("approve", question["id"]))
    assert status(user, question["subject"]) == 0
    wait_for(lambda: gnome.titles() == [])
    for jail in jails:
        jail.finish()


def test_a_question_reads_well_and_ends_with_its_jail(user, gnome):
    def show(*arguments):
        jail = user.start("agentjail", "--set", "commands.true=ask", "--", "true", *arguments)
        gnome.await_banner()
        body = gnome.evaluate("rig.body()")
        jail.kill()
        jail.wait(TIMEOUT)
        wait_for(lambda: gnome.titles() == [] and not gnome.evaluate("rig.title()"))
        return body

    lines = show(f"<b>&{NEW_LINE}x")["text"].split(NEW_LINE)
    assert [line.partition(":")[0] for line in lines] == ["Project", "Grants", "In a terminal",
                                                          "Asked by"]
    assert r"<b>&\u2028x" in lines[-1]

    # GNOME shows six lines.
    long = show(*["some-argument"] * 12, "last")
    assert long["lines"] <= 6 and long["text"].endswith("last") and " · Asked by" in long["text"]


def test_the_paste_key_brings_an_image_from_wayland(user, gnome, terminal):
    gnome.evaluate("rig.press_shift()")
    user.write(user.outside / "image.png", PNG)
    user.start("bash", "-c", f"wl-copy --foreground -t image/png <{user.outside}/image.png")
    # Asking wl-paste would take the keyboard focus, without which GNOME ignores the copy.
    wait_for(lambda: "image/png" in gnome.evaluate(CLIPBOARD_TYPES))
    user.assert_walled("/usr/bin/wl-paste -l", "--env", "WAYLAND_DISPLAY")

    terminal.enter("agentjail -p agent -- " + script(user, """
        stty raw; echo ready; head -c 1
        xclip -selection clipboard -o -t TARGETS && wl-paste -t image/png >pasted; echo status $?
    """))
    terminal.expect("ready")
    terminal.type(CTRL_V)
    terminal.expect("image/png\nstatus 0")
    assert (user.project / "pasted").read_bytes() == PNG
