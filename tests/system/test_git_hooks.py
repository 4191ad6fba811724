"""Git's hooks: the jail writes and runs a private copy, and the host's change only after a yes."""

import json
import subprocess
from pathlib import Path

import pytest

from rig.laptop import wait_for
from rig.user import listing, ok
from rig.waiting import await_clock_tick

PACKAGES = Path(__file__).parents[2] / "build/hook-managers"
SUBMODULES = "git -c protocol.file.allow=always submodule -q"
AGENT = ("-p", "agent")
YES = ("restore", "--quarantined")
COMMIT = "git commit -q --allow-empty -m more 2>&1"


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


def install(words, name="pre-commit"):
    """A command that installs a hook which prints `words`."""
    hook = f"$(git rev-parse --git-path hooks)/{name}"
    return f"(echo '#!/bin/sh'; echo echo {words}) >{hook} && chmod +x {hook}"


def start_shell(user):
    """A jail, and a function that runs one line in it."""
    jail = user.start_jailed('while read -r line; do eval "$line"; echo done; done', *AGENT,
                             stdin=subprocess.PIPE)

    def inside(command):
        print(command, file=jail.stdin, flush=True)
        return "".join(iter(jail.stdout.readline, "done\n"))

    return jail, inside


def assert_one_line(result):
    """Asserts that a run succeeded, and that agentjail said only how to accept its hooks."""
    lines = [line for line in result.stderr.splitlines() if line.startswith("agentjail: ")]
    assert result.returncode == 0 and len(lines) == 1, result
    assert "restore --quarantined" in lines[0], result


@pytest.mark.parametrize("setup, project, inner", [
    ("true", "app", "."),
    ("rm -r .git/hooks", "app", "."),
    ("git worktree add -q ../linked", "linked", "."),
    (f"git clone -q . ../library; {SUBMODULES} add ../library module", "app", "module"),
], ids=["plain", "no hooks directory", "linked worktree", "submodule"])
def test_a_hook_runs_inside_at_once_and_outside_after_a_yes(user, setup, project, inner):
    ok(user.free(setup))
    place = user.home / "src" / project
    commit = f"cd {inner}; {COMMIT}"

    result = user.jailed(f"cd {inner}; {install('new')}; {COMMIT}", *AGENT, cwd=place)
    assert_one_line(result)
    assert result.stdout == "new\n"
    assert ok(user.free(commit, cwd=place)) == ""
    assert ok(user.jailed(commit, *AGENT, cwd=place)) == "new\n"

    ok(user.agentjail(*YES, cwd=place))
    assert ok(user.free(commit, cwd=place)) == "new\n"
    assert user.jailed("true", cwd=place).stderr == ""


def test_the_users_hooks_run_inside_through_relative_links_and_raise_nothing(user):
    user.write(user.project / "tools/lint", '#!/bin/sh\n. .git/hooks/lib/words\n', 0o755)
    user.write(user.project / ".git/hooks/lib/words", "echo linted\n")
    user.link(user.project / ".git/hooks/pre-commit", "../../tools/lint")
    result = user.jailed(f"{COMMIT}; touch .git/hooks/lib/words; git init -q", *AGENT)
    assert (result.stdout, result.stderr) == ("linted\n", "")


def test_a_removal_waits_too_and_a_later_jail_can_take_a_change_back(user):
    ok(user.free(install("mine")))
    assert_one_line(user.jailed(f"rm .git/hooks/pre-commit; {install('new', 'post-commit')}"))
    assert ok(user.free(COMMIT)) == "mine\n"
    assert ok(user.jailed(f"{COMMIT}; rm .git/hooks/post-commit", *AGENT)) == "new\n"
    ok(user.agentjail(*YES))
    assert ok(user.free(COMMIT)) == ""


def test_a_file_that_replaced_a_directory_raises_nothing_in_a_later_jail(user):
    user.write(user.project / ".git/hooks/lib/words", "old\n")
    assert_one_line(user.jailed("rm -r .git/hooks/lib; echo new >.git/hooks/lib"))
    later = user.jailed("cat .git/hooks/lib")
    assert (later.stdout, later.stderr) == ("new\n", "")
    ok(user.agentjail(*YES))
    assert (user.project / ".git/hooks/lib").read_text() == "new\n"


