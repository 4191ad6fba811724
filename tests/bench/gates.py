"""Both gates, on a connection within the jail's own loopback."""

from harness import started, take_turns


def main():
    jails = [["agentjail", "--set", f"jail.gate={gate}", "--set", f"network.localhost={rule}", "--"]
             for rule in ("deny", "ask") for gate in ("bpf", "seccomp")]
    with started([*prefix, "bench-worker"] for prefix in [[], *jails]) as workers:
        outside, bpf, seccomp, bpf_ask, seccomp_ask = take_turns(workers, 200, "loopback 500")
    print(f"a loopback connection: outside {outside / 500 * 1e6:.1f} us, eBPF gate "
          f"{bpf / outside:.2f} times, seccomp gate {seccomp / outside:.2f} times; with "
          f"localhost = ask, {bpf_ask / outside:.2f} and {seccomp_ask / outside:.2f} times")
