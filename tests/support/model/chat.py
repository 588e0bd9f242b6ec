"""The server's side of Chat Completions."""

from tests.support.model.requests import Message, require, text_of, texts_of
from tests.support.model.steps import Call, Fail, pieces

NAME = "chat"
PATH = "/v1/chat/completions"
FINISHES = {"completed": "stop", "max-tokens": "length", "refusal": "content_filter"}


def key(headers):
    return headers.get("authorization", "").removeprefix("Bearer ")


def read(body, headers):
    system, messages = [], []
    for item in body["messages"]:
        role, content = item["role"], item.get("content")
        if role in ("system", "developer"):
            system += texts_of(content)
        elif role == "user":
            messages += [Message("user", text) for text in texts_of(content)]
        elif role == "tool":
            messages.append(Message("tool", text_of(item["content"]), call_id=item["tool_call_id"]))
        else:
            require(role == "assistant", f"unknown role {role}")
            require(item.get("tool_calls") != [], "tool_calls must not be an empty list")
            calls = [Call(**call["function"], id=call["id"]) for call in item.get("tool_calls", ())]
            require(all(len(call.id) <= 40 for call in calls), "a call id is too long")
            reasoning = item.get("reasoning_content", "")
            messages.append(Message("assistant", text_of(content), calls, reasoning=reasoning))
    tools = [tool["function"]["name"] for tool in body.get("tools", ())]
    return "\n".join(system), tools, messages


def stream(request, reply, usage):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1}
    head["model"] = request.body["model"]

    def chunk(finish=None, **delta):
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield "frame", chunk(role="assistant", content="")
    for piece in pieces(reply.reasoning):
        yield "piece", chunk(reasoning_content=piece)
    for piece in pieces(reply.text):
        yield "piece", chunk(content=piece)
    for index, call in enumerate(reply.calls):
        start = {"index": index, "id": call.id, "type": "function"}
        yield (
            "frame",
            chunk(tool_calls=[start | {"function": {"name": call.name, "arguments": ""}}]),
        )
        for piece in pieces(call.arguments):
            yield "piece", chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])

    called = reply.calls and reply.finish == "completed"
    yield "frame", chunk("tool_calls" if called else FINISHES[reply.finish])
    if usage and request.body.get("stream_options", {}).get("include_usage"):
        counts = {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
        }
        yield "frame", head | {"choices": [], "usage": counts}
    yield "frame", "[DONE]"


def error(fail):
    kind = "server_error" if fail.status >= 500 else "invalid_request_error"
    return {"error": {"message": fail.message, "type": kind, "param": None, "code": fail.code}}


stream_error = error


def overflow(tokens, window):
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages "
        f"resulted in {tokens} tokens. Please reduce the length of the messages."
    )
    return Fail(400, message, code="context_length_exceeded")


def wrong_key(given):
    return Fail(401, f"Incorrect API key provided: {given}.", code="invalid_api_key")
