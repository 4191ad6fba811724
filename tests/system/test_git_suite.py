"""Git's own tests give the same results in a jailed project as outside."""

import re
from pathlib import Path

import pytest

from rig.laptop import run

SUITE = Path(__file__).parents[2] / "build/git-tests"

# These make hooks, settings, worktrees and submodules in scratch repositories inside the project.
SCRIPTS = """
    t0001 t0014 t0021 t0411 t1300 t1301 t1305 t1350 t1416 t1800 t2400 t2402 t3413 t4030 t5401 t5403
    t5407 t5505 t5571 t5605 t7412 t7450 t7503 t7504
""".split()

# The only necessary difference is that an agent must ask before these commands.
ALLOWED = [f"--set=commands.{command}=allow"
           for command in ("git push", "git-push", "git worktree prune")]


def results(output):
    """The TAP line of each test, without its number."""
    return re.findall(r"^((?:not )?ok) \d+ (?:- )?(.*)", output, re.MULTILINE)


@pytest.mark.large
@pytest.mark.timeout(900)
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_of_gits_has_the_same_results(user, script):
    assert list(SUITE.glob(".installed-*")), "run scripts/install-git-tests"
    user.init_repository()
    [name] = (path.name for path in SUITE.glob(f"t/{script}-*.sh"))
    suite = user.mkdir(user.base / "suite")
    run("mount", "--bind", "-o", "ro", SUITE, suite)
    command = (f"cd {suite}/t; GIT_TEST_INSTALLED=/usr/bin TEST_OUTPUT_DIRECTORY={user.project} "
               f"sh {name} --no-chain-lint")
    try:
        inside = user.jailed(command, "-p", "agent", *ALLOWED, "--read", suite, timeout=400)
        outside = user.free(command, timeout=400)
    finally:
        run("umount", "--lazy", suite)

    assert any(word == "ok" and "# skip" not in test for word, test in results(outside.stdout))
    assert len(results(inside.stdout)) == len(results(outside.stdout)), inside
    differing = [theirs[1] for ours, theirs in zip(results(inside.stdout), results(outside.stdout))
                 if ours != theirs]
    assert differing == [], inside.stderr
