"""What a command rule adds to starting programs that it is not about."""

import os

from harness import started, take_turns

SHELL_LOOP = "sh i=0; while [ $i -lt 200 ]; do /bin/true; i=$((i + 1)); done"


def main():
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    for name, before, order in (("from sh", [], SHELL_LOOP),
                                ("from a bare C loop", [], "spawn 200"),
                                ("from that loop, on one CPU", one_cpu, "spawn 200")):
        with started([*before, "agentjail", *flags, "--", "bench-worker"]
                     for flags in (["--set", "commands.git push=ask"], [])) as workers:
            ruled, plain = take_turns(workers, 41, order)
        print(f"programs {name}, with a command rule: {ruled / plain:.2f} times that without")
