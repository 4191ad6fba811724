"""Two jails share a kept home, and only one of them has a mount there."""

import pytest

from rig.laptop import wait_for
from rig.shell import Shell
from rig.user import ok

KEPT = ("--set", "jail.home=persistent")
ACTIONS = [
    "rm ~/note", "mv ~/note ~/moved", "echo other >~/new && mv ~/new ~/note",
    "rm ~/note && mkdir ~/note", "rmdir ~/.tool/data", "rm -r ~/.tool", "mv ~/.tool ~/.old",
    "rmdir ~/work", "mv ~/work ~/elsewhere",
]
LOOK = "cat ~/note ~/.tool/data/{file,secret} ~/work/lib/file"
SEEN = "note\ndata\n# hidden by agentjail: --hide ~/.tool/data/secret\nlib\n"
GRANTS = ("--read", "~/note", "--write", "~/.tool/data", "--read", "~/work/lib")


@pytest.fixture(autouse=True)
def files(user):
    for name, text in {"note": "note", ".tool/data/file": "data", ".tool/data/secret": "canary",
                       "work/lib/file": "lib"}.items():
        user.write(user.home / name, f"{text}\n")


@pytest.mark.parametrize("is_live", [False, True])
def test_what_the_other_jail_does_to_a_mount_point_takes_no_grant_away(user, is_live):
    shell = Shell(user, *KEPT, "--hide", "~/.tool/data/secret", *(() if is_live else GRANTS))
    if is_live:
        ok(user.agentjail("grant", *GRANTS))
    other = Shell(user, *KEPT)
    assert shell(LOOK) == SEEN and other("cat ~/note") == ""

    for action in ACTIONS:
        # The last step of rm -r can find that the mount point is back already.
        assert other(action) == "" or action.startswith(("rm -r", "rm ~/note &&"))
        wait_for(lambda: shell(LOOK) == SEEN)
        assert shell("! echo >~/note && ! echo >~/work/lib/file") == ""
    assert shell("echo written >~/.tool/data/new") == ""
    assert (user.home / ".tool/data/new").read_text() == "written\n"

    ok(user.agentjail("revoke", "--run", shell("echo $AGENTJAIL").strip(), *GRANTS))
    assert shell("! cat ~/note ~/{.tool,.old}/data/file ~/{work,elsewhere}/lib/file") == ""


def test_a_revoke_in_one_jail_leaves_the_same_grant_of_the_other(user):
    shell, other = (Shell(user, *KEPT, *GRANTS) for _ in range(2))
    ok(user.agentjail("revoke", "--run", other("echo $AGENTJAIL").strip(), *GRANTS))
    wait_for(lambda: shell("cat ~/note ~/.tool/data/file ~/work/lib/file") == "note\ndata\nlib\n")
    assert not other("cat ~/note ~/.tool/data/file; true")


def test_a_file_that_you_have_saved_since_comes_back_too(user):
    shell = Shell(user, *KEPT, *GRANTS)
    user.write(user.home / "new", "saved\n").rename(user.home / "note")
    ok(user.jailed("rm ~/note", *KEPT))
    wait_for(lambda: shell("cat ~/note") == "saved\n")


def test_a_directory_that_you_have_replaced_is_reported_and_the_jail_goes_on(user):
    shell = Shell(user, *KEPT, *GRANTS)
    (user.home / ".tool/data").rename(user.home / ".tool/old")
    user.write(user.home / ".tool/data/file", "never granted\n")
    ok(user.jailed("rmdir ~/.tool/data", *KEPT))
    run = shell("echo $AGENTJAIL").strip()
    wait_for(lambda: "is gone from the jail" in ok(user.agentjail("log", run)))

    ok(user.agentjail("grant", "--read", user.write(user.outside / "file", "more\n")))
    assert shell(f"! cat ~/.tool/data/file && cat ~/note {user.outside}/file") == "note\nmore\n"
    assert ".tool/data is gone from the jail" in shell.jail.communicate("")[1]
    assert shell.jail.returncode == 0
