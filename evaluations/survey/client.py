"""An MCP client that offers the project as its root, says yes to every dialog, and makes one call."""

import contextlib
import json
import subprocess
import threading
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from .account import Account, Cost
from .servers import Json, Server

PATIENCE_SECONDS = 180
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {"roots": {"listChanged": True}, "elicitation": {"form": {}}},
    "clientInfo": {"name": "survey", "version": "1.0.0"},
}


@dataclass
class Conversation:
    tools: list[Json] = field(default_factory=list)
    dialogs: list[str] = field(default_factory=list)
    # The call's result, or else why there is none.
    result: Json | None = None
    failure: str | None = None
    requests: list[str] = field(default_factory=list)
    start_seconds: float = 0
    call_seconds: float = 0


class NoAnswerError(Exception):
    """The server ended, timed out or sent an error."""


def converse(account: Account, entry: Json, server: Server, log: Path) -> Conversation:
    """Starts the command of a client's entry, lists its tools and makes the server's call."""
    conversation, starting, calling = Conversation(), Cost(), Cost()
    command = [entry["command"], *entry.get("args", [])]
    with (
        log.open("wb") as stderr,
        account.start(command, (subprocess.PIPE, subprocess.PIPE, stderr), entry.get("env")) as process,
    ):
        client = Client(process, account.project, conversation.dialogs)
        try:
            with starting.measure():
                client.request("initialize", HELLO)
                client.send({"method": "notifications/initialized"})
                conversation.tools = client.list_tools()
            with calling.measure():
                conversation.result = client.request("tools/call", {"name": server.tool, "arguments": server.arguments})
        except NoAnswerError as error:
            conversation.failure = str(error)
        client.close()
    conversation.start_seconds, conversation.call_seconds = starting.seconds, calling.seconds
    return conversation


class Client:
    def __init__(self, process: subprocess.Popen[bytes], project: Path, dialogs: list[str]) -> None:
        assert process.stdin and process.stdout
        self.process, self.input, self.output = process, process.stdin, process.stdout
        self.project, self.dialogs = project, dialogs
        self.messages: SimpleQueue[Json | None] = SimpleQueue()
        self.last_id = 0
        threading.Thread(target=self.read_messages, daemon=True).start()

    def read_messages(self) -> None:
        for line in self.output:
            # Clients pass over the log lines that some servers print here.
            with contextlib.suppress(ValueError):
                if isinstance(message := json.loads(line), dict):
                    self.messages.put(message)
        self.messages.put(None)

    def send(self, message: Json) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.input.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
            self.input.flush()

    def request(self, method: str, params: Json) -> Json:
        self.last_id += 1
        self.send({"id": self.last_id, "method": method, "params": params})
        while True:
            try:
                message = self.messages.get(timeout=PATIENCE_SECONDS)
            except Empty:
                raise NoAnswerError(f"{method}: nothing came for {PATIENCE_SECONDS} seconds") from None
            if message is None:
                raise NoAnswerError(f"{method}: the server ended")
            if "method" in message and "id" in message:
                self.send({"id": message["id"], **self.answer(message)})
            elif message.get("id") == self.last_id:
                if "result" not in message:
                    raise NoAnswerError(f"{method}: {json.dumps(message.get('error'))}")
                return dict(message["result"])

    def list_tools(self) -> list[Json]:
        page = self.request("tools/list", {})
        tools = list(page["tools"])
        while page.get("nextCursor"):
            page = self.request("tools/list", {"cursor": page["nextCursor"]})
            tools += page["tools"]
        return tools

    def answer(self, request: Json) -> Json:
        match request["method"]:
            case "ping":
                return {"result": {}}
            case "roots/list":
                return {"result": {"roots": [{"uri": self.project.as_uri(), "name": self.project.name}]}}
            case "elicitation/create":
                self.dialogs.append(request["params"]["message"])
                fields = request["params"].get("requestedSchema", {}).get("properties", {})
                return {"result": {"action": "accept", "content": say_yes(fields)}}
            case _:
                return {"error": {"code": -32601, "message": "Method not found"}}

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError, subprocess.TimeoutExpired):
            self.input.close()
            self.process.wait(3)


def say_yes(fields: Json) -> dict[str, Any]:
    """Ticks each box of a form, and leaves the other fields as they are offered."""
    defaults = {name: schema["default"] for name, schema in fields.items() if "default" in schema}
    return defaults | {name: True for name, schema in fields.items() if schema.get("type") == "boolean"}
