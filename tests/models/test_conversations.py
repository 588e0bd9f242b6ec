"""Each adapter holds a conversation that a strict server and the official types accept."""

import json
from collections.abc import Iterable
from functools import cache

import anyio
import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from msgspec.structs import replace
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from cadre.models.messages import Call, Reply, Result, Said, Usage
from tests.support.model import Calls, Gate, Say, Tokens, call

OFFICIAL = {
    "chat": CompletionCreateParamsStreaming,
    "responses": ResponseCreateParamsStreaming,
    "messages": MessageCreateParamsStreaming,
}
LOOK = Calls(
    call("read", file_path="é.txt"),
    call("read", file_path="b"),
    text="Looking 👀",
    reasoning="Two files matter.",
    usage=Tokens(900, 40, cached=600),
)


@cache
def validator(api):
    return TypeAdapter(OFFICIAL[api])


def assert_official(request):
    """Validation drops unknown keys, so a body that comes through unchanged has none."""

    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        listed = isinstance(value, Iterable) and not isinstance(value, str)
        return [plain(item) for item in value] if listed else value

    assert plain(validator(request.api).validate_python(request.body)) == request.body


def answered(reply):
    stored = replace(reply, native=json.loads(json.dumps(reply.native)))
    return [stored, *(Result(call.id, f"text of {call.id}") for call in reply.calls)]


async def test_calls_and_reasoning_make_the_round_trip(api, model, start, heard):
    model.script("GO", LOOK, "Both read.")
    conversation = await start(api)
    reply = await conversation.ask(heard)

    assert reply.text == heard.said == "Looking 👀"
    assert reply.reasoning == heard.thought == "Two files matter."
    assert [json.loads(call.arguments)["file_path"] for call in reply.calls] == ["é.txt", "b"]
    assert (reply.finish, reply.usage) == ("completed", Usage(900, 600, 40, None))

    for message in (*answered(reply), Said("Hurry."), Said("Please.")):
        conversation.append(message)
    assert (await conversation.ask(heard)).text == "Both read."
    request = model.requests[-1]
    assert request.messages[1].reasoning == "Two files matter."
    assert (request.system, request.tools) == ("Be brief.", ["read"])
    assert request.texts == ["GO", "Hurry.", "Please."]
    assert request.results == ["text of call_1", "text of call_2"]


async def test_bodies_fit_the_official_types(api, model, start, heard):
    reasoning = "" if api == "chat" else "Hm."  # OpenAI's own Chat has no such field.
    model.script("GO", Calls(call("read"), text="Looking.", reasoning=reasoning))
    reply = await (await start(api)).ask(heard)

    foreign = Reply("Earlier.", calls=(Call("c", "read", "{}"),))
    history = (Said("GO"), *answered(reply), foreign, Result("c", "No.", True), Said("More."))
    await (await start(api, *history, effort="high", max_tokens=500)).ask(heard)
    for request in model.requests:
        assert_official(request)
    assert b'"high"' in request.raw and b":500" in request.raw


async def test_a_fork_starts_with_its_parents_bytes(api, model, start, heard):
    model.script("GO", LOOK, LOOK)
    parent = await start(api)
    history = [Said("GO"), *answered(await parent.ask(heard))]
    for message in history[1:]:
        parent.append(message)
    last = await parent.ask(heard)
    inherited = model.requests[-1].raw.rstrip(b"]}")

    for own in ([Said("Fork.")], [*answered(last), Said("Fork.")]):
        await (await start(api, *history, *own)).ask(heard)
        assert model.requests[-1].raw.startswith(inherited)


async def test_any_history_is_sent_in_a_form_that_servers_accept(api, model, start, heard):
    calls = (
        Call("functions.read:0", "read", '{"file_path": "a'),
        Call("x" * 100, "no such tool!", "[1]"),
        Call("same", "", '{"n": NaN}'),
        Call("big", "read", '{"n": 1e999}'),
        Call("half", "read", '{"text": "\\ud83d"}'),
    )
    foreign = {"origin": "another", "parts": [["kept", 0, {"type": "thinking"}]]}
    history = (
        *(Said(""), Said("whole \U0001f600"), Reply(), Said(" \n")),
        *answered(Reply("\n", calls=calls, native=foreign)),
        *(Reply(calls=(Call("same", "read", "{}"),)), Result("same", "", is_error=True)),
        *(Reply(reasoning="Only thought.", finish="max-tokens"), Said("Go on.")),
    )
    assert (await (await start(api, *history, system="")).ask(heard)).text == "ok"
    assert_official(model.requests[0])


