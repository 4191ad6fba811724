"""Review mode in a project of 200,000 files, against one of 8,000."""

import contextlib
import os
import random
import subprocess

from harness import middle_mean, run_times, seconds
from large_repository import repository

REVIEW = ["agentjail", "-q", "--review", "--"]
QUIET = ["sh", "-c", 'exec "$@" >/dev/null', "-"]


def settle(project, files, commit):
    """Seconds for `diff` and for `apply`, after a change to so many files."""
    script = f"for file in $(find src/2 -type f | head -{files}); do echo $$ >>$file; done"
    if commit:
        script += "; git -c user.name=a -c user.email=a@example.org -c gc.auto=0 commit -qam work"
    with contextlib.chdir(project):
        subprocess.run([*REVIEW, "sh", "-c", f"{script}; date +%N >stamp"], check=True)
        times = [seconds([*QUIET, "agentjail", command]) for command in ("diff", "apply")]
        os.remove("stamp")
    return times


def main():
    projects = [repository("large", 200_000), repository("small", 8000)]
    with contextlib.chdir(projects[0]):
        under_review, direct = run_times([[*REVIEW, "true"], ["agentjail", "--", "true"]], 200)
    print(f"--review adds {(under_review - direct) * 1000:.1f} ms to a run in 200,000 files: "
          f"{under_review / direct:.2f} times")

    for files, commit in ((10, False), (1000, False), (10, True)):
        times = {project: [] for project in projects}
        for _ in range(15):
            for project in random.sample(projects, 2):
                times[project].append(settle(project, files, commit))
        large, small = (map(middle_mean, zip(*times[project])) for project in projects)
        for name, in_large, in_small in zip(("diff", "apply"), large, small):
            print(f"{name} of {files} files{', committed' * commit}: {in_large * 1000:.0f} ms in "
                  f"200,000 files: {in_large / in_small:.2f} times that in 8,000")
