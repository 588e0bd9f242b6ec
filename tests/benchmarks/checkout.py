"""How fast conflicts show in a large checkout, on Linux.

Run it with `python -m tests.benchmarks.checkout`.
"""

import argparse
import asyncio
import logging
import os
import statistics
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from cadre.checkout.scopes import overlapping
from tests.benchmarks.bench import percentile, report, since
from tests.checkout.desk import Desk, numbered, watches
from tests.support.machine import Machine
from tests.support.model import Calls, ScriptedModel, call

FILES_PER_FOLDER = 20
SAMPLES = 100
IDLE_SECONDS = 20

TASK_SCOPES = {
    "folders": lambda n: [f"src/package{n % 32}/module{n}", f"tests/test_module{n}.py"],
    "globs": lambda n: [f"src/package{n}/**/*.py", f"tests/**/test_{n}_*.py"],
    "names at any depth": lambda n: [f"**/name{n}"],
    "all overlapping": lambda n: ["src", f"src/module{n}.py"],
}


def source(number):
    folder = number // FILES_PER_FOLDER
    return f"src/package{folder // 50}/folder{folder}/file{number}.py"


def compare_tasks():
    for kind, scopes in TASK_SCOPES.items():
        groups = [scopes(number) for number in range(256)]
        start = time.perf_counter()
        overlapping(groups)
        report(f"256 tasks compared: {kind}", since(start), goal=20)


def build(desk, files, ignored):
    for number in range(files):
        desk.machine.write(source(number), numbered(f"v{number}_"))
    for number in range(ignored):
        desk.machine.write(f"src/vendor/library{number // FILES_PER_FOLDER}/{number}.js", "")
    desk.machine.git("config", "--global", "gc.auto", "0")
    desk.commit({".gitignore": "vendor/\n"})


@asynccontextmanager
async def timed(desk, name):
    """Reports how long the block took, and the longest that a request waited meanwhile."""
    waits, over = [], False

    async def ping():
        while not (over and waits):
            start = time.perf_counter()
            await desk.settle()
            waits.append(since(start))
            await asyncio.sleep(0.02)

    pinging, start = asyncio.create_task(ping()), time.perf_counter()
    yield
    report(name, since(start))
    over = True
    await pinging
    report("  longest wait for another request", max(waits))


async def latency(desk, name, paths, change, goal):
    samples = []
    for path in paths:
        await asyncio.sleep(0.15)
        start = time.perf_counter()
        change(path)
        await desk.editor.until(lambda path=path: published(desk, path))
        samples.append(since(start))
    report(f"{name}, median", statistics.median(samples))
    report(f"{name}, p95", percentile(samples, 95), goal=goal)


def published(desk, path):
    return any(
        str(params).count(path) for _, params in desk.editor.received[-8:] if "uri" in params
    )


async def measure(machine, files, ignored):
    desk = Desk(machine, await machine.editor())
    await asyncio.to_thread(build, desk, files, ignored)
    os.sync()  # Or each write's flush would wait for all of those files.
    writer = await desk.agent("writer")
    paths = [source(number) for number in range(0, files, files // (2 * SAMPLES))]

    async with timed(desk, "Claim all of src: baseline and watches"):
        await desk.agent("owner", "src")
        while not watches(desk.editor):
            await asyncio.sleep(0.05)
    for attempt in ("first", "second", "third"):
        async with timed(desk, f"The {attempt} `true` command, swept before and after"):
            await writer.bash("true")

    def by_tool(path):
        writer.order(Calls(call("edit", file_path=path, old_string="_3 =", new_string="_30 =")))

    def from_outside(path):
        machine.write(path, machine.read(path) + "outside = True\n")

    await latency(desk, "Model's edit call to diagnostic", paths[::2], by_tool, 50)
    await latency(desk, "Outside write to diagnostic", paths[1::2], from_outside, 200)

    async with timed(desk, "A file in a new folder to diagnostic, and one more"):
        for path in ("src/new/one.py", "src/new/two.py"):
            machine.write(path, "new = True\n")
            await desk.shown("foreign-write", path)

    folders = {parent for number in range(files) for parent in Path(source(number)).parents}
    report(f"Watches, for {len(folders) + 1:,} folders not ignored", watches(desk.editor), "")
    await asyncio.sleep(2)
    server = psutil.Process(desk.editor.process.pid)
    server.cpu_percent()
    await asyncio.sleep(IDLE_SECONDS)
    report(
        f"Idle CPU, watching, with {len(await desk.findings())} findings",
        server.cpu_percent(),
        "%",
        0.5,
    )

    async with timed(desk, "A child in a worktree, up to its first request"):
        isolated = await desk.agent("isolated", isolation="worktree")
    await isolated.write("isolated.py", "isolated = True\n")
    async with timed(desk, "Listing what is unapplied there"):
        await isolated.changed()
    print(await desk.editor.close(), end="")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("--ignored", type=int, default=200_000)
    options = parser.parse_args()
    logging.getLogger("pygls").setLevel(logging.ERROR)

    compare_tasks()
    with tempfile.TemporaryDirectory() as folder, ScriptedModel() as model:
        asyncio.run(measure(Machine(Path(folder), model), options.files, options.ignored))


if __name__ == "__main__":
    main()
