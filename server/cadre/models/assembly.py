"""A reply while it streams: what all three APIs assemble."""

import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from cadre.models.failures import BROKEN, CUT, TOO_LONG, Failure, reported
from cadre.models.messages import Call, Listener, Reply, Usage
from cadre.models.prices import Tokens
from cadre.wire.codec import dumps
from cadre.wire.fields import Json

MOST_CHARACTERS = 4_000_000
BYTES_A_TOKEN = 4

# Each server has its own words for why a reply ended. Any that is not here means that it is whole.
FAILED = re.compile("error|abort|fail|malformed|insufficient", re.IGNORECASE)
CUT_SHORT = re.compile("length|max_.*tokens|context_window", re.IGNORECASE)
REFUSED = re.compile("refusal|filter|safety|sensitive|recitation|prohibited", re.IGNORECASE)

Kind: TypeAlias = Literal["text", "call", "kept"]


class Part(Struct):
    """Some text, a call, or something opaque that is only kept, such as signed reasoning."""

    kind: Kind
    fields: dict[str, Json] = field(default_factory=dict)
    """What the provider wants back with it."""
    pieces: list[str] = field(default_factory=list)
    id: str = ""
    name: str = ""

    @property
    def content(self) -> str:
        return whole("".join(self.pieces))


class Assembly(ABC):
    def __init__(self) -> None:
        self.parts: list[Part] = []
        self.finish: Literal["completed", "max-tokens", "refusal"] | None = None
        self.refused = False
        self.over = False
        """The stream's last event has come."""
        self.tokens = Tokens()
        self.said: list[str] = []
        self.thought: list[str] = []
        self._unshown = (_Unshown(self.said), _Unshown(self.thought))
        self._size = 0

    @abstractmethod
    def take(self, event: Json) -> None: ...

    def read(self, events: Iterable[Json], listener: Listener) -> None:
        """Events that arrive together are shown together."""
        try:
            for event in events:
                if event.get("error") or event.get("type") == "error":
                    raise reported(event.get("error") or event)
                self.take(event)
                if self.over:
                    break
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            raise Failure(CUT, "an event does not have the shape of this `api`") from None
        finally:
            said, thought = self._unshown
            if text := thought.take():
                listener.reasoning(text)
            if text := said.take():
                listener.text(text)

    def begin(self, part: Part) -> Part:
        self.parts.append(part)
        return part

    def write(self, piece: Json, *targets: list[str]) -> None:
        if not piece:
            return
        if not isinstance(piece, str):
            raise TypeError
        self._size += len(piece)
        if self._size > MOST_CHARACTERS:
            raise Failure(TOO_LONG, f"over {MOST_CHARACTERS:,} characters")
        for target in targets:
            target.append(piece)

    def rewrite(self, content: str, part: Part) -> None:
        self._size -= sum(map(len, part.pieces))
        part.pieces.clear()
        self.write(content, part.pieces)

    def write_arguments(self, piece: Json, call: Part) -> None:
        self.write(dumps(piece) if piece and isinstance(piece, dict) else piece, call.pieces)

    def end(self, reason: str) -> None:
        if FAILED.search(reason):
            raise Failure(BROKEN, f"the reply ended with `{reason}`")
        if CUT_SHORT.search(reason):
            self.finish = "max-tokens"
        elif self.refused or REFUSED.search(reason):
            self.finish = "refusal"
        else:
            self.finish = self.finish or "completed"

    @property
    def begun(self) -> bool:
        """Whether anything shows that the model has worked."""
        return bool(self._size or self.tokens.input)

    def spent(self, estimated_input: int) -> Tokens:
        """As reported, with estimates for what was not."""
        tokens, streamed = self.tokens, -(-self._size // BYTES_A_TOKEN)
        cached = tokens.cache_read + tokens.cache_write
        output = (tokens.output or streamed) if self.finish else max(tokens.output, streamed)
        total = max(tokens.input or estimated_input, cached)
        return replace(tokens, input=total, output=output)

    def reply(self, origin: str, usage: Usage) -> Reply:
        assert self.finish
        text, calls, layout = "", dict[str, Call](), list[Json]()
        for part in self.parts:
            content = part.content
            if part.kind == "text":
                text += content
            elif part.kind == "call":
                fresh = not part.id or part.id in calls
                call_id = f"call_{os.urandom(8).hex()}" if fresh else part.id
                calls[call_id] = Call(call_id, part.name, content if content.strip() else "{}")
            layout.append([part.kind, len(content), part.fields])

        reasoning = whole("".join(self.thought))
        if self.finish != "completed":  # Its calls and its reasoning may be cut short.
            return Reply(text, reasoning, (), self.finish, usage)

        native = None
        if any(part.fields for part in self.parts):
            native = {"origin": origin, "parts": _storable(layout)}
        return Reply(text, reasoning, tuple(calls.values()), self.finish, usage, native)


class _Unshown:
    """The end of a growing text, less half a surrogate pair whose other half may yet come."""

    def __init__(self, pieces: list[str]) -> None:
        self._pieces = pieces
        self._taken = 0
        self._held = ""

    def take(self) -> str:
        text = self._held + "".join(self._pieces[self._taken :])
        self._taken = len(self._pieces)
        self._held = text[-1] if "\ud800" <= text[-1:] <= "\udbff" else ""
        return whole(text.removesuffix(self._held))


def whole(text: str) -> str:
    """Joins the halves of surrogate pairs, and replaces a half that is alone."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def label(value: Json) -> str:
    """An id or a name."""
    return whole(str(value or ""))


def count(value: Json) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0


def _storable(value: Json) -> Json:
    match value:
        case str():
            return whole(value)
        case list():
            return [_storable(item) for item in value]
        case dict():
            return {whole(key): _storable(item) for key, item in value.items()}
        case float() if not math.isfinite(value):
            return None
        case _:
            return value
