"""A write beside the project fails. What the jail leaves in its own home is kept and named."""

import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest

from rig.laptop import UID, wait_for
from rig.user import listing, ok, pids_named, processes

KEPT = ("--set", "jail.home=persistent")
DISK = ("--set", "jail.scratch=disk")
NO_NAMESPACES = ("--set", "jail.namespaces=off")
HOMES = pytest.mark.parametrize("flags", [(), DISK, KEPT, NO_NAMESPACES, (*NO_NAMESPACES, *KEPT)])


def named(result):
    """What the summary says was kept, as {its name in the jail: its place on the host}."""
    ok(result)
    lines = re.findall(r"agentjail: (.*) was written only in the jail; it is kept at (.*)",
                       result.stderr)
    return {name: Path(place) for name, place in lines}


def write_old(user, path, text):
    os.utime(user.write(path, text), (1e9, 1e9))


@pytest.fixture
def in_tmp(user):
    """A directory of the user's, directly in /var/tmp."""
    path = Path(tempfile.mkdtemp(dir="/var/tmp"))
    os.chown(path, UID, UID)
    yield path
    shutil.rmtree(path)


@pytest.mark.parametrize("flags", [(), KEPT, ("--review",), NO_NAMESPACES])
@pytest.mark.parametrize("command", ["mv notes.txt ../", "mkdir -p ../lib", "cp -r . ../backup",
                                     "git worktree add ../x"])
def test_a_write_beside_the_project_fails(user, command, flags):
    user.init_repository()
    notes = user.write(user.project / "notes.txt", "mine\n")
    assert user.jailed(command, *flags).returncode not in (0, 125, 127)
    assert notes.read_text() == "mine\n" and os.listdir(user.project.parent) == ["app"]
    ok(user.free(command.replace("../x", "../y")))


def test_the_way_to_any_grant_is_read_only_but_tools_keep_their_directories(user):
    shown = ["data/set/file", ".cache/tool/file", ".local/bin/file", ".config/a/b", "go/bin/file"]
    flags = [f"--read={user.write(user.home / name)}" for name in shown]
    user.assert_walled("touch ~/data/new", *flags)
    user.assert_walled("touch ~/data/set/new", *flags)
    result = user.jailed("cd; mkdir -p .cache/tool/x .local/share/x .config/a/x go/pkg/mod/x",
                         *flags)
    assert (result.returncode, result.stderr) == (0, "")


def test_private_copied_and_synced_paths_still_work_beside_the_project(user):
    user.write(user.home / "src/settings", "one\n")
    login = user.write(user.home / "src/login", "one\n")
    ok(user.jailed("touch ../cache/file", "--set", "filesystem.~/src/cache=private"))
    result = user.jailed("sed -i s/one/two/ ../settings ../login; echo x >../stray",
                         "--set", "filesystem.~/src/settings=copy",
                         "--set", "filesystem.~/src/login=sync")
    assert list(named(result)) == ["~/src/stray"] and login.read_text() == "two\n"


@HOMES
def test_what_is_left_in_the_home_is_kept_and_named_once(user, flags):
    kept = named(user.jailed("""
        cd; echo report >report.md; mkdir -p out/deep .cache/x go/pkg built; echo 1 >out/deep/one
        touch .history built/CACHEDIR.TAG
    """, *flags))
    assert sorted(kept) == ["~/out", "~/report.md"]
    assert named(user.jailed("true", *flags)) == {}

    ok(user.free("touch -d '40 days ago' ~/.local/state/agentjail/runs/*/*; agentjail clean"))
    assert kept["~/report.md"].read_text() == "report\n"
    assert (kept["~/out"] / "deep/one").read_text() == "1\n"


@pytest.mark.parametrize("flags", [(), DISK, KEPT])
def test_after_a_kill_it_is_kept_and_the_next_run_names_it(user, flags):
    jail = user.start_jailed("echo report >~/report.md; echo; sleep 100", *flags)
    jail.stdout.readline()
    wait_for(lambda: len(pids_named("agentjail")) == 2)  # The second is the janitor.
    jail.kill()
    wait_for(lambda: not processes())
    assert named(user.jailed("true"))["~/report.md"].read_text() == "report\n"


def test_in_a_kept_home_a_file_stays_and_is_named_again_when_it_changes(user):
    ok(user.jailed("cd; mkdir -p out/deep; touch out/deep/one other", *KEPT))
    assert list(named(user.jailed("echo 2 >>~/out/deep/one", *KEPT))) == ["~/out"]


@pytest.mark.parametrize("flags", [(), KEPT])
@pytest.mark.parametrize("parent", ["", ".config/", ".local/share/"])
def test_where_the_parent_must_be_writable_a_moved_file_is_kept(user, parent, flags):
    project = user.mkdir(user.home / f"{parent}app")
    for name in ("notes.txt", ".notes"):
        write_old(user, project / name, name)
    kept = named(user.jailed("mv notes.txt .notes ..; mkdir -p ../lib ~/.local/state/tool", *flags,
                             cwd=project))
    assert sorted(kept) == [f"~/{parent}{name}" for name in (".notes", "lib", "notes.txt")]
    assert kept[f"~/{parent}notes.txt"].read_text() == "notes.txt"


def test_a_project_in_a_temporary_directory(user, in_tmp):
    user.assert_walled("mkdir ../lib", cwd=user.mkdir(in_tmp / "app"))
    kept = named(user.jailed("echo new >../new.js; mktemp -p ..; touch /tmp/file", cwd=in_tmp))
    assert list(kept) == ["/var/tmp/new.js"] and kept["/var/tmp/new.js"].read_text() == "new\n"


@pytest.mark.parametrize("flags", [(), DISK, NO_NAMESPACES])
def test_a_file_moved_to_tmp_is_kept_and_a_temporary_file_is_not(user, flags):
    write_old(user, user.project / "notes.txt", "mine\n")
    kept = named(user.jailed("mv notes.txt $TMPDIR; echo x >$TMPDIR/new; mktemp -d", *flags))
    assert list(kept) == ["/tmp/notes.txt"] and kept["/tmp/notes.txt"].read_text() == "mine\n"


def test_older_files_that_a_read_only_directory_covers_are_named_once(user):
    ok(user.jailed("true", *KEPT))
    [home] = user.home.glob(".local/share/agentjail/homes/*/*")
    old = user.write(home / "home/src/lib/new.js", "old work\n")
    (home / "searched").unlink()  # Version 0.1.0 wrote none.
    assert named(user.jailed("true", *KEPT)) == {"~/src/lib": old.parent}
    assert named(user.jailed("true", *KEPT)) == {} and old.read_text() == "old work\n"


def test_no_link_is_followed_and_no_mode_or_name_gets_in_the_way(user):
    secret = user.write(user.outside / "secret", "secret\n")
    result = user.jailed(f"""
        cd; ln -s {secret} link; mkfifo pipe; mkdir out; ln -s {user.outside} out/link
        echo shut >out/shut; touch $'\\e[2Jname'; chmod 0 out/shut out .
    """)
    kept = named(result)
    assert sorted(kept) == ["~/\\x1b[2Jname", "~/out"] and "\x1b" not in result.stderr
    assert (kept["~/out"] / "link").is_symlink() and listing(user.outside) == ["secret"]
    assert (kept["~/out"] / "shut").read_text() == "shut\n"


def test_what_is_too_large_is_said_to_be_lost_and_the_rest_is_kept(user):
    result = user.jailed("cd; truncate -s 1T huge; mkdir -p $(printf 'd/%.0s' {1..99}); >small")
    assert list(named(result)) == ["~/small"] and result.stderr.count("and is lost") == 2
