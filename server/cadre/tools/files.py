"""The `read`, `write` and `edit` tools."""

import re
from typing import Any

from msgspec import Struct

from cadre.checkout.editing.files import Files
from cadre.tools.tool import Caller, Tool, ToolError
from cadre.wire.fields import Positive, Text

HINT_ROOM = 100


class Read(Struct, frozen=True):
    file_path: Text
    offset: int | str | None = None
    """A line, or `LINE:COLUMN` to go on inside a very long one."""
    limit: Positive | None = None


class Write(Struct, frozen=True):
    file_path: Text
    content: str


class Edit(Struct, frozen=True):
    file_path: Text
    old_string: Text
    new_string: str
    replace_all: bool = False


def file_tools(files: Files) -> list[Tool[Any]]:
    async def read(call: Read, caller: Caller) -> str:
        text = await files.read(call.file_path, caller.writer, caller.roams)
        return page(text, call.offset, call.limit, caller.room)

    async def write(call: Write, caller: Caller) -> str:
        caller.require_writing()
        return await files.write(call.file_path, call.content, caller.writer, caller.roams)

    async def edit(call: Edit, caller: Caller) -> str:
        caller.require_writing()
        change = (call.old_string, call.new_string, call.replace_all)
        return await files.edit(call.file_path, *change, caller.writer, caller.roams)

    return [
        Tool(
            "read", "Read a text file, with line numbers. offset and limit are lines.", Read, read
        ),
        Tool("write", "Create a file, or replace one that you have read.", Write, write, "write"),
        Tool(
            "edit",
            "Replace old_string, which must match exactly and only once unless replace_all.",
            Edit,
            edit,
            "write",
        ),
    ]


def page(text: str, offset: int | str | None, limit: int | None, room: int) -> str:
    """Numbered lines that fit in `room` characters, and how to go on if there are more."""
    if not text:
        return "(empty)"
    first, column = _place(offset)
    text = text.replace("\r\n", "\n").removesuffix("\n")
    total = text.count("\n") + 1
    if first > total:
        raise ToolError(f"offset {first} is past the last line, {total}.")

    room = max(room - HINT_ROOM, HINT_ROOM)
    lines = text.split("\n", first - 1)[-1][column : column + room].split("\n")
    shown = "\n".join([f"{number}\t{line}" for number, line in enumerate(lines[:limit], first)])
    if len(shown) > room:
        if (end := shown.rfind("\n", 0, room + 1)) < 0:
            rest = f"{first}:{column + room - len(str(first))}"
            return f'{shown[:room]}\n[Line {first} goes on. Read on with offset="{rest}".]'
        shown = shown[:end]

    if (following := first + shown.count("\n") + 1) <= total:
        return f"{shown}\n[{total} lines in all. Read on with offset={following}.]"
    return shown


def _place(offset: int | str | None) -> tuple[int, int]:
    """The line, counted from one, and the characters of it to skip."""
    if not (place := re.fullmatch(r"([0-9]{1,12})(?::([0-9]{1,12}))?", str(offset or 1))):
        raise ToolError("offset must be a line number, counted from 1.")
    return int(place[1]) or 1, max(int(place[2] or 0) - 1, 0)
