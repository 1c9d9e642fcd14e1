"""What both halves of the conformance run need: a home for Toolweir, and relays that stand around it."""

import asyncio
import json
import os
import re
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / "target/conformance"
TOKEN = "token-of-the-conformance-run"

# The user's consent, given once and for all. The fixtures hold nothing private.
CONFIG = """
[servers.fixture]
url = {url}
forward_roots = true
tools.'*' = {{ effect = "read", returns = ["untrusted"] }}
[[rules]]
tool = "fixture/*"
then = "allow"
despite = ["*"]
"""


class Home:
    def __init__(self, folder: str, url: str) -> None:
        Path(folder, "toolweir.toml").write_text(CONFIG.format(url=json.dumps(url)))
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": folder,
            "TOOLWEIR_CONFIG": f"{folder}/toolweir.toml",
            "TOOLWEIR_STATE": f"{folder}/state",
            "TOOLWEIR_TOKEN": TOKEN,
            "BROWSER": str(Path(__file__).with_name("browser.py")),
        }
        self.binary = os.environ["TOOLWEIR_BINARY"]

    def run(self, *args: str) -> str:
        ran = subprocess.run([self.binary, *args], env=self.env, input="", capture_output=True, text=True)
        return ran.stdout + ran.stderr

    def review(self) -> str:
        return self.run("review", "--danger-accept-flagged")

    @contextmanager
    def serving(self) -> Iterator[str]:
        """The gateway's address, behind a relay that adds the token, since the suite cannot."""
        command = [self.binary, "serve", "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True) as gateway:
            assert gateway.stderr
            port = re.search(r":(\d+)/mcp", gateway.stderr.readline())
            assert port
            threading.Thread(target=gateway.stderr.read, daemon=True).start()
            header = f"\r\nAuthorization: Bearer {TOKEN}\r\n\r\n".encode()
            try:
                yield relay(int(port[1]), lambda head, body: head[:-4] + header + body)
            finally:
                gateway.terminate()


@contextmanager
def home(url: str) -> Iterator[Home]:
    with tempfile.TemporaryDirectory() as folder:
        yield Home(folder, url)


def relay(port: int, edit: Callable[[bytes, bytes], bytes]) -> str:
    """Passes each request through `edit` on its way to `port`, and returns its own address."""

    async def forward(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while True:
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)\r\ncontent-length: *(\d+)", head)
            body = await reader.readexactly(int(length[1])) if length else b""
            if re.search(rb"(?i)\r\ntransfer-encoding: *chunked", head):
                body = await reader.readuntil(b"0\r\n\r\n")
            writer.write(edit(head, body))

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)

    async def join(near_reader: asyncio.StreamReader, near: asyncio.StreamWriter) -> None:
        far_reader, far = await asyncio.open_connection("127.0.0.1", port)
        tasks = [asyncio.create_task(forward(near_reader, far)), asyncio.create_task(copy(far_reader, near))]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        near.close()
        far.close()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def serve() -> None:
        await (await asyncio.start_server(join, sock=listener)).serve_forever()

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=asyncio.run, args=(serve(),), daemon=True).start()
    return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
