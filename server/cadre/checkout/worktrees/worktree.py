"""One worktree: making it, finding what is unapplied there, and removing it.

It is ready once it has a base. Until then nobody has worked in it, so it can always be removed.
"""

import sqlite3
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from os import stat_result
from pathlib import Path

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync
from filelock import FileLock, Timeout

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.disk import Version
from cadre.checkout.git import BLOB, Git, is_same
from cadre.checkout.text.merge import Step
from cadre.checkout.tracking.snapshots import loaded_from_git
from cadre.checkout.tracking.tree import Tree
from cadre.checkout.worktrees import cutting
from cadre.checkout.worktrees.base import Base, Record
from cadre.checkout.worktrees.folders import folder_of
from cadre.errors import Code, Refusal

LOCK_POLL_SECONDS = 0.02


class Worktree:
    def __init__(self, origin: Access, git: Git, session_id: str) -> None:
        """`git` is the main checkout's. It is never run on what an agent may have planted here."""
        self.session_id = session_id
        self.folder = folder_of(origin.root, session_id)
        self.access = origin.in_worktree(self.folder)
        self.base = Base(Path(f"{self.folder}.db"))
        self._origin, self._git = origin, git
        self._lock_file = Path(f"{self.folder}.lock")
        self._tree, self._looking = Tree(self.access, git), threading.Lock()

    @property
    def ready(self) -> bool:
        return self.base.exists and self.folder.exists()

    @asynccontextmanager
    async def locked(self) -> AsyncIterator[None]:
        """Held, against every server, to make it, apply it or remove it."""
        with self._explained():
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = FileLock(self._lock_file, blocking=False, thread_local=False)
            while not _acquire(lock):
                await anyio.sleep(LOCK_POLL_SECONDS)
            try:
                yield
            finally:
                with suppress(OSError):
                    self._lock_file.unlink()
                lock.release()

    async def make(
        self, unsaved: Mapping[str, Version], set_up: Callable[[], Awaitable[None]]
    ) -> None:
        """Under the lock. What `set_up` changes is part of the base."""
        branch = self._git.branch()
        await self.remove()
        try:
            await run_sync(cutting.require_commit, self._origin)
            committed = await run_sync(cutting.cut, self._origin, self.access, unsaved)
            await set_up()
            await run_sync(self.base.create, branch, self._records(committed))
        except BaseException:
            await self.remove()
            raise

    async def remove(self) -> None:
        """Under the lock."""
        with anyio.CancelScope(shield=True):
            await run_sync(self.base.delete)
            await run_sync(cutting.remove, self._origin, self.folder)
        self._tree = Tree(self.access, self._git)

    async def unapplied(self) -> dict[str, Step]:
        """Each file that differs, as it is in the base and as it is now."""
        with self._explained():
            try:
                steps = await run_sync(self._compare) if self.ready else {}
            except sqlite3.Error:
                if self.ready:
                    raise
            return steps if self.ready else {}  # It may have been removed meanwhile.

    def load(self, file: str) -> Version | None:
        path = self.access.root / file
        return disk.load(path, disk.status(path)) if disk.is_real(path.parent) else None

    def _compare(self) -> dict[str, Step]:
        steps: dict[str, Step] = {}
        for file, before in self.base.versions(sorted(self._survey(self.base.stamps()))):
            if not is_same(before, after := self.load(file)):
                steps[file] = (before, after)
        fill = loaded_from_git(self._git, [before for before, _ in steps.values()])
        return {file: (fill(before), after) for file, (before, after) in steps.items()}

    def _survey(self, stamps: Mapping[str, Mapping[str, str]]) -> dict[str, stat_result | None]:
        with self._looking:
            return self._tree.survey(stamps).changed

    def _records(self, committed: Mapping[str, str]) -> Iterator[Record]:
        """Committed content is left with git: the worktree's HEAD keeps it from being pruned."""
        for file, found in self._survey({}).items():
            check_cancelled()
            if found and (blob := committed.get(disk.stamp(found))):
                yield file, disk.settled_stamp(found), Version(BLOB + blob, found.st_mode)
            elif found and (version := self.load(file)):
                yield file, disk.settled_stamp(found), version

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            fix = "Check the folder's permissions, and that its disk has space."
            message = f"Cannot use the worktree {self.folder}: {error}. {fix}"
            raise Refusal(Code.INVALID_STATE, message) from error


def _acquire(lock: FileLock) -> bool:
    with suppress(Timeout):
        lock.acquire()
    return lock.is_locked