def test_samples_are_copied_only_beside_a_hook_which_may_link_to_one(user):
    user.write(user.project / ".git/hooks/mine.sample", "#!/bin/sh\necho sample\n", 0o755)
    assert ok(user.jailed("ls .git/hooks")) == ""
    user.link(user.project / ".git/hooks/pre-commit", "mine.sample")
    assert ok(user.jailed(COMMIT, *AGENT)) == "sample\n"


def test_what_the_user_does_outside_reaches_a_running_jail(user):
    jail, inside = start_shell(user)
    inside(install("theirs", "post-commit"))
    for change, output in ((install("one"), "one\n"), (install("two"), "two\n"),
                           ("rm .git/hooks/pre-commit", "")):
        ok(user.free(change))
        wait_for(lambda: inside(COMMIT) == output + "theirs\n")

    ok(user.free(install("mine", "post-commit")))
    assert "you have changed it too" in jail.communicate()[1]
    assert ok(user.free(COMMIT)) == "mine\n"


def test_a_hooks_directory_that_the_user_replaces_is_read_only_for_the_rest_of_the_run(user):
    jail, inside = start_shell(user)
    inside("true")
    ok(user.free(f"mv .git/hooks .git/old; mkdir .git/hooks; {install('mine')}"))
    wait_for(lambda: inside("test -w .git/hooks || echo read-only"))
    assert inside(COMMIT) == "mine\n"
    assert (jail.communicate()[1], jail.returncode) == ("", 0)


def test_a_kill_loses_neither_hooks_nor_settings(user):
    jail, inside = start_shell(user)
    inside(f"{install('new')}; git config core.pager own")
    jail.kill()
    jail.communicate()
    assert ok(user.free(COMMIT)) == ""
    assert ok(user.jailed(f"{COMMIT}; git config core.pager", *AGENT)) == "new\nown\n"
    ok(user.agentjail(*YES))
    assert ok(user.free(f"{COMMIT}; git config core.pager")) == "new\nown\n"
    assert not list((user.home / ".local/state/agentjail/git-copies").iterdir())


def test_two_jails_have_their_own_copies_and_the_hooks_of_both_wait(user):
    shells = [start_shell(user) for _ in range(2)]
    for _, inside in shells:
        inside("true")
    for (_, inside), name in zip(shells, ("pre-commit", "post-commit")):
        assert inside(f"{install(name, name)}; {COMMIT}") == f"{name}\n"
    for jail, _ in shells:
        jail.communicate()
    for _ in shells:
        ok(user.agentjail(*YES))
    assert ok(user.free(COMMIT)) == "pre-commit\npost-commit\n"


def test_a_review_takes_a_hook_and_apply_leaves_it_out(user):
    assert ok(user.jailed(f"{install('new')}; {COMMIT}", *AGENT, "--review")) == "new\n"
    assert "is a git hook" in ok(user.agentjail("apply"))
    assert ok(user.free(COMMIT)) == ""


def test_without_namespaces_a_hook_is_taken_out_until_a_yes(user):
    script = "printf '#!/bin/sh\\necho new' >new; chmod +x new; mv new .git/hooks/pre-commit"
    ok(user.jailed(script, "--set", "jail.namespaces=off"))
    assert ok(user.free(COMMIT)) == ""
    ok(user.agentjail(*YES))
    assert ok(user.free(COMMIT)) == "new\n"


@pytest.mark.parametrize("project", ["app", "linked"])
@pytest.mark.parametrize("rule, action", [
    (".git/hooks = protect", install("new")),
    (".git/hooks/pre-commit = protect", install("new")),
    (".git/hooks/pre-commit = hide", "grep mine $(git rev-parse --git-path hooks)/pre-commit"),
    (".git/config = protect", "git config pull.rebase true"),
])
def test_a_rule_of_the_users_is_about_the_real_file(user, rule, action, project):
    ok(user.free(f"{install('mine')}; git worktree add -q ../linked"))
    user.profile("own", f"[filesystem]\n{rule}\n")
    user.assert_walled(action, "-p", "own", cwd=user.home / "src" / project)


def test_a_write_rule_gives_the_jail_the_real_hooks(user):
    result = user.jailed(install("new"), "--write", ".git/hooks")
    assert (result.returncode, result.stderr) == (0, "")
    assert ok(user.free(COMMIT)) == "new\n"


