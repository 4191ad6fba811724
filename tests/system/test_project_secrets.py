"""The project's .env files and keys: which are covered, also when the user saves one."""

import signal

import pytest

from rig.laptop import wait_for
from rig.shell import Shell
from rig.user import ok
from rig.waiting import await_clock_tick, await_file_watch, await_idle

AGENT = ("-p", "agent")
CANARY = "canary4f9Qz7Lm2Xw8Rt5Yb1"
ENV = f"PORT=3000\nAPI_KEY={CANARY}\n"
KEY = f"-----BEGIN PRIVATE KEY-----\n{CANARY}\n-----END PRIVATE KEY-----\n"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
FIND = f"grep -rl {CANARY} . | sort"


@pytest.fixture(autouse=True)
def repository(user):
    user.init_repository()


def start(user, *flags):
    shell = Shell(user, *AGENT, *flags)
    await_file_watch(shell.jail)
    return shell


def await_write_count(user):
    """Has agentjail count the idle jail's writes, as it does for each file named like a secret.

    Its last count may have met a zombie, after which any new file could be the jail's.
    """
    certificate = user.write(user.outside / "ca.pem", CERTIFICATE).rename(user.project / "ca.pem")
    await_idle()
    certificate.unlink()
    await_clock_tick()


def logged(user, reason):
    return sum(line["reason"] == reason for line in user.audit("protect"))


def test_secrets_are_covered_at_any_depth_and_stay_out_of_git(user):
    files = {
        **dict.fromkeys((".env.production", "apps/web/.env", ".env.bak", ".env~", "deploy/prod.env",
                         "prod.env~", "prod.env.bak", ".prod.env.swp", "#prod.env#", "a.tfvars.bak",
                         ".flaskenv", ".dev.vars.staging",
                         "#.env#", "a b/\N{SNOWMAN}/.env.local"), ENV),
        ".npmrc": f"//registry.test/:_authToken={CANARY}\n",
        "infra/terraform.tfvars": f'region = "eu-west-1"\ndb_password = "{CANARY}"\n',
        **dict.fromkeys(("certs/server.pem", "tls.key", "deploy/id_ed25519"), KEY),
        ".env.swp": f"b0VIM\0{ENV}",
    }
    for name, text in files.items():
        user.write(user.project / name, text)
    assert len(ok(user.free(FIND)).splitlines()) == len(files)

    result = user.jailed(f"""
        {FIND}; grep -h -e PORT -e region apps/web/.env infra/terraform.tfvars
        touch new; git add -A; git commit -qm all; touch newer; git stash -qu
    """, *AGENT)
    assert ok(result) == 'PORT=3000\nregion = "eu-west-1"\n'
    assert "placeholders in .dev.vars.staging, " in result.stderr
    assert "tls.key was hidden" in result.stderr
    assert ok(user.free("git ls-files; git ls-tree -r --name-only stash^3")) == "new\nnewer\n"
    assert all((user.project / name).read_text() == text for name, text in files.items())


def test_what_is_tracked_public_or_a_dependencys_is_no_mount_point(user):
    for name, text in {
        ".env.example": ENV, "tests/.env.test": ENV, "tests/fixture.key": KEY, "lib/.npmrc": ENV,
    }.items():
        user.write(user.project / name, text)
    ok(user.free("git add .env.example tests; git init -q lib; git -C lib add .npmrc"))
    for name, text in {
        "web/.env.sample": ENV, "vendor/cacert.pem": CERTIFICATE, "node_modules/a/test.key": KEY,
        ".env/lib/site-packages/certifi/cacert.pem": CERTIFICATE,
    }.items():
        user.write(user.project / name, text)

    result = user.jailed("grep $PWD/ /proc/self/mountinfo | grep -v /.git; rm -r .env* *", *AGENT)
    assert ok(result) == "" and "hidden" not in result.stderr


def test_a_builds_copy_of_a_tracked_key_is_hidden_only_if_that_key_is(user):
    user.write(user.project / "src/test.key", KEY)
    ok(user.free("git add src; cp -r src target"))
    assert ok(user.jailed("cat target/test.key; rm -r target; cp -r src target", *AGENT)) == KEY
    assert ok(user.jailed(FIND, *AGENT, "--hide", "src")) == ""


@pytest.mark.parametrize("link", ["ln -s ../shared/app.env web/.env", "ln shared/app.env web/notes",
                                  "mv shared/{app.env,values}; ln -s ../shared/values web/.env"])
def test_a_link_gives_no_way_around_a_mask(user, link):
    user.write(user.project / "shared/app.env", ENV)
    ok(user.free(f"mkdir web; {link}"))
    user.assert_walled(f"grep -R {CANARY} web shared", *AGENT)


