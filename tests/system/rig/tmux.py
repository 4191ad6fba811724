"""A shell in tmux, whose screen a test can read."""

import re

import pytest

from rig.laptop import wait_for
from rig.user import ok


class Tmux:
    def __init__(self, user, name, columns, rows, env=None):
        self.user = user
        self.server = ("tmux", "-S", user.base / name, "-f", "/dev/null")
        ok(user.run(*self.server, "new-session", "-d", "-x", columns, "-y", rows, "bash --norc",
                    env=env))

    def run(self, *arguments):
        return ok(self.user.run(*self.server, *arguments))

    def screen(self):
        return self.run("capture-pane", "-p")

    def shows(self, pattern):
        try:
            wait_for(lambda: re.search(pattern, self.screen(), re.M))
        except AssertionError:
            pytest.fail(f"no {pattern!r} on:\n{self.screen()}")

    def keys(self, *names):
        self.run("send-keys", *names)

    def enter(self, text):
        self.keys("-l", text)
        self.shows(re.escape(text[:30]))
        self.keys("Enter")
