"""A jail has one user and one group. Programs must get on as a user with no other groups does."""

import os
import subprocess

import pytest

from rig.laptop import GROUPS, UID, run
from rig.user import ok

TEAM = GROUPS["team"]
NESTING = ("--set", "syscalls.@namespaces=allow")
MODES = pytest.mark.parametrize("flags", [(), NESTING, ("-q", "--set", "jail.namespaces=off")],
                                ids=["default", "nesting", "no-namespaces"])

CALLS = """
    import errno, os
    open("file", "w").close()
    fd, top = os.open("file", os.O_RDONLY), os.open(".", os.O_RDONLY)
    for other in (0, 1, 65534, os.getuid(), -1):
        for call, *arguments in [
            *((call, file, *ids) for ids in ((other, -1), (-1, other)) for call, file in [
                (os.chown, "file"), (os.lchown, "file"), (os.fchown, fd),
                (lambda *all: os.chown(*all, dir_fd=top), "file")]),
            (os.setuid, other), (os.setgid, other), (os.seteuid, other), (os.setegid, other),
            (os.setreuid, other, -1), (os.setreuid, -1, other),
            (os.setregid, other, -1), (os.setregid, -1, other),
            *((call, *(other if i == at else -1 for i in range(3)))
              for call in (os.setresuid, os.setresgid) for at in range(3)),
            (os.setgroups, [os.getgid()]),
        ]:
            try:
                call(*arguments)
                print(other, call.__name__, "done")
            except OSError as error:
                print(other, call.__name__, errno.errorcode[error.errno])
"""


@pytest.mark.parametrize("command", [(), ("--net", "none"), ("learn",)])
def test_every_call_that_takes_an_id_answers_as_outside(user, command):
    probe = user.python(CALLS)
    outside = ok(user.free(probe))
    inside = user.jailed(probe, *command, stderr=subprocess.STDOUT).stdout
    assert inside.startswith(outside) and "refused the" not in inside
    assert "0 setuid EPERM\n" in outside and f"{UID} chown done\n" in outside


def test_no_group_shows_as_nobody_and_each_still_opens_its_files(user):
    shared = user.outside / "shared"
    shared.write_text("for the team\n")
    os.chown(shared, 0, TEAM)
    shared.chmod(0o640)
    assert str(TEAM) in ok(user.free("id -G"))
    assert ok(user.jailed(f"id -G; cat {shared}", "--read", shared)) == f"{UID}\nfor the team\n"


COPIES = [
    "rsync -a SOURCE/ copy",
    "mkdir copy; ruby -rfileutils -e 'FileUtils.cp(\"SOURCE/file\", \"copy\", preserve: true)'",
    "cp -a SOURCE copy",
    "mkdir copy; tar -C SOURCE -c . | tar -C copy -xp",
    "install -D -p -m 644 -o $(id -u) -g $(id -g) SOURCE/file copy/file",
    "cp -r SOURCE copy; sed -i s/x/x/ copy/file; setfacl -m u:$(id -u):rw copy/file; cp -a copy c2",
]


@MODES
@pytest.mark.parametrize("is_shared", [False, True], ids=["own", "setgid"])
def test_programs_that_keep_owners_copy_the_files_of_root(user, flags, is_shared):
    source = user.outside / "source"
    source.mkdir()
    (source / "file").write_text("text\n")
    if is_shared:
        os.chown(user.project, UID, TEAM)
        user.project.chmod(0o2775)

    for number, copy in enumerate(COPIES):
        script = f"set -e; mkdir {number}; cd {number}; {copy.replace('SOURCE', str(source))}"
        result = user.jailed(script, "--read", source, *flags)
        assert (result.returncode, result.stdout) == (0, ""), result
        assert [line for line in result.stderr.splitlines() if "weaker jail" not in line] == []
        assert (user.project / f"{number}/copy/file").read_text() == "text\n"
        assert (user.project / f"{number}").stat().st_gid == (TEAM if is_shared else UID)


def test_giving_a_file_to_another_group_of_the_users_is_named_with_a_cure_that_works(user):
    script = "touch file; chgrp team file"
    result = user.assert_walled(script)
    assert "Operation not permitted" in result.stderr
    assert "refused the system call fchownat (chgrp)\n" in result.stderr
    assert "under sg GROUP\n" in result.stderr
    os.chown(user.project / "file", UID, UID)
    ok(user.run("sg", "team", "-c", f"agentjail -- sh -c '{script}'"))
    assert (user.project / "file").stat().st_gid == TEAM


def test_without_namespaces_the_groups_are_real(user):
    script = "id -G; touch file; chgrp team file"
    assert ok(user.jailed(script, "--set", "jail.namespaces=off")) == ok(user.free(script))


def test_a_namespace_that_the_jail_makes_can_use_its_own_ids(user):
    probe = user.python("import os; open('f', 'w'); os.chown('f', 7, 7); os.setuid(7)")
    ok(user.jailed(f"unshare --map-user=7 --map-group=7 {probe}", *NESTING))


def test_root_is_told_that_it_cannot_give_files_away(user):
    run("chown", "-R", "0:0", user.base)
    result = subprocess.run(["agentjail", "--", "sh", "-c", "touch f; chown 0:0 f && chown 1 f"],
                            env=user.env, cwd=user.project, stdin=subprocess.DEVNULL, text=True,
                            capture_output=True)
    assert result.returncode == 1 and result.stderr.count("Operation not permitted") == 1
    assert "refused the system call fchownat (chown)\n" in result.stderr
