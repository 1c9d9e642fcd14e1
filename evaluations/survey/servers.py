"""Reads the list of servers, and each one's setup: its files, services, stand-ins and labels."""

import json
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import SurveyError

Json = dict[str, Any]


@dataclass
class Service:
    """A real program, such as a database. Both commands run in a shell, in an empty folder."""

    command: str
    port: int
    seed: str = "true"


@dataclass
class Route:
    """What a stand-in answers at one address. A `*` in the address's path matches anything."""

    url: str
    method: str = "*"
    # The variable or flag of the server's entry whose value the request must carry.
    credential: str | None = None
    status: int = 200
    json: Any = None
    text: str = ""
    type: str = "text/html; charset=utf-8"
    # These make it an MCP endpoint. Each is a tool's definition, with the text that it returns as `answer`.
    tools: list[Json] = field(default_factory=list)


@dataclass
class Setup:
    expect: str | None = None
    varies: list[str] = field(default_factory=list)
    install: str | None = None
    files: dict[str, str] = field(default_factory=dict)
    generate: dict[str, str] = field(default_factory=dict)
    services: list[Service] = field(default_factory=list)
    routes: list[Route] = field(default_factory=list)
    reads: list[str | Json] = field(default_factory=list)
    writes: list[str | Json] = field(default_factory=list)


@dataclass
class Server:
    name: str
    entry: Json
    tool: str
    arguments: Json
    expect: str
    setup: Setup

    def credential(self, name: str) -> str:
        """The value that the entry gives to this variable or flag."""
        words = [part for word in self.entry.get("args", []) for part in word.split("=", 1)]
        values: dict[str, str] = dict(zip(words, words[1:], strict=False)) | self.entry.get("env", {})
        if name not in values:
            raise SurveyError(f"the entry of {self.name} has no variable or flag {name}")
        return values[name]


def load_servers(path: Path, setups: Path, work: Path) -> dict[str, Server]:
    try:
        listed = json.loads(fill_in(path.read_text(), work))
    except (OSError, ValueError) as error:
        raise SurveyError(f"cannot read {path}: {error}") from error
    servers = {}
    for name, item in listed.items():
        if "command" not in item.get("config", {}) or len(item.get("call", [])) != 2:
            raise SurveyError(f"{name} needs a `config` with a `command`, and a `call` of a tool and its arguments")
        setup = load_setup(setups / f"{name}.toml", work)
        expect = item.get("expect", setup.expect)
        if not expect:
            raise SurveyError(f"say what a right answer of {name} holds, with `expect` in {path} or in its setup")
        servers[name] = Server(name, item["config"], item["call"][0], item["call"][1], expect, setup)
    return servers


def load_setup(path: Path, work: Path) -> Setup:
    if not path.exists():
        return Setup()
    try:
        table = tomllib.loads(fill_in(path.read_text(), work))
        services = [Service(**service) for service in table.pop("services", [])]
        routes = [Route(**route) for route in table.pop("routes", [])]
        return Setup(**table, services=services, routes=routes)
    except (TypeError, ValueError) as error:
        raise SurveyError(f"cannot read {path}: {error}") from error


def fill_in(text: str, work: Path) -> str:
    return text.replace("@HOME@", str(home_in(work))).replace("@PROJECT@", str(project_in(work)))


def home_in(work: Path) -> Path:
    return work / "home"


def project_in(work: Path) -> Path:
    return home_in(work) / "code/shop"
