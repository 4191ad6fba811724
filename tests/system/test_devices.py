"""Devices and sockets, granted one by one, and the profiles gpu, debug and browser."""

import contextlib
import os
import socket
import stat
import subprocess
from pathlib import Path

import pytest

from rig.laptop import TIMEOUT, UID, run
from rig.user import ok

RENDER_GROUP = UID + 1
CARD = "devices/pci0000:00/0000:00:02.0"
NVIDIA_CARD = "devices/pci0000:00/0000:01:00.0"
NETWORK_CARD = "devices/pci0000:00/0000:00:03.0"
GRANTED = ["dri/renderD128", "nvidia0", "nvidiactl", "nvidia-uvm", "nvidia-caps/nvidia-cap2", "kfd"]
NEIGHBOURS = ["dri/card0", "video0", "nvme0"]

# Every stand-in is the kernel's random device, which answers this ioctl (RNDGETENTCNT) for anyone.
USE_DEVICES = """
    import fcntl, os, sys
    for name in sys.argv[1:]:
        device = os.open("/dev/" + name, os.O_RDWR)
        fcntl.ioctl(device, 0x80045200, bytes(4))
        assert len(os.read(device, 4)) == 4
"""


@contextlib.contextmanager
def covered(path, stand_in):
    run("mount", "--rbind", stand_in, path)
    try:
        yield
    finally:
        run("umount", "--lazy", path)


def make_devices(dev):
    for name in ("null", "zero", "full", "random", "urandom", "tty", *GRANTED, *NEIGHBOURS):
        model = "urandom" if name in GRANTED + NEIGHBOURS else name
        (dev / name).parent.mkdir(parents=True, exist_ok=True)
        os.mknod(dev / name, stat.S_IFCHR, os.stat(f"/dev/{model}").st_rdev)
        (dev / name).chmod(0o666)


def make_sysfs(sys):
    for name in (f"{CARD}/vendor", f"{CARD}/drm/renderD128/dev", f"{NVIDIA_CARD}/vendor",
                 f"{NETWORK_CARD}/net/eth0/address", "module/nvidia/initstate",
                 "devices/virtual/kfd/kfd/topology/generation_id"):
        (sys / name).parent.mkdir(parents=True, exist_ok=True)
        (sys / name).write_text("stand-in\n")
    for name, target in {
        "dev/char/226:128": f"{CARD}/drm/renderD128",
        "class/drm/renderD128": f"{CARD}/drm/renderD128",
        "class/kfd/kfd": "devices/virtual/kfd/kfd",
        f"{CARD}/drm/renderD128/device": CARD,
        "bus/pci/drivers/nvidia/0000:01:00.0": NVIDIA_CARD,
        **{f"bus/pci/devices/{Path(card).name}": card for card in (NVIDIA_CARD, NETWORK_CARD)},
    }.items():
        link = sys / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(sys / target, link.parent))


@pytest.fixture
def cards(area):
    """A /dev and a /sys with graphics cards, in the tests' mount namespace alone."""
    place = area / "cards"
    place.mkdir()
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", place)
    make_devices(place / "dev")
    make_sysfs(place / "sys")
    with covered("/dev", place / "dev"), covered("/sys", place / "sys"):
        yield
    run("umount", place)
    place.rmdir()


def test_the_gpu_profile_grants_the_cards_and_not_their_neighbours(user, cards):
    use = user.python(USE_DEVICES)
    result = user.jailed(f"{use} {' '.join(GRANTED)}", "-p", "gpu")
    assert (result.returncode, result.stderr) == (0, "")
    user.assert_walled(f"{use} {GRANTED[0]}", "-p", "agent")
    for name in NEIGHBOURS:
        user.assert_walled(f"{use} {name}", "-p", "gpu")


def test_drivers_find_the_cards_in_sys_and_no_other_hardware(user, cards):
    ok(user.jailed("""
        cd /sys && cat dev/char/226:128/device/vendor class/drm/renderD128/dev \
            bus/pci/devices/0000:01:00.0/vendor module/nvidia/initstate \
            class/kfd/kfd/topology/generation_id
    """, "-p", "gpu"))
    user.assert_walled("cat /sys/bus/pci/devices/0000:00:03.0/net/eth0/address", "-p", "gpu")


def test_one_device_is_granted_by_its_path(user, cards):
    use = user.python(USE_DEVICES)
    ok(user.jailed(f"{use} nvidia0", "--write", "/dev/nvidia0"))
    user.assert_walled(f"{use} nvidiactl", "--write", "/dev/nvidia0")


def test_a_group_that_opens_the_card_outside_opens_it_in_the_jail(user, cards):
    os.chown("/dev/kfd", 0, RENDER_GROUP)
    os.chmod("/dev/kfd", 0o660)
    command = ["agentjail", "-p", "gpu", "--", *user.python(USE_DEVICES).split(), "kfd"]
    assert "Permission denied" in user.run(*command).stderr
    ok(subprocess.run(command, user=UID, group=UID, extra_groups=[RENDER_GROUP], env=user.env,
                      cwd=user.project, stdin=subprocess.DEVNULL, capture_output=True))


def test_the_gpu_profile_is_no_harm_without_a_card(user):
    result = user.jailed("true", "-p", "gpu")
    assert (result.returncode, result.stderr) == (0, "")


