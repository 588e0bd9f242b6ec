"""What a script can make the model do.

A step is one of these, a plain string, or a function from a `Request` to a step. Functions run on
the server's own event loop: they may be async, and must not block.
"""

import json
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from tests.support.model.waiting import Changes


class Tokens(NamedTuple):
    """Usage to report. `input` includes `cached`."""

    input: int
    output: int
    cached: int = 0


@dataclass
class Call:
    name: str
    arguments: str
    id: str | None = None


def call(tool, raw_arguments=None, /, **arguments):
    """`call("read", file_path="a")`, or with the arguments as sent: `call("read", '{"fi')`."""
    return Call(tool, json.dumps(arguments) if raw_arguments is None else raw_arguments)


@dataclass
class Say:
    """`finish` is `completed`, `max-tokens` or `refusal`.

    `usage` is `Tokens`, a tuple like it, or `False` to report none.
    """

    text: str = ""
    _: KW_ONLY
    finish: str = "completed"
    reasoning: str = ""
    usage: object = None
    calls: tuple = ()

    def __post_init__(self):
        assert self.finish in ("completed", "max-tokens", "refusal"), self.finish


class Calls(Say):
    def __init__(self, *calls, text="", **options):
        super().__init__(text, calls=calls, **options)


@dataclass(kw_only=True)
class Mishap:
    """Happens `times` times in all, and is `then` from there on.

    With neither it happens always, and with only `then` once.
    """

    times: int | None = None
    then: object = None
    happened: int = field(default=0, init=False)

    def happens(self):
        limit = 1 if self.times is None and self.then is not None else self.times
        if limit is not None and self.happened >= limit:
            return False
        self.happened += 1
        return True


@dataclass
class Fail(Mishap):
    """An error in the API's own shape. `in_stream` puts it inside a 200 stream that has begun."""

    status: int = 500
    message: str = "The server had an error."
    _: KW_ONLY
    code: str | None = None
    retry_after: float | None = None
    in_stream: bool = False


@dataclass
class Cut(Mishap):
    """Streams most of `step`, and then the connection drops."""

    step: object = "This reply is never finished."


@dataclass
class Raw(Mishap):
    """These very bytes, or a list of pieces of them, for imitating an odd server."""

    body: object
    _: KW_ONLY
    status: int = 200
    headers: dict = field(default_factory=lambda: {"content-type": "text/event-stream"})


class Gate:
    """Holds each request, after the first piece of `then` has streamed, until `open` is called."""

    def __init__(self, then="done"):
        self.then = then
        self.arrivals = 0
        self._open = False
        self._changes = Changes()

    def open(self):
        self._open = True
        self._changes.announce()

    async def reached(self, count=1):
        await self._changes.until(lambda: self.arrivals >= count)

    def wait_reached(self, count=1):
        self._changes.block_until(lambda: self.arrivals >= count)

    async def hold(self):
        self.arrivals += 1
        self._changes.announce()
        await self._changes.until(lambda: self._open, timeout=None)


def pieces(text):
    """A few pieces, cut anywhere, as a model streams them."""
    size = max(4, -(-len(text) // 4))
    return [text[start : start + size] for start in range(0, len(text), size)]
