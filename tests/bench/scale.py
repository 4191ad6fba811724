"""Each kind of size, at the usual and at ten times that: no cost may grow faster than the job."""

from pathlib import Path

from harness import run_times, started, take_turns, turn

LINES = {
    "network": "host{}.example.org = allow",
    "filesystem": "../grants/{} = read",
    "environment": "NAME{} = set value",
    "commands": "tool{} publish = ask",
}
JAIL = ["agentjail", "--allow", "bench.test", "--allow", "*.bench.test"]


def with_rules(section, count):
    path = Path(f"{section}-{count}.ini")
    path.write_text("\n".join([f"[{section}]", *map(LINES[section].format, range(count))]))
    return [*JAIL, "-p", f"./{path}", "--"]


def report(what, small, large, times):
    print(f"{what}: {small * 1000:.3g} ms, and at ten times the size {large / small:.1f} times "
          f"that (in proportion: {times})")


def start_up():
    for number in range(1000):
        Path(f"../grants/{number}").mkdir(parents=True, exist_ok=True)
    for section in LINES:
        count = 100 if section == "filesystem" else 999
        commands = [[*JAIL, "--"], with_rules(section, count), with_rules(section, count * 10)]
        none, small, large = run_times([[*command, "true"] for command in commands], 31)
        report(f"what {count} [{section}] rules add to a run", small - none, large - none, 10)


def under_rules():
    for section, order, what in (("network", "get 1 /small", "a connection"),
                                 ("network", "names 1", "a lookup"),
                                 ("commands", "spawn 1", "a program")):
        with started([*with_rules(section, count), "bench-worker"] for count in (100, 1000)) as two:
            report(f"{what} under 100 rules", *take_turns(two, 500, order), 1)


def after_use():
    for earlier, count, order, what in (("hold", 500, "get 1 /small", "a connection beside"),
                                        ("names", 5000, "names 1", "a lookup after")):
        with started([[*JAIL, "--", "bench-worker"]] * 2) as two:
            turn(two[0], f"{earlier} {count}")
            turn(two[1], f"{earlier} {count * 10}")
            report(f"{what} {count} others", *take_turns(two, 500, order), 1)


def new_names():
    with started([["bench-worker"], [*JAIL, "--", "bench-worker"]]) as two:
        outside, inside = take_turns(two, 41, "first 50")
    print(f"the first connection to a name: {inside / outside:.2f} times that outside")


def main():
    new_names()
    start_up()
    under_rules()
    after_use()
