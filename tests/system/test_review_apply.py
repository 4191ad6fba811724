"""`agentjail apply`: what it carries over, what it leaves out, and conflicts."""

import os
import random
import re
import shlex

import pytest

from rig.review import (REVIEW, assert_clean, commit_files, listed, report, reviewed, reviews,
                        snapshot)
from rig.user import assert_refused, listing, ok
from rig.waiting import await_clock_tick

FILES = {"a": "a\n", "b": "b\n", "dir/c": "c\n", "dir/sub/d": "d\n"}
SUBMODULE = "git -c protocol.file.allow=always submodule -q"


def random_script(chance, steps):
    """Uses few names, so that steps touch the same paths. A step may fail, in both copies alike."""
    def path():
        names = chance.choices(["a", "b", "c d", ".e"], k=chance.randint(1, 3))
        return shlex.quote("/".join(names))

    forms = [
        "echo {n} >{p}", "echo {n} >>{p}", "mkdir -p {p}", "mkdir -p {p}; echo {n} >{p}/a",
        "rm -rf {p}", "rm -rf {p}; mkdir {p}", "rm -rf {p}; echo {n} >{p}", "touch {p}",
        "[ -e {q} -o -L {q} ] || mv -T {p} {q}", "[ -e {q} ] || cp -PRT {p} {q}",
        "rm -rf {p}; ln -s /nowhere/{n} {p}", "[ -d {p} ] || chmod {mode} {p}",
        "[ -d {p} ] && chmod {directory_mode} {p}", "truncate -s {n} {p}", "sed -i s/1/2/ {p}",
    ]
    lines = []
    while len(lines) < steps:
        p, q = path(), path()
        if not q.strip("'").startswith(p.strip("'")):
            lines.append(chance.choice(forms).format(
                p=p, q=q, n=chance.randint(0, 3000), mode=chance.choice([600, 640, 755]),
                directory_mode=chance.choice([700, 750, 775])))
    return "exec 2>/dev/null\n" + "\n".join(lines) + "\ntrue"


@pytest.mark.parametrize("seed", range(25))
def test_random_work_ends_as_in_a_plain_copy(user, seed):
    chance = random.Random(seed)
    ok(user.free(random_script(chance, 60)))
    ok(user.free("cp -a . ../plain"))
    for _ in range(3):
        before = snapshot(user.project)
        script = random_script(chance, 40)
        ok(user.free(script, cwd=user.project / "../plain"))
        ok(user.jailed(script, "--review"))
        assert snapshot(user.project) == before
        if reviews(user) and chance.random() < 0.5:
            ok(user.agentjail("apply", chance.choice(list(listed(user)))))
    if reviews(user):
        ok(user.agentjail("apply"))
    assert snapshot(user.project) == snapshot(user.project / "../plain")
    assert reviews(user) == []


def test_closed_directories_hard_links_and_the_order_of_times_come_through(user):
    commit_files(user, FILES)
    ok(user.free("chmod 555 dir/sub"))
    reviewed(user, """
        chmod u+w dir/sub; echo new >dir/sub/new; chmod 555 dir/sub
        mkdir closed; echo x >closed/x; ln closed/x twin; chmod 0 closed
        echo built >out; echo later >a; touch -d '2 days ago' out; touch -d yesterday a
    """)
    ok(user.free("touch b"))
    await_clock_tick()
    ok(user.agentjail("apply"))
    found = snapshot(user.project)
    assert found["dir/sub"][0] == "dr-xr-xr-x" and found["dir/sub/new"][1] == b"new\n"
    assert found["closed"][0] == "d---------"
    assert (user.project / "twin").samefile(user.project / "closed/x")
    b, out, a = ((user.project / name).stat().st_mtime_ns for name in ("b", "out", "a"))
    assert b < out < a