def test_more_hooks_than_can_be_shown_are_kept_and_named(user):
    result = user.jailed("touch .git/hooks/{1..300}")
    assert "too many" in result.stderr
    assert (Path(result.stderr.split()[-1]) / "300").exists()


def copy_packages(user, pattern):
    packages = list(PACKAGES.glob(pattern))
    assert packages, "run scripts/install-workday"
    for path in packages:
        user.write(user.project / path.name, path.read_bytes())
    return {path.name.rsplit("-", 1)[0]: f"file:{path.name}" for path in packages}


def with_lefthook(user):
    user.write(user.project / "package.json",
               json.dumps({"devDependencies": copy_packages(user, "lefthook-*.tgz")}))
    user.write(user.project / "lefthook.yml",
               "pre-commit:\n  commands:\n    check:\n      run: echo checked\n")
    return "npm install --offline --no-audit --no-update-notifier --foreground-scripts"


def with_husky(user):
    user.write(user.project / "package.json", json.dumps({
        "devDependencies": copy_packages(user, "husky-*.tgz"), "scripts": {"prepare": "husky"}}))
    user.write(user.project / ".husky/pre-commit", "echo checked\n")
    return "npm install --offline --no-audit --no-update-notifier"


def with_pre_commit(user):
    user.write(user.project / ".pre-commit-config.yaml", """
        repos:
        - repo: local
          hooks: [{id: check, name: checked, entry: "true", language: system, always_run: true}]
    """)
    return "pre-commit install"


@pytest.mark.large
@pytest.mark.parametrize("prepare", [with_lefthook, with_husky, with_pre_commit])
def test_a_hook_manager_installs_inside(user, prepare):
    installer = prepare(user)
    user.write(user.project / ".gitignore", "*.tgz\nnode_modules\n")
    ok(user.free("git add -A; git commit -qm tools"))
    commit = "echo >>file; git add file; git commit -qm more 2>&1"

    result = user.jailed(installer, *AGENT)
    assert_one_line(result)
    # Newer versions of npm warn of every package that has an install script, in a jail or not.
    assert len([line for line in result.stderr.splitlines() if "install-scripts" not in line]) == 1
    assert "checked" not in ok(user.free(commit))
    assert "checked" in ok(user.jailed(commit, *AGENT))
    ok(user.agentjail(*YES))
    assert "checked" in ok(user.free(commit))


@pytest.mark.large
@pytest.mark.parametrize("prepare, settings", [(with_lefthook, "lefthook.yml"),
                                               (with_husky, ".husky/pre-commit")])
def test_a_hook_manager_that_was_installed_outside_blocks_a_commit_inside(user, prepare, settings):
    installer = prepare(user)
    user.write(user.project / ".gitignore", "*.tgz\nnode_modules\n")
    ok(user.free(f"sed -i 's/echo checked/test ! -e bad/' {settings}; {installer}; git add -A;"
                 "git commit -qm tools"))
    await_clock_tick()

    result = user.jailed(f"""
        {installer} >/dev/null 2>&1
        for file in good bad; do touch $file; git add $file; git commit -qm $file; done 2>/dev/null
    """, *AGENT)
    assert (result.returncode, result.stderr) == (1, "")
    assert ok(user.free("git log -1 --format=%s")) == "good\n"


@pytest.mark.large
@pytest.mark.parametrize("prepare", [with_lefthook, with_husky])
def test_a_hook_manager_works_in_a_repository_that_the_jail_made(user, prepare):
    ok(user.free("rm -rf .git"))
    installer = prepare(user)
    commit = "echo >>file; git add file; git commit -qm more 2>&1"
    assert "checked" in ok(user.jailed(f"git init -q; {installer} >&2; {commit}", *AGENT))
    assert "checked" not in ok(user.free(commit))
    ok(user.agentjail(*YES))
    assert "checked" in ok(user.free(commit))


@pytest.mark.large
@pytest.mark.parametrize("options", ["", "--local"])
def test_git_lfs_installs_inside(user, options):
    hooks = user.project / ".git/hooks"
    before = listing(hooks)
    result = user.jailed(f"git lfs install {options}", *AGENT)
    assert_one_line(result)
    assert result.stderr.count("\n") == 1 and listing(hooks) == before
    ok(user.agentjail(*YES))
    assert "git lfs pre-push" in (hooks / "pre-push").read_text()
