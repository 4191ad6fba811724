"""What the jail can read and write."""

import os
from pathlib import Path

import pytest

from rig.laptop import landlock_abi, run
from rig.user import assert_refused, listing, ok
from rig.waiting import await_clock_tick


def test_the_project_is_writable_and_the_user_is_themselves(user):
    assert ok(user.jailed("echo made >file; id -u; id -un; echo ~")) == ok(
        user.free("id -u; id -un; echo ~"))
    assert (user.project / "file").read_text() == "made\n"


@pytest.mark.parametrize("action", [
    "cat ~/.ssh/id", "cat ~/notes", "cat ../sibling/file", "ls {outside}", "touch {outside}/new",
    "cat /proc/1/root{outside}/file || cat /proc/self/root{outside}/file",
    "ln -s {outside}/file link; cat link", "ln {outside}/file hard",
])
def test_nothing_else_of_the_users_is_reachable(user, action):
    for path in (".ssh/id", "notes", "src/sibling/file", "../outside/file"):
        user.write(user.home / path, "secret")
    user.assert_walled(action.format(outside=user.outside))


def test_empty_sections_grant_nothing(user):
    user.profile("empty", "[filesystem]\n$UNSET = read\n$EMPTY/ = write\n[environment]\n[network]")
    user.write(user.outside / "file")
    env = {"EMPTY": "", "TOKEN": "secret"}
    user.assert_walled(f"cat {user.outside}/file", "-p", "empty", env=env)
    user.assert_walled("printenv TOKEN", "-p", "empty", env=env)
    assert user.agentjail("why", "-p", "empty", "connect", "a.test:443").returncode != 0


def test_the_deeper_rule_wins_and_hide_options_beat_all(user):
    for name in ("top", "data/file", "data/logs/file", "data/logs/keys/file"):
        user.write(user.outside / name, "secret")
    user.profile("deep", f"""
        [filesystem]
        {user.outside} = read
        {user.outside}/data = hide
        {user.outside}/data/logs = write
        {user.outside}/data/logs/keys = read
    """)
    script = f"""
        cd {user.outside}
        for file in top data/file data/logs/file data/logs/keys/file; do
            grep -qs secret $file && printf r; (: >>$file) 2>/dev/null && printf w; printf ,
        done
    """
    assert ok(user.jailed(script, "-p", "deep")) == "r,,rw,r,"
    assert ok(user.jailed(script, "-p", "deep", "--hide", user.outside / "data")) == "r,,,,"


def test_a_hidden_file_holds_a_comment_and_a_hidden_directory_nothing(user):
    for name in ("keys/a.pem", "keys/.b.pem", "keys/readme", "deep/er/.env", "vault/file"):
        user.write(user.project / name, "secret")
    path = user.profile("masks", "[filesystem]\nkeys/*.pem = hide\n**/.env = hide\nvault = hide\n")
    out = ok(user.jailed("cat keys/a.pem; ls -A vault; grep -rl secret .", "-p", "masks"))
    assert out == f"# hidden by agentjail: {path}:2\n./keys/readme\n"
    for action in ("echo >keys/a.pem", "touch vault/new", "rm keys/a.pem", "mv keys moved"):
        user.assert_walled(action, "-p", "masks")


@pytest.mark.parametrize("closed", ["keys", "keys/inner"])
def test_a_mask_is_not_lost_to_a_directory_that_was_closed(user, closed):
    user.write(user.project / "keys/inner/a.pem", "secret")
    user.profile("glob", "[filesystem]\nkeys/inner/*.pem = hide\n")
    user.profile("exact", "[filesystem]\nkeys/inner/a.pem = hide\n")
    ok(user.jailed(f"chmod 0 {closed}", "-p", "glob"))
    for profile in ("glob", "exact"):
        result = user.jailed(f"chmod 755 {closed}; cat keys/inner/a.pem", "-p", profile)
        assert_refused(result, "cannot look into", "chmod u+rx")


@pytest.mark.parametrize("action", [
    "chmod 600 file", "touch -d yesterday file", "truncate -s 0 file",
    "/usr/bin/python3 -c \"import os; os.setxattr('file', 'user.mark', b'1')\"",
])
@pytest.mark.parametrize("place", ["outside", "home/tools", "home/src/app/vendor"])
def test_a_read_path_keeps_its_metadata(user, place, action):
    directory = user.write(user.base / place / "file", "text").parent
    result = user.assert_walled(f"cd {directory} && {action}", "--read", directory)
    assert "Read-only file system" in result.stderr or "Permission denied" in result.stderr


