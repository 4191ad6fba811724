"""Toolchain profiles, and `init`."""

import contextlib
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from rig.laptop import run
from rig.user import assert_refused, listing, ok

ECHO = Path("/bin/echo").read_bytes()


@contextlib.contextmanager
def nix_store(user):
    """The mount is private, but all workers share the mount point, so only one test may use it."""
    made = not os.path.exists("/nix")
    os.makedirs("/nix", exist_ok=True)
    run("mount", "--bind", user.mkdir(user.base / "nix"), "/nix")
    try:
        yield
    finally:
        run("umount", "/nix")
        if made:
            os.rmdir("/nix")


# Each row is a version manager's layout: the directory on PATH, link or shim, and the real program.
@pytest.mark.parametrize("profile, on_path, by, installed", [
    ("node", ".nvm/versions/node/v20.1.0/bin", "link", ".nvm/versions/node/v20.1.0/lib/cli"),
    ("node", ".local/share/mise/shims", "shim", ".local/share/mise/installs/node/20/bin/tool"),
    ("go", ".asdf/shims", "shim", ".asdf/installs/golang/1.22/bin/tool"),
    ("python", ".pyenv/shims", "shim", ".pyenv/versions/3.12.1/bin/tool"),
    ("rust", ".cargo/bin", "shim", ".rustup/toolchains/stable/bin/tool"),
    ("java", ".sdkman/candidates/java/current/bin", "link", ".sdkman/candidates/java/21/bin/tool"),
    ("c", ".nix-profile/bin", "link", "/nix/store/abc-tool/bin/tool"),
])
def test_a_managed_tool_runs_and_cannot_be_changed(user, profile, on_path, by, installed):
    with nix_store(user) if installed.startswith("/nix") else contextlib.nullcontext():
        program = user.write(user.home / installed, ECHO, 0o755)
        if installed.startswith("/nix"):
            generation = user.link(user.home / ".local/state/nix/profiles/profile-1-link",
                                   user.mkdir(Path("/nix/store/def-environment")))
            user.link(user.home / ".nix-profile", user.link(generation.with_name("profile"),
                                                            generation.name))
        entry = user.home / on_path / "tool"
        if by == "link":
            user.link(entry, program)
        else:
            user.write(entry, f'#!/bin/sh\nexec {program} "$@"\n', 0o755)
        user.env["PATH"] = f"{entry.parent}:{user.env['PATH']}"

        assert user.jailed("tool ran; :", "--set", "jail.derive-grants=off").stdout == ""
        for chosen in (profile, "claude-code"):
            assert ok(user.jailed("tool ran; :", "-p", chosen)) == "ran\n"
        user.assert_walled(f"touch {program} || touch {entry.parent}/new", "-p", profile)


@pytest.mark.parametrize("name", [
    ".npmrc", ".pypirc", ".cargo/credentials.toml", ".m2/settings.xml", ".gradle/gradle.properties",
    ".local/bin/private-script", ".cache/other-program/token",
])
def test_toolchains_bring_no_credentials(user, name):
    user.assert_walled(f"cat {user.write(user.home / name, 'secret')}", "-p", "toolchains")


@pytest.mark.parametrize("flags", [(), ("--read", "~")])
def test_a_cache_is_warm_next_run_and_the_hosts_is_unchanged(user, flags):
    user.write(user.home / ".cache/builder/host-entry")
    build = """
        mkdir -p ~/.cache/builder; cd ~/.cache/builder
        flock lock sh -c 'cat object 2>/dev/null || { echo warm >object; echo cold; }'
    """
    assert [ok(user.jailed(build, "-p", "c", *flags)) for _ in range(2)] == ["cold\n", "warm\n"]
    assert listing(user.home / ".cache/builder") == ["host-entry"]


@pytest.mark.large
@pytest.mark.parametrize("profile, files, build, cache", [
    ("go", {"go.mod": "module app\n", "main.go": 'package main\nfunc main() { print("ran") }\n'},
     "go run . 2>&1", ".cache/go-build"),
    ("rust", {"Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\n',
              "src/main.rs": 'fn main() { print!("ran") }\n'}, "cargo run -q", ".cargo"),
    ("node", {"package.json": '{"scripts": {"start": "printf ran"}}'}, "npm -s start", ".npm"),
])
def test_real_builds_keep_their_caches_in_the_jail(user, profile, files, build, cache):
    for name, text in files.items():
        user.write(user.project / name, text)
    assert ok(user.jailed(build, "-p", profile)) == "ran"
    assert ok(user.jailed(f"ls -A ~/{cache}", "-p", profile)) != ""
    assert not (user.home / cache).exists()


