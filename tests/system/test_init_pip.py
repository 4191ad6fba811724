"""How `agentjail init` learns pip's registries."""

import pytest

from rig.user import ok

pytestmark = pytest.mark.large


def init(user, **options):
    user.write(user.project / "pyproject.toml")
    result = user.agentjail("init", **options)
    ok(result)
    text = (user.project / ".agentjail.ini").read_text()
    return [line for line in text.splitlines() if " = allow" in line and line[0] != "#"], result


def test_the_most_specific_setting_wins_and_extra_indexes_are_added(user):
    user.write(user.home / ".config/pip/pip.conf", """
        [global]
        index-url = https://overridden.test/simple
        extra-index-url =
            https://one.test/simple
            https://me:secret@two.test/simple
        [install]
        index-url = https://main.test/simple
    """)
    hosts, _ = init(user)
    assert hosts == [f"{name}.test:443 = allow private" for name in ("main", "one", "two")]


def test_a_pip_that_hides_its_default_hosts_gets_a_warning(user):
    no_settings = {"PIP_CONFIG_FILE": "/dev/null"}
    hosts, result = init(user, env=no_settings)
    assert len(hosts) == 2 and "warning" not in result.stderr

    # This python3 stands for a pip whose internal modules have been renamed.
    (user.project / ".agentjail.ini").unlink()
    ok(user.agentjail("trust", "--revoke"))
    tools = user.home / ".pyenv/shims"
    user.write(tools / "python3", '#!/bin/sh\n[ "$1" = -m ] && exec /usr/bin/python3 "$@"\n', 0o755)
    hosts, result = init(user, env={**no_settings, "PATH": f"{tools}:{user.env['PATH']}"})
    assert hosts == [] and result.stderr.count("pip did not name its default hosts") == 1
