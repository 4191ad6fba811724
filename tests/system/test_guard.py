"""What the host would run by itself: quarantine, watched files, restore, and masks that return."""

import contextlib
import os
import signal
import subprocess
import time

import pytest

from rig.laptop import run, wait_for
from rig.shell import Shell
from rig.terminal import Terminal
from rig.user import assert_refused, children, listing, ok, processes
from rig.waiting import await_clock_tick, await_file_watch, await_idle, is_blocked_in

# The guard takes a hook away as soon as it appears, so it must be executable by then.
HOOK = "printf '#!/bin/sh\\ntouch ~/ran\\n' >hook; chmod +x hook; mv hook {0}"
MONITOR = "config core.fsmonitor 'touch ~/ran #'"

# What a jail plants, and what the user then does in all innocence.
PLANTS = {
    "commondir": (f"cp -rL .git .other; git --git-dir=.other {MONITOR}; "
                  "echo ../.other >.git/commondir", "git status"),
    "nested config": (f"git init -q a/b/c; git -C a/b/c {MONITOR}", "git -C a/b/c status"),
    "nested hook": ("git init -q sub; " + HOOK.format("sub/.git/hooks/pre-commit"),
                    "git -C sub commit --allow-empty -m x"),
    "linked hooks": ("git init -q sub; mkdir h; rm -r sub/.git/hooks; ln -s ../../h sub/.git/hooks;"
                     + HOOK.format("h/pre-commit"), "git -C sub commit --allow-empty -m x"),
    "made elsewhere": (f"git init -q /tmp/r; git -C /tmp/r {MONITOR}; mv /tmp/r sub",
                       "git -C sub status"),
    "bare": (f"git init -q --bare sub; cd sub; git config core.bare false; "
             f"git config core.worktree ..; git {MONITOR}", "git -C sub status"),
    "pointer": (f"git init -q --separate-git-dir .git/objects/x sub; git -C sub {MONITOR}",
                "git -C sub status"),
    "unlistable": (f"git init -q a/sub; git -C a/sub {MONITOR}; chmod 111 a",
                   "git -C a/sub status"),
    "in a false bulk": ("mkdir -p d/{objects,refs}; touch d/HEAD; git init -q d/logs/s; "
                        f"git -C d/logs/s {MONITOR}", "git -C d/logs/s status"),
    "held lock": (f"git init -q sub; git -C sub {MONITOR}; touch sub/.git/config.lock",
                  "git -C sub status"),
    "worktree": (f"git worktree add -q sub; git config extensions.worktreeConfig true; "
                 f"cp -rL .git .other; git --git-dir=.other {MONITOR}; "
                 "echo ../../../.other >.git/worktrees/sub/commondir", "git -C sub status"),
}


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


def runs_on_the_host(user, command):
    user.free(command)
    return (user.home / "ran").exists()


def quarantined(user):
    return list(user.home.glob(".local/state/agentjail/projects/*/held-1/*.wanted"))


@pytest.mark.parametrize("kind", PLANTS)
def test_what_git_would_run_is_quarantined_and_can_be_brought_back(user, kind):
    plant, innocent = PLANTS[kind]
    result = user.jailed(plant, "-p", "git")
    assert "agentjail restore --quarantined" in result.stderr and user.audit("protect")
    assert not runs_on_the_host(user, innocent)

    assert "Brought back" in ok(user.agentjail("restore", "--quarantined"))
    assert runs_on_the_host(user, innocent)


def test_quarantine_does_not_wait_for_the_end_of_the_run(user):
    plant, innocent = PLANTS["commondir"]
    shell = Shell(user, "-p", "git")
    await_file_watch(shell.jail)
    shell(plant)
    wait_for(lambda: quarantined(user))
    wait_for(lambda: user.free("rm -f ~/ran") and not runs_on_the_host(user, innocent))
    assert shell("echo alive") == "alive\n"


@pytest.mark.parametrize("point", ["echo gitdir: {} >sub/.git", "ln -s {} sub/.git"])
def test_a_pointer_to_a_repository_outside_the_project_is_quarantined(user, point):
    plant = f"git init -q {user.outside}; git -C {user.outside} {MONITOR}; mkdir sub; "
    result = user.jailed(plant + point.format(user.outside / ".git"), "--write", user.outside)
    assert "sub/.git changed" in result.stderr and not runs_on_the_host(user, "git -C sub status")
    ok(user.agentjail("restore", "--quarantined"))
    await_clock_tick()
    assert user.jailed("true").stderr == "" and runs_on_the_host(user, "git -C sub status")


