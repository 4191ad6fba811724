"""Git's settings that a jail changes: they land, or they wait for a yes."""

import subprocess

import pytest

from rig.laptop import wait_for
from rig.user import ok

SUBMODULES = "git -c protocol.file.allow=always submodule -q"
YES = ("restore", "--quarantined")
OFF = ("--set", "jail.namespaces=off")


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


def setting(user, key, **options):
    return user.free(f"git config {key}", **options).stdout.strip()


def start_shell(user):
    """A jail, and a function that runs one line in it."""
    jail = user.start_jailed("while read -r line; do eval $line; echo done; done",
                             stdin=subprocess.PIPE)

    def inside(command):
        print(command, file=jail.stdin, flush=True)
        return "".join(iter(jail.stdout.readline, "done\n"))

    return jail, inside


@pytest.fixture
def remotes(user):
    """Two empty repositories. The first is origin, which main tracks."""
    old, new = user.outside / "old.git", user.outside / "new.git"
    ok(user.free(f"""
        git init -q --bare {old}; git init -q --bare {new}
        git remote add origin {old}; git push -qu origin main; git commit -q --allow-empty -m next
    """))
    return old, new


def has_next(user, remote):
    return "next" in user.free(f"git -C {remote} log --all --format=%s").stdout


def test_inert_settings_and_their_removal_land_without_a_word(user):
    ok(user.free("git config diff.algorithm patience"))
    result = user.jailed("""
        git config user.email me@example.org; git config pull.rebase true
        git config core.autocrlf input; git config alias.co checkout
        git config --unset diff.algorithm
    """)
    assert (result.returncode, result.stderr) == (0, "")
    keys = ("user.email", "pull.rebase", "core.autocrlf", "alias.co", "diff.algorithm")
    assert [setting(user, key) for key in keys] == [
        "me@example.org", "true", "input", "checkout", ""]


def test_other_settings_wait_for_a_yes_and_later_jails_see_them(user):
    result = user.jailed("git config alias.hi '!echo hi'; git config unheard.of 1")
    assert result.stderr.count("\n") == 1 and "alias.hi, unheard.of" in result.stderr
    assert "restore --quarantined" in result.stderr and setting(user, "alias.hi") == ""

    ok(user.free("git config core.pager mine"))
    assert ok(user.jailed("git hi; git config core.pager; git config --unset unheard.of")) == (
        "hi\nmine\n")
    ok(user.free("git config core.editor mine"))
    ok(user.agentjail(*YES))
    assert ok(user.free("git hi")) == "hi\n"
    assert [setting(user, key) for key in ("core.pager", "core.editor", "unheard.of")] == [
        "mine", "mine", ""]
    assert user.jailed("true").stderr == ""
    assert not list((user.home / ".local/state/agentjail/git-copies").iterdir())


def test_a_renamed_remote_lands_with_its_branches(user, remotes):
    assert user.jailed("git remote rename origin upstream").stderr == ""
    assert ok(user.free("git remote; git rev-parse --abbrev-ref @{u}")) == (
        "upstream\nupstream/main\n")
    ok(user.free("git push -q"))
    assert has_next(user, remotes[0])


@pytest.mark.parametrize("runs, flags", [
    (["git remote rename origin upstream; git remote add origin {}"], ()),
    (["git remote set-url origin {}"], ()),
    (["git remote set-url --push origin {}"], ()),
    (["git remote remove origin; git remote add origin {}"], ()),
    (["git remote remove origin", "git remote add origin {}"], ()),
    (["git remote set-url origin {}"], OFF),
], ids=["rename and add", "set-url", "push URL", "remove and add", "two runs", "no namespaces"])
def test_a_changed_url_gets_no_push_until_a_yes(user, remotes, runs, flags):
    old, new = remotes
    for script in runs:
        result = user.jailed(script.format(new), *flags)
    assert result.returncode == 0 and "url" in result.stderr

    push = user.free("git push origin main")
    assert push.returncode != 0 and "agentjail restore --quarantined" in push.stderr
    assert not has_next(user, old) and not has_next(user, new)
    assert str(old) in (user.project / ".git/config").read_text()
    if not flags:
        assert "a push fails" in result.stderr
        assert ok(user.jailed("git remote get-url --push origin")) == f"{new}\n"

    ok(user.agentjail(*YES))
    ok(user.free("git push -q origin main"))
    assert has_next(user, new) and not has_next(user, old)


@pytest.mark.parametrize("runs", [["{add}; {track}"], ["{add}", "{track}"]],
                         ids=["one run", "two runs"])
