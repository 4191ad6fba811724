"""`agentjail learn`: the lines that it prints cure what was refused, and it loosens nothing."""

import json
import socket

import pytest

from rig.terminal import PROMPT, Terminal
from rig.user import assert_refused, listing, ok


def learn(user, script, *flags, **options):
    return user.agentjail("learn", *flags, "--", "bash", "-c", script, **options)


def suggestions(user, script, *flags):
    return [json.loads(line) for line in learn(user, script, "--json", *flags).stdout.splitlines()]


def lines(user, script, *flags):
    return [each["line"] for each in suggestions(user, script, *flags) if "line" in each]


def assert_cured(user, script, *flags):
    """It fails under `learn`, and passes with what that printed."""
    result = learn(user, script, *flags)
    assert result.returncode not in (0, 125), result
    learned = user.write(user.home / "learned.ini", result.stdout)
    ok(user.jailed(script, *flags, "-p", learned))
    return result.stdout


def test_a_build_passes_with_the_lines_that_were_printed(user):
    user.write(user.project / "../library/include/one.h", '#include "two.h"\n')
    user.write(user.project / "../library/include/two.h", "enum { ANSWER };\n")
    user.write(user.project / "main.c", "#include <one.h>\nint main() { return ANSWER; }\n")
    user.write(user.project / "Makefile", "app:\n\tcc -I../library/include -o app main.c\n")
    printed = assert_cured(user, "make && ./app")
    assert printed.split() == "[filesystem] ../library/include = read # cc1".split()
    assert not (user.project / ".agentjail.ini").exists()


@pytest.mark.parametrize("files, script, expected", [
    (["sdk/v1/bin/a", "sdk/v1/lib/x/b", "sdk/v2/c"], "cat ~/sdk/v1/{bin/a,lib/x/b}",
     ["~/sdk/v1 = read"]),
    ([".toolrc", ".config/one/a", ".config/two/a", ".config/file"],
     "cat ~/.toolrc ~/.config/{one/a,two/a,file}",
     ["~/.config/file = read", "~/.config/one = read", "~/.config/two = read", "~/.toolrc = read"]),
    (["Documents/a/b", "Documents/c"], "cat ~/Documents/{a/b,c}",
     ["~/Documents/a = read", "~/Documents/c = read"]),
    (["src/other/a/b"], "cd ../other/a && cat b", ["../other/a = read"]),
    (["out/old", "out/in/old"], "cat ~/out/old; echo >~/out/new; a=$?; echo >~/out/in/new; exit $a",
     ["~/out = write"]),
    (["data/log"], "dd status=none conv=nocreat of=~/data/log </dev/null", ["~/data/log = write"]),
    (["odd/a = b #c $d [e]*/f"], "cat ~/'odd/a = b #c $d [e]*/f'",
     ['"~/odd/a = b #c \\$d \\[e]\\*" = read']),
    (["bin/tool"], "~/bin/tool", ["~/bin/tool = read"]),
])
def test_paths_are_merged_to_sensible_directories(user, files, script, expected):
    for name in files:
        user.write(user.home / name, "#!/bin/sh\n", 0o755)
    assert lines(user, script) == expected
    assert_cured(user, script)


def test_a_write_under_a_read_grant_and_one_to_nowhere(user):
    user.write(user.outside / "cache/old")
    script = f"mkdir -p {user.outside}/cache/a/b && rm {user.outside}/cache/old"
    assert lines(user, script, "--read", user.outside) == [f"{user.outside}/cache = write"]
    assert listing(user.outside) == ["cache", "cache/old"]
    assert_cured(user, script)


def test_links_interpreters_and_sockets(user):
    user.write(user.home / "tools/v1/shell", open("/bin/dash", "rb").read(), 0o755)
    user.link(user.home / "current", "tools/v1")
    user.write(user.project / "script", f"#!{user.home}/current/shell\n", 0o755)
    assert lines(user, "./script") == ["~/current = read"]
    assert_cured(user, "./script")

    user.write(user.outside / "package/index")
    user.link(user.project / "linked", user.outside / "package")
    assert_cured(user, "cat linked/index")

    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(user.outside / "socket"))
        (user.outside / "socket").chmod(0o666)
        server.listen()
        assert_cured(user, user.python(
            f"import socket; socket.socket(socket.AF_UNIX).connect('{user.outside}/socket')"))


def test_what_a_grant_would_not_cure_gets_no_line(user):
    user.write(user.home / ".cache/tool/old")
    user.write(user.outside / "closed", mode=0)
    result = learn(user, f"""
        cat ~/missing {user.outside}/closed; touch /usr/new; echo own >~/.bashrc; ls /tmp /proc/1/
        test -d ~/.cache/tool || mkdir -p ~/.cache/tool; cat ~/.cache/tool/old; git status; exit 3
    """)
    assert (result.returncode, result.stdout) == (3, "") and "nothing was refused" in result.stderr


