"""Answers HTTP requests in place of the vendors and of local programs, from the routes in the setups."""

import base64
import contextlib
import functools
import json
import socket
from fnmatch import fnmatchcase
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from . import network
from .servers import Json, Route, Server

PORTS = {"http": 80, "https": 443}


class StandIns:
    def __init__(self, servers: list[Server], authority: network.Authority) -> None:
        self.authority = authority
        self.routes = [
            (route, route.credential and server.credential(route.credential))
            for server in servers
            for route in server.setup.routes
        ]
        self.requests: list[str] = []
        listeners = {(network.VENDORS, port, scheme) for scheme, port in PORTS.items()}
        for url in (urlsplit(route.url) for route, _ in self.routes):
            address = "127.0.0.1" if url.hostname in ("localhost", "127.0.0.1") else network.VENDORS
            listeners.add((address, url.port or PORTS[url.scheme], url.scheme))
        for address, port, scheme in listeners:
            network.listen(address, port, functools.partial(self.serve, scheme))

    def serve(self, scheme: str, connection: socket.socket) -> None:
        with self.authority.accept(connection) if scheme == "https" else connection as stream:
            Exchange(stream, self, scheme)

    def take_requests(self) -> list[str]:
        """The requests since the last time, each with the status that it got."""
        requests, self.requests = self.requests, []
        return requests

    def find(self, method: str, url: str) -> tuple[Route, str | None] | None:
        def plain(url: str) -> str:
            return url.replace("//127.0.0.1", "//localhost").replace(":443/", "/")

        for route, credential in self.routes:
            if fnmatchcase(method, route.method) and fnmatchcase(plain(url), plain(route.url)):
                return route, credential
        return None


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, connection: socket.socket, stand_ins: StandIns, scheme: str) -> None:
        self.stand_ins, self.scheme = stand_ins, scheme
        super().__init__(connection, ("", 0), None)  # type: ignore[arg-type]

    def answer(self) -> None:
        body = self.read_body()
        url = f"{self.scheme}://{self.headers['Host']}{self.path.partition('?')[0]}"
        route, credential = self.stand_ins.find(self.command, url) or (Route(url, status=404), None)
        if credential and credential not in self.everything_sent(body):
            route = Route(url, status=401, json={"error": "The credential is missing or wrong."})
        if route.tools:
            route = answer_mcp(route, self.command, body)
        content = (route.text if route.json is None else json.dumps(route.json)).encode()
        self.stand_ins.requests.append(f"{route.status} {self.command} {url}")
        self.send_response(route.status)
        self.send_header("Content-Type", route.type if route.json is None else "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def read_body(self) -> bytes:
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while size := int(self.rfile.readline().strip() or b"0", 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def everything_sent(self, body: bytes) -> str:
        with contextlib.suppress(ValueError):
            body += base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "), validate=True)
        return f"{self.path}{self.headers}{body.decode('latin-1')}"

    def log_message(self, format: str, *args: object) -> None:
        """Requests go into the results, and not onto the screen."""


def answer_mcp(route: Route, method: str, body: bytes) -> Route:
    """A Streamable HTTP endpoint with no sessions."""
    if method != "POST":
        return Route(route.url, status=405)
    request = json.loads(body)
    if "id" not in request:
        return Route(route.url, status=202)
    answers = {tool["name"]: tool["answer"] for tool in route.tools}
    reply: Json
    match request.get("method"):
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "stand-in", "version": "1.0.0"}}
            reply = {"result": {"protocolVersion": request["params"]["protocolVersion"], **about}}
        case "tools/list":
            tools = [{"inputSchema": {"type": "object"}} | tool for tool in route.tools]
            reply = {"result": {"tools": [{key: tool[key] for key in tool if key != "answer"} for tool in tools]}}
        case "tools/call" if request["params"]["name"] in answers:
            reply = {"result": {"content": [{"type": "text", "text": answers[request["params"]["name"]]}]}}
        case _:
            reply = {"error": {"code": -32601, "message": "Method not found"}}
    message = json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply})
    return Route(route.url, type="text/event-stream", text=f"event: message\ndata: {message}\n\n")
