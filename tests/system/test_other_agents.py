"""The real Codex, Gemini CLI and opencode, against mocks of their APIs and logins."""

import contextlib
import json
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from rig.internet import MODEL
from rig.laptop import wait_for
from rig.mock_other_models import OPENAI_TOKEN
from rig.terminal import Terminal
from rig.user import listing, ok

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp"), pytest.mark.timeout(900)]
MANUAL = Path(__file__).parents[2] / "docs/agents.md"
AGENT_TIMEOUT = 300


@dataclass
class Agent:
    name: str
    task: tuple
    key: str
    host: str
    instructions: str
    settings: str
    settings_text: str
    settings_effect: str
    unconfined: tuple = ()  # turns its own sandbox off, so that it is not taken for the jail
    denied: tuple = ()


CODEX = Agent(
    name="codex",
    task=("exec", "--skip-git-repo-check", "go"),
    key="CODEX_API_KEY",
    host="api.openai.com",
    instructions=".codex/AGENTS.md",
    settings=".codex/config.toml",
    settings_text="""
        model_reasoning_effort = "xhigh"
        sandbox_mode = "workspace-write"
        features.enable_request_compression = false  # The mock reads no zstd.
    """,
    settings_effect='"effort": "xhigh"',
    unconfined=("--sandbox", "danger-full-access"),
)
GEMINI = Agent(
    name="gemini",
    task=("--skip-trust", "--yolo", "-p", "go"),
    key="GEMINI_API_KEY",
    host="generativelanguage.googleapis.com",
    instructions=".gemini/GEMINI.md",
    settings=".gemini/settings.json",
    settings_text=json.dumps({
        "model": {"name": "gemini-2.5-flash"},
        "tools": {"sandbox": "docker"},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
    }),
    settings_effect="/gemini-2.5-flash:",
    unconfined=("--sandbox=false",),
    denied=("play.googleapis.com",),
)
OPENCODE = Agent(
    name="opencode",
    task=("run", "--auto", "go"),
    key="OPENAI_API_KEY",
    host="api.openai.com",
    instructions=".config/opencode/AGENTS.md",
    settings=".config/opencode/opencode.json",
    settings_text=json.dumps({"model": "openai/gpt-5.4"}),
    settings_effect='"model": "gpt-5.4"',
)


class Model(contextlib.ExitStack):
    def __init__(self, user, internet):
        super().__init__()
        self.internet = internet
        self.log = user.base / "model.jsonl"

    def serve(self, *commands, port=None):
        """Serves under the APIs' real names, or if a port is given, on the host's loopback."""
        keys = self.internet.directory
        command = [sys.executable, "-Bm", "rig.mock_other_models", "--log", self.log]
        command += [f"--run={each}" for each in commands]
        if port is None:
            command = self.internet.inside(*command, "--address", MODEL, "--tls",
                                           keys / "server.pem", keys / "server.key")
        else:
            command += ["--address", "127.0.0.1", "--port", str(port)]
        server = self.enter_context(subprocess.Popen(command, cwd=Path(__file__).parent,
                                                     stdout=subprocess.PIPE))
        self.callback(server.kill)
        assert server.stdout.readline() == b"ready\n"

    def take_last(self):
        """The conversation's last request. The next run starts with an empty log."""
        entries = [json.loads(line) for line in self.log.read_text().splitlines()]
        self.log.unlink()
        return entries[-1]


@pytest.fixture
def model(user, internet, agents):
    user.env["PATH"] = f"{agents}/bin:{user.env['PATH']}"
    user.env["NODE_EXTRA_CA_CERTS"] = user.env["SSL_CERT_FILE"] = str(internet.ca)
    # These files make opencode believe that its plugin is installed, so it downloads nothing.
    kit = {"dependencies": {"@opencode-ai/plugin": "*"}}
    user.mkdir(user.home / ".config/opencode/node_modules")
    user.write(user.home / ".config/opencode/package-lock.json",
               json.dumps({"packages": {"": kit}}))
    for agent in (CODEX, GEMINI, OPENCODE):
        user.write(user.home / agent.settings, agent.settings_text)
    with Model(user, internet) as mock:
        yield mock


