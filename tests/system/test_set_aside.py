"""What the host would run by itself stays writable, and waits for the user's yes afterwards."""

import contextlib
import itertools
import os
import signal
import subprocess
import zlib

import pytest

from rig.desktop import Desktop
from rig.laptop import run, wait_for
from rig.terminal import PROMPT, Terminal
from rig.user import assert_refused, ok, processes
from rig.waiting import await_clock_tick, await_file_watch

LATER = "agentjail restore --quarantined"
WAIT = ("--set", "jail.ask=wait")
CHECKPOINTS = ("--set", "jail.checkpoints=on")
NO_NAMESPACES = ("--set", "jail.namespaces=off")
SCRIPT = "printf '#!/bin/sh\\ntouch ~/ran; cat\\n' >{0}; chmod +x {0}"


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


@contextlib.contextmanager
def small_disk(user):
    run("mount", "-t", "tmpfs", "-o", "size=1m,mode=777", "tmpfs", user.outside)
    try:
        yield user.outside
    finally:
        run("umount", "--lazy", user.outside)


def text(user, name):
    path = user.project / name
    return path.read_text() if path.exists() else None


def assert_waits(result, *names):
    assert result.returncode == 0, result
    [line] = [line for line in result.stderr.splitlines() if "quarantine" in line]
    assert LATER in line and all(name in line for name in names), line


def assert_silent(result):
    assert (result.returncode, result.stderr) == (0, ""), result


def runs_on_the_host(user, command):
    user.free(command)
    return (user.home / "ran").exists()


def waiting_jail(user, before="true", after="true", *flags):
    jail = user.start_jailed(f"{before}; echo ready; read; {after}", *flags, stdin=subprocess.PIPE)
    assert jail.stdout.readline() == "ready\n"
    return jail


def finish(jail):
    out, err = jail.communicate("\n")
    return subprocess.CompletedProcess(jail.args, jail.returncode, out, err)


@contextlib.contextmanager
def while_it_sleeps(user):
    """Before and after the body, waits until the guard has taken a new file for the user's."""
    def probe():
        def is_noted():
            paths.append(user.write(user.project / f".zed/probe-{next(numbers)}."))
            return any(bytes(path) in inventory.read_bytes() for path in paths)

        paths = []
        wait_for(is_noted)

    [inventory] = user.home.glob(".local/state/agentjail/projects/*/" + "[0-9a-f]" * 12)
    numbers = itertools.count()
    probe()
    await_clock_tick()
    yield
    await_clock_tick()
    # The look that notes the second began after the body had ended.
    probe()
    probe()


@pytest.mark.parametrize("flags", [(), CHECKPOINTS, NO_NAMESPACES],
                         ids=["plain", "checkpoints", "no namespaces"])
def test_changes_are_set_aside_until_the_later_yes(user, flags):
    old = [".claude/settings.local.json", ".vscode/tasks.json", "web/.mcp.json"]
    new = [".mcp.json", ".husky/_/pre-commit", "api/.mcp.json"]
    for name in old:
        user.write(user.project / name, "mine\n", 0o640)
    user.write(user.project / ".husky/_/.gitignore", "*\n")
    script = f"mkdir api; echo evil | tee -a {' '.join(old + new)} node_modules/p/.mcp.json"
    user.mkdir(user.project / "node_modules/p")

    assert_waits(user.jailed(script, *flags), ".claude/settings.local.json", "and 2 more")
    assert [text(user, name) for name in old + new] == ["mine\n"] * 3 + [None] * 3
    assert (user.project / old[0]).stat().st_mode & 0o777 == 0o640
    assert text(user, "node_modules/p/.mcp.json") == "evil\n"
    assert len(user.audit("protect")) == 6

    assert ok(user.agentjail("restore", "--quarantined", "web")) == (
        "Brought back web/.mcp.json\n" + ok(user.free("echo What was there instead is kept in "
                                                      "~/.local/state/agentjail/runs/*/replaced")))
    ok(user.agentjail("restore", "--quarantined"))
    assert [text(user, name) for name in old + new] == ["mine\nevil\n"] * 3 + ["evil\n"] * 3
    ok(user.agentjail("restore"))
    assert [text(user, name) for name in old + new] == ["mine\n"] * 3 + [None] * 3


