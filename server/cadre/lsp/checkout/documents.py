"""Tells the checkout what the editor has open, and is the editor that the checkout talks to."""

import os
from pathlib import Path
from typing import NamedTuple

import anyio
from anyio.to_thread import run_sync
from lsprotocol import types
from pygls.capabilities import get_capability  # type: ignore[attr-defined]
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from cadre.checkout.buffers import Buffers
from cadre.checkout.disk import name_of
from cadre.checkout.text.lines import differences
from cadre.checkout.text.merge import includes
from cadre.checkout.wakeup import Wakeup
from cadre.errors import Code, Refusal
from cadre.lsp.checkout.positions import Positions, lines_of
from cadre.wire.text import inert, valid

EDIT_PATIENCE_SECONDS = 15
ECHO_SECONDS = 1


class _Open(NamedTuple):
    file: str
    text: str
    version: int


class Documents:
    def __init__(self, server: LanguageServer, root: Path, buffers: Buffers) -> None:
        self.positions = Positions(server.workspace.position_encoding)
        self._server = server
        self._root = root
        self._buffers = buffers
        self._open: dict[str, _Open] = {}
        self._uris: dict[str, str] = {}
        """Through links, a file can be open twice. The document that changed last stands for it."""
        self._echoes: dict[str, Wakeup] = {}

        # The editor may know the workspace by a path that has links in it.
        named = server.workspace.root_path
        self._named_root = Path(named) if named and os.path.realpath(named) == str(root) else root

    def supports(self, capability: str) -> bool:
        return bool(get_capability(self._server.client_capabilities, capability))

    def file(self, uri: str) -> str | None:
        if uri in self._open:
            return self._open[uri].file
        path = to_fs_path(uri)
        return name_of(Path(os.path.realpath(path)), self._root) if path else None

    def uri(self, file: str) -> str:
        return self._uris.get(file) or from_fs_path(str(self._named_root / file)) or file

    def opened(self, params: types.DidOpenTextDocumentParams) -> None:
        document = params.text_document
        if file := self.file(document.uri):
            self._open[document.uri] = _Open(file, valid(document.text), document.version)
            if self._uris.get(file, document.uri) == document.uri:
                self._report(document.uri)

    def changed(self, params: types.DidChangeTextDocumentParams) -> None:
        if (uri := params.text_document.uri) not in self._open:
            return
        file, text, _ = self._open[uri]
        for change in params.content_changes:
            new = valid(change.text)
            partial = isinstance(change, types.TextDocumentContentChangePartial) and change.range
            text = self.positions.splice(text, partial, new) if partial else new
        self._open[uri] = _Open(file, text, params.text_document.version)
        self._report(uri)
        if echo := self._echoes.get(file):
            echo.send()

    def saved(self, params: types.DidSaveTextDocumentParams) -> None:
        if file := self.file(params.text_document.uri):
            self._buffers.saved(file)

    def closed(self, params: types.DidCloseTextDocumentParams) -> None:
        closed = self._open.pop(params.text_document.uri, None)
        if not closed or self._uris[closed.file] != params.text_document.uri:
            return
        del self._uris[closed.file]
        self._buffers.close(closed.file)
        for uri, document in self._open.items():
            if document.file == closed.file:
                self._report(uri)

    def _report(self, uri: str) -> None:
        self._uris[self._open[uri].file] = uri
        self._buffers.update(*self._open[uri])

    async def edit(self, file: str, version: int, old: str, new: str) -> bool:
        old_lines, new_lines = lines_of(old), lines_of(new)
        edits = [
            types.TextEdit(
                types.Range(*(self.positions.start_of(old_lines, line) for line in hunk[:2])),
                "".join(new_lines[hunk.new_start : hunk.new_end]),
            )
            for hunk in differences(old_lines, new_lines)
        ]
        document = types.OptionalVersionedTextDocumentIdentifier(self.uri(file), version)
        edit = types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(document, edits)])

        echo = self._echoes[file] = Wakeup()
        try:
            with anyio.fail_after(EDIT_PATIENCE_SECONDS):
                params = types.ApplyWorkspaceEditParams(edit, "Cadre")
                applied = (await self._server.workspace_apply_edit_async(params)).applied
            # Neovim says `applied` even of an edit that it skipped for being out of date. So the
            # text decides, once the editor has reported it, which it does in delayed batches.
            with anyio.move_on_after(ECHO_SECONDS if applied else ECHO_SECONDS / 4):
                while True:
                    await echo.wait()
                    if not applied or await self._shows(file, old, new):
                        return applied
        except JsonRpcException:
            return False
        except TimeoutError:
            raise _in_doubt(file, "The editor has not answered") from None
        finally:
            del self._echoes[file]
        now = self._buffers.documents.get(file)
        if not applied or now is None or now.version == version:
            return applied
        if (shown := await self._shows(file, old, new)) is None:
            raise _in_doubt(file, "The user has just changed the same lines")
        return shown

    async def _shows(self, file: str, old: str, new: str) -> bool | None:
        document = self._buffers.documents.get(file)
        now = document.text if document else old
        return await run_sync(includes, now.encode(), old.encode(), new.encode())

    async def choose(self, question: str, *choices: str) -> str | None:
        actions = [types.MessageActionItem(choice) for choice in choices]
        params = types.ShowMessageRequestParams(types.MessageType.Warning, inert(question), actions)
        try:
            answer = await self._server.window_show_message_request_async(params)
        except JsonRpcException:
            return None
        return answer.title if answer else None

    def warn(self, message: str) -> None:
        self._server.window_show_message(
            types.ShowMessageParams(types.MessageType.Warning, inert(message))
        )


def _in_doubt(file: str, cause: str) -> Refusal:
    """To try again could make the edit twice."""
    return Refusal(
        Code.INVALID_STATE,
        f"{cause}, outcome unknown: {file} may get this edit, or have it. "
        "Read the file before you repeat it.",
    )
