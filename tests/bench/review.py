"""Review mode in a project of 200,000 files, against one of 8,000."""

import contextlib
import subprocess

from harness import middle_mean, run_times, seconds
from large_repository import repository

REVIEW = ["agentjail", "-q", "--review", "--"]
QUIET = ["sh", "-c", 'exec "$@" >/dev/null', "-"]


def settle(files, commit):
    """Seconds for `diff` and for `apply`, after a change to so many files."""
    script = f"for file in $(find src/2 -type f | head -{files}); do echo $$ >>$file; done"
    if commit:
        script += "; git -c user.name=a -c user.email=a@example.org -c gc.auto=0 commit -qam work"
    times = []
    for _ in range(9):
        subprocess.run([*REVIEW, "sh", "-c", f"{script}; date +%N >>stamp"], check=True)
        times.append([seconds([*QUIET, "agentjail", command]) for command in ("diff", "apply")])
    return [middle_mean(column) for column in zip(*times)]


def main():
    with contextlib.chdir(repository("large", 200_000)):
        under_review, direct = run_times([[*REVIEW, "true"], ["agentjail", "--", "true"]], 200)
    print(f"--review adds {(under_review - direct) * 1000:.1f} ms to a run in 200,000 files: "
          f"{under_review / direct:.2f} times")

    for files, commit in ((10, False), (1000, False), (10, True)):
        with contextlib.chdir(repository("large", 200_000)):
            large = settle(files, commit)
        with contextlib.chdir(repository("small", 8000)):
            small = settle(files, commit)
        for name, in_large, in_small in zip(("diff", "apply"), large, small):
            print(f"{name} of {files} files{', committed' * commit}: {in_large * 1000:.0f} ms in "
                  f"200,000 files: {in_large / in_small:.2f} times that in 8,000")
