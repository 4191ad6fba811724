import json
import os
import subprocess
import textwrap

import pytest


class Jails:
    """Runs agentjail in a fresh project and home, within the login session."""

    def __init__(self, base):
        self.project = base / "home/project"
        self.project.mkdir(parents=True)
        self.env = {"HOME": str(base / "home"), "PATH": "/usr/local/bin:/usr/bin:/bin",
                    "XDG_RUNTIME_DIR": os.environ["XDG_RUNTIME_DIR"]}

    def start(self, *arguments):
        return subprocess.Popen(["agentjail", *arguments], cwd=self.project, env=self.env,
                                text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                stderr=subprocess.PIPE)

    def run(self, *arguments):
        process = self.start(*arguments)
        out, err = process.communicate()
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def python(self, code):
        return ("--", "python3", "-c", textwrap.dedent(code))

    def audit(self, event):
        lines = map(json.loads, self.run("log", "--json").stdout.splitlines())
        return [line for line in lines if line["event"] == event]


@pytest.fixture
def jails(tmp_path):
    return Jails(tmp_path)
