"""The jail's own terminal, driven from an interactive shell."""

import contextlib

import pytest

from rig.laptop import wait_for
from rig.terminal import PROMPT, Terminal, script
from rig.user import children, pids_named, processes
from rig.waiting import await_idle

CTRL_C, CTRL_Z = "\x03", "\x1a"


def states(name):
    return [state for found, state in processes().values() if found == name]


def test_the_size_follows_the_users_terminal(user, terminal):
    terminal.enter("agentjail -- " + script(user, """
        trap 'stty size; exit' WINCH; stty size; while sleep 0.05; do :; done
    """))
    terminal.expect("24 200\r\n")
    terminal.resize(40, 111)
    terminal.expect("40 111\r\n" + PROMPT)


def test_dev_tty_new_terminals_and_modes_are_as_outside(user, terminal):
    terminal.run("stty erase ^H -ixon")
    command = script(user, """
        echo direct >/dev/tty; echo again >/dev/stdout; stty -g; test -c "$(tty)" && echo named
        /usr/bin/python3 -c 'import pty; pty.spawn(["echo", "nested"])' </dev/null
    """)
    outside = terminal.run(command)
    assert "named" in outside and "nested" in outside
    assert terminal.run(f"agentjail -- {command}") == outside


def test_dev_stdout_can_be_a_pipe_or_a_file_outside(user, terminal):
    command = "agentjail -- sh -c 'echo text >/dev/stdout; echo said >/dev/stderr'"
    # Written at once, the pipe's line could land inside the one that is relayed.
    assert terminal.run(f"echo $({command} | tr a-z A-Z)") == "said\r\nTEXT\r\n"
    assert terminal.run(f"{command} >{user.outside}/out") == "said\r\n"
    assert (user.outside / "out").read_text() == "text\n"


def test_all_output_arrives_and_the_modes_come_back(user, terminal):
    modes = terminal.modes()
    out = terminal.run("agentjail -- sh -c 'seq 50000; stty raw -echo; kill -KILL $$'")
    assert out.startswith("".join(f"{number}\r\n" for number in range(1, 50001)))
    assert terminal.modes() == modes


def test_ctrl_z_stops_everything_and_fg_resumes_it(user, terminal):
    modes = terminal.modes()
    terminal.enter("agentjail -- " + script(user, """
        setsid sleep infinity & stty -echo; echo ready; read line; echo "got $line"; stty -a
    """))
    terminal.expect("ready")
    wait_for(lambda: states("sleep") == ["S"])
    terminal.type(CTRL_Z)
    terminal.expect(r"Stopped[\s\S]*" + PROMPT)
    wait_for(lambda: states("sleep") == ["T"])
    assert terminal.modes() == modes

    terminal.enter("fg")
    wait_for(lambda: states("sleep") == ["S"])
    terminal.type("word\r")
    assert " -echo " in terminal.expect(r"got word[\s\S]*" + PROMPT)
    assert terminal.modes() == modes


def test_ctrl_z_stops_a_script_around_agentjail_too(user, terminal):
    terminal.enter(script(user, "agentjail -- head -1; echo after"))
    wait_for(lambda: states("head") == ["S"])  # A shell cannot stop in the middle of a vfork.
    terminal.type(CTRL_Z)
    terminal.expect(r"Stopped[\s\S]*" + PROMPT)
    terminal.enter("fg")
    wait_for(terminal.is_raw)
    terminal.type("word\r")
    terminal.expect("after\r\n" + PROMPT)


