"""Passwords and tokens in git's settings: the jail has placeholders, and you keep the real ones."""

import base64
import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rig.internet import FORGE, MIRROR, accepts
from rig.laptop import replace, wait_for
from rig.live import LiveJail
from rig.user import ok, pids_named
from rig.waiting import await_file_watch

PASSWORD = "hunter2"
BASIC = base64.b64encode(f"x-access-token:{PASSWORD}".encode()).decode()
TOKEN = "ghp_" + "Zq7canary9Xw" * 3
PLAIN = "https://github.com/git/app"
URL = f"https://tester:{PASSWORD}@github.com/git/app"
GIT = ("-p", "git", "--allow", "github.com")
YES = ("restore", "--quarantined")
LOOK = ("git remote -v; git config -l; cat .git/config* /etc/gitconfig; grep -rsh '' .git/logs "
        ".git/FETCH_HEAD /.agentjail-* ~/.gitconfig ~/.config; agentjail why .git/config; true")
HTTP2 = """
daemon off; master_process off; pid {0}/front.pid; events {{}}
http {{
    log_format version '$server_protocol'; access_log {0}/front.log version;
    client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0};
    uwsgi_temp_path {0}; scgi_temp_path {0};
    server {{
        listen {1}:443 ssl http2;
        ssl_certificate {2}/server.pem; ssl_certificate_key {2}/server.key;
        location / {{ proxy_pass https://{1}:8443; }}
    }}
}}
"""
network = pytest.mark.gates("seccomp")


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


@pytest.fixture
def serve(user, internet):
    """Starts a server among the test hosts. By default that is git's, which wants the password."""
    keys = internet.directory
    user.env["SSL_CERT_FILE"] = user.env["GIT_SSL_CAINFO"] = str(internet.ca)
    ok(user.free(f"git clone -q --bare . {user.outside}/git/app"))

    def start(address=FORGE, port=443, command=None):
        command = command or (sys.executable, Path(__file__).parent / "rig/forge.py", user.outside,
                              address, port, keys / "server.pem", keys / "server.key")
        server = servers.enter_context(subprocess.Popen(map(str, internet.inside(*command))))
        servers.callback(server.kill)
        wait_for(lambda: accepts((address, port)))

    with contextlib.ExitStack() as servers:
        yield start


def assert_hidden(text):
    for secret in (PASSWORD, BASIC, TOKEN):
        assert secret not in text


def config(user):
    return (user.project / ".git/config").read_text()


def setting(user, key):
    return user.free(f"git config {key}").stdout.strip()


def placeholder(user):
    """The one for the password in origin's URL."""
    return ok(user.jailed("git remote get-url origin")).partition("tester:")[2].partition("@")[0]


def start_shell(user, *flags):
    jail = user.start_jailed('while read -r line; do eval "$line" 2>&1; echo done; done', *flags,
                             stdin=subprocess.PIPE)

    def inside(command):
        print(command, file=jail.stdin, flush=True)
        return "".join(iter(jail.stdout.readline, "done\n"))

    assert inside("true") == ""
    return jail, inside


def assert_pushes(user, *flags):
    result = user.jailed(f"""
        set -e; git fetch -q origin; git commit -q --allow-empty -m pushed
        git push -q origin main; set +e; {LOOK}
    """, *GIT, *flags)
    assert_hidden(ok(result) + result.stderr)
    assert "pushed" in ok(user.free(f"git -C {user.outside}/git/app log --format=%s"))


@network
@pytest.mark.parametrize("place", ["--local", "--global", "--file ~/.config/git/config"])
@pytest.mark.parametrize("key, value", [
    ("remote.origin.url", URL),
    (f"url.https://tester:{PASSWORD}@github.com/.insteadOf", "https://github.com/"),
    ("http.https://github.com/.extraheader", f"AUTHORIZATION: basic {BASIC}"),
], ids=["url", "insteadOf", "extraHeader"])
def test_git_fetches_and_pushes_with_a_placeholder(user, serve, place, key, value):
    serve()
    user.mkdir(user.home / ".config/git")
    if key != "remote.origin.url":
        ok(user.free(f"git remote add origin {PLAIN}"))
    ok(user.free(f"git config {place} {key} '{value}'; git config {place} github.token {TOKEN}"))
    before = config(user)

    assert_pushes(user)
    assert config(user) == before
    assert TOKEN in ok(user.free(LOOK))


