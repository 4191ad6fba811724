"""The simulated user's machine: mount, IPC and network namespaces that this process enters."""

import contextlib
import ctypes
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

NAME = "tester"
# Seconds. Only a failing test waits this long, so it can allow for a very busy machine.
TIMEOUT = 60
CLONE_NEWNS, CLONE_NEWIPC, CLONE_NEWNET = 0x20000, 0x8000000, 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


def reserve_uid():
    """Picks a user id that no other run of the tests has, since the kernel limits processes,
    inotify instances and pipe buffers by user. An abstract socket holds it until this process ends.
    The id after it stays free, for tests that need another user."""
    holder = socket.socket(socket.AF_UNIX)
    for uid in range(61000, 61184, 2):
        with contextlib.suppress(OSError):
            holder.bind(f"\0agentjail-test-user-{uid}")
            holder.detach()
            return uid
    raise RuntimeError("too many runs of the tests at once")


UID = reserve_uid()
# The user's supplementary groups. No file of the machine belongs to them.
GROUPS = {"team": 61201, "other-team": 61202}


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, **options)


def wait_for(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition did not hold within {seconds} s"
        time.sleep(0.01)
    return result


def landlock_abi():
    return libc.syscall(444, None, ctypes.c_size_t(0), 1)


def replace(path, text):
    Path(path).unlink(missing_ok=True)
    Path(path).write_text(text)


def make_etc_private(area):
    """Lets tests change /etc, and adds their user, with no trace on the real machine."""
    layers = area / "etc"
    layers.mkdir()
    run("mount", "-t", "tmpfs", "tmpfs", layers)
    for name in ("upper", "work"):
        (layers / name).mkdir()
    options = f"lowerdir=/etc,upperdir={layers}/upper,workdir={layers}/work"
    run("mount", "-t", "overlay", "-o", options, "overlay", "/etc")

    with open("/etc/passwd", "a") as users, open("/etc/group", "a") as groups:
        users.write(f"{NAME}:*:{UID}:{UID}::{area}:/bin/sh\n")
        groups.write(f"{NAME}:x:{UID}:\n")
        groups.writelines(f"{group}:x:{gid}:{NAME}\n" for group, gid in GROUPS.items())
    replace("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n")
    replace("/etc/resolv.conf", "nameserver 127.0.0.1\n")
    replace("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")

    # Without this file, `setup` leaves the profiles in the machine's kernel alone.
    Path("/etc/apparmor.d/abi/4.0").unlink(missing_ok=True)

    # Agents' profiles redact these, so a test must not depend on what this machine has in them.
    for name in ("environment", "npmrc", "pip.conf", "xdg/pip/pip.conf"):
        Path("/etc", name).unlink(missing_ok=True)
    (layers / "empty").touch()
    for path in filter(Path.exists, (Path("/usr/etc/npmrc"), Path("/usr/local/etc/npmrc"))):
        run("mount", "--bind", layers / "empty", path)


def reset_signals():
    """nohup and a shell's & leave signals ignored, which every test's processes would inherit."""
    # Python ignores these two for itself, and subprocess restores them in each child.
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])


@contextlib.contextmanager
def enter(prefix):
    if libc.unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make the tests' namespaces")
    os.umask(0o022)
    reset_signals()
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")

    # A jail has its own /tmp and /var/tmp, so a file there would be hidden even with no wall.
    area = Path("/mnt" if Path(__file__).is_relative_to("/srv") else "/srv")
    with tempfile.TemporaryDirectory(prefix="agentjail-test-", dir="/var/tmp") as backing:
        os.chmod(backing, 0o755)
        shutil.copytree(prefix, f"{backing}/installed")
        run("chmod", "-R", "a+rX", backing)
        run("mount", "--bind", backing, area)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run")
        make_etc_private(area)
        try:
            run(area / "installed/bin/agentjail", "setup", stdout=subprocess.DEVNULL)
            yield area
        finally:
            run("umount", "--lazy", "/etc", area)
