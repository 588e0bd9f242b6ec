"""The least that an editor does: it starts `cadre serve`, and speaks LSP to it over stdio."""

import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from cadre.errors import Code, Refusal
from cadre.tools.process import OWN_CONSOLE
from cadre.wire.fields import Json


class Editor:
    def __init__(self, server: Process) -> None:
        assert server.stdin and server.stdout
        self.news = anyio.Event()
        """Set, and then replaced, at each notification."""
        self._input, self._output = server.stdin, BufferedByteReceiveStream(server.stdout)
        self._ids = count(1)
        self._waiting: dict[int, anyio.Event] = {}
        self._answers: dict[int, Json] = {}
        self._diagnostics: dict[str, list[Json]] = {}
        self._sending = anyio.Lock()

    @property
    def diagnostics(self) -> list[Json]:
        """Each with the `uri` of its file."""
        return [each | {"uri": uri} for uri, found in self._diagnostics.items() for each in found]

    async def request(self, method: str, **params: Json) -> Json:
        id = next(self._ids)
        answered = self._waiting[id] = anyio.Event()
        await self._send(id=id, method=method, params=params)
        await answered.wait()

        answer = self._answers.pop(id)
        if "error" in answer:
            raise Refusal(Code.INVALID_STATE, answer["error"]["message"])
        return answer["result"]

    async def notify(self, method: str) -> None:
        await self._send(method=method, params={})

    async def listen(self) -> None:
        with suppress(anyio.IncompleteRead):
            while True:
                head = await self._output.receive_until(b"\r\n\r\n", 1000)
                length = int(head.partition(b"Content-Length:")[2].split()[0])
                await self._take(json.loads(await self._output.receive_exactly(length)))
        raise Refusal(Code.INVALID_STATE, "The server ended before the demo did.")

    async def _take(self, message: Json) -> None:
        if "method" not in message:
            self._answers[message["id"]] = message
            self._waiting.pop(message["id"]).set()
        elif "id" in message:
            await self._send(id=message["id"], result=None)  # So it approves nothing.
        else:
            if message["method"] == "textDocument/publishDiagnostics":
                self._diagnostics[message["params"]["uri"]] = message["params"]["diagnostics"]
            self.news.set()
            self.news = anyio.Event()

    async def _send(self, **message: Json) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with suppress(anyio.BrokenResourceError):  # `listen` reports the server's end.
            async with self._sending:
                await self._input.send(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))


@asynccontextmanager
async def editor_on(folder: Path, config: Json) -> AsyncIterator[Editor]:
    serve = [sys.executable, "-P", "-m", "cadre", "serve"]
    server = await anyio.open_process(
        serve, stderr=None, start_new_session=True, creationflags=OWN_CONSOLE
    )
    try:
        editor = Editor(server)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(editor.listen)
            await editor.request(
                "initialize", rootUri=folder.as_uri(), capabilities={}, initializationOptions=config
            )
            await editor.notify("initialized")
            yield editor
            tasks.cancel_scope.cancel()
    finally:
        with anyio.move_on_after(5, shield=True):
            await server.aclose()  # The end of its input ends it.