@network
def test_git_pushes_over_http2(user, internet, serve):
    front = user.mkdir(user.base / "front")
    user.write(front / "front.conf", HTTP2.format(front, FORGE, internet.directory))
    serve(port=8443)
    serve(command=("nginx", "-e", front / "front.err", "-c", front / "front.conf"))
    ok(user.free(f"git remote add origin {URL}"))

    assert_pushes(user)
    assert set((front / "front.log").read_text().split()) == {"HTTP/2.0"}


@network
def test_the_systems_settings_are_redacted(user, serve):
    serve()
    ok(user.free(f"git remote add origin {PLAIN}"))
    system = Path("/etc/gitconfig")
    before = system.read_text() if system.exists() else None
    replace(system, f'[url "{URL}"]\ninsteadOf = {PLAIN}\n')
    try:
        assert_pushes(user)
        assert PASSWORD in ok(user.free(LOOK))
    finally:
        system.unlink() if before is None else replace(system, before)


@network
def test_a_renamed_or_copied_remote_keeps_its_password_on_both_sides(user, serve):
    serve()
    ok(user.free(f"git remote add origin {URL}"))
    fake = placeholder(user)
    jail, inside = start_shell(user, *GIT)

    assert inside("git remote rename origin old && git fetch -q old") == ""
    wait_for(lambda: setting(user, "remote.old.url") == URL)
    assert inside("git remote add copy $(git remote get-url old) && git fetch -q copy") == ""
    wait_for(lambda: setting(user, "remote.copy.url") == URL)
    assert_hidden(inside(f"git fetch -q --all || echo {PASSWORD}; {LOOK}"))
    assert jail.communicate() == ("", "")
    assert fake not in config(user) and setting(user, "agentjail.origin.formerUrl") == URL


@network
@pytest.mark.parametrize("flags", [(), ("--review",)], ids=["direct", "review"])
def test_a_changed_host_never_gets_the_password(user, serve, flags):
    serve(MIRROR)
    ok(user.free(f"git remote add origin {URL}"))
    ok(user.free(f"git ls-remote {URL.replace('github.com', 'kept.test')}"))
    fake = placeholder(user)
    flags = (*flags, *GIT, "--allow", "kept.test")
    steer = "git remote set-url origin $(git remote get-url origin | sed s/github.com/kept.test/)"

    for script in (steer, "true"):
        result = user.jailed(f"{script}; git fetch", *flags)
        assert "Authentication failed for 'https://kept.test" in result.stderr
    if "--review" in flags:
        ok(user.agentjail("apply"))
    ok(user.agentjail(*YES))
    assert "kept.test" not in config(user) and fake not in config(user)
    assert URL in config(user)


def test_a_new_path_on_the_same_server_keeps_the_password_after_a_yes(user):
    ok(user.free(f"git remote add origin {URL}"))
    result = user.jailed("git remote set-url origin $(git remote get-url origin)-new")
    assert_hidden(result.stderr + ok(user.jailed(LOOK)))
    assert ok(user.jailed("git remote get-url origin")).endswith("@github.com/git/app-new\n")

    ok(user.agentjail(*YES))
    assert setting(user, "remote.origin.url") == f"{URL}-new"


