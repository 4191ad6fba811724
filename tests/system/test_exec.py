"""agentjail exec: more commands in a running jail."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from rig.laptop import wait_for
from rig.terminal import PROMPT, Terminal, script
from rig.user import assert_refused, children, ok, pids_named, processes
from rig.waiting import await_idle

CTRL_C, CTRL_Z = "\x03", "\x1a"
NO_NAMESPACES = "--set=jail.namespaces=off"
BACK_ENDS = pytest.mark.parametrize("flags", [(), (NO_NAMESPACES,)],
                                    ids=["namespaces", "landlock only"])


def start_jail(user, *flags, **options):
    """Its main command is cat, which ends when its input is closed."""
    jail = user.start_jailed("echo ready; exec cat", *flags, stdin=subprocess.PIPE, **options)
    assert jail.stdout.readline() == "ready\n"
    wait_for(lambda: states("cat") == ["S"])
    return jail


@pytest.fixture
def jail(user):
    return start_jail(user)


def execute(user, text, *flags, **options):
    return user.agentjail("exec", *flags, "--", "sh", "-c", text, **options)


def begin(user, text, *flags, **options):
    client = user.start("agentjail", "exec", *flags, "--", "sh", "-c", f"echo ready; {text}",
                        **options)
    assert client.stdout.readline() == "ready\n"
    return client


def states(name):
    return [state for found, state in processes().values() if found == name]


@BACK_ENDS
def test_the_command_is_in_the_same_jail_behind_the_same_walls(user, flags):
    key = user.write(user.home / ".ssh/id_ed25519", "dummy\n")
    start_jail(user, "--env=MINE=main", "--tasks=50", *flags)
    ok(execute(user, 'echo kept >"$TMPDIR/note"'))
    assert ok(execute(user, 'cat "$TMPDIR/note"; echo "$MINE/$THEIRS/$AGENTJAIL"',
                      env={"THEIRS": "x"})) == f"kept\nmain//{user.audit('start')[0]['run']}\n"

    for text in (f"cat {key}", f"touch {user.outside}/new", "unshare -U true",
                 f"kill -0 {user.start('sleep', 'infinity').pid}"):
        assert execute(user, text).returncode in (1, 2)
        ok(user.free(text))

    [main] = pids_named("cat")
    client = begin(user, "exec head -1", stdin=subprocess.PIPE)
    [command] = wait_for(lambda: pids_named("head"))

    def walls(pid):
        proc = Path(f"/proc/{pid}")
        return (re.findall(r"(?:Cap|Seccomp|NoNew).*", (proc / "status").read_text()),
                [os.readlink(link) for link in (proc / "ns").iterdir()],
                (proc / "cgroup").read_text(), (proc / "limits").read_text())

    assert walls(command) == walls(main) != walls(client.pid)


def test_the_network_is_the_jails(user, internet):
    start_jail(user, "--allow=allowed.test")
    assert "hello from allowed.test" in ok(execute(user, "curl -s allowed.test"))
    assert execute(user, "curl -s denied.test").returncode != 0
    ok(user.free("curl -s denied.test"))


@BACK_ENDS
def test_each_exec_is_logged_and_command_rules_apply(user, flags):
    start_jail(user, "--set=commands.touch=deny", *flags)
    for _ in range(2):
        ok(user.agentjail("exec", "--", "/bin/echo", "private"))
    refused = user.agentjail("exec", "--", "touch", "made")
    assert_refused(refused, "'touch' was not run", status=126)
    assert not (user.project / "made").exists()
    assert [line["subject"] for line in user.audit("exec")] == ["echo", "echo", "touch"]
    assert "private" not in ok(user.agentjail("log"))


def test_changes_in_a_review_wait_for_apply(user):
    jail = start_jail(user, "--review")
    inner = user.mkdir(user.project / "inner")
    assert ok(execute(user, "mkdir -p ../new; echo work >../new/file; pwd", "-C", inner,
                      "--run", user.audit("start")[0]["run"])) == f"{inner}\n"
    assert not (user.project / "new").exists()
    jail.communicate()
    ok(user.agentjail("apply"))
    assert (user.project / "new/file").read_text() == "work\n"


@BACK_ENDS
def test_the_status_is_that_of_a_run(user, flags):
    start_jail(user, *flags)
    user.write(user.project / "plain", "text\n")
    assert execute(user, "exit 7").returncode == 7
    assert execute(user, "kill -USR2 $$").returncode == -signal.SIGUSR2
    assert_refused(user.agentjail("exec", "--", "missing"), "missing", "not found", status=127)
    assert_refused(user.agentjail("exec", "--", "./plain"), "cannot run ./plain", status=126)
    assert ok(user.agentjail("exec", input="echo $0")) == "/bin/bash\n"


def test_bad_input_is_refused_and_the_jail_goes_on(user):
    assert_refused(user.agentjail("exec", "--", "true"), "running")
    jail = start_jail(user, "--name=web")
    assert_refused(user.agentjail("exec", "--run=other", "--", "true"), "other")
    assert_refused(user.agentjail("exec", "--read=/", "--", "true"), "--read means nothing")
    assert_refused(user.agentjail("exec", "--timeout=soon", "--", "true"), "--timeout")
    assert_refused(user.agentjail("exec", "ls"), "agentjail exec", "-- COMMAND")
    assert_refused(user.free("agentjail exec -- true <."), "standard input is a directory")
    ok(user.agentjail("exec", "--run=web", "--", "true"))
    jail.communicate()
    assert_refused(user.agentjail("exec", "--run=web", "--", "true"), "ended")


@BACK_ENDS
def test_a_jail_cannot_exec_in_any_run(user, flags):
    runtime = user.mkdir(user.base / "run")
    user.env["XDG_RUNTIME_DIR"] = str(runtime)
    start_jail(user, "--name=web")
    text = f"HOME={user.home} XDG_RUNTIME_DIR={runtime} agentjail exec --run=web -- touch made"
    for attempt in (execute(user, text), user.jailed(text, *flags)):
        assert attempt.returncode == 125 and not (user.project / "made").exists()
    ok(user.free(text))
    assert (user.project / "made").exists()


@BACK_ENDS
def test_pipes_and_files_carry_any_data(user, flags):
    start_jail(user, "--name=web", *flags)
    data = user.write(user.outside / "data", os.urandom(1_000_000))
    ok(user.free(f"""
        set -eo pipefail; cd {user.outside}
        copy() {{ agentjail exec --run=web -- cp /dev/stdin /dev/stdout; }}
        copy <{data} >copy; cmp {data} copy; cat {data} | copy | cmp {data}
    """))
    text = "for i in $(seq 200); do echo out $i; echo err $i >&2; done"
    assert ok(execute(user, text, stderr=subprocess.STDOUT)) == ok(user.free(f"({text}) 2>&1"))
    assert ok(user.free("agentjail exec -- yes | head -1; echo ${PIPESTATUS[0]}")) == "y\n141\n"

    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"word\n")
        assert execute(user, "head -1", stdin=theirs, stdout=theirs).returncode == 0
        assert ours.recv(9) == b"word\n"


def test_output_that_cannot_be_written_is_a_failure(user, jail):
    assert_refused(user.free("agentjail exec -- echo text >/dev/full"), "No space left")


@pytest.mark.parametrize("redirection", ["exec <lines", "exec < <(cat lines)"])
def test_unread_input_is_left_for_the_next_command(user, jail, redirection):
    user.write(user.project / "lines", "".join(f"{number}\n" for number in range(5000)))
    assert ok(user.free(f"""
        {redirection}; agentjail exec -- true
        agentjail exec -- sh -c 'read a; read b; echo $a $b'; read c; echo $c; wc -l
    """)) == "0 1\n2\n4997\n"


def test_the_jail_gets_no_descriptor_of_the_caller_or_of_another_exec(user, jail):
    private = user.write(user.outside / "private", "text\n", 0o600)
    change = "chmod 666 /proc/self/fd/0 /proc/self/fd/1; echo more >>/proc/self/fd/0"
    with private.open() as stdin, private.open("a") as stdout:
        execute(user, change, stdin=stdin, stdout=stdout)
        assert (private.read_text(), private.stat().st_mode & 0o777) == ("text\n", 0o600)
        user.run("sh", "-c", change, stdin=stdin, stdout=stdout)
        assert (private.read_text(), private.stat().st_mode & 0o777) == ("text\nmore\n", 0o666)

    begin(user, "exec sleep infinity")
    assert ok(execute(user, "ls /proc/$$/fd; true")).split() == ["0", "1", "2"]
    assert execute(user, "readlink /proc/$PPID/fd/3").returncode == 1


def test_the_directory_is_the_callers_if_the_jail_has_it(user):
    hidden = user.mkdir(user.project / "hidden/inner")
    start_jail(user, "--name=web", "--hide=hidden")
    inner = user.mkdir(user.project / "inner")
    for directory in (inner, user.outside, user.home, hidden):
        expected = inner if directory == inner else user.project
        assert ok(user.agentjail("exec", "--run=web", "--", "realpath", ".",
                                 cwd=directory)) == f"{expected}\n"
    assert ok(user.agentjail("exec", "--run=web", "--", "printenv", "PWD",
                             cwd=inner)) == f"{inner}\n"


def test_the_environment_follows_the_callers_terminal_and_options(user):
    start_jail(user, "--set=secrets.TOKEN=a.test", "--set=environment.COLORFGBG=set 0;15",
               env={"TOKEN": "dummy123", "COLORTERM": "old"})
    seen = dict(line.split("=", 1) for line in ok(user.agentjail(
        "exec", "--env=A=b c", "--env=MY_*", "--env=TOKEN", "--", "env",
        env={"TERM": "vt100", "COLORFGBG": "x", "MY_ONE": "1", "OTHER": "2", "TOKEN": "dummy123"},
    )).splitlines())
    assert [seen.get(name) for name in ("TERM", "COLORTERM", "COLORFGBG", "A", "MY_ONE", "OTHER")
            ] == ["vt100", None, "0;15", "b c", "1", None]
    assert "dummy123" not in seen["TOKEN"]
    assert ok(execute(user, "echo ${A-unset}")) == "unset\n"


def test_a_later_exec_gets_what_was_granted(user):
    start_jail(user, "--set=secrets.FIRST=a.test", env={"FIRST": "dummy1", "LATER": "dummy2"})
    assert ok(execute(user, "echo $LATER")) == "\n"
    ok(user.agentjail("grant", "--set=secrets.LATER=a.test", env={"LATER": "dummy2"}))
    assert ok(execute(user, "echo $LATER")) not in ("\n", "dummy2\n")


def test_a_shell_starts_in_a_directory_that_was_granted_later(user, terminal):
    start_jail(user, "--name=web")
    line = f"(cd {user.outside}; agentjail exec --run=web)"
    terminal.enter(line)
    terminal.expect(rf"does not have {user.outside}; starting in {user.project}\r\n.*\(jail:web\)")
    terminal.type("exit\r")
    terminal.expect(PROMPT)

    ok(user.agentjail("grant", "--write", user.outside))
    terminal.enter(line)
    terminal.expect(r"\(jail:web\)")
    terminal.type("tty >made; exit\r")
    terminal.expect(PROMPT)
    assert (user.outside / "made").read_text().startswith("/dev/pts/")


def test_a_running_exec_does_not_make_the_guard_end_the_jail(user):
    hidden = user.write(user.project / "hidden", "old\n")
    jail = start_jail(user, "--hide=hidden", "--set=syscalls.@namespaces=allow")
    begin(user, "sleep infinity")
    user.write(user.project / "new", "private\n").rename(hidden)
    wait_for(lambda: str(hidden) in Path(f"/proc/{pids_named('cat')[0]}/mountinfo").read_text())
    assert "private" not in ok(execute(user, "cat hidden")) and jail.poll() is None


def test_the_umask_and_the_ignored_signals_are_the_callers(user):
    start_jail(user, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
    text = "umask 027; trap '' HUP; {} sh -c 'umask; grep Sig[IB] /proc/self/status'"
    assert ok(user.free(text.format("agentjail exec --"))) == ok(user.free(text.format("")))


@BACK_ENDS
def test_signals_reach_the_command_and_a_killed_client_ends_it(user, flags):
    jail = start_jail(user, *flags)
    client = begin(user, "trap 'exit 9' TERM; sleep infinity & wait")
    wait_for(lambda: states("sleep") == ["S"])
    client.terminate()
    assert client.wait() == 9
    wait_for(lambda: states("sleep") == [])

    client = begin(user, "trap '' HUP TERM; timeout 1d sleep infinity & sleep infinity")
    wait_for(lambda: states("sleep") == ["S", "S"])
    client.kill()
    wait_for(lambda: states("sleep") == [])
    assert jail.poll() is None and states("cat") == ["S"]


def test_the_time_limit_ends_only_that_command_and_its_children(user, jail):
    result = execute(user, "(trap '' TERM; sleep infinity) & sleep infinity", "--timeout=1s")
    assert_refused(result, "time limit of 1s", status=124)
    wait_for(lambda: states("sleep") == [])
    assert states("cat") == ["S"]


def test_json_gives_one_object_for_any_bytes(user, jail):
    def result(text, *flags, **options):
        finished = execute(user, text, "--json", *flags, **options)
        said = json.loads(finished.stdout)
        assert (finished.returncode, finished.stderr) == (said["status"], "")
        return said

    assert result(r"cat; printf '\0\377\033\0' >&2; exit 3", input='é"\n') == {
        "status": 3, "timed_out": False, "stdout": 'é"\n', "stderr": "\0\ufffd\x1b\0",
        "truncated": False}
    assert result("kill -KILL $$").items() >= {"status": 137, "signal": 9}.items()
    assert result("sleep infinity", "--timeout=1s").items() >= {
        "status": 124, "timed_out": True}.items()
    much = result("head -c 9000000 /dev/zero | tr '\\0' x; echo end >&2")
    assert (len(much["stdout"]), much["stderr"], much["truncated"]) == (8 << 20, "end\n", True)

    missing = json.loads(user.agentjail("exec", "--json", "--", "missing").stdout)
    assert missing["status"] == 127 and "not found" in missing["error"]


SERVER = "(read word <go; seq 100000; seq 100000 >&2 && touch logged; exec sleep infinity) &"


def assert_the_server_goes_on(user, jail):
    (user.project / "go").write_text("\n")
    wait_for(lambda: states("sleep") == ["S"] and (user.project / "logged").exists())
    assert "ended what still ran in the background: sleep;" in jail.communicate()[1]
    wait_for(lambda: states("sleep") == [])


@BACK_ENDS
def test_a_background_process_goes_on_writing_and_the_client_returns(user, flags):
    jail = start_jail(user, *flags)
    assert ok(execute(user, f"set -e; mkfifo go; {SERVER} echo started")) == "started\n"
    assert_the_server_goes_on(user, jail)


def test_a_background_process_outlives_the_commands_terminal(user, jail, terminal):
    command = script(user, f"set -e; mkfifo go; {SERVER} echo started")
    assert terminal.run(f"agentjail exec -- {command}") == "started\r\n"
    assert_the_server_goes_on(user, jail)


@BACK_ENDS
@pytest.mark.parametrize("how", ["exit", "stop", "kill"])
def test_a_client_is_told_that_the_run_has_ended(user, flags, how):
    jail = start_jail(user, *flags)
    client = begin(user, "sleep infinity")
    {"exit": jail.communicate, "stop": lambda: user.agentjail("stop"), "kill": jail.kill}[how]()
    assert "has ended, and this command with it" in client.communicate()[1]
    assert client.returncode == 125
    wait_for(lambda: states("sleep") == [])


def test_a_started_jail_without_a_command_stops_once_its_execs_have_ended(user):
    ok(user.agentjail("start"))
    ok(execute(user, "(trap ': >stopped; exit' TERM; sleep infinity & wait) &"))
    wait_for(lambda: states("sleep") == ["S"])
    assert json.loads(ok(user.agentjail("stop", "--json")))["status"] == 0
    assert (user.project / "stopped").exists()


def test_a_client_is_told_if_the_jail_kills_its_leader(user, jail):
    assert_refused(execute(user, "kill -KILL $PPID"), "was killed")
    ok(execute(user, "true"))


def test_many_clients_at_once_leave_nothing_behind(user, jail):
    [init] = pids_named("agentjail-init")

    def held():
        listed = subprocess.getoutput(f"ls -l /proc/{jail.pid}/fd /proc/{init}/fd")
        return set(re.findall(r"socket:.*|memfd:.*", listed)), children(init)

    await_idle()
    before = held()
    assert before[0]
    clients = [begin(user, f"read word; echo $word; exit {number}", stdin=subprocess.PIPE)
               for number in range(20)]
    clients += [user.start("agentjail", "exec", "--", "sh", "-c", f"echo {number}; exit {number}",
                           stdin=subprocess.PIPE) for number in range(20, 60)]
    for number, client in enumerate(clients):
        assert client.communicate(f"{number}\n") == (f"{number}\n", "")
        assert client.returncode == number
    wait_for(lambda: held() == before)


@BACK_ENDS
def test_the_command_has_a_terminal_of_its_own(user, terminal, flags):
    start_jail(user, *flags)
    modes = terminal.modes()
    terminal.enter("agentjail exec -- " + script(user, r"""
        trap 'stty size; stty raw; exit 3' WINCH
        printf 'a\033]52;c;?\007b\n' >/dev/tty; stty size; while sleep 0.05; do :; done
    """))
    assert terminal.expect("24 200\r\n") == "ab\r\n24 200\r\n"

    def is_the_command(pid):
        """Each sleep is named bash too until its exec, and may have ended by now."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return os.getpgid(pid) == pid and b"script" in Path(f"/proc/{pid}/cmdline").read_bytes()

    [shell] = filter(is_the_command, pids_named("bash"))
    assert not os.path.samestat(os.stat(f"/proc/{shell}/fd/0"), os.fstat(terminal.slave))
    terminal.resize(40, 111)
    terminal.expect("40 111\r\n" + PROMPT)
    assert terminal.run("echo $?") == "3\r\n" and terminal.modes() == modes