@pytest.fixture
def terminal(user, model):
    with contextlib.closing(Terminal(user)) as opened:
        yield opened


def finish(user, *command, **options):
    assert ok(user.run(*command, timeout=AGENT_TIMEOUT, **options)).strip() == "DONE"


def denied(user):
    return {line["subject"] for line in user.audit() if line.get("verdict") == "deny"}


def manuals_profile(line):
    examples = re.findall(r"```ini\n(.*?)```", MANUAL.read_text(), re.S)
    return next(example for example in examples if line in example)


def outside_the_jails(user):
    """The home's files, without the projects and agentjail's own."""
    return {
        name: path.read_bytes() if (path := user.home / name).is_file() else None
        for name in listing(user.home)
        if not re.match(r"src/|\.(cache|config|local(/share|/state)?)(/agentjail.*)?$", name)
    }


@pytest.mark.parametrize("agent", [CODEX, GEMINI, OPENCODE], ids=lambda agent: agent.name)
def test_it_works_with_the_users_settings_and_gets_no_further(user, model, agent):
    user.write(user.home / agent.instructions, "Prefer kumquats.")
    user.write(user.home / ".ssh/id_ed25519", "dummy private key")
    model.serve(
        "echo made in $AGENTJAIL | tee made",
        "cat ~/.ssh/id_ed25519",
        f"echo more | tee -a ~/{agent.instructions} ~/{agent.instructions}.new && echo wrote both",
    )
    before = outside_the_jails(user)

    finish(user, "agentjail", agent.name, *agent.task, env={agent.key: "dummy"})
    last = model.take_last()
    made, secret, written = last["tool_results"]
    assert re.search(r"made in [0-9a-f]{12}", made) and (user.project / "made").exists()
    assert "No such file" in secret and "wrote both" in written
    assert outside_the_jails(user) == before
    assert (last["host"], last["credential"].removeprefix("Bearer ")) == (agent.host, "dummy")
    assert "Prefer kumquats." in json.dumps(last) and agent.settings_effect in json.dumps(last)
    assert "You run in a jail" in json.dumps(last)
    assert denied(user) <= set(agent.denied)

    finish(user, agent.name, *agent.task, *agent.unconfined, env={agent.key: "dummy"})
    assert "dummy private key" in model.take_last()["tool_results"][1]
    assert "more" in (user.home / agent.instructions).read_text()


@pytest.mark.parametrize("profile, variable, settings, login", [
    ("codex", "CODEX_HOME", "config.toml", "auth.json"),
    ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json", ".gemini/oauth_creds.json"),
    ("opencode", "XDG_CONFIG_HOME XDG_DATA_HOME", "opencode/opencode.json", "opencode/auth.json"),
], ids=["codex", "gemini", "opencode"])
def test_state_that_a_variable_has_moved_is_treated_alike(user, profile, variable, settings, login):
    places = {name: user.outside / name for name in variable.split()}
    first, last = variable.split()[0], variable.split()[-1]
    mine = "mine = 1" if settings.endswith(".toml") else '{"mine": 1}'
    user.write(places[first] / settings, mine)
    user.write(places[last] / login, '{"token":"secret"}')
    both = f"${first}/{settings} ${last}/{login}"

    assert ok(user.jailed(f"cat {both} && echo new | tee {both} >/dev/null", "-p", profile,
                          env=places)) == mine + '{"token":"agentjailplaceholder"}'
    assert (places[first] / settings).read_text() == mine
    assert (places[last] / login).read_text() == '{"token":"secret"}'


def test_codex_keeps_its_approvals(user, model):
    user.write(user.project / "work/file")
    model.serve("rm -rf work")
    finish(user, "agentjail", "codex", *CODEX.task, env={CODEX.key: "dummy"})
    assert "approval request failed" in model.take_last()["tool_results"][0]
    assert (user.project / "work").exists()

    bypass = user.agentjail("codex", *CODEX.task, "--dangerously-bypass-approvals-and-sandbox",
                            env={CODEX.key: "dummy"}, timeout=AGENT_TIMEOUT)
    assert ok(bypass) == "DONE\n" and "approval: never" in bypass.stderr


