"""`attach`: a terminal for a started jail's command."""

import contextlib
import os
import re
import signal

import pytest

from rig.laptop import wait_for
from rig.started import await_output, listed, output, start
from rig.terminal import PROMPT, Terminal
from rig.tmux import Tmux
from rig.user import assert_refused, children, ok
from test_claude_code import KEY, model, skip_onboarding  # noqa: F401

DETACH = "\x1c"
# Prints each read from its raw terminal, after it has sent its argument.
SHOWS_KEYS = r"""
    import os, sys, tty
    tty.setraw(0)
    print(sys.argv[1].encode().decode("unicode_escape"), end="ready\r\n")
    while True:
        print("got", os.read(0, 4096), end="\r\n")
"""
# It draws its frame only for a new size, and fills the record with other drawing.
CURSES = """
    import curses

    def main(screen):
        size = None
        screen.timeout(100)  # A read with no limit misses a SIGWINCH that comes just before it.
        while True:
            if size != (size := screen.getmaxyx()):
                screen.clear()
                screen.box()
                screen.addstr(1, 2, "size %d %d" % size)
            key = screen.getch()
            for count in range(12000 if key == curses.KEY_UP else 0):
                screen.addstr(2, 2, "ab"[count % 2] + "cd"[count % 2] + f"{count:05}" * 6)
                screen.refresh()
            if key == ord("q"):
                return

    curses.wrapper(main)
"""


def show_keys(user, codes=""):
    run = start(user, f"exec {user.python(SHOWS_KEYS)} '{codes}'")
    await_output(user, run, "ready")
    return run


def attach(terminal, shown="ready"):
    terminal.enter("agentjail attach; echo status $?")
    return terminal.expect(shown)


def test_it_shows_what_came_before_passes_keys_and_ends_as_the_command_does(user, terminal):
    run = start(user, "echo ready; read a; echo was $a; read b; date; exit $b",
                "--name", "job", "--set", "commands.date=deny")
    assert_refused(user.agentjail("attach"), "needs a terminal", "log --output")
    modes = terminal.modes()
    attach(terminal)
    terminal.type("one\r")
    terminal.expect("was one")
    terminal.type(DETACH)
    terminal.expect("agentjail attach job\r\nstatus 0\r\n" + PROMPT)
    assert terminal.modes() == modes and run in listed(user)

    attach(terminal, "ready\r\none\r\nwas one")
    terminal.type("8\r")
    terminal.expect(f"(?s)refused date.*status 8\r\n{PROMPT}")
    assert terminal.modes() == modes


def test_each_form_of_the_key_detaches_and_the_modes_come_and_go(user, terminal):
    run = show_keys(user, r"\x1b[>1u\x1b[?1049h\x1b[>5u\x1b[?1002;2004h\x1b[?25l\x1b[>4;2m"
                          r"\x1b[?1004h\x1b[?1004l")
    for key in (DETACH, "\x1b[92;5u", "\x1b[92;133:1u", "\x1b[1098::92;5u", "\x1b[27;5;92~"):
        shown = attach(terminal, r"\x1b\[>4;2m")
        assert re.fullmatch(r"(?s)\x1b\[>1u\x1b\[\?1049h.*ready.*\x1b\[>5u\x1b\[\?25l\x1b\[\?1002h"
                            r"\x1b\[\?2004h\x1b\[>4;2m", shown)
        terminal.type("\x1b[92;3u")
        terminal.expect(re.escape(r"got b'\x1b[92;3u'"))
        terminal.type(key)
        left = terminal.expect(PROMPT)
        assert "\x1b[?25h\x1b[?1002l\x1b[?2004l\x1b[>4;0m\x1b[<1u\x1b[?1049l\x1b[<1u" in left
    assert output(user, run).count("got") == 5


def test_a_query_is_answered_while_detached_and_never_asked_again(user, terminal):
    run = show_keys(user, r"\x1b]11;?\x07\x1b[?u\x1b[6n")
    await_output(user, run, r"got b'\x1b[1;1R'")
    assert "\x1b" not in attach(terminal)


def test_live_output_is_filtered_and_a_copy_needs_a_key(user, terminal):
    start(user, r"""
        copy() { printf '\e]52;c;%s\a\e]52;c;?\a\e[21t\e[6n%s\n' $1 $2; }
        echo ready; until [ -e go ]; do sleep 0.02; done; copy b25l first
        while read; do copy dHdv second; done
    """)
    attach(terminal)
    user.write(user.project / "go")
    assert terminal.expect("first") == "\r\n\x1b[6nfirst"

    def copies():
        terminal.type("\r")
        shown = terminal.expect("second")
        assert "?" not in shown and "21t" not in shown
        return "\x1b]52;c;dHdv\a" in shown

    wait_for(copies)


def test_two_terminals_share_the_command_and_the_latest_sets_the_size(user, terminal):
    start(user, "echo ready; while read; do stty size; done")

    def has_size(typist, size):
        typist.type("\r")
        return typist.expect(r"\d+ \d+\r\n").endswith(f"{size}\r\n")

    with contextlib.closing(Terminal(user)) as other:
        other.resize(30, 90)
        attach(terminal)
        attach(other)
        assert has_size(terminal, "30 90")
        other.expect("30 90")
        other.resize(40, 100)
        wait_for(lambda: has_size(other, "40 100"))
    wait_for(lambda: has_size(terminal, "24 200"))


