"""What runs have left on disk, beyond what agentjail keeps on purpose."""

import contextlib
import re
from pathlib import Path

from rig.laptop import run
from rig.user import listing

KEPT_ON_PURPOSE = re.compile(r"""
    \.(config|cache|local(/share|/state)?)(/agentjail)?
  | \.cache/agentjail/scratch
  | \.local/share/agentjail/(places|directories|untracked)(/[0-9a-f]{64})?
  | \.local/share/agentjail/projects(/[^./]+)?
  | \.local/share/agentjail/reviews
  | \.local/share/agentjail/checkpoints(/(?!.*\.agentjail-).*)?
  | \.local/share/agentjail/homes(/(?!.*\.agentjail-).*)?
  | \.local/state/agentjail/(git-copies|swept|runtime(/askers)?)
  | \.local/state/agentjail/projects(/[^/]+(/unsearched-1)?)?
  | \.local/state/agentjail/runs(/[0-9a-f]{12}(/(audit|summary)\.jsonl|/watched)?)?
  | \.local/state/agentjail/unshown(/[^/]+)?
  | runtime/agentjail(/askers)?
""", re.X)


class Leftovers(contextlib.AbstractContextManager):
    """Gives the user a runtime directory and an empty /tmp, and lists the home as it is now."""

    def __init__(self, user):
        self.user = user
        user.env["XDG_RUNTIME_DIR"] = str(user.mkdir(user.home / "runtime"))
        self.before = set(listing(user.home))

    def __enter__(self):
        run("mount", "-t", "tmpfs", "tmpfs", "/tmp")
        return self

    def __exit__(self, *_):
        run("umount", "--lazy", "/tmp")

    def found(self):
        in_home = [path for path in listing(self.user.home)
                   if path not in self.before and not KEPT_ON_PURPOSE.fullmatch(path)]
        return in_home + list(Path("/tmp").iterdir())
