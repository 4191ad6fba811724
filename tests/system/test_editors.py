"""The shipped tasks. Neovim and Emacs run theirs; the others are run as a task runner would."""

import json
import os
import re
import signal

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.tmux import Tmux
from rig.user import ok, pids_named, processes

BROKEN = "int main(void)\n{\n    return missing;\n}\n"
AGENT = """#!/bin/sh
echo "in $AGENTJAIL, with $(ls ~/Documents 2>/dev/null | wc -l) documents"
read -r line && echo "you said $line" && sleep infinity
"""


@pytest.fixture(params=["vscode/tasks.json", "zed/tasks.json"])
def tasks(request, user):
    """The build task and the agent's task."""
    listed = json.loads((user.prefix / "share/agentjail/editors" / request.param).read_text())
    return [[task["command"], *task["args"]]
            for task in (listed["tasks"] if "tasks" in listed else listed)]


def test_a_build_gives_its_status_and_paths_that_the_editor_can_open(user, tasks):
    user.write(user.project / "Makefile", "all:\n\tcc -c $(CURDIR)/src/main.c\n".encode())
    source = user.write(user.project / "src/main.c", BROKEN)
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


class Neovim(Tmux):
    def open(self, examples):
        self.user.link(self.user.home / ".config/nvim/plugin/agentjail.lua",
                       examples / "neovim/agentjail.lua")
        self.enter("nvim Makefile")
        self.shows(r"^Makefile +1,1")

    def build_and_open_the_error(self):
        self.enter(":make")
        self.shows("Press ENTER")
        self.keys("Enter")
        self.shows(r"src/main\.c +3,12")

    def start_the_agent(self):
        self.enter(":ClaudeCode")


class Emacs(Tmux):
    def open(self, examples):
        self.user.write(self.user.home / ".emacs", f"""
            (add-to-list 'load-path "{examples}/emacs")
            (require 'agentjail)
            (setq inhibit-startup-screen t column-number-mode t)
            """)
        self.enter("emacs -nw Makefile")
        self.shows(r"Makefile +All")

    def command(self, name):
        self.keys("M-x")
        self.shows("^M-x")
        self.enter(name)

    def build_and_open_the_error(self):
        self.command("compile")
        self.shows("Compile command: agentjail")
        self.keys("Enter")
        self.shows("exited abnormally with code 2")
        self.command("next-error")
        self.shows(r"main\.c +All +\(3,11\)")

    def start_the_agent(self):
        self.command("agentjail-claude-code")


@pytest.fixture(params=[Neovim, Emacs])
def editor(request, user):
    user.write(user.project / "Makefile", "all:\n\tcc -c $(CURDIR)/src/main.c\n".encode())
    opened = request.param(user, "editor", 200, 40)
    opened.open(user.prefix / "share/agentjail/editors")
    return opened


@pytest.mark.large
def test_an_editor_builds_in_a_jail_and_opens_the_error(user, editor):
    user.write(user.project / "src/main.c", BROKEN)
    editor.build_and_open_the_error()
    assert user.audit("exit")[0]["status"] == 2


@pytest.mark.large
def test_an_editor_runs_the_agent_in_a_jail_that_takes_keys(user, editor):
    user.write(user.home / "Documents/thesis.txt")
    user.write(user.home / ".local/bin/claude", AGENT, 0o755)
    editor.start_the_agent()
    editor.shows("with 0 documents")
    editor.shows(f"in {user.audit('start')[0]['run']}")
    editor.enter("hello")
    editor.shows("you said hello")


def test_the_desktop_entry_is_valid_and_its_icon_is_installed(user):
    entry = user.prefix / "share/applications/agentjail.desktop"
    assert ok(user.run("desktop-file-validate", entry)) == ""
    icon = re.search(r"^Icon=(.*)$", entry.read_text(), re.M)[1]
    assert (user.prefix / f"share/icons/hicolor/scalable/apps/{icon}.svg").exists()
