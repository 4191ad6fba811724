"""Stand-ins: command rules that leave exec, and the programs behind them, as they are outside."""

import os
import re
import shutil
import subprocess

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.user import assert_refused, ok

AGENT = ("-p", "agent")
REFUSED = "was not run: the rule is"


def rules(*lines):
    return [word for line in lines for word in ("--set", f"commands.{line}")]


@pytest.fixture
def tools(user):
    """A directory on PATH that the jail can only read."""
    directory = user.mkdir(user.outside / "tools/bin")
    user.env["PATH"] = f"{directory}:{user.env['PATH']}"
    user.write(user.home / ".config/agentjail/config.ini",
               f"[filesystem]\n{directory.parent} = read\n")
    return directory


def compile_program(user, path, source, *options):
    user.mkdir(path.parent)
    ok(user.run("cc", "-D_GNU_SOURCE", "-o", path, "-xc", "-", *options, input=source))


def test_a_signal_during_exec_never_picks_the_second_program_on_the_path(user):
    for name in ("first", "second"):
        user.write(user.project / name / "tool", f"#!/bin/sh\necho {name}\n", 0o755)
    said = ok(user.jailed("""
        PATH=$PWD/first:$PWD/second:$PATH
        for i in $(seq 400); do sh -c 'true & exec tool' 2>&1; done
    """, *AGENT))
    assert said == "first\n" * 400


@pytest.mark.parametrize("command", ["true", "git --version", "rm -rf missing"])
def test_exec_never_fails_under_a_storm_of_signals(user, command):
    compile_program(user, user.project / "storm", r"""
        #include <signal.h>
        #include <time.h>
        #include <unistd.h>
        static void ignore(int signal) {}
        int main(int count, char **words) {
            timer_t timer;
            sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = ignore }, 0);
            timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_signo = SIGCHLD }, &timer);
            timer_settime(timer, 0, &(struct itimerspec){ { 0, 50000 }, { 0, 50000 } }, 0);
            execvp(words[1], words + 1);
            return 99;
        }
    """)
    ok(user.jailed(f"set -e; for i in $(seq 100); do ./storm {command}; done", *AGENT))


def test_an_agent_sends_no_exec_to_the_listener(user):
    def notifications(*flags):
        trace = user.outside / "trace"
        ok(user.run("strace", "-o", trace, "-e", "trace=ioctl", "agentjail", *AGENT, *flags, "--",
                    "true"))
        return trace.read_text().count("NOTIF_RECV")

    assert (notifications(), notifications(*rules("*=allow"))) == (0, 1)


def test_a_covered_program_sees_what_it_would_outside(user, tools):
    compile_program(user, tools.parent / "lib/libown.so", "int own(void) { return 7; }", "-shared")
    compile_program(user, tools / "probe", r"""
        #include <stdio.h>
        #include <stdlib.h>
        #include <unistd.h>
        int own(void);
        int main(int count, char **words) {
            while (*words) puts(*words++);
            for (char **each = environ; *each; each++) puts(*each);
            printf("%d\n", own());
            fflush(stdout);
            return system("cd /proc/$PPID; readlink exe; cat comm; ls fd; "
                          "grep ^SigPnd status; grep 'open files' limits");
        }
    """, f"-L{tools.parent}/lib", "-lown", "-Wl,-rpath,$ORIGIN/../lib")
    user.link(user.project / "alias", tools / "probe")
    user.write(user.project / "script", f"#!{tools}/probe -x\n", 0o755)
    script = f"""
        set -e; env -i A=b {tools}/probe 'a b' ''; env -i ./alias; env -i ./script one <&-
        (exec -c -a other probe {tools}/probe 2>&-)
        trap '' USR1; env --block-signal=USR2 grep -E '^Sig(Blk|Ign)' /proc/self/status
        which probe; stat -c %Y {tools}/probe
    """
    flags = rules("probe secret=deny", "grep secret=deny")
    assert ok(user.jailed(script, *flags)) == ok(user.free(script))
    assert user.jailed("probe secret", *flags).returncode == 126


