"""What an agent's command rules add to its start, and to the programs that it starts."""

from harness import run_times, started, take_turns

RULES = [f"--set=commands.{rule}=ask" for rule in ("git push", "npm publish", "mvn * deploy")]
CHECKPOINTS = ["--set=jail.checkpoints=on"]
AGENT = ["agentjail", "-p", "agent", "--set=jail.checkpoints=off"]


def main():
    for name, command in (("a program that no rule names", "/bin/true"),
                          ("rm -f", "rm -f missing"),
                          ("rm -rf of nothing", "rm -rf missing"),
                          ("sh -c", "sh -c :"),
                          ("git", "git --version >/dev/null")):
        order = f"sh i=0; while [ $i -lt 200 ]; do {command}; i=$((i + 1)); done"
        with started(["agentjail", *flags, "--", "bench-worker"]
                     for flags in (RULES + CHECKPOINTS, [])) as workers:
            ruled, plain = take_turns(workers, 21, order)
        print(f"{name}, with command rules: {ruled / plain:.2f} times that without")

    # A rule for every program makes a run use the seccomp listener, and mount no stand-ins.
    covered, bare = run_times([[*AGENT, *flags, "--", "true"]
                               for flags in ([], ["--set=commands.* --unheard-of=deny"])], 200)
    print(f"an agent's start, with stand-ins: {covered / bare:.2f} times that without, "
          f"{(covered - bare) * 1000:.1f} ms more")
