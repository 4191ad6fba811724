"""HTTP/2 through the keeper. Node is the server, and most of the clients."""

import hashlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from rig.internet import MIRROR
from rig.laptop import TIMEOUT, wait_for
from rig.user import ok, pids_named

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp")]

REAL = "dummyRealValue"
SECRET = ("--allow", "kept.test", "--set", "secrets.TOKEN=kept.test")
CURL = "curl -sS -m 60"
PRELUDE = """
const {once} = require("events");
const connect = (scheme = "https") => require("http2").connect(`${scheme}://kept.test`);
const session = connect().on("error", () => {});
const open = (path, more, on = session) =>
    on.request({":method": "POST", ":path": path, ...more}, {endStream: false});
async function finish(stream, body) {
    const reply = {body: ""};
    stream.on("headers", (fields) => reply.interim = fields[":status"]);
    stream.on("response", (fields) => reply.head = fields);
    stream.on("trailers", (fields) => reply.trailers = fields);
    stream.on("data", (data) => reply.body += data).on("error", () => {});
    stream.end(body);
    await new Promise((done) => stream.on("close", done));
    return {...reply, status: reply.head?.[":status"], code: stream.rstCode};
}
const show = (value) => console.log(JSON.stringify(value));
"""


@pytest.fixture(autouse=True)
def received(user, internet):
    log = user.write(user.base / "mirror.jsonl")
    keys = internet.directory
    user.env.update(TOKEN=REAL, SSL_CERT_FILE=str(internet.ca), CURL_CA_BUNDLE=str(internet.ca),
                    NODE_EXTRA_CA_CERTS=str(internet.ca))
    command = internet.inside("node", Path(__file__).parent / "rig/mirror_http2.js", log, MIRROR,
                              keys / "server.pem", keys / "server.key")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n"
        yield lambda: [json.loads(line) for line in log.read_text().split("\n")[:-1]]
        server.kill()


def lines(received):
    return [request["line"] for request in received()]


def node(user, code):
    script = f"{PRELUDE}(async () => {{ {code}; process.exit(); }})();"
    return f"node {user.write(user.project / 'client.js', script)}"


def shown(user, code, *flags):
    return [json.loads(line)
            for line in ok(user.jailed(node(user, code), *SECRET, *flags)).splitlines()]


def test_a_grpc_call_gets_the_secret_streams_both_ways_and_keeps_its_trailers(user, received):
    echo, reply, empty, hints = shown(user, """
        const call = open("/Call", {authorization: `Bearer ${process.env.TOKEN}`, te: "trailers",
                                    "x-note": process.env.TOKEN});
        call.write("one");
        show(String(await once(call, "data")));
        show(await finish(call, "two"));
        show(await finish(open("/empty")));
        show(await finish(open("/hints")));
    """)
    assert (echo, reply["body"], reply["trailers"]) == ("one", "two", {"grpc-status": "0"})
    assert (empty["head"]["grpc-status"], empty["code"]) == ("5", 0)
    assert (hints["interim"], hints["status"]) == (103, 200)

    headers = received()[0]["headers"]
    assert (headers["authorization"], headers["te"]) == (f"Bearer {REAL}", "trailers")
    assert headers["x-note"].endswith("placeholder")
    assert len({request["port"] for request in received()}) == 1


def test_without_tls_rules_hold_and_no_secret_is_sent(user, received):
    allowed, refused = shown(user, """
        const plain = connect("http");
        show(await finish(open("/", {authorization: process.env.TOKEN}, plain), "hello"));
        show(await finish(open("/admin", {}, plain)));
    """, "--set", "http.* kept.test/admin=deny")
    assert (allowed["body"], refused["status"]) == ("hello", 403)
    [only] = received()
    assert only["headers"]["authorization"].endswith("placeholder")