@pytest.mark.parametrize("first_line", ["/bin/sh", "/bin/bash -e", "/usr/bin/env sh"])
@pytest.mark.parametrize("place", ["on the path", "in the project", "made later"])
def test_a_script_meets_its_rule_and_is_not_covered(user, tools, first_line, place):
    text = f'#!{first_line}\necho "$0" "$@"\n'
    path = {"on the path": tools / "deploy", "in the project": user.project / "deploy",
            "made later": user.project / "sub/deploy"}[place]
    user.write(user.project / "source" if place == "made later" else path, text, 0o755)
    result = user.jailed(f"""
        test -e source && mkdir sub && cp source {path}
        cat {path}; {path} test; {path} production; echo $?; grep -c deploy /proc/self/mountinfo
    """, *rules("deploy production=deny"))
    assert result.stdout == f"{text}{path} test\n126\n0\n" and REFUSED in result.stderr


@pytest.mark.parametrize("path, first_line, words", [
    ("gradlew", "/bin/sh", "publish"), ("node_modules/.bin/pnpm", "/usr/bin/env node", "publish"),
    (".venv/bin/twine", "{}/.venv/bin/python", "upload"),
    ("apps/mobile/android/gradlew", "/bin/sh", "publish"), ("api/mvnw", "/bin/bash", "deploy"),
])
def test_an_agent_is_asked_about_a_projects_own_tools(user, path, first_line, words):
    user.link(user.project / ".venv/bin/python", "/usr/bin/python3")
    user.write(user.project / path, f"#!{first_line.format(user.project)}\n", 0o755)
    result = user.jailed(f"./{path} build && echo built; ./{path} {words}", *AGENT)
    assert (result.returncode, result.stdout) == (126, "built\n") and REFUSED in result.stderr


@pytest.mark.parametrize("path", [".venv/bin/uv", "server/venv/bin/uv"])
def test_an_agent_is_asked_about_a_compiled_tool_that_it_can_replace(user, path):
    user.write(user.project / path, open("/bin/echo", "rb").read(), 0o755)
    result = user.jailed(f"{path} build; {path} publish; rm {path}", *AGENT)
    assert ok(result) == "build\n" and REFUSED in result.stderr


def test_a_program_that_is_not_installed_stays_so(user):
    assert user.jailed("command -v flit || flit publish", *AGENT).returncode == 127


def test_a_rule_holds_for_a_compiled_program_that_the_jail_can_write(user):
    user.write(user.project / "tool", open("/bin/echo", "rb").read(), 0o755)
    result = user.jailed("./tool yes; ./tool no; rm tool", *rules("tool no=deny"))
    assert ok(result) == "yes\n" and REFUSED in result.stderr


@pytest.mark.parametrize("setting", ["syscalls.@network=deny", "syscalls.@debug=allow",
                                     "jail.namespaces=off", "jail.gate=proxy"])
def test_built_in_rules_hold_whatever_the_jail_is_made_of(user, setting):
    result = user.jailed("git --version && git push", *AGENT, "--set", setting)
    assert result.returncode == 126 and "git version" in result.stdout and REFUSED in result.stderr


def test_rules_hold_in_nested_namespaces(user):
    result = user.jailed("unshare -Urnpf sh -c 'git --version; git push'",
                         *AGENT, "--set", "syscalls.@namespaces=allow")
    assert result.returncode == 126 and "git version" in result.stdout and REFUSED in result.stderr


def test_a_process_that_cannot_ask_runs_only_what_no_rule_could_refuse(user):
    compile_program(user, user.project / "sandbox", r"""
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int main(int count, char **words) {
            struct sock_filter steps[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW) };
            syscall(SYS_seccomp, 1, 0, &(struct sock_fprog){ 4, steps });
            return execvp(words[1], words + 1);
        }
    """)
    result = user.jailed("./sandbox env git --version && ./sandbox git push", *AGENT)
    assert result.returncode == 126 and "git version" in result.stdout
    assert "git was not run: a rule may apply" in result.stderr


def test_one_free_descriptor_is_enough(user):
    result = user.jailed("ulimit -n 4; rm --version && git push", *AGENT)
    assert result.returncode == 126 and "rm (GNU" in result.stdout and REFUSED in result.stderr


