"""The five diagnostics, their code actions, and what agents are told."""

from pathlib import Path
from urllib.parse import unquote

import pytest
from lsprotocol import types

from tests.checkout.desk import Desk, caught_up, numbered
from tests.support.editor import Refused


async def test_an_overlap_is_shown_told_once_and_cleared_when_a_claim_ends(desk):
    desk.commit({f"src/{name}.py": numbered(name) for name in "abc"})
    ann = await desk.agent("ann", "src/")
    await desk.agent("far", "srcs", "*.md")
    bob = await desk.agent("bob", "./src/a.py")

    [on_file] = await desk.shown("scope-overlap", "src/a.py")
    assert (on_file["source"], on_file["severity"]) == ("cadre", 2)
    assert on_file["message"] == "ann and bob have both claimed src/a.py."
    assert len(on_file["relatedInformation"]) == 2
    assert (await ann.told()).count("ann and bob") == 1

    await bob.finish()
    await desk.cleared("scope-overlap")

    cat = await desk.agent("cat", "src/*.py")
    await desk.shown_at("scope-overlap", ".cadre/board.md", (4, 4), (6, 6))
    desk.open("src/b.py")
    await cat.edit("src/c.py", "c1 =", "c1  =")
    await desk.shown("scope-overlap", "src/b.py")
    await desk.shown("scope-overlap", "src/c.py")
    assert not desk.diagnostics("scope-overlap", "src/a.py")
    assert (await cat.told()).count("ann and cat") == 1

    with pytest.raises(Refused) as refused:
        await desk.agent("out", "../elsewhere")
    assert refused.value.code == "INVALID_SCOPE"


async def test_scopes_that_a_parent_hands_down_are_no_overlap(desk):
    desk.machine.configure(limits={"max_depth": 2})
    desk.commit({"src/a/x.py": numbered("x")})
    parent = await desk.agent("parent", "src/a")
    await parent.edit("src/a/x.py", "x1 = 1", "x1 = TODO")
    child = await desk.agent("child", "src/a/*.py", parentId=parent.id)

    await child.edit("src/a/x.py", "TODO", "10")
    assert (await desk.editor.call("finding/list"))["findings"] == []

    await desk.agent("greedy", "src", parentId=parent.id)
    shown = await desk.shown("scope-overlap", ".cadre/board.md")
    assert any("parent and greedy" in diagnostic["message"] for diagnostic in shown)


async def test_a_claimed_file_says_who_works_there_until_they_finish(desk):
    desk.commit({"a.py": numbered("a"), "b.py": numbered("b")})
    desk.open("a.py"), desk.open("b.py")
    ann = await desk.agent("ann", "a.py")

    notice = await desk.shown_at("claimed-file", "a.py", (0, 0))
    assert notice["severity"] == 3 and "ann" in notice["message"]
    for path, titles in {"a.py": ["ann works here"], "b.py": []}.items():
        params = types.CodeLensParams(types.TextDocumentIdentifier(desk.uri(path)))
        lenses = await desk.editor.client.text_document_code_lens_async(params)
        assert [lens.command.title for lens in lenses] == titles

    await desk.choose("a.py", 0, "Dismiss this claimed-file")
    await desk.cleared("claimed-file")
    await ann.finish()
    bob = await desk.agent("bob", "a.py")
    await desk.shown("claimed-file", "a.py")
    await bob.finish()
    await desk.cleared("claimed-file")


async def test_a_stray_write_follows_the_text_and_stays_until_it_is_resolved(desk, machine):
    desk.commit({f"{name}.py": numbered(name) for name in "abcd"})
    ann = await desk.agent("ann", "src")
    for name in "abcd":
        await ann.edit(f"{name}.py", f"{name}3 = 3", f"{name}3 = 'é😀'")
    await ann.edit("a.py", "a4 = 4", "a4 = 'é😀'")

    stray = await desk.shown_at("out-of-scope-write", "a.py", (3, 4))
    assert stray["message"] == "ann changed a.py, outside its write scopes (src)."
    assert stray["range"]["end"]["character"] == len("a4 = 'é😀'") + 1
    assert (await ann.told()).count("changed a.py") == 1

    document = desk.open("a.py")
    document.type("# one\n# two\n" + document.text)
    await desk.shown_at("out-of-scope-write", "a.py", (5, 6))

    await ann.finish()
    await desk.editor.kill()
    encodings = types.GeneralClientCapabilities(position_encodings=["utf-8"])
    desk = Desk(
        machine, await machine.editor(capabilities=types.ClientCapabilities(general=encodings))
    )
    stray = await desk.shown_at("out-of-scope-write", "a.py", (3, 4))
    assert stray["range"]["end"]["character"] == len("a4 = 'é😀'".encode())

    await desk.choose("a.py", 3, "Revert what ann did to this file")
    await desk.cleared("out-of-scope-write", "a.py")
    assert machine.read("a.py") == numbered("a")

    await desk.choose("b.py", 3, "Dismiss this out-of-scope-write")
    machine.git("commit", "-qm", "Keep it", "c.py")
    await desk.cleared("out-of-scope-write", "c.py")
    assert await desk.findings() == [("out-of-scope-write", "d.py")]

    machine.git("checkout", "d.py")
    await desk.cleared("out-of-scope-write")

    await desk.choose("a.py", 0, "Undo the last revert")
    await desk.shown_at("out-of-scope-write", "a.py", (3, 4))


