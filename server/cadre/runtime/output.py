"""Follows the events and the streaming text of the sessions that someone watches."""

from typing import Annotated

from msgspec import Struct

from cadre.agent.drafts import Draft
from cadre.agent.log import END_OF_LOG, Entry
from cadre.agent.services import Services
from cadre.agent.views import SessionRef, Views

MOST_AT_ONCE = 1000


class Output(Struct, frozen=True):
    """Apply the fields in order. A reply's event replaces the text that streamed before it."""

    session_id: str
    events: Annotated[tuple[Entry, ...], "Logged since the last output, or since the watch began."]
    reset: Annotated[bool, "Drop the text and reasoning that have streamed so far."]
    reasoning: Annotated[str, "More of the reply that is streaming."]
    text: str


class _Watch(Struct):
    seq: int
    attempt: tuple[Draft, int] | None = None
    texts: int = 0
    reasonings: int = 0


class Watches:
    def __init__(self, services: Services, views: Views) -> None:
        self._services, self._views = services, views
        self._watches: dict[str, _Watch] = {}

    async def watch(self, params: SessionRef) -> None:
        """Streams a session's output from now on. Read what came before with `session/events`."""
        id = self._services.sessions.header(params.session_id).id
        self._watches[id] = _Watch(self._services.log.next_seq(id, END_OF_LOG, backwards=True) or 0)
        self._services.store.announce()  # It may be in the middle of a reply.

    async def unwatch(self, params: SessionRef) -> None:
        """Stops streaming a session's output."""
        self._watches.pop(params.session_id, None)

    def take(self) -> list[Output]:
        """What is new since the last call. A slow reader costs no memory: the log waits for it."""
        return [output for id in self._watches if (output := self._take(id))]

    def _take(self, id: str) -> Output | None:
        watch = self._watches[id]
        events = self._views.entries(id, watch.seq, MOST_AT_ONCE)
        watch.seq = events[-1].seq if events else watch.seq

        behind = events and self._services.log.next_seq(id, watch.seq)
        draft = None if behind else self._services.drafts.open.get(id)
        attempt = (draft, len(draft.wasted)) if draft else None
        reset = attempt != watch.attempt and bool(watch.texts or watch.reasonings)
        if attempt != watch.attempt:
            watch.attempt, watch.texts, watch.reasonings = attempt, 0, 0

        text = reasoning = ""
        if draft:
            text = "".join(draft.texts[watch.texts :])
            reasoning = "".join(draft.reasonings[watch.reasonings :])
            watch.texts, watch.reasonings = len(draft.texts), len(draft.reasonings)
        if events or reset or text or reasoning:
            return Output(id, tuple(events), reset, reasoning, text)
        return None
