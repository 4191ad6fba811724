"""OAuth services under their real host names, with the models' APIs and MCP servers behind them.

They are strict where the real ones are said to be: a refresh token works once, a second use ends
the login, and an API takes only the current access token. Google alone rotates nothing.

They run on threads of the tests' own process, so a test can read and change their state.
"""

import contextlib
import json
import os
import secrets
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from email.message import Message
from http.server import ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl

from rig import mock_mcp, mock_other_models
from rig.internet import MODEL
from rig.laptop import CLONE_NEWNET, libc, wait_for

ANTHROPIC, OPENAI, GOOGLE, MCP = "anthropic", "openai", "google", "mcp"
LIFETIME = 8 * 3600
CLAUDE_SCOPES = "user:inference user:profile user:sessions:claude_code user:mcp_servers"
TOKEN_ENDPOINTS = {
    "platform.claude.com/v1/oauth/token": ANTHROPIC,
    "auth.openai.com/oauth/token": OPENAI,
    "oauth2.googleapis.com/token": GOOGLE,
    "mcp.test/token": MCP,
    "login.test/token": MCP,
}
API_HOSTS = {
    "api.anthropic.com": ANTHROPIC,
    "mcp-proxy.anthropic.com": ANTHROPIC,
    "chatgpt.com": OPENAI,
    "cloudcode-pa.googleapis.com": GOOGLE,
    "oauth2.googleapis.com": GOOGLE,
    "www.googleapis.com": GOOGLE,
    "mcp.test": MCP,
    "tools.test": MCP,
}
ANONYMOUS = {
    "api.anthropic.com/api/hello": {},
    "platform.claude.com/v1/oauth/hello": {},
    "auth.openai.com/api/accounts/deviceauth/usercode": {
        "device_auth_id": "dummy", "user_code": "ABCD-1234", "interval": "1"},
    "auth.openai.com/api/accounts/deviceauth/token": {
        "authorization_code": "dummy", "code_challenge": "dummy", "code_verifier": "dummy"},
}


