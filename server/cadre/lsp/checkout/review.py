"""Diffs, reverts and transcripts for editors that can only be asked to open a file."""

import shutil
import tempfile
from pathlib import Path

from lsprotocol import types
from msgspec import Struct
from pygls.lsp.server import LanguageServer

from cadre.agent.views import SessionRef
from cadre.checkout.changes.protocol import Diff, MergeChanges, Merged, Selection
from cadre.checkout.findings.findings import OfFinding, RevertFinding
from cadre.checkout.ledger import Change, by_file
from cadre.checkout.wording import name_some
from cadre.lsp.checkout.documents import Documents
from cadre.runtime.runtime import Runtime

SHOW_DIFF = "cadre.review.showDiff"
REVERT = "cadre.review.revert"
SHOW_TRANSCRIPT = "cadre.review.showTranscript"

CLEAN_ONLY = "Revert the other files"
MERGE_VIEW = "Open a merge view"
MOST_VIEWS = 10


class Subject(Struct, frozen=True):
    """The changes behind a finding, or those of an agent, perhaps in one file."""

    finding_id: str | None = None
    session_id: str = ""
    path: str | None = None

    @property
    def paths(self) -> tuple[str] | None:
        return (self.path,) if self.path else None


class Review:
    def __init__(self, server: LanguageServer, runtime: Runtime, documents: Documents) -> None:
        self._server = server
        self._checkout = runtime.checkout
        self._transcripts = runtime.transcripts
        self._documents = documents
        self._folder: Path | None = None

    async def show_diff(self, subject: Subject) -> Diff:
        if subject.finding_id:
            diff = await self._checkout.findings.diff(OfFinding(subject.finding_id))
        else:
            diff = await self._checkout.changes.diff(Selection(subject.session_id, subject.paths))
        await self._show("changes.diff", diff.diff or "No changes so far.\n")
        return diff

    async def revert(self, subject: Subject) -> Merged:
        changes, reverts = await self._changes(subject), self._checkout.reverts
        if conflicts := (plan := await reverts.plan(changes)).conflicts:
            question = f"Someone else has since changed the same lines of {name_some(conflicts)}."
            choices = [CLEAN_ONLY] * bool(plan.clean) + [MERGE_VIEW]
            choice = await self._documents.choose(f"{question} Nothing was reverted.", *choices)
            for file in conflicts[:MOST_VIEWS] if choice == MERGE_VIEW else ():
                view = await self._checkout.changes.merge_view_of(by_file(changes)[file])
                await self._show(file, view.merged)
            if choice != CLEAN_ONLY:
                return Merged(())

        if subject.finding_id:
            reverted = await self._checkout.findings.revert(RevertFinding(subject.finding_id))
        else:
            params = MergeChanges(subject.session_id, subject.paths, clean_only=bool(conflicts))
            reverted = await self._checkout.changes.revert(params)
        if left := [
            f"{s.path}: {s.reason}" for s in reverted.skipped or () if s.path not in conflicts
        ]:
            self._documents.warn(f"Not reverted. {' '.join(left[:MOST_VIEWS])}")
        return reverted

    async def show_transcript(self, subject: Subject) -> None:
        transcript = await self._transcripts.open(SessionRef(subject.session_id))
        await self._open(Path(transcript.path))

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _changes(self, subject: Subject) -> list[Change]:
        if subject.finding_id:
            return await self._checkout.findings.behind(subject.finding_id)
        return await self._checkout.changes.select(subject.session_id, subject.paths)

    async def _show(self, name: str, text: str) -> None:
        self._folder = self._folder or Path(tempfile.mkdtemp(prefix="cadre-review-"))
        path = Path(tempfile.mkdtemp(dir=self._folder), Path(name).name)
        path.write_bytes(text.encode())
        await self._open(path)

    async def _open(self, path: Path) -> None:
        if self._documents.supports("window.show_document.support"):
            params = types.ShowDocumentParams(path.as_uri(), take_focus=True)
            await self._server.window_show_document_async(params)
        else:
            message = types.ShowMessageParams(types.MessageType.Info, f"Open {path}")
            self._server.window_show_message(message)
