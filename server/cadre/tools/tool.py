"""What a tool is, and what it knows about the call that it serves."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Generic, Literal, TypeVar

from msgspec import Struct

from cadre.checkout.writers import Writer
from cadre.config.keys import SandboxMode
from cadre.errors import Code, Refusal
from cadre.wire.fields import Json
from cadre.wire.schema import schema_of

A = TypeVar("A")


class Caller(Struct, frozen=True):
    writer: Writer
    sandbox: SandboxMode
    may_ask: bool
    """Whether it may wait for the user's approval. Only roots may."""
    key: str = ""
    """Names this call across restarts, so that what it starts can be found again."""
    room: int = 40_000
    """The characters of the result that the model will see. The loop stores the rest."""

    @property
    def roams(self) -> bool:
        """Whether its paths and commands may leave the workspace and the sandbox."""
        return self.sandbox == "full-access"

    def require_writing(self) -> None:
        if self.sandbox == "read-only":
            message = "This session is read-only. Describe the change in your answer instead."
            raise Refusal(Code.UNAUTHORIZED, message)


class ToolError(Exception):
    """The model gets this message as an error result, as it does a `Refusal`'s."""


class Tool(Struct, Generic[A], frozen=True, dict=True):
    name: str
    description: str
    arguments: type[A]
    run: Callable[[A, Caller], Awaitable[str]]
    effect: Literal["none", "idempotent", "write"] = "none"
    """`none` calls overlap. The others keep their place in the step. After a crash, only `write`
    calls are not run again: the rest have no effect, or find what they did by `Caller.key`."""
    offer: Literal["unless-filtered", "always", "never"] = "unless-filtered"
    """A tool that is never offered can still be called, and so can say why it refuses."""
    schema: dict[str, Json] | None = None
    """For a tool whose arguments are known only at run time."""

    @cached_property
    def parameters(self) -> dict[str, Json]:
        return self.schema or schema_of(self.arguments)