def test_a_terminal_can_be_mixed_with_pipes(user, jail, terminal):
    assert terminal.run("agentjail exec -- sh -c 'test -c $(tty) && echo named >/dev/stderr'"
                        ) == "named\r\n"
    assert terminal.run("echo piped | agentjail exec -- cat") == "piped\r\n"
    terminal.enter("agentjail exec -- head -1 | tr a-z A-Z")
    wait_for(terminal.is_raw)
    terminal.type("word\r")
    # The echo takes another way than the output, and may come after it.
    terminal.expect("WORD\r\n(word\r\n)?" + PROMPT)


@BACK_ENDS
def test_ctrl_z_stops_only_that_command_and_ctrl_c_ends_it(user, terminal, flags):
    start_jail(user, *flags)
    terminal.enter(script(user, "agentjail exec -- sh -c 'sleep 1d | sleep 1d'; echo next"))
    wait_for(lambda: states("sleep") == ["S", "S"])
    terminal.type(CTRL_Z)
    terminal.expect(r"Stopped[\s\S]*" + PROMPT)
    wait_for(lambda: states("sleep") == ["T", "T"])
    assert states("cat") == ["S"] and ok(execute(user, "echo served")) == "served\n"

    terminal.enter("fg")
    wait_for(lambda: states("sleep") == ["S", "S"] and terminal.is_raw())
    terminal.type(CTRL_C)
    assert "next" not in terminal.expect(PROMPT)
    assert states("cat") == ["S"]


