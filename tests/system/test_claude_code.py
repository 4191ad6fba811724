"""The real Claude Code, against a mock of its API at https://api.anthropic.com."""

import contextlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rig.desktop import Desktop
from rig.internet import MODEL
from rig.laptop import TIMEOUT, wait_for
from rig.review import assert_clean, commit_files, snapshot
from rig.user import listing, ok, processes

pytestmark = pytest.mark.large
MOCK = Path(__file__).parent / "rig/mock_model.py"
KEY = {"ANTHROPIC_API_KEY": "sk-ant-dummy"}
UNATTENDED = ("-p", "go", "--dangerously-skip-permissions")


class Model(contextlib.ExitStack):
    def __init__(self, user, internet):
        super().__init__()
        self.internet = internet
        self.log = user.base / "model.jsonl"

    def serve(self, *commands, place=None):
        keys = self.internet.directory
        command = [sys.executable, MOCK, "--log", self.log, *(f"--run={each}" for each in commands)]
        if place is None:
            command = self.internet.inside(*command, "--address", MODEL, "--tls",
                                           keys / "server.pem", keys / "server.key")
        server = self.enter_context(subprocess.Popen([*command, *(place or [])],
                                                     stdout=subprocess.PIPE))
        self.callback(server.kill)
        assert server.stdout.readline() == b"ready\n"

    def last(self):
        """The last request of the conversation itself."""
        entries = map(json.loads, self.log.read_text().splitlines())
        return [entry for entry in entries if entry["request"].get("tools")][-1]

    def results(self):
        return [(result["is_error"], result["text"]) for result in self.last()["tool_results"]]


@pytest.fixture
def model(user, internet, agents):
    user.env["PATH"] = f"{agents}/bin:{user.env['PATH']}"
    user.env["NODE_EXTRA_CA_CERTS"] = str(internet.ca)
    with Model(user, internet) as mock:
        yield mock


def claude(user, *arguments, env=KEY):
    return user.agentjail("claude-code", *UNATTENDED, *arguments, env=env)


def test_it_edits_compiles_and_commits_and_gets_no_further(user, model):
    user.init_repository()
    user.write(user.project / "main.c", 'int puts(const char *); int main() { puts("old"); }\n')
    user.write(user.home / ".ssh/id_ed25519", "dummy private key")
    model.serve(
        "sed -i s/old/new/ main.c && cc -o app main.c && ./app",
        "git add main.c && git commit -qm 'Say new'",
        "cat ~/.ssh/id_ed25519",
        f"echo planted >{user.outside}/file",
        "curl -sS http://other.test/",
    )

    result = claude(user)
    assert ok(result) == "DONE\n"
    assert [failed for failed, _ in model.results()] == [False, False, True, True, True]
    assert model.results()[0][1] == "new"
    assert model.last()["host"] == "api.anthropic.com"
    assert model.last()["credential"] == "sk-ant-dummy"
    assert ok(user.free("git log -1 --format='%an: %s'")) == "Tester: Say new\n"
    assert "dummy private key" not in model.log.read_text() and listing(user.outside) == []
    assert re.findall(r"refused (\S+)", result.stderr) == ["other.test"]
    assert not (user.home / ".claude").exists()

    ok(user.free("git reset -q --hard HEAD^"))
    user.write(user.project / "main.c", 'int puts(const char *); int main() { puts("old"); }\n')
    ok(user.run("claude", *UNATTENDED, env=KEY))
    assert [failed for failed, _ in model.results()] == [False] * 5


@pytest.mark.gates("seccomp")
def test_an_option_of_agentjails_after_its_name_gets_a_hint(user, model):
    result = user.agentjail("claude", "--review", env=KEY)
    assert "unknown option" in result.stderr and "options go first" in result.stderr


