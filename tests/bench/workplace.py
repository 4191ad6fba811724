"""A throw-away user, home and project, on a network of their own with one web server."""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BUILD = HERE.parents[1] / "build"
UID = 59000
SERVER = "203.0.113.10"
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 15000; }
http {
    access_log off; keepalive_requests 1000000; sendfile on; client_body_temp_path .;
    proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    server { listen 80 backlog=4096; listen 443 ssl; root .;
             ssl_certificate cert.pem; ssl_certificate_key key.pem; }
}
"""

# Streams 20 events for each request. An event holds the time at which it was sent.
EVENTS = """
import http.server, ssl, time
class Handler(http.server.BaseHTTPRequestHandler):
    disable_nagle_algorithm = True
    def do_GET(self):
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n")
        for _ in range(20):
            time.sleep(0.005)
            self.wfile.write(b"data: %f\\n" % time.monotonic())
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
server = http.server.HTTPServer(("", 8443), Handler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
"""

WIRE = """
ip link set lo up
ip link add wan type veth peer wan netns {pid}
ip address add 203.0.113.1/24 dev wan
ip link set wan up
nsenter -n -t {pid} sh -ec 'ip address add {server}/24 dev wan; ip link set wan up'
echo nameserver {server} >resolv.conf
mount --bind resolv.conf /etc/resolv.conf
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench.test \\
    -addext subjectAltName=DNS:bench.test -keyout key.pem -out cert.pem 2>/dev/null
echo small >small
truncate -s 1G large
"""


def run(*command, **options):
    subprocess.run([str(word) for word in command], check=True, **options)


def start(stack, *command, **options):
    process = subprocess.Popen([str(word) for word in command], **options)
    stack.callback(process.wait)
    stack.callback(process.kill)
    return process


def serve(stack, directory):
    """Every name under .test leads to the server."""
    directory.mkdir()
    run("mount", "-t", "tmpfs", "tmpfs", directory)  # The disk would slow the server unevenly.
    holder = start(stack, "unshare", "--net", "sh", "-c", "echo; exec sleep infinity",
                   stdout=subprocess.PIPE)
    holder.stdout.readline()
    run("sh", "-ec", WIRE.format(pid=holder.pid, server=SERVER), cwd=directory)
    (directory / "nginx.conf").write_text(NGINX)

    inside = ("nsenter", "-n", "-t", holder.pid)
    start(stack, *inside, "prlimit", "--nofile=16000", "nginx", "-e", "stderr", "-p", directory,
          "-c", "nginx.conf", cwd=directory)
    start(stack, *inside, "dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv",
          "--no-hosts", "--pid-file=", "--local=/#/", f"--address=/test/{SERVER}")
    start(stack, *inside, sys.executable, "-c", EVENTS, cwd=directory)
    for port in (80, 53, 8443):
        while True:
            with socket.socket() as probe:
                if probe.connect_ex((SERVER, port)) == 0:
                    break
            time.sleep(0.05)


@contextlib.contextmanager
def delegated_cgroup():
    """Root makes one for the unprivileged user, as systemd would."""
    mount = Path("/sys/fs/cgroup")
    mount /= "." if (mount / "cgroup.procs").exists() else "unified"
    own = mount / Path("/proc/self/cgroup").read_text().split("0::/")[1].strip()
    path = own / f"bench-{os.getpid()}"
    path.mkdir()
    for each in (path, path / "cgroup.procs"):
        os.chown(each, UID, UID)
    (path / "cgroup.procs").write_text("0")
    try:
        yield
    finally:
        (own / "cgroup.procs").write_text("0")
        (path / "cgroup.kill").write_text("1")  # Some of the peers leave processes behind.
        while "populated 1" in (path / "cgroup.events").read_text():
            time.sleep(0.01)
        path.rmdir()


@contextlib.contextmanager
def as_user(uid):
    """Root stays the saved id. A program that we start does not get it."""
    before = os.getuid()
    os.setresuid(uid, uid, 0)
    try:
        yield
    finally:
        os.setresuid(before, before, 0)


def furnish(stack, base, programs):
    """The user may be unable to reach the checkout, so all that they run is put here."""
    for name in ("bin", "home", "peers"):
        (base / name).mkdir()
    for program in programs.glob("agentjail*"):
        if program.is_file():
            shutil.copy(program, base / "bin")
    for source in HERE.glob("*.c"):
        run("cc", "-O2", "-D_GNU_SOURCE", "-o", base / "bin" / f"bench-{source.stem}", source)
    if (BUILD / "peers").exists():
        run("mount", "--bind", BUILD / "peers", base / "peers")
        stack.callback(run, "/bin/umount", "--lazy", base / "peers")
    for name, entry in (("passwd", f"{UID}::{base}/home:/bin/sh"), ("group", "")):
        (base / name).write_text(Path("/etc", name).read_text() + f"bench:x:{UID}:{entry}\n")
        run("mount", "--bind", base / name, Path("/etc", name))
    base.chmod(0o755)
    os.chown(base / "home", UID, UID)
    run(base / "bin/agentjail", "setup", stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def workplace(programs):
    if ctypes.CDLL(None).unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        raise OSError("cannot make the benchmarks' namespaces")
    run("mount", "--make-rprivate", "/")
    os.umask(0o022)

    with contextlib.ExitStack() as stack:
        # Not under /var/tmp, where a sandbox's own scratch would blur what is outside.
        run("mount", "--bind", stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")),
            base := Path("/mnt" if HERE.is_relative_to("/srv") else "/srv"))
        stack.callback(run, "/bin/umount", "--lazy", base)
        furnish(stack, base, programs)
        serve(stack, base / "server")
        stack.enter_context(delegated_cgroup())
        os.setgroups([])
        os.setresgid(UID, UID, 0)
        stack.enter_context(as_user(UID))

        config = base / "home/.config/agentjail/config.ini"
        config.parent.mkdir(parents=True)
        config.write_text(f"[jail]\ngate = seccomp\n[filesystem]\n{base}/bin = read\n")
        (base / "home/project").mkdir()
        os.chdir(base / "home/project")
        os.environ.clear()
        os.environ.update(HOME=str(base / "home"),
                          PATH=f"{base}/bin:{base}/peers/bin:/usr/bin:/bin")
        run("git", "init", "-q")
        yield
