"""An external agent that fails says why, leaves no process, and is never run twice unasked."""

import pytest

from tests.external.agents import (
    changed,
    fake,
    needs_claude,
    processes,
    requests_to_fake,
    run,
    start,
    steps,
    until_doing,
    until_no_process,
)
from tests.support.editor import refusal

STUBBORN = (
    "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
    "if not os.fork(): os.setsid(); time.sleep(100)\n"
)
WORKS_FOR_EVER = f"{STUBBORN}open('made', 'w').write('m'); begin('w', command='w'); time.sleep(100)"
COMPLAIN = "print('noise' * 9000, '\\x1b[31mthe cause', file=sys.stderr, flush=True); "


async def failure(machine, editor, prompt, table):
    machine.configure(providers={"x": table})
    result = await run(editor, prompt)
    assert result["stopReason"] == "error" and processes(machine) == []
    assert result["error"].endswith(" the cause") and len(result["error"]) < 2500
    return result


@pytest.mark.parametrize("type", ["acp", pytest.param("claude-sdk", marks=needs_claude)])
async def test_one_that_is_missing_or_does_not_start_says_why(machine, editor, type):
    machine.configure(providers={"x": {"type": type, "command": ["no-such-agent"]}})
    assert "`no-such-agent` was not found" in str(await refusal(run(editor, "Go.")))
    assert (await editor.call("session/list"))["sessions"] == []

    for start_up, keys, expected in [
        ("sys.exit(3)", {}, "exited with code 3"),
        ("time.sleep(100)", {"start_timeout": 1.5}, "not ready after 1.5 s"),
        ("print('Welcome!', flush=True); time.sleep(100)", {}, "printed 'Welcome!'"),
        ("print('{}', flush=True); time.sleep(100)", {}, "printed '{}'"),
    ]:
        table = fake(machine, COMPLAIN + start_up, type=type, **keys)
        assert expected in (await failure(machine, editor, "Go.", table))["error"]


async def test_one_that_fails_at_work_says_why_and_keeps_what_it_said(machine, editor):
    for code, keys, expected in [
        (f"\n{STUBBORN}os.abort()", {}, "exited with code 134"),
        ("time.sleep(100)", {"idle_timeout": 1}, "said nothing for 1 s"),
        ("os.write(1, b'\\xff\\x00\\n'); time.sleep(100)", {}, "not its protocol"),
        ("os.write(1, b'x' * 70_000_000)", {}, "a line of over 64 MB"),
        ("answer['stopReason'] = 'bored'", {}, "not ACP"),
        ("send(id=2, error=dict(code=-32000, message='Log in')); input()", {}, "Log in"),
    ]:
        prompt = f"{COMPLAIN}say('So far.'); begin('w'); {code}"
        result = await failure(machine, editor, prompt, fake(machine, **keys))
        assert expected in result["error"] and result["output"] == "So far."
        assert "outcome unknown" in (await steps(editor, result["sessionId"]))[0][1]


async def test_one_that_never_got_its_task_gets_it_on_resume(machine, editor):
    machine.configure(providers={"x": fake(machine, "sys.exit(1)")})
    id = (await run(editor, "say('Done.')"))["sessionId"]

    machine.configure()
    await editor.call("session/resume", sessionId=id)
    assert "`x` is no longer in" in (await editor.wait(id))["error"]

    machine.configure(providers={"x": fake(machine)})
    await editor.call("session/resume", sessionId=id)
    assert (await editor.wait(id))["output"] == "Done."


async def test_cancelling_leaves_no_process_and_keeps_its_changes_revertible(machine, editor):
    machine.configure(providers={"x": fake(machine)})
    job = await start(editor, WORKS_FOR_EVER)
    await until_doing(editor, job, "execute w")
    assert len(processes(machine)) == 3

    await editor.call("job/cancel", jobId=job)

    assert processes(machine) == []
    assert (await editor.get(job))["stopReason"] == "cancelled"
    assert await changed(editor, job) == ["made"]


@pytest.mark.parametrize("mode", ["resumes", "pass"])
async def test_after_a_kill_it_goes_on_with_its_own_conversation_or_not_at_all(machine, mode):
    machine.configure(providers={"x": fake(machine, mode)})
    first = await machine.editor()
    job = await start(first, WORKS_FOR_EVER)
    await until_doing(first, job, "execute w")
    await first.kill()
    await until_no_process(machine)

    second = await machine.editor()
    assert (await second.get(job))["status"] == "interrupted"
    await second.call("session/resume", sessionId=job)
    session = await second.wait(job)

    assert "outcome unknown" in (await steps(second, job))[0][1]
    changes = await second.call("changes/list", sessionId=job)
    assert [file["path"] for file in changes["uncertain"]] == ["made"]
    later = requests_to_fake(machine)[3:]
    if mode == "resumes":
        assert session["output"] == "Went on."
        assert later[1]["method"] == "session/load" and "fork" not in str(later)
    else:
        assert "does not repeat its task" in session["error"] and later == []
