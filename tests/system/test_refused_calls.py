"""The summary names what the kernel's filters refused, with the cure."""

import platform
import signal
import socket
import subprocess

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.user import assert_refused, ok
from test_platforms import without_listener
from test_syscalls import build

OFF = ("--set", "jail.namespaces=off")


@pytest.mark.gates("seccomp", "bpf")
def test_a_refused_call_is_named_once_with_a_cure_that_works(user):
    script = "strace -o /dev/null true; strace -o /dev/null true"
    result = user.assert_walled(script)
    assert result.stderr.count("agentjail: refused the system call ptrace (strace)\n") == 1
    assert "under [syscalls]: @debug = allow\n" in result.stderr
    first = user.audit("syscall")[0]
    assert (first["verdict"], first["program"]) == ("deny", "strace")
    cured = user.jailed(script, "--set", "syscalls.@debug=allow")
    assert (cured.returncode, cured.stderr) == (0, "")


@pytest.mark.parametrize("call, flags, error, named, cure", [
    ("syscall(SYS_keyctl, 1, 0)", (), "EPERM", "keyctl", "the user's secrets, under [syscalls]"),
    ("syscall(SYS_ptrace, 0, 0, 0, 0)", OFF, "EPERM", "ptrace", "@debug = allow"),
    ("syscall(SYS_unshare, CLONE_NEWUSER)", ("--net", "none"), "EPERM", "unshare", "@namespaces ="),
    ("syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0)", (), "EPERM", "clone", "@namespa"),
    ("syscall(SYS_clone, CLONE_NEWUSER | CLONE_NEWNS | SIGCHLD, 0, 0, 0, 0)", (), "EPERM", "clone",
     "no rule allows @mount"),
    ("syscall(SYS_unshare, CLONE_NEWUSER | CLONE_NEWNS)", ("--set", "syscalls.@namespaces=allow"),
     "EPERM", "unshare", "no rule allows @mount"),
    ("syscall(SYS_sethostname, 0, -1)", (), "EPERM", "sethostname", "no rule allows @system"),
    ("syscall(SYS_sync)", ("--set", "syscalls.sync=deny"), "EPERM", "sync", "sync = allow"),
    ("syscall(SYS_connect, -1, 0, 0)", ("--set", "syscalls.@network=deny"), "EPERM", "connect",
     "@network = allow"),
    ("socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP)", (), "EPROTONOSUPPORT", "ICMP socket", "curl"),
])
def test_each_kind_of_refusal_has_its_own_cure(user, call, flags, error, named, cure):
    result = user.jailed(build(user, call), *flags)
    assert ok(result) == error + "\n"
    assert f" {named} (probe)\n" in result.stderr and cure in result.stderr


def test_calls_that_programs_try_and_do_without_are_not_named(user):
    calls = ("SYS_clone3, 0, 0", "SYS_io_uring_setup, 0, 0", "SYS_userfaultfd, 1", "999",
             "SYS_kcmp, self, self, 1, 0, 0", "SYS_socket, AF_INET, SOCK_STREAM, 262")
    result = user.jailed(build(user, ", ".join(f"syscall({call})" for call in calls)))
    assert (ok(result), result.stderr) == ("EPROTONOSUPPORT\n", "")


def test_with_no_listener_the_kernel_refuses_by_itself(user):
    probe = build(user, "syscall(SYS_ptrace, 0, 0, 0, 0)")
    result = user.run(*without_listener(user), "--net", "none", "--", "sh", "-c", probe)
    assert (ok(result), result.stderr) == ("EPERM\n", "")


def test_a_flood_of_refused_calls_is_one_line_and_holds_up_no_grant(user):
    probe = build(user, "({ fork(); fork(); fork(); while (syscall(SYS_keyctl, 1, 0) < 0); 0; })")
    jail = user.start_jailed(probe)
    wait_for(lambda: "keyctl" in user.agentjail("log").stdout)
    ok(user.agentjail("grant", "--read", user.outside))
    jail.terminate()
    assert jail.communicate()[1].count("refused") == 1
    # An event has a line, and one for its count. A process that has just been killed has no name.
    lines = user.audit("syscall")
    assert len(lines) <= 4 and any("count" in line for line in lines)


