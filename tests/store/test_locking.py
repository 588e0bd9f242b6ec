"""Another program holds the write lock, so that changes pile up behind it."""

import asyncio
import sqlite3
from contextlib import closing, contextmanager

from tests.support.editor import refusal
from tests.support.model import Gate, Say, Tokens, call


@contextmanager
def locked(machine):
    with closing(sqlite3.connect(machine.root / ".cadre/state.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


async def until_replied(editor, id):
    """A reply that waits for the lock is announced to nobody."""
    while (await editor.get(id)).get("activity") == "thinking":
        pass


async def test_two_servers_start_at_once_and_wait_their_turn(machine):
    editors = await asyncio.gather(machine.editor(), machine.editor())
    roots = await asyncio.gather(*(editor.create() for editor in editors))

    with locked(machine):
        sends = [
            editor.request("session/send", sessionId=root, text=f"{n}", delivery="queue")
            for n in range(5)
            for editor, root in zip(editors, roots, strict=True)
        ]
        for editor in editors:
            assert len((await editor.call("session/list"))["sessions"]) == 2
        assert not any(send.done() for send in sends)

    await asyncio.gather(*sends)
    for editor, root in zip(editors, roots, strict=True):
        await editor.wait(root)
        assert [event["text"] for event in await editor.events(root, "message")] == list("01234")


async def test_a_reply_stays_in_flight_until_its_bill_is_written(machine, model, editor):
    gate = Gate(Say("done", usage=Tokens(20_000, 10)))
    model.script("CHILD", gate)
    root = await editor.create(budget={"tokens": 30_000})
    for _ in range(5):
        await editor.call("subagent/startJob", parentId=root, prompt="CHILD " + "word " * 16_000)
    await gate.reached(2)

    with locked(machine):
        gate.open()
        for child in await editor.children(root):
            await until_replied(editor, child["id"])

    await editor.wait(root)
    assert len(model.requests) == 2


async def test_a_message_that_waited_behind_a_stop_wakes_nobody(machine, model, editor):
    machine.configure(limits={"max_depth": 2})
    tell = Gate(call("send_message", to="parent", text="news"))
    model.script("MIDDLE", call("subagent", description="x", prompt="LEAF", mode="job"))
    model.script("LEAF", tell)
    root = await editor.create()
    middle = await editor.call("subagent/startContinuable", parentId=root, prompt="MIDDLE")
    await tell.reached()
    await editor.until_status(middle["childId"], "waiting")
    (leaf,) = await editor.children(middle["childId"])
    asked = len(model.requests)

    with locked(machine):
        tell.open()
        await until_replied(editor, leaf["id"])
        stop = editor.request("session/stop", sessionId=root)
        await editor.get(root)
    await stop

    assert (await editor.get(root))["status"] == "settled"
    assert len(model.requests) == asked


async def test_changes_that_waited_behind_a_delete_find_nothing(machine, editor):
    root = await editor.create()

    with locked(machine):
        delete = editor.request("session/delete", sessionId=root)
        await editor.get(root)
        late = [
            editor.request("session/resume", sessionId=root, budget={"tokens": 1}),
            editor.request("session/send", sessionId=root, text="hi"),
            editor.request("session/configure", sessionId=root, title="new"),
            editor.request("subagent/run", parentId=root, prompt="hi"),
        ]
        await editor.get(root)
    await delete

    assert {(await refusal(request)).code for request in late} == {"NOT_FOUND"}


async def test_an_interrupt_does_not_overtake_the_messages_before_it(machine, model, editor):
    model.script("HOLD", Gate())
    root = await editor.create()

    with locked(machine):
        requests = [editor.request("session/send", sessionId=root, text="HOLD") for _ in "ab"]
        await editor.get(root)
        requests.append(editor.request("session/interrupt", sessionId=root))
        await editor.get(root)
    await asyncio.gather(*requests)

    assert (await editor.get(root))["status"] == "settled"
