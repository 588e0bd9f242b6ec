"""Standard input and output, each on a thread, so that a slow editor stalls no agent."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import anyio

MOST_IN_A_MESSAGE = 64 * 2**20
BACKLOG = 2**20
"""Past this many unwritten bytes, notifications that can wait do."""


class Pipes:
    """Takes the two descriptors for itself: a stray `print` cannot break the protocol."""

    def __init__(
        self, on_broken: Callable[[], object], on_skipped: Callable[[str], object]
    ) -> None:
        sys.stdout.flush()
        self._input, self._output = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

        self._loop = asyncio.get_running_loop()
        self._on_broken, self._on_skipped = on_broken, on_skipped
        self._reader = asyncio.StreamReader()
        self._outgoing: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._queued = self._written = 0
        for work in (self._read_input, self._write_output):
            threading.Thread(target=work, daemon=True).start()

    async def readline(self) -> bytes:
        return await self._reader.readline()

    async def readexactly(self, n: int) -> bytes:
        if n <= MOST_IN_A_MESSAGE:
            return await self._reader.readexactly(n)
        self._on_skipped(f"A message of {n:,} bytes is over the limit of {MOST_IN_A_MESSAGE:,}.")
        while n:
            n -= len(await self._reader.readexactly(min(n, 2**20)))
        return b'{"method": "$/skipped"}'

    def write(self, data: bytes) -> None:
        self._queued += len(data)
        self._outgoing.put(data)

    def close(self) -> None:
        """The descriptors close with the process."""

    async def drain(self, backlog: int = BACKLOG) -> None:
        while self._queued - self._written > backlog:
            await anyio.sleep(0.002 if backlog == 0 else 0.05)

    def _read_input(self) -> None:
        with suppress(OSError):
            while data := os.read(self._input, 2**16):
                self._tell_loop(self._reader.feed_data, data)
        self._tell_loop(self._reader.feed_eof)

    def _write_output(self) -> None:
        with suppress(OSError), open(self._output, "wb") as output:
            while True:
                data = self._outgoing.get()
                output.write(data)
                output.flush()
                self._written += len(data)
        self._written = sys.maxsize
        self._tell_loop(self._on_broken)

    def _tell_loop(self, action: Callable[..., object], *arguments: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(action, *arguments)
