"""Servers that are missing, hang or crash, and servers that would outlive us."""

import sys

import anyio
import psutil

from tests.mcp.asking import mcp_tools, servers, warnings
from tests.support.model import Calls, call


async def until(condition):
    """For what happens in another process, which tells us nothing."""
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


def python(code, **keys):
    return {"command": sys.executable, "args": ["-c", code]} | keys


async def test_servers_that_cannot_start_are_reported_once_and_stop_nothing(machine, model, plain):
    machine.environment["SHOP_TOKEN"] = "a-very-secret-token"
    machine.environment["PASTED_TOKEN"] = "pasted-with-its-line-end\n"
    leaky = "import os, sys; sys.exit('Bad token ' + os.environ['TOKEN'])"
    machine.configure(
        mcp={
            "good": plain.declared(tools=["echo"]),
            "missing": {"command": "no-such-mcp-server"},
            "unset": plain.declared(env={"TOKEN": "${NOT_SET}"}),
            "dies": python(leaky, env={"TOKEN": "${SHOP_TOKEN}"}),
            "hangs": python("import time; time.sleep(100)", start_timeout=0.1),
            "pasted": {"url": model.url, "headers": {"Authorization": "Bearer ${PASTED_TOKEN}"}},
            "empty": {"args": []},
        }
    )
    editor = await machine.editor()
    for _ in range(2):
        assert (await editor.ask("Hello"))["stopReason"] == "completed"
        assert mcp_tools(model.requests[-1]) == ["mcp__good__echo"]

    problems = {name: server.get("problem") for name, server in (await servers(editor)).items()}
    assert problems.pop("good") is None
    assert "no program `no-such-mcp-server`" in problems["missing"]
    assert "NOT_SET" in problems["unset"]
    assert "code 1. It said: Bad token [key hidden]" in problems["dies"]
    assert "Bearer [key hidden]" in problems["pasted"]
    assert "not answered" in problems["hangs"]
    assert "`command` or a `url`" in problems["empty"]
    assert sorted(text.split("`")[1] for text in warnings(editor)) == sorted(problems)


async def test_a_crash_fails_its_call_and_the_next_call_starts_the_server_again(
    machine, model, editor, plain
):
    machine.configure(mcp={"plain": plain.declared()})
    model.script("GO", Calls(call("mcp__plain__crash"), call("mcp__plain__echo", text="hi")), "ok")
    await editor.ask("GO")

    crashed, echoed = model.requests[-1].results
    assert "Out of cheese" in crashed and "may have had its effect" in crashed
    assert (echoed, len(plain.pids), plain.events.count("call crash")) == ("hi", 2, 1)


async def test_a_hanging_call_ends_by_interrupt_or_timeout_and_the_server_is_told(
    machine, model, editor, plain
):
    machine.configure(mcp={"plain": plain.declared()})
    model.script("HANG", call("mcp__plain__hang"), "gave up")
    root = await editor.create()
    await editor.send(root, "HANG")
    await until(lambda: "call hang" in plain.events)
    await editor.call("session/interrupt", sessionId=root)
    assert (await editor.wait(root))["stopReason"] == "cancelled"
    await until(lambda: "cancelled" in plain.events)

    machine.configure(mcp={"plain": plain.declared(call_timeout=0.1)})
    await editor.ask("HANG")
    assert "No answer came in 0.1 s" in model.requests[-1].results[0]
    await until(lambda: not psutil.pid_exists(plain.pids[0]))


async def test_no_server_outlives_a_shutdown_or_a_kill(machine, plain):
    machine.configure(mcp={"plain": plain.declared()})
    for end in (lambda editor: editor.client.shutdown_session(), lambda editor: editor.kill()):
        editor = await machine.editor()
        assert (await servers(editor, start=True))["plain"]["state"] == "running"
        assert psutil.pid_exists(plain.pids[-1])

        await end(editor)
        await until(lambda: not psutil.pid_exists(plain.pids[-1]))
