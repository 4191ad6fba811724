"""Whatever a jail does, `undo` leads back to what `cp -a` saved before it."""

import random

import pytest

from rig.review import commit_files
from rig.undo import CHECKPOINTS, assert_same, assert_sound, copy_of, exact, undo, way_back
from rig.user import ok

NAMES = ["a", "b", "c.log", "d", "d/a", "d/b", "d/e", "d/e/f", "g", "g/h", "'s p'"]
BRANCHES = ["main", "one", "two", "two/sub"]
# {p} and {q} are paths, {b} is a branch and {n} a number. Many of these fail, which is fine.
STEPS = """
    echo {n} >{p}
    echo {n} >>{p}
    rm -rf {p}; echo {n} >{p}
    rm -rf {p}; mkdir -p {p}
    rm -rf {p}
    mv -T {p} {q}
    cp -a {p} {q}
    ln -fT {p} {q}
    ln -sfT {p} {q}
    mkfifo {p}.pipe
    truncate -s {n}K {p}
    chmod {mode} {p}
    git add -A
    git add {p}
    git rm -rq --cached {p}
    git commit -qm {n}
    git add -A; git commit -qm {n}
    git commit -q --amend -m {n}
    git switch -qc {b}
    git switch -q {b}
    git switch -q --detach
    git branch -qD {b}
    git tag -fam {n} v{mode}
    git merge -q --no-edit {b}
    git reset -q --hard
    git reset -q HEAD~
    git clean -fdxq
    git stash -uq
    git stash pop -q
    git stash drop -q
    git pack-refs --all
    git reflog expire --expire=now --all
    git gc -q --prune=now
""".strip().splitlines()


def make_script(chance, length):
    return "\n".join(
        chance.choice(STEPS).strip().format(
            p=chance.choice(NAMES), q=chance.choice(NAMES), b=chance.choice(BRANCHES),
            n=chance.randrange(1000), mode=chance.choice([700, 755, 500, 4711, 2775]))
        for _ in range(length))


@pytest.mark.parametrize("seed", range(12))
def test_random_changes_are_undone_exactly(user, seed):
    chance = random.Random(seed)
    commit_files(user, {"a": "a\n", "d/a": "da\n", "d/e/f": "f\n", ".gitignore": "*.log\n"})
    user.free(make_script(chance, 30))
    for _ in range(2):
        before = copy_of(user)
        user.jailed(make_script(chance, 40), *CHECKPOINTS)
        after = copy_of(user)

        output = undo(user)
        assert_same(user.project, before)
        assert_sound(user)
        assert "Nothing to undo" in undo(user)
        undo(user, "--to", way_back(output))
        assert_same(user.project, after)


def files_and_refs(user):
    refs = ok(user.free("git for-each-ref --format='%(refname) %(objectname)'")).splitlines()
    files = {path: state[:2] for path, state in exact(user.project, without=".git").items()}
    return files | dict(line.split() for line in refs)


@pytest.mark.parametrize("seed", range(3))
def test_random_later_changes_stay(user, seed):
    chance = random.Random(seed)
    commit_files(user, {"a": "a\n", "d/a": "da\n", "d/e/f": "f\n", ".gitignore": "*.log\n"})
    user.jailed(make_script(chance, 30), *CHECKPOINTS)
    ended = files_and_refs(user)
    user.free(make_script(chance, 15))
    mine = files_and_refs(user)

    assert user.agentjail("undo").returncode in (0, 1)
    now = files_and_refs(user)
    changed = [name for name in ended | mine if ended.get(name) != mine.get(name)]
    assert changed and [name for name in changed if now.get(name) != mine.get(name)] == []
    assert_sound(user)
