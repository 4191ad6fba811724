"""The files and variables that the user's tools read give the same answers in the jail."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest

from rig.user import ok

TOKEN = "ghp_" + "Canary4u" * 4 + "0123"
OFF = ("--set", "jail.derive-grants=off")
COMMIT = "git commit -q --allow-empty -m next"


def assert_same(user, command, *flags, **options):
    inside = user.jailed(command, *flags, **options)
    assert ok(inside) == ok(user.free(command, **options)) and "warning" not in inside.stderr
    return inside.stdout


def configure(user, *settings):
    for setting in settings:
        ok(user.free(f"git config --global {setting}"))


@pytest.mark.parametrize("variable, path", [
    (None, ".gitconfig"), (None, ".config/git/config"),
    (("XDG_CONFIG_HOME", "settings"), "settings/git/config"),
    (("GIT_CONFIG_GLOBAL", "work/git"), "work/git"),
])
def test_a_commit_has_the_users_identity_under_the_base_profile(user, variable, path):
    ok(user.free("git init -q"))
    user.write(user.home / path, "\ufeff[user]\r\n\tname = Ada\r\n\temail = ada@example.org\r\n")
    if variable:
        user.env[variable[0]] = str(user.home / variable[1])
    ok(user.agentjail("--", *COMMIT.split()))
    assert ok(user.free("git log --format='%an %ae'")) == "Ada ada@example.org\n"
    assert user.jailed("git config user.name", *OFF).stdout == ""


def test_settings_that_are_turned_off_outside_are_off_inside(user):
    user.init_repository()
    assert assert_same(user, "git config user.name; :", env={"GIT_CONFIG_GLOBAL": os.devnull}) == ""


@pytest.mark.parametrize("flags", [(), ("--net", "host")])
def test_the_base_profile_gets_no_secret_of_gits_nor_its_use(user, flags):
    user.init_repository()
    configure(user, f"url.https://{TOKEN}@example.test/.insteadOf https://example.test/",
              f"http.https://example.test/.extraHeader 'Authorization: Bearer {TOKEN}'")
    seen = ok(user.jailed("git config --global --list; cat ~/.gitconfig", *flags))
    assert "user.name=Tester" in seen and TOKEN not in seen
    assert "insteadof" not in seen.lower() and "extraheader" not in seen.lower()
    assert "placeholder" not in ok(user.agentjail("explain", *flags))


@pytest.mark.parametrize("flags", [(), ("-p", "claude-code")])
@pytest.mark.parametrize("secret", ["", f"API_TOKEN={TOKEN}"], ids=["plain", "with a token"])
def test_a_global_hook_refuses_the_commit(user, flags, secret):
    user.init_repository()
    hooks = user.home / "my hooks"
    user.write(hooks / "pre-commit", f'#!/bin/sh\n{secret}\n. "${{0%/*}}/lib/check.sh"\n', 0o755)
    user.write(hooks / "lib/check.sh", "echo not today; exit 1\n")
    for name in (".env", "token"):
        user.write(hooks / name, "Canary4u\n")
    user.write(user.home / "work.inc", '[core]\nhooksPath = "~/my hooks"\n')
    configure(user, "include.path work.inc")

    for result in (user.free(COMMIT), user.jailed(COMMIT, *flags)):
        assert result.returncode == 1 and result.stderr.startswith("not today\n")
    assert ok(user.jailed("grep -rl C[a]nary4u ~; :", *flags)) == ""


def test_hooks_among_personal_files_come_without_them(user):
    user.init_repository()
    user.write(user.home / "dotfiles/pre-commit", "#!/bin/sh\nexit 1\n", 0o755)
    for name in ("notes.txt", "work/clients.txt"):
        user.write(user.home / "dotfiles" / name, "personal\n")
    configure(user, "core.hooksPath ~/dotfiles")
    assert user.jailed(COMMIT).returncode == 1
    user.assert_walled("grep -r personal ~/dotfiles")


def test_hooks_that_a_jail_could_have_named_are_missed_aloud(user):
    user.init_repository()
    hook = user.write(user.home / "hooks/pre-commit", "#!/bin/sh\nexit 1\n", 0o755)
    included = user.write(user.project / "git.inc", f"[core]\nhooksPath = {hook.parent}\n")
    configure(user, f"include.path {included}")
    assert f"--read {hook.parent}\n" in user.jailed(f"! cat {hook} 2>&-").stderr
    assert user.jailed(COMMIT, "--read", hook.parent).returncode == 1


def test_the_files_and_programs_that_gits_settings_name_work(user):
    user.init_repository()
    files = user.home / "git files"
    user.write(files / "ignore", "*.swp\n")
    user.write(files / "attributes", "*.txt filter=upper\n")
    user.write(files / "message", "from the template\n")
    user.write(files / "template/info/exclude", "from the new repository's template\n")
    user.write(files / "upper.py", "print(input().upper())\n")
    user.write(files / "hello", "#!/bin/sh\necho hello\n", 0o755)
    key = user.write(files / "signing", "private\n")
    configure(user, "core.excludesFile '~/git files/ignore'", f"user.signingKey '{key}'",
              f"core.attributesFile '{files}/attributes'", f"commit.template '{files}/message'",
              f"init.templateDir '{files}/template'", f"alias.hello '!\"{files}/hello\"'",
              f"filter.upper.clean 'python3 \"{files}/upper.py\"'")
    seen = assert_same(user, """
        cd $(mktemp -d); git init -q; cat .git/info/exclude; echo text >a.txt; touch a.swp
        git add -A; git ls-files; git show :a.txt; git hello
        GIT_EDITOR='head -1' git commit 2>/dev/null; rm -rf $PWD
    """)
    assert seen.splitlines()[1:] == ["a.txt", "TEXT", "hello", "from the template"]
    user.assert_walled(f"cat '{key}'")


@pytest.mark.parametrize("flags", [(), ("--set", "jail.namespaces=off")])
def test_the_systems_hooks_run_too(user, flags):
    user.init_repository()
    hook = user.write(user.outside / "hooks/pre-commit", "#!/bin/sh\nexit 1\n", 0o755)
    config = user.write(user.outside / "config", f"[core]\nhooksPath = {hook.parent}\n")
    user.env["GIT_CONFIG_SYSTEM"] = str(config)
    assert user.jailed(COMMIT, *flags).returncode == user.free(COMMIT).returncode == 1


@pytest.fixture
def clone(user):
    user.init_repository()
    user.write(user.project / ".env", TOKEN)
    ok(user.free("git clone -q --shared . ../first; git clone -q --shared ../first ../clone"))
    return user.home / "src/clone"


def test_a_shared_clone_has_its_objects_in_every_run(user, clone):
    for _ in range(2):
        assert_same(user, "git log --format=%s; git fsck", cwd=clone)
        ok(user.jailed(COMMIT, cwd=clone))
    user.assert_walled(f"cat {user.project}/.env || cat {user.project}/.git/config", cwd=clone)
    user.assert_walled(f"touch {user.project}/.git/objects/new", cwd=clone)


@pytest.mark.parametrize("forgery", [
    "echo $OBJECTS >>.git/objects/info/alternates",
    "rm -r .git/objects/info; mv cloned .git/objects/info",
])
def test_a_jail_cannot_borrow_another_repositorys_objects(user, clone, forgery):
    objects = user.home / "private/.git/objects"
    ok(user.free("git init -q ~/private"))
    user.write(clone / "cloned/alternates", f"{objects}\n")
    ok(user.jailed(f"OBJECTS={objects}; {forgery}", cwd=clone))
    assert f"--read {objects}" in user.assert_walled(f"ls {objects}", cwd=clone).stderr


def test_jj_and_mise_find_their_settings_and_this_projects_trust(user):
    user.write(user.home / ".config/jj/config.toml", '[user]\nname = "Ada"\n')
    user.write(user.home / ".config/mise/config.toml",
               f'[tools]\nnode = "20"\n[env]\nOPENAI_API_KEY = "{TOKEN}"\n')
    trusted = user.home / ".local/state/mise/trusted-configs"
    user.link(trusted / "src-app-1", user.project)
    user.link(trusted / "src-other-2", user.mkdir(user.home / "src/other"))

    assert_same(user, f"cat ~/.config/jj/config.toml; test -e {trusted}/src-app-1")
    seen = ok(user.jailed(f"cat ~/.config/mise/config.toml; ls {trusted} ~/src"))
    assert 'node = "20"' in seen and TOKEN not in seen and "other" not in seen
    assert "may go to no host" in ok(user.agentjail("explain"))


@pytest.mark.parametrize("named", ["dotfiles", "dotfiles/jj.toml"])
def test_jjs_variable_brings_its_settings_and_nothing_beside_them(user, named):
    user.write(user.home / "dotfiles/jj.toml", f'name = "Ada"\ntoken = "{TOKEN}"\n')
    user.write(user.home / "dotfiles/beside", TOKEN)
    user.env["JJ_CONFIG"] = str(user.home / named)
    seen = ok(user.jailed('grep -r "" $JJ_CONFIG ~/dotfiles; test -e "$JJ_CONFIG"'))
    assert "Ada" in seen and TOKEN not in seen


def test_dpkg_knows_what_is_installed(user):
    assert "install ok installed" in assert_same(user, "dpkg -s dpkg")


@pytest.mark.parametrize("variable", [None, "TERMINFO", "TERMINFO_DIRS"])
def test_a_terminal_that_only_the_user_has_described_is_known(user, variable):
    directory = user.home / ("terminals" if variable else ".terminfo")
    user.write(user.project / "source", "novel|a new one,\n\tcolors#77,\n")
    ok(user.free(f"tic -o {user.mkdir(directory)} source"))
    user.write(directory / "beside", TOKEN)
    user.env["TERM"] = "novel"
    if variable:
        user.env[variable] = f"/missing:{directory}" if variable.endswith("S") else str(directory)
    assert assert_same(user, "tput colors") == "77\n"
    user.assert_walled(f"cat {directory}/beside")


@contextlib.contextmanager
def in_etc(name):
    """/etc is this worker's own."""
    try:
        yield Path("/etc", name)
    finally:
        os.unlink(f"/etc/{name}")