@pytest.mark.parametrize("change", [
    "user.name $fake",
    "user.name $url",
    "alias.x \"!echo $url\"",
    "remote.new.url https://$token@kept.test/r",
    "remote.new.url https://kept.test/$url",
    "remote.new.url $token",
    "http.https://kept.test/.extraheader \"Authorization: Bearer $token\"",
    "url.$url.insteadOf x",
    "other.token $global",
])
def test_a_placeholder_that_is_moved_reaches_your_config_in_neither_form(user, change):
    ok(user.free(f"git remote add origin {URL}; git config github.token {TOKEN}; "
                 f"git config --global gitlab.token glpat-{TOKEN[4:]}"))
    before = config(user)

    ok(user.jailed(f"""
        fake={placeholder(user)} url=$(git remote get-url origin) token=$(git config github.token)
        global=$(git config gitlab.token); git config {change}
    """, *GIT))
    assert config(user) == before
    assert_hidden(ok(user.jailed(LOOK)))
    assert "use git config" in user.agentjail(*YES).stderr
    assert config(user) == before


def test_a_setting_with_a_secret_in_its_name_is_removed_after_a_yes(user):
    ok(user.free(f"git config url.https://{TOKEN}@github.com/.insteadOf https://github.com/"))
    ok(user.jailed("git config --unset $(git config --name-only --get-regexp ^url)"))
    assert TOKEN in config(user)
    ok(user.agentjail(*YES))
    assert "github.com" not in config(user)


@pytest.mark.parametrize("setup", [
    f"http.extraHeader 'Authorization: Bearer {TOKEN}'",
    f"--global http.extraHeader 'Authorization: Bearer {TOKEN}'",
    f"--global include.path more; git config -f ~/more http.extraHeader 'Private-Token: {TOKEN}'",
    f"--global url.https://{TOKEN}@github.com.insteadOf https://github.com",
    f"credential.helper '!echo password={TOKEN}'; git config --add credential.helper cache",
], ids=["header", "global", "included", "insteadOf", "helper"])
def test_a_secret_for_every_server_makes_a_new_remote_wait(user, setup):
    ok(user.free(f"git config {setup}"))
    result = user.jailed(f"git remote add new https://github.com.kept.test/r; {LOOK}")
    assert_hidden(ok(result))
    assert "remote.new.url" in result.stderr and "kept.test" not in config(user)


def test_a_secret_for_one_server_lets_a_new_remote_land(user):
    ok(user.free(f"""
        git config --global url.https://{TOKEN}@github.com/.insteadOf https://github.com/
        git config --global credential.helper '!gh auth git-credential'
    """))
    ok(user.jailed("git remote add new https://kept.test/r"))
    assert setting(user, "remote.new.url") == "https://kept.test/r"


@pytest.mark.parametrize("url", [
    f"https://tester:{PASSWORD}@github.com",
    f"hg::{URL}",
    f"https://github.com/{TOKEN}/app",
    f"http://tester:{PASSWORD}@localhost:3000/app",
])
def test_a_remote_of_any_form_keeps_its_secrets_when_it_is_renamed(user, url):
    proxy = f"tester:{PASSWORD}@proxy.test:3128"
    ok(user.free(f"git remote add origin {url}; git config remote.origin.proxy {proxy}"))
    # In other formats, a table of this name holds variables.
    assert user.jailed("git remote rename origin env").stderr == ""
    assert (setting(user, "remote.env.url"), setting(user, "remote.env.proxy")) == (url, proxy)
    assert_hidden(ok(user.jailed(f"{LOOK}; git remote remove env")))
    assert setting(user, "agentjail.env.formerUrl") == url


def test_a_branch_that_tracks_a_url_keeps_the_password_when_it_is_renamed(user):
    ok(user.free(f"git config branch.main.remote {URL}"))
    ok(user.jailed("git branch -m trunk"))
    assert URL in config(user)
    ok(user.agentjail(*YES))
    assert (setting(user, "branch.trunk.remote"), setting(user, "branch.main.remote")) == (URL, "")


def test_a_password_that_git_sends_to_no_remote_is_bound_to_none(user):
    ok(user.free(f"""
        git remote add origin https://kept.test/r; git config credential.password {PASSWORD}
        git config http.proxy tester:{PASSWORD}@proxy.test:3128
    """))
    assert_hidden(ok(user.jailed(LOOK)))
    listed = ok(user.agentjail("explain"))
    assert "proxyPassword" in listed and "kept.test" not in listed


