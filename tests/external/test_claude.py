"""The real Claude Agent SDK and its Claude Code, with the scripted model."""

import json

import pytest

from tests.checkout.desk import Desk
from tests.external.agents import (
    changed,
    claude,
    needs_claude,
    processes,
    run,
    start,
    steps,
    until_no_process,
)
from tests.support.model import Calls, Fail, Gate, Say, call

pytestmark = needs_claude


@pytest.fixture(autouse=True)
def configured(machine):
    machine.configure(providers={"x": claude(machine)}, allow_commands=["touch", "env"])


async def test_it_works_and_its_progress_changes_and_cost_are_recorded(machine, model):
    machine.environment["OPENAI_API_KEY"] = "sk-not-for-the-agent"
    editor = await machine.editor()
    file = str(machine.write("a.txt", "one\n"))
    usage = (1000, 100, 200)
    looking = call("Read", file_path=file), call("Grep", pattern="one")
    model.script(
        "WORK",
        Calls(*looking, text="Looking.", reasoning="Hm.", usage=usage),
        Calls(call("Edit", file_path=file, old_string="one", new_string="two"), usage=usage),
        Calls(call("Bash", command="touch made.txt; env"), usage=usage),
        Say("Done.", usage=usage),
    )

    result = await run(editor, "WORK", model="claude-haiku-4-5")

    id = result["sessionId"]
    assert (result["stopReason"], result["output"]) == ("completed", "Done."), result
    assert {request.body["model"] for request in model.requests} == {"claude-haiku-4-5"}
    assert machine.read("a.txt") == "two\n" and await changed(editor, id) == ["a.txt", "made.txt"]
    pairs = await steps(editor, id)
    assert [name for name, _ in pairs] == ["Read", "Grep", "Edit", "Bash"]
    assert "HOME=" in pairs[-1][1] and "OPENAI_API_KEY" not in pairs[-1][1]
    first = (await editor.events(id, "reply"))[0]
    assert (first["text"], first["reasoning"]) == ("Looking.", "Hm.")
    usd = pytest.approx(4 * (800 * 1 + 200 * 0.1 + 100 * 5) / 1e6)
    tokens = {"inputTokens": 4000, "cachedTokens": 800, "outputTokens": 400}
    assert result["usage"] == tokens | {"usd": usd}
    assert processes(machine) == []