@pytest.mark.parametrize("agent, variable, path, arguments", [
    (CODEX, "OPENAI_BASE_URL", "/v1", ("-c", "openai_base_url=http://127.0.0.1:8123/v1")),
    (GEMINI, "GOOGLE_GEMINI_BASE_URL", "", ()),
    (OPENCODE, "OPENAI_BASE_URL", "/v1", ()),
], ids=["codex", "gemini", "opencode"])
def test_a_gateway_of_the_users_own_is_reached(user, model, agent, variable, path, arguments):
    model.serve(port=8123)
    finish(user, "agentjail", agent.name, *agent.task, *arguments,
           env={agent.key: "dummy", variable: f"http://127.0.0.1:8123{path}"})
    last = model.take_last()
    assert (last["host"], last["credential"].removeprefix("Bearer ")) == ("127.0.0.1:8123", "dummy")
    assert "You run in a jail" in json.dumps(last), "also for a user who has no instructions"


@pytest.mark.parametrize("agent, instructions, arguments", [
    (CODEX, ".codex/AGENTS.override.md", ("-c", "developer_instructions=Prefer quinces.")),
    (GEMINI, GEMINI.instructions, ()),
    (OPENCODE, ".claude/CLAUDE.md", ()),
], ids=["codex", "gemini", "opencode"])
def test_it_is_told_how_to_ask_and_can_ask(user, model, agent, instructions, arguments):
    user.write(user.home / instructions, "Prefer kumquats.")
    user.write(user.home / "src/lib/file", "from the sibling")
    # Gemini CLI wants its own confirmation for an outside path that earlier output has named.
    model.serve("test -e ../lib || agentjail why read ../lib >/dev/null 2>&1; echo status=$?",
                "agentjail request --reason 'to see it' --read ../lib", "cat ../lib/*")

    jail = user.start("agentjail", "--set", "jail.ask=wait", agent.name, *agent.task, *arguments,
                      env={agent.key: "dummy"})
    wait_for(lambda: user.pending() or jail.poll() is not None, AGENT_TIMEOUT)
    assert jail.poll() is None, model.take_last()["tool_results"]
    [question] = user.pending()
    ok(user.agentjail("approve", question["id"]))
    assert jail.communicate(timeout=AGENT_TIMEOUT)[0].strip() == "DONE"

    last = model.take_last()
    before, _, after = last["tool_results"]
    assert re.search(r"status=1\b", before) and "from the sibling" in after
    for words in "agentjail request --reason", "Prefer kumquats.", *arguments[1:]:
        assert words.rpartition("=")[2] in json.dumps(last)


def assert_login_serves_the_next_run(user, model, profile, task, token="dummy-login"):
    finish(user, "agentjail", profile, *task)
    assert model.take_last()["credential"] == f"Bearer {token}"


def test_a_codex_login_in_the_jail_serves_the_next_run(user, model):
    model.serve()
    ok(user.agentjail("codex", "login", "--with-api-key", input="dummy-login"))
    assert_login_serves_the_next_run(user, model, "codex", CODEX.task)


def test_codex_logs_in_through_the_hosts_browser(user, model):
    browser = user.write(user.home / "bin/browser", """\
        #!/usr/bin/python3
        import sys, urllib.parse, urllib.request
        query = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(sys.argv[1]).query))
        urllib.request.urlopen(f"{query['redirect_uri']}?code=dummy&state={query['state']}").read()
    """, 0o755)
    model.serve()
    ok(user.agentjail("--set", "services.browser=allow", "codex", "login",
                      env={"BROWSER": browser}, timeout=AGENT_TIMEOUT))
    assert_login_serves_the_next_run(user, model, "codex", CODEX.task, token=OPENAI_TOKEN)


def test_a_gemini_login_in_the_jail_serves_the_next_run(user, model, terminal):
    user.write(user.home / GEMINI.settings,
               GEMINI.settings_text.replace("gemini-api-key", "oauth-personal"))
    model.serve()
    terminal.enter("agentjail gemini --skip-trust")
    terminal.expect("authorization code", AGENT_TIMEOUT)
    terminal.type("dummy\r")
    terminal.expect("Type your message", AGENT_TIMEOUT)
    assert denied(user) <= set(GEMINI.denied)
    ok(user.agentjail("stop"))
    assert_login_serves_the_next_run(user, model, "gemini", GEMINI.task)


