"""The programs on the user's PATH are the ones that run in the jail, and bring no secret."""

import re
import shutil
from pathlib import Path

import pytest

from rig.user import ok

ECHO = Path("/bin/echo").read_bytes()
TOKEN = "ghp_" + "Canary4u" * 4 + "0123"
OFF = ("--set", "jail.derive-grants=off")
NO_NAMESPACES = ("--set", "jail.namespaces=off")


def on_path(user, *directories):
    user.env["PATH"] = ":".join([*map(str, directories), user.env["PATH"]])


def script(user, path, body):
    return user.write(user.home / path, f"#!/bin/sh\n{body}\n", 0o755)


def assert_same(user, command, *flags):
    inside = user.jailed(command, *flags)
    assert ok(inside) == ok(user.free(command)) and "warning" not in inside.stderr
    return inside.stdout


def assert_no_secret(user, *flags):
    search = f"grep -rsl {TOKEN[:-1]}[3] {user.home} {user.outside}; :"
    assert ok(user.jailed(search, *flags)) == ""
    assert ok(user.free(search)) != ""


def manager(user, root, releases="versions"):
    """As rbenv works: a shim runs the manager, which picks a release by a variable or a file."""
    for version in ("3.1.0", "3.2.0"):
        user.write(root / releases / version / "lib/name", f"perl {version}\n")
        script(user, root / releases / version / "bin/perl", 'cat "${0%/*}/../lib/name"')
    script(user, root / "libexec/fooenv", f"""
        root=${{FOOENV_ROOT:-~/.fooenv}}
        exec "$root/{releases}/${{FOOENV_VERSION:-$(cat "$root/version")}}/bin/$1"
    """)
    script(user, root / "shims/perl", f'exec "{root}/libexec/fooenv" perl')
    user.write(root / "version", "3.1.0\n")
    for name in (".git/config", "credentials", "vars", "auth/token",
                 f"{releases}/3.2.0/etc/npmrc"):
        user.write(root / name, f"_authToken={TOKEN}\n")
    on_path(user, root / "shims")


@pytest.mark.parametrize("flags", [(), ("-p", "claude-code"), ("-p", "git"), ("--net", "host")])
def test_a_version_manager_that_no_profile_lists_runs_its_release(user, flags):
    manager(user, user.home / ".fooenv")
    assert assert_same(user, "perl", *flags) == "perl 3.1.0\n"
    user.env["FOOENV_VERSION"] = "3.2.0"
    assert assert_same(user, "perl", *flags) == "perl 3.2.0\n"
    assert_no_secret(user, *flags)
    user.assert_walled("touch ~/.fooenv/versions/new || touch ~/.fooenv/shims/new", *flags)


def test_a_manager_elsewhere_gets_its_variable_and_its_own_layout(user):
    root = user.outside / "my tools/fooenv"
    manager(user, root, "rubies")
    shutil.rmtree(root / ".git")
    user.env.update(FOOENV_ROOT=str(root), OTHER_ROOT=str(user.mkdir(user.outside / "other")))
    assert assert_same(user, "perl") == "perl 3.1.0\n"
    assert ok(user.jailed("echo ${OTHER_ROOT-unset}")) == "unset\n"
    assert_no_secret(user)


def test_explain_and_why_say_where_a_grant_came_from(user):
    manager(user, user.home / ".fooenv")
    assert "on your PATH" in ok(user.agentjail("why", "read", "~/.fooenv/versions/3.1.0"))
    lines = ok(user.agentjail("explain", env={"FOOENV_VERSION": "3.2.0"})).splitlines()
    assert [line for line in lines if ".fooenv/shims" in line and "on your PATH" in line]
    assert [line for line in lines if "FOOENV_VERSION" in line and "a plain setting" in line]


@pytest.mark.parametrize("flags", [
    OFF, ("--set", "filesystem.~/.fooenv=hide"), ("--set", "filesystem.~/.fooenv=private"),
])
def test_a_setting_or_a_rule_keeps_them_out_without_a_warning(user, flags):
    manager(user, user.home / ".fooenv")
    result = user.jailed("command -v perl; ls ~/.fooenv 2>/dev/null; :", *flags)
    assert (ok(result), result.stderr) == ("/usr/bin/perl\n", "")


