"""Routes messages so that every request gets an answer.

pygls renames the keys of params that it has no type for, takes any nested object with a `jsonrpc`
key for a message, and does not answer a request whose params it cannot parse. So it is handed only
whole, standard messages, and Cadre's own are parsed by their operations.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeAlias

from cattrs import transform_error
from lsprotocol.types import ErrorCodes, LSPErrorCodes
from pygls.exceptions import JsonRpcException
from pygls.protocol import LanguageServerProtocol

from cadre.errors import Code, Refusal
from cadre.wire.fields import Json

Id: TypeAlias = int | str

logger = logging.getLogger(__name__)


def error_number(refusal: Refusal) -> int:
    malformed = refusal.code == Code.INVALID_PARAMS
    return ErrorCodes.InvalidParams if malformed else LSPErrorCodes.RequestFailed


class Protocol(LanguageServerProtocol):
    intercept: Callable[[Id | None, str, Json], bool]
    """Is offered each request and notification first, and says whether it took it."""

    def structure_message(self, data: dict[str, Any]) -> Any:
        return data

    def handle_message(self, message: Any) -> None:
        fields = message if isinstance(message, dict) else {}
        id, method = fields.get("id"), fields.get("method")
        if not (isinstance(id, Id | None) and isinstance(method, str | None)):
            id = method = None

        if method is None and id is None:
            self.refuse(None, ErrorCodes.InvalidRequest, "That is not a JSON-RPC message.")
        elif method is None or not self.intercept(id, method, fields.get("params")):
            self._hand_over(fields | {"jsonrpc": "2.0"}, None if method is None else id)

    def answer(self, id: Id, result: Json) -> None:
        self._send_data({"jsonrpc": "2.0", "id": id, "result": result})

    def refuse(self, id: Id | None, number: int, message: str, code: str | None = None) -> None:
        error = {"code": number, "message": message} | ({"data": {"code": code}} if code else {})
        self._send_data({"jsonrpc": "2.0", "id": id, "error": error})

    def tell(self, method: str, params: Json) -> None:
        self._send_data({"jsonrpc": "2.0", "method": method, "params": params})

    def _hand_over(self, message: dict[str, Json], request: Id | None) -> None:
        if "method" in message and self.get_message_type(message["method"]) is None:
            message["params"] = None  # pygls will say that it does not know the method.
        try:
            parsed = super().structure_message(message)
        except JsonRpcException as error:
            problems = "; ".join(transform_error(error.__cause__ or error))
            if request is not None:
                self.refuse(request, ErrorCodes.InvalidParams, problems, Code.INVALID_PARAMS)
            elif "method" not in message:  # Or our own request would wait on.
                failure = {"code": ErrorCodes.ParseError.value, "message": problems}
                self._hand_over({"jsonrpc": "2.0", "id": message["id"], "error": failure}, None)
            logger.warning("Dropped a malformed message: %s", problems)
        else:
            super().handle_message(parsed)