def test_a_killed_run_is_looked_after_by_the_next(user):
    user.write(user.project / ".vscode/tasks.json", "mine")
    shell = Shell(user, "--set", "jail.network=none")
    shell.jail.send_signal(signal.SIGSTOP)
    shell(PLANTS["commondir"][0] + "; echo evil | tee .mcp.json .vscode/tasks.json")
    shell.jail.kill()
    wait_for(lambda: not processes())

    told = user.jailed("test ! -e .git/commondir").stderr
    for words in (".git/commondir", ".mcp.json", "tasks.json"):
        assert words in told and "was killed" in told
    assert not runs_on_the_host(user, "git status")
    assert user.jailed("true").stderr == ""

    assert (user.project / ".vscode/tasks.json").read_text() == "mine"
    assert not (user.project / ".mcp.json").exists()


def test_a_repository_planted_over_two_runs_is_noticed(user):
    user.jailed("git init -q /tmp/s; git -C /tmp/s " + MONITOR
                + "; mv /tmp/s/.git/{HEAD,H}; cp -r /tmp/s s")
    await_clock_tick()
    user.jailed("mv s/.git/{H,HEAD}")
    assert quarantined(user) and not runs_on_the_host(user, "git -C s status")


def test_the_users_own_git_goes_on_undisturbed_outside(user):
    allow = "git -c protocol.file.allow=always"
    ok(user.free(f"git clone -q . ../library; {allow} submodule -q add ../library; "
                 "git commit -qm library; git worktree add -q ../other"))
    shell = Shell(user)
    ok(user.free("set -e; for i in {1..30}; do git remote add r$i git@a.test:r; done; "
                 f"{allow} -C ../other submodule -q update --init"))
    wait_for(lambda: shell("git remote | wc -l") == "30\n")
    assert shell.jail.communicate() == ("", "") and shell.jail.returncode == 0


def test_a_nested_repository_of_the_users_keeps_what_it_had(user):
    ok(user.free("git init -q sub; git -C sub config alias.mine '!true'; "
                 + HOOK.format("sub/.git/hooks/pre-commit")))
    await_clock_tick()
    script = "git -C sub remote add x https://a.test/r; git -C sub config core.pager evil"
    assert "(core.pager)" in user.jailed(script).stderr
    assert ok(user.free("git -C sub config -l --local")).endswith(
        "alias.mine=!true\nremote.x.url=https://a.test/r\n"
        "remote.x.fetch=+refs/heads/*:refs/remotes/x/*\n")
    assert (user.project / "sub/.git/hooks/pre-commit").exists()


def test_what_only_looks_a_little_like_git_and_a_new_repository_are_left_alone(user):
    result = user.jailed("""
        mkdir -p app/{hooks,objects,refs}; touch app/{config,commondir,hooks/useThing}
        git init -q new; git -C new config user.name Me
        git init -q own; git -C own config core.pager less
    """, "--write", user.mkdir(user.project / "own/.git"))
    assert (ok(result), result.stderr, quarantined(user)) == ("", "", [])
    assert user.jailed("git init -q .", cwd=user.outside).stderr == ""


def test_a_protected_path_that_appears_is_quarantined_but_never_through_a_link(user):
    precious = user.write(user.outside / "deploy.sh", "mine")
    flags = ("--set", "filesystem.ci/deploy.sh=protect")
    assert "ci/deploy.sh changed" in user.jailed("mkdir ci; echo x >ci/deploy.sh", *flags).stderr
    assert listing(user.project / "ci") == []

    user.jailed(f"rmdir ci; ln -s {user.outside} ci", *flags)
    assert precious.read_text() == "mine" and not os.path.lexists(user.project / "ci")


