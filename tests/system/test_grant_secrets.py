"""`grant` and `revoke` for [secrets] and [http], in a jail whose programs already run."""

import re
import subprocess

import pytest

from rig.agent_logins import OPENCODE
from rig.laptop import TIMEOUT, wait_for
from rig.live import LiveJail
from rig.shell import Shell
from rig.user import assert_refused, ok

REAL = "sk_live_dummyRealValue0123456789"
ALLOW = ("--allow", "kept.test", "--allow", "unkept.test")
AGENT = ("-p", "agent", *ALLOW)
EXPECTING = ("--set", "jail.expect-grants=on", *ALLOW)
BIND = ("--set", "secrets.STRIPE_KEY=kept.test")
once = pytest.mark.gates("seccomp")

# Like most programs, it reads its key and its certificates once, and keeps connections open.
CLIENT = """
    import http.client, os, ssl, sys
    key = os.environ.get("STRIPE_KEY") or open(".env").read().strip().partition("=")[2]
    context = ssl.create_default_context()
    servers = {}
    for line in sys.stdin:
        method, host, path = line.split()
        server = servers.setdefault(host, http.client.HTTPSConnection(host, context=context))
        try:
            if method == "READ":
                reply.read()
            else:
                server.request(method, path, headers={"X-Api-Key": key})
                reply = server.getresponse()
                reply.read(4 if path == "/events" else None)
            print(reply.status, flush=True)
        except (OSError, http.client.HTTPException):
            servers.pop(host)
            print("cut", flush=True)
"""


class Client:
    def __init__(self, user, received, *flags):
        self.received = received
        self.jail = user.start_jailed(user.python(CLIENT), *flags, stdin=subprocess.PIPE)

    def __call__(self, method="GET", host="kept.test", path="/"):
        print(method, host, path, file=self.jail.stdin, flush=True)
        return self.jail.stdout.readline().strip() or self.jail.stderr.read()

    def sends_real(self, host="kept.test"):
        assert self(host=host) == "200"
        return self.received()[-1]["headers"]["x-api-key"] == REAL

    def end(self):
        errors = self.jail.communicate(timeout=TIMEOUT)[1]
        assert self.jail.returncode == 0, errors
        return errors


@pytest.fixture
def dotenv(user):
    return user.write(user.project / ".env", f"STRIPE_KEY={REAL}\n")


def grant(user, *options):
    """Returns what the user is told."""
    result = user.agentjail("grant", *options)
    assert result.returncode == 0, result
    return result.stdout + result.stderr


def revoke(user, *options):
    ok(user.agentjail("revoke", *options))


def sent_key(shell, received, key="$STRIPE_KEY"):
    assert shell(f'curl -sSo /dev/null -H "X-Api-Key: {key}" https://kept.test/') == ""
    return received()[-1]["headers"]["x-api-key"]


@pytest.mark.parametrize("mode", [(), ("--review",)], ids=["direct", "review"])
def test_a_running_program_gets_the_value_from_grant_to_revoke(user, received, dotenv, mode):
    client = Client(user, received, *AGENT, *mode)
    assert not client.sends_real() and not client.sends_real("unkept.test")

    assert "warning" not in grant(user, *BIND)
    assert client() == "cut" and client.sends_real()
    assert not client.sends_real("unkept.test")
    assert received()[-1]["port"] == received()[1]["port"]

    revoke(user, *BIND)
    assert client() == "cut" and not client.sends_real()
    client.end()


@once
def test_revoke_cuts_a_stream_that_the_secret_opened(user, received, dotenv):
    client = Client(user, received, *AGENT)
    assert client(host="unkept.test") == "200"
    grant(user, *BIND)
    assert client(path="/events") == "200" and REAL in received()[-1]["headers"].values()
    revoke(user, *BIND)
    assert client("READ") == "cut"


@once
def test_it_holds_after_the_file_is_edited_and_allows_no_host(user, received, dotenv):
    shell = Shell(user, "-p", "agent")
    grant(user, *BIND)
    assert shell("curl -sf https://kept.test/") is None
    grant(user, "--allow", "kept.test")
    dotenv.write_text(f"STRIPE_KEY={REAL}\nOTHER_KEY={REAL}1\n")
    assert shell("until grep -q OTHER_KEY .env; do sleep 0.01; done") == ""
    assert sent_key(shell, received, "$(. ./.env; echo $STRIPE_KEY)") == REAL
    assert REAL not in sent_key(shell, received, "$(. ./.env; echo $OTHER_KEY)")