def test_passwords_that_git_stores_in_the_repository_are_hidden(user):
    user.write(user.project / ".git/credentials", f"{URL}\n")
    assert_hidden(user.jailed("cat .git/credentials").stdout)
    assert URL in ok(user.jailed("cat .git/credentials", "--read", ".git/credentials"))


@network
def test_a_password_that_you_replace_during_the_run_works_and_stays_outside(user, serve):
    serve()
    ok(user.free(f"git remote add origin {URL.replace(PASSWORD, 'expired')}"))
    jail, inside = start_shell(user, *GIT)
    assert "Authentication failed" in inside("git fetch -q")

    ok(user.free(f"git remote set-url origin {URL}; git config github.token {TOKEN}"))
    wait_for(lambda: inside("test -L .git/config && git config github.token").startswith("ghp_"))
    assert inside("git fetch -q") == ""
    assert_hidden(inside(LOOK))
    assert jail.communicate() == ("", "") and setting(user, "remote.origin.url") == URL


def test_after_a_kill_a_rename_lands_with_the_password(user):
    ok(user.free(f"git remote add origin {URL}"))
    fake = placeholder(user)
    jail, inside = start_shell(user)
    lock = user.write(user.project / ".git/config.lock")
    assert inside("git remote rename origin old; git config alias.hi '!echo hi'") == ""
    await_file_watch(jail)
    # The janitor goes first, so that the next run has to finish this one.
    for pid in sorted(pids_named("agentjail"), key=lambda pid: pid == jail.pid):
        os.kill(pid, signal.SIGKILL)
    jail.communicate()
    lock.unlink()

    assert_hidden(ok(user.jailed(LOOK)))
    ok(user.agentjail(*YES))
    assert setting(user, "remote.old.url") == URL and ok(user.free("git hi")) == "hi\n"
    assert fake not in config(user)


@network
def test_a_review_has_placeholders_and_apply_keeps_the_password(user, serve):
    serve()
    ok(user.free(f"git remote add origin {URL}"))
    fake, before = placeholder(user), config(user)
    assert_hidden(ok(user.jailed(LOOK, "--review")))
    assert "review" not in ok(user.agentjail("ps"))

    assert_pushes(user, "--review")
    ok(user.jailed("git remote rename origin old; git config alias.hi '!echo hi'", "--review"))
    assert_hidden(ok(user.jailed(f"git fetch -q old || exit; {LOOK}", "--review", *GIT)))
    assert config(user) == before
    ok(user.agentjail("apply"))
    assert setting(user, "remote.old.url") == URL and setting(user, "alias.hi") == ""
    ok(user.agentjail(*YES))
    assert setting(user, "remote.old.url") == URL and ok(user.free("git hi")) == "hi\n"
    assert fake not in config(user)


def test_a_repository_that_is_moved_in_a_review_loses_no_password(user):
    ok(user.free(f"git init -q old; git -C old remote add origin {URL}"))
    ok(user.jailed("mv old new", "--review", "-p", "agent"))
    assert "has a password" in ok(user.agentjail("apply"))
    assert URL in (user.project / "old/.git/config").read_text()
    assert "tester" not in (user.project / "new/.git/config").read_text()


def test_a_password_that_you_replace_during_a_review_outlasts_a_forced_apply(user):
    ok(user.free(f"git remote add origin {URL}"))
    ok(user.jailed("git config user.name Ada", "--review"))
    url = URL.replace(PASSWORD, TOKEN)
    ok(user.free(f"git remote set-url origin {url}"))
    ok(user.agentjail("apply", "--force"))
    ok(user.agentjail(*YES))
    assert (setting(user, "remote.origin.url"), setting(user, "user.name")) == (url, "Ada")