def test_a_hang_up_ends_the_shell_and_its_jobs(user, jail):
    terminal = Terminal(user)
    terminal.enter("agentjail exec")
    terminal.expect(r"\(jail\) ")
    terminal.type("sleep infinity\r")
    wait_for(lambda: states("sleep") == ["S"])
    terminal.close()
    wait_for(lambda: states("sleep") == [] and len(pids_named("agentjail-init")) == 1)
    assert jail.poll() is None


def test_a_suspended_run_is_named_and_its_execs_stand_still(user, terminal):
    terminal.enter("agentjail -- head -1")
    wait_for(lambda: states("head") == ["S"])
    second = Terminal(user)
    second.enter("agentjail exec -- cat")
    wait_for(lambda: states("cat") == ["S"])

    terminal.type(CTRL_Z)
    terminal.expect(r"Stopped[\s\S]*" + PROMPT)
    second.expect("is suspended, and this command with it")
    wait_for(lambda: states("cat") == ["T"])
    assert_refused(execute(user, "touch made"), "is suspended", "fg")

    terminal.enter("fg")
    second.type("word\r")
    second.expect("word\r\nword\r\n")
    assert ok(execute(user, "ls")) == "" and len(user.audit("exec")) == 2
    second.close()


RC_FILES = {
    "bash": (".bashrc", "PROMPT_COMMAND='PS1=\"mine$?> \"'\n"),
    "zsh": (".zshrc", "theme() { PS1='mine%?> ' }; precmd_functions+=(theme)\n"),
    "fish": (".config/fish/config.fish", "function fish_prompt; echo \"mine$status> \"; end\n"),
}


@BACK_ENDS
@pytest.mark.parametrize("shell", RC_FILES)
def test_a_shells_prompt_shows_the_jail_whatever_its_rc_file_sets(user, terminal, shell, flags):
    name, text = RC_FILES[shell]
    rc_file = user.write(user.home / name, text)
    options = f"--read {rc_file} --name web {' '.join(flags)}"
    second = Terminal(user)
    for where, line in ((terminal, f"{options} shell"), (second, "exec")):
        where.enter(f"SHELL=/usr/bin/{shell} agentjail {line}")
        where.expect(r"\(jail:web\) mine0> ")
        where.type("sh -c 'exit 4'\r")
        assert ") (jail" not in where.expect(r"\(jail:web\) mine4> ")
    second.close()


def test_sh_shows_the_jail_too_and_a_script_is_left_alone(user, terminal):
    assert terminal.run("agentjail -- bash -c 'echo $0 ${AGENTJAIL_PROMPT-}'") == "bash\r\n"
    terminal.enter("agentjail -- sh")
    terminal.expect(r"\(jail\) \$ ")
