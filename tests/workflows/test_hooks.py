import asyncio
import os
from pathlib import Path

import pytest

from tests.checkout.desk import Desk
from tests.support.editor import Refused, refusal
from tests.support.model import Fail, Gate, Say, call
from tests.workflows.runs import (
    META,
    agents_of,
    asked,
    finish,
    processes,
    prompt_of,
    result,
    start,
    submit,
    until_run,
    view,
)
from tests.worktrees.isolated import leftovers


async def test_a_script_directs_agents_and_its_progress_is_shown(model, editor):
    model.script("COUNT", submit(n=2))
    script = """
        phase("look")
        log(f"for {args['who']}")
        print("printed")
        notes = await parallel([agent(f"see {x}", label=x) for x in "ab"] + [lambda: agent("c")])
        phase("count")
        schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
        counted = await agent("COUNT", schema=schema, agent="explorer", model="local/other")
        {"notes": notes, "n": counted["n"], "kept": (None, 1.5, 2**70, "é😀")}
    """
    id = await start(editor, script, args={"who": "Zoë"})
    ended = await result(editor, id)

    notes = ["re: see a", "re: see b", "re: c"]
    assert ended["value"] == {"notes": notes, "n": 2, "kept": [None, 1.5, 2**70, "é😀"]}
    assert (ended["stopReason"], ended["agentsStarted"], ended["agentsFailed"]) == (
        "completed",
        4,
        0,
    )
    assert ended["usage"]["outputTokens"] == 40
    assert model.seen("COUNT")[0].body["model"] == "other"

    agents = await agents_of(editor, id)
    shown = [(agent["label"], agent["phase"], agent["runId"]) for agent in agents]
    assert shown == [
        ("a", "look", id),
        ("b", "look", id),
        ("c", "look", id),
        ("COUNT", "count", id),
    ]
    assert agents[-1]["sandbox"] == "read-only"

    [run] = (await editor.call("workflow/list"))["runs"]
    assert (run["status"], run["phase"], run["log"]) == ("settled", "count", ["for Zoë", "printed"])
    assert run["counts"] == {"started": 4, "running": 0, "completed": 4, "failed": 0}
    await editor.until(
        lambda: any(run in c.get("runs", ()) for c in editor.seen("cadre/didChange"))
    )
    assert processes(editor) == []


async def test_the_first_runs_of_a_server_can_start_at_the_same_moment(editor):
    ends = await asyncio.gather(*(finish(editor, "args", args=n) for n in range(8)))
    assert [end["value"] for end in ends] == list(range(8))


async def test_a_pipeline_has_no_barrier_and_a_stage_may_take_the_item_and_index(model, editor):
    model.script("first slow", slow := Gate("slow at last"))
    script = """
        async def second(previous, item):
            return await agent(f"second {item}")
        return await pipeline(
            ["slow", "quick"],
            lambda item: agent(f"first {item}"),
            second,
            lambda previous, item, index: [index, previous],
        )
    """
    id = await start(editor, script)
    await model.until(lambda: asked(model)["second quick"])
    slow.open()

    assert (await result(editor, id))["value"] == [[0, "re: second slow"], [1, "re: second quick"]]


async def test_an_agent_that_fails_gives_none_and_is_counted(model, editor):
    model.script("REJECTED", Fail(400, "Bad request."))
    model.script("CUT", Say("half", finish="max-tokens"))
    model.script("STOPPED", held := Gate())
    id = await start(editor, 'await parallel(map(agent, ["REJECTED", "CUT", "STOPPED", "fine"]))')
    await held.reached()
    await editor.call("session/stop", sessionId=(await agents_of(editor, id))[2]["id"])
    ended = await result(editor, id)

    assert (ended["stopReason"], ended["value"]) == ("completed", [None, None, None, "re: fine"])
    assert (ended["agentsStarted"], ended["agentsFailed"]) == (4, 3)


