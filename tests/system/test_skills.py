"""Skills that are links, hold links or are large behave as outside, and give no secret away."""

import re
import shutil
from pathlib import Path

import pytest

from rig.user import listing, ok

SECRET = "canary4f9Qz7Lm2Xw8Rt5Yb1"
CLAUDE = ("-p", "claude-code")
LOOK = """
    cd ~/{skills}/tools; pwd -P; readlink ~/{skills}/tools
    find . -type l -printf '%p %l\\n' | sort
    bin/run; cat shared/style.md license up/tools/SKILL.md lib/self/SKILL.md
"""


def write_skill(user, skill):
    user.write(skill / "SKILL.md", "Pick one.\n")
    user.write(skill / "lib/run.sh", '#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/data"\n', 0o755)
    user.write(skill / "lib/data", "beside the real script\n")
    user.write(skill.parent / "shared/style.md", "Be brief.\n")
    for name, target in {"bin/run": "../lib/run.sh", "shared": "../shared", "up": "..",
                         "lib/self": "..", "broken": "nowhere",
                         "license": user.write(user.home / "legal/MIT", "Free.\n")}.items():
        user.link(skill / name, target)
    return skill


def make_large(user, skill):
    first = user.write(skill / "data/0", "x")
    for number in range(1, 600):
        first.with_name(str(number)).hardlink_to(first)


def set_aside(result):
    return [Path(path) for path in re.findall("the jail's version is kept at (.*)", result.stderr)]


@pytest.mark.parametrize("profile, skills", [
    ("claude-code", ".claude/skills"), ("codex", ".codex/skills"), ("gemini", ".agents/skills"),
    ("opencode", ".config/opencode/skills"),
])
@pytest.mark.parametrize("linked", ["skill", "directory", "nothing"])
def test_links_are_as_outside(user, profile, skills, linked):
    top = user.home / (skills if linked == "nothing" else "dev/skills")
    skill = write_skill(user, top / "tools")
    user.write(skill / ".env", f"API_KEY={SECRET}\nPORT=1\n")
    if linked == "skill":
        user.link(user.home / skills / "tools", skill)
    elif linked == "directory":
        user.link(user.home / skills, top)
    script = LOOK.format(skills=skills)
    if linked == "directory":
        script = script.replace(f"readlink ~/{skills}/tools", "")

    for _ in range(2):
        result = user.jailed(script + "cat .env >&2", "-p", profile)
        assert ok(result) == ok(user.free(script))
        assert "PORT=1" in result.stderr and SECRET not in result.stderr
        assert "warning" not in result.stderr


def test_no_link_makes_a_secret_readable(user):
    skill = user.home / "dev/tools"
    user.link(user.home / ".claude/skills/tools", skill)
    user.link(user.home / ".claude/skills/keys", user.home / ".ssh")
    user.link(user.home / ".claude/skills/all", user.home)
    for name in (".ssh/id_rsa", "Documents/diary", "dev/other/notes", "src/other/.env",
                 "src/other/server.key", "src/lib/.env", "dev/tools/deep/.env.local",
                 ".claude/projects/other/a.jsonl", "dev/hidden/file"):
        user.write(user.home / name, f"API_KEY={SECRET}\n")
    user.write(skill / ".mcp.json", f'{{"mcpServers": {{"a": {{"env": {{"KEY": "{SECRET}"}}}}}}}}')
    for number, target in enumerate([
            ".ssh", ".ssh/id_rsa", "", "Documents", "dev", "src/other/.env", "src/other/server.key",
            "src/lib", ".claude", ".claude/projects", "dev/hidden/file"]):
        user.link(skill / f"link{number}", user.home / target)
    script = f"grep -Rls {SECRET} ~/.claude/skills/ ~/dev; cat ~/.claude/skills/tools/link5"

    result = user.jailed(script, *CLAUDE, "--hide", user.home / "dev/hidden")
    assert re.fullmatch(r"API_KEY=\w*agentjail\w*\n", result.stdout)
    assert f"--read {user.home}/Documents" in result.stderr
    assert user.free(script).stdout.count("\n") > 10
    assert SECRET in ok(user.jailed("cat ~/.claude/skills/tools/link3/diary", *CLAUDE,
                                    "--read", user.home / "Documents"))