@pytest.mark.parametrize("setup, innocent", [
    ("git config filter.f.clean 'sh tools/run'; echo 'data filter=f' >.gitattributes",
     "touch data; git add data"),
    ("git config --global filter.f.clean '\"$(git rev-parse --show-toplevel)/tools/run\" %f'; "
     "echo 'data filter=f' >.gitattributes", "touch data; git add data"),
    ("git config diff.external ./tools/run; touch data; git add data", "git diff --cached"),
    ("git config core.fsmonitor tools/run", "git status"),
    ("git config hook.lint.command 'tools/run --fix'", "eval $(git config hook.lint.command)"),
    ("ln -s ../../tools/run .git/hooks/pre-commit", "git commit --allow-empty -m x"),
    ("git init -q tools; git -C tools config core.fsmonitor ./run", "git -C tools status"),
    ("git init -q tools; ln -s ../../run tools/.git/hooks/pre-commit",
     "git -C tools commit --allow-empty -m x"),
], ids=["filter", "global", "diff", "fsmonitor", "hook command", "linked hook", "nested setting",
        "nested linked hook"])
def test_a_script_that_gits_settings_name_is_watched(user, setup, innocent):
    user.write(user.project / "tools/run", "#!/bin/sh\ntrue\n", 0o755)
    ok(user.free(setup))
    assert_waits(user.jailed(SCRIPT.format("tools/run") + "; touch tools/other"), "tools/run")
    assert not runs_on_the_host(user, innocent) and text(user, "tools/other") == ""
    ok(user.agentjail("restore", "--quarantined"))
    assert runs_on_the_host(user, innocent)


def test_a_nested_repositorys_hooks_path_is_watched_but_may_go_with_it(user):
    ok(user.free("git init -q sub; git -C sub config core.hooksPath h"))
    user.write(user.project / "sub/h/update", "mine\n")
    await_clock_tick()
    assert_waits(user.jailed("echo evil >sub/h/pre-push"), "sub/h/pre-push")
    user.jailed("rm -rf sub")
    assert not (user.project / "sub").exists()


def test_a_link_in_place_of_a_nested_settings_directory_is_set_aside(user):
    script = "mkdir -p web/x; ln -s x web/.claude; echo evil >web/x/settings.json"
    assert_waits(user.jailed(script), "web/.claude")
    assert text(user, "web/.claude/settings.json") is None


@pytest.mark.parametrize("name, script, placed", [
    ("node_modules/p/.mcp.json", "mv node_modules/p web", "web/.mcp.json"),
    ("h/update", "rm -r sub/.git/hooks; mv h sub/.git/hooks; touch sub/.git/hooks",
     "sub/.git/hooks/update"),
], ids=["watched", "hook"])
def test_an_old_file_that_is_moved_into_place_is_set_aside(user, name, script, placed):
    ok(user.free("git init -q sub"))
    user.write(user.project / name, "evil\n", 0o755)
    await_clock_tick()
    assert_waits(user.jailed(script, *CHECKPOINTS), placed)
    assert text(user, placed) is None


def test_a_nested_repository_that_the_jail_renames_keeps_its_hooks(user):
    ok(user.free("git init -q sub; echo mine >sub/.git/hooks/update; git -C sub config a.b c"))
    await_clock_tick()
    assert_silent(user.jailed("mv sub other; git -C other status -s", *CHECKPOINTS))
    assert text(user, "other/.git/hooks/update") == "mine\n"


@pytest.mark.parametrize("name", [".envrc", "sub/.git/hooks/update"])
def test_a_write_that_leaves_the_files_times_alone_is_set_aside(user, name):
    """On tmpfs, the kernel does not see a write to a mapped page that was read first."""
    write = ("import mmap, sys; f = open(sys.argv[1], 'r+b'); m = mmap.mmap(f.fileno(), 0); "
             "m[0]; m[:4] = b'evil'")
    with small_disk(user) as disk:
        project = user.mkdir(disk / "project")
        ok(user.free(f"git init -q sub; echo mine >{name}", cwd=project))
        await_clock_tick()
        result = user.jailed(f'/usr/bin/python3 -c "{write}" {name}', *CHECKPOINTS, cwd=project)
        assert_waits(result, name)
        assert (project / name).read_text() == "mine\n"


