"""A shell in a jail, for tests that act outside between its steps."""

import subprocess


class Shell:
    """A jail that runs one line at a time."""

    def __init__(self, user, *flags):
        self.jail = user.start_jailed('while read -r line; do (eval "$line"); echo "=$?"; done',
                                      *flags, stdin=subprocess.PIPE)
        self("true")

    def __call__(self, command):
        print(command, file=self.jail.stdin, flush=True)
        lines = []
        while (line := self.jail.stdout.readline()) and not line.startswith("="):
            lines.append(line)
        return "".join(lines) if line == "=0\n" else None
