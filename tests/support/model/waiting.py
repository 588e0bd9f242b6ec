"""Lets any thread or event loop wait for something that another one does."""

import asyncio
import threading
from concurrent.futures import Future

PATIENCE = 60


class Changes:
    def __init__(self):
        self._lock = threading.Lock()
        self._next = self._promise()

    @staticmethod
    def _promise():
        future = Future()
        future.set_running_or_notify_cancel()  # So that one waiter cannot cancel it for all.
        return future

    def announce(self):
        with self._lock:
            waited_for, self._next = self._next, self._promise()
        waited_for.set_result(None)

    async def until(self, condition, timeout=PATIENCE):
        async with asyncio.timeout(timeout):
            while True:
                change = self._next
                if found := condition():
                    return found
                await asyncio.wrap_future(change)

    def block_until(self, condition):
        while True:
            change = self._next
            if found := condition():
                return found
            change.result(PATIENCE)
