"""With any step of a wall made to fail, the command never runs. strace forces the failures."""

import collections
import json
import re

import pytest

from rig.laptop import run
from rig.user import assert_refused, ok, processes

WALL_CALLS = """
    clone setsid close_range prctl capset chdir fchdir mount umount2 pivot_root fsopen fsconfig
    fsmount open_tree move_mount mount_setattr landlock_create_ruleset landlock_add_rule
    landlock_restrict_self seccomp socket socketpair bind listen sendmsg openat2 symlinkat mknodat
    signalfd4 pidfd_getfd process_vm_readv timer_create
""".split()
COMMAND = ("agentjail", "--allow", "localhost:8080", "--timeout", "1h", "--", "/bin/touch", "ran")


def failing(user, call, when, *command):
    # To the supervisor, a file that it may not open is missing. One that it cannot open is not.
    inject = f"inject={call}:error={'EIO' if call == 'openat2' else 'EPERM'}:when={when}"
    return user.run("strace", "-fo", "/dev/null", "-e", f"trace={call}", "-e", inject, *command)


def calls_before_the_command(user, call):
    """How often one process makes the call, at most, before the command starts."""
    trace = user.outside / "trace"
    ok(user.run(*COMMAND))  # A first run makes more calls than the later ones.
    ok(user.run("strace", "-f", "-o", trace, "-e", f"trace={call},execve,getpid", *COMMAND))
    (user.project / "ran").unlink()
    before = trace.read_text().split(' execve("/bin/touch"')[0]
    command = before.split()[-1]
    helpers = re.findall(r"^(\d+) +execve\(.*/libexec/", before, re.M)
    # The supervisor waits until the command's process reports its pid. After that its timers run.
    reported = re.search(rf"^{command} +getpid\(", before, re.M).start()
    counts = collections.Counter(re.findall(rf"^(\d+) +{call}\(", before[:reported], re.M))
    counts[command] = len(re.findall(rf"^{command} +{call}\(", before, re.M))
    # strace counts each process's calls separately, so the highest count covers all processes.
    return max(count for pid, count in counts.items() if pid not in helpers)


@pytest.mark.parametrize("call", WALL_CALLS)
def test_each_failing_step_stops_the_run(user, call):
    user.init_repository()
    for when in range(1, calls_before_the_command(user, call) + 1):
        result = failing(user, call, when, *COMMAND)
        assert not (user.project / "ran").exists(), f"{call} number {when}"
        assert_refused(result)
        assert processes() == {}


@pytest.mark.parametrize("name", [
    "self/uid_map", "self/gid_map", "self/setgroups", "sys/user/max_user_namespaces",
])
def test_a_setting_that_cannot_be_written_stops_the_run(user, name):
    result = user.run("strace", "-f", "--quiet=all", "-o", "/dev/null", "-P", f"/proc/{name}", "-e",
                      "inject=openat:error=EPERM", *COMMAND)
    assert_refused(result, "namespace")
    assert not (user.project / "ran").exists()


def test_without_user_namespaces_the_cure_is_named(user):
    script = "echo 0 >/proc/sys/user/max_user_namespaces; exec agentjail -- touch ran"
    assert_refused(user.run("unshare", "-r", "sh", "-c", script), "namespaces", "sysctl")
    assert not (user.project / "ran").exists()


def test_a_missing_helper_or_a_full_disk_stops_the_run(user):
    ok(user.free(f"cp -r {user.prefix} ~/moved"))
    moved = user.home / "moved/bin/agentjail"
    assert "refused a.test" in user.run(moved, "--", "getent", "hosts", "a.test").stderr
    (user.home / "moved/libexec/agentjail/agentjail-broker").unlink()
    assert_refused(user.run(moved, "--", "touch", "ran"), "agentjail-broker", "install")

    run("mount", "-t", "tmpfs", "-o", "size=4k", "tmpfs", user.outside)
    try:
        user.write(user.outside / "filler", "x" * 4096)
        result = user.jailed("touch ran", env={"XDG_STATE_HOME": user.outside})
    finally:
        run("umount", "--lazy", user.outside)
    assert_refused(result, "audit log", "No space left")
    assert not (user.project / "ran").exists()


def missing_walls(result):
    report = json.loads(result.stdout)
    missing = {wall["name"] for wall in report["walls"] if not wall["present"]}
    assert report["ok"] == (not missing) == (result.returncode == 0)
    return missing


def test_doctor_finds_every_wall_here(user):
    assert missing_walls(user.agentjail("doctor", "--json")) == set()


@pytest.mark.parametrize("harm", ["rm", "cp /bin/false", "cp ~/slow"])
def test_doctor_names_a_helper_that_is_missing_or_broken(user, harm):
    # The request is delayed: /bin/false has exited before it is sent, and ~/slow exits afterwards.
    late = ("strace", "-o", "/dev/null", "-e", "inject=sendmsg:delay_enter=100ms")
    user.write(user.home / "slow", "#!/bin/sh\n/bin/sleep 0.5\n")
    ok(user.free(f"cp -r {user.prefix} ~/moved; {harm} ~/moved/libexec/agentjail/agentjail-keeper"))
    result = user.run(*late, user.home / "moved/bin/agentjail", "doctor", "--json")
    assert missing_walls(result) == {"keeper"} and "install agentjail again" in result.stdout


@pytest.mark.parametrize("harm", ["rm", "cp /bin/false"])
def test_doctor_notes_that_a_review_could_not_be_shown(user, harm):
    assert "cannot show a review" not in ok(user.agentjail("doctor"))
    ok(user.free(f"cp -r {user.prefix} ~/moved; {harm} ~/moved/libexec/agentjail/agentjail-diff"))
    said = ok(user.run(user.home / "moved/bin/agentjail", "doctor"))
    assert re.search("cannot show a review: .*agentjail-diff", said)


@pytest.mark.parametrize("call, walls", [
    ("landlock_create_ruleset", {"landlock", "broker", "keeper"}),
    ("landlock_restrict_self", {"landlock", "broker", "keeper"}),
    ("seccomp", {"seccomp", "gate", "broker", "keeper"}),
    ("pidfd_getfd", {"gate"}),
    ("pivot_root", {"mounts"}),
    ("capset", {"namespaces"}),
])
def test_doctor_reports_only_what_is_enforced(user, call, walls):
    assert missing_walls(failing(user, call, "1+", "agentjail", "doctor", "--json")) == walls


@pytest.mark.parametrize("call, wall", [
    ("landlock_restrict_self", "landlock"), ("seccomp", "seccomp"),
])
def test_doctor_is_not_fooled_by_a_call_that_only_claims_success(user, call, wall):
    pretend = ("strace", "-f", "-o", "/dev/null", "-e", f"inject={call}:retval=0")
    assert wall in missing_walls(user.run(*pretend, "agentjail", "doctor", "--json"))
