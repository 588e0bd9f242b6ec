"""Structured results: the `submit_result` tool, and whether a turn has given one."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import Struct

from cadre.agent.events import Outcome, ReplyEvent, ResultEvent
from cadre.agent.history import Seen
from cadre.errors import Code, Refusal
from cadre.tools.tool import Caller, Tool, ToolError
from cadre.wire.codec import dumps, snake
from cadre.wire.fields import Json
from cadre.wire.text import one_line

if TYPE_CHECKING:
    from jsonschema_rs import Validator

NAME = "submit_result"
ATTEMPTS = 3
MOST_SCHEMA = 100_000
REMINDER = f"Your answer counts only when you give it by calling {NAME}. Do that now."


class Submission(Struct, frozen=True):
    result: Json


def check_schema(schema: dict[str, Json]) -> None:
    text = dumps(schema)
    if len(text) > MOST_SCHEMA:
        raise Refusal(Code.LIMIT_EXCEEDED, f"`outputSchema` is over {MOST_SCHEMA:,} characters.")
    try:
        _validator(text)
    except Exception as error:  # The library's errors have no base of their own.
        reason = one_line(str(error).partition("\n")[0], 300)
        message = f"`outputSchema` is not a usable JSON Schema: {reason}"
        raise Refusal(Code.INVALID_PARAMS, message) from None


def submit_tool(schema: dict[str, Json]) -> Tool[Submission]:
    async def run(submission: Submission, _: Caller) -> str:
        errors = islice(_validator(dumps(schema)).iter_errors(submission.result), 5)
        problems = [
            ".".join(map(str, ["result", *error.instance_path]))
            + f": {one_line(error.message, 300)}"
            for error in errors
        ]
        if problems:
            raise ToolError("\n".join(["It does not fit the schema. Submit it again.", *problems]))
        return "Accepted."

    # References such as `#/$defs/item` start at the top, so what they name must move there.
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    result = {key: value for key, value in schema.items() if key not in shared}
    parameters = {"type": "object", "properties": {"result": result}, "required": ["result"]}
    description = "Give your final result. This ends your work."
    return Tool(NAME, description, Submission, run, "idempotent", "always", parameters | shared)


def verdict(turn: Sequence[Seen]) -> Outcome | None:
    """The outcome, once a result was accepted or the attempts are used up."""
    submitted: dict[str, str] = {}
    failures, reason = 0, ""
    for event in turn:
        if isinstance(event, ReplyEvent):
            submitted = {call.id: call.arguments for call in event.calls if call.name == NAME}
            if not event.calls:
                failures, reason = failures + 1, f"It answered without calling {NAME}."
        elif isinstance(event, ResultEvent) and event.call_id in submitted:
            if not event.is_error:
                value = snake.parse(json.loads(submitted[event.call_id]), Submission).result
                return Outcome("completed", dumps(value), value)
            failures, reason = failures + 1, event.text

    if failures < ATTEMPTS:
        return None
    return Outcome("error", error=f"It gave no valid result in {ATTEMPTS} attempts. {reason}")


@lru_cache(maxsize=32)
def _validator(schema: str) -> "Validator":
    import jsonschema_rs

    def refuse(uri: str) -> Json:
        raise ValueError(f"{uri} is outside the schema, and nothing is fetched")

    return jsonschema_rs.validator_for(json.loads(schema), retriever=refuse)
