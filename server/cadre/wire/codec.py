"""Parses JSON values into records, strictly, and turns them back."""

import json
import math
from collections.abc import Callable
from difflib import get_close_matches
from functools import cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from cattrs import Converter
from cattrs.cols import (
    homogenous_tuple_structure_factory,
    list_structure_factory,
    mapping_structure_factory,
)
from cattrs.errors import (
    AttributeValidationNote,
    BaseValidationError,
    ClassValidationError,
    IterableValidationNote,
)
from msgspec import Struct, structs

from cadre.errors import Code, Refusal
from cadre.wire.fields import Json, Within
from cadre.wire.text import valid

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

DEEPEST = 100
PLAIN = (str, int, float, NoneType)
CONTAINERS: dict[Any, tuple[Callable[..., Hook], type, str]] = {
    tuple: (homogenous_tuple_structure_factory, list, "a list"),
    list: (list_structure_factory, list, "a list"),
    dict: (mapping_structure_factory, dict, "an object"),
}
NULL = object()
"""In a field, it is dumped as `null` where `None` would be left out."""

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _made_from(*origins: object) -> Callable[[Any], bool]:
    return lambda kind: get_origin(kind) in origins


is_union = _made_from(Union, UnionType)


def is_record(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


class Codec:
    """One spelling of field names, with errors that name the field and the fix."""

    def __init__(self, spell: Callable[[str], str]) -> None:
        self.spell = spell
        self._keys: Callable[[type], dict[str, str]] = cache(self._spell_fields)
        self._converter = converter = Converter()

        converter.register_structure_hook(str, _text)
        converter.register_structure_hook_func(lambda kind: kind is Any, lambda v, _: _json(v))
        converter.register_structure_hook(bool, partial(_exactly, (bool,), "true or false"))
        converter.register_structure_hook(int, partial(_exactly, (int,), "a whole number"))
        converter.register_structure_hook(float, partial(_exactly, (int, float), "a number"))
        converter.register_structure_hook_func(_made_from(Literal), _choice)

        parsers = converter.register_structure_hook_factory
        parsers(_made_from(*CONTAINERS), self._parse_container)
        parsers(is_union, self._parse_union)
        parsers(is_record, self._parse_record)
        parsers(_made_from(Annotated), self._parse_annotated)

    def parse(self, value: Json, kind: type[T]) -> T:
        try:
            return self._converter.structure(value, kind)
        except (BaseValidationError, ValueError) as error:
            raise Refusal(Code.INVALID_PARAMS, " ".join(self._problems(error, "")[:5])) from None

    def dump(self, value: Any) -> Json:
        """Fields that are `None` are left out."""
        if isinstance(value, tuple | list):
            return list(map(self.dump, value))
        if isinstance(value, dict):
            return {key: self.dump(item) for key, item in value.items()}
        if isinstance(value, PLAIN):
            return value
        if value is NULL:
            return None
        return {
            key: item if isinstance(item, PLAIN) else self.dump(item)
            for name, key in self._keys(type(value)).items()
            if (item := getattr(value, name)) is not None
        }

    def dumps(self, value: object) -> str:
        return dumps(self.dump(value))

    def _spell_fields(self, cls: type[Struct]) -> dict[str, str]:
        return {name: self.spell(name) for name in cls.__struct_fields__}

    def _parse_record(self, cls: type[Struct]) -> Hook:
        fields = {self.spell(field.name): field for field in structs.fields(cls)}

        def hook(value: Json, _: Any) -> Any:
            _exactly((dict,), "an object", value, cls)
            for key in value.keys() - fields.keys():
                close = get_close_matches(key[:100], fields, n=1)
                hint = f"Did you mean `{close[0]}`?" if close else f"Known: {', '.join(fields)}."
                raise ValueError(f"has the unknown key {_describe(key)}. {hint}")

            parsed, errors = {}, []
            for key, field in fields.items():
                # Models and editors send null for an optional field that they mean to leave out.
                if field.required or value.get(key) is not None:
                    try:
                        parsed[field.name] = self._converter.structure(value[key], field.type)
                    except (BaseValidationError, ValueError, KeyError) as error:
                        error.add_note(AttributeValidationNote(key, key, field.type))
                        errors.append(error)
            if errors:
                raise ClassValidationError(cls.__name__, errors, cls)
            return cls(**parsed)

        return hook

    def _parse_container(self, kind: Any) -> Hook:
        """Left alone, cattrs takes a string for a list of its letters."""
        factory, accepted, noun = CONTAINERS[get_origin(kind)]
        parse = factory(kind, self._converter)
        return lambda value, _: parse(_exactly((accepted,), noun, value, kind), kind)

    def _parse_annotated(self, kind: Any) -> Hook:
        inner, *notes = get_args(kind)
        parse = self._converter.get_structure_hook(inner)
        bounds = [note for note in notes if isinstance(note, Within)]

        def hook(value: Json, _: Any) -> Any:
            parsed = parse(value, inner)
            for bound in bounds if parsed is not None else ():
                bound.check(parsed)
            return parsed

        return hook

    def _parse_union(self, kind: Any) -> Hook:
        """The first member that fits."""
        *others, last = (member for member in get_args(kind) if member is not NoneType)
        optional = NoneType in get_args(kind)

        def hook(value: Json, _: Any) -> Any:
            if value is None and optional:
                return None
            for member in others:
                try:
                    return self._converter.structure(value, member)
                except (BaseValidationError, ValueError):
                    continue
            return self._converter.structure(value, last)

        return hook

    def _problems(self, error: BaseException, path: str) -> list[str]:
        for note in getattr(error, "__notes__", ()):
            if isinstance(note, AttributeValidationNote):
                path += f".{note.name}"
            elif isinstance(note, IterableValidationNote):
                path += f"[{note.index}]" if isinstance(note.index, int) else f".{note.index}"

        if isinstance(error, BaseValidationError):
            return [line for inner in error.exceptions for line in self._problems(inner, path)]
        subject = f"`{path.removeprefix('.')}`" if path else "The input"
        problem = "is required" if isinstance(error, KeyError) else str(error)
        return [f"{subject} {problem}{'' if problem.endswith(('.', '?')) else '.'}"]


def _exactly(types: tuple[type, ...], noun: str, value: Json, _: Any) -> Any:
    if type(value) not in types:
        raise ValueError(f"must be {noun}, not {_describe(value)}")
    return value


def _text(value: Json, kind: Any) -> str:
    return valid(_exactly((str,), "a string", value, kind))


def _json(value: Json, depth: int = 0) -> Json:
    """Any value that can be stored and sent on."""
    if depth > DEEPEST:
        raise ValueError(f"is nested more than {DEEPEST} levels deep")
    if isinstance(value, dict):
        return {_text(key, str): _json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_json(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"holds {value}, which is not JSON")
    return _text(value, str) if isinstance(value, str) else value


def _choice(value: Json, kind: Any) -> Any:
    if value not in get_args(kind):
        choices = ", ".join(map(dumps, get_args(kind)))
        raise ValueError(f"must be one of {choices}, not {_describe(value)}")
    return value


def _describe(value: Json) -> str:
    text = valid(json.dumps(value, default=str, ensure_ascii=False))
    return text if len(text) <= 40 else text[:40] + "..."


camel = Codec(camel_case)
"""For the protocol."""

snake = Codec(lambda name: name)
"""For the config and the arguments of tools."""