@pytest.mark.parametrize("home", [None, "rust/up"])
def test_rustups_proxies_find_their_toolchain(user, home):
    root = user.home / (f".{home}" if home else ".rustup")
    user.write(root / "settings.toml", "stable\n")
    user.write(root / "toolchains/stable/bin/cargo", ECHO, 0o755)
    script(user, ".cargo/bin/rustup", """
        cd "${RUSTUP_HOME:-$HOME/.rustup}"
        exec "toolchains/${RUSTUP_TOOLCHAIN:-$(cat settings.toml)}/bin/${0##*/}" "$@"
    """)
    user.link(user.home / ".cargo/bin/cargo", "rustup")
    for name in ("credentials.toml", "credentials", "config.toml"):
        user.write(user.home / ".cargo" / name, f'[registry]\ntoken = "{TOKEN}"\n')
    on_path(user, user.home / ".cargo/bin")
    if home:
        user.env.update(RUSTUP_HOME=str(root), RUSTUP_TOOLCHAIN="stable")

    assert ok(user.agentjail("--", "cargo", "test")) == "test\n"
    assert_same(user, "cargo test && touch ~/.cargo/.package-cache")
    assert_no_secret(user)


def environment(user, path):
    ok(user.free(f"/usr/bin/python3 -m venv --without-pip {path}"))
    [packages] = path.glob("lib/*/site-packages")
    user.write(packages / "own.py", "print('own')\n")
    user.write(path / "bin/postactivate", f"#!/bin/bash\nexport API_KEY={TOKEN}\n", 0o755)
    with open(path / "bin/activate", "a") as activate:
        activate.write(f"export API_KEY={TOKEN}\n")
    return user.write(path / "bin/own", f"#!{path}/bin/python\nimport own\n", 0o755)


@pytest.mark.parametrize("flags", [(), NO_NAMESPACES])
def test_a_tool_from_pipx_runs_in_its_environment(user, flags):
    user.link(user.home / ".local/bin/own", environment(user, user.home / ".local/pipx/venvs/own"))
    on_path(user, user.home / ".local/bin")
    assert ok(user.jailed("own", *flags)) == "own\n"
    assert_no_secret(user, *flags)


@pytest.mark.parametrize("flags", [(), NO_NAMESPACES])
def test_another_projects_environment_comes_without_the_project_or_its_secrets(user, flags):
    other = user.home / "src/other"
    environment(user, other / ".venv")
    user.link(other / "node_modules/.bin/lint", "../lint/cli")
    script(user, other / "node_modules/lint/cli", f"cat {other}/node_modules/lint/data")
    user.write(other / "node_modules/lint/data", "lint\n")
    script(user, other / "bin/task", "echo task")
    for name in (".env", ".git/config", "lib/source.py", "node_modules/.cache/bundle.js"):
        user.write(other / name, TOKEN)
    if flags:
        shutil.rmtree(other / "node_modules/.cache")
    on_path(user, other / ".venv/bin", other / "node_modules/.bin", other / "bin")
    user.env["VIRTUAL_ENV"] = str(other / ".venv")

    command = "python3 -c 'import own'; lint; task; test -e $VIRTUAL_ENV/lib"
    assert ok(user.jailed(command, *flags)) == ok(user.free(command))
    assert_no_secret(user, *flags)
    assert TOKEN not in user.jailed(f"cat {other}/.venv/bin/*activate", *flags).stdout


