"""`ps`, `stop`, `log -f` and `clean`, and `why` and `explain` from inside."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.terminal import Terminal
from rig.user import assert_refused, ok, processes
from rig.waiting import await_file_watch

KEPT = ("--set", "jail.home=persistent")


def start(user, script="read", *flags, **options):
    jail = user.start_jailed(f"echo $AGENTJAIL; {script}", *flags, stdin=subprocess.PIPE, **options)
    return jail, jail.stdout.readline().strip()


def running(user):
    return {each["run"]: each for each in map(json.loads,
                                              ok(user.agentjail("ps", "--json")).splitlines())}


def test_ps_lists_the_living_and_forgets_the_killed(user):
    first, first_id = start(user)
    second, second_id = start(user, cwd=user.outside)
    listed = running(user)
    assert (listed[first_id]["pid"], listed[first_id]["program"]) == (first.pid, "bash")
    assert listed[second_id]["project"] == str(user.outside)
    header, *rows = ok(user.agentjail("ps")).splitlines()
    assert [row.index("/") for row in rows] == [header.index("PROJECT")] * 2

    await_file_watch(first)  # By then it has a janitor, which has a file there until it ends.
    first.kill()
    first.wait()
    second.communicate("\n")
    assert running(user) == {}
    wait_for(lambda: not processes())
    assert os.listdir(user.home / ".local/state/agentjail/runtime") == []


@pytest.mark.parametrize("script, suspended, status", [
    ("trap 'exit 3' TERM; echo; sleep infinity & wait", False, 3),
    ("trap '' TERM; echo; sleep infinity", False, -signal.SIGKILL),
    ("echo; sleep infinity", True, -signal.SIGTERM),
])
def test_stop_ends_this_projects_jail_and_no_other(user, script, suspended, status):
    jail, _ = start(user, script)
    _, other = start(user, cwd=user.outside)
    jail.stdout.readline()
    if suspended:
        jail.send_signal(signal.SIGSTOP)

    ok(user.agentjail("stop"))
    assert (jail.wait(TIMEOUT), list(running(user))) == (status, [other])
    assert_refused(user.agentjail("stop"), "no running jail")
    ok(user.agentjail("stop", other[:5]))
    wait_for(lambda: not processes())


@pytest.mark.parametrize("ending, last", [("exit", ["exit"]), ("kill", [])])
def test_log_follows_a_run_to_its_end(user, ending, last):
    jail, _ = start(user, "read; getent ahostsv4 a.test; read")
    follower = user.start("agentjail", "log", "-f", "--json")
    assert json.loads(follower.stdout.readline())["event"] == "start"
    print(file=jail.stdin, flush=True)
    assert json.loads(follower.stdout.readline())["subject"] == "a.test"

    if ending == "kill":
        jail.kill()
    jail.communicate("\n")
    assert [json.loads(line)["event"] for line in follower.stdout] == last
    assert follower.wait(TIMEOUT) == 0


def age(path, days):
    os.utime(path, (time.time() - days * 86400,) * 2)


@pytest.mark.parametrize("sweeper", [["clean"], ["--", "true"]])
def test_old_logs_expire_but_not_those_of_a_living_run(user, sweeper):
    state = user.home / ".local/state/agentjail"
    old, recent = (ok(user.jailed("echo $AGENTJAIL")).strip() for _ in range(2))
    _, living = start(user)
    for run, days in ((old, 31), (recent, 29), (living, 31)):
        age(state / "runs" / run / "audit.jsonl", days)
    age(state / "swept", 2)

    ok(user.agentjail(*sweeper))
    assert [(state / "runs" / run).exists() for run in (old, recent, living)] == [False, True, True]


def test_clean_removes_this_projects_homes_only_when_told_and_unused(user):
    for place in (user.project, user.outside):
        ok(user.jailed("mkdir -p ~/kept/in; chmod 0 ~/kept", *KEPT, cwd=place))
    ok(user.agentjail("clean"))
    jail, run = start(user, "test -e ~/kept && read", *KEPT)
    assert_refused(user.agentjail("clean", "--homes"), f"agentjail stop {run}")
    jail.communicate("\n")
    assert jail.returncode == 0

    ok(user.agentjail("clean", "--homes"))
    assert user.jailed("test -e ~/kept", *KEPT).returncode == 1
    ok(user.jailed("test -e ~/kept", *KEPT, cwd=user.outside))


@pytest.mark.parametrize("arguments, words", [
    (["ps", "--allow", "x.test"], "means nothing to 'ps'"),
    (["--json", "--", "true"], "means nothing to 'run'"),
    (["deny", "--once", "x"], "it is for: approve"),
    (["approve"], "id is missing"),
    (["ps", "extra"], "too many arguments"),
    (["why", "read"], "not a question"),
])
def test_a_subcommand_refuses_what_it_would_have_to_ignore(user, arguments, words):
    assert_refused(user.agentjail(*arguments), words)


def test_why_and_explain_give_the_same_answers_inside(user):
    user.init_repository()
    user.write(user.home / ".ssh/id")
    user.write(user.project / "key.pem")
    user.profile("mine", "[filesystem]\n*.pem = hide\n[commands]\ngit push = ask\n")
    flags = ("-p", "mine", "--allow", "*.a.test", "--deny", "b.a.test", "--read", str(user.outside))
    script = """
        for question in 'read ~/.ssh/id' 'read key.pem' 'write .git/config' 'write new' \
            'read ../other' "write $1" 'connect c.a.test:443' 'connect b.a.test:443' \
            'connect 10.0.0.1:80' 'connect x.test:80' 'run git push' 'run ls'; do
            agentjail why "${@:2}" $question; echo $?
        done; agentjail explain "${@:2}"
    """
    inside = ok(user.agentjail(*flags, "--", "bash", "-c", script, "-", user.outside))
    assert inside == ok(user.run("bash", "-c", script, "-", user.outside, *flags))
    assert re.findall(r"^\d$", inside, re.M) == list("111011011220")

    assert_refused(user.jailed("agentjail why --allow x.test connect x.test:80"), "in a jail")


def test_agentjail_is_found_inside_even_where_it_is_not_on_the_path(user):
    result = user.run(user.prefix / "bin/agentjail", "--", "sh", "-c", "agentjail why write .",
                      env={"PATH": "/usr/bin:/bin"})
    assert ok(result).startswith("allow: write")


@pytest.mark.parametrize("command", [
    "explain", "why read /usr", "doctor", "profiles", "log", "ps",
])
def test_output_is_coloured_on_a_terminal_only_and_not_with_no_color(user, command):
    start(user)
    with contextlib.closing(Terminal(user)) as terminal:
        coloured = terminal.run(f"agentjail {command}")
        plain = terminal.run(f"NO_COLOR=1 agentjail {command}")
    assert "\x1b[" in coloured and "\x1b" not in plain + ok(user.agentjail(*command.split()))
    # The figures of ps change from one call to the next, and its columns' widths with them.
    varying = r" +(?:[\d.:]+[KMG%]?(?= ))?" if command == "ps" else "^$"
    assert re.sub(varying, "", re.sub(r"\x1b\[\d+m", "", coloured)) == re.sub(varying, "", plain)


def random_options(generator, user):
    def text():
        return "".join(generator.choices("ab #;=\"'$~*[]\\é,", k=generator.randint(1, 6)))

    def path():
        name = "f" + text()
        user.write(user.project / name)
        return re.sub(r"([*[\\$])", r"\\\1", name)

    host = generator.choice(["Example.ORG", "*.a.test", "*", "10.1.2.3/8", "[2001:DB8::1]",
                             "bücher.test"])
    return generator.choice([
        lambda: ["--env", f"V{generator.randint(1, 3)}={text()}"],
        lambda: [generator.choice(["--read", "--write"]), path()],
        lambda: ["--allow", host + generator.choice(["", ":22", ":*"])],
        lambda: ["--set", f"commands.git {generator.choice(['push', '* x', '-f', 'a#b'])}=ask"],
        lambda: ["--set", f"profile.description=“{text()}”"],
        lambda: ["--timeout", generator.choice(["90", "1.5 h", "none"])],
    ])()


@pytest.mark.parametrize("seed", range(25))
def test_what_explain_prints_reads_back_as_the_same_policy(user, seed):
    def rules(*flags):
        found = json.loads(ok(user.agentjail("explain", "--json", *flags)))["rules"]
        return sorted((rule["section"], rule["subject"], rule.get("verdict"), rule.get("value"))
                      for rule in found if rule["origin"] != "a profile")

    # Read back from the user's file, a built-in profile's secrets must have values.
    user.env.update(dict.fromkeys(
        ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"], "key"))
    generator = random.Random(seed)
    flags = ["-p", generator.choice(["git", "claude-code", "shell"])]
    for _ in range(20):
        flags += random_options(generator, user)
    text = ok(user.agentjail("explain", *flags))
    printed = user.write(user.outside / "printed.ini", text.encode())
    assert rules("-p", printed) == rules(*flags)
