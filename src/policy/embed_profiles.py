#!/usr/bin/env python3
"""Run at build time: prints the given profiles as a C table."""

import sys
from pathlib import Path


def c_string(text: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text) + '"'


def main(paths: list[Path]) -> None:
    print('#include "policy/source.h"\n\nconst AjBuiltinProfile aj_builtin_profiles[] = {')
    for path in paths:
        print(f'    {{ "{path.stem}", {c_string(path.read_bytes())} }},')
    print("    { 0 },\n};")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
