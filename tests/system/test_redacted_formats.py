"""A redacted file is still valid to a standard reader, and has the same structure."""

import json
import random
import tomllib

import pytest

from rig.user import ok

SECRET = "Zq"
PIECES = [SECRET, '"', "'", '""', "''", "\\\\", '\\"', "\\n", "\\u0041", "\\\n  ", "\n", "\r\n",
          " ", "#", "=", ",", "}", "é", "token=", "--api-key ", "Bearer ", "https://u:", "@a.test/",
          "${A}", "ghp_q7Zr2LxV9kTb4NwE", "-----BEGIN PRIVATE KEY-----", "-----END"]
PLACES = ["token = %s", "note = %s", "env = { A = %s }", "args = ['--token', %s]",
          "a.'b'.headers.X = %s # why"]


def make_toml():
    chance = random.Random(1)
    tables = []
    while len(tables) < 400:
        quote = chance.choice(['"', "'", '"""', "'''"])
        value = quote + "".join(chance.choices(PIECES, k=chance.randint(0, 6))) + quote
        table = f"[t{len(tables)}]\n{chance.choice(PLACES) % value}\n"
        try:
            tomllib.loads(table)
        except tomllib.TOMLDecodeError:
            continue
        tables.append(table)
    return "".join(tables)


def shape(value):
    if isinstance(value, dict):
        return {key: shape(member) for key, member in value.items()}
    return [shape(item) for item in value] if isinstance(value, list) else type(value)


def leaks(settings):
    return [table["token"] for table in settings.values() if SECRET in table.get("token", "")]


@pytest.mark.parametrize("name, load", [("a.toml", tomllib.loads), ("a.json", json.loads)])
def test_awkward_strings_stay_valid_and_lose_their_secrets(user, name, load):
    text = make_toml()
    real = tomllib.loads(text)
    path = user.write(user.home / name, text if name == "a.toml" else json.dumps(real))
    shown = load(ok(user.jailed(f"cat {path}", "--set", f"filesystem.{path}=redact")))

    assert shape(shown) == shape(real)
    assert leaks(real) and not leaks(shown)
