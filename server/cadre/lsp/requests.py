"""Runs Cadre's operations for the editor, as requests, notifications or commands."""

import logging

import anyio
from anyio.abc import TaskGroup
from lsprotocol import types

from cadre.errors import Refusal
from cadre.lsp.protocol import Id, Protocol, error_number
from cadre.lsp.reporter import Reporter
from cadre.runtime.runtime import Runtime
from cadre.wire.fields import Json

CANCELLED = (types.LSPErrorCodes.RequestCancelled, "The request was cancelled.", None)

logger = logging.getLogger(__name__)


def command_name(operation: str) -> str:
    return f"cadre.{operation.replace('/', '.')}"


class Requests:
    def __init__(
        self, protocol: Protocol, runtime: Runtime, reporter: Reporter, tasks: TaskGroup
    ) -> None:
        self._protocol, self._runtime = protocol, runtime
        self._reporter, self._tasks = reporter, tasks
        self._methods = {f"cadre/{name}": name for name in runtime.operations}
        self.commands = {command_name(name): name for name in runtime.operations}
        self._open: dict[Id, anyio.CancelScope] = {}

    def take(self, id: Id | None, method: str, params: Json) -> bool:
        """Starts what a message asks for, if that is ours."""
        fields = params if isinstance(params, dict) else {}
        if method == types.CANCEL_REQUEST:
            scope = self._open.get(fields["id"]) if isinstance(fields.get("id"), Id) else None
            if scope:
                scope.cancel()
            return scope is not None

        token = fields.get("workDoneToken")
        if method == types.WORKSPACE_EXECUTE_COMMAND:
            operation = self.commands.get(str(fields.get("command")))
            params = fields.get("arguments")
            params = params[0] if isinstance(params, list) and len(params) == 1 else params
        elif operation := self._methods.get(method):
            fields.pop("workDoneToken", None)
        if operation is None:
            return False

        scope = anyio.CancelScope()
        if id is not None:
            self._open[id] = scope
        self._tasks.start_soon(self._serve, id, operation, params, token, scope, name=method)
        return True

    async def _serve(
        self, id: Id | None, operation: str, params: Json, token: Json, scope: anyio.CancelScope
    ) -> None:
        error: tuple[int, str, str | None] | None = CANCELLED
        result = None
        try:
            with scope, self._reporter.progress.of_request(token, operation):
                result, error = await self._runtime.call(operation, params), None
        except Refusal as refusal:
            error = (error_number(refusal), refusal.message, refusal.code)
        except Exception as bug:
            logger.exception("%s failed", operation)
            error = (types.ErrorCodes.InternalError, f"Cadre failed unexpectedly: {bug!r}", None)
        finally:
            if operation.endswith("/wait"):
                self._reporter.flush()  # Whoever waited has then seen all that happened.
            if id is not None:
                self._open.pop(id, None)
                self._protocol.refuse(id, *error) if error else self._protocol.answer(id, result)
            elif error and error is not CANCELLED:
                self._reporter.show_error(error[1])
