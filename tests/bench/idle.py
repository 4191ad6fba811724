"""100 started jails that do nothing: the memory of each, and what they use besides."""

import os
import subprocess
import time
from collections import Counter
from json import loads
from pathlib import Path

from harness import family, megabytes, name_of
from workplace import as_user

COUNT = 100
KINDS = {
    "start": [],
    "start -p shell": ["-p", "shell"],
    # No cgroup holds its memory limit here, so the watchdog polls.
    "start -p claude-code": ["-p", "claude-code"],
}
SETTLE_SECONDS, IDLE_SECONDS = 15, 10


def agentjail(*arguments):
    return loads(subprocess.run(["agentjail", *arguments], stdout=subprocess.PIPE,
                                check=True).stdout)


def wake_ups(pids):
    """For each thread, since an idle one may end meanwhile."""
    return Counter({path: int(path.read_text().split()[2])
                    for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat")})


def inotify_instances(pids):
    with as_user(0):
        return sum(os.path.realpath(path).endswith("anon_inode:inotify")
                   for pid in pids for path in Path(f"/proc/{pid}/fd").iterdir())


def report(kind, jails):
    time.sleep(SETTLE_SECONDS)
    pids = [pid for jail in jails for pid in family(jail["pid"])]
    before = wake_ups(pids)
    time.sleep(IDLE_SECONDS)
    woken = (wake_ups(pids) - before).total()

    memory = Counter()
    for pid in pids:
        memory[name_of(pid)] += megabytes(pid, "smaps_rollup", "Pss") / COUNT
    parts = ", ".join(f"{name} {size:.2f}" for name, size in memory.most_common())
    print(f"{COUNT} idle jails from {kind}: {memory.total():.2f} MB of PSS each, against at most 4 "
          f"({parts}); in all {len(pids)} processes, {inotify_instances(pids)} inotify instances, "
          f"and {woken} wake-ups in {IDLE_SECONDS} s")


def main():
    for kind, flags in KINDS.items():
        jails = []
        try:
            while len(jails) < COUNT:
                jails.append(agentjail("start", "--json", "--allow", "bench.test", *flags))
            report(kind, jails)
            if "shell" in flags:
                for jail in jails:
                    agentjail("exec", "--json", "--run", jail["run"], "--", "curl", "-sSf",
                              "bench.test/small")
                report(f"{kind}, after a download", jails)
        finally:
            statuses = [agentjail("stop", "--json", jail["run"])["status"] for jail in jails]
        assert statuses == [0] * COUNT
