"""What is particular to the eBPF gate. Every test that uses the test hosts runs on it too."""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import time

import pytest

from rig import cgroups
from rig.internet import ECHO_PORT, WEB, WEB_V6
from rig.laptop import UID, run, wait_for
from rig.user import assert_refused, ok, pids_named, processes
from rig.waiting import is_blocked_in

BPF = ("--set", "jail.gate=bpf")
ALLOW = ("--allow", "allowed.test:*")
only_bpf = pytest.mark.gates("bpf")


def gate_of(user, *flags, **options):
    ok(user.jailed("true", *flags, **options))
    return user.audit("start")[0]["gate"]


def doctors_gate(user):
    report = json.loads(ok(user.agentjail("doctor", "--json")))
    return [wall["detail"] for wall in report["walls"] if wall["name"] == "gate"][0]


def copy_without_setup(user):
    prefix = user.base.with_suffix(".prefix")
    run("cp", "-r", user.prefix, prefix)
    user.env["PATH"] = f"{prefix}/bin:/usr/bin:/bin"
    return prefix


def test_auto_takes_bpf_only_where_there_is_a_cgroup(user):
    assert gate_of(user) == "seccomp" and doctors_gate(user).startswith("seccomp")
    assert_refused(user.jailed("touch ran", *BPF), "no cgroup", "systemd login session")
    assert not (user.project / "ran").exists()

    user.delegate_cgroup()
    assert gate_of(user) == doctors_gate(user) == "bpf"
    assert gate_of(user, "--set", "jail.gate=seccomp") == "seccomp"
    assert gate_of(user, "--net", "none", *BPF) == "none"
    assert cgroups.children(user.cgroup) == []


def test_setup_says_what_it_changes_runs_twice_and_is_undone(user):
    prefix = copy_without_setup(user)
    helper = prefix / "libexec/agentjail/agentjail-attach"
    user.delegate_cgroup()

    def setup(*flags):
        return run(prefix / "bin/agentjail", "setup", *flags, capture_output=True, text=True).stdout

    assert gate_of(user) == "seccomp" and "sudo agentjail setup" in doctors_gate(user)
    assert_refused(user.jailed("true", *BPF), "sudo agentjail setup")
    unprivileged = user.agentjail("setup")
    assert_refused(unprivileged, "nothing was changed", "sudo")
    assert f"{helper} the file capabilities CAP_BPF, CAP_NET_ADMIN" in unprivileged.stdout

    assert "Done" in setup() and "Nothing to change" in setup()
    assert gate_of(user, *BPF) == "bpf"
    assert [path for path in prefix.rglob("*") if "security.capability" in os.listxattr(path)
            or path.stat().st_mode & 0o6000] == [helper]

    assert "Done" in setup("--undo") and "Nothing to change" in setup("--undo")
    assert gate_of(user) == "seccomp"
    shutil.rmtree(prefix)


@pytest.mark.parametrize("place", ["libexec/agentjail/agentjail-attach", "libexec", "."])
@pytest.mark.parametrize("change", [("chown", UID), ("chmod", "o+w")])
def test_setup_takes_only_what_root_alone_can_change(user, place, change):
    prefix = copy_without_setup(user)
    run(*change, prefix / place)
    result = subprocess.run([prefix / "bin/agentjail", "setup"], capture_output=True, text=True)
    assert_refused(result, "others than root")
    assert "security.capability" not in os.listxattr(prefix / "libexec/agentjail/agentjail-attach")
    shutil.rmtree(prefix)


def test_setup_follows_no_link(user):
    prefix = copy_without_setup(user)
    helper = prefix / "libexec/agentjail/agentjail-attach"
    helper.rename(prefix / "other")
    helper.symlink_to(prefix / "other")
    result = subprocess.run([prefix / "bin/agentjail", "setup"], capture_output=True, text=True)
    assert_refused(result, "is a link")
    assert "security.capability" not in os.listxattr(prefix / "other")
    shutil.rmtree(prefix)