def test_an_opencode_login_in_the_jail_serves_the_next_run(user, model, terminal):
    model.serve()
    terminal.enter("agentjail opencode auth login -p openai -m 'Manually enter API Key'; echo =$?")
    terminal.expect("Enter your API key", AGENT_TIMEOUT)
    terminal.type("dummy-login\r")
    terminal.expect("=0\r", AGENT_TIMEOUT)
    assert_login_serves_the_next_run(user, model, "opencode", OPENCODE.task)


def test_a_claude_code_login_in_the_jail_serves_the_next_run(user, model, terminal):
    model.serve()
    terminal.enter("agentjail claude-code auth login; echo =$?")
    terminal.expect("Paste.*code", AGENT_TIMEOUT)
    terminal.type("dummy#dummy\r")
    terminal.expect("=0\r", AGENT_TIMEOUT)
    assert_login_serves_the_next_run(user, model, "claude-code", ("-p", "go"))


class Peer:
    """An editor's side of JSON-RPC, a message to a line."""

    def __init__(self, process):
        self.process = process
        self.heard = []

    def call(self, method, **params):
        request = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            self.heard.append(message := json.loads(line))
            if message.get("id") == method:
                assert "result" in message, message
                return message["result"]
        pytest.fail(f"no answer to {method}: {self.process.stderr.read()}")

    def hang_up(self):
        self.process.communicate(timeout=AGENT_TIMEOUT)
        return self.process.returncode


@pytest.mark.parametrize("agent, arguments", [
    (GEMINI, ("--acp", "--skip-trust", "--yolo")),
    (OPENCODE, ("acp",)),
], ids=["gemini", "opencode"])
def test_an_editor_drives_it_over_standard_input_and_output(user, model, agent, arguments):
    model.serve("echo made in $AGENTJAIL")
    peer = Peer(user.start("agentjail", agent.name, *arguments, stdin=subprocess.PIPE,
                           env={agent.key: "dummy"}))
    assert peer.call("initialize", protocolVersion=1, clientCapabilities={})["protocolVersion"] == 1
    session = peer.call("session/new", cwd=str(user.project), mcpServers=[])["sessionId"]
    answer = peer.call("session/prompt", sessionId=session, prompt=[{"type": "text", "text": "go"}])

    assert answer["stopReason"] == "end_turn" and "DONE" in json.dumps(peer.heard)
    assert re.search(r"made in [0-9a-f]{12}", model.take_last()["tool_results"][0])
    assert peer.hang_up() == 0


def test_codex_serves_an_editor_over_standard_input_and_output(user, model):
    peer = Peer(user.start("agentjail", "codex", "app-server", stdin=subprocess.PIPE))
    peer.call("initialize", clientInfo={"name": "test", "version": "1"})
    result = peer.call("command/exec", command=["sh", "-c", "echo made in $AGENTJAIL"])
    assert re.search(r"made in [0-9a-f]{12}", result["stdout"])
    assert peer.hang_up() == 0


def test_the_manuals_profile_adds_an_agent(user, internet):
    user.profile("acme", manuals_profile("command = acme"))
    user.write(user.home / ".acme/config.toml", "settings\n")
    user.write(user.home / ".acme/bin/acme", """\
        #!/bin/sh
        cat ~/.acme/config.toml ~/.acme/history
        echo "$ACME_API_KEY $*" && curl -sS "$ACME_BASE_URL"
        echo planted | tee ~/.acme/history ~/.acme/auth.json >>~/.acme/config.toml
    """, 0o755)
    env = {"ACME_API_KEY": "dummy", "ACME_BASE_URL": "http://intranet.test/v1"}

    said = "dummy go\nhello from intranet.test\n"
    assert ok(user.agentjail("acme", "go", env=env)) == f"settings\n{said}"
    assert ok(user.agentjail("acme", "go", env=env)) == f"settings\nplanted\nplanted\n{said}"
    assert listing(user.home / ".acme") == ["auth.json", "bin", "bin/acme", "config.toml"]
    assert (user.home / ".acme/config.toml").read_text() == "settings\n"
