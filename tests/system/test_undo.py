"""`agentjail undo` puts the project back, and leaves the user's later work alone."""

import os

import pytest

from rig.laptop import wait_for
from rig.review import commit_files, reviewed
from rig.undo import (CHECKPOINTS, assert_same, assert_sound, checkpoints, copy_of, exact, jailed,
                      make_unsaved_work, undo, way_back)
from rig.user import assert_refused, ok


@pytest.fixture
def project(user):
    return make_unsaved_work(user)


@pytest.mark.parametrize("script", [
    "git reset -q --hard; git clean -fdxq",
    "rm -rf .git * .gitignore || true",
    "git add -A; git commit -qm all; git stash clear; git branch -qD topic; git tag -d v1",
    "git stash -uq; git reflog expire --expire=now --all; git gc -q --prune=now",
    "git commit -qam its; find .git/objects -type f -exec chmod u+w {} + -exec truncate -s 9 {} +",
    "git commit -qam its; git gc -q; chmod -R u+w .git/objects; truncate -s 99 .git/objects/pack/*",
    "git branch -m topic topic2; git branch topic/x; git switch -qc other; touch .git/index.lock",
    "git init -q new; cd new; touch x; git add x; git commit -qm x",
], ids=["reset", "rm", "commit", "gc", "truncate", "truncate-pack", "refs", "new-repository"])
def test_a_wreck_is_undone_and_the_undo_too(user, project, script):
    before = copy_of(user)
    status = ok(user.free("git --no-optional-locks status -sb"))
    jailed(user, script)
    wrecked = copy_of(user)

    first = undo(user)
    assert_same(project, before)
    assert_sound(user)
    assert ok(user.free("git status -sb")) == status

    count = len(checkpoints(user))
    settled = exact(project, times=True)
    assert "Nothing to undo" in undo(user)
    assert exact(project, times=True) == settled and len(checkpoints(user)) == count

    undo(user, "--to", way_back(first))
    assert exact(project, without=".git") == exact(wrecked, without=".git")
    if "truncate" not in script and "lock" not in script:
        assert_same(project, wrecked)


@pytest.mark.parametrize("has_namespaces", [True, False])
def test_every_kind_of_file_comes_back_without_git(user, has_namespaces):
    ok(user.free("""
        mkdir -p empty was-directory/deep closed linked; echo 1 >was-directory/deep/in
        echo 2 >was-file; ln -s nowhere link; mkfifo -m 640 pipe; echo 3 >closed/in
        chmod 555 closed
        echo 4 >setuid; chmod 6755 setuid; truncate -s 200M sparse; echo end >>sparse
        echo 5 >one; ln one two; ln one linked/three; echo 6 >twin-a; echo 6 >twin-b
        echo 7 >pair-a; ln pair-a pair-b; echo 8 >$'odd\\n\\xff'; mkdir -m 1777 sticky
    """))
    before = copy_of(user)
    jailed(user, """
        rmdir empty; rm -r was-directory was-file link pipe sparse odd* two; chmod 755 setuid sticky
        echo x >was-directory; mkdir -p was-file/x link; mkfifo new-pipe; ln -f twin-a twin-b
        chmod 755 closed; echo x >closed/in; touch closed/new; chmod 500 closed
        cp pair-a copy; mv copy pair-b; mkdir -p new/sub; chmod 500 new .
        """)
    limit = "" if has_namespaces else "echo 0 >/proc/sys/user/max_user_namespaces; "
    command = f"{limit}exec setpriv --inh-caps=-all --ambient-caps=-all agentjail undo"
    ok(user.run("unshare", "-c", "--keep-caps", "sh", "-c", command))
    assert_same(user.project, before)
    assert (user.project / "sparse").stat().st_blocks < 1000
    assert "Nothing to undo" in undo(user)


def test_a_jail_without_namespaces_is_undone(user, project):
    before = copy_of(user)
    # The guard would lock and mend a half-written .git/config, so `git init` runs elsewhere.
    jailed(user, """rm -rf .git * .gitignore; git init -q new; mv new/.git .
                    git commit -q --allow-empty -m its""", "--set", "jail.namespaces=off")
    undo(user)
    assert_same(project, before)
    assert_sound(user)


