"""Claude Code's variables, its other hosts, and the manual's recipes for Bedrock and Vertex."""

import json
import re
from pathlib import Path

import pytest

import test_claude_code
from rig.desktop import Desktop
from rig.laptop import TIMEOUT
from rig.live import LiveJail
from rig.user import ok
from test_claude_code import KEY, claude

pytestmark = pytest.mark.gates("seccomp")
model = test_claude_code.model
MANUAL = Path(__file__).parents[2] / "docs/claude-code.md"
SECRET = "canary4f9Qz7Lm2Xw8Rt5Yb1"
CONNECT = "curl -s -o /dev/null https://mcp-proxy.anthropic.com/ && echo reached"
WAIT = ("-p", "claude-code", "--set", "jail.ask=wait")


@pytest.mark.large
@pytest.mark.parametrize("where", ["environment", "settings"])
def test_commands_run_although_it_is_told_to_scrub_their_variables(user, model, where):
    scrub = {"CLAUDE_CODE_SUBPROCESS_ENV_SCRUB": "1"}
    if where == "settings":
        user.write(user.home / ".claude/settings.json", json.dumps({"env": scrub}))
    model.serve("printenv ANTHROPIC_API_KEY")
    env = KEY | {"MAX_THINKING_TOKENS": "0"} | (scrub if where == "environment" else {})

    ok(claude(user, "--allowedTools", "Bash", env=env))
    [(failed, key)] = model.results()
    assert not failed and "placeholder" in key and list(user.project.iterdir()) == []


@pytest.mark.large
def test_a_variable_that_no_profile_lists_has_its_effect(user, model):
    model.serve()
    ok(claude(user, "--model", "claude-sonnet-4-5", env=KEY | {"MAX_THINKING_TOKENS": "4321"}))
    assert model.last()["request"]["thinking"]["budget_tokens"] == 4321


@pytest.mark.large
@pytest.mark.parametrize("cloud, host", [("BEDROCK", "bedrock-runtime.us-east-1.amazonaws.com"),
                                         ("VERTEX", "aiplatform.googleapis.com")])
def test_the_manuals_recipe_keeps_the_secret_out(user, model, cloud, host):
    [recipe] = [text for text in re.findall(r"```ini\n(.*?)```", MANUAL.read_text(), re.S)
                if cloud in text]
    user.write(user.home / ".config/agentjail/config.ini", recipe)
    user.write(user.home / ".config/gcloud/saved", SECRET)
    user.write(user.outside / "gcloud", "#!/bin/sh\ncat ~/.config/gcloud/saved\n", 0o755)
    model.serve("cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep _TOKEN")

    result = claude(user, env={"AWS_BEARER_TOKEN_BEDROCK": SECRET,
                               "PATH": f"{user.outside}:{user.env['PATH']}"})
    assert (ok(result), result.stderr) == ("DONE\n", "")
    assert (model.last()["host"], model.last()["credential"]) == (host, f"Bearer {SECRET}")
    assert "agentjail" in model.results()[0][1] and SECRET not in model.results()[0][1]


@pytest.mark.parametrize("button, output", [("Always (all projects)", "reached\n"),
                                            ("Never (all projects)", "")])
def test_connectors_are_asked_about_once_for_all_projects(user, model, button, output):
    model.serve()
    user.env["CURL_CA_BUNDLE"] = user.env["SSL_CERT_FILE"] = user.env["NODE_EXTRA_CA_CERTS"]
    other = user.mkdir(user.home / "src/other")
    running = LiveJail(user, *WAIT, cwd=other)
    desktop = Desktop(user).start_server()
    first = user.start_jailed(CONNECT, *WAIT)
    desktop.press(button)
    assert first.communicate(timeout=TIMEOUT)[0] == output

    assert running.run(CONNECT)[1] == output
    running.finish()
    later = user.jailed(CONNECT, *WAIT, cwd=other)
    assert (later.stdout, later.stderr) == (output, "")

    ok(user.agentjail("revoke", "--allow", "mcp-proxy.anthropic.com:443", cwd=other))
    again = LiveJail(user, *WAIT)
    again.send(CONNECT)
    assert again.answer("deny")["subject"] == "mcp-proxy.anthropic.com:443"
    again.finish()


@pytest.mark.parametrize("profile, host", [
    ("claude-code", "http-intake.logs.us5.datadoghq.com"),
    ("claude-code", "browser-intake-us5-datadoghq.com"),
    ("codex", "ab.chatgpt.com"), ("gemini", "play.googleapis.com")])
def test_telemetry_is_refused_without_a_question_or_a_word(user, internet, profile, host):
    result = user.jailed(f"getent hosts {host}", "-p", profile, "--set", "jail.ask=wait")
    assert (result.stdout, result.stderr) == ("", "")
    assert {line["verdict"] for line in user.audit() if line.get("subject") == host} == {"deny"}
