"""A workspace's worktrees, and when each may go. One with unapplied changes never does unasked."""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
from msgspec import Struct

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.buffers import Buffers
from cadre.checkout.disk import Version
from cadre.checkout.git import Git
from cadre.checkout.wakeup import Wakeup
from cadre.checkout.wording import name_some
from cadre.checkout.worktrees.folders import left_behind, owners
from cadre.checkout.worktrees.worktree import Worktree
from cadre.checkout.writers import Writer
from cadre.errors import Code, Refusal
from cadre.store.database import Store
from cadre.store.holds import Holds

logger = logging.getLogger(__name__)


class Owner(Struct, frozen=True):
    writer: Writer
    answers_once: bool


class Worktrees:
    def __init__(
        self, access: Access, store: Store, holds: Holds, git: Git, buffers: Buffers
    ) -> None:
        self._access, self._store, self._holds = access, store, holds
        self._git, self._buffers = git, buffers
        self._known: dict[str, Worktree] = {}
        self._in_use: set[str] = set()
        self._opened = Wakeup()

    def of(self, session_id: str) -> Worktree:
        """It need not exist."""
        if session_id not in self._known:
            self._known[session_id] = Worktree(self._access, self._git, session_id)
        return self._known[session_id]

    def find(self, session_id: str) -> Worktree | None:
        if session_id in owners(self._access.root):
            return self.of(session_id)
        if folder := left_behind(self._access.root).get(session_id):
            raise Refusal(
                Code.INVALID_STATE,
                f"The worktree of {session_id}, {folder}, was made when this workspace had another "
                "path. Go on from that path, moving the workspace back if need be.",
            )
        return None

    def within(self, path: str) -> list[Writer]:
        """The sessions of a subtree that have one."""
        found = filter(None, map(self.owner, owners(self._access.root)))
        return [owner.writer for owner in found if owner.writer.path.startswith(path)]

    async def waiting(self, path: str) -> list[tuple[Writer, list[str]]]:
        """The sessions of a subtree that have unapplied changes, and in which files."""
        return [
            (writer, files)
            for writer in self.within(path)
            if (files := list(await self.of(writer.session_id).unapplied()))
        ]

    def owner(self, session_id: str) -> Owner | None:
        row = self._store.row(
            "SELECT json_extract(header, '$.label'), path, lifecycle IN ('one-shot', 'job') "
            "FROM sessions WHERE id = ?",
            session_id,
        )
        return Owner(Writer(session_id, row[0], row[1]), bool(row[2])) if row else None

    async def open(self, session_id: str, set_up: Callable[[Access], Awaitable[None]]) -> Worktree:
        """For a session that is at work. Makes its worktree if need be."""
        worktree = self.of(session_id)
        async with worktree.locked():
            if not worktree.ready:
                await worktree.make(self._unsaved(), lambda: set_up(worktree.access))
        self._in_use.add(session_id)
        self._opened.send()
        return worktree

    async def run(self) -> None:
        """Removes the worktrees of children that end with nothing to apply."""
        while True:
            await self.release_ended()
            if not self._in_use:
                await self._opened.wait()
            elif not any(map(self._is_idle, self._in_use)):
                await self._store.changed()

    async def release_ended(self) -> None:
        for session_id in list(filter(self._is_idle, self._in_use)):
            self._in_use.discard(session_id)
            with anyio.CancelScope(shield=True):
                await self.release(session_id)

    async def release(self, session_id: str) -> None:
        """A session that can be spoken to again keeps its worktree."""
        if (owner := self.owner(session_id)) and owner.answers_once:
            try:
                await self._tidy(self.of(session_id))
            except Refusal as refusal:
                logger.warning(refusal.message)

    async def collect(self, dry_run: bool) -> dict[str, Path]:
        """Removes all that may go. Gives the folders with unapplied changes, by session."""
        kept = {id: path for id, path in left_behind(self._access.root).items() if self.owner(id)}
        for worktree in map(self.of, owners(self._access.root)):
            if await worktree.unapplied():
                kept[worktree.session_id] = worktree.folder
            elif not dry_run:
                await self._tidy(worktree)
        return kept

    async def give_up(self, path: str, discard: bool) -> None:
        """Removes those of a subtree that is to be deleted, but for any that is still in use."""
        for writer, files in [] if discard else await self.waiting(path):
            raise Refusal(
                Code.INVALID_STATE,
                f"Nothing was deleted: {writer.label} ({writer.session_id}) has unapplied "
                f"changes to {name_some(files)}. Apply them, or delete with `discard`.",
            )
        for writer in self.within(path):
            await self._tidy(self.of(writer.session_id), discard)

    async def _tidy(self, worktree: Worktree, discard: bool = False) -> None:
        if self._is_idle(worktree.session_id):  # Or its set-up may hold the lock for long.
            async with worktree.locked():
                if self._is_idle(worktree.session_id) and (
                    discard or not await worktree.unapplied()
                ):
                    await worktree.remove()

    def _is_idle(self, session_id: str) -> bool:
        """Work that was interrupted keeps its holds, and so its worktree."""
        owner = self.owner(session_id)
        return not (owner and self._holds.count(owner.writer.path))

    def _unsaved(self) -> dict[str, Version]:
        access, buffers = self._access, self._buffers
        return {
            file: version
            for file in filter(disk.is_inside, buffers.documents)
            if not (access.is_secret(file) or access.is_protected(file))
            if (version := buffers.unsaved(file))
        }