def test_what_the_jail_made_unreadable_comes_back(user, project):
    before = copy_of(user)
    jailed(user, "echo x >src/c; mkdir d; touch d/e; chmod 0 src/c src a d")
    undo(user)
    assert_same(project, before)


def test_a_path_longer_than_path_max_is_removed_and_restored(user):
    jailed(user, "for i in {1..25}; do d=$(printf %0200d $i); mkdir $d; cd $d; done; echo x >deep")
    output = undo(user)
    assert os.listdir(user.project) == []
    undo(user, "--to", way_back(output))
    assert ok(user.free("find -name deep -execdir cat {} +; rm -r 0*")) == "x\n"


def test_garbage_in_gits_files_is_undone(user, project):
    before = copy_of(user)
    jailed(user, r"""cd .git; rm HEAD index; mkfifo HEAD index packed-refs
                     printf '\e[31m' >refs/heads/new; printf ' \t\n\0' >logs/refs/stash""")
    assert "\x1b" not in undo(user)
    assert_same(project, before)


def test_a_directory_cannot_be_made_to_pass_for_gits(user, project):
    user.write(project / "Cargo.lock", "mine\n")
    before = copy_of(user)
    jailed(user, "touch HEAD objects refs; rm Cargo.lock")
    undo(user)
    assert_same(project, before)


def test_a_forged_worktree_does_not_shield_the_jails_commit(user, project):
    ok(user.free(f"git init -q {user.outside}"))
    before = copy_of(user)
    jailed(user, f"""git commit -qam its; mkdir -p .git/worktrees/x; cd .git/worktrees/x
                     cp -r ../../HEAD ../../logs .; echo ../.. >commondir
                     echo {user.outside}/.git >gitdir""")
    undo(user)
    assert_same(project, before)


def test_no_link_of_the_jails_is_followed(user, project):
    victim = user.write(user.outside / "c", "mine\n")
    before = copy_of(user)
    jailed(user, f"""rm -r src a .git/refs; ln -s {user.outside} src; ln -s {victim} a
                     ln -s {user.outside} .git/refs; ln -s {user.outside} new""")
    undo(user, "src/c")
    undo(user)
    assert_same(project, before)
    assert os.listdir(user.outside) == ["c"] and victim.read_text() == "mine\n"


@pytest.mark.parametrize("operation", ["merge", "rebase"])
def test_the_users_unfinished_operation_comes_back(user, operation):
    commit_files(user, {"a": "a\n"})
    user.free(f"""git switch -qc side; echo 1 >a; git commit -qam 1; git switch -q main
                  echo 2 >a; git commit -qam 2; git {operation} side""")
    before = copy_of(user)
    jailed(user, f"git {operation} --abort")
    undo(user)
    assert_same(user.project, before)
    ok(user.free(f"git add a; GIT_EDITOR=true git {operation} --continue"))


def test_later_edits_are_left_alone_unless_forced(user, project):
    before = copy_of(user)
    jailed(user, "echo its | tee a b >note; mkdir new; touch new/its")
    ok(user.free("echo mine | tee a >new/mine; rm note"))
    edited = copy_of(user)

    for _ in range(2):
        result = user.agentjail("undo")
        assert result.returncode == 1, result
        for words in ("a was changed", "new/mine was created", "note was removed", "--force"):
            assert words in result.stderr
        assert [(project / name).read_text() for name in ("a", "b")] == ["mine\n", "staged\n"]
        assert os.listdir(project / "new") == ["mine"]

    forced = undo(user, "--force")
    assert_same(project, before)
    undo(user, "--to", way_back(forced))
    assert (project / "new/mine").read_text() == (edited / "a").read_text() == "mine\n"


def test_several_runs_are_undone_but_not_an_edit_between_them(user, project):
    jailed(user, "echo 1 >a")
    first = checkpoints(user)[-1]["id"]
    user.write(project / "note", "between\n")
    jailed(user, "echo 2 | tee a >b")
    result = user.agentjail("undo", "--to", first)
    assert result.returncode == 1 and "note was changed" in result.stderr
    assert ok(user.free("cat a b note")) == "a\nedited\nstaged\nbetween\n"


