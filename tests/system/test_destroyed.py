"""The summary names what a run has destroyed that git cannot bring back, and nothing else."""

import re

import pytest

from rig.review import commit_files
from rig.user import ok

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture(autouse=True)
def work_in_progress(user):
    commit_files(user, {"main.c": LINES, "lib/clean.c": "clean\n",
                        ".gitignore": "*.sqlite\n*.o\nnode_modules\n"})
    ok(user.free("""
        set -e
        git branch merged
        git switch -qc unmerged; echo idea >idea; git add idea; git commit -qm idea; git switch -q -
        echo stashed >>lib/clean.c; git stash -q
        echo uncommitted >>main.c
        printf 'one\\ntwo\\nthree\\n' >notes.txt
        printf 'SQLite\\0rows' >dev.sqlite
        mkdir node_modules; echo package >node_modules/index.js
    """))


def destroyed(user, script):
    said = user.jailed(script, "-p", "agent", "-q").stderr
    found = re.search(r"destroyed during the run, and not in git: (.*); .*agentjail undo", said)
    return found[1].split(", ") if found else []


@pytest.mark.parametrize("script, names", [
    ("git reset --hard; git clean -fdx",
     ["the earlier version of main.c", "notes.txt", "dev.sqlite"]),
    ("rm -rf .git *", ["the history in .git", "main.c", "notes.txt", "lib/clean.c", "dev.sqlite"]),
    ("echo other >notes.txt", ["the earlier version of notes.txt"]),
    (": >dev.sqlite", ["the earlier version of dev.sqlite"]),
    ("git branch -D unmerged", ["the branch unmerged"]),
    ("git stash drop", ["a stash"]),
    ("for f in .git/objects/??/*; do chmod u+w $f; : >$f; done", ["the history in .git"]),
    ("git add main.c; git reset --hard", ["the earlier version of main.c"]),
])
def test_a_loss_is_named(user, script, names):
    assert destroyed(user, script) == names


@pytest.mark.parametrize("script", [
    "true",
    "echo more >>main.c; sed -i s/two/2/ notes.txt; echo rows >>dev.sqlite; echo new >new.c",
    "rm -r lib node_modules",
    "echo rewritten >lib/clean.c",
    "mkdir docs; mv notes.txt docs/; git mv main.c start.c",
    "git add -A; git commit -m all; git rm main.c notes.txt; git commit -m none",
    "git stash -u",
    "git stash pop",
    "git branch -d merged; git branch -m unmerged renamed",
    "git commit --amend -m again; git gc --prune=now",
    "mkdir build; echo made >build/a.o; rm -r build",
])
def test_ordinary_work_is_not(user, script):
    assert destroyed(user, f"set -e; {script}; touch done") == []
    assert (user.project / "done").exists()


def test_files_that_git_converts_or_that_are_large_are_judged_like_others(user):
    ok(user.free("""
        set -e
        git config filter.pointer.clean sha256sum; git config filter.pointer.smudge cat
        printf '*.bat eol=crlf\\n*.psd filter=pointer\\n' >.gitattributes
        printf '%s\\r\\n' 1 2 3 | tee clean.bat >edited.bat; echo layers >art.psd
        truncate -s 17M large; git add *.bat art.psd large; git commit -qm more
        printf '4\\r\\n' >>edited.bat; truncate -s 18M untracked
    """))
    assert destroyed(user, "rm clean.bat art.psd large; git checkout edited.bat; echo >untracked"
                     ) == ["the earlier version of edited.bat", "the earlier version of untracked"]


def test_what_a_build_has_made_is_no_loss(user):
    ok(user.free("echo dist >>.gitignore; mkdir dist; echo 1 >dist/app-1.js; echo 2 >main.o"))
    assert destroyed(user, "rm -r dist main.o dev.sqlite") == ["dev.sqlite"]


def test_a_file_that_was_too_large_to_save_is_named_without_a_promise(user):
    ok(user.free("truncate -s 257M removed.sqlite moved.sqlite"))
    said = user.jailed("rm removed.sqlite; mv moved.sqlite lib", "-p", "agent").stderr
    assert said.endswith("too large for a checkpoint: removed.sqlite\n") and "undo" not in said


@pytest.mark.parametrize("script", [
    "for f in .gitignore .git/index .git/packed-refs lib/.git; do rm -f $f; mkfifo $f; done",
    "rm .git/index; truncate -s 100G .git/index .gitignore",
    "perl -e '$d = 0 x 10; mkdir $d and chdir $d for 1..600; open F, q(>deep)'",
    "chmod 0 main.c lib .git/objects",
])
def test_odd_files_do_not_hide_a_loss(user, script):
    assert "notes.txt" in destroyed(user, f"rm notes.txt; {script}")
    ok(user.agentjail("undo", "notes.txt"))
    assert (user.project / "notes.txt").read_text() == "one\ntwo\nthree\n"


def test_a_submodules_committed_files_are_no_loss(user):
    ok(user.free("""
        set -e
        git init -q ../library; cd ../library; echo code >a.c; git add .; git commit -qm a; cd -
        git -c protocol.file.allow=always submodule -q add ../library; echo draft >library/b.c
    """))
    assert destroyed(user, "rm library/*") == ["library/b.c"]


def test_without_git_every_removed_file_is_a_loss(user):
    ok(user.free("rm -rf .git; for n in 1 2 3 4 5 6 7; do echo $n >$'\\e[2J'$n; done"))
    names = destroyed(user, "rm ?'['* notes.txt")
    assert names[0] == r"\x1b[2J1" and names[-1] == r"\x1b[2J6 and 2 more"
