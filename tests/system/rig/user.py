"""An unprivileged user with a fresh home and a project."""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import tempfile
import textwrap
from pathlib import Path

from rig import cgroups
from rig.laptop import GROUPS, NAME, TIMEOUT, UID, wait_for

LIBC = ctypes.CDLL(None)


def processes():
    """The living processes of the test user, as {pid: (name, state)}."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            lines = (entry / "status").read_text(errors="replace").splitlines()
            status = dict(line.split(":\t", 1) for line in lines if ":\t" in line)
            if int(status["Uid"].split()[0]) == UID and status["State"][0] not in "ZX":
                found[int(entry.name)] = (status["Name"], status["State"][0])
    return found


def pids_named(name):
    return sorted(pid for pid, (found, _) in processes().items() if found == name[:15])


def children(pid):
    """Oldest first. Their numbers tell nothing, since pids wrap around."""
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def listing(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*"))


@contextlib.contextmanager
def pipes_of_the_user():
    """A pipe belongs to whoever made it, and a run treats the user's own pipes differently."""
    previous = LIBC.setfsuid(UID)
    try:
        yield
    finally:
        LIBC.setfsuid(previous)


class User:
    def __init__(self, area, expected_gate):
        self.expected_gate = expected_gate
        self.cgroup = None
        self.base = Path(tempfile.mkdtemp(prefix="user-", dir=area))
        os.chown(self.base, UID, UID)
        self.prefix = area / "installed"
        self.home = self.mkdir(self.base / "home")
        self.project = self.mkdir(self.home / "src/app")
        self.outside = self.mkdir(self.base / "outside")
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.prefix}/bin:/usr/local/bin:/usr/bin:/bin",
            "USER": NAME,
            "SHELL": "/bin/bash",
            "TERM": "xterm",
            "LANG": "C.UTF-8",
        }

    def mkdir(self, path):
        if not path.is_dir():
            self.mkdir(path.parent)
            path.mkdir()
            os.chown(path, UID, UID)
        return path

    def write(self, path, text="", mode=0o644):
        self.mkdir(path.parent)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        path.chmod(mode)
        os.chown(path, UID, UID)
        return path

    def link(self, path, target):
        self.mkdir(path.parent)
        path.symlink_to(target)
        os.lchown(path, UID, UID)
        return path

    def profile(self, name, text):
        return self.write(self.home / f".config/agentjail/profiles/{name}.ini", text)

    def delegate_cgroup(self):
        self.cgroup = cgroups.make()

    def gates_used(self):
        logs = (self.home / ".local/state/agentjail/runs").glob("*/audit.jsonl")
        starts = (log.read_text().partition("\n")[0] for log in logs)
        return {json.loads(start)["gate"] for start in starts if start}

    def start(self, *command, env=None, pipes=contextlib.nullcontext, **options):
        """A run does not relay root's pipes, so they work while a test stops the supervisor."""
        defaults = {
            "cwd": self.project,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "start_new_session": True,
            "encoding": "utf-8",
            "errors": "backslashreplace",
        }
        with self.in_cgroup(), pipes():
            return subprocess.Popen(
                [word if isinstance(word, bytes) else str(word) for word in command],
                env={**self.env, **{name: str(value) for name, value in (env or {}).items()}},
                user=UID,
                group=UID,
                extra_groups=[UID, *GROUPS.values()],
                **{**defaults, **options},
            )

    def in_cgroup(self):
        return cgroups.entered(self.cgroup) if self.cgroup else contextlib.nullcontext()

    def run(self, *command, input=None, timeout=4 * TIMEOUT, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        process = self.start(*command, pipes=pipes_of_the_user, **options)
        out, err = process.communicate(input, timeout)
        return subprocess.CompletedProcess(command, process.returncode, out, err)

    def agentjail(self, *arguments, **options):
        return self.run("agentjail", *arguments, **options)

    def free(self, script, **options):
        """Runs a shell script with no jail."""
        return self.run("bash", "-c", textwrap.dedent(script), **options)

    def jailed(self, script, *flags, **options):
        return self.agentjail(*flags, "--", "bash", "-c", textwrap.dedent(script), **options)

    def start_jailed(self, script, *flags, **options):
        command = ("agentjail", *flags, "--", "bash", "-c", textwrap.dedent(script))
        return self.start(*command, **options)

    def python(self, code):
        """A shell command that runs Python code from a file in the project."""
        handle, path = tempfile.mkstemp(suffix=".py", dir=self.project)
        os.close(handle)
        return f"/usr/bin/python3 {self.write(Path(path), code)}"

    def assert_walled(self, script, *flags, **options):
        """Asserts that the script fails in the jail, and then succeeds without it."""
        jailed = self.jailed(script, *flags, **options)
        assert jailed.returncode not in (0, 125, 127), jailed
        ok(self.free(script, **options))
        return jailed

    def init_repository(self):
        self.write(self.home / ".gitconfig", "[user]\nname = Tester\nemail = tester@example.org\n")
        ok(self.free("git init -q -b main && git commit -q --allow-empty -m start"))

    def audit(self, event=None):
        lines = map(json.loads, ok(self.agentjail("log", "--json")).splitlines())
        return [line for line in lines if event in (None, line["event"])]

    def pending(self):
        return [json.loads(line) for line in ok(self.agentjail("pending", "--json")).splitlines()]

    def end_processes(self):
        """Kills the test user's processes. Only this run of the tests has that user id."""
        def all_gone():
            left = processes()
            for pid in left:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            return not left

        wait_for(all_gone)


def ok(result):
    """The output of a command that must have succeeded."""
    assert result.returncode == 0, result
    return result.stdout


def assert_refused(result, *words, status=125):
    """Asserts that agentjail stopped with one message, which holds these words."""
    assert result.returncode == status, result
    assert result.stderr.startswith("agentjail: ") and result.stderr.count("\n") == 1, result
    for word in words:
        assert str(word) in result.stderr, result