@only_bpf
def test_where_the_helper_fails_auto_falls_back_and_bpf_refuses(user, internet):
    """File capabilities have no effect under no_new_privs."""
    command = ("setpriv", "--no-new-privs", "agentjail", *ALLOW)
    assert "hello" in ok(user.run(*command, "--", "curl", "-s", "allowed.test"))
    assert user.audit("start")[0]["gate"] == "seccomp"
    assert_refused(user.run(*command, *BPF, "--", "true"), "agentjail-attach failed")
    assert cgroups.children(user.cgroup) == []
    user.expected_gate = None


@pytest.mark.gates("seccomp", "bpf")
def test_only_the_seccomp_gate_needs_the_supervisor_for_a_connect(user, gate):
    jail = user.start_jailed(user.python("""
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        print("ready", flush=True); input()
        socket.create_connection(server.getsockname()); open("connected", "w")
    """), "--set", "commands.git push=ask", stdin=subprocess.PIPE)
    jail.stdout.readline()
    jail.send_signal(signal.SIGSTOP)
    print(file=jail.stdin, flush=True)
    if gate == "bpf":
        wait_for((user.project / "connected").exists)
    else:
        wait_for(lambda: is_blocked_in(*pids_named("python3"), "connect"))
        assert not (user.project / "connected").exists()
    jail.send_signal(signal.SIGCONT)
    assert jail.wait() == 0


@only_bpf
def test_getpeername_shows_what_was_dialled(user, internet):
    ok(user.jailed(user.python(f"""
        import ctypes, socket
        named = socket.gethostbyname("allowed.test")
        for family, host in ((2, named), (2, "{WEB}"), (10, "::ffff:{WEB}"), (10, "{WEB_V6}")):
            client = socket.socket(family); client.connect((host, 80))
            assert client.getpeername()[:2] == (host, 80)
        server = socket.create_server(("::1", 0), family=10)
        ctypes.CDLL(None).connect(client.fileno(), bytes(16), 16)
        client.connect(server.getsockname())
        assert client.getpeername() == server.getsockname()
    """), *ALLOW, "--allow", WEB, "--allow", WEB_V6))


SENDERS = """
    import errno, socket, sys
    def attempt(family, kind, host, connected):
        with socket.socket(family, kind) as client:
            client.settimeout(60)
            try:
                if connected:
                    client.connect((host, 80 if kind == 1 else 7))
                    client.send(b"GET /\\r\\n")
                else:
                    client.sendto(b"hi", (host, 7))
                # The kernel picks one of these as the source only on a route through loopback.
                source = client.getsockname()[0].removeprefix("::ffff:")
                return "kept" if kind == 2 and source in ("198.18.0.1", "::1") else "sent"
            except OSError as error:
                return errno.errorcode[error.errno]
    print("ready", flush=True); input()
    print(*sorted({attempt(family, kind, host, connected)
                   for family, host in ((2, "%s"), (10, "::ffff:%s"), (10, "%s"))
                   for kind, connected in ((1, True), (2, True), (2, False))}))
""" % (WEB, WEB, WEB_V6)


@only_bpf
def test_with_a_real_route_the_program_alone_refuses(user, internet):
    script = user.python(SENDERS)
    jail = user.start_jailed(script, stdin=subprocess.PIPE)
    jail.stdout.readline()
    [client] = pids_named("python3")
    in_namespace = ("nsenter", f"--net=/proc/{client}/ns/net")

    run(*internet.inside("ip", "link", "add", "leak", "type", "veth", "peer", "leak", "netns",
                         client))
    routes = "route add default via 192.0.2.1\nroute add default via 2001:db8:1::1\n"
    for ip, last in ((internet.inside("ip"), 1), ((*in_namespace, "ip"), 2)):
        run(*ip, "-batch", "-", text=True, input=f"""address add 192.0.2.{last}/24 dev leak
            address add 2001:db8:1::{last}/64 dev leak nodad
            link set leak up\n{routes if last == 2 else ""}""")

    # The same namespace, but not the jail's cgroup.
    free = run(*in_namespace, *script.split(), input="\n", text=True, capture_output=True)
    assert free.stdout == "ready\nsent\n"

    jail.send_signal(signal.SIGSTOP)
    print(file=jail.stdin, flush=True)
    assert jail.stdout.readline() == "EPERM kept\n"
    jail.send_signal(signal.SIGCONT)
    assert jail.wait() == 0
    run(*internet.inside("sh", "-c", "ip link delete leak || true"))


