"""ssh includes only files of root's or the user's, but in a jail root's files have no owner."""

from pathlib import Path

import pytest

from rig.laptop import run
from rig.user import ok


@pytest.fixture
def included_files():
    """As systemd and Fedora lay them out: a plain file, a link into /usr, a nested include."""
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/usr/src")
    Path("/usr/src/proxy.conf").write_text("Port 2222\n")
    Path("/usr/src/policy.txt").write_text("Ciphers aes256-ctr\n")
    policy = Path("/etc/crypto-policies/back-ends/openssh.config")
    policy.parent.mkdir(parents=True, exist_ok=True)
    policy.unlink(missing_ok=True)
    policy.symlink_to("/usr/src/policy.txt")
    link, plain = (Path("/etc/ssh/ssh_config.d", name) for name in ("00-a.conf", "00-b.conf"))
    link.symlink_to("/usr/src/proxy.conf")
    plain.write_text(f"User deploy\nInclude {policy}\n")
    closed = plain.with_name("roots-own.off.conf")
    yield closed
    closed.unlink(missing_ok=True)
    for path in (policy, link, plain):
        path.unlink()
    run("umount", "/usr/src")


@pytest.mark.parametrize("flags", [(), ("-p", "agent")])
def test_ssh_reads_the_files_that_its_settings_include(user, included_files, flags):
    settings = ok(user.jailed("ssh -G host", *flags)).splitlines()
    assert {"port 2222", "user deploy", "ciphers aes256-ctr"} <= set(settings)


def test_one_that_only_root_can_read_stops_no_run(user, included_files):
    included_files.touch(0o600)
    ok(user.jailed("true"))