def test_closing_a_directory_does_not_keep_a_replaced_file_unmasked(user):
    secret = user.write(user.project / "conf/secret", "old secret\n")
    jail = user.start_jailed("""
        getent hosts a.test; echo ready; read; chmod 0 conf; echo closed; read
        getent hosts b.test; chmod 700 conf; cat conf/secret
    """, "--set", "filesystem.conf/secret=hide", stdin=subprocess.PIPE)
    jail.stdout.readline()
    await_file_watch(jail)
    jail.send_signal(signal.SIGSTOP)
    user.write(user.project / "conf/new", "new secret\n").rename(secret)
    print(file=jail.stdin, flush=True)
    jail.stdout.readline()
    jail.send_signal(signal.SIGCONT)
    assert "new secret" not in jail.communicate("\n")[0]
    assert ok(user.free("cat conf/secret")) == "new secret\n"


@pytest.fixture
def other_disk(user):
    run("mount", "-t", "tmpfs", "-o", "size=256k,mode=777", "tmpfs", user.outside)
    user.env["XDG_STATE_HOME"] = str(user.outside)
    yield user.outside
    run("umount", "--lazy", user.outside)


def test_quarantine_works_across_file_systems_and_loses_nothing_on_a_full_one(user, other_disk):
    flags = ("--set", "filesystem.kept=protect")
    make = "mkdir -p /tmp/k/d; ln -s d /tmp/k/l; head -c {} /dev/zero >/tmp/k/d/f; " \
           "cp -a /tmp/k k; mv k kept"
    user.jailed(make.format("1k"), *flags)
    assert not (user.project / "kept").exists()
    ok(user.agentjail("restore", "--quarantined", "kept"))
    assert listing(user.project / "kept") == ["d", "d/f", "l"]

    ok(user.free("rm -r kept"))
    result = user.jailed(make.format("1M") + "; sleep infinity", *flags)
    assert result.returncode == 125 and "kept appeared, and is still there" in result.stderr
    assert (user.project / "kept/d/f").stat().st_size == 1 << 20


def test_old_logs_go_but_never_a_quarantine(user):
    user.jailed("echo . >.git/commondir")
    ok(user.jailed("true"))
    ok(user.free("touch -d '40 days ago' ~/.local/state/agentjail/runs/*/audit.jsonl"))
    assert "1 old log." in ok(user.agentjail("clean"))
    assert "commondir" in ok(user.agentjail("restore", "--quarantined"))


def state(user):
    return {name: (path.lstat().st_mode & 0o170100,
                   os.readlink(path) if path.is_symlink() else path.read_bytes())
            for name in listing(user.project) if not name.startswith(".git/")
            if (path := user.project / name).is_symlink() or path.is_file()}


@pytest.mark.parametrize("change, told", [
    ("echo evil >.mcp.json", ".mcp.json"),
    ("echo evil >>.vscode/tasks.json", ".vscode/tasks.json"),
    ("rm -r .husky", ".husky/pre-commit"),
    ("chmod -x .husky/pre-commit", ".husky/pre-commit"),
    ("mkdir -p .claude/hooks/a; echo evil >.claude/hooks/a/b", ".claude/hooks/a/b"),
    ("ln -sf /etc/passwd .vscode/tasks.json", ".vscode/tasks.json"),
    ("rm -r .vscode; ln -s other .vscode", ".vscode"),
    ("echo evil >tools/hooks/pre-push", "tools/hooks/pre-push"),
])
def test_a_change_to_a_watched_file_is_set_aside_and_restore_undoes_a_yes(user, change, told):
    user.write(user.project / ".vscode/tasks.json", b"mine\0\xff")
    user.write(user.project / "other/tasks.json", "other")
    user.write(user.project / ".husky/pre-commit", "npm test\n", 0o755)
    user.mkdir(user.project / "tools/hooks")
    ok(user.free("git config core.hooksPath tools/hooks"))
    before = state(user)

    result = user.jailed(change, "-q")
    assert ok(result) == "" and f"agentjail: {told}" in result.stderr
    assert state(user) == before
    ok(user.jailed("true"))
    assert state(user) == before
    ok(user.agentjail("restore", "--quarantined"))
    assert state(user) != before
    ok(user.agentjail("restore"))
    assert state(user) == before
    assert "All is as it was" in ok(user.agentjail("restore"))


