"""The real git-lfs, set up in the user's global settings, against a server among the test hosts."""

import subprocess
import sys
from pathlib import Path

import pytest

from rig.internet import FORGE, accepts
from rig.laptop import wait_for
from rig.undo import undo
from rig.user import ok

pytestmark = pytest.mark.large
AGENT = ("-p", "agent")
URL = "https://tester:hunter2@github.com/git/app"
POINTER = "version https://git-lfs.github.com/spec/v1"
COMMIT_NEW = "echo new >data.bin; git commit -qam new"


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()
    ok(user.free("set -e; git lfs install; git lfs track '*.bin'; echo old >data.bin; git add -A;"
                 "git commit -qm data"))
    assert "git-lfs filter-process" in (user.home / ".gitconfig").read_text()


@pytest.fixture
def server(user, internet):
    keys = internet.directory
    user.env["SSL_CERT_FILE"] = user.env["GIT_SSL_CAINFO"] = str(internet.ca)
    ok(user.free(f"git init -q --bare -b main {user.outside}/git/app; git remote add origin {URL}"))
    command = internet.inside(sys.executable, Path(__file__).parent / "rig/forge.py", user.outside,
                              FORGE, 443, keys / "server.pem", keys / "server.key")
    with subprocess.Popen(map(str, command)) as process:
        wait_for(lambda: accepts((FORGE, 443)))
        yield
        process.kill()


def test_add_commit_and_checkout(user):
    result = user.jailed(f"""
        set -e; git checkout -qb topic; {COMMIT_NEW}
        git checkout -q main; cat data.bin; git checkout -q topic; cat data.bin; git status -s
    """, *AGENT)
    assert (ok(result), result.stderr) == ("old\nnew\n", "")
    assert ok(user.free("git show HEAD:data.bin")).startswith(POINTER)
    assert ok(user.free("git lfs fsck >&2; git status -s")) == ""


@pytest.mark.gates("seccomp")
def test_push_pull_and_clone_with_a_placeholder_for_the_password(user, server):
    flags = (*AGENT, "--allow", "github.com", "--set", "commands.git push=allow")
    result = user.jailed(f"""
        set -e; git remote -v >&2; {COMMIT_NEW}; git push -qu origin main >&2
        rm -r .git/lfs/objects data.bin; git lfs pull >&2; cat data.bin
        git clone -q "$(git remote get-url origin)" copy; cat copy/data.bin
        git -C copy checkout -q HEAD~; cat copy/data.bin
    """, *flags)
    assert ok(result) == "new\nnew\nold\n" and "hunter2" not in result.stderr
    assert ok(user.free(f"git clone -q {URL} ../mine; cat ../mine/data.bin")) == "new\n"


def test_undo_brings_back_a_file_and_its_pruned_object(user):
    user.write(user.project / "data.bin", "unsaved\n")
    ok(user.jailed(f"{COMMIT_NEW}; rm -r .git/lfs/objects", *AGENT))
    undo(user)
    assert ok(user.free("cat data.bin; git checkout -q .; cat data.bin")) == "unsaved\nold\n"


def test_a_review_shows_the_content_and_apply_brings_the_object(user):
    ok(user.jailed(COMMIT_NEW, *AGENT, "--review"))
    assert "-old\n+new\n" in ok(user.agentjail("diff"))
    assert (user.project / "data.bin").read_text() == "old\n"
    ok(user.agentjail("apply"))
    assert ok(user.free("git status -s; rm data.bin; git checkout -q .; cat data.bin")) == "new\n"
