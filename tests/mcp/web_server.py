"""The SDK's own server, over both of its HTTP transports, on the socket that it is handed."""

import socket
import sys

import uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response

server = MCPServer("web", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


streamable, sse = server.streamable_http_app(), server.sse_app()
seen, forgotten = set(), set()


def status_of(scope):
    """`?old` makes it a server from before `server/discover`, which keeps sessions."""
    headers = dict(scope["headers"])
    seen.add(session := headers.get(b"mcp-session-id"))
    if scope["path"] == "/forget":
        forgotten.update(seen - {None})
        return 200
    if headers.get(b"authorization") != b"Bearer the-right-token":
        return 401
    if scope["query_string"] == b"old" and headers.get(b"mcp-method") == b"server/discover":
        return 400
    return 404 if session in forgotten else None


async def app(scope, receive, send):
    if scope["type"] != "http":
        await streamable(scope, receive, send)
    elif status := status_of(scope):
        await Response(status_code=status)(scope, receive, send)
    else:
        await (streamable if scope["path"] == "/mcp" else sse)(scope, receive, send)


listener = socket.socket(fileno=int(sys.argv[1]))
uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])
