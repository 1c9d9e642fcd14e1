"""Plays a user who answers `toolweir init` in a terminal."""

import os
import pty
import re
import select
import termios
from dataclasses import dataclass, field
from pathlib import Path

from .account import Account, Cost

COLUMNS = 120
PATIENCE_SECONDS = 900
MOST_PROMPTS = 500
PROMPT = re.compile(r"\[[Yy]/[^\]]*\]:? $")
# The namespace has no keyring.
DECLINED = re.compile("keyring")
FLAGGED_OR_CREDENTIAL = re.compile("all the same|keyring")
CONTROL = re.compile(r"\x1b\[([\d;?]*)([A-Za-z])|([\r\n])|([^\x1b\r\n]+)")


@dataclass
class Session:
    status: int | None = None
    prompts: list[str] = field(default_factory=list)
    flagged_prompts: list[str] = field(default_factory=list)
    # The rows that are left on the screen, so a long line counts as several and a progress bar as none.
    lines: int = 0
    cost: Cost = field(default_factory=Cost)


def run_init(account: Account, transcript: Path) -> Session:
    """Presses Enter where that means yes, and otherwise types y."""
    session, screen = Session(), Screen()
    keyboard, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (50, COLUMNS))
    command = ["setsid", "--ctty", "--wait", "toolweir", "init"]
    with session.cost.measure(), account.start(command, (terminal, terminal, terminal)) as process:
        os.close(terminal)
        while output := read(keyboard):
            screen.show(output)
            transcript.write_text(screen.text())
            if not PROMPT.search(prompt := screen.current_line()):
                continue
            (session.flagged_prompts if FLAGGED_OR_CREDENTIAL.search(prompt) else session.prompts).append(prompt)
            if len(session.prompts) + len(session.flagged_prompts) > MOST_PROMPTS:
                break
            os.write(keyboard, b"n\n" if DECLINED.search(prompt) else b"\n" if "[Y/" in prompt else b"y\n")
        os.close(keyboard)
        session.status = process.wait()
    session.lines = sum(max(1, -(-len(line) // COLUMNS)) for line in screen.text().splitlines())
    return session


def read(keyboard: int) -> bytes:
    """Returns nothing once the command has ended, or has been silent for too long."""
    try:
        return os.read(keyboard, 65536) if select.select([keyboard], [], [], PATIENCE_SECONDS)[0] else b""
    except OSError:
        return b""


class Screen:
    """As much of a terminal as a progress bar needs: it moves up and down, and erases lines."""

    def __init__(self) -> None:
        self.lines, self.row, self.column = [""], 0, 0
        self.unfinished = b""

    def show(self, output: bytes) -> None:
        output, self.unfinished = self.unfinished + output, b""
        if cut := re.search(rb"(\x1b(\[[\d;?]*)?|[\x80-\xff]+)\Z", output):
            output, self.unfinished = output[: cut.start()], cut.group()
        for count, action, line_end, text in CONTROL.findall(output.decode(errors="replace")):
            line = self.lines[self.row]
            if text:
                self.lines[self.row] = line[: self.column] + text + line[self.column + len(text) :]
                self.column += len(text)
            elif line_end == "\r":
                self.column = 0
            elif line_end == "\n" or action == "B":
                self.row += int(count or 1)
                self.lines += [""] * (self.row + 1 - len(self.lines))
            elif action == "A":
                self.row = max(0, self.row - int(count or 1))
            elif action == "K":
                self.lines[self.row] = "" if count == "2" else line[: self.column]

    def current_line(self) -> str:
        return self.lines[self.row]

    def text(self) -> str:
        return "\n".join(self.lines).rstrip() + "\n"
