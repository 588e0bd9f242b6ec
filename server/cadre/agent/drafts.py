"""Replies while they stream. They are shown, but not stored until their step ends."""

from collections.abc import Callable, Iterator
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
        self.on_change: Callable[[], None] = lambda: None

    def text(self, delta: str) -> None:
        self.texts.append(delta)
        self.trouble = None
        self.on_change()

    def reasoning(self, delta: str) -> None:
        self.reasonings.append(delta)
        self.trouble = None
        self.on_change()

    def discard(self, wasted: Usage) -> None:
        self.texts, self.reasonings = [], []
        self.wasted.append(wasted)
        self.on_change()

    def retrying(self, reason: str) -> None:
        self.trouble = reason
        self.on_change()


class Drafts:
    def __init__(self, store: Store) -> None:
        self.open: dict[str, Draft] = {}
        self._store = store
        self._stirred = False

    @contextmanager
    def showing(self, session_id: str, draft: Draft) -> Iterator[None]:
        self.open[session_id], draft.on_change = draft, self._stir
        self._stir()
        try:
            yield
        finally:
            del self.open[session_id]

    def were_stirred(self) -> bool:
        """Whether any has changed since the last call. If not, the next change is announced."""
        stirred, self._stirred = self._stirred, False
        return stirred

    def _stir(self) -> None:
        if not self._stirred:
            self._stirred = True
            self._store.announce()
