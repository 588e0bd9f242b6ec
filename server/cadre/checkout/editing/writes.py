"""The one way that Cadre changes a file: checked, atomic and recorded, or through the editor."""

from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TypeAlias

import anyio
from anyio.to_thread import run_sync
from attrs import evolve
from msgspec.structs import replace

from cadre.checkout import disk
from cadre.checkout.buffers import Buffers
from cadre.checkout.disk import Version, content_of
from cadre.checkout.findings.rules import Verdict
from cadre.checkout.findings.verdicts import Verdicts
from cadre.checkout.git import Git
from cadre.checkout.ledger import Change, Ledger
from cadre.checkout.text.encoding import decode
from cadre.checkout.text.merge import is_text
from cadre.checkout.tracking.tracker import Tracker
from cadre.checkout.writers import Author
from cadre.errors import Code, Refusal
from cadre.store.database import Store
from cadre.store.holds import Holds

Revise: TypeAlias = Callable[[Version | None], Version | None]

BOM = "\ufeff"
ATTEMPTS = 5
QUICK_BYTES = 256 * 1024


class _Overtaken(Exception):
    """Someone else changed the file while its new version was being prepared."""


class Writes:
    def __init__(
        self,
        root: Path,
        store: Store,
        holds: Holds,
        git: Git,
        buffers: Buffers,
        ledger: Ledger,
        verdicts: Verdicts,
        tracker: Tracker,
    ) -> None:
        self._root = root
        self._store = store
        self._holds = holds
        self._git = git
        self._buffers = buffers
        self._ledger = ledger
        self._verdicts = verdicts
        self._tracker = tracker
        self._turns: dict[str, anyio.Lock] = {}

    async def current(self, file: str) -> Version | None:
        """The unsaved text if there is any, else what is on the disk."""
        return self._buffers.unsaved(file) or await self.saved(file)

    async def saved(self, file: str) -> Version | None:
        path = self._root / file
        found = disk.status(path)
        if found and QUICK_BYTES < found.st_size <= disk.LARGEST_FILE:
            return await run_sync(disk.load, path, found)
        return disk.load(path, found)

    async def apply(
        self,
        file: str,
        author: Author,
        session_id: str,
        revise: Revise,
        alongside: Callable[[Change], None],
        revert: str | None = None,
    ) -> Change:
        """`revise` runs in a thread, again if the file changes under it. `alongside` runs in the
        transaction that records the change."""
        turn = self._turns.setdefault(file, anyio.Lock(fast_acquire=True))
        try:
            async with turn:
                for _ in range(ATTEMPTS):
                    draft = Change(file, author, None, None, session_id, self._git.branch())
                    if change := await self._attempt(
                        replace(draft, revert=revert), revise, alongside
                    ):
                        return change
        finally:
            if not turn.locked():
                self._turns.pop(file, None)
        message = f"{file} keeps changing, so it was left as it is. Read it and try again."
        raise Refusal(Code.INVALID_STATE, message)

    async def remove_folders(self, file: str, is_spare: Callable[[str], bool]) -> None:
        """Those above a file that has been removed, as far as they are spare and empty."""
        with suppress(OSError):
            for name in takewhile(is_spare, disk.folders_of(file)):
                (self._root / name).rmdir()
                async with self._store.transaction():
                    self._ledger.forget_folder(name)

    async def _attempt(
        self, draft: Change, revise: Revise, alongside: Callable[[Change], None]
    ) -> Change | None:
        file = draft.file
        self._buffers.require_free(file)
        saved = await self.saved(file)
        await self._tracker.catch_up(file, saved)

        unsaved = self._buffers.unsaved(file)
        version = self._buffers.documents[file].version if unsaved else 0
        before = unsaved or saved
        after = await run_sync(revise, before)
        change = replace(draft, before=before, after=after, in_buffer=bool(unsaved))
        if after == before:
            async with self._store.transaction():
                alongside(change)
            return change

        judged = change.author.agents and disk.is_inside(file)
        verdicts = (await self._verdicts.judge([change]))[0] if judged else []
        if unsaved:
            return await self._into_buffer(change, version, verdicts, alongside)
        return await self._onto_disk(change, verdicts, alongside)

    async def _onto_disk(
        self, change: Change, verdicts: list[Verdict], alongside: Callable[[Change], None]
    ) -> Change | None:
        file, path = change.file, self._root / change.file
        missing = [name for name in disk.folders_of(file) if not (self._root / name).exists()]
        self._holds.enlist()
        with disk.staging(path, change.after, self._holds.server) as (prepare, commit):
            staged = await run_sync(prepare)
            if change.after and staged:
                change = replace(change, after=evolve(change.after, mode=staged.st_mode))

            # The database's write lock keeps other servers out between the check and the write.
            with suppress(_Overtaken):
                async with self._store.transaction():
                    self._buffers.require_free(file)
                    found = disk.status(path)
                    if self._buffers.unsaved(file) or disk.load(path, found) != change.before:
                        raise _Overtaken
                    self._record(change, verdicts, alongside)
                    if disk.is_inside(file):
                        self._ledger.note_folders(missing, change.session_id)
                        # The rename changes its stamp, hence the doubt.
                        self._tracker.baseline.put(file, f"{disk.stamp(staged)}?", change.after)
                    if disk.stamp(disk.status(path)) != disk.stamp(found):  # Recording takes time.
                        raise _Overtaken
                    commit()
                    self._buffers.expect(file, change.after)
                return change
        return None

    async def _into_buffer(
        self,
        change: Change,
        version: int,
        verdicts: list[Verdict],
        alongside: Callable[[Change], None],
    ) -> Change | None:
        editor, document = self._buffers.editor, self._buffers.documents.get(change.file)
        if not (editor and document) or document.version != version:
            return None
        refusal = Refusal(
            Code.INVALID_STATE,
            f"{change.file} has unsaved changes, and the editor did not take the edit. "
            "Try again once the user has saved it.",
        )
        if not is_text(change.after):
            raise refusal

        with anyio.CancelScope(shield=True):  # An edit that was sent must be recorded.
            text = BOM * document.text.startswith(BOM) + decode(content_of(change.after))
            if not await editor.edit(change.file, version, document.text, text):
                if document.version == version:
                    raise refusal
                return None
            async with self._store.transaction():
                self._record(change, verdicts, alongside)
        return change

    def _record(
        self, change: Change, verdicts: list[Verdict], alongside: Callable[[Change], None]
    ) -> None:
        if disk.is_inside(change.file) and (seq := self._ledger.record(change)):
            self._verdicts.keep((seq, verdict) for verdict in verdicts)
        alongside(change)
