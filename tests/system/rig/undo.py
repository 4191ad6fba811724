"""Helpers for the tests of `undo`."""

import hashlib
import json
import os
import re
import stat
import tempfile
from pathlib import Path

from rig.laptop import run
from rig.review import commit_files
from rig.user import ok

CHECKPOINTS = ("-p", "git", "--set", "jail.checkpoints=on")
OBJECTS = re.compile(r"(.*/)?\.git/(.*/)?objects(/.+)?", re.S)
WORK = """
    echo edited >>a; echo staged >b; git add b; echo note >note; echo data >dev.sqlite
    echo stashed >>src/c; git stash push -q src/c; git branch topic; git tag -am one v1
"""


def jailed(user, script, *flags, **options):
    ok(user.jailed(f"set -e\n{script}", *CHECKPOINTS, *flags, **options))


def undo(user, *arguments, **options):
    return ok(user.agentjail("undo", *arguments, **options))


def way_back(output):
    return re.search(r"To go back: agentjail undo --to (\w+)", output)[1]


def checkpoints(user):
    return [json.loads(line) for line in ok(user.agentjail("checkpoints", "--json")).splitlines()]


def copy_of(user, top=None):
    copy = Path(tempfile.mkdtemp(dir=user.base)) / "copy"
    run("cp", "-a", top or user.project, copy)
    return copy


def exact(top, without=None, times=False):
    """Maps each path to its type and mode, its content, and the first name of its inode."""
    found = {".": (stat.filemode(os.lstat(top).st_mode),)}
    first_names = {}
    for directory, directories, files in os.walk(top):
        directories[:] = sorted(name for name in directories if name != without)
        for name in directories + sorted(files):
            path = os.path.join(directory, name)
            relative, status = os.path.relpath(path, top), os.lstat(path)
            content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
            if stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    content = hashlib.file_digest(file, "sha1").hexdigest()
            first = first_names.setdefault(status.st_ino, relative)
            found[relative] = (stat.filemode(status.st_mode), content, first,
                               times and content and status.st_mtime_ns)
    return found


def assert_same(project, copy):
    """The project may have more of git's objects than the copy, and nothing else."""
    wanted = exact(copy)
    found = {path: state for path, state in exact(project).items()
             if path in wanted or not OBJECTS.fullmatch(path)}
    assert found == wanted, sorted(found.items() ^ wanted.items(), key=str)


def assert_sound(user, **options):
    result = user.free("git fsck --no-dangling --no-progress", **options)
    assert (ok(result), result.stderr) == ("", "")


def make_unsaved_work(user):
    """A repository with an edit, staged text, a note, an ignored file, a stash and refs."""
    commit_files(user, {"a": "a\n", "b": "b\n", "src/c": "c\n",
                        ".gitignore": "dev.sqlite\nnode_modules\n*.o\n"})
    ok(user.free(WORK))
    return user.project
