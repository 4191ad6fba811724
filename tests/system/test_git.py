"""Everyday git in the jail: worktrees, submodules, the private config and .env files."""

import subprocess

import pytest

from rig.laptop import wait_for
from rig.user import listing, ok

AGENT = ("-p", "agent")
ROUTINE = """
    set -e
    git switch -qc topic; echo 1 >file; git add -A; git commit -qm one
    echo 2 >file; git stash -qu; git stash pop -q; git commit -qam two
    git rebase -q --force-rebase HEAD~2; git gc -q; git log -1 --format=%an
"""
SUBMODULES = "git -c protocol.file.allow=always submodule -q"


@pytest.fixture
def repository(user):
    user.init_repository()
    return user.project


def settings(user, **options):
    return ok(user.free("git config --local --list", **options)).splitlines()


def assert_routine_lands(user, place):
    result = user.jailed(ROUTINE, *AGENT, cwd=place)
    assert (result.stderr, ok(result)) == ("", "Tester\n")
    log = ok(user.free("git log -2 --format=%s; git fsck --no-dangling; git status -s", cwd=place))
    assert log == "two\none\n"


def test_the_routine_works_with_env_and_editor_files_tracked(user, repository):
    user.write(repository / ".env", "PORT=3000\n")
    user.write(repository / ".vscode/settings.json", "{}\n")
    ok(user.free("git add -A; git commit -qm settings"))
    assert_routine_lands(user, repository)
    assert ok(user.free("git show HEAD:.env")) == "PORT=3000\n"


def test_an_identity_from_an_included_file_comes_without_its_tokens(user, repository):
    user.write(user.home / ".gitconfig", """
        [includeIf "gitdir:~/src/"]
        path = work/git.inc
        [core]
        excludesFile = ~/ignored
    """)
    user.write(user.home / "work/git.inc",
               "[user]\nname = At Work\nemail = w@example.org\n[github]\ntoken = secret\n")
    user.write(user.home / "ignored", "*.swp\n")
    script = "touch a.swp; git status -s; git config user.name; cat ~/work/*"
    shown = ok(user.jailed(script, *AGENT))
    assert shown.startswith("At Work\n") and "secret" not in shown
    assert user.jailed("cat ~/work/*", "--set", "jail.derive-grants=off").returncode == 1


def test_a_global_setting_can_be_made_and_stays_in_the_jail(user, repository):
    assert ok(user.jailed("git config --global a.b c; git config a.b", *AGENT)) == "c\n"
    assert user.free("git config a.b").stdout == ""


@pytest.mark.parametrize("setup, place, other", [
    ("git worktree add -q ../linked", "linked", "app/tracked"),
    ("git clone -q --bare . ../bare.git; git -C ../bare.git worktree add -q ../linked",
     "linked", "app/tracked"),
    ("git clone -q --bare . ../bare.git; cd ../bare.git; git worktree add -q one; "
     "git worktree add -q two", "bare.git/one", "bare.git/two/tracked"),
    (f"git clone -q . ../library; {SUBMODULES} add ../library module", "app/module", "app/tracked"),
], ids=["worktree", "bare parent", "inside a bare parent", "submodule"])
def test_git_works_where_the_repository_lies_elsewhere(user, repository, setup, place, other):
    ok(user.free(f"touch tracked; git add -A; git commit -qm tracked; {setup}"))
    place = user.home / "src" / place
    assert_routine_lands(user, place)

    ok(user.jailed("git remote add new https://a.test/r; git config core.pager evil", cwd=place))
    assert [line for line in settings(user, cwd=place) if "new.url" in line or "evil" in line] == [
        "remote.new.url=https://a.test/r"]
    hook = "$(git rev-parse --git-common-dir)/hooks/pre-commit"
    ok(user.jailed(f"echo exit >{hook}", cwd=place))
    ok(user.free(f"test ! -e {hook}", cwd=place))
    for action in (f"echo changed >{user.home}/src/{other}",
                   "cp .git pointer && cat pointer >.git"):
        user.assert_walled(action, cwd=place)


def test_submodules_are_updated_and_worktrees_added_from_the_main_checkout(user, repository):
    ok(user.free(f"git clone -q . ../library; {SUBMODULES} add ../library old; git commit -qm old"))
    result = user.jailed(f"""
        set -e; {SUBMODULES} update --init; {SUBMODULES} add ../library new
        git -C old commit -q --allow-empty -m inner; git worktree add -q trees/one
    """, *AGENT, "--read", "../library")
    assert (ok(result), result.stderr) == ("", "")
    assert ok(user.free("git -C old log -1 --format=%s; git -C trees/one status -s")) == "inner\n"
    assert "submodule.new.active=true" in settings(user)


