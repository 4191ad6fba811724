"""A real GNOME Shell with no screen, on the test user's own bus. A virtual mouse clicks."""

import ast
import json
import subprocess
from pathlib import Path

from rig.desktop import Desktop
from rig.laptop import UID, wait_for
from rig.user import ok

USR = Path(__file__).parents[3] / "build/gnome/usr"
START_TIMEOUT = 300

# The mount is in a namespace of its own, and so ends with the program.
IN_DEBIAN_13 = (f'mount --bind -o ro "$0" /usr && '
                f'exec setpriv --reuid={UID} --regid={UID} --clear-groups "$@"')

SETTINGS = """
[org/gnome/desktop/interface]
enable-animations=false
[org/gnome/shell]
welcome-dialog-last-shown-version='999'
"""

# Runs in the shell. The banner is the notification at the top of the screen.
HELPERS = """
const {Clutter, GLib, St} = imports.gi;
const seat = Clutter.get_default_backend().get_default_seat();
const mouse = seat.create_virtual_device(Clutter.InputDeviceType.POINTER_DEVICE);
const keyboard = seat.create_virtual_device(Clutter.InputDeviceType.KEYBOARD_DEVICE);
const within = actor => [actor, ...actor.get_children().flatMap(within)];
const banner = () => Main.messageTray._notificationState === 2 ? Main.messageTray._banner : null;
const find = name => name === 'body' ? banner()._bodyLabel
    : name === 'close' ? banner()._header.closeButton
    : within(banner()).find(actor => actor instanceof St.Button && actor.label === name);
globalThis.rig = {
    titles: () => Main.messageTray.getSources().flatMap(source => source.notifications)
        .map(notification => notification.title),
    title: () => banner()?.title ?? null,
    body() {
        const layout = find('body').clutter_text.get_layout();
        return {text: layout.get_text(), lines: layout.get_line_count()};
    },
    point(name) {
        const box = find(name).get_transformed_extents().get_center();
        mouse.notify_absolute_motion(GLib.get_monotonic_time(), box.x, box.y);
        return find(name).has_pointer || within(find(name)).some(actor => actor.has_pointer);
    },
    click() {
        for (const state of [Clutter.ButtonState.PRESSED, Clutter.ButtonState.RELEASED])
            mouse.notify_button(GLib.get_monotonic_time(), Clutter.BUTTON_PRIMARY, state);
    },
    watch_activation() {
        banner().notification.connect('activated', () => (rig.was_activated = true));
    },
    // Only a seat with a keyboard has a clipboard.
    press_shift() {
        for (const state of [Clutter.KeyState.PRESSED, Clutter.KeyState.RELEASED])
            keyboard.notify_keyval(GLib.get_monotonic_time(), Clutter.KEY_Shift_L, state);
    },
};
Main.overview.hide();
// The shell greets us with notifications of its own.
Main.messageTray.getSources().forEach(source => source.destroy());
"""


class Gnome(Desktop):
    def __init__(self, user):
        assert USR.exists(), "run scripts/install-gnome"
        super().__init__(user)
        self.processes = []
        runtime = user.mkdir(user.base / "runtime")
        runtime.chmod(0o700)
        user.env.update(XDG_RUNTIME_DIR=str(runtime), WAYLAND_DISPLAY="wayland-0",
                        XDG_SESSION_TYPE="wayland")
        user.write(self.directory / ".config/glib-2.0/settings/keyfile", SETTINGS)

    def __enter__(self):
        # The unsafe mode lets the tests run code in the shell.
        shell = self.start("gnome-shell", "--headless", "--no-x11", "--unsafe-mode",
                           "--virtual-monitor", "1024x600")

        def has_started():
            assert shell.poll() is None, self.printed.read_text()
            return "GNOME Shell started" in self.printed.read_text()

        wait_for(has_started, START_TIMEOUT)
        self.start("gjs", "-m", "/usr/share/gnome-shell/org.gnome.Shell.Notifications")
        self.await_server()
        self.evaluate(HELPERS)
        return self

    def __exit__(self, *failure):
        print(self.printed.read_text())
        for process in self.processes:
            process.kill()
            process.wait()

    def start(self, *command):
        env = {**self.user.env, "HOME": self.directory, "GSETTINGS_BACKEND": "keyfile",
               "DBUS_SYSTEM_BUS_ADDRESS": self.user.env["DBUS_SESSION_BUS_ADDRESS"],
               # GNOME must find agentjail.desktop, as it does on a user's machine.
               "XDG_DATA_DIRS": f"{self.user.prefix}/share:/usr/share"}
        with open(self.printed, "a") as printed:
            self.processes.append(subprocess.Popen(
                ["unshare", "--mount", "sh", "-c", IN_DEBIAN_13, USR, *command], env=env, cwd="/",
                stdin=subprocess.DEVNULL, stdout=printed, stderr=printed))
        return self.processes[-1]

    def evaluate(self, code):
        reply = ok(self.user.run("gdbus", "call", "--session", "-d", "org.gnome.Shell", "-o",
                                 "/org/gnome/Shell", "-m", "org.gnome.Shell.Eval",
                                 json.dumps(code)))
        assert reply.startswith("(true, "), reply
        return json.loads(ast.literal_eval(reply[len("(true, "):-2]) or "null")

    def titles(self):
        return sorted(self.evaluate("rig.titles()"))

    def await_banner(self, unlike=None):
        """Returns its title."""
        return wait_for(lambda: (title := self.evaluate("rig.title()")) != unlike and title)

    def click(self, name):
        """Clicks on the banner's "body", its "close" button, or the button with that label."""
        wait_for(lambda: self.evaluate(f"rig.point({name!r})"))
        self.evaluate("rig.click()")
