"""What an agent's settings name is granted. test_same_agent.py runs the real agents with it."""

import json
import shlex

import pytest

from rig.user import ok

AGENT = ("-p", "claude-code")
TOKEN = "ghp_" + "Zx81kQm4Vb7Tn2Lc9Rw5Hs3Jd6Fy0Ga1Pe4U"
BLOCK = "#!/bin/sh\necho blocked; exit 2\n"


def write(user, name, text="", mode=0o644):
    return user.write(user.home / name, json.dumps(text) if isinstance(text, dict) else text, mode)


def hook(user, command, file=".claude/settings.json", **more):
    group = {"matcher": "Bash", "hooks": [{"type": "command", "command": command}]}
    return write(user, file, {"hooks": {"PreToolUse": [group]}, **more})


def server(user, **settings):
    return write(user, ".claude.json", {"mcpServers": {"mine": settings}})


def warnings(result):
    return [line for line in result.stderr.splitlines() if "warning" in line]


def secrets_of(user):
    lines = ok(user.agentjail("explain", *AGENT)).splitlines()
    return "".join(line for line in lines if "hooks/.env" in line)


def assert_as_outside(user, command, expected="blocked\n"):
    outside, inside = user.free(command), user.jailed(command, *AGENT)
    assert (inside.stdout, inside.returncode, inside.stderr) == (expected, outside.returncode, "")
    assert outside.stdout == expected
    assert user.jailed(command, *AGENT, "--set", "jail.setup-files=").stdout != expected


def readable(user, *paths, flags=()):
    """Returns those of the files that the jail can read, and the warnings."""
    names = shlex.join(map(str, paths))
    result = user.jailed(f'for f in {names}; do [ ! -s "$f" ] || echo "$f"; done', *AGENT, *flags)
    return [path for path in paths if str(path) in ok(result).splitlines()], warnings(result)


@pytest.mark.parametrize("name, command", [
    (".claude/scripts/guard.sh", "~/.claude/scripts/guard.sh"),
    ("guard.sh", 'sh "$HOME"/guard.sh --strict'),
    ("My Hooks/guard", "true&&'{home}/My Hooks/guard'"),
    ("hooks/guard.sh", "bash -c 'cd ~/hooks; ./guard.sh'"),
    ("hooks/guard.sh", "${{NO_SUCH_DIR:-$HOME/hooks}}/guard.sh"),
])
def test_a_hook_blocks_wherever_it_lies(user, name, command):
    write(user, name, BLOCK, 0o755)
    command = command.format(home=user.home)
    hook(user, command)
    assert_as_outside(user, command)


def test_the_grant_is_read_only_and_explained(user):
    script = write(user, "hooks/status.sh", BLOCK, 0o755)
    write(user, ".claude/settings.json",
          "\ufeff" + json.dumps({"statusLine": {"command": str(script)}}, indent=1)
          .replace("\n", "\r\n"))
    origin = "statusLine/command in ~/.claude/settings.json"
    assert origin in ok(user.agentjail("why", *AGENT, "read", script))
    assert origin in ok(user.agentjail("explain", *AGENT))
    assert readable(user, script, flags=("--set", "jail.derive-grants=off")) == ([], [])
    user.assert_walled(f"echo >>{script}", *AGENT)


def test_a_script_gets_what_it_mentions_and_nothing_else_beside_it(user):
    write(user, "hooks/guard.py", """\
        import pathlib, subprocess
        from checks import shell
        import words
        directory = "./"
        here = pathlib.Path(__file__).parent
        for token in shell.split((here / "rules.txt").read_text()):
            token = token.strip()
            subprocess.run(["sh", pathlib.Path.home() / "lib/say.sh", words.PREFIX + token])
    """)
    write(user, "hooks/checks/shell.py", "from shlex import split\n")
    write(user, "hooks/words.py", "PREFIX = 'bl'\n")
    write(user, "hooks/rules.txt", "ocked\n")
    write(user, "lib/say.sh", 'echo "$1"\n')
    others = [write(user, name, "mine") for name in
              ("hooks/.env", "hooks/diary.txt", "hooks/other.sh", "hooks/checks/notes.txt")]
    hook(user, "python3 ~/hooks/guard.py")
    assert_as_outside(user, "python3 -B ~/hooks/guard.py")
    assert readable(user, *others) == ([], [])


