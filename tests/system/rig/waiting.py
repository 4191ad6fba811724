"""Waits for states of the kernel and of agentjail that no output shows."""

import contextlib
import os
import re
import time
from pathlib import Path

from rig.laptop import wait_for

CLOCK_REALTIME_COARSE = 5
CALL_NUMBERS = {"connect": 42, "socketpair": 53}  # on x86-64

# For a test that needs some work done before one of agentjail's own time limits ends. It takes the
# first of these, in seconds, that leaves this machine time for that work.
TIME_LIMITS = (1, 4, 16, 64)


def await_clock_tick():
    """File times come from a coarse clock. After this, a new time is later than all so far."""
    now = time.time_ns()
    wait_for(lambda: time.clock_gettime_ns(CLOCK_REALTIME_COARSE) > now)


def thread_states():
    """{id: (state, context switches)} for each thread of every other process."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task") if int(pid) != os.getpid() else ():
                status = Path(f"/proc/{pid}/task/{thread}/status").read_bytes()
                found[thread] = (re.search(rb"^State:\t(.)", status, re.M)[1],
                                 status[status.index(b"voluntary_ctxt"):])
    return found


def await_idle():
    """Waits until every other process has dealt with all that it was sent, and sleeps."""
    def is_idle():
        states = thread_states()
        return all(state in b"STZ" for state, _ in states.values()) and states == thread_states()

    wait_for(is_idle)


def await_file_watch(jail):
    """The supervisor sets its inotify watches a little after the command has started."""
    def has_inotify():
        with contextlib.suppress(FileNotFoundError):
            return any(os.readlink(fd) == "anon_inode:inotify"
                       for fd in Path(f"/proc/{jail.pid}/fd").iterdir())

    wait_for(has_inotify)
    await_idle()


def await_usage_polls(jail):
    """Waits until the supervisor has woken a few times, as it does to measure a jail's usage."""
    def wakeups():
        status = Path(f"/proc/{jail.pid}/status").read_text()
        return int(re.search(r"^voluntary_ctxt_switches:\t(\d+)", status, re.M)[1])

    enough = wakeups() + 10
    wait_for(lambda: jail.poll() is not None or wakeups() >= enough)


def is_blocked_in(pid, call):
    return Path(f"/proc/{pid}/syscall").read_text().startswith(f"{CALL_NUMBERS[call]} ")
