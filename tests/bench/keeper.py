"""The keeper: what it adds to a request on a kept connection, and its memory in a download."""

import os
import subprocess
from pathlib import Path

from harness import family, run_times, megabytes, name_of, started, take_turns

CLIENT = """
import http.client, os, sys, time
connection = http.client.HTTPSConnection("bench.test")
for _ in sys.stdin:
    start = time.perf_counter()
    for _ in range(100):
        connection.request("GET", "/small", headers={"Authorization": os.environ["TOKEN"]})
        assert connection.getresponse().read() == b"small\\n"
    print((time.perf_counter() - start) * 10, flush=True)
"""

KEPT = ["agentjail", "--allow", "bench.test", "--set", "secrets.TOKEN=bench.test",
        "--set", "http.DELETE bench.test=deny", "--"]


def peak_megabytes_in_download():
    script = "curl -sSf -o /dev/null -w '%{size_download}\\n' https://bench.test/large; cat"
    with subprocess.Popen([*KEPT, "sh", "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as jail:
        assert int(jail.stdout.readline()) == 1 << 30
        [keeper] = [pid for pid in family(jail.pid) if name_of(pid) == "agentjail-keepe"]
        return megabytes(keeper, "status", "VmHWM")


def main():
    os.environ["TOKEN"] = "dummy"
    with_secret, without = run_times([[*KEPT, "true"], ["agentjail", "--", "true"]], 50)
    print(f"start-up with a secret: {with_secret / without:.1f} times that without")

    os.environ["SSL_CERT_FILE"] = str(Path.home().parent / "server/cert.pem")
    with started([*prefix, "/usr/bin/python3", "-c", CLIENT] for prefix in ([], KEPT)) as clients:
        outside, kept = take_turns(clients, 30)
    print(f"a request on a kept connection: outside {outside:.2f} ms, through the keeper "
          f"{kept:.2f} ms: {kept / outside:.1f} times")
    print(f"the keeper's peak in a 1 GiB download: {peak_megabytes_in_download():.1f} MB")
    del os.environ["SSL_CERT_FILE"], os.environ["TOKEN"]
