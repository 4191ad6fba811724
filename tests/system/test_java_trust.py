"""The real Java trusts the keeper, and still trusts what it did before."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from rig.internet import MIRROR
from rig.steps import INIT, list_steps
from rig.user import assert_refused, ok

pytestmark = [pytest.mark.large, pytest.mark.gates("seccomp")]
REAL = "dummyRealValue"
SECRET = ("--allow", "kept.test", "--allow", "unkept.test", "--set", "secrets.TOKEN=kept.test")
SYSTEM_STORE = Path("/etc/ssl/certs/java/cacerts")
NO_PASSWORD = ("-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE",
               "-J-Dkeystore.pkcs12.macAlgorithm=NONE")
GET = """
class Get {
    public static void main(String[] urls) throws Exception {
        for (String url : urls) {
            java.net.URLConnection request = new java.net.URL(url).openConnection();
            request.setRequestProperty("X-Api-Key", System.getenv("TOKEN"));
            request.getInputStream().close();
        }
    }
}
"""


@pytest.fixture(autouse=True)
def keys(user, internet):
    log = user.write(user.base / "mirror.jsonl")
    user.write(user.project / "Get.java", GET)
    user.env.update(TOKEN=REAL, SSL_CERT_FILE=str(internet.ca))
    command = internet.inside(sys.executable, Path(__file__).parent / "rig/mirror.py", log, MIRROR,
                              internet.directory / "server.pem", internet.directory / "server.key")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield lambda: [json.loads(line)["headers"]["x-api-key"]
                       for line in log.read_text().splitlines()]
        server.kill()


def test_java_trusts_the_keeper_in_silence(user, keys):
    result = user.jailed("java Get.java https://kept.test", *SECRET)
    assert (ok(result), result.stderr, keys()) == ("", "", [REAL])
    user.write(user.project / "unchanged", SYSTEM_STORE.read_bytes())
    without = user.jailed("java -Djavax.net.ssl.trustStore=unchanged Get.java https://kept.test",
                          *SECRET)
    assert "PKIX" in without.stderr


@pytest.mark.parametrize("options", [("-storetype", "jks"), ("-storetype", "pkcs12", *NO_PASSWORD)],
                         ids=["jks", "pkcs12"])
def test_the_users_own_certificates_stay(user, internet, keys, options):
    store = user.mkdir(user.home / ".jdks/own/lib/security") / "cacerts"
    ok(user.run("keytool", "-importcert", "-noprompt", "-file", internet.ca, "-keystore", store,
                "-storepass", "changeit", *options))
    before = store.read_bytes()
    ok(user.jailed(f"""
        java -Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStorePassword=changeit \\
            Get.java https://kept.test https://unkept.test
    """, *SECRET, "-p", "java"))
    assert [key == REAL for key in keys()] == [True, False] and store.read_bytes() == before


@pytest.mark.parametrize("call", ["openat", "open_tree", "move_mount", "landlock_add_rule"])
def test_a_store_that_cannot_be_covered_stops_the_run(user, call):
    # With a secret, strace could not read the calls' arguments.
    command = ("--allow", "kept.test", "--set", "jail.api-hosts=kept.test", "--", "touch", "ran")
    ok(user.agentjail(*command))  # A first run makes more calls than the later ones.
    steps = [step for step in list_steps(user, *command) if step.generation == INIT]
    (user.project / "ran").unlink()
    first = min(at for at, step in enumerate(steps) if '"java-' in step.line)
    step = next(step for step in steps[first:] if step.call == call)

    # strace counts the calls of every process, and other processes open files too.
    inject = f"inject={call}:error=EIO"
    fault = (("-P", step.line.split('"')[1], "-e", inject) if call == "openat"
             else ("-e", f"{inject}:when={step.nth}"))
    result = user.run("strace", "-f", "--quiet=all", "-o", "/dev/null", *fault, "agentjail",
                      *command)
    assert_refused(result, "cacerts")
    assert not (user.project / "ran").exists()


def test_a_store_with_its_own_password_still_opens(user, internet, keys):
    store = user.mkdir(user.home / ".jdks/own/lib/security") / "cacerts"
    ok(user.run("keytool", "-importcert", "-noprompt", "-file", internet.ca, "-keystore", store,
                "-storepass", "another", "-storetype", "jks"))
    ok(user.jailed(f"""
        java -Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStorePassword=another \\
            Get.java https://unkept.test
    """, *SECRET, "-p", "java"))


def test_a_store_that_is_hidden_writable_or_unreadable_is_left_alone(user):
    hidden, broken = user.outside / "hidden", user.write(user.outside / "broken", "no store")
    writable = user.project / "cacerts"
    for path in (hidden, writable):
        user.write(path, SYSTEM_STORE.read_bytes())
    script = f"grep -ls agentjail- {hidden} {broken} {writable} {SYSTEM_STORE}; cat {broken}"
    assert ok(user.jailed(script, *SECRET, "--read", user.outside, "--hide", hidden, "--set",
                          f"jail.java-stores={user.outside}/*, cacerts")) == (
        f"{SYSTEM_STORE}\nno store")
