"""A pytest plugin: narrows tests/system to selection.txt, unless -k makes a choice of its own."""

import re
from pathlib import Path

import pytest

LINES = (Path(__file__).parent.parent / "selection.txt").read_text().splitlines()
RULES = [line for line in LINES if line and not line.startswith("#")]


def matches(rule, item):
    pattern = ".*".join(map(re.escape, rule.removeprefix("!").split("*")))
    return re.match(pattern, item.nodeid)


def is_selected(item):
    matching = [rule for rule in RULES if matches(rule, item)]
    return matching and not matching[-1].startswith("!")


def pytest_ignore_collect(collection_path, config):
    """Under emulation, importing a file of tests takes seconds."""
    name = collection_path.name
    if name.startswith("test_") and not config.option.keyword:
        return not any(rule.startswith(name) for rule in RULES)
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if config.option.keyword:
        return
    for rule in RULES:
        if not any(matches(rule, item) for item in items):
            raise pytest.UsageError(f"tests/vm/selection.txt: no test matches {rule}")
    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)
