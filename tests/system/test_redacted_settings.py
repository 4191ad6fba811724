"""Agents' and toolchains' settings, which the jail gets with placeholders for their secrets."""

import json
import shutil
from pathlib import Path

import pytest

from rig.user import ok
from test_kept_copies import set_aside

CANARY = "Zq7canary4Xk9Tw2Lm8Vb5Rj3"
REDACT = ("--set", "filesystem.~/.tool/a.json=redact")
KEPT = ("--set", "jail.home=persistent")
WITHOUT_NAMESPACES = ("--set", "jail.namespaces=off")
SERVERS = {
    "web": {"url": "https://kept.test/mcp", "headers": {"Authorization": f"Bearer {CANARY}"}},
    "local": {"command": "serve", "args": ["--api-key", CANARY], "env": {"ACME_TOKEN": CANARY}},
}
JSON = json.dumps({"theme": "kumquat", "mcpServers": SERVERS})
TOML = f'theme = "kumquat"\n[mcp_servers.local.env]\nACME_TOKEN = "{CANARY}"\n'
DOTENV = f"THEME=kumquat\nACME_TOKEN={CANARY}\n"
NPMRC = f"theme=kumquat\n//mirror.test/:_authToken={CANARY}\n"
GIT = f'[remote "kumquat"]\n\turl = https://me:{CANARY}@forge.test/a.git\n'
SCRIPT = f"""\
    if [ -n "${{BASH-}}" ]; then
        THEME="kumquat"
    fi
    export ACME_TOKEN='{CANARY}' DATABASE_URL=postgres://me:{CANARY}@db.test/shop
"""
FILES = {
    "claude-code": {
        ".claude.json": JSON,
        ".claude/settings.json": json.dumps({"env": {"THEME": "kumquat", "ACME_TOKEN": CANARY}}),
        ".claude/skills/tools/.env": DOTENV,
        ".claude/plugins/known_marketplaces.json":
            json.dumps({"kumquat": {"source": {"url": f"https://me:{CANARY}@forge.test/a.git"}}}),
        ".claude/plugins/cache/shop/tools/1.0/.mcp.json": JSON,
        ".claude/plugins/cache/shop/tools/1.0/.claude-plugin/plugin.json": JSON,
        ".claude/plugins/marketplaces/shop/plugins/tools/.mcp.json": JSON,
        ".claude/plugins/marketplaces/shop/.git/config": GIT,
    },
    "codex": {".codex/config.toml": TOML, ".codex/agents/helper.toml": TOML,
              ".agents/skills/tools/.env": DOTENV},
    "gemini": {
        ".gemini/settings.json": JSON,
        ".gemini/.env": DOTENV,
        ".gemini/extensions/tools/.env": DOTENV,
        ".gemini/extensions/tools/gemini-extension.json": JSON,
    },
    "opencode": {".config/opencode/opencode.json": JSON,
                 ".config/opencode/accounts.json": JSON,
                 ".config/opencode/opencode.jsonc": "// mine\n" + JSON},
    "toolchains": {
        ".cargo/config.toml": f'[registries.kumquat]\ntoken = "{CANARY}"\n',
        ".config/mise/config.toml": f'[env]\nTHEME = "kumquat"\nACME_TOKEN = "{CANARY}"\n',
        ".nvm/versions/node/v22.0.0/etc/npmrc": NPMRC,
        ".npm-global/etc/npmrc": NPMRC,
        ".virtualenvs/postactivate": SCRIPT,
        ".virtualenvs/other/bin/postactivate": SCRIPT,
        ".virtualenvs/other/bin/activate": SCRIPT,
        ".virtualenvs/other/pip.conf":
            f"[global]\nindex-url = https://me:{CANARY}@kumquat.test/simple\n",
        ".local/share/virtualenvs/other-1a2b/bin/activate": SCRIPT,
        "miniconda3/envs/other/etc/conda/activate.d/env_vars.sh": SCRIPT,
        ".conda/envs/other/conda-meta/state":
            json.dumps({"env_vars": {"THEME": "kumquat", "ACME_TOKEN": CANARY}}),
    },
}


@pytest.fixture
def settings(user):
    return user.write(user.home / ".tool/a.json", JSON, 0o600)


