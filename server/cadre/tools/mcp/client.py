"""Speaks MCP through the SDK, whose types go no further. Importing this takes about a second."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from cadre import __version__
from cadre.errors import Code, Refusal
from cadre.tools.mcp.launch import Address, Program
from cadre.tools.mcp.listing import Listed
from cadre.tools.mcp.transports import over_http, over_pipes
from cadre.tools.tool import ToolError
from cadre.wire.codec import dumps
from cadre.wire.fields import Json

MOST_PAGES = 50

logging.getLogger("mcp").setLevel(logging.CRITICAL)  # We report failures, without their secrets.


class Connection:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def tools(self) -> list[Listed]:
        if self._client.server_capabilities.tools is None:
            return []
        tools, cursor = [], None
        for _ in range(MOST_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
        return [
            Listed(
                tool.name,
                tool.description or tool.title or "",
                tool.input_schema,
                bool(tool.annotations and tool.annotations.read_only_hint),
            )
            for tool in tools
        ]

    async def call(self, tool: str, arguments: dict[str, Json]) -> str:
        """Raises `ConnectionError` if this connection is of no more use, and
        `ConnectionRefusedError` if, besides, the call is known to have had no effect."""
        try:
            result = await self._client.call_tool(tool, arguments)
        except SessionNotFoundError:
            raise ConnectionRefusedError from None
        except ConnectionClosedError:
            raise ConnectionError from None
        except (MCPError, ValueError) as error:
            raise ToolError(f"The call failed: {error}") from None

        parts = [_as_text(block) for block in result.content]
        # A server should repeat its structured result as text, and most do.
        has_text = any(isinstance(block, types.TextContent) for block in result.content)
        if result.structured_content is not None and not has_text:
            parts.insert(0, dumps(result.structured_content))
        if result.is_error:
            raise ToolError("\n".join(parts) or "The call failed, and the server did not say why.")
        return "\n".join(parts)


@asynccontextmanager
async def connect(target: Program | Address) -> AsyncIterator[Connection]:
    """Any failure, also a later one, ends the block in a `Refusal`."""
    transport = over_pipes(target) if isinstance(target, Program) else over_http(target)
    identity = types.Implementation(name="cadre", version=__version__)
    try:
        async with Client(transport, client_info=identity, validate_tool_results=False) as client:
            yield Connection(client)
    except Exception as error:
        raise Refusal(Code.INVALID_STATE, _explain(error)) from None


def _explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _explain((error.subgroup(Refusal) or error).exceptions[0])
    if isinstance(error, Refusal):
        return error.message
    if isinstance(error, httpx2.TransportError):
        return f"It cannot be reached: {str(error) or type(error).__name__}. Check its `url`."
    return f"It did not answer as an MCP server does: {str(error) or type(error).__name__}."


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, text=text)):
            return f"[{uri}]\n{text}"
        case types.EmbeddedResource(resource=resource):
            return f"[{resource.uri}: binary, not shown]"
        case types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case _:
            return f"[{block.mime_type}, not shown]"
