"""The checkout in an editor: diagnostics, code actions, code lenses and unsaved buffers."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from cadre.errors import Refusal, StoreFailure
from cadre.lsp.checkout.actions import Actions
from cadre.lsp.checkout.diagnostics import Diagnostics
from cadre.lsp.checkout.documents import Documents
from cadre.lsp.checkout.review import REVERT, SHOW_DIFF, SHOW_TRANSCRIPT, Review, Subject
from cadre.lsp.protocol import error_number
from cadre.runtime.operations import Operation
from cadre.runtime.runtime import Runtime
from cadre.wire.fields import Json

P = TypeVar("P")
R = TypeVar("R")


class CheckoutFeatures:
    def __init__(self, server: LanguageServer, runtime: Runtime) -> None:
        checkout, root = runtime.checkout, runtime.access.root
        documents = checkout.buffers.editor = Documents(server, root, checkout.buffers)
        self._diagnostics = Diagnostics(server, runtime, documents)
        self._review = Review(server, runtime, documents)
        actions = Actions(runtime, documents, self._diagnostics)

        # These take the place of pygls's own, for the reason given in `positions`.
        replace = server.protocol.fm.add_builtin_feature
        replace(types.TEXT_DOCUMENT_DID_OPEN, documents.opened)
        replace(types.TEXT_DOCUMENT_DID_CHANGE, documents.changed)
        replace(types.TEXT_DOCUMENT_DID_CLOSE, documents.closed)
        replace(types.TEXT_DOCUMENT_DID_SAVE, documents.saved)

        server.feature(types.TEXT_DOCUMENT_CODE_ACTION)(_or_empty(actions.actions))
        server.feature(types.TEXT_DOCUMENT_CODE_LENS)(_or_empty(actions.lenses))
        server.command(SHOW_DIFF)(_as_command(self._review.show_diff))
        server.command(SHOW_TRANSCRIPT)(_as_command(self._review.show_transcript))
        server.command(REVERT)(_as_command(self._review.revert))

    async def run(self) -> None:
        try:
            await self._diagnostics.run()
        finally:
            self._review.close()


def _or_empty(offer: Callable[[P], list[R]]) -> Callable[[P], list[R]]:
    """Editors ask at every move of the cursor, which is no time to report a broken database."""

    def handle(params: P) -> list[R]:
        with suppress(StoreFailure):
            return offer(params)
        return []

    return handle


def _as_command(method: Callable[[Subject], Awaitable[object]]) -> Callable[..., Awaitable[Json]]:
    async def handle(*arguments: Json) -> Json:
        try:
            return await Operation(method).call(arguments[0] if arguments else None)
        except Refusal as refusal:
            number = error_number(refusal)
            raise JsonRpcException(refusal.message, number, {"code": refusal.code}) from None

    return handle
