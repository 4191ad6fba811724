"""[services] ssh-agent, with a real agent, sshd and git."""

import subprocess
from pathlib import Path

import pytest

from rig.desktop import Desktop
from rig.laptop import TIMEOUT, UID, replace, wait_for
from rig.user import assert_refused, ok


def rule(line):
    return ("--set", f"services.{line}")


ALLOW = rule("ssh-agent=allow")
ASK = (*rule("ssh-agent=ask"), "--set", "jail.ask=wait")
AGENT = ("-p", "agent")
SSHD = ("--allow", "allowed.test:22")
LOGIN = "ssh -o BatchMode=yes allowed.test true"

once = pytest.mark.gates("seccomp")

CLIENT = """
        import os, socket, struct
        LIST, FAILURE = b"\\x0b", b"\\x05"

        def string(data):
            return struct.pack(">I", len(data)) + data

        def connect():
            agent = socket.socket(socket.AF_UNIX)
            agent.connect(os.environ["SSH_AUTH_SOCK"])
            return agent

        def hear(agent):
            return agent.recv(int.from_bytes(agent.recv(4), "big"), socket.MSG_WAITALL)

        def call(agent, message):
            agent.sendall(string(message))
            return hear(agent)

        def signing(key, data=b"data"):
            return b"\\x0d" + string(key) + string(data) + bytes(4)

        agent = connect()
        keys = call(agent, LIST)
        key = keys[9:9 + int.from_bytes(keys[5:9], "big")]
"""


def sign(key="work", namespace="git"):
    return f"ssh-keygen -q -Y sign -n {namespace} -f {key}.pub </dev/null"


def add_key(user, name, kind="ed25519"):
    """Gives its fingerprint. The project gets the public half."""
    return ok(user.free(f"""set -e; ssh-keygen -q -t {kind} -N '' -C {name} -f ~/.ssh/{name}
                            ssh-add -q ~/.ssh/{name}; cp ~/.ssh/{name}.pub .
                            ssh-keygen -lf {name}.pub""")).split()[1]


@pytest.fixture
def agent(user):
    user.mkdir(user.home / ".ssh")
    user.env["SSH_AUTH_SOCK"] = str(user.outside / "agent.sock")
    process = user.start("ssh-agent", "-D", "-a", user.env["SSH_AUTH_SOCK"])
    process.stdout.readline()
    return process


@pytest.fixture
def work(user, agent):
    return add_key(user, "work")


@pytest.fixture
def login_key(user, agent, internet):
    """ssh finds ~/.ssh through /etc/passwd, and not through $HOME."""
    keys = internet.directory
    user.write(user.home / ".ssh/known_hosts",
               "allowed.test " + (keys / "host_key.pub").read_text())
    key = user.write(user.home / ".ssh/login", (keys / "user_key").read_text(), 0o600)
    ok(user.run("ssh-add", key))
    before = Path("/etc/passwd").read_text()
    replace("/etc/passwd", before.replace(f"{UID}::{user.base.parent}:", f"{UID}::{user.home}:"))
    yield key
    replace("/etc/passwd", before)


@once
def test_git_pushes_with_only_the_known_hosts_in_sight(user, login_key):
    user.init_repository()
    ok(user.free(f"git init -q --bare {user.outside}/remote"))
    push = f"git push -q allowed.test:{user.outside}/remote main"
    assert user.jailed(push, *SSHD).returncode != 0
    refused = user.jailed(push, *SSHD, *rule("ssh-agent commit=allow"))
    assert "Permission denied (publickey" in refused.stderr

    result = user.jailed(push, *SSHD, *ALLOW)
    assert (result.returncode, result.stderr) == (0, "")
    assert ok(user.free(f"git -C {user.outside}/remote log --format=%s main")) == "start\n"
    [line] = user.audit("service")
    fingerprint = ok(user.free("ssh-add -l")).split()[1]
    assert (line["subject"], line["verdict"]) == (f"ssh-agent login {fingerprint}", "allow")
    assert line["reason"].endswith(f"as {user.env['USER']}") and line["program"] == "ssh"

    assert ok(user.jailed("echo x >>~/.ssh/known_hosts; ls -A ~/.ssh", *ALLOW)) == "known_hosts\n"
    assert len((user.home / ".ssh/known_hosts").read_text().splitlines()) == 1
    ok(user.agentjail("why", *ALLOW, "read", "~/.ssh/known_hosts"))
    user.assert_walled(f"cat {login_key}", *ALLOW)
    user.assert_walled(f"SSH_AUTH_SOCK={user.env['SSH_AUTH_SOCK']} ssh-add -l", *ALLOW)
    user.assert_walled("cat ~/.ssh/known_hosts")


