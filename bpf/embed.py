#!/usr/bin/env python3
"""Run at build time: prints the compiled gate as a C array."""

import sys
from pathlib import Path

values = ",".join(map(str, Path(sys.argv[1]).read_bytes()))
print(f"static _Alignas(8) const unsigned char gate_object[] = {{ {values} }};")
