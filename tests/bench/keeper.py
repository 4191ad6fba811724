"""The keeper: what it adds to a request and to a streamed event, and its memory."""

import os
import shlex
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

LISTENER = """
import statistics, sys, time, urllib.request
for _ in sys.stdin:
    events = urllib.request.urlopen("https://bench.test:8443/")
    print(statistics.median(time.monotonic() - float(line[6:]) for line in events) * 1000,
          flush=True)
"""

CONNECTIONS = 50000

# One context serves all, since loading the roots takes longer than a connection does.
CONNECTOR = """
import http.client, os, ssl, sys
context = ssl.create_default_context()
for number in range(1, int(sys.argv[1]) + 1):
    connection = http.client.HTTPSConnection("bench.test", context=context)
    connection.request("GET", "/small", headers={"Authorization": os.environ["TOKEN"]})
    assert connection.getresponse().read() == b"small\\n"
    connection.close()
print(number)
"""

KEPT = ["agentjail", "--allow", "bench.test", "--allow", "bench.test:8443",
        "--set", "secrets.TOKEN=bench.test, bench.test:8443",
        "--set", "http.DELETE bench.test=deny", "--"]


def peak_megabytes(command, output):
    script = f"{command}; cat"
    with subprocess.Popen([*KEPT, "sh", "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as jail:
        assert int(jail.stdout.readline()) == output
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
    with started([*prefix, "/usr/bin/python3", "-c", LISTENER] for prefix in ([], KEPT)) as clients:
        outside, kept = take_turns(clients, 10)
    print(f"the delay of a streamed event: outside {outside:.2f} ms, through the keeper "
          f"{kept:.2f} ms: {kept - outside:.2f} ms more")

    peak = peak_megabytes("curl -sSf -o /dev/null -w '%{size_download}\\n' "
                          "https://bench.test/large", 1 << 30)
    print(f"the keeper's peak in a 1 GiB download: {peak:.1f} MB")
    peak = peak_megabytes(f"/usr/bin/python3 -c {shlex.quote(CONNECTOR)} {CONNECTIONS}",
                          CONNECTIONS)
    print(f"the keeper's peak after {CONNECTIONS:,} TLS connections: {peak:.1f} MB")
    del os.environ["SSL_CERT_FILE"], os.environ["TOKEN"]