def test_a_linked_program_gets_its_installation(user):
    release = user.home / ".local/share/uv/python/cpython-3.12"
    user.write(release / "bin/python", Path("/bin/cat").read_bytes(), 0o755)
    library = user.write(release / "lib/python3.12/os.py", "library\n")
    user.link(user.home / ".claude/skills/tools/.venv/bin/python", release / "bin/python")
    assert ok(user.jailed(f"~/.claude/skills/tools/.venv/bin/python {library}", *CLAUDE)) == (
        "library\n")


def test_a_link_that_a_jail_made_is_not_followed(user):
    user.write(user.home / "dev/private/file", SECRET)
    skill = user.write(user.home / "dev/tools/SKILL.md").parent
    user.link(user.home / ".claude/skills/tools", skill)
    ok(user.jailed(f"ln -s ../private {skill}/more", "--write", skill))
    user.assert_walled("cat ~/.claude/skills/tools/more/file", *CLAUDE)


def test_a_change_lands_or_fails_and_never_reaches_the_host(user):
    skills = user.home / ".claude/skills"
    user.write(skills / "small/SKILL.md", "one\n")
    make_large(user, skills / "large")
    user.link(skills / "linked", user.write(user.home / "dev/linked/SKILL.md").parent)
    before = listing(skills), listing(user.home / "dev")

    result = user.jailed("""cd ~/.claude/skills; mkdir new
        for name in new small large linked; do echo two >>$name/SKILL.md; done""", *CLAUDE)
    assert result.stderr.count("Read-only file system") == 2
    assert ok(user.jailed("cat ~/.claude/skills/*/SKILL.md", *CLAUDE)) == "two\none\ntwo\n"
    ok(user.jailed("echo two >~/.claude/skills/linked/SKILL.md", *CLAUDE,
                   "--set", "filesystem.~/.claude/skills/linked=copy"))
    assert (listing(skills), listing(user.home / "dev")) == before
    assert (skills / "small/SKILL.md").read_text() + (skills / "linked/SKILL.md").read_text() == (
        "one\n")


@pytest.mark.parametrize("becomes", ["large", "link"])
def test_a_copy_that_gives_way_loses_nothing(user, becomes):
    skill = user.write(user.home / ".claude/skills/tools/SKILL.md", "one\n").parent
    user.write(skill / "docs/same.md")
    ok(user.jailed("cd ~/.claude/skills/tools; echo two >>SKILL.md; echo mine >new.md", *CLAUDE))
    if becomes == "large":
        make_large(user, skill)
    else:
        user.link(skill, skill.rename(user.home / "tools"))

    result = user.jailed("cd ~/.claude/skills; ls; cat tools/SKILL.md", *CLAUDE)
    assert ok(result) == "tools\none\n"
    kept = [path for top in set_aside(result) for path in [top, *top.rglob("*")] if path.is_file()]
    assert {path.read_text() for path in kept} == {"one\ntwo\n", "mine\n"}
    assert user.jailed("true", *CLAUDE).stderr == ""


def test_the_kept_home_follows_a_link_that_goes(user):
    target = user.write(user.home / "dev/tools/SKILL.md", "one\n").parent
    links = [user.link(user.home / ".claude/skills" / name, target) for name in ("a", "b")]
    script = "cd ~/.claude/skills; ls; cat */SKILL.md"
    assert ok(user.jailed(script, *CLAUDE)) == "a\nb\none\none\n"
    for link in links:
        link.unlink()
    shutil.move(target, links[0])
    result = user.jailed(script, *CLAUDE)
    assert (ok(result), result.stderr) == ("a\none\n", "")


def test_a_start_does_not_walk_a_large_skill(user):
    for part in "abcde":
        make_large(user, user.home / ".claude/skills/large" / part)
    assert ok(user.jailed("find ~/.claude/skills -type f | wc -l", *CLAUDE)) == "3000\n"
    ok(user.run("strace", "-fo", user.outside / "trace", "-e", "trace=%file", "agentjail", *CLAUDE,
                "--", "true"))
    assert 0 < (user.outside / "trace").read_text().count("/large") < 50


def test_why_names_the_source_and_a_grant_keeps_it(user):
    skill = write_skill(user, user.home / "dev/skills/tools")
    user.write(skill / ".env", f"API_KEY={SECRET}\n")
    user.write(user.home / "dev/other", "more\n")
    user.link(user.home / ".claude/skills/tools", skill)
    assert f"part of {user.home}/.claude/skills" in ok(user.agentjail(
        "why", *CLAUDE, "read", skill / "SKILL.md"))

    ok(user.agentjail("start", *CLAUDE))
    for verb, expected in [("grant", "Pick one.\nmore\n"), ("revoke", "Pick one.\n")]:
        ok(user.agentjail(verb, "--read", user.home / "dev"))
        shown = user.agentjail("exec", "--", "sh", "-c",
                               "cd ~/.claude/skills/tools; cat SKILL.md ~/dev/other .env").stdout
        assert shown.startswith(expected + "API_KEY=") and SECRET not in shown
    ok(user.agentjail("stop"))