@once
def test_a_key_that_is_limited_to_a_host_works_there_alone(user, login_key, work):
    user.write(user.outside / "hosts", "other.test " + (user.project / "work.pub").read_text())
    ok(user.free(f"ssh-add -D && ssh-add -h allowed.test {login_key}"))
    ok(user.jailed(LOGIN, *SSHD, *ALLOW))
    ok(user.free(f"ssh-add -D && ssh-add -H {user.outside}/hosts -h other.test {login_key}"))
    assert "Permission denied" in user.jailed(LOGIN, *SSHD, *ALLOW).stderr


def test_commits_are_signed(user, work):
    user.init_repository()
    public = (user.project / "work.pub").read_text().strip()
    signers = user.write(user.outside / "signers", f"tester@example.org {public}\n")
    ok(user.free(f"""git config --global gpg.format ssh
                     git config --global user.signingKey 'key::{public}'"""))
    commit = "git commit -q -S --allow-empty -m work"
    verify = f"git -c gpg.ssh.allowedSignersFile={signers} verify-commit HEAD"

    ok(user.jailed(commit, *AGENT, *rule("ssh-agent commit=allow")))
    ok(user.free(verify))
    refused = user.assert_walled(commit, *AGENT, *rule("ssh-agent login=allow"))
    assert f"under [services]: ssh-agent commit {work} = allow" in refused.stderr

    ok(user.free("git config --global user.signingKey ~/.ssh/work.pub"))
    ok(user.jailed(commit, *AGENT, *ALLOW, "--read", user.home / ".ssh/work.pub"))
    ok(user.free(verify))


@pytest.mark.parametrize("flags", [(), rule("ssh-agent=deny"), rule("browser=allow")])
def test_there_is_no_socket_unless_a_rule_lends_one(user, work, flags):
    user.assert_walled("ssh-add -l || test -e /.agentjail-ssh-agent", *flags)


def test_the_users_rules_on_the_known_hosts_hold(user, work):
    hosts = user.write(user.home / ".ssh/known_hosts", "a.test\n")
    assert ok(user.jailed(f"cat {hosts}", *ALLOW, "--read", hosts.parent)) == "a.test\n"
    user.assert_walled(f"grep a.test {hosts}", *ALLOW, "--set", f"filesystem.{hosts}=hide")


def test_the_most_specific_rule_wins(user, work):
    add_key(user, "home")
    flags = (*ALLOW, *rule(f"SSH-Agent  Commit {work}=deny"), *rule("ssh-agent other=deny"))
    ok(user.jailed(sign("home"), *flags))
    user.assert_walled(sign("work"), *flags)
    user.assert_walled(sign("home", "file"), *flags)
    for explain in (user.agentjail("explain", *flags), user.jailed("agentjail explain", *flags)):
        assert f"ssh-agent commit {work} = deny" in ok(explain)
    assert "browser a.test = allow" in user.jailed("xdg-open http://a.test", *flags).stderr