def test_git_status_and_gc_are_no_later_change(user, project):
    state = "git for-each-ref; git stash list; git reflog --all; git status -sb"
    before = ok(user.free(state))
    jailed(user, "git commit -qam its; git branch -qD topic; git branch new; git stash drop -q")
    ok(user.free("touch a; git status; git gc -q --prune=now"))
    undo(user)
    assert ok(user.free(state)) == before
    assert_sound(user)


@pytest.mark.parametrize("packs", ["", "git gc -q"])
def test_a_later_commit_stays_on_its_branch(user, project, packs):
    main = ok(user.free("git rev-parse main"))
    jailed(user, "git commit -qam 1; git switch -qc its; git branch -qD topic; rm note")
    ok(user.free(f"echo mine >mine; git add mine; git commit -qm mine; {packs}"))
    checkout = "git symbolic-ref HEAD; git log; git reflog; git reflog its; git ls-files -s"
    mine = ok(user.free(checkout))

    for _ in range(2):
        result = user.agentjail("undo")
        assert result.returncode == 1 and "refs/heads/its was changed" in result.stderr, result
        assert ok(user.free(checkout)) == mine
        assert ok(user.free("git rev-parse main topic")) == main * 2
    assert (project / "note").exists()
    assert_sound(user)


def test_a_repository_that_the_jail_made_goes_unless_the_user_has_used_it(user):
    user.write(user.project / "a", "a\n")
    script = "git init -q; git add a; git -c user.name=J -c user.email=j@a.test commit -qm its"
    jailed(user, script)
    ok(user.free("git status; git gc -q"))
    undo(user)
    assert os.listdir(user.project) == ["a"]

    jailed(user, script)
    ok(user.free("git branch mine"))
    assert user.agentjail("undo").returncode == 1
    assert ok(user.free("git log --format=%s mine; git status -s")) == "its\n"


def test_what_is_left_out_stays(user, project):
    user.write(project / "node_modules/x", "x\n")
    jailed(user, "rm -r node_modules; mkdir -p web/node_modules; touch web/{a,node_modules/y}")
    output = undo(user)
    assert "rebuild or fetch: node_modules\n" in output and "holds it: web/node_modules\n" in output
    assert ok(user.free("find web -type f")) == "web/node_modules/y\n"
    assert_refused(user.agentjail("undo", "node_modules/x"), "leave", "out")


def test_a_changed_file_that_was_too_large_to_save_is_named(user, project):
    ok(user.free("truncate -s 1G dev.sqlite grown.o src/same.o"))
    jailed(user, "echo x >dev.sqlite; echo x >>grown.o")
    [line] = (line for line in undo(user).splitlines() if "in no checkpoint" in line)
    assert sorted(line.split(": ")[1].split(", ")) == ["dev.sqlite", "grown.o"]


def test_a_second_undo_spares_what_the_first_left_out(user):
    user.init_repository()
    jailed(user, "echo node_modules >.gitignore; mkdir node_modules; touch node_modules/x")
    undo(user)
    assert "Nothing to undo" in undo(user)
    assert (user.project / "node_modules/x").exists()


def test_make_rebuilds_what_it_must(user):
    commit_files(user, {"Makefile": "all: a.o b.o target/c\n%.o: %.c\n\tcp $< $@\n"
                                    "target/c: c.c\n\tmkdir -p target; cp $< $@\n",
                        "a.c": "1", "b.c": "1", "c.c": "1", ".gitignore": "*.o\ntarget\n"})
    ok(user.free("make; touch -d -1hour b.o; printf 2 >b.c"))
    jailed(user, "printf 3 | tee a.c >c.c; touch -d -1min a.o target/c; make")
    undo(user)
    assert ok(user.free("make -s; cat a.o b.o target/c")) == "121"


