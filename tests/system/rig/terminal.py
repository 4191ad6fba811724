"""An interactive bash on a pseudo-terminal, which stands for the user's terminal."""

import fcntl
import os
import re
import select
import struct
import termios
import time

from rig.laptop import TIMEOUT, UID

PROMPT = "outer> "


def script(user, text):
    user.write(user.project / "script", text)
    return "bash script"


class Terminal:
    def __init__(self, user):
        self.master, self.slave = os.openpty()
        os.fchown(self.slave, UID, UID)
        self.unread = ""
        self.resize(24, 200)
        self.shell = user.start(
            "bash", "--norc", "--noediting", "-i",
            env={"PS1": PROMPT, "HISTFILE": ""},
            stdin=self.slave, stdout=self.slave, stderr=self.slave,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.expect(PROMPT)

    def close(self):
        for fd in (self.master, self.slave):
            if fd is not None:
                os.close(fd)
        self.master = self.slave = None

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def modes(self):
        return termios.tcgetattr(self.slave)

    def is_raw(self):
        return not self.modes()[3] & termios.ICANON

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, pattern, seconds=TIMEOUT):
        """Reads until the pattern matches, and returns the output up to the end of the match."""
        deadline = time.monotonic() + seconds
        while not (match := re.search(pattern, self.unread)):
            ready = select.select([self.master], [], [], max(0, deadline - time.monotonic()))[0]
            assert ready, f"no {pattern!r} in {self.unread!r}"
            self.unread += os.read(self.master, 65536).decode(errors="replace")
        seen, self.unread = self.unread[:match.end()], self.unread[match.end():]
        return seen

    def enter(self, line):
        """Types a line, and reads past its echo."""
        self.type(line + "\n")
        self.expect(re.escape(line) + "\r\n")

    def run(self, line):
        self.enter(line)
        return self.expect(PROMPT).removesuffix(PROMPT)