def test_a_review_on_the_hosts_network_keeps_the_password(user):
    ok(user.free(f"git remote add origin {URL}"))
    ok(user.jailed("git remote rename origin old", "--review", "--set", "jail.network=host"))
    assert "Left out" not in ok(user.agentjail("apply"))
    assert setting(user, "remote.old.url") == URL


def test_your_change_during_a_review_is_no_conflict(user):
    ok(user.free(f"git remote add origin {URL}"))
    jail, inside = start_shell(user, "--review")
    ok(user.free(f"git config github.token {TOKEN}"))
    assert_hidden(inside(f"touch made; {LOOK}"))
    jail.communicate()
    ok(user.agentjail("apply"))
    assert setting(user, "github.token") == TOKEN and (user.project / "made").exists()


@pytest.mark.parametrize("flags", [(), ("--review",)], ids=["direct", "review"])
def test_submodules_and_worktrees_have_placeholders(user, flags):
    linked = user.home / "src/linked"
    ok(user.free(f"""
        set -e; git clone -q . {user.outside}/lib
        git -c protocol.file.allow=always submodule -q add {user.outside}/lib
        git -C lib remote set-url origin {URL}; git config submodule.lib.url {URL}
        git config extensions.worktreeConfig true; git config --worktree github.token {TOKEN}
        git worktree add -q {linked}; git -C {linked} config --worktree github.token {TOKEN}
    """))
    script = "grep -RIhs 'git/app\\|token' $(git rev-parse --git-common-dir) --exclude='*.sample'"
    for place in (user.project, linked):
        seen = user.jailed(script, *flags, cwd=place).stdout
        assert_hidden(seen)
        assert (seen.count("git/app"), seen.count("token")) == (2, 2)
    assert ok(user.free(script)).count(TOKEN) == 2


@pytest.mark.parametrize("flags", [(), ("--read", ".")], ids=["writable", "read-only"])
def test_included_files_and_backups_keep_their_secrets(user, flags):
    user.write(user.project / ".git/private", f"[github]\ntoken = {TOKEN}\n[user]\nname = Ada\n")
    user.write(user.home / "private", f"[gitlab]\ntoken = {TOKEN}\n")
    user.write(user.project / ".lfsconfig", f"[lfs]\nurl = {URL}\n")
    ok(user.free(f"""
        git remote add origin {URL}; git config lfs.url {URL}; git config branch.main.remote {URL}
        git config include.path private; git config --global include.path ~/private
        cp .git/config .git/config.bak; cp .git/config .git/config~
    """))
    script = "grep -Rhs '' .git/config* .git/private .lfsconfig ~/private; git config user.name"

    seen = ok(user.jailed(script, *GIT, *flags))
    assert_hidden(seen)
    assert seen.endswith("\nAda\n") and ok(user.free(script)).count(TOKEN) == 2
    user.jailed("echo '[core]' >>.git/private", *GIT, *flags)
    assert "core" not in (user.project / ".git/private").read_text()


def test_a_rule_of_your_own_shows_the_real_file(user):
    ok(user.free(f"git remote add origin {URL}"))
    assert ok(user.jailed("git remote get-url origin", "--read", ".git/config")) == f"{URL}\n"


def test_without_namespaces_a_warning_names_the_config(user):
    flags = ("--set", "jail.namespaces=off", "-p", "git")
    assert ".git/config" not in user.jailed("true", *flags).stderr
    ok(user.free(f"git remote add origin {URL}; git config --global github.token {TOKEN}"))
    result = user.jailed("git config -l", *flags)
    assert URL in ok(result) and TOKEN not in result.stdout
    assert ".git/config" in result.stderr and "without namespaces" in result.stderr
    assert_hidden(result.stderr)


def test_on_the_hosts_network_the_jail_has_the_real_password_and_you_are_told(user):
    ok(user.free(f"git remote add origin {URL}"))
    result = user.jailed("git remote rename origin old; git remote -v",
                         "--set", "jail.network=host")
    assert URL in ok(result) and "can read the secret in" in result.stderr
    assert setting(user, "remote.old.url") == URL


