"""What `init` and `learn` take from the project's files."""

import json
import os

from rig.user import ok

URL = "postgres://localhost/shop"


def learn(user, *command, **variables):
    result = user.agentjail("learn", "--json", "--", *command, env=variables)
    found = map(json.loads, result.stdout.splitlines())
    return {each["subject"]: each.get("line") or each["warning"] for each in found}


def init(user, *paths, **options):
    """No package manager is on PATH, since the registries do not matter here."""
    for path in paths:
        user.write(user.project / path)
    tools = user.link(user.home / "tools/sh", "/bin/sh").parent
    ok(user.agentjail("init", env={"PATH": f"{user.prefix}/bin:{tools}"}, **options))
    text = (user.project / ".agentjail.ini").read_text()
    return text, [line for line in text.splitlines() if "=" in line and line[0] != "#"]


def test_learn_names_a_dropped_variable_of_the_command_and_its_line_cures_it(user):
    env = {"DATABASE_URL": URL, "DATABASE": "a b", "UNUSED_URL": URL}
    result = user.agentjail("learn", "--", "printenv", "DATABASE_URL", env=env)
    assert result.returncode == 1 and "nothing was refused" not in result.stderr
    assert " ".join(result.stdout.split()) == (
        "[environment] DATABASE_URL = pass # named in the command")

    learned = user.write(user.home / "learned.ini", result.stdout)
    again = user.agentjail("learn", "-p", learned, "--", "printenv", "DATABASE_URL", env=env)
    assert ok(again) == "" and again.stderr.startswith(URL)


def test_learn_names_those_that_the_projects_own_files_mention(user):
    user.write(user.project / "apps/web/db.js", "connect(process.env.DATABASE_URL, debug, DISPLAY)")
    user.write(user.project / ".env.example", "\ufeffCACHE_URL=\r\nNOT_SET=\r\n")
    user.write(user.project / "node_modules/x/index.js", "process.env.OTHER_URL")
    user.write(user.project / "program", b"OTHER_URL\0")
    user.link(user.project / "link", user.write(user.outside / "file", "OTHER_URL"))
    user.link(user.project / "directory", user.outside)
    os.mkfifo(user.project / "pipe")
    names = ("DATABASE_URL", "CACHE_URL", "OTHER_URL", "debug", "DISPLAY")
    assert learn(user, "true", **dict.fromkeys(names, URL)) == {
        "DATABASE_URL": "DATABASE_URL = pass", "CACHE_URL": "CACHE_URL = pass"}


def test_learn_only_warns_of_a_secret_or_of_a_variable_that_a_rule_drops(user):
    user.write(user.home / ".config/agentjail/config.ini", "[environment]\nMINE = drop\n")
    secrets = {"AWS_SECRET_ACCESS_KEY": "hunter2 x", "DATABASE_URL": "postgres://a:hunter2@db/x",
               "BOT": "ghp_hunter2" + "a1" * 15, "VAULT_SESSION": "hunter2Zk8+Qw3xLp0Rt7Yb/Vn5==",
               "ALERTS_URL": "https://chat.test/hooks/T01/hunter2Zk8Qw3xLp0Rt7YbVn5",
               "DB_CONNECTION": "Server=db;User=me;Password=hunter2",
               "REPORTS_URL": "https://reports.test/?api_key=hunter2"}
    user.write(user.project / "notes", " ".join([*secrets, "MINE"]))
    found = learn(user, "true", MINE=URL, **secrets)
    assert found.pop("MINE").startswith("is dropped by")
    assert set(found) == set(secrets) and "hunter2" not in str(found)
    assert all(f"--env {name}" in warning for name, warning in found.items())

    ok(user.agentjail("learn", "--save", "--", "true", env=secrets))
    assert not (user.project / ".agentjail.ini").exists()


def test_init_sees_every_package_of_a_monorepo_from_any_of_them(user):
    user.init_repository()
    text, lines = init(user, "apps/web/package.json", "services/a/b/c/go.mod", "ml/pyproject.toml",
                       cwd=user.project)
    assert lines == ["include = git, node, python, go"]
    assert "# go, for services/a/b/c/go.mod" in text

    (user.project / ".agentjail.ini").unlink()
    (user.home / "tools/sh").unlink()
    assert init(user, cwd=user.project / "ml")[0] == text


def test_init_passes_over_dependencies_and_takes_no_rule_from_a_name(user):
    user.link(user.project / "link", user.write(user.outside / "pom.xml").parent)
    _, lines = init(user, "node_modules/x/Makefile", ".venv/x/setup.py", "vendor/x/go.mod",
                    "tests/fixtures/Cargo.toml", "x\n[network]\nevil.test = allow\n#/package.json")
    assert lines == ["include = git, node"]
