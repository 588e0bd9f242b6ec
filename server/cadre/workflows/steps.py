"""What crosses between the server and a script's process."""

from typing import TypeAlias

from attrs import Factory, define, frozen

from cadre.wire.fields import Json
from cadre.workflows.script import ScriptError

LONGEST_VALUE = 8_000_000

Answers: TypeAlias = dict[int, Json | OSError]
"""By the id of the call."""


@frozen
class Sent:
    """A hook call, as the prelude sends it."""

    id: int
    line: int
    hook: str
    input: str
    """As JSON."""


@define
class Step:
    """What a script did, up to the point where it has to wait."""

    calls: list[Sent] = Factory(list)
    waiting: bool = False
    ending: str | ScriptError | None = None
    """Its value as JSON, or why it failed."""
