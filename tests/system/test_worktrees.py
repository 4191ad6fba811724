"""A repository's worktrees share trust, answers, grants and caches, and nothing else gets them."""

import pytest

from rig.laptop import run, wait_for
from rig.live import LiveJail
from rig.user import assert_refused, ok, processes

ASK = ("--set", "commands.id=ask")
KEPT = ("--set", "jail.home=persistent")
DOUBT = "a jail could have made this a worktree"


def commit_profile(user, text, cwd=None):
    cwd = cwd or user.project
    user.write(cwd / ".agentjail.ini", text)
    ok(user.free("git add -A && git commit -qm profile", cwd=cwd))


def trust(user, text, cwd=None):
    commit_profile(user, text, cwd)
    ok(user.agentjail("trust", "--yes", cwd=cwd or user.project))


def version(name):
    return f"[environment]\nWHICH = set {name}\n"


def add_worktree(user, name, start="main"):
    ok(user.free(f"git worktree add -q --detach ../{name} {start}"))
    return (user.project / ".." / name).resolve()


def remember(user, verb, cwd):
    jail = user.start_jailed("id", *ASK, "--set", "jail.ask=wait", cwd=cwd)
    [question] = wait_for(user.pending)
    ok(user.agentjail(verb, "--always", question["id"]))
    jail.communicate()


def verdict(user, cwd):
    status = user.agentjail("why", "--no-project-profile", *ASK, "run", "id", cwd=cwd).returncode
    return ("allow", "deny", "ask")[status]


def which(user, cwd):
    result = user.jailed("echo $WHICH", cwd=cwd)
    return result.stdout.strip() if result.returncode == 0 else "untrusted"


@pytest.fixture
def app(user):
    """A repository with a trusted profile and a remembered yes."""
    user.init_repository()
    trust(user, version("one"))
    remember(user, "approve", user.project)
    return user.project


def test_a_new_worktree_is_as_the_main_checkout(user, app):
    user.write(app / "conf/more.ini", version("included"))
    trust(user, "[profile]\ninclude = ./conf/more.ini\n")
    work = add_worktree(user, "work")
    result = user.jailed("echo $WHICH; id >/dev/null", *ASK, cwd=work / "conf")
    assert (ok(result), result.stderr) == ("included\n", "")

    ok(user.free("git clone -q . ../clone"))
    clone = app.with_name("clone")
    assert (which(user, clone), verdict(user, clone)) == ("untrusted", "ask")


def test_what_is_given_in_a_worktree_holds_in_the_others_and_outlasts_it(user):
    user.init_repository()
    work = add_worktree(user, "work")
    trust(user, version("two"), work)
    remember(user, "deny", work)
    ok(user.free("git merge -q $(git -C ../work rev-parse HEAD) && git worktree remove ../work"))
    assert (which(user, user.project), verdict(user, user.project)) == ("two", "deny")


def test_a_kept_grant_holds_in_each_worktree(user, app):
    data = user.write(user.outside / "data", "text")
    [answers] = user.home.glob(".local/share/agentjail/answers/*")
    user.write(answers.parent.with_name("grants") / answers.name, f"[filesystem]\n{data} = read\n")
    assert ok(user.jailed(f"cat {data}", cwd=add_worktree(user, "work"))) == "text"
    user.assert_walled(f"cat {data}", cwd=user.mkdir(app.with_name("other")))


def test_different_versions_both_stay_trusted_until_a_revoke_ends_them_all(user, app):
    work = add_worktree(user, "work")
    assert which(user, work) == "one"
    commit_profile(user, "[filesystem]\nkey = hide\n" + version("two"), work)
    assert which(user, work) == "untrusted"
    ok(user.agentjail("trust", "--yes", cwd=work))

    late = add_worktree(user, "late")
    for _ in range(2):
        results = [user.jailed("echo $WHICH", cwd=each) for each in (app, work, late)]
        assert [ok(each) + each.stderr for each in results] == ["one\n", "two\n", "one\n"]
    ok(user.agentjail("trust", "--revoke", cwd=late))
    assert {which(user, each) for each in (app, work, late)} == {"untrusted"}


def test_a_jail_cannot_borrow_from_another_worktree_what_the_user_took_away(user, app):
    user.write(app / "wide", f"[filesystem]\n{user.outside} = read\n")
    trust(user, (app / "wide").read_text())
    old = add_worktree(user, "old")
    ok(user.jailed("true", cwd=old))
    trust(user, version("narrow"))

    for checkout in (add_worktree(user, "new"), app):
        ok(user.jailed("cp wide .agentjail.ini", cwd=checkout))
        assert_refused(user.jailed("true", cwd=checkout), "has changed")
    ok(user.jailed(f"ls {user.outside}", cwd=old))