@dataclass
class Request:
    host: str
    path: str
    headers: Message
    body: bytes
    status: int = None

    @property
    def bearer(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    @property
    def fields(self):
        """The body's members, be it JSON or a form."""
        try:
            return json.loads(self.body)
        except ValueError:
            return dict(parse_qsl(self.body.decode(errors="replace")))


class Login:
    """One grant. `access`, `refresh` and `identity` are its newest tokens."""

    def __init__(self, services, provider, expired):
        self.services, self.provider = services, provider
        self.refreshes = 0
        self.revoked = False
        self.refresh = self.identity = None
        self.valid, self.spent = set(), set()
        self.issue(-3600 if expired else LIFETIME)
        if expired:
            self.expire()

    def issue(self, lifetime=LIFETIME):
        new = self.services.secret
        self.expires = int(time.time()) + lifetime
        if self.provider == OPENAI:
            self.access, self.identity = self.jwt(), self.jwt()
        else:
            self.access = new({ANTHROPIC: "sk-ant-oat01-", GOOGLE: "ya29."}.get(self.provider, ""))
        if self.provider == GOOGLE:
            self.identity, self.refresh = self.jwt(), self.refresh or new("1//")
        else:
            self.spent |= {self.refresh} - {None}
            self.refresh = new({ANTHROPIC: "sk-ant-ort01-", OPENAI: "rt_"}.get(self.provider, ""))
            self.expire()
        self.valid.add(self.access)

    def jwt(self):
        unsigned = mock_other_models.token(exp=self.expires, email="tester@example.org", **{
            "jti": secrets.token_hex(8),
            # Without the user's id, Codex takes a refresh for a new user, and drops its requests.
            "https://api.openai.com/auth": {"chatgpt_plan_type": "plus",
                                            "chatgpt_user_id": "user-dummy",
                                            "chatgpt_account_id": "dummy"},
        })
        return self.services.secret(unsigned.rpartition(".")[0] + ".")

    def expire(self):
        """The APIs refuse the access tokens issued so far, whatever the login's file says."""
        self.valid.clear()

    def reply(self):
        reply = {"access_token": self.access, "token_type": "Bearer", "expires_in": LIFETIME}
        if self.provider != GOOGLE or self.refreshes == 0:
            reply["refresh_token"] = self.refresh
        if self.identity:
            reply["id_token"] = self.identity
        if self.provider == ANTHROPIC:
            reply["scope"] = CLAUDE_SCOPES
        return reply


class Hold:
    """Keeps back the replies to refreshes. The tokens have rotated by then."""

    def __init__(self):
        self.reached, self.released = threading.Event(), threading.Event()

    def wait(self, seconds=300):
        wait_for(self.reached.is_set, seconds)

    def release(self):
        self.released.set()


class Handler(mock_other_models.Handler):
    @property
    def options(self):
        return self.server.services.options

    def serve(self):
        services = self.server.services
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.seen = request = Request(self.headers["Host"].removesuffix(":443"),
                                      self.path.partition("?")[0], self.headers, body)
        services.requests.append(request)
        place = request.host + request.path
        if place in TOKEN_ENDPOINTS:
            self.respond(*services.grant(TOKEN_ENDPOINTS[place], request.fields))
        elif request.path.endswith("/revoke"):
            services.revoke(request.fields.get("token") or self.path.partition("token=")[2])
            self.respond(200, "{}")
        elif place in ANONYMOUS:
            self.respond(200, json.dumps(ANONYMOUS[place]))
        elif request.host in mock_mcp.HOSTS:
            mock_mcp.answer(self, request, services.accepts(request))
        elif services.accepts(request):
            self.answer_api(request)
        else:
            error = {"type": "authentication_error", "code": 401, "message": "invalid token"}
            self.respond(401, json.dumps({"type": "error", "error": error}))

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve

    def answer_api(self, request):
        if request.path.endswith(("/messages", "/responses", ":streamGenerateContent")):
            self.server.services.before_chat()
        if self.headers["Upgrade"]:
            self.respond(426, "{}")
        elif request.path == "/v1/messages":
            self.answer_messages(request.fields)
        elif request.path.endswith("/responses"):
            self.answer_openai(request.fields)
        elif request.path.endswith(":streamGenerateContent"):
            self.answer_google(request.fields)
        elif request.path == "/api/oauth/claude_cli/create_api_key":
            self.respond(200, json.dumps({"raw_key": self.server.services.mint("sk-ant-api03-")}))
        elif request.path == "/storage/v1/b":
            self.respond(200, json.dumps({"items": [{"name": "the user's bucket"}]}))
        else:
            fixed = mock_other_models.FIXED
            self.respond(200 if request.path in fixed else 404,
                         json.dumps(fixed.get(request.path, {})))

    def respond(self, status, text, content_type="application/json", headers=()):
        self.seen.status = status
        self.send_response_only(status)
        for name, value in {"Content-Type": content_type, **dict(headers)}.items():
            self.send_header(name, value)
        body = text if isinstance(text, bytes) else text.encode()
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


class Services(contextlib.ExitStack):
    """Set `alter` for a service that differs: it takes a grant's reply, a dict, and returns the
    arguments of Handler.respond(). Set `failure` to such arguments to refuse every grant."""

    def __init__(self, user, internet):
        super().__init__()
        self.internet = internet
        self.options = SimpleNamespace(log=user.base / "services.jsonl", run=[])
        self.lock = threading.Lock()
        self.requests, self.logins, self.minted, self.secrets = [], [], [], []
        self.alter = self.failure = self.held = None
        self.before_chat = lambda: None

    def __enter__(self):
        super().__enter__()
        with ThreadPoolExecutor(1) as thread:
            listener = thread.submit(self.listen).result()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        keys = self.internet.directory
        context.load_cert_chain(keys / "server.pem", keys / "server.key")

        server = ThreadingHTTPServer((MODEL, 443), Handler, bind_and_activate=False)
        server.socket.close()
        server.socket = context.wrap_socket(listener, True, do_handshake_on_connect=False)
        server.services = self
        server.handle_error = lambda *_: None  # Agents drop idle connections as they exit.
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        self.callback(server.server_close)
        self.callback(server.shutdown)
        return self

    def listen(self):
        """Moves the calling thread to the test hosts' network. The socket then stays there."""
        with open(f"/proc/{self.internet.holder.pid}/ns/net") as namespace:
            if libc.setns(namespace.fileno(), CLONE_NEWNET) != 0:
                raise OSError("cannot enter the test hosts' network")
        return socket.create_server((MODEL, 443), backlog=128)

    def secret(self, prefix=""):
        """A new real token, which leaked() knows."""
        self.secrets.append(secret := os.urandom(24).hex())
        return prefix + secret

    def leaked(self, text):
        return [secret for secret in self.secrets if secret in text]

    def mint(self, prefix):
        self.minted.append(key := self.secret(prefix))
        return key

    def log_in(self, provider, expired=False):
        self.logins.append(login := Login(self, provider, expired))
        return login

    def hold(self):
        self.held = Hold()
        self.callback(self.held.release)
        return self.held

    def script(self, *commands):
        """The model has the agent run these shell commands, and then says "DONE"."""
        self.options.run = commands

    def chats(self):
        """The conversations' requests, as mock_model.py logs them."""
        lines = self.options.log.read_text().splitlines() if self.options.log.exists() else []
        return [entry for entry in map(json.loads, lines)
                if "path" in entry or entry["request"].get("tools")]

    def tool_results(self):
        return [result if isinstance(result, str) else result["text"]
                for result in self.chats()[-1]["tool_results"]]

    def refreshes(self):
        """Every request for a refresh, granted or not."""
        return [request for request in self.requests
                if request.host + request.path in TOKEN_ENDPOINTS
                and request.fields.get("grant_type") == "refresh_token"]

    def living(self, provider):
        return [login for login in self.logins if login.provider == provider and not login.revoked]

    def accepts(self, request):
        key = request.headers["x-api-key"] or request.headers["x-goog-api-key"] or request.bearer
        return key in self.minted or any(
            request.bearer in login.valid for login in self.living(API_HOSTS.get(request.host)))

    def revoke(self, token):
        for login in self.logins:
            login.revoked |= token in {login.refresh, *login.valid}

    def grant(self, provider, fields):
        if self.failure:
            return self.failure
        with self.lock:
            reply = self.tokens_for(provider, fields)
        if reply is None and provider == OPENAI:
            return 401, json.dumps({"error": {"code": "refresh_token_reused"}})
        if reply is None:
            return 400, json.dumps({"error": "invalid_grant"})
        if self.held and fields["grant_type"] == "refresh_token":
            self.held.reached.set()
            self.held.released.wait()
        return self.alter(reply) if self.alter else (200, json.dumps(reply))

    def tokens_for(self, provider, fields):
        kind = fields.get("grant_type", "")
        if kind == "authorization_code":
            return self.log_in(provider).reply()
        for login in self.living(provider):
            if kind.endswith(":token-exchange") and fields.get("subject_token") == login.identity:
                return {"access_token": self.mint("sk-proj-")}
            if kind == "refresh_token" and fields.get("refresh_token") == login.refresh:
                login.refreshes += 1
                login.issue()
                return login.reply()
            login.revoked |= fields.get("refresh_token") in login.spent
        return None
