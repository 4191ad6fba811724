"""How long data takes through the pipes that a run and an exec relay."""

import subprocess

from harness import run_times

MEGABYTES = 1000
JAILS = {"a run": "agentjail --", "exec": "agentjail exec --run=pipes --"}
SOURCE = f"dd if=/dev/zero bs=64K count={MEGABYTES * 16} status=none"
SINK = "dd of=/dev/null bs=64K status=none"


def main():
    subprocess.run(["agentjail", "start", "--name=pipes"], check=True, capture_output=True)
    try:
        for stream, line in (("input", f"{SOURCE} | {{}} {SINK}"),
                             ("output", f"{{}} {SOURCE} | {SINK}")):
            free, *jailed = run_times([["sh", "-c", line.format(words)]
                                       for words in ("", *JAILS.values())], 4)
            for name, time in zip(JAILS, jailed):
                print(f"{stream} of {name} through a pipe: {time / free:.1f} times as long as "
                      f"with no jail, {MEGABYTES / time:.0f} MB/s")
    finally:
        subprocess.run(["agentjail", "stop", "pipes"], check=True, capture_output=True)
