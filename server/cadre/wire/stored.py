"""Records as the database holds them. They are our own, so msgspec alone checks them."""

from typing import TypeVar

import msgspec

from cadre.errors import StoreFailure
from cadre.wire.codec import dumps
from cadre.wire.text import valid

T = TypeVar("T")


def pack(record: object) -> str:
    try:
        return msgspec.json.encode(record).decode()
    except UnicodeEncodeError:  # It quotes a file name that is not Unicode.
        return valid(dumps(msgspec.to_builtins(record)))


def unpack(text: str | bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError as error:
        fix = "Move .cadre away to start afresh."
        raise StoreFailure(f"The database holds a damaged record ({error}). {fix}") from error
