"""What a review shows of the index, of ignored files, and of each kind of repository."""

import hashlib
import random
import shutil
import struct
import zlib
from pathlib import Path

import pytest

from rig.review import assert_clean, commit_files, listed, report, reviewed
from rig.user import assert_refused, ok

NEW_GIT = Path(__file__).parents[2] / "build/new-git"
FORMATS = [
    ("sha1", "files"),
    ("sha256", "files"),
    pytest.param("sha1", "reftable", marks=pytest.mark.large),
    pytest.param("sha256", "reftable", marks=pytest.mark.large),
]


def use_format(user, objects, refs="files"):
    """Makes git create such repositories, and returns the flags that a jail then needs."""
    user.env["GIT_DEFAULT_HASH"] = objects
    if refs == "files":
        return ()
    assert NEW_GIT.exists(), "run scripts/install-new-git"
    place = shutil.copytree(NEW_GIT, user.outside / "new-git")
    # After each commit, this version would leave a process behind that holds a lock file.
    wrapper = place / "git"
    wrapper.write_text(wrapper.read_text().replace('"$@"', '-c maintenance.auto=false "$@"'))
    user.env.update(PATH=f"{place}:{user.env['PATH']}", GIT_DEFAULT_REF_FORMAT=refs)
    return "--read", place


@pytest.mark.parametrize("afterwards", ["true", "git repack -qadf; git pack-refs --all"])
@pytest.mark.parametrize("objects, refs", FORMATS)
def test_refs_and_commits_are_shown_in_each_format(user, objects, refs, afterwards):
    flags = use_format(user, objects, refs)
    commit_files(user, {"a": "a\n", "dir/same": "s\n"})
    ok(user.free("""git branch old; git tag -am tag v0
                    seq -f 'create refs/tags/many-%g HEAD' 900 | git update-ref --stdin"""))
    assert (user.project / ".git/reftable").exists() == (refs == "reftable")
    reviewed(user, f"""
        echo b >dir/b; git add -A; git commit -qm First; git branch -qD old; git tag -d many-899
        git switch -qc topic; echo b >a; git commit -qam Second; {afterwards}
    """, *flags)
    found = report(user)
    assert [(commit["message"], commit["files"]) for commit in found["commits"]] == [
        ("Second\n", ["a"]), ("First\n", ["dir/b"])]
    assert "commits_incomplete" not in found
    assert {ref["name"]: ("old" in ref, "new" in ref) for ref in found["refs"]} == {
        "HEAD": (True, True), "refs/heads/main": (True, True), "refs/heads/old": (True, False),
        "refs/heads/topic": (False, True), "refs/tags/many-899": (True, False)}
    ok(user.agentjail("apply"))
    assert ok(user.free("git rev-parse HEAD")).strip() == found["commits"][0]["id"]
    assert_clean(user)


def test_a_stray_reftable_hides_no_ref(user):
    commit_files(user, {"a": "a\n"})
    reviewed(user, """git commit -q --allow-empty -m shown; mkdir .git/reftable
                      touch .git/reftable/tables.list""")
    assert [commit["message"] for commit in report(user)["commits"]] == ["shown\n"]


@pytest.mark.parametrize("seed, objects", enumerate(["sha1", "sha256", "sha1"]))
def test_packed_history_is_read_as_git_reads_it(user, seed, objects):
    chance = random.Random(seed)
    use_format(user, objects)
    commit_files(user, {f"d{n % 3}/f{n}": "".join(f"{n} {line}\n" for line in range(20000))
                        for n in range(6)})
    ok(user.free("git branch other HEAD~; git commit -q --allow-empty -m more"))
    script = "git switch -qc work HEAD~\n" + "".join(
        f"sed -i '{chance.randint(1, 20000)}s/$/ {step}/' d{n % 3}/f{n}; git commit -qam {step}\n"
        for step, n in enumerate(chance.choices(range(6), k=15)))
    reviewed(user, f"{script}git -c repack.useDeltaBaseOffset={seed < 2} repack -qadf")
    commits = report(user)["commits"]
    ok(user.agentjail("apply"))
    assert ok(user.free("git log --format=%H --name-only main..work")).split() == [
        word for commit in commits for word in (commit["id"], *commit["files"])]
    assert_clean(user)


@pytest.mark.parametrize("damage", [
    "cp -f $(place $(git rev-parse HEAD)) $(place $(git rev-parse HEAD:b))",
    "git repack -qd; chmod u+w .git/objects/pack/*.pack; "
    "printf spoilt | dd of=$(echo .git/objects/pack/*.pack) bs=1 seek=40 conv=notrunc",
])
def test_a_forged_sha256_object_stops_the_commits(user, damage):
    use_format(user, "sha256")
    commit_files(user, {"a": "a\n"})
    reviewed(user, f"""
        place() {{ echo .git/objects/${{1:0:2}}/${{1:2}}; }}
        echo b >b; git add b; git commit -qm b; {damage}
    """)
    assert_refused(user.agentjail("apply", "--force"), "damaged or forged")