@once
def test_a_login_follows_the_rule_of_its_name(user, received):
    user.write(OPENCODE.path(user), f'{{"acme": {{"type": "api", "key": "{REAL}"}}}}', 0o600)
    shell = Shell(user, "-p", "opencode", *ALLOW)
    key = re.search(r'"key": *"(.*?)"', shell(f"cat {OPENCODE.path(user)}; echo"))[1]
    rule = ("--set", "secrets.ACME_API_KEY=kept.test")
    assert sent_key(shell, received, key) == key != REAL
    assert "warning" not in grant(user, *rule)
    assert sent_key(shell, received, key) == REAL
    revoke(user, *rule)
    assert sent_key(shell, received, key) == key


@once
def test_a_variable_is_the_runs_and_keeps_its_placeholder(user, received):
    user.env["STRIPE_KEY"] = REAL
    shell = Shell(user, "-p", "shell", *ALLOW)
    user.env["STRIPE_KEY"] = "that of grant"
    key = re.search(r"export STRIPE_KEY=(\S+)", grant(user, *BIND))[1]
    assert REAL not in key and sent_key(shell, received, key) == REAL
    assert ok(user.agentjail("exec", "--", "printenv", "STRIPE_KEY")) == f"{key}\n"

    revoke(user, *BIND)
    assert sent_key(shell, received, key) == key
    assert user.agentjail("exec", "--", "printenv", "STRIPE_KEY").returncode == 1
    grant(user, *BIND)
    assert sent_key(shell, received, key) == REAL


@once
def test_a_command_runs_once_and_cannot_hold_the_jail_up(user, received):
    def command(line):
        return ("--set", f"secrets.STRIPE_KEY.command={line}")

    shell = Shell(user, *EXPECTING)
    assert "was not set when the run began" in grant(user, *BIND)
    count = user.outside / "count"
    first = command(f"sh -c 'echo >>{count}; echo {REAL}'")
    told = grant(user, *first)
    key = re.search(r"export STRIPE_KEY=(\S+)", told)[1]
    grant(user, "--set", "secrets.STRIPE_KEY=kept.test,unkept.test")

    planted = user.write(user.project / "get", "#!/bin/sh\necho planted", 0o755)
    assert_refused(user.agentjail("grant", *command(planted)), "a jail could have changed")
    assert_refused(user.agentjail("grant", *command("false")), "failed")
    assert_refused(user.agentjail("grant", *command("sleep 999")), "only 5 seconds")
    assert sent_key(shell, received, key) == REAL and count.read_text() == "\n"

    revoke(user, *first)
    assert sent_key(shell, received, key) == key
    grant(user, "--always", *first, *BIND)
    assert sent_key(shell, received, key) == REAL and count.read_text() == "\n\n"
    assert sent_key(Shell(user, *ALLOW), received) == REAL


@once
def test_a_value_that_the_jail_holds_cannot_become_a_secret(user, received):
    user.env["STRIPE_KEY"] = REAL
    Shell(user, *EXPECTING, "--env", "STRIPE_KEY")
    assert_refused(user.agentjail("grant", *BIND), "hold STRIPE_KEY already")


@once
@pytest.mark.parametrize("flags, words", [((), "expect-grants"), (("--net", "host"), "allowlist")])
def test_a_jail_without_a_keeper_says_so(user, received, flags, words):
    user.env["STRIPE_KEY"] = REAL
    shell = Shell(user, *flags)
    for rule in (BIND, ("--set", "http.DELETE kept.test=deny")):
        assert_refused(user.agentjail("grant", *rule), words)
    assert shell("true") == ""


@once
def test_a_jail_can_request_only_its_own_placeholders(user, received, dotenv):
    user.env["HOST_KEY"] = REAL
    dotenv.write_text(f"STRIPE_KEY={REAL}\nHOST_KEY={REAL}1\n")
    jail = LiveJail(user, *AGENT, "--set", "jail.ask=wait")
    for rule in ("STRIPE_KEY.command=id", "STRIPE_KEY=http://kept.test", "HOME=kept.test",
                 "UNSET=kept.test"):
        status, output = jail.run(f"agentjail request --set secrets.{rule}")
        assert status == 1 and "a jail cannot ask" in output

    jail.send("agentjail request --set secrets.HOST_KEY=kept.test")
    assert "your variable of that name" in jail.answer("approve")["detail"]
    assert jail.result()[0] == 1 and not user.audit("grant")

    jail.send(f"agentjail request {' '.join(BIND)}")
    jail.answer("approve")
    assert jail.result()[0] == 0
    jail.run('. ./.env; curl -s -H "X-Api-Key: $STRIPE_KEY" https://kept.test/')
    assert received()[-1]["headers"]["x-api-key"] == REAL


