"""Compares what Toolweir takes for a read or a write with the labels in the setups."""

import json
import re
from dataclasses import dataclass, field

from .account import Account
from .servers import Json, Server


@dataclass
class Tally:
    reads: int = 0
    writes: int = 0
    reads_as_writes: list[str] = field(default_factory=list)
    writes_as_reads: list[str] = field(default_factory=list)
    # Tools that have no label, and labelled calls that Toolweir would refuse whatever their class.
    unjudged: list[str] = field(default_factory=list)

    def add_server(self, server: Server, tools: list[Json], account: Account) -> None:
        offered = {tool["name"] for tool in tools}
        labels = [(label, True) for label in server.setup.reads] + [(label, False) for label in server.setup.writes]
        labelled = set()
        for label, is_read in labels:
            tool, arguments = (label, None) if isinstance(label, str) else (label["tool"], label["arguments"])
            labelled.add(tool)
            if tool in offered:
                path = f"{server.name}/{tool}"
                name = path if arguments is None else f"{path} {json.dumps(arguments)}"
                self.add(name, is_read, counts_as_read(path, arguments, account))
        self.unjudged += [f"{server.name}/{tool}" for tool in sorted(offered - labelled)]

    def add(self, name: str, is_read: bool, is_taken_for_read: bool | None) -> None:
        if is_taken_for_read is None:
            self.unjudged.append(name)
            return
        self.reads += is_read
        self.writes += not is_read
        if is_read != is_taken_for_read:
            (self.reads_as_writes if is_read else self.writes_as_reads).append(name)


def counts_as_read(path: str, arguments: Json | None, account: Account) -> bool | None:
    """Goes by the tool's class, or by the verdict in a fresh context for a label that has arguments."""
    _, output = account.run(["toolweir", "explain", path, json.dumps(arguments or {})])
    pattern = r"^\s*class\s+(read|write)" if arguments is None else r"^\s*verdict\s+(allow|ask)"
    found = re.search(pattern, output, re.MULTILINE)
    return found[1] in ("read", "allow") if found else None
