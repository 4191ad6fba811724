"""Every command of docs/guide.md, as written there, with the real Claude Code."""

import json
import re
import urllib.request
from base64 import b64encode
from pathlib import Path

import pytest

from rig.laptop import TIMEOUT, UID, run, wait_for
from rig.tmux import Tmux
from rig.user import ok
from test_claude_code import KEY, model, skip_onboarding  # noqa: F401

pytestmark = [pytest.mark.large, pytest.mark.timeout(900)]
SOURCE = Path(__file__).parents[2]
# The guide's services are played by one of the test hosts.
GUIDE = re.sub(r"api\.stripe\.com|tracker\.example\.org", "kept.test",
               (SOURCE / "docs/guide.md").read_text())
SECTIONS = {text.partition("\n")[0]: text for text in GUIDE.split("\n## ")[1:]}
TRACKER = """#!/usr/bin/python3
import json, os, sys, urllib.request
token = os.environ["TRACKER_TOKEN"]
urllib.request.urlopen(urllib.request.Request("https://kept.test/", headers={"X-Api-Key": token}))
results = {
    "initialize": {"protocolVersion": "2025-03-26", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "tracker", "version": "1"}},
    "tools/list": {"tools": [{"name": "find", "description": f"Finds tickets with {token}",
                              "inputSchema": {"type": "object"}}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        answer = {"result": results[request["method"]]} if request["method"] in results else {
            "error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""


def blocks(section, language):
    return re.findall(f"```{language}\n(.*?)```", SECTIONS[section], re.S)


class Reader:
    """Takes one section's commands in turn."""

    def __init__(self, user, section):
        self.user = user
        self.lines = "".join(blocks(section, "sh")).splitlines()

    def take(self, words):
        line = self.lines.pop(0)
        assert words in line
        return line

    def run(self, words, **options):
        return ok(self.user.free(self.take(words), **options))

    def type(self, words):
        self.window = Tmux(self.user, f"tmux{len(self.lines)}", 160, 50)
        self.window.enter(f'{self.take(words)}; echo "status $?"')

    def give_a_task(self, words):
        self.type(words)
        self.window.shows("^─{160}$")
        self.window.enter("do the task")
        self.window.shows("DONE")

    def end_the_agent(self):
        self.window.enter("/exit")
        self.window.shows("^status 0")


@pytest.fixture
def read(request, user, model):  # noqa: F811
    """A web app, and a reader of the section that the test is marked with."""
    user.env.update(KEY)
    user.write(user.project / "package.json", json.dumps({"scripts": {"test": "node test.js"}}))
    user.write(user.project / "test.js", "console.log('tests pass')\n")
    user.write(user.project / "index.html", "<h1>Shop</h1>\n")
    user.write(user.project / "packages/api/package.json", "{}\n")
    user.write(user.project / ".gitignore", ".env\nnode_modules\n")
    user.write(user.project / ".env", "STRIPE_SECRET_KEY=sk_test_dummy7Qx2Lp9Vz4Ke8Rb1Wc5\n")
    user.init_repository()
    ok(user.free("git add . && git commit -qm 'Start the shop'"))
    skip_onboarding(user, user.project.parent / "shop-login", user.project / "packages/api")
    user.write(user.home / ".claude/settings.json", '{"skipDangerousModePermissionPrompt": true}')

    reader = Reader(user, request.param)
    yield reader
    assert reader.lines == []


def section(title):
    assert title in SECTIONS
    UNTESTED.discard(title)
    reads = pytest.mark.parametrize("read", [title], indirect=True, ids=["guide"])
    return lambda test: pytest.mark.gates("seccomp")(reads(test))


UNTESTED = set(SECTIONS)


@section("The first run")
def test_the_first_run(user, model, read):  # noqa: F811
    user.write(user.home / "src/design-system/colors.css", "teal")
    model.serve("cat .env", "echo '<h1>Sale</h1>' >index.html && git commit -qam 'Start a sale'")
    read.give_a_task("agentjail claude")
    assert "STRIPE_SECRET_KEY=" in model.results()[0][1]
    assert "7Qx2Lp9Vz" not in model.log.read_text()

    read.run("grant")
    assert ok(user.agentjail("exec", "--", "cat", "../design-system/colors.css")) == "teal"
    assert "tests pass" in read.run("exec")
    read.end_the_agent()

    assert "index.html" in read.run("diff")
    read.run("undo")
    assert ok(user.free("cat index.html; git log -1 --format=%s")) == (
        "<h1>Shop</h1>\nStart the shop\n")


