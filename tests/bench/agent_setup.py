"""What granting five hooks, an MCP server of 30 files and five imports adds to an agent's start."""

import json
import shutil
from pathlib import Path

from harness import run_times
from redaction import command


def files():
    hooks = [{"type": "command", "command": f"sh ~/hooks/{number}.sh"} for number in range(5)]
    return {
        ".claude/settings.json": json.dumps({"hooks": {"PreToolUse": [{"hooks": hooks}]}}),
        ".claude.json": json.dumps({"mcpServers": {
            "own": {"command": "python3", "args": ["${HOME}/mcp/server.py"]}}}),
        ".claude/CLAUDE.md": "".join(f"@~/notes/{number}.md\n" for number in range(5)),
        "mcp/pyproject.toml": "",
        "mcp/server.py": "import tools\n",
        **{f"mcp/tools/t{number}.py": "print(len(list(range(9))))\n" * 100 for number in range(30)},
        **{f"hooks/{number}.sh": "grep -q 'rm -rf' && exit 2\n" * 20 for number in range(5)},
        **{f"notes/{number}.md": "Prefer short names.\n" * 50 for number in range(5)},
    }


def main():
    homes = Path.home() / "agent-setup"
    tuned = command(homes / "tuned", files())
    without = [*tuned[:-2], "--set=jail.setup-files=", *tuned[-2:]]
    granted, plain = run_times([tuned, without], 100)
    print(f"an agent's start, with 42 files that its settings name: {granted / plain:.2f} times "
          f"that without, {(granted - plain) * 1000:.1f} ms more")
    shutil.rmtree(homes)
