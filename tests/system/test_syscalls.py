"""The seccomp filters, on the real kernel."""

import platform
import shutil
import signal

import pytest

from rig.laptop import UID
from rig.user import ok

ON_X86 = platform.machine() == "x86_64"

PRELUDE = r"""
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
static struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
static struct sock_fprog program = { 1, &allow };
static char zeros[4096];
int main(void) {
    pid_t self = getpid();
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    long result = (CALL);
    if (getpid() == self)
        puts(result < 0 ? strerrorname_np(errno) : "done");
}
"""


def build(user, call):
    user.write(user.project / "probe.c", PRELUDE.replace("CALL", call))
    ok(user.free("cc -o probe probe.c"))
    return "exec ./probe"


@pytest.mark.parametrize("call, refusal", [
    ("syscall(SYS_io_uring_setup, 4, zeros)", "ENOSYS"),
    ("syscall(SYS_clone3, &(struct clone_args){ .exit_signal = SIGCHLD }, 64)", "ENOSYS"),
    ("syscall(SYS_clone, CLONE_NEWUSER | SIGCHLD, 0, 0, 0, 0)", "EPERM"),
    ("syscall(SYS_unshare, CLONE_NEWUSER)", "EPERM"),
    ("syscall(SYS_seccomp, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program)", "EPERM"),
    ("syscall(SYS_seccomp, 1, 1L << 32 | SECCOMP_FILTER_FLAG_NEW_LISTENER, &program)", "EPERM"),
    ("syscall(SYS_keyctl, 1, 0)", "EPERM"),
    ("syscall(SYS_ptrace, 0, 0, 0, 0)", "EPERM"),
    ("syscall(SYS_userfaultfd, 1)", "ENOSYS"),
    ("syscall(SYS_socket, AF_NETLINK, SOCK_RAW, 15)", "EPROTONOSUPPORT"),
])
@pytest.mark.parametrize("mode", ["allowlist", "none"])
def test_calls_that_would_lead_around_the_filter_are_refused(user, call, refusal, mode):
    probe = build(user, call)
    assert ok(user.jailed(probe, "--net", mode)) == refusal + "\n"
    assert ok(user.free(probe)) == "done\n"


@pytest.mark.parametrize("call", [
    "syscall(SYS_socket, AF_VSOCK, SOCK_STREAM, 0)",
    "syscall(SYS_socket, 1L << 32 | AF_VSOCK, SOCK_STREAM, 0)",
    "syscall(SYS_socket, AF_INET, SOCK_STREAM, 262)",
    "syscall(SYS_socket, AF_INET6, SOCK_STREAM, 1L << 32 | 262)",
])
def test_vsock_and_mptcp_sockets_cannot_be_made(user, call):
    probe = build(user, call)
    if ok(user.free(probe)) != "done\n":
        pytest.skip("this kernel has no such sockets")
    assert ok(user.jailed(probe)) in ("EAFNOSUPPORT\n", "EPROTONOSUPPORT\n")


@pytest.mark.parametrize("arguments", [
    "AF_PACKET, SOCK_RAW, 0", "AF_INET, SOCK_RAW, IPPROTO_ICMP", "AF_INET, SOCK_PACKET, 0",
    "AF_INET6, SOCK_RAW | SOCK_CLOEXEC, IPPROTO_TCP", "AF_INET, SOCK_DGRAM, IPPROTO_ICMP",
])
def test_raw_packet_and_icmp_sockets_cannot_be_made(user, arguments):
    probe = build(user, f"syscall(SYS_socket, {arguments})")
    assert ok(user.jailed(probe)) in ("EAFNOSUPPORT\n", "EPROTONOSUPPORT\n")
    # Any user has these in namespaces of their own.
    control = f"echo 0 0 >/proc/sys/net/ipv4/ping_group_range; {probe}"
    assert ok(user.run("unshare", "-rn", "sh", "-c", control)) == "done\n"


@pytest.mark.skipif(not ON_X86, reason="these entry points are x86's")
@pytest.mark.parametrize("call", [
    '({ long r = 20; __asm__ volatile("int $0x80" : "+a"(r)); r; })',
    "syscall(0x40000000 | SYS_getpid)",
])
def test_the_32_bit_and_x32_entry_points_end_the_process(user, call):
    probe = build(user, call)
    assert user.jailed(probe).returncode == -signal.SIGSYS
    assert user.free(probe).returncode != -signal.SIGSYS


def test_a_setuid_program_gains_nothing(user):
    program = user.outside / "id"
    shutil.copy("/usr/bin/id", program)
    program.chmod(0o4755)
    assert ok(user.jailed(f"{program} -u", "--read", user.outside)) == f"{UID}\n"
    assert ok(user.free(f"{program} -u")) == "0\n"


def test_an_unknown_call_gets_enosys_and_a_recent_one_works(user):
    assert ok(user.jailed(build(user, "syscall(999)"))) == "ENOSYS\n"
    mseal = build(user, "syscall(462, 0, 0, 0)")
    assert ok(user.jailed(mseal)) == ok(user.free(mseal))


def test_a_program_may_add_filters_of_its_own(user):
    assert ok(user.jailed(build(user, "syscall(SYS_seccomp, 1, 0, &program)"))) == "done\n"


def test_rules_allow_and_deny_calls_and_groups(user):
    trace = "strace -o /dev/null true"
    user.assert_walled(trace)
    ok(user.jailed(trace, "--set", "syscalls.@debug=allow"))
    user.assert_walled(trace, "--set", "syscalls.@debug=allow", "--set", "syscalls.ptrace=deny")
    user.assert_walled("uname", "--set", "syscalls.uname=deny")
    user.assert_walled("unshare -U true", "--set", "syscalls.@debug=allow")
    ok(user.jailed("unshare -U true", "--set", "syscalls.@namespaces=allow"))


def test_debugging_does_not_extend_to_the_jails_init(user):
    result = user.jailed("timeout 60 strace -p 1", "--set", "syscalls.@debug=allow")
    assert "Operation not permitted" in result.stderr
