import socket

from tests.support.editor import refusal
from tests.support.model import call

SCHEMA = {
    "type": "object",
    "properties": {"count": {"$ref": "#/$defs/number"}, "a-b": {}, "jsonrpc": {"type": "string"}},
    "required": ["count"],
    "$defs": {"number": {"type": "integer"}},
}


async def test_a_structured_result_is_validated_and_asked_for_again(model, editor):
    right = {"count": 3, "a-b": [None], "jsonrpc": "2.0"}
    wrong = call("submit_result", result={"count": "three"})
    model.script("COUNT", "Three.", wrong, call("submit_result", result=right))

    result = await editor.call("subagent/run", prompt="COUNT", outputSchema=SCHEMA)

    assert (result["stopReason"], result["structured"]) == ("completed", right)
    first, reminded, corrected = model.requests
    assert "submit_result" in first.tools and "tool_choice" not in first.body
    assert "submit_result" in reminded.texts[-1]
    assert "result.count" in corrected.results[-1]


async def test_it_is_asked_for_again_at_most_twice(model, editor):
    model.script("WRONG", *[call("submit_result", result={})] * 9)

    for prompt in ("WRONG", "never submits"):
        result = await editor.call("subagent/run", prompt=prompt, outputSchema=SCHEMA)
        assert result["stopReason"] == "error" and "structured" not in result
    assert len(model.requests) == 6


async def test_a_bad_schema_is_refused_and_nothing_is_fetched(machine, editor):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        remote = {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema"}
        local = {"$ref": machine.write("schema.json", "{}").as_uri()}
        for schema in ({"type": "whatever"}, remote, local):
            error = await refusal(editor.call("subagent/run", prompt="hi", outputSchema=schema))
            assert error.number == -32602 and "outputSchema" in str(error)

    assert (await editor.call("session/list"))["sessions"] == []


async def test_a_result_that_cannot_be_stored_as_it_came_harms_nothing(model, editor):
    deep = '{"result": ' + "[" * 500 + "]" * 500 + "}"
    odd = ['{"result": [NaN]}', deep, '{"result": {"\\ud83d": ["\\ud83d", 1' + "0" * 30 + "]}}"]
    model.script("ODD", *(call("submit_result", arguments) for arguments in odd))

    result = await editor.call("subagent/run", prompt="ODD", outputSchema={})

    assert result["structured"] == {"?": ["?", 10**30]}
    assert "not JSON" in model.requests[-1].results[0]
    assert "100 levels" in model.requests[-1].results[1]