@pytest.mark.parametrize("kind", ["ed25519", "rsa", "ecdsa"])
def test_a_rule_on_a_key_holds_for_its_certificate(user, agent, kind):
    key = add_key(user, "work", kind)
    ok(user.free("""set -e; ssh-keygen -q -s ~/.ssh/work -I me ~/.ssh/work.pub
                    ssh-add ~/.ssh/work; cp ~/.ssh/work-cert.pub ."""))
    ok(user.jailed(sign("work-cert"), *rule(f"ssh-agent commit {key}=allow")))
    user.assert_walled(sign("work-cert"), *ALLOW, *rule(f"ssh-agent commit {key}=deny"))


def test_a_rule_on_a_key_holds_in_another_spelling(user, agent):
    key = add_key(user, "work", "rsa")
    script = user.python(CLIENT + """
        assert call(agent, signing(string(b"rsa-sha2-256") + key[11:]))[0] == 14
    """)
    user.assert_walled(script, *ALLOW, *rule(f"ssh-agent other {key}=deny"))


def test_an_answer_holds_for_one_use_of_one_key(user, work):
    home = add_key(user, "home")
    steps = (sign(), sign(), sign("home"), sign("work", "file"))
    jail = user.start_jailed("".join(f"{step} >/dev/null; echo $?\n" for step in steps), *ASK)
    for subject, detail, answer in (
        (f"commit {work}", "a commit signature with the key 'work'", ("approve", "--always")),
        (f"commit {home}", "a commit signature with the key 'home'", ("deny",)),
        (f"other {work}", "neither a login nor a commit, in the namespace file", ("deny",)),
    ):
        [question] = wait_for(user.pending)
        assert (question["kind"], question["subject"]) == ("service", f"ssh-agent {subject}")
        assert question["detail"].endswith(detail) and question["program"] == "ssh-keygen"
        ok(user.agentjail(*answer, question["id"]))
    assert jail.communicate()[0].split() == ["0", "0", "255", "255"]

    ok(user.jailed(sign(), *rule("ssh-agent=ask")))
    user.assert_walled(sign("home"), *rule("ssh-agent=ask"))
    user.assert_walled(sign())


def test_the_desktop_names_the_key_and_its_use(user, work):
    desktop = Desktop(user).start_server()
    jail = user.start_jailed(sign(), *rule("ssh-agent=ask"))
    desktop.await_prompt()
    assert "Sign with ssh-agent commit SHA256:" in desktop.notifications()[0]
    assert "a commit signature with the key" in desktop.notifications()[0]
    desktop.press("Allow (this run)")
    assert jail.wait() == 0


def test_a_client_may_leave_while_its_question_is_open(user, work):
    jail = user.start_jailed(user.python(CLIENT + """
        agent.sendall(string(signing(key)))
        input(); agent.close()
        assert call(connect(), LIST) == keys
        print("left", flush=True); input()
        connect().sendall(string(signing(key)))
        assert call(connect(), signing(key))[0] == 14
    """), *ASK, stdin=subprocess.PIPE)
    [question] = wait_for(user.pending)
    print(file=jail.stdin, flush=True)
    assert jail.stdout.readline() == "left\n"
    ok(user.agentjail("approve", question["id"]))
    jail.communicate("\n", timeout=TIMEOUT)
    assert jail.returncode == 0


@pytest.mark.parametrize("change", [
    "ssh-add new", "ssh-add -t 60 new", "ssh-add -d work.pub", "ssh-add -D",
    "SSH_ASKPASS=./password SSH_ASKPASS_REQUIRE=force ssh-add -X",
    "SSH_ASKPASS=./password SSH_ASKPASS_REQUIRE=force ssh-add -x",
])
def test_the_agent_cannot_be_changed(user, work, change):
    ok(user.free("ssh-keygen -q -t ed25519 -N '' -f new"))
    user.write(user.project / "password", "#!/bin/sh\necho secret", 0o755)
    if change.endswith("-X"):
        ok(user.free(change.replace("-X", "-x")))
    before = user.free("ssh-add -l").stdout
    result = user.jailed(change, *ALLOW)
    assert result.returncode == 1 and "can only list keys and sign" in result.stderr
    assert user.free("ssh-add -l").stdout == before
    ok(user.free(change))
    assert user.free("ssh-add -l").stdout != before


