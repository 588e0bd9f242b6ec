"""Reviewing, applying and discarding from a terminal."""

import json

from tests.support.model import call
from tests.worktrees.isolated import leftovers, run_writing


async def test_a_user_reviews_applies_some_files_and_discards_the_rest(desk, machine):
    id = (await run_writing(desk, {"c.py": "c = 1\n", "d.py": "d = 1\n"}))["sessionId"]
    root = (await desk.editor.get(id))["parentId"]

    assert f"cadre apply {id}" in machine.cadre("diff", root).stderr
    assert "+c = 1" in machine.cadre("diff", id).stdout
    applied = machine.cadre("apply", id, "c.py")
    assert (applied.returncode, applied.stdout, machine.read("c.py")) == (0, "c.py\n", "c = 1\n")

    assert "Kept the worktree" in machine.cadre("gc", "--older-than", "0").stderr
    refused = machine.cadre("delete", root)
    assert refused.returncode == 1 and "d.py" in refused.stderr
    assert machine.cadre("delete", root, "--discard").returncode == 0
    assert leftovers(machine) == [] and not (machine.root / "d.py").exists()


async def test_a_task_can_be_run_in_a_worktree_and_applied(desk):
    machine = desk.machine
    desk.model.script("GO", call("write", file_path="c.py", content="c = 1\n"))

    done = machine.cadre("run", "--worktree", "--json", "GO")

    id = json.loads(done.stdout)["id"]
    assert done.returncode == 0 and f"cadre apply {id}" in done.stderr
    assert not (machine.root / "c.py").exists()

    [root] = json.loads(machine.cadre("list", "--json").stdout)["sessions"]
    assert "has ended" in machine.cadre("send", root["id"], "GO on").stderr
    assert machine.cadre("apply", root["id"]).returncode == 0 and machine.read("c.py") == "c = 1\n"
    machine.cadre("revert", id)
    assert f"cadre revert --undo {id}" in machine.cadre("apply", id).stderr


async def test_a_moved_workspace_names_and_keeps_the_work_that_waits(desk):
    machine = desk.machine
    desk.model.script("GO", call("write", file_path="c.py", content="c = 1\n"))
    session = json.loads(machine.cadre("run", "--worktree", "--json", "GO").stdout)
    await desk.editor.close()
    home, machine.root = machine.root, machine.root.rename(machine.root.with_name("moved"))

    for command in ("diff", "apply"):
        refused = machine.cadre(command, session["id"])
        assert refused.returncode == 1 and session["worktree"] in refused.stderr
    assert session["worktree"] in machine.cadre("gc", "--older-than", "0").stderr

    machine.root = machine.root.rename(home)
    assert machine.cadre("apply", session["id"]).stdout == "c.py\n"
