"""Real apps build and start on a redacted .env file."""

from pathlib import Path

import pytest

from rig.laptop import UID, run
from rig.user import ok

pytestmark = pytest.mark.large

BUILD = Path(__file__).parents[2] / "build"
AGENT = ("-p", "agent")
CANARY = "canary4f9Qz7Lm2Xw8Rt5Yb1"


def install(user, name):
    assert (BUILD / name / "node_modules").exists(), "run scripts/install-workday"
    run("cp", "-a", BUILD / name / "node_modules", user.project)
    run("chown", "-hR", f"{UID}:{UID}", user.project)


def test_vite_builds_with_the_public_url_and_a_placeholder(user):
    install(user, "workday")
    text = f"VITE_API_URL=https://api.example.org/v1\nAPI_KEY={CANARY}\n"
    env = user.write(user.project / ".env", text)
    user.write(user.project / "index.html", '<script type="module" src="/main.js"></script>')
    user.write(user.project / "main.js", "fetch(`${import.meta.env.VITE_API_URL}/items`, KEY)")
    user.write(user.project / "vite.config.mjs", """
        import {loadEnv} from "vite"
        export default {define: {KEY: JSON.stringify(loadEnv("production", ".", "").API_KEY)}}
    """)
    build = "node_modules/.bin/vite build -l silent && cat dist/assets/*.js"

    bundle = ok(user.jailed(f"{build} && echo DEBUG=1 >>.env", *AGENT))
    assert "https://api.example.org/v1/items" in bundle
    assert "agentjail" in bundle and CANARY not in bundle
    assert env.read_text() == text + "DEBUG=1\n"
    assert CANARY in ok(user.free(build))


@pytest.mark.gates("seccomp")
def test_a_node_app_logs_in_to_the_local_postgres(user, internet):
    install(user, "node-app")
    [*_, programs] = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    data = user.outside / "db"
    ok(user.free(f"{programs}/initdb -N -A scram-sha-256 -U app --pwfile <(echo local) {data}"))
    server = user.start(programs / "postgres", "-D", data, "-k", user.outside, "-p", "5439")
    assert any("ready to accept connections" in line for line in server.stderr)
    user.write(user.project / ".env", f"""\
        DATABASE_URL=postgres://app:local@localhost:5439/postgres
        STRIPE_SECRET_KEY=sk_live_{CANARY}
    """)
    user.write(user.project / "app.js", """
        require("dotenv").config()
        const client = new (require("pg").Client)(process.env.DATABASE_URL)
        client.connect().then(() => client.query("select current_user")).then(result => {
            console.log(result.rows[0].current_user, process.env.STRIPE_SECRET_KEY)
            return client.end()
        })
    """)

    output = ok(user.jailed("node app.js", *AGENT, "--allow", "localhost:5439"))
    assert output.startswith("app sk_live_") and CANARY not in output
    assert ok(user.free("node app.js")) == f"app sk_live_{CANARY}\n"
    server.terminate()
    server.communicate()
