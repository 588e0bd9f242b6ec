"""The life of `cadre serve`: shutdown, end of input and a dead editor all end it the same way."""

import logging
import os
import signal
import sys
import threading
from asyncio import IncompleteReadError
from pathlib import Path
from typing import cast

import anyio
from anyio.abc import TaskGroup, TaskStatus
from lsprotocol import types
from pygls.io_ import run_async
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from cadre import __version__
from cadre.lsp.checkout import CheckoutFeatures
from cadre.lsp.pipes import Pipes
from cadre.lsp.protocol import Id, Protocol
from cadre.lsp.reporter import Reporter
from cadre.lsp.requests import Requests
from cadre.runtime.runtime import Runtime, persist
from cadre.wire.fields import Json

EDITOR_CHECK_SECONDS = 1
LAST_WORDS_SECONDS = 1

logger = logging.getLogger(__name__)


def serve() -> int:
    """Returns the exit code."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("pygls.protocol.json_rpc").setLevel(logging.CRITICAL)  # We report these.
    return anyio.run(Server().run)


class Server:
    def __init__(self) -> None:
        self._server = LanguageServer("cadre", __version__, protocol_cls=Protocol)
        self._protocol = cast(Protocol, self._server.protocol)
        self._protocol.intercept = self._intercept
        self._server.feature(types.INITIALIZE)(lambda params: self._initialize(params))
        self._runtime: Runtime | None = None
        self._requests: Requests | None = None
        self._shut_down = False
        self._exit_code = 0

    async def run(self) -> int:
        self._pipes = Pipes(on_broken=self._end, on_skipped=self._unreadable)
        self._protocol.set_writer(self._pipes)
        self._work_ended = anyio.Event()

        async with anyio.create_task_group() as self._life:
            self._life.start_soon(self._end_on_signal)
            await self._life.start(self._work)
            await self._read()
            self._end()

        with anyio.move_on_after(LAST_WORDS_SECONDS):
            await self._pipes.drain(0)
        return self._exit_code

    async def _work(self, task_status: TaskStatus[None]) -> None:
        """Owns the runtime and all requests, which shutdown ends before the process does."""
        self._tasks: TaskGroup
        async with anyio.create_task_group() as self._tasks:
            task_status.started()
            await anyio.sleep_forever()
        self._work_ended.set()

    async def _read(self) -> None:
        quiet = logging.getLogger("pygls.protocol.json_rpc")
        try:
            await run_async(threading.Event(), self._pipes, self._protocol, quiet, self._unreadable)
        except IncompleteReadError:
            pass
        except ValueError as error:  # The stream cannot be followed past this point.
            logger.error("Cannot read from the editor: %s", error)
            self._unreadable(error)
            self._exit_code = 1

    def _unreadable(self, cause: object, *_: object) -> None:
        self._protocol.refuse(None, types.ErrorCodes.ParseError, f"Unreadable message: {cause}")

    def _intercept(self, id: Id | None, method: str, params: Json) -> bool:
        if method == types.EXIT:
            self._exit_code = 0 if self._shut_down else 1
            self._end()
        elif self._shut_down:
            self._decline(id, types.ErrorCodes.InvalidRequest, "The server has been shut down.")
        elif method == types.SHUTDOWN:
            self._shut_down = True
            self._life.start_soon(self._shutdown, id)
        elif self._requests is None:
            if method == types.INITIALIZE:
                return False
            self._decline(id, types.ErrorCodes.ServerNotInitialized, "Send `initialize` first.")
        elif method == types.INITIALIZE:
            self._decline(id, types.ErrorCodes.InvalidRequest, "The server is initialized already.")
        else:
            return self._requests.take(id, method, params)
        return True

    def _decline(self, id: Id | None, number: int, message: str) -> None:
        if id is not None:
            self._protocol.refuse(id, number, message)

    def _initialize(self, params: types.InitializeParams) -> None:
        server, tasks = self._server, self._tasks
        uri = params.workspace_folders[0].uri if params.workspace_folders else params.root_uri
        root = (uri and to_fs_path(uri)) or params.root_path or "."
        runtime = self._runtime = Runtime(Path(root), params.initialization_options)

        reporter = Reporter(server, self._protocol, self._pipes, runtime, tasks)
        runtime.live.on_failure, runtime.on_warning = reporter.show_error, reporter.show_warning
        self._requests = Requests(self._protocol, runtime, reporter, tasks)
        for command in self._requests.commands:
            server.command(command)(lambda: None)  # Only to announce it: `Requests` serves it.
        checkout = CheckoutFeatures(server, runtime)

        tasks.start_soon(runtime.run)
        tasks.start_soon(runtime.approvals.serve, reporter.ask)
        tasks.start_soon(persist, reporter.run)
        tasks.start_soon(persist, checkout.run)
        if params.process_id and os.name == "posix":
            self._life.start_soon(self._end_with_editor, params.process_id)

    async def _shutdown(self, id: Id | None) -> None:
        self._end_work()
        await self._work_ended.wait()
        if id is not None:
            self._protocol.answer(id, None)

    def _end_work(self) -> None:
        if self._runtime:
            self._runtime.close()
        self._tasks.cancel_scope.cancel()

    def _end(self) -> None:
        self._end_work()
        self._life.cancel_scope.cancel()

    async def _end_on_signal(self) -> None:
        if sys.platform != "win32":
            with anyio.open_signal_receiver(
                signal.SIGTERM, signal.SIGINT, signal.SIGHUP
            ) as signals:
                await anext(signals)
                self._end()

    async def _end_with_editor(self, pid: int) -> None:
        """Something else may keep our input open. An editor in another container is not seen."""
        if _exists(pid):
            while _exists(pid):
                await anyio.sleep(EDITOR_CHECK_SECONDS)
            self._end()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
