"""The search for secret files in 200,000 files, and how often a watcher reads a saved .env."""

import contextlib
import subprocess
import tempfile
import time
from pathlib import Path

from harness import run_times
from large_repository import repository

AGENT = ["agentjail", "-q", "-p", "agent"]
SAVES = 100
WATCHER = """
const fs = require("fs")
fs.watch(".", (event, name) => {
    if (name != ".env") return
    try { console.log(fs.readFileSync(".env", "utf8").replaceAll("\\n", " ")) } catch {}
})
console.log("ready")
process.stdin.on("end", process.exit).resume()
"""
WAYS = {
    "in place": "printf 'PORT={0}\\nAPI_KEY=canary{0}\\n' >.env",
    "by sed -i": "sed -i 's/[0-9]\\+$/{0}/' .env",
    "by a rename alone": "printf 'PORT={0}\\nAPI_KEY=canary{0}\\n' >new; mv new .env",
}


def count_leaks(save, gate):
    """Returns how many saves the jail read, and how many ended its run."""
    seen, ended, number = set(), 0, 0
    while number < SAVES:
        Path(".env").write_text("PORT=0\nAPI_KEY=canary0\n")
        with subprocess.Popen([*AGENT, "--set", f"jail.gate={gate}", "--", "node", "-e", WATCHER],
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL, text=True) as jail:
            jail.stdout.readline()
            time.sleep(0.1)
            while number < SAVES and jail.poll() is None:
                number += 1
                subprocess.run(["sh", "-c", save.format(number)], check=True)
                time.sleep(0.06)
            seen.update(word for word in jail.communicate()[0].split() if "canary" in word)
        ended += jail.returncode != 0
    return len(seen), ended


def main():
    for gate, kind in (("bpf", "with a cgroup"), ("seccomp", "with the seccomp gate")):
        for way, save in WAYS.items():
            with tempfile.TemporaryDirectory(dir=Path.home()) as place, contextlib.chdir(place):
                leaks, ended = count_leaks(save, gate)
            print(f"{SAVES} saves of .env {way}, {kind}: the jail read {leaks}, and {ended} ended "
                  "the run")

    with contextlib.chdir(repository("large", 200_000)):
        ours, without = run_times([[*AGENT, "--", "true"],
                                   [*AGENT, "--set", "jail.secrets-skip=*", "--", "true"]], 15)
    print(f"an agent's start and end in a large repository: {ours * 1000:.0f} ms, and "
          f"{without * 1000:.0f} ms without the search: {ours / without:.2f} times")
