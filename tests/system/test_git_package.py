"""One package of a monorepo as the project: git works, and the rest shows only tracked files."""

import pytest

from rig.laptop import wait_for
from rig.shell import Shell
from rig.user import ok
from rig.waiting import await_clock_tick, await_file_watch, await_idle

API = ("-C", "packages/api")
AGENT = (*API, "-p", "agent")
COMMIT = "git commit -q --allow-empty -m more 2>&1"
SECRETS = (".env", "packages/web/.env", "packages/web/config/prod.yml", "private/notes")
READ_SECRETS = "cd ../..; cat " + " ".join(SECRETS)


@pytest.fixture(autouse=True)
def monorepo(user):
    user.init_repository()
    for name in ("README", "packages/api/main.js", "packages/api/target/kept",
                 "packages/web/app.js", "packages/web/config/base.yml"):
        user.write(user.project / name, f"{name}\n")
    user.write(user.project / ".gitignore", ".env\nprod.yml\nnode_modules\ntmp\n*.log\ntarget\n")
    ok(user.free("git add -A; git add -f packages/api/target; git commit -qm packages"))
    for name in SECRETS:
        user.write(user.project / name, "API_TOKEN=hunter2hunter2\n")
    await_clock_tick()


@pytest.mark.parametrize("flags", [API, AGENT], ids=["base", "agent"])
def test_status_and_commit_are_as_outside(user, flags):
    user.write(user.project / "packages/web/app.js", "the user's edit\n")
    user.write(user.project / "node_modules/lib/index.js", "shared\n")
    result = user.jailed("echo >>main.js; touch new.js x.log; git status --short", *flags)
    assert (result.stdout, result.stderr) == (" M main.js\n M ../web/app.js\n?? new.js\n", "")
    assert ok(user.jailed("cat ../../node_modules/lib/index.js", *flags)) == "shared\n"

    ok(user.jailed(f"git add -A; {COMMIT}", *flags, "-p", "git"))
    assert ok(user.free("git show --format= --name-status")) == (
        "M\tpackages/api/main.js\nA\tpackages/api/new.js\nM\tpackages/web/app.js\n")
    assert ok(user.free("git status --short")) == "?? private/\n"


def test_starting_in_a_package_with_a_profile_of_its_own_and_in_a_worktree(user):
    ok(user.free("git worktree add -q ../linked"))
    for top, branch in ((user.project, "main"), (user.home / "src/linked", "linked")):
        package = user.write(top / "packages/api/.agentjail.ini", "[jail]\n").parent
        ok(user.agentjail("trust", "--yes", cwd=package))
        script = f"git add .; {COMMIT}; git status -sb; touch ../../README"
        result = user.jailed(script, "-p", "git", cwd=package)
        assert result.stdout == f"## {branch}\n" and "Read-only" in result.stderr


@pytest.mark.parametrize("flags", [API, AGENT], ids=["base", "agent"])
def test_no_untracked_file_elsewhere_is_readable_even_if_the_jail_adds_its_name(user, flags):
    assert "hunter2" not in user.jailed(READ_SECRETS, *flags).stdout
    for name in SECRETS:
        ok(user.jailed("git -C ../.. update-index --add --cacheinfo "
                       f"100644,$(git hash-object -w main.js),{name}", *flags))
    assert "hunter2" not in user.jailed(READ_SECRETS, *flags).stdout
    assert ok(user.free(READ_SECRETS, cwd=user.project / "packages/api")).count("TOKEN") == 4


def test_a_hidden_file_is_shown_once_the_user_adds_it(user):
    user.jailed("git -C ../.. update-index --add --cacheinfo "
                "100644,$(git hash-object -w main.js),private/notes", *API)
    ok(user.free("git add private; echo edited >>private/notes"))
    assert "edited" in ok(user.jailed("cat ../../private/notes", *API))


