"""How long a grant takes to be in force, and what 1,000 grants and revokes leave behind."""

import contextlib
import os
import subprocess
import tempfile
from pathlib import Path

from harness import family, in_turns, megabytes, run_times, seconds
from large_repository import repository
from workplace import as_user

ROUNDS = 50
CYCLES = 1000


@contextlib.contextmanager
def running_jail():
    command = ["agentjail", "-q", "-p", "agent", "--", "sh", "-c", "echo; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as jail:
        jail.stdout.readline()
        yield jail


def grant_and_revoke(option):
    """Returns the seconds from starting `agentjail grant` until it has exited."""
    taken = seconds(["agentjail", "grant", *option])
    seconds(["agentjail", "revoke", *option])
    return taken


def holdings(jail):
    with as_user(0):
        descriptors = Path(f"/proc/{jail.pid}/fd")
        [init] = [pid for pid in family(jail.pid)
                  if Path(f"/proc/{pid}/comm").read_text() == "agentjail-init\n"]
        root = os.statvfs(f"/proc/{init}/root")
        return (f"{len(list(descriptors.iterdir()))} descriptors, "
                f"{len(Path(f'/proc/{init}/mountinfo').read_text().splitlines())} mounts, "
                f"{root.f_files - root.f_ffree} files in the root, "
                f"{megabytes(jail.pid, 'status', 'RssAnon'):.2f} MB")


def main():
    [run] = run_times([["agentjail", "--", "true"]], ROUNDS)
    with tempfile.TemporaryDirectory(dir=Path.home()) as place:
        subprocess.run(["git", "init", "-q", f"{place}/lib"], check=True)
        options = {
            "--read of a repository": ["--read", f"{place}/lib"],
            "--write of a repository": ["--write", f"{place}/lib"],
            "--read .env": ["--read", ".env"],
            "--allow of a host": ["--allow", "bench.test"],
        }
        with contextlib.chdir(repository("large", 200_000)):
            Path(".env").write_text("API_KEY=canary0123456789\n")
            with running_jail() as jail:
                times = in_turns(grant_and_revoke, list(options.values()), ROUNDS)
                for name, taken in zip(options, times):
                    print(f"in a large repository, {name} is in force in {taken * 1000:.1f} ms: "
                          f"{taken / run:.2f} times an empty run")
            Path(".env").unlink()

        Path(".env").write_text("API_KEY=canary0123456789\n")
        together = [word for option in list(options.values())[1:] for word in option]
        with running_jail() as jail:
            for count in range(1, CYCLES + 1):
                grant_and_revoke(together)
                if count in (10, CYCLES):
                    print(f"after {count} grants and revokes: {holdings(jail)}")
        Path(".env").unlink()
