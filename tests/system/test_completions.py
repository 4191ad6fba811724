"""The installed completions, each in its real shell, and the man pages."""

import re

import pytest

from rig.laptop import wait_for
from rig.terminal import PROMPT, Terminal
from rig.user import ok

pytestmark = pytest.mark.large

SHOW = "show() { printf '<%s|%s>\\n' line \"$*\"; }"
# In both shells, Alt-* puts every match on the line.
BASH = f"""
    PS1='{PROMPT}'
    XDG_DATA_DIRS=$SHARE:/usr/share
    source /usr/share/bash-completion/bash_completion
    {SHOW}
"""
ZSH = f"""
    PS1='{PROMPT}'
    fpath=($SHARE/zsh/site-functions $fpath)
    autoload compinit && compinit -u -D
    insert_all() {{ _main_complete; compstate[insert]=all; compstate[list]=; }}
    zle -C insert-all complete-word insert_all
    bindkey -e '\\e*' insert-all
    {SHOW}
"""


def complete_in_fish(user, line):
    env = {"XDG_DATA_DIRS": user.prefix / "share"}
    result = user.run("fish", "-c", "complete -C $argv[1]", line, env=env)
    assert result.stderr == ""
    return [match.split("\t")[0] for match in ok(result).splitlines()]


def complete_in_terminal(terminal, line):
    terminal.type(f"{line}\x1b*\x01show \n")
    shown = re.search(r"<line\|(.*)>", terminal.expect(r"<line\|.*>"))[1]
    terminal.expect(PROMPT)
    return shown.split()[line.count(" "):]


@pytest.fixture(params=["bash", "zsh", "fish"])
def complete(request, user):
    """Gives the matches for the end of agentjail's arguments."""
    def tidy(matches):
        return {match.rstrip("=/") for match in matches}

    if request.param == "fish":
        # Without this directory, fish's first start reads every man page on the machine.
        user.mkdir(user.home / ".local/share/fish/generated_completions")
        yield lambda line: tidy(complete_in_fish(user, f"agentjail {line}"))
        return

    user.write(user.home / ".bashrc", BASH)
    user.write(user.home / ".zshrc", ZSH)
    terminal = Terminal(user)
    shell = {"bash": "bash", "zsh": "zsh --no-global-rcs"}[request.param]
    terminal.run(f"SHARE={user.prefix}/share exec {shell}")
    yield lambda line: tidy(complete_in_terminal(terminal, f"agentjail {line}"))
    terminal.close()


def subcommands(user):
    text = ok(user.agentjail("--help")).split("Subcommands:")[1].split("Options:")[0]
    return set(re.findall(r"^  (\w+)", text, re.M))


def profiles(user):
    return set(re.findall(r'"(?:name|alias)":"(.*?)"', ok(user.agentjail("profiles", "--json"))))


def documented_options(user):
    """The options in --help, and in the man page's headings for options and subcommands."""
    manual = (user.prefix / "share/man/man1/agentjail.1").read_text().replace("\\-", "-")
    sections = "".join(
        each for each in manual.split("\n.SH ") if each.startswith(("OPTIONS", "SUBCOMMANDS")))
    headings = re.sub(r"^\.RS.*?^\.RE", "", sections, flags=re.M | re.S)
    in_help = ok(user.agentjail("--help")).split("Subcommands:")[1]
    return {*re.findall(r"\\fB(--?[a-zA-Z][a-z-]*)", headings), *re.findall(r"--[a-z-]+", in_help)}


def options_by_subcommand(user):
    """`watch` takes no option, and its refusal names the subcommands that do."""
    everywhere = {"--help", "--version"}
    taken = {name: set(everywhere) for name in subcommands(user)}
    with_value = set()
    for option in documented_options(user) - everywhere - {"-h"}:
        said = user.agentjail("watch", option).stderr
        if "needs a value" in said:
            with_value.add(option)
            said = user.agentjail("watch", option, "1").stderr
        refusal = re.search(r"(--\S+) means nothing to 'watch'; it is for: (.*)", said)
        assert refusal, said
        for name in refusal[2].split(", "):
            taken[name].add(refusal[1])
    return taken, with_value


def test_subcommands_and_options_are_in_step_with_the_help_and_the_manual(user, complete):
    taken, with_value = options_by_subcommand(user)
    assert complete("") == subcommands(user) | profiles(user)
    assert complete("--") == taken["run"]
    assert {name: complete(f"{name} --") for name in taken} == taken
    # A value is not mistaken for the profile.
    values = " ".join(f"{option} 1" for option in sorted(with_value & taken["run"]))
    assert complete(f"{values} claude-") == {"claude-code"}


def test_profiles_and_values(user, complete):
    user.profile("mine", "[profile]\ndescription = Mine\n")
    user.write(user.project / "notes.txt")
    user.mkdir(user.project / "nook")
    for line in ("run ", "explain ", "profiles ", "-p ", "why --profile "):
        assert complete(line) == profiles(user) >= {"mine", "shell", "claude"}, line
    assert complete("help ") == subcommands(user)
    assert complete("clau") == {"claude", "claude-code"}
    assert complete("--net ") == {"none", "allowlist", "host"}
    assert complete("--net=al") in ({"--net=allowlist"}, {"allowlist"})
    assert complete("why ") == {"read", "write", "connect", "run", "paste"}
    assert complete("-C no") == {"nook"}
    assert complete("-p ./not") == {"./notes.txt"}
    for line in ("--read no", "why write no", "restore no", "shell no"):
        assert complete(line) == {"nook", "notes.txt"}, line


def test_what_follows_the_profile_or_the_separator_is_the_commands(complete):
    assert "--ephemeral" not in complete("shell --eph")
    for line in ("-- ", "--allow a.test:22 --env A=b -- ", "why run "):
        assert "sha256sum" in complete(f"{line}sha256s"), line
    assert complete("--env A=b -- agentjail doct") == {"doctor"}


def test_ids_of_runs_and_questions(user, complete):
    ended = ok(user.jailed("echo $AGENTJAIL")).strip()
    user.start("agentjail", "--set", "jail.ask=wait", "--set", "commands.true=ask", "--", "true")
    [question] = wait_for(user.pending)
    assert complete("approve --once ") == complete("deny ") == {question["id"]}
    assert complete("stop ") == {question["run"]}
    assert complete("log -f ") == complete("restore --run ") == {question["run"], ended}


@pytest.mark.parametrize("page", ["man1/agentjail.1", "man5/agentjail-profile.5"])
def test_mandoc_finds_nothing_in_a_man_page(user, page):
    assert ok(user.run("mandoc", "-Tlint", user.prefix / "share/man" / page)) == ""
