"""A signal that comes while connect() or listen() waits for the supervisor."""

import ctypes
import errno
import os
import signal
import subprocess
from pathlib import Path

import pytest

from rig.internet import ECHO_PORT, WEB
from rig.laptop import libc, wait_for
from rig.user import pids_named, processes

SECCOMP = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
SET_MODE_FILTER, NEW_LISTENER, RESTART_BEFORE_RECV = 1, 8, 64
PROGRAM = """
    import errno, signal, socket, sys
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.siginterrupt(signal.SIGCHLD, {interrupts})
    server, new = socket.create_server(("127.0.0.1", 0)), socket.socket()
    print("ready", flush=True)
    sys.stdin.readline()
    try:
        open("calling", "w").close()
        {call}
        print("ok", flush=True)
    except OSError as error:
        print(errno.errorcode[error.errno], flush=True)
    signal.sigwait([signal.SIGTERM])
"""


def kernel_restarts_calls():
    """The kernel checks the flags before it reads the filter, which is missing here."""
    libc.syscall(SECCOMP, SET_MODE_FILTER, NEW_LISTENER | RESTART_BEFORE_RECV, None)
    return ctypes.get_errno() == errno.EFAULT


@pytest.mark.parametrize("interrupts", [True, False], ids=["plain", "SA_RESTART"])
@pytest.mark.parametrize("call, failure", [
    ("new.connect(server.getsockname()); new.send(b'hi')", "EPIPE"),
    (f"new.connect(('{WEB}', {ECHO_PORT})); new.send(b'hi')", "EPIPE"),
    ("new.listen()", "EINTR"),
], ids=["loopback", "outside", "listen"])
def test_the_call_succeeds_wherever_the_kernel_can_restart_it(user, internet, gate, interrupts,
                                                              call, failure):
    script = user.python(PROGRAM.format(interrupts=interrupts, call=call))
    jail = user.start_jailed(f"exec {script}", "--allow", f"{WEB}:{ECHO_PORT}",
                             stdin=subprocess.PIPE)
    assert jail.stdout.readline() == "ready\n"
    [python] = pids_named("python3")

    # A stopped supervisor receives no call, so the signal is sure to come first.
    jail.send_signal(signal.SIGSTOP)
    wait_for(lambda: processes()[jail.pid][1] == "T")
    print(file=jail.stdin, flush=True)
    wait_for(lambda: (user.project / "calling").exists() and processes()[python][1] == "S")
    os.kill(python, signal.SIGCHLD)
    wait_for(lambda: f"ShdPnd:\t{0:016}" in Path(f"/proc/{python}/status").read_text())
    jail.send_signal(signal.SIGCONT)

    is_exposed = gate == "seccomp" and interrupts and not kernel_restarts_calls()
    assert jail.stdout.readline() == f"{failure if is_exposed else 'ok'}\n"


@pytest.mark.gates("seccomp")
def test_the_kernel_is_asked_to_restart_calls(user):
    trace = user.run("strace", "-f", "-X", "raw", "-e", "trace=seccomp", "agentjail", "--", "true")
    flags = [int(line.split(", ")[1], 16) for line in trace.stderr.splitlines()
             if "seccomp(0x1, " in line]
    assert trace.returncode == 0
    assert next(each for each in flags if each & NEW_LISTENER) & RESTART_BEFORE_RECV
