"""The audit log and the summary of a yes, a no and a question, in each section that has them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from rig.internet import MIRROR
from rig.laptop import wait_for
from rig.user import ok

pytestmark = [pytest.mark.gates("seccomp"), pytest.mark.usefixtures("internet")]

FIELDS = ("event", "subject", "verdict", "rule", "program", "answered_by", "reason")


def transcript(user, script, profile, event):
    """Runs five actions: allowed, denied, and asked about with a yes, a no and no answer."""
    user.profile("five", profile)
    # Ending by a signal spares the wait for connections that are still open.
    jail = user.start_jailed(f"exec >/dev/null 2>&1; ({script}) & read; kill $$", "-p", "five",
                             "--set", "jail.ask=wait", stdin=subprocess.PIPE)
    lines = []
    for answer in (("approve", "--once"), ("deny",), None):
        [asked] = wait_for(user.pending)
        lines.append(f"? {asked['kind']} | {asked['subject']} | {asked['program']} | "
                     f"{asked.get('detail')}")
        if answer:
            ok(user.agentjail(*answer, asked["id"]))
    # The last line names the program that still waited for its answer.
    summary = jail.communicate("\n")[1].partition("agentjail: ended what still ran")[0]
    lines += [" | ".join(line.get(name, "-") for name in FIELDS) for line in user.audit(event)]
    text = "\n".join(lines) + "\n" + summary
    return re.sub(r"/\S*/five\.ini", "five", text).replace("agentjail: ", "")


@pytest.fixture
def opener(user):
    user.write(user.home / "bin/xdg-open", "#!/bin/sh\n", 0o755)
    user.env["PATH"] = f"{user.home}/bin:{user.env['PATH']}"


@pytest.fixture
def keys(user):
    """The fingerprints of five keys in a running agent. The project has their public halves."""
    user.env["SSH_AUTH_SOCK"] = str(user.outside / "agent.sock")
    user.start("ssh-agent", "-D", "-a", user.env["SSH_AUTH_SOCK"]).stdout.readline()
    return ok(user.free(f"""for name in a b c d e; do
        ssh-keygen -q -t ed25519 -N '' -C $name -f {user.outside}/$name
        ssh-add -q {user.outside}/$name; cp {user.outside}/$name.pub .
        ssh-keygen -lf $name.pub | cut -d' ' -f2; done""")).split()


@pytest.fixture
def web_server(user, internet):
    command = internet.inside(sys.executable, Path(__file__).parent / "rig/mirror.py",
                              user.write(user.base / "mirror.jsonl"), MIRROR,
                              internet.directory / "server.pem", internet.directory / "server.key")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield
        server.kill()


def sign(key):
    return f"ssh-keygen -q -Y sign -n git -f {key}.pub </dev/null"


def test_network(user):
    script = """curl allowed.test; curl allowed.test:81; curl other.test
                curl other.test:82; curl other.test:83"""
    profile = "[network]\nallowed.test = allow\nallowed.test:81 = deny\n*:* = ask\n* = ask\n"
    assert transcript(user, script, profile, "connect") == """\
? connect | other.test:80 | curl | None
? connect | other.test:82 | curl | None
? connect | other.test:83 | curl | None
connect | allowed.test:80 | allow | allowed.test = allow (five:2) | curl | - | -
connect | allowed.test:81 | deny | allowed.test:81 = deny (five:3) | curl | - | -
connect | other.test:80 | allow | * = ask (five:5) | curl | cli | -
connect | other.test:82 | deny | *:* = ask (five:4) | curl | cli | -
connect | other.test:83 | deny | *:* = ask (five:4) | curl | nobody | -
refused allowed.test:81 (curl)
    to allow it: --allow allowed.test:81, or under [network]: allowed.test:81 = allow
refused other.test:82 (curl)
    to allow it: --allow other.test:82, or under [network]: other.test:82 = allow
refused other.test:83 (curl)
    to allow it: --allow other.test:83, or under [network]: other.test:83 = allow