def test_closed_streams_and_huge_arguments_change_nothing(user):
    result = user.jailed("""
        many=$(seq 100000)
        /bin/echo $many | wc -w; /bin/echo no $many; echo $?
        /bin/echo no <&- >&- 2>&-; echo $?; rm -f missing <&- >&- 2>&-; echo $?
    """, *AGENT, *rules("echo no=deny"))
    assert ok(result) == "100000\n126\n126\n0\n"


def test_hundreds_that_wait_for_an_answer_hold_up_no_other(user):
    jail = user.start_jailed("""
        for i in $(seq 300); do id -u & done
        read; for i in $(seq 300); do uname & started="$started $!"; done >names
        wait $started; touch done; wait
    """, "--set", "jail.ask=wait", *rules("id=ask", "uname -r=deny"), stdin=subprocess.PIPE)
    [asked] = wait_for(user.pending)
    jail.stdin.write("\n")
    jail.stdin.flush()
    wait_for((user.project / "done").exists)
    assert (user.project / "names").read_text() == "Linux\n" * 300
    ok(user.agentjail("approve", asked["id"]))
    assert len(jail.communicate(timeout=TIMEOUT)[0].split()) == 300


def test_a_copy_of_a_covered_program_works_inside_and_outside(user):
    ok(user.jailed("python3 -m venv --copies --without-pip env && cp /usr/bin/git .", *AGENT))
    script = "./git --version && env/bin/python -c 'import sys; print(sys.prefix)'"
    for result in (user.jailed(script, *AGENT), user.jailed(script), user.free(script)):
        assert re.fullmatch(f"git version .*\n{user.project}/env\n", ok(result))


def test_the_real_program_is_no_more_writable_than_before(user, tools):
    user.write(tools / "tool", open("/bin/bash", "rb").read(), 0o755)
    for path in ("/proc/$$/exe", f"/.agentjail-programs/real{tools}/tool", f"{tools}/tool"):
        result = user.jailed(f"tool -c 'chmod 700 {path}; :'", *rules("tool x=deny"))
        assert "Read-only file system" in result.stderr
    assert user.jailed("touch /.agentjail-programs/new", *rules("tool x=deny")).returncode == 1
    ok(user.free("tool -c 'chmod 700 /proc/$$/exe; :'"))
    assert (tools / "tool").stat().st_mode & 0o777 == 0o700


def test_an_upgrade_on_the_host_does_not_end_the_run(user, tools):
    shutil.copy("/bin/echo", tools / "tool")
    jail = user.start_jailed("tool old; read; tool", *rules("tool x=deny"), stdin=subprocess.PIPE)
    assert jail.stdout.readline() == "old\n"
    os.rename(shutil.copy("/bin/uname", tools / "new"), tools / "tool")
    out, err = jail.communicate("\n", timeout=TIMEOUT)
    assert (jail.returncode, out) == (0, "Linux\n") and f"{tools}/tool was replaced" in err


def test_malformed_requests_do_no_harm(user):
    script = user.python(r"""
        import socket
        header = b"agentjail stand-in 2".ljust(28, b"\0")
        for request in (b"x", header, header + b"/usr/bin/git\0", header + b"a\0b", bytes(200000),
                        header + b"/usr/bin/git\0../../tmp/escaped\0", header + b"/bin/ls\0a\0"):
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.connect("/.agentjail-commands")
                client.send(request)
                assert socket.recv_fds(client, 100, 1)[:2] == (b"y", [])
    """)
    ok(user.jailed(f"{script} && git --version", *AGENT))


def test_idle_connections_leave_the_supervisor_its_descriptors(user):
    script = user.python("""
        import socket
        clients = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(100)]
        for client in clients:
            client.connect("/.agentjail-commands")
        assert clients[-1].recv(1) == b""
    """)
    ok(user.free(f"ulimit -n 256; agentjail -p agent -- sh -c '{script} && git --version'"))


def test_the_helper_alone_says_what_it_is(user):
    assert_refused(user.run(user.prefix / "libexec/agentjail/agentjail-stand-in"), "a helper")
