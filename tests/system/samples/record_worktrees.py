"""
Recorded worktrees-N.tar.xz, with releases in which each worktree had its own answers:

    scripts/test samples/record_worktrees.py
"""

from pathlib import Path

from rig.laptop import run, wait_for
from rig.samples import TAR, fixed_home
from rig.user import ok


def test_record_worktrees(user):
    """Worktrees with their own versions of the profile, their own answers and their own homes."""
    answers = {"app": {"id": "approve", "whoami": "deny"}, "gone": {},
               "one": {"id": "deny", "uname": "approve"}, "two": {"whoami": "approve"}}
    with fixed_home(user):
        user.project = user.mkdir(user.home / "app")
        user.init_repository()
        ok(user.free("rm .git/hooks/*"))
        user.profile("kept", "[jail]\nhome = persistent\nask = wait\n"
                             "[commands]\nid = ask\nwhoami = ask\nuname = ask\n")
        for name in answers:
            if name != "app":
                ok(user.free(f"git worktree add -q ../{name}", cwd=user.home / "app"))
            user.project = user.home / name
            user.write(user.project / ".agentjail.ini", f"[environment]\nTRUSTED = set {name}\n")
            ok(user.free("git add . && git commit -qm profile"))
            ok(user.agentjail("trust", "--yes"))
            ok(user.jailed(f"mkdir ~/.npm; echo {name} | tee ~/.note ~/.npm/{name}", "-p", "kept"))
        for name, given in answers.items():
            for command, verb in given.items():
                jail = user.start_jailed(command, "-p", "kept", cwd=user.home / name)
                [question] = wait_for(user.pending)
                ok(user.agentjail(verb, "--always", question["id"]))
                jail.communicate()
        ok(user.free("git worktree remove ../gone"))
        run(*TAR, "--sort=name", "-cJf", Path(__file__).with_name("new-worktrees.tar.xz"), "-C",
            user.home, "--exclude=.local/state", ".")
