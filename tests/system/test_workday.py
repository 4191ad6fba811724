"""A day's work with real tools, and the cures of docs/troubleshooting.md."""

import base64
import json
import socket
import sys
import urllib.request
from pathlib import Path

import pytest

from rig import forge as forge_server
from rig import packages
from rig.internet import WEB, accepts
from rig.laptop import NAME, TIMEOUT, UID, replace, run, wait_for
from rig.user import ok

FORGE_PORT = 8443
FORGE = f"allowed.test:{FORGE_PORT}"
URL = f"https://{FORGE}"
VITE = Path(__file__).parents[2] / "build/workday/node_modules"
AGENT = ("-p", "agent")

once = pytest.mark.gates("seccomp")


@pytest.fixture
def forge(user, internet):
    """The directory that is served at URL. The server ends with the user's other processes."""
    directory = user.mkdir(user.base / "forge")
    keys = internet.directory
    internet.spawn(*internet.inside(sys.executable, forge_server.__file__, directory, WEB,
                                    FORGE_PORT, keys / "server.pem", keys / "server.key"))
    wait_for(lambda: accepts((WEB, FORGE_PORT)))
    return directory


@pytest.fixture
def ca(user, internet):
    return user.write(user.home / "certs/company.pem", internet.ca.read_bytes())


def write_files(user, directory, files):
    for name, text in files.items():
        user.write(directory / name, text)


def configure(user, text):
    """Adds lines to config.ini."""
    path = user.home / ".config/agentjail/config.ini"
    user.write(path, (path.read_text() if path.exists() else "") + text + "\n")


def unhindered(result):
    """The output of a run that succeeded, with nothing refused on the way."""
    assert "agentjail:" not in result.stderr, result
    return ok(result)


def fails_with(words, result):
    assert result.returncode != 0 and words in result.stdout + result.stderr, result


@once
@pytest.mark.large
def test_npm_installs_from_a_mirror_and_its_scripts_run_confined(user, forge, ca):
    notes = user.write(user.home / "notes", "private")
    packages.publish_npm(forge / "npm", f"{URL}/npm", "greet", {
        "greet.c": '#include <stdio.h>\nint main(void) { puts("hello"); }\n',
        "cli.sh": '#!/bin/sh\nexec "$(dirname "$(realpath "$0")")/greet"\n',
    }, bin={"greet": "cli.sh"}, scripts={
        "postinstall": f"cc -o greet greet.c && (cat {notes} >seen || true)",
    })
    user.write(user.home / ".npmrc", f"registry={URL}/npm/\ncafile={ca}\n")
    user.write(user.project / "package.json", json.dumps({
        "dependencies": {"greet": "1"}, "scripts": {"test": "greet"},
    }))
    seen = user.project / "node_modules/greet/seen"
    ok(user.agentjail("init"))
    fails_with("UNABLE_TO_VERIFY", user.jailed("npm install --fetch-retries 0", *AGENT))

    user.env["NPM_CONFIG_CAFILE"] = str(ca)
    assert unhindered(user.jailed("npm install && npm test", *AGENT)).endswith("hello\n")
    assert seen.read_text() == ""
    unhindered(user.jailed("npm ci --offline", *AGENT, "--net", "none"))
    assert not (user.home / ".npm").exists()

    ok(user.free("npm ci"))
    assert seen.read_text() == "private"


@once
@pytest.mark.large
def test_a_new_worktree_installs_from_the_repositorys_cache(user, forge, ca):
    packages.publish_npm(forge / "npm", f"{URL}/npm", "greet", {"index.js": "console.log('hi')"})
    user.write(user.home / ".npmrc", f"registry={URL}/npm/\ncafile={ca}\n")
    user.write(user.project / "package.json", json.dumps({"dependencies": {"greet": "1"}}))
    user.env["NPM_CONFIG_CAFILE"] = str(ca)
    user.init_repository()
    ok(user.free("git add . && git commit -qm start"))
    ok(user.agentjail("init"))
    unhindered(user.jailed("npm install --fetch-retries 0", *AGENT))
    ok(user.free("git add .agentjail.ini package-lock.json && git commit -qm lock && "
                 "git worktree add -q ../work && git clone -q . ../clone"))

    offline = ("npm ci --offline && node node_modules/greet", *AGENT, "--net", "none")
    assert unhindered(user.jailed(*offline, "-C", "../work")).endswith("hi\n")
    fails_with("ENOTCACHED", user.jailed(*offline, "-C", "../clone", "--no-project-profile"))
    unhindered(user.jailed("npm cache clean --force", *AGENT, "-C", "../work"))
    fails_with("ENOTCACHED", user.jailed(*offline))


