import asyncio

import pytest

from tests.support.editor import refusal
from tests.support.model import Calls, Gate, call


async def test_a_spawn_starts_empty_and_gives_only_its_last_answer(model, editor):
    model.script("TASK", Calls(call("glob", pattern="*"), text="Let me look."), "the answer")
    model.script("MUTE", Calls(call("glob", pattern="*"), text="Let me look."), "")
    root = (await editor.ask("private talk"))["id"]

    result = await editor.call("subagent/run", parentId=root, prompt="TASK")
    mute = await editor.call("subagent/run", parentId=root, prompt="MUTE", provider="fork")

    assert model.seen("TASK")[0].texts == ["TASK"]
    assert (result["stopReason"], result["output"], mute["output"]) == (
        "completed",
        "the answer",
        "",
    )
    assert (await editor.get(root))["usage"]["inputTokens"] > result["usage"]["inputTokens"] > 0
    again = editor.send(result["sessionId"], "one more thing")
    assert (await refusal(again)).code == "UNSUPPORTED_CAPABILITY"


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_fork_starts_with_its_parents_bytes(machine, model, editor, api):
    machine.configure(api)
    model.script("EARLIER", Calls(call("glob", pattern="*"), reasoning="Hm."), "noted")
    model.script("NOW", call("subagent_fork", description="twin", prompt="TWIN", agent="reviewer"))
    model.script("TWIN", call("write", file_path="a.txt", content="a"))
    root = (await editor.ask("EARLIER"))["id"]
    machine.write("AGENTS.md", "New rules.")

    await editor.ask("NOW", root)

    first, second = model.seen("TWIN")
    assert first.raw.startswith(model.seen("EARLIER")[-1].raw[:-2])
    assert first.messages[:-1] == model.seen("NOW")[0].messages[:-1]
    assert "You review code" in first.texts[-1]
    assert "write" in first.tools and "not available" in second.results[-1]
    (twin,) = await editor.children(root)
    assert "EARLIER" not in str(await editor.events(twin["id"]))


async def test_a_fork_is_a_snapshot_and_without_a_completed_turn_a_spawn(model, editor):
    root = await editor.create()
    await editor.call("subagent/run", parentId=root, prompt="early", provider="fork")
    assert model.requests[-1].texts == ["early"]

    await editor.ask("before", root)
    fork = await editor.call(
        "subagent/startContinuable", parentId=root, prompt="go", provider="fork"
    )
    await editor.wait(root)
    await editor.ask("after", root)
    await editor.ask("again", fork["childId"])

    assert [text.split()[0] for text in model.requests[-1].texts] == ["before", "go", "again"]


async def test_a_child_takes_the_preset_but_not_the_parents_persona_or_filter(
    machine, model, editor
):
    machine.configure(limits={"max_depth": 2})
    model.script("MIDDLE", call("subagent", description="leaf", prompt="LEAF"))
    model.script("LEAF", "leaf")
    root = (await editor.ask("hello"))["id"]
    machine.write("AGENTS.md", "Rules as of now.")

    misspelt = editor.request("subagent/run", prompt="MIDDLE", toolFilter={"deny": ["Bash"]})
    assert "no tool with `Bash`" in str(await refusal(misspelt))

    only = {"allow": ["read", "subagent", "bash"], "deny": ["bash"]}
    await editor.call(
        "subagent/run", parentId=root, prompt="MIDDLE", persona="Pirate.", toolFilter=only
    )

    middle, leaf = model.seen("MIDDLE")[0], model.seen("LEAF")[0]
    assert middle.tools == ["read", "subagent"] and middle.texts == ["MIDDLE\n\nPirate."]
    assert leaf.tools == ["read", "write", "edit", "glob", "grep", "bash"] and leaf.texts == [
        "LEAF"
    ]
    assert middle.system == leaf.system and leaf.system.endswith("Rules as of now.")


async def test_model_and_effort_come_from_the_parents_last_request(machine, model, editor):
    def route():
        body = model.requests[-1].body
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        return body["model"], body.get("reasoning_effort"), limit

    machine.configure(max_tokens=777)
    root = await editor.create(model="local/first", effort="high")
    await editor.call("subagent/run", parentId=root, prompt="hi")
    assert route() == ("first", "high", 777)

    await editor.ask("hello", root)
    await editor.call("session/configure", sessionId=root, model="local/unused")
    machine.configure()
    await editor.call("subagent/run", parentId=root, prompt="hi")
    assert route() == ("first", "high", 777)
    await editor.call("subagent/run", parentId=root, prompt="hi", model="local/second")
    assert route() == ("second", None, 777)


async def test_permissions_are_captured_and_can_only_narrow(machine, model, editor):
    model.script("WRITE", call("write", file_path="a.txt", content="a"))
    root = await editor.create()

    result = await editor.call("subagent/run", parentId=root, prompt="WRITE", sandbox="read-only")

    assert not (machine.root / "a.txt").exists()
    assert await editor.events(result["sessionId"], "permissions") == [
        {"kind": "permissions", "sandbox": "read-only", "approval": "never", "source": "delegation"}
    ]
    model.script("OWN", call("write", file_path="own.txt", content="the root may"))
    await editor.ask("OWN", root)
    await editor.call(
        "subagent/run", parentId=root, prompt="WRITE", sandbox="read-only", provider="fork"
    )
    assert [file.name for file in machine.root.glob("*.txt")] == ["own.txt"]
    wider = editor.call("subagent/run", parentId=root, prompt="WRITE", sandbox="full-access")
    assert (await refusal(wider)).code == "UNAUTHORIZED"


