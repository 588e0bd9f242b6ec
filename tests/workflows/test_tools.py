"""The `workflow` and `ralph` tools."""

from tests.support.model import Fail, Gate, Say, call
from tests.workflows.runs import asked, processes, result, submit

TWO = 'return {"answers": [await agent("first"), await agent("HELD")]}'
TWO_ANSWERED = '{"answers":["re: first","held"]}'


def workflow(script):
    return call("workflow", name="job", description="A job", script=script)


async def runs_of(editor, root):
    return (await editor.call("workflow/list", parentId=root))["runs"]


async def test_a_model_gets_the_value_and_its_agents_cannot_start_workflows(model, editor):
    model.script("LEAD", workflow('await parallel([agent("CHILD"), agent("FAILS")])'), "Done.")
    model.script("CHILD", workflow("1"), "refused")
    model.script("FAILS", Fail(400, "Bad request."))
    await editor.ask("LEAD")

    [told] = model.seen("LEAD")[-1].results
    assert told.endswith('\n["refused",null]') and "failed: 1" in told and "Bad request" in told
    assert "workflow" in model.seen("LEAD")[0].tools and "ralph" not in model.seen("LEAD")[0].tools
    assert "workflow" not in model.seen("CHILD")[0].tools
    assert "DEPTH_EXCEEDED" in model.seen("CHILD")[-1].results[0]


async def test_a_model_mends_its_script_without_paying_for_finished_agents_again(model, editor):
    script = 'answer = await agent("costly")\nreturn answer.{}'
    attempts = [
        workflow(script.format(ending)) for ending in ("(", "nothing", "upper()", "upper()")
    ]
    model.script("LEAD", *attempts, "Done.")
    root = await editor.ask("LEAD")

    unreadable, failed, mended, again = model.seen("LEAD")[-1].results
    assert "line 2: SyntaxError" in unreadable
    assert "line 2: AttributeError" in failed and "same name" in failed
    assert mended.endswith('"RE: COSTLY"') and again == mended
    assert asked(model)["costly"] == len(await runs_of(editor, root["id"])) == 2


async def test_in_a_later_turn_the_same_name_starts_afresh(model, editor):
    model.script("LEAD", workflow('(await agent("costly")).nothing'), "It failed.")
    await editor.ask("LEAD", (await editor.ask("LEAD"))["id"])

    assert asked(model)["costly"] == 2


async def test_after_a_crash_the_call_finds_its_run_again(machine, model, editor):
    model.script("LEAD", workflow(TWO), "Done.")
    model.script("HELD", held := Gate("held"))
    root = await editor.create()
    await editor.send(root, "LEAD")
    await held.reached()
    await editor.kill()
    held.open()

    editor = await machine.editor()
    await editor.call("session/resume", sessionId=root)

    assert (await editor.wait(root))["output"] == "Done."
    assert model.seen("LEAD")[-1].results[0].endswith(TWO_ANSWERED)
    assert asked(model) == {"LEAD": 2, "first": 1, "HELD": 2}


async def test_at_a_budget_the_call_stays_open_and_goes_on_with_more(model, editor):
    model.script("LEAD", workflow(TWO), "Done.")
    model.script("first", Say("re: first", usage=(50_000, 10)))
    model.script("HELD", "held")
    root = await editor.ask("LEAD", budget={"tokens": 40_000})
    assert root["stopReason"] == "budget"

    await editor.call("session/resume", sessionId=root["id"], budget={"tokens": 100_000})
    assert (await editor.wait(root["id"]))["output"] == "Done."
    assert model.seen("LEAD")[-1].results[0].endswith(TWO_ANSWERED)
    assert asked(model) == {"LEAD": 2, "first": 1, "HELD": 1}


async def test_interrupting_the_caller_cancels_its_run_and_cancelling_the_run_tells_it(
    model, editor
):
    model.script("LEAD", workflow(TWO), "Understood.")
    model.script("HELD", held := Gate())
    interrupted, told = await editor.create(), await editor.create()
    for root in (interrupted, told):
        await editor.send(root, "LEAD")
    await held.reached(2)

    await editor.call("session/interrupt", sessionId=interrupted)
    [run] = await runs_of(editor, interrupted)
    assert run["stopReason"] == "cancelled"

    [run] = await runs_of(editor, told)
    await editor.call("workflow/cancel", runId=run["id"])
    assert (await editor.wait(told))["output"] == "Understood."
    assert "The user cancelled it" in model.seen("LEAD")[-1].results[0]
    assert (await result(editor, run["id"]))["stopReason"] == "cancelled"
    assert processes(editor) == []


async def test_the_config_gives_a_model_ralph_which_says_what_was_verified(machine, model, editor):
    machine.configure(ralph_tool=True, sandbox="full-access")
    loops = [call("ralph", objective="Build it.", verify=verify) for verify in (None, "true")]
    model.script("LEAD", *loops, "Done.")
    model.script("Build it.", submit(status="complete", summary="Built."))
    await editor.ask("LEAD")

    trusted, verified = model.seen("LEAD")[-1].results
    assert trusted.startswith("The loop ended complete, self-reported.")
    assert verified.startswith("The loop ended complete, verified.") and "Built." in verified


async def test_an_agent_without_a_shell_gets_none_through_a_script(machine, model, editor):
    machine.write(".agents/agents/tame.md", "---\ndisallowedTools: Bash\n---\nBe brief.")
    machine.configure(ralph_tool=True)
    loop = call("ralph", objective="Build it.", verify="touch made")
    model.script("LEAD", workflow('await run("touch made")'), loop, "Done.")
    await editor.ask("LEAD", agent="tame")

    assert ["no bash tool" in told for told in model.seen("LEAD")[-1].results] == [True, True]
    assert not (machine.root / "made").exists() and set(asked(model)) == {"LEAD"}
