"""The escape codes that a jail can send to the user's terminal."""

import re

import pytest

from rig.laptop import wait_for
from rig.terminal import PROMPT, script
from rig.user import ok

READ, WRITE = "\x1b]52;c;?\a", "\x1b]52;c;amFpbA==\a"
HARMFUL = [READ, WRITE, '\x1bP@kitty-cmd{"cmd":"ls"}\x1b\\', "\x1b[21t", "\x1b_Gt=f;L2E=\x1b\\"]
HARMLESS = ["\x1b]0;title\a", "\x1b[1;31m", "\x1b]8;;https://a.test\x1b\\", "\x1b]11;?\a",
            "\x1bPq" + "~" * 100000 + "\x1b\\"]


def test_harmful_codes_are_dropped_and_the_rest_is_unchanged(user, terminal):
    output = "".join(bad + good for bad, good in zip(HARMFUL, HARMLESS))
    (user.project / "output").write_bytes(output.encode())
    assert terminal.run("cat output") == output
    assert terminal.run("agentjail -- cat output") == "".join(HARMLESS)


def test_a_code_is_judged_whole_when_it_is_split_across_writes(user, terminal):
    terminal.enter("agentjail -- " + script(user, r"""
        stty -echo; printf 'one\e]5'; read; printf '2;c;?\atwo\e]0;ti'; read; printf 'tle\a'
    """))
    assert terminal.expect("one") == "one"
    terminal.type("\r")
    assert terminal.expect("two") == "two"
    terminal.type("\r")
    assert terminal.expect(PROMPT) == "\x1b]0;title\a" + PROMPT


def test_a_write_to_the_clipboard_passes_after_a_key_but_not_after_a_reply(user, terminal):
    terminal.enter("agentjail -- " + script(user, f"""
        stty -echo -icanon; printf ready; while read -rd R; do printf '{READ}{WRITE}.'; done
    """))
    terminal.expect("ready")
    terminal.type("\x1b[I\x1b[?62;4c\x1b]11;rgb:0/0/0\x1b\\\x1b[<35;1;1M\x1b[3;1R")
    assert terminal.expect(r"\.") == "."

    def copies():  # Under load, the jail may answer too late for one key.
        terminal.type("R")
        return terminal.expect(r"\.") == WRITE + "."

    wait_for(copies)
    terminal.type("\x03")
    terminal.expect(PROMPT)


@pytest.mark.large
@pytest.mark.parametrize("prefix", ["", "agentjail --"], ids=["free", "jailed"])
def test_tmux_keeps_its_buffer_and_passes_only_harmless_codes_on(user, terminal, prefix):
    def tmux(*arguments):
        return ok(user.run("tmux", "-S", user.base / "tmux", "-f", "/dev/null", *arguments))

    # The cursor report comes last, so the script knows when it has all replies.
    command = script(user, rf"""
        stty -echo -icanon; printf '{READ}\e[6n'; read -rd R replies; echo "$replies" >replies
        printf '{WRITE}\e]2;new title\a'
        until [ -e seen ]; do
            printf '\ePtmux;\e\e]1337;StealFocus\a\e\\\ePtmux;\e\e]9;finished\a\e\\'; sleep 0.1
        done
    """)
    tmux("new-session", "-d", "bash --norc")
    tmux("set", "-g", "set-clipboard", "on", ";", "set", "-g", "allow-passthrough", "on")
    tmux("set-buffer", "private")
    terminal.enter(f"TERM=xterm tmux -S {user.base}/tmux attach")
    wait_for(lambda: tmux("list-clients"))
    tmux("send-keys", f"{prefix} {command}", "Enter")

    # tmux passes nothing on while it redraws, so the script repeats itself.
    notice, control = re.escape("\x1b]9;finished\a"), re.escape("\x1b]1337;StealFocus\a")
    seen = terminal.expect(notice if prefix else f"(?s){control}.*{notice}")
    user.write(user.project / "seen")
    is_free = not prefix
    assert ("StealFocus" in seen) == is_free
    assert ("cHJpdmF0ZQ==" in (user.project / "replies").read_text()) == is_free
    assert tmux("show-buffer") == ("jail" if is_free else "private")
    assert tmux("display", "-p", "#{pane_title}") == "new title\n"
    tmux("kill-server")
