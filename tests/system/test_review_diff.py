"""`agentjail diff`."""

import random
import re

import pytest

from rig.review import assert_clean, commit_files, listed, report, reviewed, snapshot
from rig.terminal import Terminal
from rig.user import listing, ok

FILES = {
    "text": "".join(f"line {number}\n" for number in range(40)), "gone": "gone\n", "empty": "",
    "run.sh": "true\n", "binary": b"\0\1\2", "was-file": "f\n", "was-directory/in": "d\n",
    "to-link": "t\n", "crlf": b"a\r\nb\r\n", "latin": b"caf\xe9\n", "no end": "x", "emptied": "e\n",
}
EVERY_KIND = r"""
    sed -i 's/line 3$/three/; s/line 30/thirty/' text; rm gone empty; chmod +x run.sh
    printf '\0\3' >binary; printf '\0' >new-binary; touch new-empty; : >emptied
    rm was-file; mkdir was-file; echo in >was-file/in; rm -r was-directory; echo f >was-directory
    ln -sf text to-link; ln -s /nowhere new-link; printf 'c\r\n' >>crlf; echo more >>latin
    printf y >'no end'; printf '\033[2J\342\200\256\n' >escapes; echo '@@ -1 +1 @@' >hunk
    echo n >$'new\nline\033"\\'; echo u >ünï; echo s >'with space'; printf 'a\n\0' >late-nul
"""


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_git_apply_makes_the_same_tree_of_the_patch(user, object_format):
    user.env["GIT_DEFAULT_HASH"] = object_format
    commit_files(user, FILES)
    reviewed(user, EVERY_KIND + "git add text; git commit -qm $'diff --git a/x b/x\\n@@ -1 +1 @@'")
    ok(user.free("cp -a . ../copy; agentjail diff >../patch; cd ../copy; git apply ../patch"))
    patch = (user.project / "../patch").read_bytes()
    assert b"\033" not in patch and "\u202e".encode() not in patch
    assert rb"# +\x1b[2J\u202e" in patch and b"+c\r\n" in patch

    ok(user.agentjail("apply"))
    assert snapshot(user.project / "../copy", [".git"]) == snapshot(user.project, [".git"])


def test_watched_files_come_first_and_ignored_ones_are_counted(user):
    commit_files(user, {"a": "a\n", ".gitignore": "build/\n*.o\n!keep.o\n.claude/\n"})
    reviewed(user, """
        echo b >>a; mkdir -p build/x .claude z; touch build/x/{1,2} z/main.o z/keep.o
        echo '{}' >.claude/settings.json; ln -s z .vscode
    """)
    found = report(user)
    assert [(file["path"], file["watched"]) for file in found["files"]] == [
        (".claude/settings.json", True), (".vscode", True), ("a", False), ("z/keep.o", False)]
    assert found["ignored"] == 3
    assert found["files"][2] == {
        "path": "a", "change": "modified", "old_mode": "100644", "new_mode": "100644",
        "watched": False, "binary": False, "added": 1, "removed": 0}

    patch, stat = (ok(user.agentjail("diff", *flags)) for flags in ([], ["--stat"]))
    assert patch.index("# watched") < patch.index("b/.claude/settings.json") < patch.index("b/a\n")
    assert stat.splitlines()[0].split() == ["added", ".claude/settings.json", "+1", "-0", "watched"]
    for text in (patch, stat):
        assert "3 ignored files" in text and "main.o" not in text and "build/" not in text
    assert [file["path"] for file in report(user, "z/main.o", "build/x/1")["files"]] == [
        "build/x/1", "z/main.o"]


def test_ignore_rules_hide_nothing_that_is_tracked_or_was_there(user):
    commit_files(user, {".gitignore": "*.log\n", "tracked": "t\n"})
    user.write(user.project / "untracked", "u\n")
    ok(user.free("echo l >old.log; git add -f old.log; git commit -qm log"))
    reviewed(user, """
        printf 'tracked\nuntracked\nnew\n' >>.gitignore; echo excluded >>.git/info/exclude
        for name in tracked untracked new old.log added.log excluded; do echo x >>$name; done
        git add -f added.log; mkdir env; echo '*' >env/.gitignore; touch env/big
    """)
    assert set(listed(user)) == {".gitignore", "tracked", "untracked", "old.log", "added.log",
                                 "excluded", "env/.gitignore"}
    assert report(user)["ignored"] == 2