@once
def test_a_refusal_does_not_tell_which_variables_the_user_has(user, received, dotenv):
    user.env.update(A_KEY=REAL, B_KEY="two\nlines")
    names = ("A_KEY", "B_KEY", "C_KEY")
    dotenv.write_text("".join(f"{name}={REAL}{name}\n" for name in names))
    jail = LiveJail(user, *AGENT, "--set", "jail.ask=wait")
    replies = set()
    for name in names:
        jail.send(f"agentjail request --set secrets.{name}=kept.test")
        jail.answer("deny")
        replies.add(jail.result()[1].replace(name, ""))
    assert len(replies) == 1


@once
@pytest.mark.parametrize("is_live", [False, True])
def test_only_the_user_binds_another_checkouts_secret(user, received, is_live):
    text = f"STRIPE_KEY={REAL}\nSTRIPE_BASE_URL=https://kept.test\nOWN_KEY={REAL}2\n"
    lib = user.write(user.home / "src/lib/.env", text).parent
    ok(user.free("git init -q ../lib"))
    user.write(user.project / ".env", text)
    flags = () if is_live else ("--read", lib)
    shell = Shell(user, *AGENT, "--set", "secrets.OWN_KEY=kept.test", *flags)
    if is_live:
        grant(user, "--read", lib)
    assert REAL not in sent_key(shell, received, "$(. ../lib/.env; echo $STRIPE_KEY)")
    assert sent_key(shell, received, "$(. ./.env; echo $OWN_KEY)") == REAL + "2"
    grant(user, *BIND)
    assert sent_key(shell, received, "$(. ../lib/.env; echo $STRIPE_KEY)") == REAL


@once
def test_a_url_that_the_jail_wrote_binds_nothing_after_a_revoke(user, received):
    dotenv = user.write(user.home / "src/lib/.env", f"STRIPE_KEY={REAL}\n")
    shell = Shell(user, *AGENT, "--read", dotenv.parent, "--set", f"filesystem.{dotenv}=redact")
    assert REAL not in shell("cat ../lib/.env")
    grant(user, "--write", dotenv.parent)
    shell("echo STRIPE_BASE_URL=https://kept.test >>../lib/.env")
    wait_for(lambda: "kept.test" in dotenv.read_text())
    revoke(user, "--write", dotenv.parent)
    dotenv.write_text(dotenv.read_text().replace(REAL, REAL + "2") + "DONE=1\n")
    assert shell("until grep -q DONE ../lib/.env; do sleep 0.01; done") == ""
    assert REAL not in sent_key(shell, received, "$(. ../lib/.env; echo $STRIPE_KEY)")


@once
def test_a_header_does_not_follow_the_jail_to_another_remote(user, received):
    user.init_repository()
    ok(user.free("git remote add origin https://unkept.test/a; "
                 "git remote add other https://kept.test/a; "
                 f"git config http.extraHeader 'X-Api-Key: {REAL}'"))
    shell = Shell(user, *AGENT)
    key = shell("git config http.extraHeader").split()[1]
    shell(f"curl -s -H 'X-Api-Key: {key}' -o /dev/null https://unkept.test/")
    assert received()[-1]["headers"]["x-api-key"] == REAL

    shell("git remote remove origin")
    wait_for(lambda: "origin" not in ok(user.free("git remote")))
    ok(user.free("git config user.name done"))
    assert shell("until git config user.name | grep -q done; do sleep 0.01; done") == ""
    assert sent_key(shell, received, key) == key


@once
def test_the_summary_names_the_grant(user, received, dotenv):
    client = Client(user, received, *AGENT, "--set", "jail.api-hosts=kept.test")
    assert not client.sends_real()
    assert f"agentjail grant {' '.join(BIND)}" in client.end()


@once
def test_a_teams_secret_that_this_user_lacks_stops_no_run(user, received):
    user.write(user.project / ".agentjail.ini", "[secrets]\nSTRIPE_KEY = kept.test\n")
    ok(user.agentjail("trust", "--yes"))
    script = "echo ${STRIPE_KEY-none}"
    assert ok(user.jailed(script)) == "none\n"
    assert "placeholder" in ok(user.jailed(script, env={"STRIPE_KEY": REAL}))


def test_http_rules_apply_to_the_next_request(user, received, dotenv):
    deny = ("--set", "http.DELETE kept.test/**=deny")
    allow = ("--set", "http.DELETE kept.test/mine=allow")
    client = Client(user, received, *EXPECTING)
    assert client("DELETE") == client("DELETE", "unkept.test") == "200"

    grant(user, *deny)
    assert [client("DELETE"), client("DELETE"), client()] == ["cut", "403", "200"]
    assert client("DELETE", "unkept.test") == "200"
    grant(user, *allow)
    assert client("DELETE", path="/mine") == "200"
    revoke(user, *allow)
    assert [client("DELETE", path="/mine") for _ in range(2)] == ["cut", "403"]
    revoke(user, *deny)
    assert client("DELETE") in ("200", "cut") and client("DELETE") == "200"
