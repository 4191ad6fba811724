"""What a developer's home adds to an agent's later start: nvm, pyenv, rustup and 20 skills."""

import os
import shutil
from pathlib import Path

from harness import run_times

NODE = ".nvm/versions/node/v22.11.0"
PROXIES = ["cargo", "cargo-clippy", "cargo-fmt", "cargo-miri", "clippy-driver", "rls",
           "rust-analyzer", "rust-gdb", "rust-gdbgui", "rust-lldb", "rustc", "rustdoc", "rustfmt"]
ON_PATH = [f"{NODE}/bin", ".pyenv/shims", ".pyenv/bin", ".cargo/bin", ".local/bin"]


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if text.startswith("#!"):
        path.chmod(0o755)


def compiled(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy("/bin/true", path)


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def add_nvm(home):
    write(home / ".nvm/nvm.sh")
    for release in (home / NODE, home / ".nvm/versions/node/v20.18.0"):
        compiled(release / "bin/node")
        for name in ("npm", "npx", "corepack", "tsc", "pnpm"):
            write(release / f"lib/node_modules/{name}/bin/cli.js", "#!/usr/bin/env node\n")
            link(release / "bin" / name, f"../lib/node_modules/{name}/bin/cli.js")


def add_pyenv(home):
    root = home / ".pyenv"
    write(root / "libexec/pyenv", "#!/usr/bin/env bash\n")
    link(root / "bin/pyenv", "../libexec/pyenv")
    write(root / "version", "3.12.7\n")
    for version in ("3.10.15", "3.11.10", "3.12.7"):
        compiled(root / f"versions/{version}/bin/python")
        write(root / f"versions/{version}/lib/python/os.py")
    for name in ["python", "python3", "pip", *(f"tool{number}" for number in range(60))]:
        write(root / "shims" / name, f'#!/usr/bin/env bash\nexec "{root}/libexec/pyenv" exec\n')


def add_rustup(home):
    compiled(home / ".cargo/bin/rustup")
    compiled(home / ".rustup/toolchains/stable-x86_64-unknown-linux-gnu/bin/cargo")
    write(home / ".rustup/settings.toml")
    for name in PROXIES:
        link(home / ".cargo/bin" / name, "rustup")


def add_skills(home):
    skills = home / ".claude/skills"
    for number in range(20):
        write(skills / f"skill{number}/SKILL.md", "---\nname: skill\n---\n" + "Do this.\n" * 100)
        write(skills / f"skill{number}/scripts/run.py", "print()\n")
    for number in range(30000):
        write(skills / f"skill0/node_modules/package{number // 100}/{number}.js", "0\n")


def command(home, on_path):
    write(home / "project/README")
    shutil.copytree(Path.home() / ".config/agentjail", home / ".config/agentjail")
    path = ":".join([*(str(home / each) for each in on_path), os.environ["PATH"]])
    return ["env", "-C", f"{home}/project", f"HOME={home}", f"PATH={path}", "agentjail", "--quiet",
            "-p", "claude-code", "--", "true"]


def main():
    homes = Path.home() / "homes"
    for add in (add_nvm, add_pyenv, add_rustup, add_skills):
        add(homes / "full")
    compiled(homes / "full/.local/bin/uv")
    full, empty = run_times([command(homes / "full", ON_PATH), command(homes / "empty", [])], 200)
    print(f"an agent's later start, with nvm, pyenv, rustup and 20 skills: {full / empty:.2f} "
          f"times that with an empty home, {(full - empty) * 1000:.1f} ms more")
    shutil.rmtree(homes)
