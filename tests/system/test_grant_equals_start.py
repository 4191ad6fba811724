"""After any grants and revokes, a jail is the same as one that started with the remaining rules."""

import contextlib
import json
import os
import random
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from rig.laptop import TIMEOUT, UID, wait_for
from rig.review import snapshot
from rig.user import ok, processes
from rig.waiting import await_clock_tick

PROBE = (Path(__file__).parent / "rig/probe_files.py").read_text()
SECRET = "API_KEY=canary4f9Qz7Lm2Xw8Rt5Yb1\n"
FILES = {
    "plain": "text\n", "a/one": "1\n", "a/b/two": "2\n", "a/b/c/three": "3\n", "d/four": "4\n",
    ".env": SECRET, "a/.env": SECRET, "a/b/id_rsa": "private key\n", "d/run": "#!/bin/sh\n",
}
REPOSITORY = {
    ".git/HEAD": "ref: refs/heads/main\n", ".git/config": "[core]\n\tbare = false\n",
    ".git/objects/info/packs": "", ".git/refs/heads/.keep": "", ".git/hooks/run": "#!/bin/sh\n",
}
HIDDEN_IN_HOME = (".ssh/id_ed25519", ".netrc", ".config/gh/hosts.yml", ".cargo/credentials")


class World:
    """A user's files and rules. The same seed makes the same ones, at the same paths."""

    def __init__(self, user, temporary, seed):
        self.user = user
        self.chance = random.Random(seed)
        self.sockets = contextlib.ExitStack()
        self.tops = (user.home, user.outside, temporary)
        self.made = []
        self.ruled = []
        for top in self.tops:
            shutil.rmtree(top)
            user.mkdir(top)

        home = user.home
        places = [home / "src/lib", home / "notes", home / "work/deep/tree", home / ".config/tool",
                  home / ".cargo/registry", user.outside / "x/y", temporary / "job"]
        for place in (user.project, *self.chance.sample(places, 3)):
            self.fill(place)
        for name in HIDDEN_IN_HOME:
            self.made.append(user.write(home / name, "hidden\n"))
        self.paths = sorted({each for path in self.made for each in (path, *path.parents)
                             if any(each.is_relative_to(top) for top in self.tops)})
        self.links = [user.link(self.chance.choice(self.made).with_name(f"link{number}"),
                                self.chance.choice(self.paths)) for number in range(2)]
        # A link that is as new as a write grant counts as the jail's work.
        await_clock_tick()

    def fill(self, place):
        files = dict(self.chance.sample(sorted(FILES.items()), 6))
        if self.chance.random() < 0.6:
            files.update(REPOSITORY)
        for name, text in files.items():
            self.made.append(self.user.write(place / name, text, 0o755 if "run" in name else 0o644))
        if self.chance.random() < 0.5:
            server = self.sockets.enter_context(socket.socket(socket.AF_UNIX))
            server.bind(str(place / "socket"))
            server.listen()
            os.chown(place / "socket", UID, UID)
            self.made.append(place / "socket")

    def choose_rules(self):
        """Returns the options of every start, and those to grant. No two name the same file."""
        chance = self.chance
        # Most grants are of directories, which have the other rules beneath them.
        pool = [*self.paths, *self.links, *3 * [path for path in self.paths if path.is_dir()]]
        pool = [path for path in pool if ".git" not in path.parts or chance.random() < 0.2]
        chosen = {path.resolve(): path for path in chance.choices(pool, k=12)}
        chosen.pop(self.user.project, None)
        paths = list(chosen.values())
        count = chance.randint(1, 4)

        lines = [f"{path} = {chance.choice(['hide', 'hide', 'protect', 'read', 'write', 'redact'])}"
                 for path in paths[count:] if path != self.user.home and path not in self.links]
        lines += [f"{top}/**/.env = redact" for top in self.tops[1:] if chance.random() < 0.5]
        self.user.profile("mine", "\n".join(["[filesystem]", *lines, ""]))
        flags = ["-p", "agent"] * (chance.random() < 0.6) + ["-p", "mine", "--no-ask"]
        flags += ["--review"] * (chance.random() < 0.4) + ["--ephemeral"] * (chance.random() < 0.5)
        flags += ["--set", "jail.checkpoints=off"]
        self.ruled = list(chosen)
        return flags, [(chance.choice(["--read", "--write"]), str(path)) for path in paths[:count]]

    def start(self, *flags):
        jail = self.user.start("agentjail", *flags, "--", "/usr/bin/python3", "-ISc", PROBE,
                               stdin=subprocess.PIPE)
        assert jail.stdout.readline() == "ready\n", jail.communicate()
        return jail

    def probe(self, jail):
        """What the jail could do to each path, and what that has done to the host's files."""
        paths = [str(path) for path in (*self.paths, *self.links)]
        output, errors = jail.communicate(json.dumps(paths) + "\n", TIMEOUT)
        assert jail.returncode == 0, errors
        # The janitor may still be at work in the home, which the next world removes.
        wait_for(lambda: not processes())
        found = json.loads(re.sub(r"API_KEY=(?!canary)\w+", "API_KEY=placeholder", output))
        for top in self.tops:
            found.update({f"host {top / name}": state
                          for name, state in snapshot(top, without=["agentjail"]).items()
                          if not name.startswith((".local", ".cache"))})
        if "--review" in jail.args:
            found["review"] = self.user.agentjail("diff").stdout
        self.sockets.close()
        return found


@pytest.fixture
def temporary():
    with tempfile.TemporaryDirectory(prefix="agentjail-test-", dir="/tmp") as path:
        yield Path(path)


def is_due_to_a_kept_mount(world, key, live):
    """A mount that programs may be working in stays, even if a start would need none there."""
    action, _, path = key.partition(" ")
    if action == "host":
        action, key = "remove", f"remove {path}"
    if action == "link":
        return live.get(key) == "EXDEV" and any(map(Path(path).is_relative_to, world.ruled))
    return (action in ("rename", "remove") and live.get(key) == "EBUSY" and
            any(each.is_relative_to(path) for each in world.ruled))


def change(user, flags, rules, revokes):
    """Grants `rules` one by one, revokes some, and returns the options that are left."""
    granted = []
    for rule in rules:
        result = user.agentjail("grant", *rule)
        if result.returncode == 0:
            granted.append(rule)
        else:
            at_start = user.agentjail("explain", *flags, *sum(granted, ()), *rule)
            assert result.returncode == at_start.returncode == 125, (result, at_start.stderr)
    for rule in revokes:
        if rule in granted:
            ok(user.agentjail("revoke", *rule))
            granted.remove(rule)
    return sum(granted, ())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("revoked", ["none", "some", "all"])
def test_a_changed_jail_equals_one_that_started_so(user, temporary, revoked, seed):
    world = World(user, temporary, f"{revoked} {seed}")
    flags, rules = world.choose_rules()
    count = {"none": 0, "some": len(rules) // 2, "all": len(rules)}[revoked]
    revokes = world.chance.sample(rules, count)
    print(flags, rules, revokes, (user.home / ".config/agentjail/profiles/mine.ini").read_text())
    jail = world.start(*flags)
    left = change(user, flags, rules, revokes)
    live = world.probe(jail)

    world = World(user, temporary, f"{revoked} {seed}")
    world.choose_rules()
    started = world.probe(world.start(*flags, *left))
    differences = [f"{key}: {live.get(key)!r}, but from the start {started.get(key)!r}"
                   for key in sorted({*live, *started}) if live.get(key) != started.get(key) and
                   not is_due_to_a_kept_mount(world, key, live)]
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)
    assert started[f"look {user.project}"].startswith("d")
