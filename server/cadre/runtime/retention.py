"""Prunes old settled work, and never work that could be resumed or applied."""

import time
from collections.abc import Callable, Sequence
from typing import Annotated

import anyio
from attrs import frozen

from cadre.agent.header import Header
from cadre.agent.services import Services
from cadre.wire.fields import Within

DAY = 86_400


@frozen
class Collect:
    older_than_days: Annotated[float, Within(0)] = 30
    dry_run: bool = False


@frozen
class Collected:
    sessions: Annotated[tuple[str, ...], "The roots that were deleted, or would be."]
    freed_bytes: int


class Retention:
    def __init__(self, services: Services, keepers: Sequence[Callable[[str], bool]]) -> None:
        """Each keeper says whether it has unfinished work in the tree with a given path."""
        self._services, self._keepers = services, keepers

    async def collect(self, params: Collect) -> Collected:
        """Deletes roots whose whole tree finished long ago."""
        store, sessions = self._services.store, self._services.sessions
        before, size = time.time() - params.older_than_days * DAY, store.size()
        roots = [root for root in sessions.children(None) if self._is_prunable(root, before)]
        if params.dry_run or not roots:
            return Collected(tuple(root.id for root in roots), 0)

        deleted = []
        for root in roots:
            await anyio.lowlevel.checkpoint()  # Agents and editors go on meanwhile.
            async with store.transaction():
                if self._is_prunable(root, before):
                    sessions.delete(root)
                    deleted.append(root.id)
        store.reclaim()
        return Collected(tuple(deleted), max(size - store.size(), 0))

    def _is_prunable(self, root: Header, before: float) -> bool:
        return (
            self._services.sessions.finished_before(root, before)
            and not self._services.holds.count(root.path)
            and not any(keeps(root.path) for keeps in self._keepers)
        )
