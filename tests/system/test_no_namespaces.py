"""The weaker jail, in which Landlock and seccomp stand alone."""

import select
import socket
import subprocess

import pytest

from rig.internet import ECHO_PORT, LAPTOP, WEB
from rig.laptop import landlock_abi, wait_for
from rig.terminal import Terminal
from rig.user import assert_refused, listing, ok, pids_named, processes
from rig.waiting import await_usage_polls

OFF = ("-q", "--set", "jail.namespaces=off")
GET = "curl -sSf -m 60"
once = pytest.mark.gates("seccomp")


@pytest.fixture(autouse=True)
def any_gate(user):
    user.expected_gate = None


def in_container(user):
    """Runs a command under a filter that forbids user namespaces, as container runtimes do."""
    source = user.write(user.outside / "container.c", """
        #define _GNU_SOURCE
        #include <sched.h>
        #include <seccomp.h>
        #include <unistd.h>
        int main(int count, char **words) {
            scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(1), SCMP_SYS(clone), 1,
                             SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER));
            return seccomp_load(filter) ? 99 : execvp(words[1], words + 1);
        }
    """)
    ok(user.run("cc", "-o", user.outside / "container", source, "-lseccomp"))
    return (user.outside / "container", "agentjail")


def test_it_is_only_ever_the_users_choice_and_is_named(user):
    agentjail = in_container(user)
    optional = ("--set", "jail.namespaces=optional")
    assert_refused(user.run(*agentjail, "--", "touch", "ran"), "namespaces = optional")
    assert listing(user.project) == []

    result = user.run(*agentjail, *optional, "--", "touch", "ran")
    assert ok(result) == "" and "a weaker jail, without namespaces" in result.stderr
    assert "a weaker jail" in ok(user.run(*agentjail, "explain", *optional))
    with_them = user.jailed("echo $$", *optional)
    assert (ok(with_them), with_them.stderr) == ("2\n", "")


@pytest.mark.parametrize("action", [
    "cat {home}/.ssh/key", "ls {home}", "echo x >{home}/new", "truncate -s0 {home}/.ssh/key",
    "ls /tmp", "ls {home}/.local/state/agentjail", "cat /proc/{other}/environ", "kill -0 {other}",
    "prlimit -p {other} -n64", "renice 5 -p {other}", "taskset -p 1 {other}", "ipcmk -Q",
    "echo 5 >/proc/{other}/oom_score_adj", "kill -0 $PPID",
])
def test_files_and_other_programs_stay_out_of_reach(user, action):
    user.write(user.home / ".ssh/key", "secret")
    other = user.start("sleep", "infinity").pid
    if action == "kill -0 $PPID":
        assert user.jailed(action, *OFF).returncode == 1
    else:
        user.assert_walled(action.format(home=user.home, other=other), *OFF)


def test_the_home_and_scratch_are_private_and_clean_themselves(user):
    user.init_repository()
    script = "set -e; git config user.name; touch ~/file $(mktemp); git commit -q --allow-empty -ma"
    assert ok(user.jailed(script, *OFF, "-p", "git")) == "Tester\n"
    assert not (user.home / "file").exists()
    assert listing(user.home / ".cache/agentjail/scratch") == []

    ok(user.jailed("touch ~/kept", *OFF, "-p", "agent"))
    ok(user.jailed("test -e ~/kept", *OFF, "-p", "agent"))


@pytest.mark.parametrize("ending", ["exit", "kill", "timeout"])
def test_every_process_ends_with_the_run_and_no_other(user, ending):
    bystander = user.start("tail", "-f", "/dev/null")
    jail = user.start_jailed("(setsid sleep infinity &); echo ready; read", *OFF,
                             *(["--timeout", "1s"] * (ending == "timeout")), stdin=subprocess.PIPE)
    jail.stdout.readline()
    if ending == "kill":
        jail.kill()
    elif ending == "exit":
        jail.stdin.close()
    wait_for(lambda: list(processes()) == [bystander.pid])
    wait_for(lambda: listing(user.home / ".cache/agentjail/scratch") == [])


