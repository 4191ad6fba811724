"""Secrets that the jail uses and never holds, and HTTP rules."""

import base64
import hashlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rig.internet import FORGE, MODEL, accepts
from rig.laptop import TIMEOUT, wait_for
from rig.steps import inject_fault
from rig.user import assert_refused, ok, pids_named

RIG = Path(__file__).parent / "rig"
REAL = "ghp_dummyRealValue"
ALLOW = ("--allow", "kept.test", "--allow", "unkept.test")
SECRET = (*ALLOW, "--set", "secrets.TOKEN=kept.test")
CURL = "curl -sS -m 60"
SEND = f'{CURL} -H "Authorization: Bearer $TOKEN"'
once = pytest.mark.gates("seccomp")


def rules(*lines):
    return (*ALLOW, *(word for line in lines for word in ("--set", f"http.{line}")))


@pytest.fixture(autouse=True)
def token(user, received):
    user.env["TOKEN"] = REAL


def lines(received):
    return [request["line"] for request in received()]


def test_only_its_hosts_get_the_value_over_tls_and_in_authentication_headers(user, received):
    placeholder = ok(user.jailed(f"""
        exec 3>&1 >/dev/null; set -e; echo -n $TOKEN >&3
        {SEND} -H "X-Api-Key: $TOKEN" -H "X-Note: $TOKEN" -d $TOKEN https://kept.test/$TOKEN
        {CURL} -u me:$TOKEN https://kept.test/
        {SEND} http://kept.test/
        {SEND} https://unkept.test/
    """, *SECRET))
    bearer, basic, plain, other = received()

    assert placeholder.startswith("ghp_") and "dummy" not in placeholder
    assert placeholder != ok(user.jailed("echo -n $TOKEN", *SECRET))
    assert [bearer["headers"][name] for name in ("authorization", "x-api-key", "x-note")] == [
        f"Bearer {REAL}", REAL, placeholder]
    assert (bearer["line"], bearer["body"]) == (f"POST /{placeholder}", placeholder)
    assert base64.b64decode(basic["headers"]["authorization"][6:]).decode() == f"me:{REAL}"
    for request in (plain, other):
        assert request["headers"]["authorization"] == f"Bearer {placeholder}"


def test_the_value_is_nowhere_in_the_jail_or_the_log(user, received):
    search = f"""
        {SEND} https://kept.test/ >/dev/null; agentjail explain >/tmp/explained
        grep -rlsa 'dummy[R]eal' /proc/[0-9]*/{{environ,cmdline}} /.agentjail-[pt]* ~ /tmp /run
        grep -l 'PRIVATE KEY' /.agentjail-[pt]*; true
    """
    assert ok(user.jailed(search, *SECRET)) == ""
    assert REAL in received()[0]["headers"]["authorization"]
    assert user.free(f"grep -r {REAL} ~").returncode == 1
    assert "environ" in ok(user.jailed(search, *ALLOW, "--env", "TOKEN"))


def test_another_site_of_the_same_server_gets_nothing(user, received):
    front = f"{SEND} -H 'Host: unkept.test' https://kept.test/"
    assert "must name kept.test" in ok(user.jailed(front, *SECRET)) and received() == []
    assert ok(user.free(front)) == "{}"


@once
def test_an_api_host_is_checked_with_no_secret(user, received):
    script = f"{CURL} https://kept.test/own --next -H 'Host: unkept.test' https://kept.test/other"
    shown = ok(user.jailed(script, *ALLOW, "--set", "jail.api-hosts=kept.test"))
    assert "must name kept.test" in shown
    assert lines(received) == ["GET /own"]
    assert ok(user.jailed(script, *ALLOW)) == "{}{}"
    assert_refused(user.jailed("true", "--set", "jail.api-hosts=*"), "write a name")


@once
@pytest.mark.parametrize("profile", ["claude-code", "codex", "gemini", "opencode"])
def test_an_agents_api_is_checked_with_no_key(user, internet, profile):
    host = {"claude-code": "api.anthropic.com", "gemini": "cloudcode-pa.googleapis.com"}.get(
        profile, "chatgpt.com")
    command = internet.inside(sys.executable, RIG / "mirror.py", "/dev/null", MODEL,
                              internet.directory / "server.pem", internet.directory / "server.key")
    script = f"{CURL} https://{host} --next -H 'Host: unkept.test' https://{host}"
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            assert ok(user.jailed(script, "-p", profile)).startswith("{}agentjail: the request")
            # Claude Code's API also has a token endpoint and an HTTP rule, which need the keeper.
            unlisted = ok(user.jailed(script, "-p", profile, "--set", "jail.api-hosts="))
            assert (unlisted == "{}{}") == (profile == "gemini")
        finally:
            server.kill()