@pytest.mark.parametrize("flags", [(), ("--ephemeral",), ("--read", "~")])
@pytest.mark.parametrize("profile", FILES)
def test_the_settings_arrive_and_their_secrets_do_not(user, profile, flags):
    paths = [str(user.write(user.home / name, text)) for name, text in FILES[profile].items()]
    for word, count in (("kumquat", len(paths)), (CANARY, 0)):
        search = f"grep -l {word} {' '.join(paths)} | wc -l"
        result = user.jailed(search, "-p", profile, *flags)
        assert int(ok(result)) == count and "warning" not in result.stderr.replace(
            "warning: this kernel", ""), result
        assert int(ok(user.free(search))) == len(paths)


@pytest.mark.parametrize("profile", ["claude-code", "codex", "gemini", "opencode"])
def test_a_wide_grant_shows_no_secret_of_another_agent(user, profile):
    files = {".claude/settings.json": JSON, ".gemini/settings.json": JSON, ".gemini/.env": DOTENV,
             ".gemini/extensions/tools/.env": DOTENV, **FILES["codex"], **FILES["opencode"]}
    for name, text in files.items():
        user.write(user.home / name, text)
    search = f"grep -rl {CANARY} ~ | sort"
    assert ok(user.jailed(search, "-p", profile, "--read", "~")) == ""
    assert len(ok(user.free(search)).split()) == len(files)


def test_opencode_gets_its_packages_as_they_are_and_no_backup(user):
    packages = '{"dependencies": {"jsonwebtoken": "^9.0.0"}}'
    user.write(user.home / ".config/opencode/package.json", packages)
    user.write(user.home / ".config/opencode/opencode.json.backup-17", JSON)
    result = user.jailed("cat ~/.config/opencode/*.json*", "-p", "opencode")
    assert ok(result) == packages and "hidden" not in result.stderr


def test_a_plugin_stays_read_only(user):
    path = user.write(user.home / ".claude/plugins/cache/shop/tools/1.0/.mcp.json", JSON)
    user.assert_walled(f"echo >>{path}", "-p", "claude-code")


def test_settings_linked_into_the_project_are_redacted_and_read_only_there(user):
    path = user.write(user.project / "claude/settings.json", JSON)
    user.link(user.home / ".claude/settings.json", path)
    inside = ok(user.jailed(f"cat {path} ~/.claude/settings.json", "-p", "claude-code"))
    assert inside.count("kumquat") == 2 and CANARY not in inside
    user.assert_walled(f"echo >>{path}", "-p", "claude-code")


def test_a_wider_grant_leaves_the_jail_its_changed_settings(user, settings):
    ok(user.jailed("sed -i s/kumquat/quince/ ~/.tool/a.json", *REDACT, *KEPT))
    result = user.jailed("cat ~/.tool/a.json; echo >>~/.tool/a.json", *REDACT, *KEPT, "--read", "~")
    assert "quince" in ok(result) and set_aside(result) == [] and settings.read_text() == JSON


def test_a_linked_skill_arrives_whole(user):
    user.write(user.home / "shared/tools/SKILL.md", "Pick one.\n")
    user.write(user.home / "shared/tools/.env", DOTENV)
    user.link(user.home / ".claude/skills/tools", user.home / "shared/tools")
    inside = ok(user.jailed("cd ~/.claude/skills/tools; cat SKILL.md .env", "-p", "claude-code"))
    assert inside.startswith("Pick one.\nTHEME=kumquat") and CANARY not in inside


def test_a_file_that_a_kept_home_had_mounted_becomes_a_copy(user):
    path = user.write(user.home / ".cargo/config.toml", TOML)
    assert ok(user.jailed(f"cat {path}", "-p", "rust", "--read", path)) == TOML
    result = user.jailed(f"cat {path}", "-p", "rust")
    assert "kumquat" in ok(result) and CANARY not in result.stdout and set_aside(result) == []


def test_a_project_that_asks_for_a_redacted_file_is_described(user):
    user.write(user.project / ".agentjail.ini", "[filesystem]\n~/.npmrc = redact\n")
    result = user.agentjail("trust", "--yes")
    assert "can read, with placeholders for its secrets, ~/.npmrc" in ok(result) + result.stderr


