"""The server is killed for real, and another takes up its work."""

import asyncio
import signal

import psutil
import pytest

from tests.support.editor import refusal
from tests.support.model import Calls, Gate, call


async def end(editor, how):
    if how == "shutdown":
        await editor.client.shutdown_session()
    elif how == "end of input":
        editor.process.stdin.close()
    else:
        editor.process.send_signal(how)
    return await editor.process.wait()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, "shutdown", "end of input"])
async def test_a_parent_is_reattached_and_only_requests_in_flight_repeat(machine, model, how):
    gate = Gate("slow is done")
    tasks = [call("subagent", description=name, prompt=name) for name in ("QUICK", "SLOW")]
    job = call("subagent", description="job", prompt="SLOW", mode="job")
    model.script("LEAD", Calls(*tasks, job, call("write", file_path="late.txt", content="x")))
    model.script("QUICK", "quick is done")
    model.script("SLOW", call("glob", pattern="*"), gate)
    editor = await machine.editor()
    root = await editor.create()
    await editor.send(root, "LEAD")
    await gate.reached(2)
    await editor.until_status((await editor.children(root))[0]["id"], "settled")
    assert await end(editor, how) == (-how if how == signal.SIGKILL else 0)

    editor = await machine.editor()
    asked = len(model.requests)
    children = await editor.children(root)
    assert (await editor.wait(root))["status"] == "interrupted"
    assert [child["status"] for child in children] == ["settled", "interrupted", "interrupted"]
    assert len(model.requests) == asked

    gate.open()
    await editor.call("session/resume", sessionId=root)

    assert (await editor.wait(root))["stopReason"] == "completed"
    quick, slow, _, late = model.seen("LEAD")[-1].results
    assert (quick, slow) == ("quick is done", "slow is done") and "not started" in late
    assert [child["id"] for child in await editor.children(root)] == [c["id"] for c in children]
    assert [(r.marker, r.step) for r in model.requests[asked:] if r.marker != "LEAD"] == [
        ("SLOW", 1)
    ] * 2
    assert len(await editor.events(root, "notice")) == 1


@pytest.mark.sandbox
async def test_a_command_cut_off_by_a_crash_is_not_repeated(machine, model):
    command = "echo ran >> log.txt; exec sleep 600"
    step = Calls(
        call("glob", pattern="*"), call("bash", command=command), call("glob", pattern="*")
    )
    model.script("GO", step)
    editor = await machine.editor()
    root = await editor.create()
    await editor.send(root, "GO")
    server = psutil.Process(editor.process.pid)
    while not any(process.name() == "sleep" for process in server.children(recursive=True)):
        await asyncio.sleep(0.02)
    await editor.kill()

    editor = await machine.editor()
    await editor.ask("New input resumes it first.", root)

    done, cut_off, unstarted = model.requests[-1].results
    assert "interrupted" not in done and "outcome unknown" in cut_off and "not started" in unstarted
    assert machine.read("log.txt") == "ran\n"


async def test_a_message_survives_a_kill_just_after_its_receipt(machine, model):
    editor = await machine.editor()
    root = await editor.create()
    for number in range(5):
        if number:  # A client that is unsure sends again.
            await editor.send(root, f"message {number - 1}", messageId=f"{number - 1}")
        await editor.send(root, f"message {number}", messageId=f"{number}", delivery="queue")
        await editor.kill()
        editor = await machine.editor()

    await editor.call("session/resume", sessionId=root)

    assert (await editor.wait(root))["stopReason"] == "completed"
    assert model.requests[-1].texts == [f"message {number}" for number in range(5)]


