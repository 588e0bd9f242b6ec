"""A long transcript and 1,000 children in real VS Code, with an instant model.

Run it with `python -m tests.benchmarks.vscode`.
"""

import asyncio
import statistics
import sys
from itertools import pairwise

from msgspec.structs import replace
from playwright.async_api import expect

from cadre.runtime.runtime import Runtime
from tests.benchmarks.bench import instant_machine, percentile, report, store_session, store_turns
from tests.vscode.workbench import install_extension, missing_program, workbench_on

EVENTS = 5000
CHILDREN = 1000
SAMPLES = 10
FAN_OUT = f'await parallel([agent(f"Task {{n}}", label=f"task {{n}}") for n in range({CHILDREN})])'

NOTE_CLICKS = "addEventListener('mousedown', () => { window.clickedAt = Date.now() }, true)"
NOTE_CHANGES = """element => {
    window.changes = [];
    const note = () => requestAnimationFrame(() => setTimeout(() => changes.push(Date.now())));
    window.observer?.disconnect();
    window.observer = new MutationObserver(note);
    observer.observe(element, {childList: true, subtree: true, characterData: true});
}"""
NOTE_FRAMES = """() => {
    window.frameTimes = [];
    const note = (time) => { frameTimes.push(time); requestAnimationFrame(note) };
    requestAnimationFrame(note);
}"""
FIRST_CHANGE = """() => new Promise((resolve) => {
    const look = () => changes.length ? resolve(changes[0]) : setTimeout(look, 10);
    look();
})"""


async def store(machine):
    runtime = Runtime(machine.root)
    services = runtime.services
    async with runtime.store.transaction():
        for label, events, children in (
            ("wide", 20, CHILDREN),
            ("long", EVENTS, 0),
            ("short", 20, 0),
        ):
            root = store_session(services)
            services.sessions.set_header(replace(root, label=label))
            store_turns(services, root.id, events)
            for _ in range(children):
                store_session(services, root)
    runtime.store.close()


async def until_painted(window, place, click):
    """From the press of the mouse button to the frame after `place` has changed."""
    await place.evaluate(NOTE_CHANGES)
    await click()
    return await place.evaluate(FIRST_CHANGE) - await window.page.evaluate("clickedAt")


async def updates_a_second(place):
    times = await place.evaluate("() => changes")
    frames = [time for before, time in pairwise([0, *times]) if time - before > 20]
    return 1000 * (len(frames) - 1) / (frames[-1] - frames[0])


async def transcript(window):
    entries, title = window.conversation.locator(".entries"), window.conversation.locator("h1")
    times = []
    for _ in range(SAMPLES):
        await window.row("Agents", "short").click()
        await expect(title).to_have_text("short")
        times.append(await until_painted(window, entries, window.row("Agents", "long").click))
        await expect(title).to_have_text("long")
    report(f"open a transcript of {EVENTS:,} events, median", statistics.median(times), goal=300)
    report("  slowest", max(times))

    draft = window.conversation.locator(".draft")
    await window.say("STREAM")
    await expect(draft).to_contain_text("word")
    await draft.evaluate(NOTE_CHANGES)
    await asyncio.sleep(3)
    report("updates of streaming text a second", await updates_a_second(draft), "")
    await window.press(window.conversation, "Stop")


async def children(window):
    rows = window.view("Agents").locator(".monaco-list-rows")
    twistie = window.row("Agents", "wide").locator(".monaco-tl-twistie")
    await twistie.click()
    await window.row("Agents", "stored work").first.wait_for()
    waited = await window.page.evaluate("Date.now() - clickedAt")
    report(f"unfold {CHILDREN:,} stored children", waited)
    await twistie.click()

    await window.run("Cadre: Run Workflow")
    await window.asked("Run Workflow")
    await rows.evaluate(NOTE_CHANGES)
    await window.page.evaluate(NOTE_FRAMES)
    await window.pick("Run Workflow", "fan-out")
    await expect(window.toast(f"{CHILDREN}/{CHILDREN}")).to_be_visible()
    gaps = [b - a for a, b in pairwise(await window.page.evaluate("frameTimes"))]
    report(f"time between frames while {CHILDREN:,} children run, median", statistics.median(gaps))
    report("  99th percentile", percentile(gaps, 99))
    report("updates of the Agents view a second", await updates_a_second(rows), "")


async def main():
    async with instant_machine() as machine:
        machine.write(".agents/workflows/fan-out.py", f'"""Starts many agents."""\n{FAN_OUT}\n')
        await store(machine)
        async with workbench_on(machine, install_extension(machine.home)) as window:
            await window.page.evaluate(NOTE_CLICKS)
            await window.status.click()
            await transcript(window)
            await children(window)
        await asyncio.sleep(0.5)  # The model's connections end after the server does.


if __name__ == "__main__":
    sys.exit(f"This needs {missing}" if (missing := missing_program()) else asyncio.run(main()))
