"""The note that tells an agent about the jail. The real agents' tests check that it arrives."""

import pytest

from rig.user import listing, ok

PROFILE = """
    [jail]
    home = persistent
    note = You are jailed.
    note-files = ~/.tool/first.md, ~/.tool/last.md
    [filesystem]
    ~/.tool/*.md = copy
"""
NOTE = "\n<agentjail>\nYou are jailed.\n</agentjail>\n"


@pytest.fixture
def jailed(user):
    user.profile("tool", PROFILE)

    def run(script, *flags):
        result = user.jailed(f"cd ~/.tool; {script}", "-p", "tool", *flags)
        assert result.stderr == ""
        return ok(result)
    return run


@pytest.mark.parametrize("home", ["persistent", "ephemeral"])
def test_it_follows_the_users_own_text_in_one_file(user, jailed, home):
    flags = ("--set", f"jail.home={home}")
    assert jailed("ls; cat *", *flags) == f"last.md\n{NOTE}"
    assert not (user.home / ".tool").exists()

    mine = user.write(user.home / "dotfiles/notes.md", "Mine.\n")
    user.link(user.home / ".tool/first.md", mine)
    for _ in range(2):
        assert jailed("ls; cat *", *flags) == f"first.md\nMine.\n{NOTE}"
    assert mine.read_text() == "Mine.\n" and listing(user.project) == []

    (user.home / ".tool/first.md").unlink()
    assert jailed("ls; cat *", *flags) == f"last.md\n{NOTE}"


def test_it_is_no_change_of_the_jails_when_the_copy_is_merged(user, jailed):
    jailed("echo Learned. >>last.md")
    assert jailed("cat last.md") == f"{NOTE}Learned.\n"
    user.write(user.home / ".tool/last.md", "Mine.\n")
    assert jailed("cat last.md") == f"Mine.\nLearned.\n{NOTE}"
    assert jailed("cat last.md", "--set", "jail.note=New.") == (
        "Mine.\nLearned.\n\n<agentjail>\nNew.\n</agentjail>\n")
    assert jailed("cat last.md", "--set", "jail.note=") == "Mine.\nLearned.\n"


@pytest.mark.parametrize("verdict", ["read", "write", "sync"])
def test_it_never_reaches_the_users_own_file(user, jailed, verdict):
    mine = user.write(user.home / ".tool/last.md", "Mine.\n")
    flags = ("--set", "jail.note-files=~/.tool/last.md, notes.md",
             "--set", f"filesystem.{mine}={verdict}")
    assert jailed("cat last.md", *flags) == mine.read_text() == "Mine.\n"
    assert listing(user.project) == []


def test_a_link_that_the_jail_made_is_left_alone(user, jailed):
    target = user.write(user.outside / "file", "Outside.\n")
    jailed(f"ln -sf {target} last.md")
    assert jailed("readlink last.md") == f"{target}\n" and target.read_text() == "Outside.\n"


@pytest.mark.parametrize("learned", ["", "Learned.\n"])
def test_it_stays_behind_when_the_kept_copy_comes_to_be_synced(user, jailed, learned):
    mine = user.home / ".tool/last.md"
    jailed(f"printf '{learned}' >>last.md")
    jailed("true", "--set", f"filesystem.{mine}=sync")
    assert (mine.read_text() if mine.exists() else "") == learned


def test_a_synced_file_keeps_the_users_own_words_in_such_tags(user, jailed):
    mine = user.write(user.home / ".tool/last.md", f"Mine.\n{NOTE}")
    jailed("echo Learned. >>last.md", "--set", f"filesystem.{mine}=sync")
    assert mine.read_text() == f"Mine.\n{NOTE}Learned.\n"


@pytest.mark.parametrize("edited, kept", [(NOTE.strip(), ""), (NOTE * 2, ""),
                                          ("\n</agentjail>\n" + NOTE, "\n</agentjail>\n")])
def test_it_does_not_pile_up_after_the_agent_has_edited_the_file(jailed, edited, kept):
    jailed(f"printf '{edited}' >last.md")
    for _ in range(2):
        assert jailed("cat last.md") == kept + NOTE


def test_taking_it_out_joins_no_lines(user, jailed):
    user.write(user.home / ".tool/last.md", "No line break")
    jailed("echo Learned. >>last.md")
    assert jailed("cat last.md", "--set", "jail.note=") == "No line break\nLearned.\n"


def test_a_directory_that_the_jail_made_read_only_stops_no_start(jailed):
    jailed("chmod 500 .")
    assert jailed("cat last.md", "--set", "jail.note=") == ""
