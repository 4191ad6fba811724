"""The .env files and keys of another checkout that the user grants, at a start or live."""

import pytest

from rig.laptop import wait_for
from rig.live import LiveJail
from rig.user import assert_refused, ok
from rig.waiting import await_file_watch

AGENT = ("-p", "agent")
CANARY = "canary4f9Qz7Lm2Xw8Rt5Yb1"
ENV = f"PORT=3000\nAPI_KEY={CANARY}\n"
KEY = f"-----BEGIN PRIVATE KEY-----\n{CANARY}\n-----END PRIVATE KEY-----\n"
UNTRACKED = {".env": ENV, "api/.env.local": ENV, "api/tls.key": KEY}
LEFT_ALONE = {"api/.env.test": ENV, "node_modules/a/.env": ENV}
FIND = f"cd ~/src/lib; grep -rl {CANARY} . | cut -c3-; cd - >/dev/null"


@pytest.fixture
def lib(user):
    user.init_repository()
    path = user.home / "src/lib"
    for name, text in {**UNTRACKED, **LEFT_ALONE}.items():
        user.write(path / name, text)
    user.write(path / ".gitignore", "node_modules\n")
    ok(user.free("git init -q; git add .gitignore api/.env.test; git commit -qm start", cwd=path))
    assert set(ok(user.free(FIND)).split()) == {*UNTRACKED, *LEFT_ALONE}
    return path


@pytest.fixture(params=["start", "live"])
def jail_with(request, user):
    def start(*flags):
        if request.param == "start":
            return LiveJail(user, *AGENT, *flags)
        jail = LiveJail(user, *AGENT)
        result = jail.grant(*flags)
        assert result.returncode == 0 and "warning" not in result.stderr, result
        return jail
    return start


def readable(jail):
    return set(jail.run(FIND)[1].split())


def test_they_are_covered_unless_tracked_or_granted_by_name(user, lib, jail_with):
    jail = jail_with("--read", lib)
    assert readable(jail) == set(LEFT_ALONE)
    assert jail.run("grep PORT ../lib/.env") == (0, "PORT=3000\n")

    ok(jail.grant("--read", lib / ".env", "--read", lib / "api/tls.key"))
    assert readable(jail) == {*LEFT_ALONE, ".env", "api/tls.key"}
    ok(jail.revoke("--read", lib / ".env", "--read", lib / "api/tls.key"))
    assert readable(jail) == set(LEFT_ALONE)

    await_file_watch(jail.process)
    ok(user.free("sed -i s/3000/4000/ ../lib/.env"))
    wait_for(lambda: any(line["reason"] == "was masked again" for line in user.audit("protect")))
    assert readable(jail) == set(LEFT_ALONE)
    assert jail.run("grep PORT ../lib/.env") == (0, "PORT=4000\n")
    assert f"--read {lib}/api/tls.key" in jail.finish()


def test_a_directory_in_a_checkout_counts(lib, jail_with):
    assert readable(jail_with("--read", lib / "api")) == {"api/.env.test"}


def test_a_jail_that_writes_there_neither_destroys_nor_commits_them(user, lib, jail_with):
    jail = jail_with("--write", lib)
    assert jail.run("cd ../lib; touch new; git add -A && git commit -qm all") == (0, "")
    for line in ["git add -f .env", "mv api moved", "mv new .env", "rm .env", "git clean -fdxq"]:
        assert jail.run(line)[0] != 0, line
    jail.run("echo x >api/tls.key; echo API_KEY=other >.env; mv .git moved")
    jail.finish()
    assert all((lib / name).read_text() == text for name, text in UNTRACKED.items())
    assert ok(user.free("git --git-dir=moved ls-files", cwd=lib)).split() == [
        ".gitignore", "api/.env.test", "new"]
    assert not set(ok(user.jailed(FIND, *AGENT, "--read", lib)).split()) & set(UNTRACKED)


def test_an_agents_own_option_covers_them(user, lib):
    user.write(user.outside / "claude", f"#!/bin/sh\n{FIND}\n", 0o755)
    user.env["PATH"] = f"{user.outside}:{user.env['PATH']}"
    assert set(ok(user.agentjail("claude-code", "--add-dir", lib)).split()) == set(LEFT_ALONE)


def test_a_home_that_is_a_checkout_does_not_count(user):
    ok(user.free("git init -q ~"))
    notes = user.write(user.home / "notes/.env", ENV).parent
    assert ok(user.jailed("cat ~/notes/.env", *AGENT, "--read", notes)) == ENV


def test_a_search_that_is_over_its_limit_grants_nothing(user, lib):
    ok(user.free("mkdir keys; cd keys; seq -f %g.key 10001 | xargs touch", cwd=lib))
    jail = LiveJail(user, *AGENT)
    assert_refused(jail.grant("--read", lib), f"{lib}/keys/", "secrets-skip")
    assert jail.run("test -e ../lib")[0] == 1
    assert_refused(user.jailed("true", *AGENT, "--read", lib), f"{lib}/keys/", "secrets-skip")
