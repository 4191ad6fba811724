"""The eBPF gate as a logged-in user gets it, after `sudo agentjail setup`."""

import os
import signal
import socket
from pathlib import Path

import pytest

from rig.laptop import wait_for


def scopes():
    manager = Path(f"/sys/fs/cgroup/user.slice/user-{os.getuid()}.slice/user@{os.getuid()}.service")
    return [path for path, _, _ in os.walk(manager) if "agentjail-" in path]


def await_no_scopes():
    wait_for(lambda: not scopes())


@pytest.mark.parametrize("setting, gate", [("auto", "bpf"), ("seccomp", "seccomp")])
def test_both_gates_give_the_same_verdicts_and_name_the_program(jails, setting, gate):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        jail = jails.start("--set", f"jail.gate={setting}", "--allow", f"localhost:{port}",
                           "--no-ask", *jails.python(f"""
            import ctypes, socket, threading
            def work():
                ctypes.CDLL(None).prctl(15, b"HTTP Client", 0, 0, 0)
                print(socket.socket().connect_ex(("192.0.2.1", 80)))
                print(socket.create_connection(("127.0.0.1", {port})).recv(2))
            threading.Thread(target=work).start()
        """))
        with server.accept()[0] as client:
            client.sendall(b"hi")
        assert jail.communicate()[0] == "1\nb'hi'\n"

    assert jails.audit("start")[0]["gate"] == gate
    assert [(line["subject"], line["verdict"], line["program"])
            for line in jails.audit("connect")] == [
        ("192.0.2.1:80", "deny", "python3"), (f"localhost:{port}", "allow", "python3")]


def test_a_killed_run_leaves_no_scope(jails):
    await_no_scopes()
    jail = jails.start("--", "sh", "-c", "echo ready; read line")
    assert jail.stdout.readline() == "ready\n" and scopes()
    jail.kill()
    await_no_scopes()


@pytest.fixture
def bus_path(jails, tmp_path):
    """The path of the session bus, in a runtime directory that only appears to have a systemd."""
    runtime = tmp_path / "run"
    (runtime / "systemd").mkdir(parents=True)
    (runtime / "systemd/private").touch()
    jails.env["XDG_RUNTIME_DIR"] = str(runtime)
    return runtime / "bus"


def test_without_a_scope_from_systemd_the_run_falls_back_and_says_so(jails, bus_path):
    bus_path.touch()
    result = jails.run("--cpus", "1", "--", "nproc")
    assert result.stdout == "1\n" and "limits were held without a cgroup" in result.stderr
    assert jails.audit("start")[0]["gate"] == "seccomp"
    assert jails.run("--set", "jail.gate=bpf", "--", "true").returncode == 125


def test_the_run_falls_back_when_the_scope_helper_is_killed(jails, bus_path):
    with socket.create_server(str(bus_path), family=socket.AF_UNIX) as bus:
        jail = jails.start("--cpus", "1", "--", "nproc")
        with bus.accept()[0] as asker:
            assert asker.recv(1) == b"\0"
            [helper] = Path(f"/proc/{jail.pid}/task/{jail.pid}/children").read_text().split()
            assert Path(f"/proc/{helper}/comm").read_text() == "agentjail-scope\n"
            os.kill(int(helper), signal.SIGKILL)
            out, err = jail.communicate()
    assert out == "1\n" and "limits were held without a cgroup" in err
    assert jails.audit("start")[0]["gate"] == "seccomp"
