"""The shipped task files' own commands, run as a task runner does: with pipes and no terminal."""

import json
import os
import re
import shlex
import signal

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.user import ok, pids_named, processes

FILES = ["vscode/tasks.json", "zed/tasks.json", "neovim/agentjail.lua", "emacs/agentjail.el"]


@pytest.fixture(params=FILES)
def tasks(request, user):
    """The build task and the agent's task."""
    text = (user.prefix / "share/agentjail/editors" / request.param).read_text()
    if not request.param.endswith(".json"):
        return [shlex.split(line) for line in re.findall(r'"(agentjail [^"]*)"', text)]
    listed = json.loads(text)
    return [[task["command"], *task["args"]]
            for task in (listed["tasks"] if "tasks" in listed else listed)]


def test_a_build_gives_its_status_and_paths_that_the_editor_can_open(user, tasks):
    user.write(user.project / "Makefile", "all:\n\tcc -c $(CURDIR)/src/main.c\n".encode())
    source = user.write(user.project / "src/main.c", "int main(void)\n{\n    return missing;\n}\n")
    failed = user.run(*tasks[0])
    assert (failed.returncode, failed.stderr) == (2, user.run("make").stderr)
    assert f"{source}:3:12: error:" in failed.stderr

    user.write(source, "int main(void) { return 0; }\n")
    ok(user.run(*tasks[0]))
    assert (user.project / "main.o").exists()


@pytest.mark.parametrize("to_group", [False, True])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_output_comes_at_once_and_cancelling_ends_everything(user, tasks, number, to_group):
    user.write(user.project / "Makefile",
               b"all:\n\t@printf started; setsid sleep infinity & sleep infinity\n")
    task = user.start(*tasks[0])
    assert task.stdout.read(7) == "started"
    wait_for(lambda: len(pids_named("sleep")) == 2)

    os.kill(-task.pid if to_group else task.pid, number)
    task.communicate(timeout=TIMEOUT)
    assert task.returncode in (-number, 2), "make dies of it, or reports its child's death"
    wait_for(lambda: not processes())


def test_the_agents_task_starts_it_in_a_jail(user, tasks):
    user.write(user.home / ".local/bin/claude", '#!/bin/sh\necho "in $AGENTJAIL"\n', 0o755)
    assert ok(user.run(*tasks[1])) == f"in {user.audit('start')[0]['run']}\n"


def test_the_desktop_entry_is_valid_and_its_icon_is_installed(user):
    entry = user.prefix / "share/applications/agentjail.desktop"
    assert ok(user.run("desktop-file-validate", entry)) == ""
    icon = re.search(r"^Icon=(.*)$", entry.read_text(), re.M)[1]
    assert (user.prefix / f"share/icons/hicolor/scalable/apps/{icon}.svg").exists()
