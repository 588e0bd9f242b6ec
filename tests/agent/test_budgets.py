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


@pytest.mark.parametrize(("cached", "sent"), [(0, 2), (20_000, 5)])
async def test_requests_in_flight_count_until_their_real_cost_is_known(model, editor, cached, sent):
    gate = Gate(Say("done", usage=Tokens(20_000, 10, cached)))
    model.script("CHILD", gate)
    root = await editor.create(budget={"tokens": 30_000})
    for _ in range(5):
        await editor.call("subagent/startJob", parentId=root, prompt="CHILD " + "word " * 16_000)
    await gate.reached(2)

    gate.open()
    await editor.wait(root)

    ends = sorted(child["stopReason"] for child in await editor.children(root))
    assert ends == ["budget"] * (5 - sent) + ["completed"] * sent
    assert len(model.requests) == sent


async def test_more_continuables_than_the_pool_holds_all_go_on_with_more_budget(
    machine, model, editor
):
    gate = Gate(Calls(call("glob", pattern="*"), usage=Tokens(50_000, 10)))
    model.script("CHILD", gate, "finished")
    model.default("finished")
    root = await editor.create(budget={"tokens": 40_000})
    for _ in range(3):
        await editor.call("subagent/startContinuable", parentId=root, prompt="CHILD")
    await gate.reached(3)
    gate.open()
    await editor.wait(root)
    assert [child["stopReason"] for child in await editor.children(root)] == ["budget"] * 3

    machine.configure(limits={"max_active_subagents": 1})
    await editor.call("session/resume", sessionId=root, budget={"tokens": 1_000_000})

    await editor.wait(root)
    assert [child["output"] for child in await editor.children(root)] == ["finished"] * 3


async def test_a_message_renews_the_budget_for_work_that_is_still_stopping(machine, model, editor):
    machine.configure(limits={"budget_tokens": 20_000})
    costly, slow = Gate(Calls(call("glob", pattern="*"), usage=Tokens(30_000, 10))), Gate()
    tasks = [call("subagent", description=name, prompt=name) for name in ("COSTLY", "SLOW")]
    model.script("LEAD", Calls(*tasks))
    model.script("COSTLY", costly)
    model.script("SLOW", slow)
    root = await editor.create()
    await editor.send(root, "LEAD")
    await slow.reached()
    costly.open()
    first = (await editor.children(root))[0]["id"]
    assert (await editor.wait(first))["stopReason"] == "budget"

    await editor.send(root, "carry on")
    slow.open()

    session = await editor.wait(root)
    assert (session["stopReason"], session["pending"]) == ("completed", 0)


async def test_a_budget_that_the_user_gives_is_the_one_that_holds(machine, model, editor):
    machine.configure(limits={"budget_tokens": 2000})
    model.script("GO", *[LOOK] * 5, "finished")
    result = await editor.call("subagent/run", prompt="GO", budget={"tokens": 3000})
    assert (result["stopReason"], len(model.requests)) == ("budget", 3)

    child = result["sessionId"]
    await editor.call("session/resume", sessionId=child, budget={"tokens": 100_000})
    assert (await editor.wait(child))["output"] == "finished"

    root = await editor.create()
    await editor.call("session/resume", sessionId=root, budget={"tokens": 7777})
    assert (await editor.ask("hello", root))["budget"]["tokens"] == 7777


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


async def test_a_childs_budget_and_its_roots_default_leave_each_other_alone(machine, model, editor):
    machine.configure(
        limits={"budget_tokens": 4000}, endpoint={"prices": {"input": 1, "output": 1}}
    )
    root = await editor.create()
    model.script("LEAD", gate := Gate(LOOK), LOOK, "lead is done")
    await editor.send(root, "LEAD")
    await gate.reached()
    await editor.call("subagent/run", parentId=root, prompt="cheap", budget={"usd": 0.001})
    gate.open()
    assert (await editor.wait(root))["output"] == "lead is done"

    model.script("LONG", gate := Gate(LOOK), *[LOOK] * 6, "job is done")
    job = await editor.call(
        "subagent/startJob", parentId=root, prompt="LONG", budget={"tokens": 50_000}
    )
    await gate.reached()
    await editor.send(root, "How is it going?")
    gate.open()
    assert (await editor.call("job/wait", **job))["output"] == "job is done"


async def test_a_first_budget_given_at_a_resume_includes_what_was_spent(machine, model, editor):
    machine.configure(limits={"budget_tokens": 2000})
    model.default(LOOK)
    child = (await editor.call("subagent/run", prompt="for ever"))["sessionId"]

    await editor.call("session/resume", sessionId=child, budget={"tokens": 3000})

    assert (await editor.wait(child))["budget"]["spentTokens"] == 3000
    assert len(model.requests) == 3


async def test_more_budget_does_not_wake_a_child_that_the_user_interrupted(model, editor):
    model.script("CHILD", *[LOOK] * 5)
    root = await editor.create(budget={"tokens": 2000})
    child = (await editor.call("subagent/startContinuable", parentId=root, prompt="CHILD"))[
        "childId"
    ]
    await editor.wait(root)
    await editor.send(child, "CHILD, there is more to do", delivery="queue")
    await editor.wait(child)
    await editor.call("session/interrupt", sessionId=child)

    await editor.call("session/resume", sessionId=root, budget={"tokens": 100_000})

    await editor.wait(root)
    assert len(model.requests) == 2
