"""What the recording and the reading of stored data share."""

import contextlib
from pathlib import Path

from rig.laptop import run

TAR = ("tar", "--numeric-owner", "--xattrs", "--xattrs-include=user.*")


@contextlib.contextmanager
def fixed_home(user):
    """Stored data holds absolute paths, so a sample needs the same home on every machine."""
    home = Path("/run/sample/home")
    home.mkdir(parents=True, exist_ok=True)
    run("mount", "--bind", user.mkdir(user.base / "sample"), home)
    user.home = home
    user.env["HOME"] = str(home)
    try:
        yield
    finally:
        run("umount", "--lazy", home)
