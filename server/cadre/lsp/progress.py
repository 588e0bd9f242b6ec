"""Progress bars: one for each root at work, and one for each request that brings a token."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from anyio.abc import TaskGroup
from attrs import define
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from cadre.agent.views import Session
from cadre.errors import Refusal
from cadre.lsp.protocol import Id
from cadre.runtime.runtime import Runtime
from cadre.runtime.updates import DidChange
from cadre.wire.fields import Json
from cadre.wire.text import inert


@define
class _Bar:
    token: str
    message: str
    begun: bool = False


class Progress:
    def __init__(self, server: LanguageServer, runtime: Runtime, tasks: TaskGroup) -> None:
        self._server, self._runtime, self._tasks = server, runtime, tasks
        self._bars: dict[str, _Bar] = {}
        self._numbers = count()

        window = server.client_capabilities.window
        self._wanted = bool(window and window.work_done_progress)

        @server.feature(types.WINDOW_WORK_DONE_PROGRESS_CANCEL)
        def cancel(params: types.WorkDoneProgressCancelParams) -> None:
            for id, bar in self._bars.items():
                if bar.token == params.token:
                    tasks.start_soon(self._stop, id)

    @contextmanager
    def of_request(self, token: Json, title: str) -> Iterator[None]:
        if not isinstance(token, Id):
            yield
            return
        self._send(token, types.WorkDoneProgressBegin(f"Cadre: {title}"))
        try:
            yield
        finally:
            self._send(token, types.WorkDoneProgressEnd())

    def update(self, change: DidChange) -> None:
        for root in (s for s in change.sessions if self._wanted and not s.parent_id):
            if root.status in ("running", "waiting"):
                self._report(root.id, root.label, self._describe(root))
            else:
                self._end(root.id, root.stop_reason or root.status)
        for id in change.deleted_sessions:
            self._end(id, "deleted")

    def _describe(self, root: Session) -> str:
        below = self._runtime.services.holds.count(f"{root.id}/") - (root.status == "running")
        return f"{below} at work" if below > 1 else root.activity or root.status

    def _report(self, id: str, title: str, message: str) -> None:
        bar = self._bars.get(id)
        if bar is None:
            bar = self._bars[id] = _Bar(f"cadre-{id}-{next(self._numbers)}", message)
            self._tasks.start_soon(self._begin, id, bar, title)
        elif bar.begun and message != bar.message:
            self._send(bar.token, types.WorkDoneProgressReport(message=inert(message)))
        bar.message = message

    async def _begin(self, id: str, bar: _Bar, title: str) -> None:
        with suppress(JsonRpcException):
            create = types.WorkDoneProgressCreateParams(bar.token)
            await self._server.window_work_done_progress_create_async(create)
            begin = types.WorkDoneProgressBegin(
                inert(title), cancellable=True, message=inert(bar.message)
            )
            self._send(bar.token, begin)
            bar.begun = True
            if self._bars.get(id) is not bar:
                self._send(bar.token, types.WorkDoneProgressEnd())

    def _end(self, id: str, message: str) -> None:
        if (bar := self._bars.pop(id, None)) and bar.begun:
            self._send(bar.token, types.WorkDoneProgressEnd(message=message))

    async def _stop(self, id: str) -> None:
        with suppress(Refusal):
            await self._runtime.call("session/stop", {"sessionId": id})

    def _send(self, token: Id, value: object) -> None:
        self._server.progress(types.ProgressParams(token, value))
