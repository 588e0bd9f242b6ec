"""Saved workflows: listing, nesting, the editor's view of them, and the three that are shipped."""

import pytest
from lsprotocol import types

from tests.support.model import Fail, Gate, call
from tests.workflows.runs import (
    agents_of,
    asked,
    code,
    finish,
    processes,
    result,
    resume,
    start,
    submit,
    view,
)


def save(machine, name, script):
    return machine.write(f".agents/workflows/{name}.py", code(script))


async def start_saved(editor, name, **args):
    return (await editor.call("workflow/start", name=name, args=args))["runId"]


async def test_saved_workflows_are_listed_without_being_run_and_start_by_name(machine, editor):
    save(
        machine, "grüß", '\ufeff"""Says hello."""\r\nreturn await agent(f"hi {args[\'who\']}")\r\n'
    )
    save(machine, "fix", '"""Our own."""\n1')
    save(machine, "broken", "def (")
    machine.write(".env", "KEY = 'secret'")
    (machine.root / ".agents/workflows/link.py").symlink_to(machine.root / ".env")

    listed = (await editor.call("workflow/listSaved"))["workflows"]
    assert [(one["name"], one["source"], one["description"][:8]) for one in listed] == [
        ("broken", "workspace", ""),
        ("fix", "workspace", "Our own."),
        ("grüß", "workspace", "Says hel"),
        ("migrate", "built-in", "Apply on"),
        ("review", "built-in", "Review t"),
    ]
    assert not (machine.root / ".cadre").exists()

    id = await start_saved(editor, "grüß", who="you")
    assert (await result(editor, id))["value"] == "re: hi you"
    assert (await view(editor, id))["description"] == "Says hello."


async def test_nested_workflows_share_the_caps_and_do_not_deadlock(machine, editor):
    machine.configure(limits={"max_concurrent_agents": 1})
    save(machine, "middle", 'return await workflow("leaf", args)')
    save(machine, "leaf", 'return await agent(f"leaf {args}")')
    save(machine, "endless", 'x = 1\nawait workflow("endless")')
    script = 'await parallel([workflow("middle", n) for n in range(20)])'

    assert (await finish(editor, script))["value"] == [f"re: leaf {n}" for n in range(20)]
    capped = await finish(editor, script, maxTotalAgents=5)
    assert "leaf, line 1: This is one agent too many" in capped["error"]
    endless = await finish(editor, 'await workflow("endless")')
    assert "endless, line 2: Workflows nest at most 3 deep" in endless["error"]
    assert processes(editor) == []


async def test_a_nested_workflow_is_resumed_inside_and_can_be_mended(machine, model, editor):
    model.script("HELD", held := Gate("held"))
    inner = 'first = await agent("first")\nreturn [first, await agent("HELD"), {}]'
    save(machine, "inner", inner.format("1 / 0"))
    id = await start(editor, 'await workflow("inner")')
    await held.reached()
    await editor.kill()
    held.open()

    editor = await machine.editor()
    assert "inner, line 2: ZeroDivisionError" in (await resume(editor, id))["error"]
    save(machine, "inner", inner.format("1"))
    assert (await resume(editor, id))["value"] == ["re: first", "held", 1]
    assert asked(model) == {"first": 1, "HELD": 2}


async def test_an_open_workflow_file_shows_its_syntax_error_and_a_lens_that_runs_it(
    machine, editor
):
    uri = save(machine, "mine", "x = 1\nx = = 2").as_uri()
    opened = types.TextDocumentItem(uri, "python", 1, "x = 1\nx = = 2")
    editor.client.text_document_did_open(types.DidOpenTextDocumentParams(opened))
    [diagnostic] = await editor.until(lambda: editor.diagnostics.get(uri))
    assert (diagnostic["range"]["start"]["line"], diagnostic["source"]) == (1, "cadre")
    assert "SyntaxError" in diagnostic["message"]

    mended = [types.TextDocumentContentChangeWholeDocument("return await agent('unsaved')")]
    document = types.VersionedTextDocumentIdentifier(2, uri)
    editor.client.text_document_did_change(types.DidChangeTextDocumentParams(document, mended))
    await editor.until(lambda: not editor.diagnostics)

    asking = types.CodeLensParams(types.TextDocumentIdentifier(uri))
    [lens] = await editor.client.text_document_code_lens_async(asking)
    started = await editor.command(lens.command.command, *lens.command.arguments)
    assert (await result(editor, started["runId"]))["value"] == "re: unsaved"


@pytest.mark.sandbox
async def test_review_reads_each_changed_file_and_merges_the_findings(machine, model, editor):
    for name in ("same.py", "edited.py", "gone.py"):
        machine.write(name, "x = 1\n")
    machine.git("init")
    machine.git("add", ".")
    machine.git("commit", "-m", "First")
    machine.write("edited.py", "x = 1 / 0\n")
    machine.write("it's né.py", "y = 2\n")
    (machine.root / "gone.py").unlink()
    finding = {"line": 1, "severity": "high", "problem": "Divides by zero."}
    model.script("changes to edited.py", call("submit_result", result=[finding]))
    model.script("changes to it's né.py", call("submit_result", result=[]))
    model.script("edited.py:1 (high) Divides by zero.", "One fault.")

    id = await start_saved(editor, "review")

    findings = [{"file": "edited.py", **finding}]
    expected = {"report": "One fault.", "findings": findings, "unreviewed": []}
    assert (await result(editor, id))["value"] == expected
    assert [agent["sandbox"] for agent in await agents_of(editor, id)] == ["read-only"] * 3

    model.script("changes to same.py", Fail(400, "Bad request."))
    failed = await result(editor, await start_saved(editor, "review", files=["same.py"]))
    assert "not reviewed, because their agents failed: same.py" in failed["value"]["report"]


@pytest.mark.sandbox
async def test_migrate_gives_each_file_that_needs_it_an_agent_and_a_scope(machine, model, editor):
    for name, text in {"a.py": "old()", "[id].py": "old()", "c.py": "other()"}.items():
        machine.write(f"src/{name}", text)
        edit = call("edit", file_path=f"src/{name}", old_string="old", new_string="new")
        model.script(f"change in src/{name}", edit, submit(status="changed"))

    wanted = {"change": "Rename old.", "containing": "old", "verify": "! grep -r old src"}
    id = await start_saved(editor, "migrate", files="src/*.py", **wanted)

    value, files = (await result(editor, id))["value"], ["src/[id].py", "src/a.py"]
    assert (value["changed"], value["failed"], value["verify"]["passed"]) == (files, [], True)
    assert [len(agent["writeScopes"]) for agent in await agents_of(editor, id)] == [1, 1]
    assert (await editor.call("finding/list"))["findings"] == []
    assert "Give the args" in (await result(editor, await start_saved(editor, "migrate")))["error"]


@pytest.mark.sandbox
async def test_fix_tries_until_the_command_passes_and_fails_if_it_never_does(model, editor):
    model.script("No such file", "I did nothing.")
    model.script("reported:\nI did nothing.", call("write", file_path="a", content=""), "Made it.")

    gave_up = await result(editor, await start_saved(editor, "fix", command="cat a", attempts=1))
    assert "still fails after 1 attempts" in gave_up["error"]
    fixed = await result(editor, await start_saved(editor, "fix", command="cat a"))
    assert fixed["value"] == {
        "passed": True,
        "attempts": 2,
        "notes": ["I did nothing.", "Made it."],
    }
