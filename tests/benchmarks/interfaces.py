"""Times every request and command on a small workspace and on a large one.

Run it with `python -m tests.benchmarks.interfaces`.
"""

import asyncio
import json
import os
import statistics
import time
from collections import defaultdict

from cadre.agent.overflow import SCHEME
from cadre.agent.sessions import new_id
from cadre.cli.main import main as cli
from cadre.runtime.runtime import Runtime
from cadre.store.blobs import put_blob
from tests.benchmarks.bench import (
    calling,
    instant_machine,
    percentile,
    since,
    store_session,
    store_turns,
)

SIZES = {"small": (10, 10), "large": (10_000, 100_000)}
"""Sessions of 100 events each, and files."""
ROUNDS, STARTS, FEW_ROUNDS = 40, 15, 5
META = {"name": "one", "description": "Starts one agent."}
SCRIPT = "await agent('hello')"
OBJECTIVE = calling("submit_result", result={"status": "complete", "summary": "Done."})
STREAMING = {"prompt": "STREAM"}


async def build(machine, sessions, files):
    for number in range(files):
        machine.write(f"src/{number // 1000}/{number // 25}/{number}.py", f"value = {number}\n")
    for command in (["init", "-q"], ["add", "-A"], ["-c", "gc.auto=0", "commit", "-qm", "Start"]):
        machine.git(*command)

    runtime = Runtime(machine.root)
    for _ in range(sessions // 10):
        async with runtime.store.transaction():
            root = store_session(runtime.services)
            for header in (root, *(store_session(runtime.services, root) for _ in range(9))):
                store_turns(runtime.services, header.id, 100, result_size=200)
    async with runtime.store.transaction():
        address = SCHEME + put_blob(runtime.store, b"A long result. " * 10_000, root.id)
    runtime.store.close()
    os.sync()  # Or the first flushes would wait for all of that.
    return root.id, address


def timed(editor, times):
    async def call(method, **params):
        start = time.perf_counter()
        result = await editor.call(method, **params)
        times[method].append(since(start))
        return result

    return call


def timed_command(machine, times):
    async def cadre(*line):
        start = time.perf_counter()
        ended = await asyncio.to_thread(machine.cadre, *line)
        times[f"cadre {line[0]}"].append(since(start))
        assert ended.returncode == 0, ended
        return ended.stdout

    return cadre


def writing():
    return calling("write", file_path=f"new/{new_id()}.py", content="value = 1\n" * 100)


async def reads(call, stored, address):
    for method in ("get", "wait", "events", "pending", "watch", "unwatch", "transcript"):
        await call(f"session/{method}", sessionId=stored)
    for method in ("session", "job", "workflow", "approval", "claim", "mcp"):
        await call(f"{method}/list")
    for method in ("workspace/describe", "workflow/listSaved"):
        await call(method)
    await call("model/list", endpoint="local")
    await call("content/get", address=address)


async def sessions_and_teams(call, editor):
    root = (await call("session/create"))["id"]
    new, task = {"sessionId": root}, {"parentId": root, "prompt": "hello"}
    await call("session/configure", **new, title="Renamed")
    await call("session/send", **new, text=calling("bash", command="true", escalate="To ask."))
    await editor.until(lambda: editor.questions)
    [approval] = (await editor.call("approval/list"))["approvals"]
    await call("approval/answer", approvalId=approval["id"], answer="deny")
    editor.questions.pop()[1].set_result(None)

    await call("subagent/run", **task)
    await call("job/wait", **await call("subagent/startJob", **task))
    await call("job/cancel", **await editor.call("subagent/startJob", **task | STREAMING))
    await call("subagent/startContinuable", **task)

    team = {"teamId": root}
    await call("team/spawn", **team, name="mate", prompt="hello")
    await call("team/send", **team, to="mate", text="hello")
    made = await call("task/create", **team, subject="Work")
    await call("task/update", **team, taskId=made["id"], expectedRevision=1, action="delete")
    await call("team/get", **team)
    await editor.wait(root)

    await editor.send(root, "STREAM")
    for method in ("interrupt", "resume", "stop", "delete"):
        await call(f"session/{method}", **new)


async def runs(call, editor):
    await call("workflow/check", script=SCRIPT)
    run = await call("workflow/start", meta=META, script="await agent('STREAM')")
    await call("workflow/cancel", **run)
    await call("workflow/resume", **run, script=SCRIPT)
    assert (await editor.call("workflow/wait", **run))["stopReason"] == "completed"
    for method in ("wait", "get", "delete"):
        await call(f"workflow/{method}", **run)
    await editor.call("workflow/wait", **await call("ralph/start", objective=OBJECTIVE))


async def changes(call, editor):
    async def out_of_scope():
        child = await editor.call("subagent/run", prompt=writing(), writeScopes=["docs"])
        [finding] = (await call("finding/list"))["findings"]
        return {"sessionId": child["sessionId"]}, finding

    child, finding = await out_of_scope()
    await call("changes/agents")
    for method in ("diff", "mergeView", "dismiss"):
        await call(f"finding/{method}", id=finding["id"])
    for method in ("texts", "mergeView"):
        await call(f"changes/{method}", **child, path=finding["path"])
    for method in ("list", "diff", "planRevert", "revert", "undoRevert"):
        await call(f"changes/{method}", **child)
    await call("finding/revert", id=(await out_of_scope())[1]["id"])


async def commands(cadre, stored, script):
    script.write_text(SCRIPT)
    id = json.loads(await cadre("run", writing(), "--json"))["id"]
    for line in (
        *([command] for command in ("--help", "list", "gc", "doctor")),
        *([command, stored] for command in ("log", "stop", "resume")),
        *([command, id] for command in ("diff", "revert", "delete")),
        ["send", stored, "hello"],
        ["workflow", str(script)],
        ["ralph", OBJECTIVE],
    ):
        await cadre(*line)


async def worktree(call, editor, cadre):
    """It comes last, as it slows `changes/agents` and `gc`: they look at each of its files."""
    child = await editor.call("subagent/startContinuable", prompt="hello", isolation="worktree")
    id = child["childId"]
    for _ in range(FEW_ROUNDS):
        for method in ("planApply", "discard", "apply"):
            await editor.ask(writing(), id)
            await call(f"changes/{method}", sessionId=id)
        await editor.ask(writing(), id)
        assert await cadre("apply", id)


async def start_up(machine, times):
    start = time.perf_counter()
    editor = await machine.editor()
    await editor.ask("hello")
    times["start to first answer"].append(since(start))
    await editor.close()


async def measure(sessions, files):
    times = defaultdict(list)
    async with instant_machine() as machine:
        stored, address = await build(machine, sessions, files)
        for _ in range(STARTS):
            await start_up(machine, times)

        editor = await machine.editor()
        call, cadre = timed(editor, times), timed_command(machine, times)
        for _ in range(ROUNDS):
            await reads(call, stored, address)
            for group in (sessions_and_teams, runs, changes):
                await group(call, editor)
            editor.received.clear()
        for _ in range(FEW_ROUNDS):
            await call("workspace/gc")
            await commands(cadre, stored, machine.home / "one.py")
        await worktree(call, editor, cadre)

        every = {*Runtime(machine.root).operations, *(f"cadre {name}" for name in cli.commands)}
        assert every - set(times) == {"cadre serve", "cadre demo"}, every - set(times)
    return times


async def main():
    results = {name: await measure(*size) for name, size in SIZES.items()}
    print(f"{'ms':28}", *(f"{name + ': median':>16}{'p95':>7}" for name in results))
    for operation in results["small"]:
        samples = [times[operation] for times in results.values()]
        cells = (f"{statistics.median(s):16.1f}{percentile(s, 95):7.1f}" for s in samples)
        print(f"{operation:28}", *cells)


if __name__ == "__main__":
    asyncio.run(main())