async def test_replacing_the_lines_of_an_agent_at_work_is_a_collision(desk, machine):
    desk.commit({"a.py": numbered("a")})
    ann, bob = await desk.agent("ann"), await desk.agent("bob")
    await ann.edit("a.py", "a2 = 2\na3 = 3\n", "a2 = 'ann'\na3 = 'ann'\n")
    await ann.edit("a.py", "a9 = 9", "a9 = 'ann'")

    await bob.edit("a.py", "a0 = 0\n", "import os\na0 = 0\n")
    await bob.edit("a.py", "a4 = 4", "a4 = 'next to it'")
    await bob.edit("a.py", "a3 = 'ann'", 'a3="ann"')
    assert await desk.findings() == []

    await bob.edit("a.py", 'a3="ann"', "a3 = 'bob'")
    collision = await desk.shown_at("write-collision", "a.py", (4, 4))
    assert collision["severity"] == 1 and collision["relatedInformation"]
    assert "bob replaced lines of a.py that ann wrote" in collision["message"]
    assert collision["message"] in await ann.told()
    assert collision["message"] in await bob.told()

    diff = await desk.choose("a.py", 4, "Show the diff of what bob did")
    assert "+a3 = 'bob'" in diff["diff"] and "+a9" not in diff["diff"]
    await desk.choose("a.py", 4, "Message bob about this")
    assert "Please sort this out" in await bob.told()
    await desk.choose("a.py", 4, "Interrupt ann")
    assert (await desk.editor.wait(ann.id))["stopReason"] == "cancelled"

    await bob.edit("a.py", "a9 = 'ann'", "a9 = 'bob'")
    [collision] = (await desk.editor.call("finding/list"))["findings"]
    assert collision["lines"] == [{"first": 4, "last": 4}]


async def test_a_change_inside_a_claim_names_who_made_it(desk, machine):
    desk.commit({f"src/{name}.py": numbered(name) for name in "abc"})
    ann, bob = await desk.agent("ann", "src"), await desk.agent("bob")

    await bob.edit("src/a.py", "a1 = 1", "a1 = 'bob'")
    machine.write("src/b.py", numbered("b").replace("b2 = 2", "b2 = 'script'"))
    document = desk.open("src/c.py")
    document.type(document.text.replace("c3 = 3", "c3 = 'user'"))
    await desk.settle()
    document.save()

    for line, (name, who) in enumerate(
        zip("abc", ["bob", "Something outside Cadre", "The user"], strict=True), 1
    ):
        found = await desk.shown_at("foreign-write", f"src/{name}.py", (line, line))
        assert found["message"] == f"{who} changed src/{name}.py, which ann has claimed."
        assert found["message"] in await ann.told()

    await ann.finish()
    assert len(await desk.findings()) == 3
    await desk.choose("src/b.py", 2, "Revert what something outside Cadre did to this file")
    assert machine.read("src/b.py") == numbered("b")


async def test_an_editor_that_can_gets_quick_fixes_opened_diffs_and_fresh_lenses(machine):
    kinds = types.ClientCodeActionKindOptions([types.CodeActionKind.QuickFix])
    literals = types.CodeActionClientCapabilities(
        code_action_literal_support=types.ClientCodeActionLiteralOptions(kinds)
    )
    capabilities = types.ClientCapabilities(
        text_document=types.TextDocumentClientCapabilities(code_action=literals),
        window=types.WindowClientCapabilities(
            show_document=types.ShowDocumentClientCapabilities(True)
        ),
        workspace=types.WorkspaceClientCapabilities(
            code_lens=types.CodeLensWorkspaceClientCapabilities(True)
        ),
    )
    desk = Desk(machine, editor := await machine.editor(capabilities=capabilities))
    desk.commit({"a.py": numbered("a")})
    desk.open("a.py")
    ann = await desk.agent("ann", "docs")
    await editor.until(lambda: editor.seen("workspace/codeLens/refresh"))
    await ann.edit("a.py", "a1 = 1", "a1 = 2")
    await desk.shown("out-of-scope-write", "a.py")

    # lsprotocol's client takes any action that has a command for a bare command.
    raw, protocol = [], editor.client.protocol
    record, protocol.on_message = protocol.on_message, raw.append
    await desk.actions("a.py", 1)
    protocol.on_message = record
    fix = next(message["result"][0] for message in raw if "result" in message)
    assert (fix["kind"], fix["diagnostics"][0]["code"]) == ("quickfix", "out-of-scope-write")

    await editor.command(fix["command"]["command"], *fix["command"]["arguments"])
    [shown] = editor.seen("window/showDocument")
    assert "+a1 = 2" in Path(unquote(shown["uri"]).removeprefix("file://")).read_text()
    with pytest.raises(Refused) as refused:
        await editor.command(fix["command"]["command"], {"findingId": "gone"})
    assert refused.value.code == "NOT_FOUND"


