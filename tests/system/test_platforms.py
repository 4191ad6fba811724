"""Other kinds of machine, each simulated on this one."""

import json
import os
import re
from pathlib import Path

import pytest

from rig.internet import WEB, WEB_V6
from rig.laptop import UID, replace, run, wait_for
from rig.user import assert_refused, ok

PROXY = ("--set", "jail.gate=proxy")
ALLOW = ("--allow", "allowed.test")
GET = "curl -sSf -m 60"
HELLO = "hello from allowed.test\n"
once = pytest.mark.gates("seccomp")


@pytest.fixture
def proxied(user, internet):
    user.expected_gate = "proxy"
    user.env["CURL_CA_BUNDLE"] = str(internet.ca)


@once
def test_the_proxy_gate_has_the_same_allowlist_for_clients_that_cooperate(user, proxied):
    script = f"""{GET} https://allowed.test allowed.test other.test; {GET} -g [{WEB_V6}]
                 head -c 100000 /dev/zero | {GET} --data-binary @- allowed.test"""
    result = user.jailed(script, *PROXY, *ALLOW, "--allow", "other.test", "--allow", WEB_V6)
    assert (ok(result), result.stderr) == (
        f"{HELLO * 2}hello from other.test\nhello from [{WEB_V6}]\n{HELLO}", "")
    assert user.audit("connect")[0]["subject"] == "allowed.test:443"


@once
@pytest.mark.parametrize("request_options, told", [
    ("https://other.test", "refused other.test"),
    ("allowed.test:8080", "refused allowed.test:8080"),
    (WEB, f"refused {WEB}:80"),
    ("intranet.test", "allow private"),
    ("-H 'Host: other.test' allowed.test", "asked the server for 'other.test'"),
    ("--noproxy '*' allowed.test", ""),
])
def test_the_proxy_gate_refuses_the_rest(user, proxied, request_options, told):
    result = user.assert_walled(f"{GET} {request_options}", *PROXY, *ALLOW,
                                "--allow", "intranet.test")
    assert told in result.stderr


@once
def test_the_proxy_gate_does_not_lead_to_the_hosts_loopback(user, proxied):
    server = user.start("python3", "-um", "http.server", "-b", "127.0.0.1", "8123")
    server.stdout.readline()
    get = f"{GET} --noproxy '' -p localhost:8123"
    user.assert_walled(get, *PROXY, "--allow", "*:*")
    ok(user.jailed(f"{get} && {GET} localhost:8123", *PROXY, "--allow", "localhost:8123"))


@once
def test_the_proxy_gate_asks(user, proxied):
    jail = user.start_jailed(f"{GET} https://allowed.test", *PROXY, "--set", "jail.ask=wait")
    ok(user.agentjail("approve", wait_for(user.pending)[0]["id"]))
    assert jail.communicate() == (HELLO, "")


def without_listener(user):
    """Runs a command as WSL2 with mirrored networking does: with the one listener taken."""
    source = user.write(user.outside / "hold.c", """
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(int count, char **words) {
            struct sock_filter allow = BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
            struct sock_fprog program = { 1, &allow };
            int status;
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            if (syscall(SYS_seccomp, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program) < 0) return 99;
            if (fork() == 0) execvp(words[1], words + 1);
            wait(&status);
            return WEXITSTATUS(status);
        }
    """)
    ok(user.run("cc", "-o", user.outside / "hold", source))
    return (user.outside / "hold", "agentjail")


@once
def test_with_no_listener_auto_takes_the_proxy_gate_and_says_so(user, proxied):
    agentjail = without_listener(user)
    result = user.run(*agentjail, "-p", "agent", *ALLOW, "--", "curl", "-s", "allowed.test")
    assert ok(result) == HELLO
    assert "gate = proxy" in result.stderr and "command rules" not in result.stderr
    assert "was not run" in user.run(*agentjail, "-p", "agent", "--", "git", "push").stderr
    assert user.run(*agentjail, "--set", "commands.make=deny", "--", "make").returncode == 126
    assert "command rules are not in force" in ok(user.run(
        *agentjail, "explain", "-p", "agent", "--net", "none", "--set", "jail.namespaces=off"))
    assert " proxy" in ok(user.run(*agentjail, "doctor"))

    for line in ("commands.*=deny", "jail.gate=seccomp"):
        assert_refused(user.run(*agentjail, "--set", line, "--", "touch", "ran"), line, "listener")
    assert not (user.project / "ran").exists()


