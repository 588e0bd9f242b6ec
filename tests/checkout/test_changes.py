"""Each agent's changes: who made them, their diff, and taking them back."""

import asyncio
import os
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.checkout.desk import Desk, numbered
from tests.support.editor import refusal


def snapshot(root):
    paths = (path for path in root.rglob("*") if not {".git", ".cadre"} & set(path.parts))
    return {
        path.relative_to(root).as_posix(): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in paths
    }


async def test_a_revert_keeps_everyone_elses_edits_and_can_be_undone(desk, machine):
    machine.write("a.py", numbered("a"))
    ann, bob = await desk.agent("ann"), await desk.agent("bob")
    await ann.edit("a.py", "a1 = 1", "a1 = 'ann'")
    await bob.edit("a.py", "a2 = 2", "a2 = 'bob'")
    await ann.edit("a.py", "a8 = 8\n", "")
    await ann.write("new/deep/b.py", "b = 1\n")
    machine.write("a.py", "# By the user.\n" + machine.read("a.py"))
    everything = snapshot(machine.root)

    assert (await ann.changes("list"))["files"] == [
        {"path": "a.py", "added": 1, "removed": 2},
        {"path": "new/deep/b.py", "added": 1, "removed": 0},
    ]
    diff = (await ann.changes("diff", paths=["a.py"]))["diff"].splitlines()
    assert [line for line in diff[3:] if line[0] in "+-"] == ["-a1 = 1", "+a1 = 'ann'", "-a8 = 8"]
    assert await ann.changes("texts", path="new/deep/b.py") == {"after": "b = 1\n"}
    agents = (await desk.editor.call("changes/agents"))["agents"]
    assert [(agent["label"], agent["files"]) for agent in agents] == [("ann", 2), ("bob", 1)]

    assert await ann.changes("revert") == {"paths": ["a.py", "new/deep/b.py"]}
    assert machine.read("a.py") == "# By the user.\n" + numbered("a").replace("= 2", "= 'bob'")
    assert not (machine.root / "new").exists()
    assert await ann.changed() == []
    assert "The user reverted your changes" in await ann.told()

    await ann.changes("undoRevert")
    assert snapshot(machine.root) == everything
    assert await ann.changed() == ["a.py", "new/deep/b.py"]
    assert "The user brought back your changes to a.py and new/deep/b.py" in await ann.told()
    assert (await refusal(ann.changes("undoRevert"))).code == "NOT_FOUND"
    for wrong in ("typo.py", "../a.py", "/a\0b/c", "/" + "x" * 5000 + "/c"):
        assert (await refusal(ann.changes("revert", paths=[wrong]))).code == "NOT_FOUND"
    assert (await refusal(desk.editor.call("changes/list", sessionId="none"))).code == "NOT_FOUND"


async def test_a_conflict_writes_nothing_and_offers_the_clean_files_or_a_merge_view(desk, machine):
    desk.commit({"a.py": numbered("a"), "b.py": numbered("b")})
    root = await desk.editor.create()
    ann, bob = [await desk.agent(name, "docs", parentId=root) for name in ("ann", "bob")]
    await ann.edit("a.py", "a1 = 1", "a1 = 'ann'")
    await ann.edit("b.py", "b1 = 1", "b1 = 'ann'")
    await bob.edit("a.py", "'ann'", "'bob'")
    everything = snapshot(machine.root)

    conflict = await refusal(ann.changes("revert"))
    assert conflict.code == "MERGE_CONFLICT" and "a.py" in str(conflict)
    assert snapshot(machine.root) == everything
    merged = (await ann.changes("mergeView", path="a.py"))["merged"]
    assert "<<<<<<< now\na1 = 'bob'\n=======\na1 = 1\n>>>>>>> without ann\n" in merged

    await desk.shown("out-of-scope-write", "b.py")
    for choice, paths in [("Open a merge view", []), ("Revert the other files", ["b.py"])]:
        action = desk.choose("b.py", 1, "Revert everything that ann did")
        reverted, question = await asyncio.gather(action, desk.answer(choice))
        assert reverted["paths"] == paths and "a.py" in question
    assert desk.editor.seen("window/showMessage")[0]["message"].endswith("a.py")
    assert machine.read("b.py") == numbered("b") and "'bob'" in machine.read("a.py")

    assert await desk.editor.call("changes/revert", sessionId=root) == {"paths": ["a.py"]}
    assert machine.git("status", "--porcelain") == ""