@pytest.mark.parametrize("setup, place", [
    ("true", "app"),
    ("git gc -q", "app"),
    ("git worktree add -q ../linked", "linked"),
    ("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q one", "bare.git/one"),
    (f"git clone -q . ../library; {SUBMODULE} add ../library module", "app/module"),
], ids=["plain", "packed", "worktree", "inside a bare parent", "submodule"])
def test_commits_arrive_in_a_sound_repository(user, setup, place):
    commit_files(user, FILES)
    ok(user.free(setup))
    options = {"cwd": user.home / "src" / place}
    before = snapshot(user.home / "src")
    reviewed(user, """
        git switch -qc topic; echo 1 >a; git rm -rq dir; git commit -qam one; git tag v1
        echo 2 >a; git stash -q; git stash pop -q; git commit -qam two
        git rebase -q --force-rebase HEAD~1; git gc -q
        git remote add new https://a.test/r
    """, **options)
    assert snapshot(user.home / "src") == before
    assert listed(user, **options) == {"a": "modified", "dir/c": "deleted", "dir/sub/d": "deleted"}

    assert "Left out" not in ok(user.agentjail("apply", **options))
    assert_clean(user, **options)
    shown = user.free("git log -2 --format=%s topic; git tag; git remote get-url new", **options)
    assert ok(shown) == "two\none\nv1\nhttps://a.test/r\n"


def test_new_repositories_submodules_and_worktrees_arrive_and_old_ones_go(user):
    commit_files(user, FILES)
    ok(user.free("git clone -q . ../library; git clone -q . old"))
    reviewed(user, f"""
        rm -rf old; git clone -q ../library clone; {SUBMODULE} add ../library module
        git commit -qm module; git worktree add -q tree
        echo /clone/$'\\n'/tree/ >>.git/info/exclude
    """, "--read", "../library")
    assert report(user)["left_out"] == []
    assert "# +gitdir: " in ok(user.free("agentjail diff | tee ../p; git apply --stat ../p"))
    ok(user.agentjail("apply"))
    for place in (".", "clone", "module", "tree"):
        assert_clean(user, cwd=user.project / place)
    assert not (user.project / "old").exists()


def test_a_first_repository_arrives(user):
    user.write(user.home / ".gitconfig", "[user]\nname = T\nemail = t@example.org\n")
    reviewed(user, "git init -q; echo a >a; git add a; git commit -qm first")
    assert [commit["message"] for commit in report(user)["commits"]] == ["first\n"]
    ok(user.agentjail("apply"))
    assert_clean(user)


def test_no_link_is_followed(user):
    commit_files(user, FILES)
    user.write(user.outside / "c", "outside\n")
    user.write(user.outside / "sub/d", "outside\n")
    user.link(user.project / "link", user.outside)
    before = snapshot(user.outside)
    reviewed(user, f"""
        rm -r dir; ln -s {user.outside} dir; rm link; mkdir link; echo x >link/c
        ln -sf {user.outside}/c a
    """)
    assert "outside\n" not in ok(user.agentjail("diff")).replace(f"{user.outside}\n", "")
    ok(user.agentjail("apply"))
    reviewed(user, "rm a dir; echo x >a; mkdir dir; echo x >dir/c")
    ok(user.agentjail("apply"))
    assert snapshot(user.outside) == before
    assert ok(user.free("cat a dir/c link/c")) == "x\n" * 3


BARE = "mkdir -p x/objects x/refs; echo 'ref: refs/heads/main' >x/HEAD"
PAGER = "printf '[core]\\npager = evil\\n'"


