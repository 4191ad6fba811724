#!/usr/bin/env python3
"""Fails if an #include in src goes against the direction in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may include those on later lines, but not the others on its own line.
LAYERS = [
    {"cli"},
    {"run"},
    {"console", "services"},
    {"net", "guard", "limits", "review", "undo", "learn"},
    {"decide", "changes", "jail"},
    {"checkpoint", "secrets"},
    {"plan", "store"},
    {"host"},
    {"git", "policy"},
    {"protocol"},
    {"common"},
]
# A helper may include protocol, common and the folders given here. Nothing else includes a helper.
HELPERS = {
    "attach": set(),
    "broker": {"helpers/http"},
    "diff": set(),
    "http": set(),
    "init": set(),
    "keeper": {"helpers/http"},
    "login": {"helpers/http", "helpers/keeper"},
    "parse": {"git", "policy"},
    "prompt": set(),
    "scope": set(),
    "stand_in": set(),
}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def allowed_folders() -> dict[str, set[str]]:
    allowed = {f"helpers/{name}": {f"helpers/{name}", "protocol", "common", *more}
               for name, more in HELPERS.items()}
    for number, layer in enumerate(LAYERS):
        for folder in layer:
            allowed[folder] = {folder}.union(*LAYERS[number + 1:])
    return allowed


def folder_of(path: Path) -> str:
    return "/".join(path.parts[:2 if path.parts[0] == "helpers" else 1])


def find_violations(sources: Path) -> Iterator[str]:
    allowed = allowed_folders()
    for path in sorted(sources.rglob("*.[ch]")):
        name = path.relative_to(sources)
        own = folder_of(name)
        if own not in allowed:
            yield f"{name}: {own} is neither in a layer nor a helper"
            continue
        for line in path.read_text(encoding="utf-8").split("\n"):
            if not (match := INCLUDE.match(line)):
                continue
            included = Path(match[1])
            if ".." in included.parts:
                yield f"{name}: name {included} from the top of src"
            elif included.parts[1:] and (sources / included).exists() \
                    and folder_of(included) not in allowed[own]:
                yield f"{name}: {own} may not include {included}"


def main() -> None:
    violations = list(find_violations(Path(__file__).resolve().parents[2] / "src"))
    if violations:
        sys.exit("\n".join(violations))


if __name__ == "__main__":
    main()
