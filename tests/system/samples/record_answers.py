"""
Recorded answers-N.tar.xz. When the format of answers changes, add another with the new release:

    scripts/test samples/record_answers.py
"""

from pathlib import Path

from rig.laptop import run, wait_for
from rig.live import LiveJail
from rig.samples import TAR, fixed_home
from rig.user import ok


def test_record_answers(user, internet):
    """A yes and a no for all projects."""
    with fixed_home(user):
        user.project = user.mkdir(user.home / "app")
        jail = LiveJail(user, "--set", "jail.ask=wait", "--set", "jail.ask-once=yes.test, no.test",
                        "--set", "network.*.test=ask")
        for host, answer in (("yes.test", "approve"), ("no.test", "deny")):
            jail.send(f"curl -s https://{host}/")
            wait_for(user.pending)
            ok(user.agentjail(answer, "--always", user.pending()[0]["id"]))
            jail.result()
        jail.finish()
        run(*TAR, "--sort=name", "-cJf", Path(__file__).with_name("new-answers.tar.xz"), "-C",
            user.home, ".local/share/agentjail/answers")
