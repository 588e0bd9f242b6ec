"""Streams as odd servers send them, cut anywhere, and plain garbage."""

import json
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cadre.models.events import EventReader
from cadre.models.failures import Failure
from cadre.models.messages import Call, Result, Usage
from cadre.models.model import BODIES
from tests.support.model import Raw, Request, Say, Tokens, chat, messages, responses, steps
from tests.support.model.listener import Heard

SERVERS = {server.NAME: server for server in (chat, responses, messages)}
seeded = settings(derandomize=True, deadline=None, database=None)


def sse(*events):
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def calling(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.fixture
def reply_to(model, start, heard):
    """The reply that these bytes make. It is then sent back, and the server must accept it."""

    async def reply_to(api, body):
        model.script("GO", Raw(body, then="Retried."))
        conversation = await start(api)
        reply = await conversation.ask(heard)
        if reply.calls:
            conversation.append(reply)
            for call in reply.calls:
                conversation.append(Result(call.id, "text"))
            await conversation.ask(Heard())
        return reply

    return reply_to


async def test_a_capture_from_llama_cpp(reply_to):
    capture = Path(__file__).parents[2] / "fixtures" / "llama-cpp-tool-call.sse"
    reply = await reply_to("chat", capture.read_bytes())
    [call] = reply.calls
    assert (call.id, call.name) == ("TkLWXJ6JNd3SLUEGgXd2g1RYRQuH61yv", "read_file")
    assert "path" in json.loads(call.arguments)
    assert reply.usage == Usage(128, 0, 41)


@pytest.mark.parametrize(
    "deltas",
    [
        [calling("a", '{"n":', id="1"), calling(None, "1}"), calling("b", "{}", id="2")],
        [calling("a", '{"n":1}', index=0, id="1"), calling("b", "{}", index=0, id="2")],
        [calling("a", '{"n":1}', index=0, id=""), calling("b", "", index=0, id="")],
        [calling("a", {"n": 1}, index=0, id="1"), calling("b", {}, index=1, id="1")],
        [calling("a", '{"n"', index=0), calling("b", index=1), calling("a", ":1}", index=0)],
    ],
    ids=["no index", "one index", "no ids", "objects and one id", "interleaved"],
)
async def test_calls_are_told_apart_even_when_the_finish_is_stop(deltas, reply_to):
    reply = await reply_to("chat", sse(*deltas, chunk("stop")))
    assert [(call.name, call.arguments) for call in reply.calls] == [("a", '{"n":1}'), ("b", "{}")]
    assert len({call.id for call in reply.calls} - {""}) == 2


@pytest.mark.parametrize(
    "body",
    [
        sse(calling("write", '{"a": 1}', id="1")),
        sse(calling("write", '{"a": ', id="1"), "[DONE]"),
        sse(chunk(content="a"), '{"choices": [{"del', chunk("stop")),
        sse(chunk(content="a"), chunk("error")),
        sse(chunk(content="a"), chunk("network_error"), "[DONE]"),
        sse(chunk("function_call_filter: MALFORMED_FUNCTION_CALL", role="assistant"), "[DONE]"),
        sse(chunk(content="a"), {"error": {"message": "Upstream died"}}, "[DONE]"),
        b"",
    ],
)
async def test_nothing_is_kept_from_a_broken_stream(body, reply_to, heard):
    reply = await reply_to("chat", body)
    assert (reply.text, reply.calls, len(heard.wasted)) == ("Retried.", (), 1)


async def test_a_reply_that_was_stopped_is_never_completed(reply_to):
    for reason, finish in [
        ("MAX_TOKENS", "max-tokens"),
        ("model_context_window_exceeded", "max-tokens"),
        ("content_filter: RECITATION", "refusal"),
        ("sensitive", "refusal"),
        ("eos", "completed"),
    ]:
        assert (await reply_to("chat", sse(chunk(reason, content="a")))).finish == finish

    unfit = {"type": "message", "content": [USE], "stop_reason": "schema_enforcement_failed"}
    assert (await reply_to("messages", sse(unfit))).text == "Retried."


async def test_opaque_fields_go_back_whole(reply_to, model):
    signed = {"google": {"thought_signature": "abc"}}
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "xyz"}
    body = sse(
        chunk(reasoning="Th", reasoning_details=[text | {"text": "Th"}]),
        chunk(reasoning="ink", reasoning_details=[text | {"text": "ink", "signature": "s"}]),
        chunk(reasoning_details=[sealed]),
        calling("read", "{}", id="1", extra_content=signed),
        chunk("tool_calls"),
    )
    assert (await reply_to("chat", body)).reasoning == "Think"
    sent = model.requests[-1].body["messages"][2]
    assert sent["reasoning_details"] == [text | {"text": "Think", "signature": "s"}, sealed]
    assert sent["tool_calls"][0]["extra_content"] == signed

    for field in ({"reasoning_content": ""}, {"reasoning": "Hm."}):
        await reply_to("chat", sse(chunk(**field), calling("read", id="1"), chunk("stop")))
        assert field.items() <= model.requests[-1].body["messages"][2].items()


async def test_half_a_surrogate_pair_never_gets_through(reply_to, heard):
    halves = (chunk(content=half) for half in ("\ud83d", "\ude00", " \ude00!"))
    reply = await reply_to("chat", sse(*halves, "[DONE]"))
    assert reply.text == heard.said == "😀 \ufffd!"


