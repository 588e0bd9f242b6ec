"""Forks, cold resumes, interrupts, many streams and many children, with an instant model.

Run it with `python -m tests.benchmarks.delegation`.
"""

import asyncio
import statistics
import time

import psutil

from cadre.runtime.runtime import Runtime
from tests.benchmarks.bench import elapsed, instant_machine, percentile, report, store_turns

EVENTS = 5000
SAMPLES = 20


async def next_arrival(machine, action):
    """Milliseconds from the action until the model has the whole request."""
    arrivals = machine.model.arrivals
    while not arrivals.empty():
        arrivals.get_nowait()
    start = time.perf_counter()
    await action
    return (await arrivals.get() - start) * 1000


async def run_child(editor, root, provider="spawn"):
    result = await editor.call("subagent/run", parentId=root, prompt="hello", provider=provider)
    assert result["stopReason"] == "completed", result


async def long_session(machine, editor):
    runtime = Runtime(machine.root)
    root = (await editor.ask("hello"))["id"]
    start = editor.call("subagent/startContinuable", parentId=root, prompt="hello")
    child = (await start)["childId"]
    await editor.wait(root)
    async with runtime.store.transaction():
        for id in (root, child):
            store_turns(runtime.services, id, EVENTS)

    for provider in ("spawn", "fork"):
        size = runtime.store.size()
        for _ in range(50):
            await run_child(editor, root, provider)
        report(
            f"Storage for a {provider} of {EVENTS:,} events",
            (runtime.store.size() - size) / 50 / 1000,
            "KB",
        )

    samples = []
    for _ in range(SAMPLES):
        samples.append(await next_arrival(machine, editor.send(child, "again")))
        await editor.wait(child)
    report(f"Cold resume of {EVENTS:,} events, median", statistics.median(samples), goal=100)
    report(f"Cold resume of {EVENTS:,} events, worst", max(samples))


async def interrupts(machine, editor):
    root, samples = await editor.create(), []
    for _ in range(SAMPLES):
        await next_arrival(machine, editor.send(root, "STREAM"))
        samples.append(await elapsed(editor.call("session/interrupt", sessionId=root)))
        assert (await editor.get(root))["stopReason"] == "cancelled"
    report("Interrupt, until the turn has ended, worst", max(samples), goal=50)


async def streaming(editor):
    root = await editor.create()
    for _ in range(64):
        job = await editor.call("subagent/startJob", parentId=root, prompt="STREAM")
        await editor.call("session/watch", sessionId=job["jobId"])
    samples = []
    for _ in range(300):
        samples.append(await elapsed(editor.get(root)))
        await asyncio.sleep(0.01)
    report("A request while 64 watched agents stream, p99", percentile(samples, 99), goal=50)
    report("Stopping those 64", await elapsed(editor.call("session/stop", sessionId=root)))


async def many_children(editor):
    root, server = await editor.create(), psutil.Process(editor.process.pid)

    async def worker():
        for _ in range(100):
            await run_child(editor, root)

    for thousand in range(1, 11):
        took = await elapsed(asyncio.gather(*(worker() for _ in range(10))))
        editor.received.clear()
        if thousand in (1, 10):
            report(f"A child, up to number {thousand * 1000:,}", took / 1000)
            report(
                f"Memory after {thousand * 1000:,} children", server.memory_info().rss / 1e6, "MB"
            )


async def main():
    async with instant_machine() as machine:
        editor = await machine.editor()
        await long_session(machine, editor)
        await interrupts(machine, editor)
        await streaming(editor)
    async with instant_machine() as machine:
        await many_children(await machine.editor())


if __name__ == "__main__":
    asyncio.run(main())
