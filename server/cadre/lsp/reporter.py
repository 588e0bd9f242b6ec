"""Tells the editor what changes, at most ten times a second, and asks it for approvals."""

from contextlib import suppress
from functools import cached_property

import anyio
from anyio.abc import TaskGroup
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from cadre.errors import StoreFailure
from cadre.lsp.pipes import Pipes
from cadre.lsp.progress import Progress
from cadre.lsp.protocol import Protocol
from cadre.runtime.runtime import Runtime
from cadre.runtime.updates import Updates
from cadre.tools.approvals import Answer, Approval
from cadre.wire.codec import camel
from cadre.wire.text import inert

PAUSE_SECONDS = 0.1
ANSWERS: dict[str, Answer] = {"Allow once": "once", "Always allow": "always", "Deny": "deny"}


class Reporter:
    def __init__(
        self,
        server: LanguageServer,
        protocol: Protocol,
        pipes: Pipes,
        runtime: Runtime,
        tasks: TaskGroup,
    ) -> None:
        self._server, self._protocol, self._pipes, self._runtime = server, protocol, pipes, runtime
        self.progress = Progress(server, runtime, tasks)

    async def run(self) -> None:
        while True:
            await self._pipes.drain()
            if self._send_news() or self._runtime.services.drafts.were_stirred():
                await anyio.sleep(PAUSE_SECONDS)
            else:
                await self._runtime.store.changed()

    def flush(self) -> None:
        with suppress(StoreFailure):
            self._send_news()

    def show_error(self, message: str) -> None:
        self._show(types.MessageType.Error, message)

    def show_warning(self, message: str) -> None:
        self._show(types.MessageType.Warning, message)

    async def ask(self, approval: Approval) -> Answer:
        if self._shows_approvals():
            await anyio.sleep_forever()  # It answers with `approval/answer`.
        titles = [
            title for title, answer in ANSWERS.items() if approval.waiting or answer != "once"
        ]
        question = types.ShowMessageRequestParams(
            types.MessageType.Warning,
            inert(approval.question),
            [types.MessageActionItem(title) for title in titles],
        )
        try:
            chosen = await self._server.window_show_message_request_async(question)
        except JsonRpcException:
            return "deny"
        return ANSWERS.get(chosen.title, "deny") if chosen else "deny"

    def _show(self, kind: types.MessageType, message: str) -> None:
        self._server.window_show_message(types.ShowMessageParams(kind, inert(message)))

    def _shows_approvals(self) -> bool:
        match self._server.client_capabilities.experimental:
            case {"cadre": {"approvals": True}}:
                return True
        return False

    @cached_property
    def _updates(self) -> Updates:
        return Updates(self._runtime)

    def _send_news(self) -> bool:
        outputs, change = self._runtime.output.take(), self._updates.take()
        for output in outputs:
            self._protocol.tell("cadre/output", camel.dump(output))
        if change:
            self._protocol.tell("cadre/didChange", camel.dump(change))
            self.progress.update(change)
        return bool(outputs or change)
