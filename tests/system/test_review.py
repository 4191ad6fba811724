"""Running under review: the project stays as it is, and the review lasts until it is settled."""

import os
import signal
import subprocess

import pytest

from rig.laptop import UID, run, wait_for
from rig.review import (REVIEW, assert_clean, commit_files, listed, reviewed, reviews, snapshot)
from rig.terminal import PROMPT, Terminal
from rig.user import assert_refused, listing, ok, processes
from rig.waiting import await_file_watch

FILES = {"a.txt": "a\n", "src/b.c": "b\n", "src/deep/c.c": "c\n"}
WRECK = "chmod -R u+w .; rm -rf ./* .git 2>/dev/null || true; echo new >new; ls"


def test_the_project_changes_only_without_review(user):
    commit_files(user, FILES)
    before = snapshot(user.project)
    assert ok(user.jailed(WRECK, *REVIEW)) == "new\n"
    assert snapshot(user.project) == before

    assert "Discarded" in ok(user.agentjail("discard"))
    assert snapshot(user.project) == before and reviews(user) == []
    assert listing(user.home / ".local/share/agentjail/reviews") == []
    assert_clean(user)

    ok(user.jailed(WRECK))
    assert not (user.project / "a.txt").exists()


def test_the_summary_lists_the_changes_and_the_three_commands(user):
    commit_files(user, {**FILES, ".gitignore": "out/\n"})
    said = reviewed(user, """
        echo more >>a.txt; rm src/b.c; git commit -qam 'Do the work'
        mkdir out; touch out/{1,2,3}; echo {} >.mcp.json
    """)
    lines = [line.removeprefix("agentjail:").split() for line in said.splitlines()]
    assert lines[1:4] == [["added", ".mcp.json", "(watched)"], ["modified", "a.txt"],
                          ["deleted", "src/b.c"]]
    for text in ("Do the work", "3 ignored files", "agentjail diff", "agentjail apply",
                 "agentjail discard"):
        assert text in said
    assert "restore" not in said


@pytest.mark.parametrize("script", [
    "true", "touch a.txt; git status >/dev/null; echo x >y; rm y", "git gc -q --no-prune --auto",
])
def test_a_run_that_changes_nothing_leaves_no_review(user, script):
    commit_files(user, FILES)
    assert reviewed(user, script) == ""
    assert listing(user.home / ".local/share/agentjail/reviews") == []
    for command in ("diff", "apply", "discard"):
        assert_refused(user.agentjail(command), "no review", "--review")


def test_the_status_is_the_commands_and_quiet_is_quiet(user):
    result = user.jailed("touch new; exit 7", "--review", "-q")
    assert (result.returncode, result.stderr) == (7, "")
    assert user.jailed("kill -TERM $$", "--review").returncode == -signal.SIGTERM
    assert listed(user) == {"new": "added"}


def test_the_next_run_goes_on_and_sees_the_users_other_changes(user):
    commit_files(user, FILES)
    user.write(user.project / ".agentjail.ini", "[jail]\nworkspace = review\n")
    ok(user.agentjail("trust", "--yes"))
    ok(user.jailed("echo one >>a.txt; touch src/b.c; rm -r src/deep"))
    user.write(user.project / "src/b.c", "mine\n")

    result = user.jailed("cat a.txt src/b.c; ls src; echo two >>a.txt; echo its >>src/b.c")
    assert ok(result) == "a\none\nmine\nb.c\n" and "going on from" in result.stderr
    assert "under review" in ok(user.agentjail("why", "write", "a.txt"))
    ok(user.agentjail("apply"))
    assert ok(user.free("cat a.txt src/b.c; ls src")) == "a\none\ntwo\nmine\nits\nb.c\n"


