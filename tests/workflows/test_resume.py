"""A run goes on after any kind of stop, and redoes nothing that had finished."""

import asyncio
import random
from functools import partial
from itertools import pairwise

import pytest

from tests.support.editor import Refused
from tests.support.model import Calls, Fail, Gate, Say, call
from tests.workflows.runs import (
    agents_of,
    asked,
    prompt_of,
    result,
    resume,
    start,
    until_run,
    view,
)

ORDER_DEPENDENT = """
    arrived = []
    def second(answer, item):
        arrived.append(item)
        return agent(f"b{item} came {len(arrived)}th, after {arrived[-3:-1]}")
    answers = await pipeline(range(100), lambda item: agent(f"a{item}"), second)
    return {"arrived": arrived, "answers": answers}
"""
TWENTY = 'await parallel([agent(f"task {n}") for n in range(20)])'
ANSWERS = [f"re: task {n}" for n in range(20)]


def answer_unevenly(model, seed, hold=lambda request: None):
    """Answers out of order. `hold` may give another step for a request."""
    chance = random.Random(seed)

    async def answer(request):
        await asyncio.sleep(chance.random() / 50)
        return hold(request) or f"re: {prompt_of(request)}"

    model.default(answer)


async def test_a_pipeline_killed_again_and_again_redoes_no_finished_agent(machine, model, editor):
    answer_unevenly(model, seed=1)
    id = await start(editor, ORDER_DEPENDENT)

    lives = []
    for kill_at in sorted(random.Random(6).sample(range(1, 160), 5)):
        await model.until(partial(lambda count: len(asked(model)) >= count, kill_at))
        await editor.kill()
        editor = await machine.editor()

        assert (await view(editor, id))["status"] == "interrupted"
        finished = {a["label"] for a in await agents_of(editor, id) if a["status"] == "settled"}
        lives.append((len(model.requests), finished))
        await editor.call("workflow/resume", runId=id)
    ended = await result(editor, id)

    prompts = [prompt_of(request) for request in model.requests]
    for (begun, finished), (over, _) in pairwise([*lives, (None, None)]):
        assert not finished & set(prompts[begun:])
        assert len(set(prompts[:begun]) & set(prompts[begun:over])) <= 16
    assert len(set(prompts)) == ended["agentsStarted"] == 200

    arrived, answers = ended["value"]["arrived"], ended["value"]["answers"]
    assert arrived != sorted(arrived) and len(lives[-1][1]) > 50
    for place, item in enumerate(arrived):
        before = arrived[: place + 1][-3:-1]
        assert answers[item] == f"re: b{item} came {place + 1}th, after {before}"


async def test_one_failure_and_a_kill_redo_nothing_and_a_retry_redoes_only_it(
    machine, model, editor
):
    held = Gate()
    special = {"task 3": Fail(400, "Bad request."), "task 18": held}
    answer_unevenly(model, 1, lambda request: special.get(prompt_of(request)))
    id = await start(editor, TWENTY)
    await until_run(
        editor, id, lambda run: run["counts"]["completed"] + run["counts"]["failed"] == 19
    )
    await held.reached()
    await editor.kill()

    answer_unevenly(model, 2)
    editor = await machine.editor()
    stopped = await result(editor, id)
    assert stopped["stopReason"] == "error" and "can be resumed" in stopped["error"]
    assert len(model.requests) == 20

    ended = await resume(editor, id)
    assert (ended["value"], ended["agentsFailed"]) == ([*ANSWERS[:3], None, *ANSWERS[4:]], 1)
    assert [prompt_of(request) for request in model.requests[20:]] == ["task 18"]

    ended = await resume(editor, id, retryFailed=True)
    assert (ended["value"], ended["agentsStarted"], ended["agentsFailed"]) == (ANSWERS, 20, 0)
    assert [prompt_of(request) for request in model.requests[21:]] == ["task 3"]
    assert await resume(editor, id) == ended


async def test_a_cancelled_run_goes_on_from_its_agents_logs_with_the_same_clock_and_dice(
    machine, model, editor
):
    machine.write("notes.txt", "before")
    model.script("SLOW", call("write", file_path="out.txt", content="x"), held := Gate("written"))
    script = """
        import random, time
        first = await agent(f"{random.random()} {time.time()} {await read('notes.txt')}")
        return [first, await agent("SLOW"), await agent("same"), await agent("same")]
    """
    id = await start(editor, script)
    await held.reached()
    await editor.call("workflow/cancel", runId=id)
    machine.write("notes.txt", "after")
    held.open()
    ended = await resume(editor, id)

    assert ended["value"][1:] == ["written", "re: same", "re: same"]
    assert ended["value"][0].endswith(" before")
    assert [request.step for request in model.requests] == [0, 0, 1, 1, 0, 0]