class HotReload:
    """The WebSocket that Vite's page opens."""

    def __init__(self, port):
        self.socket = socket.create_connection(("localhost", port), timeout=TIMEOUT)
        self.socket.sendall((
            f"GET / HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: Upgrade\r\n"
            "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            f"Sec-WebSocket-Key: {base64.b64encode(bytes(16)).decode()}\r\n"
            "Sec-WebSocket-Protocol: vite-hmr\r\n\r\n").encode())
        self.stream = self.socket.makefile("rb")
        assert b" 101 " in self.stream.readline()
        while self.stream.readline().strip():
            pass

    def receive(self):
        length = self.stream.read(2)[1]
        if length == 126:
            length = int.from_bytes(self.stream.read(2), "big")
        return json.loads(self.stream.read(length))


def fetch(url):
    with urllib.request.urlopen(url, timeout=TIMEOUT) as answer:
        return answer.read().decode()


@pytest.mark.large
@pytest.mark.gates("seccomp", "bpf")
def test_vite_serves_the_host_and_reloads_what_its_editor_saves(user):
    assert VITE.exists(), "run scripts/install-workday"
    run("cp", "-a", VITE, user.project)
    run("chown", "-hR", f"{UID}:{UID}", user.project)
    module = "export {{}}\ndocument.title = '{}' as string\nimport.meta.hot.accept()\n"
    write_files(user, user.project, {
        "package.json": '{"type": "module", "scripts": {"dev": "vite"}}',
        "index.html": '<script type="module" src="/main.ts"></script>',
        "main.ts": module.format("first"),
    })
    jail = user.start_jailed("npm run dev", *AGENT, "--publish", "5173", "--env", "NO_COLOR=1",
                             "--env", "npm_config_update_notifier=false")
    assert any("http://localhost:5173" in line for line in jail.stdout), jail.communicate()

    assert "/@vite/client" in fetch("http://localhost:5173/")
    assert '"first"' in fetch("http://localhost:5173/main.ts")
    channel = HotReload(5173)
    assert channel.receive() == {"type": "connected"}
    user.write(user.project / "main.ts", module.format("second"))
    assert channel.receive()["updates"][0]["path"] == "/main.ts"
    assert '"second"' in fetch("http://localhost:5173/main.ts")

    jail.terminate()
    assert "agentjail:" not in jail.communicate(timeout=TIMEOUT)[1]


@once
@pytest.mark.large
def test_pip_fills_a_virtual_environment_from_a_mirror_and_pytest_runs(user, forge, ca):
    packages.publish_wheel(forge / "simple", "greet", "def main():\n    print('hello')\n")
    user.write(user.home / ".config/pip/pip.conf", f"[global]\nindex-url = {URL}/simple/\n")
    write_files(user, user.project, {
        "requirements.txt": "greet\n",
        "test_greet.py": "import greet\ndef test_main(tmp_path):\n    greet.main()\n",
    })
    ok(user.agentjail("init"))
    # pytest is the system's.
    output = unhindered(user.jailed("""
        python3 -m venv --system-site-packages .venv && source .venv/bin/activate &&
        pip install -r requirements.txt && python -m pytest
    """, *AGENT, env={"PIP_CERT": ca}))
    assert "1 passed" in output
    assert ok(user.free(".venv/bin/greet")) == "hello\n"


def test_a_tool_from_pip_install_user_runs(user):
    site = Path(ok(user.free("/usr/bin/python3 -m site --user-site")).strip())
    user.write(site / "linter.py")
    user.write(user.home / ".local/bin/linter", "#!/usr/bin/python3\nimport linter\n", 0o755)
    user.env["PATH"] += f":{user.home}/.local/bin"
    unhindered(user.jailed("linter; exit", *AGENT))


