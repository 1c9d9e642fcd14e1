"""Judges an answer that came through Toolweir by the one that came directly."""

import json
import re
from enum import StrEnum

from .client import Conversation
from .servers import Server

NOTICE = "Toolweir: "


class Verdict(StrEnum):
    RIGHT = "right"
    # It differs, and a notice of Toolweir's comes with it.
    EXPLAINED = "explained"
    FAILED = "failed"
    # It differs, and passes for a success.
    WRONG = "WRONG"
    # The client's entry still starts the server itself.
    UNGUARDED = "unguarded"
    # The direct call gave no right answer, so the setup needs mending.
    NO_BASELINE = "no baseline"


def judge(server: Server, direct: Conversation, guarded: Conversation | None) -> Verdict:
    if not holds_answer(server, direct):
        return Verdict.NO_BASELINE
    if guarded is None:
        return Verdict.UNGUARDED
    if not is_success(guarded):
        return Verdict.FAILED
    if comparable(server, guarded) == comparable(server, direct):
        return Verdict.RIGHT
    return Verdict.EXPLAINED if notices(guarded) else Verdict.WRONG


def is_success(conversation: Conversation) -> bool:
    return conversation.result is not None and not conversation.result.get("isError")


def holds_answer(server: Server, conversation: Conversation) -> bool:
    return is_success(conversation) and server.expect in answer(conversation)


def comparable(server: Server, conversation: Conversation) -> str:
    """The answer without what differs between any two calls, such as a time or a random name."""
    text = answer(conversation)
    for pattern in server.setup.varies:
        text = re.sub(pattern, "…", text)
    return text


def answer(conversation: Conversation) -> str:
    """All that the server returned, as text."""
    if conversation.result is None:
        return conversation.failure or ""
    parts = [block for block in blocks(conversation) if not block.startswith(NOTICE)]
    if (structured := conversation.result.get("structuredContent")) is not None:
        parts.append(json.dumps(structured, sort_keys=True, ensure_ascii=False))
    return "\n".join(parts)


def notices(conversation: Conversation) -> list[str]:
    return [block for block in blocks(conversation) if block.startswith(NOTICE)]


def blocks(conversation: Conversation) -> list[str]:
    content = (conversation.result or {}).get("content", [])
    return [block["text"] if "text" in block else json.dumps(block, sort_keys=True) for block in content]
