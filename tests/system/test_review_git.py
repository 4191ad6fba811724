"""What `apply` does to refs, objects and other checkouts, whatever git's files look like."""

import random

import pytest

from rig.review import REVIEW, assert_clean, commit_files, listed, report, reviewed, reviews
from rig.user import assert_refused, ok
from rig.waiting import await_clock_tick

FILES = {"a": "a\n", "b": "b\n", "dir/c": "c\n"}
NAMES = ["heads/a", "heads/b", "heads/d/e", "heads/d/f", "tags/t", "tags/u", "remotes/o/m"]
NEW_COMMIT = "$(git commit-tree -p HEAD -m mine HEAD^{tree})"


def refs(user, **options):
    lines = ok(user.free("git for-each-ref --format='%(refname) %(objectname)'", **options))
    return dict(line.split() for line in lines.splitlines())


def random_moves(chance, state, ids, names, packs=True):
    """A script that sets, deletes and packs refs. `state` follows it."""
    lines = []
    for _ in range(chance.randint(2, 6)):
        name = "refs/" + chance.choice(names)
        kind = chance.choice(["set", "set", "delete", "pack"])
        if kind == "set":
            state[name] = chance.choice(ids)
            lines.append(f"git update-ref {name} {state[name]}")
        elif kind == "delete":
            state.pop(name, None)
            lines.append(f"git update-ref -d {name}")
        elif packs:
            lines.append("git pack-refs --all" + chance.choice(["", "", " --no-prune"]))
    return "\n".join(lines)


@pytest.mark.parametrize("seed", range(40))
def test_random_moves_on_both_sides_are_merged_ref_by_ref(user, seed):
    chance = random.Random(seed)
    commit_files(user, FILES)
    ids = ok(user.free("git config core.logAllRefUpdates false; "
                       "for i in {1..4}; do git commit-tree -m $i HEAD^{tree}; done")).split()
    base = refs(user)
    ok(user.free("\n".join(random_moves(chance, base, ids, NAMES) for _ in range(3))))
    jails, users = dict(base), dict(base)

    # A later run sees some of the user's moves, so then each side keeps to its own refs.
    runs = chance.randint(1, 3)
    names = chance.sample(NAMES, len(NAMES))
    its, mine = (names, names) if runs == 1 else (names[:4], names[4:])
    for left in reversed(range(runs)):
        reviewed(user, f"touch work\n{random_moves(chance, jails, ids, its)}")
        ok(user.free(random_moves(chance, users, ids, mine, packs=left == 0)))

    moved = {name for name in base | jails if jails.get(name) != base.get(name)}
    clashes = {name for name in moved if users.get(name) not in (base.get(name), jails.get(name))}
    shown = report(user)
    assert {each["path"] for each in shown["conflicts"]} == {f".git/{name}" for name in clashes}
    assert {each["name"] for each in shown["refs"]} == {
        name for name in moved if users.get(name) != jails.get(name)}

    ok(user.agentjail("apply", *["--force"] * bool(clashes)))
    expected = users | {name: jails.get(name) for name in moved}
    assert refs(user) == {name: id for name, id in expected.items() if id}
    ok(user.free("git fsck --no-dangling --no-progress; git pack-refs --all"))
    assert refs(user) == {name: id for name, id in expected.items() if id}


@pytest.mark.parametrize("place", [".", "nested"])
def test_a_deleted_branch_takes_no_other_with_it_when_the_user_has_packed_them(user, place):
    commit_files(user, FILES)
    options = {"cwd": user.project / place}
    ok(user.free("git clone -q . nested"))
    ok(user.free("git branch old; git branch side; git tag -am one v1", **options))
    expected = {name: id for name, id in refs(user, **options).items() if "old" not in name}
    reviewed(user, f"git -C {place} branch -qD old")
    ok(user.free("git gc -q", **options))
    ok(user.agentjail("apply"))
    assert refs(user, **options) == expected
    assert ok(user.free("git describe", **options)) == "v1\n"


def test_packing_is_no_conflict_and_one_that_it_would_hide_names_the_users_commit(user):
    commit_files(user, FILES)
    reviewed(user, "echo its >a; git commit -qam its; git branch side; git gc -q")
    ok(user.free("git gc -q"))
    assert report(user)["conflicts"] == []
    mine = ok(user.free("git branch side; git gc -q; git rev-parse side")).strip()
    assert f"refs/heads/side was set to {mine}" in user.agentjail("apply").stderr


