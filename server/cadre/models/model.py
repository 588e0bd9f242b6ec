"""One model, and the asking of it: attempts, retries and what they cost."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import anyio

from cadre.config.endpoints import Api
from cadre.models.anthropic import AnthropicBody
from cadre.models.assembly import BYTES_A_TOKEN, Assembly
from cadre.models.body import Body, Setup
from cadre.models.chat import ChatBody
from cadre.models.events import EventReader
from cadre.models.failures import BROKEN, CHOKED, CUT, OVERFLOW, TURNED_AWAY, Cause, Failure
from cadre.models.messages import Conversation, Listener, Message, Reply, ToolSpec, Usage
from cadre.models.prices import USUAL_WINDOW, Terms, Tokens
from cadre.models.responses import ResponsesBody
from cadre.models.routes import Route
from cadre.models.warming import Warming, cacheable_prefix

if TYPE_CHECKING:
    from cadre.models.transport import Stream, Transport

FAILING_IN_AN_OUTAGE = 4
"""A server error that fewer requests share is taken for their own fault."""

BODIES: dict[Api, type[Body]] = {
    "chat": ChatBody,
    "responses": ResponsesBody,
    "messages": AnthropicBody,
}


class Model:
    def __init__(self, route: Route, terms: Terms, transport: "Transport") -> None:
        self.name = route.name
        self.context_window = terms.context_window or USUAL_WINDOW
        self.priced = terms.price is not None
        self.route = route
        self.terms = terms
        self.transport = transport
        self.warming = Warming()
        self.failing = 0
        """How many requests have met a server error since one last succeeded."""

    def conversation(
        self,
        system: str,
        tools: Sequence[ToolSpec],
        *,
        effort: str | None,
        max_tokens: int | None,
        cache_key: str,
    ) -> Conversation:
        setup = Setup(self.route, system, tools, effort, max_tokens, cache_key, self.context_window)
        return _Conversation(self, BODIES[self.route.server.api](setup))

    def estimate(self, input_tokens: int) -> Usage:
        """What that much input costs when none of it is cached."""
        return self.terms.usage(Tokens(input=input_tokens))


class _Conversation:
    def __init__(self, model: Model, body: Body) -> None:
        self._model = model
        self._server = model.route.server
        self._body = body
        self._cold_prefix = cacheable_prefix(self._server.api, body)
        self._uncounted = 0
        """How far the provider's last count was above the estimate from the bytes."""

    @property
    def tokens(self) -> int:
        return self._body.size // BYTES_A_TOKEN + self._uncounted

    def append(self, message: Message) -> None:
        self._body.append(message)

    async def ask(self, listener: Listener) -> Reply:
        if "ollama" in self._server.run_by and self.tokens > self._model.context_window:
            detail = f"it would drop all but {self._model.context_window:,} tokens"
            raise Failure(OVERFLOW, detail).final(self._server)

        retries = Counter[Cause]()
        while True:
            await self._honour_pause(listener)
            try:
                reply = await self._attempt(listener)
                self._model.failing = 0
                return reply
            except Failure as failure:
                self._model.failing += failure.cause == BROKEN and not retries[BROKEN]
                wait = failure.wait(retries[failure.cause])
                retries[failure.cause] += 1
                if wait is None:
                    if failure.cause == BROKEN and self._model.failing < FAILING_IN_AN_OUTAGE:
                        failure.cause = CHOKED
                    raise failure.final(self._server) from None
                listener.retrying(failure.describe(self._server))
            await anyio.sleep(wait)

    async def _honour_pause(self, listener: Listener) -> None:
        while (pause := self._model.transport.paused_until - time.monotonic()) > 0:
            listener.retrying(f"Waiting {pause:.0f} s, as the endpoint {self._server} asked.")
            await anyio.sleep(pause)

    async def _attempt(self, listener: Listener) -> Reply:
        model, body, estimate = self._model, self._body, self.tokens
        assembly = body.assembly()
        async with model.warming.turn(self._cold_prefix) if self._cold_prefix else nullcontext():
            stream = await model.transport.request(body.path, body.blocks())
        self._cold_prefix = None
        with stream:
            try:
                await _read(stream, assembly, listener)
            except BaseException as error:
                if assembly.begun or not (
                    isinstance(error, Failure) and error.cause in TURNED_AWAY
                ):
                    listener.discard(model.terms.usage(assembly.spent(estimate)))
                raise

        usage = model.terms.usage(assembly.spent(estimate))
        self._uncounted += usage.input_tokens - estimate
        return assembly.reply(body.origin, usage)


async def _read(stream: "Stream", assembly: Assembly, listener: Listener) -> None:
    reader = EventReader()
    try:
        while not assembly.over:
            chunk = await stream.read()
            assembly.read(reader.feed(chunk) if chunk else reader.end(), listener)
            if not chunk:
                break
    except Failure:
        if not assembly.finish:  # Otherwise only the usage is lost.
            raise
    if not assembly.finish:
        raise Failure(CUT)
    await stream.drain()
