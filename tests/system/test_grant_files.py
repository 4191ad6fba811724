"""Files and directories that are granted to a running jail, and taken back."""

import functools
import os
import socket
import stat
from pathlib import Path

import pytest

from rig.laptop import UID, landlock_abi, run, wait_for
from rig.live import LiveJail
from rig.user import assert_refused, ok

SECRET = "sk-live-4eC39HqLyjWDarjtT1zdp7dc0123456789"
ENV = f"PORT=3000\nAPI_KEY={SECRET}\n"
AGENT = ("--profile", "agent")


def works(jail, line):
    return jail.run(line)[0] == 0


def output(jail, line):
    status, text = jail.run(line)
    assert status == 0, text
    return text


def assert_read_only(jail, directory):
    assert output(jail, f"cat {directory}/file") == "text\n"
    assert not works(jail, f"touch {directory}/new || echo x >>{directory}/file")


@pytest.fixture
def shared(user):
    """Makes a directory of the user's with a file in it, at a path outside the test's own area."""
    mounted = []

    def make(parent):
        run("mount", "-t", "tmpfs", "tmpfs", parent)
        mounted.append(parent)
        return user.write(Path(parent) / "place/deep/file", "text\n").parent

    yield make
    user.end_processes()
    for parent in mounted:
        run("umount", "--lazy", parent)


def test_a_directory_anywhere_can_be_read_then_written_then_taken_back(user, shared):
    places = [user.home / "src/lib", user.home / "work/a/b", user.home / ".cache/tool",
              user.outside / "data", shared("/opt"), shared("/media")]
    for place in places:
        user.write(place / "file", "text\n")
    jail = LiveJail(user)

    for place in places:
        visible = works(jail, f"ls {place}")
        assert visible == place.is_relative_to("/opt")
        ok(jail.grant("--read", place))
        assert_read_only(jail, place)
        ok(jail.grant("--write", place))
        output(jail, f"cd {place} && mkdir d && echo new >d/made && mv d/made . ; cd - && pwd -P")
        assert (place / "made").read_text() == "new\n"
        assert not works(jail, f"touch {place}/../beside") or not (place / "../beside").exists()
        ok(jail.revoke("--write", place))
        assert_read_only(jail, place)
        ok(jail.revoke("--read", place))
        assert works(jail, f"ls {place}") == visible

    output(jail, "touch in-project ~/own /tmp/own && agentjail why write . && ls /proc/1")
    assert not works(jail, "touch /new || touch /etc/new || chmod 777 /etc/hosts")
    assert (user.project / "in-project").exists()


def test_single_files_globs_and_the_users_links(user):
    one = user.write(user.home / "Pictures/shot.png", "image\n")
    user.write(user.outside / "logs/a.log", "a\n")
    user.write(user.outside / "logs/b.log", "b\n")
    user.write(user.outside / "logs/other", "other\n")
    user.write(user.outside / "real/file", "text\n")
    link = user.link(user.home / "link", user.outside / "real")
    jail = LiveJail(user)

    ok(jail.grant("--write", one, "--read", f"{user.outside}/logs/*.log", "--read", link))
    output(jail, f"echo edited >{one}")
    assert one.read_text() == "edited\n"
    assert output(jail, f"cat {user.outside}/logs/*") == "a\nb\n"
    assert not works(jail, "touch ~/Pictures/lost")
    assert_read_only(jail, link)

    ok(jail.revoke("--write", one, "--read", f"{user.outside}/logs/*.log", "--read", link))
    assert not works(jail, f"ls -d ~/Pictures || ls -d {link} || ls -d {user.outside}")


def test_a_redacted_file_can_be_shown_and_redacted_again(user):
    user.init_repository()
    env = user.write(user.project / ".env", ENV)
    jail = LiveJail(user, *AGENT)
    redacted = output(jail, "cat .env")
    assert SECRET not in redacted and "PORT=3000" in redacted

    for _ in range(2):
        ok(jail.grant("--read", ".env"))
        assert output(jail, "cat .env") == ENV
        assert not works(jail, "echo A=1 >>.env || rm .env")
        ok(jail.revoke("--read", ".env"))
        assert output(jail, "cat .env") == redacted

    ok(jail.grant("--write", ".env"))
    output(jail, "sed -i s/3000/4000/ .env")
    ok(jail.revoke("--write", ".env"))
    assert output(jail, "cat .env") == redacted.replace("3000", "4000")
    assert output(jail, "git status -s") == ""
    output(jail, "echo MORE=1 >>.env")
    wait_for(lambda: env.read_text() == ENV.replace("3000", "4000") + "MORE=1\n")


