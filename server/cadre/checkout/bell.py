"""Wakes a long-running task."""

import anyio


class Bell:
    """For one listener. A ring while it is busy is kept for its next wait."""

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