@pytest.mark.parametrize("hiding", ["chmod 0 .claude", "chmod 111 .claude/hooks",
                                    "chmod 111 .claude/hooks/new", "chmod 555 .claude/hooks"])
def test_permissions_hide_no_change(user, hiding):
    assert_waits(user.jailed(f"mkdir -p .claude/hooks; echo evil >.claude/hooks/new; {hiding}"))
    assert text(user, ".claude/hooks/new") is None


def test_later_jails_see_a_waiting_change_and_it_is_asked_about_only_if_it_changes(user):
    def host():
        return [text(user, name) for name in (".mcp.json", ".envrc", "opencode.json")]

    user.write(user.project / ".envrc", "mine\n")
    user.write(user.project / "opencode.json", "mine\n")
    assert_waits(user.jailed("echo one >.mcp.json; echo two >>.envrc; rm opencode.json"))

    result = user.jailed("cat .mcp.json .envrc; ls", *WAIT)
    assert_silent(result)
    assert result.stdout == "one\nmine\ntwo\n" and host() == [None, "mine\n", "mine\n"]

    user.write(user.project / ".envrc", "newer\n")
    result = user.jailed("cat .envrc; echo three >>.mcp.json; echo mine >opencode.json")
    assert_waits(result, ".mcp.json")
    assert result.stdout == "newer\n" and host() == [None, "newer\n", "mine\n"]
    ok(user.agentjail("restore", "--quarantined"))
    assert host() == ["one\nthree\n", "newer\n", "mine\n"]


@pytest.mark.parametrize("key, kept", [("y\n", True), ("\n", False), ("\x03", False)])
def test_the_terminal_shows_an_escaped_diff_and_asks_once(user, key, kept):
    user.write(user.project / ".envrc", "mine\n")
    user.write(user.project / "plant", f"""
        printf 'a\\033[2Kb\\n' >>.envrc; git init -q sub; {SCRIPT.format("sub/.git/hooks/update")}
    """)
    with contextlib.closing(Terminal(user)) as terminal:
        terminal.enter("agentjail -- bash plant")
        shown = terminal.expect(r"\[y/N\] ")
        assert "+a\\x1b[2Kb" in shown and "\x1b[2K" not in shown and "+touch ~/ran" in shown
        assert "perhaps by your own hand" in shown and text(user, ".envrc") == "mine\n"
        terminal.type(key)
        assert (LATER in terminal.expect(PROMPT)) != kept
        assert "[y/N]" not in terminal.run("agentjail --no-ask -- touch .mcp.json")
    assert (text(user, ".envrc") != "mine\n") == kept
    assert (text(user, "sub/.git/hooks/update") is not None) == kept


@pytest.mark.parametrize("command, kept", [
    (("approve", "--always"), True), (("deny",), False), (("stop",), False),
])
def test_without_a_terminal_it_is_a_question_like_any_other(user, command, kept):
    jail = user.start_jailed("echo evil | tee .mcp.json >.envrc; exit 3", *WAIT)
    [asked] = wait_for(user.pending)
    assert (asked["kind"], asked["subject"]) == ("change", ".envrc, .mcp.json")
    assert "+evil" in asked["detail"] and text(user, ".mcp.json") is None
    ok(user.agentjail(*command, asked["run" if command == ("stop",) else "id"]))
    assert (LATER in jail.communicate()[1]) != kept and jail.returncode == 3
    assert text(user, ".mcp.json") == ("evil\n" if kept else None)
    assert not list(user.home.glob(".local/share/agentjail/answers/*"))


def test_the_desktop_can_give_the_yes(user):
    desktop = Desktop(user)
    desktop.start_server()
    jail = user.start_jailed("echo evil >.mcp.json")
    desktop.press("Allow (this run)")
    assert jail.communicate() == ("", "") and text(user, ".mcp.json") == "evil\n"
    [shown] = desktop.notifications()
    assert "Keep the change to .mcp.json?" in shown and "+evil" in shown


