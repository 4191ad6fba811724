"""No mask gets into git's index, a commit or a stash, and the hidden file is never lost."""

import re

import pytest

from rig.user import ok

AGENT = ("-p", "agent")
REAL = "KEY=the real key, on a line that is longer than the notice in a mask is, by some way\n"
REFUSAL = "agentjail: git cannot store a hidden file"


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


def test_a_repository_made_in_the_run_gets_no_mask(user):
    secret = user.write(user.project / ".env", REAL)
    ok(user.free("rm -rf .git; touch code"))
    result = user.jailed("git init -q; git add -A; git commit -qm all; git status -s", *AGENT)
    assert ok(result) == "" and "index" not in result.stderr
    assert ok(user.free("git checkout -q .; git ls-files")) == "code\n"
    assert secret.read_text() == REAL


@pytest.mark.parametrize("name", ["key", "a b/#c [d]*\\\"e ", "sub/deep/key", "new\nline"])
def test_only_the_hidden_path_is_left_out_in_any_repository_above_it(user, name):
    user.write(user.project / "top" / name, REAL)
    ok(user.free("rm .git/info/exclude"))
    ok(user.jailed("""
        set -e; touch top/code; git add -A; test "$(git ls-files)" = top/code
        cd top; git init -q; git add -A; test "$(git ls-files)" = code
        git init -q /tmp/other; cp -r ./* /tmp/other; cd /tmp/other; git add -A
        test $(git ls-files | wc -l) = 2
    """, "--hide", "top/" + re.sub(r"([*[\\])", r"\\\1", name)))


@pytest.mark.parametrize("command", [
    "git add -f .env", "git update-index --add .env", "git stash -a",
    "echo '!.env' >.gitignore; git add -A", "git add -fN .env; git commit -qam x",
])
def test_forcing_it_fails_with_a_reason_and_changes_nothing(user, command):
    user.write(user.project / ".env", REAL)
    user.write(user.project / "note")
    result = user.jailed(command, *AGENT)
    assert result.returncode != 0 and REFUSAL in result.stderr
    assert ok(user.free("git stash list; git ls-tree -r HEAD; ls")) == "note\n"


def test_stash_all_beside_a_hidden_directory_does_nothing(user):
    ok(user.free("mkdir keys; touch keys/a note"))
    assert REFUSAL in user.jailed("git stash -a", "--hide", "keys").stderr
    assert ok(user.free("git stash list; ls")) == "keys\nnote\n"


@pytest.mark.parametrize("where", ["", "git worktree add -q ../linked"], ids=["main", "worktree"])
@pytest.mark.parametrize("edited", [False, True], ids=["clean", "edited"])
def test_hidden_tracked_files_look_unchanged_to_git(user, where, edited):
    user.write(user.project / "conf", REAL)
    user.write(user.project / "run", "short\n", 0o755)
    ok(user.free(f"""
        mkdir -p keys/deep keys/open; echo a >keys/deep/a; cp run keys; ln -s run keys/link
        touch keys/empty keys/open/b; echo 1 >code; git add -A; git commit -qm all; {where}
    """))
    if where:
        user.project = user.home / "src/linked"
    if edited:
        ok(user.free("echo mine | tee -a conf >>keys/deep/a"))

    user.profile("own", """
        [filesystem]
        conf = hide
        run = hide
        keys = hide
        keys/open = write
    """)
    result = user.jailed("""
        grep -rs -e real -e short conf run keys; set -e
        echo 2 >code; git stash -qu; git stash pop -q; git commit -qam two
        echo new >keys/open/new; git add -A; git commit -qm three
        echo 3 >code; git status -s; git reset -q --hard; git status -s; cat code
    """, "-p", "git", "-p", "own")
    assert (result.stderr, ok(result)) == ("", " M code\n2\n")
    assert ok(user.free("git diff --name-only HEAD~2 HEAD")) == "code\nkeys/open/new\n"
    assert ok(user.free("git status -s")) == (" M conf\n M keys/deep/a\n" if edited else "")
    assert (user.project / "conf").read_text() == REAL + "mine\n" * edited


@pytest.mark.parametrize("command", ["git reset -q --hard", "git checkout -q .", "git restore .",
                                     "cd /; git -C $OLDPWD switch -qfc other HEAD"])
