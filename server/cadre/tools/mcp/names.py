"""The names under which models see MCP tools: `mcp__SERVER__TOOL`, as Claude Code has them."""

import re
from zlib import crc32

LONGEST_NAME = 64
"""What the strictest model API takes, of letters, digits, `_` and `-`."""
LONGEST_SERVER = 28


def prefix(server: str) -> str:
    """No server's prefix begins with another's."""
    words = "_".join(re.findall(r"[A-Za-z0-9-]+", server)) or _mark(server)
    return f"mcp__{_fit(words, LONGEST_SERVER)}__"


def tool_name(server: str, tool: str) -> str:
    return _fit(prefix(server) + re.sub(r"[^A-Za-z0-9_-]", "_", tool), LONGEST_NAME)


def _fit(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most - 9]}-{_mark(name)}"


def _mark(text: str) -> str:
    return f"{crc32(text.encode(errors='replace')):08x}"
