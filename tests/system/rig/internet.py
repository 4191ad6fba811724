"""Test hosts, in a second network namespace. One veth pair links it to that of laptop.py."""

import contextlib
import os
import socket
import subprocess
import sys
from pathlib import Path

from rig.laptop import UID, replace, run, wait_for

LAPTOP = "203.0.113.1"
WEB = "203.0.113.10"
WEB_V6 = "2001:db8::10"
SILENT = "203.0.113.11"
MODEL = "203.0.113.20"
MIRROR = "203.0.113.30"
FORGE = "203.0.113.31"
RESOLVER = "203.0.113.53"
PRIVATE = "10.99.0.10"
ECHO_PORT, BANNER_PORT, SINK_PORT, SOURCE_PORT = 7, 25, 9, 19

NAMES = {
    "allowed.test": [WEB],
    "sub.allowed.test": [WEB],
    "other.test": [WEB],
    "denied.test": [WEB],
    "v6.test": [WEB_V6],
    "half-dead.test": ["2001:db8::dead", WEB],
    "intranet.test": [PRIVATE],
    "loopback.test": ["127.0.0.1"],
    "mapped.test": ["::ffff:127.0.0.1"],
    "laptop.test": [LAPTOP],
    "kept.test": [MIRROR],
    "unkept.test": [MIRROR],
    "unnamed.test": [MIRROR],  # The server's certificate lacks this name.
    "api.github.com": [MIRROR],
    "github.com": [FORGE],
    "api.anthropic.com": [MODEL],
    "platform.claude.com": [MODEL],
    "api.openai.com": [MODEL],
    "auth.openai.com": [MODEL],
    "chatgpt.com": [MODEL],
    "generativelanguage.googleapis.com": [MODEL],
    "cloudcode-pa.googleapis.com": [MODEL],
    "oauth2.googleapis.com": [MODEL],
    "www.googleapis.com": [MODEL],
    "mcp-proxy.anthropic.com": [MODEL],
    "bedrock-runtime.us-east-1.amazonaws.com": [MODEL],
    "aiplatform.googleapis.com": [MODEL],
    "mcp.test": [MODEL],
    "tools.test": [MODEL],
    "login.test": [MODEL],
}

LONG_TEXT = ",".join(letter * 250 for letter in "abc")  # more than the 512 bytes of plain DNS
RECORDS = (
    "--srv-host=_mongodb._tcp.allowed.test,sub.allowed.test,8080",
    "--srv-host=_own._tcp.allowed.test,sub.allowed.test,8080",
    "--txt-record=allowed.test,replicaSet=test",
    f"--txt-record=other.test,{LONG_TEXT}",
    "--mx-host=allowed.test,sub.allowed.test",
)

NGINX = """
daemon off; master_process off; pid {0}/nginx.pid; error_log {0}/nginx.err;
events {{ worker_connections 900; }}
http {{
    log_format names '$host $ssl_server_name $request_uri';
    access_log {0}/nginx.log names;
    client_body_temp_path {0}; proxy_temp_path {0}; fastcgi_temp_path {0};
    uwsgi_temp_path {0}; scgi_temp_path {0};
    server {{
        listen {1}:80 backlog=1024; listen {1}:443 ssl; listen {1}:8080;
        listen [{2}]:80; listen {3}:80;
        ssl_certificate {0}/server.pem; ssl_certificate_key {0}/server.key;
        return 200 'hello from $host\\n';
    }}
}}
"""

SSHD = """
ListenAddress {1}
HostKey {0}/host_key
AuthorizedKeysFile {0}/user_key.pub
PidFile none
StrictModes no
UsePAM no
"""


class Internet(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.ca = directory / "ca.pem"
        self.holder = None

    def __enter__(self):
        super().__enter__()
        self.directory.mkdir()
        self.make_network()
        self.make_keys()
        self.start_servers()
        replace("/etc/resolv.conf", f"nameserver {RESOLVER}\n")
        return self

    def spawn(self, *command, **options):
        process = subprocess.Popen([str(word) for word in command], **options)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def inside(self, *command):
        return ("nsenter", f"--net=/proc/{self.holder.pid}/ns/net", *command)

    def make_network(self):
        self.holder = self.spawn("unshare", "--net", "sleep", "infinity")
        own = os.readlink("/proc/self/ns/net")
        wait_for(lambda: os.readlink(f"/proc/{self.holder.pid}/ns/net") != own)

        run("ip", "link", "add", "wan", "type", "veth", "peer", "wan", "netns", self.holder.pid)
        theirs = [f"{address}/24"
                  for address in (WEB, SILENT, MODEL, MIRROR, FORGE, RESOLVER, PRIVATE)]
        sides = (
            (("ip",), [f"{LAPTOP}/24", "10.99.0.1/24", "2001:db8::1/64 nodad"]),
            (self.inside("ip"), [*theirs, f"{WEB_V6}/64 nodad"]),
        )
        for ip, addresses in sides:
            script = [f"address add {address} dev wan" for address in addresses]
            script += ["link set wan up", "link set lo up", ""]
            run(*ip, "-batch", "-", input="\n".join(script), text=True)

    def make_keys(self):
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = ",".join(f"DNS:{name}" for name in NAMES if name != "unnamed.test")
        names += f",IP:{MIRROR},IP:127.0.0.1"
        script = f"""
            {request} -subj /CN=test-ca -keyout ca.key -out ca.pem
            {request} -subj /CN=test -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem \
                -addext subjectAltName={names} -addext basicConstraints=CA:FALSE
            ssh-keygen -q -t ed25519 -N '' -f host_key
            ssh-keygen -q -t ed25519 -N '' -f user_key
            chown {UID} user_key
        """
        run("sh", "-ec", script, cwd=self.directory, stderr=subprocess.DEVNULL)

    def start_servers(self):
        here = self.directory
        (here / "nginx.conf").write_text(NGINX.format(here, WEB, WEB_V6, PRIVATE))
        (here / "sshd.conf").write_text(SSHD.format(here, WEB))
        (here / "hosts").write_text(
            "".join(f"{address} {name}\n" for name, found in NAMES.items() for address in found)
        )
        Path("/run/sshd").mkdir()

        commands = {
            (WEB, 80): ("nginx", "-e", here / "nginx.err", "-c", here / "nginx.conf"),
            (WEB, 22): ("/usr/sbin/sshd", "-D", "-f", here / "sshd.conf"),
            (WEB, SOURCE_PORT): (sys.executable, Path(__file__).with_name("raw_servers.py"), WEB),
            (RESOLVER, 53): (
                "dnsmasq", "--keep-in-foreground", "--conf-file=/dev/null", "--no-resolv",
                "--no-hosts", "--local=/#/", "--user=root", "--pid-file=",
                f"--addn-hosts={here}/hosts", "--log-queries",
                f"--log-facility={here}/resolver.log", *RECORDS,
            ),
        }
        servers = {address: self.spawn(*self.inside(*command))
                   for address, command in commands.items()}
        for address, server in servers.items():
            wait_for(lambda: accepts(address) or server.poll() is not None)
            assert server.returncode is None, f"{commands[address]} ended at its start"

    def resolver_log(self):
        return (self.directory / "resolver.log").read_text()

    def web_log(self):
        return (self.directory / "nginx.log").read_text()


def accepts(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0