@pytest.mark.sandbox
@pytest.mark.parametrize("with_git", [True, False])
async def test_whatever_a_command_destroys_comes_back(desk, machine, with_git):
    files = {
        "src/a.py": numbered("a"),
        "src/é 1.bin": b"\0\xff",
        "run.sh": "true\n",
        "crlf.txt": "a\r\n",
    }
    for path, content in files.items():
        machine.write(path, content)
    (machine.root / "run.sh").chmod(0o750)
    (machine.root / "link").symlink_to("src/a.py")
    if with_git:
        desk.commit({".gitattributes": "*.txt eol=crlf\n", "large.bin": b"x" * 2**21})
    machine.write("src/a.py", numbered("a") + "uncommitted = True\n")
    machine.write("drafts/untracked.txt", "Only here.\n")
    machine.write(".gitignore", "build/\n")
    machine.write("build/kept.o", "Ignored until the command unignores it.\n")
    everything = snapshot(machine.root)
    machine.write("untracked.bin", b"y" * 2**21)
    ann = await desk.agent("ann")

    await ann.bash("git stash; git clean -fdq -e build; mv src lib; chmod 600 run.sh")
    await ann.bash("rm -rf .gitignore drafts link *.txt *.bin; echo new > lib/a.py; touch src")
    assert "build/kept.o" not in await ann.changed()
    reverted = await ann.changes("revert")

    assert [skipped["path"] for skipped in reverted["skipped"]] == ["untracked.bin"]
    assert snapshot(machine.root) == everything


@pytest.mark.sandbox
async def test_a_change_is_given_to_an_agent_only_if_nobody_else_could_have_made_it(desk, machine):
    desk.commit({f"{name}.py": numbered(name) for name in "abcde"})
    root = await desk.editor.create()
    ann, bob = [await desk.agent(name, parentId=root) for name in ("ann", "bob")]
    await ann.bash("true")
    machine.write("e.py", "Between two commands.\n")

    async with ann.running("echo ann >> a.py"):
        await bob.edit("a.py", "a1 = 1", "a1 = 'bob'")
        document = desk.open("c.py")
        document.type("By the user.\n")
        await desk.settle()
        document.save()
        await bob.bash("rm b.py")
    await bob.bash("sed -i 's/ = /=/' d.py")

    assert await ann.changes("list") == {
        "files": [{"path": "a.py", "added": 1, "removed": 0}],
        "uncertain": [{"path": "b.py", "candidates": "ann or bob"}],
    }
    assert await bob.changed() == ["a.py", "d.py"]
    of_both = (await desk.editor.call("changes/list", sessionId=root))["files"]
    assert [file["path"] for file in of_both] == ["a.py", "b.py", "d.py"]

    reverted = await desk.editor.command("cadre.review.revert", {"sessionId": bob.id})
    assert "b.py: ann or bob changed it" in desk.editor.seen("window/showMessage")[0]["message"]
    assert reverted["paths"] == ["a.py", "d.py"]
    assert [skipped["path"] for skipped in reverted["skipped"]] == ["b.py"]
    assert machine.read("a.py") == numbered("a") + "ann\n"
    await bob.changes("revert", paths=["b.py"])
    assert machine.read("b.py") == numbered("b")


@pytest.mark.sandbox
async def test_an_ignored_file_that_a_command_touches_is_not_taken_for_one_it_created(
    desk, machine
):
    desk.commit({".gitignore": "*.local\n", "forced.txt": "Tracked.\n"})
    machine.write(".git/info/exclude", "forced.txt\n")
    machine.write("notes.local", "Mine.\n")
    ann, bob = await desk.agent("ann"), await desk.agent("bob")

    async with ann.running("echo more >> notes.local; rm forced.txt"):
        await bob.edit("notes.local", "Mine", "Ours")

    assert await ann.changes("revert") == {"paths": ["forced.txt"]}
    assert machine.read("notes.local") == "Ours.\nmore\n"


@pytest.mark.sandbox
async def test_a_shutdown_in_the_middle_of_a_command_still_records_its_changes(desk, machine):
    machine.write("a.py", numbered("a"))
    ann = await desk.agent("ann")
    async with ann.running("rm a.py", wait=False):
        await desk.editor.client.shutdown_session()

    ann.desk = Desk(machine, await machine.editor())
    assert await ann.changed() == ["a.py"]