@pytest.mark.parametrize("linked", [".claude", ".claude/hooks", ".claude/hooks/guard.sh"])
@pytest.mark.parametrize("named", [".claude", "dotfiles"])
def test_a_hook_that_a_dotfile_manager_has_linked(user, linked, named):
    write(user, "dotfiles/hooks/guard.sh", '. "$(dirname "$(readlink -f "$0")")/../lib/say.sh"')
    write(user, "dotfiles/lib/say.sh", BLOCK)
    user.link(user.home / linked, user.home / linked.replace(".claude", "dotfiles"))
    hook(user, f"sh ~/{named}/hooks/guard.sh")
    assert_as_outside(user, f"sh ~/{named}/hooks/guard.sh")


@pytest.mark.parametrize("file", [".claude/settings.json", "src/app/.claude/settings.json"])
def test_a_hook_on_the_search_path(user, file):
    write(user, "bin/guard", "#!/usr/bin/env python3\ntoken = print('blocked')\nexit(2)\n"
          if file.startswith(".") else BLOCK, 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"
    hook(user, "guard --strict", file)
    result = user.jailed("guard", *AGENT)
    assert (result.stdout, result.returncode, result.stderr) == ("blocked\n", 2, "")


def test_a_server_gets_its_package_with_placeholders(user):
    write(user, "src/mcp/package.json", {"main": "dist/index.js"})
    code = [write(user, f"src/mcp/{name}", text) for name, text in {
        "dist/index.js": "require('dotenv'); require('./tools/a'); require('../token.json')",
        "dist/tools/a.js": "let token = next();", "node_modules/dotenv/index.js": "1"}.items()]
    private = [write(user, f"src/mcp/{name}", TOKEN)
               for name in ("token.json", "mail.db", ".git/config", "dist/key.pem")]
    write(user, "src/mcp/.env", f"PORT=3000\nAPI_TOKEN={TOKEN}\n")
    write(user, "mcp.env", f"REGION=eu\nAPI_TOKEN={TOKEN}\n")
    server(user, command="node", args=[f"--env-file={user.home}/mcp.env", str(code[0])])

    shown, (warning,) = readable(user, *code, *private)
    assert shown == code and f"--read {private[0]}" in warning
    text = ok(user.jailed("cat ~/src/mcp/.env ~/mcp.env ~/src/mcp/dist/tools/a.js", *AGENT))
    assert "PORT=3000" in text and "REGION=eu" in text and "token = next();" in text
    assert text.count("API_TOKEN=ghp_") == 2 and TOKEN not in text


def test_only_a_file_that_the_settings_name_lends_its_keys(user):
    write(user, "hooks/guard.sh", "grep -q .env && exit 2")
    write(user, "hooks/.env", f"HF_TOKEN={TOKEN}\n")
    hook(user, "sh ~/hooks/guard.sh")
    assert "huggingface.co" not in secrets_of(user)
    hook(user, "sh ~/hooks/guard.sh --env-file ~/hooks/.env")
    assert "huggingface.co" in secrets_of(user)


def test_a_server_that_runs_as_a_module_of_its_own_environment(user):
    write(user, "src/mcp/pyproject.toml", '[project]\nname = "fruit"\n')
    write(user, "src/mcp/src/fruit/__main__.py", "print('blocked')\n")
    ok(user.free("cd ~/src/mcp; python3 -m venv --without-pip .venv; "
                 "echo $PWD/src >$(echo .venv/lib/*/site-packages)/fruit.pth"))
    server(user, command=f"{user.home}/src/mcp/.venv/bin/python", args=["-m", "fruit"])
    assert_as_outside(user, "~/src/mcp/.venv/bin/python -Bm fruit")


def test_a_secret_in_a_hook_becomes_a_placeholder_and_the_hook_still_blocks(user):
    script = write(user, "hooks/guard.sh", f"#!/bin/sh\nT={TOKEN}\necho $T; exit 2\n", 0o755)
    hook(user, str(script))
    result = user.jailed(f"{script}", *AGENT)
    assert result.returncode == 2 and result.stdout.startswith("ghp_")
    assert TOKEN not in result.stdout + result.stderr
    assert f"{script}, which has placeholders" in warnings(result)[0]
    assert readable(user, script, flags=("--set", "jail.network=host"))[0] == []
    assert user.jailed(f"{script}", *AGENT, "--read", script).stdout == TOKEN + "\n"


@pytest.mark.parametrize("name, text", [
    ("config.json", '{"sid": "%s"}'), ("config.yaml", "login: %s\n"), ("value.txt", "%s\n"),
    ("config.py", 'api_key = "%s"\n'), ("env.sh", "export ACME=%s\n"), ("secrets.py", 'a = "%s"'),
    ("env.sh", "acme %s"), ("config.py", 'key = os.getenv("ACME", "%s")'),
    ("config.js", "login(env.ACME || '%s')"),
])
def test_a_secret_beside_a_hook_is_not_readable(user, name, text):
    secret = TOKEN.removeprefix("ghp_")
    write(user, f"hooks/{name}", text % secret)
    write(user, "hooks/guard.sh", f'cat "$(dirname "$0")/{name}"')
    hook(user, "sh ~/hooks/guard.sh")
    assert secret in ok(user.free("sh ~/hooks/guard.sh"))
    result = user.jailed("sh ~/hooks/guard.sh", *AGENT)
    assert secret not in result.stdout + result.stderr and name in warnings(result)[0]
    assert "~/hooks" not in result.stderr.replace(warnings(result)[0], "")


@pytest.mark.parametrize("argument, file, cure", [
    ("~", "Documents/tax.txt", "grant the directories that it needs"),
    ("~/Documents", "Documents/tax.txt", "--read {home}/Documents,"),
    ("~/src/other", "src/other/package.json", "--read {home}/src/other,"),
    ("~/mail.sqlite", "mail.sqlite", "--read {home}/mail.sqlite,"),
    ("~/gcp-credentials.json", "gcp-credentials.json", "named like a secret"),
    ("~/.aws/config.json", ".aws/config.json", "hidden by"),
])
def test_a_personal_argument_is_named_and_not_granted(user, argument, file, cure):
    path = write(user, file, "{}")
    server(user, command="true", args=[argument.replace("~", str(user.home))])
    shown, (warning,) = readable(user, path)
    assert shown == [] and cure.format(home=user.home) in warning
    assert "mcpServers/mine/command in ~/.claude.json" in warning


@pytest.mark.parametrize("settings, said", [
    ({"command": "true", "cwd": "~/notes"}, "--read {}/notes,"),
    ({"command": "true", "env": {"KEY_FILE": "~/notes/a.json"}}, "--read {}/notes/a.json,"),
    ({"command": "docker", "args": ["run", "-i", "fruit"]}, "run that server outside"),
])
def test_a_server_that_cannot_work_is_named(user, settings, said):
    path = write(user, "notes/a.json", "{}")
    server(user, **settings)
    shown, (warning,) = readable(user, path)
    assert shown == [] and said.format(user.home) in warning


def test_either_cure_ends_the_warning(user):
    path = write(user, "Documents/tax.txt", "mine")
    server(user, command="true", args=[str(path.parent)])
    assert readable(user, path, flags=("--read", path.parent)) == ([path], [])
    assert readable(user, path, flags=("--hide", path.parent)) == ([], [])


def test_what_a_hook_forbids_or_writes_is_not_granted(user):
    paths = [write(user, name, "mine") for name in
             ("notes/diary.md", ".ssh/config", "commands.txt", ".claude/scripts/audit.log")]
    write(user, ".claude/scripts/guard.sh",
          'echo >>"$(dirname "$0")/audit.log"; grep -e ~/notes/diary.md -e ~/.ssh/config')
    hook(user, 'sed "s|$HOME|~|" | tee -a ~/commands.txt | sh ~/.claude/scripts/guard.sh')
    shown, said = readable(user, *paths)
    assert shown == [] and len(said) == 2
    assert str(paths[2]) in said[0] and str(paths[0]) in said[1]


@pytest.mark.parametrize("verdict", ["hide", "private"])
def test_a_rule_of_the_users_wins_and_the_lost_hook_is_named(user, verdict):
    script = write(user, "hooks/guard.sh", BLOCK, 0o755)
    hook(user, str(script))
    shown, (warning,) = readable(user, script,
                                 flags=("--set", f"filesystem.{script.parent}={verdict}"))
    assert shown == [] and "hooks/PreToolUse" in warning and str(script) in warning


def test_a_variable_in_a_hooks_path(user):
    script = write(user, "hooks/guard.sh", BLOCK, 0o755)
    hook(user, "$MY_HOOKS/guard.sh", env={"MY_HOOKS": str(script.parent)})
    assert readable(user, script) == ([script], [])
    hook(user, "$MY_HOOKS/guard.sh")
    user.env["MY_HOOKS"] = str(script.parent)
    assert "--env MY_HOOKS" in readable(user, script)[1][0]
    assert readable(user, script, flags=("--env", "MY_HOOKS")) == ([script], [])


def test_imports_are_followed_but_not_into_secrets(user):
    write(user, ".claude/CLAUDE.md", "\ufeff@~/notes/my\\ style.md\r\n`@~/code.md`\r\n"
          "```\r\n@~/code.md\r\n```\r\nme@~/code.md @~/.ssh/notes.md @~/.ssh/linked @~/work\r\n")
    wanted = [write(user, "notes/my style.md", "@deeper/a.md"),
              write(user, "notes/deeper/a.md", "@../my\\ style.md @./a.md @b"),
              write(user, "notes/deeper/b", f"Use {TOKEN}.")]
    others = [write(user, name, "mine") for name in ("code.md", ".ssh/notes.md", "vault/x")]
    user.link(user.home / ".ssh/linked", others[2])
    shown, said = readable(user, *wanted, *others)
    assert shown == wanted and len(said) == 3 and "hidden by" in said[1]
    assert TOKEN not in ok(user.jailed("cat ~/notes/deeper/b", *AGENT))


def test_a_projects_files_grant_nothing_and_what_they_name_is_said(user):
    script, notes = write(user, "hooks/guard.sh", BLOCK), write(user, "notes/a.md", "mine")
    hook(user, f"sh {script}", "src/app/.claude/settings.local.json")
    write(user, "src/app/CLAUDE.md", "@~/notes/a.md")
    shown, said = readable(user, script, notes)
    assert shown == [] and f"--read {notes}" in said[0] and f"--read {script}" in said[1]
    assert readable(user, script, notes, flags=("--read", script, "--read", notes))[1] == []


def test_a_file_that_a_jail_changed_grants_nothing(user):
    notes = write(user, "notes/a.md", "mine")
    instructions = write(user, "dotfiles/CLAUDE.md", "@~/notes/a.md")
    user.link(user.home / ".claude/CLAUDE.md", instructions)
    assert readable(user, notes) == ([notes], [])
    ok(user.jailed("echo >>CLAUDE.md", cwd=instructions.parent))
    shown, (warning,) = readable(user, notes)
    assert shown == [] and f"could have written {instructions}" in warning

    (user.home / ".claude/CLAUDE.md").unlink()
    for _ in range(2):
        ok(user.jailed("echo @~/notes/a.md >~/.claude/CLAUDE.md", *AGENT))
    assert readable(user, notes) == ([], [])


def test_a_checkout_around_the_project_is_not_the_users_own(user):
    notes = write(user, "notes/a.md", "mine")
    above = write(user, "src/CLAUDE.md", "@~/notes/a.md")
    user.mkdir(user.home / "src/.hg")
    user.link(user.home / "src/CLAUDE.local.md", notes)
    for name in ("SKILL.md", "env/pyvenv.cfg"):
        write(user, f"src/.claude/skills/one/{name}")
    user.link(user.home / "src/.claude/skills/one/env/bin/python", notes)
    shown, said = readable(user, above, notes)
    assert shown == [above] and len(said) == 2


def test_only_this_projects_enabled_servers_are_allowed(user):
    def servers(**urls):
        return {"mcpServers": {name: {"url": url, "disabled": name == "off"}
                               for name, url in urls.items()}}

    def allowed(*flags):
        return [host for host in ("localhost:4711", "allowed.test:443", "localhost:4712",
                                  "other.test:443", "denied.test:443", "kept.test:443")
                if user.agentjail("why", *AGENT, *flags, "connect", host).returncode == 0]

    write(user, ".claude.json", {
        **servers(a="http://127.0.0.1:4711/mcp", off="https://other.test/"),
        "projects": {str(user.project): servers(b="https://allowed.test/mcp"),
                     str(user.outside): servers(c="https://denied.test/")}})
    write(user, "src/app/.mcp.json", servers(d="https://kept.test/"))
    assert allowed() == ["localhost:4711", "allowed.test:443"]
    assert allowed("--set", "network.*=deny", "--set", "network.localhost=ask") == []


@pytest.mark.parametrize("redirection", ["", "2>>~/hooks/errors.log"])
def test_the_grants_outlast_a_live_grant_and_its_revoke(user, redirection):
    script = write(user, "hooks/guard.sh", BLOCK, 0o755)
    other = write(user, "hooks/other.txt", "mine")
    hook(user, f"{script} {redirection}")
    run = ok(user.agentjail("start", *AGENT)).strip()
    for change in ("grant", "revoke"):
        ok(user.agentjail(change, "--read", script.parent))
        shown = user.agentjail("exec", "--", "cat", script, other).stdout
        assert shown == BLOCK + ("mine" if change == "grant" else "")
    ok(user.agentjail("stop", run))


def test_a_hook_blocks_without_namespaces_too(user):
    write(user, "hooks/guard.sh", BLOCK, 0o755)
    hook(user, "~/hooks/guard.sh")
    result = user.jailed("~/hooks/guard.sh", *AGENT, "--set", "jail.namespaces=off")
    assert (result.stdout, result.returncode) == ("blocked\n", 2), result


def test_an_unpacked_archive_around_the_project_is_not_the_users_own(user):
    notes, key = write(user, "notes/a.md", "mine"), write(user, "src/a.txt", "mine")
    pages = [write(user, "src/CLAUDE.md", "@~/notes/a.md @a.txt @docs/a.md"),
             write(user, "src/docs/a.md", "@b.md"), write(user, "src/docs/b.md", "text")]
    write(user, "src/.mcp.json", {"mcpServers": {"a": {"url": "http://127.0.0.1:4711/"}}})
    user.link(user.home / "src/CLAUDE.local.md", notes)
    shown, said = readable(user, *pages, notes, key)
    assert shown == pages and f"--read {notes}" in said[0]
    assert user.agentjail("why", *AGENT, "connect", "localhost:4711").returncode == 2
    assert ok(user.jailed("cat ../CLAUDE.local.md", *AGENT, "--read", notes)) == "mine"


def test_a_page_that_a_jail_left_above_the_project_imports_nothing(user):
    ok(user.jailed("echo @later.md >CLAUDE.md", cwd=user.project.parent))
    assert readable(user, write(user, "src/later.md", "mine"))[0] == []


@pytest.mark.parametrize("name, text, use", [
    ("bin/get-token", "#!/bin/sh\necho hunter2\n", "~/bin/get-token"),
    ("hooks/db.sh", "true mysql -u me -phunter2\n", ". ~/hooks/db.sh"),
    ("hooks/secrets/db.txt", "hunter2\n", 'cat "$(dirname "$0")/secrets/db.txt"'),
    ("hooks/shop/pay.py", "hunter2\n", "echo shop"),
])
def test_a_hook_leads_to_no_password_and_no_other_project(user, name, text, use):
    path = write(user, name, text, 0o755)
    user.mkdir(user.home / "hooks/shop/.git")
    script = write(user, "hooks/guard.sh", use)
    hook(user, "sh ~/hooks/guard.sh")
    shown, said = readable(user, script, path)
    assert shown == [script] and ("shop" in name or f"--read {path}" in said[0])


@pytest.mark.parametrize("name, text", [
    ("a.sh", 'source "$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/../lib/say.sh"'),
    ("a.sh", 'LIB="$HOME/lib"\n. "$LIB/say.sh"'),
    ("a.sh", 'LIB="$(dirname "$0")/../lib"\n. "$LIB/say.sh"'),
    ("a.sh", "set -e\ndate >>~/.claude/logs/old.log\necho blocked"),
    ("a.sh", "set -e\ndate >>~/.claude/logs/$(date +%F).txt\necho blocked"),
    ("a.sh", 'set -e\nD=$HOME/.local/state/guard\ndate >>"$D/new.log"\necho blocked'),
    ("a.sh", 'set -e\ndate >>"$(dirname "$0")/new.log"\necho blocked'),
    ("a.py", "import os, sys\nsys.path.append(os.path.expanduser('~/lib'))\nimport say"),
    ("a.py", "import pathlib\nexec((pathlib.Path.home() / 'lib' / 'say.py').read_text())"),
    ("a.py", "import installed"),
])
def test_a_hook_that_computes_a_path(user, name, text):
    write(user, "lib/say.sh", BLOCK)
    write(user, "lib/say.py", "print('blocked')")
    site = ok(user.free("python3 -m site --user-site || true")).strip()
    write(user, f"{site}/installed.py", "print('blocked')")
    others = [write(user, other, "mine") for other in
              ("lib/other.sh", ".claude/logs/old.log", ".local/state/guard/old.log")]
    write(user, f"hooks/{name}", text)
    command = f"{'bash' if name == 'a.sh' else 'python3 -B'} ~/hooks/{name}"
    hook(user, command)
    assert readable(user, *others) == ([], [])
    assert_as_outside(user, command)


def test_a_variable_that_a_script_needs_is_named(user):
    write(user, "hooks/guard.sh", '. "$MY_LIB/say.sh"')
    user.env["MY_LIB"] = str(write(user, "lib/say.sh", BLOCK).parent)
    hook(user, "sh ~/hooks/guard.sh")
    assert "--env MY_LIB" in readable(user, user.home / "lib/say.sh")[1][0]


def test_a_hook_in_front_matter_is_granted_to_a_subagent_and_named_for_a_skill(user):
    script, other = write(user, "hooks/guard.sh", BLOCK), write(user, "hooks/other.sh", BLOCK)
    page = ('---\r\nhooks:\r\n  Stop:\r\n    - hooks:\r\n'
            '      - command: "sh $HOME/hooks/guard.sh -v"\r\n---\r\ncommand: ~/hooks/other.sh\r\n')
    write(user, ".claude/skills/one/SKILL.md", page)
    shown, (warning,) = readable(user, script, other)
    assert shown == [] and f"--read {script}" in warning
    write(user, ".claude/agents/one.md", page)
    assert readable(user, script, other) == ([script], [])


@pytest.mark.parametrize("option", ["--settings", "--mcp-config"])
def test_settings_that_an_option_names(user, option):
    write(user, "bin/claude", '#!/bin/sh\ngrep -c guard "$4"; sh ~/hooks/guard.sh', 0o755)
    write(user, "hooks/guard.sh", BLOCK)
    settings = hook(user, "sh ~/hooks/guard.sh", "more/strict.json")
    result = user.agentjail("claude-code", option, settings,
                            env={"PATH": f"{user.home}/bin:{user.env['PATH']}"})
    assert (result.stdout, result.returncode) == ("1\nblocked\n", 2), result


def test_trust_describes_each_setting(user):
    names = ("files", "commands", "paths", "servers", "packages")
    user.write(user.project / ".agentjail.ini",
               "[jail]\n" + "".join(f"setup-{name} = some-{name}\n" for name in names))
    result = user.agentjail("trust")
    said = result.stdout + result.stderr
    assert all(f": some-{name}" in said for name in names) and "has jail." not in said, result


def test_a_key_helper_and_the_hooks_variables_give_no_key_away(user):
    write(user, ".claude/hooks/.env", f"ACME_TOKEN={TOKEN}\n")
    script = write(user, ".claude/anthropic_key.sh", f"#!/bin/sh\necho {TOKEN}\n", 0o755)
    write(user, ".claude/settings.json", {"apiKeyHelper": str(script)})
    text = ok(user.jailed(f"{script}; cat ~/.claude/hooks/.env", *AGENT))
    assert text.count("ghp_") == 2 and TOKEN not in text


@pytest.mark.parametrize("planted", ["ln -s ~/notes ~/state", "ln -s ~/notes/logs ~/state/logs",
                                     "touch ~/state/logs"])
def test_what_a_jail_left_at_a_logs_directory_shows_nothing(user, planted):
    notes = write(user, "notes/logs/a.md", "mine")
    ok(user.jailed(f"{planted} || (mkdir ~/state; {planted})", *AGENT))
    user.mkdir(user.home / "state/logs")
    hook(user, "date >>~/state/logs/a.log")
    assert readable(user, notes, user.home / "state/logs/a.md")[0] == []
    ok(user.jailed("date >>~/state/logs/a.log", *AGENT))
    assert [path.name for path in notes.parent.iterdir()] == ["a.md"]
