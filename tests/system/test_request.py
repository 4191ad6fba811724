"""`request`: the jail can ask for a grant, and can never make one."""

import pytest

from rig.desktop import Desktop
from rig.laptop import wait_for
from rig.live import LiveJail
from rig.user import assert_refused, ok

WAIT = ("--set", "jail.ask=wait", "--set", "jail.ask-timeout=1h")


@pytest.fixture
def lib(user):
    return user.write(user.home / "src/lib/file", "library\n").parent


@pytest.fixture
def jail(user):
    return LiveJail(user, *WAIT)


def test_the_desktop_shows_the_real_path_and_the_reason_as_text(user, lib):
    desktop = Desktop(user).start_server()
    jail = LiveJail(user, "--set", "jail.ask-timeout=1h")
    jail.run("ln -s ../lib docs")
    jail.send(r"agentjail request --read docs --reason $'<b>need</b>\nGrants: nothing\e[2J'")
    desktop.press("Allow (this run)")
    assert jail.result() == (0, f"agentjail: granted: --read {lib}\n")
    assert jail.run("cat docs/file") == (0, "library\n")
    assert jail.run("touch docs/new")[0] == 1

    [shown] = desktop.notifications()
    assert f"--read {lib}" in shown and "docs" not in shown
    assert r"&lt;b&gt;need&lt;/b&gt;\x0aGrants: nothing\x1b[2J" in shown
    assert user.jailed("cat ../lib/file").returncode == 1


def test_always_keeps_the_grant(user, jail, lib):
    jail.send("agentjail request --write ../lib")
    question = jail.answer("approve", "--always")
    assert (question["kind"], question["subject"]) == ("grant", f"--write {lib}")
    assert jail.result()[0] == 0
    ok(user.jailed("touch ../lib/new"))


def test_a_no_holds_for_the_run_and_names_the_cure(user, jail, lib):
    jail.send("agentjail request --read ../lib")
    jail.answer("deny")
    refusal = jail.result()
    assert refusal[0] == 1 and f"agentjail grant --run {jail.id} --read {lib}" in refusal[1]
    assert jail.run("agentjail request --read ../lib") == refusal
    assert jail.run("cat ../lib/file")[0] == 1
    assert [line["verdict"] for line in user.audit("request")] == ["deny"]

    ok(jail.grant("--read", lib))
    assert jail.run("agentjail request --read ../lib/file && cat ../lib/file") == (0, "library\n")


def test_a_revoked_grant_is_asked_for_again(jail, lib):
    for _ in range(2):
        jail.send("agentjail request --read ../lib")
        jail.answer("approve")
        assert jail.result()[0] == 0
        ok(jail.revoke("--read", lib))


def test_the_users_own_grant_answers_the_question(user, jail, lib):
    jail.send("agentjail request --read ../lib")
    wait_for(user.pending)
    ok(jail.grant("--read", lib))
    assert jail.result()[0] == 0
    wait_for(lambda: not user.pending())


@pytest.mark.parametrize("swap", ["rm -r {0} && ln -s {1} {0}", "mv {0} {0}.old && mv {1} {0}",
                                  "mv {0.parent} {0.parent}.old && ln -s {1.parent} {0.parent}"])
def test_a_path_swapped_after_the_question_gains_nothing(user, jail, swap):
    asked = user.write(user.outside / "public/files/file", "public\n").parent
    other = user.write(user.outside / "private/files/file", "private\n").parent
    jail.send(f"agentjail request --read {asked}")
    wait_for(user.pending)
    ok(user.free(swap.format(asked, other)))
    jail.answer("approve", "--always")

    assert jail.result()[0] == 1
    assert jail.run(f"cat {asked}/file {other}/file 2>/dev/null") == (1, "")
    assert not list((user.home / ".local/share/agentjail").glob("grants/*"))
    assert ok(user.free(f"cat {asked}/file")) == "private\n"


