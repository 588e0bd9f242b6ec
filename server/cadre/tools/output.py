"""A command's output: bounded in memory, and plain text."""

import re

HALF = 500_000
"""The bytes kept from each end."""

ESCAPES = (
    r"\x1b\[[0-?]*[ -/]*[@-~]"  # Colours and cursor movement.
    r"|\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # Titles, links and other strings.
    r"|\x1b[ -/]*[0-~]"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"
)


def plain(raw: bytes | bytearray) -> str:
    """Of a line that was redrawn, as progress bars are, the last state is kept."""
    lines = re.sub(ESCAPES, "", raw.decode(errors="replace")).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


class Output:
    def __init__(self) -> None:
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    def take(self, chunk: bytes) -> None:
        room = HALF - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[:-HALF]
        self._size += len(chunk)

    @property
    def dropped(self) -> int:
        return max(self._size - 2 * HALF, 0)

    def text(self) -> str:
        if self.dropped:
            return f"{plain(self._head)}\n[{self.dropped:,} bytes left out]\n{plain(self._tail)}"
        return plain(self._head + self._tail)