def test_each_stream_meets_the_checks_of_http_1_and_a_refusal_spoils_no_other(user, received):
    replies = shown(user, """
        for (const [path, more] of [
            ["/a/../%41dmin/x"], ["/", {":authority": "unkept.test"}],
            ["/", {":authority": "kept.test", host: "unkept.test"}], ["/", {":method": "TRACE"}],
            ["/", {"x-http-method-override": "DELETE"}], ["/a;b"], ["/a/..//b?c=/../"]])
            show(await finish(open(path, more), "x".repeat(300000)).then(
                (reply) => [reply.status, reply.body.slice(0, 40)]));
    """, "--set", "http.* kept.test/admin/**=deny")
    assert [status for status, _ in replies] == [403, 400, 400, 400, 400, 400, 200]
    assert "refused by the rule" in replies[0][1] and lines(received) == ["POST /b?c=/../"]


def test_streams_that_wait_for_an_answer_hold_up_no_other(user, received):
    jail = user.start_jailed(node(user, """
        const waiting = finish(open("/asked"), "x".repeat(1 << 20));
        show((await finish(open("/free"), "y".repeat(1 << 20))).body.length);
        show((await waiting).body.length);
    """), *SECRET, "--set", "http.POST kept.test/asked=ask", "--set", "jail.ask=wait")
    assert int(jail.stdout.readline()) == 1 << 20 and lines(received) == ["POST /free"]
    ok(user.agentjail("approve", wait_for(user.pending)[0]["id"]))
    assert jail.communicate(timeout=TIMEOUT) == (f"{1 << 20}\n", "")


