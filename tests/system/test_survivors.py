"""The summary names the processes that were ended with the jail."""

import pytest

from rig.user import pids_named

ENDED = "ended what still ran in the background: "


@pytest.mark.parametrize("flags", [(), ("--set", "jail.namespaces=off")])
def test_background_work_is_named_and_not_waited_for(user, flags):
    outside = user.start("tail", "-f", "/dev/null")
    result = user.jailed("""
        for n in 1 2; do setsid sleep 1000 & until [ $(</proc/$!/comm) = sleep ]; do :; done; done
        exit 3
    """, *flags)
    assert result.returncode == 3 and f"{ENDED}sleep; " in result.stderr
    assert pids_named("sleep") == [] and outside.poll() is None


def test_a_process_that_never_rests_does_not_hold_the_jail(user):
    result = user.jailed("""(printf '\\e[2J)x' >/proc/self/comm; touch up; while :; do :; done) &
        until [ -e up ]; do :; done""")
    assert f"{ENDED}\\x1b[2J)x; " in result.stderr


def test_a_server_that_exits_when_its_input_closes_is_not_named(user):
    result = user.jailed("exec 3> >(cat; touch done)")
    assert (result.returncode, result.stderr) == (0, "") and (user.project / "done").exists()