@once
@pytest.mark.large
def test_with_no_listener_claude_code_finishes_its_task(user, internet, agents):
    from test_claude_code import KEY, UNATTENDED, Model

    user.expected_gate = "proxy"
    user.env["PATH"] = f"{agents}/bin:{user.env['PATH']}"
    user.env["NODE_EXTRA_CA_CERTS"] = str(internet.ca)
    with Model(user, internet) as model:
        model.serve("touch made", f"{GET} other.test", f"touch {user.outside}/file")
        result = user.run(*without_listener(user), "claude-code", *UNATTENDED, env=KEY)
        assert ok(result) == "DONE\n"
        assert [failed for failed, _ in model.results()] == [False, True, True]


def test_where_apparmor_restricts_namespaces_the_one_cure_is_named(user):
    """The setting is simulated, and so is the step that fails first on Ubuntu."""
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/proc/sys/kernel")
    try:
        Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
        denied = ("strace", "-f", "--quiet=all", "-o", "/dev/null", "-P", "/proc/self/uid_map",
                  "-e", "inject=openat:error=EPERM", "agentjail")
        start = user.run(*denied, "--", "touch", "ran")
        doctor = user.run(*denied, "doctor")
        lent = user.jailed("touch ran", "--set", "syscalls.@namespaces=allow")
    finally:
        run("umount", "/proc/sys/kernel")

    assert_refused(start, "AppArmor", "sudo agentjail setup")
    assert "sysctl" not in start.stderr and "sudo agentjail setup" in doctor.stdout
    assert_refused(lent, "AppArmor", "@namespaces")
    assert not (user.project / "ran").exists()


def test_a_masked_proc_is_refused_with_its_cure(user):
    run("mount", "--bind", "/dev/null", "/proc/version")
    try:
        assert_refused(user.jailed("touch ran"), "/proc", "container")
    finally:
        run("umount", "/proc/version")


def test_without_landlock_the_boot_setting_is_named(user):
    result = user.run("strace", "-fo", "/dev/null", "-e",
                      "inject=landlock_create_ruleset:error=EOPNOTSUPP", "agentjail", "--", "true")
    assert_refused(result, "Landlock", "lsm=")


def test_windows_drives_and_interop_are_not_there_unless_granted(user, area):
    drive = user.write(user.outside / "c/Windows/System32/cmd.exe", "MZ=\n", 0o755)
    interop = user.write(Path("/run/WSL/1_interop"))
    env = {"WSL_INTEROP": interop, "PATH": f"{user.env['PATH']}:{drive.parent}"}
    for script in ("cmd.exe || exit 1", f"test -e {interop}", 'test -n "$WSL_INTEROP"'):
        user.assert_walled(script, env=env)
    user.assert_walled(f"ls {interop}", "--read", "/run")
    ok(user.jailed("cmd.exe", "--read", user.outside / "c", env=env))


def test_a_user_whom_only_a_directory_service_knows_has_a_name_in_the_jail(user):
    """Such a user has no line in /etc/passwd."""
    before = Path("/etc/passwd").read_text()
    replace("/etc/passwd", re.sub(f".*:{UID}:.*\n", "", before))
    try:
        assert user.free("id -un").returncode != 0
        assert ok(user.jailed("id -un; getent passwd root | cut -c-4")) == "tester\nroot\n"
    finally:
        replace("/etc/passwd", before)


def test_doctor_gives_a_verdict_and_what_a_bug_report_needs(user):
    assert ok(user.agentjail("doctor")).endswith("Every wall can be built here.\n")
    report = json.loads(ok(user.agentjail("doctor", "--json")))
    assert report["kernel"] == os.uname().release and report["architecture"] == os.uname().machine
    assert report["system"] in Path("/etc/os-release").read_text() and report["version"]
