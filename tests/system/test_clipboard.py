"""Pasting into the jail, from a real X server. test_gnome.py does so from Wayland."""

import contextlib
import json
import os
import random
import signal
import time

import pytest

from rig.clipboard import CTRL_V, PNG, Clipboard
from rig.desktop import Desktop
from rig.laptop import wait_for
from rig.live import LiveJail
from rig.started import start
from rig.terminal import script
from rig.user import assert_refused, ok, pids_named
from rig.waiting import await_idle

ALLOW, ASK, DENY = (("--set", f"services.clipboard={word}") for word in ("allow", "ask", "deny"))
TEXT = "xclip -selection clipboard -o"
KEY_SECONDS = 5
# Pastes after each key but q.
PASTES = """
    stty raw -echo
    while printf 'ready\\r\\n'; [ "$(head -c 1)" != q ]; do
        printf '<%s>' "$(wl-paste 2>&1)"
    done
"""
# Stands for a password manager. xclip cannot offer two types.
MANAGER = """
    import tkinter
    window = tkinter.Tk()
    window.clipboard_clear()
    window.clipboard_append("hunter2", type="UTF8_STRING")
    window.clipboard_append("secret", type="x-kde-passwordManagerHint")
    window.mainloop()
"""


@pytest.fixture
def clipboard(user):
    board = Clipboard(user)
    board.copy("copied")
    return board


def press(terminal, key):
    terminal.expect("ready")
    terminal.type(key)
    return terminal.expect("(?s)<.*?>").partition("<")[2][:-1]


def outlast_the_key():
    end = time.monotonic() + KEY_SECONDS
    wait_for(lambda: time.monotonic() > end)


def pastes(user):
    return [(line["verdict"], line.get("answered_by")) for line in user.audit("service")]


def test_each_program_pastes_text_as_the_real_one_does(user, clipboard):
    clipboard.copy("grüße\n\nzwei")
    commands = (TEXT, "xclip -o -sel c", "xclip -selection clipboard -t text/plain -out",
                "xsel --clipboard --output", "xsel -ob", "xsel -b", "wl-paste -n",
                "wl-paste --no-newline --type=text")
    assert ok(user.free(TEXT)) == "grüße\n\nzwei"
    assert ok(user.jailed(" && ".join(commands), *ALLOW)) == "grüße\n\nzwei" * len(commands)
    assert ok(user.jailed("wl-paste && wl-paste -l", *ALLOW)) == "grüße\n\nzwei\nUTF8_STRING\n"
    assert [line["reason"] for line in user.audit("service")] == ["UTF8_STRING",
                                                                  "the list of types"]
    assert "grüße" not in ok(user.agentjail("log", "--json"))


def test_a_large_image_arrives_whole_and_is_no_text(user, clipboard):
    image = PNG + random.Random(1).randbytes(5 << 20)
    clipboard.copy(image, "image/png")
    result = user.jailed(f"{TEXT} -t TARGETS && {TEXT} -t image/png >a && wl-paste -t image >b && "
                         f"wl-paste >c && ! {TEXT} && ! wl-paste -t image/jpeg", *ALLOW)
    assert ok(result) == "image/png\n" and result.stderr.count("nothing of that type") == 2
    assert all((user.project / name).read_bytes() == image for name in "abc")


@pytest.mark.parametrize("flags", [(), DENY, ASK])
def test_without_a_yes_nothing_is_pasted(user, clipboard, flags):
    result = user.assert_walled(TEXT, *flags)
    assert result.stdout == "" and "clipboard = allow" in result.stderr
    assert [verdict for verdict, _ in pastes(user)] == ["deny"]
    user.assert_walled(f"{TEXT} -t TARGETS", *flags)


def test_the_jail_gets_neither_the_display_nor_a_way_to_copy(user, clipboard):
    user.assert_walled(f"/usr/bin/{TEXT}", *ALLOW, "--env", "DISPLAY")
    for command in ("echo planted | xclip -selection clipboard", "echo planted | xsel -b",
                    "xclip -o", "wl-paste -p", "wl-paste --watch sh"):
        assert_refused(user.jailed(command, *ALLOW), "only pastes from the clipboard", status=1)
    assert_refused(user.jailed("wl-paste -t -p", *ALLOW), "the type -p", status=1)
    assert ok(user.free(TEXT)) == "copied"


def test_a_display_in_the_jail_keeps_its_own_clipboard(user, clipboard):
    assert ok(user.jailed(f"""
        exec 3< <(Xvfb -displayfd 1 -noreset -nolisten unix 2>/dev/null)
        read -r number <&3
        export DISPLAY=:$number
        printf own | xclip -selection clipboard &>/dev/null
        until {TEXT}; do sleep 0.05; done
    """, *ALLOW)) == "own"
    assert pastes(user) == []


