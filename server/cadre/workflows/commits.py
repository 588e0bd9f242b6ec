"""Lets the calls of a run that begin or end at the same moment share one transaction."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import anyio

from cadre.errors import Refusal
from cadre.store.database import Store

T = TypeVar("T")


class Change(Generic[T]):
    outcome: T | Refusal

    def __init__(self, action: Callable[[], T]) -> None:
        self.action = action


class Commits:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[Change[Any]] = []

    async def make(self, action: Callable[[], T]) -> T:
        """The action is rolled back and repeated if another one is refused."""
        self._waiting.append(change := Change(action))
        await anyio.lowlevel.checkpoint()  # Others may join it now.
        while change in self._waiting:
            await self._commit()
        if isinstance(change.outcome, Refusal):
            raise change.outcome
        return change.outcome

    async def _commit(self) -> None:
        try:
            async with self._store.transaction():
                self._store.after_commit(self._waiting.clear)
                for change in self._waiting:
                    change.outcome = change.action()
        except Refusal as refusal:
            change.outcome = refusal
            self._waiting.remove(change)
