"""A jail that stays up, with a shell in it that runs one line at a time."""

import subprocess

from rig.laptop import TIMEOUT, wait_for
from rig.user import ok

END = "end of the line, with status "
SHELL = f"""
    echo $AGENTJAIL
    while read -r line; do eval "$line" </dev/null 2>&1; echo "{END}$?"; done
"""


class LiveJail:
    def __init__(self, user, *flags, **options):
        self.user = user
        self.process = user.start_jailed(SHELL, *flags, stdin=subprocess.PIPE, **options)
        self.id = self.process.stdout.readline().strip()
        assert self.id, self.process.communicate()

    def send(self, line):
        print(line, file=self.process.stdin, flush=True)

    def result(self):
        """The status of the line that was sent, and its output and errors."""
        output = ""
        while END not in output:
            line = self.process.stdout.readline()
            assert line, (output, self.process.communicate())
            output += line
        output, _, status = output.partition(END)
        return int(status), output

    def run(self, line):
        self.send(line)
        return self.result()

    def grant(self, *arguments, **options):
        return self.user.agentjail("grant", "--run", self.id, *arguments, **options)

    def revoke(self, *arguments, **options):
        return self.user.agentjail("revoke", "--run", self.id, *arguments, **options)

    def answer(self, *command):
        """Waits for the only question, answers it with this subcommand, and returns it."""
        wait_for(self.user.pending)
        [question] = self.user.pending()
        ok(self.user.agentjail(*command, question["id"]))
        return question

    def finish(self):
        """Ends the shell, and returns the summary."""
        return self.process.communicate(timeout=TIMEOUT)[1]