@pytest.mark.parametrize("place", ["bin", ".local/bin", ".", ".dotfiles/bin", "Documents/bin"])
def test_of_the_users_own_directory_only_the_programs_without_secrets_come(user, place):
    directory = user.home / place
    user.write(user.home / "apps/editor/bin/editor", ECHO, 0o755)
    user.write(user.home / "apps/editor/lib/editor/data", "data\n")
    user.link(directory / "linked", user.home / "apps/editor/bin/editor")
    script(user, directory / "perl", 'exec "$HOME/tools/real perl"')
    script(user, "tools/real perl", "echo mine; [ -e ~/.hidden-note ] && : ~/.hidden-note; :")
    script(user, directory / "deploy", f"curl -H 'Authorization: Bearer {TOKEN}' example.test")
    script(user, directory / "get-password", f"echo {TOKEN[:-1]}''3 # {TOKEN}")
    for name in (".env", "notes.txt", "../lib/secrets.sh", "../share/taxes"):
        if place != "." or name[:2] != "..":
            user.write(directory / name, TOKEN, 0o755)
    for name in (".hidden-note", "tools/beside", ".local/share/app/token", "apps/editor/key"):
        user.write(user.home / name, TOKEN)
    on_path(user, directory)

    command = "perl; linked ran; cat ~/apps/editor/lib/*/data"
    assert assert_same(user, command) == "mine\nran\ndata\n"
    assert_no_secret(user)
    assert "seems to hold a secret" in user.agentjail("why", "read", directory / "deploy").stdout


WITH_SECRETS = [
    "PASSWORD=hunter2", "#\n" * 4000 + "sshpass -p hunter2 ssh", "mysql -phunter2",
    "echo hunter2 | sudo -S true", "sudo -S true <<<hunter2", "docker login -u me -p hunter2",
    "printf '%s\\n' hunter2 | openconnect --passwd-on-stdin", "xfreerdp /u:me /p:hunter2",
    "redis-cli -a hunter2", "sqlcmd -U sa -P hunter2", "smbclient -U me%hunter2",
    "lftp -u me,hunter2", "nmcli dev wifi connect home password hunter2", "oathtool -b JBSWY3DP",
    'expect "Password:"\nsend "hunter2\\r"', "set -x API_KEY hunter2", 'my $pass = "hunter2";',
    'smtp.login("me", "hunter2")', 'connect("user=me password=hunter2")',
    'Client("Zx81kQ0pLm3Tr7VbWq52Jd9f")',
]
WITHOUT = [
    'sshpass -p "$1" ssh', "mysql -p app\nmkdir -pv x", 'echo "$1" | sudo -S true',
    'oathtool -b "$1"', "smtp.login(name, word)", "class Base64EncodedMessageBody",
    "sum=" + "0a1b2c3d" * 8,
]


def test_a_script_stays_out_if_it_has_a_password_or_is_closed_to_others(user):
    for number, line in enumerate(WITHOUT + WITH_SECRETS):
        script(user, f"bin/{number:02}", line)
    script(user, "bin/closed", "unlock hunter2").chmod(0o700)
    script(user, "by umask/open", "echo open").chmod(0o700)
    (user.home / "by umask").chmod(0o700)
    on_path(user, "~/bin", user.home / "by umask")
    seen = ok(user.jailed("ls ~/bin; open")).split()
    assert seen == [*(f"{number:02}" for number in range(len(WITHOUT))), "open"]


@pytest.mark.parametrize("program, private", [
    ("work/shims/tool", ["work/clients/acme/bin/key", "work/clients/contract", "work/lib/key"]),
    (".dotfiles/bin/tool", [".dotfiles/.git/config", ".dotfiles/installs/work.sh",
                            ".dotfiles/lib/keys.sh"]),
    ("bin/notes", [".notes/versions/diary.1", ".notes/share/diary"]),
    (".pgenv/pgsql-16.1/bin/psql", [".pgenv/pgsql-16.1/data/base/1", ".pgenv/pgsql-16.1/logs/1"]),
    (".fly/bin/fly", [".fly/config.yml"]),
    ("go/bin/tool", ["go/src/app/key"]),
    ("src/other/.direnv/bin/tool", ["src/other/.envrc", "src/other/.direnv/profile.rc"]),
])
def test_what_only_lies_near_a_program_stays_out(user, program, private):
    path = user.write(user.home / program, ECHO, 0o755)
    for name in private:
        user.write(user.home / name, TOKEN)
    on_path(user, path.parent, ".", "")
    assert assert_same(user, f"{path.name} ran") == "ran\n"
    assert_no_secret(user)