def test_a_daemons_socket_may_be_written_in_any_way_but_relative(user):
    path = user.mkdir(user.outside / ("long" * 25)) / "socket"
    ok(user.free(user.python("import socket; socket.socket(socket.AF_UNIX).bind('socket')"),
                 cwd=path.parent))
    connect = user.python("import socket; s = socket.socket(socket.AF_UNIX); s.connect('socket'); "
                          "s.recv(1)")
    result = user.jailed(f"cd {path.parent} && {connect}",
                         "--set", f"jail.daemon-sockets={path}, {path.parent}//./socket")
    assert ok(result) == "" and f"refused {path} (python3)\n" in result.stderr
    assert_refused(user.jailed("true", "--set", "jail.daemon-sockets=~/socket"), "absolute")


if platform.machine() == "x86_64":
    @pytest.mark.gates("seccomp", "bpf")
    @pytest.mark.parametrize("flags", [(), ("--cpus", "1")])
    def test_a_32_bit_program_is_named_wherever_it_is_started(user, flags):
        user.write(user.project / "old.s", "movl $1, %eax\nmovl $0, %ebx\nint $0x80\n")
        ok(user.free("as --32 -o old.o old.s && ld -m elf_i386 -o old old.o"))
        result = user.jailed("./old; echo $?", *flags)
        assert ok(result) == f"{128 + signal.SIGSYS}\n"
        assert "refused 32-bit code (old)\n" in result.stderr and "64-bit build" in result.stderr

    @pytest.mark.parametrize("command", [(), ("learn",)])
    def test_a_32_bit_call_fails_even_if_the_signal_is_ignored(user, command):
        """42 is pipe() there, and here it is connect(), which the supervisor lets through."""
        probe = build(user, '({ long r = 42; signal(SIGSYS, SIG_IGN); '
                            '__asm__ volatile("int $0x80" : "+a"(r) : "b"(0)); errno = -r; r; })')
        assert user.jailed(probe, *command, stderr=subprocess.STDOUT).stdout.startswith("ENOSYS\n")


@pytest.mark.large
@pytest.mark.gates("seccomp", "bpf")
def test_the_socket_of_nixs_daemon_is_named_with_a_cure_that_works(user):
    assert "/nix/var/nix/daemon-socket/socket" in ok(user.agentjail("profiles", "base"))
    path = user.mkdir(user.outside / "nix/daemon-socket") / "socket"
    flags = ("--set", f"jail.daemon-sockets={path}")
    nix = f"NIX_STATE_DIR={path.parents[1]} nix-store --gc --print-roots"
    assert ok(user.jailed(f"test -e {path} || echo none", *flags)) == "none\n"

    with socket.create_server(str(path), family=socket.AF_UNIX) as daemon:
        path.chmod(0o666)
        assert user.jailed("true", *flags).stderr == ""
        result = user.jailed(nix, *flags)
        assert result.returncode == 1 and f"refused {path} (nix-store)\n" in result.stderr
        assert f"under [filesystem]: {path} = write\n" in result.stderr
        daemon.setblocking(False)
        with pytest.raises(BlockingIOError):
            daemon.accept()

        daemon.settimeout(TIMEOUT)
        for script, grant in [(nix, ("--set", f"filesystem.{path}=write")), (f"read; {nix}", ())]:
            jail = user.start_jailed(f"echo; {script}", *flags, *grant, stdin=subprocess.PIPE)
            jail.stdout.readline()
            if not grant:
                ok(user.agentjail("grant", "--write", path))
            jail.stdin.close()
            with daemon.accept()[0] as client:
                assert client.recv(4) == b"cxin"
            assert "agentjail: refused" not in jail.stderr.read()