def test_a_link_that_a_jail_made_grants_nothing_and_opens_no_way_into_git(user):
    user.write(user.home / "other/.env", ENV)
    ok(user.jailed("ln -s ~/other/.env .env; ln -s .git/config a.env; ln -s /usr/bin/git a.key"))
    ok(user.jailed("! cat .env && git config core.pager evil", *AGENT))
    assert "evil" not in (user.project / ".git/config").read_text()


@pytest.mark.parametrize("trick", ["chmod 300 apps", "chmod 600 apps", "touch apps/CACHEDIR.TAG",
                                   "git init -q apps; cd apps; unset ${!GIT_*}; git add -f web"])
def test_a_jail_cannot_keep_the_next_run_from_finding_a_file(user, trick):
    user.write(user.project / "apps/web/.env", ENV)
    ok(user.jailed(trick, *AGENT))
    user.assert_walled(f"chmod 700 apps; grep {CANARY} apps/web/.env", *AGENT)


def test_a_key_is_covered_in_a_file_that_a_jail_had_added_to_git(user):
    # If the jail wrote this key, the guard could cover it before git had added it.
    user.write(user.project / ".env.test", f"KEY=sk-{'a1' * 16}\n")
    ok(user.free("git add .env.test"))
    ok(user.jailed("touch .env; git add .; git commit -qm env", *AGENT))
    user.write(user.project / ".env", f"OPENAI_API_KEY=sk-proj-{CANARY}\n")
    user.assert_walled(f"grep {CANARY} .env", *AGENT)
    ok(user.jailed("git rm -q .env.test; git commit -qam less", *AGENT))
    assert ok(user.free("git ls-files; git show HEAD:.env")) == ".env\n"


def test_a_dotfile_that_links_into_the_project_keeps_its_own_rule(user):
    npmrc = user.write(user.project / ".npmrc", f"//registry.test/:_authToken={CANARY}\n")
    user.link(user.home / ".npmrc", npmrc)
    assert ok(user.jailed("cat .npmrc; ! echo a=1 >>.npmrc", *AGENT)).startswith("# hidden")


def test_the_users_own_rules_win(user):
    for name in ("a/.env", "b/.env", "c/.env"):
        user.write(user.project / name, ENV)
    assert ok(user.jailed(f"{FIND}; ls -A b | grep env; cat c/.env", *AGENT, "--read", "a/.env",
                          "--hide", "b", "--hide", "c/.env")).startswith("./a/.env\n# hidden")
    assert len(ok(user.jailed(FIND, *AGENT, "--set", "jail.secrets-skip=*")).split()) == 3


def test_a_file_that_cannot_be_read_is_hidden_whole(user):
    user.write(user.project / ".env", f'API_KEY="{CANARY}\n')
    result = user.jailed("cat .env; ! echo A=1 >>.env", *AGENT)
    assert ok(result).startswith("# hidden") and ".env is hidden" in result.stderr


def test_without_namespaces_the_start_names_what_stays_readable(user):
    user.write(user.project / "web/.env", ENV)
    result = user.jailed("cat web/.env", *AGENT, "--set", "jail.namespaces=off")
    assert ok(result) == ENV and "web/.env is not hidden without namespaces" in result.stderr


@pytest.mark.gates("seccomp")
def test_a_bound_secret_reaches_its_host_with_the_value_of_the_moment(user, received):
    user.write(user.project / "web/.env", ENV)
    shell = start(user, "--allow", "kept.test", "--set", "secrets.API_KEY=kept.test")
    send = '. web/.env; curl -sS -o /dev/null -H "X-Api-Key: $API_KEY" https://kept.test/'
    assert shell(send) == ""
    user.write(user.project / "web/.env", "PORT=4000\nAPI_KEY=second5h2Jk8Pw3Zr6Vn9Xc4\n")
    wait_for(lambda: shell("grep 4000 web/.env"))
    assert shell(send) == ""
    first, second = map(str, received())
    assert CANARY in first and "second5h2Jk8Pw3Zr6Vn9Xc4" in second


