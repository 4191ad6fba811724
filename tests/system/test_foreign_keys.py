"""At an agent's own API, a credential that is not the run's raises a question."""

import hashlib

import pytest

from rig.laptop import TIMEOUT, wait_for
from rig.user import assert_refused, ok

pytestmark = pytest.mark.gates("seccomp")

REAL = "sk-dummy-the-users-own-key"
FOREIGN = "sk-dummy-somebody-elses-key"
FINGERPRINT = hashlib.sha256(FOREIGN.encode()).hexdigest()[:20]
KEPT = ("--allow", "kept.test", "--set", "secrets.TOKEN=kept.test")
API = (*KEPT, "--set", "jail.api-hosts=kept.test")
URL = "https://kept.test/v1/files"


@pytest.fixture(autouse=True)
def own_key(user, received):
    user.env["TOKEN"] = REAL


def upload(options):
    return f"curl -sS -m 60 -d '{{}}' {URL}{options}"


@pytest.mark.parametrize("options", [
    f" -H 'X-Api-Key: {FOREIGN}'",
    f" -H 'Authorization: bearer {FOREIGN}'",
    f" -u {FOREIGN}:",
    f' -H "Authorization: Bearer $TOKEN" -H "x_api_key: {FOREIGN}"',
    f' -H "Authorization: {FOREIGN} $TOKEN"',
    f"?%6bey={FOREIGN}",
    f"?%24httpHeaders=X-Goog-Api-Key:{FOREIGN}",
    f" -b 'theme=dark; sessionKey={FOREIGN}'",
    f" -H 'Sec-WebSocket-Protocol: realtime, openai-insecure-api-key.{FOREIGN}'",
])
def test_it_is_refused_with_nobody_to_ask(user, received, options):
    result = user.jailed(upload(options), *API)

    assert "not this run's own" in result.stdout and received() == []
    assert "CREDENTIAL kept.test" in result.stderr and FOREIGN not in result.stderr
    assert ok(user.jailed(upload(options), *KEPT)) == "{}"


def test_the_runs_own_keys_and_no_key_pass(user, received):
    user.env["PASSED"] = FOREIGN
    script = ";".join(upload(f' -H "Authorization: Bearer {key}"')
                      for key in ("$TOKEN", "$PASSED", "public"))

    assert ok(user.jailed(f"{script}; {upload('')}", *API, "--env", "PASSED")) == "{}" * 4
    assert [each["headers"].get("authorization") for each in received()] == [
        f"Bearer {REAL}", f"Bearer {FOREIGN}", "Bearer public", None]


def test_always_holds_for_that_key_alone_and_the_key_is_never_stored(user, received):
    script = upload(f" -H 'X-Api-Key: {FOREIGN}'")
    jail = user.start_jailed(script, *API, "--set", "jail.ask=wait")
    [asked] = wait_for(user.pending)

    assert (asked["subject"], received()) == (f"CREDENTIAL kept.test/** {FINGERPRINT}", [])
    ok(user.agentjail("approve", "--always", asked["id"]))
    assert jail.communicate(timeout=TIMEOUT) == ("{}", "")
    assert ok(user.jailed(script, *API)) == "{}"
    assert "not this run's own" in user.jailed(upload(f" -H 'X-Api-Key: {FOREIGN}2'"), *API).stdout
    assert user.free(f"grep -r {FOREIGN} ~").returncode == 1


def test_rules_name_one_key_or_all(user):
    script = upload(f" -H 'X-Api-Key: {FOREIGN}'")
    all_denied = ("--set", "http.CREDENTIAL kept.test *=deny")

    assert ok(user.jailed(script, *API, "--set", "http.CREDENTIAL kept.test *=allow")) == "{}"
    assert "not this run's own" in user.jailed(script, *API, *all_denied).stdout
    assert ok(user.jailed(script, *API, *all_denied, "--set",
                          f"http.CREDENTIAL kept.test {FINGERPRINT}=allow")) == "{}"
    assert "not this run's" in user.jailed(script, *API, "--set", "http.* kept.test=allow").stdout
    assert_refused(user.jailed("true", "--set", "http.CREDENTIAL kept.test=allow"), "fingerprint")


def test_a_key_that_a_jail_wrote_into_a_redacted_file_is_not_the_runs_own(user, received):
    redacted = ("--set", "filesystem.*.env=redact", "--set", "secrets.APP_KEY=kept.test")
    own = user.write(user.project / "own.env", f"APP_KEY={REAL}\n")
    # File times are coarse, and this file must be older than the first run.
    wait_for(lambda: user.write(user.home / "clock").stat().st_ctime_ns > own.stat().st_ctime_ns)

    def upload_with(name, *flags):
        script = f". ./{name}; " + upload(' -H "X-Api-Key: $APP_KEY"')
        return user.jailed(script, *redacted, *flags).stdout

    ok(user.jailed(f"echo APP_KEY={FOREIGN} > planted.env"))
    assert "not this run's own" in upload_with("planted.env", *API)
    assert upload_with("own.env", *API) == upload_with("planted.env", *KEPT) == "{}"
    assert [each["headers"]["x-api-key"] for each in received()] == [REAL, FOREIGN]