async def test_every_refusal_has_its_code_and_leaves_nothing(machine, model, editor):
    machine.configure(limits={"max_active_subagents": 1, "max_total_agents": 2})
    root = await editor.create()
    child = (await editor.call("subagent/run", parentId=root, prompt="hi"))["sessionId"]
    refused = {
        "NOT_FOUND": [{"parentId": "nobody"}, {"provider": "nothing"}, {"agent": "nobody"}],
        "DEPTH_EXCEEDED": [
            {"parentId": child},
            {"maxDepth": 0},
            {"parentId": child, "provider": "fork"},
        ],
        "UNSUPPORTED_CAPABILITY": [{"maxDepth": "provider-managed"}],
        "INVALID_SCOPE": [{"writeScopes": ["../elsewhere"]}],
        "INVALID_CONFIG": [{"model": "nowhere/m"}],
        "BUDGET_EXHAUSTED": [{"budget": {"tokens": 0}}],
    }
    for code, variants in refused.items():
        for variant in variants:
            for method in ("run", "startJob", "startContinuable"):
                for parent in ({"parentId": root}, {}):
                    request = editor.call(f"subagent/{method}", prompt="hi", **parent | variant)
                    assert (await refusal(request)).code == code, variant

    assert len((await editor.call("session/list", recursive=True))["sessions"]) == 2
    model.script("HOLD", Gate())
    await editor.call("subagent/startContinuable", parentId=root, prompt="HOLD")
    await editor.call("subagent/startJob", parentId=root, prompt="HOLD")
    third = editor.call("subagent/startJob", parentId=root, prompt="HOLD")
    assert (await refusal(third)).code == "LIMIT_EXCEEDED"


async def test_a_child_at_the_depth_limit_is_told_so_by_every_route(model, editor):
    routes = [call(tool, description="x", prompt="x") for tool in ("subagent", "subagent_fork")]
    model.script("DEEP", Calls(*routes))

    await editor.call("subagent/run", prompt="DEEP")

    assert "subagent" not in model.requests[-1].tools
    assert [text.split(":")[0] for text in model.requests[-1].results] == ["DEPTH_EXCEEDED"] * 2


async def test_a_child_keeps_its_depth_when_another_server_resumes_it(machine, model, editor):
    model.script("DEEP", call("subagent", description="x", prompt="x"))
    child = (await editor.call("subagent/startContinuable", prompt="hi"))["childId"]
    await editor.wait(child)

    session = await (await machine.editor()).ask("DEEP", child)

    assert session["depth"] == 1 and model.requests[-1].results[0].startswith("DEPTH_EXCEEDED")


async def test_depth_zero_forbids_delegation_whatever_a_request_says(machine, editor):
    machine.configure(limits={"max_depth": 0})

    error = await refusal(editor.call("subagent/run", prompt="hi", maxDepth=1))

    assert error.code == "DEPTH_EXCEEDED"


async def test_a_job_that_is_cancelled_while_it_waits_keeps_its_answer(model, editor):
    model.script(
        "MIDDLE", call("subagent", description="x", prompt="LEAF", mode="job"), "my report"
    )
    model.script("LEAF", Gate())
    job = await editor.call("subagent/startJob", prompt="MIDDLE", maxDepth=2)
    await editor.until_status(job["jobId"], "waiting")

    await editor.call("job/cancel", **job)

    result = await editor.call("job/wait", **job)
    assert (result["stopReason"], result["output"]) == ("cancelled", "my report")


async def test_a_start_is_either_cancelled_or_answered(model, editor):
    model.script("HOLD", Gate())
    root = await editor.create()

    with editor.all_at_once():
        start = editor.request("subagent/startJob", parentId=root, prompt="HOLD")
        editor.cancel(start)

    (answer,) = await asyncio.gather(start, return_exceptions=True)
    started = [] if isinstance(answer, Exception) else [answer["jobId"]]
    assert [child["id"] for child in await editor.children(root)] == started


async def test_cancelling_the_request_disposes_of_the_child(model, editor):
    gate = Gate()
    model.script("HOLD", gate)
    root = await editor.create()
    run = editor.request("subagent/run", parentId=root, prompt="HOLD")
    await gate.reached()
    assert (await editor.get(root))["status"] == "waiting"

    editor.cancel(run)

    assert (await refusal(run)).number == -32800
    (child,) = await editor.children(root)
    assert (child["status"], child["stopReason"]) == ("settled", "cancelled")


async def test_jobs_can_be_listed_awaited_and_cancelled(model, editor):
    gate = Gate("the result")
    model.script("HOLD", gate)
    root = await editor.create()
    start = {"parentId": root, "prompt": "HOLD"}
    kept, dropped = [(await editor.call("subagent/startJob", **start))["jobId"] for _ in "ab"]
    await gate.reached(2)

    jobs = (await editor.call("job/list"))["jobs"]
    assert [(job["id"], job["status"]) for job in jobs] == [(kept, "running"), (dropped, "running")]
    impatient = editor.request("job/wait", jobId=kept)
    editor.cancel(impatient)
    await refusal(impatient)
    await editor.call("job/cancel", jobId=dropped)
    gate.open()

    assert (await editor.call("job/wait", jobId=kept))["output"] == "the result"
    assert (await editor.call("job/wait", jobId=dropped))["stopReason"] == "cancelled"
    assert (await refusal(editor.call("job/wait", jobId=root))).code == "NOT_FOUND"


async def test_a_filter_may_name_every_tool_that_a_model_is_shown(machine, model, editor):
    machine.configure(ralph_tool=True)
    await editor.ask("hello", team=True)
    shown = model.requests[-1].tools

    result = await editor.call("subagent/run", prompt="hello", toolFilter={"deny": shown})

    assert {"ralph", "task_create"} <= set(shown)
    assert (result["stopReason"], model.requests[-1].tools) == ("completed", [])
