"""The server's side of Anthropic Messages."""

import json
import uuid

from tests.support.model.requests import Message, require, text_of
from tests.support.model.steps import Call, Fail, pieces

NAME = "messages"
PATH = "/v1/messages"
FINISHES = {"completed": "end_turn", "max-tokens": "max_tokens", "refusal": "refusal"}
ERRORS = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def key(headers):
    return headers.get("x-api-key", "")


def read(body, headers):
    require("anthropic-version" in headers, "the anthropic-version header is required")
    require(body.get("max_tokens"), "max_tokens is required")
    require("temperature" not in body, "temperature is not supported")
    require(body.get("tool_choice", {}).get("type") not in ("any", "tool"), "a tool is forced")

    messages = []
    for item in body["messages"]:
        blocks = item["content"]
        require(blocks, "messages must not be empty")
        if isinstance(blocks, str):
            blocks = [{"type": "text", "text": blocks}]
        if item["role"] == "assistant":
            messages.append(_read_reply(blocks))
        elif item["role"] == "system":  # Claude Code sends these, as a beta feature.
            require("anthropic-beta" in headers, "unknown role system")
        else:
            require(item["role"] == "user", f"unknown role {item['role']}")
            calls = messages[-1].calls if messages else []
            results = [block for block in blocks if block["type"] == "tool_result"]
            require(len(results) == len(calls), "all results must be in the next message")
            messages += map(_read_user_block, blocks)

    ids = [call.id for message in messages for call in message.calls]
    require(len(set(ids)) == len(ids), "tool_use ids must be unique")
    require(not messages or messages[0].role == "user", "the first message must be the user's")
    return text_of(body.get("system")), [tool["name"] for tool in body.get("tools", ())], messages


def _read_user_block(block):
    if block["type"] == "text":
        return Message("user", block["text"])
    text = text_of(block.get("content"))
    require(text or not block.get("is_error"), "content cannot be empty if is_error is true")
    return Message("tool", text, call_id=block["tool_use_id"])


def _read_reply(blocks):
    reply = Message("assistant", text_of(blocks))
    for block in blocks:
        if block["type"] == "tool_use":
            reply.calls.append(Call(block["name"], json.dumps(block["input"]), block["id"]))
        elif block["type"] == "thinking":
            reply.reasoning, reply.seal = block["thinking"], block["signature"]
    return reply


def stream(request, reply, usage):
    # Claude Code merges replies that have the same id.
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant"}
    message |= {
        "content": [],
        "model": request.body["model"],
        "stop_reason": None,
        "stop_sequence": None,
    }
    if usage:
        message["usage"] = {
            "input_tokens": usage.input - usage.cached,
            "cache_read_input_tokens": usage.cached,
            "cache_creation_input_tokens": 0,
            "output_tokens": 1,
        }
    yield "frame", {"type": "message_start", "message": message}
    yield "frame", {"type": "ping"}

    for index, (block, deltas) in enumerate(_blocks(request, reply)):
        yield "frame", {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield "piece", {"type": "content_block_delta", "index": index, "delta": delta}
        yield "frame", {"type": "content_block_stop", "index": index}

    called = reply.calls and reply.finish == "completed"
    delta = {"stop_reason": "tool_use" if called else FINISHES[reply.finish], "stop_sequence": None}
    counts = {"usage": {"output_tokens": usage.output}} if usage else {}
    yield "frame", {"type": "message_delta", "delta": delta, **counts}
    yield "frame", {"type": "message_stop"}


def _blocks(request, reply):
    if reply.reasoning:
        deltas = _deltas("thinking_delta", "thinking", reply.reasoning)
        deltas.append({"type": "signature_delta", "signature": request.seal(reply.reasoning)})
        yield {"type": "thinking", "thinking": "", "signature": ""}, deltas
    if reply.text:
        yield {"type": "text", "text": ""}, _deltas("text_delta", "text", reply.text)
    for call in reply.calls:
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
        yield block, _deltas("input_json_delta", "partial_json", call.arguments)


def _deltas(kind, field, text):
    return [{"type": kind, field: piece} for piece in pieces(text)]


def error(fail):
    kind = fail.code or ERRORS.get(fail.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": fail.message}}


stream_error = error


def overflow(tokens, window):
    return Fail(400, f"prompt is too long: {tokens} tokens > {window} maximum")


def wrong_key(given):
    return Fail(401, "invalid x-api-key")