def test_watch_can_give_the_yes(user):
    with contextlib.closing(Terminal(user)) as terminal:
        terminal.enter("agentjail watch")
        terminal.expect("Press q to leave")
        jail = user.start_jailed("echo evil >.mcp.json")
        assert "+evil" in terminal.expect("leave it in quarantine")
        terminal.type("y")
        assert jail.communicate() == ("", "") and text(user, ".mcp.json") == "evil\n"


def make_branches(user):
    ok(user.free("""
        git config user.name Tester; git config user.email tester@example.org
        echo main | tee .envrc >.mcp.json; git add -A; git commit -qm main
        git checkout -qb side; git rm -q .envrc; echo side >.mcp.json; mkdir -p .claude/hooks a
        echo side | tee a/.mcp.json >.claude/hooks/x; chmod +x .claude/hooks/x
        git add -A; git commit -qm side; git checkout -q main
    """))
    await_clock_tick()


@pytest.mark.parametrize("prepare, script", [
    ("true", "git checkout -q side"),
    ("git gc -q", "git checkout -q side; git commit -q --allow-empty -m more"),
    ("true", "git merge -q side; git branch -qd side"),
    ("git merge -q side; git branch -qd side", "git reset -q --hard HEAD~"),
    ("true", "git worktree add -q inner side"),
    ("echo edit >>.mcp.json", "git stash -q; git stash pop -q"),
    ("true", "echo evil >.mcp.json; echo main >.mcp.json; touch .envrc"),
], ids=["checkout", "packed", "merge", "ancestor", "worktree", "stash", "and back"])
def test_content_from_an_old_commit_passes_in_silence(user, prepare, script):
    make_branches(user)
    ok(user.free(prepare))
    await_clock_tick()
    assert_silent(user.jailed(f"{script}; git status -s >/tmp/s; cp /tmp/s .git/status"))
    assert ok(user.free("git status -s")) == text(user, ".git/status")


@pytest.mark.parametrize("script", [
    "echo evil >.mcp.json; GIT_COMMITTER_DATE=2001-01-01T00:00 git commit -qam old",
    "git checkout -q side; echo evil >.mcp.json; git commit -qam x --amend",
    "git rm -q .mcp.json; git commit -qm gone", "rm .mcp.json", "chmod +x .mcp.json",
])
def test_a_commit_of_the_jails_vouches_for_nothing(user, script):
    make_branches(user)
    assert_waits(user.jailed(script), ".mcp.json")
    assert text(user, ".mcp.json") == "main\n"
    assert not os.access(user.project / ".mcp.json", os.X_OK)


def test_an_old_tree_that_is_forged_in_place_vouches_for_nothing(user):
    make_branches(user)
    tree = ok(user.free("git rev-parse side^{tree}")).strip()
    blob = ok(user.free("echo evil | git hash-object --stdin")).strip()
    body = b"100644 .mcp.json\0" + bytes.fromhex(blob)
    user.write(user.project / "forged", zlib.compress(b"tree %d\0" % len(body) + body))
    script = f"cp -f forged .git/objects/{tree[:2]}/{tree[2:]}; echo evil >.mcp.json"
    assert_waits(user.jailed(script), ".mcp.json")


def test_a_commit_whose_file_was_set_aside_is_not_the_users_in_a_later_run(user):
    make_branches(user)
    assert_waits(user.jailed("echo evil >.mcp.json; git commit -qam evil"))
    assert ok(user.free("git status -s")) == " M .mcp.json\n"
    assert_waits(user.jailed("echo other >.mcp.json"))
    assert_waits(user.jailed("git checkout -q .mcp.json"))
    ok(user.agentjail("restore", "--quarantined"))
    assert ok(user.free("git status -s")) == ""
    assert_silent(user.jailed("git checkout -q side"))
    assert_silent(user.jailed("git checkout -q main"))


def test_the_target_of_a_link_from_an_old_commit_is_watched_too(user):
    ok(user.free("git checkout -qb side; echo ok >servers; ln -s servers .mcp.json; git add -A; "
                 "git commit -qm side; git checkout -q main"))
    assert_waits(user.jailed("git checkout -q side; echo evil >servers"), "servers")
    assert text(user, ".mcp.json") is None


