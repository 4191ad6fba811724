"""An agent's login stays outside the jail. curl plays the agent, against rig/oauth.py."""

import json
import re

import pytest

from rig.agent_logins import AGENTS, CLAUDE, CODEX, GEMINI, OPENCODE
from rig.login_jail import TOKEN_URLS, Jail, host_tokens, is_current
from rig.oauth import OPENAI

pytestmark = pytest.mark.gates("seccomp")
REVOKE_URLS = {
    "claude-code": "https://platform.claude.com/v1/oauth/token/revoke",
    "codex": "https://auth.openai.com/oauth/revoke",
    "gemini": "https://oauth2.googleapis.com/revoke",
    "opencode": "https://auth.openai.com/oauth/revoke",
}


def each(*agents):
    return pytest.mark.parametrize("agent", agents, ids=lambda agent: agent.program)


def kept_homes(user):
    """The text of all that later jails can read there."""
    files = user.home.glob(".local/share/agentjail/homes/*/*/home/**/*")
    return "".join(path.read_text(errors="replace") for path in files if path.is_file())


@each(*AGENTS)
@pytest.mark.gates("seccomp", "bpf")
def test_placeholders_serve_and_are_refreshed(user, services, agent):
    login = agent.log_in(user, services)
    jail = Jail(user, agent)
    first = jail.tokens()
    assert jail.status(first.access) == 200

    token = first.refresh
    for count in (1, 2):
        login.expire()
        token = jail.assert_refreshed(jail.refresh(token)).get("refresh_token", token)
        assert login.refreshes == count and is_current(host_tokens(user, agent), login)
    jail.end()
    assert is_current(host_tokens(user, agent), login)
    assert agent.path(user).stat().st_mode & 0o777 == 0o600
    assert services.leaked(jail.seen + kept_homes(user) + json.dumps(user.audit())) == []

    free = Jail(user, agent, jailed=False)
    assert free.status(first.access) == 401 and free.refresh(token)[0] in (400, 401)
    assert free.status(free.tokens().access) == 200 and services.leaked(free.seen)


@each(*AGENTS)
def test_a_refresh_keeps_the_rest_of_the_hosts_file(user, services, agent):
    login = agent.log_in(user, services, expired=True)
    before = {**agent.content(login), "future": {"list": [1, 2.5, None, "ü"], "large": 2 ** 53}}
    user.write(agent.path(user), json.dumps(before), 0o600)
    jail = Jail(user, agent)
    jail.assert_refreshed(jail.refresh())
    jail.end()

    def coarse(content):
        """Times become the same if they are close."""
        text = re.sub(r'"last_refresh": "[^"]*"', "", json.dumps(content, sort_keys=True))
        return re.sub(r"\b\d{13}\b", lambda at: str(abs(int(at[0]) / 1000 - login.expires) < 3600),
                      text)

    after = json.loads(agent.path(user).read_text())
    assert coarse(after) == coarse({**before, **agent.content(login)})


@each(*AGENTS)
def test_a_token_that_the_host_has_refreshed_serves_a_running_jail(user, services, agent):
    login = agent.log_in(user, services)
    jail = Jail(user, agent)
    stale = jail.tokens()
    login.expire()
    login.issue()
    user.write(agent.path(user), json.dumps(agent.content(login)), 0o600)

    jail.assert_refreshed(jail.refresh(stale.refresh))
    jail.end()
    assert is_current(host_tokens(user, agent), login) and services.leaked(jail.seen) == []


@each(*AGENTS)
def test_what_the_jail_does_to_the_file_stays_there(user, services, agent):
    login = agent.log_in(user, services)
    path = agent.path(user)
    before = path.read_bytes()
    strangers = json.dumps(agent.content(services.log_in(agent.provider)))
    for harm in (f"rm {path}", f"echo {{}} >{path}", f"echo '{strangers}' >{path}", "true"):
        jail = Jail(user, agent)
        assert jail.status(jail.tokens().access) == 200
        assert services.requests[-1].bearer == login.access
        jail.run(harm)
        jail.end()
        assert path.read_bytes() == before


@each(*AGENTS)
def test_the_jail_cannot_revoke_the_login(user, services, agent):
    login = agent.log_in(user, services)
    url = REVOKE_URLS[agent.profile]
    jail = Jail(user, agent)
    tokens = jail.tokens()
    for token in (tokens.refresh, tokens.access):
        jail.post(url, token=token, grant_type="refresh_token", refresh_token=token)
        jail.status(token, f"{url}?token={token}")
    assert not login.revoked
    assert services.leaked(str([request.body for request in services.requests])) == []

    free = Jail(user, agent, jailed=False)
    free.post(url, token=free.tokens().refresh)
    assert login.revoked


@each(*AGENTS)
def test_a_refresh_token_is_no_bearer_token(user, services, agent):
    login = agent.log_in(user, services)
    jail = Jail(user, agent)
    assert jail.status(jail.tokens().refresh) != 200
    assert login.refresh not in str([str(request.headers) for request in services.requests])


def test_a_claude_login_mints_no_key(user, services):
    CLAUDE.log_in(user, services)
    url = "https://api.anthropic.com/api/oauth/claude_cli/create_api_key"
    for jailed, status in ((True, 403), (False, 200)):
        jail = Jail(user, CLAUDE, jailed=jailed)
        bearer = f"Authorization: Bearer {jail.tokens().access}"
        assert jail.request(url, "-H", bearer, "-d", "")[0] == status
        jail.request(f"{url}?beta=true", "-H", bearer, "-d", "")
        assert len(services.minted) == (0 if jailed else 2)