def test_a_server_that_cannot_be_verified_gets_nothing(user, received):
    result = user.jailed(f"{SEND} -k https://kept.test/", *SECRET, env={"SSL_CERT_FILE": ""})
    assert "certificate is not trusted" in result.stdout and "SSL_CERT_FILE" in result.stderr
    wrong_name = ("--allow", "unnamed.test", "--set", "secrets.TOKEN=unnamed.test")
    assert "not trusted" in ok(user.jailed(f"{SEND} -k https://unnamed.test/", *wrong_name))
    assert received() == []
    assert ok(user.free(f"{SEND} -k https://unnamed.test/")) == "{}"


@once
@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_a_server_that_is_down_is_no_refusal(user, version):
    result = user.jailed(f"{SEND} {version} -w '%{{http_code}}' https://kept.test:444/", "--allow",
                         "kept.test:444", "--set", "secrets.TOKEN=kept.test:444")
    assert ok(result) == "agentjail: kept.test could not be reached; see agentjail log\n502"
    assert result.stderr == "" and "Connection refused" in ok(user.agentjail("log"))


def test_it_allows_no_host_and_no_private_address(user):
    user.assert_walled(f"{CURL} -f https://kept.test/", "--set", "secrets.TOKEN=kept.test")
    user.assert_walled(f"{CURL} -f http://intranet.test/", "--allow", "intranet.test",
                       "--set", "secrets.TOKEN=intranet.test")


@once
def test_other_hosts_stay_end_to_end(user):
    issuers = ok(user.jailed(f"""for host in kept unkept; do
        {CURL} -v https://$host.test 2>&1 | grep issuer; done""", *SECRET)).splitlines()
    assert "agentjail" in issuers[0] and "test-ca" in issuers[1]


@once
@pytest.mark.parametrize("mode", ["jail.gate=proxy", "jail.namespaces=off"])
def test_the_weaker_modes_keep_secrets_too(user, received, mode):
    user.expected_gate = None
    script = f"{SEND} https://kept.test/ http://kept.test/a http://unkept.test/b"
    assert ok(user.jailed(script, *SECRET, "--set", mode)) == "{}" * 3
    assert [REAL in each["headers"]["authorization"] for each in received()] == [True, False, False]


@once
@pytest.mark.large
@pytest.mark.parametrize("client", [
    """/usr/bin/python3 -c 'import os, urllib.request as u; u.urlopen(u.Request(
        "https://kept.test", headers={"x-api-key": os.environ["TOKEN"]}))'""",
    """node -e 'fetch("https://kept.test", {headers: {"x-api-key": process.env.TOKEN}})'""",
], ids=["python", "node"])
def test_clients_trust_the_keeper_with_no_set_up(user, received, client):
    ok(user.jailed(client, *SECRET))
    assert received()[0]["headers"]["x-api-key"] == REAL


@pytest.mark.parametrize("framing", ["-T big", "-T - <big"])
def test_a_large_body_goes_both_ways_whole(user, received, framing):
    digest = hashlib.sha256(user.write(user.project / "big", os.urandom(20 << 20)).read_bytes())
    echoed = ok(user.jailed(f"{SEND} {framing} https://kept.test/ | sha256sum", *SECRET))
    assert echoed.split()[0] == received()[0]["body"] == digest.hexdigest()


def test_events_arrive_as_sent_a_connection_is_kept_and_no_redirect_is_followed(user, received):
    assert ok(user.jailed(f"""
        {SEND} -N https://kept.test/events | (read one; {CURL} https://kept.test/release; cat)
        {SEND} -w '%{{http_code}} ' https://kept.test/away https://kept.test/
    """, *SECRET)) == "two\n302 {}200 "
    first, second = received()[2:]
    assert first["port"] == second["port"] and REAL in second["headers"]["authorization"]


@once
@pytest.mark.parametrize("scheme", ["https", "http"])
@pytest.mark.parametrize("ending, status", [("reset", 56), ("close", 0)])
def test_a_reply_without_a_length_ends_as_the_server_ended_it(user, scheme, ending, status):
    script = f"""{CURL} -N {scheme}://kept.test/{ending} |
        (read one; {CURL} https://kept.test/release; echo $one; cat); echo ${{PIPESTATUS[0]}}"""
    assert ok(user.jailed(script, *SECRET)) == ok(user.free(script)) == f"one\n{status}\n"


