"""A real dunst, on an X server and a session bus of the test user's own."""

import re
import subprocess
from pathlib import Path

from rig.laptop import UID, wait_for
from rig.user import ok
from rig.waiting import await_idle

BUS = """
<busconfig>
  <type>session</type>
  <listen>unix:path={0}</listen>
  <policy context="default">
    <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
  </policy>
</busconfig>
"""

DUNSTRC = """
[global]
dmenu = {0}/choose
markup = full
origin = top-left
offset = 0x0
width = 500
mouse_left_click = {1}
{2}
"""


def start_screen(user):
    if "DISPLAY" in user.env:
        return
    # It listens only on the abstract socket, which stays in the tests' network namespace. It also
    # names a file in /tmp after the display, so each test user takes another number.
    screen = user.start("Xvfb", f":{UID % 1000 + 100}", "-displayfd", "1", "-nolisten", "unix",
                        "-noreset", "-screen", "0", "640x480x24")
    user.env["DISPLAY"] = ":" + screen.stdout.readline().strip()


class Desktop:
    def __init__(self, user):
        self.user = user
        self.directory = user.mkdir(user.base / "desktop")
        self.printed = user.write(self.directory / "printed")

        settings = user.write(self.directory / "bus.conf", BUS.format(self.directory / "bus"))
        bus = user.start("dbus-daemon", "--nofork", "--print-address", "--config-file", settings)
        user.env["DBUS_SESSION_BUS_ADDRESS"] = bus.stdout.readline().strip()

    def await_server(self):
        ok(self.user.run("gdbus", "wait", "--session", "org.freedesktop.Notifications"))

    def start_server_without_buttons(self):
        start_screen(self.user)
        self.user.start(*Path("/usr/lib").glob("*/notify-osd"))
        self.await_server()

    def start_server(self, left_click="close_current", rules=""):
        start_screen(self.user)
        settings = self.user.write(self.directory / "dunstrc",
                                   DUNSTRC.format(self.directory, left_click, rules))
        with open(self.printed, "a") as printed:
            self.server = self.user.start("stdbuf", "-oL", "dunst", "-print", "-config", settings,
                                          stdout=printed, stderr=subprocess.DEVNULL)
        self.await_server()
        return self

    def displayed(self):
        return int(ok(self.user.run("dunstctl", "count", "displayed")))

    def await_prompt(self):
        wait_for(lambda: self.displayed() == 1)

    def notifications(self):
        """The notifications that dunst has received, as it prints them."""
        return re.findall(r"^\{\n(.*?)^\}", self.printed.read_text(), re.S | re.M)

    def press(self, label):
        """dunst offers its buttons through a menu program, which here picks one by its label."""
        self.await_prompt()
        self.user.write(self.directory / "choose", f"#!/bin/sh\ngrep -F '#{label} ('\n", 0o755)
        ok(self.user.run("dunstctl", "context"))

    def click_body(self):
        self.await_prompt()
        await_idle()  # dunst counts a notification before its window is up.
        ok(self.user.run("xdotool", "mousemove", "60", "20", "click", "1"))
        await_idle()