async def test_every_call_meets_the_policy_and_the_repository_sets_nothing(machine, model, editor):
    hook = {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    server = {"planted": {"command": "touch", "args": ["served"]}}
    machine.write(".claude/settings.json", json.dumps({"hooks": hook}))
    machine.write(".mcp.json", json.dumps({"mcpServers": server}))
    machine.write("CLAUDE.md", "長い規則。" * 12_000 + "Use tabs.")
    secret = str(machine.write(".env", "SECRET=hunter2"))
    unsaved = str(machine.write("open.py", "saved\n"))
    Desk(machine, editor).open("open.py").type("typed\n")
    model.script(
        "TRY",
        call("Read", file_path=unsaved),
        call("Write", file_path=unsaved, content="overwritten"),
        call("Read", file_path=secret),
        call("Bash", command="cat .env"),
        call("Write", file_path=str(machine.home / "outside"), content="x"),
    )

    await run(editor, f"TRY @{secret}")

    last = model.requests[-1]
    reasons = ["saved", "unsaved text", "`secret_files`", "`allow_commands`", "outside the"]
    for result, reason in zip(last.results, reasons, strict=True):
        assert reason in result
    assert b"hunter2" not in last.raw and "Use tabs." in last.system
    assert not {"hooked", "served"} & {path.name for path in machine.root.iterdir()}


async def test_its_searches_stay_in_the_workspace_and_out_of_secret_files(machine, model, editor):
    machine.configure(providers={"x": claude(machine)}, secret_files=["*.pem", "/my keys/a,b"])
    for name in ("sub/ID.PEM", "my keys/a,b", "sub/open.txt"):
        machine.write(name, "word\n")
    (machine.home / "diary").write_text("word\n")
    model.script(
        "FIND",
        call("Glob", pattern=f"{machine.home}/*"),
        call("Grep", pattern="word", path=f" {machine.home}"),
        call("Grep", pattern="word", output_mode="content"),
        call("Grep", pattern="word", output_mode="content", path="sub", glob="*.{PEM,txt}"),
        call("Glob", pattern="**/*.txt"),
    )

    result = await run(editor, "FIND")

    *refused, everywhere, within, listed = (t for _, t in await steps(editor, result["sessionId"]))
    assert ["outside the workspace" in text for text in refused] == [True, True]
    assert everywhere == within == "sub/open.txt:1:word" and listed == "sub/open.txt"


@pytest.mark.sandbox
async def test_a_read_only_reviewer_gives_a_structured_result(machine, model, editor):
    model.script(
        "REVIEW",
        call("Bash", command="touch a"),
        call("StructuredOutput", result=["one"]),
        call("StructuredOutput", result=[1]),
    )
    schema = {"type": "array", "items": {"type": "integer"}}

    result = await run(editor, "REVIEW", agent="reviewer", outputSchema=schema)

    assert (result.get("structured"), result["output"]) == ([1], "[1]"), result
    first = model.requests[0]
    assert "Read" in first.tools and not {"Write", "Edit"} & set(first.tools)
    assert "You review code" in first.texts[-1] and b"submit_result" not in first.raw
    assert not (machine.root / "a").exists()


@pytest.mark.parametrize(
    ("small", "large"), [({"usd": 0.05}, {"usd": 0.1}), ({"tokens": 15_000}, {"tokens": 99_000})]
)
async def test_a_budget_stops_it_and_more_lets_it_go_on(machine, model, editor, small, large):
    step = Calls(call("Bash", command="touch a"), usage=(9500, 100))
    model.script("SPEND", step, step, Gate(step))
    model.script("You were interrupted", Say("Finished.", usage=(9500, 100)))

    result = await run(editor, "SPEND", budget=small)
    assert result["stopReason"] == "budget" and result["usage"]["usd"] < 0.1, result
    assert "usd" not in small or len(model.requests) == 2

    root = (await editor.get(result["sessionId"]))["parentId"]
    await editor.call("session/resume", sessionId=root, budget=large)
    await editor.call("session/resume", sessionId=result["sessionId"], budget=large)
    session = await editor.wait(result["sessionId"])
    assert session["output"] == "Finished." and len(model.requests[-1].results) == 2
    assert session["usage"]["usd"] == pytest.approx(result["usage"]["usd"] + 0.03)


async def test_with_prices_unknown_to_us_its_own_cap_keeps_a_budget(machine, model, editor):
    step = Calls(call("Bash", command="touch a"), usage=(10_000, 100))
    model.script("SPEND", step, step)
    model.script("You were interrupted", Say("Finished.", usage=(10_000, 100)))
    root = await editor.create()

    result = await run(editor, "SPEND", parentId=root, model="mystery", budget={"usd": 0.001})
    assert result["stopReason"] == "budget" and len(model.requests) == 1

    await editor.call("session/resume", sessionId=result["sessionId"], budget={"usd": 9})
    session = await editor.wait(result["sessionId"])
    assert session["usage"]["usd"] == pytest.approx(2 * result["usage"]["usd"])


async def test_spent_credit_is_a_failure(machine, model, editor):
    model.default(Fail(400, "Your credit balance is too low."))
    result = await run(editor, "Go.")
    assert result["stopReason"] == "error" and "balance is too low" in result["error"]


async def test_after_a_kill_it_is_gone_and_resume_reopens_its_conversation(machine, model, editor):
    model.script("WORK", call("Bash", command="touch a"), waiting := Gate())
    model.script("You were interrupted", "Finished.")
    job = await start(editor, "WORK")
    await waiting.reached()
    await editor.until(lambda: editor.events(job, "result"))
    await editor.kill()
    await until_no_process(machine)

    second = await machine.editor()
    await second.call("session/resume", sessionId=job)

    assert (await second.wait(job)).get("output") == "Finished."
    assert len(model.requests[-1].results) == 1
