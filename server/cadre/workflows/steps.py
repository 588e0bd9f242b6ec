"""What crosses between the server and a script's process."""

from typing import TypeAlias

from msgspec import Struct, field

from cadre.wire.fields import Json
from cadre.workflows.script import ScriptError

LONGEST_VALUE = 8_000_000

Answers: TypeAlias = dict[int, Json | OSError]
"""By the id of the call."""


class Sent(Struct, frozen=True):
    """A hook call, as the prelude sends it."""

    id: int
    line: int
    hook: str
    input: str
    """As JSON."""


class Step(Struct):
    """What a script did, up to the point where it has to wait."""

    calls: list[Sent] = field(default_factory=list)
    waiting: bool = False
    ending: str | ScriptError | None = None
    """Its value as JSON, or why it failed."""
