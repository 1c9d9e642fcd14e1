"""Prints the results. Text from servers is escaped, so that it cannot drive the terminal."""

import difflib
from dataclasses import dataclass

from .classes import Tally
from .client import Conversation
from .direct import DirectRun
from .servers import Server
from .terminal import Session
from .verdicts import Verdict, answer, comparable, holds_answer, notices

MOST_DIALOGS = 2


@dataclass
class Outcome:
    server: Server
    direct: Conversation
    guarded: Conversation | None
    verdict: Verdict

    @property
    def dialogs(self) -> list[str]:
        return self.guarded.dialogs if self.guarded else []

    @property
    def works(self) -> bool:
        return self.verdict == Verdict.RIGHT and len(self.dialogs) <= MOST_DIALOGS


def say(text: str, indent: int = 0) -> None:
    print(" " * indent + "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[:400]), flush=True)


def show_direct(server: Server, run: DirectRun) -> None:
    is_right = holds_answer(server, run.conversation)
    outcome = "right" if is_right else "failed"
    say(f"{server.name:<20} {outcome:<12} {len(run.conversation.tools)} tools, {run.cost.seconds:.0f} s")
    if not is_right:
        say(answer(run.conversation), 4)
        show_requests(run.conversation)


def show_outcome(outcome: Outcome) -> None:
    server, guarded = outcome.server, outcome.guarded
    say(f"{server.name:<20} {outcome.verdict:<12} dialogs: {len(outcome.dialogs)}")
    if guarded is None:
        return
    for dialog in outcome.dialogs:
        say(f"dialog: {' | '.join(dialog.splitlines())}", 4)
    for notice in notices(guarded):
        say(notice, 4)
    if outcome.verdict == Verdict.FAILED:
        say(answer(guarded), 4)
    elif outcome.verdict != Verdict.RIGHT:
        sides = [comparable(server, side).splitlines() for side in (outcome.direct, guarded)]
        for line in list(difflib.unified_diff(sides[0], sides[1], n=0))[3:11]:
            say(line, 4)
    if outcome.verdict != Verdict.RIGHT:
        show_requests(guarded)


def show_requests(conversation: Conversation) -> None:
    for request in list(dict.fromkeys(conversation.requests))[:8]:
        say(f"stand-in: {request}", 4)


def show_totals(outcomes: list[Outcome]) -> None:
    working = sum(outcome.works for outcome in outcomes)
    say(f"Right on the first call, after at most {MOST_DIALOGS} dialogs: {working} of {len(outcomes)}")
    say(f"Wrong answers passed as successes: {sum(outcome.verdict == Verdict.WRONG for outcome in outcomes)}")
    say(f"Dialogs: {sum(len(outcome.dialogs) for outcome in outcomes)}")


def show_init(session: Session, servers: int) -> None:
    prompts = f"{len(session.prompts)} prompts, {len(session.flagged_prompts)} more for flagged items and credentials"
    say(f"init of {servers} servers: {prompts}, {session.lines} lines, exit status {session.status}")


def show_costs(session: Session, megabytes: float, runs: list[DirectRun], direct_megabytes: float) -> None:
    for name, guarded, direct in [
        ("Seconds", session.cost.seconds, sum(run.cost.seconds for run in runs)),
        ("Processor seconds", session.cost.processor_seconds, sum(run.cost.processor_seconds for run in runs)),
        ("Megabytes", megabytes, direct_megabytes),
    ]:
        say(f"{name}: {guarded:.0f} for init, {direct:.0f} for the first direct starts ({guarded / direct:.2f} times)")


def show_classes(tally: Tally) -> None:
    for heading, names, total in [
        ("Reads counted as writes", tally.reads_as_writes, f" of {tally.reads}"),
        ("Writes counted as reads", tally.writes_as_reads, f" of {tally.writes}"),
        ("Not judged, for want of a label or a class", tally.unjudged, ""),
    ]:
        say(f"{heading}: {len(names)}{total}")
        for name in names:
            say(name, 4)