async def test_reasoning_is_left_out_once_the_route_or_the_prefix_changes(api, model, start, heard):
    model.script("GO", LOOK)
    reply, *results = answered(await (await start(api)).ask(heard))

    await (await start(api, Said("GO"), reply, *results, name="local/other")).ask(heard)
    await (await start(api, Said("Summary."), replace(reply, native=None), *results)).ask(heard)
    assert [b"Two files" in request.raw for request in model.requests[1:]] == [False, False]


@pytest.mark.parametrize("finish", ["max-tokens", "refusal"])
async def test_an_unfinished_reply_has_no_calls(api, finish, model, start, heard):
    model.script("GO", Calls(call("write", '{"content": "ha'), text="Writing", finish=finish))
    reply = await (await start(api)).ask(heard)
    assert (reply.text, reply.calls, reply.finish) == ("Writing", (), finish)


async def test_tokens_are_estimated_until_the_server_counts_them(api, model, start, heard):
    model.script("GO", Say("x" * 400, usage=False), Say("ok", usage=Tokens(5000, 1)))
    conversation = await start(api)
    reply = await conversation.ask(heard)
    assert reply.usage.input_tokens == pytest.approx(len(model.requests[0].raw) / 4, abs=2)
    assert reply.usage.output_tokens == 100

    conversation.append(reply)
    conversation.append(Said("Again."))
    await conversation.ask(heard)
    conversation.append(Said("y" * 4000))
    assert conversation.tokens == pytest.approx(6000, abs=10)


async def test_anthropic_caches_the_system_text_and_the_tail(model, start, heard):
    await (await start("messages")).ask(heard)
    body = model.requests[0].body
    assert body["cache_control"] == body["system"][-1]["cache_control"] == {"type": "ephemeral"}


async def test_siblings_wait_until_the_first_has_filled_anthropics_cache(model, start, heard):
    before_reply, streaming = Gate(), Gate()

    async def first_is_slow(request):
        await before_reply.hold()
        return streaming

    model.script("GO", first_is_slow)
    siblings = [await start("messages", system="Long. " * 1000) for _ in range(3)]
    unrelated = await start("messages", Said("Hello."))
    async with anyio.create_task_group() as tasks:
        for sibling in siblings:
            tasks.start_soon(sibling.ask, heard)
        await before_reply.reached()
        await unrelated.ask(heard)
        assert len(model.seen("GO")) == 1
        before_reply.open()
        await streaming.reached(3)
        streaming.open()


async def test_each_chat_provider_gets_what_it_insists_on(model, start, heard, monkeypatch):
    history = (Said("GO"), *answered(Reply(calls=(Call("c", "read", "{}"),))))

    async def body(name):
        monkeypatch.setenv(f"{name.partition('/')[0].upper()}_API_KEY", "key")
        await (await start("chat", *history, name=name, max_tokens=9)).ask(heard)
        return model.requests[-1].body

    plain = {"model", "stream", "stream_options", "tools", "messages"}
    assert (await body("ollama/m")).keys() - plain == {"max_tokens"}
    assert (await body("openai/m")).keys() - plain == {"max_completion_tokens", "prompt_cache_key"}
    assert "cache_control" in await body("openrouter/anthropic/m")
    assert "cache_control" in await body("openrouter/~anthropic/m-latest")
    assert (await body("deepseek/m"))["messages"][2]["reasoning_content"] == ""
    assert "extra_content" in (await body("gemini/m"))["messages"][2]["tool_calls"][0]


async def test_a_long_history_arrives_whole_with_its_length_declared(api, model, start, heard):
    texts = [f"{number} " + "é[" * 9000 for number in range(60)]
    steps = [(Reply(calls=(Call("c", "read", "{}"),)), Result("c", text)) for text in texts]
    history = (message for step in steps for message in step)
    await (await start(api, Said("GO"), *history, system="Long. " * 20_000)).ask(heard)

    [request] = model.requests
    assert request.results == texts
    assert request.headers["content-length"] == str(len(request.raw))
    assert request.headers["content-type"] == "application/json"
    assert "transfer-encoding" not in request.headers
