"""What can be retried is, and the rest ends in an error with its cause and its fix."""

import asyncio
import json
import socket
import traceback

import anyio
import pytest

from cadre.models import failures, transport
from cadre.models.messages import ModelError, Said
from tests.support.model import Calls, Cut, Fail, Gate, Raw, ScriptedModel, call

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
def waits(monkeypatch):
    """The pauses before retries, which are noted and skipped."""
    waits, wait = [], failures.Failure.wait

    def note(failure, retries):
        if (seconds := wait(failure, retries)) is None:
            return None
        waits.append(seconds)
        return 0

    monkeypatch.setattr(failures.Failure, "wait", note)
    return waits


async def error_of(conversation, heard):
    with pytest.raises(ModelError) as raised:
        await conversation.ask(heard)
    return raised.value


async def test_a_reply_survives_every_passing_fault(api, model, start, heard, waits):
    overloaded = Fail(529, "Overloaded", code="overloaded_error", in_stream=True, then="At last.")
    cut = Cut(Calls(call("write", content="half"), text="Writing."), then=overloaded)
    model.script("GO", Fail(429, then=Fail(500, then=cut)))
    reply = await (await start(api)).ask(heard)

    assert (reply.text, reply.calls, heard.said) == ("At last.", (), "At last.")
    assert len(heard.retries) == 4
    assert len({request.raw for request in model.requests}) == 1
    assert len(heard.wasted) == 2  # The first two attempts were never accepted.
    assert all(usage.input_tokens and usage.output_tokens for usage in heard.wasted)


async def test_a_server_that_stays_overloaded_is_given_minutes(model, start, heard, waits):
    model.script("GO", Fail(503, "No capacity"))
    error = await error_of(await start("chat"), heard)
    assert error.fault == "outage" and "No capacity" in str(error)
    assert waits[0] < 0.5 and 90 < sum(waits) < 180


async def test_a_dead_endpoint_is_given_a_few_seconds(start, heard, waits):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        error = await error_of(await start("chat", endpoint={"base_url": url}), heard)
    assert error.fault == "outage" and url in str(error) and "server is running" in str(error)
    assert 2 < sum(waits) < 3.5 and not heard.wasted


