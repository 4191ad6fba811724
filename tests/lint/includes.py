#!/usr/bin/env python3
"""Fails if an #include in src goes against the direction in docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each may include those on later lines, but not the others on its own.
LAYERS = [
    {"cli"},
    {"supervisor"},
    {"guard", "review", "learn", "generate"},
    {"jail", "store"},
    {"git", "policy"},
    {"common"},
]
HELPERS = {"attach", "broker", "diff", "keeper", "prompt", "scope"}

INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)')


def allowed_directories() -> dict[str, set[str]]:
    allowed = {helper: {helper, "common"} for helper in HELPERS}
    for number, layer in enumerate(LAYERS):
        for directory in layer:
            allowed[directory] = {directory}.union(*LAYERS[number + 1:])
    return allowed


def find_violations(sources: Path) -> Iterator[str]:
    allowed = allowed_directories()
    for path in sorted(sources.rglob("*.[ch]")):
        own = path.relative_to(sources).parts[0]
        if own not in allowed:
            yield f"{path}: {own} is neither in a layer nor a helper"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
            if not (match := INCLUDE.match(line)):
                continue
            parts = Path(match[1]).parts
            if ".." in parts:
                yield f"{path}:{number}: name {match[1]} from the top of src"
            elif parts[0] in allowed and parts[0] not in allowed[own]:
                yield f"{path}:{number}: {own} may not include {match[1]}"


def main() -> None:
    violations = list(find_violations(Path(__file__).resolve().parents[2] / "src"))
    if violations:
        sys.exit("\n".join(violations))


if __name__ == "__main__":
    main()
