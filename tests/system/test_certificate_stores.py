"""Where other distributions keep their root certificates, and where the jail finds its own."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest

from rig.laptop import run, wait_for
from rig.user import assert_refused, ok

pytestmark = pytest.mark.gates("seccomp")
ALLOW = ("--allow", "kept.test", "--allow", "unkept.test")
SECRET = (*ALLOW, "--set", "secrets.TOKEN=kept.test")
CERTS = Path("/etc/ssl/certs")
# Each has a bundle, a directory with a file for each root, and links to those.
LAYOUTS = {
    "debian": """
        mkdir certs; cp $CA certs/ca-certificates.crt; ln -s $CA certs/root.pem
        ln -s root.pem certs/$HASH.0
    """,
    "fedora": """
        pem=/etc/pki/ca-trust/extracted/pem; mkdir -p certs $pem/directory-hash
        cp $CA $pem/tls-ca-bundle.pem; cp $CA $pem/directory-hash/root.pem
        ln -s $pem/directory-hash/root.pem certs/$HASH.0
    """,
    "linked-directory": """
        pem=/etc/pki/ca-trust/extracted/pem; mkdir -p /etc/pki/tls/certs $pem
        cp $CA $pem/tls-ca-bundle.pem; ln -s ../pki/tls/certs certs
        ln -s ../../ca-trust/extracted/pem/tls-ca-bundle.pem certs/$HASH.0
    """,
    "opensuse": """
        own=/var/lib/ca-certificates; mkdir -p $own/pem
        cp $CA $own/ca-bundle.pem; cp $CA $own/pem/root.pem; ln -s root.pem $own/pem/$HASH.0
        ln -s ../..$own/pem certs; ln -s ../..$own/ca-bundle.pem .
    """,
}


@pytest.fixture
def java_store():
    return (CERTS / "java/cacerts").read_bytes()


@pytest.fixture
def lay_out(user, internet, received):
    """Empties the system's stores. Calling this runs a script in /etc/ssl to fill them."""
    for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE"):
        del user.env[name]
    user.env["TOKEN"] = "dummyRealValue"
    with contextlib.ExitStack() as mounts:
        for path in map(Path, ("/etc/ssl", "/etc/pki", "/var/lib")):
            path.mkdir(exist_ok=True)
            run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", path)
            mounts.callback(run, "umount", "--lazy", path)
        shutil.copy(internet.ca, "/etc/pki/test.pem")
        yield lambda script: run("sh", "-ec", f"""
            CA=/etc/pki/test.pem; HASH=$(openssl x509 -noout -hash -in $CA); cd /etc/ssl; {script}
        """)


def get(user, host, *flags):
    return user.jailed(f'curl -sSf -m 60 -H "X-Api-Key: $TOKEN" https://{host}', *SECRET, *flags)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_secret_reaches_its_host_and_the_bundle_is_among_the_certificates(
        user, lay_out, received, layout):
    lay_out(LAYOUTS[layout])
    assert (ok(get(user, "kept.test")), ok(get(user, "unkept.test"))) == ("{}", "{}")
    assert [request["headers"]["x-api-key"] == user.env["TOKEN"] for request in received()] == [
        True, False]
    ok(user.agentjail("doctor"))

    for variable in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        shown = ok(user.jailed(f"echo ${variable}; realpath -e ${variable}", *SECRET))
        assert [Path(line).parent for line in shown.split()] == [CERTS, CERTS.resolve()]
    survey = f"cd {CERTS}; stat -c '%N %F' *; cksum *; ! touch new 2>/dev/null"
    assert ok(user.jailed(survey, *SECRET)) == ok(user.free(survey))
    assert not list(CERTS.glob(".*"))


def test_what_is_hidden_among_the_certificates_stays_hidden(user, lay_out):
    lay_out(f"""{LAYOUTS["debian"]}
        mkdir certs/own; for key in a.key own/b.key c.key; do echo private-$key >certs/$key; done
    """)
    script = f"cat {CERTS}/*.key {CERTS}/own/*; ! touch {CERTS}/c.key $SSL_CERT_FILE"
    hidden = ("--hide", CERTS / "a.key", "--hide", CERTS / "own/b.key")
    assert ok(user.jailed(script, *SECRET)).count("private-") == 3
    assert ok(user.jailed(script, *SECRET, *hidden)).count("private-") == 1
    assert ok(get(user, "kept.test", *hidden)) == "{}"