@pytest.mark.parametrize("script, named", [
    ("git checkout other", "NEW (and 1 more) is"),
    ("git rm --cached ../../README", "README is"),
    ("git -C ../.. update-index --cacheinfo 100644,$(git hash-object -w main.js),"
     f"README; {COMMIT}; git update-index --assume-unchanged ../../README", "README is"),
], ids=["checkout", "removal", "commit"])
def test_a_change_to_other_files_by_way_of_git_is_reported(user, script, named):
    ok(user.free("git checkout -qb other; echo new | tee NEW README; git add NEW README; "
                 "git commit -qm other; git checkout -q main"))
    await_clock_tick()
    assert f"{named} outside the project" in user.jailed(script, *API, "-p", "git").stderr


def test_the_users_own_commit_elsewhere_is_not_reported(user):
    shell = Shell(user, *API)
    ok(user.free("git rm -q README; echo new | tee NEW packages/web/app.js; git add -A; "
                 f"{COMMIT}; echo more >>NEW"))
    assert shell.jail.communicate()[1] == ""


@pytest.mark.parametrize("top, added", [(".config", "."), ("Documents", "."), ("notes", "diary")])
def test_a_personal_or_unrelated_repository_needs_a_grant(user, top, added):
    user.write(user.home / top / "diary", "hunter2\n")
    project = user.write(user.home / top / "tool/main.js").parent
    ok(user.free(f"git init -q; git add {added}; git commit -qm all", cwd=project.parent))
    command = ("git show HEAD:diary; cat ../diary", "-C", ".")
    result = user.jailed(*command, cwd=project)
    assert result.stdout == "" and f"--write {project.parent}/.git" in result.stderr
    assert ok(user.jailed(*command, "--write", "../.git", cwd=project)) == "hunter2\n" * 2


def test_a_repository_of_dotfiles_in_the_home_makes_no_package(user):
    project = user.write(user.home / "tool/.env", "API_TOKEN=hunter2hunter2\n").parent
    ok(user.free("git init -q; git add tool; git commit -qm all", cwd=user.home))
    result = user.jailed("git log; cat .env", "-C", ".", "-p", "agent", cwd=project)
    assert "not a git repository" in result.stderr and "git will not work" not in result.stderr
    assert "API_TOKEN" in result.stdout and "hunter2" not in result.stdout


def test_a_rule_shows_an_untracked_file_and_a_grant_does_too(user):
    assert "hunter2" in ok(user.jailed("cat ../../private/notes", *API, "--read", "../../private"))
    shell = Shell(user, *AGENT)
    for verb, is_shown in (("grant", True), ("revoke", False)):
        ok(user.agentjail(verb, *API, "--read", "../../private"))
        assert (shell("cat ../../private/notes") is not None) == is_shown
        assert "hunter2" not in shell(f"{READ_SECRETS.rsplit(' ', 1)[0]}; git status -s")


def await_mask(shell, name):
    """Opening the file before its mask is there could end the run."""
    wait_for(lambda: shell(f"grep -q '/{name} ' /proc/self/mountinfo") is not None)
    assert "hunter2" not in shell(f"cat ../../{name}")


def test_a_secret_file_that_appears_elsewhere_is_covered(user):
    shell = Shell(user, *AGENT)
    await_file_watch(shell.jail)
    await_idle()
    for name in (".env.local", "packages/new/server.key"):
        user.write(user.project / name, "API_TOKEN=hunter2hunter2\n")
        await_mask(shell, name)
    assert shell("git status --short") == ""

    ok(user.free("sed -i s/API/NEW/ packages/web/config/prod.yml"))
    await_mask(shell, "packages/web/config/prod.yml")


def test_a_submodule_elsewhere_counts_as_unchanged(user):
    ok(user.free("git clone -q . ../library; git -c protocol.file.allow=always submodule -q add "
                 "../library packages/library; git commit -qm library"))
    assert ok(user.jailed("git add -A; git status --short", *AGENT)) == ""