@pytest.mark.parametrize("abi", [8, None])
@pytest.mark.parametrize("name", ["{}/socket", "\0agentjail-test"])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_no_host_socket_is_reached(user, name, kind, abi):
    name = name.format(user.outside)
    with socket.socket(socket.AF_UNIX, kind) as server:
        server.bind(name)
        if name[0] == "/":
            (user.outside / "socket").chmod(0o777)
        if kind == socket.SOCK_STREAM:
            server.listen()
        make = "socket.socket(1, 1)" if kind == socket.SOCK_STREAM else "socket.socketpair(1, 2)[0]"
        script = user.python(f"import socket; {make}.connect({name!r})")
        older = ("strace", "-o", "/dev/null", "-e",
                 f"inject=landlock_create_ruleset:retval={abi}") if abi else ()
        result = user.run(*older, "agentjail", *OFF, "--", *script.split())
        assert "Error" in result.stderr and result.returncode == 1
        ok(user.free(script))


@once
def test_only_allowed_hosts_are_reached(user, internet):
    flags = (*OFF, "--allow", "allowed.test", "--allow", f"{WEB}:{ECHO_PORT}")
    script = f"""{GET} allowed.test https://allowed.test
                 exec 3<>/dev/tcp/{WEB}/{ECHO_PORT}; echo raw >&3; head -1 <&3"""
    assert ok(user.jailed(script, *flags, env={"CURL_CA_BUNDLE": internet.ca})) == (
        "hello from allowed.test\n" * 2 + "raw\n")
    assert user.audit("start")[0]["gate"] == "proxy"

    datagram = user.python(f"import socket; socket.socket(2, 2).sendto(b'hi', ('{WEB}', 7))")
    for script in (f"{GET} other.test", f"{GET} --noproxy '*' {WEB}", datagram,
                   user.python("import socket; socket.socket().listen()")):
        user.assert_walled(script, *flags)
        user.assert_walled(script, *OFF, "--net", "none")


@once
def test_the_proxys_port_elsewhere_and_the_hosts_loopback_are_no_way_out(user, internet):
    with socket.create_server(("", 61080)):
        for host in (LAPTOP, "127.0.0.1"):
            user.assert_walled(f": <>/dev/tcp/{host}/61080", *OFF, "--allow", "allowed.test")
        ok(user.jailed(": <>/dev/tcp/127.0.0.1/61080", *OFF, "--allow", "localhost:61080"))


@once
def test_the_relay_serves_no_other_program_of_the_hosts(user, internet):
    def listening():
        return {line.split()[1] for line in open("/proc/net/tcp") if " 0A " in line}

    before = listening()
    jail = user.start_jailed("echo ready; read", *OFF, "--allow", "*", stdin=subprocess.PIPE)
    jail.stdout.readline()
    [relay] = listening() - before
    assert relay.startswith("0100007F:")
    assert user.free(f"{GET} -x 127.0.0.1:{int(relay[-4:], 16)} allowed.test").returncode != 0


@pytest.mark.parametrize("flags, words", [
    (["--hide", "key"], "key"), (["--read", "key"], "key"), (["--read", "~"], "built-in|own"),
    (["--publish", "3000"], "port"), (["--net", "host"], "network"),
    (["--set", "syscalls.@io-uring=allow"], "system calls"),
    (["--set", "limits.scratch=1G"], "size"),
])
def test_a_rule_that_it_cannot_enforce_is_refused(user, flags, words):
    user.write(user.project / "key")
    result = user.jailed("touch ran", *OFF, *flags)
    assert_refused(result)
    assert any(word in result.stderr for word in words.split("|")) and "cannot be" in result.stderr
    assert not (user.project / "ran").exists()


def test_a_kernel_that_is_too_old_is_refused_with_the_promise_it_lacks(user):
    result = user.run("strace", "-o", "/dev/null", "-e", "inject=landlock_create_ruleset:retval=4",
                      "agentjail", *OFF, "--", "true")
    assert_refused(result, "ABI 4", "signalling", "6.12")


def test_this_kernel_either_keeps_the_promises_or_is_refused(user):
    """For the virtual machines, of which one is too old."""
    if landlock_abi() < 6:
        assert_refused(user.jailed("true", *OFF), "6.12")
        return
    bystander = user.start("tail", "-f", "/dev/null")
    ok(user.jailed("echo work >file", *OFF))
    user.assert_walled(f"kill -0 {bystander.pid}", *OFF)
    user.assert_walled(f"cat {user.write(user.home / 'secret')}", *OFF)


def test_files_move_between_directories(user):
    code = "import os; os.mkdir('a'); open('f', 'w'); os.rename('f', 'a/f')"
    ok(user.jailed(user.python(code), *OFF))
    assert (user.project / "a/f").exists()