@only_bpf
def test_killing_the_supervisor_leaves_the_program_attached(user, internet):
    """The jail's processes are gone by then, so root puts another in its cgroup and namespace."""
    jail = user.start_jailed("echo ready; sleep infinity", *ALLOW)
    jail.stdout.readline()
    [cgroup] = cgroups.children(user.cgroup)
    [sleeper] = wait_for(lambda: pids_named("sleep"))
    namespace = os.open(f"/proc/{sleeper}/ns/net", os.O_RDONLY)
    jail.kill()
    wait_for(lambda: not processes())

    def attempt(enter):
        code = f"import socket; print(socket.socket().connect_ex(('{WEB}', {ECHO_PORT})))"
        script = f'{enter}; exec nsenter --net=/proc/self/fd/{namespace} python3 -c "$0"'
        return run("sh", "-c", script, code, pass_fds=[namespace], capture_output=True).stdout

    assert attempt(f"echo 0 >{cgroup}/cgroup.procs") == b"1\n"
    assert attempt("true") == b"101\n"
    os.close(namespace)


@only_bpf
def test_the_program_leaves_other_namespaces_alone(user, internet):
    jail = user.start_jailed("echo ready; read", stdin=subprocess.PIPE)
    jail.stdout.readline()
    [cgroup] = cgroups.children(user.cgroup)
    assert "hello" in ok(user.free(f"echo 0 >{cgroup}/cgroup.procs && curl -s {WEB}"))


@only_bpf
def test_refusals_that_the_ring_cannot_hold_are_counted(user, gate):
    jail = user.start_jailed(user.python(f"""
        import socket
        print("ready", flush=True); input()
        client = socket.socket()
        print(sum(client.connect_ex(("{WEB}", 81)) == 1 for _ in range(12000)), flush=True)
    """), stdin=subprocess.PIPE)
    jail.stdout.readline()
    jail.send_signal(signal.SIGSTOP)
    print(file=jail.stdin, flush=True)
    assert jail.stdout.readline() == "12000\n"
    jail.send_signal(signal.SIGCONT)
    assert "too fast to be logged" in jail.communicate()[1]

    lost = int(user.audit("limit")[0]["reason"].split()[0])
    assert lost > 0 and lost + user.audit("connect")[-1]["count"] == 12000


ASK_HELPER = """
    import ctypes, os, socket, subprocess, sys
    helper, first, second = sys.argv[1:]
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def socket_from(flags):
        if os.fork() == 0:
            assert ctypes.CDLL(None).unshare(flags) == 0
            sample = socket.socket()
            socket.send_fds(theirs, [b"."], [sample.fileno()])
            os._exit(0)
        os.wait()
        return socket.recv_fds(ours, 1, 1)[1][0]

    def descriptor(word):
        flags = {"own": 0x50000000, "host": 0, "user-only": 0x10000000}
        if word in flags:
            return socket_from(flags[word])
        return int(word) if word.isdigit() else os.open(word, os.O_RDONLY)

    ours.send(b"agentjail helper protocol 3")
    for fd in (descriptor(first), descriptor(second)):
        socket.send_fds(ours, [bytes(256)], [fd])
    subprocess.run(["sh", "-c", 'exec "$0" 3<&0', helper], stdin=theirs)
    theirs.close()
    ours.recv(256)  # its greeting
    while (reply := socket.recv_fds(ours, 256, 1))[0]:
        print(os.readlink(f"/proc/self/fd/{reply[1][0]}") if reply[1] else reply[0].decode())
"""


def ask_helper(user, first, second, **options):
    helper = user.prefix / "libexec/agentjail/agentjail-attach"
    return ok(user.free(f"{user.python(ASK_HELPER)} {helper} {first} {second}", **options))