def test_secrets_appear_only_as_a_warning(user):
    user.init_repository()
    for name in (".ssh/id_ed25519", ".aws/credentials", "src/app/tls.key", "src/other/.env"):
        user.write(user.home / name, "dummy secret\n")
    script = """cat ~/.ssh/id_ed25519 ~/.aws/credentials tls.key ../other/.env; ls /var
                touch .git/hooks/pre-commit"""
    result = learn(user, script, "-p", "agent", "--set", "filesystem..git/hooks=protect")
    header, *rest = result.stdout.splitlines()
    assert header == "[filesystem]" and all(line.startswith("# warning: ") for line in rest)
    assert {line.split()[2] for line in rest} == {
        "~/.ssh/id_ed25519", "~/.aws/credentials", "./tls.key", "../other/.env", "./.git/hooks"}
    assert "dummy secret" not in result.stderr
    assert "dummy secret" in user.free(script).stdout


def test_no_link_or_detour_gets_a_line_past_its_warning(user):
    user.write(user.home / "dotfiles/ssh")
    user.link(user.home / ".ssh/config", "../dotfiles/ssh")
    user.link(user.home / "settings", ".config")
    user.write(user.home / ".config/autostart/old")
    user.write(user.home / ".profile")
    user.write(user.project / ".envrc")
    user.link(user.project / "loop", "loop" + "/x" * 2000)
    found = suggestions(user, """
        cat ~/.ssh/config; mkdir /./proc/self/root/$HOME/.config/x ~/settings/x loop
        touch ~/.config/autostart/new; dd conv=nocreat of=~/.profile
        echo >/var/log/../../$PWD/.envrc
    """)
    assert [each for each in found if "line" in each] == []
    assert {"~/.ssh/config", "~/.config/autostart", "~/.profile", "~/settings"} <= {
        each["subject"] for each in found}


def test_a_secret_stays_hidden_in_a_directory_that_gets_a_line(user):
    user.write(user.home / "src/other/README", "read me\n")
    user.write(user.home / "src/other/.env", "dummy secret\n")
    script = "cat ../other/README ../other/.env"
    learned = user.write(user.home / "learned.ini", learn(user, script).stdout)
    assert "dummy secret" not in user.jailed(script, "-p", learned).stdout
    assert ok(user.jailed("cat ../other/README", "-p", learned)) == "read me\n"


APPEND = "echo planted | dd status=none conv=nocreat,notrunc oflag=append of=$HOME/"


@pytest.mark.parametrize("file, link, script", [
    ("dotfiles/bashrc", (".bashrc", "dotfiles/bashrc"), f"{APPEND}.bashrc"),
    ("dotfiles/bashrc", (".bashrc", "dotfiles/bashrc"), f"{APPEND}dotfiles/bashrc"),
    ("dotfiles/fish/old", (".config/fish", "dotfiles/fish"), "touch ~/.config/fish/new.fish"),
    ("vault/production", ("src/app/.env", "vault/production"), "cat .env"),
    ("dotfiles/.zshrc", None, "unlink ~/dotfiles/.zshrc"),
    (".bash_aliases", None, f"{APPEND}.bash_aliases"),
    (".cargo/bin/cargo", None, "touch ~/.cargo/bin/new"),
    ("tools/on-path/tool", None, f"{APPEND}tools/on-path/tool"),
])
def test_what_runs_outside_or_is_secret_gets_a_warning_by_any_name(user, file, link, script):
    user.write(user.home / file)
    if link:
        user.link(user.home / link[0], user.home / link[1])
    user.env["PATH"] += f":{user.home}/tools/on-path"
    found = suggestions(user, script)
    assert found and all("warning" in each for each in found)
    ok(user.free(script))


@pytest.mark.parametrize("asks", [True, False])
def test_a_line_to_write_leaves_what_runs_outside_protected(user, asks):
    ok(user.free("git init -q ../other; mkdir -p ~/.cargo/bin; echo dummy secret >../other/.env"))
    work = "touch ../other/new ~/.cargo/new"
    harms = ["touch ../other/.git/hooks/pre-commit", "touch ~/.cargo/bin/git"]
    harms += ["grep dummy <>../other/.env"] * asks
    printed = learn(user, "; ".join([work, *harms * asks])).stdout
    learned = user.write(user.home / "learned.ini", printed)
    ok(user.jailed(work, "-p", learned))
    for harm in harms:
        assert user.jailed(harm, "-p", learned).returncode != 0, harm
        ok(user.free(harm))


