import pytest

from tests.support.model import Calls, Cut, Fail, Gate, Say, Tokens, call


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_lead_delegates_to_parallel_children_and_hears_back(machine, model, editor, api):
    machine.configure(api)
    machine.write("notes.txt", "first line\n")
    tasks = [call("subagent", description=name, prompt=f"CHILD {name}") for name in "ab"]
    slow = Gate("a read it")
    model.script("LEAD", Calls(*tasks, reasoning="Two parts."), "Both are done.")
    model.script("CHILD a", call("read", file_path="notes.txt"), slow)
    model.script("CHILD b", call("write", file_path="b.txt", content="b\n"), "b wrote it")

    root = await editor.create()
    await editor.send(root, "LEAD")
    await slow.reached()
    await editor.until_status((await editor.children(root))[1]["id"], "settled")
    slow.open()
    session = await editor.wait(root)

    assert (session["stopReason"], session["output"]) == ("completed", "Both are done.")
    assert model.seen("LEAD")[-1].results == ["a read it", "b wrote it"]
    assert "first line" in model.seen("CHILD a")[-1].results[0]
    assert machine.read("b.txt") == "b\n"


async def test_at_most_ten_calls_of_a_step_run_at_once(model, editor):
    gate = Gate()
    tasks = [call("subagent", description=f"{n}", prompt=f"CHILD {n}") for n in range(12)]
    model.script("LEAD", Calls(*tasks))
    model.script("CHILD", gate)

    root = await editor.create()
    await editor.send(root, "LEAD")
    await gate.reached(10)
    assert len(await editor.children(root)) == 10

    gate.open()
    await editor.wait(root)
    assert model.seen("LEAD")[-1].results == ["done"] * 12


async def test_an_interrupt_tells_calls_that_waited_for_the_pool_from_running_ones(model, editor):
    gate = Gate()
    model.script("LEAD", Calls(*[call("subagent", description="one", prompt="CHILD")] * 12))
    model.script("CHILD", gate)
    root = await editor.create()
    await editor.send(root, "LEAD")
    await gate.reached(10)

    await editor.call("session/interrupt", sessionId=root)

    results = [event["text"] for event in await editor.events(root, "result")]
    assert ["not started" in text for text in results] == [False] * 10 + [True] * 2


async def test_writes_keep_their_order_and_later_reads_see_them(machine, model, editor):
    step = Calls(
        call("write", file_path="a.txt", content="one\n"),
        call("edit", file_path="a.txt", old_string="one", new_string="two"),
        call("read", file_path="a.txt"),
        call("edit", file_path="a.txt", old_string="two", new_string="three"),
    )
    model.script("GO", step)

    await editor.ask("GO")

    assert "two" in model.requests[-1].results[2]
    assert machine.read("a.txt") == "three\n"


async def test_bad_calls_get_errors_that_say_how_to_mend_them(model, editor):
    step = Calls(
        call("grep", '{"pattern": "half \\ud83d"}'),
        call("teleport", to="mars"),
        call("read", '{"file_path": "a'),
        call("read", path="a"),
        call("read", file_path=7),
        call("read", "[" * 100_000),
    )
    model.script("GO", step)

    session = await editor.ask("GO")

    _, unknown, broken, misnamed, mistyped, deep = model.requests[-1].results
    assert "teleport" in unknown and "read, write, edit" in unknown
    assert "not valid JSON" in broken and "not valid JSON" in deep
    assert "Did you mean `file_path`?" in misnamed
    assert "`file_path` must be a string" in mistyped
    assert session["stopReason"] == "completed"