@contextlib.contextmanager
def listening(user, path):
    user.mkdir(path.parent)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        server.listen()
        server.settimeout(TIMEOUT)
        path.chmod(0o777)
        try:
            yield server
        finally:
            path.unlink()


def send_to(user, path):
    return user.python(f"""
        import socket
        client = socket.socket(socket.AF_UNIX)
        client.connect({str(path)!r}); client.send(b"hello")
    """)


@pytest.mark.parametrize("mode", ["allowlist", "none"])
def test_a_granted_socket_is_usable_and_its_neighbour_is_not(user, mode):
    granted, neighbour = user.outside / "database.sock", user.outside / "admin.sock"
    flags = ("--write", granted, "--net", mode)
    with listening(user, granted) as server, listening(user, neighbour):
        result = user.jailed(send_to(user, granted), *flags)
        assert (result.returncode, result.stderr) == (0, "")
        with server.accept()[0] as client:
            assert client.recv(9) == b"hello"
        user.assert_walled(send_to(user, neighbour), *flags)


@pytest.fixture
def own_tmp(user):
    with covered("/tmp", user.mkdir(user.base / "tmp")):
        yield


# /run and /tmp are the tests' own here, so each of these is a stand-in.
@pytest.mark.parametrize("path", [
    "/run/docker.sock", "~/.docker/desktop/docker.sock", "/run/user/{uid}/bus",
    "/tmp/.X11-unix/X0", "/tmp/tmux-{uid}/default",
])
def test_a_socket_that_leads_out_needs_a_grant_which_draws_a_warning(user, own_tmp, path):
    path = Path(path.format(uid=UID).replace("~", str(user.home)))
    with listening(user, path):
        user.assert_walled(send_to(user, path), "-p", "agent")
        result = user.jailed(send_to(user, path), "--write", path, "--quiet")
    ok(result)
    assert f"granting {path} is as good as leaving the jail" in result.stderr


def compile_c(user, code, flags=""):
    user.write(user.project / "program.c", code)
    ok(user.free(f"cc -g {flags} -o program program.c"))


@pytest.mark.large
def test_gdb_stops_a_program_and_reads_its_variables(user):
    compile_c(user, "int twice(int n) { return 2 * n; }\nint main(void) { return twice(21); }\n")
    user.write(user.home / ".gdbinit", "set output-radix 16\n")
    script = "gdb -batch -ex 'break twice' -ex run -ex 'print n' ./program | grep -F '$1 = 0x15'"
    assert "ptrace: Operation not permitted" in user.assert_walled(script, "-p", "agent").stderr
    ok(user.jailed(script, "-p", "agent", "-p", "debug"))


def test_strace_follows_children(user):
    script = "strace -f -e trace=execve sh -c '/bin/echo; :' 2>&1 | grep -F 'execve(\"/bin/echo'"
    user.assert_walled(script, "-p", "agent")
    ok(user.jailed(script, "-p", "agent", "-p", "debug"))


def test_only_the_jails_own_processes_can_be_attached_to(user):
    # Where Yama is on, a process must agree to a tracer that is not its ancestor.
    sleeper = user.python("""
        import ctypes, os, signal
        ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_long(-1))
        print(os.getpid(), flush=True); signal.pause()
    """)
    attach = "grep -m1 attached <(exec strace -p $pid 2>&1) && kill $pid"
    ok(user.jailed(f"read pid < <({sleeper}); {attach}", "-p", "debug"))

    outsider = int(user.start(*sleeper.split()).stdout.readline())
    user.assert_walled(f"pid={outsider}; {attach}", "-p", "debug")


@pytest.mark.large
def test_leaksanitizer_works_with_the_debug_profile(user):
    compile_c(user, "int main(void) { return 0; }\n", "-fsanitize=address")
    # ASan's fixed addresses can collide with the wider randomisation of recent kernels.
    script = "setarch -R ./program"
    assert "LeakSanitizer has encountered a fatal error" in user.assert_walled(script).stderr
    ok(user.jailed(script, "-p", "debug"))


RENDER = """
    read < <(python3 -u -m http.server 8000 --bind 127.0.0.1 2>/dev/null)
    chromium --headless --screenshot --dump-dom {} http://localhost:8000/
"""


@pytest.mark.large
@pytest.mark.parametrize("option, flags", [
    ("--no-sandbox", ()),
    ("", ("--set", "syscalls.@namespaces=allow")),
], ids=["the-jail-alone", "its-own-sandbox-too"])
def test_chromium_renders_a_page_served_in_the_jail(user, option, flags):
    user.write(user.project / "index.html", "<p id=sum></p><script>sum.append(6 * 7)</script>")
    page = ok(user.jailed(RENDER.format(option), "-p", "agent", "-p", "browser", *flags))
    assert '<p id="sum">42</p>' in page
    assert (user.project / "screenshot.png").read_bytes().startswith(b"\x89PNG")


def test_the_browser_profile_shows_downloaded_browsers_and_allows_no_namespace(user):
    flags = ("-p", "agent", "-p", "browser")
    browser = user.write(user.home / ".cache/ms-playwright/chromium/chrome", "#!/bin/sh\n", 0o755)
    ok(user.jailed(str(browser), *flags))
    user.assert_walled(f"touch {browser}", *flags)
    user.assert_walled("unshare --user true", *flags)
