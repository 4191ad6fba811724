"""Every installed program is built with the usual defences."""

import re
import subprocess


def test_each_program_is_hardened(user):
    programs = [user.prefix / "bin/agentjail", *user.prefix.glob("libexec/agentjail/agentjail-*")]
    assert len(programs) == 9
    for program in programs:
        told = subprocess.check_output(["readelf", "-W", "-ld", "--dyn-syms", program], text=True)
        code = subprocess.check_output(["objdump", "-d", program], text=True)
        is_static = program.name == "agentjail-init"
        assert ("INTERP" not in told and "NEEDED" not in told) == is_static, program
        if is_static:
            # It imports nothing, and holds the C library's code, so look at its own functions.
            told += "".join(re.findall(r"<(?:main|aj_\w+)>:\n.*?\n\n", code, re.S))
        found = {
            "position independent": re.search(r"FLAGS_1.* PIE", told),
            "read-only relocations": "GNU_RELRO" in told and "BIND_NOW" in told,
            "no executable stack": re.search(r"GNU_STACK.* RW ", told),
            "no writable code": " RWE " not in told and "TEXTREL" not in told,
            "no library path": "RPATH" not in told and "RUNPATH" not in told,
            "stack canaries": "__stack_chk_fail" in told,
            "fortified calls": re.search(r"__\w+_chk[@>]", told),
            # The C library's start-up code brings a few of its own.
            "landing pads": len(re.findall(r"\t(endbr64|bti|paciasp)", code)) > 5,
        }
        assert [name for name, present in found.items() if not present] == [], program
