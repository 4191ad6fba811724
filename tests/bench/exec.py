"""What an exec costs beside a new run, and whether many leave anything behind."""

import os
import subprocess
from pathlib import Path

from harness import family, megabytes, name_of, run_times, seconds
from workplace import as_user

EXEC = ["agentjail", "exec", "--run=bench", "--", "true"]
MANY = 10000


def usage(pid):
    with as_user(0):
        descriptors = len(os.listdir(f"/proc/{pid}/fd"))
        mounts = Path(f"/proc/{pid}/mountinfo").read_text().count("\n")
    return descriptors, mounts, megabytes(pid, "status", "RssAnon")


def main():
    with subprocess.Popen(["agentjail", "--name=bench", "--", "sh", "-c", "echo; exec cat"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as jail:
        jail.stdout.readline()
        [init] = (pid for pid in family(jail.pid) if name_of(pid) == "agentjail-init")
        inside, new = run_times([EXEC, ["agentjail", "--", "true"]], 300)
        print(f"exec of true: {inside / new:.2f} times a new run, {inside * 1000:.1f} ms")

        watched = {"the supervisor": jail.pid, "init": init}
        before = [usage(pid) for pid in watched.values()]
        for _ in range(MANY):
            seconds(EXEC)
        for (name, pid), old in zip(watched.items(), before):
            now = usage(pid)
            print(f"{name}, before and after {MANY} execs: {old[0]} and {now[0]} descriptors, "
                  f"{old[1]} and {now[1]} mounts, {old[2]:.2f} and {now[2]:.2f} MB")
