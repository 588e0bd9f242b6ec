"""Code actions and code lenses."""

import re
from collections.abc import Iterator

from lsprotocol import types

from cadre.checkout.disk import is_inside
from cadre.checkout.findings.findings import Finding
from cadre.lsp.checkout.diagnostics import Diagnostics
from cadre.lsp.checkout.documents import Documents
from cadre.lsp.checkout.positions import lines_of
from cadre.lsp.checkout.review import REVERT, SHOW_DIFF, SHOW_TRANSCRIPT
from cadre.lsp.ranges import TOP
from cadre.lsp.workflows import workflow_lenses
from cadre.runtime.board import BOARD, session_on
from cadre.runtime.runtime import Runtime
from cadre.wire.text import one_line

_TODO = re.compile(r"(?:#|//|/\*|--|;|%|\*|\"\"\")\s*((?:TODO|FIXME)\b.*)")
_COMMENT_END = re.compile(r"(?:\*/|-->|\"\"\")$")
LONGEST_LINE = 2000


class Actions:
    def __init__(self, runtime: Runtime, documents: Documents, diagnostics: Diagnostics) -> None:
        literals = "text_document.code_action.code_action_literal_support"
        self._takes_actions = documents.supports(literals)
        self._runtime = runtime
        self._checkout = runtime.checkout
        self._documents = documents
        self._diagnostics = diagnostics

    def actions(self, params: types.CodeActionParams) -> list[types.CodeAction | types.Command]:
        if not (file := self._documents.file(params.text_document.uri)):
            return []
        offers: dict[str, tuple[types.Command, list[types.Diagnostic]]] = {}
        for diagnostic, finding in self._diagnostics.at(file, params.range):
            for command in self._fixes(finding):
                offers.setdefault(command.title, (command, []))[1].append(diagnostic)
        line = params.range.start.line
        for command in (
            *self._undo(file),
            *self._delegate(file, line),
            *self._on_board(file, line),
        ):
            offers[command.title] = (command, [])

        return [
            types.CodeAction(title, types.CodeActionKind.QuickFix, fixed, command=command)
            if self._takes_actions
            else command
            for title, (command, fixed) in offers.items()
        ]

    def lenses(self, params: types.CodeLensParams) -> list[types.CodeLens]:
        if not (file := self._documents.file(params.text_document.uri)):
            return []
        claims = self._checkout.claims
        commands = [
            _command(f"{claim.title} works here", SHOW_DIFF, sessionId=claim.session_id)
            for claim in claims.covering(file, claims.live())
        ]
        lenses = [types.CodeLens(TOP, command) for command in commands]
        if document := self._checkout.buffers.documents.get(file):
            lenses += workflow_lenses(
                self._runtime, self._runtime.access.root / file, document.text
            )
        return lenses

    def _fixes(self, finding: Finding) -> Iterator[types.Command]:
        if author := finding.author:
            yield _command(f"Show the diff of what {author} did", SHOW_DIFF, findingId=finding.id)
            yield _command(f"Revert what {author} did to this file", REVERT, findingId=finding.id)
            if writer := finding.writer_id:
                yield _command(f"Revert everything that {author} did", REVERT, sessionId=writer)

        working = self._runtime.services.holds.live_ids()
        claiming = {claim.session_id for claim in self._checkout.claims.live()}
        for agent in finding.agents:
            id, name, path = agent.session_id, agent.label, finding.path
            if not author and path and self._checkout.changes.has_changed(id, path):
                yield _command(
                    f"Show the diff of what {name} did", SHOW_DIFF, sessionId=id, path=path
                )
                yield _command(
                    f"Revert what {name} did to this file", REVERT, sessionId=id, path=path
                )
            if id in working | claiming:
                text = _message(finding)
                yield _command(
                    f"Message {name} about this", "cadre.session.send", sessionId=id, text=text
                )
            yield _command(f"Open the transcript of {name}", SHOW_TRANSCRIPT, sessionId=id)
            if id in working:
                yield _command(f"Interrupt {name}", "cadre.session.interrupt", sessionId=id)
        yield _command(f"Dismiss this {finding.code}", "cadre.finding.dismiss", id=finding.id)

    def _undo(self, file: str) -> Iterator[types.Command]:
        if session_id := self._checkout.changes.reverted_in(file):
            yield _command("Undo the last revert", "cadre.changes.undoRevert", sessionId=session_id)

    def _delegate(self, file: str, line: int) -> Iterator[types.Command]:
        if is_inside(file) and (found := _TODO.search(self._line(file, line))):
            todo = _COMMENT_END.sub("", found[1].strip()).strip()
            yield _command(
                "Delegate this TODO to an agent",
                "cadre.subagent.startJob",
                prompt=f"Do what this comment at {file}:{line + 1} asks, then remove it:\n{todo}",
                label=todo[:60],
                writeScopes=[file],
            )

    def _on_board(self, file: str, line: int) -> Iterator[types.Command]:
        if file == f".cadre/{BOARD}" and (id := session_on(self._line(file, line))):
            yield _command("Open the live transcript", SHOW_TRANSCRIPT, sessionId=id)
            yield _command("Show the diff of its changes", SHOW_DIFF, sessionId=id)
            if self._runtime.services.holds.is_live(id):
                yield _command("Interrupt it", "cadre.session.interrupt", sessionId=id)
            else:
                yield _command("Resume it", "cadre.session.resume", sessionId=id)
            yield _command("Stop it and its agents", "cadre.session.stop", sessionId=id)

    def _line(self, file: str, line: int) -> str:
        document = self._checkout.buffers.documents.get(file)
        return "".join(lines_of(document.text)[line : line + 1])[:LONGEST_LINE] if document else ""


def _message(finding: Finding) -> str:
    if finding.code == "claimed-file":
        return f"I have {finding.path} open and may edit it. Read it again before you change it."
    return (
        f"Please sort this out before you go on: {finding.message} "
        "Read the files as they are now, and keep the changes of others."
    )


def _command(title: str, name: str, **params: object) -> types.Command:
    return types.Command(title=one_line(title, 200), command=name, arguments=[params])
