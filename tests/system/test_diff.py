"""`agentjail diff` after a run without --review."""

import json
import re

import pytest

from rig.review import commit_files, listed, report, reviewed, snapshot
from rig.user import assert_refused, ok
from test_review_diff import EVERY_KIND, FILES

DIRECT = ("--set", "jail.checkpoints=on", "-p", "git")


def direct(user, script, *flags, **options):
    ok(user.jailed(f"set -e; {script}", *DIRECT, *flags, **options))


def checkpoints(user):
    return [json.loads(line) for line in ok(user.agentjail("checkpoints", "--json")).splitlines()]


@pytest.mark.parametrize("setup, ending", [
    ("true", "git add text; git commit -qm text; git gc -q"),
    ("true", "rm -rf .git/{objects,refs,HEAD,index}"),
    ("rm -rf .git", "true"),
], ids=["git", "wrecked", "no git"])
def test_git_apply_reverses_the_patch(user, setup, ending):
    commit_files(user, FILES)
    ok(user.free(f"echo uncommitted >>text; {setup}"))
    before = snapshot(user.project, [".git"])
    direct(user, EVERY_KIND + ending)
    ok(user.free("agentjail diff >../patch; git apply -R ../patch"))
    assert snapshot(user.project, [".git"]) == before
    assert listed(user) == {}


@pytest.mark.parametrize("objects", ["sha1", "sha256"])
@pytest.mark.parametrize("place", [".", "../tree"])
def test_only_the_new_commits_are_shown_even_after_gc(user, place, objects):
    user.env["GIT_DEFAULT_HASH"] = objects
    commit_files(user, {"a": "a\n"})
    ok(user.free("git commit -q --allow-empty -m later; git worktree add -q ../tree"))
    options = {"cwd": user.project / place}
    direct(user, "git switch -qc topic HEAD~; echo b >b; git add b; git commit -qm new; git gc -q",
           **options)
    found = report(user, **options)
    assert [(commit["message"], commit["files"]) for commit in found["commits"]] == [
        ("new\n", ["b"])]
    assert [file["path"] for file in found["files"]] == ["b"]
    assert [ref["name"] for ref in found["refs"]] == ["HEAD", "refs/heads/topic"]
    assert not [each for each in found["git_files"] if re.search("objects|EDITMSG", each["path"])]


def test_looking_around_is_no_change(user):
    commit_files(user, {"a": "a\n"})
    direct(user, "touch -d yesterday a; git status")
    assert ok(user.agentjail("diff")) == ""


def test_it_works_while_the_jail_runs_and_lists_no_checkpoint(user):
    commit_files(user, {"a": "a\n"})
    jail = user.start_jailed("""
        echo b >>a; echo ready; while :; do touch {1..50}; rm {1..50}; done & read; kill $!
    """, *DIRECT, stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    for _ in range(10):
        assert "+b\n" in ok(user.agentjail("diff"))
    assert len(checkpoints(user)) == 1
    jail.communicate("\n")


def test_after_git_is_removed_it_works_from_a_directory_in_the_project(user):
    commit_files(user, {".gitignore": "*.log\n", "dir/a": "a\n", "tracked.log": "t\n"})
    ok(user.free("git add -f tracked.log; git commit -qm log"))
    direct(user, "echo b >dir/a; echo u >tracked.log")
    ok(user.free("rm -rf .git"))
    found = report(user, cwd=user.project / "dir")
    assert [file["path"] for file in found["files"]] == ["dir/a", "tracked.log"]
    assert found["git_files"] == [{"path": ".git", "change": "deleted"}]
    assert "new" not in found["refs"][0] and found["project"] == str(user.project)


def test_hooks_settings_and_watched_files_are_shown(user):
    commit_files(user, {".gitignore": ".claude/\nnode_modules/\n*.sqlite\n"})
    ok(user.free("mkdir node_modules; touch node_modules/x dev.sqlite"))
    direct(user, "rm -r node_modules dev.sqlite")
    ok(user.free("""
        echo 'run this' >.git/hooks/pre-push; git config core.pager that
        mkdir .claude; echo '{}' >.claude/settings.json
        git init -q nested; echo 'and this' >nested/.git/hooks/pre-commit
    """))
    patch = ok(user.agentjail("diff"))
    for words in ("# +run this\n", "# +and this\n", "pager = that", "# watched", "+{}\n",
                  "deleted dev.sqlite", "deleted node_modules"):
        assert words in patch
    assert ".sample" not in patch and report(user)["left_out"] == []


def test_since_run_and_paths_choose_what_is_compared(user):
    commit_files(user, {"a": "a\n"})
    direct(user, "echo 1 >first")
    start = checkpoints(user)[-1]
    direct(user, "echo 2 >second")
    assert listed(user) == {"second": "added"}
    for flags, cwd in ((("--since", start["id"]), user.project),
                       (("--run", start["run"]), user.outside)):
        found = report(user, *flags, cwd=cwd)
        assert [file["path"] for file in found["files"]] == ["first", "second"]
        assert (found["checkpoint"], found["run"]) == (start["id"], start["run"])
    assert "1 file changed" in ok(user.agentjail("diff", "--stat", "--since", start["id"], "first"))

    reviewed(user, "echo 3 >third")
    assert listed(user) == {"third": "added"}
    assert len(report(user, "--since", start["id"])["files"]) == 2


def test_bad_input_gets_a_cause_and_a_cure(user):
    commit_files(user, {"a": "the saved text\n", ".gitignore": "node_modules/\n",
                        "node_modules/x": ""})
    assert_refused(user.agentjail("diff"), "no review", "no checkpoints", "checkpoints=on")
    direct(user, "echo b >a")
    assert_refused(user.agentjail("diff", "--since", "nope"), "nope", "agentjail checkpoints")
    assert_refused(user.agentjail("diff", "--run", "nope"), "nope", ";")
    assert_refused(user.agentjail("diff", "../other"), "outside the project", "-C")
    assert_refused(user.agentjail("diff", "node_modules/x"), "leaves", "agentjail checkpoints")

    stored = [path for path in (user.home / ".local/share/agentjail/checkpoints").rglob("*")
              if path.is_file() and b"the saved text" in path.read_bytes()]
    assert stored
    for path in stored:
        path.write_bytes(path.read_bytes().replace(b"the saved text", b"the wrong text"))
    result = user.agentjail("diff")
    assert_refused(result, "damaged", ";")
    assert "wrong" not in result.stdout
