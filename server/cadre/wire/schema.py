"""The JSON Schema of a type, as models are shown it."""

from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from msgspec import structs

from cadre.wire.codec import is_record, is_union
from cadre.wire.fields import Json

PRIMITIVES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def schema_of(kind: Any) -> dict[str, Json]:
    """Bounds and nulls are left out: every byte is paid for, and the parser explains both."""
    origin, arguments = get_origin(kind), get_args(kind)

    if origin is Annotated:
        notes = [note for note in arguments[1:] if isinstance(note, str)]
        return schema_of(arguments[0]) | ({"description": notes[-1]} if notes else {})
    if origin is Literal:
        return {"type": "string", "enum": list(arguments)}
    if is_union(kind):
        members = [schema_of(member) for member in arguments if member is not NoneType]
        return members[0] if len(members) == 1 else {"anyOf": members}
    if origin in (tuple, list):
        return {"type": "array", "items": schema_of(arguments[0])}
    if origin is dict:
        return {"type": "object"}
    if is_record(kind):
        fields = structs.fields(kind)
        required = [field.name for field in fields if field.required]
        properties = {field.name: schema_of(field.type) for field in fields}
        schema = {"type": "object", "properties": properties}
        return schema | {"required": required} if required else schema
    return {} if kind is Any else {"type": PRIMITIVES[kind]}