@pytest.mark.parametrize("way", ["run", "exec", "attach"])
def test_the_paste_key_is_a_yes_once(user, clipboard, terminal, way):
    command = script(user, PASTES)
    if way == "run":
        terminal.enter(f"agentjail -p agent -- {command}")
    else:
        start(user, command if way == "attach" else "sleep infinity", *ASK,
              "--set", "jail.ask=auto")
        terminal.enter("agentjail attach" if way == "attach" else f"agentjail exec -- {command}")

    assert "nothing was pasted" in press(terminal, "v")
    assert press(terminal, CTRL_V) == "copied"
    assert "nothing was pasted" in press(terminal, "v")
    assert press(terminal, CTRL_V) == "copied"
    assert set(pastes(user)) == {("deny", "nobody"), ("allow", "key")}
    ok(user.agentjail("stop"))
    assert not list(user.base.rglob("*.paste"))


def test_the_paste_key_counts_briefly_and_only_for_its_jail(user, clipboard, terminal):
    other = LiveJail(user, *ASK)
    terminal.enter(f"agentjail {' '.join(ASK)} -- " + script(
        user, PASTES.replace("while", "echo waiting; head -c 1; echo taken; while")))
    terminal.expect("waiting")
    terminal.type(CTRL_V)
    terminal.expect("taken")
    assert other.run("wl-paste")[0] == 1
    outlast_the_key()
    assert "nothing was pasted" in press(terminal, "v")
    assert press(terminal, CTRL_V) == "copied"


def test_a_jail_cannot_keep_the_paste_key_waiting_in_the_terminal(user, clipboard, terminal):
    os.mkfifo(count := user.project / "count")
    terminal.enter(f"agentjail {' '.join(ASK)} -- " + script(user, """
        stty raw -echo; echo waiting
        head -c "$(cat count)" >/dev/null; echo "<$(wl-paste 2>&1)>"
    """ + PASTES))
    terminal.expect("waiting")
    # A jail can fill the buffers by itself, with the replies to its queries.
    os.set_blocking(terminal.master, False)
    typed = 0
    with contextlib.suppress(BlockingIOError):
        while True:
            typed += os.write(terminal.master, CTRL_V.encode() * 1000)
            await_idle()
    outlast_the_key()
    count.write_text(str(typed))
    assert "nothing was pasted" in terminal.expect("<.*>")
    outlast_the_key()
    assert press(terminal, CTRL_V) == "copied"


def test_a_jail_cannot_put_off_a_paste_by_suspending_itself(user, clipboard, terminal):
    user.write(user.outside / "xclip", f"""\
        #!/bin/bash
        if mkdir {user.project}/begun; then
            until grep -q stopped /proc/$PPID/status; do sleep 0.05; done
        fi
        exec /usr/bin/xclip "$@"
    """, 0o755)
    terminal.run(f"PATH={user.outside}:$PATH")
    terminal.enter(f"agentjail {' '.join(ASK)} -- " + script(user, """
        stty raw -echo; echo ready; head -c 1
        echo "<$(wl-paste 2>&1)>" &
        until [ -e begun ]; do sleep 0.05; done
        kill -TSTP $$; wait
    """))
    terminal.expect("ready")
    terminal.type(CTRL_V)
    terminal.expect("Stopped")
    outlast_the_key()
    clipboard.copy("later")
    terminal.enter("fg")
    assert "press it again" in terminal.expect("<.*>")


@pytest.mark.parametrize("flags", [DENY, (*ASK, "--no-ask")])
def test_the_paste_key_does_not_beat_a_rule(user, clipboard, terminal, flags):
    terminal.enter(f"agentjail {' '.join(flags)} -- {script(user, PASTES)}")
    assert "nothing was pasted" in press(terminal, CTRL_V)


def test_a_ctrl_v_that_is_not_typed_is_no_yes(user, clipboard, terminal):
    assert user.jailed("head -c 1; wl-paste", *ASK, input=CTRL_V).returncode == 1
    # A terminal may quote a query in its reply.
    shown = terminal.run(f"agentjail {' '.join(ASK)} -- "
                         + script(user, r"printf '\33]21;a\26b\a'; wl-paste"))
    assert "\33]21;ab\a" in shown and "nothing was pasted" in shown


def test_the_paste_key_beats_a_no_for_the_run_but_not_one_for_always(user, clipboard, terminal):
    for answer, is_pasted in (((), True), (("--always",), False)):
        terminal.enter(f"agentjail {' '.join(ASK)} --set jail.ask=wait -- {script(user, PASTES)}")
        terminal.expect("ready")
        terminal.type("v")
        [question] = wait_for(user.pending)
        ok(user.agentjail("deny", *answer, question["id"]))
        assert (press(terminal, CTRL_V) == "copied") == is_pasted
        terminal.expect("ready")
        terminal.type("q")
        terminal.expect("outer> ")


