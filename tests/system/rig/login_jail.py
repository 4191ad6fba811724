"""A running jail with an agent's profile, in which a test plays that agent's part with curl."""

import json
import shlex
import subprocess
from types import SimpleNamespace
from urllib.parse import urlencode

from rig import oauth
from rig.agent_logins import AGENT_TIMEOUT, CLAUDE, CODEX

END = "=end="
TOKEN_URLS = {provider: f"https://{place}" for place, provider in oauth.TOKEN_ENDPOINTS.items()}
API_URLS = {
    oauth.ANTHROPIC: "https://api.anthropic.com/v1/oauth/hello",
    oauth.OPENAI: "https://chatgpt.com/backend-api/wham/accounts/check",
    oauth.GOOGLE: "https://cloudcode-pa.googleapis.com/v1internal:loadCodeAssist",
}
CLIENTS = {
    oauth.ANTHROPIC: "9d1c250a-e61b-44d9-88ed-5944d1962f5e",
    oauth.OPENAI: "app_EMoamEEZ73f0CkXaXp7hrann",
    oauth.GOOGLE: "681255809395-oo8ft2oprdrnp9e3aqf6av3hmdib135j.apps.googleusercontent.com",
}


def tokens_in(text, content, *arguments):
    """The tokens of a login file that has the form which `content` gives it."""
    marks = {"access": object(), "refresh": object(), "identity": object()}
    found = {}

    def walk(form, value):
        if isinstance(form, (dict, list)):
            for key in form if isinstance(form, dict) else range(len(form)):
                if isinstance(form[key], (dict, list)) or form[key] in marks.values():
                    walk(form[key], value[key])
        found.update({name: value for name, mark in marks.items() if mark is form})

    walk(content(SimpleNamespace(expires=0, **marks), *arguments), json.loads(text))
    return SimpleNamespace(**found)


def host_tokens(user, agent):
    return tokens_in(agent.path(user).read_text(), agent.content)


def is_current(tokens, login):
    return not login.revoked and (tokens.access, tokens.refresh) == (login.access, login.refresh)


class Jail:
    """With jailed=False, the same shell without a jail."""

    def __init__(self, user, agent, *flags, jailed=True, **options):
        self.user, self.agent = user, agent
        prefix = ("agentjail", "-p", agent.profile, *flags, "--") if jailed else ()
        self.process = user.start(*prefix, "bash", stdin=subprocess.PIPE, **options)
        self.seen = ""
        self.run("true")

    def send(self, command):
        print(f"{{ {command}\n}} </dev/null; echo; echo {END}", file=self.process.stdin, flush=True)

    def receive(self):
        output = ""
        while (line := self.process.stdout.readline()) != f"{END}\n":
            assert line, f"the jail has ended: {output} {self.process.stderr.read()}"
            output += line
        self.seen += output
        return output[:-1]

    def run(self, command):
        self.send(command)
        return self.receive()

    def end(self):
        """Returns agentjail's messages."""
        errors = self.process.communicate(timeout=AGENT_TIMEOUT)[1]
        assert self.process.returncode == 0, errors
        return errors

    def read(self, path):
        return self.run(f"cat {path}")

    def write(self, path, text):
        """Saves by rename, as the agents do."""
        self.run(f"printf %s {shlex.quote(text)} >{path}.new && mv {path}.new {path}")

    def tokens(self):
        return tokens_in(self.read(self.agent.path(self.user)), self.agent.content)

    def start_request(self, url, *options):
        self.send(shlex.join(["curl", "-si", "--compressed", "-w", r"\n%{http_code}", *options,
                              url]))

    def reply(self):
        """The status, which is 0 without a reply, and the body."""
        text, _, status = self.receive().rpartition("\n")
        return int(status), text.partition("\n\n")[2]

    def request(self, url, *options):
        self.start_request(url, *options)
        return self.reply()

    def status(self, token, url=None):
        url = url or API_URLS[self.agent.provider]
        return self.request(url, "-H", f"Authorization: Bearer {token}")[0]

    def start_post(self, url, form=False, **fields):
        if self.agent in (CLAUDE, CODEX) and not form:
            self.start_request(url, "-H", "Content-Type: application/json",
                               "-d", json.dumps(fields))
        else:
            self.start_request(url, "-d", urlencode(fields))

    def post(self, url, **fields):
        self.start_post(url, **fields)
        return self.reply()

    def start_refresh(self, token=None):
        provider = self.agent.provider
        self.start_post(TOKEN_URLS[provider], grant_type="refresh_token",
                        refresh_token=token or self.tokens().refresh, client_id=CLIENTS[provider])

    def refresh(self, token=None):
        self.start_refresh(token)
        return self.reply()

    def assert_refreshed(self, reply):
        """Asserts that the reply is a grant whose access token works, and returns it."""
        status, body = reply
        assert status == 200, body
        granted = json.loads(body)
        assert self.status(granted["access_token"]) == 200
        return granted