def test_a_reply_that_nobody_reads_is_not_stored_and_holds_up_no_other(user, received):
    jail = user.start_jailed(node(user, """
        const flood = open("/flood").end();
        await once(flood, "response");
        for (let round = 0; round < 20; round++)
            await finish(open("/"), "y".repeat(1 << 20));
        show("idle");
        await once(process.stdin, "data");
        let length = 0;
        for await (const data of flood) length += data.length;
        show(length);
    """), *SECRET, stdin=subprocess.PIPE)
    assert jail.stdout.readline() == '"idle"\n'
    [keeper] = pids_named("agentjail-keeper")
    status = Path(f"/proc/{keeper}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 32 << 10
    assert jail.communicate("\n", timeout=TIMEOUT) == (f"{64 << 20}\n", "")


def test_many_connections_cannot_fill_the_keepers_memory(user, received):
    [reply] = shown(user, """
        const body = Buffer.alloc(140000), sessions = [];
        for (let count = 0; count < 16; count++) {
            sessions.push(require("http2").connect("https://kept.test", {maxSessionMemory: 99}));
            sessions[count].on("error", () => {});
        }
        await new Promise((cut) => sessions.forEach((each) => {
            for (let count = 0; count < 100; count++)
                open("/graphql", {}, each).on("error", () => {}).on("close", cut).write(body);
        }));
        sessions.forEach((each) => each.destroy());
        let reply = {};
        while (reply.body != "again") {
            const next = connect().on("error", () => {});
            reply = await finish(open("/", {}, next), "again");
            next.destroy();
        }
        show(reply.status);
    """, "--set", "http.MUTATION kept.test/graphql drop=deny")
    assert reply == 200 and set(lines(received)) == {"POST /"}


@pytest.mark.parametrize("framing", ["-T big", "-T - <big"])
def test_curl_sends_a_large_body_both_ways_whole(user, framing):
    digest = hashlib.sha256(user.write(user.project / "big", os.urandom(20 << 20)).read_bytes())
    echoed = ok(user.jailed(f"{CURL} {framing} https://kept.test/ | sha256sum", *SECRET))
    assert echoed.split()[0] == digest.hexdigest()


@pytest.mark.parametrize("path", ["/cut", "/drop"])
def test_a_reply_that_the_server_cuts_short_is_an_error(user, path):
    [reply] = shown(user, f"""
        const stream = open("{path}");
        await once(stream, "data");
        show(await finish(stream, "now"));
    """)
    assert reply["code"] == 2


def test_a_cancel_reaches_the_server_and_a_goaway_the_client(user, received):
    [reply] = shown(user, """
        const stream = open("/hang");
        await once(stream, "data");
        stream.destroy(new Error());
        stream.on("error", () => {});
        await finish(open("/"));
        const goaway = once(session, "goaway");
        show(await finish(open("/bye"), "last"));
        await goaway;
    """)
    assert reply["body"] == "last"
    wait_for(lambda: "closed 8" in lines(received))


def test_a_server_that_cannot_be_verified_gets_nothing(user, received):
    script = node(user, 'await new Promise((done) => session.on("close", done))')
    result = user.jailed(script, *SECRET, env={"SSL_CERT_FILE": "", "NODE_EXTRA_CA_CERTS": ""})
    assert "certificate is not trusted" in result.stderr and received() == []


def test_mutations_are_judged_for_each_stream(user, received):
    replies = shown(user, """
        const type = {"content-type": "application/json"};
        for (const query of ["mutation { drop }", "mutation { add }", "{ a }" + " ".repeat(300000)])
            show(await finish(open("/graphql", type), JSON.stringify({query})));
    """, "--set", "http.MUTATION kept.test/graphql drop=deny")
    assert [reply["status"] for reply in replies] == [403, 200, 403]
    assert replies[1]["body"] == '{"query":"mutation { add }"}' and len(received()) == 1
    assert "cannot be read" in replies[2]["body"]


def test_a_client_that_waits_to_send_its_body_is_told_to_go_on(user, received):
    [reply] = shown(user, """
        const stream = open("/graphql", {expect: "100-continue"});
        await once(stream, "continue");
        show(await finish(stream, JSON.stringify({query: "{ a }"})));
    """, "--set", "http.MUTATION kept.test/graphql drop=deny")
    assert reply["body"] == '{"query":"{ a }"}' and "expect" not in received()[0]["headers"]


def test_a_request_for_tokens_is_answered_on_its_own_stream(user, received):
    login = user.write(user.home / ".acme/login.json", '{"a": "real-a", "r": "real-r"}')
    profile = user.write(user.home / "acme.ini", f"""\
        [filesystem]
        {login} = login
        [logins]
        acme.file = {login}
        acme.access = a
        acme.refresh = r
        acme.hosts = kept.test
        acme.endpoint = kept.test/token
    """)
    # The placeholder's generation is not the file's, so the file has the answer.
    granted, refused, other = shown(user, f"""
        const stale = require("{login}").r.replace(/.{{8}}agentjail/, "00000000agentjail");
        const post = (path, body) => finish(open(path, {{"content-type": "application/json"}}),
                                            JSON.stringify(body));
        const grant = {{grant_type: "refresh_token", refresh_token: stale}};
        const granted = await post("/Token/", grant);
        show(granted);
        show(await post("/token?code=1", {{}}));
        show(await finish(open("/", {{authorization: JSON.parse(granted.body).access_token}})));
    """, "-p", profile)
    assert (granted["status"], refused["status"], other["status"]) == (200, 400, 200)
    assert granted["head"]["content-type"] == "application/json" and "real-" not in granted["body"]
    assert [request["headers"]["authorization"] for request in received()] == ["real-a"]


def test_a_refresh_is_answered_on_its_stream(user, received):
    user.write(user.home / ".config/agentjail/config.ini", """
        [filesystem]
        ~/.acme.json = login
        [logins]
        acme.file = ~/.acme.json
        acme.access = access
        acme.refresh = refresh
        acme.hosts = kept.test
        acme.endpoint = kept.test/token
    """)
    path = user.write(user.home / ".acme.json", '{"access": "dummy-1", "refresh": "dummy-2"}')
    stale = json.loads(ok(user.jailed(f"cat {path}")))["refresh"]
    user.write(path, '{"access": "dummy-3", "refresh": "dummy-4"}')

    [reply] = shown(user, f"""
        const reply = await finish(open("/token", {{"content-type": "application/json"}}),
            JSON.stringify({{grant_type: "refresh_token", refresh_token: "{stale}"}}));
        const authorization = `Bearer ${{JSON.parse(reply.body).access_token}}`;
        await finish(open("/chat", {{authorization}}));
        show(reply)""")
    assert reply["status"] == 200 and "dummy" not in reply["body"]
    assert [each["headers"]["authorization"] for each in received()] == ["Bearer dummy-3"]
