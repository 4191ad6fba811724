"""A server that logs each request whole, with and without TLS.

    mirror.py LOG ADDRESS CERTIFICATE KEY
"""

import hashlib
import http.server
import json
import os
import socket
import ssl
import struct
import sys
import threading


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    release = threading.Semaphore(0)

    def read_body(self):
        if self.headers["Transfer-Encoding"] is None:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            chunks.append(chunk)
        return b"".join(chunks)

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def serve(self):
        body = self.read_body()
        with open(sys.argv[1], "a") as log:
            print(json.dumps({
                "line": self.requestline.rsplit(" ", 1)[0],
                "headers": {name.lower(): value for name, value in self.headers.items()},
                "body": body.decode() if len(body) < 999 else hashlib.sha256(body).hexdigest(),
                "port": self.client_address[1],
            }), file=log)

        if self.path == "/socket":
            self.reply(101)
            self.wfile.write(self.rfile.readline().upper())
        elif self.path == "/events":
            self.reply(200, b"one\n", **{"Content-Length": 8})
            self.release.acquire()
            self.wfile.write(b"two\n")
        elif self.path in ("/reset", "/close"):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\none\n")
            self.release.acquire()
            self.close_connection = True
            if self.path == "/reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER,
                                           struct.pack("ii", 1, 0))
                os.close(self.connection.detach())
        elif self.path == "/release":
            self.release.release()
            self.reply(200)
        elif self.path == "/away":
            self.reply(302, Location="https://other.test/")
        else:
            self.reply(200, body or b"{}")

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def log_message(self, *_):
        pass


def main(_, address, certificate, key):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    plain, secure = (http.server.ThreadingHTTPServer((address, port), Handler)
                     for port in (80, 443))
    secure.socket = tls.wrap_socket(secure.socket, server_side=True, do_handshake_on_connect=False)
    plain.handle_error = secure.handle_error = lambda *_: None
    threading.Thread(target=plain.serve_forever).start()
    print("ready", flush=True)
    secure.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