@pytest.mark.parametrize("afterwards", ["true", "git gc -q"])
def test_new_commits_are_shown_with_the_files_that_they_change(user, afterwards):
    commit_files(user, {"a": "a\n", "dir/same": "s\n"})
    ok(user.free("git branch old; git gc -q"))
    reviewed(user, f"""
        echo evil >dir/unseen; git add -A; git commit -qm $'First\\n\\nWith a body'
        git switch -qc topic; echo b >a; git commit -qam Second; rm dir/unseen; git branch -qD old
        {afterwards}
    """)
    found = report(user)
    assert [(commit["message"], commit["files"]) for commit in found["commits"]] == [
        ("Second\n", ["a"]), ("First\n\nWith a body\n", ["dir/unseen"])]
    assert {ref["name"]: ("old" in ref, "new" in ref) for ref in found["refs"]} == {
        "HEAD": (True, True), "refs/heads/main": (True, True), "refs/heads/old": (True, False),
        "refs/heads/topic": (False, True)}

    patch = ok(user.agentjail("diff"))
    assert f"commit {found['commits'][0]['id']}\nAuthor: Tester <tester@example.org>" in patch
    assert "    With a body" in patch and "diff --git a/.git" not in patch


def test_it_runs_nothing_of_the_jails_and_shows_its_text_as_text(user):
    commit_files(user, {"a": "a\n"})
    user.env["PATH"] = f".:{user.project}:{user.env['PATH']}"
    reviewed(user, rf"""
        printf '#!/bin/sh\ntouch {user.outside}/ran; cat\n' >less; chmod +x less
        printf '\033]0;title\007\r\n' >>a; touch $'\033[31mname'
        git commit -qam $'\033[2Jsubject' --author=$'\033[1m <a@example.org>'
        git branch $'\u202ebranch'; echo '* diff=x filter=x' >.gitattributes
        for key in core.pager core.fsmonitor diff.external diff.x.textconv filter.x.clean; do
            git config $key $PWD/less
        done
    """)
    ok(user.agentjail("apply", "less"))
    terminal = Terminal(user)
    shown = terminal.run("NO_COLOR=1 PAGER='less -E | cat' agentjail diff")
    terminal.close()
    assert r"+\x1b]0;title\x07" in shown and r"\x1b[2Jsubject" in shown
    for flags in ([], ["--stat"], ["--json"]):
        shown += ok(user.agentjail("diff", *flags))
    assert not {"\x1b", "\x07", "\u202e"} & set(shown)
    assert listing(user.outside) == []


def test_what_the_jail_has_closed_or_spoilt_can_still_be_read(user):
    commit_files(user, {"a": "a\n"})
    reviewed(user, """
        mkdir closed; echo in >closed/file; chmod 0 closed/file closed; echo b >a
        git commit -qam work; id=$(git rev-parse HEAD); object=.git/objects/${id:0:2}/${id:2}
        rm -f $object; echo junk >$object
    """)
    found = report(user)
    assert [file["path"] for file in found["files"]] == ["a", "closed/file"]
    assert found["commits"] == [] and found["refs"][0]["name"] == "refs/heads/main"
    assert "+in\n" in ok(user.agentjail("diff"))


def test_a_commit_behind_a_tag_is_shown_and_one_that_cannot_be_parsed_is_owned_up_to(user):
    commit_files(user, {"a": "a\n"})
    reviewed(user, "git tag -am tag v1 $(git commit-tree -p HEAD -m tagged HEAD^{tree})")
    assert [commit["message"] for commit in report(user)["commits"]] == ["tagged\n"]
    assert "malformed" not in ok(user.agentjail("diff"))

    reviewed(user, """git cat-file commit HEAD | sed 's/^tree .*/tree none/' |
                      git hash-object -wt commit --literally --stdin >.git/refs/heads/odd""")
    assert "malformed" in ok(user.agentjail("diff"))


