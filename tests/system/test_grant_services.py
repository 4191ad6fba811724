"""`grant` and `revoke` for [services] and [commands], in a jail that already runs."""

import subprocess

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.shell import Shell
from rig.user import assert_refused, ok
from test_ssh_agent import CLIENT, agent, work  # noqa: F401

AGENT = ("-p", "agent", "--set", "jail.ask=never")
LEND = ("--set", "services.ssh-agent=allow")


def change(user, verb, rule):
    ok(user.agentjail(verb, "--set", rule))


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
    assert_refused(user.agentjail("grant", *LEND), "no socket")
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
