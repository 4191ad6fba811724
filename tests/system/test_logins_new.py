"""A login that is made in the jail is kept outside it too, and serves only that project."""

import json
from types import SimpleNamespace

import pytest

from rig.agent_logins import AGENTS, CLAUDE
from rig.laptop import wait_for
from rig.login_jail import CLIENTS, TOKEN_URLS, Jail
from test_logins import each, kept_homes

pytestmark = pytest.mark.gates("seccomp")


def exchange_code(jail):
    provider = jail.agent.provider
    return jail.post(TOKEN_URLS[provider], grant_type="authorization_code", code="dummy",
                     client_id=CLIENTS[provider])


def save(jail, reply):
    granted = jail.assert_refreshed(reply)
    tokens = SimpleNamespace(access=granted["access_token"], refresh=granted["refresh_token"],
                             identity=granted.get("id_token"), expires=1)
    jail.write(jail.agent.path(jail.user), json.dumps(jail.agent.content(tokens)))
    return tokens


def log_in(user, agent, *flags):
    jail = Jail(user, agent, *flags)
    save(jail, exchange_code(jail))
    assert "serves only this project" in jail.end()
    return jail


@each(*AGENTS)
def test_it_serves_later_runs_and_is_refreshed(user, services, agent):
    seen = log_in(user, agent).seen
    [login] = services.logins
    for count in (1, 2):
        jail = Jail(user, agent)
        login.expire()
        tokens = save(jail, jail.refresh())
        jail.end()
        seen += jail.seen
        assert login.refreshes == count and not login.revoked
    assert services.leaked(seen + kept_homes(user)) == [] and not agent.path(user).exists()

    other = Jail(user, agent, cwd=user.mkdir(user.home / "src/other"))
    assert other.read(agent.path(user)) == "" and other.status(tokens.access) != 200


def test_the_question_names_the_endpoints_port(user, services):
    CLAUDE.log_in(user, services)
    server = "platform.claude.com:8443"
    jail = Jail(user, CLAUDE, "--allow", server, "--set", "jail.ask=wait",
                "--set", f"logins.claude.endpoint={server}/token")
    jail.start_post(f"https://{server}/token", grant_type="authorization_code", code="dummy",
                    client_id=CLIENTS[CLAUDE.provider])
    [asked] = wait_for(user.pending)
    assert asked["subject"] == f"CREDENTIAL {server}/** login"


def test_beside_the_users_own_it_needs_a_yes_and_ends_with_a_logout(user, services):
    own = CLAUDE.log_in(user, services)
    before = CLAUDE.path(user).read_bytes()
    jail = Jail(user, CLAUDE)
    assert exchange_code(jail)[0] == 403 and services.logins == [own]
    jail.end()

    def token_used(*commands):
        jail = Jail(user, CLAUDE)
        assert jail.status(jail.tokens().access) == 200
        for command in commands:
            jail.run(command)
        jail.end()
        return services.requests[-1].bearer

    log_in(user, CLAUDE, "--set", "http.CREDENTIAL platform.claude.com/** login=allow")
    assert token_used(f"rm {CLAUDE.path(user)}") == services.logins[1].access
    assert token_used() == own.access and CLAUDE.path(user).read_bytes() == before
