import re

import pytest

from tests.support.model import Calls, Fail, call


def reader(machine, steps, summary):
    """A model that reads one file after another, whatever is left of its history."""
    for number in range(steps):
        machine.write(f"{number}.txt", f"file {number}\n" + "some words on a line\n" * 150)

    def step(request):
        if "replaced by your summary" in request.texts[-1]:
            return summary
        read = re.findall(r"file (\d+)", "".join(request.texts + request.results))
        number = int(read[-1]) + 1 if read else 0
        look = Calls(call("read", file_path=f"{number}.txt"), reasoning=f"Now {number}.")
        return look if number < steps else "read them all"

    return step


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_long_session_is_compacted_before_it_outgrows_the_window(
    machine, model, editor, api
):
    machine.configure(api, endpoint={"context_window": 12_000})
    model.default(reader(machine, 40, "THE SUMMARY"))

    session = await editor.ask("Read every file.")

    assert session["output"] == "read them all"
    assert max(len(request.raw) for request in model.requests) // 4 < 12_000
    assert "Read every file." in model.requests[-1].texts[0]
    assert "THE SUMMARY" in model.requests[-1].texts[0]
    assert len(await editor.events(session["id"], "result")) == 40

    last = model.requests[-1]
    await editor.ask("And now?", session["id"])
    assert model.requests[-1].raw.startswith(last.raw[:-2])  # Read back from the log, the same.


async def test_history_shrinks_without_a_model_when_the_provider_reports_overflow(
    machine, model, editor
):
    model.window = 9000
    model.default(reader(machine, 25, Fail(400)))

    session = await editor.ask("Read every file.")

    assert session["output"] == "read them all"
    assert "You called read" in model.requests[-1].texts[0]
    assert len(await editor.events(session["id"], "result")) == 25


async def test_ten_large_reports_fit_a_small_window_and_stay_readable(machine, model, editor):
    machine.configure(endpoint={"context_window": 16_000})
    model.window = 16_000
    report = "".join(f"finding {number:04}\n" for number in range(3100))
    model.script("CHILD", report)

    def read_the_middle(request):
        address = re.search(r"cadre://\w+", request.results[0])[0]
        return call("read", file_path=address, offset=1500, limit=2)

    tasks = [call("subagent", description=f"{n}", prompt="CHILD") for n in range(10)]
    model.script("LEAD", Calls(*tasks), read_the_middle)
    model.script("FILL", "words " * 6000)
    session = await editor.ask("LEAD", (await editor.ask("FILL"))["id"])
    assert await editor.events(session["id"], "compaction")

    *reports, middle = model.requests[-1].results
    assert session["stopReason"] == "completed"
    assert len(reports) == 10 and all("finding 0000" in text for text in reports)
    assert "finding 1500" not in reports[0] and "finding 1500" in middle
    address = re.search(r"cadre://\w+", reports[0])[0]
    assert (await editor.call("content/get", address=address))["text"] == report


async def test_ten_large_notices_fit_too(machine, model, editor):
    machine.configure(endpoint={"context_window": 16_000})
    model.window = 16_000
    model.script("CHILD", "finding\n" * 5000)
    root = (await editor.ask("hello"))["id"]
    for _ in range(10):
        await editor.call("subagent/startJob", parentId=root, prompt="CHILD")
    await editor.wait(root)

    assert (await editor.ask("What did they find?", root))["stopReason"] == "completed"
    assert sum("cadre://" in text for text in model.requests[-1].texts) == 10


async def test_a_message_larger_than_the_window_fails_alone(machine, model, editor):
    machine.configure(endpoint={"context_window": 8000})
    model.window = 8000

    session = await editor.ask("word " * 20_000)
    assert session["stopReason"] == "error" and "shorter message" in session["error"]

    assert (await editor.ask("Never mind.", session["id"]))["stopReason"] == "completed"


async def test_an_outage_costs_no_history(machine, model, editor):
    machine.configure(endpoint={"context_window": 16_000})
    model.script("FILL", "words " * 4200)
    root = await editor.create()
    for _ in range(2):
        await editor.ask("FILL", root)

    model.key = "one that we lack"
    assert (await editor.ask("next", root))["stopReason"] == "error"
    assert await editor.events(root, "compaction") == []

    model.key = None
    await editor.ask("again", root)
    assert len(await editor.events(root, "compaction")) == 1
