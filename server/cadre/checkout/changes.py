"""The operations on an agent's changes. Those of the agents below it count as its own."""

import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from anyio.to_thread import run_sync
from attrs import evolve, frozen

from cadre.checkout import disk
from cadre.checkout.claims import NoParams
from cadre.checkout.disk import Version, content_of
from cadre.checkout.ledger import Change, Ledger, by_file
from cadre.checkout.merge import Step, undo, with_markers
from cadre.checkout.patch import count_lines, patch
from cadre.checkout.reverts import Reverted, RevertPlan, Reverts, Skipped
from cadre.checkout.text import decode
from cadre.checkout.tracker import Tracker
from cadre.checkout.writes import Writes
from cadre.errors import Code, Refusal
from cadre.store.database import Store
from cadre.wire.fields import Name

Paths = Annotated[
    tuple[str, ...] | None,
    "Only these files or folders. Naming one also takes in its changes of uncertain authorship.",
]
CleanOnly = Annotated[bool, "Leave out the files that conflict, instead of refusing."]
Confirmed = Annotated[bool, "Go on without asking, even on another branch."]


@frozen
class OfSession:
    session_id: Name


@frozen
class Selection:
    session_id: Name
    paths: Paths = None


@frozen
class OfFile:
    session_id: Name
    path: str


@frozen
class RevertChanges:
    session_id: Name
    paths: Paths = None
    clean_only: CleanOnly = False
    confirmed: Confirmed = False


@frozen
class UndoRevert:
    session_id: Name
    clean_only: CleanOnly = False
    confirmed: Confirmed = False


@frozen
class ChangedFile:
    path: str
    added: int
    removed: int


@frozen
class UncertainFile:
    path: str
    candidates: Annotated[str, "Who may have changed it, in words."]


@frozen
class ChangeList:
    files: tuple[ChangedFile, ...]
    uncertain: Annotated[tuple[UncertainFile, ...] | None, "What someone else may have done."]
    can_undo_revert: bool | None


@frozen
class AgentWithChanges:
    session_id: str
    label: str
    files: int


@frozen
class AgentsWithChanges:
    agents: tuple[AgentWithChanges, ...]


@frozen
class Diff:
    diff: str


@frozen
class FileTexts:
    before: Annotated[str | None, "Absent if the agent created the file."]
    after: Annotated[str | None, "Absent if the agent deleted it."]


@frozen
class MergeView:
    base: Annotated[str, "The file as the agent left it."]
    current: str
    incoming: Annotated[str, "The base without the agent's changes."]
    merged: Annotated[str, "The revert, with conflict markers."]


class Changes:
    def __init__(
        self,
        root: Path,
        store: Store,
        ledger: Ledger,
        tracker: Tracker,
        writes: Writes,
        reverts: Reverts,
    ) -> None:
        self._root = root
        self._store = store
        self._ledger = ledger
        self._tracker = tracker
        self._writes = writes
        self._reverts = reverts

    async def listing(self, params: OfSession) -> ChangeList:
        """Lists the files that an agent has changed."""
        files = []
        for file, own in by_file(await self.select(params.session_id)).items():
            before, after = await self._net(own)
            if before != after:
                files.append(ChangedFile(file, *await run_sync(count_lines, before, after)))

        can_undo = bool(self._ledger.last_revert(params.session_id))
        return ChangeList(
            tuple(files), self._uncertain(params.session_id) or None, can_undo or None
        )

    async def agents(self, params: NoParams) -> AgentsWithChanges:
        """Lists the agents that have changed files themselves."""
        writers = [(author.agents[0], count) for author, count in self._ledger.writers()]
        return AgentsWithChanges(
            tuple(AgentWithChanges(w.session_id, w.label, n) for w, n in writers)
        )

    async def diff(self, params: Selection) -> Diff:
        """Shows an agent's changes, and nobody else's, as a unified diff."""
        return await self.diff_of(await self.select(params.session_id, params.paths))

    async def texts(self, params: OfFile) -> FileTexts:
        """Gives a file's text without and with an agent's changes, for a diff editor."""
        before, after = await self._net(await self._one_file(params))
        return FileTexts(_text(before), _text(after))

    async def merge_view(self, params: OfFile) -> MergeView:
        """Gives the sides of a revert that conflicts, for merging by hand."""
        return await self.merge_view_of(await self._one_file(params))

    async def plan_revert(self, params: Selection) -> RevertPlan:
        """Says which files a revert would restore and which conflict, and writes nothing."""
        return await self._reverts.plan(await self.select(params.session_id, params.paths))

    async def revert(self, params: RevertChanges) -> Reverted:
        """Takes an agent's changes back and keeps everyone else's."""
        id = params.session_id
        changes = await self.select(id, params.paths)
        reverted = await self._reverts.revert(changes, id, params.clean_only, params.confirmed)
        doubts = [
            Skipped(file.path, f"{file.candidates} changed it. To revert that too, name the file.")
            for file in (self._uncertain(id) if params.paths is None else ())
        ]
        return evolve(reverted, skipped=(*(reverted.skipped or ()), *doubts) or None)

    async def undo_revert(self, params: UndoRevert) -> Reverted:
        """Brings back what the last revert of this agent's changes took away."""
        self._path(params.session_id)
        if not (changes := self._ledger.last_revert(params.session_id)):
            raise Refusal(Code.NOT_FOUND, f"Session {params.session_id} has no revert to undo.")
        return await self._reverts.revert(
            changes, params.session_id, params.clean_only, params.confirmed
        )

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

        wanted = {self._name(given): given for given in paths}
        changes = sorted(changes + self._ledger.perhaps_within(path), key=lambda c: c.seq)
        places = {change.file: _places(change.file) for change in changes}
        for missing in wanted.keys() - set().union(*places.values()):
            message = f"Session {session_id} has no changes in {wanted[missing]}. List its changes."
            raise Refusal(Code.NOT_FOUND, message)
        return [change for change in changes if not places[change.file].isdisjoint(wanted)]

    async def diff_of(self, changes: Sequence[Change]) -> Diff:
        patches = []
        for file, own in by_file(changes).items():
            before, after = await self._net(own)
            if before != after:
                patches.append(await run_sync(patch, file, before, after))
        return Diff("".join(patches))

    async def merge_view_of(self, changes: Sequence[Change]) -> MergeView:
        before, after = await self._net(changes)
        current = await self._writes.current(changes[0].file)
        sides = content_of(after), content_of(current), content_of(before)
        merged = await run_sync(with_markers, *sides, f"without {changes[0].author.title}")
        return MergeView(*(decode(content) for content in (*sides, merged)))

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
        if (name := self._name(params.path)) not in files:
            raise Refusal(Code.INVALID_PARAMS, f"{params.path} is a folder. Name one file.")
        return files[name]

    def _name(self, given: str) -> str:
        path = Path(given)
        if path.is_absolute():
            return disk.name_of(path.parent.resolve() / path.name, self._root)
        return posixpath.normpath(path.as_posix())

    def _path(self, session_id: str) -> str:
        path: str | None = self._store.value("SELECT path FROM sessions WHERE id = ?", session_id)
        if path is None:
            raise Refusal(Code.NOT_FOUND, f"There is no session {session_id}. List the sessions.")
        return path


def _places(file: str) -> set[str]:
    """The file and every folder that holds it."""
    names = file.split("/")
    return {".", *("/".join(names[:depth]) for depth in range(1, len(names) + 1))}


def _text(version: Version | None) -> str | None:
    return decode(content_of(version)) if version else None
