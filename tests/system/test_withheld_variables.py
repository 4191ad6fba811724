"""Secrets that a wildcard of a built-in profile matches."""

import re

import pytest

from rig.user import ok

SECRETS = {
    "claude-code": {"ANTHROPIC_ADMIN_KEY": "canary", "CLAUDE_CODE_OAUTH_REFRESH_TOKEN": "canary"},
    "codex": {"OPENAI_WEBHOOK_SECRET": "canary", "OPENAI_ADMIN_KEY": "canary"},
    "gemini": {"GEMINI_API_KEY_2": "canary"},
    "opencode": {"OPENCODE_AUTH_CONTENT": "canary", "ANTHROPIC_ADMIN_KEY": "canary"},
}
SETTINGS = {
    "claude-code": {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8000", "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
                    "CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "60000",
                    "CLAUDE_CODE_CLIENT_KEY": "/etc/ssl/me.pem"},
    "codex": {"OPENAI_ORGANIZATION": "org-1"},
    "gemini": {"GEMINI_API_KEY_AUTH_MECHANISM": "bearer"},
    "opencode": {"OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX": "9", "OPENCODE_SERVER_PASSWORD": "pw"},
}
ADMIN_KEY = {"ANTHROPIC_ADMIN_KEY": "canary"}


def withheld(text):
    found = re.findall(r"(\w+) is withheld.* add '\1 = pass' under \[environment\]", text)
    return sorted(found)


@pytest.mark.parametrize("agent", SECRETS)
def test_settings_pass_and_each_withheld_secret_is_named(user, agent):
    host = SECRETS[agent] | SETTINGS[agent]
    result = user.agentjail("-p", agent, "--", "env", env=host)
    inside = dict(line.split("=", 1) for line in ok(result).splitlines())
    assert {name: inside[name] for name in host if name in inside} == SETTINGS[agent]

    explained = ok(user.agentjail("explain", "-p", agent, env=host))
    assert withheld(result.stderr) == withheld(explained) == sorted(SECRETS[agent])
    assert "canary" not in result.stdout + result.stderr + explained


@pytest.mark.parametrize("line, passes", [
    ("ANTHROPIC_ADMIN_KEY = pass", True),
    ("ANTHROPIC_* = pass", True),
    ("ANTH* = pass", True),
    ("ANTHROPIC_ADMIN_KEY = drop", False),
    ("ANTHROPIC_* = drop", False),
])
def test_a_rule_of_the_users_decides_without_a_warning(user, line, passes):
    user.profile("mine", f"[profile]\ninclude = claude-code\n[environment]\n{line}\n")
    result = user.agentjail("-p", "mine", "--", "env", env=ADMIN_KEY)
    assert ("ANTHROPIC_ADMIN_KEY=canary" in ok(result)) == passes
    assert "withheld" not in result.stderr


@pytest.mark.gates("seccomp")
@pytest.mark.parametrize("agent, name", [
    ("claude-code", "ANTHROPIC_BASE_URL"), ("codex", "OPENAI_BASE_URL"),
    ("opencode", "ANTHROPIC_BASE_URL"), ("opencode", "OPENAI_BASE_URL"),
])
def test_a_gateway_gets_the_password_in_its_url_and_the_jail_does_not(user, received, agent, name):
    env = {name: "https://me:can%40ary@kept.test/v1"}
    script = f"curl -sS -o /dev/null ${name} && env && agentjail explain"
    inside = ok(user.jailed(script, "-p", agent, env=env))
    assert re.search(rf"^{name}=https://me:\w+@kept.test/v1$", inside, re.M)
    assert f"# {name} is a placeholder; its value comes from your environment" in inside
    assert "can%40ary" not in inside and "can@ary" not in inside

    ok(user.free(f"curl -sS ${name}", env=env))
    jailed, free = (request["headers"]["authorization"] for request in received())
    assert jailed == free


@pytest.mark.parametrize("agent, name, value, stays", [
    ("claude-code", "CLAUDE_CODE_PROXY_URL", "http://me:canary@proxy.test", "@proxy.test"),
    ("claude-code", "ANTHROPIC_CUSTOM_HEADERS", 'X-Team: "é"\nX-Token: canary', 'X-Team: "é"\n'),
    ("opencode", "ANTHROPIC_CUSTOM_HEADERS", "X-Token: canary", "X-Token: "),
    ("opencode", "OPENCODE_CONFIG_CONTENT", '{"model": "a/b", "apiKey": "canary"}', '"a/b"'),
    ("opencode", "OPENCODE_CONFIG_CONTENT", '{"model": "a/b", "apiKey": "canary"', '"a/b"'),
    ("opencode", "OPENCODE_CONFIG_CONTENT", '\n{"model": "a/b", "apiKey": "canary"}', '"a/b"'),
    ("codex", "CODEX_ACCESS_TOKEN", "at-canary", "at-"),
])
def test_a_secret_inside_a_value_is_a_placeholder(user, agent, name, value, stays):
    def inside(*flags):
        return ok(user.agentjail("-p", agent, *flags, "--", "printenv", name, env={name: value}))

    assert stays in inside() and "canary" not in inside()
    assert inside("--env", name) == value + "\n"


def test_a_variable_under_secrets_gets_its_placeholder(user):
    result = user.agentjail("-p", "claude-code", "--set", "secrets.ANTHROPIC_ADMIN_KEY=a.test",
                            "--", "env", env=ADMIN_KEY | {"ANTHROPIC_API_KEY": "canary"})
    assert ok(result).count("agentjailplaceholder") == 2
    assert "canary" not in result.stdout and "withheld" not in result.stderr
