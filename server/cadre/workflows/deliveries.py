"""The order in which a script gets its results, which is all that makes a replay exact.

Results that arrive between two deliveries share a batch number, which is journaled with them. A
waiting script always gets the lowest batch among the results of the calls that it has made. So an
unchanged script sees the same order again, and a changed one never waits for a call it has dropped.
"""

from collections.abc import Iterator
from heapq import heappop, heappush

import anyio

from cadre.wire.fields import Json
from cadre.workflows.steps import Answers


class Deliveries:
    def __init__(self, numbers: Iterator[int]) -> None:
        """`numbers` gives batch numbers above all those in the journal."""
        self._numbers = numbers
        self._batches: dict[int, Answers] = {}
        self._order: list[int] = []
        self._open: int | None = None
        self._arrived = anyio.Event()

    @property
    def ready(self) -> bool:
        return bool(self._order)

    def open_batch(self) -> int:
        """The batch for a new result. `put` must follow with no await in between."""
        self._open = self._open or next(self._numbers)
        return self._open

    def put(self, batch: int, call_id: int, answer: Json | OSError) -> None:
        if batch not in self._batches:
            heappush(self._order, batch)
        self._batches.setdefault(batch, {})[call_id] = answer
        self._arrived.set()

    async def take(self) -> Answers:
        while not self._order:
            self._arrived = anyio.Event()
            await self._arrived.wait()
        batch = heappop(self._order)
        if batch == self._open:
            self._open = None
        return self._batches.pop(batch)
