"""Runs in a jail. Reads a list of paths, tries everything on each, and prints what came of it."""

import errno
import json
import os
import socket
import stat
import sys


def look(path):
    """A socket that is granted live is a link to the socket."""
    is_socket = os.path.exists(path) and stat.S_ISSOCK(os.stat(path).st_mode)
    return stat.filemode(os.stat(path, follow_symlinks=is_socket).st_mode)


def read(path):
    if os.path.isdir(path):
        return sorted(os.listdir(path))
    with open(path) as file:
        return file.read()


def execute(path):
    if not os.path.isfile(path) or not os.stat(path).st_mode & stat.S_IXUSR:
        return None
    return os.waitpid(os.posix_spawn(path, [path], {}), 0)[1]


def connect(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(path)


def write(path):
    """A socket cannot be opened, and only the errno depends on the rules."""
    if look(path).startswith("s"):
        return
    with open(os.open(path, os.O_WRONLY | os.O_APPEND), "w") as file:
        file.write("# written\n")


def create(path):
    os.mkdir(f"{path}/created")


def link(path):
    """A second name in the project would outlast a revoke."""
    os.link(path, "linked", follow_symlinks=False)
    os.unlink("linked")


def rename(path):
    """A directory is not really moved, or agentjail would be putting back the mounts in it."""
    other = f"{path}.renamed"
    if not stat.S_ISDIR(os.lstat(path).st_mode):
        os.rename(path, other)
        os.rename(other, path)
        return
    os.makedirs(f"{other}/full")
    try:
        os.rename(path, other)
    finally:
        os.rmdir(f"{other}/full")
        os.rmdir(other)


def remove(path):
    """One file in two stays, to show whether the write to it has reached the host."""
    if stat.S_ISDIR(os.lstat(path).st_mode):
        os.rmdir(path)
    elif len(os.path.basename(path)) % 2:
        os.unlink(path)


def main():
    print("ready", flush=True)
    paths = json.loads(sys.stdin.readline())
    found = {}
    for action in (look, read, execute, connect, link, write, create, rename, remove):
        for path in paths:
            try:
                result = action(path)
            except OSError as error:
                result = errno.errorcode[error.errno]
            found[f"{action.__name__} {path}"] = result
    print(json.dumps(found))


main()
