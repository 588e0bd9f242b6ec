"""Replies while they stream. They are shown, but not stored until their step ends."""

from collections.abc import Iterator
from contextlib import contextmanager

from cadre.models.messages import Usage
from cadre.store.database import Store


class Draft:
    """Listens to one model request."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.reasonings: list[str] = []
        self.wasted: list[Usage] = []
        """One for each attempt that was dropped, and is billed all the same."""
        self.trouble: str | None = None

    def text(self, delta: str) -> None:
        self.texts.append(delta)
        self.trouble = None

    def reasoning(self, delta: str) -> None:
        self.reasonings.append(delta)
        self.trouble = None

    def discard(self, wasted: Usage) -> None:
        self.texts, self.reasonings = [], []
        self.wasted.append(wasted)

    def retrying(self, reason: str) -> None:
        self.trouble = reason


class Drafts:
    def __init__(self, store: Store) -> None:
        self.open: dict[str, Draft] = {}
        self._store = store

    @contextmanager
    def showing(self, session_id: str, draft: Draft) -> Iterator[None]:
        self.open[session_id] = draft
        self._store.announce()
        try:
            yield
        finally:
            del self.open[session_id]
