"""What a released version stored must open, whole, in every later one."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cadre.store.connection import connect

FIXTURES = Path(__file__).parents[2] / "fixtures"

pytestmark = pytest.mark.parametrize("dump", ["format-4.sql", "format-5.sql"])


def restore(folder, dump):
    file = folder / ".cadre/state.db"
    file.parent.mkdir()
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
        connection.executescript((FIXTURES / dump).read_text(encoding="utf-8"))
    return file


def test_an_old_database_ends_with_the_schema_of_a_new_one(tmp_path, dump):
    def schema(file):
        with closing(connect(file)) as connection:
            return {row[0] for row in connection.execute("SELECT sql FROM sqlite_master")}

    assert schema(restore(tmp_path, dump)) == schema(tmp_path / "new/state.db")


async def test_stored_work_can_be_read_and_continued(machine, model, dump):
    restore(machine.root, dump)
    editor = await machine.editor()

    (run,) = (await editor.call("workflow/list"))["runs"]
    assert (await editor.call("workflow/wait", runId=run["id"]))["value"] == 3
    lead = (await editor.call("session/list"))["sessions"][-1]["id"]
    team = await editor.call("team/get", teamId=lead)
    assert [member["name"] for member in team["members"]] == ["lead", "ada", "ben", "cy"]
    assert [task["status"] for task in team["tasks"]] == ["completed"] * 3
    assert "+++ b/shop/receipt.py" in (await editor.call("changes/diff", sessionId=lead))["diff"]

    assert (await editor.ask("And now?", lead))["stopReason"] == "completed"
    assert model.requests[0].texts[0].startswith("The tests fail.")
