"""What the agent loop and the adapters exchange, in no provider's shape."""

from typing import Literal, Protocol, TypeAlias

from attrs import frozen

from cadre.wire.fields import Json


@frozen
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Json]


@frozen
class Call:
    id: str
    name: str
    arguments: str
    """As the model wrote them, so perhaps not JSON."""


@frozen
class Usage:
    input_tokens: int = 0
    """All input, cached or not."""
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    """Missing when the model's prices are unknown."""


@frozen
class Said:
    """Text in the user's role."""

    text: str


@frozen
class Reply:
    text: str = ""
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    finish: Literal["completed", "max-tokens", "refusal"] = "completed"
    usage: Usage = Usage()
    native: Json = None
    """What the provider wants back unchanged. The loop removes it when the prefix changes."""


@frozen
class Result:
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