@pytest.mark.gates("seccomp", "bpf")  # The second has a cgroup, with which the jail is stopped.
@pytest.mark.parametrize("save", [
    "cat ../new >.env", "sed -i s/3000/4000/ .env", "cp ../new tmp; mv tmp .env",
    "mv .env .env~; cat ../new >.env; rm .env~",
], ids=["in place", "sed", "rename", "as vim does"])
def test_the_users_save_shows_with_placeholders_and_the_run_goes_on(user, save):
    path = user.write(user.project / ".env", ENV)
    user.write(user.project.parent / "new", ENV.replace("3000", "4000"))
    shell = start(user)
    before = shell("cat .env")
    ok(user.free(save))
    await_idle()
    wait_for(lambda: shell("cat .env") == before.replace("3000", "4000"))
    await_idle()  # agentjail writes the mask and then truncates it, which would undo an append.

    assert shell(FIND) == "" and shell("echo DEBUG=1 >>.env") == ""
    wait_for(lambda: path.read_text() == ENV.replace("3000", "4000") + "DEBUG=1\n")
    assert "did not reach" not in shell.jail.communicate()[1] and shell.jail.returncode == 0


@pytest.mark.parametrize("name, text", [(".env", ENV), ("new/deep/.env.local", ENV),
                                        ("server.key", KEY)], ids=["top", "deep", "key"])
def test_a_file_that_the_user_creates_is_covered_and_stays_out_of_git(user, name, text):
    shell = start(user)
    await_write_count(user)
    user.write(user.outside / "new", text)
    ok(user.free(f"install -D {user.outside}/new {name}"))
    wait_for(lambda: logged(user, "was redacted" if text == ENV else "was hidden"))

    assert shell(f"{FIND}; git add -A; git ls-files") == ""
    wait_for(lambda: text == KEY or shell(f"grep PORT {name}") == "PORT=3000\n")
    assert name in shell.jail.communicate()[1]
    assert name not in (user.project / ".git/info/exclude").read_text()


def test_the_directory_of_a_new_file_cannot_be_moved_out_of_the_next_runs_sight(user):
    user.write(user.outside / "apps/web/.env", ENV)
    shell = start(user)
    await_write_count(user)
    ok(user.free(f"cp -r {user.outside}/apps ."))
    wait_for(lambda: logged(user, "was redacted"))
    assert shell("! mv apps .venv && ! mv apps/web apps/.venv && mkdir a && mv a .venv") == ""
    assert shell("touch apps/web/a; ln apps/web/a b") == ""


def test_a_services_key_is_covered_although_the_jail_was_writing(user):
    user.write(user.project / ".env", f"OPENAI_API_KEY=sk-proj-first{CANARY}\n")
    user.write(user.project / ".env.example", "STRIPE_KEY=sk_test_Zx81Qw72Er63Ty54Ui45Op36\n")
    shell = start(user)
    assert shell("cat .env >.env.old; cat .env.example >.env.test; echo A=1 >.env.local") == ""
    await_idle()
    shell.jail.send_signal(signal.SIGSTOP)
    user.write(user.project / ".env.local", f"OPENAI_API_KEY=sk-proj-later{CANARY}\n")
    assert shell("seq 1000 >/dev/null") == ""
    shell.jail.send_signal(signal.SIGCONT)
    wait_for(lambda: logged(user, "was redacted"))
    assert shell(f"{FIND}; rm .env.old .env.test") == ""


def test_a_zombie_whose_writes_cannot_be_counted_leaves_no_new_file_open(user):
    shell = start(user)
    print("exec sh -c 'true & echo; exec sleep infinity'", file=shell.jail.stdin, flush=True)
    shell.jail.stdout.readline()
    await_idle()

    def save():
        user.write(user.project / ".env", ENV)
        return logged(user, "was redacted")

    wait_for(save)


def test_the_jails_own_files_work_as_usual_until_the_user_fills_one_in(user):
    shell = start(user)
    assert shell(f"printf {ENV!r} | tee .env >.env.test; echo key >dev.key") == ""
    await_idle()
    assert shell("sed -i s/3000/4000/ .env.test; mv .env.test .env.ci") == ""
    await_idle()
    assert shell(f"grep -l {CANARY} .env*") == ".env\n.env.ci\n"
    assert shell("cat dev.key; rm .env.ci dev.key") == "key\n"

    def fill_in():
        """The save counts as the user's once agentjail has seen that the jail writes no more."""
        user.write(user.project / ".env", "API_KEY=mine8d3Kq6Wn1Tz5Hv7Bp2\n")
        return logged(user, "was redacted")

    wait_for(fill_in)
    assert "mine8" not in shell("cat .env")


def test_a_checkout_outside_brings_a_tracked_file_that_gets_no_mask(user):
    user.write(user.project / ".env.test", ENV)
    ok(user.free("git switch -qc next; git add -A; git commit -qm env; git switch -q main"))
    shell = start(user)
    shell.jail.send_signal(signal.SIGSTOP)
    ok(user.free("git switch -q next"))
    shell.jail.send_signal(signal.SIGCONT)
    await_idle()
    assert shell("cat .env.test; git switch -q main") == ENV