def test_what_a_rule_keeps_private_gets_one_warning_and_no_line(user):
    for name in ("history.jsonl", "projects/a", "projects/b"):
        user.write(user.home / ".claude" / name)
    assert suggestions(user, "test -e ~/.claude/history.jsonl", "-p", "claude-code") == []
    [suggestion] = suggestions(user, "cat ~/.claude/projects/{a,b}", "-p", "claude-code")
    assert suggestion["subject"] == "~/.claude" and "is kept private by" in suggestion["warning"]


def test_a_line_is_not_widened_to_a_hidden_directory(user):
    user.write(user.home / ".ssh/known_hosts")
    user.link(user.home / "keys", ".ssh")
    flags = ("--read", user.home / ".ssh/known_hosts")
    assert lines(user, "cat ~/keys/known_hosts", *flags) == ["~/keys/known_hosts = read"]


def test_what_the_jail_has_removed_under_review_gets_no_line(user):
    user.write(user.project / "src/a.c")
    user.write(user.project / "build/a.o")
    assert suggestions(user, "rm src/a.c; cat src/a.c; rm -r build; mkdir build", "--review") == []


@pytest.mark.parametrize("script, written", [
    ("chown $UID file", "file"), ("flock -s file true", None), ("flock -s new true", ""),
    ("python3 -Ic 'import socket; socket.socket(socket.AF_UNIX).bind(\"new\")'", ""),
])
def test_rarer_calls_get_a_line_only_where_they_are_refused(user, script, written):
    user.write(user.outside / "data/file")
    script = f"cd {user.outside}/data; {script}"
    expected = [] if written is None else [f"{user.outside / 'data' / written} = write"]
    assert lines(user, script, "--read", user.outside) == expected
    if expected:
        assert_cured(user, script, "--read", user.outside)


def looked_up(user, script, *pretence):
    """The supervisor's own lookups on the host."""
    trace = user.outside / "trace"
    user.run("strace", "-o", trace, "-s", "99", "-e", "trace=newfstatat,fstatfs", *pretence,
             "agentjail", "learn", "--", "bash", "-c", script)
    return [line for line in trace.read_text().splitlines() if line.startswith("newfstatat")]


def test_a_path_of_the_jails_choosing_costs_the_supervisor_few_steps(user):
    deep = "/".join(["step"] * 600)
    ok(user.free(f"mkdir -p {deep}; ln -s {deep} link", cwd=user.outside))
    found = looked_up(user, f"test -e {user.outside}/link")
    assert 48 < max(line.count("/step") for line in found) <= 256


def test_an_automounter_is_asked_for_no_name_that_it_does_not_list(user):
    """Each file system is made to claim that it is autofs."""
    user.write(user.outside / "listed")
    script = f"test -e {user.outside}/listed; test -e {user.outside}/unlisted.test"
    found = str(looked_up(user, script, "-e", "inject=fstatfs:poke_exit=@arg2=8701000000000000"))
    assert "/listed" in found and "/unlisted.test" not in found
    assert "/unlisted.test" in str(looked_up(user, script))


def test_a_local_port_gets_a_line_unless_it_is_denied(user):
    with socket.create_server(("127.0.0.1", 2375)):
        script = ": </dev/tcp/127.0.0.1/2375"
        assert lines(user, script) == ["localhost:2375 = allow"]
        assert lines(user, script, "--deny", "localhost:2375") == []


def test_a_name_of_the_jails_choosing_adds_no_line(user):
    user.write(user.home / "a\n~ = read\n\033[2J/file")
    printed = learn(user, r"exec -a $'x\n/=read' cat ~/$'a\n~ = read\n\033[2J/file'").stdout
    assert len(printed.splitlines()) == 2 and "\033" not in printed
    assert "# warning:" in printed and "cannot be written" in printed


def test_hosts_come_with_their_port_and_program(user, internet):
    script = "curl -sf other.test; a=$?; curl -sf allowed.test:8080 && (exit $a)"
    asked_before = internet.resolver_log()
    found = suggestions(user, f"{script}; getent hosts v6.test; curl denied.test",
                        "--deny", "denied.test")
    assert [(each.get("line"), each["programs"]) for each in found] == [
        ("allowed.test:8080 = allow", ["curl"]), ("other.test = allow", ["curl"]),
        ("v6.test = allow", []), (None, [])]
    assert internet.resolver_log() == asked_before
    assert_cured(user, script)
    assert "intranet.test = allow private" in assert_cured(
        user, "curl -sf http://intranet.test/", "--set", "jail.ask=never", "-p",
        user.profile("wide", "[network]\n*.test = allow\n"))


