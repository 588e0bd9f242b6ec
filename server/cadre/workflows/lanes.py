"""Works through a run's calls in order, a limited number at once."""

from collections import deque
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup


class Lane:
    """Unlike at a semaphore, a call that waits for its turn costs no task."""

    def __init__(self, width: int) -> None:
        self._free = width
        self._waiting: deque[Callable[[], Awaitable[None]]] = deque()

    def add(self, call: Callable[[], Awaitable[None]], tasks: TaskGroup) -> None:
        self._waiting.append(call)
        if self._free:
            self._free -= 1
            tasks.start_soon(self._work)

    async def _work(self) -> None:
        while self._waiting:
            call = self._waiting.popleft()
            await anyio.lowlevel.checkpoint_if_cancelled()
            await call()
        self._free += 1