def test_a_socket_cannot_be_steered_to_another_interface(user):
    code = "from socket import *; socket().setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b'lo')"
    user.assert_walled(user.python(code), *OFF)


@pytest.mark.parametrize("address", ["127.0.0.9", "127.0.0.1"])
def test_a_localhost_rule_opens_no_other_address(user, address):
    with socket.create_server((address, 5123)) as server:
        jail = user.start_jailed(f"curl -s --noproxy x http://{address}:5123; echo refused", *OFF,
                                 "--allow", "localhost:5123")
        wait_for(lambda: select.select([server, jail.stdout], [], [], 0)[0])
        assert bool(select.select([server], [], [], 0)[0]) == (address == "127.0.0.1")


def test_hooks_behind_a_link_are_refused(user):
    ok(user.free("git init -q && rm -r .git/hooks && mkdir hooks && ln -s ../hooks .git/hooks"))
    assert_refused(user.jailed("true", *OFF), "hooks", "cannot be enforced")


def test_changed_modes_and_times_weaken_no_later_run(user):
    key = user.write(user.home / "data/sub/key", "secret")
    places = user.home / ".local/share/agentjail/places"
    ok(user.jailed("true", *OFF))
    records = " ".join(map(str, places.iterdir()))
    ok(user.jailed(f"ln -s {key} link && chmod 0 {key.parent} && touch -c -d 2099-01-01 {records}",
                   *OFF))

    user.profile("data", f"[filesystem]\n~/data = read\n{key} = hide\n")
    assert_refused(user.jailed("true", "-p", "data"), "chmod")
    key.parent.chmod(0o700)
    assert_refused(user.jailed("true", "--read", user.project / "link",
                               cwd=user.mkdir(user.home / "src/other")), "link")


def test_what_git_would_run_is_still_quarantined(user):
    user.init_repository()
    result = user.jailed("git config core.pager evil; echo exit >.git/hooks/pre-commit", *OFF)
    assert ".git/config (core.pager)" in result.stderr and ".git/hooks/" in result.stderr
    assert user.free("git config core.pager; cat .git/hooks/pre-commit").stdout == ""


def test_the_watchdog_holds_the_jail_and_nothing_else(user):
    hog = user.python("import signal; kept = b'x' * (100 << 20); print(flush=True); signal.pause()")
    bystander = user.start(*hog.split())
    bystander.stdout.readline()
    assert user.jailed(f"exec {hog}", *OFF, "--memory", "50M").returncode == -9
    assert bystander.poll() is None

    jail = user.start_jailed("echo; read; echo alive", *OFF, "--memory", "50M",
                             stdin=subprocess.PIPE)
    jail.stdout.readline()
    await_usage_polls(jail)
    assert (jail.communicate("\n")[0], jail.returncode) == ("alive\n", 0)


def test_ctrl_z_stops_the_jail_alone(user):
    bystander = user.start("tail", "-f", "/dev/null")
    terminal = Terminal(user)
    terminal.enter(f"agentjail {' '.join(OFF)} -- sh -c 'echo re$((1))ady >/dev/tty; head -1'")
    terminal.expect("re1ady")
    wait_for(lambda: pids_named("head"))
    terminal.type("\x1a")
    terminal.expect("Stopped")
    wait_for(lambda: processes()[pids_named("head")[0]][1] == "T")
    assert processes()[bystander.pid][1] != "T"
    terminal.enter("fg; echo status $?")
    wait_for(terminal.is_raw)
    terminal.type("line\r")
    terminal.expect("status 0")
    terminal.close()


@once
@pytest.mark.large
def test_claude_code_finishes_its_task(user, internet, agents):
    from test_claude_code import KEY, UNATTENDED, Model

    user.init_repository()
    user.write(user.home / ".ssh/id_ed25519", "dummy private key")
    user.env["PATH"] = f"{agents}/bin:{user.env['PATH']}"
    user.env["NODE_EXTRA_CA_CERTS"] = str(internet.ca)
    with Model(user, internet) as model:
        model.serve("touch made && git add made && git commit -qm Made", f"{GET} other.test",
                    f"cat {user.home}/.ssh/id_ed25519", f"touch {user.outside}/file")
        result = user.run(*in_container(user), "--set", "jail.namespaces=optional", "claude-code",
                          *UNATTENDED, env=KEY)
        assert ok(result) == "DONE\n"
        assert [failed for failed, _ in model.results()] == [False, True, True, True]
    assert ok(user.free("git log -1 --format=%s")) == "Made\n"
