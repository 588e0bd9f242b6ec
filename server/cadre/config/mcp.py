"""The `[mcp.NAME]` tables: MCP servers, with the keys that `.mcp.json` has too."""

from typing import Literal

from msgspec import Struct, field

from cadre.wire.fields import Seconds


class McpServer(Struct, frozen=True):
    """Either a `command` or a `url`. Its texts may hold variables, such as `${TOKEN}`."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    type: Literal["stdio", "http", "sse"] | None = None
    tools: tuple[str, ...] = ("*",)
    start_timeout: Seconds = 30
    call_timeout: Seconds = 600
