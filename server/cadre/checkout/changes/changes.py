"""The operations on an agent's changes. Those of the agents below it count as its own."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from anyio.to_thread import run_sync
from msgspec.structs import replace

from cadre.checkout.changes.protocol import (
    AgentsWithChanges,
    AgentWithChanges,
    ChangedFile,
    ChangeList,
    Diff,
    FileTexts,
    MergeChanges,
    Merged,
    MergePlan,
    MergeView,
    OfFile,
    OfSession,
    Selection,
    Skipped,
    UncertainFile,
    UndoRevert,
)
from cadre.checkout.changes.reverts import Reverts
from cadre.checkout.changes.selection import Selector, name_in
from cadre.checkout.disk import Version, content_of
from cadre.checkout.editing.writes import Writes
from cadre.checkout.ledger import Change, Ledger, by_file
from cadre.checkout.text.encoding import decode
from cadre.checkout.text.merge import Step, undo, with_markers
from cadre.checkout.text.patch import count_lines, patch
from cadre.checkout.tracking.tracker import Tracker
from cadre.checkout.worktrees.applies import Applies
from cadre.checkout.worktrees.worktrees import Worktrees
from cadre.errors import Code, Refusal
from cadre.store.database import Store
from cadre.wire.fields import NoParams


class Changes:
    def __init__(
        self,
        root: Path,
        store: Store,
        ledger: Ledger,
        tracker: Tracker,
        writes: Writes,
        reverts: Reverts,
        worktrees: Worktrees,
        applies: Applies,
    ) -> None:
        self._root = root
        self._store = store
        self._ledger = ledger
        self._tracker = tracker
        self._writes = writes
        self._reverts = reverts
        self._worktrees = worktrees
        self._applies = applies

    async def listing(self, params: OfSession) -> ChangeList:
        """Lists the files that an agent has changed."""
        id = params.session_id
        pending = await self._pending(id, None)
        steps = _each(pending) if pending else self._steps(await self.select(id))
        files = [
            ChangedFile(file, *await run_sync(count_lines, *step)) async for file, step in steps
        ]
        can_undo = bool(self._ledger.last_revert(id))
        return ChangeList(
            tuple(files), self._uncertain(id) or None, can_undo or None, bool(pending) or None
        )

    async def agents(self, params: NoParams) -> AgentsWithChanges:
        """Lists the agents that have changed files themselves."""
        agents = {}
        for author, count in self._ledger.writers():
            id, label = author.agents[0].session_id, author.agents[0].label
            agents[id] = AgentWithChanges(id, label, count, None)
        for owner, files in await self._worktrees.waiting(""):
            id, count = owner.session_id, len({*files, *self._ledger.touched_by(owner.path)})
            agents[id] = AgentWithChanges(id, owner.label, count, len(files))
        return AgentsWithChanges(tuple(agents.values()))

    async def diff(self, params: Selection) -> Diff:
        """Shows an agent's changes, and nobody else's, as a unified diff."""
        if pending := await self._pending(params.session_id, params.paths):
            return Diff(await _patches(_each(pending)), unapplied=True)
        return await self.diff_of(await self.select(params.session_id, params.paths))

    async def texts(self, params: OfFile) -> FileTexts:
        """Gives a file's text without and with an agent's changes, for a diff editor."""
        pending = await self._pending_file(params)
        before, after = pending or await self._net(await self._one_file(params))
        return FileTexts(_text(before), _text(after), bool(pending) or None)

    async def merge_view(self, params: OfFile) -> MergeView:
        """Gives the sides of a revert or an apply that conflicts, for merging by hand."""
        if pending := await self._pending_file(params):
            view = await self._view(name_in(self._root, params.path), pending, "worktree")
            return replace(view, unapplied=True)
        return await self.merge_view_of(await self._one_file(params))

    async def plan_revert(self, params: Selection) -> MergePlan:
        """Says which files a revert would restore and which conflict, and writes nothing."""
        return await self._reverts.plan(await self.select(params.session_id, params.paths))

    async def revert(self, params: MergeChanges) -> Merged:
        """Takes an agent's changes back and keeps everyone else's."""
        id = params.session_id
        changes = await self.select(id, params.paths)
        reverted = await self._reverts.revert(changes, id, params.clean_only, params.confirmed)
        doubts = [
            Skipped(file.path, f"{file.candidates} changed it. To revert that too, name the file.")
            for file in (self._uncertain(id) if params.paths is None else ())
        ]
        return replace(reverted, skipped=(*(reverted.skipped or ()), *doubts) or None)

    async def undo_revert(self, params: UndoRevert) -> Merged:
        """Brings back what the last revert of this agent's changes took away."""
        self._path(params.session_id)
        if not (changes := self._ledger.last_revert(params.session_id)):
            raise Refusal(Code.NOT_FOUND, f"Session {params.session_id} has no revert to undo.")
        return await self._reverts.revert(
            changes, params.session_id, params.clean_only, params.confirmed
        )

    async def plan_apply(self, params: Selection) -> MergePlan:
        """Says which files an apply would change and which conflict, and writes nothing."""
        selector = await self._unapplied(params.session_id, params.paths)
        return await self._applies.plan(await self._applies.pending(params.session_id, selector))

    async def apply(self, params: MergeChanges) -> Merged:
        """Merges what waits in a session's worktree into the checkout."""
        id, selector = params.session_id, await self._unapplied(params.session_id, params.paths)
        return await self._applies.apply(id, selector, params.clean_only, params.confirmed)

    async def discard(self, params: Selection) -> Merged:
        """Gives up changes that wait in a session's worktree, such as those merged by hand."""
        selector = await self._unapplied(params.session_id, params.paths)
        return await self._applies.discard(params.session_id, selector)

    def reverted_in(self, file: str) -> str | None:
        """The session whose revert is the last thing that happened to this file."""
        last = self._ledger.last(file)
        is_undoable = last and last.revert and last in self._ledger.last_revert(last.session_id)
        return last.session_id if last and is_undoable else None

    def has_changed(self, session_id: str, file: str) -> bool:
        return bool(self._ledger.made_by([session_id], file))

    async def select(self, session_id: str, paths: Sequence[str] | None = None) -> list[Change]:
        path = self._path(session_id)
        await self._tracker.recover()
        changes = self._ledger.made_within(path)
        if paths is None:
            return changes

        selector = Selector(self._root, paths)
        changes = sorted(changes + self._ledger.perhaps_within(path), key=lambda c: c.seq)
        selector.require_among((change.file for change in changes), session_id)
        return [change for change in changes if selector.takes(change.file)]

    async def diff_of(self, changes: Sequence[Change]) -> Diff:
        return Diff(await _patches(self._steps(changes)))

    async def merge_view_of(self, changes: Sequence[Change]) -> MergeView:
        before, after = await self._net(changes)
        name = f"without {changes[0].author.title}"
        return await self._view(changes[0].file, (after, before), name)

    async def _view(self, file: str, step: Step, name: str) -> MergeView:
        current = await self._writes.current(file)
        sides = content_of(step[0]), content_of(current), content_of(step[1])
        merged = await run_sync(with_markers, *sides, name)
        base, now, incoming = map(decode, sides)
        return MergeView(base, now, incoming, decode(merged))

    async def _pending(self, session_id: str, paths: Sequence[str] | None) -> dict[str, Step]:
        self._path(session_id)
        return await self._applies.pending(session_id, Selector(self._root, paths))

    async def _pending_file(self, params: OfFile) -> Step | None:
        pending = await self._pending(params.session_id, None)
        return pending.get(name_in(self._root, params.path))

    async def _unapplied(self, session_id: str, paths: Sequence[str] | None) -> Selector:
        """A path that was applied already is no mistake, so that applying twice is none."""
        path, selector = self._path(session_id), Selector(self._root, paths)
        await self._applies.require_owner(session_id, path)
        if paths is not None:
            files = [*await self._pending(session_id, None), *self._ledger.touched_by(path)]
            selector.require_among(files, session_id)
        return selector

    async def _steps(self, changes: Sequence[Change]) -> AsyncIterator[tuple[str, Step]]:
        for file, own in by_file(changes).items():
            before, after = await self._net(own)
            if before != after:
                yield file, (before, after)

    async def _net(self, changes: Sequence[Change]) -> Step:
        """One file as these changes left it, and as it would have been then without them."""
        steps = self._ledger.steps(changes)
        if len(steps) <= 1:
            return steps[0] if steps else (None, None)
        after = steps[-1][1]
        return await run_sync(undo, steps, after, True), after

    def _uncertain(self, session_id: str) -> tuple[UncertainFile, ...]:
        doubts = by_file(self._ledger.perhaps_within(self._path(session_id)))
        return tuple(UncertainFile(file, own[-1].author.title) for file, own in doubts.items())

    async def _one_file(self, params: OfFile) -> list[Change]:
        files = by_file(await self.select(params.session_id, [params.path]))
        if (name := name_in(self._root, params.path)) not in files:
            raise Refusal(Code.INVALID_PARAMS, f"{params.path} is a folder. Name one file.")
        return files[name]

    def _path(self, session_id: str) -> str:
        path: str | None = self._store.value("SELECT path FROM sessions WHERE id = ?", session_id)
        if path is None:
            raise Refusal(Code.NOT_FOUND, f"There is no session {session_id}. List the sessions.")
        return path


async def _each(steps: dict[str, Step]) -> AsyncIterator[tuple[str, Step]]:
    for item in steps.items():
        yield item


async def _patches(steps: AsyncIterator[tuple[str, Step]]) -> str:
    return "".join([await run_sync(patch, file, *step) async for file, step in steps])


def _text(version: Version | None) -> str | None:
    return decode(content_of(version)) if version else None
