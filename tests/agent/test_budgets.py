import pytest

from tests.support.editor import refusal
from tests.support.model import Calls, Gate, Say, Tokens, call

ONE_THOUSAND = Tokens(900, 100)
LOOK = Calls(call("glob", pattern="*"), usage=ONE_THOUSAND)


async def test_work_stops_at_its_budget_and_goes_on_with_more(model, editor):
    model.script("GO", *[LOOK] * 5, "finished")

    session = await editor.ask("GO", budget={"tokens": 3000})
    assert (session["stopReason"], len(model.requests)) == ("budget", 3)
    assert session["budget"]["spentTokens"] == 3000

    for request in (
        editor.request("session/resume", sessionId=session["id"]),
        editor.request("session/resume", sessionId=session["id"], budget={"tokens": 2000}),
        editor.request("subagent/run", parentId=session["id"], prompt="hi"),
    ):
        assert (await refusal(request)).code == "BUDGET_EXHAUSTED"
    assert await editor.children(session["id"]) == []

    await editor.call("session/resume", sessionId=session["id"], budget={"tokens": 100_000})
    assert (await editor.wait(session["id"]))["output"] == "finished"
    assert [request.step for request in model.requests] == [0, 1, 2, 3, 4, 5]


async def test_the_default_budget_starts_afresh_when_the_user_writes(machine, model, editor):
    assert (await editor.get(await editor.create()))["budget"]["tokens"] == 5_000_000
    machine.configure(limits={"budget_tokens": 2000})
    model.default(Calls(call("glob", pattern="*"), usage=Tokens(5000, 50, cached=4500)))

    session = await editor.ask("for ever")
    assert (session["stopReason"], len(model.requests)) == ("budget", 2)  # Cached: a tenth.

    await editor.ask("more", session["id"])
    assert len(model.requests) == 4


async def test_a_parent_keeps_its_children_across_a_budget_stop(machine, model):
    tasks = [call("subagent", description=name, prompt=f"CHILD {name}") for name in "ab"]
    model.script("LEAD", Calls(*tasks, usage=ONE_THOUSAND), "all done")
    model.script("CHILD a", Say("a is done", usage=ONE_THOUSAND))
    model.script("CHILD b", *[LOOK] * 8, "b is done")
    editor = await machine.editor()
    root = await editor.ask("LEAD", budget={"tokens": 6000})
    assert root["stopReason"] == "budget"
    await editor.kill()

    editor = await machine.editor()
    await editor.call("session/resume", sessionId=root["id"], budget={"tokens": 100_000})

    assert (await editor.wait(root["id"]))["output"] == "all done"
    assert model.seen("LEAD")[-1].results == ["a is done", "b is done"]
    assert len(await editor.children(root["id"])) == 2
    assert (len(model.seen("CHILD a")), len(model.seen("CHILD b"))) == (1, 9)


async def test_requests_in_flight_count(model, editor):
    gate = Gate()
    model.script("CHILD", gate)
    root = await editor.create(budget={"tokens": 30_000})
    large = "CHILD " + "word " * 16_000

    for number in (1, 2):
        await editor.call("subagent/startJob", parentId=root, prompt=large)
        await gate.reached(number)

    third = editor.call("subagent/startJob", parentId=root, prompt=large)
    assert (await refusal(third)).code == "BUDGET_EXHAUSTED"


@pytest.mark.parametrize("tool", ["subagent", "subagent_fork"])
@pytest.mark.parametrize("mode", ["foreground", "job", "continuable"])
async def test_a_model_that_always_delegates_ends_at_the_budget(machine, model, editor, tool, mode):
    machine.configure(limits={"max_depth": 2})
    again = call(tool, description="again", prompt="again", mode=mode)
    model.default(Calls(again, again, usage=Tokens(4000, 100)))

    root = await editor.ask("again", budget={"tokens": 100_000})

    family = await editor.children(root["id"], recursive=True)
    assert root["stopReason"] == "budget"
    assert max(session["depth"] for session in family) == 2
    assert len(model.requests) <= 100_000 // 1000  # No request is estimated at less.


async def test_dollars_are_counted_and_need_prices(machine, model, editor):
    model.default(LOOK)
    session = await editor.ask("for ever", budget={"usd": 0.025})
    assert session["stopReason"] == "error" and "prices" in session["error"]
    assert model.requests == []

    machine.configure(endpoint={"prices": {"input": 10, "output": 10}})
    await editor.call("session/resume", sessionId=session["id"])

    session = await editor.wait(session["id"])
    assert (session["stopReason"], len(model.requests)) == ("budget", 3)
    assert session["usage"]["usd"] == pytest.approx(0.03)


async def test_usage_is_estimated_when_the_provider_reports_none(model, editor):
    model.default(Calls(call("glob", pattern="*"), usage=False))

    session = await editor.ask("for ever", budget={"tokens": 10_000})

    assert session["stopReason"] == "budget"
    assert sum(len(request.raw) for request in model.requests) // 4 < 14_000