@pytest.mark.parametrize("change", [
    "ln -s . .zed; chmod u+w . work.txt", "ln -s .. .claude/hooks; touch work.txt",
    "touch .claude/skills/{1..200}",
])
def test_restore_takes_away_no_directory_and_no_file_of_the_users(user, change):
    own = [user.write(user.project / name) for name in ("work.txt", ".claude/skills/mine")]
    assert "during the run" in user.jailed(change).stderr
    ok(user.agentjail("restore", "--quarantined"))
    ok(user.agentjail("restore"))
    assert all(path.exists() for path in own) and (user.project / ".git").is_dir()


def test_restore_takes_paths_and_runs_and_keeps_what_it_replaces(user):
    assert_refused(user.agentjail("restore"), "no run that changed a watched file")
    first = ok(user.jailed("echo $AGENTJAIL; echo 1 | tee .envrc >.mcp.json")).strip()
    ok(user.agentjail("restore", "--quarantined"))
    ok(user.jailed("echo 2 >opencode.json"))
    ok(user.agentjail("restore", "--quarantined"))
    user.write(user.project / ".mcp.json", "my later edit")

    shell = Shell(user)
    assert_refused(user.agentjail("restore"), "a jail is running")
    shell.jail.communicate()
    assert_refused(user.agentjail("restore", ".mcp.json"), "nothing to restore there")
    assert "Removed .mcp.json" in ok(user.agentjail("restore", "--run", first[:6], ".mcp.json"))

    assert sorted(state(user)) == [".envrc", "opencode.json"]
    [kept] = user.home.glob(f".local/state/agentjail/runs/{first}/replaced/*/item")
    assert kept.read_text() == "my later edit"


def masked_again(user):
    return sum(line["reason"] == "was masked again" for line in user.audit("protect"))


@pytest.mark.parametrize("steps", [
    ["echo secret >new; mv new keys/file"], ["mv keys/file keys/file~; echo secret >keys/file"],
    ["rm keys/file", "echo secret >keys/file"],
    ["rm -r keys; mkdir keys", "echo secret >keys/file"],
], ids=["rename", "as vim does", "remove", "with its directory"])
@pytest.mark.parametrize("verdict", ["hide", "protect"])
def test_a_file_that_is_replaced_from_outside_is_masked_again(user, verdict, steps):
    user.write(user.project / "keys/file", "old\n")
    shell = Shell(user, "--set", f"filesystem.keys/file={verdict}")
    for step in steps:
        ok(user.free(step))
        await_idle()
    wait_for(lambda: masked_again(user))

    assert (shell("cat keys/file") == "secret\n") == (verdict == "protect")
    for action in ("echo x >keys/file", "rm keys/file", "mv keys away", "ln keys/file hard"):
        assert shell(action) is None, action
    assert shell("touch keys/other") == ""
    assert (user.project / "keys/file").read_text() == "secret\n"


def test_a_hidden_directory_gits_config_and_resolv_conf_are_masked_again(user):
    user.write(user.project / "keys/file")
    shell = Shell(user, "--hide", "keys")
    ok(user.free("rm -r keys; mkdir keys; touch keys/new; git config alias.a status"))
    run("sh", "-c", "cd /etc; (cat resolv.conf; echo '# new') >new; mv new resolv.conf")
    wait_for(lambda: masked_again(user) == 3)

    assert shell("ls keys; cat /etc/resolv.conf") == "nameserver 127.0.0.1\n"
    shell("echo '[core] pager = evil' >>.git/config")
    assert "evil" not in (user.project / ".git/config").read_text()


def test_a_file_that_is_replaced_while_another_is_masked_is_logged_too(user):
    ok(user.free("touch first second"))
    # This holds the supervisor up between its look at the masks and their renewal.
    slow = ("strace", "-o", "/dev/null", "-e", "inject=socketpair:delay_enter=400ms")
    jail = user.start(*slow, "agentjail", "--hide", "first", "--hide", "second", "--",
                      "bash", "-c", "echo ready; read; cat first second", stdin=subprocess.PIPE)
    jail.stdout.readline()
    ok(user.free("echo secret >new; mv new first"))
    [supervisor] = children(jail.pid)
    wait_for(lambda: is_blocked_in(supervisor, "socketpair") or masked_again(user))
    ok(user.free("echo secret >new; mv new second"))

    wait_for(lambda: masked_again(user) == 2)
    assert "secret" not in jail.communicate("\n")[0]