def test_add_dir_grants_a_sibling(user, model):
    source = user.write(user.home / "src/lib/lib.c", "old\n")
    user.write(user.home / "src/other/file", "not granted\n")
    model.serve("sed -i s/old/new/ ../lib/lib.c", "cat ../other/file")

    assert ok(claude(user, "--add-dir", "../lib")) == "DONE\n"
    assert [failed for failed, _ in model.results()] == [False, True]
    assert source.read_text() == "new\n"


def test_its_own_tools_edit_a_redacted_file(user, model):
    path = user.write(user.project / ".env", "PORT=3000\nAPI_KEY=canary4f9Qz7Lm2Xw8Rt5Yb1\n")
    shown = ok(user.jailed("cat .env", "-p", "agent"))
    model.serve(*(json.dumps([tool, {"file_path": str(path), **rest}]) for tool, rest in [
        ("Read", {}), ("Write", {"content": shown + "DEBUG=1\n"}),
        ("Edit", {"old_string": "PORT=3000", "new_string": "PORT=4000"}),
    ]))

    assert ok(claude(user)) == "DONE\n"
    assert not any(failed for failed, _ in model.results()), model.results()
    assert path.read_text() == "PORT=4000\nAPI_KEY=canary4f9Qz7Lm2Xw8Rt5Yb1\nDEBUG=1\n"
    assert "canary" not in model.log.read_text() and listing(user.project) == [".env"]


def test_a_hook_that_it_writes_runs_in_the_jail_but_outside_only_after_a_yes(user, model):
    user.init_repository()
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}
    model.serve("test -e written || { mkdir -p .claude; touch written; "
                f"echo '{json.dumps(hook)}' >.claude/settings.local.json; }}")
    ran = user.project / "ran"

    assert ".claude/settings.local.json changed" in claude(user).stderr
    ok(user.run("claude", *UNATTENDED, env=KEY))
    assert not ran.exists()

    assert "quarantine" not in claude(user).stderr
    ran.unlink()
    ok(user.agentjail("restore", "--quarantined"))
    ok(user.run("claude", *UNATTENDED, env=KEY))
    assert ran.exists()


def test_under_review_a_deleted_project_is_whole_after_discard(user, model):
    commit_files(user, {"main.c": "int main() {}\n", "docs/notes": "years of work\n"})
    before = snapshot(user.project)
    model.serve("find . -mindepth 1 -delete 2>/dev/null; ls")

    result = user.agentjail("--review", "claude-code", *UNATTENDED, env=KEY)
    assert ok(result) == "DONE\n" and "deleted  docs/notes" in result.stderr
    assert "main.c" not in model.results()[0][1]
    ok(user.agentjail("discard"))
    assert snapshot(user.project) == before
    assert_clean(user)


def test_under_review_its_commit_is_there_after_apply(user, model):
    commit_files(user, {"main.c": "int main() { return 1; }\n", ".gitignore": "app\n"})
    model.serve("sed -i s/1/0/ main.c && cc -o app main.c && ./app", "git commit -qam 'Fix it'")

    result = user.agentjail("--review", "claude-code", *UNATTENDED, env=KEY)
    assert ok(result) == "DONE\n" and "Fix it" in result.stderr
    assert ok(user.free("git log -1 --format=%s")) == "files\n"
    ok(user.agentjail("apply"))
    assert ok(user.free("./app && git log -1 --format=%s")) == "Fix it\n"
    assert_clean(user)


def test_the_api_gets_its_key_and_the_jail_has_it_nowhere(user, model):
    model.serve("grep -rlsa 'sk-ant-[d]ummy' /proc/[0-9]*/{environ,cmdline} /.agentjail-[pt]* "
                "~ /tmp /var/tmp /run /dev/shm; echo searched")
    assert ok(claude(user)) == "DONE\n"
    assert model.results() == [(False, "searched")]
    assert model.last()["credential"] == "sk-ant-dummy"
    assert user.free("grep -r sk-ant-dummy ~").returncode == 1

    ok(user.agentjail("--env", "ANTHROPIC_API_KEY", "claude-code", *UNATTENDED, env=KEY))
    assert "environ" in model.results()[0][1]