async def test_a_todo_comment_can_be_delegated(desk, model):
    desk.commit({"a.js": "let todo = TODO;\nrun(); /* TODO: retry twice */\n"})
    desk.open("a.js")
    assert await desk.actions("a.js", 0) == {}

    job = await desk.choose("a.js", 1, "Delegate this TODO to an agent")

    await desk.editor.wait(job["jobId"])
    assert "a.js:2 asks, then remove it:\nTODO: retry twice" in "".join(model.requests[0].texts)


async def test_a_workflow_files_own_diagnostics_and_lens_go_out_beside_the_findings(desk, machine):
    path = ".agents/workflows/review.py"
    machine.write(path, "phase('one')\nfor in\n")
    document = desk.open(path)
    await desk.agent("ann", ".agents")

    await desk.shown_at("invalid-script", path, (1, 1))
    await desk.shown("claimed-file", path)
    params = types.CodeLensParams(types.TextDocumentIdentifier(document.uri))
    lenses = await desk.editor.client.text_document_code_lens_async(params)
    assert [lens.command.title for lens in lenses] == ["ann works here", "Run workflow"]

    document.type("phase('one')\n")
    await desk.cleared("invalid-script")
    assert desk.diagnostics("claimed-file", path)


async def test_a_claim_on_everything_leaves_out_what_is_not_the_workspaces(desk, machine):
    desk.commit({"a.py": numbered("a"), "../library.py": numbered("library")})
    await desk.agent("ann", ".")
    await desk.agent("bob", "**/*.py", "**/*.md")
    machine.write(".cadre/notes.md", "")
    for path in ("../library.py", ".git/HEAD", ".cadre/notes.md", "a.py"):
        desk.open(path)

    findings = (await desk.editor.call("finding/list"))["findings"]
    assert {finding.get("path") for finding in findings} == {"a.py", None}


async def test_a_commit_ends_a_finding_whatever_else_is_done_to_the_file(desk, machine):
    desk.commit({"a.py": numbered("a")})
    ann = await desk.agent("ann", "src")
    await ann.edit("a.py", "a1 = 1", "a1 = 'draft'")
    await ann.edit("a.py", "'draft'", "'ann'")
    await ann.finish()
    await desk.editor.kill()

    desk.commit({"a.py": machine.read("a.py") + "committed = True\n"})
    machine.write("a.py", machine.read("a.py") + "later = True\n")
    assert await Desk(machine, await machine.editor()).findings() == []


async def test_a_finding_goes_with_a_stash_and_comes_back_with_it(desk, machine):
    desk.commit({"a.py": numbered("a"), "b.py": numbered("b"), "src/c.py": numbered("c")})
    machine.write("a.py", numbered("a") + "uncommitted = True\n")
    ann = await desk.agent("ann", "src")
    await ann.edit("a.py", "a1 = 1", "a1 = 'draft'")
    await ann.edit("a.py", "'draft'", "'ann'")
    await ann.edit("b.py", "b1 = 1\n", "")
    await ann.edit("src/c.py", "c1 = 1", "c1 = 'ann'")
    await ann.write("new.py", "new = 1\n")
    strays = [("out-of-scope-write", path) for path in ("a.py", "b.py", "new.py")]
    assert await desk.findings() == strays

    machine.git("stash", "-qu")
    await desk.cleared("out-of-scope-write")
    assert await caught_up(desk, "1.mark") == []
    machine.write("a.py", numbered("a").replace("a1 = 1", "a1 = 'user'"))
    assert await caught_up(desk, "2.mark") == []

    machine.write("a.py", numbered("a"))
    machine.git("stash", "pop", "-q")
    await desk.shown_at("out-of-scope-write", "a.py", (1, 1))
    assert await caught_up(desk, "3.mark") == strays
    machine.write("a.py", "# Above.\n" + machine.read("a.py").replace("'ann'", "'edited'"))
    await desk.shown_at("out-of-scope-write", "a.py", (2, 2))

    desk.commit()
    await desk.cleared("out-of-scope-write")


async def test_a_change_that_was_undone_by_hand_is_not_blamed_for_later_edits(desk, machine):
    desk.commit({"a.py": numbered("a")})
    ann = await desk.agent("ann", "src")
    await ann.edit("a.py", "a1 = 1", "a1 = 'ann'")

    machine.git("restore", "a.py")
    assert await desk.findings() == []
    machine.write("a.py", numbered("a").replace("a1 = 1", "a1 = 'user'"))
    assert await desk.findings() == []
