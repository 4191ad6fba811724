"""Helpers for the tests of review mode."""

import json
import os
import stat

from rig.user import ok

REVIEW = ("--review", "-p", "git")


def snapshot(top, without=()):
    """Maps each path beneath a directory to its type, mode and content."""
    found = {}
    for directory, directories, files in os.walk(top):
        directories[:] = [name for name in directories if name not in without]
        for name in directories + files:
            path = os.path.join(directory, name)
            mode = os.lstat(path).st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, top)] = (stat.filemode(mode), content)
    return found


def reviewed(user, script, *flags, **options):
    """Runs a script under review, and returns what agentjail printed."""
    result = user.jailed(f"set -e; {script}", *REVIEW, *flags, **options)
    ok(result)
    return result.stderr


def report(user, *arguments, **options):
    return json.loads(ok(user.agentjail("diff", "--json", *arguments, **options)))


def listed(user, **options):
    return {file["path"]: file["change"] for file in report(user, **options)["files"]}


def reviews(user):
    lines = map(json.loads, ok(user.agentjail("ps", "--json")).splitlines())
    return [line for line in lines if line["state"] == "review"]


def commit_files(user, files):
    user.init_repository()
    for name, text in files.items():
        user.write(user.project / name, text)
    ok(user.free("git add -A; git commit -qm files"))


def assert_clean(user, **options):
    result = user.free("git fsck --no-dangling --no-progress && git status --porcelain", **options)
    assert (ok(result), result.stderr) == ("", "")
