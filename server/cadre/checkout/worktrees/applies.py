"""Brings a worktree's changes into the checkout, as changes of the session that owns it."""

from collections.abc import Mapping, Sequence
from functools import partial

import anyio
from anyio.to_thread import run_sync

from cadre.checkout import disk
from cadre.checkout.branches import Branches
from cadre.checkout.changes.batch import BatchMerge
from cadre.checkout.changes.protocol import Merged, MergePlan
from cadre.checkout.changes.selection import Selector
from cadre.checkout.text.merge import Step
from cadre.checkout.wording import name_some
from cadre.checkout.worktrees.worktree import Worktree
from cadre.checkout.worktrees.worktrees import Worktrees
from cadre.checkout.writers import Author
from cadre.errors import Code, Refusal
from cadre.store.database import Store
from cadre.store.holds import root_path


class Applies:
    def __init__(
        self, store: Store, branches: Branches, batch: BatchMerge, worktrees: Worktrees
    ) -> None:
        self._store, self._branches = store, branches
        self._batch, self._worktrees = batch, worktrees

    async def pending(self, session_id: str, selector: Selector) -> dict[str, Step]:
        worktree = self._worktrees.find(session_id)
        steps = await worktree.unapplied() if worktree else {}
        return {file: step for file, step in steps.items() if selector.takes(file)}

    async def plan(self, steps: Mapping[str, Step]) -> MergePlan:
        return await self._batch.plan(steps, partial(_reversed, steps))

    async def apply(
        self, session_id: str, selector: Selector, clean_only: bool, confirmed: bool
    ) -> Merged:
        worktree, owner = self._worktrees.of(session_id), self._worktrees.owner(session_id)
        if not (owner and await self.pending(session_id, selector)):
            return Merged(())
        await self._branches.confirm(await run_sync(worktree.base.branch), "Apply", confirmed)

        async with worktree.locked():
            steps = await self.pending(session_id, selector)
            plan = await self.plan(steps)
            self._batch.require_clean(plan, "Apply", "applied", clean_only)

            def is_gone(folder: str) -> bool:
                return not disk.is_real(path := worktree.access.root / folder) or not path.is_dir()

            async def write(file: str) -> None:
                author = Author((owner.writer,))
                await self._batch.write(file, _reversed(steps, file), author, session_id, is_gone)

            with anyio.CancelScope(shield=True):
                merged = await self._batch.carry_out(plan, write, lambda f: not steps[f][1])
                await self._advance(worktree, steps, merged.paths)
        await self._worktrees.release(session_id)
        return merged

    async def discard(self, session_id: str, selector: Selector) -> Merged:
        worktree = self._worktrees.of(session_id)
        if not worktree.ready:
            return Merged(())
        async with worktree.locked():
            steps = await self.pending(session_id, selector)
            await self._advance(worktree, steps, list(steps))
        await self._worktrees.release(session_id)
        return Merged(tuple(steps))

    async def require_owner(self, session_id: str, path: str) -> None:
        """Applying a parent, or a child of the owner, must not pass for having applied anything."""
        if self._worktrees.find(session_id):
            return
        others = [
            f"{owner.label} ({owner.session_id})"
            for owner, _ in await self._worktrees.waiting(root_path(path))
            if owner.path.startswith(path) or path.startswith(owner.path)
        ]
        if others:
            message = f"Session {session_id} has no worktree of its own."
            raise Refusal(Code.INVALID_STATE, f"{message} Name {name_some(others)} instead.")

    async def _advance(
        self, worktree: Worktree, steps: Mapping[str, Step], files: Sequence[str]
    ) -> None:
        if files:
            await run_sync(worktree.base.advance, [(file, steps[file][1]) for file in files])
            async with self._store.transaction():
                self._store.touch("change", worktree.session_id)


def _reversed(steps: Mapping[str, Step], file: str) -> list[Step]:
    """To make a change is to undo its opposite."""
    before, after = steps[file]
    return [(after, before)]