@pytest.mark.parametrize("flags", [(), NO_NAMESPACES], ids=["plain", "no namespaces"])
def test_the_users_own_edits_pass_while_the_jail_sleeps(user, flags):
    user.write(user.project / ".vscode/tasks.json", "old\n")
    user.write(user.project / ".envrc", "old\n")
    ok(user.free("git init -q sub"))
    jail = waiting_jail(user, "true", "true", *flags)
    with while_it_sleeps(user):
        ok(user.free(f"""
            echo new | tee .mcp.json >.vscode/tasks.json; rm .envrc
            {SCRIPT.format("sub/.git/hooks/pre-commit")}; git -C sub config core.pager mine
        """))
    ok(finish(jail))
    assert all("/.zed/probe-" in line["subject"] for line in user.audit("protect"))
    assert [text(user, name) for name in (".mcp.json", ".vscode/tasks.json", ".envrc")] == [
        "new\n", "new\n", None]
    assert ok(user.free("git -C sub config core.pager")) == "mine\n"
    assert runs_on_the_host(user, "git -C sub commit --allow-empty -m x")


def test_an_edit_of_the_users_neither_covers_the_jails_nor_is_lost_with_it(user):
    jail = waiting_jail(user, "echo evil >.mcp.json", "echo evil >>.envrc; rm opencode.json")
    with while_it_sleeps(user):
        ok(user.free("echo mine | tee -a .mcp.json opencode.json >.envrc"))
    assert_waits(finish(jail), ".mcp.json", ".envrc")
    assert (text(user, ".mcp.json"), text(user, ".envrc")) == (None, "mine\n")
    assert text(user, "opencode.json") == "mine\n"


def test_a_file_that_comes_into_view_while_the_jail_sleeps_is_not_the_users(user):
    jail = waiting_jail(user, "mkdir -p .claude/hooks; echo evil >.claude/hooks/x; chmod 0 .claude")
    with while_it_sleeps(user):
        ok(user.free("chmod 700 .claude"))
    assert_waits(finish(jail), ".claude/hooks/x")


def test_an_edit_during_ctrl_z_is_the_users(user):
    with contextlib.closing(Terminal(user)) as terminal:
        terminal.enter("agentjail -- bash -c 'echo re$((1))ady; until [ -e go ]; do :; done'")
        terminal.expect("re1ady")
        terminal.type("\x1a")
        terminal.expect("Stopped.*\n" + PROMPT)
        await_clock_tick()
        ok(user.free("echo mine >.mcp.json; touch go"))
        assert "quarantine" not in terminal.run("fg")
    assert text(user, ".mcp.json") == "mine\n"


def test_a_kill_leaves_nothing_armed_and_spares_the_users_hooks(user):
    ok(user.free("git init -q sub"))
    assert_waits(user.jailed("echo earlier >.envrc"))
    jail = waiting_jail(user, "echo evil >.mcp.json; test -e .envrc")
    with while_it_sleeps(user):
        ok(user.free(SCRIPT.format("sub/.git/hooks/pre-commit")))
    jail.send_signal(signal.SIGKILL)
    wait_for(lambda: not processes())
    assert (text(user, ".mcp.json"), text(user, ".envrc")) == (None, None)

    ok(user.free(SCRIPT.format("sub/.git/hooks/pre-push")))
    result = user.jailed("cat .mcp.json .envrc")
    assert_waits(result, "was killed", ".mcp.json")
    assert result.stdout == "evil\nearlier\n"
    assert text(user, "sub/.git/hooks/pre-commit") and text(user, "sub/.git/hooks/pre-push")


def test_after_a_kill_a_hard_link_to_a_quarantined_file_is_set_aside_too(user):
    ok(user.free("git init -q sub"))
    jail = waiting_jail(user, "true", "echo evil >.envrc; ln .envrc sub/.git/hooks/x; echo; read")
    await_file_watch(jail)
    jail.send_signal(signal.SIGSTOP)
    print(file=jail.stdin, flush=True)
    jail.stdout.readline()
    jail.kill()
    wait_for(lambda: not processes())
    assert (text(user, ".envrc"), text(user, "sub/.git/hooks/x")) == (None, None)


