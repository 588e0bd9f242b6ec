"""What an ACP agent shows, may do and costs, with a fake one that does as the test says."""

import json

import pytest

from tests.checkout.desk import Desk
from tests.external.agents import (
    changed,
    fake,
    gate,
    requests_to_fake,
    run,
    start,
    steps,
    until_doing,
)
from tests.support.editor import refusal
from tests.support.model import call


@pytest.fixture(autouse=True)
def configured(machine):
    machine.configure(providers={"x": fake(machine)})


async def reported(editor, code, **options):
    result = await run(editor, code, **options)
    assert result["stopReason"] == "completed", result
    return json.loads(result["output"])


async def test_progress_streams_and_overlapping_calls_are_logged_in_pairs(machine, editor):
    go_on = gate(machine)
    job = await start(
        editor,
        "wait_for_test(); say('Hm.', 'agent_thought_chunk'); say('Looking.'); wait_for_test()\n"
        "begin('slow', command='make'); begin('quick', 'read', path='a')\n"
        "end('quick', 'A \\ud83d')\n"
        "update('from_the_future'); wait_for_test(); end('slow', 'x' * 200_000, 'failed')\n"
        "end('slow', 'again'); begin('forgotten', 'search'); say('All '); say('done.')",
    )
    await editor.call("session/watch", sessionId=job)
    await go_on()
    await editor.until(lambda: any(o["text"] == "Looking." for o in editor.seen("cadre/output")))
    assert "".join(output["reasoning"] for output in editor.seen("cadre/output")) == "Hm."
    await go_on()
    await until_doing(editor, job, "execute make")
    await go_on()

    result = await editor.call("job/wait", jobId=job)
    assert (result["stopReason"], result["output"]) == ("completed", "All done.")
    slow, quick, forgotten = await steps(editor, job)
    assert slow[0] == "execute" and "Cut from 200,000 characters" in slow[1]
    assert quick == ("read", "A ?")
    assert forgotten[0] == "search" and "outcome unknown" in forgotten[1]
    replies = await editor.events(job, "reply")
    assert (replies[0]["text"], replies[0]["reasoning"]) == ("Looking.", "Hm.")


async def test_routed_files_go_through_buffers_and_rules_and_all_writes_are_its_own(
    machine, editor
):
    desk = Desk(machine, editor)
    desk.commit({"open.py": "a\nb\nc\n", "unread.py": "u\n", ".env": "SECRET=1"})
    document = desk.open("open.py")
    document.type("a\ntyped\nc\n")

    result = await run(
        editor,
        "open('direct.txt', 'w').write('d'); blind = may('edit', 'open.py')\n"
        "report(blind, read('open.py', line=2, limit=1), may('edit', 'open.py'),\n"
        "  write('open.py', 'a\\ntyped\\nagent\\n'), write('new.py', 'n'),\n"
        "  write('unread.py', ''), read('.env'), read('../a'), write('.git/config', ''))",
    )

    *allowed, unread, secret, outside, protected = json.loads(result["output"])
    assert allowed == ["reject_once", "typed\n", "allow_once", "written", "written"]
    assert "Read it first" in unread and "secret_files" in secret
    assert "outside the workspace" in outside and "read-only to agents" in protected
    assert document.text == "a\ntyped\nagent\n" and machine.read("open.py") == "a\nb\nc\n"
    assert await changed(editor, result["sessionId"]) == ["direct.txt", "new.py", "open.py"]
    await editor.call("changes/revert", sessionId=result["sessionId"])
    assert not (machine.root / "direct.txt").exists()


async def test_permission_requests_are_answered_at_once_from_the_sessions_policy(machine, editor):
    machine.configure(providers={"x": fake(machine)}, allow_commands=["make test"])
    asking = (
        "report(may('read', 'a'), may('edit', 'a'), may('execute', command='make test'),\n"
        "  may('execute', command=['make', 'deploy']), may('read', '.env'), may('edit', '../a'),\n"
        "  may('edit'), may('execute'), may('fetch'), may('other'))"
    )

    assert await reported(editor, asking) == ["allow_once"] * 3 + ["reject_once"] * 7
    [offer] = (await editor.call("approval/list"))["approvals"]
    assert (offer["command"], offer["waiting"]) == ("make deploy", False)
    await editor.call("approval/answer", approvalId=offer["id"], answer="always")
    assert (await reported(editor, asking))[3] == "allow_once"

    answers = await reported(editor, asking, sandbox="full-access")
    assert answers == ["allow_once"] * 4 + ["reject_once"] + ["allow_once"] * 5

    gave_up = await run(editor, "say('I will deploy.'); may('execute', command='rm -r src')")
    assert gave_up["stopReason"] == "error" and "`allow_commands`" in gave_up["error"]


