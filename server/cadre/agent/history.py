"""What the model sees of a session's log."""

import re
from typing import TypeAlias, assert_never

from msgspec import Struct, field

from cadre.agent.events import (
    CompactionEvent,
    EndEvent,
    Event,
    MessageEvent,
    NoticeEvent,
    PermissionsEvent,
    ReplyEvent,
    ResultEvent,
    SetupEvent,
)
from cadre.agent.header import Header
from cadre.agent.log import END_OF_LOG, Entry, Landmark, Log
from cadre.agent.sessions import Sessions
from cadre.models.messages import Message, Reply, Result, Said
from cadre.store.holds import lineage

Seen: TypeAlias = MessageEvent | NoticeEvent | ReplyEvent | ResultEvent

FRAMES = re.compile(r"<(?=/?(agent_message|cadre_notice|final_text)\b)")


class OpenStep(Struct):
    """A reply whose calls do not all have results yet."""

    seq: int
    reply: ReplyEvent
    results: dict[str, tuple[int, ResultEvent]] = field(default_factory=dict)
    unstarted: set[int] = field(default_factory=set)
    """Positions of calls that are known not to have begun, although the log cannot tell."""


class History:
    def __init__(self, header: Header, log: Log, sessions: Sessions) -> None:
        self.items: list[tuple[int, Seen]] = []
        self.turn: list[Seen] = []
        """The part since the last turn ended."""
        self.in_turn = False
        self.open_step: OpenStep | None = None
        self.setup: SetupEvent | None = None
        self.compaction: CompactionEvent | None = None
        self.prefix_seq = 0
        """The last event that changed the prefix."""
        self._cut_short = False
        self._id, self._log = header.id, log
        self._load(_sources(header, sessions))

    @property
    def unfinished(self) -> bool:
        """Whether the model has something to go on with, even without new input."""
        answered = bool(self.items) and isinstance(self.items[-1][1], ReplyEvent)
        return self.in_turn or (self._cut_short and not answered)

    def record(self, event: Event) -> None:
        """Logs an event, inside a transaction."""
        self._apply(self._log.append(self._id, event), event)

    def messages(self, start: int = 0, stop: int | None = None) -> list[Message]:
        return [self._message(seq, event) for seq, event in self.items[start:stop]]

    def _load(self, sources: list[tuple[str, int]]) -> None:
        """Reads only what the last compaction kept."""
        landmarks = self._latest(sources, "setup"), self._latest(sources, "compaction")
        for entry in sorted(filter(None, landmarks), key=lambda entry: entry.seq):
            self._apply(entry.seq, entry.event)

        first = self.compaction.keep_from if self.compaction else 0
        for id, last in reversed(sources):
            for seq, event in self._log.between(id, first, last):
                if not isinstance(event, SetupEvent | CompactionEvent):
                    self._apply(seq, event)

    def _latest(self, sources: list[tuple[str, int]], kind: Landmark) -> Entry | None:
        return next(filter(None, (self._log.latest(id, kind, last) for id, last in sources)), None)

    def _apply(self, seq: int, event: Event) -> None:
        match event:
            case ResultEvent():
                self._add_result(seq, event)
            case ReplyEvent() | MessageEvent() | NoticeEvent():
                self._add(seq, event)
                if isinstance(event, ReplyEvent) and event.calls:
                    self.open_step = OpenStep(seq, event)
            case EndEvent():
                self.turn, self.in_turn = [], False
                self._cut_short = event.stop_reason != "completed"
            case SetupEvent():
                self.setup, self.prefix_seq = event, seq
            case CompactionEvent():
                self.compaction, self.prefix_seq, self.in_turn = event, seq, True
                self.items = [item for item in self.items if item[0] >= event.keep_from]
                self.turn = self.turn[-len(self.items) :] if self.items else []
            case PermissionsEvent():
                pass
            case _:
                assert_never(event)

    def _add(self, seq: int, event: Seen) -> None:
        self.items.append((seq, event))
        self.turn.append(event)
        self.in_turn = True

    def _add_result(self, seq: int, result: ResultEvent) -> None:
        step = self.open_step
        assert step, "a result without a call"
        step.results[result.call_id] = (seq, result)
        if len(step.results) == len(step.reply.calls):
            for call in step.reply.calls:
                self._add(*step.results[call.id])
            self.open_step = None

    def _message(self, seq: int, event: Seen) -> Message:
        match event:
            case ResultEvent():
                return Result(event.call_id, event.text, event.is_error)
            case ReplyEvent():
                # Providers bind reasoning to everything before it.
                native = event.native if seq > self.prefix_seq else None
                return Reply(event.text, "", event.calls, event.finish, event.usage, native)
            case MessageEvent() | NoticeEvent():
                return Said(spoken(event))
            case _:
                assert_never(event)


def spoken(input: MessageEvent | NoticeEvent) -> str:
    """Frames input so that the model can tell the user, other agents and Cadre apart."""
    if isinstance(input, NoticeEvent):
        quote = f"\n<final_text>\n{_unframed(input.quote)}\n</final_text>" if input.quote else ""
        return f"<cadre_notice>\n{_unframed(input.text)}{quote}\n</cadre_notice>"

    text = input.text
    if input.sender and not input.task:
        sender = _unframed(f"{input.sender.label} ({input.sender.id})").replace('"', "'")
        text = f'<agent_message from="{sender}">\n{_unframed(text)}\n</agent_message>'
    return f"{text}\n\n{input.briefing}" if input.briefing else text


def _unframed(text: str) -> str:
    return FRAMES.sub("&lt;", text)


def _sources(header: Header, sessions: Sessions) -> list[tuple[str, int]]:
    """Each log that the history is made of, with its last event, newest first."""
    sources = [(header.id, END_OF_LOG)]
    while header.seed and header.seed.session_id in lineage(header.path)[:-1]:
        sources.append((header.seed.session_id, header.seed.seq))
        header = sessions.header(header.seed.session_id)
    return sources