def test_a_password_is_never_pasted(user, clipboard, terminal):
    user.start("bash", "-c", user.python(MANAGER))
    wait_for(lambda: "x-kde-passwordManagerHint" in clipboard.types())
    assert "marked it as secret" in user.assert_walled(TEXT, *ALLOW).stderr
    assert ok(user.free(TEXT)) == "hunter2"
    terminal.enter(f"agentjail {' '.join(ASK)} -- {script(user, PASTES)}")
    assert "marked it as secret" in press(terminal, CTRL_V)
    assert pastes(user) == [("deny", "key")]


def test_a_password_that_is_copied_during_a_paste_is_not_pasted(user, clipboard):
    user.write(user.outside / "xclip", f"""\
        #!/bin/bash
        if [[ $* != *TARGETS ]]; then
            setsid {user.python(MANAGER)} &>/dev/null &
            until /usr/bin/{TEXT} -t TARGETS | grep -q Hint; do sleep 0.05; done
        fi
        /usr/bin/xclip "$@" | tee -a {user.outside}/read
    """, 0o755)
    result = user.jailed(TEXT, *ALLOW, env={"PATH": f"{user.outside}:{user.env['PATH']}"})
    assert result.stdout == "" and "marked it as secret" in result.stderr
    assert "hunter2" in (user.outside / "read").read_text()


def test_without_the_key_the_user_is_asked(user, clipboard):
    desktop = Desktop(user).start_server()
    jail = LiveJail(user, *ASK)
    jail.send(TEXT)
    desktop.press("Allow (this run)")
    assert jail.result() == jail.run(TEXT) == (0, "copied")
    [shown] = desktop.notifications()
    assert "Paste from the clipboard?" in shown and "reading your clipboard at any time" in shown
    assert pastes(user) == [("allow", "desktop")]


def test_grant_revoke_why_and_explain(user, clipboard):
    jail = LiveJail(user)
    assert jail.run(TEXT)[0] == jail.run("agentjail why paste")[0] == 1
    ok(jail.grant(*ALLOW))
    assert jail.run(TEXT) == (0, "copied") and jail.run("agentjail why paste")[0] == 0
    ok(jail.revoke(*ALLOW))
    assert jail.run(TEXT)[0] == jail.run("agentjail why paste")[0] == 1
    jail.finish()

    why = user.agentjail("why", "-p", "claude-code", "--json", "paste")
    assert why.returncode == 2 and "paste key" in json.loads(why.stdout)["reason"]
    assert "clipboard" in ok(user.agentjail("explain", "-p", "agent"))
    assert_refused(user.agentjail("--set", "services.clipboard x=allow", "--", "true"),
                   "browser, clipboard or ssh-agent")


def test_size_and_time_are_bounded(user, clipboard):
    jail = LiveJail(user, *ALLOW)
    clipboard.copy(bytes((64 << 20) + 2), "image/png")
    status, said = jail.run("wl-paste")
    assert status == 1 and "more than 64 MiB" in said

    clipboard.copy("copied")
    clipboard.owner.send_signal(signal.SIGSTOP)
    jail.send("wl-paste & agentjail why paste >/dev/null; touch answered; wait $!")
    wait_for((user.project / "answered").exists)
    status, said = jail.result()
    assert status == 1 and "no answer in 10 seconds" in said
    wait_for(lambda: pids_named("xclip") == [clipboard.owner.pid])


def test_what_is_missing_is_named(user):
    assert "without a display" in user.jailed("wl-paste", *ALLOW).stderr
    assert "clipboard" not in user.agentjail("doctor").stdout

    # A program that a jail could have written does not count.
    user.write(user.project / "xclip", "#!/bin/sh\necho UTF8_STRING\n", 0o755)
    for name in ("bash", "true"):
        user.link(user.outside / name, f"/usr/bin/{name}")
    path = os.pathsep.join(map(str, (user.prefix / "bin", user.outside)))
    for display, package in (("DISPLAY", "xclip"), ("WAYLAND_DISPLAY", "wl-clipboard")):
        env = {display: "none", "PATH": path}
        assert f"install the package {package}" in user.agentjail("doctor", env=env).stdout
        env["PATH"] += f":{user.project}"
        result = user.agentjail(*ASK, "--", "/bin/bash", "-c", "wl-paste", env=env)
        assert result.returncode == 1 and f"install the package {package}" in result.stderr
