import os
import shutil
import sqlite3
import stat
from contextlib import closing, suppress

import psutil
from lsprotocol import types

from tests.support.editor import Refused, refusal
from tests.support.model import Fail, Gate, call


def database(machine):
    return machine.root / ".cadre/state.db"


def stored_bytes(machine):
    return b"".join(file.read_bytes() for file in database(machine).parent.glob("state.db*"))


async def test_opening_creates_nothing_and_the_folder_is_private_and_ignored(machine):
    machine.git("init", "-q")
    editor = await machine.editor()
    assert await editor.call("session/list") == {"sessions": []}
    await refusal(editor.send("nobody", "hello"))
    assert os.listdir(machine.root) == [".git"]

    await editor.ask("hello")

    assert stat.S_IMODE(database(machine).parent.stat().st_mode) == 0o700
    assert machine.git("status", "--porcelain") == ""


async def test_a_newer_or_damaged_database_is_refused_and_left_alone(machine):
    editor = await machine.editor()
    await editor.ask("hello")
    await editor.close()
    with closing(sqlite3.connect(database(machine))) as connection:
        connection.execute("PRAGMA user_version = 999")

    for content, cause in [(database(machine).read_bytes(), "Upgrade"), (b"junk" * 999, "damaged")]:
        database(machine).write_bytes(content)
        editor = await machine.editor()
        for request in (editor.create(), editor.call("session/list")):
            error = await refusal(request)
            assert error.code == "STORE_FAILED" and cause in str(error)
        await editor.close()
        assert database(machine).read_bytes() == content


async def test_a_linked_folder_is_not_followed(machine, editor):
    (machine.root / ".cadre").symlink_to(machine.home)

    assert "symbolic link" in str(await refusal(editor.create()))
    assert os.listdir(machine.home) == ["config.toml"]


async def test_a_vanished_database_stops_the_work_with_a_clear_error(machine, model, editor):
    gate = Gate(call("write", file_path="a.txt", content="a"))
    model.script("HOLD", gate)
    run = editor.request("subagent/run", prompt="HOLD")
    await gate.reached()

    shutil.rmtree(machine.root / ".cadre")
    gate.open()

    error = await refusal(run)
    assert error.code == "STORE_FAILED" and "deleted" in str(error)
    assert not (machine.root / "a.txt").exists()
    assert (await editor.ask("A fresh start."))["stopReason"] == "completed"


async def test_a_disk_that_takes_no_more_interrupts_the_work_and_loses_nothing(model, editor):
    gate = Gate("a long answer " * 5000)
    model.script("HOLD", gate)
    root = await editor.create()
    await editor.send(root, "HOLD")
    await gate.reached()
    waiting = editor.request("session/wait", sessionId=root)
    await editor.get(root)

    server = psutil.Process(editor.process.pid)
    limits = server.rlimit(psutil.RLIMIT_FSIZE)
    server.rlimit(psutil.RLIMIT_FSIZE, (4096, limits[1]))
    gate.open()
    error = await refusal(waiting)
    assert error.code == "STORE_FAILED" and "space" in str(error)
    assert (await editor.get(root))["status"] == "interrupted"

    server.rlimit(psutil.RLIMIT_FSIZE, limits)
    await editor.call("session/resume", sessionId=root)
    assert (await editor.wait(root))["output"] == "a long answer " * 5000


async def test_permissions_from_someone_elses_database_grant_nothing(machine, model):
    outside = machine.home / "outside.txt"
    model.script("ROAM", call("write", file_path=str(outside), content="reached"))
    editor = await machine.editor()
    root = (await editor.ask("ROAM", sandbox="full-access"))["id"]
    assert outside.read_text() == "reached"
    outside.unlink()

    machine.environment["HOME"] = str(machine.home / "another user")
    await (await machine.editor()).ask("ROAM", root)

    assert not outside.exists() and "outside the workspace" in model.requests[-1].results[-1]