def test_a_directory_above_a_mask_cannot_be_renamed_until_the_revoke(user):
    user.write(user.outside / "tree/keys/key", SECRET)
    user.profile("keys", f"[filesystem]\n{user.outside}/tree/keys/key = hide\n")
    jail = LiveJail(user, "--profile", "keys")
    ok(jail.grant("--write", user.outside / "tree"))
    assert "busy" in jail.run(f"mv {user.outside}/tree/{{keys,moved}}")[1]
    ok(jail.grant("--write", user.outside / "tree/keys/key"))
    assert output(jail, f"cd {user.outside}/tree; mv keys moved && cat moved/key") == SECRET


@pytest.mark.parametrize("is_from_start", [False, True])
def test_a_revoked_tree_is_of_no_use_to_who_holds_it(user, is_from_start):
    user.write(user.project / ".env", ENV)
    user.write(user.home / "src/lib/file", "text\n")
    user.write(user.home / "src/lib/key", SECRET)
    flags = ("--read", user.home / "src")
    jail = LiveJail(user, *AGENT, "--hide", "../lib/key", *(flags if is_from_start else ()))
    if not is_from_start:
        ok(jail.grant(*flags))
    assert output(jail, "cd ~/src && exec 7<lib/file && cat lib/file") == "text\n"

    ok(jail.revoke(*flags))
    for line in ["cat lib/file", "grep . app/.env", "ls lib", "cat /dev/fd/7"]:
        assert not works(jail, line), line
    # On some kernels the mask's own notice can still be read.
    assert SECRET.strip() not in jail.run("cat lib/key")[1]
    assert not works(jail, "test -e app/.env")
    assert output(jail, "stat -c %d lib/key") != output(jail, "stat -c %d lib/file")
    assert output(jail, "cat <&7") == "text\n"
    output(jail, f"touch {user.project}/made")


def test_no_mask_is_off_for_a_moment(user):
    user.write(user.project / "api/.env", ENV)
    user.write(user.home / ".cargo/credentials", SECRET)
    reader = user.python("""
        import contextlib, os
        home, seen = os.environ["HOME"], set()
        names = [".cargo/credentials", "src/app/api/.env"]
        while not os.path.exists("/tmp/stop"):
            held = os.open(home, os.O_PATH)
            for name in names * 200:
                with contextlib.suppress(OSError), open(os.open(name, 0, dir_fd=held)) as file:
                    seen.add(file.read())
            os.close(held)
            os.close(os.open("/tmp/begun", os.O_CREAT | os.O_WRONLY))
        print(seen)
    """)
    jail = LiveJail(user, *AGENT)
    output(jail, f"{reader} >/tmp/seen &")
    wait_for(lambda: works(jail, "test -e /tmp/begun"))
    changes = [("--write", "~/.cargo"), ("--read", "~"), ("--read", "api"), ("--write", "..")]
    for order in (changes, changes[::-1]):
        for change in changes:
            ok(jail.grant(*change))
        for change in order:
            ok(jail.revoke(*change))
    seen = output(jail, "touch /tmp/stop; wait; cat /tmp/seen")
    assert "PORT=3000" in seen and SECRET not in seen


def test_a_revoke_tells_of_a_process_that_holds_a_file(user):
    data = user.write(user.outside / "data/file", "text\n").parent
    jail = LiveJail(user, "--read", data)
    assert jail.revoke("--read", data).stderr == ""
    ok(jail.grant("--read", data))
    output(jail, f"exec 7<{data}/file")
    result = jail.revoke("--read", data)
    assert result.returncode == 0 and f"still has {data} open" in result.stderr


def test_a_program_that_would_escape_its_command_rule_is_not_granted(user):
    tools = user.write(user.outside / "tools/deploy", Path("/bin/true").read_bytes(), 0o755).parent
    env = {"PATH": f"{user.env['PATH']}:{tools}"}
    assert user.jailed("deploy", "--set", "commands.deploy=deny", env=env).returncode == 126
    flags = ("--set", "commands.deploy=deny", "--set", "jail.derive-grants=off")
    assert user.jailed("deploy", "--read", tools, *flags, env=env).returncode == 126
    jail = LiveJail(user, *flags, env=env)
    assert_refused(jail.grant("--read", tools), "'deploy'", "--always")
    jail = LiveJail(user, env=env)
    ok(jail.grant("--read", tools))
    output(jail, "deploy")


def test_files_are_taken_back_if_the_rest_of_the_grant_fails(user):
    user.write(user.project / ".env", ENV)
    user.write(user.home / "src/lib/file", "text\n")
    jail = LiveJail(user, *AGENT)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = f"{taken.getsockname()[1]}:3000"
        assert jail.grant("--read", "..", "--read", ".env", "--publish", port).returncode == 125
    assert not works(jail, "cat ../lib/file")
    assert SECRET not in output(jail, f"cat .env {user.project}/.env && touch made")


