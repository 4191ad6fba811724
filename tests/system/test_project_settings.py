"""The agents' and editors' settings in a project, which are covered only if they hold a secret."""

import pytest

from rig.user import ok
from test_redacted_settings import CANARY, JSON, TOML

AGENT = ("-p", "agent")
LOCAL = ".claude/settings.local.json"
FILES = {
    **dict.fromkeys((".mcp.json", LOCAL, ".claude/settings.json", ".cursor/mcp.json",
                     ".vscode/mcp.json", ".gemini/settings.json", "opencode.json"), JSON),
    "opencode.jsonc": "// mine\n" + JSON,
    ".codex/config.toml": TOML,
}


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


@pytest.mark.parametrize("flags", [(), ("--set", "jail.checkpoints=off")])
def test_their_secrets_are_placeholders_which_are_no_change(user, flags):
    for name, text in FILES.items():
        user.write(user.project / name, text)
    search = f"grep -rl kumquat . | wc -l; grep -rl {CANARY} . | wc -l"
    assert ok(user.free(search)) == "9\n9\n"

    result = user.jailed(f"{search}; ! echo >>{LOCAL} && touch new .claude/notes; git add -A",
                         *AGENT, *flags)
    assert ok(result) == "9\n0\n" and "agentjail restore" not in result.stderr
    assert "[secrets]" in result.stderr
    assert ok(user.free("git ls-files")) == ".claude/notes\nnew\n"
    if not flags:
        assert "json" not in ok(user.agentjail("diff"))
        ok(user.agentjail("undo"))
        assert not (user.project / "new").exists()
    assert all((user.project / name).read_text() == text for name, text in FILES.items())


def test_one_that_is_tracked_or_holds_no_secret_is_an_ordinary_watched_file(user):
    plain = '{"permissions": {"allow": ["Bash(npm test:*)"]}, "env": {"DEBUG": "1"}}'
    user.write(user.project / LOCAL, plain)
    user.write(user.project / "opencode.json", "")
    user.write(user.project / ".mcp.json", JSON)
    ok(user.free("git add .mcp.json"))
    result = user.jailed("grep $PWD/ /proc/self/mountinfo | grep -v /.git; "
                         f"sed -i s/npm/make/ {LOCAL}", *AGENT)
    assert ok(result) == "" and f"{LOCAL} changed" in result.stderr
    assert (user.project / LOCAL).read_text() == plain


def test_each_is_still_watched(user):
    paths = " ".join(FILES)
    ok(user.jailed(f"mkdir -p $(dirname {paths}); echo {{}} | tee {paths}", *AGENT))
    assert [name for name in FILES if (user.project / name).exists()] == []
    ok(user.agentjail("restore", "--quarantined"))
    assert all((user.project / name).exists() for name in FILES)


def test_a_link_with_such_a_name_uncovers_no_other_file(user):
    user.write(user.project / ".env", f"API_KEY={CANARY}\n")
    user.link(user.project / ".mcp.json", user.project / ".env")
    user.assert_walled(f"grep {CANARY} .env .mcp.json", *AGENT)


def test_a_damaged_one_is_hidden_and_the_cure_works(user):
    user.write(user.project / ".mcp.json", JSON[:-5])
    result = user.jailed("cat .mcp.json", *AGENT)
    assert CANARY not in ok(result) and "--read" in result.stderr
    assert CANARY in ok(user.jailed("cat .mcp.json", *AGENT, "--read", ".mcp.json"))


@pytest.mark.parametrize("name, is_sent", [(".mcp.json", True), ("unwatched.json", False)])
def test_a_header_goes_to_its_servers_url_only_from_a_watched_file(user, received, name, is_sent):
    for each in (".mcp.json", "unwatched.json"):
        user.write(user.project / each, JSON)
    script = f"""curl -sS -H "Authorization: $(grep -o 'Bearer [^"]*' {name})" https://kept.test/"""
    ok(user.jailed(script, *AGENT, "--set", "filesystem.unwatched.json=redact",
                   "--allow", "kept.test"))
    [request] = received()
    assert (request["headers"]["authorization"] == f"Bearer {CANARY}") == is_sent
