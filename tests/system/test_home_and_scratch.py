"""The private home, kept or not, and scratch."""

import json
import os
import signal
import subprocess

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.user import assert_refused, listing, ok, processes

KEPT = ("--set", "jail.home=persistent")
DISK = ("--set", "jail.scratch=disk")
OWN = (".config", ".local", ".cache")


def users_files(user):
    """All in the home, which holds the project, but agentjail's own directories."""
    return [name for name in listing(user.home) if not name.startswith(OWN)]


def kept_store(user):
    [store] = (user.home / ".local/share/agentjail/homes").glob("*/*")
    return store


@pytest.mark.parametrize("ending", ["exit", "kill"])
@pytest.mark.parametrize("flags", [(), ("-p", "claude-code"), DISK])
def test_a_run_leaves_no_placeholder_or_lock(user, flags, ending):
    user.init_repository()
    before = users_files(user)
    jail = user.start_jailed("ls -A; echo ready; read", *flags, stdin=subprocess.PIPE)
    assert [jail.stdout.readline(), jail.stdout.readline()] == [".git\n", "ready\n"]
    assert users_files(user) == before

    if ending == "kill":
        jail.kill()
    jail.communicate("\n")
    wait_for(lambda: not processes())
    assert users_files(user) == before
    # The store of checkpoints has a file for flock(), which blocks nothing by being there.
    locks = [name for name in listing(user.home) if name.endswith(".lock")]
    assert [name for name in locks if "/agentjail/checkpoints/" not in name] == []


def test_state_saved_by_lock_and_rename_is_there_next_run(user):
    user.write(user.home / ".state.json", "the host's\n")
    before = users_files(user)
    ok(user.jailed("""
        cd && mkdir .state.lock && echo saved >.state.tmp && mv .state.tmp .state.json &&
        rmdir .state.lock
    """, *KEPT))

    assert ok(user.jailed("cat ~/.state.json", *KEPT)) == "saved\n"
    assert (user.home / ".state.json").read_text() == "the host's\n"
    assert users_files(user) == before


def test_a_home_is_kept_for_one_project_and_profile_and_only_when_asked(user):
    ok(user.jailed("touch ~/kept", *KEPT))
    ok(user.jailed("touch ~/lost"))
    assert user.jailed("test -e ~/lost").returncode == 1
    assert user.jailed("test -e ~/kept", *KEPT, "-p", "git").returncode == 1
    assert user.jailed("test -e ~/kept", *KEPT, cwd=user.outside).returncode == 1
    assert user.jailed("test -e ~/kept", *KEPT, "--ephemeral").returncode == 1
    ok(user.jailed("test -e ~/kept", *KEPT))


def test_links_left_in_a_kept_home_lead_nowhere(user):
    user.write(user.home / ".tool/settings", "mine\n")
    user.write(user.home / "shown/file", "shown\n")
    user.write(user.outside / "settings", "untouched\n")
    ok(user.jailed(f"""
        cd; mv src moved; for name in src .tool shown; do ln -s {user.outside} $name; done
        chmod 0 .
    """, *KEPT))

    flags = (*KEPT, "--set", "filesystem.~/.tool/settings=copy", "--read", "~/shown/file")
    assert ok(user.jailed("cat ~/.tool/settings ~/shown/file", *flags)) == "mine\nshown\n"
    assert listing(user.outside) == ["settings"]
    assert (user.outside / "settings").read_text() == "untouched\n"


def test_a_kept_copy_follows_the_host_and_keeps_the_jails_own_files(user):
    settings = user.write(user.home / ".tool/settings", "one\n")
    old = user.write(user.home / ".tool/old")
    flags = (*KEPT, "--set", "filesystem.~/.tool=copy")

    ok(user.jailed("echo edited >~/.tool/settings; touch ~/.tool/own", *flags))
    assert ok(user.jailed("cat ~/.tool/settings", *flags)) == "edited\n"
    user.write(settings, "two\n")
    old.unlink()
    assert ok(user.jailed("cat ~/.tool/settings; ls ~/.tool", *flags)) == "two\nown\nsettings\n"


