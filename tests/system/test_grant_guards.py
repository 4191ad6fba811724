"""Secrets, git's files and watched files stay protected when a running jail's grants change."""

import os

import pytest

from rig.laptop import wait_for
from rig.live import LiveJail
from rig.user import ok
from rig.waiting import await_clock_tick
from test_grant_files import AGENT, ENV, SECRET, output, works


def test_secrets_beneath_a_grant_stay_hidden_and_the_project_stays_as_it_was(user):
    user.init_repository()
    user.write(user.project / ".env", ENV)
    user.write(user.home / "notes", "notes\n")
    jail = LiveJail(user, *AGENT)
    user.write(user.home / ".ssh/id_ed25519", SECRET)
    user.write(user.home / ".netrc", SECRET)
    assert SECRET in ok(user.free("cat ~/.netrc"))

    for flags in [("--write", user.home / "src"), ("--read", user.home)]:
        ok(jail.grant(*flags))
        assert SECRET not in jail.run("grep -rs sk-live . ~; cat .env")[1]
        assert output(jail, "pwd -P; touch new && git status -s") == f"{user.project}\n?? new\n"
        assert not works(jail, f"mv {user.project} ~/src/moved")
    assert output(jail, "cat ~/notes") == "notes\n"
    assert output(jail, "ls -A ~/.local/state/agentjail ~/.ssh | grep -v :").strip() == ""

    for flags in [("--write", user.home / "src"), ("--read", user.home)]:
        ok(jail.revoke(*flags))
        assert SECRET not in output(jail, f"cat .env {user.project}/.env; touch made")
    assert not works(jail, "cat ~/notes || touch ~/src/new")
    output(jail, "touch ~/own && git config user.name Jail")


def test_a_secret_that_the_user_made_during_the_run_can_be_shown(user):
    user.init_repository()
    user.mkdir(user.project / "api")
    jail = LiveJail(user, *AGENT)
    user.write(user.project / "api/.env", ENV)
    wait_for(lambda: SECRET not in output(jail, "cat api/.env"))

    ok(jail.grant("--read", "api"))
    assert SECRET not in output(jail, "cat api/.env")
    ok(jail.grant("--read", "api/.env"))
    assert output(jail, "cat api/.env") == ENV
    for path in ["api/.env", "api"]:
        ok(jail.revoke("--read", path))
        assert SECRET not in output(jail, "cat api/.env")
    output(jail, "touch api/new")


def test_the_guard_puts_back_a_mask_inside_a_grant(user):
    credentials = user.write(user.home / ".cargo/credentials.toml", SECRET)
    jail = LiveJail(user)
    ok(jail.grant("--write", user.home / ".cargo"))
    assert "hidden by agentjail" in output(jail, f"cat {credentials}")
    os.rename(user.write(user.home / ".cargo/new", SECRET), credentials)
    wait_for(lambda: any(line["reason"] == "was masked again" for line in user.audit("protect")))
    assert "hidden by agentjail" in output(jail, f"cat {credentials}")


@pytest.mark.parametrize("option", ["--read", "--write"])
def test_a_token_in_a_granted_repositorys_config_is_redacted(user, option):
    user.init_repository()
    lib = user.mkdir(user.home / "src/lib")
    remote = f"https://me:{SECRET}@example.org/lib"
    ok(user.free(f"git init -q && git remote add origin {remote}", cwd=lib))
    jail = LiveJail(user)

    for _ in range(2):
        ok(jail.grant(option, lib))
        url = output(jail, f"git -C {lib} remote get-url origin")
        assert "@example.org/lib" in url and SECRET not in url
        assert works(jail, f"git -C {lib} config user.name Jail") == (option == "--write")
        ok(jail.revoke(option, lib))
        assert not works(jail, "grep -rs example.org/lib /.agentjail-git")
    assert SECRET in (lib / ".git/config").read_text()


@pytest.mark.parametrize("is_from_start", [False, True])
def test_gits_hooks_can_be_opened_and_protected_again(user, is_from_start):
    user.init_repository()
    hooks = user.project / ".git/hooks"
    jail = LiveJail(user, *(("--write", hooks) if is_from_start else ()))
    ok(jail.grant("--write", hooks))
    output(jail, "echo true >.git/hooks/pre-commit && chmod +x .git/hooks/pre-commit")
    ok(jail.revoke("--write", hooks))
    ok(jail.grant("--read", ".git"))
    assert not works(jail, "touch .git/hooks/new")
    ok(jail.revoke("--read", ".git"))
    output(jail, "echo true >.git/hooks/pre-push && chmod +x .git/hooks/pre-push")
    jail.finish()
    assert (hooks / "pre-commit").exists() and not (hooks / "pre-push").exists()


def test_a_grant_of_a_watched_file_lets_the_jail_change_it_until_the_revoke(user):
    names = [".envrc", ".zed/tasks.json", "opencode.json", "lefthook.yml"]
    files = [user.write(user.project / name, "mine\n") for name in names]
    jail = LiveJail(user)
    ok(jail.grant("--write", ".envrc", "--write", ".zed", "--write", "opencode.json"))
    output(jail, f"echo granted | tee {' '.join(names)}")
    ok(jail.revoke("--write", ".zed", "--write", "opencode.json"))
    output(jail, "echo later >opencode.json")
    jail.finish()
    assert [file.read_text() for file in files] == ["granted\n"] * 3 + ["mine\n"]


