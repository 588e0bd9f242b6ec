"""Progress bars: one for each root or run at work, and one for each request that brings a token."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from typing import TypeAlias

from anyio.abc import TaskGroup
from lsprotocol import types
from msgspec import Struct
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from cadre.agent.views import Session, SessionRef
from cadre.errors import Refusal, StoreFailure
from cadre.lsp.protocol import Id
from cadre.runtime.runtime import Runtime
from cadre.runtime.updates import DidChange
from cadre.wire.fields import Json
from cadre.wire.text import inert
from cadre.workflows.protocol import Run, RunRef

Stop: TypeAlias = Callable[[], Awaitable[None]]


class _Bar(Struct):
    token: str
    message: str
    stop: Stop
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
            for bar in self._bars.values():
                if bar.token == params.token:
                    tasks.start_soon(_stop, bar)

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
                stop = partial(self._runtime.control.stop, SessionRef(root.id))
                self._report(root.id, root.label, self._describe(root), stop)
            else:
                self._end(root.id, root.stop_reason or root.status)
        for run in change.runs if self._wanted else ():
            if run.status == "running":
                cancel = partial(self._runtime.workflows.cancel, RunRef(run.id))
                self._report(run.id, run.name, _describe_run(run), cancel)
            else:
                self._end(run.id, run.stop_reason or run.status)
        for id in (*change.deleted_sessions, *change.deleted_runs):
            self._end(id, "deleted")

    def _describe(self, root: Session) -> str:
        below = self._runtime.services.holds.count_children(f"{root.id}/")
        return f"{below} agents at work" if below > 1 else root.activity or root.status

    def _report(self, id: str, title: str, message: str, stop: Stop) -> None:
        bar = self._bars.get(id)
        if bar is None:
            bar = self._bars[id] = _Bar(f"cadre-{id}-{next(self._numbers)}", message, stop)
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

    def _send(self, token: Id, value: object) -> None:
        self._server.progress(types.ProgressParams(token, value))


def _describe_run(run: Run) -> str:
    counts = run.counts
    stage = f"round {run.round}" if run.round else run.phase
    failed = f"{counts.failed} failed" if counts.failed else None
    usd = run.usage.usd
    spend = f"${usd:.2f}" if usd else f"{run.usage.input_tokens + run.usage.output_tokens:,} tokens"
    parts = (stage, f"{counts.completed} of {counts.started} done", failed, spend, run.warning)
    return ", ".join(filter(None, parts))


async def _stop(bar: _Bar) -> None:
    with suppress(Refusal, StoreFailure):
        await bar.stop()