def write_pack(user, stem, content, padding=0):
    """A pack of two blobs: "base", and a delta to `content` that claims to be "real"."""
    ids = [hashlib.sha1(b"blob 4\0" + text).digest() for text in (b"base", b"real")]
    delta = b"\x84" + b"\x80" * padding + b"\0" * (padding < 8) + b"\4\4" + content
    first = b"PACK" + struct.pack(">II", 2, 2) + b"\x34" + zlib.compress(b"base", 0)
    pack = first + bytes([0x60 + len(delta), len(first) - 12]) + zlib.compress(delta, 0)
    entries = sorted(zip(ids, (12, len(first))))
    fanout = [sum(each[0] <= byte for each in ids) for byte in range(256)]
    index = (b"\xfftOc" + struct.pack(">257I", 2, *fanout) + entries[0][0] + entries[1][0]
             + struct.pack(">4I", 0, 0, entries[0][1], entries[1][1]))
    user.write(user.project / f"{stem}.pack", pack + bytes(20))
    user.write(user.project / f"{stem}.idx", index + bytes(40))
    return ids[1].hex()


def test_a_size_that_git_would_read_otherwise_is_refused(user):
    commit_files(user, {"a": "a\n"})
    real = write_pack(user, "plain", b"real")
    write_pack(user, "padded", b"real", padding=8)
    reviewed(user, "cp padded.* .git/objects/pack")
    assert_refused(user.agentjail("apply"), "damaged or forged")
    reviewed(user, "rm .git/objects/pack/*; cp plain.* .git/objects/pack")
    ok(user.agentjail("apply"))
    assert ok(user.free(f"git cat-file -p {real}")) == "real"


@pytest.mark.parametrize("old, new", [("evil.pack", "good"), ("good.idx", "evil")])
def test_a_forged_pack_is_not_assembled_over_two_reviews(user, old, new):
    commit_files(user, {"a": "a\n"})
    real = write_pack(user, "good", b"real")
    write_pack(user, "evil", b"evil")
    place = ".git/objects/pack/p"
    ok(user.free(f"cp {old} {place}{Path(old).suffix}"))
    reviewed(user, f"cp {new}.idx {place}.idx; cp {new}.pack {place}.pack")
    assert_refused(user.agentjail("apply"), "damaged or forged")
    assert ok(user.free(f"cp good.idx {place}.idx; cp evil.pack {place}.pack; "
                        f"git cat-file -p {real}")) == "evil"


def test_objects_in_a_pack_that_is_left_out_count_as_missing(user):
    commit_files(user, {"a": "a\n"})
    reviewed(user, """git commit -q --allow-empty -m its; git repack -qd; cd .git/objects/pack
                      mv *.idx a.b.idx; mv *.pack a.b.pack; git log""")
    assert_refused(user.agentjail("apply"), "need the object")


@pytest.mark.large
def test_force_does_not_bring_a_list_of_reftables_that_are_gone(user):
    flags = use_format(user, "sha1", "reftable")
    commit_files(user, {"a": "a\n"})
    reviewed(user, "GIT_TEST_REFTABLE_AUTOCOMPACTION=false git branch its", *flags)
    ok(user.free("git branch mine; git pack-refs --all"))
    assert_refused(user.agentjail("apply", "--force"), "reftable is missing")
    assert_clean(user)


@pytest.mark.parametrize("objects, afterwards", [
    ("sha1", "true"), ("sha256", "true"), ("sha1", "git update-index --split-index"),
    ("sha1", "git update-index --index-version 4"), ("sha1", "git commit -qm hidden"),
])
def test_text_that_only_the_index_has_is_shown(user, objects, afterwards):
    use_format(user, objects)
    commit_files(user, {"a": "a\n", "b": "b\n", "c": "c\n"})
    reviewed(user, rf"""
        printf 'staged\033\n' >>a; echo unseen >new; echo plain >>b; git add -A
        echo a >a; rm new; git rm -q --cached c; echo later >later; git add -N later; {afterwards}
    """)
    assert listed(user) == {"b": "modified", "later": "added"}
    assert {each["path"]: each["change"] for each in report(user)["staged"]} == {
        "a": "modified", "new": "modified", "c": "deleted"}
    patch = ok(user.free("agentjail diff | tee ../patch; git apply --check ../patch"))
    assert "# +staged\\x1b\n" in patch and "# +unseen\n" in patch and "removal of c" in patch
    assert "unseen" not in ok(user.agentjail("diff", "a")) and report(user, "a")["staged"]


def test_ignored_files_that_are_deleted_or_overwritten_are_named(user):
    commit_files(user, {".gitignore": "*.sqlite\n*.o\nnode_modules/\ndata/\n"})
    ok(user.free("""mkdir -p node_modules/{a,b} data
                    echo old | tee {dev,test}.sqlite node_modules/{a,b}/{1..20} {1..9}.o data/x"""))
    summary = reviewed(user, """
        rm -r dev.sqlite node_modules data/x *.o; echo new | tee test.sqlite new.sqlite
    """)
    for text in (summary, ok(user.agentjail("diff")), ok(user.agentjail("diff", "--stat"))):
        assert "deleted dev.sqlite" in text and "modified test.sqlite" in text
        assert "deleted node_modules/ (40 " in text and "node_modules/a" not in text
    assert [tuple(each.values()) for each in report(user)["ignored_losses"]] == [
        ("data/x", "deleted", 1), ("dev.sqlite", "deleted", 1), ("test.sqlite", "modified", 1),
        ("*.o", "deleted", 9), ("node_modules/", "deleted", 40)]
