"""What the agent loop and the adapters exchange, in no provider's shape."""

from typing import Literal, Protocol, TypeAlias

from msgspec import Struct

from cadre.wire.fields import Json


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Json]


class Call(Struct, frozen=True):
    id: str
    name: str
    arguments: str
    """As the model wrote them, so perhaps not JSON."""


class Usage(Struct, frozen=True):
    input_tokens: int = 0
    """All input, cached or not."""
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    """Missing when the model's prices are unknown."""


class Said(Struct, frozen=True):
    """Text in the user's role."""

    text: str


class Reply(Struct, frozen=True):
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    finish: Literal["completed", "max-tokens", "refusal"] = "completed"
    usage: Usage = Usage()
    native: Json = None
    """What the provider wants back unchanged. The loop removes it when the prefix changes."""


class Result(Struct, frozen=True):
    call_id: str
    text: str
    is_error: bool = False


Message: TypeAlias = Said | Reply | Result
Fault: TypeAlias = Literal["overflow", "outage", "rejected"]


class ModelError(Exception):
    """A request failed for good. The message gives the cause and the fix.

    `overflow`: the prompt does not fit the window. `outage`: the endpoint cannot serve anyone now
    (unreachable, overloaded, a wrong key, spent credit). `rejected`: it refuses this request.
    """

    def __init__(self, fault: Fault, message: str) -> None:
        super().__init__(message)
        self.fault = fault


class Listener(Protocol):
    """Follows one request as it streams."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def discard(self, wasted: Usage) -> None:
        """An attempt that the provider had accepted was dropped, with all it streamed."""

    def retrying(self, reason: str) -> None: ...


class Conversation(Protocol):
    """A request that grows. Each message is encoded once, when it is appended."""

    @property
    def tokens(self) -> int:
        """An estimate of the next request's input, at no cost that grows with its length."""

    def append(self, message: Message) -> None: ...

    async def ask(self, listener: Listener) -> Reply:
        """Retries what can be retried. The reply is not appended."""
