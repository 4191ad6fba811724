"""
Records a sample of every stored format, as the installed copy writes it:

    scripts/test samples/record.py

It writes new.tar.xz and new-checkpoints.tar.xz here. Do so before a release that adds a format
version, and name the file version-N or checkpoints-N. Never change an existing sample:
test_stored_data.py must open them all.
"""

import shutil
import signal
from pathlib import Path

from rig.laptop import run, wait_for
from rig.review import REVIEW
from rig.samples import TAR, fixed_home
from rig.user import ok


def enter(user, name):
    user.project = user.mkdir(user.home / name)
    user.init_repository()
    ok(user.free("rm .git/hooks/*"))


def record_direct_run(user):
    """Trust, an answer, a kept home, places, a hidden .env, a log, watched files, quarantine."""
    enter(user, "direct")
    user.write(user.project / ".agentjail.ini", "[environment]\nTRUSTED = set yes\n")
    user.write(user.project / ".env", "KEY=dummy\n")
    user.write(user.project / ".vscode/tasks.json", "mine\n")
    user.profile("kept", "[profile]\ninclude = agent\n[jail]\nask = wait\n[commands]\nid = ask\n")
    ok(user.agentjail("trust", "--yes"))
    jail = user.start_jailed("""
        echo kept >~/note; id >/dev/null; echo changed >.vscode/tasks.json
        git init -q --template= nested; mkdir nested/.git/hooks
        echo hook >nested/.git/hooks/pre-push
    """, "-p", "kept")
    [question] = wait_for(user.pending)
    ok(user.agentjail("approve", "--always", question["id"]))
    jail.communicate()
    assert jail.returncode == 0


def record_killed_run(user):
    """The inventory of a run that could not finish its work."""
    enter(user, "killed")
    user.write(user.project / ".vscode/tasks.json", "mine\n")
    jail = user.start_jailed("echo changed >.vscode/tasks.json; echo; sleep infinity")
    jail.stdout.readline()
    jail.send_signal(signal.SIGKILL)
    jail.communicate()


def record_unsearched_period(user):
    """A run that is too short to search a large project."""
    enter(user, "large")
    ok(user.free("mkdir -p many/{1..200}/{1..20}"))
    ok(user.jailed("true"))
    shutil.rmtree(user.project / "many")
    assert list(user.home.glob(".local/state/agentjail/projects/large-*/unsearched-1"))


def record_review(user, name):
    """A review with both ledgers: a commit, a branch, a removal and a conflict."""
    enter(user, name)
    ok(user.free("mkdir dir; echo old | tee edited gone mine dir/in"))
    ok(user.free("git add .; git commit -qm old"))
    ok(user.jailed("""
        set -e; echo new >edited; rm -r gone dir; echo file >dir; echo theirs >mine
        git commit -qam work; git branch side
    """, *REVIEW))
    user.write(user.project / "mine", "mine\n")


def record_journal(user):
    """An apply that was killed after its backup, with its journal."""
    record_review(user, "interrupted")
    user.run("strace", "-o", "/dev/null", "-e", "inject=unlinkat:signal=KILL:when=2",
             "agentjail", "apply", "--force")
    assert list(user.home.glob(".local/share/agentjail/reviews/interrupted-*/journal"))


def test_record(user):
    with fixed_home(user):
        record_direct_run(user)
        record_killed_run(user)
        record_unsearched_period(user)
        record_review(user, "review")
        record_journal(user)
        archive = Path(__file__).with_name("new.tar.xz")
        run(*TAR, "--sort=name", "-cJf", archive, "-C", user.home, ".")


def test_record_checkpoints(user):
    """Every kind of entry and of object, in a run that wrecks its project."""
    with fixed_home(user):
        enter(user, "wrecked")
        ok(user.free("""
            set -e
            echo node_modules >.gitignore; git add .; git commit -qm ignore
            mkdir empty node_modules; echo mine >notes; chmod 750 notes; ln -s notes link
            yes line | head -c 200000 >chunked; truncate -s 1M sparse; echo end >>sparse
        """))
        ok(user.jailed("echo its >draft; git clean -fdq; rm -r .git/objects", "-p", "agent"))
        # This format keeps exact times, without which the pack's index would be made again.
        run(*TAR, "--format=posix", "--sort=name", "-cJf",
            Path(__file__).with_name("new-checkpoints.tar.xz"), "-C", user.home, "wrecked",
            ".local/share/agentjail/checkpoints")
