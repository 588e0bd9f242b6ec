"""Carries the SDK's messages to a server. Importing this takes about a second.

The SDK's own stdio transport would leave a server running after `kill -9` of ours.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeAlias

import anyio
import httpx2
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from cadre.errors import Code, Refusal
from cadre.tools.mcp.launch import Address, Program
from cadre.tools.process import attached

Streams: TypeAlias = tuple[Any, Any]
"""From the server and to it. The SDK keeps their types private."""

LARGEST_MESSAGE = 32_000_000
LAST_WORDS = 600
CONNECT_SECONDS = 30


@asynccontextmanager
async def over_pipes(program: Program) -> AsyncIterator[Streams]:
    """When the program ends, the block ends in a refusal that quotes its last words."""
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()
    with received, incoming, outgoing, to_send:
        async with (
            attached(program.command, program.folder, program.environment) as process,
            anyio.create_task_group() as tasks,
        ):
            tasks.start_soon(_read, process, received)
            tasks.start_soon(_write, process, to_send)
            tasks.start_soon(_await_exit, process)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


@asynccontextmanager
async def over_http(address: Address) -> AsyncIterator[Streams]:
    async def check(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and response.request.method == "POST":
            advice = "Give it a valid token in `headers`: Cadre does not sign in with OAuth."
            raise Refusal(Code.UNAUTHORIZED, f"It answered {response.status_code}. {advice}")

    def make_client() -> httpx2.AsyncClient:
        timeout = httpx2.Timeout(CONNECT_SECONDS, read=None)  # Each call has its own limit.
        hooks = {"response": [check]}
        return httpx2.AsyncClient(headers=address.headers, timeout=timeout, event_hooks=hooks)

    if address.is_sse:
        async with sse_client(address.url, address.headers, CONNECT_SECONDS) as streams:
            yield streams
    else:
        async with (
            await anyio.to_thread.run_sync(make_client) as client,
            streamable_http_client(
                address.url, http_client=client, max_sse_event_size=LARGEST_MESSAGE
            ) as streams,
        ):
            yield streams


async def _read(
    process: Process, received: MemoryObjectSendStream[SessionMessage | Exception]
) -> None:
    assert process.stdout
    lines = BufferedByteReceiveStream(process.stdout)
    try:
        while True:
            line = await lines.receive_until(b"\n", LARGEST_MESSAGE)
            with suppress(ValueError):  # Many servers print a banner.
                text = line.decode(errors="replace")
                await received.send(SessionMessage(jsonrpc_message_adapter.validate_json(text)))
            await anyio.lowlevel.checkpoint()
    except (anyio.IncompleteRead, anyio.BrokenResourceError):
        pass
    except anyio.DelimiterNotFound:
        message = f"It sent a message of over {LARGEST_MESSAGE:,} bytes."
        raise Refusal(Code.LIMIT_EXCEEDED, message) from None


async def _write(process: Process, to_send: MemoryObjectReceiveStream[SessionMessage]) -> None:
    assert process.stdin
    async for item in to_send:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            await process.stdin.send(line.encode())


async def _await_exit(process: Process) -> None:
    assert process.stderr
    ending = b""
    async for chunk in process.stderr:
        ending = (ending + chunk)[-LAST_WORDS:]
    message = f"It exited with code {await process.wait()}."
    # Half of a word may be half of a key, which could not be found and hidden.
    if words := ending.decode(errors="replace").split()[len(ending) == LAST_WORDS :]:
        message += f" It said: {' '.join(words)}"
    raise Refusal(Code.INVALID_STATE, message)
