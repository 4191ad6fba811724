"""A jail that makes and uses connections as a test tells it to."""

import contextlib
import socket
import subprocess
import threading

from rig.laptop import TIMEOUT, wait_for
from rig.user import ok

PROGRAM = """
    import errno, os, select, socket, ssl, sys
    kept = {}

    def dial(name, host, port):
        kept[name] = socket.create_connection((host, int(port)))

    def dial_without_blocking(name, host, port):
        kept[name] = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        kept[name].setblocking(False)
        result = kept[name].connect_ex((host, int(port)))
        if result == errno.EINPROGRESS:
            select.select([], [kept[name]], [])
            result = kept[name].getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        kept[name].setblocking(True)
        if result != 0:
            raise OSError(result, os.strerror(result))

    def tunnel(name, host, port):
        dial(name, "198.18.0.1", 61080)
        kept[name].sendall(f"CONNECT {host}:{port} HTTP/1.1\\r\\n\\r\\n".encode())
        return kept[name].recv(100).split()[1].decode()

    def get_over_tls(name, host):
        dial(name, host, 443)
        kept[name] = ssl.create_default_context().wrap_socket(kept[name], server_hostname=host)
        kept[name].sendall(f"GET / HTTP/1.1\\r\\nHost: {host}\\r\\n\\r\\n".encode())
        return kept[name].recv(4096).split()[1].decode()

    def await_end(name):
        while kept[name].recv(4096):
            pass

    def ping(name):
        kept[name].sendall(b"\\0ping")
        return kept[name].recv(100).decode().strip("\\0") or "closed"

    def resolve(host):
        return socket.gethostbyname(host)

    def listen(name, host, port):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        kept[name] = socket.create_server((host, int(port)), family=family)

    def accept(name):
        kept[name].accept()

    def close(name):
        kept.pop(name).close()

    print("ready", flush=True)
    for line in sys.stdin:
        action, *words = line.split()
        try:
            print(globals()[action](*words) or "ok", flush=True)
        except OSError as error:
            is_dns = isinstance(error, socket.gaierror)
            print("no such name" if is_dns else errno.errorcode.get(error.errno), flush=True)
"""


class Dialer:
    """Calling it runs one of the program's functions, and returns the result or the errno."""

    def __init__(self, user, *flags):
        self.user = user
        self.jail = user.start_jailed(user.python(PROGRAM), *flags, stdin=subprocess.PIPE)
        assert self.jail.stdout.readline() == "ready\n", self.jail.communicate()

    def __call__(self, *words):
        print(*words, file=self.jail.stdin, flush=True)
        return self.jail.stdout.readline().strip()

    def reaches(self, host, port, name="last"):
        """Whether a new connection is echoed. It stays open under `name`."""
        return self("dial", name, host, port) == "ok" and self("ping", name) == "ping"

    def grant(self, *options):
        ok(self.user.agentjail("grant", *options))

    def revoke(self, *options):
        ok(self.user.agentjail("revoke", *options))

    def answer(self, subject, *command):
        [question] = wait_for(self.user.pending)
        assert question["subject"] == subject
        ok(self.user.agentjail(*command, question["id"]))

    def finish(self):
        """Ends the jail, and returns its summary."""
        return self.jail.communicate(timeout=TIMEOUT)[1]


class EchoServer(contextlib.AbstractContextManager):
    """A server of the host's. `clients` has the connections that it has accepted."""

    def __init__(self, address="127.0.0.1", port=0):
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.listener = socket.create_server((address, port), family=family)
        self.port = self.listener.getsockname()[1]
        self.subject = f"localhost:{self.port}"
        self.clients = []
        threading.Thread(target=self.serve, daemon=True).start()

    def serve(self):
        with contextlib.suppress(OSError):
            while True:
                self.clients.append(self.listener.accept()[0])
                threading.Thread(target=self.echo, args=self.clients[-1:], daemon=True).start()

    def echo(self, client):
        with contextlib.suppress(OSError):
            while data := client.recv(100):
                client.sendall(data)

    def __exit__(self, *failure):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