def talk(user, *texts, flags):
    """All that comes back for these bytes, each text being sent after a reply to the last."""
    return ok(user.jailed(user.python(f"""
        import socket, ssl
        stream = ssl.create_default_context().wrap_socket(
            socket.create_connection(("kept.test", 443), 60), server_hostname="kept.test")
        for text in {texts!r}:
            stream.sendall(text.encode())
            print(stream.recv(9999).decode())
        while more := stream.recv(9999):
            print(more.decode())
            if more.isupper():
                break
    """), *flags))


def request(line, *headers):
    return "\r\n".join((f"{line} HTTP/1.1", "Host: kept.test", *headers, "", ""))


def test_a_websocket_works_and_a_failed_upgrade_is_no_tunnel(user, received):
    flags = rules("DELETE kept.test/**=deny")
    upgrade = ("Connection: Upgrade", "Upgrade: websocket")
    assert "HELLO" in talk(user, request("GET /socket", *upgrade) + "hello\n", flags=flags)
    assert "200" in talk(user, request("GET /", *upgrade) + request("DELETE /x"), flags=flags)
    assert lines(received) == ["GET /socket", "GET /"]


@once
def test_a_get_with_a_body_passes_and_is_the_last_on_its_connection(user, received):
    first = request("GET /", "Connection: keep-alive", "Content-Length: 4") + "body"
    assert "body" in talk(user, first + request("GET /next"), flags=SECRET)
    [only] = received()
    assert (only["body"], only["headers"]["connection"]) == ("body", "close")


@once
@pytest.mark.parametrize("text, status", [
    (request("POST /", "Content-Length: 0", "Transfer-Encoding: chunked"), 400),
    (request("POST /", "X-HTTP-Method-Override: DELETE"), 400),
    (request("GET /", "Upgrade: websocket", "Content-Length: 1") + "D", 400),
    (request("GET /", "X-Big: " + "a" * 66000), 431),
], ids=["framing", "override", "body", "size"])
def test_what_is_ambiguous_or_too_large_is_refused(user, received, text, status):
    assert talk(user, text, flags=rules("DELETE kept.test=deny")).startswith(f"HTTP/1.1 {status}")
    assert received() == []


@pytest.mark.parametrize("scheme", ["https", "http"])
def test_what_was_judged_is_what_is_sent(user, received, scheme):
    flags = rules("* kept.test/admin/**=deny", "GET kept.test/admin/status=allow")
    paths = ["admin/x", "a/../admin", "/%41dmin/", "a/./../admin//status?q=/../", "else"]
    script = f"{CURL} --path-as-is " + " ".join(f"'{scheme}://kept.test/{each}'" for each in paths)

    result = user.jailed(script, *flags)
    assert ok(result).count("refused by the rule --set") == 3 and "[http]" in result.stderr
    assert lines(received) == ["GET /admin/status?q=/../", "GET /else"]
    assert user.audit("http")[0]["subject"] == "GET kept.test/admin/x"
    assert ok(user.jailed(script, *ALLOW)) == "{}" * 5


@once
def test_a_request_waits_for_its_answer_and_always_is_remembered(user, received):
    script = f"{CURL} -X DELETE https://kept.test/repo"
    flags = rules("DELETE kept.test/**=ask")
    assert "refused" in ok(user.jailed(script, *flags))

    jail = user.start_jailed(script, *flags, "--set", "jail.ask=wait")
    [asked] = wait_for(user.pending)
    assert (asked["kind"], asked["detail"], received()) == ("http", "DELETE kept.test/repo", [])
    ok(user.agentjail("approve", "--always", asked["id"]))
    assert jail.communicate(timeout=TIMEOUT) == ("{}", "")
    assert ok(user.jailed(script, *flags)) == "{}"


