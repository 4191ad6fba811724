"""agentjail's own git settings join those that a profile or the user puts in the environment."""

import pytest

from rig.user import assert_refused, ok

OWN = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "mine"}


def passing(variables):
    return [word for name in variables for word in ("--env", name)]


@pytest.fixture
def old_worktree(user):
    """The metadata of a worktree outside the project, old enough for `git gc` to prune."""
    user.init_repository()
    ok(user.free("git worktree add -q ../linked; touch -d '1 year ago' .git/worktrees/linked/*"))
    return user.project / ".git/worktrees/linked"


@pytest.mark.parametrize("flags, variables, key, value", [
    (["-p", "github"], {}, "credential.https://github.com.helper", "x-access-token"),
    ([], OWN, "a.b", "mine"),
    ([], {**OWN, "GIT_CONFIG_KEY_0": "gc.worktreePruneExpire", "GIT_CONFIG_VALUE_0": "now"},
     "gc.worktreePruneExpire", "never"),
    ([], {"GIT_CONFIG_COUNT": ""}, "gc.worktreePruneExpire", "never"),
], ids=["profile", "user", "contrary", "empty"])
def test_gc_keeps_other_worktrees_whatever_else_sets_git_config_count(
        user, old_worktree, flags, variables, key, value):
    shown = user.jailed(f"git gc -q && git config {key}", *flags, *passing(variables),
                        env=variables)
    assert value in ok(shown)
    assert (old_worktree / "HEAD").exists() and (old_worktree / "index").exists()

    ok(user.jailed("GIT_CONFIG_COUNT=0 git gc -q; true"))
    assert not (old_worktree / "HEAD").exists()


@pytest.mark.parametrize("count", ["two", "-1", "1x", "99999999999"])
def test_a_count_that_cannot_be_added_to_stops_the_run(user, old_worktree, count):
    result = user.jailed("true", "--env", "GIT_CONFIG_COUNT", env={"GIT_CONFIG_COUNT": count})
    assert_refused(result, "GIT_CONFIG_COUNT is not a number")
