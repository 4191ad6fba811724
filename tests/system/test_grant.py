"""`grant` and `revoke` as commands: choosing the jail, keeping, and bad input."""

import os
import signal

import pytest

from rig.laptop import wait_for
from rig.live import LiveJail
from rig.terminal import PROMPT
from rig.user import assert_refused, ok, processes


def kept_file(user):
    [path] = (user.home / ".local/share/agentjail/grants").iterdir()
    return path


def can_read(user, path, **options):
    return user.jailed(f"cat '{path}'", **options).returncode == 0


@pytest.fixture
def data(user):
    return user.write(user.outside / "data", "numbers\n")


def test_a_kept_grant_holds_now_and_in_later_jails_until_it_is_revoked(user, data):
    assert not can_read(user, data)
    first = LiveJail(user)
    ok(first.grant("--always", "--read", data))
    assert first.run(f"cat {data}") == (0, "numbers\n")
    assert f"{data} = read" in ok(user.agentjail("explain"))

    second = LiveJail(user)
    assert second.run(f"cat {data}") == (0, "numbers\n")
    ok(first.revoke("--read", data))
    assert first.run(f"cat {data}")[0] == second.run(f"cat {data}")[0] == 1
    assert not can_read(user, data)


def test_a_grant_without_always_ends_with_its_jail(user, data):
    jail = LiveJail(user)
    ok(jail.grant("--read", data))
    ok(jail.revoke("--read", data))
    ok(jail.grant("--read", data))
    assert jail.run(f"agentjail why read {data}")[0] == 0
    jail.finish()
    changes = [(line["event"], line["subject"], line["answered_by"]) for line in user.audit()
               if line["event"] in ("grant", "revoke")]
    assert changes == [(event, f"--read {data}", "cli") for event in ("grant", "revoke", "grant")]
    assert not can_read(user, data)


def test_keeping_and_revoking_need_no_jail(user, data):
    assert_refused(user.agentjail("grant", "--read", data), "no running jail")
    assert_refused(user.agentjail("grant", "--always", "--read", "missing"), "does not exist")
    result = user.agentjail("grant", "--always", "--read", data)
    assert result.returncode == 0 and "kept for the next start" in result.stderr
    assert can_read(user, data)
    assert not can_read(user, data, cwd=user.mkdir(user.home / "src/other"))

    ok(user.agentjail("revoke", "--read", data))
    assert not can_read(user, data)
    assert_refused(user.agentjail("revoke", "--read", data), "is not kept")


def test_a_grant_is_kept_for_the_runs_project_wherever_it_is_typed(user, data):
    jail = LiveJail(user)
    ok(jail.grant("--always", "--read", "data", cwd=user.outside))
    assert can_read(user, data)
    ok(jail.revoke("--read", "data", cwd=user.outside))
    assert not can_read(user, data)


@pytest.mark.parametrize("name", ["a b", "a=b #c", "[id]", "$HOME", "it's \"so\"", "é"])
def test_an_awkward_name_is_kept_as_it_is(user, name):
    path = user.write(user.outside / name / "file", "here\n")
    ok(user.agentjail("grant", "--always", "--read", str(path.parent).replace("$", "\\$")))
    assert ok(user.agentjail("--", "cat", path)) == "here\n"


def test_a_name_cannot_add_lines_to_the_kept_grants(user, data):
    path = user.mkdir(user.outside / "x = read\n~")
    assert_refused(user.agentjail("grant", "--always", "--read", path), "cannot be written")
    assert not list((user.home / ".local/share/agentjail/grants").iterdir())


def test_damaged_kept_grants_give_nothing_and_are_left_alone(user, data):
    ok(user.agentjail("grant", "--always", "--read", data))
    damaged = kept_file(user).read_text() + "[jail]\nnetwork = host\n"
    kept_file(user).write_text(damaged)

    result = user.jailed(f"cat {data}")
    assert result.returncode == 1 and "your kept grants are ignored" in result.stderr
    assert_refused(user.agentjail("grant", "--always", "--allow", "a.test"), kept_file(user))
    assert kept_file(user).read_text() == damaged