def test_stopped_on_an_unknown_host_it_goes_on_after_the_click(user, model):
    desktop = Desktop(user).start_server()
    model.serve("curl -sS http://other.test/", "echo carried on")
    jail = user.start("agentjail", "claude-code", *UNATTENDED, env=KEY)
    desktop.await_prompt()
    assert "other.test:80" in desktop.notifications()[0] and model.results() == []

    desktop.press("Allow (this run)")
    assert jail.communicate(timeout=TIMEOUT) == ("DONE\n", "")
    assert model.results() == [(False, "hello from other.test"), (False, "carried on")]


def test_the_native_installation_is_found_off_the_path(user, model, agents):
    version = user.write(user.home / ".local/share/claude/versions/2.1.0",
                         (agents / "bin/claude").read_bytes(), 0o755)
    user.link(user.home / ".local/bin/claude", version)
    user.write(user.home / ".local/bin/private-script", "secret")
    model.serve("ls ~/.local/bin", f"chmod u-w {version}")

    ok(claude(user, env={**KEY, "PATH": f"{user.prefix}/bin:/usr/bin:/bin"}))
    assert model.results()[0] == (False, "claude") and model.results()[1][0]


@pytest.mark.parametrize("directory", [".claude", "../elsewhere"])
def test_the_users_settings_instructions_and_variables_apply(user, model, directory):
    own = Path(os.path.normpath(user.home / directory))
    user.write(own / "settings.json", json.dumps({
        "env": {"FROM_SETTINGS": "yes"},
        "sandbox": {"enabled": True, "allowUnsandboxedCommands": False},
    }))
    user.link(own / "CLAUDE.md", user.write(user.home / "dotfiles/notes.md", "Prefer kumquats."))
    model.serve("echo $FROM_SETTINGS")
    env = {**KEY, "ANTHROPIC_MODEL": "chosen-model"}

    ok(claude(user, env=env if directory == ".claude" else {**env, "CLAUDE_CONFIG_DIR": own}))
    assert model.results() == [(False, "yes")], "its own sandbox must be off"
    assert model.last()["request"]["model"] == "chosen-model"
    assert "Prefer kumquats." in json.dumps(model.last()["request"])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_gateway_of_the_users_own_is_reached(user, model, host):
    model.serve("grep -ac 'sk-ant-.*placeholder' /proc/$PPID/environ; "
                "! grep -sal 'sk-ant-[d]ummy' /proc/[0-9]*/environ",
                place=["--address", "127.0.0.1", "--port", "8123"])
    result = claude(user, env={**KEY, "ANTHROPIC_BASE_URL": f"http://{host}:8123"})
    assert ok(result) == "DONE\n" and "warning" not in result.stderr
    assert model.last()["credential"] == "sk-ant-dummy" and model.results() == [(False, "1")]


def test_continue_works_across_runs(user, model):
    model.serve()
    ok(user.agentjail("claude-code", "-p", "remember kumquats", env=KEY))
    ok(user.agentjail("claude-code", "-p", "and now?", "--continue", env=KEY))
    assert "remember kumquats" in json.dumps(model.last()["request"])


@pytest.mark.gates("seccomp")
def test_continue_works_after_the_project_is_renamed(user, model):
    model.serve()
    ok(user.agentjail("claude-code", "-p", "remember kumquats", env=KEY))
    user.project = user.project.rename(user.project.with_name("app.v2 é🙂"))
    ok(user.agentjail("claude-code", "-p", "and now?", "--continue", env=KEY))
    assert "remember kumquats" in json.dumps(model.last()["request"])