@once
@pytest.mark.large
def test_cargo_builds_with_a_dependency_from_a_registry(user, forge, ca):
    user.init_repository()
    index = user.mkdir(user.base / "index")
    packages.publish_crate(index, forge / "crates", f"{URL}/crates", "greet",
                           {"src/lib.rs": 'pub const WORD: &str = "hello";\n'})
    ok(user.free(f"git init -q && git add . && git commit -qm greet && "
                 f"git clone -q --bare . {forge}/git/public/index", cwd=index))
    user.write(user.home / ".cargo/config.toml", f"""
        [registries.company]
        index = "{URL}/git/public/index"
    """)
    write_files(user, user.project, {
        "Cargo.toml": """
            [package]
            name = "app"
            version = "0.1.0"
            [dependencies]
            greet = { version = "1", registry = "company" }
        """,
        "src/main.rs": 'fn main() { print!("{}", greet::WORD) }\n',
    })
    user.env["CARGO_HTTP_CAINFO"] = str(ca)

    fails_with("--allow allowed.test", user.jailed("CARGO_NET_RETRY=0 cargo fetch", *AGENT))
    assert unhindered(user.jailed("cargo run", *AGENT, "--allow", FORGE)) == "hello"
    assert unhindered(user.jailed("cargo run --offline", *AGENT, "--net", "none")) == "hello"
    assert not (user.home / ".cargo/registry").exists()


@pytest.mark.large
def test_meson_builds_and_tests_against_a_library_in_the_users_prefix(user):
    write_files(user, user.outside, {
        "meson.build": """
            project('greet', 'c', version: '1')
            import('pkgconfig').generate(library('greet', 'greet.c', install: true))
            install_headers('greet.h')
        """,
        "greet.h": "int greet(void);\n",
        "greet.c": "int greet(void) { return 0; }\n",
    })
    ok(user.free("meson setup build --prefix ~/.local && meson install -C build", cwd=user.outside))
    [library] = (user.home / ".local").rglob("libgreet.so")
    user.env.update(PKG_CONFIG_PATH=f"{library.parent}/pkgconfig",
                    LD_LIBRARY_PATH=str(library.parent))
    write_files(user, user.project, {
        "meson.build": """
            project('app', 'c')
            test('app', executable('app', 'app.c', dependencies: dependency('greet'),
                                   install: true))
        """,
        "app.c": "#include <greet.h>\nint main(void) { return greet(); }\n",
    })
    unhindered(user.jailed("""
        meson setup build && meson test -C build &&
        meson install -C build --destdir /tmp/staged && /tmp/staged/usr/local/bin/app
    """, *AGENT))
    user.assert_walled(f"touch {library}", *AGENT)