async def test_interrupted_work_can_be_stopped_and_a_missing_model_loses_nothing(machine, model):
    gate = Gate()
    model.script("LEAD", call("subagent", description="slow", prompt="SLOW"))
    model.script("SLOW", gate)
    editor = await machine.editor()
    root = await editor.create()
    await editor.send(root, "LEAD")
    await gate.reached()
    await editor.kill()

    machine.configure(model=None)
    editor = await machine.editor()
    assert (await refusal(editor.call("session/resume", sessionId=root))).code == "INVALID_CONFIG"
    assert (await editor.get(root))["status"] == "interrupted"

    await editor.call("session/stop", sessionId=root)
    family = [await editor.get(root), *await editor.children(root)]
    assert [(s["status"], s["stopReason"]) for s in family] == [("settled", "cancelled")] * 2
    machine.configure()
    assert (await editor.ask("Something else.", root))["stopReason"] == "completed"
    assert gate.arrivals == 1


async def test_resuming_a_child_leaves_its_interrupted_parent_asleep(machine, model):
    gate = Gate()
    model.script("LEAD", call("subagent", description="slow", prompt="SLOW", mode="job"))
    model.script("SLOW", gate)
    editor = await machine.editor()
    root = await editor.create()
    await editor.send(root, "LEAD")
    await gate.reached()
    await editor.until_status(root, "waiting")
    await editor.kill()

    editor = await machine.editor()
    (job,) = await editor.children(root)
    gate.open()
    await editor.call("session/resume", sessionId=job["id"])
    assert (await editor.wait(root))["status"] == "interrupted"
    assert len(model.seen("LEAD")) == 2

    await editor.call("session/resume", sessionId=root)
    await editor.wait(root)
    assert "has settled: completed" in model.seen("LEAD")[2].texts[-1]


async def test_resuming_brings_back_nothing_that_the_user_cancelled_or_deleted(machine, model):
    machine.configure(limits={"max_depth": 2})
    unwanted, leaf = Gate(), Gate()
    talker = call("subagent", description="cancelled", prompt="MIDDLE", mode="continuable")
    model.script("ROOT", Calls(talker, call("subagent", description="deleted", prompt="UNWANTED")))
    model.script(
        "MIDDLE", call("subagent", description="leaf", prompt="LEAF", mode="job"), unwanted
    )
    model.script("UNWANTED", unwanted)
    model.script("LEAF", leaf)
    editor = await machine.editor()
    root = await editor.create()
    await editor.send(root, "ROOT")
    await unwanted.reached(2)
    cancelled, deleted = await editor.children(root)
    await editor.call("session/interrupt", sessionId=cancelled["id"])
    await editor.kill()

    editor = await machine.editor()
    await editor.call("session/delete", sessionId=deleted["id"])
    leaf.open()
    await editor.call("session/resume", sessionId=root)

    assert (await editor.wait(root))["stopReason"] == "completed"
    assert "The user deleted" in model.seen("ROOT")[-1].results[1]
    assert unwanted.arrivals == 2


async def test_a_question_about_one_session_holds_up_no_other(machine, model):
    machine.git("init", "-q", "-b", "main")
    gate = Gate()
    model.script("HOLD", gate)
    editor = await machine.editor()
    root = await editor.create()
    await editor.send(root, "HOLD")
    await gate.reached()
    await editor.kill()
    machine.git("checkout", "-qb", "other")

    editor = await machine.editor()
    asking = editor.request("session/send", sessionId=root, text="go on")
    ((_, choice),) = await editor.until(lambda: editor.questions)

    assert (await editor.ask("unrelated"))["stopReason"] == "completed"
    choice.set_result("Cancel")
    assert (await refusal(asking)).code == "BRANCH_CHANGED"


async def test_on_another_branch_a_message_asks_before_it_revives_work_that_a_budget_stopped(
    machine, model, editor
):
    machine.git("init", "-q", "-b", "main")
    machine.configure(limits={"budget_tokens": 1000})
    model.script("JOB", call("glob", pattern="*"), call("write", file_path="a.txt", content="a"))
    root = await editor.create()
    await editor.call("subagent/run", parentId=root, prompt="JOB " * 1000)
    machine.git("checkout", "-qb", "other")

    sending = editor.request("session/send", sessionId=root, text="hello")
    await editor.until(lambda: editor.questions or sending.done())
    ((_, choice),) = editor.questions
    choice.set_result("Cancel")

    assert (await refusal(sending)).code == "BRANCH_CHANGED"
    assert len(model.requests) == 1