def test_a_redacted_activation_script_still_runs(user):
    ok(user.free("/usr/bin/python3 -m venv --without-pip ~/.virtualenvs/other"))
    script = user.home / ".virtualenvs/other/bin/activate"
    text = script.read_text()
    script.write_text(f"{text}export ACME_TOKEN={CANARY}\n")
    inside = ok(user.jailed(f"cat {script}; . {script}; which python", "-p", "python"))
    assert inside.startswith(text) and CANARY not in inside
    assert inside.endswith(f"{script.parent}/python\n")


@pytest.mark.parametrize("flags", [(), KEPT, WITHOUT_NAMESPACES, KEPT + WITHOUT_NAMESPACES])
def test_the_jail_has_a_writable_copy_with_the_same_placeholders_in_each_run(user, settings, flags):
    user.expected_gate = None
    script = "stat -c %a ~/.tool/a.json; cat ~/.tool/a.json; touch ~/.tool/a.json"
    first, second = (ok(user.jailed(script, *REDACT, *flags)) for _ in range(2))
    assert first == second and first.startswith("600\n") and CANARY not in first
    assert json.loads(first[4:])["theme"] == "kumquat" and settings.read_text() == JSON


def test_without_namespaces_a_secret_among_granted_files_is_named(user):
    user.expected_gate = None
    exposed = user.write(user.home / ".virtualenvs/one/bin/postactivate", SCRIPT)
    clean = user.write(user.home / ".virtualenvs/two/bin/postactivate", "echo clean\n")
    result = user.jailed("sh ~/.virtualenvs/two/bin/postactivate", "-p", "python",
                         *WITHOUT_NAMESPACES)
    assert ok(result) == "clean\n" and f"{exposed} is not redacted" in result.stderr
    assert str(clean) not in result.stderr


@pytest.mark.parametrize("name, text", [
    ("/etc/environment", f"https_proxy=http://me:{CANARY}@kumquat.test:3128\n"),
    ("/etc/npmrc", NPMRC),
    ("/etc/pip.conf", f"[global]\nindex-url = https://me:{CANARY}@kumquat.test/simple\n"),
], ids=["environment", "npm", "pip"])
def test_the_systems_settings_are_redacted(user, name, text):
    Path(name).write_text(text)
    try:
        inside = ok(user.jailed(f"cat {name}", "-p", "agent"))
        assert "kumquat" in inside and CANARY not in inside
        assert ok(user.free(f"cat {name}")) == text
    finally:
        Path(name).unlink()


def test_why_names_the_cure_and_it_works(user, settings):
    user.profile("tool", "[filesystem]\n~/.tool/a.json = redact\n")
    assert "--read PATH" in ok(user.agentjail("why", "-p", "tool", "read", settings))
    assert ok(user.jailed(f"cat {settings}", "-p", "tool", "--read", settings)) == JSON


def test_a_link_of_a_dotfile_manager_gives_the_format_by_its_own_name(user):
    target = user.write(user.home / "dotfiles/gemini", DOTENV)
    user.link(user.home / ".gemini/.env", target)
    inside = ok(user.jailed(f"cat ~/.gemini/.env {target}", "-p", "gemini", "--read", "~/dotfiles"))
    assert inside.count("THEME=kumquat") == 2 and CANARY not in inside


def test_no_other_rule_copies_the_real_file(user, settings):
    user.link(user.home / ".other/linked.json", settings)
    user.link(user.home / ".named.json", settings)
    flags = [f"--set=filesystem.~/{name}=copy" for name in (".tool", ".other", ".named.json")]
    inside = ok(user.jailed("cat ~/.tool/a.json ~/.other/linked.json ~/.named.json", *flags,
                            *REDACT))
    assert inside.count("kumquat") == 3 and CANARY not in inside


@pytest.mark.parametrize("name", [".claude.json", ".claude/settings.json"])
def test_a_damaged_file_is_hidden_with_its_cause_and_cure(user, name):
    path = user.write(user.home / name, JSON[:-5])
    result = user.jailed(f"! cat {path}", "-p", "claude-code")
    explained = ok(user.agentjail("explain", "claude-code"))
    for text in (result.stderr, explained):
        assert f"{path} is hidden" in text and "JSON" in text and f"--read {path}" in text
    assert CANARY not in ok(result) + result.stderr + explained