def test_a_stopped_client_does_not_hold_the_command_up_and_catches_up(user, terminal):
    run = start(user, "echo ready; until [ -e go ]; do sleep 0.02; done; "
                      "yes $(seq 200) | head -c 6M; echo finished; read; echo heard; read")
    await_output(user, run, "ready")
    terminal.enter("exec agentjail attach")
    terminal.expect("ready")
    os.kill(terminal.shell.pid, signal.SIGSTOP)
    user.write(user.project / "go")
    await_output(user, run, "finished")

    os.kill(terminal.shell.pid, signal.SIGCONT)
    assert len(terminal.expect("finished")) < 2 ** 20
    terminal.type("\r")
    terminal.expect("heard")


def test_it_detaches_from_a_command_that_reads_no_keys(user, terminal):
    start(user, "stty raw -echo; echo ready; sleep infinity")
    attach(terminal)
    paste = memoryview(b"x" * 2 ** 20)
    while paste:
        paste = paste[os.write(terminal.master, paste):]
    terminal.type(DETACH)
    terminal.expect("status 0")


def test_ctrl_z_does_not_leave_the_command_stopped_and_ctrl_c_reaches_it(user, terminal):
    start(user, "trap 'echo continued' CONT; echo ready; while :; do read -t 0.1; done",
          preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    attach(terminal)
    terminal.type("\x1a")
    terminal.expect("continued")
    terminal.type("\x03")
    terminal.expect("status 130")


def test_a_signal_puts_the_terminal_right(user, terminal):
    show_keys(user, r"\x1b[?1000h")
    modes = terminal.modes()
    attach(terminal, r"\?1000h")
    [client] = children(terminal.shell.pid)
    os.kill(client, signal.SIGTERM)
    assert "\x1b[?1000l" in terminal.expect(PROMPT) and terminal.modes() == modes


def test_it_mentions_the_questions_that_wait(user, terminal):
    start(user, "echo ready; read; date; echo new >.envrc", "--set", "commands.date=ask")
    attach(terminal)
    terminal.type("\r")
    assert "date" not in terminal.expect("a question waits")
    [question] = user.pending()
    terminal.type(DETACH)
    terminal.expect(f"(?s)command date.*agentjail approve {question['id']}.*{PROMPT}")

    attach(terminal, f"(?s)agentjail approve {question['id']}.*ready")
    ok(user.agentjail("approve", question["id"]))
    last = re.search(r"approve (\S+)", terminal.expect(r"change \.envrc.* or "))[1]
    assert not terminal.is_raw()
    ok(user.agentjail("deny", last))
    terminal.expect("(?s)quarantine.*status 0")


def test_a_program_that_is_slow_to_notice_is_redrawn_too(user):
    run = start(user, "exec " + user.python("""
        import os, signal, time, tty
        tty.setraw(0)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
        columns = None
        for count in range(100):
            while columns == (columns := os.get_terminal_size().columns):
                signal.sigwait([signal.SIGWINCH])
                time.sleep(2.5 if count == 2 else 0)
            print("drawing", count, "is", columns, end=" wide\\r\\n")
    """))
    await_output(user, run, "drawing 0")
    screen = Tmux(user, "only", 70, 24)
    screen.enter("agentjail attach")
    screen.shows("drawing 1 is 70")
    screen.keys("C-\\")
    screen.shows("detached")
    screen.enter("agentjail attach")
    screen.shows("drawing 3 is 70")


@pytest.mark.parametrize("columns", [70, 61])
def test_a_curses_program_is_redrawn(user, columns):
    run = start(user, user.python(CURSES), env={"TERM": "tmux-256color"})
    await_output(user, run, "size")
    first = Tmux(user, "first", 70, 24)
    first.enter("clear; echo earlier; agentjail attach")
    first.shows("size 24 70")
    first.keys("Up")
    first.shows("11999")
    first.keys("C-\\")
    first.shows("(?s)^earlier$.*detached")
    assert output(user, run).rpartition("size")[2].count("\x1b") > 12000

    second = Tmux(user, "second", columns, 24)
    second.enter("agentjail attach; echo status $?")
    second.shows(rf"\A\S{{{columns}}}\n\S size 24 {columns} +\S$")
    second.keys("q")
    second.shows("^status 0")


@pytest.mark.large
@pytest.mark.gates("seccomp")
def test_claude_code_is_left_running_and_redrawn(user, model):  # noqa: F811
    skip_onboarding(user)
    model.serve()

    first = Tmux(user, "first", 100, 30, env=KEY)
    first.enter("agentjail start --name fix claude-code 'say something' && exit")
    await_output(user, wait_for(lambda: list(listed(user)))[0], "DONE")

    second = Tmux(user, "second", 100, 30)
    second.enter("stty -g >before; agentjail attach fix; stty -g | cmp - before && echo same modes")
    second.shows("(?s)say something.*DONE.*^─{100}\n❯.*\n─{100}$")
    second.keys("-l", "half a thought")
    second.shows("❯.half a thought")
    second.keys("C-\\")
    second.shows("detached.*\nsame modes")

    third = Tmux(user, "third", 70, 30)
    third.enter("agentjail attach; echo status $?")
    third.shows("(?s)DONE.*^─{70}\n❯.half a thought *\n─{70}$")
    third.keys("C-u")
    third.enter("/exit")
    third.shows("^status 0")
