"""Puts the tools that a server lists into a shape that every model API takes."""

from collections.abc import Iterable
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from cadre.tools.mcp.names import tool_name
from cadre.wire.fields import Json

LONGEST_DESCRIPTION = 2000
COMBINATIONS = ("anyOf", "oneOf", "allOf")
"""The APIs of OpenAI and Anthropic refuse these at the top of a schema."""


class Listed(Struct, frozen=True):
    name: str
    """The server's own name for it."""
    description: str
    schema: dict[str, Json]
    claims_read_only: bool
    """The server's word, which lets calls overlap. It grants nothing."""


def by_model_name(server: str, tools: Iterable[Listed]) -> dict[str, Listed]:
    """Sorted, so that the prompt does not depend on the order in which they were listed."""
    named: dict[str, Listed] = {}
    for own, tool in sorted({tool.name: tool for tool in tools}.items()):
        spellings = (tool_name(server, f"{own}_{n}" if n > 1 else own) for n in count(1))
        name = next(spelling for spelling in spellings if spelling not in named)
        description = tool.description.strip()[:LONGEST_DESCRIPTION] or own
        named[name] = replace(tool, description=description, schema=_plain_object(tool.schema))
    return named


def _plain_object(schema: dict[str, Json]) -> dict[str, Json]:
    """The server checks the arguments itself, so a looser schema loses nothing."""
    branches = [b for key in COMBINATIONS if isinstance(schema.get(key), list) for b in schema[key]]
    properties: dict[str, Json] = {}
    for part in (*branches, schema):
        match part:
            case {"properties": dict(own)}:
                properties |= own

    dropped = (*COMBINATIONS, "not", "enum", "$schema")
    kept = {key: value for key, value in schema.items() if key not in dropped}
    return kept | {"type": "object", "properties": properties}
