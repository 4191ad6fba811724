"""Every installed program is built with the usual defences."""

import re
import subprocess

STAND_IN = "libexec/agentjail/agentjail-stand-in"


def test_each_program_is_hardened(user):
    programs = [user.prefix / "bin/agentjail", *user.prefix.glob("libexec/agentjail/agentjail-*")]
    assert len(programs) == 11
    programs.remove(user.prefix / STAND_IN)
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


def test_the_stand_in_needs_neither_a_library_nor_relocations(user):
    """It has no more rights than the jailed process that starts it, and so has no canaries."""
    told = subprocess.check_output(["readelf", "-W", "-ldr", user.prefix / STAND_IN], text=True)
    assert "INTERP" not in told and "NEEDED" not in told and "no relocations" in told
    assert re.search(r"FLAGS_1.* PIE", told) and re.search(r"GNU_STACK.* RW ", told)
    assert " RWE " not in told