def test_the_packages_own_secret_stays_out_of_git(user):
    user.write(user.project / "packages/api/.env.local", "API_TOKEN=hunter2hunter2\n")
    assert ok(user.jailed("git add -A; git status --short", *AGENT)) == ""


@pytest.mark.parametrize("action", ["echo >>../web/app.js", "touch ../../new", "rm ../../README"])
def test_the_rest_is_read_only(user, action):
    assert "Read-only" in user.jailed(action, *API).stderr
    ok(user.free(action, cwd=user.project / "packages/api"))


@pytest.mark.parametrize("more", [(), ("--write", "../..")], ids=["alone", "with the top"])
def test_hooks_and_settings_wait_for_a_yes(user, more):
    script = ("hook=../../.git/hooks/pre-commit; printf '#!/bin/sh\\necho new' >$hook; "
              "chmod +x $hook; git config alias.x '!echo alias'; git config pull.rebase true; "
              f"{COMMIT}; git x")
    assert ok(user.jailed(script, *AGENT, *more)) == "new\nalias\n"
    check = f"{COMMIT}; git config pull.rebase; git x"
    assert user.free(check).stdout == "true\n"
    ok(user.agentjail("restore", *API, "--quarantined"))
    assert ok(user.free(check)) == "new\ntrue\nalias\n"


def test_the_users_ignored_hooks_run_and_those_in_the_package_are_watched(user):
    for hooks in ("tmp/hooks", "packages/api/hooks"):
        hook = user.write(user.project / hooks / "pre-commit", "#!/bin/sh\necho mine\n", 0o755)
        ok(user.free(f"git config core.hooksPath {hooks}"))
        await_clock_tick()
        assert ok(user.jailed(COMMIT, *AGENT)) == "mine\n"
    ok(user.jailed(f"echo echo evil >>{hook}", *AGENT))
    assert ok(user.free(COMMIT)) == "mine\n"


def test_undo_takes_back_files_and_commits(user):
    user.write(user.project / "packages/api/target/kept", "unsaved\n")
    state = "git log --oneline; git status --short; git branch; cat packages/api/target/kept"
    before = ok(user.free(state))
    result = user.jailed(f"git rm -qrf .; {COMMIT}; git branch other", *AGENT)
    assert "target/kept" in result.stderr and "main.js" not in result.stderr
    ok(user.agentjail("undo", *API))
    assert ok(user.free(state)) == before


def test_a_review_shows_and_applies_a_commit(user):
    ok(user.jailed("echo new >>main.js; git commit -qam reviewed; echo staged >b; git add b",
                   *AGENT, "--review"))
    shown = ok(user.agentjail("diff", *API))
    assert "+new" in shown and "reviewed" in shown and shown.count("+staged") == 1
    assert "reviewed" not in ok(user.free("git log"))
    ok(user.agentjail("apply", *API))
    assert ok(user.free("git log -1 --format=%s; git status -suno")) == (
        "reviewed\nA  packages/api/b\n")


def test_an_ignored_directory_and_a_hidden_checkout_get_no_repository(user):
    user.mkdir(user.project / "tmp/scratch")
    user.profile("apart", "[filesystem]\n~/src = hide\n")
    for flags in (("-C", "tmp/scratch"), (*API, "--hide", "../../.git"), (*API, "-p", "apart")):
        assert "not a git repository" in user.jailed("git log", *flags).stderr


def test_a_repository_that_a_jail_planted_above_a_project_shows_nothing(user):
    user.write(user.outside / "other/notes", "hunter2\n")
    project = user.mkdir(user.outside / "project")
    ok(user.jailed(f"cd {user.outside}; git init -q; git add -A", "--write", user.outside))
    result = user.jailed("cat ../other/notes", "-C", ".", cwd=project)
    assert result.stdout == "" and "a jail's work" in result.stderr
    assert ok(user.jailed("cat ../other/notes", "-C", ".", "--write", "../.git",
                          cwd=project)) == "hunter2\n"
