"""Where progress is drawn: a live tree on a terminal, and plain lines anywhere else."""

import os
import sys
from collections.abc import Sequence
from typing import Protocol

from cadre.agent.views import Session
from cadre.cli.terminal import is_terminal, note
from cadre.cli.wording import state


class Screen(Protocol):
    def draw(self, lines: Sequence[str], sessions: dict[str, Session]) -> None:
        """Adds lines for good, and shows how the sessions stand."""

    def leave(self) -> None:
        """Lets others write, until the next `draw`."""


class PlainLines:
    """For a log or a pipe: a line when an agent starts, and one when it ends."""

    def __init__(self) -> None:
        self._states: dict[str, str] = {}

    def draw(self, lines: Sequence[str], sessions: dict[str, Session]) -> None:
        earlier, new = list[str](), list[str]()
        for id, session in sessions.items():
            now = "started" if session.status in ("running", "waiting") else state(session)
            if session.parent_id and now != self._states.get(id):
                line = f"{'  ' * session.depth}{session.label} ({id}): {now}"
                (earlier if id in self._states else new).append(line)
                self._states[id] = now
        # What a parent does follows from the ends of some agents, and leads to the start of others.
        if lines := [*earlier, *lines, *new]:
            note("\n".join(lines))

    def leave(self) -> None:
        pass


def open_screen() -> Screen:
    if not is_terminal(sys.stderr) or os.environ.get("TERM") == "dumb":
        return PlainLines()
    from cadre.cli.tree import LiveTree

    return LiveTree()
