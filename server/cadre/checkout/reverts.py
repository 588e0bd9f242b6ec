"""Takes changes back by a three-way merge, so that everyone else's edits stay."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import anyio
from anyio.to_thread import run_sync
from attrs import frozen

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.branches import Branches
from cadre.checkout.buffers import Buffers
from cadre.checkout.ledger import Change, Ledger, by_file
from cadre.checkout.merge import Conflict, Step, undo
from cadre.checkout.verdicts import Tell
from cadre.checkout.wording import name_some
from cadre.checkout.writers import USER
from cadre.checkout.writes import Writes
from cadre.errors import Code, Refusal
from cadre.store.database import Store

CONFLICT = "Someone else has changed the same lines since."
MOST_NAMED = 20


@frozen
class Skipped:
    path: str
    reason: str


@frozen
class Reverted:
    paths: tuple[str, ...]
    skipped: Annotated[tuple[Skipped, ...] | None, "What could not be restored."] = None


@frozen
class RevertPlan:
    clean: tuple[str, ...]
    conflicts: tuple[str, ...]
    skipped: Annotated[tuple[Skipped, ...], "What cannot be restored."]


class Reverts:
    def __init__(
        self,
        access: Access,
        store: Store,
        buffers: Buffers,
        branches: Branches,
        ledger: Ledger,
        writes: Writes,
        tell: Tell,
    ) -> None:
        self._access = access
        self._store = store
        self._buffers = buffers
        self._branches = branches
        self._ledger = ledger
        self._writes = writes
        self._tell = tell

    async def plan(self, changes: Sequence[Change]) -> RevertPlan:
        clean, conflicts, skipped = [], [], []
        for file, own in by_file(changes).items():
            try:
                if steps := self._steps(file, own):
                    await self._rehearse(file, steps)
                    clean.append(file)
            except Conflict:
                conflicts.append(file)
            except (Refusal, OSError) as error:
                skipped.append(_skipped(file, error))
        return RevertPlan(tuple(clean), tuple(conflicts), tuple(skipped))

    async def revert(
        self, changes: Sequence[Change], session_id: str, clean_only: bool, confirmed: bool
    ) -> Reverted:
        """`session_id` is whose revert it is, for undoing it."""
        for branch in {change.branch for change in changes}:
            await self._branches.confirm(branch, "Revert", confirmed)
        plan = await self.plan(changes)
        if plan.conflicts and not clean_only:
            fix = "Revert the other files alone, or merge" if plan.clean else "Merge"
            raise Refusal(
                Code.MERGE_CONFLICT,
                "Nothing was reverted: someone else has since changed the same lines of "
                f"{name_some(plan.conflicts, MOST_NAMED)}. {fix} by hand.",
            )

        files, revert = by_file(changes), secrets.token_hex(8)
        for file in plan.clean:
            self._buffers.require_free(file)
        done, skipped = [], [*plan.skipped, *(Skipped(file, CONFLICT) for file in plan.conflicts)]
        with anyio.CancelScope(shield=True):
            # Removals go first, since a file may be in the place of a folder that comes back.
            for file in sorted(plan.clean, key=lambda file: files[file][0].before is not None):
                try:
                    await self._take_back(file, files[file], session_id, revert)
                    done.append(file)
                except (Conflict, Refusal, OSError) as error:
                    skipped.append(_skipped(file, error))
            await self._announce([change for file in done for change in files[file]], revert)
        return Reverted(tuple(sorted(done)), tuple(skipped) or None)

    async def _rehearse(self, file: str, steps: list[Step]) -> None:
        current = await self._writes.current(file)
        if await run_sync(undo, steps, current) == current and self._buffers.unsaved(file):
            saved = await self._writes.saved(file)
            if await run_sync(undo, steps, saved, True) != saved:
                message = "The change is on the disk only. Save or discard your text first."
                raise Refusal(Code.INVALID_STATE, message)

    async def _take_back(self, file: str, own: list[Change], session_id: str, revert: str) -> None:
        steps = self._steps(file, own)
        change = await self._writes.apply(
            *(file, USER, session_id),
            revise=lambda current: undo(steps, current),
            alongside=lambda _: self._ledger.mark_undone(own, revert),
            revert=None if own[0].revert else revert,
        )
        if change.before and not change.after:
            with suppress(OSError):
                for folder in (self._access.root / file).parents[: file.count("/")]:
                    folder.rmdir()

    def _steps(self, file: str, changes: list[Change]) -> list[Step]:
        # The name comes from the database, which may have come with a cloned repository.
        path = self._access.root / file
        is_plain = disk.is_inside(file) and ".." not in path.parts
        if not is_plain or self._access.is_protected(file) or self._access.is_secret(file):
            raise Refusal(Code.UNAUTHORIZED, "Cadre may not write there.")
        if not disk.is_real(path.parent):
            raise Refusal(Code.UNAUTHORIZED, "Its folder has been replaced by a link.")

        steps = self._ledger.steps(changes)
        if any(side and side.content is None for step in steps for side in step):
            raise Refusal(Code.LIMIT_EXCEEDED, "It was too large for a copy to be kept.")
        return steps

    async def _announce(self, changes: list[Change], revert: str) -> None:
        files: dict[str, dict[str, None]] = {}
        for change in changes:
            if agent := change.author.agent:
                files.setdefault(agent.session_id, {})[change.file] = None
        async with self._store.transaction():
            for session_id, names in files.items():
                text = f"The user reverted your changes to {name_some([*names], MOST_NAMED)}."
                self._tell(session_id, revert, text)


def _skipped(file: str, error: Exception) -> Skipped:
    if isinstance(error, OSError):
        return Skipped(file, f"{error.strerror}.")
    return Skipped(file, str(error) or CONFLICT)