def test_a_chatgpt_login_mints_no_key(user, services):
    CODEX.log_in(user, services)
    for jailed in (True, False):
        jail = Jail(user, CODEX, jailed=jailed)
        tokens = jail.tokens()
        jail.post(TOKEN_URLS[OPENAI], form=True, requested_token="openai-api-key",
                  grant_type="urn:ietf:params:oauth:grant-type:token-exchange",
                  subject_token=tokens.identity)
        assert len(services.minted) == (0 if jailed else 1)


def test_geminis_token_serves_only_what_gemini_needs(user, services):
    login = GEMINI.log_in(user, services)
    jail = Jail(user, GEMINI)
    token = jail.tokens().access
    for place in ("oauth2.googleapis.com/tokeninfo", "www.googleapis.com/oauth2/v2/userinfo",
                  "cloudcode-pa.googleapis.com/v1internal:loadCodeAssist"):
        assert jail.status(token, f"https://{place}") == 200

    services.requests.clear()
    for place in ("www.googleapis.com/storage/v1/b",
                  "www.googleapis.com/storage/v1/b?/oauth2/v2/userinfo",
                  "www.googleapis.com/oauth2/v2/userinfo/../../../storage/v1/b",
                  "cloudcode-pa.googleapis.com/storage/v1/b",
                  "cloudcode-pa.googleapis.com/v1internal:x/../storage/v1/b",
                  "cloudcode-pa.googleapis.com/v1internal:x%2F..%2Fstorage%2Fv1%2Fb",
                  "generativelanguage.googleapis.com/v1beta/files"):
        jail.request(f"https://{place}", "--path-as-is", "-H", f"Authorization: Bearer {token}")
        assert login.access not in [request.bearer for request in services.requests], place

    free = Jail(user, GEMINI, jailed=False)
    assert free.status(login.access, "https://www.googleapis.com/storage/v1/b") == 200


def test_each_of_opencodes_logins_goes_only_to_its_own_provider(user, services):
    login = OPENCODE.log_in(user, services)
    key = services.mint("sk-ant-api03-")
    content = {**OPENCODE.content(login), "anthropic": {"type": "api", "key": key}}
    user.write(OPENCODE.path(user), json.dumps(content), 0o600)
    jail = Jail(user, OPENCODE)
    placeholder = json.loads(jail.read(OPENCODE.path(user)))["anthropic"]["key"]
    anthropic = "https://api.anthropic.com/v1/oauth/hello"

    assert jail.request(anthropic, "-H", f"x-api-key: {placeholder}")[0] == 200
    assert jail.status(placeholder) != 200
    jail.status(jail.tokens().access, anthropic)
    assert login.access not in [request.bearer for request in services.requests]
    assert services.leaked(jail.seen) == []


def sync_once(user, agent, project):
    """Leaves the real login in a kept home, by the rule that earlier releases' profiles had."""
    Jail(user, agent, "--set", f"filesystem.{agent.path(user)}=sync",
         cwd=user.mkdir(project)).end()
    [copy] = user.home.glob(f".local/share/agentjail/homes/{project.name}-*/*/home/{agent.file}")
    return copy


@pytest.mark.parametrize("agent, on_host", [*((agent, True) for agent in AGENTS), (CLAUDE, False)],
                         ids=lambda value: getattr(value, "program", None))
def test_real_tokens_in_every_kept_home_go_at_the_first_start(user, services, agent, on_host):
    agent.log_in(user, services)
    for name in ("a", "b"):
        assert services.leaked(sync_once(user, agent, user.home / "src" / name).read_text())
    if not on_host:
        agent.path(user).unlink()

    jail = Jail(user, agent)
    assert services.leaked(kept_homes(user)) == []
    jail.end()
    assert agent.path(user).exists() == on_host


def test_newer_tokens_in_a_kept_home_reach_the_host_before_they_go(user, services):
    login = CLAUDE.log_in(user, services)
    copy = sync_once(user, CLAUDE, user.project)
    login.issue()
    user.write(copy, json.dumps(CLAUDE.content(login)), 0o600)

    jail = Jail(user, CLAUDE)
    assert jail.status(jail.tokens().access) == 200
    assert is_current(host_tokens(user, CLAUDE), login)
    assert services.leaked(jail.seen + kept_homes(user)) == []


def test_with_the_hosts_network_the_jail_holds_the_real_login_and_says_so(user, services):
    login = CLAUDE.log_in(user, services)
    jail = Jail(user, CLAUDE, "--set", "jail.network=host")
    assert is_current(jail.tokens(), login) and jail.status(login.access) == 200
    assert f"the jail holds the real {CLAUDE.path(user)}" in jail.end()

    jail = Jail(user, CLAUDE)
    assert jail.status(jail.tokens().access) == 200 and services.leaked(jail.seen) == []


def test_geminis_encrypted_file_is_not_shown_and_the_summary_says_how_to_show_it(user, services):
    path = user.write(user.home / ".gemini/gemini-credentials.json", f"00:00:{services.secret()}")
    jail = Jail(user, GEMINI)
    assert jail.read(path) == ""
    assert "~/.gemini/gemini-credentials.json = sync" in jail.end()
    assert Jail(user, GEMINI, "--set", f"filesystem.{path}=sync").read(path) == path.read_text()