@pytest.mark.parametrize("flags", [("--set", "filesystem.~/.claude/skills=copy"),
                                   ("--set", "jail.namespaces=off")])
def test_a_copy_keeps_a_link_to_above_itself(user, flags):
    user.link(user.home / ".claude/skills/tools", write_skill(user, user.home / "dev/tools"))
    assert ok(user.jailed("cd ~/.claude/skills/tools; readlink up; cat license", *CLAUDE,
                          *flags)) == "..\nFree.\n"


def test_a_skills_secrets_are_covered_as_the_projects_are(user):
    skills = user.home / ".claude/skills"
    for part in "abcde":
        make_large(user, skills / "large/node_modules" / part)
    make_large(user, skills / "large")
    for name in ("small/scripts/.env", "small/server.key", "large/scripts/deep/er/.env"):
        user.write(skills / name, f"API_KEY={SECRET}\n")
    user.link(skills / "large/scripts/.env", user.write(user.home / "dev/prod", f"KEY={SECRET}\n"))
    user.write(skills / "cloned/.git/config", f'[remote "a"]\nurl = https://me:{SECRET}@a.test/\n')
    script = f"cd ~/.claude/skills; grep -Rls {SECRET} .; echo more >>small/scripts/.env"

    assert ok(user.jailed(script, *CLAUDE)) == ""
    assert ok(user.free(script)).count("\n") == 5


@pytest.mark.parametrize("link, target, file", [
    ("tools/link", ".claude/history.jsonl", ""), ("tools/link", ".claude/projects/other", "a"),
    ("tools/link", ".config/rclone/rclone.conf", ""), ("tools/link", ".bashrc", ""),
    ("link", ".config", "a"), ("link", "src", "other/a"), ("link", "Documents", "a"),
    ("link", ".claude/projects", "other/a"), ("link", ".codex", "history.jsonl")])
def test_a_link_to_personal_files_is_named_and_not_followed(user, link, target, file):
    path = user.link(user.home / ".claude/skills" / link, user.home / target)
    user.write(path.resolve() / file, SECRET)
    result = user.jailed(f"cat {path / file}", *CLAUDE)
    assert result.stdout == "" and f"--read {user.home / target}," in result.stderr
    assert ok(user.jailed(f"cat {path / file}", *CLAUDE, "--read", user.home / target)) == SECRET


def test_a_copy_follows_no_link_to_what_a_rule_keeps_private(user):
    notes = user.write(user.home / "dev/notes/a", SECRET).parent
    user.link(user.home / ".claude/skills/link", notes)
    script = "cat ~/.claude/skills/link/a"
    assert user.jailed(script, *CLAUDE, "--set", f"filesystem.{notes}=private").stdout == ""
    assert ok(user.jailed(script, *CLAUDE)) == SECRET


def test_the_links_of_dotfile_managers_are_followed(user):
    skills = user.home / ".claude/skills"
    user.link(skills / "a/SKILL.md", user.write(user.home / ".dotfiles/skills/a/SKILL.md", "a\n"))
    user.link(skills / "b", user.write(user.home / "my-skill/SKILL.md", "b\n").parent)
    user.link(skills / "c", user.mkdir(user.home / ".agents/skills/c"))
    user.link(skills / "c/SKILL.md", user.write(user.home / ".agents/skills/common.md", "c\n"))
    result = user.jailed("cat ~/.claude/skills/*/SKILL.md", *CLAUDE)
    assert (result.stdout, result.stderr) == ("a\nb\nc\n", "")


def test_a_kept_copy_of_a_secret_loses_it_and_keeps_its_edits(user):
    skill = user.home / ".claude/skills/tools"
    user.write(skill / "scripts/.env", f"API_KEY={SECRET}\n")
    user.write(skill / "server.key", SECRET)
    assert SECRET in ok(user.jailed(f"cd {skill}; echo PORT=1 >>scripts/.env; cat server.key",
                                    *CLAUDE, "--set", "filesystem.~/.claude/skills=copy"))
    shown = user.jailed(f"cd {skill}; cat scripts/.env server.key", *CLAUDE).stdout
    assert "PORT=1" in shown and SECRET not in shown
