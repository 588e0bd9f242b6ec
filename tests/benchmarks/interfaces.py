"""Times every request and command on a small workspace and on a large one.

Run it with `python -m tests.benchmarks.interfaces`.
"""

import asyncio
import os
import statistics
import time
from collections import defaultdict

from cadre.runtime.runtime import Runtime
from tests.benchmarks.bench import (
    instant_machine,
    percentile,
    since,
    store_session,
    store_turns,
)

SIZES = {"small": (10, 10), "large": (10_000, 100_000)}
"""Sessions of 100 events each, and files."""
ROUNDS = 40
META = {"name": "one", "description": "Starts one agent."}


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
    runtime.store.close()
    os.sync()  # Or the first flushes would wait for all of that.
    return root.id


async def requests(machine, editor, stored, times):
    async def call(method, **params):
        start = time.perf_counter()
        result = await editor.call(method, **params)
        times[method].append(since(start))
        return result

    old = {"sessionId": stored}
    for method in ("get", "wait", "events", "pending", "watch", "unwatch", "transcript"):
        await call(f"session/{method}", **old)
    for method in ("session", "job", "workflow", "approval", "claim", "finding"):
        await call(f"{method}/list")
    for method in ("workspace/describe", "changes/agents"):
        await call(method)

    root = (await call("session/create"))["id"]
    new, task = {"sessionId": root}, {"parentId": root, "prompt": "hello"}
    await call("session/configure", **new, title="Renamed")
    await call("session/send", **new, text="hello")
    await call("subagent/run", **task)
    job = await call("subagent/startJob", **task)
    await call("job/wait", **job)
    await call("job/cancel", **job)
    await call("subagent/startContinuable", **task)

    run = await call("workflow/start", parentId=root, meta=META, script="await agent('hi')")
    await editor.call("workflow/wait", **run)
    for method in ("wait", "get", "cancel"):
        await call(f"workflow/{method}", **run)

    team = {"teamId": root}
    await call("team/spawn", **team, name="mate", prompt="hello")
    await call("team/send", **team, to="mate", text="hello")
    made = await call("task/create", **team, subject="Work")
    await call("task/update", **team, taskId=made["id"], expectedRevision=1, action="delete")
    await call("team/get", **team)
    await editor.wait(root)

    for method in ("list", "diff", "planRevert", "revert"):
        await call(f"changes/{method}", **new)
    for method in ("interrupt", "stop", "resume", "delete"):
        await call(f"session/{method}", **new)
    editor.received.clear()


async def commands(machine, stored, times):
    script = machine.home / "one.py"
    script.write_text("await agent('hello')\n")
    lines = [
        ["--help"],
        ["list"],
        *([command, stored] for command in ("log", "diff", "revert", "stop", "resume")),
        ["send", stored, "hello"],
        ["run", "hello"],
        ["workflow", str(script)],
        ["gc"],
        ["doctor"],
    ]
    for line in lines:
        start = time.perf_counter()
        ended = await asyncio.to_thread(machine.cadre, *line)
        times[f"cadre {line[0]}"].append(since(start))
        assert ended.returncode == 0, ended


async def start_up(machine, times):
    start = time.perf_counter()
    editor = await machine.editor()
    await editor.ask("hello")
    times["start to first answer"].append(since(start))
    await editor.close()


async def measure(sessions, files):
    times = defaultdict(list)
    async with instant_machine() as machine:
        stored = await build(machine, sessions, files)
        for _ in range(5):
            await start_up(machine, times)
        editor = await machine.editor()
        for _ in range(ROUNDS):
            await requests(machine, editor, stored, times)
        await editor.close()
        for _ in range(5):
            await commands(machine, stored, times)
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