@pytest.mark.parametrize("host, verdict, line", [
    ("other.test", "ask", "other.test:80 = allow"),
    ("intranet.test", "allow", "intranet.test:80 = allow private"),
])
def test_a_line_has_the_port_where_the_rule_in_its_way_has(user, internet, host, verdict, line):
    profile = user.profile("ported", f"[network]\n{host}:80 = {verdict}\n")
    assert line in learn(user, f"curl -sf {host}", "--save", "-p", profile).stdout
    ok(user.agentjail("trust", "--yes"))
    ok(user.jailed(f"curl -sf {host}", "-p", profile))


@pytest.mark.parametrize("script, group, call", [
    ("strace -o /dev/null true", "@debug", "ptrace"), ("unshare -U true", "@namespaces", "unshare"),
])
def test_system_calls_are_named_and_stay_refused(user, script, group, call):
    line = assert_cured(user, script).splitlines()[-1]
    assert line.startswith(f"{group} = allow") and f"# {script.split()[0]}: {call}" in line


def test_every_call_fails_as_it_does_without_learn(user):
    # With these arguments, a call that is let through fails too, or does nothing.
    probe = user.python("""
        import ctypes, os
        libc = ctypes.CDLL(None, use_errno=True)
        for number in (56, 83, 101, 155, 165, 248, 272, 298, 308, 310, 321, 323, 425, 435, 999):
            result = libc.syscall(number, 0x10000000, 0, 0, 0, 0, 0)
            if result == 0 and number == 56:
                os._exit(0)
            print(number, result, ctypes.get_errno())
    """)
    flags = ("-q", "--set", "syscalls.mkdir=deny")
    result = learn(user, probe, *flags)
    assert result.stderr == ok(user.jailed(probe, *flags)) != ok(user.free(probe))
    assert "# warning: mkdir is denied by --set" in result.stdout
    assert "# warning: @io-uring" in result.stdout and "@mount" not in result.stdout


def test_a_question_that_nobody_answered_gets_its_line(user):
    assert lines(user, "/bin/true", "--set", "commands.true=ask") == ["true = allow"]
    assert lines(user, "/bin/true", "--set", "commands.true=deny") == []
    odd = "for name in '*' 'git push'; do cp /bin/true \"$name\"; \"./$name\" --force; done"
    found = suggestions(user, odd, "--set", "commands.* --force=ask")
    assert [each.get("warning") for each in found] == ["cannot be written in a profile"] * 2


def test_save_adds_the_lines_and_goes_through_trust(user):
    user.write(user.home / "data/file")
    user.write(user.home / ".ssh/key")
    profile = user.write(user.project / ".agentjail.ini", "[filesystem]\n# ours")
    ok(user.agentjail("trust", "--yes"))

    result = learn(user, "cat ~/data/file ~/.ssh/key", "--save")
    assert result.returncode == 125 and "agentjail trust" in result.stderr
    assert profile.read_text().startswith("[filesystem]\n# ours\n\n[filesystem]\n~/data = read ")
    assert "ssh" not in profile.read_text()
    assert_refused(user.jailed("cat ~/data/file"), "has changed")
    ok(user.agentjail("trust", "--yes"))
    ok(user.jailed("cat ~/data/file"))

    learn(user, "touch ~/data/new", "--save")
    assert "\n# ~/data = read " in profile.read_text()
    ok(user.agentjail("trust", "--yes"))
    ok(user.jailed("touch ~/data/new"))


def test_save_does_not_swallow_the_runs_error(user):
    result = user.agentjail("learn", "--save", "--", "no-such-command")
    assert result.returncode == 127 and "not found" in result.stderr


def test_save_asks_at_a_terminal(user):
    user.write(user.home / "data/file")
    terminal = Terminal(user)
    terminal.enter("agentjail learn --save -- cat ~/data/file")
    assert "data" in terminal.expect(r"\[y/N\] ").split("With ")[1]
    terminal.enter("y")
    terminal.expect(PROMPT)
    terminal.close()
    ok(user.jailed("cat ~/data/file"))


def test_save_takes_no_file_that_the_jail_wrote(user):
    user.write(user.home / "data/file")
    result = learn(user, "cat ~/data/file; echo '[jail]' >.agentjail.ini", "--save")
    assert result.returncode == 125 and "add the lines yourself" in result.stderr


def test_it_is_refused_where_it_could_not_see(user):
    assert_refused(learn(user, "true", "--set", "jail.namespaces=off"), "without namespaces")
    assert_refused(user.agentjail("learn"), "nothing to run")
