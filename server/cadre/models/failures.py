"""Tells apart the ways in which an attempt fails, and says what to do about each."""

import json
import random
import re
from contextlib import suppress

from msgspec import Struct

from cadre.models.messages import Fault, ModelError
from cadre.models.routes import Server
from cadre.wire.codec import dumps
from cadre.wire.fields import Json


class Cause(Struct, frozen=True):
    fault: Fault
    what: str
    fix: str
    waits: tuple[float, ...] = ()
    """The seconds before each retry."""


LATER = "Try again later, or choose another model."
ADDRESS = "Check that the server is running and that `base_url` is right."
SMALLER = "Shorten the prompt, or correct the endpoint's `context_window`."
PATIENT = (0.25, 0.5, 1, 2, 4, 8)

UNREACHABLE = Cause("outage", "cannot be reached", ADDRESS, (0.05, 0.2, 0.5, 0.8, 1.2))
SILENT = Cause("outage", "does not answer", ADDRESS)
OFFLINE = Cause("outage", "can no longer be reached", "Check your network.", PATIENT)
UNTRUSTED = Cause(
    "outage",
    "offers no secure connection that can be trusted",
    "Check `base_url`, or name your certificates in SSL_CERT_FILE.",
)
STRANGE = Cause("outage", "does not answer as a model server", "Check its `base_url` and `api`.")
BUSY = Cause("outage", "is overloaded or limits your rate", LATER, (*PATIENT, 15, 30, 30, 30))
BROKEN = Cause("outage", "failed", LATER, PATIENT)
GATEWAY = Cause("outage", "is down behind its gateway", LATER, PATIENT)
CUT = Cause("outage", "broke off its reply", LATER, PATIENT)
STALLED = Cause("outage", "went silent", "If it is just slow, raise its `idle_timeout`.", (0.25, 1))
WRONG_KEY = Cause("outage", "refused the key", "Put a valid key in {key}, then restart Cadre.")
FORBIDDEN = Cause("outage", "denied access", "Check what the key in {key} is allowed to use.")
NO_CREDIT = Cause("outage", "has no credit left for you", "Add credit, or choose another model.")
OVERFLOW = Cause("overflow", "cannot fit the prompt in the model's window", SMALLER)
UNKNOWN = Cause("rejected", "has no such model or path", "Check the model's name and `base_url`.")
REJECTED = Cause("rejected", "refused the request", "Check the model, `effort` and `max_tokens`.")
CHOKED = Cause("rejected", "keeps failing on this request", "Try again later, or reword it.")
TOO_LONG = Cause("rejected", "sent a reply that is too long", "Set `max_tokens` to end it sooner.")

TURNED_AWAY = (BUSY, NO_CREDIT, OVERFLOW, STRANGE)
"""Before any reply these cost nothing, even where they come inside a stream."""

# Statuses are used loosely, and errors inside a stream have none, so the body is asked first.
BY_BODY = {
    r"(exceed|greater than|longer than|maximum).{1,20}context.(length|size|window|limit)"
    r"|context.(length|size|window).{1,10}(exceed|only)|(prompt|input) (is )?too long"
    r"|request.too.large|maximum prompt length|exceeds the maximum number of tokens"
    r"|reduce the length of the messages|model token limit": OVERFLOW,
    r"insufficient.(quota|balance|credits)|credit balance|billing_|API usage limits": NO_CREDIT,
    r"authentication_error|invalid_api_key|API key not valid|pass a valid API key": WRONG_KEY,
    r"overloaded|rate_limit": BUSY,
    r"failed to parse tool call arguments|requires --jinja|input was flagged": REJECTED,
}
BY_STATUS = {
    401: WRONG_KEY,
    402: NO_CREDIT,
    403: FORBIDDEN,
    404: UNKNOWN,
    405: STRANGE,
    408: BROKEN,
    409: BROKEN,
    413: OVERFLOW,
    429: BUSY,
    501: STRANGE,
    502: GATEWAY,
    503: BUSY,
    504: GATEWAY,
    529: BUSY,
}


class Failure(Exception):
    """One attempt failed. `detail` may hold the key, so only `describe` may show it."""

    def __init__(self, cause: Cause, detail: str = "") -> None:
        super().__init__(cause.what)
        self.cause = cause
        self.detail = detail

    def wait(self, retries: int) -> float | None:
        """Spread out, so that agents which failed together do not return together."""
        waits = self.cause.waits
        return waits[retries] * random.uniform(0.75, 1.25) if retries < len(waits) else None

    def describe(self, server: Server) -> str:
        detail = _without_key(self.detail, server.key)
        detail = "".join(filter(str.isprintable, " ".join(detail.split())[:500])).rstrip(".")
        return f"The endpoint {server} {self.cause.what}{detail and ': '}{detail}."

    def final(self, server: Server) -> ModelError:
        key = server.endpoint.api_key_env or "a variable that the endpoint's `api_key_env` names"
        fix = self.cause.fix.format(key=key)
        return ModelError(self.cause.fault, f"{self.describe(server)} {fix}")


def refused(status: int, body: str) -> Failure:
    """The failure that an HTTP error stands for."""
    message = body
    with suppress(ValueError, RecursionError):
        message = _message(json.loads(body))
    return Failure(_cause(status, body), f"{message} (HTTP {status})")


def reported(error: Json) -> Failure:
    """The failure that an error inside a stream stands for."""
    text = dumps(error)
    code = error.get("code") if isinstance(error, dict) else None
    status = 400 if re.search("invalid_(request|prompt)|_policy|data_residency", text) else 500
    if isinstance(code, int) and 400 <= code < 600:
        status = code
    return Failure(_cause(status, text), _message(error))


def _cause(status: int, body: str) -> Cause:
    for pattern, cause in BY_BODY.items():
        if re.search(pattern, body, re.IGNORECASE):
            return cause
    usual = STRANGE if status < 400 else REJECTED if status < 500 else BROKEN
    return BY_STATUS.get(status, usual)


def _message(error: Json) -> str:
    match error:
        case str():
            return error
        case {"error": dict() as inner} | {"message": inner} | {"error": inner} | [inner]:
            return _message(inner)
        case _:
            return dumps(error)


def _without_key(text: str, key: str) -> str:
    if not key:
        return text
    edge = r"\b" if len(key) < 8 and key.isalnum() else ""  # A dummy may be part of a word.
    return re.sub(edge + re.escape(key) + edge, "[key]", text)
