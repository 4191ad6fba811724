"""agentjail's profile, in a real AppArmor. These tests run as root, before `setup`.

Only Ubuntu's kernel can restrict unconfined programs. Here the user has a profile that allows all
but user namespaces, and that gives way to a program's own profile.
"""

import shutil
import subprocess
from pathlib import Path

import pytest

PROFILE = Path("/etc/apparmor.d/agentjail")
LOADED = Path("/sys/kernel/security/apparmor/profiles")
RESTRICTED = """
abi <abi/4.0>,
profile restricted /usr/local/bin/restricted flags=(attach_disconnected) {
  capability, network, unix, signal, ptrace, mount, umount, pivot_root,
  / r,
  /** rwlkmpix,
}
"""


def root(*command, **options):
    return subprocess.run(command, text=True, capture_output=True, **options)


def person(*command):
    return root("restricted", *command, user="person", group="person", extra_groups=[],
                cwd="/home/person/project",
                env={"HOME": "/home/person", "PATH": "/usr/local/bin:/usr/bin"})


def ok(result):
    assert result.returncode == 0, result
    return result.stdout


@pytest.fixture(scope="module", autouse=True)
def restricted_user():
    ok(root("install", "-d", "-o", "person", "-g", "person", "/home/person/project"))
    shutil.copy("/usr/bin/env", "/usr/local/bin/restricted")
    ok(root("apparmor_parser", "--add", input=RESTRICTED))
    yield
    ok(root("apparmor_parser", "--remove", input=RESTRICTED))


def test_setup_lets_agentjail_alone_make_namespaces_until_it_is_undone():
    assert "cannot make the jail's namespaces" in person("agentjail", "--", "true").stderr

    assert str(PROFILE) in ok(root("agentjail", "setup"))
    assert "Nothing to change" in ok(root("agentjail", "setup"))
    label = ok(person("agentjail", "--", "cat", "/proc/self/attr/apparmor/current"))
    assert label == "agentjail (unconfined)\n"
    assert "Permission denied" in person("unshare", "--user", "true").stderr
    assert "unshare failed" in person("agentjail", "--", "unshare", "--user", "true").stderr

    ok(root("agentjail", "setup", "--undo"))
    assert not PROFILE.exists() and "agentjail" not in LOADED.read_text()
    assert person("agentjail", "--", "true").returncode == 125


def test_the_installed_file_serves_a_review_too():
    """The package and scripts/install load this file themselves."""
    installed = "/usr/local/share/agentjail/apparmor/agentjail"
    ok(root("apparmor_parser", "--replace", installed))
    ok(person("agentjail", "--review", "--", "sh", "-c", "echo new >file"))
    ok(person("agentjail", "apply"))
    assert Path("/home/person/project/file").read_text() == "new\n"
    ok(root("apparmor_parser", "--remove", installed))


def test_a_profile_that_the_parser_refuses_is_not_left_behind():
    local = Path("/etc/apparmor.d/local/agentjail")
    local.parent.mkdir(exist_ok=True)
    local.write_text("no such rule\n")
    refused = root("agentjail", "setup")
    local.unlink()
    assert refused.returncode == 125 and "apparmor_parser refused" in refused.stderr
    assert not PROFILE.exists()
