"""Unsaved text is the truth, in this window and in others."""

import pytest
from lsprotocol import types

from tests.checkout.desk import Desk, numbered


async def test_an_agent_reads_unsaved_text_and_changes_it_only_through_the_editor(desk, machine):
    machine.write("a.py", numbered("a"))
    ann = await desk.agent("ann")
    document = desk.open("a.py")
    document.type("typed = 1\n" + document.text)
    await desk.settle()

    assert "typed = 1" in await ann.read("a.py")
    assert "commands still see the saved text" in await ann.edit("a.py", "a1 = 1", "a1 = 'ann'")
    assert document.text == "typed = 1\n" + numbered("a").replace("a1 = 1", "a1 = 'ann'")
    assert machine.read("a.py") == numbered("a")

    document.type(document.text + "more = 2\n")
    await desk.settle()
    assert "changed by the user" in await ann.write("a.py", "Lost?\n")

    def type_first(params):
        desk.editor.on_edit = document.apply
        document.type("just = 'in time'\n" + document.text)
        return document.apply(params)

    desk.editor.on_edit = type_first
    await ann.edit("a.py", "a5 = 5", "a5 = 'ann'")
    assert document.text.startswith("just") and "a5 = 'ann'" in document.text

    def skip_and_say_applied(params):
        type_first(params)
        return types.ApplyWorkspaceEditResult(applied=True)

    desk.editor.on_edit = skip_and_say_applied
    await ann.edit("a.py", "a7 = 7", "a7 = 'ann'")
    assert document.text.count("just") == 2 and "a7 = 'ann'" in document.text

    desk.editor.on_edit = lambda params: types.ApplyWorkspaceEditResult(applied=False)
    assert "the editor did not take the edit" in await ann.edit("a.py", "a6 = 6", "a6 = 'ann'")
    assert machine.read("a.py") == numbered("a")

    document.save()
    await ann.changes("revert")
    assert (
        machine.read("a.py") == "just = 'in time'\n" * 2 + f"typed = 1\n{numbered('a')}more = 2\n"
    )


async def test_a_clean_document_is_not_unsaved_while_the_editor_catches_up(desk, machine):
    machine.write("a.py", "one\r\n")
    ann = await desk.agent("ann")
    document = desk.open("a.py")
    await desk.settle()

    await ann.edit("a.py", "one", "two")
    await ann.edit("a.py", "two", "three")
    document.type("two\n")
    await desk.settle()
    await ann.edit("a.py", "three", "four")

    assert machine.read("a.py") == "four\r\n"
    assert not desk.editor.seen("workspace/applyEdit")

    document.type("discarded\n")
    document.close()
    await desk.settle()
    assert await ann.read("a.py") == "1\tfour"


@pytest.mark.sandbox
async def test_a_revert_does_not_claim_to_undo_what_lies_under_unsaved_text(desk, machine):
    machine.write("a.py", numbered("a"))
    ann = await desk.agent("ann")
    document = desk.open("a.py")
    document.type("typed = 1\n" + document.text)
    await ann.bash("echo ann >> a.py")

    [skipped] = (await ann.changes("revert"))["skipped"]
    assert "Save or discard" in skipped["reason"]
    document.close()
    await ann.changes("revert")
    assert machine.read("a.py") == numbered("a")


async def test_typing_lands_where_the_editor_says_after_emoji_and_form_feeds(desk, machine):
    machine.write("a.txt", "a\fb\u2028c\n😀 and a long line\n")
    ann = await desk.agent("ann")
    at = types.Range(types.Position(1, 7), types.Position(1, 8))
    desk.open("a.txt").type("", types.TextDocumentContentChangePartial(at, "one"))
    await desk.settle()

    assert await ann.read("a.txt") == "1\ta\fb\u2028c\n2\t😀 and one long line"


@pytest.mark.sandbox
async def test_two_windows_share_claims_findings_and_unsaved_text(desk, machine):
    desk.commit({f"src/{name}.py": numbered(name) for name in "abc"})
    other = Desk(machine, await machine.editor())
    document = other.open("src/a.py")
    document.type("unsaved = True\n" + document.text)
    ann = await desk.agent("ann", "src")
    bob = await other.agent("bob", "src/b.py")

    for window in (desk, other):
        await window.shown("scope-overlap", "src/b.py")
    assert (await ann.told()).count("have both claimed") == 1
    assert "unsaved changes in another window" in await ann.edit("src/a.py", "a1 = 1", "a1 = 2")

    await bob.bash("echo bob >> src/c.py")
    document.save()
    for window in (desk, other):
        assert "bob changed" in (await window.shown("foreign-write", "src/c.py"))[0]["message"]
        assert "The user" in (await window.shown("foreign-write", "src/a.py"))[0]["message"]
    assert (await bob.changes("list"))["files"] == [{"path": "src/c.py", "added": 1, "removed": 0}]
    assert len(await desk.findings()) == 3

    document.type("unsaved again\n")
    await other.settle()
    await other.editor.kill()
    await desk.cleared("scope-overlap")
    assert await ann.edit("src/a.py", "a1 = 1", "a1 = 2") == "Edited src/a.py."


async def test_an_edit_is_not_repeated_when_the_editors_answer_leaves_it_in_doubt(desk, machine):
    machine.write("a.py", numbered("a"))
    ann = await desk.agent("ann")
    document = desk.open("a.py")
    document.type("typed = 1\n" + document.text)

    def apply_and_type_on(params):
        desk.editor.on_edit = document.apply
        document.type(document.text.replace("a5 = 5\n", "a5 = 5\nadded = 12\n"))
        return types.ApplyWorkspaceEditResult(applied=True)

    desk.editor.on_edit = apply_and_type_on
    assert "outcome unknown" in await ann.edit("a.py", "a5 = 5\n", "a5 = 5\nadded = 1\n")
    assert document.text.count("added") == 1

    desk.editor.on_edit = lambda params: None
    assert "did not take the edit" in await ann.edit("a.py", "a6 = 6", "a6 = 'ann'")


@pytest.mark.sandbox
async def test_a_save_is_faulted_only_for_what_it_brings(desk, machine):
    desk.commit({"a.py": numbered("a")})
    ann = await desk.agent("ann")
    document = desk.open("a.py")
    document.type(document.text + "typed = 1\n")
    await ann.edit("a.py", "a1 = 1", "a1 = 'ann'")
    document.type(document.text.replace("a4 = 4", "a4 = 'before the claim'"))
    document.save()

    bob = await desk.agent("bob", "a.py")
    await bob.bash("true")
    document.type(document.text.replace("a8 = 8", "a8 = 'user'"))
    await desk.settle()
    document.save()

    [found] = await desk.shown("foreign-write", "a.py")
    assert (found["range"]["start"]["line"], found["range"]["end"]["line"]) == (8, 8)


async def test_unsaved_text_counts_in_a_file_that_is_also_open_through_a_link(desk, machine):
    machine.write("a.md", "saved\n")
    (machine.root / "link.md").symlink_to("a.md")
    ann = await desk.agent("ann")
    document, linked = desk.open("a.md"), desk.open("link.md")
    document.type("typed\n")
    await desk.settle()
    assert await ann.read("link.md") == "1\ttyped"

    linked.type("typed in the link\n")
    linked.close()
    desk.editor.on_edit = document.apply
    await desk.settle()
    await ann.edit("a.md", "typed", "edited")
    assert (document.text, machine.read("a.md")) == ("edited\n", "saved\n")
