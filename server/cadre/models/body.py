"""The bytes of a request. They only grow, so a fork starts with the same ones as its parent."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, assert_never

import msgspec
from msgspec import Struct

from cadre.models.assembly import Assembly, Part
from cadre.models.messages import Call, Message, Reply, Result, Said, ToolSpec
from cadre.models.routes import Route
from cadre.wire.fields import Json

BLANK = "(empty)"
"""Servers refuse blank text."""

BLOCK_BYTES = 100_000
"""Older bytes rest in blocks, since copying a long history costs more than sending it."""

CLOSING = b"]}"

_encode_into = msgspec.json.Encoder().encode_into
_is_portable = re.compile(r"[A-Za-z0-9_-]{1,40}").fullmatch
_not_in_names = re.compile(r"[^A-Za-z0-9_-]")


class Setup(Struct, frozen=True):
    route: Route
    system: str
    tools: Sequence[ToolSpec]
    effort: str | None
    max_tokens: int | None
    cache_key: str
    context_window: int


class Body(ABC):
    """Mends whatever a server would refuse in a history. A subclass gives one API's shapes."""

    path: ClassVar[str]
    assembly: ClassVar[type[Assembly]]
    ids_may_repeat: ClassVar[bool] = False

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.origin = f"{setup.route.server.api} {setup.route.name}"
        self._blocks: list[bytes] = []
        self._block_bytes = 0
        self._tail = bytearray()
        self._open_lists = 0
        self._used_ids: set[str] = set()
        self._sent_ids: dict[str, str] = {}
        self.open({key: value for key, value in self.options().items() if value is not None})

    @property
    def size(self) -> int:
        return self._block_bytes + len(self._tail)

    def blocks(self) -> list[bytes]:
        return [*self._blocks, b"".join((self._tail, CLOSING * self._open_lists))]

    @abstractmethod
    def options(self) -> dict[str, Json]:
        """The request before any message. The list that holds the messages comes last."""

    @abstractmethod
    def add_said(self, text: str) -> None: ...

    @abstractmethod
    def add_reply(self, parts: list[Part]) -> None: ...

    @abstractmethod
    def add_result(self, call_id: str, text: str, is_error: bool) -> None: ...

    def add(self, item: Json) -> None:
        """Adds to the innermost open list."""
        if self._tail and not self._tail.endswith(b"["):
            self._tail += b","
        if len(self._tail) >= BLOCK_BYTES:
            self._blocks.append(bytes(self._tail))
            self._block_bytes += len(self._tail)
            self._tail = bytearray()
        _encode_into(item, self._tail, -1)

    def open(self, item: dict[str, Json]) -> None:
        """Adds an object whose last field is a list, and leaves that list open."""
        self.add(item)
        del self._tail[-len(CLOSING) :]
        self._open_lists += 1

    def close(self) -> None:
        self._tail += CLOSING
        self._open_lists -= 1

    def append(self, message: Message) -> None:
        match message:
            case Said():
                self.add_said(_filled(message.text))
            case Reply():
                self.add_reply(self._parts(message))
            case Result():
                call_id = self._sent_ids.get(message.call_id, message.call_id)
                self.add_result(call_id, _filled(message.text), message.is_error)
            case _:
                assert_never(message)

    def _parts(self, reply: Reply) -> list[Part]:
        """In the order in which they streamed, if this route wrote them and that is still known."""
        own = isinstance(reply.native, dict) and reply.native.get("origin") == self.origin
        text, calls = reply.text, list(reply.calls)
        parts = []
        for kind, size, fields in reply.native["parts"] if own else ():
            if kind == "kept":
                parts.append(Part("kept", fields))
            elif kind == "call" and calls:
                parts.append(self._call(calls.pop(0), fields, own))
            elif kind == "text":
                if text[:size].strip():
                    parts.append(Part("text", fields, [text[:size]]))
                text = text[size:]

        if text.strip():
            parts.append(Part("text", pieces=[text]))
        parts += [self._call(call, {}, own) for call in calls]
        if all(part.kind == "kept" for part in parts):
            return [Part("text", pieces=[BLANK])]
        return parts

    def _call(self, call: Call, fields: Json, own: bool) -> Part:
        call_id = call.id
        if not (own or _is_portable(call_id)):  # What a provider signed may refer to its own ids.
            call_id = f"call_{self.size}_{len(self._used_ids)}"
        elif call_id in self._used_ids and not self.ids_may_repeat:
            call_id = f"{call_id[:16]}_{self.size}_{len(self._used_ids)}"
        self._used_ids.add(call_id)
        self._sent_ids[call.id] = call_id

        name = _not_in_names.sub("_", call.name[:64]) or "unnamed"
        arguments = call.arguments if is_object(call.arguments) else "{}"
        return Part("call", fields, [arguments], call_id, name)


def is_object(text: str) -> bool:
    try:
        return isinstance(msgspec.json.decode(text), dict)
    except (ValueError, RecursionError):
        return False


def _filled(text: str) -> str:
    return BLANK if not text or text.isspace() else text
