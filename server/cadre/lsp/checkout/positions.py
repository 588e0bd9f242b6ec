"""Positions in the encoding that the editor chose.

pygls also ends lines at form feeds and U+2028, which editors do not. An unsaved text that is a
line off would be edited in the wrong place, so the counting is done here.
"""

import re

from lsprotocol import types

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]*\Z")
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def lines_of(text: str) -> list[str]:
    """With their line ends. The last has none, so it may be empty."""
    lines = _LINE.findall(text)
    return lines if text.endswith(("\r", "\n")) or not text else lines[:-1]


class Positions:
    def __init__(self, encoding: types.PositionEncodingKind | str | None) -> None:
        name = encoding.value if isinstance(encoding, types.PositionEncodingKind) else encoding
        self._codec, self._unit = _CODECS[name or "utf-16"]

    def start_of(self, lines: list[str], line: int) -> types.Position:
        return types.Position(line, 0) if line < len(lines) else self.end_of(lines, line)

    def end_of(self, lines: list[str], line: int) -> types.Position:
        line = min(line, len(lines) - 1)
        return types.Position(
            line, len(lines[line].rstrip("\r\n").encode(self._codec)) // self._unit
        )

    def splice(self, text: str, range: types.Range, new: str) -> str:
        lines = lines_of(text)
        return (
            text[: self._offset(lines, range.start)] + new + text[self._offset(lines, range.end) :]
        )

    def _offset(self, lines: list[str], position: types.Position) -> int:
        line = "".join(lines[position.line : position.line + 1]).rstrip("\r\n")
        before = line.encode(self._codec)[: position.character * self._unit]
        return sum(map(len, lines[: position.line])) + len(before.decode(self._codec, "ignore"))
