"""Reads the JSON events in a stream of server-sent events, however its bytes are cut."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator

import msgspec

from cadre.models.failures import CUT, STRANGE, Failure
from cadre.wire.fields import Json

DONE = {"type": "[DONE]"}

_decode = msgspec.json.Decoder(dict).decode


class EventReader:
    """Also takes events with no blank line between them, and one JSON body in place of a stream."""

    def __init__(self) -> None:
        self._unended = bytearray()
        self._name = ""
        self._data = bytearray()
        """Of an event that takes several lines."""
        self._body: bytearray | None = bytearray()
        """All so far, until a line shows that this is a stream."""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        ended, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._unended += chunk
            return
        lines = b"".join((self._unended, ended, newline)).removeprefix(BOM_UTF8).splitlines()
        self._unended[:] = rest

        for line in lines:
            if not line:
                if self._data:
                    yield self._joined()
                self._name = ""
            elif line[:5] == b"data:":
                self._body, data = None, line[5:]
                if not self._data and (event := self._event(data)) is not None:
                    yield event
                elif self._data or data.lstrip().startswith(b"{"):
                    self._data += data + b"\n"
            elif line[:6] == b"event:":
                self._body, self._name = None, line[6:].strip().decode(errors="replace")
            elif self._body is not None and not line.startswith((b":", b"id:", b"retry:")):
                self._body += line + b"\n"

    def end(self) -> Iterator[Json]:
        yield from self.feed(b"\n\n")
        if body := bytes(self._body or b"").strip():
            if (event := self._event(body)) is None:
                raise Failure(CUT if body[:1] == b"{" else STRANGE, body.decode(errors="replace"))
            yield event

    def _joined(self) -> Json:
        event = self._event(bytes(self._data))
        if event is None:  # Skipping it could drop part of a file that a call writes.
            raise Failure(CUT, "an event is not valid JSON")
        self._data.clear()
        return event

    def _event(self, data: bytes) -> Json:
        try:
            event = _decode(data)
        except ValueError:
            event = DONE if data.strip() == b"[DONE]" else _loosely(data)
        if self._name and event is not None:
            event.setdefault("type", self._name)
        return event


def _loosely(data: bytes) -> Json:
    """Servers that cut a character in two send broken UTF-8, or half a surrogate pair."""
    try:
        event = json.loads(data.decode(errors="replace"), strict=False)
    except ValueError:
        return None
    return event if isinstance(event, dict) else None