def test_a_link_in_etc_leads_to_the_systems_public_files_only(user, area):
    with tempfile.TemporaryDirectory(dir=area) as name, contextlib.ExitStack() as links:
        os.chmod(name, 0o755)
        Path(name, "pem").mkdir()
        Path(name, "pem/root").write_text("public\n")
        Path(name, "beside").write_text("not linked\n")
        links.enter_context(in_etc("ssl/roots")).symlink_to(f"{name}/pem")
        user.link(user.home / ".local/state/mise/trusted-configs/roots-project", name)
        links.enter_context(in_etc("mine")).symlink_to(user.write(user.outside / "mine"))
        assert assert_same(user, "cat /etc/ssl/roots/root") == "public\n"
        user.assert_walled(f"cat {name}/beside || cat /etc/mine")


PLAIN = {"DO_NOT_TRACK": "1", "MCP_TIMEOUT": "30000", "MAX_THINKING_TOKENS": "31999",
         "HOMEBREW_NO_ANALYTICS": "true", "CACHE_SIZE": "512M", "PORT": "3000",
         "RBENV_VERSION": "3.3.0-preview1", "NODE_ENV": "production", "RUST_LOG": "debug",
         "JAVA_HOME": "/usr/lib"}
NOT_PLAIN = {"DB_PASSWORD": "1234", "API_TOKEN": "1", "CARD_PIN": "1234", "WORD": "hunter2",
             "ACCOUNT_ID": "12345", "LONG": "4111111111111111", "APP_ENV": "Zx81kQ0pLm3Tr7Vb",
             "EDITOR_PORT": "4000", "SSH_AGENT_PID": "77", "NODE_CHANNEL_FD": "3",
             "GIT_CONFIG_COUNT": "1", "DISPLAY": ":0", "DB_HOST": "10.0.0.1",
             "ACCOUNT_NO": "12345678", "BANK_ACCT": "123456", "MFA": "123456", "SIMPIN": "1234",
             "CARD_CSC": "123", "DOB": "19800101", "LATITUDE": "52.520", "TAN": "1234",
             "OTHER_HOME": "/var/lib", "CACHE_DIR": "/var/cache"}


def arrived(user, *flags):
    host = PLAIN | NOT_PLAIN
    lines = ok(user.agentjail(*flags, "--", "env", env=host)).splitlines()
    return {name: value for name, value in host.items() if f"{name}={value}" in lines}


@pytest.mark.parametrize("flags", [(), ("-p", "codex")])
def test_plain_settings_arrive_and_nothing_else(user, flags):
    assert arrived(user, *flags) == PLAIN


def test_a_rule_or_the_setting_drops_a_plain_one(user):
    assert set(PLAIN) - set(arrived(user, "--set", "environment.MCP_*=drop")) == {"MCP_TIMEOUT"}
    assert arrived(user, *OFF) == {}
