"""Jails from `agentjail start`."""

import json
import textwrap

from rig.laptop import wait_for
from rig.user import ok


def start(user, script, *flags, **options):
    """Starts a shell script, and returns the run's id."""
    command = ("start", *flags, "--", "bash", "-c", textwrap.dedent(script))
    return ok(user.agentjail(*command, **options)).strip()


def output(user, run):
    return ok(user.agentjail("log", "--output", run))


def await_output(user, run, text):
    wait_for(lambda: text in output(user, run))


def listed(user, *flags):
    lines = ok(user.agentjail("ps", "--json", *flags)).splitlines()
    return {each["run"]: each for each in map(json.loads, lines)}