def test_conda_keeps_its_channels_and_variables_secrets(user):
    root = user.home / "mambaforge"
    on_path(user, user.write(root / "bin/conda", ECHO, 0o755).parent)
    user.write(root / "conda-meta/history", f"# cmd: conda install -c https://me:{TOKEN}@a.test\n")
    user.write(root / "bin/.env", f"KEY={TOKEN}\n")
    for name in ("conda-meta/state", "share/jupyter/kernels/own/kernel.json"):
        user.write(root / name, f'{{"env": {{"KEY": "{TOKEN}"}}}}')
    assert_same(user, f"conda ran; test -s {root}/conda-meta/history")
    assert_no_secret(user)


def test_mavens_settings_are_hidden_only_with_a_password_of_the_users(user):
    root = user.home / ".sdkman/candidates/maven/3.9.6"
    on_path(user, script(user, root / "bin/mvn", f"cat {root}/conf/settings.xml").parent)
    user.write(root / "conf/settings.xml", "<!-- <password>repopwd</password> -->")
    assert_same(user, "mvn")
    user.write(root / "conf/settings.xml", f"<password>{TOKEN}</password>")
    assert f"--read {root}/conf/settings.xml" in user.jailed("mvn").stderr
    assert_no_secret(user)


def test_voltas_shims_find_their_release_without_a_profile(user):
    root = user.home / ".volta"
    script(user, root / "bin/volta-shim", """
        cd $VOLTA_HOME; ls layout.v4; exec tools/image/node/$(cat tools/user/platform.json)/bin/node
    """)
    user.link(root / "bin/node", "volta-shim")
    user.write(root / "layout.v4")
    user.write(root / "tools/user/platform.json", "20.1.0")
    script(user, root / "tools/image/node/20.1.0/bin/node", "echo mine")
    for name in ("hooks.json", "tools/image/node/20.1.0/etc/npmrc"):
        user.write(root / name, f"_authToken={TOKEN}\n")
    on_path(user, root / "bin")
    user.env["VOLTA_HOME"] = str(root)
    assert assert_same(user, "node") == "layout.v4\nmine\n"
    assert_no_secret(user)


@pytest.mark.large
@pytest.mark.parametrize("flags", [(), ("-p", "claude-code")])
def test_the_real_rbenv_runs_the_release_that_it_runs_outside(user, flags):
    for version in ("3.1.0", "3.2.0"):
        script(user, f".rbenv/versions/{version}/bin/ruby", f"echo {version}")
    ok(user.free("rbenv rehash && rbenv global 3.1.0 && rbenv local 3.2.0"))
    on_path(user, user.home / ".rbenv/shims")
    assert assert_same(user, "ruby; cd /; ruby", *flags) == "3.2.0\n3.1.0\n"
    user.env["RBENV_VERSION"] = "3.1.0"
    assert assert_same(user, "ruby", *flags) == "3.1.0\n"


@pytest.mark.large
def test_the_real_mise_runs_its_release_and_trusts_what_it_trusts_outside(user):
    [mise] = (Path(__file__).parents[2] / "build/mise").glob("node_modules/@*/mise-*/bin/mise")
    user.write(user.home / ".local/bin/mise", mise.read_bytes(), 0o755)
    for version in ("18.1.0", "20.1.0"):
        script(user, f".local/share/mise/installs/node/{version}/bin/node", f"echo {version} $IN")
    user.write(user.home / ".config/mise/config.toml",
               f'[tools]\nnode = "18.1.0"\n[env]\nAPI_KEY = "{TOKEN}"\n')
    user.write(user.project / "mise.toml",
               '[tools]\nnode = "20.1.0"\n[env]\nIN = "{{config_root}}"\n')
    on_path(user, user.home / ".local/bin", user.home / ".local/share/mise/shims")
    user.env["MISE_OFFLINE"] = "1"
    ok(user.free("mise trust && mise reshim"))
    for flags in [(), ("-p", "claude-code")]:
        assert assert_same(user, "node; cd /; node", *flags) == f"20.1.0 {user.project}\n18.1.0\n"
    assert_no_secret(user)


