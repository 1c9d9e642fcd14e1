"""Keeps what the slow steps found, as JSON files, so that a later run can go on from them."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path

from .account import Cost
from .client import Conversation
from .direct import DirectRun
from .terminal import Session


@dataclass
class InitRun:
    servers: list[str]
    has_profiles: bool
    session: Session
    # Absent unless it began with no packages, since its costs then say nothing about a first run.
    megabytes: float | None


@dataclass
class FirstStarts:
    """The servers that were started directly from an empty home, and the disk that they took."""

    servers: list[str]
    megabytes: float


def save(path: Path, record: Conversation | DirectRun | InitRun | FirstStarts) -> None:
    path.write_text(json.dumps(dataclasses.asdict(record), indent=1) + "\n")


def load_direct(path: Path) -> DirectRun:
    record = json.loads(path.read_text())
    return DirectRun(Conversation(**record["conversation"]), Cost(**record["cost"]))


def load_init(path: Path) -> InitRun | None:
    if not path.exists():
        return None
    record = json.loads(path.read_text())
    session = Session(**record["session"] | {"cost": Cost(**record["session"]["cost"])})
    return InitRun(**record | {"session": session})


def load_first_starts(path: Path) -> FirstStarts | None:
    return FirstStarts(**json.loads(path.read_text())) if path.exists() else None
