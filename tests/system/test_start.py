"""`start`, `wait`, names, and what `ps` says of runs."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.started import await_output, listed, output, start
from rig.terminal import PROMPT
from rig.user import assert_refused, listing, ok, processes

ASKS = ("--set", "commands.date=ask")
REFUSES = ("--set", "commands.date=deny")
AWAIT_GO = "until [ -e go ]; do sleep 0.02; done"


def record(user, run):
    return user.home / ".local/state/agentjail/runs" / run


def test_a_started_jail_outlives_its_terminal(user, terminal):
    terminal.resize(31, 97)
    script = f"stty size; {AWAIT_GO}; [ -t 0 -a -t 1 -a -t 2 ] && echo $AGENTJAIL; exit 7"
    run = terminal.run(f"agentjail start -- sh -c '{script}'").strip()
    terminal.close()
    terminal.shell.wait(TIMEOUT)
    waiter = user.start("agentjail", "wait")
    assert list(listed(user)) == [run] and waiter.poll() is None

    user.write(user.project / "go")
    assert (waiter.communicate(timeout=TIMEOUT), waiter.returncode) == (("", ""), 7)
    assert user.agentjail("wait", run).returncode == 7
    assert output(user, run) == f"31 97\n{run}\n"
    wait_for(lambda: not processes())


@pytest.mark.parametrize("namespaces", ["required", "off"])
def test_it_keeps_nothing_of_its_caller(user, namespaces):
    user.expected_gate = None
    private = user.write(user.outside / "private", "mine\n")
    with socket.create_server(("127.0.0.1", 0)) as server, private.open("a") as errors:
        reader, writer = os.pipe()
        run = start(user, f"echo theirs >>{private}; echo tried; sleep infinity", "--set",
                    f"jail.namespaces={namespaces}", stdin=server, stderr=errors, pass_fds=[writer])
    os.close(writer)
    with open(reader) as pipe:
        assert pipe.read() == ""
    await_output(user, run, "tried")
    assert "theirs" not in private.read_text() and run in listed(user)


def test_what_goes_wrong_before_the_walls_stand_reaches_the_caller(user, terminal):
    assert_refused(user.agentjail("start", "--read", "missing"), "missing")
    assert_refused(user.agentjail("start", "--"), "nothing to run")
    assert_refused(user.agentjail("start", "--", "no-such-program"), "not found", status=127)

    user.write(user.project / ".agentjail.ini", "[environment]\nWORD = set trusted\n")
    refused = user.agentjail("start")
    assert (refused.returncode, refused.stdout) == (125, "") and "trust" in refused.stderr
    assert listed(user) == {}
    terminal.enter("run=$(agentjail start -- sh -c 'echo $WORD')")
    terminal.expect(r"\[y/N\]")
    terminal.enter("y")
    terminal.expect(PROMPT)
    assert "trusted" in terminal.run("agentjail wait $run; agentjail log --output $run")


def test_a_caller_that_gives_up_leaves_no_jail(user):
    slow = user.write(user.outside / "slow", f"""
        touch {user.outside}/asked; cd {user.outside}; {AWAIT_GO}; echo a-long-enough-secret
    """)
    caller = user.start("agentjail", "start", "--set", "secrets.KEY=api.test",
                        "--set", f"secrets.KEY.command=sh {slow}")
    wait_for((user.outside / "asked").exists)
    caller.kill()
    caller.wait()
    user.write(user.outside / "go")
    wait_for(lambda: not processes())


def test_a_jail_with_no_command_waits_until_it_is_stopped(user):
    started = json.loads(ok(user.agentjail("start", "--json", "--name", "box", "--publish=0:3000")))
    run, [port] = started["run"], started["ports"]
    assert (started["name"], started["state"], port["jail"]) == ("box", "running", 3000)
    assert {key: listed(user)[run][key] for key in started} == started
    assert f"{port['host']}:3000" in ok(user.agentjail("ps"))
    assert_refused(user.agentjail("attach"), "has no command", "exec")

    stopped = json.loads(ok(user.agentjail("stop", "--json", "box")))
    assert (stopped["run"], stopped["state"], stopped["status"]) == (run, "ended", 0)
    assert json.loads(ok(user.agentjail("wait", "--json", "box"))) == stopped
    wait_for(lambda: not processes())


def test_a_jail_with_no_command_does_not_wait_for_an_absent_user(user):
    ok(user.agentjail("start", *ASKS))
    assert user.agentjail("exec", "--", "date").returncode == 126
    assert user.audit("command")[0]["answered_by"] == "nobody"
    assert "refused date" in user.agentjail("stop").stderr


def test_the_manuals_script_uses_a_jail_as_a_sandbox(user):
    manual = (Path(__file__).parents[2] / "docs/background.md").read_text()
    [script] = re.findall(r"^```python\n(.*?)^```", manual, re.M | re.S)
    assert script.count("\n") <= 20
    result = user.run("/usr/bin/python3", "-c", script, env={"TMPDIR": user.outside})
    assert ok(result) == "42\n3\n42\nended\n"
    assert listing(user.outside) == []
    wait_for(lambda: not processes())


def test_an_agents_jail_takes_one_inotify_instance_and_listing_does_not_wake_it(user):
    user.init_repository()
    flags = ("-p", "claude-code", "--memory", "none")
    pid = json.loads(ok(user.agentjail("start", "--json", *flags)))["pid"]
    watched = f"ino:{user.project.stat().st_ino:x} "

    def instances():
        with contextlib.suppress(FileNotFoundError):
            texts = [path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir()]
            return watched in "".join(texts) and sum("inotify wd:" in text for text in texts)

    def sleeps_through_another_run():
        before = Path(f"/proc/{pid}/schedstat").read_text()
        ok(user.jailed("true", cwd=user.outside))
        return Path(f"/proc/{pid}/schedstat").read_text() == before

    assert wait_for(instances) == 1
    wait_for(sleeps_through_another_run)


def test_the_summary_goes_to_wait_or_else_to_the_next_run(user):
    start(user, "date; exit 4", *REFUSES)
    for _ in range(2):
        waited = user.agentjail("wait")
        assert (waited.returncode, waited.stdout) == (4, "") and "refused date" in waited.stderr
    assert user.agentjail("wait", "-q").stderr == ""
    [line] = json.loads(user.agentjail("wait", "--json").stdout)["summary"]
    assert line["kind"] == "refusal" and line["text"] in waited.stderr and "date" in line["cure"]
    assert user.jailed("true").stderr == ""

    start(user, "date", *REFUSES)
    wait_for(lambda: not processes())
    assert "refused date" in user.jailed("true").stderr


def test_wait_tells_of_a_time_limit_a_signal_and_a_killed_supervisor(user):
    start(user, "sleep infinity", "--timeout", "1s")
    assert_refused(user.agentjail("wait"), "time limit", status=124)
    start(user, "kill -USR1 $$")
    assert user.agentjail("wait").returncode == 128 + signal.SIGUSR1

    run = start(user, "sleep infinity", "--name", "doomed")
    os.kill(listed(user)[run]["pid"], signal.SIGKILL)
    assert_refused(user.agentjail("wait"), "left no status")
    assert start(user, "true", "--name", "doomed") != run


def test_wait_works_for_a_run_in_the_foreground_too(user):
    jail = user.start_jailed("echo; read; date; exit 5", *REFUSES, stdin=subprocess.PIPE)
    jail.stdout.readline()
    assert_refused(user.agentjail("attach"), "did not come from agentjail start")
    assert_refused(user.agentjail("log", "--output"), "no record of its output")
    waiter = user.start("agentjail", "wait")
    jail.communicate("\n")
    assert "refused date" in waiter.communicate(timeout=TIMEOUT)[1] and waiter.returncode == 5


def test_the_record_is_bounded_filtered_and_out_of_the_jails_reach(user):
    run = start(user, rf"""
        echo first; seq 500000
        printf '\e[1mbold\e]52;c;aGk=\a\e]52;c;?\a\e[21t\e[?1003h\n'
        ls {record(user, '$AGENTJAIL')} 2>/dev/null || echo hidden
    """)
    ok(user.agentjail("wait"))
    kept = output(user, run)
    assert kept.endswith("\n500000\n\x1b[1mbold\nhidden\n") and "first" not in kept
    files = list(record(user, run).glob("output*"))
    assert 2 ** 20 <= sum(file.stat().st_size for file in files) < 2.1 * 2 ** 20
    assert not any(file.stat().st_mode & 0o077 or b"]52" in file.read_bytes() for file in files)

    os.utime(record(user, run) / "audit.jsonl", (time.time() - 31 * 86400,) * 2)
    ok(user.agentjail("clean"))
    assert listing(record(user, run).parent) == []


def test_a_started_commands_question_waits_unless_the_user_says_otherwise(user):
    run = start(user, "date", *ASKS)
    [question] = wait_for(user.pending)
    waiter = user.start("agentjail", "wait")
    assert f"agentjail approve {question['id']}" in waiter.stderr.readline()
    ok(user.agentjail("approve", question["id"]))
    assert waiter.wait(TIMEOUT) == 0 and user.audit("command")[0]["answered_by"] == "cli"

    run = start(user, "agentjail explain")
    ok(user.agentjail("wait"))
    assert re.search(r"ask-timeout += none", output(user, run))

    user.write(user.home / ".config/agentjail/config.ini", "[jail]\nask-timeout = 1s\n")
    for flags, by in (([], "timeout"), (["--no-ask"], "nobody")):
        start(user, "date", *ASKS, *flags)
        assert user.agentjail("wait").returncode == 126
        assert user.audit("command")[0]["answered_by"] == by


@pytest.mark.parametrize("ending", ["approve", "stop"])
def test_the_guards_question_waits_too_and_loses_nothing(user, ending):
    user.init_repository()
    run = start(user, "echo new >.envrc; exit 3")
    [question] = wait_for(user.pending)
    assert question["kind"] == "change" and not (user.project / ".envrc").exists()

    ended = user.agentjail(ending, question["id"] if ending == "approve" else run)
    assert ended.returncode == 0 and user.agentjail("wait").returncode == 3
    if ending == "stop":
        assert "agentjail restore --quarantined" in ended.stderr
        ok(user.agentjail("restore", "--quarantined"))
    assert (user.project / ".envrc").read_text() == "new\n"


def test_a_review_can_be_applied_as_soon_as_stop_returns(user):
    user.init_repository()
    run = start(user, "echo new >file; echo ready; sleep infinity", "--review", "--name", "try")
    await_output(user, run, "ready")
    assert "agentjail apply" in user.agentjail("stop").stderr
    assert "+new" in ok(user.agentjail("diff", "--run", "try"))
    assert json.loads(user.agentjail("wait", "--json").stdout)["review"]
    ok(user.agentjail("apply", "--run", "try"))
    assert (user.project / "file").read_text() == "new\n"


def test_of_several_starts_with_one_name_only_one_succeeds(user):
    callers = [user.start("agentjail", "start", "--name", "db") for _ in range(5)]
    results = [caller.communicate(timeout=TIMEOUT) for caller in callers]
    [run] = [out.strip() for out, _ in results if out]
    assert sum("a running jail is named db" in err for _, err in results) == 4
    assert_refused(user.jailed("true", "--name", "db", cwd=user.outside), "agentjail stop db")
    assert list(listed(user, "--all")) == [run]

    ok(user.agentjail("stop", "db", cwd=user.outside))
    assert_refused(user.agentjail("stop", "db"), "db has ended")
    assert user.jailed("exit 9", "--name", "db").returncode == 9
    assert user.agentjail("wait", "db").returncode == 9


@pytest.mark.parametrize("name", ["a b", "-a", "../a", "\x1b[2J", "a\n", "a" * 65, "0123456789ab"])
def test_a_name_has_only_plain_characters(user, name):
    refused = user.agentjail("start", f"--name={name}")
    assert_refused(refused, "name")
    assert "\x1b" not in refused.stderr


def test_without_a_run_the_only_running_jail_is_meant_and_several_are_listed(user):
    first = start(user, "sleep infinity", "--name", "first")
    ok(user.jailed("true"))
    assert user.audit("start")[0]["name"] == "first"
    assert_refused(user.agentjail("stop", ""), "no running jail")

    second = ok(user.agentjail("start")).strip()
    for command in ("log", "wait", "stop", "attach"):
        assert_refused(user.agentjail(command), f"{first} (first)", f"{second} (no command)")
        assert_refused(user.agentjail(command, "nobody"), "is named 'nobody'")
    ok(user.agentjail("stop", second[:8]))
    assert_refused(user.agentjail("attach", second), "has ended")
    assert list(listed(user)) == [first]


def test_ps_shows_the_branch_and_with_all_the_ended_runs(user):
    user.init_repository()
    user.jailed("exit 6", "--name", "before")
    run = start(user, "git switch -qc idea/one; echo ready; sleep infinity", "--name", "now")
    await_output(user, run, "ready")

    running, ended = listed(user, "--all").values()
    assert (running["name"], running["branch"], running["ports"]) == ("now", "idea/one", [])
    assert (ended["state"], ended["branch"], ended["status"]) == ("ended", "main", 6)
    shown = ok(user.agentjail("ps", "--all"))
    assert re.search(r"now .* idea/one .*\n\nENDED.*\n\w+ +before .* 6 .* main ", shown)
    assert "before" not in ok(user.agentjail("ps"))


def test_a_forged_head_neither_steers_nor_stalls_ps(user):
    user.init_repository()
    run = ok(user.agentjail("start")).strip()
    head = user.project / ".git/HEAD"
    user.write(head, "ref: refs/heads/a\u202eb\n")
    assert listed(user)[run]["branch"] == "a\\u202eb"

    elsewhere = user.write(user.outside / "file", "ref: refs/heads/private\n")
    for forge in (lambda: user.write(head, "ref: refs/heads/\x1b[2J\n"),
                  lambda: user.write(head, "ref: refs/heads/" + "a" * 10 ** 6),
                  lambda: user.link(head, elsewhere), lambda: os.mkfifo(head)):
        head.unlink()
        forge()
        assert "branch" not in listed(user)[run]