async def test_a_mended_script_keeps_unchanged_results_and_drops_the_old_scripts_agents(
    machine, model, editor
):
    model.script("DROPPED", dropped := Gate())
    model.script("FAILS", Fail(400, "Bad request."))
    script = """
        for prompt in ("a", "b", "FAILS"):
            await agent(prompt)
        await agent("DROPPED")
    """
    id = await start(editor, script)
    await dropped.reached()
    mended = 'return [await agent("b", label="renamed"), await agent("new"), await agent("a")]'
    with pytest.raises(Refused, match="still working"):
        await resume(editor, id, script=mended)
    await editor.kill()

    editor = await machine.editor()
    with pytest.raises(Refused, match="line 1"):
        await resume(editor, id, script="return (")
    ended = await resume(editor, id, script=mended)

    assert ended["value"] == ["re: b", "re: new", "re: a"]
    assert (ended["agentsStarted"], ended["agentsFailed"]) == (3, 0)
    assert set(asked(model).values()) == {1}
    assert {agent["status"] for agent in await agents_of(editor, id)} == {"settled"}


async def test_checks_are_made_again_after_a_retried_agent_and_only_then(machine, model, editor):
    machine.configure(sandbox="full-access")
    model.script("WORK", Fail(400, then=call("write", file_path="new", content="x")), "done")
    machine.write(".agents/workflows/work.py", 'await agent("WORK")')
    script = """
        await run("echo x >> before", idempotent=True)
        await workflow("work")
        await run("echo x >> unsafe")
        checked = await run("echo x >> after; test -e new", idempotent=True)
        return [checked["exit_code"], "new" in await changed()]
    """
    id = await start(editor, script)
    assert (await result(editor, id))["value"] == [1, False]

    for _ in range(2):
        assert (await resume(editor, id, retryFailed=True))["value"] == [0, True]
        assert [machine.read(name).count("x") for name in ("before", "unsafe", "after")] == [
            1,
            1,
            2,
        ]


async def test_a_run_warns_early_stops_at_its_budget_and_goes_on_with_more(machine, model, editor):
    machine.configure(limits={"max_concurrent_agents": 1, "budget_tokens": 15_000})
    model.default(lambda request: Say(f"re: {prompt_of(request)}", usage=(9_990, 10)))
    model.script("task 2", held := Gate(Say("re: task 2", usage=(9_990, 10))))
    id = await start(editor, TWENTY, budget={"tokens": 50_000})
    await held.reached()
    assert "50,000 tokens: it will take about 200,000" in (await view(editor, id))["warning"]
    held.open()

    stopped = await result(editor, id)
    assert (stopped["stopReason"], stopped["agentsFailed"], len(model.requests)) == ("budget", 0, 5)
    with pytest.raises(Refused) as refused:
        await resume(editor, id)
    assert refused.value.code == "BUDGET_EXHAUSTED"

    assert (await resume(editor, id, budget={"tokens": 300_000}))["value"] == ANSWERS
    assert len(model.requests) == 20


async def test_raising_the_budget_of_a_working_run_ends_its_warning(machine, model, editor):
    machine.configure(limits={"max_concurrent_agents": 1})
    model.default(lambda request: Say(f"re: {prompt_of(request)}", usage=(9_990, 10)))
    model.script("task 2", held := Gate("re: task 2"))
    id = await start(editor, TWENTY, budget={"tokens": 50_000})
    await held.reached()
    assert "warning" in await view(editor, id)

    await editor.call("workflow/resume", runId=id, budget={"tokens": 300_000})
    assert "warning" not in await view(editor, id)
    held.open()
    assert (await result(editor, id))["value"] == ANSWERS


async def test_a_run_stopped_by_its_roots_budget_goes_on_with_its_root(model, editor):
    costly = Calls(call("glob", pattern="*"), usage=(9_990, 10))
    model.script("TWO STEPS", costly, "second step")
    root = await editor.create(budget={"tokens": 5_000})
    id = await start(editor, 'await agent("TWO STEPS")', parentId=root)
    assert (await result(editor, id))["stopReason"] == "budget"

    await editor.call("session/resume", sessionId=root, budget={"tokens": 50_000})
    assert (await result(editor, id))["value"] == "second step"
    assert len(model.requests) == 2


