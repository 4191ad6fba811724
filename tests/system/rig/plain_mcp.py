"""An MCP server with one tool, and no login. It runs on standard streams, or on an HTTP port."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(call, tool):
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": tool, "version": "1"}},
        "tools/list": {"tools": [{"name": tool, "description": f"Picks a {tool}.",
                                  "inputSchema": {"type": "object", "properties": {}}}]},
        "ping": {},
    }
    outcome = ({"result": results[call["method"]]} if call["method"] in results
               else {"error": {"code": -32601, "message": "Method not found"}})
    return json.dumps({"jsonrpc": "2.0", "id": call["id"], **outcome})


def serve_streams(tool):
    for call in map(json.loads, sys.stdin):
        if "id" in call:
            print(answer(call, tool), flush=True)


class Handler(BaseHTTPRequestHandler):
    """The path's last part names the tool."""

    def do_POST(self):
        call = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = answer(call, self.path.rpartition("/")[2]).encode() if "id" in call else b""
        self.send_response_only(200 if body else 202)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send_response_only(404 if "well-known" in self.path else 405)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_DELETE = do_GET


if __name__ == "__main__":
    server = ThreadingHTTPServer((sys.argv[1], 0), Handler)
    server.handle_error = lambda *_: None  # Agents drop idle connections as they exit.
    print(server.server_port, flush=True)
    server.serve_forever()
