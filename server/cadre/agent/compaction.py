"""Chooses where history is cut, and what stands in for the part before the cut."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from cadre.agent.calls import describe
from cadre.agent.events import CompactionEvent, MessageEvent, NoticeEvent, ReplyEvent, ResultEvent
from cadre.agent.history import History, Seen, spoken
from cadre.agent.overflow import SCHEME, shorten

Items: TypeAlias = Sequence[tuple[int, Seen]]

CHARACTERS_A_TOKEN = 3.5
FULL = 0.8
"""The share of the window at which history is compacted."""
KEPT = 0.25
"""The share that the newest events may keep."""
STAND_IN = 0.1
"""The share for the summary, and as much again for the requests."""

ASK_FOR_SUMMARY = (
    "<cadre_notice>\nThe conversation above is about to be replaced by your summary of it. Call no "
    "tools. In at most {words} words, write what you need to carry on: the goal, decisions, files "
    "changed, what you learned, the ids of agents and tasks, and what is left.\n</cadre_notice>"
)


def tokens_in(items: Items) -> float:
    return sum(_size(event) + 20 for _, event in items) / CHARACTERS_A_TOKEN


def cut_point(items: Items, keep_tokens: float) -> int:
    """The earliest place, never inside a step, after which at most `keep_tokens` remain.

    What the model has not seen yet is kept whatever its size. With no tokens to keep, which is the
    last resort, only the newest input is.
    """
    if not keep_tokens:
        return len(items) - (bool(items) and isinstance(items[-1][1], MessageEvent | NoticeEvent))

    cut, kept = len(items), 0.0
    while cut and not isinstance(items[cut - 1][1], ReplyEvent):
        cut -= 1
    if cut < len(items) and isinstance(items[cut][1], ResultEvent):
        cut -= 1
    for position in reversed(range(len(items))):
        kept += tokens_in(items[position : position + 1])
        if kept > keep_tokens:
            break
        if not isinstance(items[position][1], ResultEvent):
            cut = min(cut, position)
    return cut


def compacted(history: History, cut: int, window: int, summary: str | None) -> CompactionEvent:
    """Without a summary from the model, a digest of the events serves."""
    dropped = [event for _, event in history.items[:cut]]
    most = int(window * STAND_IN * CHARACTERS_A_TOKEN)
    earlier = history.compaction or CompactionEvent("", (), 0)

    if summary is None:
        summary = "\n".join(filter(None, [earlier.summary, *map(_digest, dropped)]))
    asked = [spoken(e) for e in dropped if isinstance(e, MessageEvent) and (e.task or not e.sender)]
    past_all = max(seq for seq, _ in history.items) + 1
    keep_from = history.items[cut][0] if cut < len(history.items) else past_all
    requests = _first_and_latest([*earlier.requests, *asked], most)
    return CompactionEvent(shorten(summary, most), requests, keep_from)


def stand_in(compaction: CompactionEvent) -> str:
    requests = "".join(f"\n\n<request>\n{text}\n</request>" for text in compaction.requests)
    return (
        f"The earlier part of this conversation was compacted. You were asked:{requests}\n\n"
        f"What happened since:\n\n{compaction.summary}"
    )


def _first_and_latest(requests: list[str], most: int) -> tuple[str, ...]:
    """The first request sets the task, and the latest ones say where it has gone since."""
    first, *rest = [shorten(text, most // 2) for text in requests] or [""]
    latest: list[str] = []
    left = most - len(first)
    while rest and (left := left - len(rest[-1])) >= 0:
        latest.append(rest.pop())
    return tuple(filter(None, (first, *reversed(latest))))


def _size(event: Seen) -> int:
    match event:
        case ReplyEvent():
            calls = sum(len(call.name) + len(call.arguments) for call in event.calls)
            return len(event.text) + calls
        case ResultEvent():
            return len(event.text)
        case _:
            return len(spoken(event))


def _digest(event: Seen) -> str:
    match event:
        case ReplyEvent():
            said = [f"You said: {shorten(event.text, 600)}"] if event.text else []
            return "\n".join(said + [f"You called {describe(call)}" for call in event.calls])
        case ResultEvent():
            return f"Result: {_abridged(event.text, 300)}"
        case MessageEvent() if event.task or not event.sender:
            return ""
        case _:
            return _abridged(spoken(event), 600)


def _abridged(text: str, most: int) -> str:
    address = re.search(rf"{SCHEME}\w+", text)
    return shorten(
        text, most, f"\n[For all of it, read {address[0]}]\n" if address else "\n[...]\n"
    )
