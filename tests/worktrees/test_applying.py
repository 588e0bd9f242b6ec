"""Reviewing and applying a worktree's changes, and when the worktree goes."""

import shutil

import pytest

from tests.checkout.desk import numbered
from tests.checkout.test_changes import snapshot
from tests.support.editor import refusal
from tests.worktrees.isolated import folder_of, isolated, leftovers, run_writing, until


@pytest.mark.sandbox
async def test_changes_are_shown_merged_with_the_users_and_can_be_reverted(desk, machine):
    desk.commit({"one/same.txt": "1\n", "two/same.txt": "2\n"})
    child = await isolated(desk)
    await child.edit("a.py", "a1 = 1", "a1 = 'child'")
    await child.write("build/report.md", "Written to an ignored folder.\n")
    await child.bash(
        "rm b.py; printf '\\0\\1' > data.bin; chmod +x data.bin; touch build/out.o .env; "
        "mv one three; mv two one; mv three two"
    )
    machine.write("a.py", numbered("a").replace("a2 = 2", "a2 = 'user'"))
    before = snapshot(machine.root)

    files = ["a.py", "b.py", "build/report.md", "data.bin", "one/same.txt", "two/same.txt"]
    assert await child.changed() == files and (await child.changes("list"))["unapplied"]
    diff = await child.changes("diff", paths=["a.py"])
    assert diff["unapplied"] and "+a1 = 'child'" in diff["diff"] and "user" not in diff["diff"]
    assert await child.changes("texts", path="b.py") == {"before": numbered("b"), "unapplied": True}
    assert (await desk.editor.call("changes/agents"))["agents"] == [
        {"sessionId": child.id, "label": "iso", "files": 6, "unapplied": 6}
    ]
    assert (await refusal(child.changes("apply", paths=["typo.py"]))).code == "NOT_FOUND"

    assert await child.changes("apply") == {"paths": files}
    assert "a1 = 'child'\na2 = 'user'\n" in machine.read("a.py")
    assert machine.read("data.bin") == "\0\1" and (machine.root / "data.bin").stat().st_mode & 0o100
    assert machine.read("one/same.txt") == "2\n" and not (machine.root / "b.py").exists()
    assert await child.changed() == files and "unapplied" not in await child.changes("list")

    applied = snapshot(machine.root)
    assert await child.changes("apply") == {"paths": []}
    assert await child.changes("apply", paths=["a.py"]) == {"paths": []}
    assert snapshot(machine.root) == applied

    await child.edit("a.py", "'child'", "'again'")
    assert await child.changes("apply") == {"paths": ["a.py"]}
    assert "a1 = 'again'\na2 = 'user'\n" in machine.read("a.py")
    await child.changes("revert")
    assert snapshot(machine.root) == before


@pytest.mark.sandbox
async def test_a_folder_goes_with_its_last_file_only_if_it_went_in_the_worktree(desk, machine):
    desk.commit({"emptied/a.txt": "", "removed/deep/a.txt": ""})
    child = await isolated(desk)
    await child.bash("rm -r emptied/a.txt removed")

    await child.changes("apply")
    assert (machine.root / "emptied").is_dir() and not (machine.root / "removed").exists()


async def test_a_conflict_applies_nothing_and_unsaved_text_is_merged_in_the_editor(desk, machine):
    child = await isolated(desk)
    await child.edit("a.py", "a1 = 1", "a1 = 'child'")
    await child.edit("b.py", "b1 = 1", "b1 = 'child'")
    machine.write("a.py", numbered("a").replace("a1 = 1", "a1 = 'user'"))
    document = desk.open("b.py")
    document.type(typed := f"# Typed.\n{document.text}")

    refused = await refusal(child.changes("apply"))
    assert refused.code == "MERGE_CONFLICT" and "a.py" in str(refused) and document.text == typed
    plan = await child.changes("planApply")
    assert (plan["clean"], plan["conflicts"]) == (["b.py"], ["a.py"])
    view = await child.changes("mergeView", path="a.py")
    assert view["unapplied"] and view["base"] == numbered("a")
    assert "a1 = 'user'\n=======\na1 = 'child'\n" in view["merged"]

    result = await child.changes("apply", cleanOnly=True)
    assert result["paths"] == ["b.py"] and result["skipped"][0]["path"] == "a.py"
    assert document.text == typed.replace("b1 = 1", "b1 = 'child'")
    assert machine.read("b.py") == numbered("b") and await child.changed() == ["a.py"]

    assert await child.changes("discard", paths=["a.py"]) == {"paths": ["a.py"]}
    assert await child.changes("apply") == {"paths": []} and "'user'" in machine.read("a.py")


async def test_a_one_shots_worktree_goes_once_nothing_waits_in_it(desk, machine):
    await run_writing(desk, {})
    await until(lambda: not leftovers(machine))

    id = (await run_writing(desk, {"c.py": "", "d.py": ""}))["sessionId"]
    await desk.editor.call("changes/apply", sessionId=id, paths=["c.py"])
    assert (await folder_of(desk.editor, id) / "d.py").exists()
    await desk.editor.call("changes/apply", sessionId=id)
    assert leftovers(machine) == []
    assert await desk.editor.call("changes/revert", sessionId=id) == {"paths": ["c.py", "d.py"]}


async def test_unapplied_changes_are_deleted_only_on_the_users_word(desk, machine, editor):
    child = await isolated(desk)
    await child.write("c.py", "c = 1\n")
    root = (await editor.get(child.id))["parentId"]
    machine.git("worktree", "add", "-q", mine := machine.home / "mine")
    shutil.rmtree(mine)

    refused = await refusal(editor.call("session/delete", sessionId=root))
    assert refused.code == "INVALID_STATE" and "c.py" in str(refused)
    assert (await editor.get(child.id))["status"] == "running"

    await editor.call("session/delete", sessionId=root, discard=True)
    assert [path.name for path in leftovers(machine)] == ["mine"]


async def test_gc_keeps_what_is_unapplied_even_without_its_session(desk, machine, editor):
    idle = await isolated(desk)
    await idle.finish()
    id = (await run_writing(desk, {"c.py": "c = 1\n"}))["sessionId"]
    folder = await folder_of(editor, id)

    await editor.call("workspace/gc", olderThanDays=0, dryRun=True)
    assert idle.folder.exists()
    collected = await editor.call("workspace/gc", olderThanDays=0)
    assert collected["keptWorktrees"] == [str(folder)] and not idle.folder.exists()
    await editor.kill()

    editor = await machine.editor()
    assert (await editor.call("changes/diff", sessionId=id))["diff"].endswith("+c = 1\n")
    await editor.kill()

    shutil.rmtree(machine.root / ".cadre")
    editor = await machine.editor()
    assert (await editor.call("workspace/gc"))["keptWorktrees"] == [str(folder)]
    (folder / "c.py").unlink()
    assert (await editor.call("workspace/gc"))["keptWorktrees"] == leftovers(machine) == []


async def test_an_editor_without_the_extension_shows_what_waits_in_a_worktree(desk):
    child = await isolated(desk)
    await child.edit("a.py", "a1 = 1", "a1 = 'child'")

    shown = await desk.editor.command("cadre.review.showDiff", {"sessionId": child.id})
    assert "+a1 = 'child'" in shown["diff"]
