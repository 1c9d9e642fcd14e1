"""Installs and calls a server without Toolweir."""

import re
from dataclasses import dataclass
from pathlib import Path

from .account import Account, Cost
from .client import Conversation, converse
from .errors import SurveyError
from .registries import Relay
from .servers import Server

OFFLINE = {"npm_config_offline": "true", "UV_OFFLINE": "1"}
TAKES_A_VALUE = {"-p", "--package", "--from", "--with", "--python", "--index", "--registry", "--prerelease"}


@dataclass
class DirectRun:
    conversation: Conversation
    # The install, and the start up to the list of tools. The processor time also covers the call.
    cost: Cost


def run(server: Server, account: Account, relay: Relay, log: Path) -> DirectRun:
    """A launcher would install and start in one go. They are two steps here, so that no server reaches a registry."""
    cost = Cost()
    with relay.opened(), cost.measure():
        status, output = account.run(install_command(server))
    if status != 0:
        log.write_text(output)
        return DirectRun(Conversation(failure=f"its install failed. See {log}"), cost)
    running = Cost()
    with running.measure():
        conversation = converse(account, server.entry | {"env": server.entry.get("env", {}) | OFFLINE}, server, log)
    cost.seconds += conversation.start_seconds
    cost.processor_seconds += running.processor_seconds
    return DirectRun(conversation, cost)


def install_command(server: Server) -> list[str]:
    """The entry's own launcher and options, with a program that does nothing in place of the server."""
    if server.setup.install:
        return ["bash", "-ec", server.setup.install]
    launcher, words = server.entry["command"], server.entry.get("args", [])
    position = 0
    while position < len(words) and words[position].startswith("-"):
        position += 2 if words[position] in TAKES_A_VALUE else 1
    if launcher not in ("npx", "uvx") or position >= len(words):
        raise SurveyError(f"the setup of {server.name} needs an `install` script, as it names no package of npx or uvx")
    options = words[:position]
    flag, names_package, nothing = {
        "npx": ("--package", "(-p|--package)(=|$)", ["--yes", "--", "true"]),
        "uvx": ("--from", "--from(=|$)", ["python", "-c", ""]),
    }[launcher]
    package = [] if any(re.match(names_package, option) for option in options) else [flag, words[position]]
    return [launcher, *options, *package, *nothing]