def test_git_drops_changes_beside_a_hidden_tracked_file(user, command):
    secret = user.write(user.project / "conf", REAL)
    ok(user.free("echo 1 >code; git add -A; git commit -qm all; echo mine | tee code >>conf"))
    assert user.jailed(f"set -e; {command}", "--hide", "conf", "-p", "git", "-q").stderr == ""
    assert ok(user.free("git status -s")) == " M conf\n" and secret.read_text() == REAL + "mine\n"


def test_clean_removes_all_but_the_hidden_file(user):
    secret = user.write(user.project / ".env", REAL)
    user.jailed("touch .a z; git clean -qfdx; git reset -q --hard", *AGENT)
    assert ok(user.free("ls -A")) == ".env\n.git\n" and secret.read_text() == REAL


def test_a_write_to_info_exclude_lands(user):
    user.write(user.project / ".env", REAL)
    assert ok(user.jailed("touch x; echo x >>.git/info/exclude; git status -s", *AGENT)) == ""
    assert (user.project / ".git/info/exclude").read_text().endswith("\nx\n")


@pytest.mark.parametrize("setup", [
    "mkdir -p ~/.config/git; mv ~/ignore ~/attributes ~/.config/git",
    "git config --global core.excludesFile '~/ignore'; "
    "git config --global core.attributesFile '~/attributes'",
    "mv ~/ignore ~/attributes .git; git config core.excludesFile .git/ignore; "
    "git config core.attributesFile .git/attributes",
    "git config -f ~/a core.excludesFile '~/ignore'; git config -f ~/b core.excludesFile '~/a'; "
    "git config -f ~/a core.attributesFile '~/attributes'; "
    "git config --global 'includeIf.gitdir:~/src/.path' a; "
    "git config --global 'includeIf.gitdir:~/work/.path' b",
], ids=["default", "global", "local", "conditional"])
def test_the_users_own_ignore_rules_and_attributes_still_hold(user, setup):
    user.write(user.project / ".env", REAL)
    ok(user.free(f"printf '*.swp' >~/ignore; echo 'x mine' >~/attributes; touch a.swp; {setup}"))
    assert ok(user.jailed("git status -s; git check-attr mine x", *AGENT)) == "x: mine: set\n"


def test_neither_a_setting_nor_the_index_shows_the_jail_a_file(user):
    secret = user.write(user.outside / "secret", REAL)
    user.link(user.project / "keys/link", "private-target")
    ok(user.free(f"""
        git config core.excludesFile {secret}
        git update-index --add --cacheinfo 120000,$(git hash-object -w /dev/null),keys/link
    """))
    shown = ok(user.jailed("cat /.agentjail-masks/*; ls -l keys", "--hide", "keys"))
    assert "/keys/" in shown and "real key" not in shown and "private-target" not in shown


@pytest.mark.parametrize("command, words", [
    ("git update-index --add --cacheinfo 100644,$(git hash-object -w --no-filters .env),.env",
     "git rm --cached"),
    ("env -u GIT_CONFIG_PARAMETERS git add -A", "git rm --cached"),
    ("GIT_INDEX_FILE=/tmp/index env -u GIT_CONFIG_PARAMETERS git add -A", "--find-object"),
])
def test_a_mask_that_is_stored_in_another_way_is_reported(user, command, words):
    user.write(user.project / ".env", REAL)
    told = user.jailed(command, *AGENT, "-q").stderr
    assert told.startswith("agentjail: .env was masked") and words in told


def test_committed_hooks_behind_a_link_are_watched_and_not_mounted(user):
    ok(user.free("""
        set -e; mkdir tools; echo 1 >tools/post-merge; git add -A; git commit -qm one
        git switch -qc next; echo 2 >tools/post-merge; git commit -qam two; git switch -q main
        rm -r .git/hooks; ln -s ../tools .git/hooks
    """))
    result = user.jailed("git switch -q next; git status -s; cat tools/post-merge")
    assert (ok(result), result.stderr) == ("2\n", "")

    result = user.jailed("echo 3 | tee tools/post-merge >tools/pre-push")
    assert "tools/pre-push" in result.stderr
    assert ok(user.free("cat tools/*")) == "2\n"
    user.assert_walled("rm .git/hooks")