def test_only_the_named_paths_are_undone(user, project):
    jailed(user, "git commit -qam its; rm -r src a note")
    user.write(project / "b", "mine\n")
    ok(user.agentjail("undo", "c", "../a", cwd=user.mkdir(project / "src")))
    assert ok(user.free("cat src/c; git log -1 --format=%s")) == "c\nits\n"
    assert ok(user.free("echo *")) == "a b dev.sqlite src\n"


def test_bad_input_changes_nothing(user, project):
    assert_refused(user.agentjail("undo"), "no checkpoints", "jail.checkpoints=on")
    jailed(user, "rm a note")
    before, count = exact(project, times=True), len(checkpoints(user))
    assert_refused(user.agentjail("undo", "--to", "nonsense"), "nonsense", "agentjail checkpoints")
    assert_refused(user.agentjail("undo", "a", "../other"), "outside the project")
    assert_refused(user.agentjail("undo", "a", "typo"), "typo", "neither")
    assert_refused(user.agentjail("undo", ""), "empty")
    assert exact(project, times=True) == before and len(checkpoints(user)) == count


def test_a_damaged_store_changes_nothing(user):
    secret = os.urandom(64)
    user.write(user.project / "a", "a\n")
    user.write(user.project / "b", secret)
    jailed(user, "rm a b; touch c")
    for path in (user.home / ".local/share/agentjail/checkpoints").rglob("*"):
        if path.is_file() and secret in path.read_bytes():
            path.write_bytes(path.read_bytes().replace(secret, bytes(64)))
    assert_refused(user.agentjail("undo"), "damaged")
    assert os.listdir(user.project) == ["c"]
    undo(user, "a")


def test_an_earlier_run_does_not_stand_in_for_a_damaged_start(user):
    jailed(user, "touch first")
    jailed(user, "touch second")
    end, start, _, earlier = checkpoints(user)
    [pack] = user.home.glob(".local/share/agentjail/checkpoints/*/pack/objects")
    pack.write_bytes(pack.read_bytes().replace(start["run"].encode(), b"x" * len(end["run"]), 1))
    assert_refused(user.agentjail("undo"), "damaged or missing", "agentjail checkpoints")
    assert sorted(os.listdir(user.project)) == ["first", "second"]
    undo(user, "--force", "--to", earlier["id"])
    assert os.listdir(user.project) == []


def test_while_the_jail_runs_only_named_paths_are_undone(user, project):
    user.write(project / "secret", "old\n")
    hook = user.write(project / ".git/hooks/pre-push", "mine\n")
    jail = user.start_jailed("rm a; touch ready; read; cat a secret", *CHECKPOINTS, "--hide",
                             "secret", stdin=-1)
    wait_for((project / "ready").exists)
    (project / "secret").write_text("new\n")
    hook.unlink()
    assert_refused(user.agentjail("undo"), "is running", "name the paths")
    result = user.agentjail("undo", "a", "secret", hook)
    assert result.returncode == 1 and "secret is hidden or protected" in result.stderr, result
    # The jail could have swapped the temporary copy of a hook for its own.
    assert "pre-push is hidden or protected" in result.stderr and not hook.exists()
    assert jail.communicate("\n")[0].startswith("a\nedited\n# hidden")


def test_an_apply_is_undone(user, project):
    before = copy_of(user)
    reviewed(user, "rm dev.sqlite; git commit -qam its")
    ok(user.agentjail("apply"))
    undo(user)
    assert_same(project, before)


def test_a_checkpoint_from_the_middle_of_a_run_arms_nothing(user, project):
    ok(user.free("git init -q lib; echo mine >lib/.git/hooks/pre-push; echo mine >.envrc"))
    jail = user.start_jailed("""
        echo hour >work; echo evil >.mcp.json; mkdir .git/rebase-merge
        echo 'exec evil' >.git/rebase-merge/git-rebase-todo; touch ready; read
        rm -r work .mcp.json .envrc .git/rebase-merge lib note""", *CHECKPOINTS, stdin=-1)
    wait_for((project / "ready").exists)
    # An `undo` during the run takes a checkpoint of all that the jail has planted.
    middle = way_back(undo(user, "ready"))
    jail.communicate("\n")

    output = undo(user, "--to", middle)
    assert ok(user.free("cat work .envrc lib/.git/hooks/pre-push")) == "hour\nmine\nmine\n"
    for planted in (".mcp.json", ".git/rebase-merge"):
        assert f"Left out: {planted}" in output and not (project / planted).exists()
    undo(user, "--to", middle, "--force", ".mcp.json")
    assert (project / ".mcp.json").read_text() == "evil\n"