def test_a_commit_on_borrowed_history_is_shown_and_the_gap_is_owned_up_to(user):
    commit_files(user, {"a": "a\n"})
    ok(user.free("git clone -q --shared . ../borrower"))
    borrower = user.project.parent / "borrower"
    reviewed(user, "echo b >b; git add b; git commit -qm added", "--read", user.project,
             cwd=borrower)
    found = report(user, cwd=borrower)
    [commit] = found["commits"]
    assert "b" in commit["files"] and "stored elsewhere" in found["commits_incomplete"]
    ok(user.agentjail("apply", cwd=borrower))
    assert ok(user.free("git log -1 --format=%s", cwd=borrower)) == "added\n"
    assert_clean(user, cwd=borrower)


def test_its_helper_reads_nothing_but_the_objects(user):
    commit_files(user, {"a": "a\n"})
    ok(user.free("git clone -q . ../other; git -C ../other commit -q --allow-empty -m private"))
    head = ok(user.free("git -C ../other rev-parse HEAD")).strip()
    place = f".git/objects/{head[:2]}/{head[2:]}"
    reviewed(user, f"mkdir -p $(dirname {place}); ln -s {user.project}/../other/{place} {place}; "
                   f"echo {head} >.git/refs/heads/stolen")
    assert report(user)["commits"] == []
    pretend = ("strace", "-fo", "/dev/null", "-e", "inject=landlock_restrict_self:retval=0")
    assert "private" in ok(user.run(*pretend, "agentjail", "diff"))


@pytest.mark.parametrize("seed", range(5))
def test_what_is_ignored_is_what_git_ignores(user, seed):
    chance = random.Random(seed)
    parts = ["a", "b", "a.o", "*", "*.o", "?", "[ab]", "**"]

    def pattern():
        return (chance.choice(["", "", "!"]) + chance.choice(["", "/"])
                + "/".join(chance.choices(parts, k=chance.randint(1, 3)))
                + chance.choice(["", "", "/", " "]))

    rules = {f"{place}.gitignore": "".join(f"{pattern()}\n" for _ in range(4)) + "!.gitignore\n"
             for place in ("", "a/", "b/a/")}
    commit_files(user, rules)
    script = "for d in {a,b}/{a,b}/{a,b}; do mkdir -p $d; touch $d/{a,c} $d/{.,..,../..}/a.o; done"
    reviewed(user, script)
    found = set(listed(user))
    assert found == set(ok(user.free(f"{script}; git ls-files -o --exclude-standard")).split())


def test_changes_to_gits_own_files_are_named(user):
    commit_files(user, {"a": "a\n"})
    ok(user.free("git init -q nested; for n in 1 2; do echo $n >a; git stash -q; done"))
    reviewed(user, """
        git commit -q --allow-empty -m empty; git stash drop -q stash@{1}; rm -rf nested
        git remote add new https://a.test/r; echo '*' >>.git/info/exclude; touch b; git add -f b
    """)
    assert {each["path"]: each["change"] for each in report(user)["git_files"]} == {
        ".git/config": "modified", ".git/index": "modified", ".git/info/exclude": "modified",
        ".git/logs/refs/stash": "modified", "nested/.git": "deleted"}
    patch = ok(user.agentjail("diff"))
    assert "# +*\n" in patch and re.search(r"# \+\s*url = \W?https://a.test/r", patch)


def test_a_nul_does_not_hide_a_change_to_text(user):
    commit_files(user, {"script": "true\n"})
    reviewed(user, r"printf 'evil\n\0\n' >>script")
    assert "# +evil\n# +\\x00\n" in ok(user.free("agentjail diff | tee ../p; git apply ../p"))
    assert (user.project / "script").read_bytes() == b"true\nevil\n\0\n"
