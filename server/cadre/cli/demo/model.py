"""The scripted model: a Chat Completions server on the loopback address."""

import json
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import anyio
from aiohttp import web

from cadre.cli.demo.sample import test_verdict
from cadre.cli.demo.script import AFTERWARDS, PROMPTS, Call, Line
from cadre.wire.fields import Json

NAME = "scripted"


class ScriptedModel:
    """Holds each reply back until the line before it has had its effect."""

    def __init__(self, lines: list[Line]) -> None:
        self._lines = lines
        self._played = [anyio.Event() for _ in lines]
        self._listener = socket.create_server(("127.0.0.1", 0))

    @property
    def config(self) -> dict[str, Json]:
        url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/v1"
        return {"model": f"demo/{NAME}", "endpoints": {"demo": {"api": "chat", "base_url": url}}}

    @asynccontextmanager
    async def serving(self, pace: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
        """`pace` is awaited before each reply."""
        self._pace = pace
        app = web.Application()
        app.router.add_get("/v1/models", self._list)
        app.router.add_post("/v1/chat/completions", self._answer)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.001)
        await runner.setup()
        try:
            await web.SockSite(runner, self._listener).start()
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await runner.cleanup()

    async def _list(self, _: web.Request) -> web.Response:
        return web.json_response({"data": [{"id": NAME}]})

    async def _answer(self, request: web.Request) -> web.Response:
        messages = (await request.json())["messages"]
        prompt = next(message["content"] for message in messages if message["role"] == "user")
        said = sum(message["role"] == "assistant" for message in messages)
        own = [n for n, line in enumerate(self._lines) if prompt.startswith(PROMPTS[line.speaker])]
        tests = test_verdict("\n".join(m["content"] for m in messages if m["role"] == "tool"))

        if 0 < said <= len(own):
            self._played[own[said - 1]].set()
        off_script = any(message["content"] == AFTERWARDS for message in messages)
        if off_script or said >= len(own) or self._lines[own[said]].given not in tests:
            return _reply(AFTERWARDS, (), said)

        number, line = own[said], self._lines[own[said]]
        if number:
            await self._played[number - 1].wait()
        await self._pace()
        if line.hands_over:
            self._played[number].set()
        return _reply(line.text.format(tests=tests), line.calls, said)


def _reply(text: str, calls: tuple[Call, ...], step: int) -> web.Response:
    tool_calls = [
        {
            "index": index,
            "id": f"call_{step}_{index}",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
        }
        for index, call in enumerate(calls)
    ]
    choice = {
        "delta": {"content": text, "tool_calls": tool_calls},
        "finish_reason": "tool_calls" if calls else "stop",
    }
    stream = f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n"
    return web.Response(text=stream, content_type="text/event-stream")
