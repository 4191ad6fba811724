"""How helpers start: each checks agentjail's version, and the confined ones cannot be read."""

import os
import socket
import subprocess

import pytest

from rig.review import commit_files, reviewed
from rig.user import ok, pids_named

GREETING = b"agentjail helper protocol 3"
OTHER_GREETING = b"agentjail helper protocol 99"
OTHER_VERSION = "is from another version of agentjail"


def copy_with_newer_helper(user, name):
    ok(user.free(f"cp -r {user.prefix} ~/moved"))
    user.expected_gate = None  # The copy has no privilege, and so no eBPF gate.
    user.write(user.home / "moved/libexec/agentjail" / name,
               f"#!/bin/sh\nprintf '{OTHER_GREETING.decode()}' >&3\nexec /bin/sleep 600\n", 0o755)
    return user.home / "moved/bin/agentjail"


def test_a_broker_of_another_version_leaves_the_jail_without_a_network(user, internet):
    fetch = ("--set", "network.allowed.test=allow", "--", "curl", "-sf", "http://allowed.test/")
    assert "hello" in ok(user.agentjail(*fetch))
    result = user.run(copy_with_newer_helper(user, "agentjail-broker"), *fetch)
    assert result.returncode != 0 and result.stdout == ""
    assert f"agentjail-broker {OTHER_VERSION}" in result.stderr


def test_doctor_names_a_keeper_of_another_version(user):
    result = user.run(copy_with_newer_helper(user, "agentjail-keeper"), "doctor")
    assert result.returncode != 0 and f"agentjail-keeper {OTHER_VERSION}" in result.stdout


def test_diff_refuses_a_helper_of_another_version(user):
    commit_files(user, {"a": "a\n"})
    reviewed(user, "echo b >a")
    result = user.run(copy_with_newer_helper(user, "agentjail-diff"), "diff")
    assert "+b\n" not in result.stdout
    assert f"agentjail-diff {OTHER_VERSION}" in result.stderr + result.stdout


@pytest.mark.parametrize("name", ["attach", "broker", "diff", "keeper", "login", "prompt", "scope"])
@pytest.mark.parametrize("greeting", [GREETING, OTHER_GREETING, GREETING + b"0", bytes(256)],
                         ids=["same", "other", "longer", "none"])
def test_a_helper_refuses_an_agentjail_of_another_version(user, name, greeting):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        ours.send(greeting)
        ours.shutdown(socket.SHUT_WR)
        helper = user.start("sh", "-c", 'exec "$0" 3<&0',
                            user.prefix / f"libexec/agentjail/agentjail-{name}", stdin=theirs)
        said = helper.communicate()[1]
        assert ours.recv(256) == GREETING
    assert (OTHER_VERSION in said) == (greeting != GREETING)
    assert helper.returncode == 125 or greeting == GREETING


def test_the_users_other_processes_cannot_read_the_broker(user):
    jail = user.start_jailed("getent hosts allowed.test; cat", "--set",
                             "network.allowed.test=allow", stdin=subprocess.PIPE)
    jail.stdout.readline()
    [broker] = pids_named("agentjail-broker")
    ordinary = user.start("sh", "-c", "echo; cat", stdin=subprocess.PIPE)
    ordinary.stdout.readline()
    ok(user.free(f"cat /proc/{ordinary.pid}/environ"))
    assert "Permission denied" in user.free(f"cat /proc/{broker}/environ").stderr
    assert os.path.exists(f"/proc/{broker}")
