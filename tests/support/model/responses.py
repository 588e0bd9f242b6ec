"""The server's side of OpenAI Responses."""

from tests.support.model import chat
from tests.support.model.requests import Message, require, text_of, texts_of
from tests.support.model.steps import Call, Fail, pieces

NAME = "responses"
PATH = "/v1/responses"
INCOMPLETE = {"max-tokens": "max_output_tokens", "refusal": "content_filter"}

key, error, wrong_key = chat.key, chat.error, chat.wrong_key


def read(body, headers):
    system, messages = texts_of(body.get("instructions")), []
    items = body["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("role") in ("system", "developer"):
            system += texts_of(item["content"])
        elif item.get("role") == "user":
            messages += [Message("user", text) for text in texts_of(item["content"])]
        elif item.get("type") == "function_call_output":
            messages.append(Message("tool", text_of(item["output"]), call_id=item["call_id"]))
        else:
            if not messages or messages[-1].role != "assistant":
                messages.append(Message("assistant"))
            _read_output(item, messages[-1])
    return "\n".join(system), [tool["name"] for tool in body.get("tools", ())], messages


def _read_output(item, reply):
    if item.get("type") == "reasoning":
        require(item.get("encrypted_content"), "items are not stored, so reasoning is not found")
        reply.reasoning, reply.seal = text_of(item["summary"]), item["encrypted_content"]
    elif item.get("type") == "function_call":
        reply.calls.append(Call(item["name"], item["arguments"], item["call_id"]))
    else:
        require(item.get("role") == "assistant", f"unknown item {item}")
        reply.text += text_of(item["content"])


def stream(request, reply, usage):
    for number, (kind, name, fields) in enumerate(_events(request, reply, usage)):
        yield kind, {"type": f"response.{name}", "sequence_number": number, **fields}


def _events(request, reply, usage):
    response = {
        "id": "resp_1",
        "object": "response",
        "created_at": 1,
        "model": request.body["model"],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    yield "frame", "created", {"response": response | {"status": "in_progress", "output": []}}

    output = []
    for item, blank, events in _items(request, reply):
        place = {"output_index": len(output)}
        yield "frame", "output_item.added", place | {"item": item | blank}
        for name, fields in events:
            kind = "piece" if "delta" in fields else "frame"
            yield kind, name, place | fields | {"item_id": item["id"]}
        yield "frame", "output_item.done", place | {"item": item}
        output.append(item)

    response |= {"status": "completed", "output": output}
    if reply.finish in INCOMPLETE:
        details = {"reason": INCOMPLETE[reply.finish]}
        response |= {"status": "incomplete", "incomplete_details": details}
    if usage:
        response["usage"] = {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": usage.input + usage.output,
        }
    yield "frame", response["status"], {"response": response}


def _items(request, reply):
    """Each item, what it lacks when it begins, and the events that fill it."""
    turn = len(request.messages)
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        item = {"type": "reasoning", "id": f"rs_{turn}", "summary": summary}
        if "reasoning.encrypted_content" in request.body.get("include", ()):
            item["encrypted_content"] = request.seal(reply.reasoning)
        deltas = _deltas("reasoning_summary_text", reply.reasoning, summary_index=0)
        yield item, {"summary": [], "encrypted_content": None}, deltas
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{turn}", "role": "assistant", "status": "completed"}
        start = ("content_part.added", {"content_index": 0, "part": part | {"text": ""}})
        deltas = _deltas("output_text", reply.text, content_index=0, logprobs=[])
        yield item | {"content": [part]}, {"content": []}, [start, *deltas]
    for call in reply.calls:
        item = {"type": "function_call", "id": f"fc_{call.id}", "call_id": call.id}
        item |= {"name": call.name, "arguments": call.arguments, "status": "completed"}
        yield item, {"arguments": ""}, _deltas("function_call_arguments", call.arguments)


def _deltas(name, text, **fields):
    return [(f"{name}.delta", fields | {"delta": piece}) for piece in pieces(text)]


def stream_error(fail):
    code = fail.code or "server_error"
    return {"type": "error", "code": code, "message": fail.message, "sequence_number": 0}


def overflow(tokens, window):
    message = "Your input exceeds the context window of this model. Please adjust your input."
    return Fail(400, message, code="context_length_exceeded")
