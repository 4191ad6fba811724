"""Cgroups for the test user, beneath the one that the tests run in."""

import contextlib
import errno
import os
import uuid
from pathlib import Path

from rig.laptop import UID, wait_for


def own():
    mount = Path("/sys/fs/cgroup")
    if not (mount / "cgroup.procs").exists():
        mount /= "unified"
    return mount / Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()


def make(owner=UID):
    """A cgroup with no controllers, delegated as systemd would."""
    path = own() / f"test-{uuid.uuid4().hex}"
    path.mkdir()
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        os.chown(path / name, owner, owner)
    return path


@contextlib.contextmanager
def entered(path):
    """Moves this process into a cgroup for a while. The processes that it starts stay in there."""
    home = own()
    (path / "cgroup.procs").write_text("0")
    try:
        yield
    finally:
        (home / "cgroup.procs").write_text("0")


def children(path):
    return [child for child in path.iterdir() if child.is_dir()]


def remove(path):
    def removed():
        try:
            path.rmdir()
        except OSError as error:
            assert error.errno == errno.EBUSY
        return not path.exists()

    for child in children(path):
        remove(child)
    wait_for(removed)
