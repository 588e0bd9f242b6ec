"""Draws `.cadre/board.md`, the side panel of editors that have no extension."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from cadre.checkout.claims import Claim
from cadre.store.holds import lineage
from cadre.teams.graph import Task
from cadre.wire.text import literal_markdown, one_line

if TYPE_CHECKING:
    from cadre.runtime.runtime import Runtime

BOARD = "board.md"
HEADING = ["# Cadre", "", "## Claims", ""]
MOST_AGENTS = 200
PAUSE_SECONDS = 0.25


def claim_lines(claims: list[Claim]) -> dict[str, int]:
    """Claims come first on the page, so that their lines follow from the claims alone."""
    return {claim.id: len(HEADING) + index for index, claim in enumerate(claims)}


def session_on(line: str) -> str | None:
    """The agent that a line of the page is about."""
    found = re.search(r"\*\* `(\w+)`: ", line)
    return found[1] if found else None


class Board:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._drawn: str | None = None

    async def run(self) -> None:
        store = self._runtime.store
        # A page that is there may be of a server that was killed.
        position = None if (store.folder / BOARD).exists() else store.position()
        while True:
            while position == (position := store.position()):
                await store.changed()
            await anyio.to_thread.run_sync(self._write, self._page())
            await anyio.sleep(PAUSE_SECONDS)

    def finish(self) -> None:
        """Leaves the page true when this server's work has ended."""
        if self._drawn is not None:
            self._write(self._page())

    def _page(self) -> str:
        return "\n".join(self._lines()) + "\n"

    def _write(self, page: str) -> None:
        if page != self._drawn:
            file = self._runtime.store.folder / BOARD
            draft = file.with_name(f"board-{self._runtime.services.holds.server}")
            with suppress(OSError):  # The page is a view: nothing is lost with it.
                draft.write_text(page, encoding="utf-8")
                os.replace(draft, file)
                self._drawn = page

    def _lines(self) -> Iterator[str]:
        yield from HEADING
        claims = self._runtime.checkout.claims.live()
        yield from (f"- {_text(c.title)}: {_text(', '.join(c.scopes))}" for c in claims)
        yield from () if claims else ("None.",)

        yield from ("", "## Agents", "")
        yield from list(self._agents()) or ("None at work.",)

        if tasks := self._runtime.teams.open_tasks():
            yield from ("", "## Tasks", "")
            yield from (line for task in tasks for line in _task_lines(task))

    def _agents(self) -> Iterator[str]:
        holds = self._runtime.services.holds.within("")[::-1][:MOST_AGENTS]
        ids = list(dict.fromkeys(id for hold in holds for id in lineage(hold.path)))
        sessions = {session.id: session for session in self._runtime.views.sessions(ids)}
        for session in filter(None, map(sessions.get, ids)):
            activity = f", {_text(session.activity)}" if session.activity else ""
            indent = "  " * session.depth
            yield f"{indent}- **{_text(session.label)}** `{session.id}`: {session.status}{activity}"


def _task_lines(task: Task) -> Iterator[str]:
    state = task.status.replace("_", " ") if task.ready else f"after {', '.join(task.blocked_by)}"
    yield f"- {_text(task.title)} ({task.owner or 'no owner'}, {state})"
    yield from (f"  - Warning: {_text(warning)}" for warning in task.warnings)


def _text(text: str) -> str:
    return literal_markdown(one_line(text, 300))
