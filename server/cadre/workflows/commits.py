"""Lets the calls of a run that begin or end at the same moment share one transaction."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import anyio

from cadre.errors import Refusal
from cadre.store.database import Store

T = TypeVar("T")


class _Request(Generic[T]):
    outcome: T | Refusal

    def __init__(self, action: Callable[[], T]) -> None:
        self.action = action


class Commits:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[_Request[Any]] = []

    async def make(self, action: Callable[[], T]) -> T:
        """The action is rolled back and repeated if another one is refused."""
        self._waiting.append(request := _Request(action))
        await anyio.lowlevel.checkpoint()  # Others may join it now.
        while request in self._waiting:
            await self._commit()
        if isinstance(request.outcome, Refusal):
            raise request.outcome
        return request.outcome

    async def _commit(self) -> None:
        try:
            async with self._store.transaction():
                self._store.after_commit(self._waiting.clear)
                for request in self._waiting:
                    request.outcome = request.action()
        except Refusal as refusal:
            request.outcome = refusal
            self._waiting.remove(request)