def test_a_copy_is_made_on_a_file_system_that_takes_no_splice(user):
    user.write(user.home / ".tool/settings", "x" * 40000)
    assert ok(user.run("strace", "-fo", "/dev/null", "-e", "inject=sendfile:error=EINVAL",
                       "agentjail", "--set", "filesystem.~/.tool=copy", "--", "cat",
                       user.home / ".tool/settings")) == "x" * 40000


def test_a_kept_home_of_a_newer_format_is_left_alone(user):
    ok(user.jailed("touch ~/kept", *KEPT))
    label = kept_store(user) / "about.json"
    assert json.loads(label.read_text())["format"] == 1
    user.write(label, '{"format":2}')
    assert_refused(user.jailed("true", *KEPT), "newer agentjail")
    assert (kept_store(user) / "home/kept").exists()


SYNC = (*KEPT, "--set", "filesystem.~/.tool/login=sync")


def test_a_synced_file_follows_both_sides_while_the_jail_runs(user):
    login = user.write(user.home / ".tool/login", "first\n")
    jail = user.start_jailed("""
        cd ~/.tool; cat login; echo second >new; mv new login
        until grep -q third login; do sleep 0.02; done; echo seen
    """, *SYNC)
    wait_for(lambda: login.read_text() == "second\n")
    assert os.stat(login).st_mode & 0o077 == 0
    user.write(user.home / ".tool/new", "third\n").rename(login)
    assert jail.communicate(timeout=TIMEOUT) == ("first\nseen\n", "")


def test_a_synced_file_follows_the_jail_though_the_store_cannot_note_its_last_state(user):
    login = user.write(user.home / ".tool/login", "first\n")
    jail = user.start_jailed("cd ~/.tool; echo; while read word; do echo $word >login; done",
                             *SYNC, stdin=subprocess.PIPE)
    jail.stdout.readline()
    digests = kept_store(user) / "synced"
    digests.chmod(0o755)
    os.chown(digests, 0, 0)  # If it were the user's, agentjail would just restore its mode.
    for word in ("second", "third"):
        print(word, file=jail.stdin, flush=True)
        wait_for(lambda: login.read_text() == f"{word}\n")
    assert f"cannot keep {login} in step" in jail.communicate()[1]


def test_a_synced_file_that_is_slowly_rewritten_in_place_is_not_lost(user):
    login = user.write(user.home / ".tool/login", "first\n")
    ok(user.jailed("cd ~/.tool; (: >>login; sleep 0.3; echo second) >login", *SYNC))
    assert login.read_text() == "second\n"


def test_a_change_that_a_killed_run_made_arrives_with_the_next(user):
    login = user.write(user.home / ".tool/login", "first\n")
    jail = user.start_jailed("echo ready; read; echo second >~/.tool/login; echo done; read",
                             *SYNC, stdin=subprocess.PIPE)
    jail.stdout.readline()
    jail.send_signal(signal.SIGSTOP)
    print(file=jail.stdin, flush=True)
    jail.stdout.readline()
    jail.kill()
    jail.wait()

    assert login.read_text() == "first\n"
    assert ok(user.jailed("cat ~/.tool/login", *SYNC)) == "second\n" == login.read_text()


@pytest.mark.parametrize("action", [
    "rm login", ": >login", "rm login; ln -s {secret} login", "rm login; mkfifo login",
    "rm login; mkdir login", "cd; rm -r .tool; ln -s {secret.parent} .tool",
    "head -c 2M /dev/zero >big; mv big login",
])
def test_only_plain_content_is_synced_back(user, action):
    login = user.write(user.home / ".tool/login", "mine\n")
    secret = user.write(user.outside / "login", "secret\n")
    ok(user.jailed(f"cd ~/.tool; {action.format(secret=secret)}; true", *SYNC))
    assert (login.read_text(), secret.read_text()) == ("mine\n", "secret\n")
    assert ok(user.jailed("cat ~/.tool/login", *SYNC)) == "mine\n"