def test_a_kept_copy_outlasts_a_damaged_original_and_is_merged_without_secrets(user, settings):
    ok(user.jailed("sed -i s/kumquat/quince/ ~/.tool/a.json", *REDACT, *KEPT))
    user.write(settings, JSON[:-5])
    assert "quince" in ok(user.jailed("cat ~/.tool/a.json", *REDACT, *KEPT))

    user.write(settings, json.dumps({**json.loads(JSON), "password": CANARY}))
    result = user.jailed("cat ~/.tool/a.json", *REDACT, *KEPT)
    assert json.loads(ok(result)).keys() == {"theme", "mcpServers", "password"}
    assert "quince" in result.stdout and set_aside(result) == [] and stored_secrets(user) == []


def test_other_projects_entries_are_gone(user):
    user.init_repository()
    ok(user.free("git worktree add -q ../branch"))
    own, other, worktree = str(user.project), f"{user.project}2", user.project.parent / "branch"
    entry = {"hasTrustDialogAccepted": True, "mcpServers": SERVERS}
    user.write(user.home / ".claude.json", json.dumps({
        "lastPrompt": "cut \ud83d", "whole": "\U0001f600",
        "projects": {own: {"allowedTools": ["Read"]}, other: entry, str(user.home): entry},
        "githubRepoPaths": {"me/app": [other, own], "me/other": [other]},
    }))
    for directory in (user.project, worktree):
        inside = ok(user.jailed("cat ~/.claude.json", "-p", "claude-code", cwd=directory))
        assert json.loads(inside) == {
            "lastPrompt": "cut \ufffd", "whole": "\U0001f600",
            "projects": {own: {"allowedTools": ["Read"]},
                         str(user.home): {"hasTrustDialogAccepted": True}},
            "githubRepoPaths": {"me/app": [own]},
        }
    assert "kept.test" not in ok(user.agentjail("explain", "claude-code"))


def test_explain_lists_each_secret_of_a_file_outside_and_inside(user, settings):
    flags = (*REDACT, "--set", "secrets.ACME_TOKEN=acme.test")
    outside = ok(user.agentjail("explain", "--json", *flags))
    assert json.loads(outside)["secrets"] == [
        {"name": f"mcpServers.{name}", "source": "file", "file": str(settings), "hosts": hosts}
        for name, hosts in (("web.headers.Authorization", ["kept.test"]), ("local.args", []),
                            ("local.env.ACME_TOKEN", ["acme.test"]))]
    inside = ok(user.jailed("agentjail explain", *REDACT))
    assert f"ACME_TOKEN is a placeholder; its value comes from {settings} and may go to no host" \
        in inside
    assert CANARY not in outside + inside


@pytest.mark.gates("seccomp")
def test_a_well_known_key_works_in_its_services_header(user, received):
    user.write(user.home / ".tool/.env", f"BRAVE_API_KEY={CANARY}\n")
    script = """. ~/.tool/.env; echo $BRAVE_API_KEY
        curl -sS -o /dev/null -H "X-Subscription-Token: $BRAVE_API_KEY" https://kept.test/"""
    inside = ok(user.jailed(script, "--set", "filesystem.~/.tool/.env=redact",
                            "--set", "jail.secret-hosts=BRAVE_API_KEY kept.test",
                            "--allow", "kept.test"))
    [request] = received()
    assert request["headers"]["x-subscription-token"] == CANARY and CANARY not in inside


def test_a_secret_without_a_host_is_named_once(user):
    def notices():
        return [line for line in user.jailed("true", *REDACT).stderr.splitlines() if "host" in line]

    path = user.write(user.home / ".tool/a.json", json.dumps({"env": {"ACME_TOKEN": CANARY}}))
    [line] = notices()
    assert str(path) in line and "[secrets]: ACME_TOKEN = HOST" in line and notices() == []
    user.write(path, json.dumps({"env": {"ACME_TOKEN": CANARY, "NEW_TOKEN": CANARY}}))
    assert len(notices()) == 1


def test_on_the_hosts_network_only_a_secret_with_a_host_is_real(user):
    user.expected_gate = None
    user.write(user.home / ".claude.json",
               json.dumps({"primaryApiKey": "sk-ant-api03-" + "real" * 9, "password": CANARY}))
    result = user.jailed("cat ~/.claude.json | tee ~/.claude.json.backup", "-p", "claude-code",
                         "--set", "jail.network=host")
    assert "realreal" in ok(result) and CANARY not in result.stdout
    assert "the jail holds the real primaryApiKey" in result.stderr
    assert "realreal" not in ok(user.jailed("cat ~/.claude.json*", "-p", "claude-code"))