@pytest.mark.parametrize("damage, repair", [
    ("mv .git/HEAD .git/kept", "mv .git/kept .git/HEAD"),
    ("chmod 0 .git/worktrees", "chmod 700 .git/worktrees"),
    ("mv .git/worktrees/linked/HEAD kept", "true"),
])
def test_damage_by_one_jail_shows_the_next_no_secret(user, damage, repair):
    ok(user.free(f"""
        git remote add origin {URL}; git config extensions.worktreeConfig true
        git worktree add -q ../linked; git -C ../linked config --worktree github.token {TOKEN}
    """))
    ok(user.jailed(damage))
    script = f"{repair}; cat .git/config .git/worktrees/linked/config.worktree; true"
    assert_hidden(ok(user.jailed(script)))
    assert TOKEN in ok(user.free(script))


@pytest.mark.parametrize("name", ["claude/fix-auth-token-011CUh3xQ9vKp2LmZ8RtYw4N",
                                  "dependabot/npm_and_yarn/npm_and_yarn-3f9ee708be",
                                  "fix_auth_v1beta1_e2e_x9k2q"])
def test_a_branch_with_a_name_like_a_secret_keeps_its_upstream(user, name):
    ok(user.free(f"git remote add origin {URL}"))
    result = user.jailed(f"git config branch.{name}.merge refs/heads/{name}")
    assert result.stderr == "" and setting(user, f"branch.{name}.merge") == f"refs/heads/{name}"
    assert ok(user.jailed(f"git config branch.{name}.merge")) == f"refs/heads/{name}\n"


def test_a_config_that_is_named_as_the_ignore_file_is_not_copied_in(user):
    user.write(user.project / "hidden")
    ok(user.free(f"git remote add origin {URL}; git config core.excludesFile .git/config"))
    assert_hidden(ok(user.jailed("cat /.agentjail-masks/*", "--hide", "hidden")))


def test_nested_and_granted_repositories_have_placeholders(user):
    for place in ("vendor/lib", "../sibling"):
        ok(user.free(f"git init -q {place}; git -C {place} remote add origin {URL}"))
    ok(user.free(f"git init -q --bare ../bare; git -C ../bare remote add origin {URL}"))
    result = user.jailed("""
        git -C vendor/lib remote rename origin old; git -C vendor/lib remote -v
        git -C ../sibling remote -v; cat ../bare/config
    """, "-p", "agent", "--read", "../sibling", "--read", "../bare")
    assert_hidden(ok(result) + result.stderr)
    assert result.stdout.count("@github.com/git/app") == 5 and "quarantine" not in result.stderr
    assert ok(user.free("git -C vendor/lib remote get-url old")) == f"{URL}\n"


def test_a_jails_link_or_include_hides_no_other_file_from_the_next(user):
    rules = user.write(user.outside / "rules.json", '{"deny": ["Read(token)"]}\n')
    ok(user.jailed(f"ln -s {rules} .git/config.old; git config -f .git/config.bak include.path "
                   f"{rules}; echo '[include] path = config.bak' >>.git/config.bak"))
    result = user.jailed(f"cat {rules}", "--read", user.outside)
    assert (ok(result), result.stderr) == (rules.read_text(), "")


@network
@pytest.mark.parametrize("option", ["--read", "--write"])
def test_a_granted_repositorys_placeholder_works_until_the_revoke(user, serve, option):
    serve()
    ok(user.free(f"git init -q ../lib; git -C ../lib remote add origin {URL}"))
    jail = LiveJail(user, *GIT, "--set", "jail.expect-grants=on")
    ok(jail.grant(option, "../lib"))
    assert "HEAD" in jail.run("url=$(git -C ../lib remote get-url origin); git ls-remote $url")[1]
    ok(jail.revoke(option, "../lib"))
    assert jail.run("GIT_TERMINAL_PROMPT=0 git ls-remote $url")[0] != 0