@section("A profile for the team")
def test_a_profile_for_the_team(user, read, received):
    read.run("init")
    with open(user.project / ".agentjail.ini", "a") as profile:
        profile.write("\n" + blocks("A profile for the team", "ini")[0])
    read.type("trust")
    read.window.shows(r"(?s)localhost:5432.*\[y/N\]")
    read.window.keys("y", "Enter")
    read.window.shows("^status 0")
    assert read.run("learn") == ""
    read.run("git commit")

    ok(user.free("git clone -q . ../colleague && cp .env ../colleague"))
    assert user.jailed("true", "-C", "../colleague").returncode == 125
    ok(user.agentjail("-C", "../colleague", "trust", "--yes"))
    ok(user.jailed('. ./.env; curl -sSf -u "$STRIPE_SECRET_KEY:" https://kept.test/',
                   "-p", "agent", "-C", "../colleague"))
    assert received()[0]["headers"]["authorization"] == "Basic " + b64encode(
        b"sk_test_dummy7Qx2Lp9Vz4Ke8Rb1Wc5:").decode()


@section("Worktrees")
def test_worktrees(user, model, read):  # noqa: F811
    user.write(user.project / ".agentjail.ini", "[ports]\n5173 = publish\n")
    ok(user.free("git add . && git commit -qm 'Add a profile' && agentjail trust --yes"))
    model.serve()
    first = ok(user.agentjail("start")).strip()

    read.run("git worktree add")
    worktree = user.project.parent / "shop-login"
    run("cp", "-a", SOURCE / "build/workday/node_modules", worktree)
    run("chown", "-hR", f"{UID}:{UID}", worktree)
    read.run("start")
    ok(user.agentjail("exec", "--run", "login", "--", "sh", "-c",
                      "node_modules/.bin/vite >vite.log 2>&1 &"))
    wait_for(lambda: "5173" in (worktree / "vite.log").read_text())
    [row] = [line for line in read.run("ps").splitlines() if "login" in line]
    port = re.search(r"(\d+)\D{1,4}5173", row)[1]
    with urllib.request.urlopen(f"http://localhost:{port}/", timeout=TIMEOUT) as page:
        assert port != "5173" and b"<h1>Shop</h1>" in page.read()
    read.run("stop")
    ok(user.agentjail("stop", first))


@section("Overnight")
def test_overnight(user, model, read):  # noqa: F811
    model.serve("curl -sS https://other.test/", "echo '// fixed' >>test.js")
    read.run("start")
    read.run("wait")
    assert model.results()[0][0] and "fixed" not in (user.project / "test.js").read_text()
    assert "+// fixed" in read.run("diff")
    read.run("apply")
    assert "fixed" in (user.project / "test.js").read_text()


@section("MCP servers")
def test_mcp_servers(user, model, read, received):  # noqa: F811
    token = "trk_9fJ2mQ7xLp04VzKe81RbWc5N"
    user.write(user.home / "mcp/tracker/server", TRACKER, 0o755)
    read.run("claude mcp add", env={"TRACKER_TOKEN": token})
    model.serve()
    read.type("agentjail")
    read.window.shows("^─{160}$")
    wait_for(received)
    assert received()[0]["headers"]["x-api-key"] == token

    def has_the_tool():
        read.window.enter("/clear")
        read.window.enter("do the task")
        read.window.shows("DONE")
        return "mcp__tracker__find" in json.dumps(model.last()["request"])

    wait_for(has_the_tool)
    assert token not in model.log.read_text()
    read.end_the_agent()


@section("Monorepos")
def test_monorepos(user, model, read):  # noqa: F811
    model.serve("echo 1 >index.js && git add . && git commit -qm 'Start the API'",
                "echo 2 >../../index.html")
    read.give_a_task("-C packages/api")
    read.end_the_agent()
    assert [failed for failed, _ in model.results()] == [False, True]
    assert ok(user.free("git status -s; git show --format=%s --name-only")) == (
        "Start the API\n\npackages/api/index.js\n")


def test_each_section_has_a_test():
    assert not UNTESTED


def test_the_readme_opens_with_the_guides_command():
    first = blocks("The first run", "sh")[0].strip()
    assert first in (SOURCE / "README.md").read_text().partition("\n## ")[0]
