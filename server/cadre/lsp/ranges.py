"""The ranges that need no knowledge of a document's text."""

from lsprotocol import types

TOP = types.Range(types.Position(0, 0), types.Position(0, 0))


def whole_line(line: int) -> types.Range:
    """Editors cut a range at the line's end, in whatever units they count."""
    return types.Range(types.Position(line, 0), types.Position(line, 1000))