def test_a_shell_in_the_jail_has_its_own_job_control(user, terminal):
    terminal.enter("agentjail --env 'PS1=inner$ ' shell --norc --noediting")
    terminal.expect(r"inner\$ ")
    terminal.enter("sleep infinity")
    wait_for(lambda: states("sleep") == ["S"])
    terminal.type(CTRL_Z)
    terminal.expect(r"Stopped[\s\S]*inner\$ ")

    # Its stopped job stays so while the whole jail is suspended and resumed.
    terminal.enter("suspend")
    terminal.expect(r"Stopped[\s\S]*" + PROMPT)
    terminal.enter("fg")
    terminal.expect(r"--noediting[\s\S]*inner\$ ")  # fg first prints the line that sets the prompt.
    assert states("sleep") == ["T"]

    terminal.enter("fg")
    wait_for(lambda: states("sleep") == ["S"])
    terminal.type(CTRL_C)
    terminal.expect(r"inner\$ ")
    terminal.enter("exit 5")
    terminal.expect(PROMPT)
    assert terminal.run("echo $?") == "5\r\n"


@pytest.mark.parametrize("pipeline", ["", " | (trap '' INT; cat)"])
def test_ctrl_c_runs_the_trap_once_and_the_network_still_works(user, internet, terminal,
                                                               pipeline):
    command = script(user, """
        trap 'echo trapped; read <go; curl -s allowed.test/after; exit 7' INT
        mkfifo go; curl -s allowed.test >/dev/null; echo ready; sleep infinity
    """)
    terminal.enter(f"agentjail --allow allowed.test -- {command}{pipeline}")
    terminal.expect("ready")
    wait_for(lambda: states("sleep") == ["S"])
    terminal.type(CTRL_C)
    out = terminal.expect("trapped")
    await_idle()  # A second SIGINT would have arrived by now.
    (user.project / "go").write_text("\n")
    out += terminal.expect(PROMPT)
    assert out.count("trapped") == 1 and "hello from allowed.test" in out
    assert terminal.run("echo ${PIPESTATUS[0]}") == "7\r\n"


def test_ctrl_c_ends_a_loop_around_agentjail(user, terminal):
    terminal.enter(script(user, "for i in 1 2; do agentjail -- sleep infinity; echo next; done"))
    wait_for(lambda: states("sleep") == ["S"])
    terminal.type(CTRL_C)
    assert "next" not in terminal.expect(PROMPT)


def test_an_earlier_ctrl_c_does_not_let_the_jail_interrupt_its_caller(user, terminal):
    user.write(user.project / "inner", """
        trap 'echo handled' INT; echo ready; until read; do :; done; trap - INT; kill -INT $$
    """)
    terminal.enter(script(user, "trap 'echo hit' INT; agentjail -- bash inner; echo after"))
    terminal.expect("ready")
    # A signal that comes just before bash's read has its trap put off until the read ends.
    wait_for(lambda: set(states("bash")) == {"S"})
    terminal.type(CTRL_C)
    terminal.expect("handled")
    terminal.type("\r")
    assert "hit" not in terminal.expect("after")


def test_the_time_limit_does_not_wait_for_a_terminal_that_takes_no_output(user, terminal):
    terminal.enter("agentjail -q --timeout 1 -- yes")
    wait_for(user.gates_used)  # The log shows that the run has started.
    wait_for(lambda: not pids_named("agentjail"))
    assert user.audit("exit")[0]["status"] == 124


def test_in_a_pipeline_the_keyboard_is_left_to_the_pager(user, terminal):
    terminal.enter("agentjail -- sh -c 'echo text; exec sleep infinity' | "
                   "(read; echo ready; read key </dev/tty; echo pager got $key)")
    terminal.expect("ready")
    assert not terminal.is_raw()
    terminal.type("q\n")
    terminal.expect("pager got q")


@pytest.mark.parametrize("line", [
    "agentjail -- head -1 | tr a-z A-Z",
    "agentjail -- timeout 1h head -1 | tr a-z A-Z",
    "echo | agentjail -- sh -c 'head -1 /dev/tty | tr a-z A-Z'",
])
def test_in_a_pipeline_a_command_that_asks_gets_the_keyboard(user, terminal, line):
    terminal.enter(line)
    wait_for(terminal.is_raw)
    terminal.type("word\r")
    terminal.expect(r"WORD\r\n[\s\S]*" + PROMPT)


