"""Black-box tests of an installed copy. pytest runs as root, and the product never does."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rig import cgroups, laptop
from rig.internet import MIRROR, Internet
from rig.oauth import Services
from rig.terminal import Terminal
from rig.user import User


def pytest_addoption(parser):
    parser.addoption("--prefix", type=Path, help="where agentjail is installed")
    parser.addoption("--agents", type=Path, help="the npm prefix that holds the real agents")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    """With -n, each worker gets a PID namespace of its own."""
    for spec in specs:
        spec.python = shlex.quote(str(Path(__file__).with_name("isolated-python")))


def pytest_generate_tests(metafunc):
    """A test that uses the test hosts runs on both gates, unless its `gates` marker chooses."""
    chosen = metafunc.definition.get_closest_marker("gates")
    if chosen or "internet" in metafunc.fixturenames:
        metafunc.parametrize("gate", chosen.args if chosen else ("seccomp", "bpf"), indirect=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"no test may be skipped in CI: {report.longrepr}"


@pytest.fixture(scope="session", autouse=True)
def area(request):
    """A directory that exists only for this process and its children."""
    prefix = request.config.getoption("--prefix")
    if os.geteuid() != 0 or prefix is None:
        pytest.exit("run these tests with scripts/test", 2)
    with laptop.enter(prefix.resolve()) as path:
        yield path


@pytest.fixture(scope="session")
def internet(area):
    with Internet(area / "internet") as hosts:
        yield hosts


@pytest.fixture
def gate(request):
    return getattr(request, "param", None)


@pytest.fixture
def user(area, gate):
    """A fresh home and project. For the eBPF gate, a cgroup too, which makes `auto` choose it."""
    person = User(area, gate)
    if gate == "bpf":
        person.delegate_cgroup()
    yield person

    person.end_processes()
    gates = person.gates_used()
    shutil.rmtree(person.base)
    if person.cgroup:
        cgroups.remove(person.cgroup)
    assert person.expected_gate is None or gates <= {person.expected_gate, "none"}


@pytest.fixture(scope="session")
def agents(request, area):
    """The real agents, as `npm install -g` lays them out."""
    path = area / "npm"
    path.mkdir()
    laptop.run("mount", "--bind", request.config.getoption("--agents"), path)
    yield path
    laptop.run("umount", "--lazy", path)


@pytest.fixture
def services(user, internet):
    """OAuth services, and the APIs behind them. The user trusts their CA."""
    for name in ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"):
        user.env[name] = str(internet.ca)
    with Services(user, internet) as running:
        yield running


@pytest.fixture
def terminal(user):
    opened = Terminal(user)
    yield opened
    opened.close()


@pytest.fixture
def received(user, internet):
    """Starts the mirror at kept.test and unkept.test. Calling this lists the requests so far."""
    log = user.write(user.base / "mirror.jsonl")
    keys = internet.directory
    user.env.update(SSL_CERT_FILE=str(internet.ca), CURL_CA_BUNDLE=str(internet.ca))
    command = internet.inside(sys.executable, Path(__file__).parent / "rig" / "mirror.py", log,
                              MIRROR, keys / "server.pem", keys / "server.key")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield lambda: [json.loads(line) for line in log.read_text().splitlines()]
        server.kill()