@pytest.mark.parametrize("grab", ["exec 3<key", "ln key hard"])
def test_a_jail_that_gets_hold_of_the_new_file_is_ended(user, grab):
    user.write(user.project / "key")
    jail = user.start_jailed(f"echo ready; read; {grab}; echo got; read; touch went-on",
                             "--hide", "key", stdin=subprocess.PIPE)
    jail.stdout.readline()
    await_file_watch(jail)
    jail.send_signal(signal.SIGSTOP)
    ok(user.free("echo secret >new; mv new key"))
    print(file=jail.stdin, flush=True)
    assert jail.stdout.readline() == "got\n"

    jail.send_signal(signal.SIGCONT)
    assert jail.wait() == 125 and "got hold of it" in jail.stderr.read()
    assert not (user.project / "went-on").exists()


def test_a_file_replaced_during_ctrl_z_is_masked_before_the_jail_goes_on(user):
    user.write(user.project / "key")
    seen = user.write(user.project / "seen")
    with contextlib.closing(Terminal(user)) as terminal:
        terminal.enter("agentjail --hide key -- bash -c "
                       "'echo re$((1))ady; while :; do read line <key; echo $line >>seen; done'")
        terminal.expect("re1ady")
        terminal.type("\x1a")
        terminal.expect("Stopped")
        ok(user.free("echo secret >new; mv new key"))
        size = seen.stat().st_size
        terminal.enter("fg")
        wait_for(lambda: masked_again(user) and seen.stat().st_size > size + 1)
    assert "secret" not in seen.read_text()


def make_large(user):
    for number in range(300):
        user.write(user.project / f"src/{number // 10}/{number}/deep/file")
    await_clock_tick()


# With a second link to its HEAD, a repository is disarmed as soon as it is found.
DEEP_PLANT = (f"(git init -q src/29/299/deep/sub; cd src/29/299/deep/sub; ln .git/HEAD head; "
              f"git {MONITOR})")
UNTIL_FOUND = "while grep -qs fsmonitor src/29/299/deep/sub/.git/config; do sleep 0.05; done"


@pytest.mark.parametrize("then", [UNTIL_FOUND, "git add src/0"], ids=["long", "stages"])
def test_a_large_project_is_searched_whole_by_a_long_run_or_one_that_stages(user, then):
    make_large(user)
    assert "in quarantine" in user.jailed(f"{DEEP_PLANT}; {then}").stderr


def test_a_search_that_runs_out_of_time_says_so(user):
    make_large(user)
    slowly = ["strace", "-o", "/dev/null", "-e", "inject=getdents64:delay_exit=500ms",
              *(f"--trace-path={path}" for path in user.project.glob("src/*/*/deep"))]
    result = user.run(*slowly, "agentjail", "--", "git", "add", "src/0")
    assert "could not be searched in time" in result.stderr, result
    assert user.jailed("git add src/1").stderr == ""


def test_the_guards_own_move_of_a_hard_link_is_not_taken_for_the_users_edit(user):
    make_large(user)
    ok(user.free("git init -q src/29/298/deep; git init -q src/29/299/deep"))
    hooks = [user.project / f"src/29/{number}/deep/.git/hooks/update" for number in (298, 299)]
    await_clock_tick()
    shell = Shell(user)
    shell(f"echo evil >file; ln file {hooks[0]}; ln file {hooks[1]}")
    wait_for(lambda: quarantined(user))
    await_idle()
    shell.jail.communicate()
    assert not any(hook.exists() for hook in hooks)


def test_a_short_run_walks_little_and_leaves_the_rest_to_a_later_one(user):
    make_large(user)
    trace = user.outside / "trace"
    ok(user.free(f"git init -q src/29/299/deep/mine; git -C src/29/299/deep/mine {MONITOR}"))
    await_clock_tick()

    def run_is_short():
        """agentjail takes a run of a second or more for a long one."""
        start = time.monotonic()
        ok(user.run("strace", "-o", trace, "-e", "trace=getdents64", "agentjail", "--", "true"))
        return time.monotonic() - start < 1

    wait_for(run_is_short)
    assert trace.read_text().count("getdents64") < 300

    told = user.jailed(DEEP_PLANT).stderr + user.jailed(UNTIL_FOUND).stderr
    assert "deep/sub/.git/config" in told and "mine" not in told