def test_revoke_takes_back_answers_but_not_a_profiles_rule(user):
    user.profile("mine", "[commands]\ntouch = ask\n[network]\na.test = allow\n")
    jail = LiveJail(user, "-p", "mine", "--set", "jail.ask=wait")
    jail.send("touch one")
    jail.answer("approve", "--always")
    assert jail.result()[0] == jail.run("touch two")[0] == 0

    ok(jail.revoke("--set", "commands.touch=allow"))
    jail.send("touch three")
    jail.answer("deny")
    assert jail.result()[0] != 0
    assert "touch = allow" not in ok(user.agentjail("explain", "-p", "mine"))
    assert_refused(jail.revoke("--allow", "a.test"), "was not granted", "mine.ini:4")


def test_write_follows_read_and_is_revoked_by_itself(user, data):
    jail = LiveJail(user, "--read", user.outside)
    ok(jail.grant("--write", user.outside))
    assert jail.run(f"echo more >>{data}")[0] == 0
    ok(jail.revoke("--write", user.outside))
    assert jail.run(f"echo again >>{data}")[0] == 1
    assert jail.run(f"cat {data}") == (0, "numbers\nmore\n")
    ok(jail.revoke("--read", user.outside))
    assert jail.run(f"cat {data}")[0] == 1


def test_bad_input_leaves_the_jail_as_it_was(user, data):
    ended = LiveJail(user)
    ended.finish()
    jail = LiveJail(user, "--deny", "b.test")
    before = jail.run("agentjail explain")

    assert_refused(ended.grant("--read", data), "has ended")
    assert_refused(user.agentjail("grant", "--run", "nobody", "--read", data), "nobody")
    assert_refused(jail.grant(), "nothing to grant")
    assert_refused(jail.grant("--hide", data), "means nothing to 'grant'")
    assert_refused(jail.grant("--set", "limits.memory=1G"), "[limits] is fixed")
    assert_refused(jail.grant("--set", f"filesystem.{data}=copy"), "only to read or to write")
    assert_refused(jail.grant("--allow", "b.test"), "--deny b.test")
    assert_refused(jail.grant("--read", data, "--read", "missing"), "missing does not exist")
    assert_refused(jail.revoke("--allow", "b.test"), "was not granted")
    assert jail.run("agentjail explain") == before
    assert jail.run(f"cat {data}")[0] == 1


def test_one_bad_option_does_not_keep_the_others_from_being_revoked(user, data):
    jail = LiveJail(user, "--read", data)
    assert_refused(jail.revoke("--read", "typo", "--read", data), "typo was not granted")
    assert jail.run(f"cat {data}")[0] == 1


def test_a_jail_cannot_grant(user, data):
    jail = LiveJail(user)
    status, output = jail.run(f"agentjail grant --read {data}")
    assert status == 125 and "agentjail request" in output
    assert jail.run(f"env -u AGENTJAIL agentjail grant --always --read {data}")[0] == 125
    assert jail.run(f"cat {data}")[0] == 1
    assert not can_read(user, data)


def test_one_terminal_is_enough(user, terminal, data):
    terminal.enter(f"agentjail -- sh -c 'echo ready$((1+1)); read line; cat {data}'")
    terminal.expect("ready2")
    terminal.type("\x1a")
    terminal.expect(PROMPT)
    assert "does not exist" in terminal.run("agentjail grant --read missing")
    assert "is suspended" in terminal.run(f"agentjail grant --read {data}")
    terminal.enter("fg")
    wait_for(terminal.is_raw)
    terminal.type("\n")
    terminal.expect("numbers")


def test_changes_to_a_suspended_jail_keep_their_order(user, data):
    jail = LiveJail(user)
    os.kill(jail.process.pid, signal.SIGSTOP)
    wait_for(lambda: processes()[jail.process.pid][1] == "T")
    ok(jail.grant("--read", data))
    ok(jail.revoke("--read", data))
    os.kill(jail.process.pid, signal.SIGCONT)
    wait_for(lambda: user.audit("revoke"))
    assert jail.run(f"cat {data}")[0] == 1


def test_a_jail_that_cannot_change_offers_always(user, data):
    jail = LiveJail(user, "--set", "jail.namespaces=off")
    assert_refused(jail.grant("--read", data), "cannot change while it runs", "--always")
    result = jail.grant("--always", "--read", data)
    assert result.returncode == 0 and "kept for the next start" in result.stderr
    assert can_read(user, data)
    status, output = jail.run(f"agentjail request --read {data}")
    assert status == 1 and "agentjail grant" in output
