"""`agentjail undo` with git's other formats, with submodules and with worktrees."""

import pytest

from rig.laptop import wait_for
from rig.review import commit_files
from rig.undo import (WORK, CHECKPOINTS, assert_same, assert_sound, copy_of, exact, jailed,
                      make_unsaved_work, undo, way_back)
from rig.user import ok
from test_review_history import use_format


@pytest.fixture
def project(user):
    return make_unsaved_work(user)


def test_a_sha256_repository_comes_back(user):
    user.init_repository()
    ok(user.free("""rm -rf .git; git init -q --object-format=sha256
                    echo a >a; git add a; git commit -qm a"""))
    before = copy_of(user)
    jailed(user, """echo b >a; git commit -qam b
                    find .git/objects -type f -exec chmod u+w {} + -exec truncate -s 9 {} +""")
    undo(user)
    assert exact(user.project) == exact(before)


@pytest.mark.large
def test_a_reftable_repository_comes_back(user):
    flags = use_format(user, "sha1", "reftable")
    commit_files(user, {"a": "a\n", "b": "b\n", "src/c": "c\n"})
    ok(user.free(WORK))
    before = copy_of(user)
    script = "git commit -qam its; git switch -qc its; git stash clear; git gc -q --prune=now"
    jailed(user, script, *flags)
    undo(user)
    assert_same(user.project, before)
    assert (user.project / ".git/reftable").exists()

    jailed(user, script, *flags)
    state = "git for-each-ref; git reflog; git ls-files -s"
    mine = ok(user.free(f"git commit -q --allow-empty -m mine; {state}"))
    result = user.agentjail("undo")
    assert result.returncode == 1 and "HEAD and the index" in result.stderr, result
    assert ok(user.free(state)) == mine
    assert_sound(user)


@pytest.mark.large
def test_reftables_are_left_alone_if_another_worktree_was_in_use(user):
    flags = use_format(user, "sha1", "reftable")
    commit_files(user, {"a": "a\n"})
    linked = user.project.parent / "linked"
    ok(user.free(f"git worktree add -q {linked}"))
    state = "git for-each-ref; git reflog; git status -sb"
    before = ok(user.free(state, cwd=linked))
    script = "echo its >a; git commit -qam its; git switch -qc its"
    jailed(user, script, *flags, cwd=linked)
    undo(user, cwd=linked)
    assert ok(user.free(state, cwd=linked)) == before

    for own, other in ((linked, user.project), (user.project, linked)):
        jail = user.start_jailed("git commit -q --allow-empty -m its; touch ready; read",
                                 *CHECKPOINTS, *flags, cwd=own, stdin=-1)
        wait_for((own / "ready").exists)
        theirs = ok(user.free(f"git commit -q --allow-empty -m theirs; {state}", cwd=other))
        jail.communicate("\n")
        result = user.agentjail("undo", cwd=own)
        assert result.returncode == 1 and "another checkout was in use" in result.stderr, result
        assert ok(user.free(state, cwd=other)) == theirs
    assert_sound(user)


def test_submodules_come_back(user, project):
    ok(user.free(f"""git init -q {user.outside}/lib; cd {user.outside}/lib; touch x; git add x
                     git commit -qm x; cd {project}
                     git -c protocol.file.allow=always submodule -q add {user.outside}/lib lib
                     echo edited >lib/x"""))
    before = copy_of(user)
    jailed(user, "git -C lib commit -qam its; rm -rf lib .git/modules || true")
    undo(user)
    assert_same(project, before)
    assert ok(user.free("git -C lib fsck --no-dangling; git -C lib status -s")) == " M x\n"


class TestWorktrees:
    STATE = "git symbolic-ref HEAD; git log --oneline; git reflog; git ls-files -s"

    @pytest.fixture(params=["in-linked", "in-main", "in-bare"])
    def places(self, request, user, project):
        """The checkout in which the jail runs, and the other one."""
        linked = project.parent / "linked"
        if request.param == "in-bare":
            bare = project.parent / "bare.git"
            ok(user.free(f"""cp -a .git {bare}; cd {bare}; git config core.bare true
                             rm index logs/HEAD; git worktree add -q main main
                             git worktree add -q linked"""))
            return bare / "main", bare / "linked"
        ok(user.free(f"git worktree add -q {linked}"))
        return (linked, project) if request.param == "in-linked" else (project, linked)

    def run_beside(self, user, places, script, others_script):
        own, other = places
        jail = user.start_jailed(f"touch ready; read; {script}", *CHECKPOINTS, cwd=own,
                                 stdin=-1)
        wait_for((own / "ready").exists)
        jailed(user, others_script, cwd=other)
        theirs = ok(user.free(self.STATE, cwd=other))
        return jail, theirs

    def test_the_other_jails_work_stays(self, user, places):
        own, other = places
        mine = ok(user.free(self.STATE, cwd=own))
        jail, theirs = self.run_beside(
            user, places,
            "echo 1 >a; git commit -qam its; git branch junk; echo 2 >a; git stash -qm its",
            """git switch -qc done; echo 3 >a; git commit -qam one; git switch -qc busy
               echo 4 >a; git commit -qam two; echo 5 >a; git stash -qm theirs
               echo 6 >b; git add b""")
        jail.communicate("\n")
        stashes = ok(user.free("git stash list", cwd=own))

        output = undo(user, cwd=own)
        assert [ok(user.free(self.STATE, cwd=each)) for each in places] == [mine, theirs]
        assert ok(user.free("git branch --format='%(refname:short)'", cwd=own)).split() == [
            "busy", "done", "linked", "main", "topic"]
        listed = user.free("git stash list --format=%s; git show stash@{1}:src/c", cwd=own)
        assert listed.stdout.startswith("On busy: theirs\nWIP on main") and not listed.stderr
        assert_sound(user, cwd=own)
        assert "Nothing to undo" in undo(user, cwd=own)
        undo(user, "--to", way_back(output), cwd=own)
        assert ok(user.free("git stash list", cwd=own)) == stashes

    def test_what_this_jail_destroyed_of_theirs_comes_back(self, user, places):
        own, other = places
        jail, theirs = self.run_beside(
            user, places, 'cd "$(git rev-parse --git-common-dir)"; rm -rf * 2>/dev/null',
            "echo 3 >a; git commit -qam one")
        undo(user, "ready", cwd=own)  # takes a checkpoint that holds their commit
        jail.communicate("\n")
        assert "Kept refs/heads/" in undo(user, cwd=own)
        assert ok(user.free(self.STATE, cwd=other)) == theirs
        assert_sound(user, cwd=own)

    def test_a_fresh_bare_repository_comes_back(self, user, project):
        bare = project.parent / "bare.git"
        ok(user.free(f"git clone -q --bare . {bare}; git -C {bare} worktree add -q main main"))
        before = copy_of(user, bare)
        jailed(user, "echo 1 >a; git commit -qam its; echo 2 >a; git stash -q; git pack-refs --all",
               cwd=bare / "main")
        assert "refs/stash" not in undo(user, "a", cwd=bare / "main")
        assert "Removed refs/stash" in undo(user, cwd=bare / "main")
        assert exact(bare, without="objects") == exact(before, without="objects")

    def test_the_project_is_found_without_its_dot_git(self, user, project):
        linked = project / "trees/one"
        ok(user.free(f"git worktree add -q {linked}"))
        jailed(user, "rm a", cwd=linked)
        (linked / ".git").unlink()
        undo(user, "--force", cwd=linked / "src")
        assert ok(user.free("git status -sb", cwd=linked)) == "## one\n"
