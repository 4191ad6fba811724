"""Options, statuses, bad input and the subcommands."""

import json
import os
import re
import signal

import pytest

from rig.user import assert_refused, listing, ok


def test_streams_and_status_pass_through_and_a_clean_run_is_silent(user):
    result = user.jailed("cat; echo err >&2; exit 7", input="in\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "in\n", "err\n")


def test_a_signal_that_ends_the_command_ends_agentjail_the_same_way(user):
    assert user.jailed("kill -TERM $$").returncode == -signal.SIGTERM
    assert ok(user.free("agentjail -- sh -c 'kill -SEGV $$'; echo $?")) == "139\n"


def test_all_after_the_profile_belongs_to_the_command(user):
    user.profile("say", "[profile]\ncommand = printf '%s|' first\n")
    assert ok(user.agentjail("say", "--help", "-q", "--", b"\xff")) == "first|--help|-q|--|\\xff|"


def test_a_subcommand_wins_over_a_profile_but_run_reaches_it(user):
    user.profile("doctor", "[profile]\ncommand = echo mine\n")
    assert "landlock" in ok(user.agentjail("doctor"))
    assert ok(user.agentjail("run", "-q", "doctor")) == "mine\n"


def test_shell_opens_the_users_shell(user):
    assert ok(user.agentjail("shell", "-c", "echo $0", env={"SHELL": "/bin/dash"})) == "/bin/dash\n"


def test_a_command_that_is_missing_or_cannot_run(user):
    assert_refused(user.agentjail("--", "no-such-program"), "not found", "PATH", status=127)
    user.write(user.project / "data", "text")
    assert_refused(user.agentjail("--", "./data"), "cannot run ./data", status=126)


def test_claude_code_that_is_not_installed_says_how_to_install_it(user):
    result = user.agentjail("claude-code", env={"PATH": f"{user.prefix}/bin"})
    assert_refused(result, "npm install -g @anthropic-ai/claude-code", status=127)


@pytest.mark.parametrize("options, words", [
    (["--alow", "example.org"], ["unknown option --alow", "--allow"]),
    (["--net", "non"], ["'non'", "did you mean 'none'"]),
    (["--read", "missing"], ["missing does not exist"]),
    (["--hide", "missing*"], ["does not exist"]),
    (["--read", ""], ["--read needs a value"]),
    (["--write", "~"], ["whole home"]),
    (["--write", "/"], ["whole home"]),
    (["--read", "/proc"], ["/proc of its own"]),
    (["--hide", "."], ["working directory", "hidden"]),
    (["--allow", "https://example.org/path"], ["cannot have a path"]),
    (["--allow", "localhost:*"], ["name each port"]),
    (["--allow", "0x7f.1"], ["127.0.0.1"]),
    (["--timeout", "soon"], ["not a time"]),
    (["--timeout", "0"], ["out of range"]),
    (["--env", "=1"], ["no name"]),
    (["--set", "network"], ["no section"]),
    (["--set", "jial.home=ephemeral"], ["[jail]"]),
    (["--set", "syscalls.ptrase=allow"], ["'ptrace'"]),
    (["--set", "syscalls.mount=allow"], ["cannot be changed"]),
    (["--quiet=yes"], ["takes no value"]),
    (["-p", "gti"], ["did you mean 'git'"]),
    (["-p", "./missing.ini"], ["cannot read the profile"]),
    (["-p", "/dev/zero"], ["1 MiB"]),
    (["-C", "missing"], ["cannot enter the project"]),
])
def test_a_bad_option_names_its_cause_and_nothing_runs(user, options, words):
    assert_refused(user.agentjail(*options, "--", "touch", "ran"), *words)
    assert listing(user.project) == []


def test_a_bad_profile_is_reported_with_its_file_and_line(user):
    path = user.profile("mine", "[network]\n\nexample.org = alow\n")
    result = user.jailed("touch ran", "-p", "mine")
    assert_refused(result, f"{path}:3: ", "did you mean 'allow'")
    assert listing(user.project) == []


def test_the_home_and_what_holds_it_cannot_be_the_project(user):
    user.mkdir(user.home / ".git")
    assert_refused(user.jailed("true", cwd=user.home), "is your home", "-C")
    assert_refused(user.jailed("true", cwd=user.base), "holds your home")
    assert_refused(user.jailed("true", "-C", "/"), "holds your home")
    assert json.loads(ok(user.agentjail("explain", "--json")))["project"] == str(user.project)


def test_the_project_is_the_nearest_repository_and_the_directory_is_kept(user):
    user.init_repository()
    deep = user.mkdir(user.project / "a/b")
    assert ok(user.jailed("pwd; touch ../../made", cwd=deep)) == f"{deep}\n"
    assert (user.project / "made").exists()
    assert user.jailed("test -w ../../made", "-C", deep).returncode == 1


def test_layers_and_precedence(user):
    user.profile("team", "[network]\na.test = deny\nb.test = allow\n*.c.test = allow\n")
    config = user.write(user.home / ".config/agentjail/config.ini", "[network]\na.test = allow\n")

    def why(host, *options):
        result = user.agentjail("why", "-p", "team", *options, "--json", "connect", host)
        answer = json.loads(result.stdout)
        return result.returncode, answer["verdict"], answer.get("rule", {}).get("origin")

    assert why("a.test:443") == (0, "allow", f"{config}:2")
    assert why("a.test:22") == (1, "deny", None)
    assert why("b.test:80", "--deny", "*") == (1, "deny", "--deny *")
    assert why("x.c.test:443")[:2] == (0, "allow")
    assert why("c.test:443")[:2] == (2, "ask")
    assert why("c.test:443", "--no-ask")[:2] == (1, "deny")
    assert why("b.test:443", "--net", "none") == (1, "deny", "--net none")


def test_why_agrees_with_the_jail_and_touches_nothing(user):
    user.init_repository()
    key = user.write(user.home / ".ssh/id", "secret")
    notes = user.write(user.home / "notes", "secret")
    code = user.write(user.project / "code", "secret")
    before = listing(user.home)
    cases = [(path, flags) for path in (key, notes, code) for flags in ([], ["--read", "~"])]
    verdicts = [
        [user.agentjail("why", *flags, action, path).returncode for action in ("read", "write")]
        for path, flags in cases
    ]
    assert listing(user.home) == before
    assert user.agentjail("why", "write", ".git/config").returncode == 1

    for (path, flags), (read, write) in zip(cases, verdicts):
        assert ("secret" in user.jailed(f"cat {path}", *flags).stdout) == (read == 0)
        user.jailed(f"echo changed >>{path}", *flags)
        assert ("changed" in path.read_text()) == (write == 0)


def test_explain_gives_each_rule_its_origin(user):
    path = user.profile("mine", "[profile]\ninclude = git\n[network]\nExample.ORG:22 = allow\n")
    text = ok(user.agentjail("explain", "--env", "A=b c", "mine"))
    assert re.search(rf"^example.org:22 = allow +# {path}:4$", text, re.M)
    assert re.search(r"^/usr = read +# built-in/base.ini:\d+$", text, re.M)
    assert re.search(r"^A = set b c +# --env A$", text, re.M)

    rules = json.loads(ok(user.agentjail("explain", "--json", "mine")))["rules"]
    assert {"section": "network", "subject": "example.org:22", "verdict": "allow",
            "origin": f"{path}:4", "file": str(path), "line": 4} in rules
    assert "weaker jail" in ok(user.agentjail("explain", "--net", "host"))


def test_profiles_lists_and_prints(user):
    user.profile("git", "[profile]\ndescription = Mine\ninclude = git\n")
    user.profile("broken", "[nonsense]\n")
    lines = ok(user.agentjail("profiles", "--json")).splitlines()
    listed = {each["name"]: each for each in map(json.loads, lines)}
    assert {"base", "shell", "git", "claude-code"} <= set(listed)
    assert listed["git"]["description"] == "Mine" and "broken.ini:1" in listed["broken"]["error"]
    assert "api.anthropic.com = allow" in ok(user.agentjail("profiles", "claude-code"))
    assert "built-in/git.ini" in ok(user.agentjail("explain", "git"))


def test_log_finds_the_latest_run_of_the_project_or_a_prefix(user):
    assert_refused(user.agentjail("log"), "there is no run")
    first = user.jailed("echo $AGENTJAIL; exit 3").stdout.strip()
    second = ok(user.jailed("echo $AGENTJAIL")).strip()
    ok(user.jailed("true", cwd=user.outside))

    start, end = user.audit()
    assert (start["event"], start["run"], start["gate"]) == ("start", second, "seccomp")
    assert start["landlock_abi"] >= 1 and start["version"] in ok(user.agentjail("--version"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z", start["time"])
    assert (end["event"], end["status"]) == ("exit", 0)
    assert "status 3" in ok(user.agentjail("log", first[:8]))
    assert_refused(user.agentjail("log", "zz"), "no run")


def test_what_agentjail_stores_is_private(user):
    ok(user.jailed("true", "--set", "jail.home=persistent"))
    for own in (".config", ".local/share", ".local/state", ".cache"):
        assert os.stat(user.home / own / "agentjail").st_mode & 0o077 == 0


def test_the_manual_has_every_option_and_subcommand_of_the_help(user):
    text = ok(user.agentjail("--help"))
    manual = (user.prefix / "share/man/man1/agentjail.1").read_text().replace("\\-", "-")
    names = re.findall(r"^  (?:-\w,|   ) (--[\w-]+)", text, re.M)
    names += re.findall(r"^  (\w+)", text.split("Subcommands:")[1].split("Options:")[0], re.M)
    assert len(names) > 20
    assert [name for name in names if f"\\fB{name}\\fR" not in manual] == []