def test_bad_messages_fail_and_the_service_goes_on(user, work):
    ok(user.jailed(user.python(CLIENT + """
        good = signing(key)
        bad = [good[:end] for end in range(1, len(good))]
        bad += [bytes([kind]) for kind in range(256) if kind != 11]
        bad += [good + b"x", LIST + b"x", b"\\x0d" + b"\\xff" * 40, signing(b""), signing(key[:-1]),
                b"\\x1b" + string(b"query"), b"\\x1b" + string(b"session-bind@openssh.com")]
        for message in bad:
            assert call(agent, message) == FAILURE, message

        for length in (0, 256 * 1024 + 1, 2 ** 32 - 1):
            other = connect()
            other.sendall(struct.pack(">I", length))
            assert other.recv(1) == b""

        for byte in string(good):
            agent.sendall(bytes([byte]))
        agent.sendall(string(LIST) * 2)
        assert hear(agent)[0] == 14 and hear(agent) == hear(agent) == keys
        for data in (b"", b"SSHSIG\\xff\\xff\\xff\\xff", bytes(200000),
                     string(b"id") + b"\\x32" + string(b"\\x1b[2J\\xff" * 999)):
            assert call(agent, signing(key, data))[0] == 14
    """), *ALLOW))
    assert not any("\x1b" in line["reason"] for line in user.audit("service"))


def test_clients_are_capped_and_a_stuck_one_holds_up_no_other(user, work):
    ok(user.jailed(user.python(CLIENT + """
        crowd = [connect() for _ in range(63)]
        crowd[0].sendall(b"\\0\\0")
        crowd[1].sendall(string(LIST) * 10000)
        assert connect().recv(1) == b""
        assert call(agent, signing(key))[0] == 14
        crowd.clear()
        assert call(agent, LIST) == call(connect(), LIST) == keys
    """), *ALLOW))


def test_an_agent_that_is_gone_is_named(user, work, agent):
    agent.kill()
    agent.wait()
    result = user.jailed("ssh-add -l", *ALLOW)
    assert result.returncode == 1 and "cannot reach your SSH agent" in result.stderr
    del user.env["SSH_AUTH_SOCK"]
    assert ok(user.jailed("echo ${SSH_AUTH_SOCK-none}", *ALLOW)) == "none\n"


def test_only_a_link_of_the_users_own_leads_to_the_agent(user, work):
    real = user.env["SSH_AUTH_SOCK"]
    ok(user.jailed("ssh-add -l", *ALLOW, env={"SSH_AUTH_SOCK": user.link(user.home / "a", real)}))
    result = user.jailed(f"ln -s {real} a; ssh-add -l", *ALLOW,
                         env={"SSH_AUTH_SOCK": user.project / "a"})
    assert result.returncode == 1 and "a link that a jail could have made" in result.stderr


@pytest.mark.parametrize("line, words", [
    ("ssh-agent push=allow", "login, commit or other"),
    ("ssh-agent login SHA256:short=allow", "ssh-add -l"),
    ("ssh-agents=allow", "clipboard or ssh-agent"),
])
def test_a_mistaken_rule_is_refused(user, line, words):
    assert_refused(user.jailed("true", *rule(line)), words)


def test_without_namespaces_the_rule_is_refused(user, work):
    result = user.jailed("true", "-q", "--set", "jail.namespaces=off", *ALLOW)
    assert_refused(result, "the ssh-agent service", "without namespaces")


def test_trust_says_what_a_project_asks_for(user):
    user.write(user.project / ".agentjail.ini",
               "[services]\nssh-agent = ask\nssh-agent commit = allow\nbrowser = deny\n")
    result = user.agentjail("trust", "--yes")
    for sentence in (
        "can list your keys, and ask to log in as you or sign with any key in your SSH agent",
        "can sign commits and tags with any key in your SSH agent, without asking",
        "cannot open links in your browser",
    ):
        assert sentence in result.stdout + result.stderr