def test_a_mount_beneath_a_read_path_is_read_only_too(user):
    inner = user.mkdir(user.outside / "inner")
    run("mount", "-t", "tmpfs", "tmpfs", inner)
    try:
        user.write(inner / "file")
        user.assert_walled(f"chmod 600 {inner}/file", "--read", user.outside)
    finally:
        run("umount", inner)


def test_reading_the_home_shows_neither_secrets_nor_agentjails_files(user):
    for name in (".ssh/id", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", "notes"):
        user.write(user.home / name, "secret")
    user.write(user.home / ".config/agentjail/config.ini", "# secret")
    ok(user.jailed("echo secret >~/kept", "--set", "jail.home=persistent"))

    script = "grep -rl -e secret -e start ~ | sort"
    deeper = ("--read", "~/.config/agentjail/config.ini", "--read", "~/.local/state/agentjail/runs")
    assert ok(user.jailed(script, "--read", "~", *deeper)) == f"{user.home}/notes\n"
    assert len(ok(user.free(script)).splitlines()) >= 8
    user.assert_walled("touch ~/new", "--read", "~")


def test_reading_everything_keeps_the_home_and_the_devices_private(user):
    user.write(user.home / "notes", "secret")
    user.write(user.outside / "file", "shown\n")
    assert ok(user.jailed(f"cat {user.outside}/file; touch /tmp/x", "--read", "/")) == "shown\n"
    user.assert_walled("cat ~/notes", "--read", "/")
    user.assert_walled("test -e /dev/kmsg", "--read", "/")


@pytest.mark.parametrize("grant, action", [
    ("~/.config", "echo '# planted' >~/.config/agentjail/config.ini"),
    ("~/.config", "mv ~/.config/agentjail ~/.config/away"),
    ("~/.config", "cat ~/.config/gh/hosts.yml"),
    ("~/.local", "mv ~/.local/share ~/.local/away"),
    ("~/.local", "ls ~/.local/state/agentjail/runs"),
])
def test_a_wide_write_grant_does_not_reach_them_either(user, grant, action):
    user.write(user.home / ".config/gh/hosts.yml", "secret")
    assert ok(user.jailed(f"touch {grant}/allowed", "--write", grant)) == ""
    user.assert_walled(action, "--write", grant)


def test_the_link_to_a_configuration_in_dotfiles_cannot_be_replaced(user):
    user.write(user.project / "agentjail/config.ini", "# mine\n")
    user.link(user.home / ".config/agentjail", user.project / "agentjail")
    user.assert_walled("grep mine agentjail/config.ini", "--write", "~/.config")
    user.assert_walled("rm ~/.config/agentjail", "--write", "~/.config")


def test_the_jail_cannot_change_agentjail_or_the_profile_it_runs_under(user):
    ok(user.free(f"cp -r {user.prefix} tools"))
    user.write(user.project / "team.ini", "[network]\n")
    env = {"PATH": f"{user.project}/tools/bin:/usr/bin:/bin"}
    for action in ("echo >>team.ini", "cp /bin/true tools/libexec/agentjail/agentjail-broker",
                   "mv tools/bin/agentjail away && mv away tools/bin/agentjail", "mv tools away"):
        user.assert_walled(action, "-p", "./team.ini", env=env)


@pytest.mark.parametrize("action", [
    "mv .git/hooks .git/away", "rm .git/config", "mv .git away", "ln .git/config hard",
])
def test_gits_hooks_and_config_cannot_be_moved_or_linked(user, action):
    user.init_repository()
    user.assert_walled(action)


def test_hooks_behind_a_link_and_a_git_file_are_protected_too(user):
    user.init_repository()
    user.write(user.project / "scripts/pre-commit")
    ok(user.free("rm -r .git/hooks; ln -s ../scripts .git/hooks; git worktree add -q ../linked"))
    user.assert_walled("echo exit >scripts/pre-commit")
    user.assert_walled("rm .git/hooks")
    user.assert_walled("echo 'gitdir: planted' >.git", cwd=user.home / "src/linked")


@pytest.mark.skipif(landlock_abi() < 2, reason="Landlock ABI 1 forbids all such moves")
def test_files_move_and_link_between_project_directories(user):
    user.init_repository()
    user.write(user.project / "keys/hidden")
    user.mkdir(user.project / "granted")
    script = user.python("""
        import os
        os.makedirs("a/b"); open("a/b/file", "w").close()
        os.rename("a/b/file", "keys/file"); os.link("keys/file", ".git/file")
        os.rename(".git/file", "granted/file"); os.rename("a/b", "granted/b")
    """)
    ok(user.jailed(script, "--hide", "keys/hidden", "--write", "granted"))
    assert listing(user.project / "granted") == ["b", "file"]


def test_a_link_that_a_jail_could_have_made_grants_nothing(user):
    user.write(user.outside / "file", "secret")
    user.profile("docs", "[filesystem]\ndocs = read\nout = write\nconf = copy\n")
    ok(user.jailed(f"for name in docs out conf; do ln -s {user.outside} $name; done"))

    result = user.assert_walled("cat docs/file || cat out/file || cat conf/file", "-p", "docs")
    assert result.stderr.count("a link that a jail could have made") == 3
    assert_refused(user.jailed("true", "--read", "docs"), "not followed", user.outside)


def test_the_users_own_links_work_and_show_no_neighbours(user):
    user.write(user.base / "dotfiles/git/config", "[user]\nname = Linked\n")
    user.write(user.base / "dotfiles/git/token", "secret")
    user.link(user.home / ".dotfiles", user.base / "dotfiles")
    user.link(user.home / ".gitconfig", ".dotfiles/git/config")
    env = {"HOME": user.link(user.base / "linked-home", "home")}

    assert ok(user.jailed("git config user.name; touch ~/x", "-p", "git", env=env)) == "Linked\n"
    user.assert_walled("cat ~/.dotfiles/git/token", "-p", "git", env=env)


def test_a_copy_is_private(user):
    user.write(user.home / ".tool/settings", "mine\n")
    user.write(user.home / ".tool/token", "secret\n")
    user.write(user.project / "local.conf", "mine\n")
    user.link(user.home / ".tool/key", user.write(user.home / ".ssh/id", "secret\n"))
    user.profile("tool", "[filesystem]\n~/.tool = copy\n~/.tool/token = hide\nlocal.conf = copy\n")

    script = "cat ~/.tool/* local.conf; echo changed | tee ~/.tool/settings local.conf"
    assert ok(user.jailed(script, "-p", "tool")) == "mine\nmine\nchanged\n"
    assert ok(user.free("cat ~/.tool/settings local.conf")) == "mine\nmine\n"


def test_the_commands_installation_is_readable_and_no_more(user):
    release = user.home / ".nvm/versions/node/v20.1.0"
    package = release / "lib/node_modules/tool"
    user.write(release / "bin/runtime", Path("/bin/dash").read_bytes(), 0o755)
    user.write(package / "data", "found\n")
    user.write(package / "cli", f"""\
        #!/usr/bin/env runtime
        cat {package}/data; touch {package}/new; cat ~/.nvm/token
    """, 0o755)
    user.link(release / "bin/tool", "../lib/node_modules/tool/cli")
    user.write(user.home / ".nvm/token", "secret\n")
    env = {"PATH": f"{release}/bin:{user.env['PATH']}"}

    assert user.agentjail("--", "tool", env=env).stdout == "found\n"
    assert not (package / "new").exists()
    assert ok(user.run("tool", env=env)) == "found\nsecret\n"


@pytest.mark.parametrize("place", ["bin", ".local/bin", "src/other-1.0/bin", "."])
def test_a_script_brings_in_neither_the_home_nor_the_users_work(user, place):
    script = user.write(user.home / place / "tool", "#!/bin/sh\ngrep -rl s[e]cret ~; :", 0o755)
    for name in (f"{place}/beside", ".local/lib/file", "src/other-1.0/lib/file"):
        user.write(user.home / name, "secret")
    assert ok(user.agentjail("--", script)) == ""


def test_a_script_in_the_project_cannot_choose_what_is_readable(user):
    private = user.write(user.outside / "tool", "#!/bin/sh\necho secret\n", 0o755)
    user.write(user.project / "script", f"#!{private}\n", 0o755)
    user.link(user.project / "link", private)
    for name in ("./script", "./link"):
        assert_refused(user.agentjail("--", name), "not in the jail", status=127)
        assert ok(user.run(name)) == "secret\n"


def test_landlock_alone_keeps_a_stream_to_its_mode(user):
    """The file is open on the host's own mount, so no mount of the jail's is in the way."""
    path = user.write(user.outside / "input", "text\n")
    with open(path) as stream:
        assert ok(user.jailed("cat /dev/stdin", stdin=stream)) == "text\n"
        user.assert_walled("echo more >>/dev/stdin", stdin=stream)


def test_a_stream_cannot_be_truncated_or_doctor_says_so(user):
    path = user.write(user.outside / "input", "text\n")
    with open(path) as stream:
        user.jailed(user.python("import os; os.truncate('/dev/stdin', 0)"), stdin=stream)
    admitted = "can be truncated" in ok(user.agentjail("doctor"))
    assert (path.read_text(), admitted) == (("", True) if landlock_abi() < 3 else ("text\n", False))


def test_a_directory_as_a_stream_is_refused(user):
    directory = os.open(user.outside, os.O_RDONLY)
    assert_refused(user.jailed("true", stdin=directory), "standard input", "lead out")
    os.close(directory)


@pytest.mark.parametrize("abi", range(1, landlock_abi() + 1))
def test_every_landlock_abi_gives_a_working_jail(user, abi):
    """strace makes the kernel seem older. It traces only the supervisor, which asks first."""
    path = user.write(user.outside / "input", "text\n")
    script = "echo made >file; echo more >>/dev/stdin || echo walled"
    older = ("strace", "-o", "/dev/null", "-e",
             f"inject=landlock_create_ruleset:retval={abi}:when=1", "agentjail")
    with open(path) as stream:
        assert ok(user.run(*older, "--", "sh", "-c", script, stdin=stream)) == "walled\n"
    assert user.audit("start")[0]["landlock_abi"] == abi

    assert (user.run(*older, "--net", "host", "--", "true").returncode == 0) == (abi >= 6)
    assert ("any socket" in user.run(*older, "--read", "~", "--", "true").stderr) == (abi < 9)


@pytest.mark.parametrize("sabotage", ["touch 'ci/*.yml'", "chmod 100 ci"])
def test_a_read_glob_in_the_project_cannot_be_switched_off(user, sabotage):
    user.write(user.project / "ci/build.yml", "mine\n")
    user.profile("ci", "[filesystem]\nci/*.yml = read\n")
    ok(user.jailed(sabotage, "-p", "ci"))
    assert user.jailed("chmod 700 ci; echo changed >ci/build.yml", "-p", "ci").returncode != 0
    assert (user.project / "ci/build.yml").read_text() == "mine\n"


def test_a_link_that_a_jail_left_in_another_project_grants_nothing(user):
    secret = user.write(user.home / "Documents/file", "secret")
    other = user.mkdir(user.home / "src/other")
    user.link(user.home / ".tool", user.mkdir(other / "tool"))
    user.link(other / "mine", secret.parent)
    await_clock_tick()
    ok(user.jailed(f"ln -s {secret.parent} dist; ln -s {secret.parent} tool/planted", cwd=other))

    assert_refused(user.jailed("true", "--read", "../other/dist"), "not followed")
    assert_refused(user.jailed("true", "-C", other / "dist"), "a jail could have made")
    assert_refused(user.free("cd ../other/dist; agentjail -- true"), "a jail could have made")
    user.assert_walled("cat ~/.tool/planted/file", "--set", "filesystem.~/.tool=copy")
    assert ok(user.jailed("cat ../other/mine/file", "--read", "../other/mine")) == "secret"


def test_a_marker_that_a_jail_planted_does_not_move_the_project_unasked(user):
    user.init_repository()
    inner = user.write(user.project / "api/.env", "secret").parent
    user.write(user.home / ".config/agentjail/config.ini", "[filesystem]\napi/.env = hide\n")
    ok(user.jailed("chmod +t ..", cwd=inner))
    user.assert_walled("grep secret .env", cwd=inner)

    ok(user.jailed("touch .git", cwd=inner))
    assert_refused(user.jailed("cat .env", cwd=inner), inner / ".git", "-C")
    ok(user.jailed("true", "-C", inner))
    ok(user.jailed("true", cwd=inner))


def test_in_a_repository_of_dotfiles_what_the_host_obeys_is_read_only(user):
    for name, link in (("claude/settings.json", None), ("npmrc", ".npmrc"),
                       ("other.ini", ".config/agentjail/profiles/other.ini")):
        user.write(user.project / name, "{}\n" if link is None else "# mine\n")
        user.link(user.home / (link or ".claude"), user.project / name.split("/")[0])

    result = user.jailed("cat ~/.claude/settings.json; echo >~/.claude/settings.json", "-p",
                         "claude-code")
    assert ok(result) == "{}\n" == (user.project / "claude/settings.json").read_text()
    assert f"{user.project}/npmrc is hidden" in result.stderr
    for action in ("echo >claude/settings.json", "echo >claude/.config.json", "echo >other.ini"):
        user.assert_walled(action, "-p", "claude-code")


def test_links_within_a_copy_stay_links_and_twins_are_both_there(user):
    user.write(user.home / ".tool/rules.md", "rules\n")
    user.link(user.home / ".tool/alias.md", "rules.md")
    user.link(user.home / ".tool/tree/inner/up", "..")
    user.profile("tool", "[filesystem]\n~/.tool/*.md = copy\n~/.tool/tree = copy\n")
    script = "cd ~/.tool; cat rules.md alias.md; readlink tree/inner/up"
    assert ok(user.jailed(script, "-p", "tool")) == "rules\nrules\n..\n"
