"""A company's server, over HTTPS: packages as plain files, and git under /git/.

    forge.py DIRECTORY ADDRESS PORT CERTIFICATE KEY

A repository needs LOGIN, or its password as a GitHub token, unless it is in /git/public/.
Each has Git LFS's batch API, with basic transfers.
"""

import base64
import contextlib
import http.server
import json
import os
import ssl
import subprocess
import sys
from pathlib import Path

LOGIN = "tester:hunter2"
BASICS = ["Basic " + base64.b64encode(login.encode()).decode()
          for login in (LOGIN, "x-access-token:hunter2")]


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path.startswith("/git/"):
            self.do_POST()
        else:
            super().do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.startswith("/git/"):
            self.send_error(404)
        elif self.headers["Authorization"] not in BASICS and "/git/public/" not in self.path:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()
        elif "/info/lfs/" in self.path:
            self.serve_lfs(body)
        else:
            self.serve_git(body)

    do_PUT = do_POST

    def serve_lfs(self, body):
        base, _, name = self.path.rpartition("/")
        if name == "batch":
            request = json.loads(body)
            for each in request["objects"]:
                href = f"https://{self.headers['Host']}{base}/{each['oid']}"
                each["actions"] = {request["operation"]: {"href": href}}
            answer = json.dumps({"objects": request["objects"]}).encode()
        elif not base.endswith("/objects"):
            return self.send_error(404)
        elif self.command == "PUT":
            Path(f"lfs-{name}").write_bytes(body)
            answer = b""
        else:
            answer = Path(f"lfs-{name}").read_bytes()
        self.send_response(200)
        self.send_header("Content-Type", "application/vnd.git-lfs+json")
        self.send_header("Content-Length", len(answer))
        self.end_headers()
        self.wfile.write(answer)

    def serve_git(self, body):
        path, _, query = self.path.partition("?")
        answer = subprocess.check_output(["git", "http-backend"], input=body, env={
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "tester",
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
        })
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer)

    def finish(self):
        """Sends TLS's close_notify, or GnuTLS takes a reply with no length for a truncated one."""
        super().finish()
        with contextlib.suppress(OSError):
            self.connection.unwrap()

    def log_message(self, *_):
        pass


def main(directory, address, port, certificate, key):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    server = http.server.ThreadingHTTPServer((address, int(port)), Handler)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)

    # git serves only its own user's repositories.
    owner = os.stat(directory)
    os.chdir(directory)
    os.setgid(owner.st_gid)
    os.setuid(owner.st_uid)
    server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