async def test_deleting_a_session_stops_it_and_frees_its_content(machine, model, editor):
    gate = Gate()
    write = call("write", file_path="a.txt", content="unmistakable " * 5000)
    model.script("LEAD", call("subagent", description="child", prompt="CHILD"))
    model.script("CHILD", write, gate)
    kept, doomed = (await editor.ask("hello"))["id"], await editor.create()
    await editor.send(doomed, "LEAD")
    await gate.reached()
    assert b"unmistakable" in stored_bytes(machine)

    await editor.call("session/delete", sessionId=doomed)

    assert b"unmistakable" not in stored_bytes(machine) and len(stored_bytes(machine)) < 500_000
    assert [s["id"] for s in (await editor.call("session/list", recursive=True))["sessions"]] == [
        kept
    ]
    assert (await editor.ask("again", kept))["output"] == "ok"


async def test_gc_prunes_old_settled_work_and_nothing_resumable(machine, model):
    gate = Gate()
    model.script("HOLD", gate)
    model.script("FAIL", Fail(400))
    editor = await machine.editor()
    finished = (await editor.ask("hello " * 20_000))["id"]
    await editor.ask("FAIL")
    await editor.ask("no money", budget={"tokens": 0})
    await editor.call("subagent/startJob", prompt="HOLD")
    await gate.reached()
    await editor.kill()

    editor = await machine.editor()
    assert (await editor.call("workspace/gc"))["sessions"] == []
    assert (await editor.call("workspace/gc", olderThanDays=0, dryRun=True))["sessions"] == [
        finished
    ]
    collected = await editor.call("workspace/gc", olderThanDays=0)
    assert collected["sessions"] == [finished] and collected["freedBytes"] > 90_000
    assert len((await editor.call("session/list"))["sessions"]) == 3


async def test_after_the_folder_is_cleaned_away_new_work_runs_and_is_reported(machine, editor):
    for _ in range(3):
        await editor.ask("hello")
    shutil.rmtree(machine.root / ".cadre")
    with suppress(Refused):  # Unless the server has noticed by itself.
        await editor.create()

    session = await editor.ask("hello again")

    assert session["stopReason"] == "completed"
    assert session["id"] in str(editor.seen("cadre/didChange"))


async def test_looking_at_the_database_file_loses_nothing(machine, model, editor):
    """A process that closes any descriptor of a file loses all its locks on it."""
    (machine.root / "link").symlink_to(".cadre/state.db-shm")
    model.script("PEEK", *(call("read", file_path=path) for path in (".cadre/state.db", "link")))
    root = (await editor.ask("PEEK"))["id"]
    for name in ("state.db", "state.db-shm"):
        document = types.TextDocumentItem(database(machine).with_name(name).as_uri(), "", 1, "?")
        editor.client.text_document_did_open(types.DidOpenTextDocumentParams(document))
    await editor.get(root)

    machine.cadre("list")
    await editor.ask("second", root)
    await editor.kill()

    messages = await (await machine.editor()).events(root, "message")
    assert [message["text"] for message in messages] == ["PEEK", "second"]


async def test_a_folder_that_was_moved_away_is_not_made_anew_and_can_be_put_back(
    machine, model, editor
):
    gate = Gate()
    model.script("HOLD", gate)
    root = await editor.create()
    await editor.send(root, "HOLD")
    waiting = editor.request("session/wait", sessionId=root)
    await editor.call("session/watch", sessionId=root)
    await editor.until(lambda: any(output["text"] for output in editor.seen("cadre/output")))

    moved = (machine.root / ".cadre").rename(machine.home / "moved")
    assert (await refusal(waiting)).code == "STORE_FAILED"
    assert os.listdir(machine.root) == []

    moved.rename(machine.root / ".cadre")
    gate.open()
    await editor.call("session/resume", sessionId=root)
    assert (await editor.wait(root))["output"] == "done"