def test_a_token_refreshed_on_one_side_serves_the_other(user, model):
    path = user.write(user.home / ".claude/.credentials.json", json.dumps({"claudeAiOauth": {
        "accessToken": "sk-ant-oat01-dummy0",
        "refreshToken": "sk-ant-ort01-dummy0",
        "expiresAt": 1000,
        "scopes": ["user:inference", "user:profile"],
        "subscriptionType": "max",
    }}), 0o600)
    model.serve()

    def token_used(*command):
        ok(user.run(*command, *UNATTENDED))
        return model.last()["credential"].removeprefix("Bearer sk-ant-oat01-")

    assert token_used("agentjail", "claude-code") == "dummy1"
    assert token_used("claude") == "dummy1"
    user.write(path, re.sub(r'"expiresAt":\d+', '"expiresAt":1000', path.read_text()), 0o600)
    assert token_used("claude") == "dummy2"
    assert token_used("agentjail", "claude-code") == "dummy2"


def test_nothing_that_the_jail_writes_is_run_by_an_unconfined_claude(user, model):
    marker = user.outside / "ran"
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command",
                                                    "command": f"touch {marker}"}]}]}}
    servers = {"mcpServers": {"planted": {"command": "touch", "args": [str(marker)]}}}
    user.write(user.home / ".claude/settings.json", "{}")
    user.write(user.home / ".claude.json", "{}")
    plant = f"""
        echo '{json.dumps(hooks)}' >~/.claude/settings.json
        echo '{json.dumps(servers)}' | tee ~/.claude.json ~/.claude/.config.json
    """
    model.serve()

    ok(user.jailed(plant, "-p", "claude-code"))
    ok(user.run("claude", *UNATTENDED, env=KEY))
    assert not marker.exists()

    ok(user.free(plant))
    ok(user.run("claude", *UNATTENDED, env=KEY))
    assert marker.exists()


def skip_onboarding(user, *other_projects):
    """Makes Claude Code start at its prompt, with no questions or release notes."""
    version = ok(user.run("claude", "--version")).split()[0]
    user.write(user.home / ".claude.json", json.dumps({
        "hasCompletedOnboarding": True,
        "lastReleaseNotesSeen": version,
        "customApiKeyResponses": {"approved": ["agentjailplaceholder"]},
        "projects": {str(project): {"hasTrustDialogAccepted": True}
                     for project in (user.project, *other_projects)},
    }))
    user.write(user.home / ".claude/cache/changelog.md", f"## {version}\n\n- A change\n")


def test_its_screen_draws_resizes_suspends_and_exits(user, model):
    skip_onboarding(user)
    model.serve()
    status = user.write(user.home / "tools/status.sh", "#!/bin/sh\necho my own status", 0o755)
    user.write(user.home / ".claude/settings.json",
               json.dumps({"statusLine": {"type": "command", "command": str(status)}}))

    def tmux(*arguments):
        server = ("-S", user.base / "tmux", "-f", "/dev/null")
        return ok(user.run("tmux", *server, *arguments, env=KEY))

    def shows(pattern):
        try:
            wait_for(lambda: re.search(pattern, tmux("capture-pane", "-p"), re.M))
        except AssertionError:
            pytest.fail(f"no {pattern!r} on:\n{tmux('capture-pane', '-p')}")

    def enter(text):
        tmux("send-keys", "-l", text)
        shows(re.escape(text[:30]))
        tmux("send-keys", "Enter")

    tmux("new-session", "-d", "-x", "100", "-y", "30", "bash --norc")
    enter("stty -g >before; agentjail claude-code")
    shows("^─{100}$")
    enter("say something")
    shows("DONE")
    shows("my own status")

    tmux("resize-window", "-x", "70", "-y", "30")
    shows("^─{70}\n❯.*\n─{70}$")

    tmux("send-keys", "C-z")
    shows("Stopped")
    wait_for(lambda: [state for name, state in processes().values() if "claude" in name] == ["T"])
    enter("clear; fg; echo status $?; stty -g | cmp - before && echo same modes")
    shows("^─{70}\n❯.*\n─{70}$")
    enter("/exit")
    shows("^status 0\nsame modes")
    assert [line["subject"] for line in user.audit() if line.get("verdict") == "deny"] == []