def test_overlapping_runs_do_not_vouch_for_a_planted_file(user, project):
    def start(name, script=""):
        jail = user.start_jailed(f"{script}\ntouch {name}; read", *CHECKPOINTS, stdin=-1)
        wait_for((project / name).exists)
        return jail

    first = start("first", "echo evil >.envrc")
    second = start("second")
    # The first ends within the second, so the second's start holds the file, and is no witness.
    first.communicate("\n")
    user.write(project / ".envrc", "evil\n")
    middle = way_back(undo(user, "second"))
    (project / ".envrc").unlink()
    second.communicate("\n")
    for arguments in ((), ("--to", middle)):
        assert "Left out: .envrc" in undo(user, *arguments)
        assert not (project / ".envrc").exists()


def test_the_agents_own_destroyed_work_comes_back(user, project):
    jailed(user, """mkdir lib; echo hour >lib/work; git add lib; echo evil >.envrc
                    git reset -q --hard; rm .envrc""")
    [saved] = (each["id"] for each in checkpoints(user) if "git reset" in each["reason"])
    assert "Left out: .envrc is a watched file" in undo(user, "--to", saved)
    assert ok(user.free("cat lib/work; git diff --cached --name-only")) == "hour\nb\nlib/work\n"
    assert not (project / ".envrc").exists()


def test_a_partial_checkpoint_restores_only_its_paths(user):
    # Once whole scans have used up their time, `rm -r` saves only what it names.
    ok(user.free("mkdir many; cd many; seq 5000 | xargs touch"))
    jailed(user, """for i in $(seq 100); do mkdir -p x/y; echo $i >x/y/z; rm -r x/y; done
                    rmdir x; echo later >a""")
    # That time grows with the run, so any round may have had a whole scan again.
    rounds = [each for each in reversed(checkpoints(user)) if "rm -r" in each["reason"]]
    assert len(rounds) == 100
    number, saved = max((i, each["id"]) for i, each in enumerate(rounds, 1) if "only" in each)
    assert_refused(user.agentjail("undo", "--to", saved, "a"), "covers only some paths")
    output = undo(user, "--to", saved)
    assert "covers only x/y" in output
    assert ok(user.free("cat x/y/z a")) == f"{number}\nlater\n"
    undo(user, "--to", way_back(output))
    assert sorted(os.listdir(user.project)) == ["a", "many"]


def test_what_was_set_aside_is_not_shown_to_later_jails(user, project):
    jailed(user, "echo evil >.envrc")
    jailed(user, "test -e .envrc")
    undo(user, "--to", checkpoints(user)[-1]["id"])
    jailed(user, "! test -e .envrc")


def test_a_killed_run_is_undone(user, project):
    before = copy_of(user)
    jail = user.start_jailed("git commit -qam its; rm note; touch ready; read", *CHECKPOINTS,
                             stdin=-1)
    wait_for((project / "ready").exists)
    jail.kill()
    jail.communicate()
    undo(user)
    assert_same(project, before)


def test_a_git_command_at_work_is_not_disturbed(user, project):
    jailed(user, "git add -A")
    user.write(project / ".git/index.lock")
    assert_refused(user.agentjail("undo"), ".git/index.lock", "git is at work")


def test_a_run_without_checkpoints_counts_as_the_users(user, project):
    jailed(user, "echo its >a")
    ok(user.jailed("echo unsure >b"))
    result = user.agentjail("undo")
    assert result.returncode == 1 and "b was changed" in result.stderr
    assert ok(user.free("cat a b")) == "a\nedited\nunsure\n"