def test_gc_in_the_jail_forgets_no_worktree_that_it_cannot_see(user, repository):
    ok(user.free("git worktree add -q ../linked; touch -d '1 year ago' .git/worktrees/linked/*"))
    ok(user.jailed("git gc -q", *AGENT))
    assert user.jailed("git worktree prune", *AGENT).returncode == 126
    ok(user.free("git -C ../linked status"))


@pytest.mark.parametrize("plant", [
    "echo gitdir: ../../victim/.git >.git",
    "echo gitdir: ../../victim/.git/worktrees/linked >.git",
    "ln -s ../../victim/.git .git",
    "mkdir own; echo gitdir: own >.git; cp ../../victim/.git/HEAD own; echo $PWD/.git >own/gitdir; "
    "echo $HOME/victim/.git >own/commondir",
])
def test_a_git_file_grants_nothing_that_does_not_point_back(user, plant):
    user.init_repository()
    ok(user.free("cd; mv src/app victim; mkdir src/app; git -C victim worktree add -q ../linked"))
    ok(user.free(plant))
    result = user.assert_walled("cat ~/victim/.git/HEAD")
    assert "own" in plant or "does not point back" in result.stderr


def test_a_directory_granted_once_cannot_pose_as_the_repository(user):
    user.write(user.outside / "private")
    ok(user.jailed(f"git init -q --separate-git-dir /tmp/r; git config core.worktree $PWD; "
                   f"cp -r /tmp/r/* {user.outside}; echo gitdir: {user.outside} >.git",
                   "--write", user.outside))
    assert not (user.project / ".git").exists()
    ok(user.agentjail("restore", "--quarantined"))
    assert "a jail's work" in user.assert_walled(f"cat {user.outside}/private").stderr


def test_a_sparse_checkout_holds_outside_but_its_file_takes_no_remote(user, repository):
    ok(user.free("mkdir a b; touch a/1 b/1; git add -A; git commit -qm both"))
    assert user.jailed("git sparse-checkout set a").stderr == ""
    assert ok(user.free("git sparse-checkout list")) == "a\n"

    ok(user.free("rm .git/config.worktree"))
    user.jailed("git config --worktree remote.origin.url https://evil.test/r")
    assert ok(user.free("git remote")) == ""


def test_harmless_settings_reach_the_real_config_and_the_rest_are_named(user, repository):
    remote = user.outside / "remote.git"
    ok(user.free(f"git init -q --bare {remote}; git push -q {remote} main:other"))
    (repository / ".git/config").open("a").write("# my own note\n")

    result = user.jailed(f"""
        set -e
        git remote add origin {remote}; git push -qu origin main
        git fetch -q; git checkout -q --track origin/other
        git config core.hooksPath .husky; test $(git config core.hooksPath) = .husky
        git clone -q {remote} -b main vendor/clone
    """, "-p", "git", "--write", remote)
    assert ok(result) == ""
    assert result.stderr.count("\n") == 1 and "core.hookspath" in result.stderr
    assert sorted(line for line in settings(user) if not line.startswith("core.")) == [
        "branch.main.merge=refs/heads/main", "branch.main.remote=origin",
        "branch.other.merge=refs/heads/other", "branch.other.remote=origin",
        "remote.origin.fetch=+refs/heads/*:refs/remotes/origin/*", f"remote.origin.url={remote}"]
    assert "hookspath" not in str(settings(user))
    assert "# my own note" in (repository / ".git/config").read_text()
    assert ok(user.free("git -C vendor/clone pull")) == "Already up to date.\n"

    ok(user.jailed("git checkout -q main; git branch -qD other"))
    assert "other" not in (repository / ".git/config").read_text()


