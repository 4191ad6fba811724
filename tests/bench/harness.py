"""Fair ways to compare: the commands take turns, so that a change in load meets them all alike."""

import contextlib
import os
import random
import statistics
import subprocess
import time
from pathlib import Path

from workplace import as_user


def seconds(command):
    start = time.perf_counter()
    status = os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)[1]
    assert status == 0, command
    return time.perf_counter() - start


def middle_mean(figures):
    """Of the middle half. Where times fall into two groups, a median jumps between them."""
    quarter = len(figures) // 4
    return statistics.mean(sorted(figures)[quarter:len(figures) - quarter])


def in_turns(measure, contenders, rounds):
    """Each one's figure, after a round to warm up. Who follows whom matters, so that varies."""
    dice = random.Random(1)
    figures = [[] for _ in contenders]
    for _ in range(rounds + 1):
        for number in dice.sample(range(len(contenders)), len(contenders)):
            figures[number].append(measure(contenders[number]))
    return [middle_mean(each[1:]) for each in figures]


def run_times(commands, rounds):
    """The seconds that each takes from start to exit."""
    return in_turns(seconds, commands, rounds)


@contextlib.contextmanager
def started(commands):
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE,
                                                        stdout=subprocess.PIPE, bufsize=0))
                   for command in commands]
        time.sleep(2)  # sandbox-runtime's proxy starts to listen after its command has started.
        yield workers


def turn(worker, order=""):
    """A worker does a piece of work for each line, and answers with a number."""
    worker.stdin.write(f"{order}\n".encode())
    return float(worker.stdout.readline())


def take_turns(workers, rounds, order=""):
    return in_turns(lambda worker: turn(worker, order), workers, rounds)


def family(pid):
    children = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for child in " ".join(children).split() for each in family(int(child)))]


def megabytes(pid, file, key):
    with as_user(0):  # Some shield their memory from their own user.
        return int(Path(f"/proc/{pid}/{file}").read_text().split(f"\n{key}:")[1].split()[0]) / 1024


def name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()