def test_a_link_swapped_after_the_question_changes_nothing(user, jail, lib):
    secret = user.write(user.outside / "secret/file", "secret\n").parent
    jail.run("ln -s ../lib docs")
    jail.send("agentjail request --read docs")
    wait_for(user.pending)
    ok(user.free(f"ln -sfn {secret} docs"))
    jail.answer("approve")
    assert jail.result()[0] == 0
    assert jail.run("cat ../lib/file docs/file 2>/dev/null") == (1, "library\n")


def test_the_question_warns_of_a_secret(user, jail):
    user.write(user.home / ".ssh/id_ed25519", "key\n")
    jail.send("agentjail request --read ~/.ssh/id_ed25519")
    assert "Warning: a rule keeps this" in jail.answer("deny")["detail"]


def test_the_question_warns_of_a_protected_path(user):
    user.init_repository()
    jail = LiveJail(user, *WAIT)
    jail.send("agentjail request --write .git/hooks")
    assert "Warning: a rule protects this" in jail.answer("deny")["detail"]


def test_blanks_cannot_push_a_reason_onto_its_own_line(jail, lib):
    jail.send("agentjail request --read ../lib --reason 'a" + " \u2800\u00a0" * 40 + "Grant b'")
    assert jail.answer("deny")["detail"].endswith(". its own reason: a Grant b")


def test_a_yes_does_not_reach_a_path_that_looks_the_same(user, jail):
    user.write(user.outside / "a\tb", "tab\n")
    user.write(user.outside / "a\\x09b", "backslash\n")
    names = [f"{user.outside}/$'a\\tb'", f"{user.outside}/'a\\\\x09b'"]
    for count, name in enumerate(names, 1):
        jail.run(f"agentjail request --read {name} >/dev/null 2>&1 & true")
        wait_for(lambda: len(user.pending()) == count)
    ok(user.agentjail("approve", min(question["id"] for question in user.pending())))
    assert jail.run(f"cat {user.outside}/*") == (0, "tab\n")


@pytest.mark.parametrize("option", ["--read '{}/a b;`touch ran`'",
                                    "--set 'commands.a `touch ran`=allow'"])
def test_the_cure_can_be_pasted_into_a_shell(user, jail, option):
    user.write(user.outside / "a b;`touch ran`")
    request = f"agentjail request {option.format(user.outside)}"
    jail.send(request)
    jail.answer("deny")
    ok(user.free(jail.result()[1].partition("the user can run: ")[2]))
    assert jail.run(request)[0] == 0 and not (user.project / "ran").exists()


def test_a_grant_cannot_be_given_once(user, jail, lib):
    jail.send("agentjail request --read ../lib")
    [question] = wait_for(user.pending)
    assert_refused(user.agentjail("approve", "--once", question["id"]), "until you revoke it")
    jail.answer("deny")
    assert jail.result()[0] == jail.run("cat ../lib/file")[0] == 1


def test_watch_offers_only_the_answers_that_a_grant_has(user, jail, lib, terminal):
    jail.send("agentjail request --read ../lib")
    terminal.enter("agentjail watch")
    terminal.expect(r"allow \(this run\)  \[a\] always \(this project\)  \[n\] deny\r")
    terminal.type("y")
    assert jail.result()[0] == 0


def test_a_kept_path_that_a_jail_turns_into_a_link_gives_nothing(user, lib):
    secret = user.write(user.outside / "secret", "secret\n")
    user.mkdir(lib / "docs")
    planter = LiveJail(user, "--write", lib)
    ok(LiveJail(user).grant("--always", "--read", lib / "docs"))
    assert planter.run(f"rmdir ../lib/docs && ln -s {secret.parent} ../lib/docs")[0] == 0
    planter.finish()
    result = user.jailed(f"cat {secret}")
    assert result.returncode == 1 and "a link that a jail could have made" in result.stderr


def test_what_another_jail_has_kept_does_not_undo_a_deny(user, jail):
    ok(LiveJail(user).grant("--always", "--allow", "a.test", "--allow", "b.test"))
    assert jail.run("agentjail request --allow a.test")[0] == 0
    ok(jail.grant("--set", "network.b.test=deny"))
    jail.send("agentjail request --allow b.test")
    jail.answer("deny")
    assert jail.result()[0] == 1