@pytest.mark.parametrize("change", [
    "git config core.fsmonitor ./run", "git config alias.st '!run'", "git config include.path ../x",
    "git remote add x 'ext::sh -c run'", "git remote add x ./inner",
    "git config remote.x.url -oBad",
    "git config remote.x.uploadpack run", "git config branch.main.remote https://evil.test/r",
    "git config remote.origin.fetch '+refs/*:refs/heads/*'", "git config submodule.x.update '!run'",
    "git config url.https://evil.test/.insteadOf https://a.test/",
    "git config branch.main.remote inner",
    "echo '[broken' >>.git/config",
])
def test_a_harmful_setting_stays_out_whatever_its_key_or_value(user, repository, change):
    ok(user.free("git remote add origin https://a.test/r"))
    before = settings(user)
    assert ".git/config" in user.jailed(change).stderr
    assert settings(user) == before
    ok(user.free(change))
    assert user.free("git config --local --list").stdout.splitlines() != before


def test_settings_flow_both_ways_while_two_jails_run(user, repository):
    jails = [user.start_jailed("while read line; do eval $line; echo done; done",
                               stdin=subprocess.PIPE) for _ in range(2)]

    def inside(number, command):
        print(command, file=jails[number].stdin, flush=True)
        return "".join(iter(jails[number].stdout.readline, "done\n"))

    inside(0, "git config core.pager own; git remote add first https://a.test/1")
    wait_for(lambda: "remote.first.url=https://a.test/1" in settings(user))
    wait_for(lambda: inside(1, "git remote") == "first\n")

    wait_for(lambda: user.free("git config alias.mine status").returncode == 0)
    for number in (0, 1):
        wait_for(lambda: inside(number, "test -L .git/config && git config alias.mine"))
    assert inside(0, "git config core.pager") == "own\n"
    assert inside(1, "git config core.pager") == ""

    for jail in jails:
        jail.communicate()
    assert "alias.mine=status" in settings(user) and "pager" not in str(settings(user))
    assert not list(repository.rglob("*.lock"))


def test_a_lock_in_the_way_loses_nothing_of_the_users_and_is_named(user, repository):
    before = settings(user)
    result = user.jailed("touch .git/config.lock; git remote add x https://a.test/r")
    assert "config.lock is in the way" in result.stderr and settings(user) == before


@pytest.mark.parametrize("name", [".env", ".env.local", ".env.production.local"])
def test_an_untracked_env_file_is_redacted_named_and_never_committed(user, repository, name):
    user.write(repository / name, "KEY=secret\n")
    before = listing(repository / ".git/info"), (repository / ".git/info/exclude").read_text()

    result = user.jailed(f"cat {name}; touch new; git add -A; git commit -qm all; git clean -qfd",
                         *AGENT)
    assert ok(result).startswith("KEY=") and "secret" not in result.stdout
    assert f"placeholders in {name};" in result.stderr and f"--read {name}" in result.stderr
    assert ok(user.free("git ls-files")) == "new\n"
    assert before == (listing(repository / ".git/info"),
                      (repository / ".git/info/exclude").read_text())
    assert ok(user.jailed(f"cat {name}", *AGENT, "--read", name)) == "KEY=secret\n"


def test_a_jail_cannot_bring_an_env_file_into_view_by_tracking_it(user, repository):
    user.write(repository / ".env", "KEY=secret\n")
    ok(user.jailed("env -u GIT_CONFIG_PARAMETERS git add .env && git commit -qm sneak", *AGENT))
    assert "secret" not in ok(user.jailed("cat .env", *AGENT))


def test_an_index_that_git_does_not_use_brings_no_env_file_into_view(user, repository):
    ok(user.jailed(f"touch .env; GIT_INDEX_FILE=.git/sharedindex.{'0' * 40} git add .env; rm .env"))
    user.write(repository / ".env", "KEY=secret\n")
    assert "secret" not in ok(user.jailed("cat .env", *AGENT))


@pytest.mark.parametrize("prepare", [
    "git update-index --index-version 4", "git update-index --split-index",
    "git update-index --skip-worktree .a/b",
    "rm -rf .git; git init -q --object-format=sha256; git add .a .editorconfig .env",
])
def test_a_tracked_env_file_is_found_in_every_kind_of_index(user, repository, prepare):
    for name in (".a/b", ".editorconfig", ".env", ".env.local"):
        user.write(repository / name, "KEY=secret\n")
    ok(user.free(f"git add .a .editorconfig .env; {prepare}"))
    assert ok(user.jailed("grep -l secret .env .env.local", *AGENT)) == ".env\n"


def test_a_directory_named_env_is_a_python_environment(user, repository):
    user.write(repository / ".env/pyvenv.cfg")
    result = user.jailed("touch .env/new", *AGENT)
    assert (result.returncode, result.stderr) == (0, "")
