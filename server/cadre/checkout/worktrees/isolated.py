"""How tools reach a worktree, where there is no editor, branch or ledger to mind."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio
from anyio.to_thread import run_sync

from cadre.checkout import disk
from cadre.checkout.disk import Version
from cadre.checkout.editing.writes import Revise
from cadre.checkout.ledger import Change
from cadre.checkout.worktrees.worktree import Worktree
from cadre.checkout.writers import Author, Writer
from cadre.errors import Code, Refusal
from cadre.store.database import Store


class Isolated:
    def __init__(self, worktree: Worktree, store: Store) -> None:
        self._worktree, self._store = worktree, store
        self._turn = anyio.Lock(fast_acquire=True)

    async def current(self, file: str) -> Version | None:
        return await run_sync(self._worktree.load, file)

    async def write(
        self, file: str, writer: Writer, revise: Revise, alongside: Callable[[Change], None]
    ) -> Change:
        async with self._turn:
            before, after = await run_sync(self._replace, file, revise)
            change = Change(file, Author((writer,)), before, after, writer.session_id)
            async with self._store.transaction():
                alongside(change)
                self._store.touch("change", self._worktree.session_id)
        return change

    @asynccontextmanager
    async def command(self, writer: Writer) -> AsyncIterator[None]:
        """Goes around a command that may write, so that views of the changes follow it."""
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                async with self._store.transaction():
                    self._store.touch("change", self._worktree.session_id)

    def changers(self, writer: Writer, file: str, since: int, current: Version | None) -> str:
        return "a command or another agent"

    def _replace(self, file: str, revise: Revise) -> tuple[Version | None, Version | None]:
        before = self._worktree.load(file)
        after = revise(before)
        if disk.is_inside(file):
            self._worktree.base.follow(file)
        with disk.staging(self._worktree.access.root / file, after) as (prepare, commit):
            prepare()
            if self._worktree.load(file) != before:
                message = f"A command has just changed {file}. Read it and try again."
                raise Refusal(Code.STALE_REVISION, message)
            commit()
        return before, after