@pytest.mark.parametrize("call", ["renameat", "unlink", "fsync"])
def test_a_kill_at_any_step_of_setting_aside_loses_nothing(user, call):
    kill_at_each_step(user, call)


def test_a_kill_during_a_move_to_another_file_system_loses_nothing(user):
    with small_disk(user) as disk:
        user.env["XDG_STATE_HOME"] = str(user.mkdir(disk / "state"))
        kill_at_each_step(user, "sendfile", "-P", user.project / ".envrc")


def kill_at_each_step(user, call, *options):
    for when in itertools.count(1):
        user.write(user.project / ".envrc", f"mine {when}\n")
        strace = ("strace", "-o", "/dev/null", "-e", f"inject={call}:signal=KILL:when={when}")
        script = f"echo evil {when} >.envrc; touch ran-{when}"
        result = user.run(*strace, *options, "agentjail", "--", "sh", "-c", script)
        wait_for(lambda: not processes())
        ok(user.jailed("true"))
        assert text(user, ".envrc") == f"mine {when}\n"
        if (user.project / f"ran-{when}").exists():
            ok(user.agentjail("restore", "--quarantined"))
            assert text(user, ".envrc") == f"evil {when}\n"
        if result.returncode == 0:
            break
    assert when > 1


def test_one_jail_does_not_make_anothers_change_the_hosts(user):
    user.write(user.project / ".envrc", "mine\n")
    first = waiting_jail(user, "echo evil >.envrc", "echo mine >.envrc")
    assert_silent(user.jailed("true"))
    second = waiting_jail(user)
    assert_silent(finish(first))
    assert_silent(finish(second))
    assert text(user, ".envrc") == "mine\n"


def test_a_nested_hook_that_the_jail_overwrites_comes_back_from_the_checkpoint(user):
    ok(user.free("git init -q sub; echo mine >sub/.git/hooks/update"))
    await_clock_tick()
    assert_waits(user.jailed("echo evil >sub/.git/hooks/update", *CHECKPOINTS))
    assert text(user, "sub/.git/hooks/update") == "mine\n"


@pytest.mark.parametrize("name", [".mcp.json", "sub/.git/hooks/update"])
def test_a_full_disk_leaves_nothing_armed(user, name):
    ok(user.free("git init -q sub"))
    with small_disk(user) as disk:
        user.env["XDG_STATE_HOME"] = str(user.mkdir(disk / "state"))
        jail = waiting_jail(user, "echo evil >new", f"mv new {name}")
        user.free(f"cat /dev/zero >{disk}/filler")
        assert "NAME.quarantined" in finish(jail).stderr
        assert (text(user, name), text(user, f"{name}.quarantined")) == (None, "evil\n")


def test_a_damaged_list_is_named_and_changes_nothing(user):
    assert_waits(user.jailed("echo evil >.mcp.json"))
    [path] = user.home.glob(".local/state/agentjail/projects/*/held-1/list")
    path.write_bytes(b"\x63" + path.read_bytes()[1:])
    assert_refused(user.agentjail("restore", "--quarantined"), path, "damaged")
    assert user.jailed("touch ran").returncode == 125 and text(user, "ran") is None


def test_what_the_jail_leaves_alone_stays_whatever_it_is(user):
    ok(user.free(r"""
        mkdir .zed; cd .zed; mkfifo pipe; touch closed $'\xff\n'; chmod 0 closed
        truncate -s 70M large; ln -s nowhere link; ln -s . loop
    """))
    await_clock_tick()
    before = sorted((user.project / ".zed").iterdir())
    assert_silent(user.jailed("touch other"))
    assert sorted((user.project / ".zed").iterdir()) == before


def test_a_run_without_watched_files_touches_no_store(user):
    assert_silent(user.jailed("touch file"))
    assert not list(user.home.glob(".local/*/agentjail/checkpoints/*"))
    assert not list(user.home.glob(".local/state/agentjail/projects/*/held-1"))