@pytest.mark.parametrize("key", ["a.key", "own/a.key"])
def test_a_mask_there_follows_grants_and_a_replaced_file(user, lay_out, key):
    lay_out(f"{LAYOUTS['debian']} mkdir certs/own; echo private >certs/{key}")
    user.write(user.home / ".config/agentjail/config.ini", f"[filesystem]\n{CERTS / key} = hide\n")
    ok(user.agentjail("grant", "--always", "--read", CERTS / key))
    script = f"echo; while read; do grep -cx private {CERTS / key}; done"
    jail = user.start_jailed(script, *SECRET, stdin=subprocess.PIPE)
    jail.stdout.readline()

    def is_shown():
        print(file=jail.stdin, flush=True)
        return jail.stdout.readline() == "1\n"

    for command in ("revoke", "grant", "revoke"):
        ok(user.agentjail(command, "--read", CERTS / key))
        assert is_shown() == (command == "grant")
    lay_out(f"echo private >certs/new; mv certs/new certs/{key}")
    wait_for(lambda: "was masked again" in ok(user.agentjail("log")))
    assert not is_shown()


def test_a_mount_of_the_hosts_among_the_certificates_stays(user, lay_out):
    lay_out(f"""{LAYOUTS["debian"]}
        echo covered >certs/mounted; mount --bind $CA certs/mounted
    """)
    survey = f"cd {CERTS}; stat -c '%N %F' *; cksum *"
    assert ok(user.jailed(survey, *SECRET)) == ok(user.free(survey))
    assert ok(get(user, "kept.test")) == "{}"


def test_a_jail_without_that_directory_still_trusts_the_keeper(user, lay_out):
    lay_out("cp $CA cert.pem")
    assert ok(get(user, "kept.test")) == "{}"
    lay_out(LAYOUTS["debian"])
    assert ok(get(user, "kept.test", "--hide", CERTS)) == "{}"


def test_an_empty_store_is_an_error_and_doctor_says_so(user, lay_out, internet):
    lay_out("mkdir certs; touch certs/ca-certificates.crt")
    assert_refused(get(user, "kept.test"), "no root certificates", "ca-certificates")
    assert_refused(user.agentjail("explain", *SECRET), "no root certificates")
    doctor = user.agentjail("doctor")
    assert doctor.returncode == 1 and "no root certificates" in doctor.stdout
    # These need no roots.
    ok(user.jailed("true", *ALLOW, "--set", "jail.expect-grants=on"))
    ok(user.jailed("true", "--set", "secrets.TOKEN=localhost:4000"))
    ok(user.agentjail("explain", "--set", "secrets.TOKEN=localhost:4000"))

    user.env["SSL_CERT_FILE"] = str(internet.ca)
    assert ok(get(user, "kept.test")) == "{}"
    ok(user.agentjail("doctor"))


def test_an_empty_bundle_does_not_hide_a_full_one(user, lay_out):
    lay_out(LAYOUTS["fedora"] + "touch certs/ca-certificates.crt")
    assert ok(get(user, "kept.test")) == "{}"


@pytest.mark.parametrize("layout", ["debian", "opensuse"])
def test_the_bundle_outlasts_grants_and_revokes(user, lay_out, layout):
    lay_out(LAYOUTS[layout])
    script = "echo; while read; do curl -sS -m 60 https://kept.test 2>&1; echo; done"
    jail = user.start_jailed(script, *SECRET, stdin=subprocess.PIPE)
    jail.stdout.readline()
    for grant in (("--read", "/var/lib"), ("--read", "/var"), ("--read", "/etc/ssl"),
                  ("--read", CERTS), ("--write", user.outside)):
        for command in ("grant", "revoke"):
            ok(user.agentjail(command, *grant))
            print(file=jail.stdin, flush=True)
            assert jail.stdout.readline() == "{}\n", (command, grant)


@pytest.mark.large
def test_javas_store_on_opensuse_gets_the_keepers_certificate(user, java_store, lay_out):
    lay_out(LAYOUTS["opensuse"])
    store = Path("/var/lib/ca-certificates/java-cacerts")
    store.write_bytes(java_store)
    ok(user.jailed(f"grep -q agentjail- {store}", *SECRET))
    assert b"agentjail-" not in store.read_bytes()
