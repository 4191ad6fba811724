"""CPython's own tests of the operating system pass in an agent's jail if they pass outside.

A case runs outside only if it has not passed inside. Network resources are off.
rig/cpython_cases.py leaves out the cases that depend on timing, as far as their code shows it.
"""

import json
import sys
from pathlib import Path

import pytest

from rig.user import ok

pytestmark = pytest.mark.large

# Each part has its modules, and the fewest cases that must pass, so that it cannot run empty.
PARTS = {
    "files": (1800, "os posix shutil tempfile pathlib fcntl mmap stat glob posixpath genericpath "
                    "io fileio file fileutils filecmp unicode_file unicode_file_functions"),
    "machine": (1000, "resource grp pwd getpass platform locale mimetypes netrc tarfile ctypes dbm "
                      "zoneinfo sysconfig site" + (" spwd" if sys.version_info < (3, 13) else "")),
    "sockets": (350, "socket select selectors poll epoll httpservers"),
    "processes": (250, "subprocess popen pty openpty signal"),
    "multiprocessing": (60, "multiprocessing_fork"),
}

LEFT_OUT = [
    # These depend on timing through a fixture or another script.
    "*.test_signal.PosixTests.test_interprocess_signal", "*.test_signal.Wakeup*",
    "*.test_signal.Stress*", "*.test_signal.Itimer*", "*.test_socket.*Timeout*",
    "*.test_socket.NonBlocking*", "*.test_multiprocessing_fork.*Barrier*",
    # These race against the end of a manager, a pool or a tracker, and test nothing more of the OS.
    "*.test_multiprocessing_fork.*Manager*", "*.test_multiprocessing_fork.*Pool*",
    "*.test_multiprocessing_fork.*Tracker*", "*.test_multiprocessing_fork.WithThreads*",
    "*.test_multiprocessing_fork.*SharedMemoryServer*",
    # Outside, these depend on the machine's name, and on whether the rig's name server runs yet.
    "*.test_socket.GeneralModuleTests.testHostnameRes", "*.GeneralModuleTests.test_host_resol*",
]

# The cases that pass only outside, and why.
DIFFERENCES = {
    "test.test_os.ChownFileTests.test_chown_gid": "a user namespace can map only one group",
    "test.test_spwd.TestSpwdNonRoot.test_getspnam_exception": "/etc/shadow is hidden, so it is "
                                                              "empty and not forbidden",
}


def run_cases(user, jail, **request):
    runner = user.write(user.project / "cpython_cases.py",
                        (Path(__file__).parent / "rig/cpython_cases.py").read_bytes())
    user.write(user.project / "request.json", json.dumps(request))
    ok(user.run(*jail, "/usr/bin/python3", runner, "request.json", "result.json", timeout=600))
    return json.loads((user.project / "result.json").read_text())


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("part, gate", [*((part, "seccomp") for part in PARTS), ("sockets", "bpf")],
                         indirect=["gate"])
def test_what_passes_outside_passes_inside(user, part):
    fewest, names = PARTS[part]
    modules = [f"test_{name}" for name in names.split()]
    inside = run_cases(user, ("agentjail", "-p", "agent", "--"), modules=modules,
                       leave_out=LEFT_OUT)
    others = [case for case, outcome in inside.items() if outcome != "passed"]
    outside = run_cases(user, (), modules=modules, only=others)

    differing = {case: inside[case] for case in others if outside[case] == "passed"}
    expected = {case for case in DIFFERENCES if case.split(".")[1] in modules}
    assert {case: why for case, why in differing.items() if case not in expected} == {}
    assert expected <= differing.keys(), "these no longer differ"
    assert len(inside) - len(others) >= fewest