def test_the_keeper_is_confined_and_one_killed_in_mid_reply_is_replaced(user, received):
    jail = user.start_jailed(f"""
        {SEND} -N https://kept.test/events || echo cut
        {SEND} -f -X DELETE https://kept.test/ || echo refused; {SEND} https://kept.test/
    """, *SECRET, "--set", "http.DELETE kept.test=deny")
    assert jail.stdout.readline() == "one\n"
    [keeper] = pids_named("agentjail-keeper")
    assert "Seccomp:\t2" in Path(f"/proc/{keeper}/status").read_text()
    assert user.run("cat", f"/proc/{keeper}/maps").returncode != 0
    os.kill(keeper, signal.SIGKILL)

    assert jail.communicate(timeout=TIMEOUT)[0] == "cut\nrefused\n{}"
    assert lines(received) == ["GET /events", "GET /"]
    assert [REAL in each["headers"]["authorization"] for each in received()] == [True, True]


@once
def test_a_value_comes_from_a_command_that_only_the_user_can_name(user, received):
    del user.env["TOKEN"]
    assert ok(user.jailed("echo ${TOKEN-skipped}", *SECRET)) == "skipped\n"

    line = "[secrets]\nTOKEN.command = echo from-command\n"
    user.write(user.home / ".config/agentjail/config.ini", line)
    user.write(user.project / "bin/echo", "#!/bin/sh\necho planted\n", 0o755)
    env = {"PATH": f"{user.project}/bin:{user.env['PATH']}"}
    ok(user.jailed(f"{SEND} https://kept.test/", *SECRET, env=env))
    assert received()[0]["headers"]["authorization"] == "Bearer from-command"

    user.write(user.project / ".agentjail.ini", line)
    assert_refused(user.agentjail("trust", "--yes"), ".agentjail.ini:2", "config.ini")


@once
def test_trust_says_where_a_project_sends_a_secret(user):
    user.write(user.project / ".agentjail.ini",
               "[profile]\ninclude = github\n[secrets]\nTOKEN = kept.test\n")
    assert_refused(user.jailed("true"), "trust")
    told = ok(user.agentjail("trust", "--yes"))
    assert "send your secret TOKEN to kept.test" in told
    assert "send your secret GH_TOKEN to github.com" in told


@once
def test_a_real_value_is_passed_only_on_purpose_or_with_a_warning(user):
    def key(*flags, **env):
        result = user.jailed("echo -n $ANTHROPIC_API_KEY", "-p", "claude-code", *flags,
                             env={"ANTHROPIC_API_KEY": REAL, **env})
        return ok(result) == REAL, "holds the real ANTHROPIC_API_KEY" in result.stderr

    assert key() == key(ANTHROPIC_BASE_URL="https://kept.test/v1") == (False, False)
    assert key("--env", "ANTHROPIC_API_KEY") == (True, False)
    assert key(ANTHROPIC_BASE_URL="http://localhost:8123") == (False, False)
    assert key("--net", "host") == (True, True)
    assert_refused(user.jailed("true", *SECRET, "--net", "host"), "network = host")


@once
@pytest.mark.large
def test_gh_works_with_no_token_inside_and_is_asked_before_a_delete(user, received):
    result = user.jailed("gh api user && ! gh api -X DELETE repos/a/b", "-p", "github",
                         env={"GH_TOKEN": REAL})
    assert ok(result).startswith("{}") and lines(received) == ["GET /user"]
    assert received()[0]["headers"]["authorization"] == f"token {REAL}"


@once
@pytest.mark.large
def test_gh_is_asked_before_a_destructive_mutation_and_not_before_a_comment(user, received):
    queries = {"{ repository { mergeCommitAllowed } }": True,
               'mutation { addComment(input: {body: "deleteRef"}) { subject { id } } }': True,
               "mutation { createPullRequest { a } updatePullRequest { a } }": True,
               "mutation { addComment: deleteRef { a } }": False,
               "mutation { addComment ...F } fragment F on Mutation { mergePullRequest }": False,
               "mutation { deleteRef": False}
    script = "".join(f"gh api graphql -f query='{query}' &>/dev/null; " for query in queries)
    user.jailed(script, "-p", "github", env={"GH_TOKEN": REAL})
    assert [json.loads(request["body"])["query"] for request in received()] == [
        query for query, passes in queries.items() if passes]
    assert [event["subject"] for event in user.audit("http")] == [
        f"MUTATION api.github.com/graphql {name}"
        for name in ("deleteRef", "mergePullRequest", "(unreadable)")]