def test_a_review_outlives_a_kill_and_every_sweep(user):
    commit_files(user, FILES)
    jail = user.start_jailed("echo work >>a.txt; echo ready; sleep infinity", "--review")
    assert jail.stdout.readline() == "ready\n"
    assert reviews(user) == [] and listed(user) == {"a.txt": "modified"}
    for command in (["apply"], ["discard"], ["--review", "--", "true"]):
        assert_refused(user.agentjail(*command), "in use", "agentjail stop")

    jail.kill()
    wait_for(lambda: not processes())
    ok(user.free("find ~/.local -exec touch -d '2 years ago' {} +; agentjail clean --homes"))
    [review] = reviews(user)
    assert review["project"] == str(user.project)
    assert review["run"] in ok(user.agentjail("ps"))
    assert ok(user.jailed("cat a.txt")) == "a\n"

    ok(user.agentjail("apply", "--run", review["run"][:6], cwd=user.outside))
    assert (user.project / "a.txt").read_text() == "a\nwork\n"
    assert_refused(user.agentjail("diff", "--run", review["run"]), "no review", "agentjail ps")


def test_the_review_of_a_project_that_is_gone_can_be_dropped(user):
    reviewed(user, "touch new")
    [review] = reviews(user)
    user.project.rename(user.home / "moved")
    options = {"cwd": user.outside}
    assert_refused(user.agentjail("apply", "--run", review["run"], **options), "discard --run")
    ok(user.agentjail("discard", "--run", review["run"], **options))


def test_a_record_from_a_newer_version_is_left_alone(user):
    reviewed(user, "touch new")
    [about] = (user.home / ".local/share/agentjail/reviews").glob("*/about")
    newer = b"\x02" + about.read_bytes()[1:]
    about.write_bytes(newer)
    assert_refused(user.jailed("true", "--review"), "newer agentjail")
    assert about.read_bytes() == newer and (about.parent / "0/upper/new").exists()


@pytest.mark.parametrize("name", ["ledger", "refs"])
@pytest.mark.parametrize("damage", [lambda data: b"\x02" + data[1:], lambda data: b""],
                         ids=["newer", "empty"])
def test_a_ledger_that_cannot_be_read_stops_apply_and_loses_nothing(user, name, damage):
    commit_files(user, FILES)
    reviewed(user, "echo its >a.txt; git commit -qam its")
    [ledger] = (user.home / ".local/share/agentjail/reviews").glob(f"*/{name}")
    whole, before = ledger.read_bytes(), snapshot(user.project)
    ledger.write_bytes(damage(whole))

    assert_refused(user.agentjail("apply"), "damaged, or from a newer agentjail")
    user.jailed("true", *REVIEW)
    assert ledger.read_bytes() == damage(whole) and snapshot(user.project) == before

    ledger.write_bytes(whole)
    ok(user.agentjail("apply"))
    assert ok(user.free("git log -1 --format=%s")) == "its\n"
    assert_clean(user)


def test_masks_hold_under_review(user):
    commit_files(user, FILES)
    user.write(user.project / ".env", "TOKEN=secret\n")
    user.write(user.project / "keys/private/id", "secret\n")
    flags = (*REVIEW, "-p", "agent", "--hide", "keys/private")
    for script in ("grep -r secret .env", "grep -r secret keys", "mv .env moved",
                   "mv keys moved-keys"):
        assert user.jailed(script, *flags).returncode == 1, script
    assert "secret" not in ok(user.jailed("grep -rsh = .env moved*; ls -R; true", *flags))
    assert ok(user.jailed("cat .env keys/private/id", *REVIEW)) == "TOKEN=secret\nsecret\n"


def test_a_mask_has_nothing_to_cover_where_an_earlier_run_removed_it(user):
    user.write(user.project / "one/secret", "secret\n")
    user.write(user.project / "two/secret", "secret\n")
    user.write(user.project / "copied", "secret\n")
    reviewed(user, "rm -r one two; ln -s /etc two; echo more >>copied")
    flags = ("--hide", "one/secret", "--hide", "two", "--hide", "copied")
    script = "mkdir one; echo own >one/secret; echo; read; cat one/secret; grep -c secret copied"
    jail = user.start_jailed(script, *REVIEW, *flags, stdin=subprocess.PIPE)
    jail.stdout.readline()
    await_file_watch(jail)
    assert jail.communicate("\n")[0] == "own\n0\n"


