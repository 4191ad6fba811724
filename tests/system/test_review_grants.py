"""Grants and revokes in a jail under review."""

import pytest

from rig.laptop import wait_for
from rig.review import REVIEW, assert_clean, listed, report, reviewed, snapshot
from rig.shell import Shell
from rig.user import assert_refused, ok, processes

TOKEN = "ghp_canary4f9Qz7Lm2Xw8Rt5Yb1Nc6Vd3Hs0Jk7Pa"


@pytest.fixture
def repository(user):
    """The project's repository lies elsewhere and does not point back, so it needs a grant."""
    path = user.home / "src/app.git"
    user.init_repository()
    ok(user.free(f"git init -q --separate-git-dir {path}"))
    return path


def leave(shell):
    shell.jail.communicate("")
    assert shell.jail.returncode == 0


def commit_after_a_grant(user, repository):
    shell = Shell(user, *REVIEW)
    assert shell("echo one >file; git status") is None
    ok(user.agentjail("grant", "--write", repository))
    assert shell("git add file && git commit -qm first") == ""
    return shell


def subjects(user):
    return ok(user.free("git log --format=%s")).split()


def test_another_directory_is_written_directly_as_from_the_start(user):
    shell = Shell(user, *REVIEW)
    assert shell("echo before >before") == ""
    ok(user.agentjail("grant", "--write", user.home / "src"))
    assert shell("cat before; echo >../beside; echo >during") == "before\n"
    ok(user.agentjail("revoke", "--write", user.home / "src"))
    assert shell("echo >../beside") is None
    assert shell("echo >after; ls") == "after\nbefore\nduring\n"
    leave(shell)
    assert (user.home / "src/beside").exists() and snapshot(user.project) == {}
    assert set(listed(user)) == {"before", "during", "after"}


def test_a_part_of_the_project_stays_under_review_when_it_is_granted(user):
    file = user.write(user.project / "docs/file", "old\n")
    shell = Shell(user, *REVIEW, "--read", "docs")
    assert shell("echo new >docs/file") is None
    ok(user.agentjail("grant", "--write", "docs"))
    assert shell("echo new >docs/file") == ""
    ok(user.agentjail("grant", "--read", "docs"))
    assert shell("! echo newer >docs/file && cat docs/file") == "new\n"
    leave(shell)
    assert file.read_text() == "old\n"
    ok(user.agentjail("apply"))
    assert file.read_text() == "new\n"


@pytest.mark.parametrize("ending", ["exit", "revoke", "kill"])
def test_the_granted_repository_joins_the_review(user, repository, ending):
    before = snapshot(repository)
    shell = commit_after_a_grant(user, repository)
    assert shell(f"echo planted >{repository}/hooks/post-commit") == ""
    if ending == "revoke":
        ok(user.agentjail("revoke", "--write", repository))
        assert shell("git status") is None
    assert len(report(user)["commits"]) == 1
    if ending == "kill":
        shell.jail.kill()
        wait_for(lambda: not processes())
    else:
        leave(shell)

    assert snapshot(repository) == before
    ok(user.agentjail("apply"))
    assert subjects(user) == ["first", "start"]
    assert not (repository / "hooks/post-commit").exists()
    assert_clean(user)


def test_its_changes_outlast_a_revoke_and_a_run_without_it(user, repository):
    shell = commit_after_a_grant(user, repository)
    ok(user.agentjail("revoke", "--write", repository))
    ok(user.agentjail("grant", "--write", repository))
    assert shell("git commit -q --allow-empty -m second") == ""
    leave(shell)

    reviewed(user, "echo two >file; ! git status")
    reviewed(user, "git commit -qam third", "--write", repository)
    assert subjects(user) == ["start"]
    ok(user.agentjail("apply"))
    assert subjects(user) == ["third", "second", "first", "start"]
    assert_clean(user)


def test_a_later_run_can_add_the_repository(user, repository):
    before = snapshot(repository)
    reviewed(user, "echo one >file")
    reviewed(user, "git add file; git commit -qm first", "--write", repository)
    assert len(report(user)["commits"]) == 1
    ok(user.agentjail("discard"))
    assert snapshot(repository) == before and not (user.project / "file").exists()


def test_your_own_commit_after_the_grant_is_a_conflict(user, repository):
    leave(commit_after_a_grant(user, repository))
    ok(user.free("git commit -q --allow-empty -m mine"))
    assert user.agentjail("apply").returncode != 0
    assert subjects(user) == ["mine", "start"]


def test_a_secret_in_the_granted_repository_stays_outside(user, repository):
    ok(user.free(f"git remote add origin https://me:{TOKEN}@forge.test/app"))
    shell = Shell(user, *REVIEW)
    ok(user.agentjail("grant", "--write", repository.parent))
    shown = shell(f"cat {repository}/config; git config user.name Jail")
    assert "forge.test" in shown and TOKEN not in shown
    leave(shell)
    ok(user.agentjail("apply"))
    assert TOKEN in (repository / "config").read_text()
    assert ok(user.free("git config user.name")) == "Jail\n"


@pytest.mark.parametrize("option", [("--read", ".git"), ("--write", ".git/config")])
def test_a_revoke_bares_no_secret_in_the_projects_config(user, option):
    user.init_repository()
    ok(user.free(f"git remote add origin https://me:{TOKEN}@forge.test/app"))
    shell = Shell(user, *REVIEW, *option)
    assert (TOKEN in shell("cat .git/config")) == (option[0] == "--write")
    ok(user.agentjail("revoke", *option))
    shown = shell("cat .git/config")
    assert "forge.test" in shown and TOKEN not in shown
    leave(shell)


def test_a_config_that_the_review_has_redacted_cannot_be_granted_live(user):
    user.init_repository()
    ok(user.free(f"git remote add origin https://me:{TOKEN}@forge.test/app"))
    shell = Shell(user, *REVIEW)
    assert_refused(user.agentjail("grant", "--write", ".git/config"), "secrets in", "--always")
    assert TOKEN not in shell("git config user.name Jail && cat .git/config")
    leave(shell)
