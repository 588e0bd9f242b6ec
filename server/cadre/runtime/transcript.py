"""A session's log as plain text.

Only headings start in the first column, so nothing that a model or a file says can pass for one.
"""

import json
import time
from typing import assert_never

from cadre.agent.events import (
    CompactionEvent,
    EndEvent,
    Event,
    MessageEvent,
    NoticeEvent,
    PermissionsEvent,
    ReplyEvent,
    ResultEvent,
    SetupEvent,
)
from cadre.agent.log import Entry
from cadre.models.messages import Call
from cadre.wire.codec import dumps
from cadre.wire.text import one_line, printable

Section = tuple[str, str]
"""A heading, and the text below it."""


def render(entry: Entry) -> str:
    """Whole lines that end with a blank one, so that entries can simply be appended."""
    clock = time.strftime("%H:%M:%S", time.localtime(entry.at))
    return "".join(
        f"{clock} {one_line(heading, 200)}\n{_indented(text)}\n"
        for heading, text in _sections(entry.event)
    )


def _sections(event: Event) -> list[Section]:
    match event:
        case MessageEvent(sender=None):
            return [("User:", event.text)]
        case MessageEvent():
            assert event.sender
            kind = "Task" if event.task else "Message"
            return [(f"{kind} from {event.sender.label} ({event.sender.id}):", event.text)]
        case ReplyEvent():
            words = [("Agent thinks:", event.reasoning), ("Agent:", event.text)]
            return [*(pair for pair in words if pair[1].strip()), *map(_call, event.calls)]
        case ResultEvent():
            return [(f"{'Error' if event.is_error else 'Result'} of {event.call_id}:", event.text)]
        case NoticeEvent():
            quote = "".join(f"\n> {line}" for line in _lines(event.quote or ""))
            return [("[Cadre] Notice", event.text + quote)]
        case PermissionsEvent():
            asking = "may ask" if event.approval == "ask" else "cannot ask"
            return [(f"[Cadre] Sandbox {event.sandbox}; it {asking} to leave it", "")]
        case SetupEvent():
            effort = f", effort {event.effort}" if event.effort else ""
            return [(f"[Cadre] Model {event.model}{effort}", "")]
        case CompactionEvent():
            return [("[Cadre] The model now sees this in place of older events", event.summary)]
        case EndEvent():
            return [(f"[Cadre] The turn ended: {event.stop_reason}", event.error or "")]
        case _:
            assert_never(event)


def _call(call: Call) -> Section:
    try:
        arguments = json.loads(call.arguments).items()
        text = "\n".join(_argument(name, value) for name, value in arguments)
    except (ValueError, AttributeError, RecursionError):
        text = call.arguments
    return f"Agent calls {call.name} ({call.id}):", text


def _argument(name: str, value: object) -> str:
    text = value if isinstance(value, str) else dumps(value)
    return f"{name}:\n{_indented(text)}".rstrip() if "\n" in text else f"{name}: {text}"


def _indented(text: str) -> str:
    return "".join(f"    {line}".rstrip() + "\n" for line in _lines(text))


def _lines(text: str) -> list[str]:
    return printable(text).rstrip().splitlines()