"""


def test_http(user, web_server):
    script = "; ".join(f"curl http://kept.test/{path}/x" for path in "abcde")
    profile = """[network]\nkept.test = allow\n[http]\nGET kept.test/a/* = allow
                 GET kept.test/b/* = deny\nGET kept.test/c/* = ask\nGET kept.test/d/* = ask
                 GET kept.test/e/* = ask\n"""
    assert transcript(user, script, profile, "http") == """\
? http | GET kept.test/c/* | curl | GET kept.test/c/x
? http | GET kept.test/d/* | curl | GET kept.test/d/x
? http | GET kept.test/e/* | curl | GET kept.test/e/x
http | GET kept.test/a/x | allow | GET kept.test/a/* = allow (five:4) | curl | - | -
http | GET kept.test/b/x | deny | GET kept.test/b/* = deny (five:5) | curl | - | -
http | GET kept.test/c/x | allow | GET kept.test/c/* = ask (five:6) | curl | cli | -
http | GET kept.test/d/x | deny | GET kept.test/d/* = ask (five:7) | curl | cli | -
http | GET kept.test/e/x | deny | GET kept.test/e/* = ask (five:8) | curl | nobody | -
refused GET kept.test/b/x (curl)
    to allow it, under [http]: GET kept.test/b/* = allow
refused GET kept.test/d/x (curl)
    to allow it, under [http]: GET kept.test/d/* = allow
refused GET kept.test/e/x (curl)
    to allow it, under [http]: GET kept.test/e/* = allow
"""


def test_commands(user):
    script = "; ".join(f"/bin/echo {word} secret" for word in "abcde")
    profile = """[commands]\necho a = allow\necho b = deny
                 echo c = ask\necho d = ask\necho e = ask\n"""
    assert transcript(user, script, profile, "command") == """\
? command | echo c | bash | echo c secret
? command | echo d | bash | echo d secret
? command | echo e | bash | echo e secret
command | echo a | allow | echo a = allow (five:2) | bash | - | -
command | echo b | deny | echo b = deny (five:3) | bash | - | -
command | echo c | allow | echo c = ask (five:4) | bash | cli | -
command | echo d | deny | echo d = ask (five:5) | bash | cli | -
command | echo e | deny | echo e = ask (five:6) | bash | nobody | -
refused echo b (bash)
    to allow it, under [commands]: echo b = allow
refused echo d (bash)
    to allow it, under [commands]: echo d = allow
refused echo e (bash)
    to allow it, under [commands]: echo e = allow
"""


def test_links(user, opener):
    script = "; ".join(f"xdg-open https://{site}.test/secret" for site in "abcde")
    profile = "[services]\nbrowser a.test = allow\nbrowser b.test = deny\nbrowser = ask\n"
    assert transcript(user, script, profile, "service") == """\
? service | browser c.test |  | https://c.test/secret
? service | browser d.test |  | https://d.test/secret
? service | browser e.test |  | https://e.test/secret
service | browser a.test | allow | browser a.test = allow (five:2) | - | - | -
service | browser b.test | deny | browser b.test = deny (five:3) | - | - | -
service | browser c.test | allow | browser = ask (five:4) | - | cli | -
service | browser d.test | deny | browser = ask (five:4) | - | cli | -
service | browser e.test | deny | browser = ask (five:4) | - | nobody | -
refused browser b.test
    to allow it, under [services]: browser b.test = allow
refused browser d.test
    to allow it, under [services]: browser d.test = allow
refused browser e.test
    to allow it, under [services]: browser e.test = allow
"""


def test_ssh_agent(user, keys):
    profile = f"""[services]\nssh-agent commit {keys[0]} = allow\nssh-agent commit {keys[1]} = deny
                  ssh-agent = ask\n"""
    text = transcript(user, "; ".join(map(sign, "abcde")), profile, "service")
    for name, fingerprint in zip("ABCDE", keys):
        text = text.replace(fingerprint, name)
    assert text == """\
? service | ssh-agent commit C | ssh-keygen | a commit signature with the key 'c'
? service | ssh-agent commit D | ssh-keygen | a commit signature with the key 'd'
? service | ssh-agent commit E | ssh-keygen | a commit signature with the key 'e'
service | ssh-agent commit A | allow | ssh-agent commit A = allow (five:2) | ssh-keygen | - | \
a commit signature with the key 'a'
service | ssh-agent commit B | deny | ssh-agent commit B = deny (five:3) | ssh-keygen | - | \
a commit signature with the key 'b'
service | ssh-agent commit C | allow | ssh-agent = ask (five:4) | ssh-keygen | cli | \
a commit signature with the key 'c'
service | ssh-agent commit D | deny | ssh-agent = ask (five:4) | ssh-keygen | cli | \
a commit signature with the key 'd'
service | ssh-agent commit E | deny | ssh-agent = ask (five:4) | ssh-keygen | nobody | \
a commit signature with the key 'e'
refused ssh-agent commit B (ssh-keygen)
    to allow it, under [services]: ssh-agent commit B = allow
refused ssh-agent commit D (ssh-keygen)
    to allow it, under [services]: ssh-agent commit D = allow
refused ssh-agent commit E (ssh-keygen)
    to allow it, under [services]: ssh-agent commit E = allow
"""


def assert_learned(user, script, line, *flags):
    result = user.agentjail("learn", *flags, "--", "bash", "-c", script)
    assert result.returncode != 0 and f"[services]\n{line}" in result.stdout, result
    ok(user.jailed(script, *flags, "-p", user.write(user.home / "learned.ini", result.stdout)))


def test_learn_suggests_the_line_for_a_link(user, opener):
    assert_learned(user, "xdg-open https://docs.test/page", "browser docs.test = allow")


def test_learn_suggests_the_line_for_a_signature(user, keys):
    assert_learned(user, sign("a"), f"ssh-agent commit {keys[0]} = allow",
                   "--set", "services.ssh-agent login=allow")