def test_a_watched_file_in_a_grant_is_set_aside(user):
    script = user.write(user.outside / "tool/run.sh", "mine\n")
    user.profile("tool", f"[filesystem]\n{script} = watch\n")
    jail = LiveJail(user, "--profile", "tool")
    ok(jail.grant("--write", script.parent))
    output(jail, f"echo theirs >{script}")
    assert script.read_text() == "theirs\n"
    ok(jail.revoke("--write", script.parent))
    assert "run.sh" in jail.finish()
    assert script.read_text() == "mine\n"


def test_git_cannot_store_a_mask_in_a_granted_checkout(user):
    user.init_repository()
    user.write(user.project / ".env", ENV)
    lib = user.write(user.home / "src/lib/key", SECRET).parent
    ok(user.free("git init -q && touch file && git status -s | grep key", cwd=lib))
    jail = LiveJail(user, *AGENT, "--hide", lib / "key")
    ok(jail.grant("--write", lib))
    assert output(jail, f"git -C {lib} add -A && git -C {lib} ls-files; git status -s") == "file\n"


@pytest.mark.parametrize("granted", ["vendor", "vendor/lib"])
def test_the_guard_searches_what_was_read_only_at_the_start(user, granted):
    user.init_repository()
    lib = user.mkdir(user.project / "vendor/lib")
    user.write(user.project / "nested/.git/HEAD")
    await_clock_tick()
    jail = LiveJail(user, "--read", "vendor")
    output(jail, "cp -r .git nested && cp /bin/true nested/.git/hooks/pre-commit")
    wait_for(lambda: not (user.project / "nested/.git/hooks/pre-commit").exists())

    ok(jail.grant("--write", granted))
    output(jail, "git init -q vendor/lib && echo {} >vendor/lib/.mcp.json && "
                 "cp /bin/true vendor/lib/.git/hooks/pre-commit")
    ok(jail.revoke("--write", granted))
    jail.finish()
    assert not (lib / ".git/hooks/pre-commit").exists() and not (lib / ".mcp.json").exists()


def test_a_revoked_repositorys_config_takes_no_more_changes(user):
    user.init_repository()
    lib = user.mkdir(user.home / "src/lib")
    ok(user.free(f"git init -q && git remote add origin https://me:{SECRET}@example.org", cwd=lib))
    change = "for each in /.agentjail-git/*; do git config -f $each user.name {}; done"
    jail = LiveJail(user, "--read", lib)
    ok(jail.grant("--write", lib))
    jail.run(change.format("Granted"))
    wait_for(lambda: "Granted" in (lib / ".git/config").read_text())

    ok(jail.revoke("--write", lib))
    jail.run(change.format("Revoked"))
    jail.finish()
    assert "Granted" in (lib / ".git/config").read_text()


def test_a_file_that_a_glob_hides_through_a_link_stays_hidden(user):
    key = user.write(user.outside / "keys/key", SECRET)
    user.link(user.project / "deploy.secret", key)
    user.profile("keys", "[filesystem]\n**/*.secret = hide\n")
    flags = ("--profile", "keys")
    assert SECRET not in ok(user.jailed(f"cat {key}", *flags, "--read", key.parent))
    jail = LiveJail(user, *flags)
    ok(jail.grant("--read", key.parent))
    assert "hidden by agentjail" in output(jail, f"cat {key}")


def test_a_secret_that_was_made_under_a_glob_is_redacted_after_the_revoke(user):
    user.write(user.project / "api/.env.old", ENV)
    jail = LiveJail(user, *AGENT)
    ok(jail.grant("--read", "api/.env.*"))
    user.write(user.project / "api/.env.new", ENV)
    user.write(user.project / "api/last.env", ENV)
    wait_for(lambda: SECRET not in output(jail, "cat api/last.env"))
    assert output(jail, "cat api/.env.new") == ENV
    ok(jail.revoke("--read", "api/.env.*"))
    wait_for(lambda: SECRET not in output(jail, "cat api/.env.*"))


@pytest.mark.parametrize("granted", ["api/.env", "docs"])
def test_a_new_secret_that_is_away_during_a_change_stays_in_step(user, granted):
    user.mkdir(user.project / "api")
    user.mkdir(user.project / "docs")
    jail = LiveJail(user, *AGENT)
    env = user.write(user.project / "api/.env", ENV)
    wait_for(lambda: SECRET not in output(jail, "cat api/.env"))
    ok(jail.grant("--read", granted))
    env.unlink()
    ok(jail.revoke("--read", granted))

    os.rename(user.write(user.project / "api/new", ENV + "A=1\n"), env)
    wait_for(lambda: works(jail, f"! grep -q {SECRET} api/.env && grep -q A=1 api/.env"))
    output(jail, "echo B=2 >>api/.env")
    wait_for(lambda: env.read_text() == ENV + "A=1\nB=2\n")