def bpftool(*words):
    return json.loads(run("bpftool", "-j", *words, capture_output=True).stdout.strip() or "[]")


@pytest.fixture
def cgroup():
    path = cgroups.make()
    yield path
    cgroups.remove(path)


def test_the_helper_hands_back_maps_and_never_a_program(user, cgroup):
    assert ask_helper(user, cgroup, "own").split() == ["anon_inode:bpf-map"] * 4
    assert len(bpftool("cgroup", "show", cgroup)) == 7


@pytest.mark.parametrize("first, second, objection", [
    ("{}", "host", "not in a network namespace of the caller's own"),
    ("{}", "user-only", "not in a network namespace of the caller's own"),
    ("{}", "/proc/self/ns/net", "not a socket"),
    ("{}", "{}", "not a socket"),
    ("own", "{}", "not a cgroup"),
    ("{}/cgroup.procs", "own", "not a cgroup"),
    (".", "own", "not a cgroup"),
])
def test_the_helper_refuses_wrong_descriptors(user, cgroup, first, second, objection):
    assert objection in ask_helper(user, first.format(cgroup), second.format(cgroup))
    assert bpftool("cgroup", "show", cgroup) == []


def test_the_helper_refuses_what_is_another_users_or_in_use(user, cgroup):
    os.chown(cgroup, UID + 1, UID + 1)
    assert "another user's" in ask_helper(user, cgroup, "own")
    os.chown(cgroup, UID, UID)

    ours, theirs = socket.socketpair()
    code = "from socket import *; send_fds(socket(fileno=0), [b'.'], [socket().detach()])"
    run("unshare", "--user", "--net", "python3", "-c", code, stdin=theirs)
    [roots] = socket.recv_fds(ours, 1, 1)[1]
    assert "of the caller's own" in ask_helper(user, cgroup, roots, pass_fds=[roots])

    (cgroup / "inner").mkdir()
    occupant = user.start("sleep", "infinity")
    (cgroup / "inner/cgroup.procs").write_text(str(occupant.pid))
    assert "processes in it" in ask_helper(user, cgroup, "own")
    occupant.kill()
    assert bpftool("cgroup", "show", cgroup) == []


@pytest.mark.parametrize("mode, attaches", [("multi", True), ("override", False)])
def test_the_helper_displaces_no_program_from_above(user, cgroup, mode, attaches):
    lender, inner = cgroup / "lender", cgroup / "inner"
    for path in (lender, inner):
        path.mkdir()
        os.chown(path, UID, UID)
    ask_helper(user, lender, "own")
    [program] = [each["id"] for each in bpftool("cgroup", "show", lender)
                 if each["name"] == "aj_connect4"]
    run("bpftool", "cgroup", "attach", cgroup, "connect4", "id", program, mode)

    assert ("would displace" not in ask_helper(user, inner, "own")) == attaches


def gate_objects():
    found = bpftool("prog", "show") + bpftool("map", "show")
    return {(each["type"], each["id"]) for each in found
            if each.get("name", "").startswith(("aj_", "gate."))}


@pytest.mark.serial
@pytest.mark.timeout(1800)
@only_bpf
def test_after_200_runs_some_of_them_killed_nothing_is_left(user, gate):
    before = gate_objects()
    seen = set()
    dice = random.Random(4)
    start = time.monotonic()
    ok(user.jailed("true", *BPF))
    usual = time.monotonic() - start

    for number in range(200):
        jail = user.start_jailed("echo ready; read || true", *BPF, stdin=subprocess.PIPE)
        if number == 0:
            jail.stdout.readline()
            seen = gate_objects() - before
        if number % 3 == 0:
            time.sleep(dice.random() * usual)
            jail.kill()
        jail.communicate()
        assert jail.returncode in (0, -signal.SIGKILL)
    wait_for(lambda: not processes())
    ok(user.jailed("true", *BPF))

    assert len(seen) >= 12
    assert cgroups.children(user.cgroup) == []
    wait_for(lambda: gate_objects() <= before)
