"""Start-up and `git status` with 200,000 files, 5,000 of them hidden, and 300 worktrees."""

import contextlib
import os
import subprocess
import time
from pathlib import Path

from contenders import bubblewrap
from harness import run_times

JAIL = ["agentjail", "--hide", "hidden", "--"]


def git(*arguments):
    subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "gc.auto=0",
                    *arguments], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def fill(files):
    git("init")
    for number in range(files):
        place = Path("hidden" if number < 5000 else f"src/{number // 2000}/{number // 20}")
        place.mkdir(parents=True, exist_ok=True)
        (place / str(number)).touch()
    Path(".gitignore").write_text("/hidden\n")
    # Git reads again each file that is as new as its index.
    time.sleep(1)
    git("add", "-A")
    git("commit", "-qm", "all")
    os.sync()


def repository(name, files):
    """Its path. It is made at the first use."""
    path = Path.home() / name
    if not path.exists():
        path.mkdir()
        with contextlib.chdir(path):
            fill(files)
    return path


def main():
    before = Path.cwd()
    os.chdir(repository("large", 200_000))
    for number in range(300):
        git("worktree", "add", "--detach", "--no-checkout", f"../worktrees/{number}")

    ours, theirs = run_times([[*JAIL, "true"], [*bubblewrap(JAIL), "true"]], 300)
    print(f"start-up in a large repository: agentjail {ours * 1000:.1f} ms, "
          f"bubblewrap {theirs * 1000:.1f} ms: {ours / theirs:.2f} times")
    status = ["git", "status", "--short"]
    inside, outside = run_times([[*JAIL, *status], status], 41)
    print(f"git status there: {inside * 1000:.0f} ms in the jail with its start, "
          f"{outside * 1000:.0f} ms outside: {inside / outside:.2f} times")
    os.chdir(before)
