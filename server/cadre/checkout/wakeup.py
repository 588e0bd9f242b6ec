"""Wakes a long-running task."""

import anyio


class Wakeup:
    """For one listener. Sent while the listener is busy, it is kept for its next wait."""

    def __init__(self) -> None:
        self._sent = False
        self._event: anyio.Event | None = None

    def send(self) -> None:
        self._sent = True
        if self._event:
            self._event.set()

    async def wait(self) -> None:
        if not self._sent:
            self._event = anyio.Event()
            await self._event.wait()
        self._sent = False
