"""The user's clipboard, on a real X server."""

import base64
import struct
import subprocess
import zlib

from rig.desktop import start_screen
from rig.laptop import wait_for

CTRL_V = "\x16"


def make_png():
    def chunk(kind, body):
        checksum = zlib.crc32(kind + body)
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", checksum)

    rows = b"".join(b"\0" + bytes(range(row, row + 48)) for row in range(16))
    return (b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">2I5B", 16, 16, 8, 2, 0, 0, 0))
            + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))


PNG = make_png()
PNG_BASE64 = base64.b64encode(PNG).decode()


class Clipboard:
    def __init__(self, user):
        self.user = user
        self.owner = None
        start_screen(user)
        user.env["XDG_SESSION_TYPE"] = "x11"

    def types(self):
        return self.user.free("xclip -selection clipboard -o -t TARGETS").stdout.split()

    def copy(self, content, kind="UTF8_STRING"):
        if self.owner:
            self.owner.kill()
            wait_for(lambda: not self.types())
        source = self.user.write(self.user.outside / "copied", content)
        self.owner = self.user.start("xclip", "-quiet", "-selection", "clipboard", "-t", kind,
                                     source, stderr=subprocess.DEVNULL)
        wait_for(lambda: kind in self.types())
