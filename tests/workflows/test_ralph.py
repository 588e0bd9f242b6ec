import json
import sys

import pytest

from tests.mcp.asking import answer
from tests.support.editor import Refused
from tests.support.model import Fail, Gate, Say, call
from tests.workflows.runs import result, resume, submit, view


def script_round(model, number, *steps):
    model.script(f"This is round {number} of", *steps)


def prompt_in_round(model, number):
    return model.seen(f"This is round {number} of")[0].texts[0]


def write(name):
    return call("write", file_path=name, content="work\n")


async def start_loop(editor, **options):
    return (await editor.call("ralph/start", objective="Build the thing.", **options))["runId"]


async def test_each_round_is_a_fresh_agent_with_the_objective_and_the_last_handoff(model, editor):
    script_round(model, 1, write("a"), submit(status="continue", summary="FIRST", next_steps=["b"]))
    script_round(model, 2, submit(status="continue", summary="SECOND"))
    script_round(model, 3, submit(status="complete", summary="Built.", evidence="It runs."))
    id = await start_loop(editor)

    report = {"status": "complete", "summary": "Built.", "evidence": "It runs."}
    value = {"status": "complete", "rounds": 3, "verified": False, "report": report}
    assert (await result(editor, id))["value"] == value
    last = prompt_in_round(model, 3)
    assert "Build the thing." in last and "only lasting memory" in last
    assert "SECOND" in last and "FIRST" not in last
    assert len(model.requests[-1].messages) == 1
    run = await view(editor, id)
    assert (run["kind"], run["round"], run["log"][0]) == ("ralph", 3, "Round 1, continue: FIRST")


@pytest.mark.sandbox
async def test_a_false_complete_does_not_end_a_verified_loop_even_across_a_crash(
    machine, model, editor
):
    claim = submit(status="complete", summary="All done.")
    script_round(model, 1, claim)
    script_round(model, 2, write("proof"), held := Gate(claim))
    id = await start_loop(editor, verify="cat proof")
    await held.reached()
    await editor.kill()
    held.open()

    value = (await resume(await machine.editor(), id))["value"]
    assert (value["status"], value["rounds"], value["verified"]) == ("complete", 2, True)
    assert "cat: proof: No such file" in prompt_in_round(model, 2)
    assert [request.step for request in model.requests] == [0, 0, 1, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="It takes bubblewrap off the PATH.")
def test_no_round_is_paid_for_while_its_check_could_not_run(machine, model):
    machine.environment["PATH"] = str(machine.home)
    model.default(submit(status="complete", summary="Built."))

    refused = machine.cadre("ralph", "Build it.", "--verify", "true", "--json", input="")
    ended = json.loads(refused.stdout)
    assert (refused.returncode, ended["value"]["rounds"], model.requests) == (1, 0, [])
    assert "`verify`" in ended["error"] and "allow_commands" in ended["error"]

    machine.configure(allow_commands=["true"])
    resumed = machine.cadre("resume", ended["runId"], "--json", input="")
    assert json.loads(resumed.stdout)["value"]["verified"]


@pytest.mark.skipif(sys.platform != "linux", reason="It takes bubblewrap off the PATH.")
async def test_a_check_that_the_user_denied_is_asked_again_without_a_new_round(machine, model):
    machine.environment["PATH"] = str(machine.home)
    model.default(submit(status="complete", summary="Built."))
    editor = await machine.editor()
    id = await start_loop(editor, verify="true")
    await answer(editor, "deny")
    assert "`verify` command was refused" in (await result(editor, id))["error"]

    await editor.call("workflow/resume", runId=id, retryFailed=True)
    await answer(editor, "once")
    assert (await result(editor, id))["value"]["verified"] and len(model.requests) == 1


@pytest.mark.sandbox
async def test_five_rounds_in_a_row_that_change_no_file_end_the_loop_as_blocked(model, editor):
    claim = submit(status="complete", summary="All done.")
    model.default(claim)
    script_round(model, 3, write("a"), claim)
    id = await start_loop(editor, verify="date +%N >> written-by-the-check; false")

    value = (await result(editor, id))["value"]
    assert (value["status"], value["rounds"], value["verified"]) == ("blocked", 8, False)
    assert value["report"]["blocker"] == "5 rounds in a row changed no file."


async def test_a_loop_ends_when_it_is_blocked_or_out_of_rounds_or_tokens(model, editor):
    model.default(submit(status="blocked", summary="Stuck.", blocker="No key."))
    blocked = (await result(editor, await start_loop(editor)))["value"]
    assert (blocked["status"], blocked["report"]["blocker"]) == ("blocked", "No key.")

    model.default(Say(calls=[submit(status="continue", summary="More.")], usage=(9_990, 10)))
    limited = (await result(editor, await start_loop(editor, maxRounds=2)))["value"]
    assert (limited["status"], limited["rounds"]) == ("budget-limited", 2)

    stopped = await result(editor, await start_loop(editor, budget={"tokens": 20_000}))
    assert (stopped["stopReason"], stopped["value"]) == ("budget", limited)

    for options in ({"maxRounds": 257}, {"verify": " "}):
        with pytest.raises(Refused, match=next(iter(options))):
            await start_loop(editor, **options)


async def test_a_failed_round_ends_the_loop_with_the_last_good_handoff(model, editor):
    script_round(model, 1, submit(status="continue", summary="GOOD"))
    script_round(model, 2, Fail(400, "Bad request.", then=submit(status="complete", summary="OK")))
    id = await start_loop(editor)

    failed = await result(editor, id)
    assert (failed["stopReason"], failed["agentsFailed"], len(model.requests)) == ("error", 1, 2)
    assert failed["error"].startswith("Round 2 failed.") and "Bad request" in failed["error"]
    assert (failed["value"]["status"], failed["value"]["report"]["summary"]) == ("failed", "GOOD")
    assert (await resume(editor, id, retryFailed=True))["value"]["status"] == "complete"


async def test_a_handoff_that_is_too_long_is_refused_and_never_cut(model, editor):
    fits = "x" * 16_000
    shortened = [submit(status="continue", summary=text) for text in (fits + "x" * 1000, fits)]
    script_round(model, 1, *shortened)
    script_round(model, 2, submit(status="continue", summary=fits, evidence=fits))
    id = await start_loop(editor)
    ended = await result(editor, id)

    assert fits in prompt_in_round(model, 2)
    assert ended["stopReason"] == "error" and "the limit is 16384" in ended["error"]
    assert ended["value"]["report"] == {"status": "continue", "summary": fits}

    script_round(model, 2, submit(status="complete", summary="Short."))
    assert (await resume(editor, id, retryFailed=True))["value"]["status"] == "complete"


async def test_what_other_sessions_write_is_no_progress(model, editor):
    model.default(more := submit(status="continue", summary="More."))
    script_round(model, 3, held := Gate(more))
    model.script("OTHER", write("theirs"), "Written.")
    id = await start_loop(editor)
    await held.reached()
    await editor.ask("OTHER")
    held.open()

    value = (await result(editor, id))["value"]
    assert (value["status"], value["rounds"]) == ("blocked", 5)