def test_the_users_python_packages_are_there_unless_the_jail_has_its_own(user):
    packages = ok(user.free("/usr/bin/python3 -m site --user-site")).strip()
    user.write(Path(packages, "own.py"), "print('own')\n")
    assert assert_same(user, "/usr/bin/python3 -Bc 'import own'") == "own\n"
    install = f"mkdir -p {packages} && touch {packages}/new.py"
    ok(user.jailed(install, "--set", "filesystem.~/.local/lib=private"))
    user.assert_walled(install)


def test_a_projects_file_derives_nothing_from_a_path_that_it_sets(user):
    private = script(user, "private/tool", "echo private")
    user.write(user.project / ".agentjail.ini",
               f"[environment]\nPATH = set {private.parent}:/usr/bin\n")
    ok(user.agentjail("trust", "--yes"))
    user.assert_walled(f"cat {private}")
    assert ok(user.jailed("tool", "--set", f"environment.PATH=set {private.parent}:/usr/bin"))


@pytest.mark.parametrize("setting", [
    "user-files", "installation-parts", "installation-secrets", "link-directories",
    "tool-directories", "setup-files", "setup-commands", "setup-paths", "setup-servers",
    "setup-packages",
])
def test_trust_says_that_a_setting_gives_access(user, setting):
    user.write(user.project / ".agentjail.ini", f"[jail]\nderive-grants = on\n{setting} = ~/x\n")
    said = ok(user.agentjail("trust", "--yes"))
    assert re.search("(can read|is allowed) .*: ~/x", said) and "gets what your own set-up" in said


def test_the_jail_can_still_install_beside_the_users_programs(user):
    user.write(user.home / ".local/bin/own", ECHO, 0o755)
    on_path(user, user.home / ".local/bin")
    ok(user.jailed("cp /bin/echo ~/.local/bin/new", "-p", "python"))
    assert ok(user.jailed("new one; own two", "-p", "python")) == "one\ntwo\n"
    assert not (user.home / ".local/bin/new").exists()


def test_a_withheld_program_that_another_would_replace_is_named_with_its_cure(user):
    mine = script(user, "bin/perl", f"API_TOKEN={TOKEN}; echo mine")
    on_path(user, mine.parent)
    result = user.jailed("command -v perl")
    assert ok(result) == "/usr/bin/perl\n"
    assert f"/usr/bin/perl runs in place of your {mine}" in result.stderr
    assert result.stderr.endswith(f"--read {mine}\n") and result.stderr.count("\n") == 1
    assert_same(user, "perl", "--read", mine)


def test_a_jail_cannot_choose_what_the_next_one_gets(user):
    """It writes the project's own directory on PATH, and another that it was granted once."""
    private = script(user, "private/tool", "echo private")
    other = user.mkdir(user.home / "src/other/bin").parent
    user.write(other / "lib/source", TOKEN)
    on_path(user, user.mkdir(user.project / "bin"), other / "bin")
    ok(user.jailed(f"""
        for place in {user.project} {other}; do
            ln -s {private} $place/bin/perl; touch $place/pyvenv.cfg
            printf '#!/bin/sh\\n{private}' >$place/bin/wrapper; chmod +x $place/bin/wrapper
        done
    """, "--write", other))

    result = user.assert_walled(f"cat {private} || cat {other}/lib/source")
    assert f"runs in place of your {user.project}/bin/perl" in result.stderr
    assert f"--read {private}" in result.stderr


def test_a_revoke_puts_the_masks_of_an_installation_back(user):
    manager(user, user.home / ".fooenv")
    npmrc = user.home / ".fooenv/versions/3.2.0/etc/npmrc"
    ok(user.agentjail("start", "-p", "shell"))
    for shown in (npmrc.parent, user.home / ".fooenv"):
        ok(user.agentjail("grant", "--read", shown))
        ok(user.agentjail("revoke", "--read", shown))
        seen = ok(user.agentjail("exec", "--", "sh", "-c", f"perl; cat {npmrc}"))
        assert seen.startswith("perl 3.1.0\n") and TOKEN not in seen
    ok(user.agentjail("stop"))