@pytest.mark.sandbox
async def test_what_a_command_did_is_recorded_after_an_interrupt_or_a_crash(desk, machine):
    machine.write("a.py", numbered("a")), machine.write("b.py", numbered("b"))
    ann, bob = await desk.agent("ann"), await desk.agent("bob")
    async with ann.running("rm a.py", wait=False):
        await desk.editor.call("session/interrupt", sessionId=ann.id)
        await desk.editor.wait(ann.id)
    assert await ann.changed() == ["a.py"]

    async with bob.running("rm b.py", wait=False):
        await desk.editor.kill()
    bob.desk = Desk(machine, await machine.editor())

    [doubt] = (await bob.changes("list"))["uncertain"]
    assert doubt == {"path": "b.py", "candidates": "bob or something outside Cadre"}
    await bob.changes("revert", paths=["b.py"])
    assert machine.read("b.py") == numbered("b")


@pytest.mark.sandbox
async def test_secrets_stay_out_of_the_database_and_deleting_a_session_frees_its_content(
    desk, machine
):
    def stored():
        with closing(sqlite3.connect(machine.root / ".cadre/state.db")) as database:
            rows = database.execute("SELECT content FROM blobs UNION SELECT content FROM baseline")
            return b"".join(content or b"" for (content,) in rows)

    machine.write(".env", "the-key"), machine.write("a.txt", "A plain file")
    ann = await desk.agent("ann")
    await ann.read("a.txt")
    assert b"A plain file" not in stored()

    await ann.bash("echo draft > b.txt")
    assert b"A plain file" in stored() and b"draft" in stored() and b"the-key" not in stored()

    await ann.finish()
    await desk.editor.call("session/delete", sessionId=(await desk.editor.get(ann.id))["parentId"])
    assert stored() == b""

    bob = await desk.agent("bob")
    await bob.bash("rm a.txt")
    await bob.changes("revert")
    assert machine.read("a.txt") == "A plain file"


@pytest.mark.sandbox
async def test_a_revert_never_deletes_a_file_that_was_only_ignored_before(desk, machine):
    desk.commit({".gitignore": "local.cfg\nout/\n"})
    for path in ("local.cfg", "out/deep/data.txt", "out/replaced.txt"):
        machine.write(path, "mine\n")
    agent = await desk.agent("agent")
    await agent.bash(
        "echo more | tee -a local.cfg out/deep/data.txt new.txt; "
        "sed -i s/mine/ours/ out/replaced.txt; : > .gitignore"
    )
    await agent.bash("touch out/later.txt")

    reverted = await agent.changes("revert")
    assert reverted["paths"] == [".gitignore", "new.txt", "out/later.txt"]
    kept = {skipped["path"]: machine.read(skipped["path"]) for skipped in reverted["skipped"]}
    assert kept == {
        "local.cfg": "mine\nmore\n",
        "out/deep/data.txt": "mine\nmore\n",
        "out/replaced.txt": "ours\n",
    }


@pytest.mark.sandbox
async def test_a_revert_removes_the_folders_that_the_agent_made_and_no_others(desk, machine):
    for folder in ("logs", "data/raw"):
        (machine.root / folder).mkdir(parents=True)
    everything = snapshot(machine.root)
    ann = await desk.agent("ann")
    await ann.write("logs/new/a.txt", "")
    await ann.write("logs/new/b.txt", "")
    await ann.bash("mkdir -p made/deep; touch data/raw/c.txt")
    await ann.write("made/deep/d.txt", "")
    written = snapshot(machine.root)

    await ann.changes("revert", paths=["logs/new/a.txt"])
    await ann.changes("undoRevert")
    assert snapshot(machine.root) == written
    await ann.changes("revert", paths=["logs/new/a.txt"])
    await ann.changes("revert")
    assert snapshot(machine.root) == everything


@pytest.mark.sandbox
async def test_a_file_that_agents_may_not_write_is_not_blamed_on_a_running_command(desk, machine):
    machine.write(".vscode/settings.json", "{}")
    ann = await desk.agent("ann", "src")
    async with ann.running():
        machine.write(".vscode/settings.json", '{"editor.fontSize": 14}')

    assert await ann.changed() == [] and await desk.findings() == []


@pytest.mark.sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no such names")
async def test_a_name_that_is_not_utf8_stands_in_nobodys_way(desk, machine):
    odd = os.fsdecode(b"caf\xe9")
    desk.commit({f"{odd}.txt": "", f"{odd}/a.txt": "", "a.py": numbered("a")})
    ann = await desk.agent("ann", ".")

    assert await ann.bash("rm a.py") == "(no output)"
    assert await ann.changes("revert") == {"paths": ["a.py"]}
    for path in (f"{odd}.py", "b.py"):
        machine.write(path, "new = True\n")
    await desk.shown("foreign-write", "b.py")
    isolated = await desk.agent("isolated", isolation="worktree")
    assert await isolated.changed() == []
