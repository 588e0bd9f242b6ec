"""What the checkout's long-running tasks share."""

import logging
from collections.abc import Awaitable, Callable

import anyio

from cadre.errors import Refusal, StoreFailure

logger = logging.getLogger(__name__)


class Bell:
    """Wakes one listener. A ring while it is busy is kept for its next wait."""

    def __init__(self) -> None:
        self._rung = False
        self._event: anyio.Event | None = None

    def ring(self) -> None:
        self._rung = True
        if self._event:
            self._event.set()

    async def wait(self) -> None:
        if not self._rung:
            self._event = anyio.Event()
            await self._event.wait()
        self._rung = False


async def keep_running(task: Callable[[], Awaitable[None]]) -> None:
    """A broken database, config or disk is reported by the work that it stops, not from here."""
    last = None
    while True:
        try:
            await task()
        except* (StoreFailure, Refusal, OSError) as failures:
            if last != (last := str(failures.exceptions[0])):
                logger.info("Conflict checks are waiting: %s", last)
        await anyio.sleep(1)