def start_postgres(data, options):
    """A script that returns once the server is up."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent
    return f"""
        {programs}/initdb -D {data} --no-sync --auth-local peer --auth-host scram-sha-256 \
            --pwfile <(echo hunter2) >/dev/null &&
        {programs}/pg_ctl -D {data} -s -l {data}/log -o '-F {options}' start
    """


QUERY = "psql -XAtw -d postgres -c 'select 6 * 7'"


@pytest.mark.large
@pytest.mark.gates("seccomp", "bpf")
def test_psql_reaches_the_hosts_server_by_a_port_or_by_its_socket(user):
    user.mkdir(Path("/run/postgresql"))
    ok(user.free(start_postgres(user.outside / "data", "")))
    user.write(user.home / ".pgpass", f"localhost:5432:*:{NAME}:hunter2\n", 0o600)

    by_port, rule = f"{QUERY} -h localhost", ("--allow", "localhost:5432")
    fails_with("Connection refused", user.assert_walled(by_port, *AGENT))
    fails_with("no password supplied", user.jailed(by_port, *AGENT, *rule))
    assert unhindered(user.jailed(by_port, *AGENT, *rule, "--read", "~/.pgpass")) == "42\n"

    fails_with("No such file or directory", user.assert_walled(QUERY, *AGENT))
    grant = ("--write", "/var/run/postgresql/.s.PGSQL.5432")
    assert unhindered(user.jailed(QUERY, *AGENT, *grant)) == "42\n"
    # A server that is killed would leave its shared memory in /dev/shm.
    ok(user.free(f"kill -INT $(head -1 {user.outside}/data/postmaster.pid)"))
    wait_for(lambda: not (user.outside / "data/postmaster.pid").exists())


@pytest.mark.large
def test_a_postgresql_server_runs_in_the_jail(user):
    script = f"{start_postgres('/tmp/data', '-k /tmp')}\n{QUERY} -h /tmp"
    assert ok(user.jailed(script, *AGENT)) == "42\n"


@pytest.fixture
def remote(user, forge):
    user.init_repository()
    ok(user.free(f"git clone -q --bare . {forge}/git/app.git"))
    return forge / "git/app.git"


def clone_fetch_and_push(user, remote, url):
    unhindered(user.jailed(f"git clone {url} clone", *AGENT))
    ok(user.free(f"git commit -q --allow-empty -m theirs && git push -q {remote} main"))
    flags = (*AGENT, "-C", "clone")
    unhindered(user.jailed("git pull && git commit --allow-empty -m ours", *flags))

    fails_with("git push", user.jailed("git push", *flags))
    result = user.jailed("git push", *flags, "--set", "commands.git push=allow")
    unhindered(result)
    assert "fatal" not in result.stderr
    assert ok(user.free(f"git -C {remote} log --format=%s")) == "ours\ntheirs\nstart\n"


@pytest.fixture
def ssh_key(user, internet):
    """~/.ssh as people have it. ssh finds it through /etc/passwd, and not through $HOME."""
    keys = internet.directory
    user.write(user.home / ".ssh/id_ed25519.pub", (keys / "user_key.pub").read_text())
    user.write(user.home / ".ssh/known_hosts",
               "allowed.test " + (keys / "host_key.pub").read_text())
    user.write(user.home / ".ssh/config", "Host work\nHostName allowed.test\n")
    before = Path("/etc/passwd").read_text()
    replace("/etc/passwd", before.replace(f"{UID}::{user.base.parent}:", f"{UID}::{user.home}:"))
    yield user.write(user.home / ".ssh/id_ed25519", (keys / "user_key").read_text(), 0o600)
    replace("/etc/passwd", before)


SSH_AGENT = "[filesystem]\n$SSH_AUTH_SOCK = write\n[environment]\nSSH_AUTH_SOCK = pass"


@pytest.fixture
def ssh_agent(user, ssh_key):
    user.env["SSH_AUTH_SOCK"] = str(user.outside / "agent.sock")
    user.start("ssh-agent", "-D", "-a", user.env["SSH_AUTH_SOCK"]).stdout.readline()
    ok(user.run("ssh-add", ssh_key))


@once
def test_git_over_ssh_with_the_hosts_ssh_agent(user, remote, ssh_key, ssh_agent):
    url = f"work:{remote}"
    look = f"git ls-remote {url}"
    configure(user, "[network]\nallowed.test:22 = allow")
    fails_with("Could not resolve hostname work", user.assert_walled(look, *AGENT))
    configure(user, "[filesystem]\n~/.ssh/config = read\n~/.ssh/known_hosts = copy")
    fails_with("Permission denied (publickey", user.jailed(look, *AGENT))
    unhindered(user.jailed(look, *AGENT, "--ephemeral", "--read", ssh_key))

    configure(user, SSH_AGENT)
    clone_fetch_and_push(user, remote, url)
    user.assert_walled(f"cat {ssh_key}", *AGENT)


@once
def test_git_over_https_with_a_stored_login_and_a_companys_ca(user, remote, ca):
    url = f"{URL}/git/app.git"
    look = f"git ls-remote {url}"
    user.write(user.home / ".git-credentials", f"https://{forge_server.LOGIN}@{FORGE}\n", 0o600)
    ok(user.free(f"git config --global http.sslCAInfo {ca}\n"
                 "git config --global credential.helper store"))
    configure(user, f"[network]\n{FORGE} = allow\n[filesystem]\n{ca} = read")
    fails_with("could not read Username", user.assert_walled(look, *AGENT))
    configure(user, "[filesystem]\n~/.git-credentials = copy")
    clone_fetch_and_push(user, remote, url)

    ok(user.free("git config --global http.proxy http://other.test:3128"))
    fails_with("Could not resolve proxy", user.jailed(look, *AGENT))
    configure(user, "[environment]\nno_proxy = set *")
    unhindered(user.jailed(look, *AGENT))


@once
@pytest.mark.parametrize("setting", [
    "--global http.sslCAInfo", f"--global http.{URL}/.sslCAInfo",
    "--file ~/work.inc http.sslCAInfo", "--local http.sslCAInfo",
])
def test_git_keeps_a_companys_ca_in_an_agents_run(user, remote, ca, setting):
    look = f"git ls-remote https://{forge_server.LOGIN}@{FORGE}/git/app.git"
    flags = ("-p", "claude-code", "--allow", FORGE)
    ok(user.free("git config --global include.path ~/work.inc"))
    fails_with("certificate verification failed", user.jailed(look, *flags))

    ok(user.free(f"git config {setting} {ca}"))
    if "--local" in setting:  # A repository's setting shows the jail nothing new.
        fails_with("certificate verification failed", user.jailed(look, *flags))
        flags += ("--read", ca)
    assert "refs/heads/main" in ok(user.jailed(look, *flags))


@once
def test_a_token_in_a_variable_stands_in_for_a_credential_helper(user, remote, ca):
    user.env.update(GIT_SSL_CAINFO=str(ca), GIT_TOKEN=forge_server.LOGIN.partition(":")[2])
    ok(user.run("git", "config", "--global", f"credential.{URL}.helper",
                f"!f() {{ echo username={NAME}; echo password=$GIT_TOKEN; }}; f"))
    look = f"git ls-remote {URL}/git/app.git"
    user.assert_walled(look, *AGENT, "--allow", FORGE)
    unhindered(user.jailed(look, *AGENT, "--allow", FORGE, "--env", "GIT_TOKEN"))


@once
def test_commits_are_signed_through_the_ssh_agent_or_not_at_all(user, ssh_key, ssh_agent):
    user.init_repository()
    ok(user.free(f"""
        git config --global commit.gpgSign true && git config --global gpg.format ssh &&
        git config --global user.signingKey {ssh_key}.pub
    """))
    commit = "git commit -q --allow-empty -m work && git cat-file commit HEAD"
    fails_with("failed to write commit object", user.assert_walled(commit, *AGENT))

    user.profile("unsigned", "[environment]\n"
                 "GIT_CONFIG_PARAMETERS = set \"'commit.gpgSign=false' 'tag.gpgSign=false'\"")
    assert "SIGNATURE" not in unhindered(user.jailed(commit, *AGENT, "-p", "unsigned"))
    assert "SIGNATURE" in ok(user.free("git rebase -qf --gpg-sign HEAD~ && git cat-file -p HEAD"))

    configure(user, f"{SSH_AGENT}\n[filesystem]\n~/.ssh/*.pub = read")
    assert "SSH SIGNATURE" in unhindered(user.jailed(commit, *AGENT))


def test_global_git_settings_can_be_changed_in_a_copy(user):
    user.init_repository()
    configure(user, "[filesystem]\n~/.gitconfig = copy")
    unhindered(user.jailed("git config --global user.name Other", *AGENT))
    assert ok(user.jailed("git config user.name", *AGENT)) == "Other\n"
    assert ok(user.free("git config user.name")) == "Tester\n"


@pytest.mark.parametrize("hops", [1, 2])
def test_a_dangling_link_in_place_of_gitconfig_is_no_harm(user, hops):
    sibling = user.write(user.home / "dotfiles/token", "secret")
    target = sibling.with_name("gone")
    if hops == 2:
        target = user.link(user.home / ".gitconfig-link", target)
    user.link(user.home / ".gitconfig", target)
    result = user.jailed("git init -q && git status --short", *AGENT)
    assert (ok(result), result.stderr) == ("", "")
    user.assert_walled(f"cat {sibling}", *AGENT)
