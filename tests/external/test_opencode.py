"""The real OpenCode, over ACP, with the scripted model."""

import pytest

from tests.external.agents import (
    changed,
    needs_opencode,
    opencode,
    processes,
    run,
    start,
    steps,
    until_no_process,
)
from tests.support.model import Calls, Fail, Gate, Say, call

pytestmark = needs_opencode


async def test_it_works_within_the_policy_and_its_changes_and_cost_are_recorded(
    machine, model, editor
):
    table = opencode(machine, permission={"edit": "ask", "bash": "ask"})
    machine.configure(providers={"x": table}, allow_commands=["touch"])
    machine.write("a.txt", "one\n")
    usage = (1000, 100)
    model.script(
        "WORK",
        Calls(call("read", filePath="a.txt"), text="Looking.", reasoning="Hm.", usage=usage),
        Calls(call("edit", filePath="a.txt", oldString="one", newString="two"), usage=usage),
        Calls(call("write", filePath="new.txt", content="new\n"), usage=usage),
        Calls(call("bash", command="touch made.txt"), usage=usage),
        Say("Done.", usage=usage),
    )

    result = await run(editor, "WORK", model="scripted/other")

    id = result["sessionId"]
    assert (result["stopReason"], result["output"]) == ("completed", "Done."), result
    assert {request.body["model"] for request in model.requests} == {"other"}
    assert (machine.read("a.txt"), machine.read("new.txt")) == ("two\n", "new\n")
    assert await changed(editor, id) == ["a.txt", "made.txt", "new.txt"]
    assert [name for name, _ in await steps(editor, id)] == ["read", "edit", "edit", "execute"]
    assert (await editor.events(id, "reply"))[0]["reasoning"] == "Hm."
    assert result["usage"]["usd"] == pytest.approx(5 * 0.0012)
    assert result["usage"]["inputTokens"] == 1000  # It reports its last request alone.

    model.script("DELETE", call("bash", command="rm a.txt"))
    refused = await run(editor, "DELETE")
    assert refused["stopReason"] == "error" and "`allow_commands`" in refused["error"]
    assert machine.read("a.txt") == "two\n" and processes(machine) == []


@pytest.mark.sandbox
async def test_read_only_holds_although_it_never_asks(machine, model, editor):
    machine.configure(providers={"x": opencode(machine)})
    model.script("TRY", call("bash", command="touch a"), Fail(401, "The key has expired."))

    result = await run(editor, "TRY", sandbox="read-only")

    assert "Read-only file system" in model.seen("TRY")[1].results[0]
    assert result["stopReason"] == "error" and "The key has expired." in result["error"]


async def test_after_a_kill_it_is_gone_and_resume_reopens_its_conversation(machine, model, editor):
    machine.configure(providers={"x": opencode(machine)})
    waiting = Gate()
    model.script("WORK", call("bash", command="echo once >> count"), lambda _: waiting.hold())
    model.script("You were interrupted", "Finished.")
    job = await start(editor, "WORK")
    await waiting.reached()
    await editor.until(lambda: editor.events(job, "result"))
    await editor.kill()
    await until_no_process(machine)

    second = await machine.editor()
    await second.call("session/resume", sessionId=job)

    assert (await second.wait(job))["output"] == "Finished."
    assert len(model.requests[-1].results) == 1 and machine.read("count") == "once\n"
