"""Data that an earlier release stored opens whole. samples/record.py wrote the samples."""

import json
import re
from pathlib import Path

import pytest

from rig.laptop import UID, run
from rig.review import listed, report, reviews
from rig.samples import TAR, fixed_home
from rig.user import assert_refused, ok


def samples(kind):
    found = sorted(Path(__file__).with_name("samples").glob(f"{kind}-*.tar.xz"))
    assert found
    return [pytest.param(path, id=path.name.split(".")[0]) for path in found]


def unpack(user, sample):
    run(*TAR, "-xpf", sample, "-C", user.home)
    run("chown", "-hR", f"{UID}:{UID}", user.home)


@pytest.fixture(params=samples("version"))
def enter(request, user):
    """Unpacks the sample, and gives a function that goes to one of its projects."""
    with fixed_home(user):
        unpack(user, request.param)
        # Logs expire after 30 days.
        run("touch", *user.home.glob(".local/state/agentjail/runs/*/audit.jsonl"))
        yield lambda name: setattr(user, "project", user.home / name)


def test_trust_an_answer_and_a_kept_home(user, enter):
    enter("direct")
    result = user.jailed("echo $TRUSTED; cat ~/note; id -u", "-p", "kept", "--timeout", "50s")
    assert ok(result) == f"yes\nkept\n{UID}\n"
    assert [line["answered_by"] for line in user.audit("command")] == ["remembered"]


def test_trust_outlasts_trust_in_another_version(user, enter):
    enter("direct")
    ok(user.free("cp .agentjail.ini first; echo '# more' >>.agentjail.ini"))
    ok(user.agentjail("trust", "--yes"))
    ok(user.free("mv first .agentjail.ini"))
    assert ok(user.jailed("echo $TRUSTED")) == "yes\n"


def test_a_kept_home_knows_which_files_it_copied_from_the_host(user, enter):
    enter("direct")
    [copy] = user.home.glob(".local/share/agentjail/homes/direct-*/kept/home/.gitconfig")
    (user.home / ".gitconfig").unlink()
    ok(user.jailed("true", "-p", "kept"))
    assert not copy.exists()


def test_a_file_that_was_hidden_stays_so_once_git_tracks_it(user, enter):
    enter("direct")
    ok(user.free("git add .env"))
    assert "dummy" not in user.jailed("cat .env", "-p", "kept").stdout
    run("rm", "-r", user.home / ".local/share/agentjail/untracked")
    assert "dummy" in user.jailed("cat .env", "-p", "kept").stdout


def test_a_link_where_a_jail_could_write_is_not_followed(user, enter):
    enter("large")
    secret = user.write(user.outside / "secret", "text")
    link = user.link(user.home / "direct/link", secret)
    assert "text" not in user.jailed(f"cat {secret}", "--read", link).stdout
    run("rm", "-r", user.home / ".local/share/agentjail/places")
    assert ok(user.jailed(f"cat {secret}", "--read", link)) == "text"


def test_an_audit_log(user, enter):
    enter("direct")
    start, *_, end = lines = user.audit()
    assert (start["format"], start["profile"], end["status"]) == (1, "kept", 0)
    assert [line["answered_by"] for line in lines if line["event"] == "command"] == ["cli"]
    [log] = user.home.glob(f".local/state/agentjail/runs/{start['run']}/audit.jsonl")
    assert lines == [json.loads(line) for line in log.read_text().splitlines()]
    assert len(ok(user.agentjail("log")).splitlines()) == len(lines)


@pytest.mark.parametrize("project", ["direct", "killed"])
def test_watched_files(user, enter, project):
    enter(project)
    tasks = user.project / ".vscode/tasks.json"
    assert tasks.read_text() == "changed\n"
    ok(user.agentjail("restore"))
    assert tasks.read_text() == "mine\n"


def test_quarantine(user, enter):
    enter("direct")
    hook = user.project / "nested/.git/hooks/pre-push"
    assert not hook.exists()
    ok(user.agentjail("restore", "--quarantined"))
    assert hook.read_text() == "hook\n"


def test_a_search_that_was_left_for_later(user, enter):
    enter("large")
    [periods] = user.home.glob(".local/state/agentjail/projects/large-*/unsearched-1")
    ok(user.jailed("true"))
    assert not periods.exists()


def assert_applied(user):
    assert [(user.project / name).read_text() for name in ("edited", "dir", "mine")] == [
        "new\n", "file\n", "theirs\n"]
    assert not (user.project / "gone").exists()
    assert ok(user.free("git fsck --no-dangling; git log -1 --format=%s side")) == "work\n"
    backups = user.home.glob(".local/share/agentjail/backups/**/mine")
    assert "mine\n" in [path.read_text() for path in backups]
    assert len(reviews(user)) == 1


