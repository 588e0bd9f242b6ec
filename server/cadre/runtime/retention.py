"""Prunes old settled work, and never work that could be resumed or applied."""

import time
from collections.abc import Callable, Sequence
from typing import Annotated

import anyio
from msgspec import Struct

from cadre.agent.header import Header
from cadre.agent.services import Services
from cadre.checkout.worktrees.worktrees import Worktrees
from cadre.wire.fields import Within

DAY = 86_400


class Collect(Struct, frozen=True):
    older_than_days: Annotated[float, Within(0)] = 30
    dry_run: bool = False


class Collected(Struct, frozen=True):
    sessions: Annotated[tuple[str, ...], "The roots that were deleted, or would be."]
    freed_bytes: int
    kept_worktrees: Annotated[tuple[str, ...], "The folders that hold unapplied changes."]


class Retention:
    def __init__(
        self,
        services: Services,
        keepers: Sequence[Callable[[str], bool]],
        worktrees: Worktrees,
    ) -> None:
        """Each keeper says whether it has unfinished work in the tree with a given path."""
        self._services, self._keepers, self._worktrees = services, keepers, worktrees

    async def collect(self, params: Collect) -> Collected:
        """Deletes roots whose whole tree finished long ago, and worktrees that are done with."""
        store, sessions = self._services.store, self._services.sessions
        before, size = time.time() - params.older_than_days * DAY, store.size()
        kept = await self._worktrees.collect(params.dry_run)
        folders = tuple(map(str, kept.values()))
        needed = {header.root_id for header in map(sessions.find, kept) if header}
        roots = [
            root
            for root in sessions.children(None)
            if root.id not in needed and self._is_prunable(root, before)
        ]
        if params.dry_run or not roots:
            return Collected(tuple(root.id for root in roots), 0, folders)

        deleted = []
        for root in roots:
            await anyio.lowlevel.checkpoint()  # Agents and editors go on meanwhile.
            async with store.transaction():
                if self._is_prunable(root, before):
                    sessions.delete(root)
                    deleted.append(root.id)
        store.reclaim()
        return Collected(tuple(deleted), max(size - store.size(), 0), folders)

    def _is_prunable(self, root: Header, before: float) -> bool:
        return (
            self._services.sessions.finished_before(root, before)
            and not self._services.holds.count(root.path)
            and not any(keeps(root.path) for keeps in self._keepers)
        )