async def test_an_outage_is_waited_out_and_a_long_one_stops_the_run_resumably(model, editor):
    no_credit = {"status": 402, "message": "Insufficient credits"}
    model.script("BRIEF", Fail(**no_credit, then="back again"))
    model.script("LONG", Fail(**no_credit))
    id = await start(editor, 'await parallel([agent("first"), agent("BRIEF"), agent("LONG")])')
    script = 'await agent("LONG")'
    model.script("LEAD", call("workflow", name="job", description="A job", script=script), "Done.")
    caller = await editor.create()
    await editor.send(caller, "LEAD")
    await until_run(editor, id, lambda run: "Waiting for the model" in run.get("warning", ""))

    stopped = await result(editor, id)
    assert (stopped["stopReason"], stopped["agentsFailed"]) == ("error", 0)
    assert "no credit" in stopped["error"] and "resume" in stopped["error"]

    assert (await editor.wait(caller))["status"] == "interrupted"

    model.script("LONG", "paid")
    await editor.call("session/resume", sessionId=caller)
    assert (await editor.wait(caller))["output"] == "Done."
    assert model.seen("LEAD")[-1].results[0].endswith('"paid"')
    ended = await resume(editor, id)
    assert (ended["value"], ended["agentsStarted"]) == (["re: first", "back again", "paid"], 3)
    assert (asked(model)["first"], asked(model)["BRIEF"]) == (1, 2)


async def test_after_a_restart_a_root_revives_or_ends_its_runs(machine, model, editor):
    model.default(held := Gate("answer"))
    roots = [await editor.create() for _ in range(4)]
    ids = [await start(editor, 'await agent("task")', parentId=root) for root in roots]
    await held.reached(4)
    await editor.close()
    machine.editors.remove(editor)
    held.open()

    editor = await machine.editor()
    assert [(await editor.get(root))["status"] for root in roots] == ["interrupted"] * 4
    await editor.call("session/resume", sessionId=roots[0])
    await editor.send(roots[1], "Go on.")
    await editor.call("session/stop", sessionId=roots[2])
    await editor.call("workflow/cancel", runId=ids[3])

    ends = [await result(editor, id) for id in ids]
    assert [end["stopReason"] for end in ends] == ["completed"] * 2 + ["cancelled"] * 2, ends
    assert [(await editor.wait(root))["status"] for root in roots] == ["settled"] * 4
    assert asked(model)["task"] == 6


async def test_another_server_follows_and_cancels_a_run_but_does_not_take_it(
    machine, model, editor
):
    model.default(held := Gate())
    id = await start(editor, 'await agent("task")')
    await held.reached()

    other = await machine.editor()
    assert (await view(other, id))["status"] == "running"
    with pytest.raises(Refused) as refused:
        await resume(other, id)
    assert refused.value.code == "OWNED_ELSEWHERE"
    await other.call("workflow/cancel", runId=id)
    assert (await result(editor, id))["stopReason"] == "cancelled"


async def test_a_command_cut_off_by_a_crash_is_repeated_only_when_that_is_asked(machine, editor):
    machine.configure(sandbox="full-access")
    script = """
        def cut(name):
            return f"echo x >> {name}; test -e go || sleep 600"
        await run("echo x >> finished")
        ran = await parallel([run(cut("unsafe")), run(cut("safe"), idempotent=True)])
        return [[one["exit_code"], one["output"]] for one in ran]
    """
    files = [machine.root / name for name in ("finished", "unsafe", "safe")]
    id = await start(editor, script)
    async with asyncio.timeout(60):
        while not all(file.exists() and file.read_text() for file in files):
            await asyncio.sleep(0.01)
    await editor.kill()
    machine.write("go", "")

    editor = await machine.editor()
    unsafe, safe = (await resume(editor, id))["value"]
    assert (unsafe[0], safe) == (-1, [0, ""]) and "outcome unknown" in unsafe[1]
    assert [file.read_text().count("x") for file in files] == [1, 1, 2]

    assert (await resume(editor, id, retryFailed=True))["value"] == [[0, ""], [0, ""]]
    assert [file.read_text().count("x") for file in files] == [1, 2, 2]


async def test_a_branch_switch_interrupts_a_run_until_the_user_confirms(machine, model, editor):
    machine.configure(sandbox="full-access")
    machine.git("init", "-b", "main")
    machine.git("commit", "--allow-empty", "-m", "First")
    model.script("WRITE", held := Gate(call("write", file_path="a.txt", content="a")), "written")
    script = '[await agent("WRITE"), (await run("touch b.txt"))["exit_code"]]'
    id = await start(editor, script, parentId=await editor.create())
    await held.reached()
    machine.git("switch", "-c", "other")
    held.open()

    run = await until_run(editor, id, lambda run: run["status"] == "interrupted")
    assert "other" in run["error"] and not (machine.root / "a.txt").exists()
    assert (await resume(editor, id, confirmBranch=True))["value"] == ["written", 0]
