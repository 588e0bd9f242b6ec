"""Publishes the findings as diagnostics, for each file only when they have changed."""

from contextlib import suppress

import anyio
from anyio.to_thread import run_sync
from lsprotocol import types
from pygls.lsp.server import LanguageServer

from cadre.checkout import disk
from cadre.checkout.claims import Claim
from cadre.checkout.findings.findings import Finding
from cadre.checkout.text.encoding import decode
from cadre.errors import Refusal
from cadre.lsp.agent_files import AgentFiles
from cadre.lsp.checkout.documents import Documents
from cadre.lsp.checkout.positions import lines_of
from cadre.lsp.ranges import whole_line
from cadre.lsp.workflows import workflow_diagnostics
from cadre.runtime.board import BOARD, claim_lines
from cadre.runtime.runtime import Runtime
from cadre.wire.text import printable

SEVERITIES = {
    "write-collision": types.DiagnosticSeverity.Error,
    "claimed-file": types.DiagnosticSeverity.Information,
}
MOST_RELATED = 8
REST_SECONDS = 0.01


class Diagnostics:
    def __init__(self, server: LanguageServer, runtime: Runtime, documents: Documents) -> None:
        self._server = server
        self._runtime = runtime
        self._root = runtime.access.root
        self._checkout = runtime.checkout
        self._documents = documents
        self._agent_files = AgentFiles(runtime)
        self._board = f".cadre/{BOARD}"
        self._published: dict[str, list[types.Diagnostic]] = {}
        self._versions: dict[str, int] = {}
        self._made: dict[str, tuple[object, list[tuple[types.Diagnostic, Finding]]]] = {}
        self._checked: dict[str, tuple[str, list[types.Diagnostic]]] = {}
        self._lenses: list[Claim] = []

    def at(self, file: str, range: types.Range) -> list[tuple[types.Diagnostic, Finding]]:
        return [
            (diagnostic, finding)
            for diagnostic, finding in self._made.get(file, (None, []))[1]
            if diagnostic.range.start.line <= range.end.line
            and range.start.line <= diagnostic.range.end.line
        ]

    async def run(self) -> None:
        while True:
            await self._publish()
            await anyio.sleep(REST_SECONDS)
            await self._checkout.findings.changed()

    async def _publish(self) -> None:
        findings = await self._checkout.findings.current()
        claims = self._checkout.claims.live()
        board = claim_lines(claims) if findings else {}
        titles = {claim.id: claim.title for claim in claims}

        by_file: dict[str, list[Finding]] = {}
        for finding in findings:
            by_file.setdefault(finding.path or self._board, []).append(finding)
        self._made = {f: await self._make(f, own, board, titles) for f, own in by_file.items()}

        published = {
            self._documents.uri(file): [diagnostic for diagnostic, _ in made]
            for file, (_, made) in self._made.items()
        }
        faulty = await self._check_workflows() | await self._agent_files.diagnostics()
        for file, problems in faulty.items():
            published.setdefault(self._documents.uri(file), []).extend(problems)
        documents = self._checkout.buffers.documents.items()
        versions = {self._documents.uri(file): document.version for file, document in documents}
        for uri in published.keys() | self._published.keys():
            # An editor moves its marks when it reloads a file, so each version gets them anew.
            is_reloaded = uri in published and versions.get(uri) != self._versions.get(uri)
            if is_reloaded or published.get(uri) != self._published.get(uri):
                params = types.PublishDiagnosticsParams(uri, published.get(uri, []))
                self._server.text_document_publish_diagnostics(params)
        self._published, self._versions = published, versions
        self._refresh_lenses(claims)

    async def _check_workflows(self) -> dict[str, list[types.Diagnostic]]:
        """An editor keeps one list a file from each server, so these go out with the findings."""
        texts = {file: doc.text for file, doc in self._checkout.buffers.documents.items()}
        self._checked = {f: known for f, known in self._checked.items() if known[0] == texts.get(f)}
        for file in texts.keys() - self._checked.keys():
            with suppress(Refusal):
                problems = await workflow_diagnostics(self._runtime, self._root / file, texts[file])
                self._checked[file] = (texts[file], problems)
        return {file: problems for file, (_, problems) in self._checked.items() if problems}

    async def _make(
        self, file: str, findings: list[Finding], board: dict[str, int], titles: dict[str, str]
    ) -> tuple[object, list[tuple[types.Diagnostic, Finding]]]:
        document = self._checkout.buffers.documents.get(file)
        stamp, content = None, b""
        with suppress(OSError):
            stamp = disk.stamp(disk.status(self._root / file))
        inputs = (findings, board, titles, stamp, document and document.text)
        if file in self._made and self._made[file][0] == inputs:
            return self._made[file]

        with suppress(OSError):
            content = disk.content_of(await self._checkout.writes.current(file))
        lines = await run_sync(lambda: lines_of(decode(content)))
        made = [
            (self._diagnostic(finding, range, board, titles), finding)
            for finding in findings
            for range in self._ranges(finding, lines, board)
        ]
        return inputs, made

    def _ranges(
        self, finding: Finding, lines: list[str], board: dict[str, int]
    ) -> list[types.Range]:
        if finding.path is None:
            return [whole_line(board[claim]) for claim in finding.claims if claim in board]
        last = max(len(lines) - 1 - (not lines[-1]), 0)
        end_of = self._documents.positions.end_of
        return [
            types.Range(
                types.Position(min(span.first, last), 0), end_of(lines, min(span.last, last))
            )
            for span in finding.lines
        ]

    def _diagnostic(
        self, finding: Finding, range: types.Range, board: dict[str, int], titles: dict[str, str]
    ) -> types.Diagnostic:
        related = [
            (self._board, whole_line(board[claim]), f"The claim of {titles[claim]}")
            for claim in finding.claims[:MOST_RELATED]
            if claim in board
        ]
        if finding.code == "write-collision" and finding.path:
            related.append((finding.path, range, f"{finding.agents[0].label} had written here"))
        return types.Diagnostic(
            range,
            printable(finding.message),
            SEVERITIES.get(finding.code, types.DiagnosticSeverity.Warning),
            code=finding.code,
            source="cadre",
            data={"id": finding.id},
            related_information=[
                types.DiagnosticRelatedInformation(types.Location(self._documents.uri(f), at), text)
                for f, at, text in related
            ],
        )

    def _refresh_lenses(self, claims: list[Claim]) -> None:
        can_refresh = self._documents.supports("workspace.code_lens.refresh_support")
        if can_refresh and claims != self._lenses and self._checkout.buffers.documents:
            self._server.workspace_code_lens_refresh(None)
        self._lenses = claims