@pytest.mark.parametrize("script, path", [
    ("git init -q new; echo evil >new/.git/hooks/post-checkout", "new/.git/hooks/post-checkout"),
    ("git init -q new; rm -r new/.git/hooks; ln -s ../../evil new/.git/hooks", "new/.git/hooks"),
    ("echo evil >nested/.git/hooks/pre-commit", "nested/.git/hooks/pre-commit"),
    ("git config core.fsmonitor evil", ".git/config"),
    ("git config branch.main.merge refs/heads/main; git config alias.st '!evil'", ".git/config"),
    ("git -C nested config core.pager evil", "nested/.git/config"),
    ("git init -q new; git -C new config core.sshCommand evil", "new/.git/config"),
    (f"{PAGER} >.git/config.worktree", ".git/config.worktree"),
    ("echo ../evil >.git/commondir", ".git/commondir"),
    ("echo /evil >.git/objects/info/alternates", ".git/objects/info/alternates"),
    ("ln -sf /evil .git/logs/HEAD", ".git/logs/HEAD"),
    ("rm -r .git/logs; ln -s /evil .git/logs", ".git/logs"),
    ("echo gitdir: ../evil >dir/.git", "dir/.git"),
    ("ln -s ../evil dir/.git", "dir/.git"),
    (f"{BARE}; {PAGER} >x/config", "x/config"),
    (f"{BARE}; cd x; mkdir hooks; echo evil >hooks/update; cd hooks; "
     "mkdir objects refs; touch HEAD", "x/hooks/update"),
    (f"cd .git/refs/heads; {BARE}; {PAGER} >x/config", ".git/refs/heads/x/config"),
    ("mkdir .githooks; echo evil >.githooks/pre-commit", ".githooks/pre-commit"),
    ("ln -s evil .githooks", ".githooks"),
    ("echo evil >dir/guarded", "dir/guarded"),
    (f"cd .git/logs; {BARE}; rm x/HEAD; {PAGER} >x/config", ".git/logs/x/config"),
    ("mkdir -p x/worktrees/y; cd x/worktrees/y; echo ../.. >commondir; touch HEAD; "
     "echo evil >../../../nested/.git/hooks/update", "x/worktrees/y/commondir"),
    ("rm .git/config; mkdir -p .git/config/evil", ".git/config"),
    ("mkdir -p .git/index.lock/evil", ".git/index.lock"),
    ("mkdir nested/own; echo evil >nested/own/pre-commit", "nested/own/pre-commit"),
    ("echo evil >b", "b"),
    ("mkfifo evil", "evil"),
])
def test_what_git_would_run_is_left_out_and_named(user, script, path):
    commit_files(user, FILES)
    ok(user.free("git init -q nested; git config core.hooksPath .githooks"))
    ok(user.free("git -C nested config core.hooksPath own; ln -s ../../b .git/hooks/pre-push"))
    ok(user.free(f"cp -a . ../plain; cd ../plain; {script}"))
    reviewed(user, f"echo work >a; {script}", "--set", "filesystem.dir/guarded=protect")
    assert path in [each["path"] for each in report(user)["left_out"]]

    assert f"Left out: {path} " in ok(user.agentjail("apply"))
    assert (user.project / "a").read_text() == "work\n"
    assert "evil" not in str(snapshot(user.project))
    assert "evil" in str(snapshot(user.project / "../plain"))


@pytest.mark.parametrize("setup, script, place", [
    ("git config core.hooksPath '~/src/app/h'", "true", "."),
    ("git config extensions.worktreeConfig true; git config --worktree core.hooksPath h", "true",
     "."),
    ("git config -f shared core.hooksPath h; git config include.path ../shared", "true", "."),
    ("git config -f ~/a core.hooksPath h; git config includeIf.gitdir:app/.path '~/a'", "true",
     "."),
    ("git config --global core.hooksPath h", "true", "."),
    ("git config --global core.hooksPath h", "git init -q new", "new"),
    ("git config core.hooksPath h", "git worktree add -q new", "new"),
])
def test_hooks_are_left_out_however_git_is_told_where_they_are(user, setup, script, place):
    commit_files(user, FILES)
    ok(user.free(setup))
    script += f"; cd {place}; mkdir h; echo echo ran >h/pre-commit; chmod +x h/pre-commit"
    commit = f"git -C {place} commit -q --allow-empty -m mine 2>&1"
    reviewed(user, script)
    assert "h/pre-commit is where git takes hooks" in ok(user.agentjail("apply"))
    assert ok(user.free(commit)) == ""
    assert ok(user.free(f"({script.split(';', 1)[1]}); {commit}")) == "ran\n"