async def test_no_more_agents_work_at_once_than_the_limit(machine, model, editor):
    machine.configure(limits={"max_concurrent_agents": 3})
    model.default(gate := Gate())
    id = await start(editor, 'len(await parallel([agent(f"task {n}") for n in range(10)]))')
    await gate.reached(3)

    counts = (await view(editor, id))["counts"]
    assert counts == {"started": 3, "running": 3, "completed": 0, "failed": 0}
    gate.open()
    assert (await result(editor, id))["value"] == 10

    machine.configure(limits={"max_concurrent_agents": 0})
    model.default(gate := Gate())
    id = await start(editor, "await parallel([agent('task') for _ in range(1000)])")
    await gate.reached(os.cpu_count())
    assert (await view(editor, id))["counts"]["started"] == os.cpu_count()


@pytest.mark.sandbox
async def test_a_script_reaches_the_workspace_with_its_callers_permissions(machine, model, editor):
    machine.write("src/a.py", "\ufeffprint('é')\n")
    machine.write(".env", "KEY=secret\n")
    model.script("WRITE", call("write", file_path="b.txt", content="b"), "written")
    script = """
        refused = []
        for path in (".env", "../home/config.toml", "missing.txt"):
            try:
                refused.append(await read(path))
            except OSError:
                refused.append(True)
        await agent("WRITE")
        by_agent = await changed()
        ran = await run("echo hello; touch made.txt; exit 3")
        return [await glob("**/*.py"), await read("src/a.py"), refused, ran["exit_code"],
                ran["output"][:5], by_agent, await changed(), await changed()]
    """
    same = [["src/a.py"], "print('é')\n", [True] * 3, 3, "hello"]

    narrow = await finish(editor, script, parentId=await editor.create(sandbox="read-only"))
    assert narrow["value"] == [*same, [], [], []]
    assert (await finish(editor, script))["value"] == [*same, ["b.txt"], ["made.txt"], []]


async def test_start_refuses_what_it_can_tell_beforehand_and_leaves_nothing(machine, editor):
    good = {"meta": META, "script": "1"}
    for params, code, cause in [
        ({"meta": {"name": "", "description": "x"}}, "INVALID_PARAMS", "meta.name"),
        ({"script": None}, "INVALID_PARAMS", "needs `script`"),
        ({"script": " \n"}, "INVALID_SCRIPT", "empty"),
        ({"script": "x = 1\n" * 40_000}, "INVALID_PARAMS", "200,000"),
        ({"script": None, "name": "../x"}, "NOT_FOUND", "fix, migrate, review"),
        ({"provider": "nobody"}, "NOT_FOUND", "spawn"),
        ({"maxTotalAgents": 1001}, "LIMIT_EXCEEDED", "only lower"),
        ({"args": [float("nan")]}, "INVALID_PARAMS", "args"),
        ({"budget": {"tokens": 0}}, "BUDGET_EXHAUSTED", "budget"),
        ({"parentId": "nobody"}, "NOT_FOUND", "nobody"),
    ]:
        with pytest.raises(Refused, match=cause) as refused:
            await editor.call("workflow/start", **good | params)
        assert refused.value.code == code

    machine.configure(limits={"max_depth": 0})
    with pytest.raises(Refused) as refused:
        await editor.call("workflow/start", **good)
    assert refused.value.code == "DEPTH_EXCEEDED"
    assert (await editor.call("session/list"))["sessions"] == []
    assert (await editor.call("workflow/list"))["runs"] == []


async def test_cancelling_ends_the_script_its_commands_and_every_agent(machine, model, editor):
    machine.configure(sandbox="full-access")
    model.default(gate := Gate())
    script = 'await parallel([run("sleep 600"), *[agent(f"task {n}") for n in range(40)]])'
    id = await start(editor, script)
    await gate.reached(16)
    await editor.call("workflow/cancel", runId=id)

    assert processes(editor) == []
    assert [agent["stopReason"] for agent in await agents_of(editor, id)] == ["cancelled"] * 16
    ended = await result(editor, id)
    assert (ended["stopReason"], ended["agentsFailed"]) == ("cancelled", 0)


