"""Compiles the rig's C programs, each at its first use."""

from pathlib import Path

from rig.laptop import run


def build(area, name, *libraries):
    program, source = area / name, Path(__file__).with_name(f"{name}.c")
    if not program.exists():
        run("cc", "-O1", "-D_GNU_SOURCE", "-o", program, source, *libraries)
    return program
