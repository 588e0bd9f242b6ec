"""What a script may ask of the server, parsed."""

import hashlib
import json
import re
from typing import Annotated, TypeAlias

from msgspec import Struct

from cadre.errors import Code, Refusal
from cadre.tools.shell import LONGEST_TIMEOUT
from cadre.wire.codec import snake
from cadre.wire.fields import Json, Name, Positive, Text, Within
from cadre.workflows.protocol import Command

UNAWAITED = re.compile(r"<coroutine (external_future\(\d+\)|object \w+)>|<gather\(\d+\)>")
"""How the sandbox prints a call. CPython adds an address, so a quoted traceback passes."""


class AgentCall(Struct, frozen=True):
    prompt: Text
    label: str | None = None
    phase: str | None = None
    schema: dict[str, Json] | None = None
    model: Name | None = None
    provider: Name | None = None
    agent: Name | None = None
    write_scopes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if found := UNAWAITED.search(self.prompt):
            raise ValueError(f"holds {found[0]}, a call that was not awaited")


class GlobCall(Struct, frozen=True):
    pattern: Annotated[str, Within(1, 4000)]


class ReadCall(Struct, frozen=True):
    path: Annotated[str, Within(1, 4000)]


class RunCall(Struct, frozen=True):
    command: Command
    timeout: Annotated[float | None, Within(0.001, LONGEST_TIMEOUT)] = None
    idempotent: bool = False


class ChangedCall(Struct, frozen=True):
    pass


class WorkflowCall(Struct, frozen=True):
    name: Name
    args: Json = None


class PhaseCall(Struct, frozen=True):
    title: Annotated[str, Within(1)]


class LogCall(Struct, frozen=True):
    text: Json


class ProgressCall(Struct, frozen=True):
    """Ralph's own: the round, and the run's value if it stops before the next one."""

    round: Positive
    value: dict[str, Json]


class RunnableCall(Struct, frozen=True):
    """Ralph's own: ends the run if the command would be refused."""

    command: Command


WorkspaceCall: TypeAlias = GlobCall | ReadCall | RunCall | ChangedCall | RunnableCall
Awaited: TypeAlias = AgentCall | WorkflowCall | WorkspaceCall
Effect: TypeAlias = AgentCall | WorkflowCall | RunCall
Call: TypeAlias = Awaited | PhaseCall | LogCall | ProgressCall

CALLS: dict[str, type[Call]] = {
    "agent": AgentCall,
    "glob": GlobCall,
    "read": ReadCall,
    "run": RunCall,
    "changed": ChangedCall,
    "workflow": WorkflowCall,
    "phase": PhaseCall,
    "log": LogCall,
    "progress": ProgressCall,
    "runnable": RunnableCall,
}
NOT_INPUTS = ("label", "phase", "idempotent")
"""Changing one of these does not make a call another one."""


def parse_call(hook: str, input: str) -> Call:
    try:
        call: Call = snake.parse(json.loads(input), CALLS[hook])
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{hook}(): {refusal.message}") from None
    except (KeyError, ValueError, RecursionError):
        raise Refusal(Code.INVALID_SCRIPT, "Only the hooks may call the server.") from None
    return call


def is_check(call: Awaited) -> bool:
    """It looks at what agents have done, and is safe to repeat."""
    return isinstance(call, ChangedCall) or (isinstance(call, RunCall) and call.idempotent)


def fingerprint(hook: str, call: Awaited) -> str:
    inputs = {key: value for key, value in snake.dump(call).items() if key not in NOT_INPUTS}
    return hashlib.sha256(json.dumps([hook, inputs], sort_keys=True).encode()).hexdigest()[:24]
