"""The real Claude Code gets what it turns out to need, in one run, through the desktop."""

import json
import urllib.request
from pathlib import Path

import pytest

from rig.desktop import Desktop
from rig.laptop import TIMEOUT, UID, run, wait_for
from rig.user import ok
from test_claude_code import KEY, UNATTENDED, model  # noqa: F401

pytestmark = [pytest.mark.large, pytest.mark.timeout(900)]
VITE = Path(__file__).parents[2] / "build/workday/node_modules"
AGENT_TIMEOUT = 300


@pytest.fixture
def postgres(user):
    [*_, programs] = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    data = user.outside / "db"
    ok(user.run(programs / "initdb", "-N", "-A", "trust", "-U", "app", data))
    server = user.start(programs / "postgres", "-D", data, "-k", user.outside, "-p", "5432")
    assert any("ready to accept connections" in line for line in server.stderr)
    yield programs / "psql"
    server.terminate()
    server.communicate()


def allow(user, desktop, kind, *words):
    """Presses the button on the one open question, once it has shown these words."""
    wait_for(lambda: any(words[0] in each for each in desktop.notifications()), AGENT_TIMEOUT)
    [question] = user.pending()
    assert question["kind"] == kind and all(word in desktop.notifications()[-1] for word in words)
    desktop.press("Allow (this run)")
    wait_for(lambda: question not in user.pending())


def test_a_sibling_a_screenshot_a_database_and_a_dev_server(user, model, postgres):  # noqa: F811
    user.init_repository()
    sibling = user.write(user.home / "src/lib/api.ts", "export const name = 'from lib'\n").parent
    ok(user.free("git init -q && git add . && git commit -qm 'Start lib'", cwd=sibling))
    screenshot = user.write(user.home / "Pictures/Screenshot at 10.41.png", "pixels")
    user.write(user.home / "Pictures/private.png", "not granted")
    user.write(user.home / ".claude/CLAUDE.md", "Prefer kumquats.")
    user.write(user.project / "index.html", '<script type="module" src="/api.ts"></script>')
    run("cp", "-a", VITE, user.project)
    run("chown", "-hR", f"{UID}:{UID}", user.project)
    model.serve(
        f"cat ../lib/api.ts '{screenshot}'",
        "agentjail request --reason 'The API lives there.' --read ../lib",
        "cp ../lib/api.ts . && git -C ../lib log --format=%s && ! touch ../lib/new 2>/dev/null",
        f"agentjail request --reason 'You named it.' --read '{screenshot}' >/dev/null 2>&1 && "
        "cat ~/Pictures/*",
        f"{postgres} -h localhost -U app -At -c 'select 6 * 7' postgres",
        "node_modules/.bin/vite </dev/null >vite.log 2>&1 & echo $! >vite.pid",
        "until test -e seen; do sleep 0.1; done; kill $(cat vite.pid)",
    )
    desktop = Desktop(user).start_server()

    jail = user.start("agentjail", "claude-code", *UNATTENDED,
                      "--append-system-prompt", "Prefer quinces.", env=KEY)
    allow(user, desktop, "grant", str(sibling), "The API lives there.")
    allow(user, desktop, "grant", screenshot.name, "You named it.")
    allow(user, desktop, "connect", "localhost:5432", "psql")
    with pytest.raises(OSError):
        urllib.request.urlopen("http://localhost:5173/api.ts", timeout=TIMEOUT)
    allow(user, desktop, "publish", "Publish port 5173?")
    with urllib.request.urlopen("http://localhost:5173/api.ts", timeout=TIMEOUT) as page:
        assert b'"from lib"' in page.read()
    user.write(user.project / "seen")

    output, summary = jail.communicate(timeout=4 * TIMEOUT)
    assert (jail.returncode, output) == (0, "DONE\n") and "refused" not in summary
    missing, _, history, picture, answer, *_ = results = model.results()
    assert missing[1].count("No such file") == 2 and not any(failed for failed, _ in results[1:])
    assert [history[1], picture[1], answer[1]] == ["Start lib", "pixels", "42"]
    assert len(desktop.notifications()) == 4
    for words in "agentjail request --reason", "Prefer kumquats.", "Prefer quinces.":
        assert words in json.dumps(model.last()["request"])