def test_on_the_hosts_network_a_secret_stays_as_it_is_written(user):
    user.expected_gate = None
    server = {"url": "https://me:a%40b@kept.test/",
              "headers": {"Authorization": "Basic dTpwdw==", "X-Token": 'a"b'}}
    user.write(user.home / ".claude.json", json.dumps({"server": server}))
    result = user.jailed("echo $ANTHROPIC_BASE_URL; cat ~/.claude.json", "-p", "claude-code",
                         "--set", "jail.network=host", env={"ANTHROPIC_BASE_URL": server["url"]})
    url, settings = ok(result).split("\n", 1)
    assert url == server["url"] and json.loads(settings) == {"server": server}
    assert result.stderr.count("the jail holds the real server.") == 3


@pytest.mark.parametrize("flags", [(), ("-p", "claude-code")])
def test_claude_codes_backups_stay_hidden_under_a_wide_grant(user, flags):
    for name in (".claude.json.backup", ".claude/backups/.claude.json.backup.17"):
        user.write(user.home / name, JSON)
    search = f"grep -rl {CANARY} ~ | wc -l"
    assert ok(user.jailed(search, "--read", "~", *flags)) == "0\n"
    assert ok(user.free(search)) == "2\n"
    ok(user.jailed("mkdir -p ~/.claude/backups && touch ~/.claude/backups/a ~/.claude.json.backup",
                   *flags))


def test_one_helper_redacts_all_files_and_none_starts_without_one(user):
    def helpers():
        ok(user.run("strace", "-fo", user.outside / "trace", "-e", "trace=execve", "agentjail",
                    "-p", "gemini", "--set", "jail.checkpoints=off", "--", "true"))
        return (user.outside / "trace").read_text().count('["agentjail-parse"')

    assert helpers() == 0
    for name, text in FILES["gemini"].items():
        user.write(user.home / name, text)
    assert helpers() == 1


def stored_secrets(user):
    homes = user.home / ".local/share/agentjail/homes"
    return [path for path in homes.rglob("*") if path.is_file() and CANARY in path.read_text()]


def leave_plain_copies(user, script, has_bases):
    """Version 0.1.0 copied the file as it was, and kept no bases."""
    ok(user.jailed(script, "-p", "claude-code", "--set", "filesystem.~/.claude.json=copy"))
    if not has_bases:
        shutil.rmtree(*user.home.glob(".local/share/agentjail/homes/*/*/bases"))
    assert stored_secrets(user) != []


@pytest.mark.parametrize("has_bases", [False, True])
@pytest.mark.parametrize("host_changes", [False, True])
def test_real_secrets_leave_an_old_kept_home_and_the_jails_settings_stay(user, has_bases,
                                                                         host_changes):
    old = {**json.loads(JSON), "projects": {"/elsewhere": {"mcpServers": SERVERS}}}
    path = user.write(user.home / ".claude.json", json.dumps(old))
    leave_plain_copies(user, """
        mkdir -p ~/.claude/backups
        sed -i 's/^{/{"jails": 1, /' ~/.claude.json
        tee ~/.claude.json.backup ~/.claude/backups/.claude.json.backup.17 <~/.claude.json
        echo mine >~/.claude.json.notes
    """, has_bases)
    if host_changes:
        user.write(path, json.dumps({**old, "hosts": 1}))

    result = user.jailed("cat ~/.claude.json; test -s ~/.claude.json.notes", "-p", "claude-code")
    inside = json.loads(ok(result))
    assert inside["jails"] == 1 and ("hosts" in inside) == host_changes
    assert inside["projects"] == {} and set_aside(result) == [] and stored_secrets(user) == []


@pytest.mark.parametrize("jails", ['{"password": "%s"}' % CANARY, JSON[:-5]],
                         ids=["secret", "damaged"])
def test_an_old_copy_with_a_secret_that_yours_lacks_is_set_aside(user, jails):
    path = user.write(user.home / ".claude.json", "{}")
    leave_plain_copies(user, f"echo '{jails}' >~/.claude.json", has_bases=False)
    user.write(path, '{"hosts": 1}')
    result = user.jailed("cat ~/.claude.json", "-p", "claude-code")
    assert "hosts" in ok(result) and CANARY not in result.stdout
    assert stored_secrets(user) == set_aside(result) != []
