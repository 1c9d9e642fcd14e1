"""The only way out of the namespace: a relay to the package registries, which is open only during installs."""

import contextlib
import json
import os
import re
import socket
import subprocess
import threading
from collections.abc import Iterator
from urllib.parse import urlsplit

from .errors import SurveyError

Registry = tuple[str, int]


def serve(channel: socket.socket) -> None:
    """Runs outside the namespace. It names the registries, and hands over a connection to one on request."""
    registries = find_registries()
    # Connections are made one at a time, so one lost lookup would hold up all the others.
    addresses = [(socket.gethostbyname(host), port) for host, port in registries]
    channel.send(json.dumps(registries).encode())

    def connect_on_request() -> None:
        while request := channel.recv(16):
            try:
                with socket.create_connection(addresses[int(request)]) as connection:
                    socket.send_fds(channel, [b"+"], [connection.fileno()])
            except OSError:
                channel.send(b"-")

    threading.Thread(target=connect_on_request, daemon=True).start()


def find_registries() -> list[Registry]:
    """Asks npm and uv where they look packages up, and where a small package's files are."""
    compile_pip = "echo pip | uv pip compile - --quiet --no-header"
    script = f"npm config get registry && {compile_pip} --emit-index-url && {compile_pip} --format pylock.toml"
    asked = subprocess.run(script, shell=True, cwd="/", capture_output=True, text=True)
    if asked.returncode != 0:
        raise SurveyError(f"npm and uv must be on PATH, and reach their registries: {asked.stderr.strip()}")
    addresses = [urlsplit(url) for url in re.findall(r'https://[^\s"]+', asked.stdout)]
    return sorted({(address.hostname or "", address.port or 443) for address in addresses})


class Relay:
    """Runs inside the namespace. It copies bytes, so TLS still ends at the registry."""

    def __init__(self, channel: socket.socket) -> None:
        self.channel = channel
        self.registries: list[Registry] = [(host, port) for host, port in json.loads(channel.recv(65536))]
        self.lock = threading.Lock()
        self.is_open = False

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        self.is_open = True
        try:
            yield
        finally:
            self.is_open = False

    def carry(self, index: int, client: socket.socket) -> None:
        if not self.is_open:
            return
        with self.lock:
            self.channel.send(str(index).encode())
            _, descriptors, _, _ = socket.recv_fds(self.channel, 1, 1)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
            with socket.socket(fileno=descriptor) as registry:
                upload = threading.Thread(target=copy, args=(client, registry), daemon=True)
                upload.start()
                copy(registry, client)
                upload.join()


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 20):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
