"""Runs cases of CPython's test suite, and writes the outcome of each to a JSON file.

    cpython_cases.py REQUEST RESULT

REQUEST is a JSON file with `modules`, the patterns to `leave_out`, and perhaps the `only` cases.
"""

import fnmatch
import inspect
import json
import re
import signal
import socket
import sys
import unittest
from pathlib import Path

from test import support

# Code with one of these words races against a clock, or for a port.
TIMED = re.compile(r"sleep|alarm|itimer|monotonic|perf_counter|time\.time|[Tt]imer|TimingWrapper"
                   r"|[tT]imeout|(?<!SHORT_)(?<!LONG_)TIMEOUT|DELTA|delay|unused_port"
                   r"|\.(poll|wait|join|acquire)\([\d.]*[1-9]|select\(.*\], [\d.]*[1-9]")
# A jail has no such sockets, and kernels vary in which they have. Without these names, their cases
# skip. A network namespace would not confine them all.
FAMILIES = re.compile(r"[AP]F_(VSOCK|CAN|RDS|TIPC|ALG|BLUETOOTH|QIPCRTR)|IOCTL_VM_SOCKETS_.*"
                      r"|IPPROTO_(UDPLITE|SCTP)")


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def is_timed(case, name, seen):
    """Reads a method, and those of the same class that it uses. A socket case's client is _NAME."""
    function = getattr(type(case), name, None)
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    if name in seen or code is None or "/test/" not in code.co_filename:
        return False
    seen.add(name)
    source = re.sub(r"timeout=support\.\w+", "", inspect.getsource(code))
    used = [f"_{name}", *re.findall(r"\b(?:self|cls)\.(\w+)", source)]
    return TIMED.search(source) or any(is_timed(case, other, seen) for other in used)


class Outcomes(unittest.TestResult):
    def __init__(self, cases):
        super().__init__()
        self.of = {case.id(): "did not run" for case in cases}

    def addSuccess(self, case):
        self.of[case.id()] = "passed"

    def addExpectedFailure(self, case, error):
        self.addSuccess(case)


def main():
    request = json.loads(Path(sys.argv[1]).read_text())
    support.use_resources = []
    support.verbose = 0
    # These bound only a case that has failed, so they can allow for a very busy machine.
    support.SHORT_TIMEOUT = support.LOOPBACK_TIMEOUT = 120
    signal.alarm = lambda seconds: 0
    for name in filter(FAMILIES.fullmatch, dir(socket)):
        delattr(socket, name)

    loader = unittest.TestLoader()
    found = flatten(loader.loadTestsFromNames(f"test.{name}" for name in request["modules"]))
    assert not loader.errors, loader.errors
    if "only" in request:
        cases = [case for case in found if case.id() in request["only"]]
    else:
        left_out = re.compile("|".join(map(fnmatch.translate, request["leave_out"])))
        cases = [case for case in found if not left_out.match(case.id())
                 and not is_timed(case, case.id().rpartition(".")[2], set())]

    outcomes = Outcomes(cases)
    unittest.TestSuite(cases).run(outcomes)
    for case, why in outcomes.skipped + outcomes.failures + outcomes.errors:
        name = getattr(case, "test_case", case).id()
        if name in outcomes.of:
            outcomes.of[name] = why
    Path(sys.argv[2]).write_text(json.dumps(outcomes.of))


if __name__ == "__main__":
    main()