def test_a_worktree_notices_that_its_file_is_gone(user, app):
    work = add_worktree(user, "work")
    ok(user.jailed("rm .agentjail.ini", cwd=work))
    assert_refused(user.jailed("true", cwd=work), "is gone")


def test_a_path_out_of_the_project_is_trusted_only_where_it_means_the_same(user, app):
    trust(user, "[filesystem]\n../data = read\n" + version("two"))
    assert which(user, add_worktree(user, "beside")) == "two"
    assert which(user, add_worktree(user, "../elsewhere/work")) == "untrusted"


def test_a_project_in_a_subdirectory_shares_with_the_same_one_of_other_worktrees(user):
    user.init_repository()
    trust(user, version("part"), user.mkdir(user.project / "part"))
    remember(user, "approve", user.project / "part")
    work = add_worktree(user, "work")
    assert (which(user, work / "part"), verdict(user, work / "part")) == ("part", "allow")
    assert verdict(user, work) == "ask"


def test_the_worktrees_of_a_bare_repository_share(user, app):
    ok(user.free("git clone -q --bare . ../bare; cd ../bare; git worktree add -q --detach ../a;"
                 "git worktree add -q --detach ../b"))
    ok(user.agentjail("trust", "--yes", cwd=app.with_name("a")))
    remember(user, "deny", app.with_name("a"))
    assert (which(user, app.with_name("b")), verdict(user, app.with_name("b"))) == ("one", "deny")


@pytest.mark.parametrize("claim", [
    "cp ../work/.git .", "echo gitdir: ../app/.git >.git", "ln -s ../app/.git .git",
    "ln -s ../work/.git .git",
    "cp -r ../app/.git/worktrees/work .git; echo ../../app/.git >.git/commondir",
])
def test_a_download_gains_nothing_by_claiming_to_be_a_worktree(user, app, claim):
    work = add_worktree(user, "work")
    download = user.mkdir(app.with_name("download"))
    ok(user.free(f"cp ../app/.agentjail.ini .; {claim}", cwd=download))
    assert (which(user, download), verdict(user, download)) == ("untrusted", "ask")
    assert_refused(user.agentjail("trust", "--worktree", cwd=download), "not a linked worktree")
    assert (which(user, work), verdict(user, work)) == ("one", "allow")


@pytest.mark.parametrize("jail", [("-C", "../other"), ("--write", "../other")])
def test_links_that_a_jail_could_have_written_count_only_once_the_user_agrees(user, app, jail):
    other = user.mkdir(app.with_name("other"))
    ok(user.jailed("true", *jail))
    add_worktree(user, "other")

    for _ in range(2):
        assert DOUBT in user.jailed("true", "--no-project-profile", cwd=other).stderr
        assert (which(user, other), verdict(user, other)) == ("untrusted", "ask")
    ok(user.agentjail("trust", "--worktree", cwd=other))
    assert (which(user, other), verdict(user, other)) == ("one", "allow")


def test_a_jail_cannot_escape_a_no_by_breaking_the_back_link(user):
    user.init_repository()
    work = add_worktree(user, "work")
    remember(user, "deny", work)
    ok(user.jailed(f"echo /none >{user.project}/.git/worktrees/work/gitdir"))
    assert verdict(user, work) == "deny"


def test_a_worktree_can_be_made_again_and_repaired(user, app):
    for change in ("git worktree remove ../work && git worktree add -q --detach ../work",
                   "echo gitdir: /none >../work/.git && git worktree repair"):
        work = app.with_name("work") if "repair" in change else add_worktree(user, "work")
        assert which(user, work) == "one"
        ok(user.free(change))
        assert verdict(user, work) == "allow" and user.jailed("true", cwd=work).stderr == ""


def test_an_earlier_project_at_a_worktrees_path_gives_the_repository_nothing(user):
    user.init_repository()
    earlier = user.mkdir(user.project.with_name("work"))
    user.write(earlier / ".agentjail.ini", version("one"))
    ok(user.agentjail("trust", "--yes", cwd=earlier))
    remember(user, "approve", earlier)
    run("rm", "-r", earlier)

    assert user.jailed("true", cwd=add_worktree(user, "work")).stderr == ""
    commit_profile(user, version("one"))
    assert (which(user, user.project), verdict(user, user.project)) == ("untrusted", "ask")


