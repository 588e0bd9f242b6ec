"""The events of a session's log."""

from typing import Annotated, Literal, TypeAlias, get_args

from msgspec import Struct
from msgspec.structs import fields

from cadre.config.keys import SandboxMode
from cadre.models.messages import Call, Usage
from cadre.wire.fields import Json

StopReason: TypeAlias = Literal[
    "completed", "max-tokens", "refusal", "cancelled", "budget", "error"
]


class PermissionsEvent(Struct, frozen=True):
    """What the session may do, and where that came from."""

    sandbox: SandboxMode
    approval: Literal["ask", "never"]
    source: Literal["user", "delegation"]
    kind: Literal["permissions"] = "permissions"


class Sender(Struct, frozen=True):
    id: str
    label: str


class MessageEvent(Struct, frozen=True):
    """What the user or another agent wrote."""

    id: str
    text: str
    sender: Annotated[Sender | None, "Missing when it is the user."] = None
    task: Annotated[bool, "It is the prompt that a child was started with."] = False
    briefing: Annotated[str | None, "What Cadre told the model along with it."] = None
    kind: Literal["message"] = "message"


class NoticeEvent(Struct, frozen=True):
    """What Cadre itself told the agent."""

    id: str
    text: str
    about: Annotated[str | None, "The child that settled."] = None
    stop_reason: StopReason | None = None
    quote: Annotated[str | None, "That child's final text."] = None
    kind: Literal["notice"] = "notice"


class ReplyEvent(Struct, frozen=True):
    """One answer of the model."""

    text: str
    reasoning: str
    calls: tuple[Call, ...]
    ordered: Annotated[tuple[int, ...], "The positions of the calls that run alone, in order."]
    finish: Literal["completed", "max-tokens", "refusal"]
    usage: Usage
    native: Annotated[Json, "The provider's own fields. They are not sent to editors."] = None
    kind: Literal["reply"] = "reply"


class ResultEvent(Struct, frozen=True):
    """The result of a tool call. It is logged when the call ends, and shown in call order."""

    call_id: str
    text: str
    is_error: bool = False
    kind: Literal["result"] = "result"


class SetupEvent(Struct, frozen=True):
    """The model and the request prefix from here on."""

    model: str
    prefix: Annotated[str, "The hash of the system text and the tools."]
    window: int
    effort: str | None = None
    max_tokens: int | None = None
    kind: Literal["setup"] = "setup"


class CompactionEvent(Struct, frozen=True):
    """From here on the model sees a summary in place of the events before `keepFrom`."""

    summary: str
    requests: Annotated[tuple[str, ...], "What the agent was asked to do, in the asker's words."]
    keep_from: int
    kind: Literal["compaction"] = "compaction"


class EndEvent(Struct, frozen=True):
    """The end of a turn."""

    stop_reason: StopReason
    error: str | None = None
    kind: Literal["end"] = "end"


Input: TypeAlias = MessageEvent | NoticeEvent
Event: TypeAlias = (
    PermissionsEvent
    | MessageEvent
    | NoticeEvent
    | ReplyEvent
    | ResultEvent
    | SetupEvent
    | CompactionEvent
    | EndEvent
)

KINDS: dict[str, type[Event]] = {fields(cls)[-1].default: cls for cls in get_args(Event)}


class Outcome(Struct, frozen=True):
    """How a session's latest turn ended."""

    stop_reason: StopReason
    output: str = ""
    structured: Json = None
    error: str | None = None
    outage: bool = False
    """The error was the endpoint's, not this session's."""