def test_a_review(user, enter):
    enter("review")
    assert listed(user).keys() == {"edited", "gone", "dir", "dir/in", "mine"}
    assert [commit["message"].strip() for commit in report(user)["commits"]] == ["work"]
    assert user.agentjail("apply").returncode == 125
    ok(user.agentjail("apply", "--force"))
    assert_applied(user)


def test_an_apply_that_was_cut_short(user, enter):
    enter("interrupted")
    ok(user.agentjail("apply", "--force"))
    assert_applied(user)


@pytest.mark.parametrize("record", ["ledger", "refs", "journal"])
def test_each_record_of_a_review_is_really_read(user, enter, record):
    enter("interrupted")
    [path] = user.home.glob(f".local/share/agentjail/reviews/interrupted-*/{record}")
    path.write_bytes(b"\x63" + path.read_bytes()[1:])
    assert_refused(user.agentjail("apply", "--force"), path, "newer agentjail")


@pytest.mark.parametrize("sample", samples("checkpoints"))
def test_checkpoints(user, sample):
    with fixed_home(user):
        unpack(user, sample)
        project = user.project = user.home / "wrecked"
        saved = list(map(json.loads, ok(user.agentjail("checkpoints", "--json")).splitlines()))
        assert [each["reason"] for each in saved] == [
            "end", "before rm -r", "before git clean", "start"]
        assert saved[-1]["left_out"] == ["node_modules"]

        ok(user.agentjail("undo"))
        assert ok(user.free("git fsck; git log -1 --format=%s; stat -Lc%a link; cat link")) == (
            "ignore\n750\nmine\n")
        assert (project / "chunked").read_bytes() == b"line\n" * 40000
        assert (project / "sparse").read_bytes() == bytes(1 << 20) + b"end\n"
        assert (project / "empty").is_dir() and not (project / "draft").exists()

        ok(user.agentjail("undo", "--to", saved[2]["id"], "draft"))
        assert (project / "draft").read_text() == "its\n"
        ok(user.jailed("true", "-p", "agent"))
        assert saved[-1]["id"] in ok(user.agentjail("checkpoints"))


@pytest.mark.parametrize("sample", samples("worktrees"))
def test_worktrees_that_shared_nothing(user, sample):
    with fixed_home(user):
        unpack(user, sample)
        user.project = user.home / "one"
        result = user.jailed("cat ~/.npm/*", "-p", "kept")
        assert ok(result) == "app\none\n"
        for command in ("id", "whoami"):
            assert re.search(f" {command} had both .* now deny", result.stderr), result

        ok(user.free("git worktree add -q --detach ../new two"))
        for name, version in (("app", "app"), ("one", "one"), ("two", "two"), ("new", "two")):
            user.project = user.home / name
            result = user.jailed("echo $TRUSTED; cat ~/.note 2>/dev/null; true", "-p", "kept")
            assert ok(result).split() == [version] + [name] * (name != "new")
            assert "had both" not in result.stderr
            assert [user.agentjail("why", "-p", "kept", "run", command).returncode
                    for command in ("id", "whoami", "uname")] == [1, 1, 0]

        [old] = user.home.glob(".local/share/agentjail/answers/two-*.ini.old")
        assert "whoami = allow" in old.read_text()
        assert "gone is gone" in ok(user.agentjail("clean", "--homes"))
        ok(user.agentjail("clean", "--homes", "-C", user.home / "gone"))
        homes = user.home.glob(".local/share/agentjail/homes/*")
        assert sorted(each.name[:3] for each in homes) == ["app", "one", "two"]


@pytest.mark.parametrize("sample", samples("grants"))
def test_kept_grants(user, sample):
    with fixed_home(user):
        unpack(user, sample)
        user.project = user.home / "app"
        result = user.jailed("cat .env ../lib*/file && touch '../a=b #c/new' && echo $TOKEN")
        assert re.fullmatch("KEY=sk_live_dummyValue0123456789\nlibrary\n.*placeholder\n",
                            ok(result))
        explained = ok(user.agentjail("explain"))
        for rule in ("*.a.test = allow", "localhost:5432 = allow", "0:5173 = publish",
                     "a.test, b.test", "DELETE a.test/** = deny", "git push = deny",
                     "browser a.test = allow"):
            assert rule in explained

        ok(user.agentjail("revoke", "--write", "../a=b #c"))
        assert user.jailed("touch '../a=b #c/new'").returncode == 1


@pytest.mark.parametrize("sample", samples("answers"))
def test_answers_for_all_projects(user, sample):
    def verdicts():
        return [user.agentjail("why", "--set", "network.*.test=ask", "connect",
                               f"{host}.test:443").stdout.split(":")[0] for host in ("yes", "no")]

    assert verdicts() == ["ask", "ask"]
    unpack(user, sample)
    assert verdicts() == ["allow", "deny"]
