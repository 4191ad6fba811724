"""Which servers' certificates the keeper trusts."""

import subprocess
import sys
from pathlib import Path

import pytest

from rig.internet import MODEL
from rig.laptop import replace
from rig.user import ok

pytestmark = pytest.mark.gates("seccomp")

ALLOW = ("--allow", "kept.test", "--allow", "unkept.test")
KEPT = (*ALLOW, "--set", "jail.api-hosts=kept.test")
CURL = "curl -sS -m 60"


@pytest.mark.parametrize("chain, roots, is_trusted", [
    ("server middle", "impostor root", True),
    ("server middle crossed", "root", True),
    ("server middle crossed", "old", True),
    ("alone", "alone", True),
    ("server middle root", "impostor old", False),
    ("server", "root", False),
])
def test_a_chain_must_lead_to_a_root(user, internet, chain, roots, is_trusted):
    host = "api.anthropic.com"
    ok(user.free(f"""
        set -e
        make() {{ openssl req -x509 -days 2 -subj /CN=$2 -out $1 "${{@:3}}"; }}
        new() {{ make "$@" -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout $1.key; }}
        leaf="-addext subjectAltName=DNS:{host} -addext basicConstraints=CA:FALSE"
        new old old; new root root; new impostor root; new alone alone $leaf
        make crossed root -key root.key -CA old -CAkey old.key
        new middle middle -CA root -CAkey root.key
        new server server -CA middle -CAkey middle.key $leaf
        cat {chain} >chain.pem; cat {roots} >~/roots.pem
    """))
    command = internet.inside(sys.executable, Path(__file__).parent / "rig/mirror.py", "/dev/null",
                              MODEL, user.project / "chain.pem",
                              user.project / f"{chain.split()[0]}.key")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            reply = ok(user.jailed(f"{CURL} https://{host}/", "--allow", host,
                                   "--set", f"jail.api-hosts={host}",
                                   env={"SSL_CERT_FILE": user.home / "roots.pem"}))
        finally:
            server.kill()
    assert reply == "{}" if is_trusted else "not trusted" in reply


def test_a_root_that_cannot_be_parsed_spoils_no_other(user, received):
    odd = user.write(user.outside / "odd.pem",
                     "-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n")
    script = f"{CURL} https://kept.test/ -k"
    assert ok(user.jailed(script, *KEPT, env={"NODE_EXTRA_CA_CERTS": odd})) == "{}"


def test_the_keeper_trusts_gits_ca_for_the_hosts_that_git_does(user, internet, received):
    def trusted(setting, path):
        ok(user.free(f"rm -f ~/.gitconfig; git config {setting} {path}"))
        script = f"{CURL} https://kept.test/ https://unkept.test/ -w '%{{http_code}}\\n'"
        shown = user.jailed(script, *ALLOW, "--set", "jail.api-hosts=kept.test, unkept.test",
                            "-p", "git", env={"SSL_CERT_FILE": ""})
        return [line.endswith("200") for line in ok(shown).splitlines() if line[-3:].isdigit()]

    user.init_repository()
    writable = user.write(user.project / "ca.pem", internet.ca.read_bytes())
    assert trusted("--global http.sslCAInfo", internet.ca) == [True, True]
    assert trusted("--global http.https://Kept.test/a.sslCAInfo", internet.ca) == [True, False]
    assert trusted("--global http.sslCAInfo", writable) == [False, False]
    outside = user.write(user.home / "ca.pem", internet.ca.read_bytes())
    user.write(user.home / ".config/agentjail/config.ini", f"[filesystem]\n{outside} = read\n")
    assert trusted("--local http.sslCAInfo", outside) == [False, False]


def test_a_file_of_roots_adds_to_the_systems_as_it_does_outside(user, internet, received):
    store = Path("/etc/ssl/certs/ca-certificates.crt")
    before = store.read_text()
    own = {"SSL_CERT_FILE": user.write(user.outside / "company.pem")}
    replace(store, internet.ca.read_text())
    try:
        added, replaced = (ok(user.jailed(f"{CURL} https://kept.test/", *KEPT, env=env))
                           for env in (own, {**own, "SSL_CERT_DIR": user.outside}))
    finally:
        replace(store, before)
    assert added == "{}" and "not trusted" in replaced


def test_roots_that_a_jail_could_add_to_draw_a_warning(user):
    roots = {"NODE_EXTRA_CA_CERTS": user.write(user.project / "ca.pem")}
    assert "NODE_EXTRA_CA_CERTS" in user.jailed("true", *KEPT, env=roots).stderr
    assert user.jailed("true", *KEPT).stderr == ""
