"""Lets one request fill Anthropic's prompt cache before others with the same prefix are sent.

An entry can be read only once the reply that wrote it has begun. Siblings that start together would
otherwise each pay to write it.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio

from cadre.config.endpoints import Api
from cadre.models.body import Body

SMALLEST_CACHED_BYTES = 4096
LONGEST_WAIT = 3


def cacheable_prefix(api: Api, head: Body) -> int | None:
    """Names the tools and system text of a request, if they are worth waiting for."""
    worth_it = api == "messages" and head.size >= SMALLEST_CACHED_BYTES
    return hash(tuple(head.blocks())) if worth_it else None


class Warming:
    def __init__(self) -> None:
        self._begun: dict[int, anyio.Event] = {}

    @asynccontextmanager
    async def turn(self, prefix: int) -> AsyncIterator[None]:
        """Goes around a request, until its reply has begun."""
        if prefix in self._begun:
            with anyio.move_on_after(LONGEST_WAIT):
                await self._begun[prefix].wait()
            yield
        else:
            self._begun[prefix] = anyio.Event()
            try:
                yield
            finally:
                self._begun.pop(prefix).set()