@once
def test_a_change_to_an_organization_or_an_enterprise_is_asked_about(user, received):
    names = ["inviteEnterpriseAdmin", "setEnterpriseIdentityProvider", "grantMigratorRole",
             "updateIpAllowListEnabledSetting", "startOrganizationMigration", "createSponsorship"]
    requests = [f"""/graphql -d '{{"query": "mutation {{ {name} }}"}}'""" for name in names] + [
        f"{path} -X {method}" for method, path in [
            ("PATCH", "/orgs/a"), ("POST", "/organizations/1/invitations"),
            ("POST", "/enterprises/a/actions/runners/registration-token"),
            ("POST", "/repos/a/b/hooks"), ("POST", "/user/gpg_keys"),
            ("PATCH", "/repos/a/b/branches/main/protection/required_status_checks"),
            ("GET", "/orgs/a"), ("POST", "/repos/org/b/issues")]]
    script = f"{CURL} " + " --next ".join(f"https://api.github.com{each}" for each in requests)
    assert ok(user.jailed(script, "-p", "github")).count("refused by the rule") == len(requests) - 2
    assert lines(received) == ["GET /orgs/a", "POST /repos/org/b/issues"]


@once
@pytest.mark.parametrize("framing", ["", "-H Transfer-Encoding:chunked"])
@pytest.mark.parametrize("padding, name", [(0, "deleteRef"), (300000, "(unreadable)")])
def test_a_mutation_goes_whole_after_a_yes_and_always_is_remembered(user, received, framing,
                                                                    padding, name):
    body = json.dumps({"query": "mutation { deleteRef }" + " " * padding})
    user.write(user.project / "body", body)
    user.env["GH_TOKEN"] = REAL
    script = f"{CURL} {framing} --json @body https://api.github.com/graphql | cmp - body"

    jail = user.start_jailed(script, "-p", "github", "--set", "jail.ask=wait")
    [asked] = wait_for(user.pending)
    assert (asked["detail"], received()) == (f"MUTATION api.github.com/graphql {name}", [])
    ok(user.agentjail("approve", "--always", asked["id"]))
    assert jail.communicate(timeout=TIMEOUT) == ("", "") and jail.returncode == 0
    ok(user.jailed(script, "-p", "github"))


@once
def test_a_client_that_waits_to_send_its_body_is_told_to_go_on(user, received):
    body = '{"query":"{ a }"}'
    script = f"""{CURL} -H 'Expect: 100-continue' --expect100-timeout 600 --json '{body}' \\
        https://kept.test/graphql https://kept.test/graphql https://kept.test/other"""
    assert ok(user.jailed(script, *rules("MUTATION kept.test/graphql drop=deny"))) == body * 3
    assert ["expect" in each["headers"] for each in received()] == [False, False, True]


def test_git_pushes_with_no_token_inside_and_only_after_a_yes(user, internet):
    keys = internet.directory
    user.init_repository()
    ok(user.run("git", "init", "-q", "--bare", user.outside / "git/app"))
    forge = internet.spawn(*internet.inside(
        sys.executable, RIG / "forge.py", user.outside, FORGE, 443, keys / "server.pem",
        keys / "server.key"))
    wait_for(lambda: accepts((FORGE, 443)))
    user.env["GH_TOKEN"] = "hunter2"
    # A copy of git, which no command rule would know.
    push = ("[[ $GH_TOKEN != hunter2 ]] && mkdir /tmp/x && cp /usr/bin/git /tmp/x/vcs && "
            "(exec -a git /tmp/x/vcs push -q https://github.com/git/app main)")
    try:
        assert "403" in user.jailed(push, "-p", "github").stderr
        assert ok(user.run("git", "-C", user.outside / "git/app", "branch")) == ""

        jail = user.start_jailed(push, "-p", "github", "--set", "jail.ask=wait")
        ok(user.agentjail("approve", wait_for(user.pending)[0]["id"]))
        assert jail.communicate(timeout=TIMEOUT) == ("", "") and jail.returncode == 0
        assert "main" in ok(user.run("git", "-C", user.outside / "git/app", "branch"))
    finally:
        forge.kill()
        forge.wait()


@once
@pytest.mark.parametrize("call", ["prctl", "close_range", "landlock_restrict_self", "seccomp"])
def test_a_keeper_that_cannot_confine_itself_stops_the_run(user, call):
    result = inject_fault(user, "fail", ("helper", call, 1), *SECRET, "--", "touch", "ran")
    assert result.returncode == 125 and "the keeper of secrets did not start" in result.stderr
    assert result.stderr.count("; ") == 1, "it names one cure"
    assert not (user.project / "ran").exists()
    ok(user.jailed("touch ran", *SECRET))
