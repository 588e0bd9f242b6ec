import signal

from tests.support.editor import refusal
from tests.support.model import Gate, call


def last_status(editor, id):
    changes = [s for change in editor.seen("cadre/didChange") for s in change["sessions"]]
    return next((session["status"] for session in changes[::-1] if session["id"] == id), None)


async def test_a_root_has_one_owner_whom_others_see_message_and_outlive(machine, model):
    gate = Gate("child is done")
    model.script("LEAD", call("subagent", description="child", prompt="CHILD"))
    model.script("CHILD", gate)
    owner, other = await machine.editor(), await machine.editor()
    root = await owner.create()
    await owner.send(root, "LEAD")
    await gate.reached()

    await other.until(lambda: last_status(other, root) == "running")
    for method in ("session/resume", "session/delete"):
        assert (await refusal(other.call(method, sessionId=root))).code == "OWNED_ELSEWHERE"
    delegation = other.call("subagent/run", parentId=root, prompt="hi")
    assert (await refusal(delegation)).code == "OWNED_ELSEWHERE"
    await other.send(root, "from next door")
    waiting = other.request("session/wait", sessionId=root)

    await owner.kill()
    assert (await waiting)["status"] == "interrupted"
    await other.until(lambda: last_status(other, root) == "interrupted")
    assert gate.arrivals == 1

    gate.open()
    await other.call("session/resume", sessionId=root)
    await other.wait(root)
    assert model.requests[-1].results == ["child is done"]
    assert model.requests[-1].texts == ["LEAD", "from next door"]


async def test_the_owner_carries_out_what_another_server_asks(machine, model):
    gate = Gate()
    model.script("HOLD", gate)
    owner, other = await machine.editor(), await machine.editor()
    root = await owner.create()
    idle = (await owner.call("subagent/startContinuable", parentId=root, prompt="hi"))["childId"]
    await owner.wait(root)
    await owner.send(root, "HOLD")
    await gate.reached()

    await other.call("session/watch", sessionId=idle)
    await other.send(idle, "HOLD")
    await gate.reached(2)
    await other.until(lambda: "HOLD" in str(other.seen("cadre/output")))
    await other.kill()  # Had it been running the child, that would now be interrupted.
    assert (await owner.get(idle))["status"] == "running"

    other = await machine.editor()
    await other.call("session/interrupt", sessionId=root)
    await other.until_status(root, "waiting")
    await other.call("session/stop", sessionId=root)
    assert (await owner.get(idle))["stopReason"] == "cancelled"

    gate.open()
    assert (await other.ask("A settled root is anyone's.", root))["stopReason"] == "completed"


async def test_a_stop_from_another_server_catches_what_agents_did_before_it_was_heard(
    machine, model
):
    machine.configure(limits={"max_depth": 2})
    busy, tell = Gate(), Gate(call("send_message", to="parent", text="news"))
    model.script(
        "MIDDLE", call("subagent", description="x", prompt="LEAF", mode="job"), *[busy] * 3
    )
    model.script("LEAF", tell, busy)
    owner, other = await machine.editor(), await machine.editor()
    root = await owner.create()
    await owner.call("subagent/startContinuable", parentId=root, prompt="MIDDLE")
    await tell.reached()
    await busy.reached()

    stop = other.request("session/stop", sessionId=root)
    await other.get(root)
    tell.open()
    await stop

    assert {child["stopReason"] for child in await owner.children(root, recursive=True)} == {
        "cancelled"
    }


async def test_a_message_right_after_an_interrupt_or_stop_from_another_server_is_answered(
    machine, model
):
    gate = Gate()
    model.script("HOLD", gate)
    model.script("INSTEAD", "changed course")
    owner, other = await machine.editor(), await machine.editor()
    root = await owner.create()

    for count, method in enumerate(("session/interrupt", "session/stop"), 1):
        await owner.send(root, "HOLD")
        await gate.reached(count)
        other.notify(method, sessionId=root)
        assert (await other.ask("INSTEAD", root))["output"] == "changed course"


async def test_a_stop_holds_even_if_the_owner_dies_before_it_hears(machine, model):
    gate = Gate()
    model.script("HOLD", gate)
    owner, other = await machine.editor(), await machine.editor()
    root = await owner.create()
    await owner.send(root, "HOLD")
    await gate.reached()
    owner.process.send_signal(signal.SIGSTOP)

    stop = other.request("session/stop", sessionId=root)
    assert (await other.get(root))["status"] == "running"
    await owner.kill()
    await stop

    assert (await other.get(root)).get("stopReason") == "cancelled"
