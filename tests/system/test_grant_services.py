"""`grant` and `revoke` for [services] and [commands], in a jail that already runs."""

import subprocess

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.shell import Shell
from rig.user import assert_refused, ok
from test_ssh_agent import CLIENT, SSHD, agent, login_key, work  # noqa: F401

AGENT = ("-p", "agent", "--set", "jail.ask=never")
LEND = ("--set", "services.ssh-agent=allow")


def change(user, verb, rule):
    ok(user.agentjail(verb, "--set", rule))


@pytest.mark.gates("seccomp")
@pytest.mark.usefixtures("login_key")
@pytest.mark.parametrize("flags", [AGENT, (*AGENT, "--review"), ("-p", "shell")],
                         ids=["agent", "review", "shell"])
def test_git_pushes_over_ssh_from_grant_to_revoke(user, flags):
    user.init_repository()
    ok(user.free(f"git init -q --bare {user.outside}/remote"))
    push = f"git push -q allowed.test:{user.outside}/remote main 2>&1"
    shell = Shell(user, *flags, *SSHD)
    change(user, "grant", "commands.git push=allow")
    assert shell(push) is None and shell("ssh-add -l") is None
    assert shell("cat ~/.ssh/known_hosts") is None

    ok(user.agentjail("grant", *LEND))
    ok(user.agentjail("grant", "--read", user.outside))
    assert shell(push) == ""
    assert ok(user.free(f"git -C {user.outside}/remote log --format=%s main")) == "start\n"
    assert shell("ls -A ~/.ssh") == "known_hosts\n"

    ok(user.agentjail("revoke", *LEND))
    assert shell(push) is None and shell("ssh-add -l") is None
    assert shell("cat ~/.ssh/known_hosts") is None
    assert "grant --set services.ssh-agent=ask" in shell.jail.communicate(timeout=TIMEOUT)[1]


@pytest.mark.usefixtures("agent")
def test_known_hosts_is_copied_as_a_start_would(user):
    known_hosts = user.write(user.home / ".ssh/known_hosts", "yours\n")
    shell = Shell(user, *AGENT)
    ok(user.agentjail("grant", *LEND))
    assert shell("cat ~/.ssh/known_hosts && agentjail why read ~/.ssh/known_hosts >&2") == "yours\n"
    shell.jail.communicate(timeout=TIMEOUT)

    shell = Shell(user, *AGENT, "--hide", known_hosts)
    ok(user.agentjail("grant", *LEND))
    assert shell("cat ~/.ssh/known_hosts") is None
    shell.jail.communicate(timeout=TIMEOUT)

    shell = Shell(user, *AGENT, *LEND)
    assert shell("echo jails >>~/.ssh/known_hosts") == ""
    ok(user.agentjail("revoke", *LEND))
    assert shell("cat ~/.ssh/known_hosts") is None and known_hosts.read_text() == "yours\n"


@pytest.mark.usefixtures("work")
def test_revoke_cuts_a_client_of_the_ssh_agent(user):
    script = user.python(CLIENT + """
        print(call(agent, signing(key))[0], flush=True)
        print(agent.recv(1), call(connect(), LIST) == FAILURE)
    """)
    jail = user.start_jailed(f"echo; read; {script}", *AGENT, stdin=subprocess.PIPE)
    jail.stdout.readline()
    ok(user.agentjail("grant", *LEND))
    print(file=jail.stdin, flush=True)
    assert jail.stdout.readline() == "14\n"
    ok(user.agentjail("revoke", *LEND))
    assert jail.communicate(timeout=TIMEOUT)[0] == "b'' True\n"


@pytest.mark.usefixtures("work")
def test_a_jail_with_no_socket_for_the_ssh_agent_says_so(user):
    shell = Shell(user)
    assert_refused(user.agentjail("grant", *LEND), "no socket", "--always")
    assert shell("echo ${SSH_AUTH_SOCK-none}") == "none\n"


def test_links_open_from_grant_to_revoke(user):
    opened = user.outside / "opened"
    user.env["BROWSER"] = str(user.write(user.outside / "browser",
                                         f'#!/bin/sh\necho "$1" >>{opened}', 0o755))
    rule = "services.browser allowed.test=allow"
    shell = Shell(user, "--set", "jail.ask=never")
    assert shell("xdg-open https://allowed.test/before") is None
    change(user, "grant", rule)
    assert shell("xdg-open https://allowed.test/during") == ""
    assert shell("xdg-open https://other.test/") is None
    change(user, "revoke", rule)
    assert shell("xdg-open https://allowed.test/after") is None
    wait_for(lambda: opened.exists() and opened.read_text() == "https://allowed.test/during\n")


@pytest.mark.parametrize("flags", [(), ("--review",), ("-p", "debug")],
                         ids=["stand-ins", "review", "listener"])
def test_command_rules_change_for_a_program_that_has_one(user, flags):
    shell = Shell(user, *flags, "--set", "commands.uname -r=deny")
    assert shell("uname -r") is None and shell("uname -s") == "Linux\n"
    change(user, "grant", "commands.uname -r=allow")
    change(user, "grant", "commands.uname -s=deny")
    assert shell("uname -r") and shell("uname -s") is None
    change(user, "revoke", "commands.uname -r=allow")
    change(user, "revoke", "commands.uname -s=deny")
    assert shell("uname -r") is None and shell("uname -s") == "Linux\n"


def test_a_new_rule_holds_for_commands_that_do_not_ask(user):
    """After its first use rm -f skips the request, and with no descriptor free nothing can ask."""
    shell = Shell(user, *AGENT)
    crowded = user.python("""
        import os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        os.execv("/usr/bin/rm", ["rm", "-v", "x"])
    """)
    refusal = f"! {crowded} 2>&1"
    assert shell("rm -f x && rm -f x") == "" and "a rule may apply" not in shell(refusal)
    change(user, "grant", "commands.rm=deny")
    assert shell("rm -f x") is None and "a rule may apply" in shell(refusal)
    change(user, "revoke", "commands.rm=deny")
    assert shell("rm -f x") == "" and "a rule may apply" not in shell(refusal)


@pytest.mark.parametrize("flags", [(), AGENT], ids=["plain", "agent"])
def test_a_rule_that_the_jail_could_not_enforce_is_refused(user, flags):
    shell = Shell(user, *flags)
    for rule in ("uname=deny", "* --force=ask"):
        assert_refused(user.agentjail("grant", "--set", f"commands.{rule}"), "would not see")
    assert shell("uname") == "Linux\n"
    assert user.jailed("uname", *flags, "--set", "commands.uname=deny").returncode == 126
