"""The cost of a workflow's child and of a replay, with an instant model.

Run it with `python -m tests.benchmarks.workflows`.
"""

import asyncio
import time

import psutil

from tests.benchmarks.bench import instant_machine, report, since
from tests.workflows.runs import result, resume, start

FAN_OUT = 'len(await parallel([agent(f"task {n}") for n in range(args)]))'
ONE_BY_ONE = 'len([await agent(f"task {n}") for n in range(args)])'


def processor_time(editor):
    """In ms, with the script's process."""
    return sum(psutil.Process(editor.process.pid).cpu_times()[:4]) * 1000


async def measure(editor, name, script, children):
    began, used = time.perf_counter(), processor_time(editor)
    id = await start(editor, script, args=children)
    assert (await result(editor, id))["value"] == children
    report(f"A child of {children:,} {name}", since(began) / children)
    report("    of CPU", (processor_time(editor) - used) / children)
    editor.received.clear()
    return id


async def replay(editor, name, id):
    began, used = time.perf_counter(), processor_time(editor)
    assert (await resume(editor, id, retryFailed=True))["value"] == 1000
    report(f"Replaying 1,000 calls made {name}", since(began), goal=1000)
    report("    of CPU", processor_time(editor) - used)


async def main():
    async with instant_machine() as machine:
        editor = await machine.editor()
        await result(editor, await start(editor, FAN_OUT, args=1))

        began = time.perf_counter()
        await result(editor, await start(editor, "1"))
        report("A run that does nothing", since(began))

        await measure(editor, "in parallel", FAN_OUT, 100)
        await replay(editor, "in parallel", await measure(editor, "in parallel", FAN_OUT, 1000))
        await replay(editor, "one by one", await measure(editor, "one by one", ONE_BY_ONE, 1000))


if __name__ == "__main__":
    asyncio.run(main())
