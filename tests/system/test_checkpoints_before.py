"""The checkpoint before a command that destroys."""

import subprocess

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.user import assert_refused, ok
from test_checkpoints import ON, checkpoints

LISTENER = ("--set", "commands.* --unheard-of=deny")


def taken_before(user):
    """Oldest first."""
    return [each for each in reversed(checkpoints(user)) if each["reason"].startswith("before ")]


def commands(user):
    return [each["reason"].removeprefix("before ") for each in taken_before(user)]


@pytest.fixture(autouse=True)
def project(user):
    user.init_repository()
    user.write(user.project / "dir/file", "committed\n")
    ok(user.free("git add -A && git commit -qm files && git branch other"))


@pytest.mark.parametrize("command, entry", [
    ("rm -rf dir", "rm -r"), ("/bin/rm -fR ./dir/", "rm -R"), ("rm dir -vr", "rm -r"),
    ("rm --recurs $PWD/dir", "rm --recursive"), ("cd /tmp; rm -r -- $OLDPWD/dir", "rm -r"),
    ("ln -s $PWD /tmp/link; rm -r /tmp/link/dir", "rm -r"), ("rm -rf ../app/*", "rm -r"),
    ("rm -rf .. 2>/dev/null; :", "rm -r"), ("rm -f $(seq 40000) dir -r", "rm"),
    ("find -name file -delete", "find -delete"), ("git -C dir reset --hard", "git reset"),
    ("git checkout .", "git checkout"), ("git -c alias.r=restore r dir", "git restore"),
    ("git clean -fdx", "git clean"), ("git branch -D other", "git branch -D"),
])
def test_one_is_taken(user, command, entry):
    ok(user.jailed(f"echo work >dir/file; {command}", *ON))
    assert commands(user) == [entry]


def test_none_is_taken_where_the_project_is_not_at_risk(user):
    ok(user.jailed("""
        set -e; echo work >dir/file; touch a; mkdir /tmp/x; ln -s $PWD/dir /tmp/link
        rm -f a; rm -rf missing /tmp/x /tmp/link; find . -name x; git status; git branch new
        git commit -qam reset; git stash list
    """, *ON, "-p", "git"))
    assert commands(user) == []


@pytest.mark.parametrize("flags", [(), LISTENER, ("--set", "jail.namespaces=off")])
@pytest.mark.parametrize("command", ["rm -rf dir", "git reset -q --hard"])
def test_undo_has_the_work_that_the_run_itself_destroyed(user, command, flags):
    ok(user.jailed(f"echo an hour of work >dir/file; {command}", *ON, *flags))
    [checkpoint] = taken_before(user)
    ok(user.agentjail("undo", "--to", checkpoint["id"]))
    assert (user.project / "dir/file").read_text() == "an hour of work\n"


def test_it_is_taken_after_the_answer_and_only_after_a_yes(user):
    jail = user.start_jailed("git clean -f; git reset --hard", *ON, "--set", "jail.ask=wait",
                             "--set", "commands.git clean=deny", "--set", "commands.git reset=ask")
    [asked] = wait_for(user.pending)
    user.write(user.project / "dir/file", "written meanwhile\n")
    ok(user.agentjail("approve", asked["id"]))
    assert jail.wait(TIMEOUT) == 0 and commands(user) == ["git reset"]
    ok(user.agentjail("undo", "--to", taken_before(user)[0]["id"]))
    assert (user.project / "dir/file").read_text() == "written meanwhile\n"


def test_commands_may_be_killed_while_they_wait_for_it(user):
    jail = user.start_jailed("""
        for i in $(seq 50); do echo $i >dir/file; git reset -q & sleep 0.00$((i % 5)); kill $!; done
        git checkout . ; cat dir/file
    """, *ON, stderr=subprocess.DEVNULL)
    assert jail.communicate(timeout=TIMEOUT)[0] in ("committed\n", "50\n") and jail.returncode == 0


def test_a_plain_rm_asks_the_supervisor_only_once(user):
    trace = user.outside / "trace"
    ok(user.run("strace", "-o", trace, "-e", "trace=accept4", "agentjail", *ON, "--", "sh", "-ec",
                "echo work >dir/file; for i in 1 2 3 4 5; do rm -f $i; done; rm -f dir -r"))
    assert trace.read_text().count("AF_UNIX") == 2 and commands(user) == ["rm -r"]


def test_a_program_that_looks_for_its_own_file_always_finds_it(user):
    tool = user.outside / "bin/tool"
    user.mkdir(tool.parent)
    ok(user.run("cc", "-o", tool, "-xc", "-", input="""
        #include <unistd.h>
        int main(void) { char path[999]; write(1, path, readlink("/proc/self/exe", path, 999)); }
    """))
    flags = ("--read", tool.parent, "--set", "jail.checkpoints-before=tool --purge")
    said = user.jailed("tool; tool; touch new; tool --purge", *ON, *flags,
                       env={"PATH": f"{tool.parent}:{user.env['PATH']}"})
    assert ok(said) == str(tool) * 3 and commands(user) == ["tool --purge"]


def test_the_list_is_a_setting(user):
    ok(user.jailed("echo work >dir/file; truncate -s0 dir/file; rm -r dir", *ON, "--set",
                   "jail.checkpoints-before=truncate FILES"))
    assert commands(user) == ["truncate"]
    assert_refused(user.jailed("true", "--set", "jail.checkpoints-before=git reset, /bin/rm"),
                   "/bin/rm", "no directory")


def test_operands_that_are_slow_to_look_up_count_as_the_whole_project(user):
    ok(user.jailed("""
        echo new >dir/file; cd /tmp; far=$(printf './%.0s' {1..2000})
        for i in {1..38}; do ln -s $far$((i + 1)) $i; done
        rm -rf $(printf '1/x %.0s' {1..200})
    """, *ON))
    assert commands(user) == ["rm -r"]
