"""Lines of JSON to and from an agent's process."""

import json
from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from cadre.tools.process import GRACE
from cadre.wire.fields import Json

LONGEST_MESSAGE = 64 * 2**20
STDERR_KEPT = 16_000


class AgentFailure(Exception):
    """Its message goes on from "The agent NAME", and is followed by the end of its stderr."""


class Link:
    def __init__(self, process: Process, tag: str, heard: Callable[[], None]) -> None:
        """`tag` is a key that every message of the protocol has."""
        assert process.stdout
        self.stderr = bytearray()
        self._process, self._tag, self._heard = process, tag, heard
        self._lines = BufferedByteReceiveStream(process.stdout)
        self._sending = anyio.Lock()
        self._drained = anyio.Event()

    async def send(self, message: Json) -> None:
        """That the agent has gone shows in `receive`, after all that it said before."""
        assert self._process.stdin
        async with self._sending:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
                await self._process.stdin.send(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Json]:
        while not (line := await self._line()).strip():
            pass
        with suppress(ValueError, RecursionError):
            if isinstance(message := json.loads(line), dict) and self._tag in message:
                self._heard()
                return message
        shown = repr(line[:200].decode(errors="replace"))
        raise AgentFailure(f"printed {shown}, which is not its protocol. Check its `command`.")

    async def drain_stderr(self) -> None:
        assert self._process.stderr
        async for chunk in self._process.stderr:
            self.stderr += chunk
            del self.stderr[:-STDERR_KEPT]
        self._drained.set()

    async def _line(self) -> bytes:
        try:
            return await self._lines.receive_until(b"\n", LONGEST_MESSAGE)
        except anyio.DelimiterNotFound:
            raise AgentFailure(f"printed a line of over {LONGEST_MESSAGE >> 20} MB.") from None
        except anyio.IncompleteRead:
            code = await self._process.wait()
            with anyio.move_on_after(GRACE):
                await self._drained.wait()
            raise AgentFailure(f"exited with code {code} before it had answered.") from None
