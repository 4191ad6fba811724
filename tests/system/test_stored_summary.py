"""The summary is stored with its run, and reaches the user even if the run cannot print it."""

import json
import subprocess

import pytest

from rig.laptop import wait_for
from rig.terminal import Terminal
from rig.user import ok, pids_named

HEADING = "could not show you this"
REFUSAL = "refused date"
DENY = ("--set", "commands.date=deny")
SCRIPT = "date; touch ready; sleep 100"


def assert_shown_once(user):
    assert REFUSAL in ok(user.agentjail("log")).partition("\nSummary:\n")[2]
    assert user.jailed("true", cwd=user.outside).stderr == ""
    next_run = user.jailed("true")
    assert HEADING in next_run.stderr and REFUSAL in next_run.stderr
    assert user.jailed("true").stderr == ""


def test_a_summary_that_was_printed_is_in_the_log_and_is_not_repeated(user):
    printed = user.jailed("date 2>/dev/null", *DENY).stderr
    stored = ok(user.agentjail("log")).partition("\nSummary:\n")[2]
    assert REFUSAL in stored and all(line.strip() in printed for line in stored.splitlines())
    events = [json.loads(line) for line in ok(user.agentjail("log", "--json")).splitlines()]
    assert events[-1]["event"] == "exit" and all("time" in event for event in events)
    assert user.jailed("true").stderr == ""


@pytest.mark.parametrize("ending", ["close the window", "end the shell"])
def test_after_a_hang_up_the_next_run_prints_it(user, ending):
    terminal = Terminal(user)
    terminal.enter(f"agentjail {' '.join(DENY)} -- sh -c '{SCRIPT}'")
    wait_for((user.project / "ready").exists)
    if ending == "close the window":
        terminal.close()
    else:
        terminal.shell.kill()
    wait_for(lambda: not pids_named("agentjail"))
    terminal.close()
    assert_shown_once(user)


def test_after_a_kill_the_next_run_prints_it_but_not_while_the_run_lives(user):
    jail = user.start_jailed(SCRIPT, *DENY)
    wait_for((user.project / "ready").exists)
    assert user.jailed("true").stderr == ""
    jail.kill()
    jail.communicate()
    wait_for(lambda: not pids_named("agentjail"))
    assert REFUSAL in user.jailed("true").stderr
    assert user.jailed("true").stderr == ""


def test_after_a_closed_pipe_the_next_run_prints_it(user):
    jail = user.start_jailed("date 2>/dev/null; echo; read", *DENY, stdin=subprocess.PIPE)
    jail.stdout.readline()
    jail.stderr.close()
    jail.stdin.close()
    jail.wait()
    assert_shown_once(user)


def test_the_log_has_the_lines_that_did_not_fit_and_skips_a_damaged_one(user):
    rules = [f"--set=commands.date {number}=deny" for number in range(1, 16)]
    result = user.jailed("for n in {1..15}; do date $n 2>/dev/null; done", *rules)
    assert "and more" in result.stderr and "refused date 15" not in result.stderr
    [stored] = user.home.glob(".local/state/agentjail/runs/*/summary.jsonl")
    stored.write_text(stored.read_text() + '{"format":1,"warn')
    assert "refused date 15" in ok(user.agentjail("log")).partition("\nSummary:\n")[2]
