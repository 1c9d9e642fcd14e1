"""Makes a namespace that has only loopback look like the internet: addresses, names and certificates."""

import contextlib
import functools
import re
import socket
import ssl
import struct
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from .registries import Relay

# Reserved for documentation. Toolweir takes these for public addresses, as it would a vendor's.
SUBNET = "203.0.113"
VENDORS = f"{SUBNET}.1"
SYSTEM_AUTHORITIES = Path("/etc/ssl/certs/ca-certificates.crt")


def start(relay: Relay) -> None:
    """Every name then leads to the stand-ins, except that each registry's leads to the relay."""
    # The route has a table of its own. In the usual one, it would make these addresses the machine's own, to which
    # Toolweir lets no server connect.
    commands = f"""link set lo up
        rule add to {SUBNET}.0/24 lookup 100
        route add local {SUBNET}.0/24 dev lo src 127.0.0.1 table 100"""
    subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)
    addresses: dict[str, str] = {}
    for index, (host, port) in enumerate(relay.registries):
        listen(addresses.setdefault(host, f"{SUBNET}.{10 + index}"), port, functools.partial(relay.carry, index))
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind(("127.0.0.1", 53))
    threading.Thread(target=answer_lookups, args=(resolver, addresses), daemon=True).start()


def listen(address: str, port: int, handle: Callable[[socket.socket], None]) -> None:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
    listener.bind((address, port))
    listener.listen(256)

    def serve_one(connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            handle(connection)

    def accept_all() -> None:
        while True:
            threading.Thread(target=serve_one, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept_all, daemon=True).start()


def answer_lookups(resolver: socket.socket, addresses: dict[str, str]) -> None:
    while True:
        query, peer = resolver.recvfrom(4096)
        with contextlib.suppress(IndexError, OSError):
            resolver.sendto(answer_lookup(query, addresses), peer)


def answer_lookup(query: bytes, addresses: dict[str, str]) -> bytes:
    """Answers a DNS question for an IPv4 address, and any other with no records."""
    labels, position = [], 12
    while length := query[position]:
        labels.append(query[position + 1 : position + 1 + length].decode("latin-1").lower())
        position += 1 + length
    wants_address = query[position + 1 : position + 3] == b"\0\1"
    reply = query[:2] + struct.pack("!5H", 0x8180, 1, wants_address, 0, 0) + query[12 : position + 5]
    address = socket.inet_aton(addresses.get(".".join(labels), VENDORS))
    return reply + struct.pack("!3HIH", 0xC00C, 1, 1, 60, 4) + address if wants_address else reply


class Authority:
    """A certificate authority that only the namespace trusts. It signs for any name that a client asks for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.certificate = folder / "authority.pem"
        self.lock = threading.Lock()
        folder.mkdir(mode=0o700, exist_ok=True)
        if not self.certificate.exists():
            self.sign("authority", "-addext", "keyUsage=critical,keyCertSign")

    def sign(self, name: str, *options: str) -> None:
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365"
        files = ["-subj", f"/CN={name[:64]}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command.split(), *files, *options], cwd=self.folder, check=True, capture_output=True)

    def context_for(self, host: str) -> ssl.SSLContext:
        with self.lock:
            if not (self.folder / f"{host}.pem").exists():
                signer = ["-CA", "authority.pem", "-CAkey", "authority.key", "-addext", "basicConstraints=CA:FALSE"]
                self.sign(host, *signer, "-addext", f"subjectAltName=DNS:{host},IP:127.0.0.1")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / f"{host}.pem", self.folder / f"{host}.key")
        return context

    def accept(self, connection: socket.socket) -> ssl.SSLSocket:
        def choose(tls: ssl.SSLSocket | ssl.SSLObject, host: str | None, _: object) -> None:
            # The name becomes a file's name and part of a command line.
            if host and re.fullmatch(r"\w[\w-]*(\.[\w-]+)+", host):
                tls.context = self.context_for(host)

        context = self.context_for("localhost")
        context.sni_callback = choose
        return context.wrap_socket(connection, server_side=True)