def test_a_worktree_inside_the_main_checkout_shares_once_it_is_named(user, app):
    work = add_worktree(user, "app/.worktrees/work")
    assert ok(user.jailed("echo $WHICH", "-C", work)) == "one\n"
    assert (which(user, work), verdict(user, work)) == ("one", "allow")


def test_kept_homes_share_their_caches_and_nothing_else(user, app):
    one, two = add_worktree(user, "one"), add_worktree(user, "two")
    write = "echo one | tee ~/.cache/pip/file ~/.cache/own ~/.m2/repository/file"
    read = "cat ~/.cache/pip/file ~/.cache/own 2>/dev/null; true"
    running = LiveJail(user, *KEPT, cwd=two)
    assert user.jailed(write, *KEPT, cwd=one).stderr == ""
    assert running.run(read) == (0, "one\n") and ok(user.jailed(read, *KEPT)) == "one\n"

    user.profile("other", "")
    for flags in ((), (*KEPT, "-p", "other"), (*KEPT, "--set", "jail.caches=")):
        assert ok(user.jailed(read, *flags, cwd=two)) == ""
    assert_refused(user.agentjail("clean", "--homes"), "a worktree", running.id)

    user.write(user.home / ".m2/repository/file", "host\n")
    for change, seen in ((running.grant, "host\n"), (running.revoke, "one\n")):
        ok(change("--read", user.home / ".m2/repository"))
        assert running.run("cat ~/.m2/repository/file") == (0, seen)

    user.jailed("rm -rf ~/.cache", *KEPT)
    assert running.run("touch ~/.cache/pip/new") == (0, "")


@pytest.mark.parametrize("flags, seen", [
    (("--read", "~"), "main\n"), (("--read", "~/.npm"), "host\n"),
    (("--set", "filesystem.~/.npm/file=copy"), "host\n"),
])
def test_a_rule_on_a_cache_holds_in_a_worktree(user, app, flags, seen):
    user.write(user.home / ".npm/file", "host\n")
    ok(user.jailed("mkdir -p ~/.npm; echo main >~/.npm/file", *KEPT, "-p", "node"))
    work = add_worktree(user, "work")
    assert ok(user.jailed("cat ~/.npm/file", *KEPT, "-p", "node", *flags, cwd=work)) == seen


def test_a_cache_that_a_worktree_had_alone_is_merged_and_nothing_is_lost(user, app):
    work = add_worktree(user, "work")
    for cwd in (app, work):
        script = f"mkdir -p ~/.npm/in; echo {cwd.name} | tee ~/.npm/in/{{both,{cwd.name}}}"
        ok(user.jailed(script, *KEPT, "--set", "jail.caches=", cwd=cwd))
    assert ok(user.jailed("cat ~/.npm/in/*", *KEPT, cwd=work)).split() == ["app", "app", "work"]
    [aside] = user.home.glob(".local/share/agentjail/homes/work-*/base/set-aside/**/both")
    assert aside.read_text() == "work\n"


def test_the_trust_question_says_what_a_project_makes_its_worktrees_share(user):
    user.write(user.project / ".agentjail.ini", "[jail]\ncaches = ~/.claude/projects\n")
    shown = ok(user.agentjail("trust", "--yes"))
    assert "other worktrees" in shown and "~/.claude/projects" in shown


def note(user, cwd):
    return user.jailed("cat ~/.note", *KEPT, "--no-project-profile", cwd=cwd).stdout


def write_note(user, cwd):
    ok(user.jailed(f"echo {cwd.name} >~/.note", *KEPT, cwd=cwd))


@pytest.mark.parametrize("rename, new", [
    ("mv app new", "src/new"), ("mv ../src ../to", "to/app"),
    ("mv ../src ../to && ln -s to ../src", "to/app"),
])
def test_everything_follows_a_renamed_project(user, app, rename, new):
    write_note(user, app)
    ok(user.free(rename, cwd=app.parent))
    user.project = new = user.home / new
    result = user.jailed("echo $WHICH; cat ~/.note", *KEPT)
    assert ok(result) == "one\napp\n" and result.stderr.count("\n") == 1
    assert f"{new} was {app}" in result.stderr and verdict(user, new) == "allow"

    if app.parent.is_symlink():
        app.parent.unlink()
    user.mkdir(app)
    assert (note(user, app), verdict(user, app)) == ("", "ask")


