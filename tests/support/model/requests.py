"""A request in no API's shape, and the rules that all the APIs share."""

import hashlib
import json
import re
from dataclasses import dataclass, field


class Violation(Exception):
    """Something that a real server answers with 400."""


def require(condition, problem):
    if not condition:
        raise Violation(problem)


@dataclass
class Message:
    """One text of the user, one whole reply, or one tool result."""

    role: str
    """`user`, `assistant` or `tool`."""
    text: str = ""
    calls: list = field(default_factory=list)
    call_id: str | None = None
    reasoning: str = field(default="", repr=False)
    seal: str | None = field(default=None, repr=False)
    """The signature or encrypted content that came back with the reasoning."""


@dataclass
class Request:
    api: str
    raw: bytes = field(repr=False)
    body: dict = field(repr=False)
    headers: dict = field(repr=False)
    """With names in lower case."""
    system: str = field(repr=False)
    tools: list = field(repr=False)
    messages: list = field(repr=False)
    marker: str | None = None
    step: int = 0
    abandoned: bool = False
    """The client hung up before the reply was over."""

    @property
    def texts(self):
        return [message.text for message in self.messages if message.role == "user"]

    @property
    def results(self):
        return [message.text for message in self.messages if message.role == "tool"]

    def seal(self, reasoning, position=None):
        """Binds reasoning to the model and to everything before it."""
        sealed = (self.body["model"], self.system, self.body.get("tools"), self.messages[:position])
        return hashlib.sha256(repr((sealed, reasoning)).encode()).hexdigest()

    def check(self):
        require(self.body.get("model"), "model is required")
        require(self.body.get("stream") is True, "this server only streams")
        require(self.body.get("tools") != [], "tools must not be an empty list")
        require(len(set(self.tools)) == len(self.tools), "tool names must be unique")
        for name in self.tools:
            require(is_name(name), f"invalid tool name {name!r}")
        require(self.messages, "at least one message is required")
        require(self.messages[-1].role != "assistant", "the history must not end with a reply")

        unanswered = []
        for position, message in enumerate(self.messages):
            if message.role == "tool":
                require(message.call_id in unanswered, f"result {message.call_id} has no call")
                unanswered.remove(message.call_id)
                continue
            require(not unanswered, f"calls {unanswered} have no results")
            require(message.text.strip() or message.calls, f"message {position} is empty")
            unanswered = [call.id for call in message.calls]
            _check_calls(message.calls)
            if message.seal is not None:
                intact = message.seal == self.seal(message.reasoning, position)
                require(intact, f"the reasoning of message {position} or what precedes it changed")
        require(not unanswered, f"calls {unanswered} have no results")


def is_name(text):
    return re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text)


def _check_calls(calls):
    require(len({call.id for call in calls}) == len(calls), "call ids must be unique")
    for call in calls:
        require(is_name(call.id), f"invalid call id {call.id!r}")
        require(is_name(call.name), f"invalid tool name {call.name!r} in call {call.id}")
        try:
            arguments = json.loads(call.arguments)
        except ValueError:
            arguments = None
        require(isinstance(arguments, dict), f"the arguments of {call.id} are not a JSON object")


def texts_of(content):
    """Content is a string, or a list of parts of which some hold text."""
    if isinstance(content, str):
        return [content]
    texts = [part["text"] for part in content or () if "text" in part]
    require(all(text.strip() for text in texts), "text blocks must not be empty")
    return texts


def text_of(content):
    return "".join(texts_of(content))
