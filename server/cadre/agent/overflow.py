"""Caps what one step adds to history. The rest is stored, and `read` reaches it."""

from msgspec.structs import replace

from cadre.store.blobs import get_blob, put_blob
from cadre.store.database import Store
from cadre.tools.files import Read, page
from cadre.tools.tool import Caller, Tool, ToolError

SCHEME = "cadre://"
MOST_FOR_ONE = 48_000
MOST_FOR_A_STEP = 240_000
LEAST_FOR_ONE = 300


def room(window: int, items: int) -> int:
    """Characters for each of a step's items: together, about a quarter of the window."""
    return max(LEAST_FOR_ONE, min(MOST_FOR_ONE, min(window, MOST_FOR_A_STEP) // max(items, 1)))


def shorten(text: str, most: int, gap: str = "\n[...]\n") -> str:
    """Keeps the start and the end, where results and errors tend to be."""
    if len(text) <= most:
        return text
    kept = max(most - len(gap), 0)
    return text[: kept * 2 // 3] + gap + text[len(text) - kept // 3 :]


def cap(store: Store, session_id: str, text: str, most: int) -> str:
    if len(text) <= most:
        return text
    address = SCHEME + put_blob(store, text.encode(), session_id)
    gap = f"\n[Cut from {len(text):,} characters. For all of it, read {address}]\n"
    return shorten(text, most, gap)


def stored_text(store: Store, address: str) -> str | None:
    content = get_blob(store, address.removeprefix(SCHEME))
    return None if content is None else content.decode(errors="replace")


def reaching_overflow(read: Tool[Read], store: Store) -> Tool[Read]:
    """The `read` tool, able to read what was cut."""

    async def run(arguments: Read, caller: Caller) -> str:
        if not arguments.file_path.startswith(SCHEME):
            return await read.run(arguments, caller)
        if (text := stored_text(store, arguments.file_path)) is None:
            raise ToolError(f"Nothing is stored at {arguments.file_path}. Check the address.")
        return page(text, arguments.offset, arguments.limit, caller.room)

    return replace(read, run=run)