async def test_loose_framing_is_understood(reply_to):
    body = (
        b"\xef\xbb\xbf: keep-alive\r\n\r\nretry: 5\rdata: ping\n\n"
        b'data:{"choices":[{"delta":{"content":"a"}}]}\n'
        b'data: {"choices":\r\ndata: [{"delta":{"content":"b"}}]}\r\n\r\n'
        b'data: {"choices":[{"finish_reason":"stop"}]}'
    )
    assert (await reply_to("chat", body)).text == "ab"


TEXT = {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}
CALL = {"type": "function_call", "call_id": "c", "name": "read", "arguments": "{}"}
USE = {"type": "tool_use", "id": "c", "name": "read", "input": {}}
FUNCTION = {"id": "c", "function": {"name": "read", "arguments": "{}"}}
DELTA = {"type": "response.output_text.delta", "delta": "Hi"}
ITEM_DONE = {"type": "response.output_item.done"}
COMPLETED = {"type": "response.completed"}
MESSAGE = {"content": "Hi", "tool_calls": [FUNCTION]}


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", {"choices": [{"message": MESSAGE, "finish_reason": "tool_calls"}]}),
        ("responses", {"status": "completed", "output": [TEXT, CALL]}),
        ("responses", sse(COMPLETED | {"response": {"output": [TEXT, CALL]}})),
        ("responses", sse(DELTA, ITEM_DONE | {"item": CALL}, COMPLETED)),
        ("responses", sse(DELTA, COMPLETED | {"response": {"output": [TEXT | {"id": "m"}, CALL]}})),
        (
            "responses",
            sse(
                DELTA,
                ITEM_DONE | {"item": TEXT | {"id": "m"}, "output_index": 0},
                ITEM_DONE | {"item": CALL, "output_index": 1},
                COMPLETED | {"response": {"output": [TEXT, CALL]}},
            ),
        ),
        ("messages", {"type": "message", "content": [{"type": "text", "text": "Hi"}, USE]}),
        (
            "messages",
            b'event: content_block_delta\ndata: {"index":0,"delta":{"text":"Hi"}}\n\n'
            + sse({"type": "content_block_start", "index": 1, "content_block": USE})
            + b"event: message_stop\ndata: {}\n\n",
        ),
    ],
)
async def test_minimal_imitations_are_understood(api, body, reply_to, heard):
    body = body if isinstance(body, bytes) else json.dumps(body, indent=1).encode()
    reply = await reply_to(api, body)
    assert (reply.text, heard.said, reply.calls) == ("Hi", "Hi", (Call("c", "read", "{}"),))


def assemble(api, body, cuts=()):
    reader, assembly, heard = EventReader(), BODIES[api].assembly(), Heard()
    for begin, end in pairwise([0, *sorted(cut % (len(body) + 1) for cut in cuts), len(body)]):
        assembly.read(reader.feed(body[begin:end]), heard)
    assembly.read(reader.end(), heard)
    return assembly, heard


def events_of(api, text, reasoning, arguments):
    calls = [steps.Call("read", json.dumps({"a": a}), f"c{n}") for n, a in enumerate(arguments)]
    body = {"model": "m", "include": ["reasoning.encrypted_content"]}
    request = Request(api, b"", body | {"stream_options": {"include_usage": True}}, {}, "", [], [])
    stream = SERVERS[api].stream(request, Say(text, reasoning=reasoning, calls=calls), Tokens(9, 5))
    return [event for _, event in stream]


@seeded
@given(
    st.sampled_from(list(SERVERS)),
    st.text(),
    st.text(),
    st.lists(st.text(), max_size=3),
    st.lists(st.integers(0, 9999), max_size=60),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_where_a_stream_is_cut_changes_nothing(api, text, reasoning, arguments, cuts, newline):
    events = events_of(api, text, reasoning, arguments)
    lines = (e if isinstance(e, str) else json.dumps(e, ensure_ascii=False) for e in events)
    assembly, heard = assemble(api, sse(*lines).replace(b"\n", newline.encode()), cuts)
    reply = assembly.reply("origin", Usage())

    assert (reply.text, reply.reasoning) == (heard.said, heard.thought) == (text, reasoning)
    assert [json.loads(call.arguments)["a"] for call in reply.calls] == arguments
    assert (assembly.tokens.input, assembly.tokens.output) == (9, 5)


JUNK = st.sampled_from([None, True, -1, 1e400, "", "\ud800", "text", [], [1], {}, {"\udc00": [{}]}])


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from slots(value[key])


@settings(seeded, max_examples=600)
@given(st.sampled_from(list(SERVERS)), st.binary(max_size=20), st.data())
def test_garbage_gives_a_failure_or_a_reply_that_can_be_stored(api, noise, data):
    events = json.loads(json.dumps(events_of(api, "Hello", "Hm", ["a", "b"])))
    for holder, key in data.draw(st.lists(st.sampled_from(list(slots(events))), max_size=4)):
        holder[key] = json.loads(json.dumps(data.draw(JUNK)))
    body = sse(*(event if event == "[DONE]" else json.dumps(event) for event in events))
    place = data.draw(st.integers(0, len(body)))

    with suppress(Failure):
        assembly, heard = assemble(api, body[:place] + noise + body[place:])
        if assembly.finish:
            reply = assembly.reply("origin", Usage())
            calls = [(call.id, call.name, call.arguments) for call in reply.calls]
            stored = (reply.text, reply.reasoning, reply.native, calls, heard.said, heard.thought)
            json.dumps(stored, ensure_ascii=False, allow_nan=False).encode()
            assert len({call.id for call in reply.calls} - {""}) == len(calls)