def test_a_rename_does_not_hide_that_a_jail_has_removed_the_trusted_file(user, app):
    ok(user.jailed("rm .agentjail.ini"))
    new = app.rename(app.with_name("new"))
    result = user.jailed("true", cwd=new)
    assert result.returncode == 125 and "was trusted, and is gone" in result.stderr
    ok(user.free("git checkout -q .agentjail.ini", cwd=new))
    assert which(user, new) == "one"


def test_a_renamed_project_does_not_get_what_an_earlier_one_left_under_that_name(user, app):
    earlier = user.mkdir(app.with_name("new"))
    remember(user, "deny", earlier)
    for place in (app, earlier):
        write_note(user, place)
    ok(user.free("rmdir new && mv app new", cwd=app.parent))
    assert "an earlier project" in user.jailed("true", cwd=earlier).stderr
    assert (verdict(user, earlier), note(user, earlier)) == ("allow", "app\n")

    notes = user.home.glob(".local/share/agentjail/homes/*/base/home/.note")
    assert sorted(each.read_text() for each in notes) == ["app\n", "new\n"]
    ok(user.agentjail("clean", "--homes", cwd=earlier))
    assert not list(user.home.glob(".local/share/agentjail/homes/*"))


def test_nothing_follows_a_copy_or_a_rename_that_a_jail_could_have_made(user, app):
    write_note(user, app)
    ok(user.free("cp -a app copy", cwd=app.parent))
    assert (note(user, app.with_name("copy")), note(user, app)) == ("", "app\n")

    ok(user.jailed("mv ~/src/app ~/src/new", "--write", app.parent, cwd=user.outside))
    new = app.with_name("new")
    assert (verdict(user, new), note(user, new)) == ("ask", "")


def test_worktrees_keep_theirs_when_they_or_the_main_checkout_move(user, app):
    write_note(user, add_worktree(user, "work"))
    ok(user.free("git worktree move ../work ../moved"))
    moved = app.with_name("moved")
    assert (which(user, moved), verdict(user, moved), note(user, moved)) == (
        "one", "allow", "work\n")

    ok(user.free("mv app new && git -C new worktree repair", cwd=app.parent))
    assert (which(user, moved), verdict(user, moved)) == ("one", "allow")
    assert which(user, app.with_name("new")) == "one"


def test_clean_finds_the_homes_of_what_is_gone_and_spares_what_may_come_back(user, app):
    disk = user.mkdir(user.base / "disk")
    run("mount", "-t", "tmpfs", "none", disk)
    places = {"removed": add_worktree(user, "removed"), "kept": add_worktree(user, "kept"),
              "renamed": user.mkdir(app.with_name("renamed")), "away": user.mkdir(disk / "away")}
    for place in places.values():
        write_note(user, place)
    wait_for(lambda: not processes())  # The last run's janitor would keep the disk busy.
    run("umount", disk)
    ok(user.free("git worktree remove ../removed; mv ../renamed ../new"))

    def homes():
        return {each.name.split("-")[0] for each in user.home.glob(".local/share/*/homes/*")}

    assert f"{places['removed']} is gone" in ok(user.agentjail("clean"))
    assert homes() >= set(places)
    assert str(places["removed"]) in ok(user.agentjail("clean", "--homes", "-C", user.home))
    assert homes() - {"app"} == {"kept", "renamed", "away"}


def test_clean_removes_the_homes_of_what_may_have_moved_only_when_it_is_named(user, app):
    elsewhere = user.mkdir(user.home / "elsewhere")
    plain, deleted = (user.mkdir(app.with_name(name)) for name in ("plain", "deleted"))
    by_git, by_hand = add_worktree(user, "by_git"), add_worktree(user, "by_hand")
    user.write(by_git / "part/.agentjail.ini", "")
    moved = [plain, by_git / "part", by_git, by_hand]
    for place in (*moved, deleted):
        ok(user.jailed(f"echo {place.name} >~/.note", *KEPT, "--no-project-profile", cwd=place))
    deleted.rmdir()

    for move in (f"git worktree move {by_git}", f"mv {plain} {by_hand}"):
        ok(user.free(f"{move} {elsewhere}"))
        told = ok(user.agentjail("clean", "--homes"))
    for place in moved:
        assert note(user, elsewhere / place.relative_to(app.parent)) == f"{place.name}\n"
    assert f"agentjail clean --homes -C '{deleted}'" in told

    assert_refused(user.agentjail("clean", "--homes", "-C", "../typo"), "cannot enter")
    ok(user.agentjail("clean", "--homes", "-C", "../deleted"))
    notes = user.home.glob(".local/share/agentjail/homes/*/base/home/.note")
    assert {each.read_text() for each in notes} == {f"{place.name}\n" for place in moved}
