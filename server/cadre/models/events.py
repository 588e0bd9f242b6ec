"""Reads the JSON events in a stream of server-sent events, however its bytes are cut."""

import codecs
import io
import json
from collections.abc import Iterator

from cadre.models.failures import CUT, STRANGE, Failure
from cadre.wire.fields import Json

DONE = {"type": "[DONE]"}

_parse = json.JSONDecoder(strict=False).raw_decode


class EventReader:
    """Also takes events with no blank line between them, and one JSON body in place of a stream."""

    def __init__(self) -> None:
        utf8 = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._decoder = io.IncrementalNewlineDecoder(utf8, translate=True)
        self._line: list[str] = []
        self._name = ""
        self._data: list[str] = []
        self._body: list[str] | None = []
        """The lines so far, until one shows that this is a stream."""

    def feed(self, chunk: bytes) -> Iterator[Json]:
        text = self._decoder.decode(chunk)
        self._line.append(text)
        if "\n" in text:
            *lines, rest = "".join(self._line).split("\n")
            self._line = [rest]
            yield from self._read(lines)

    def end(self) -> Iterator[Json]:
        yield from self.feed(b"\n\n")
        if body := "\n".join(self._body or ()).strip():
            try:
                yield json.loads(body)
            except ValueError:
                raise Failure(CUT if body[0] == "{" else STRANGE, body) from None

    def _read(self, lines: list[str]) -> Iterator[Json]:
        for line in lines:
            if not line:
                if self._data:
                    yield from self._joined()
                self._name = ""
            elif line.startswith("data:"):
                self._body = None
                data = line[5:].strip()
                if not self._data and (event := self._event(data)) is not None:
                    yield event
                elif self._data or data.startswith("{"):
                    self._data.append(data)
            elif line.startswith("event:"):
                self._body, self._name = None, line[6:].strip()
            elif self._body is not None and not line.startswith((":", "id:", "retry:")):
                self._body.append(line)

    def _joined(self) -> Iterator[Json]:
        event = self._event("\n".join(self._data))
        if event is None:  # Skipping it could drop part of a file that a call writes.
            raise Failure(CUT, "an event is not valid JSON")
        self._data = []
        yield event

    def _event(self, data: str) -> Json:
        if not data.startswith("{"):
            return DONE if data == "[DONE]" else None
        try:
            event, end = _parse(data)
        except ValueError:
            return None
        if self._name:
            event.setdefault("type", self._name)
        return event if end == len(data) else None
