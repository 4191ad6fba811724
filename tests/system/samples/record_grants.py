"""
Recorded grants-N.tar.xz. When the format of kept grants changes, add another with the new release:

    scripts/test samples/record_grants.py
"""

from pathlib import Path

from rig.laptop import run
from rig.samples import TAR, fixed_home
from rig.user import ok


def test_record_grants(user):
    """A kept grant of each kind."""
    with fixed_home(user):
        user.project = user.mkdir(user.home / "app")
        user.write(user.project / ".env", "KEY=sk_live_dummyValue0123456789\n")
        user.write(user.home / "lib [1]/file", "library\n")
        user.mkdir(user.home / "a=b #c")
        ok(user.agentjail(
            "grant", "--always", "--read", ".env", "--read", r"../lib \[1]", "--write", "../a=b #c",
            "--allow", "*.a.test", "--allow", "localhost:5432", "--publish", "0:5173",
            "--set", "secrets.TOKEN=a.test,b.test", "--set", "secrets.TOKEN.command=echo dummy",
            "--set", "http.DELETE a.test/**=deny", "--set", "commands.git push=deny",
            "--set", "services.browser a.test=allow"))
        run(*TAR, "--sort=name", "-cJf", Path(__file__).with_name("new-grants.tar.xz"), "-C",
            user.home, "--exclude=.local/state", ".")
