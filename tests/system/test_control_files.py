"""What a direct run does about the files that git runs or obeys, also when their parser fails."""

import pytest

from rig.laptop import wait_for
from rig.user import ok
from rig.waiting import await_clock_tick

# The first exec line fails and stops the rebase. The second is left in the todo list.
STOPPED_REBASE = """
    git commit -q --allow-empty -m second
    ! git rebase -q --keep-empty --exec false --exec 'touch ~/ran' HEAD~ >/dev/null 2>&1
"""


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


def break_the_parser(user):
    """Switches to a copy of agentjail whose agentjail-parse exits at once."""
    ok(user.free(f"cp -r {user.prefix} ~/moved; "
                 "cp /bin/false ~/moved/libexec/agentjail/agentjail-parse"))
    user.env["PATH"] = f"{user.home}/moved/bin:{user.env['PATH']}"


@pytest.mark.parametrize("worktree", [False, True])
@pytest.mark.parametrize("agrees", [False, True])
def test_an_unfinished_rebase_with_an_exec_line_is_disarmed(user, worktree, agrees):
    place = user.project
    if worktree:
        ok(user.free("git worktree add -q ../linked"))
        place = user.project.parent / "linked"
    result = user.jailed(STOPPED_REBASE, "-p", "git", cwd=place)
    assert ok(result) == "" and result.stderr.count("unfinished rebase") == 1
    assert "/rebase-merge/git-rebase-todo" in result.stderr

    todo = "cat $(git rev-parse --git-path rebase-merge/git-rebase-todo)"
    later = user.jailed(todo, "-p", "git", cwd=place)
    assert (ok(later), later.stderr) == ("exec touch ~/ran\n", "")
    if agrees:
        ok(user.agentjail("restore", "--quarantined", cwd=place))
    ok(user.free("git rebase --continue", cwd=place))
    assert (user.home / "ran").exists() == agrees


def test_a_disarmed_rebase_keeps_its_autostash_and_a_late_yes_does_not_revive_it(user):
    ok(user.free("echo one >file; git add file; git commit -qm file"))
    user.jailed("echo two >file; git config rebase.autoStash true" + STOPPED_REBASE, "-p", "git")
    ok(user.free("git rebase --continue"))
    user.agentjail("restore", "--quarantined")
    assert (user.project / "file").read_text() == "two\n" and not (user.home / "ran").exists()
    assert not (user.project / ".git/rebase-merge").exists()


@pytest.mark.parametrize("stop, plant", [
    ("rebase main side", "echo x/run >.git/rebase-merge/strategy"),
    ("cherry-pick side~ side", "git config -f .git/sequencer/opts options.strategy x/run"),
])
def test_a_merge_strategy_of_the_jails_is_set_aside_and_a_plain_conflict_is_not(user, stop, plant):
    ok(user.free("""
        git checkout -qb side; echo 1 >a; git add a; git commit -qm a; echo 1 >b; git add b
        git commit -qm b; git checkout -q main; echo 2 >a; git add a; git commit -qm other
    """))
    user.write(user.project / "git-merge-x/run", "#!/bin/sh\ntouch ~/ran\n", 0o755)
    assert user.jailed(f"git {stop} -X patience >/dev/null 2>&1", "-p", "git").stderr == ""
    assert "unfinished rebase" in user.jailed(plant).stderr
    ok(user.free(f"git add a; GIT_EDITOR=true git {stop.split()[0]} --continue"))
    assert not (user.home / "ran").exists()


def test_the_users_own_rebase_is_reported_only_if_the_jail_changes_it(user):
    ok(user.free(STOPPED_REBASE))
    await_clock_tick()
    result = user.jailed("git status | grep -c 'rebase in progress'", "-p", "git")
    assert (ok(result), result.stderr) == ("1\n", "")
    assert "unfinished rebase" in user.jailed(
        "echo exec evil >>.git/rebase-merge/git-rebase-todo").stderr


def test_a_rebase_that_the_jail_finishes_is_not_reported(user):
    script = STOPPED_REBASE + "    git rebase --continue >/dev/null 2>&1; rm ~/ran"
    result = user.jailed(script, "-p", "git")
    assert (ok(result), result.stderr) == ("", "")


@pytest.mark.parametrize("name", ["pre-commit.legacy", "pre-commit.d/lint"])
def test_a_file_that_the_users_hook_would_run_is_quarantined(user, name):
    ok(user.free("git init -q sub; mkdir sub/.git/hooks/pre-commit.d"))
    user.write(user.project / "sub/.git/hooks/pre-commit", f'#!/bin/sh\nsh "${{0%/*}}/{name}"\n',
               0o755)
    await_clock_tick()
    result = user.jailed(f"echo 'touch ~/ran' >sub/.git/hooks/{name}")
    assert f"hooks/{name} changed" in result.stderr
    user.free("git -C sub commit --allow-empty -m x")
    assert not (user.home / "ran").exists()

    ok(user.agentjail("restore", "--quarantined"))
    ok(user.free("git -C sub commit --allow-empty -m x"))
    assert (user.home / "ran").exists()


@pytest.mark.parametrize("broken", [False, True])
def test_without_the_parser_nothing_is_merged_and_a_new_config_is_quarantined(user, broken):
    if broken:
        break_the_parser(user)
    result = user.jailed("git remote add new https://a.test/r; git init -q sub", "-p", "git")
    assert ok(user.free("git remote")) == ("" if broken else "new\n")
    assert (user.project / "sub/.git/config").exists() != broken
    for words in ("did not get the jail's changes: its settings cannot be parsed",
                  "sub/.git/config changed during the run"):
        assert (words in result.stderr) == broken


def test_a_run_that_changes_no_config_needs_no_parser(user):
    ok(user.free("git init -q sub; git -C sub config core.pager mine"))
    break_the_parser(user)
    await_clock_tick()
    jail = user.start_jailed("""
        git commit -q --allow-empty -m x; touch sub/.git/config started
        until git config alias.outside; do sleep 0.01; done
    """, "-p", "git")
    wait_for((user.project / "started").exists)
    ok(user.free("git config alias.outside status"))
    assert jail.communicate(timeout=60) == ("status\n", "") and jail.returncode == 0