def test_the_oldest_landlock_takes_grants_too(user, monkeypatch):
    """strace makes the kernel seem older. It traces only the supervisor, which asks first."""
    data = user.write(user.outside / "data/file", "text\n").parent
    older = ("strace", "-o", "/dev/null", "-e", "inject=landlock_create_ruleset:retval=1:when=1")
    with monkeypatch.context() as patch:
        patch.setattr(user, "start", functools.partial(user.start, *older))
        jail = LiveJail(user)
    ok(jail.grant("--read", data))
    assert_read_only(jail, data)
    ok(jail.grant("--write", data))
    output(jail, f"touch {data}/new")
    assert user.audit("start")[0]["landlock_abi"] == 1


def test_a_whole_root_and_a_kept_home(user):
    user.init_repository()
    data = user.write(user.outside / "data/file", "text\n").parent
    jail = LiveJail(user, *AGENT, "--set", "jail.home=persistent")
    output(jail, "echo own >~/own")
    ok(jail.grant("--read", "/"))
    assert_read_only(jail, data)
    ok(jail.revoke("--read", "/"))
    assert not works(jail, f"ls {data}")

    ok(jail.grant("--write", data))
    output(jail, f"touch {data}/new && grep own ~/own && git commit -q --allow-empty -m more")
    assert "agentjail" in jail.run("git push")[1]
    assert not works(jail, "touch /.agentjail-programs/new")


def test_a_grant_is_taken_back_wherever_the_jail_has_moved_it(user):
    tool = user.write(user.home / ".cache/tool/file", "text\n").parent
    for flags in [(), ("--write", tool)]:
        jail = LiveJail(user, *flags)
        ok(jail.grant("--write", tool))
        output(jail, "mv ~/.cache ~/.kept && cd ~/.kept/tool && echo new >made")
        ok(jail.revoke("--write", tool))
        assert not works(jail, "cat ~/.kept/tool/file || cat file || touch later || chmod 0 file")
        jail.finish()


def test_the_jails_own_link_does_not_lead_a_grant_elsewhere(user):
    tool = user.write(user.home / ".cache/tool/file", "text\n").parent
    jail = LiveJail(user)
    output(jail, f"ln -s {user.project} ~/.cache")
    ok(jail.grant("--read", tool))
    assert_read_only(jail, tool)
    assert not list(user.project.iterdir())


def test_a_link_made_under_a_live_grant_is_never_trusted(user):
    user.write(user.outside / "private/file", SECRET)
    data = user.mkdir(user.outside / "data")
    jail = LiveJail(user)
    ok(jail.grant("--write", data))
    output(jail, f"ln -s ../private {data}/link")
    ok(jail.revoke("--write", data))
    assert_refused(jail.grant("--read", data / "link"), "a link that a jail could have made")
    assert_refused(user.jailed("true", "--read", data / "link"), "a link that a jail could have")


def test_a_socket_and_a_device(user):
    path = user.outside / "server/socket"
    user.write(path.parent / "file", "text\n")
    device = Path(f"/dev/agentjail-test-{UID}")
    connect = user.python(f"import socket; socket.socket(socket.AF_UNIX).connect('{path}')")
    os.mknod(device, stat.S_IFCHR, os.stat("/dev/null").st_rdev)
    try:
        os.chown(device, UID, UID)
        device.chmod(0o600)
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(str(path))
            os.chown(path, UID, UID)
            server.listen()
            jail = LiveJail(user)

            assert_refused(jail.grant("--read", path), "grant it with --write")
            for is_visible in [False, True]:
                assert works(jail, connect) == (is_visible and landlock_abi() < 9)
                ok(jail.grant("--write", path))
                output(jail, connect)
                ok(jail.revoke("--write", path))
                ok(jail.grant("--read", path.parent))

        ok(jail.grant("--read", device))
        assert works(jail, f"cat {device}") and not works(jail, f"echo >{device}")
        assert_refused(jail.grant("--write", path.parent), device, "--always")
        ok(jail.grant("--write", device))
        output(jail, f"echo >{device}")
        ok(jail.grant("--write", path.parent))
        output(jail, f"echo >{device}")
        assert_refused(jail.revoke("--write", device), device)
        ok(jail.revoke("--read", device))
        assert not works(jail, f"ls {device} || ls /.agentjail-special/*/")
    finally:
        device.unlink()


