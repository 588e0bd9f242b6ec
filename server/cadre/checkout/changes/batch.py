"""Merges into many files at once: all are rehearsed before any is written."""

from collections.abc import Awaitable, Callable, Iterable

from anyio.to_thread import run_sync

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.buffers import Buffers
from cadre.checkout.changes.protocol import Merged, MergePlan, Skipped
from cadre.checkout.editing.writes import Writes
from cadre.checkout.ledger import Change
from cadre.checkout.text.merge import Conflict, Step, undo
from cadre.checkout.wording import name_some
from cadre.checkout.writers import Author
from cadre.errors import Code, Refusal

CONFLICT = "Someone else has changed the same lines since."
MOST_NAMED = 20


class BatchMerge:
    """Each file comes with the steps to undo in it."""

    def __init__(self, access: Access, buffers: Buffers, writes: Writes) -> None:
        self._access, self._buffers, self._writes = access, buffers, writes

    async def plan(self, files: Iterable[str], steps_of: Callable[[str], list[Step]]) -> MergePlan:
        clean, conflicts, skipped = [], [], []
        for file in files:
            try:
                steps = steps_of(file)
                self._check(file, steps)
                if steps:
                    await self._rehearse(file, steps)
                    clean.append(file)
            except Conflict:
                conflicts.append(file)
            except (Refusal, OSError) as error:
                skipped.append(_skipped(file, error))
        return MergePlan(tuple(clean), tuple(conflicts), tuple(skipped))

    def require_clean(self, plan: MergePlan, action: str, done: str, clean_only: bool) -> None:
        if plan.conflicts and not clean_only:
            fix = f"{action} the other files alone, or merge" if plan.clean else "Merge"
            raise Refusal(
                Code.MERGE_CONFLICT,
                f"Nothing was {done}: someone else has since changed the same lines of "
                f"{name_some(plan.conflicts, MOST_NAMED)}. {fix} by hand.",
            )
        for file in plan.clean:
            self._buffers.require_free(file)

    async def carry_out(
        self,
        plan: MergePlan,
        write: Callable[[str], Awaitable[None]],
        is_removal: Callable[[str], bool],
    ) -> Merged:
        done, skipped = [], [*plan.skipped, *(Skipped(file, CONFLICT) for file in plan.conflicts)]
        # Removals go first, since a file may be in the place of a folder that is to come.
        for file in sorted(plan.clean, key=is_removal, reverse=True):
            try:
                await write(file)
                done.append(file)
            except (Conflict, Refusal, OSError) as error:
                skipped.append(_skipped(file, error))
        return Merged(tuple(sorted(done)), tuple(skipped) or None)

    async def write(
        self,
        file: str,
        steps: list[Step],
        author: Author,
        session_id: str,
        is_spare: Callable[[str], bool],
        alongside: Callable[[Change], None] = lambda _: None,
        revert: str | None = None,
    ) -> None:
        """`is_spare` tells the folders that go with their last file."""
        self._check(file, steps)
        change = await self._writes.apply(
            file, author, session_id, lambda current: undo(steps, current), alongside, revert
        )
        if change.before and not change.after:
            await self._writes.remove_folders(file, is_spare)

    async def _rehearse(self, file: str, steps: list[Step]) -> None:
        current = await self._writes.current(file)
        if await run_sync(undo, steps, current) == current and self._buffers.unsaved(file):
            saved = await self._writes.saved(file)
            if await run_sync(undo, steps, saved, True) != saved:
                message = "The change is on the disk only. Save or discard your text first."
                raise Refusal(Code.INVALID_STATE, message)

    def _check(self, file: str, steps: list[Step]) -> None:
        # The name may come from the database, which may have come with a cloned repository.
        path = self._access.root / file
        is_plain = disk.is_inside(file) and ".." not in path.parts
        if not is_plain or self._access.is_protected(file) or self._access.is_secret(file):
            raise Refusal(Code.UNAUTHORIZED, "Cadre may not write there.")
        if not disk.is_real(path.parent):
            raise Refusal(Code.UNAUTHORIZED, "Its folder has been replaced by a link.")
        if any(side and side.content is None for step in steps for side in step):
            message = "It was too large, ignored or not yet seen, so no copy was kept."
            raise Refusal(Code.LIMIT_EXCEEDED, message)


def _skipped(file: str, error: Exception) -> Skipped:
    if isinstance(error, OSError):
        return Skipped(file, f"{error.strerror}.")
    return Skipped(file, str(error) or CONFLICT)