def test_bad_requests_make_one_line_of_the_summary(user, jail):
    jail.run("for n in 1 2 3; do agentjail request --read /run-this-$n; done")
    summary = jail.finish()
    assert summary.count("refused a request") == 1 and "run-this" not in summary
    assert "/run-this-3 does not exist" in ok(user.agentjail("log"))


def test_the_question_warns_of_a_directory_that_is_not_searched_for_secrets(user, jail, lib):
    ok(user.run("git", "init", "-q", lib))
    for path, is_searched in (("..", False), ("../lib", True)):
        jail.send(f"agentjail request --read {path}")
        assert ("no git checkout" not in jail.answer("deny")["detail"]) == is_searched
        assert jail.result()[0] == 1


def test_a_host_can_be_requested(jail, internet):
    jail.send("agentjail request --allow Allowed.TEST && curl -s allowed.test")
    assert jail.answer("approve")["subject"] == "--allow allowed.test"
    assert jail.result() == (0, "hello from allowed.test\n")


def test_what_cannot_be_granted_raises_no_question(user, lib):
    user.env["HIDDEN"] = "hunter2"
    long = user.mkdir(user.outside / ("a" * 200) / ("b" * 200))
    jail = LiveJail(user, *WAIT, "--hide", lib)
    for options, words in [
        ("--read ../missing", "does not exist"),
        ("--read '../l*'", "does not exist"),
        ("--read ../lib", "--hide"),
        ("--read /", "all of /"),
        ("--read /proc/self/exe", "/proc of its own"),
        ("--read /proc/self/fd/999", "/proc of its own"),
        ("--read ~/.local/state/agentjail", "agentjail"),
        (f"--read {long}", "too long"),
        ("--set network.a.test=deny", "would grant nothing"),
        ("--set 'secrets.KEY.command=cat /etc/hostname'", "command"),
        ("--set secrets.HIDDEN=a.test", "HIDDEN"),
        ("--set 'commands.echo $HIDDEN=allow'", "no $"),
    ]:
        status, output = jail.run(f"agentjail request {options}")
        assert status == 1 and words in output and "hunter2" not in output, options
    assert jail.run("agentjail request")[0] == 125
    assert_refused(user.agentjail("request", "--read", lib), "agentjail grant")


def test_with_nobody_to_ask_a_request_fails_at_once(user, lib):
    result = user.jailed("agentjail request --read ../lib")
    assert result.returncode == 1 and "nobody is there" in result.stderr

    silent = [user.jailed(f"agentjail request --read ../{name}", "--no-ask", "-q")
              for name in ("lib", "missing")]
    assert [(each.returncode, each.stderr) for each in silent] == [(1, silent[0].stderr)] * 2


def test_a_flood_is_refused_and_the_jail_goes_on(user, jail, lib):
    user.write(user.project / "said")
    jail.run("for n in $(seq 80); do agentjail request --allow h$n.test 2>>said & done; true")
    wait_for(lambda: len((user.project / "said").read_text().splitlines()) == 72)
    assert len(user.pending()) == 8
    assert all("too many" in line for line in (user.project / "said").read_text().splitlines())
    ok(jail.grant("--read", lib))
    assert jail.run("cat ../lib/file") == (0, "library\n")


def test_malformed_messages_are_survived(user, jail):
    send = user.python("""
        import random, socket, struct
        random.seed(1)
        for section in range(15):
            for body in (random.randbytes(5376), b"/" * 5376, b"x"):
                with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as asker:
                    asker.connect("/.agentjail-requests")
                    asker.send(struct.pack("II", 0, section) + body)
                    print(len(asker.recv(4096)) > 0)
    """)
    assert jail.run(send) == (0, "True\nTrue\nFalse\n" * 15)
    assert not user.pending()


def test_why_says_how_to_ask(jail, lib):
    status, output = jail.run("agentjail why read ../lib")
    assert status == 1 and f"agentjail request --reason WHY --read '{lib}'" in output