@pytest.mark.parametrize("flags", [("--write", ".."), ("--read", "src", "--write", "src/deep")])
def test_no_grant_around_or_inside_leads_past_the_overlay(user, flags):
    commit_files(user, FILES)
    script = f"echo changed >{user.project}/src/deep/c.c"
    reviewed(user, script, *flags)
    assert (user.project / "src/deep/c.c").read_text() == "c\n"
    ok(user.jailed(script, *flags))
    assert (user.project / "src/deep/c.c").read_text() == "changed\n"


def test_what_the_user_does_meanwhile_is_not_blamed_on_the_jail(user):
    commit_files(user, FILES)
    jail = user.start_jailed("echo ready; read", *REVIEW, stdin=-1)
    assert jail.stdout.readline() == "ready\n"
    ok(user.free("git init -q nested; touch nested/.git/hooks/pre-commit .mcp.json"))
    assert jail.communicate("\n") == ("", "")
    assert (user.project / "nested/.git/hooks/pre-commit").exists()


def test_renaming_an_old_directory_is_left_to_mv(user):
    commit_files(user, FILES)
    rename = "python3 -c 'import os; os.rename(\"src\", \"lib\")'"
    assert "cross-device" in user.jailed(rename, *REVIEW).stderr
    reviewed(user, "mv src lib")
    ok(user.agentjail("apply"))
    assert (user.project / "lib/deep/c.c").exists() and not (user.project / "src").exists()


def test_where_no_overlay_can_be_mounted_the_cause_is_named(user):
    def refused(*words, flags=(), **options):
        assert_refused(user.jailed("touch ran", "--review", *flags, **options), *words)
        assert not (user.project / "ran").exists() and reviews(user) == []

    refused("without namespaces", flags=("--set", "jail.namespaces=off"))
    refused("XDG_DATA_HOME", env={"XDG_DATA_HOME": user.project / "data"})
    for place, kind, words, env in (
        (user.mkdir(user.project / "mounted"), "tmpfs", ["mounted", "unmount"], {}),
        (user.outside, "ramfs", ["extended attributes"], {"XDG_DATA_HOME": user.outside}),
    ):
        run("mount", "-t", kind, "-o", "mode=777", kind, place)
        try:
            refused(*words, env=env)
        finally:
            run("umount", "--lazy", place)
    os.chown(user.project, UID, 0)
    refused("primary group")


@pytest.fixture
def terminal(user):
    commit_files(user, FILES)
    user.env["PAGER"] = "sed s/^/paged:/"
    terminal = Terminal(user)
    terminal.enter("agentjail --review -- sh -c 'echo work >>a.txt'; echo status $?")
    terminal.expect(r"later \(Enter\)\? ")
    yield terminal
    terminal.close()


@pytest.mark.parametrize("answer, text, left", [
    ("a", "a\nwork\n", 0), ("discard", "a\n", 0), ("", "a\n", 1), ("\x04", "a\n", 1),
])
def test_a_terminal_offers_the_choice(user, terminal, answer, text, left):
    terminal.enter("what")
    terminal.expect(r"later \(Enter\)\? ")
    terminal.enter("d")
    assert "paged:\x1b[32m+work\x1b[0m" in terminal.expect(r"later \(Enter\)\? ")
    terminal.type(answer + "\n")
    terminal.expect("status 0")
    assert (user.project / "a.txt").read_text() == text and len(reviews(user)) == left


def test_ctrl_c_at_the_choice_means_later(user, terminal):
    terminal.type("\x03")
    terminal.expect(PROMPT)
    assert listed(user) == {"a.txt": "modified"}
