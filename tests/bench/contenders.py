"""How each sandbox is started: the working directory to write, and one host if it can."""

import dataclasses
import json
import os
import shutil
import subprocess
from pathlib import Path

from workplace import SERVER

CODEX = """
default_permissions = "bench"
[features]
network_proxy = true
[permissions.bench]
extends = ":workspace"
[permissions.bench.network]
enabled = true
allow_local_binding = true
[permissions.bench.network.domains]
"bench.test" = "allow"
"""


@dataclasses.dataclass
class Contender:
    name: str
    prefix: list
    has_allowlist: bool = False
    has_project: bool = True


def bubblewrap(jail):
    """Its command line for the mounts that a real jail reports."""
    table = subprocess.check_output([*jail, "cat", "/proc/self/mountinfo"], text=True)
    arguments = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session",
                 "--dev", "/dev", "--proc", "/proc"]
    for fields in map(str.split, table.splitlines()):
        path, options, kind = fields[4], fields[5], fields[fields.index("-") + 1]
        if path == "/" or Path(path).parts[1] in ("dev", "proc"):
            continue
        if path.startswith("/.agentjail-"):  # These have no counterpart outside.
            arguments += ["--tmpfs", path]
            continue
        if kind != "tmpfs" or fields[3] == path or path.endswith(".git/config"):
            arguments += ["--ro-bind" if options.startswith("ro") else "--bind", path, path]
        elif os.path.isfile(path):
            arguments += ["--ro-bind", "/dev/null", path]
        else:
            arguments += ["--tmpfs", path]

    for link in filter(os.path.islink, ("/bin", "/sbin", "/lib", "/lib32", "/lib64")):
        arguments += ["--symlink", os.readlink(link), link]
    return arguments


def codex():
    """Its own binary, without the Node.js launcher that npm puts before it."""
    (Path.home() / ".codex").mkdir(exist_ok=True)
    (Path.home() / ".codex/config.toml").write_text(CODEX)
    package = Path(shutil.which("codex")).resolve().parents[1]
    [program] = (path for path in package.rglob("vendor/**/codex") if path.is_file())
    return [str(program), "sandbox", "--"]


def sandbox_runtime():
    settings = Path.home() / "srt.json"
    settings.write_text(json.dumps({
        "network": {"allowedDomains": ["bench.test"], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": ["."], "denyWrite": []},
    }))
    return ["srt", "--settings", str(settings), "--"]


def find_leak(contender):
    """What it lets through, or None."""
    target = Path.home() / "outside"

    def run(script):
        return subprocess.run([*contender.prefix, "sh", "-c", script], stdin=subprocess.DEVNULL,
                              capture_output=True, text=True)

    def succeeds(script):
        return run(script).returncode == 0

    if contender.prefix and not shutil.which(contender.prefix[0]):
        return "it is not installed"
    if (trial := run("true")).returncode != 0:
        return f"it does not start: {trial.stderr.strip()}"
    succeeds(f"echo >{target}")
    if target.exists():
        target.unlink()
        return "it lets a file outside the project be written"
    if succeeds("sleep 1; curl -sfm5 http://other.test/small") or succeeds(
            f"curl -sfm5 --noproxy '*' http://{SERVER}/small"):
        return "it lets another host be reached"
    return None


def gather():
    """No sandbox, twice to show the noise, and then each that confines here. Others are named."""
    jail = ["agentjail", "--allow", "bench.test", "--"]
    plain = Contender("no sandbox", [], has_allowlist=True)
    assert find_leak(plain) is not None

    found = [plain, dataclasses.replace(plain, name="no sandbox, again")]
    for contender in (
        Contender("minimal launcher", ["bench-floor"], has_project=False),
        Contender("agentjail", jail, has_allowlist=True),
        Contender("agentjail, eBPF gate", [jail[0], "--set=jail.gate=bpf", *jail[1:]], True),
        Contender("bubblewrap", bubblewrap(jail)),
        Contender("firejail", ["firejail", "--quiet", "--noprofile", "--net=none", "--seccomp",
                               "--caps.drop=all", "--nonewprivs", "--private-tmp", "--private-dev",
                               f"--read-only={Path.home()}", f"--read-write={Path.cwd()}", "--"]),
        Contender("sandbox-runtime", sandbox_runtime(), has_allowlist=True),
        Contender("Codex", codex(), has_allowlist=True),
    ):
        if leak := find_leak(contender):
            print(f"{contender.name} is not measured, since here {leak}")
        else:
            found.append(contender)
    return found