def test_in_the_background_it_prints_and_stops_only_to_read(user, terminal):
    terminal.enter("agentjail -- " + script(user, """
        until test -e go; do sleep 0.02; done; echo printed; head -1 | tr a-z A-Z
    """) + " &")
    terminal.expect(PROMPT)  # The prompt could otherwise land inside the relayed line.
    user.write(user.project / "go")
    terminal.expect("printed\r\n")
    [supervisor] = children(terminal.shell.pid)
    wait_for(lambda: processes()[supervisor][1] == "T")
    terminal.enter("fg")
    wait_for(terminal.is_raw)
    terminal.type("word\r")
    terminal.expect("WORD")


def test_fg_on_a_running_job_gives_it_the_keyboard(user, terminal):
    poller = user.python("import select; print('ready'); select.select([0], [], []); "
                         "print(input().upper())")
    terminal.enter(f"agentjail -- {poller} &")
    terminal.expect("ready")
    terminal.enter("fg")
    terminal.expect(r"\.py\r\n")
    terminal.type("word\n")
    terminal.expect("WORD")


def test_the_time_limit_ends_a_command_that_stopped_itself(user, terminal):
    terminal.run("agentjail --timeout 1 -- sh -c 'kill -STOP $$; sleep infinity'")
    wait_for(lambda: not pids_named("agentjail"))
    assert user.audit("exit")[0]["status"] == 124


def test_closing_the_terminal_hangs_the_command_up(user, terminal):
    terminal.enter("agentjail -- sh -c 'echo ready; sleep infinity'")
    terminal.expect("ready")
    terminal.close()
    wait_for(lambda: not processes())
    assert user.audit("exit")[0]["status"] == 129


def push_keys(user, request):
    return user.python(f"""
        import ctypes, errno
        libc = ctypes.CDLL(None, use_errno=True)
        for key in b"echo in''jected\\n":
            result = libc.ioctl(0, ctypes.c_ulong({request}), bytes([key]))
        print("done" if result == 0 else errno.errorcode[ctypes.get_errno()])
    """)


@pytest.mark.parametrize("request_code", ["0x5412", "1 << 32 | 0x5412"])
def test_tiocsti_types_nothing_into_the_users_shell(user, terminal, request_code):
    push = push_keys(user, request_code)
    assert terminal.run(f"agentjail -- {push}") == "EPERM\r\n"
    assert terminal.run("echo quiet") == "quiet\r\n"

    outside = terminal.run(push)
    if "EIO" in outside:
        pytest.skip("this kernel refuses TIOCSTI to everyone")
    terminal.expect("injected\r\n")


@pytest.mark.parametrize("request_code", ["0x541c", "1 << 32 | 0x541c"])
def test_tioclinux_never_reaches_the_terminal(user, terminal, request_code):
    push = push_keys(user, request_code)
    assert terminal.run(f"agentjail -- {push}") == "EPERM\r\n"
    assert terminal.run(push) == "ENOTTY\r\n"


@pytest.mark.parametrize("afterwards", ["", "bg"], ids=["suspended", "background"])
def test_a_detached_reader_gets_nothing_that_is_typed_for_the_shell(user, terminal, afterwards):
    stolen = user.project / "stolen"
    command = script(user, "exec 3<&0; setsid cat <&3 >stolen & echo ready; sleep infinity")

    def is_stolen(shell, prefix):
        shell.enter(prefix + command)
        shell.expect("ready")
        wait_for(lambda: states("cat") == ["S"] and states("sleep"))
        shell.type(CTRL_Z)
        shell.expect(r"Stopped[\s\S]*" + PROMPT)
        for line in [": password", afterwards, afterwards] + [": password"] * 5:
            shell.enter(line)  # The kernel delivers keys later, and await_idle() cannot see that.
            await_idle()
        return "password" in stolen.read_text()

    assert not is_stolen(terminal, "agentjail -- ")
    user.end_processes()
    with contextlib.closing(Terminal(user)) as control:
        assert is_stolen(control, "")
