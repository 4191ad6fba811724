"""A server that runs on data in the project does not start a second time in a jail."""

import subprocess
from pathlib import Path

import pytest

from rig.laptop import wait_for
from rig.user import ok

SERVER = "postgres -D db -c listen_addresses= -k {}"
TAKEN = 'lock file "postmaster.pid" already exists'
NO_NAMESPACES = ("--set", "jail.namespaces=off")


@pytest.fixture
def database(user):
    [*_, programs] = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    user.env["PATH"] += f":{programs}"
    ok(user.free("initdb --no-sync -A trust db"))


def await_ready(server):
    while "ready to accept connections" not in (line := server.stderr.readline()):
        assert line, server
    return server


@pytest.mark.parametrize("first", ["outside", "in another jail"])
def test_postgres_refuses_live_data_as_it_does_outside(user, database, first):
    server = await_ready(user.start(*SERVER.format(user.outside).split()) if first == "outside"
                         else user.start_jailed("(true); " + SERVER.format("/tmp")))
    owner = (user.project / "db/postmaster.pid").read_text().split()[0]

    result = user.jailed(SERVER.format("/tmp"))
    assert result.returncode == 1 and TAKEN in result.stderr and "agentjail" not in result.stderr
    assert (user.project / "db/postmaster.pid").read_text().split()[0] == owner
    assert "db/postmaster.pid names a running process" in user.jailed("true", *NO_NAMESPACES).stderr

    server.terminate()
    server.communicate()
    await_ready(user.start_jailed(SERVER.format("/tmp")))


def test_a_pid_file_beside_a_log_counts_and_a_stale_one_does_not(user):
    server = user.start("bash", "-c", "mkdir run; exec 3>run/log; echo $$ >run/app.pid; echo; read",
                        stdin=subprocess.PIPE)
    server.stdout.readline()
    alive = "kill -0 $(cat run/app.pid)"
    ok(user.jailed(f"{alive} && kill -9 $(cat run/app.pid) && {alive}"))
    assert server.poll() is None

    server.communicate()
    assert user.jailed(alive).returncode == 1


def test_a_shell_or_an_editor_in_the_project_draws_nothing(user):
    user.write(user.project / "yarn.lock", "# yarn\n")
    editor = user.start("bash", "-c", "exec 3>.notes.swp; read", stdin=subprocess.PIPE)
    wait_for((user.project / ".notes.swp").exists)
    assert user.jailed(f"kill -0 {editor.pid}").returncode == 1
    assert ".lock" not in user.jailed("true", *NO_NAMESPACES).stderr
