"""Changes from outside: what is watched, and what must not raise a flood."""

import asyncio
import os
import sys

import pytest

from tests.checkout.desk import Desk, caught_up, numbered, watches
from tests.support.editor import CADRE
from tests.support.model import Calls, call


@pytest.mark.skipif(sys.platform != "linux", reason="counts inotify watches")
async def test_only_claimed_folders_that_are_not_ignored_are_watched(desk, machine):
    desk.commit({".gitignore": "build/\n", "src/a/x.py": "", "docs/deep/x.md": ""})
    for number in range(300):
        machine.write(f"src/build/{number}/out.o", "")
        machine.write(f"src/node_modules/{number}/index.js", "")
    reader = await desk.agent("reader")
    await reader.read("src/a/x.py")
    assert watches(desk.editor) == 0

    await desk.agent("ann", "src")
    machine.write("src/build/7/out.o", "changed")
    assert await caught_up(desk, "1.mark") == []
    assert await caught_up(desk, "2.mark") == []
    assert watches(desk.editor) == len([".", "src", "src/a"])

    await caught_up(desk, "new/deeper/3.mark")
    await caught_up(desk, "new/deeper/4.mark")
    os.rename(machine.root / "src/new", machine.root / "src/build/old")
    await caught_up(desk, "new/deeper/5.mark")
    await caught_up(desk, "new/deeper/6.mark")


async def test_saving_and_formatting_raise_no_false_findings(desk, machine):
    desk.commit({f"src/{name}.py": numbered(name) for name in "abc"})
    ann = await desk.agent("ann", "src")
    await ann.edit("src/a.py", "a1 = 1", "a1 = call('x',y)")
    await caught_up(desk, "1.mark")

    document = desk.open("src/a.py")
    document.type(document.text.replace("call('x',y)", 'call(\n    "x",\n    y,\n)'))
    document.save()
    os.rename(machine.root / "src/b.py", machine.root / "src/b.py~")
    machine.write("src/b.py", numbered("b"))
    os.unlink(machine.root / "src/b.py~")
    os.chmod(machine.root / "src/b.py", 0o755)
    machine.write("src/.env", "KEY=secret\n")
    assert await caught_up(desk, "2.mark") == []

    draft = machine.write("src/c.py.tmp42", numbered("c").replace("c5 = 5", "c5 = 50"))
    os.replace(draft, machine.root / "src/c.py")
    await desk.shown_at("foreign-write", "src/c.py", (5, 5))
    assert await caught_up(desk, "3.mark") == [("foreign-write", "src/c.py")]

    await ann.changes("revert")
    assert machine.read("src/a.py") == numbered("a")


async def test_a_rename_or_a_huge_file_is_one_finding_and_a_mass_change_is_counted(desk, machine):
    desk.commit({"src/a.py": numbered("a")} | {f"src/old/{n}.py": f"n = {n}\n" for n in range(300)})
    ann = await desk.agent("ann", "src")
    await caught_up(desk, "1.mark")

    os.rename(machine.root / "src/a.py", machine.root / "src/b.py")
    [renamed] = await desk.shown("foreign-write", "src/b.py")
    assert "renamed src/a.py to src/b.py" in renamed["message"]
    with open(machine.root / "src/huge.bin", "wb") as huge:
        huge.truncate(2**31)
    assert len(await caught_up(desk, "2.mark")) == 2

    os.rename(machine.root / "src/old", machine.root / "src/new")
    [first] = await desk.shown("foreign-write", "src/new/0.py")
    assert first["message"].endswith("The same goes for 290 more files.")
    assert len(await caught_up(desk, "3.mark")) == 12
    assert (await ann.told()).count("more files") == 1


async def test_a_branch_switch_raises_no_findings_and_pauses_agents_before_they_write(
    desk, machine
):
    desk.commit({f"src/{number}.py": "old\n" for number in range(200)})
    machine.git("checkout", "-qb", "other")
    machine.git("rm", "-q", "src/1.py")
    desk.commit({f"src/{number}.py": "new\n" for number in range(100, 300)})
    machine.git("checkout", "-q", "main")
    ann = await desk.agent("ann", "src")
    await ann.write("notes.txt", "Written on main.\n")
    await caught_up(desk, "1.mark")

    machine.git("checkout", "-q", "other")
    assert await caught_up(desk, "2.mark") == [("out-of-scope-write", "notes.txt")]

    assert "new" in await ann.read("src/100.py")
    ann.order(Calls(call("write", file_path="src/late.py", content="late\n")))
    await desk.editor.until_status(ann.id, "interrupted")
    assert not (machine.root / "src/late.py").exists()

    for declined in (ann.changes("revert"), desk.editor.call("session/resume", sessionId=ann.id)):
        outcome, question = await asyncio.gather(
            declined, desk.answer("Cancel"), return_exceptions=True
        )
        assert outcome.code == "BRANCH_CHANGED"
        assert "on main" in question and "now on other" in question
    assert (machine.root / "notes.txt").exists()

    await asyncio.gather(
        desk.editor.call("session/resume", sessionId=ann.id), desk.answer("Resume here")
    )
    assert "not started" in (await ann.ready()).results[-1]
    await ann.write("src/late.py", "late\n")
    assert machine.read("src/late.py") == "late\n"


@pytest.mark.sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="lowers the limit of inotify watches")
async def test_without_watches_it_says_so_once_and_still_checks_at_each_write(machine, monkeypatch):
    # A user namespace has a limit of its own, so nothing else on the machine runs out.
    limited = machine.home / "cadre"
    limited.write_text(
        "#!/bin/sh\nexec unshare --map-root-user sh -c "
        f"'echo 1 > /proc/sys/user/max_inotify_watches && exec \"$0\" serve' '{CADRE}'\n"
    )
    limited.chmod(0o755)
    monkeypatch.setattr("tests.support.editor.CADRE", str(limited))
    desk = Desk(machine, await machine.editor())
    desk.commit({"src/a.py": numbered("a"), "src/b.py": numbered("b")})
    ann = await desk.agent("ann", "src")
    await desk.editor.until(lambda: desk.editor.seen("window/showMessage"))
    bob = await desk.agent("bob", "docs")

    await ann.read("src/a.py")
    machine.write("src/a.py", numbered("a") + "outside = 1\n")
    assert "changed by something outside Cadre" in await ann.write("src/a.py", "")
    await desk.shown_at("foreign-write", "src/a.py", (12, 12))
    await bob.bash("echo bob >> src/b.py")
    await desk.shown_at("foreign-write", "src/b.py", (12, 12))

    [warning] = desk.editor.seen("window/showMessage")
    assert "max_user_watches" in warning["message"]


async def test_a_file_changed_before_it_was_first_seen_is_not_taken_for_new(desk, machine):
    desk.commit({"README.md": ""})
    machine.write("src/untracked.py", numbered("a"))
    lock = machine.root / ".git/index.lock"  # Holds the first sweep back.
    lock.touch()
    await desk.agent("ann", "src")
    machine.write("src/untracked.py", edited := numbered("a") + "more = True\n")
    lock.unlink()

    [found] = await desk.shown("foreign-write", "src/untracked.py")
    assert "changed src/untracked.py" in found["message"]
    reverted = await desk.editor.call("finding/revert", id=found["data"]["id"])
    assert reverted["paths"] == [] and machine.read("src/untracked.py") == edited
