"""Runs the benchmarks, as root: bench.py PROGRAM_DIRECTORY [NAME...]"""

import os
import sys
from pathlib import Path

import agent_setup
import answer
import checkpoints
import command_rule
import exec
import gates
import grants
import home
import idle
import keeper
import large_repository
import peers
import pipes
import redaction
import review
import scale
import secret_files
from workplace import workplace

BENCHMARKS = {
    each.__name__: each.main
    for each in (peers, scale, large_repository, review, gates, keeper, answer, command_rule,
                 checkpoints, redaction, home, secret_files, grants, exec, pipes, idle, agent_setup)
}

if __name__ == "__main__":
    names = sys.argv[2:] or list(BENCHMARKS)
    if not set(names) <= set(BENCHMARKS):
        sys.exit(f"the benchmarks are: {', '.join(BENCHMARKS)}")
    if os.geteuid() != 0:
        sys.exit("root must make the test hosts and the user; run scripts/bench")
    sys.stdout.reconfigure(line_buffering=True)
    with workplace(Path(sys.argv[1]).resolve()):
        for name in names:
            BENCHMARKS[name]()
