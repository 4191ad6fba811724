"""agentjail side by side with other sandboxes. It prints a table, and draws build/peers.svg."""

import contextlib
import time
from pathlib import Path

import contenders
import plot
from harness import family, run_times, megabytes, name_of, started, take_turns, turn
from large_repository import repository
from workplace import BUILD, as_user


def idle_megabytes(contender):
    """Each by itself, since two would share their pages."""
    with started([[*contender.prefix, "bench-worker"]]) as [worker]:
        turn(worker, "get 1 /small" if contender.has_allowlist else "spawn 1")
        time.sleep(1)
        return sum(megabytes(pid, "smaps_rollup", "Pss") for pid in family(worker.pid)
                   if name_of(pid) != "bench-worker" and Path(f"/proc/{pid}/cmdline").read_bytes())


def measure(everyone):
    """Measure → contender's name → figure."""
    def named(chosen, figures):
        return {each.name: figure for each, figure in zip(chosen, figures)}

    found = {"start": named(everyone, run_times([[*each.prefix, "true"] for each in everyone], 60))}
    working = [each for each in everyone if each.has_project]
    online = [each for each in working if each.has_allowlist]
    sandboxes = [each for each in working if each.prefix]
    found["memory"] = named(sandboxes, map(idle_megabytes, sandboxes))
    with started([*each.prefix, "bench-worker"] for each in working) as workers:
        connected = [worker for each, worker in zip(working, workers) if each.has_allowlist]
        found["connection"] = named(online, take_turns(connected, 41, "get 50 /small"))
        found["download"] = named(online, take_turns(connected, 7, "get 1 /large"))
        found["status"] = named(working, take_turns(workers, 201, "sh git status -s >/dev/null"))
        found["spawn"] = named(working, take_turns(workers, 120, "spawn 50"))
    return found


def describe(found):
    """Each heading, with each contender's figure and its text."""
    def ratios(key, scale, unit, first="no sandbox", inverts=False):
        base = found[key][first]
        return {name: (ratio, f"{ratio:.2f}" + f" ({base * scale:.3g} {unit})" * (name == first))
                for name, figure in found[key].items()
                for ratio in [base / figure if inverts else figure / base]}

    return {
        "Start and exit, against bubblewrap": ratios("start", 1000, "ms", "bubblewrap"),
        "Speed of 1 GiB": ratios("download", 1, "s", inverts=True),
        "A new connection": ratios("connection", 1000 / 50, "ms"),
        "Idle PSS, MB": {name: (size, f"{size:.1f}") for name, size in found["memory"].items()},
        "`git status`": ratios("status", 1000, "ms"),
        "2,000 programs": ratios("spawn", 40, "s"),
    }


def main():
    with contextlib.chdir(repository("medium", 55_000)):
        everyone = contenders.gather()
        columns = describe(measure(everyone))

    print(f"| | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for each in everyone:
        cells = (column.get(each.name, (None, "-"))[1] for column in columns.values())
        print(f"| {each.name} | {' | '.join(cells)} |")
    with as_user(0):
        (BUILD / "peers.svg").write_text(plot.draw(dict(list(columns.items())[:4])))