def test_a_named_pipe_under_a_read_grant_cannot_be_written(user):
    pipe = user.outside / "pipe"
    ok(user.free(f"mkfifo {pipe}"))
    jail = LiveJail(user)
    ok(jail.grant("--read", user.outside, "--write", user.mkdir(user.home / "work")))
    assert not works(jail, f"true 3<>{pipe}")
    ok(user.free(f"true 3<>{pipe}"))


def test_what_a_start_would_refuse_leaves_the_jail_unchanged(user):
    user.write(user.outside / "hidden/file", "text\n")
    user.write(user.outside / "plain", "text\n")
    jail = LiveJail(user, "--hide", user.outside / "hidden")
    before = output(jail, "cat /proc/self/mountinfo")

    for flags, *words in [
        (("--read", user.outside / "missing"), "does not exist"),
        (("--read", user.outside / "hidden/file"), "cannot be granted", "--hide"),
        (("--read", user.home / ".local/state/agentjail"), "agentjail's own directory"),
        (("--write", user.home), "your whole home"),
        (("--write", "/proc/sys"), "of its own"),
        (("--read", "."), "working directory", "--always"),
    ]:
        assert_refused(jail.grant("--read", user.outside / "plain", *flags), *words)
    assert output(jail, "cat /proc/self/mountinfo") == before


@pytest.mark.skipif(landlock_abi() < 6, reason="a jail without namespaces needs Landlock ABI 6")
def test_without_namespaces_files_are_fixed(user):
    jail = LiveJail(user, "--set", "jail.namespaces=off")
    assert_refused(jail.grant("--read", user.outside), "without namespaces", "--always")


def test_a_grant_inside_a_review_shows_the_overlay(user):
    user.init_repository()
    user.write(user.project / "docs/file", "old\n")
    jail = LiveJail(user, "--review")
    output(jail, "echo text >docs/file")
    ok(jail.grant("--read", "docs", "--read", user.home / "src"))
    assert_read_only(jail, user.project / "docs")
    ok(jail.revoke("--read", "docs", "--read", user.home / "src"))
    output(jail, f"echo new >{user.project}/docs/file")
    assert (user.project / "docs/file").read_text() == "old\n"


def test_grants_and_revokes_leave_nothing_behind(user):
    user.write(user.project / ".env", ENV)
    user.write(user.home / ".cargo/credentials", SECRET)
    jail = LiveJail(user, *AGENT)

    def cycle(name):
        flags = ["--read", user.mkdir(user.home / name / "a"), "--read", ".env", "--write",
                 user.mkdir(user.outside / name / "a"), "--write", user.home / ".cargo"]
        ok(jail.grant(*flags))
        ok(jail.revoke(*flags))
        return output(jail, "wc -l </proc/self/mountinfo; find ~ /srv /mnt /.agentjail-* 2>&-; :")

    assert cycle("first") == cycle("second") == cycle("third")


def test_a_closed_directory_in_the_project_holds_up_no_revoke(user):
    user.init_repository()
    data = user.write(user.outside / "data/file", "text\n").parent
    jail = LiveJail(user, "--read", data)
    output(jail, "mkdir -m 0 .git/modules")
    ok(jail.revoke("--read", data))
    assert not works(jail, f"cat {data}/file")


def test_what_the_user_has_removed_or_replaced_can_be_revoked(user):
    lib = user.mkdir(user.home / "src/lib")
    files = [user.write(place / "notes", "old\n") for place in (user.outside, user.home / ".cache")]
    flags = ("--write", lib, "--read", files[0], "--read", files[1])
    jail = LiveJail(user)
    ok(jail.grant(*flags))
    lib.rmdir()
    ok(user.free(f"sed -i s/old/new/ {files[0]} {files[1]}"))
    ok(jail.revoke(*flags))
    assert not works(jail, f"ls -d {lib} || cat {files[0]} || cat {files[1]}")
    ok(jail.grant(*flags[2:]))
    assert output(jail, f"cat {files[0]} {files[1]}") == "new\nnew\n"


@pytest.mark.parametrize("parent", ["Documents", ".cache"])
def test_a_saved_file_holds_up_no_grant_around_it(user, parent):
    notes = user.write(user.home / parent / "notes", "old\n")
    jail = LiveJail(user)
    ok(jail.grant("--write", notes))
    ok(user.free(f"sed -i s/old/new/ {notes}"))
    ok(jail.grant("--read", user.write(notes.parent / "other")))
    ok(jail.grant("--read", notes.parent))
    assert output(jail, f"cat {notes}") == "new\n"
    ok(user.free(f"sed -i s/new/newer/ {notes}"))
    ok(jail.revoke("--read", notes.parent))
    assert output(jail, f"cat {notes}") == "newer\n"