def test_a_moved_repository_loses_none_of_what_is_left_out(user):
    ok(user.free("git init -q n; ln -s ../../x n/.git/hooks/pre-commit; mkdir n/.git/annex; "
                 "touch n/.git/annex/{1..1010}"))
    reviewed(user, "mv n m")
    ok(user.free(re.search("agentjail restore.*", ok(user.agentjail("apply")))[0]))
    assert len(os.listdir(user.project / "m/.git/annex")) == 1010
    assert os.readlink(user.project / "m/.git/hooks/pre-commit") == "../../x"


def test_what_is_left_out_can_be_brought_back(user):
    reviewed(user, "git init -q; echo mine >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
    assert_refused(user.agentjail("apply", "nothing"), "no change at")
    command = re.search("agentjail restore.*", ok(user.agentjail("apply")))[0]
    ok(user.free(f"{command} && test -x .git/hooks/pre-commit"))


def test_a_repository_is_not_assembled_over_two_reviews(user):
    reviewed(user, f"mkdir x; {PAGER} >x/config")
    ok(user.agentjail("apply"))
    reviewed(user, BARE)
    assert "would make a repository" in ok(user.agentjail("apply"))
    assert listing(user.project) == ["x", "x/config"]


def test_setuid_bits_are_dropped(user):
    commit_files(user, FILES)
    reviewed(user, "cp /bin/true new; chmod 6755 new; chmod u+s a; test -u a -a -g new")
    said = ok(user.agentjail("apply"))
    assert "a does not get its setuid" in said and "new does not get its setuid" in said
    found = snapshot(user.project)
    assert (found["a"][0], found["new"][0]) == ("-rw-r--r--", "-rwxr-xr-x")


@pytest.mark.parametrize("script", [
    "rm -rf .git 2>/dev/null || true",
    "rm -rf .git 2>/dev/null || true; git init -q; git add -A; git commit -qm anew",
    "chmod -R u+w .git/objects; for file in .git/objects/??/*; do echo forged >$file; done",
    "rm -rf .git/objects/??",
    "touch .git/objects/{HEAD,commondir}; rm -rf .git/objects/??",
    "rm -rf .git/worktrees .git/lfs",
])
def test_the_users_history_is_never_lost(user, script):
    commit_files(user, FILES)
    large = user.write(user.project / ".git/lfs/objects/ab/cd/abcd")
    ok(user.free("git worktree add -q ../linked"))
    reviewed(user, f"touch new; {script}")
    ok(user.agentjail("apply"))
    (user.project / "new").unlink()
    assert_clean(user)
    assert_clean(user, cwd=user.project / "../linked")
    assert large.exists()
    assert ok(user.free("git log -1 --format=%s linked")) == "files\n"


def test_paths_take_a_part_and_leave_the_rest(user):
    commit_files(user, FILES)
    reviewed(user, "echo 1 >a; rm -r dir; mkdir -p dir/new; echo 1 | tee dir/new/{e,f} >b")
    assert "still under review" in ok(user.agentjail("apply", "new/e", "../a",
                                                     cwd=user.project / "dir"))
    assert listed(user) == {"b": "modified", "dir/c": "deleted", "dir/new/f": "added",
                            "dir/sub/d": "deleted"}
    assert_refused(user.agentjail("apply", "b", "a"), "no change at", "--stat")

    ok(user.free("echo mine | tee a >dir/new/e"))
    assert ok(user.jailed("cat a", *REVIEW)) == "mine\n"
    ok(user.agentjail("apply"))
    assert ok(user.free("cat a b dir/new/*; ls dir")) == "mine\n1\nmine\n1\nnew\n"


CONFLICTS = [
    ("echo its >a", "echo mine >a", "a was changed"),
    ("sed -i s/a/its/ a", "cp -p a t; echo m >a; touch -r t a; rm t", "a was changed"),
    ("rm a", "echo mine >a", "a was changed"),
    ("echo its >>a", "rm a", "a was removed"),
    ("echo its >>dir/c", "rm -r dir", "dir/c was removed"),
    ("echo its >new", "echo mine >new", "new was"),
    ("rm -r dir", "echo mine >dir/sub/new", "dir/sub/new was"),
    ("rm -r dir; mkdir dir", "mkdir dir/x; echo mine >dir/x/new", "dir/x/new was"),
    ("rm -r dir", "mv ../notes dir/", "dir/notes/old was"),
    ("echo its >x", "mv ../notes x", "x/old was"),
    ("echo its >a", "chmod +x a", "a was changed"),
    ("echo its >a; git commit -qam its", "git commit -q --allow-empty -m mine", "refs/heads/main"),
    ("echo its >a; git add a", "echo mine >b; git add b", ".git/index was changed"),
    ("echo its >a", "git switch -qc other", "HEAD was refs/heads/main"),
    ("echo its >a; git add a", "touch .git/index.lock", "git is at work"),
]


@pytest.mark.parametrize("when", ["during", "after", "after a kill", "between runs"])
@pytest.mark.parametrize("its, mine, words", CONFLICTS)
def test_a_conflict_is_named_and_nothing_changes(user, its, mine, words, when):
    commit_files(user, FILES)
    user.write(user.project / "../notes/old")
    jail = user.start_jailed(f"{its}; touch unrelated; echo ready; read", *REVIEW, stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    if when == "after a kill":
        jail.kill()
    if when != "during":
        jail.communicate("\n")
    await_clock_tick()
    ok(user.free(mine))
    if when == "during":
        jail.communicate("\n")
    if when == "between runs":
        reviewed(user, "touch more")
        if "HEAD was" in words:
            assert ok(user.agentjail("apply")), "the second run saw the new branch"
            return

    before = snapshot(user.project)
    result = user.agentjail("apply")
    assert result.returncode == 125 and words in result.stderr and "--force" in result.stderr
    assert snapshot(user.project) == before
    ok(user.agentjail("apply", "unrelated"))


def test_force_keeps_the_users_versions(user):
    commit_files(user, FILES)
    reviewed(user, "echo its >a; rm -r dir; git commit -qam its")
    ok(user.free("echo mine | tee a >dir/sub/new; git commit -qam mine"))
    mine = ok(user.free("git rev-parse HEAD"))

    result = user.agentjail("apply", "--force")
    backups = re.search("kept in (.*)", ok(result))[1]
    assert mine.strip() in result.stderr
    assert ok(user.free("cat a dir/sub/new .git/refs/heads/main", cwd=backups)) == (
        f"mine\nmine\n{mine}")
    assert ok(user.free("git log -1 --format=%s")) == "its\n"
    assert_clean(user)
    ok(user.free("find ~/.local -exec touch -d '2 years ago' {} +; agentjail clean"))
    assert os.listdir(backups)


@pytest.mark.parametrize("during", [True, False])
def test_what_leaves_the_content_alone_is_no_conflict(user, during):
    commit_files(user, FILES)
    jail = user.start_jailed("echo its >a; git commit -qam its; echo ready; read", *REVIEW,
                             stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    if not during:
        jail.communicate("\n")
        ok(user.free("touch a"))
    index = (user.project / ".git/index").read_bytes()
    ok(user.free("touch -d yesterday b; git status; echo mine >dir/c; git branch side"))
    assert (user.project / ".git/index").read_bytes() != index
    if during:
        jail.communicate("\n")

    ok(user.agentjail("apply"))
    assert ok(user.free("git log -1 --format=%s; git status -s")) == "its\n M dir/c\n"


def test_a_move_is_no_conflict_and_a_directorys_mode_is_the_users(user):
    commit_files(user, FILES)
    jail = user.start_jailed("git mv a moved; echo its >dir/c; echo ready; read", *REVIEW, stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    await_clock_tick()
    ok(user.free("chmod 700 dir/sub; touch dir/swap; rm dir/swap; touch swap"))
    jail.communicate("\n")
    ok(user.agentjail("apply"))

    jail = user.start_jailed("echo its >dir/sub/d; echo ready; read", *REVIEW, stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    await_clock_tick()
    ok(user.free("chmod 750 dir/sub"))
    jail.communicate("\n")
    assert "dir/sub was changed" in user.agentjail("apply").stderr