@pytest.mark.parametrize("kind, arrives", [
    ("api", True), ("wellknown", False), ("well\\u006bnown", False),
])
def test_a_login_that_could_run_code_is_not_synced_back(user, kind, arrives):
    login = user.write(user.home / ".local/share/opencode/auth.json", "{}")
    result = user.jailed(f"""echo '{{"a": {{"type": "{kind}"}}}}' >{login}""", "-p", "opencode",
                         "--set", f"filesystem.{login}=sync")
    assert (kind in login.read_text()) == arrives == ("not written back" not in result.stderr)


def test_hiding_a_synced_file_takes_it_out_of_the_kept_home(user):
    login = user.write(user.home / ".tool/login", "mine\n")
    ok(user.jailed("cat ~/.tool/login", *SYNC))
    assert user.jailed("cat ~/.tool/login", *SYNC, "--hide", login).stdout == ""
    assert ok(user.jailed("cat ~/.tool/login", *SYNC)) == "mine\n"


def test_a_logout_on_the_host_reaches_the_jail(user):
    login = user.write(user.home / ".tool/login", "mine\n")
    ok(user.jailed("true", *SYNC))
    login.unlink()
    assert user.jailed("test -e ~/.tool/login", *SYNC).returncode == 1
    assert not login.exists()


@pytest.mark.parametrize("flags", [(), DISK])
def test_temporary_files_work_and_are_not_shared(user, flags):
    env = {"TMPDIR": user.mkdir(user.home / "tmp")}
    first = user.start_jailed("""
        set -e
        cat >$(mktemp) <<<here-document
        for place in /tmp /var/tmp /dev/shm $XDG_RUNTIME_DIR; do cp /bin/echo $place/mark; done
        /tmp/mark ran; read
    """, *flags, env=env, stdin=subprocess.PIPE)
    assert first.stdout.readline() == "ran\n"

    script = "find /tmp /var/tmp /dev/shm $XDG_RUNTIME_DIR -mindepth 1"
    assert ok(user.jailed(script, *flags, env=env)) == ""
    assert first.communicate("\n") == ("", "")
    assert listing(user.home / "tmp") == []


MESS = """
    mkdir -p /tmp/closed/in ~/$(printf 'deep/%.0s' {1..300}); chmod 0 /tmp/closed
    ln -s "$1" /tmp/link; echo ready; read
"""


@pytest.mark.parametrize("ending", ["exit", "kill", "kill the group"])
def test_scratch_on_disk_is_gone_after_any_exit(user, ending):
    scratch = user.home / ".cache/agentjail/scratch"
    user.write(user.outside / "file")
    jail = user.start("agentjail", *DISK, "--", "bash", "-c", MESS, "-", user.outside,
                      stdin=subprocess.PIPE)
    jail.stdout.readline()
    assert list(scratch.glob("*/tmp/closed"))

    if ending != "exit":
        os.kill(jail.pid if ending == "kill" else -jail.pid, signal.SIGKILL)
        wait_for(lambda: not os.listdir(scratch))
    jail.communicate("\n")
    assert os.listdir(scratch) == []
    assert listing(user.outside) == ["file"]


def test_the_next_run_sweeps_dead_scratch_and_spares_the_living(user):
    living = user.start_jailed("touch /tmp/mine; echo ready; read; ls /tmp", *DISK,
                               stdin=subprocess.PIPE)
    living.stdout.readline()
    dead = user.write(user.home / ".cache/agentjail/scratch/0123456789ab/tmp/file")
    ok(user.jailed("true"))
    assert not dead.parents[1].exists()
    assert living.communicate("\n") == ("mine\n", "")


def test_many_jails_start_at_once_in_one_kept_home(user):
    user.init_repository()
    user.write(user.home / ".claude/settings.json", "{}")
    user.write(user.home / ".claude/.credentials.json", "{}")
    jails = [user.start_jailed("cat ~/.claude/{settings,.credentials}.json", "-p", "claude-code")
             for _ in range(20)]
    assert [jail.communicate() for jail in jails] == [("{}{}", "")] * 20
