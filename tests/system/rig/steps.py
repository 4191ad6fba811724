"""Lists the system calls of a run, and repeats the run with a fault at one of them."""

import collections
import re

from rig import programs
from rig.user import ok

SUPERVISOR, INIT, COMMAND = range(3)
Step = collections.namedtuple("Step", "generation call nth line")


def list_steps(user, *arguments, **options):
    """The calls of the supervisor, of init until it forks, and of that child until its exec."""
    directory = user.mkdir(user.outside / "traces")
    ok(user.run("strace", "-ff", "-o", directory / "of", "agentjail", *arguments, **options))
    traces = [path.read_text() for path in directory.iterdir()]

    steps = []
    for generation, mark in enumerate(("CLONE_NEWPID", "pivot_root(", "setpgid(0, 0)")):
        [trace] = (trace for trace in traces if mark in trace)
        seen = collections.Counter()
        for line, call in re.findall(r"^((\w+)\(.*)", trace, re.M):
            seen[call] += 1
            steps.append(Step(generation, call, seen[call], line))
            if (generation, call) in ((INIT, "clone"), (COMMAND, "execve")):
                break
    return steps[1:]


def inject_fault(user, how, step, *arguments, **options):
    """Runs agentjail. At that step, "fail" makes the call fail, and "kill" kills its process."""
    injector = programs.build(user.prefix.parent, "inject", "-lseccomp")
    return user.run(injector, how, *step[:3], user.prefix / "bin/agentjail", *arguments, **options)