def test_a_bare_push_goes_to_an_added_remote_only_after_a_yes(user, remotes, runs):
    old, new = remotes
    for script in runs:
        result = user.jailed(script.format(add=f"git remote add fork {new}",
                                           track="git config branch.main.remote fork"))
    assert "branch.main.remote" in result.stderr and setting(user, "remote.fork.url") == str(new)
    ok(user.free("git push -q"))
    assert has_next(user, old) and not has_next(user, new)

    ok(user.agentjail(*YES))
    ok(user.free("git push -q"))
    assert has_next(user, new)
    assert user.jailed("git config branch.topic.remote fork").stderr == ""


def test_a_url_is_disabled_while_the_jail_runs_and_the_user_can_put_the_old_one_back(user, remotes):
    old, new = remotes
    jail, inside = start_shell(user)
    inside(f"git remote set-url origin {new}")
    wait_for(lambda: setting(user, "agentjail.origin.formerUrl") == str(old))
    assert user.free("git push").returncode != 0
    assert "git config agentjail.origin.formerurl" in jail.communicate()[1]

    ok(user.free(f"git remote set-url origin {old}"))
    later = user.jailed("git remote get-url origin")
    assert later.stdout == f"{old}\n" and f"remote.origin.url (the jail's: {new})" in later.stderr
    assert user.jailed("true").stderr == ""


def test_a_key_that_both_sides_changed_is_named(user):
    jail, inside = start_shell(user)
    inside("git config core.pager theirs")
    ok(user.free("git config core.pager mine"))
    assert "core.pager (the jail's: theirs)" in jail.communicate()[1]
    assert setting(user, "core.pager") == "mine"


def test_the_changes_of_two_jails_both_wait(user):
    shells = [start_shell(user) for _ in range(2)]
    for (_, inside), key in zip(shells, ("core.pager", "core.editor")):
        inside(f"git config {key} new")
    for jail, _ in shells:
        jail.communicate()
    ok(user.agentjail(*YES))
    assert (setting(user, "core.pager"), setting(user, "core.editor")) == ("new", "new")


@pytest.mark.parametrize("setup, place, config", [
    (f"git clone -q . ../library; {SUBMODULES} add ../library module", "app", "-C module config"),
    ("git worktree add -q ../linked", "linked", "config"),
    ("git sparse-checkout set a", "app", "config --worktree"),
    ("git worktree add -q ../linked; git -C ../linked sparse-checkout set a", "linked",
     "config --worktree"),
    (f"git clone -q . ../library; {SUBMODULES} add ../library module; "
     "git -C module sparse-checkout set a", "app", "-C module config --worktree"),
], ids=["submodule", "linked worktree", "config.worktree", "that of a worktree",
        "that of a submodule"])
def test_the_other_configs_are_treated_alike(user, setup, place, config):
    ok(user.free(setup))
    place = user.home / "src" / place
    read = f"git {config} user.email; git {config} core.pager"

    ok(user.jailed(f"git {config} user.email a@b.test && git {config} core.pager own", cwd=place))
    assert user.free(read, cwd=place).stdout == "a@b.test\n"
    assert ok(user.jailed(read, cwd=place)) == "a@b.test\nown\n"
    ok(user.agentjail(*YES, cwd=place))
    assert ok(user.free(read, cwd=place)) == "a@b.test\nown\n"


def test_a_submodules_other_files_stay_writable(user):
    ok(user.free(f"git clone -q . ../library; {SUBMODULES} add ../library module"))
    ok(user.jailed("cd module; touch new; git add new && git switch -qc topic"))
    assert ok(user.free("git -C module status -sb")) == "## topic\nA  new\n"


def test_a_copy_that_cannot_be_parsed_is_kept_and_spoils_no_later_jail(user):
    result = user.jailed("echo '[broken' >>.git/config")
    assert "cannot be parsed" in result.stderr
    assert "[broken" in ok(user.free(f"cat {result.stderr.split()[-1]}"))
    ok(user.jailed("git status"))


def test_a_review_applies_inert_settings_and_disables_a_changed_url(user, remotes):
    ok(user.jailed(f"git config pull.rebase true; git remote set-url origin {remotes[1]}",
                   "--review"))
    assert "remote.origin.url" in ok(user.agentjail("apply"))
    assert setting(user, "pull.rebase") == "true"
    assert "git remote set-url" in user.free("git push").stderr


@pytest.mark.parametrize("path", [".gitconfig", ".config/git/config"])
def test_a_global_setting_lasts_in_a_kept_home_and_survives_the_hosts_edits(user, path):
    (user.home / ".gitconfig").unlink()
    user.write(user.home / path, "[user]\n\tname = Tester\n")
    kept = ("-p", "git", "--set", "jail.home=persistent")

    ok(user.jailed("git config --global pull.rebase true", *kept))
    ok(user.free("git config --global push.default current"))
    assert ok(user.jailed("git config pull.rebase; git config push.default", *kept)) == (
        "true\ncurrent\n")
    assert setting(user, "pull.rebase") == ""