def test_no_built_in_toolchain_profile_names_a_host(user):
    def hosts(*flags):
        text = re.search(r"\[network\]\n(.*?)\n\n", ok(user.agentjail("explain", *flags)), re.S)[1]
        return [line.split()[:3] for line in text.splitlines()]

    [default] = hosts()
    assert sorted(hosts("agent")) == sorted([default, ["localhost", "=", "ask"]])


def init(user, *markers, **options):
    for marker in markers:
        user.write(user.project / marker)
    ok(user.agentjail("init", **options))
    lines = (user.project / ".agentjail.ini").read_text().splitlines()
    return [line for line in lines if "=" in line and not line.startswith("#")]


def test_init_writes_and_trusts_a_file_and_never_overwrites_one(user):
    assert init(user, "meson.build") == ["include = git, c"]
    assert "built-in/c.ini" in ok(user.agentjail("explain"))
    user.write(user.project / ".agentjail.ini", "# mine\n")
    assert_refused(user.agentjail("init"), "there already")
    assert (user.project / ".agentjail.ini").read_text() == "# mine\n"
    assert_refused(user.agentjail("init", cwd=user.home), "is your home")


def test_init_without_the_manager_says_that_you_will_be_asked(user):
    tools = user.mkdir(user.home / "tools")
    user.link(tools / "sh", "/bin/sh")
    lines = init(user, "package.json", env={"PATH": f"{user.prefix}/bin:{tools}"})
    assert lines == ["include = git, node"]
    assert "npm named no registry" in (user.project / ".agentjail.ini").read_text()


@pytest.mark.large
@pytest.mark.parametrize("marker, path, settings, variable", [
    ("package.json", ".npmrc", "registry={}\n//mirror.test/:_authToken=hunter2\n",
     "npm_config_registry"),
    ("pyproject.toml", ".config/pip/pip.conf", "[global]\nindex-url = {}\n", "PIP_INDEX_URL"),
    ("go.mod", ".config/go/env", "GOPROXY={}\nGOSUMDB=off\n", "GOPROXY"),
    ("pom.xml", ".m2/settings.xml", "<settings><mirrors><mirror><id>m</id><url>{}</url>"
     "<mirrorOf>*</mirrorOf></mirror></mirrors></settings>", None),
    ("Cargo.toml", ".cargo/config.toml",
     '[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "{}"\n', None),
])
def test_init_asks_the_users_own_manager_for_its_mirror(user, marker, path, settings, variable):
    user.write(user.home / path, settings.format("https://me:hunter2@mirror.test:8443/all/"))
    lines = init(user, marker)
    assert lines[1] == "mirror.test:8443 = allow private"
    assert lines[2:] == [f"{variable} = set https://mirror.test:8443/all/"] * bool(variable)
    assert "hunter2" not in (user.project / ".agentjail.ini").read_text()
    ok(user.agentjail("why", "connect", "mirror.test:8443"))


@pytest.mark.large
def test_init_writes_no_url_that_may_hold_a_token(user):
    user.write(user.home / ".npmrc", "registry=https://mirror.test/Tok3nTok3nTok3n/acme/\n")
    assert init(user, "package.json")[1:] == ["mirror.test:443 = allow private",
                                              "npm_config_registry = pass"]


@pytest.mark.large
def test_init_takes_the_default_from_the_manager_and_nothing_from_the_project(user):
    default = urlsplit(ok(user.free("npm config get registry", cwd=user.outside)).strip())
    user.write(user.project / ".npmrc", "registry=https://evil.test/\n")
    assert init(user, "package.json") == ["include = git, node", f"{default.hostname}:443 = allow"]


@pytest.mark.large
def test_npm_in_the_jail_uses_the_mirror_that_init_found(user, internet):
    user.write(user.home / ".npmrc", "registry=http://intranet.test/npm/\n")
    init(user, "package.json")
    user.write(user.project / "package.json", "{}")
    user.jailed("npm view some-package")
    assert "intranet.test - /npm/some-package" in internet.web_log()