async def test_a_script_that_leaves_agents_behind_fails_and_ends_them(model, editor):
    model.script("STRAY", stray := Gate())
    model.script("LAST", last := Gate())
    id = await start(editor, 'stray = agent("STRAY")\nawait agent("LAST")\n"over"')
    await stray.reached()
    last.open()

    assert (await result(editor, id))["error"].startswith("test, line 1: The script ended before")
    assert [a["stopReason"] for a in await agents_of(editor, id)] == ["cancelled", "completed"]


async def test_scripts_work_as_a_python_programmer_would_write_them(editor):
    script = """
        await phase("look")
        _result = _items = await agent("a")
        await log("got", _result, 1)
        try:
            await parallel([read("missing.txt"), read("missing too.txt")])
        except FileNotFoundError:
            _result = "missing"
        def optional(value, item=None, index=None):
            return [value, item, index]
        staged = await pipeline(["x"], lambda *all: all, optional, lambda v, own=7: [*v, own])
        shared = agent("b")
        later = parallel([shared, shared])
        assert [await parallel([]), await later, await later] == [[], *[["re: b"] * 2] * 2]
        return [_result, staged]
    """
    id = await start(editor, script)
    assert (await result(editor, id))["value"] == ["missing", [[["x", "x", 0], "x", 0, 7]]]
    assert (await view(editor, id))["log"] == ["got re: a 1"]
    assert (await finish(editor, "return None"))["value"] is None


async def test_a_script_is_told_of_a_timeout_and_of_cut_output(machine, editor):
    machine.configure(sandbox="full-access")
    ran = (await finish(editor, 'await run("sleep 600", timeout=0.05)'))["value"]
    assert (ran["exit_code"], ran["timed_out"], ran["truncated"]) == (124, True, False)
    assert (await finish(editor, '(await run("seq 200000"))["truncated"]'))["value"]


async def test_deleting_a_run_or_its_parent_removes_it_with_its_agents(model, editor):
    model.script("HELD", held := Gate())
    root = await editor.create()
    working = await start(editor, 'await agent("one")\nawait agent("HELD")', parentId=root)
    await held.reached()
    await editor.call("workflow/delete", runId=working)
    assert await editor.children(root) == []

    done = await start(editor, "1", parentId=root)
    await until_run(editor, done, lambda run: run["status"] == "settled")
    await editor.call("session/delete", sessionId=root)

    assert (await editor.call("workflow/list"))["runs"] == []

    def deleted():
        return {id for change in editor.seen("cadre/didChange") for id in change["deletedRuns"]}

    await editor.until(lambda: deleted() == {working, done})


async def test_a_run_is_not_deleted_while_an_agents_changes_are_unapplied(machine, model, editor):
    definition = "---\nisolation: worktree\n---\nWork apart."
    Desk(machine, editor).commit({".agents/agents/apart.md": definition})
    model.script("WRITE", call("write", file_path="a.txt", content="a"))
    id = await start(editor, 'await parallel([agent(p, agent="apart") for p in ("WRITE", "idle")])')
    await result(editor, id)
    writer, _ = await agents_of(editor, id)

    assert "unapplied" in str(await refusal(editor.call("workflow/delete", runId=id)))
    await editor.call("changes/apply", sessionId=writer["id"])
    await editor.call("workflow/delete", runId=id)

    model.script("WRITE", call("write", file_path="b.txt", content="b"))
    await result(editor, id := await start(editor, 'await agent("WRITE", agent="apart")'))
    await editor.call("workflow/delete", runId=id, discard=True)

    assert machine.read("a.txt") == "a" and not (machine.root / "b.txt").exists()
    assert leftovers(machine) == []


async def test_the_script_in_the_docs_works(machine, model, editor):
    page = (Path(__file__).parents[2] / "docs/workflows.md").read_text(encoding="utf-8")
    for name in ("covered", "bare"):
        machine.write(f"src/{name}.py", "")
    model.default(lambda request: submit(tested="covered" in prompt_of(request)))

    ended = await finish(editor, page.split("```python")[1].split("```")[0])

    assert ended["value"] == ["src/bare.py"]