@pytest.mark.sandbox
async def test_a_read_only_agent_cannot_write_even_without_asking(machine, editor):
    answers = await reported(
        editor,
        "import subprocess\n"
        "direct = subprocess.run(['touch', 'a'], capture_output=True, text=True)\n"
        "report(direct.stderr, write('b', ''), may('edit', 'c'), may('read', 'c'))",
        sandbox="read-only",
    )

    assert "Read-only file system" in answers[0] and "is read-only" in answers[1]
    assert answers[2:] == ["reject_once", "allow_once"]
    assert [path.name for path in machine.root.iterdir()] == [".cadre"]


async def test_read_only_is_refused_where_it_cannot_be_enforced(machine):
    machine.environment["PATH"] = str(machine.home)
    error = await refusal(run(await machine.editor(), "pass", sandbox="read-only"))
    assert error.code == "UNSUPPORTED_CAPABILITY" and "bubblewrap" in str(error)


async def test_keys_reach_it_only_when_its_table_names_them_and_never_the_log(machine):
    keys = {"OPENAI_API_KEY": "sk-not-for-the-agent", "ANTHROPIC_API_KEY": "sk-named-in-its-table"}
    machine.environment |= keys | {"DEPLOY_TOKEN": "hunter2"}
    table = fake(machine, pass_env=["ANTHROPIC_API_KEY"], env={"OWN_TOKEN": "written-in-its-table"})
    machine.configure(providers={"x": table})
    editor = await machine.editor()

    result = await run(
        editor,
        "json.dump(dict(os.environ), open(notes + '/environment', 'w'))\n"
        "all = os.environ['ANTHROPIC_API_KEY'] + os.environ['OWN_TOKEN']\n"
        "begin('env', text=all); end('env', all); say(all); sys.exit(all)",
    )

    seen = json.loads((machine.home / "environment").read_text())
    assert seen["ANTHROPIC_API_KEY"] == keys["ANTHROPIC_API_KEY"] and "OWN_TOKEN" in seen
    assert "OPENAI_API_KEY" not in seen and "DEPLOY_TOKEN" not in seen
    stored = json.dumps([result, await editor.events(result["sessionId"])])
    assert "[key hidden]" in result["error"] and "in-its-table" not in stored


async def test_what_it_reports_is_charged_and_a_budget_stops_it_resumably(machine, editor):
    machine.configure(providers={"x": fake(machine, "resumes")})
    root = await editor.create(budget={"tokens": 1000})
    result = await run(
        editor,
        "tokens = dict(totalTokens=700, outputTokens=100, cachedReadTokens=200)\n"
        "for n in (1, 2):\n"
        "  update('token_usage', usage=tokens); cost = dict(amount=n / 4, currency='USD')\n"
        "  update('usage_update', used=1, size=9, cost=cost); begin('step'); end('step', 'ok')\n"
        "time.sleep(100)",
        parentId=root,
    )

    assert result["stopReason"] == "budget"
    spent = {"inputTokens": 1200, "cachedTokens": 400, "outputTokens": 200, "usd": 0.5}
    assert result["usage"] == (await editor.get(root))["usage"] == spent
    assert (await refusal(run(editor, "pass", parentId=root))).code == "BUDGET_EXHAUSTED"

    await editor.call("session/resume", sessionId=root, budget={"tokens": 5000})
    assert (await editor.wait(result["sessionId"]))["output"] == "Went on."


async def test_a_message_to_a_working_agent_follows_in_the_same_conversation(machine, editor):
    go_on = gate(machine)
    job = await start(editor, "begin('work', command='w'); wait_for_test(); say('First.')")
    await until_doing(editor, job, "execute w")
    await editor.send(job, "say('Second.')")
    await go_on()

    assert (await editor.call("job/wait", jobId=job))["output"] == "Second."
    methods = [request["method"] for request in requests_to_fake(machine)]
    assert methods == ["initialize", "session/new", "session/prompt", "session/prompt"]


async def test_a_switch_of_branch_pauses_it_before_its_next_write(machine, editor):
    Desk(machine, editor).commit({"a": "a"})
    go_on = gate(machine)
    job = await start(editor, "begin('w', command='w'); wait_for_test(); write('b', 'b')")
    await until_doing(editor, job, "execute w")
    machine.git("switch", "-qc", "other")
    await go_on()

    assert "now on other" in (await editor.until_status(job, "interrupted"))["activity"]
    assert not (machine.root / "b").exists()


async def test_models_and_workflows_can_delegate_to_it(machine, model, editor):
    model.script("ASK", call("subagent", description="d", prompt="say('Hi.')", provider="x"))
    await editor.ask("ASK")
    assert model.seen("ASK")[-1].results == ["Hi."]

    script = "await parallel([agent(code, provider='x') for code in ['say(\"A\")', 'sys.exit(1)']])"
    meta = {"name": "both", "description": "d"}
    started = await editor.call("workflow/start", meta=meta, script=script)
    result = await editor.call("workflow/wait", runId=started["runId"])
    assert (result["value"], result["agentsFailed"]) == (["A", None], 1)
