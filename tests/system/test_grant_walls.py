"""What a jail, or a rename outside, can do while its mounts are changed."""

import os
import signal
import subprocess
import tempfile

import pytest

from rig.laptop import TIMEOUT, UID
from rig.live import LiveJail
from rig.user import assert_refused, ok, pids_named


def test_no_way_up_leads_into_staging_while_the_root_is_replaced(user):
    """strace holds the change just before the pivot. A jail can continue itself with a timer."""
    data = user.mkdir(user.outside / "data")
    jail = LiveJail(user)
    with subprocess.Popen(["strace", "-f", "-p", str(jail.process.pid), "-e", "signal=none",
                           "-e", "trace=pivot_root", "-e", "inject=pivot_root:delay_enter=600s"],
                          stderr=subprocess.PIPE) as tracer:
        try:
            assert b"attached" in tracer.stderr.readline()
            grant = user.start("agentjail", "grant", "--write", data)
            said = b""
            while b"pivot_root(" not in said:
                said += tracer.stderr.read1() or pytest.fail(said.decode())
            for shell in pids_named("bash"):
                os.kill(shell, signal.SIGCONT)
            _, names = jail.run("up=.; for _ in {1..12}; do up+=/..; echo $up/*; done")
        finally:
            tracer.kill()
    assert grant.wait(TIMEOUT) == 0
    assert "/usr " in names and "/memory " not in names
    assert jail.run(f"touch {data}/new") == (0, "")


def test_no_process_gets_a_copy_of_the_mounts_that_a_revoke_would_miss(user):
    copy = "unshare -Um --propagation unchanged true"
    flags = ("--set", "syscalls.@namespaces=allow")
    ok(user.jailed("unshare -Urnpf true", *flags))
    user.assert_walled(copy, *flags)


def test_a_revoke_finds_a_grant_that_the_user_has_renamed(user):
    inner = user.mkdir(user.outside / "data/old/inner")
    jail = LiveJail(user, "--read", user.outside / "data")
    ok(jail.grant("--write", inner))
    moved = inner.parent.rename(user.outside / "data/new") / "inner"
    assert jail.run(f"touch {moved}/before") == (0, "")
    ok(jail.revoke("--write", inner))
    assert jail.run(f"touch {moved}/after")[0] != 0


def test_the_end_of_a_grant_in_tmp_removes_none_of_the_hosts_files(user):
    with tempfile.NamedTemporaryFile(dir="/tmp") as empty:
        os.chown(empty.name, UID, UID)
        jail = LiveJail(user)
        ok(jail.grant("--read", empty.name))
        ok(jail.grant("--write", "/tmp"))
        ok(jail.revoke("--read", empty.name))
        assert os.path.exists(empty.name)


def test_a_grant_goes_into_a_directory_that_the_jail_has_made_read_only(user):
    file = user.write(user.home / ".cache/tool/file", "text\n")
    jail = LiveJail(user)
    assert jail.run("mkdir -p ~/.cache && chmod 555 ~/.cache") == (0, "")
    ok(jail.grant("--read", file.parent))
    assert jail.run(f"cat {file}") == (0, "text\n")


def test_no_grant_opens_a_named_pipe_that_was_granted_for_reading(user):
    pipe = user.outside / "pipe"
    ok(user.free(f"mkfifo {pipe}"))
    jail = LiveJail(user, "--read", pipe)
    assert_refused(jail.grant("--write", user.mkdir(user.outside / "data")), pipe, "--always")
    assert jail.run(f"true 3<>{pipe}")[0] != 0


def test_a_start_mounts_no_file_that_was_swapped_after_its_plan(user):
    """A secret's command runs between the plan and the mounts."""
    file = user.write(user.outside / "file", "planned\n")
    other = user.write(user.outside / "other", "swapped\n")
    swap = user.write(user.outside / "swap", f"#!/bin/sh\nmv {other} {file}; echo value\n", 0o755)
    flags = ("--read", file, "--allow", "api.example.org", "--set", "secrets.KEY=api.example.org",
             "--set", f"secrets.KEY.command={swap}")
    assert_refused(user.jailed(f"cat {file}", *flags), file, "changed while")
    assert ok(user.jailed(f"cat {file}", *flags)) == "swapped\n"
