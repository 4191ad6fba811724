"""The user's git commands outside the jail neither end nor disturb a run."""

import contextlib
import signal
import subprocess

import pytest

from rig.laptop import wait_for
from rig.terminal import Terminal
from rig.user import ok
from rig.waiting import await_file_watch

SUBMODULES = "git -c protocol.file.allow=always submodule -q"
STATUS_LOOP = """
    trap 'echo continued >&2' CONT
    echo ready; read
    until test -e stop; do git status -s >/dev/null || echo failed >&2; done
"""


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


def start(user, script, *flags, **options):
    jail = user.start_jailed(script, *flags, stdin=subprocess.PIPE, **options)
    assert jail.stdout.readline() == "ready\n"
    await_file_watch(jail)
    return jail


def masked_again(user):
    return sum(line["reason"] == "was masked again" for line in user.audit("protect"))


def in_the_gap(user, jail, outside):
    """Runs a command outside, and the jail's next step, before agentjail can react."""
    jail.send_signal(signal.SIGSTOP)
    ok(user.free(outside))
    print(file=jail.stdin, flush=True)
    assert jail.stdout.readline() == "got\n"
    jail.send_signal(signal.SIGCONT)


def test_everyday_commands_outside_leave_a_busy_jail_alone(user):
    ok(user.free(f"""
        set -e; git init -q --bare ../remote.git; git remote add origin ../remote.git
        git clone -q . ../library; {SUBMODULES} add ../library; git commit -qm library
    """))
    jail = start(user, STATUS_LOOP)
    print(file=jail.stdin, flush=True)
    ok(user.free(f"""
        set -e
        for i in {{1..12}}; do
            git branch b$i; git push -qu origin b$i; git branch -qd b$i
            git remote add r$i https://a.test/r; git remote rename r$i s$i; git remote remove s$i
            git config user.name $i; git -C library config user.name $i
        done
        git gc -q; git pack-refs --all; git worktree add -q ../other; git worktree remove ../other
        {SUBMODULES} sync; {SUBMODULES} update --init
        touch stop
    """))
    assert (jail.communicate()[1], jail.returncode) == ("", 0)
    assert masked_again(user) > 0


def test_a_reader_of_the_replaced_config_is_not_ended(user):
    jail = start(user, """
        echo ready; read; exec 3<.git/config; echo got; read; test -L .git/config
    """)
    in_the_gap(user, jail, "git config user.name Other")
    wait_for(lambda: masked_again(user))
    assert (jail.communicate("\n"), jail.returncode) == (("", ""), 0)


@pytest.mark.parametrize("grab", ["exec 3>>.git/config", "ln .git/config hard"])
def test_a_jail_that_could_go_on_writing_the_replaced_config_is_ended(user, grab):
    jail = start(user, f"echo ready; read; {grab}; echo got; read; touch went-on")
    in_the_gap(user, jail, "git config user.name Other")
    assert jail.wait() == 125 and "got hold of it" in jail.stderr.read()
    assert not (user.project / "went-on").exists()


@pytest.mark.parametrize("way", ["echo evil >>/dev/fd/3", "ln -L /dev/fd/3 hard; echo evil >>hard"])
def test_a_reader_of_the_replaced_config_cannot_become_a_writer(user, way):
    jail = start(user, f"echo ready; read; exec 3<.git/config; echo got; read; {way}")
    in_the_gap(user, jail, "git config user.name Other")
    wait_for(lambda: masked_again(user))
    assert "got hold of it" in jail.communicate("\n")[1] and jail.returncode == 125
    assert "evil" not in (user.project / ".git/config").read_text()

    ok(user.free(f"rm -f hard; exec 3<.git/config; {way}"))
    assert "evil" in (user.project / ".git/config").read_text()


def test_a_writer_outside_does_not_count_against_a_reader_inside(user):
    user.write(user.project / "file")
    jail = start(user, "echo ready; read; exec 3<file; echo got; read; ! echo x 2>&- >file",
                 "--set", "filesystem.file=protect")
    with user.write(user.project / "new").open("a"):
        in_the_gap(user, jail, "mv new file")
        wait_for(lambda: masked_again(user))
    assert (jail.communicate("\n"), jail.returncode) == (("", ""), 0)


@pytest.mark.parametrize("verdict", ["hide", "protect"])
def test_a_checkout_may_remove_a_masked_path_or_change_its_type(user, verdict):
    ok(user.free("""
        set -e; git branch none; mkdir -p a/dir; echo secret | tee a/file >a/dir/in
        git add -A; git commit -qm one; git switch -qc swapped; git rm -qr a; mkdir -p a/file
        echo secret | tee a/dir >a/file/in; git add -A; git commit -qm two; git switch -q main
    """))
    jail = start(user, "echo ready; read; grep -rc secret a | grep -c :1; touch a/dir a/file",
                 "--set", f"filesystem.a/file={verdict}", "--set", f"filesystem.a/dir={verdict}")
    ok(user.free("git switch -q none; git switch -q swapped"))
    wait_for(lambda: masked_again(user) == 2)
    out, err = jail.communicate("\n")
    assert (out, err.count("Read-only")) == ("0\n" if verdict == "hide" else "2\n", 2)


def test_no_shell_sees_its_job_stop_while_a_hidden_file_is_masked_again(user):
    user.write(user.project / "key")
    with contextlib.closing(Terminal(user)) as terminal:
        terminal.enter("agentjail --hide key -- bash --norc -i")
        terminal.enter("sh -c 'echo re$((1))ady; until test -e stop; do :; done'; echo status=$?")
        terminal.expect("re1ady")
        ok(user.free("for i in {1..150}; do echo $i >new; mv new key; sleep 0.005; done; >stop"))
        assert "Stopped" not in terminal.expect(r"status=\d+")
    assert masked_again(user) > 0


def test_a_run_starts_while_the_config_is_being_replaced(user):
    changer = user.start("bash", "-c", "until test -e stop; do git config a.b $RANDOM; done")
    for _ in range(25):
        ok(user.jailed("git status -s"))
    user.write(user.project / "stop")
    changer.communicate()