@pytest.mark.parametrize("its, mine, is_conflict", [
    ("git tag -f t HEAD~", f"git tag -f t {NEW_COMMIT}; git pack-refs --all", True),
    ("git tag -d t", f"git tag -f t {NEW_COMMIT}; git pack-refs --all", True),
    ("git tag -d u", "git tag new; git pack-refs --all", False),
    ("git commit -q --allow-empty -m its", "git tag -d u", False),
    ("git commit -q --allow-empty -m its", "git gc -q", False),
    ("git pack-refs --all", "git update-ref refs/remotes/o/new HEAD", False),
])
def test_what_the_user_does_to_refs_during_a_run_is_kept(user, its, mine, is_conflict):
    commit_files(user, FILES)
    ok(user.free("git tag u; git gc -q; git tag t; git update-ref refs/remotes/o/m HEAD"))
    jail = user.start_jailed(f"touch work; ({its}) >/dev/null; echo ready; read", *REVIEW, stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    before = refs(user)
    await_clock_tick()
    ok(user.free(mine))
    users = refs(user).items() - before.items()
    jail.communicate("\n")
    assert (user.agentjail("apply").returncode != 0) == is_conflict
    assert users <= refs(user).items()


def test_a_later_run_sees_a_ref_that_was_packed_and_then_moved_back(user):
    commit_files(user, FILES)
    ok(user.free("git tag t; git gc -q"))
    reviewed(user, "git tag -f t HEAD~; git tag u; git pack-refs --all; git tag -f t HEAD")
    reviewed(user, "test $(git rev-parse t) = $(git rev-parse HEAD)")


def test_a_branch_may_take_the_name_of_a_directory_and_the_reverse(user):
    commit_files(user, FILES)
    ok(user.free("git branch x/y; git gc -q; git branch p; git branch q/r"))
    reviewed(user, "git branch -m x/y x; git branch -m p p/new; git branch -m q/r q")
    ok(user.agentjail("apply"))
    assert ok(user.free("git branch --format='%(refname:short)'")).split() == [
        "main", "p/new", "q", "x"]


@pytest.mark.parametrize("forgery", [
    "cp -f $(place $other) $(place $(git rev-parse HEAD:a)); git repack -qa",
    "git=$(place $(echo later | git hash-object --stdin)); install -D $(place $other) $git",
])
def test_an_object_that_is_not_what_its_name_says_stops_the_commits(user, forgery):
    commit_files(user, FILES)
    reviewed(user, f"""
        place() {{ echo .git/objects/${{1:0:2}}/${{1:2}}; }}
        other=$(echo other | git hash-object -w --stdin); {forgery}; echo its >b
    """)
    assert_refused(user.agentjail("apply", "--force"), "damaged or forged", "name the paths")
    ok(user.agentjail("apply", "b"))
    assert ok(user.free("git fsck --no-progress; git show HEAD:a; cat b")) == "a\nits\n"


def test_a_commit_whose_object_the_user_has_pruned_is_refused(user):
    commit_files(user, FILES)
    ok(user.free("echo precious >n; git hash-object -w n; "
                 "find .git/objects -type f -exec touch -d '3 weeks ago' {} +"))
    reviewed(user, "git add n; git commit -qm its")
    ok(user.free("git gc -q"))
    assert_refused(user.agentjail("apply"), "need the object", "pruned")
    ok(user.free("git hash-object -w n; agentjail apply"))
    assert_clean(user)


@pytest.mark.parametrize("clone", ["--depth 1", "--filter=blob:none", "--shared"])
def test_a_clone_that_lacks_objects_by_design_takes_commits(user, clone):
    commit_files(user, FILES)
    source = "." if clone == "--shared" else f"file://{user.project}"
    ok(user.free(f"git config uploadpack.allowFilter true; git clone -q {clone} {source} ../part"))
    options = {"cwd": user.home / "src/part"}
    reviewed(user, "echo its >a; git commit -qam its", "--read", user.project, **options)
    ok(user.agentjail("apply", **options))
    assert_clean(user, **options)


def test_the_packs_of_git_maintenance_arrive(user):
    commit_files(user, FILES)
    reviewed(user, "echo its >a; git commit -qam its; "
                   "for i in 1 2; do git maintenance run --task=loose-objects; done")
    assert "Left out" not in ok(user.agentjail("apply"))
    assert_clean(user)


def test_the_main_checkout_stays_as_it_is_when_a_worktree_is_under_review(user):
    commit_files(user, FILES)
    before = ok(user.free("git worktree add -q ../linked; git branch side; echo staged >a; "
                          "git add a; git status -sb"))
    options = {"cwd": user.home / "src/linked"}
    reviewed(user, "touch work; cd $(git rev-parse --git-common-dir); "
                   "git symbolic-ref HEAD refs/heads/side; git read-tree --empty", **options)
    ok(user.agentjail("apply", **options))
    assert ok(user.free("git status -sb")) == before


@pytest.mark.parametrize("place, branch, other", [("app", "linked", "linked"),
                                                  ("linked", "main", "app")])
def test_a_branch_that_another_worktree_is_on_stays(user, place, branch, other):
    commit_files(user, FILES)
    ok(user.free("git worktree add -q ../linked"))
    options = {"cwd": user.home / "src" / place}
    reviewed(user, f"git branch -m {branch} renamed", **options)
    assert "another worktree has it checked out" in ok(user.agentjail("apply", **options))
    assert_clean(user, cwd=user.home / "src" / other)
    assert "refs/heads/renamed" in refs(user)


@pytest.mark.parametrize("flags", [REVIEW, ("-p", "git")], ids=["review", "direct"])
def test_a_sparse_checkout_leaves_the_worktrees_of_a_bare_repository_working(user, flags):
    commit_files(user, FILES)
    ok(user.free("git clone -q --bare . ../bare.git; cd ../bare.git; "
                 "git worktree add -q ../one; git worktree add -q ../two"))
    options = {"cwd": user.home / "src/one"}
    said = user.jailed("git sparse-checkout set dir", *flags, **options).stderr
    assert "extensions.worktreeconfig" in said
    if reviews(user):
        ok(user.agentjail("apply", **options))
    assert_clean(user, **options)
    assert_clean(user, cwd=user.home / "src/two")


def test_an_unfinished_rebase_is_a_conflict_and_even_force_leaves_its_steps_out(user):
    commit_files(user, FILES)
    ok(user.free("git branch topic; echo m >a; git commit -qam m; git switch -q topic; "
                 "echo t >a; git commit -qam t; echo precious >b"))
    reviewed(user, "git rebase --autostash main || true")
    result = user.agentjail("apply")
    assert result.returncode == 125 and "unfinished rebase; finish or abort it" in result.stderr
    assert (user.project / "b").read_text() == "precious\n"

    assert "Left out: .git/rebase-merge" in ok(user.agentjail("apply", "--force"))
    assert "rebase" not in ok(user.free("git status"))


@pytest.mark.parametrize("place", ["logs/app", "objects/app"])
def test_the_names_of_the_directories_above_hide_nothing(user, place):
    commit_files(user, FILES)
    ok(user.free(f"git clone -q . ../{place}"))
    options = {"cwd": user.home / "src" / place}
    reviewed(user, "echo x >>.git/info/exclude", **options)
    assert [each["path"] for each in report(user, **options)["git_files"]] == [".git/info/exclude"]


@pytest.mark.parametrize("setup, path", [
    ("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib m",
     "m/dir/c"),
    ("git clone -q . m; echo c >m/.gitignore", "m/dir/c"),
    ("git update-index --split-index", "dir/c"),
])
def test_a_tracked_file_is_never_only_counted(user, setup, path):
    commit_files(user, FILES)
    ok(user.free(f"echo c >.gitignore; {setup}"))
    reviewed(user, f"echo its >{path}; touch c")
    assert listed(user) == {path: "modified"} and report(user)["ignored"] == 1


def test_commits_of_a_detached_worktree_in_the_project_are_shown(user):
    commit_files(user, FILES)
    ok(user.free("git worktree add -q --detach w"))
    reviewed(user, "git -C w commit -q --allow-empty -m its")
    assert [commit["message"] for commit in report(user)["commits"]] == ["its\n"]