async def test_steering_joins_the_next_step_and_queued_input_makes_later_turns(model, editor):
    gate = Gate(call("glob", pattern="*"))
    model.script("FIRST", gate, "first answer")
    root = await editor.create()
    await editor.send(root, "FIRST")
    await gate.reached()

    await editor.send(root, "later 1", delivery="queue")
    await editor.send(root, "steer", messageId="once")
    await editor.send(root, "later 2", delivery="queue")
    await editor.send(root, "steer", messageId="once")
    pending = await editor.call("session/pending", sessionId=root)
    assert [input["text"] for input in pending["input"]] == ["later 1", "steer", "later 2"]
    gate.open()
    await editor.wait(root)
    await editor.send(root, "steer", messageId="once")

    assert (await editor.wait(root))["pending"] == 0
    assert [request.texts[-1] for request in model.requests] == [
        "FIRST",
        "steer",
        "later 1",
        "later 2",
    ]
    assert model.requests[-1].texts == ["FIRST", "steer", "later 1", "later 2"]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_the_prefix_changes_only_by_a_recorded_event(machine, model, api):
    machine.configure(api)
    machine.write("AGENTS.md", b"\xef\xbb\xbfUse tabs.\r\n")
    model.script("ONE", Calls(call("glob", pattern="*"), reasoning="Look first."), "seen")
    editor = await machine.editor()
    root = (await editor.ask("ONE"))["id"]
    await editor.kill()

    machine.write("AGENTS.md", "Use spaces.")
    editor = await machine.editor()
    await editor.ask("two", root)
    first, second, third = model.requests
    assert first.system.endswith("Use tabs.")
    assert second.raw.startswith(first.raw[:-2]) and third.raw.startswith(second.raw[:-2])
    assert third.messages[1].reasoning == "Look first."

    await editor.call("session/configure", sessionId=root, model="local/other")
    await editor.ask("three", root)
    assert model.requests[-1].body["model"] == "other"
    assert model.requests[-1].messages[1].reasoning == ""
    assert [e["model"] for e in await editor.events(root, "setup")] == ["local/m", "local/other"]


async def test_instructions_come_from_claude_md_but_never_from_outside(machine, model, editor):
    (machine.home / "private").write_text("my diary")
    (machine.root / "AGENTS.md").symlink_to(machine.home / "private")
    machine.write("CLAUDE.md", "Be brief.")

    await editor.ask("hello")

    assert model.requests[0].system.endswith("Be brief.")
    assert "diary" not in model.requests[0].system


async def test_a_failure_is_never_shown_as_completion(model, editor):
    model.script("LONG", Say("half an ans", finish="max-tokens"))
    model.script("RUDE", Say("No.", finish="refusal"))
    model.script("BROKEN", Fail(400, "no such luck"))
    model.script("LEAD", call("subagent", description="doomed", prompt="BROKEN"))
    root = (await editor.ask("hello"))["id"]

    ends = [await editor.ask(text, root) for text in ("LONG", "RUDE", "BROKEN")]
    assert [end["stopReason"] for end in ends] == ["max-tokens", "refusal", "error"]
    assert "no such luck" in ends[2]["error"] and ends[2]["output"] == ""

    await editor.ask("LEAD", root)
    assert "did not finish: error" in model.requests[-1].results[-1]


async def test_a_cut_stream_runs_nothing_and_is_still_billed(machine, model, editor):
    write = call("write", file_path="a.txt", content="half")
    model.script("GO", Cut(write, then=Say("fine", usage=Tokens(100, 5))))

    session = await editor.ask("GO")

    assert session["output"] == "fine"
    assert not (machine.root / "a.txt").exists()
    assert session["usage"]["inputTokens"] > 100


async def test_an_interrupt_gives_every_call_one_result_and_parks_input(machine, model, editor):
    gate = Gate()
    step = Calls(
        call("glob", pattern="*"),
        call("subagent", description="slow", prompt="CHILD"),
        call("write", file_path="a.txt", content="a"),
    )
    model.script("LEAD", step)
    model.script("CHILD", gate)
    root = await editor.create()
    await editor.send(root, "LEAD")
    await gate.reached()
    await editor.send(root, "parked", delivery="queue")

    await editor.call("session/interrupt", sessionId=root)

    session, (child,) = await editor.get(root), await editor.children(root)
    assert (session["status"], session["stopReason"], session["pending"]) == (
        "settled",
        "cancelled",
        1,
    )
    assert (child["status"], child["stopReason"]) == ("settled", "cancelled")
    await model.until(lambda request: request.marker == "CHILD" and request.abandoned)

    await editor.ask("go on", root)
    _, running, unstarted = model.requests[-1].results
    assert "outcome unknown" in running and "not started" in unstarted
    assert model.requests[-1].texts == ["LEAD", "parked", "go on"]
    assert not (machine.root / "a.txt").exists()
