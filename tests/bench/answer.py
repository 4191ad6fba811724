"""From starting `agentjail approve` until the held connection has carried a byte."""

import json
import socket
import subprocess
import time

from harness import middle_mean, run_times


def until_it_flows(listener):
    port = listener.getsockname()[1]
    jail = subprocess.Popen(["agentjail", "--set", "jail.ask=wait", "--set",
                             f"network.localhost:{port}=ask", "--", "bash", "-c",
                             f"exec 3<>/dev/tcp/127.0.0.1/{port}; echo >&3; cat <&3"])
    while not (pending := subprocess.check_output(["agentjail", "pending", "--json"])):
        time.sleep(0.01)

    start = time.perf_counter()
    approval = subprocess.Popen(["agentjail", "approve", json.loads(pending)["id"]])
    with listener.accept()[0] as client:
        assert client.recv(1) == b"\n"
        taken = time.perf_counter() - start
    assert approval.wait() == jail.wait() == 0
    return taken


def main():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        times = [until_it_flows(listener) for _ in range(50)]
    [run] = run_times([["agentjail", "--", "true"]], 50)
    usual = middle_mean(times)
    print(f"an answer takes effect in {usual * 1000:.1f} ms (at worst {max(times) * 1000:.1f} ms): "
          f"{usual / run:.2f} times an empty run")
