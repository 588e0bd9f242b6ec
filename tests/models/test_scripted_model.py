"""The scripted server is read by the official SDKs, and refuses what real servers refuse."""

import anthropic
import openai
import pytest

from tests.support.model import Calls, Cut, Fail, Gate, ScriptedModel, Tokens, call

ASK = [{"role": "user", "content": "GO"}]
REPLY = Calls(
    call("read", file_path="a"), text="Let me look.", reasoning="Hm.", usage=Tokens(90, 7, 60)
)


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def gpt(model):
    with openai.OpenAI(base_url=model.url, api_key="k", max_retries=0) as client:
        yield client


def test_the_openai_sdk_reads_a_chat_stream(model, gpt):
    model.script("GO", REPLY)
    options = {"include_usage": True}
    with gpt.chat.completions.stream(model="m", messages=ASK, stream_options=options) as stream:
        completion = stream.get_final_completion()

    message = completion.choices[0].message
    assert message.content == "Let me look."
    assert message.tool_calls[0].function.arguments == '{"file_path": "a"}'
    assert completion.usage.prompt_tokens_details.cached_tokens == 60


def test_the_openai_sdk_reads_a_responses_stream(model, gpt):
    model.script("GO", REPLY)
    with gpt.responses.stream(model="m", input=ASK) as stream:
        for event in gpt.responses.create(model="m", input=ASK, stream=True):
            type(event).model_validate(event.to_dict())
        response = stream.get_final_response()

    assert response.output_text == "Let me look."
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call"]
    assert response.usage.input_tokens == 90


def test_the_anthropic_sdk_reads_a_stream_and_kept_thinking_is_bound_to_its_prefix(model):
    model.script("GO", REPLY, "Seen.")
    client = anthropic.Anthropic(base_url=model.url.removesuffix("/v1"), api_key="k")

    def ask(messages, system="Be brief."):
        with client.messages.stream(model="m", max_tokens=9, system=system, messages=messages) as s:
            return s.get_final_message()

    with client:
        reply = ask(ASK)
        thinking, text, use = reply.content
        assert (thinking.thinking, text.text) == ("Hm.", "Let me look.")
        assert use.input == {"file_path": "a"}
        assert (reply.usage.input_tokens, reply.usage.output_tokens) == (30, 7)

        result = {"type": "tool_result", "tool_use_id": use.id, "content": "text"}
        history = [*ASK, {"role": "assistant", "content": reply.content}]
        history.append({"role": "user", "content": [result]})
        assert ask(history).content[0].text == "Seen."
        with pytest.raises(anthropic.BadRequestError, match="what precedes it changed"):
            ask(history, system="Be long.")


def test_broken_histories_are_refused_and_recorded(model, gpt):
    def called(id="a", arguments="{}"):
        function = {"name": "read", "arguments": arguments}
        calls = [{"id": id, "type": "function", "function": function}]
        return {"role": "assistant", "tool_calls": calls}

    def result(id="a"):
        return {"role": "tool", "tool_call_id": id, "content": "text"}

    histories = {
        "have no results": [called(), *ASK],
        "has no call": [result()],
        "is empty": [{"role": "assistant", "content": ""}, *ASK],
        "invalid call id": [called("a:1"), result("a:1")],
        "not a JSON object": [called(arguments="{"), result()],
    }
    for problem, history in histories.items():
        with pytest.raises(openai.BadRequestError, match=problem):
            gpt.chat.completions.create(model="m", messages=ASK + history, stream=True)
    assert len(model.violations) == len(histories)


def test_a_step_can_fail_then_be_cut_then_wait_at_a_gate(model, gpt):
    gate = Gate(then=lambda request: f"Step {request.step} of {request.marker}")
    model.script("G", "The shorter marker loses.")
    model.script("GO", Fail(503, then=Cut(then=gate)))

    def ask():
        return gpt.chat.completions.create(model="m", messages=ASK, stream=True)

    with pytest.raises(openai.InternalServerError):
        ask()
    with pytest.raises(openai.APIConnectionError):
        list(ask())
    stream = ask()
    gate.wait_reached()
    gate.open()
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "Step 0 of GO"
    assert len(model.seen("GO")) == 3