async def test_a_wrong_key_is_final_and_never_shown(api, model, start, heard, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", f"{KEY}\n")
    model.key = "another"
    conversation = await start(api, endpoint={"api_key_env": "LOCAL_KEY"})
    error = await error_of(conversation, heard)
    assert error.fault == "outage" and "LOCAL_KEY" in str(error) and not heard.retries
    assert KEY not in "".join(traceback.format_exception(error))

    model.key = KEY
    model.script("GO", Fail(500, f"{'x' * 490}{KEY}\x1b[2J", in_stream=True, then="Hello."))
    assert (await conversation.ask(heard)).text == "Hello."
    assert "sk-" not in heard.retries[0] and heard.retries[0].isprintable()


async def test_a_prompt_past_the_window_is_an_overflow(api, model, start, heard):
    model.window = 500
    assert (await error_of(await start(api, Said("x" * 4000)), heard)).fault == "overflow"


@pytest.mark.parametrize(
    "message",
    [
        "The input token count (9) exceeds the maximum number of tokens allowed (8).",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "You passed 9 input tokens. However, the model's context length is only 8 tokens",
        "prompt too long; exceeded max context length by 1 tokens",
        "Please reduce the length of the messages or completion.",
        "Your request exceeded model token limit: 8",
        "invalid params, context window exceeds limit",
        "Context size has been exceeded.",
    ],
)
def test_each_servers_words_for_an_overflow_are_known(message):
    assert failures.refused(400, message).cause == failures.OVERFLOW


async def test_a_request_turned_away_inside_a_stream_costs_nothing(model, start, heard, waits):
    def turned_away(code, **options):
        return Raw(f'data: {{"type": "error", "code": "{code}"}}\n\n'.encode(), **options)

    too_long = turned_away("context_length_exceeded")
    model.script("GO", turned_away("rate_limit_exceeded", times=3, then=too_long))
    assert (await error_of(await start("responses"), heard)).fault == "overflow"
    assert (len(model.requests), heard.wasted) == (4, [])


async def test_ollama_is_not_sent_what_it_would_silently_drop(model, start, heard):
    conversation = await start("chat", Said("x" * 20_000), name="ollama/m")
    assert (await error_of(conversation, heard)).fault == "overflow"
    assert not model.requests


@pytest.mark.parametrize(
    ("status", "body", "fault", "words"),
    [
        (500, {"error": {"type": "exceed_context_size_error"}}, "overflow", "context_window"),
        (500, {"error": "Failed to parse tool call arguments as JSON"}, "rejected", "parse"),
        (429, {"error": {"code": "insufficient_quota", "message": "No."}}, "outage", "credit"),
        (400, {"error": {"message": "Your credit balance is too low"}}, "outage", "Add credit"),
        (402, {}, "outage", "Add credit"),
        (400, [{"error": {"message": "API key not valid."}}], "outage", "api_key_env"),
        (403, {"error": {"message": "Your input was flagged for x"}}, "rejected", "flagged"),
        (404, {"error": {"message": "No model m"}}, "rejected", "No model m"),
        (413, "<html>Too big</html>", "overflow", "Too big"),
        (200, {"error": {"code": 400, "message": "Bad effort"}}, "rejected", "Bad effort"),
        (200, {"error": {"code": "bio_policy", "message": "Blocked"}}, "rejected", "Blocked"),
        (200, "<html>Sign in</html>", "outage", "base_url"),
    ],
)
async def test_final_errors_are_known_by_body_before_status(
    status, body, fault, words, model, start, heard
):
    text = body if isinstance(body, str) else json.dumps(body)
    model.script("GO", Raw(text.encode(), status=status, headers={}))
    error = await error_of(await start("chat"), heard)
    assert (error.fault, len(model.requests)) == (fault, 1)
    assert words in str(error)


async def test_retry_after_holds_every_agent_on_the_endpoint(model, start, heard, waits):
    model.script("GO", Fail(429, retry_after=200))
    limited, other = await start("chat"), await start("chat", Said("Hi."), name="local/other")
    pauses = asyncio.Queue()
    heard.retrying = lambda reason: reason.startswith("Waiting") and pauses.put_nowait(reason)

    async with anyio.create_task_group() as tasks:
        for conversation in (limited, other):
            tasks.start_soon(conversation.ask, heard)
            await pauses.get()
        tasks.cancel_scope.cancel()
    assert len(model.requests) == 1


async def test_a_retry_after_of_hours_is_final_and_holds_nobody(model, start, heard):
    later = {"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}
    model.script("GO", Raw(b"", status=429, headers=later, then="Back."))
    conversation = await start("chat")
    assert "asks for a wait" in str(await error_of(conversation, heard))
    assert (await conversation.ask(heard)).text == "Back."


async def test_a_stalled_stream_times_out(model, start, heard, waits):
    model.script("GO", Gate())
    error = await error_of(await start("chat", endpoint={"idle_timeout": 0.1}), heard)
    assert "idle_timeout" in str(error) and len(waits) == 2


async def test_a_server_that_never_reads_the_request_times_out(start, heard, waits, monkeypatch):
    monkeypatch.setattr(transport, "CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        table = {"base_url": f"http://127.0.0.1:{deaf.getsockname()[1]}", "idle_timeout": 0.1}
        conversation = await start("chat", Said("x" * 20_000_000), endpoint=table)
        assert "went silent" in str(await error_of(conversation, heard))


async def test_cancelling_hangs_up_and_reports_what_was_spent(api, model, start, heard):
    model.script("GO", Gate("A long answer."))
    conversation = await start(api)
    with anyio.CancelScope() as scope:
        heard.text = lambda _: scope.cancel()
        await conversation.ask(heard)

    await model.until(lambda request: request.abandoned)
    [wasted] = heard.wasted
    assert wasted.input_tokens == pytest.approx(len(model.requests[0].raw) / 4, abs=2)


async def test_an_endless_reply_is_stopped(model, start, heard, monkeypatch):
    model.script("GO", "x" * 4_100_000)
    model.script("NOISE", Raw(b":" * 2000))
    assert "too long" in str(await error_of(await start("chat"), heard))

    monkeypatch.setattr(transport, "MOST_BYTES", 1000)
    assert "too long" in str(await error_of(await start("chat", Said("NOISE")), heard))
    assert len(heard.wasted) == 2


async def test_a_redirect_is_not_followed(model, start, heard):
    with ScriptedModel() as elsewhere:
        moved = {"location": f"{elsewhere.url}/chat/completions"}
        model.script("GO", Raw(b"", status=307, headers=moved))
        assert "HTTP 307" in str(await error_of(await start("chat"), heard))
    assert not elsewhere.requests


async def test_https_to_a_plain_server_is_final(model, start, heard):
    secure = {"base_url": model.url.replace("http", "https")}
    assert "secure" in str(await error_of(await start("chat", endpoint=secure), heard))


async def test_a_proxy_is_used_for_all_but_loopback(model, start, heard, monkeypatch):
    with ScriptedModel() as proxy:
        proxy.default("By proxy.")
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        assert (await (await start("chat")).ask(heard)).text == "ok"

        remote = await start("chat", endpoint={"base_url": "http://model.invalid/v1"})
        assert (await remote.ask(heard)).text == "By proxy."


async def test_a_server_error_is_an_outage_only_when_many_share_it(model, start, heard, waits):
    model.script("GO", Fail(500))
    assert (await error_of(await start("chat"), heard)).fault == "rejected"

    conversations = [await start("chat") for _ in range(4)]
    errors = await asyncio.gather(*(error_of(each, heard) for each in conversations))
    assert {error.fault for error in errors} == {"outage"}

    await (await start("chat", Said("Something else."))).ask(heard)
    assert (await error_of(await start("chat"), heard)).fault == "rejected"
