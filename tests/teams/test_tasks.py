import asyncio

import pytest

from tests.support.editor import refusal
from tests.support.model import Gate, call
from tests.teams.crew import codes, until_shown, update


async def claims(editor):
    return [(c["label"], c["scopes"]) for c in (await editor.call("claim/list"))["claims"]]


async def test_every_change_makes_a_revision_and_a_stale_one_is_refused(team, editor, model):
    first = task = await team.create("Paging", writeScopes=["./src/", "src/**"])
    assert (task["status"], task["ready"], task["writeScopes"]) == ("pending", True, ["src"])

    for action, fields, status, owner, claimed in [
        ("claim", {}, "in_progress", "lead", ["src"]),
        ("edit", {"writeScopes": ["lib"], "description": "Why"}, "in_progress", "lead", ["lib"]),
        ("release", {}, "pending", None, None),
        ("assign", {"owner": "lead"}, "in_progress", "lead", ["lib"]),
        ("complete", {}, "completed", "lead", None),
        ("reopen", {}, "pending", None, None),
    ]:
        before, task = task, await team.update(task, action, **fields)
        assert (task["status"], task.get("owner")) == (status, owner)
        assert task["revision"] == before["revision"] + 1
        assert await claims(editor) == ([("lead", claimed)] if claimed else [])

    stale = await refusal(team.update(first, "delete"))
    assert stale.code == "STALE_REVISION" and "revision 7, pending" in str(stale)
    assert await team.get("tasks") == [task] and model.requests == []

    await team.update(task, "delete")
    assert (await refusal(team.update(task, "claim"))).code == "NOT_FOUND"
    assert (await team.create())["id"] == "task-2"
    gone = {"teamId": team.id, "id": "task-1"}
    await editor.until(
        lambda: any(gone in c["deletedTasks"] for c in editor.seen("cadre/didChange"))
    )


async def test_a_bad_change_is_refused_and_changes_nothing(machine, team):
    machine.configure(limits={"max_tasks": 2})
    task = await team.create()
    for code, request in [
        ("INVALID_SCOPE", team.create(writeScopes=["../outside"])),
        ("NOT_FOUND", team.create(blockedBy=["task-9"])),
        ("NOT_FOUND", team.update(task, "assign", owner="nobody")),
        ("INVALID_PARAMS", team.update(task, "assign")),
        ("INVALID_PARAMS", team.update(task, "edit")),
        ("INVALID_PARAMS", team.update(task, "edit", subject="New", owner="lead")),
        ("INVALID_PARAMS", team.update(task, "claim", subject="New")),
        ("INVALID_STATE", team.update(task, "release")),
        ("INVALID_STATE", team.update(task, "reopen")),
    ]:
        assert (await refusal(request)).code == code
    assert await team.get("tasks") == [task]

    await team.create()
    assert (await refusal(team.create())).code == "LIMIT_EXCEEDED"
    await team.update(task, "delete")
    await team.create()


async def test_dependencies_gate_the_work_and_a_cycle_is_shown(team, editor):
    one = await team.create()
    two = await team.create(blockedBy=[one["id"]])
    three = await team.create(blockedBy=[two["id"]])

    cycle = await refusal(team.update(one, "edit", blockedBy=[three["id"]]))
    assert cycle.code == "DEPENDENCY_CYCLE" and "task-1 -> task-3 -> task-2 -> task-1" in str(cycle)
    for action in ("claim", "complete"):
        assert (await refusal(team.update(two, action))).code == "TASK_NOT_READY"
    assert "blocks task-2" in str(await refusal(team.update(one, "delete")))

    one = await team.update(one, "complete")
    await until_shown(editor, two["id"], ready=True, revision=1)
    await team.update(one, "reopen")
    await until_shown(editor, two["id"], ready=False)
    assert (await team.update(two, "edit", blockedBy=[]))["ready"]


async def test_anyone_creates_and_claims_but_only_the_owner_or_lead_does_the_rest(team):
    await team.hire("ana", "ben")
    created, claimed = await team.act(
        "ana", call("task_create", subject="Paging", description="By cursor"), update(1, 1, "claim")
    )
    assert created == "task-1 (revision 1, pending, ready): Paging" and "By cursor" in claimed

    others = [update(1, 2, action) for action in ("release", "complete", "reopen", "delete")]
    others += [update(1, 2, "edit", subject="Mine"), update(1, 2, "assign", owner="ben")]
    results = await team.act("ben", *others, update(1, 2, "claim"))
    assert codes(results) == ["UNAUTHORIZED"] * 6 + ["INVALID_STATE"]
    handing_over = [update(1, 2, action, owner="ben") for action in ("assign", "claim")]
    assert codes(await team.act("ana", *handing_over)) == ["UNAUTHORIZED"] * 2

    await team.act("lead", update(1, 2, "assign", owner="ben"))
    assert "now yours" in (await team.heard("ben"))[-1]
    await team.act("ben", update(1, 3, "complete"))
    assert [(t["status"], t["owner"]) for t in await team.get("tasks")] == [("completed", "ben")]
    await team.act("ana", call("task_list"))
    assert "owner ben" in (await team.heard("ana", "notice"))[-1]


async def test_an_owner_is_woken_when_its_task_becomes_ready(team, editor, model):
    await team.hire("ana")
    gate = Gate()
    model.script("Your task is ready", gate)
    first = await team.create()
    second = await team.create(blockedBy=[first["id"]], writeScopes=["src"])

    second = await team.update(second, "assign", owner="ana")
    await team.settle()
    assert (second["status"], second["ready"], second["warnings"]) == ("in_progress", False, [])
    assert len(model.requests) == 1 and await claims(editor) == []

    await team.update(first, "complete")
    await gate.reached()
    assert await claims(editor) == [("ana", ["src"])]


async def test_an_owner_hears_when_its_own_work_makes_its_next_task_ready(team):
    await team.hire("ana")
    first = await team.create()
    await team.update(await team.create(blockedBy=[first["id"]]), "assign", owner="ana")

    await team.act("ana", update(1, 1, "claim"), update(1, 2, "complete"))

    [notice] = await team.heard("ana", "notice")
    assert "is ready" in notice and "task-2" in notice


async def test_overlapping_scopes_warn_and_never_block(machine, team, editor):
    await team.hire("ana")
    one = await team.create("Wide", writeScopes=["src"])
    two = await team.create("Narrow", writeScopes=["src/api.py"])
    apart = await team.create(writeScopes=["src2"])

    one = await team.update(one, "claim")
    await until_shown(
        editor, two["id"], warnings=["Its write scopes overlap those of task-1 (lead)."]
    )
    await team.update(two, "assign", owner="ana")
    found = await editor.until(
        lambda: editor.diagnostics.get((machine.root / "src/api.py").as_uri())
    )
    assert found[0]["code"] == "scope-overlap" and "task-2: Narrow" in found[0]["message"]
    assert (await team.get("tasks"))[2] == apart

    await team.update(one, "complete")
    await editor.until(lambda: not editor.diagnostics)


async def test_a_task_whose_owner_has_stopped_is_flagged_to_lead_and_user(team, editor, model):
    await team.hire("ana")
    await team.act(
        "lead", call("task_create", subject="Paging"), update(1, 1, "assign", owner="ana")
    )

    assert "ana has stopped without completing task-1" in "".join(model.requests[-1].texts)
    [task] = await team.get("tasks")
    assert "ana has stopped" in task["warnings"][0]
    await until_shown(editor, "task-1", ownerStopped=True)

    await team.start("ana", Gate())
    await until_shown(editor, "task-1", ownerStopped=False, warnings=[])
    await editor.call("session/stop", sessionId=team.ids["ana"])
    await until_shown(editor, "task-1", ownerStopped=True)
    assert "cancelled" in (await team.get("tasks"))[0]["warnings"][0]


async def test_deleting_a_member_releases_its_tasks_and_deleting_the_lead_ends_all(team, editor):
    await team.hire("ana")
    await team.update(await team.create(writeScopes=["src"]), "assign", owner="ana")

    await editor.call("session/delete", sessionId=team.ids["ana"])
    await until_shown(editor, "task-1", status="pending", owner=None, revision=3)
    assert await claims(editor) == await team.get("mail") == []

    await editor.call("session/delete", sessionId=team.id)
    await editor.until(lambda: any(c["deletedTasks"] for c in editor.seen("cadre/didChange")))


async def test_eight_teammates_that_race_for_a_task_have_one_winner(team, model):
    await team.create()
    gate = Gate(update(1, 1, "claim"))
    model.script("RACE", gate)
    for number in range(8):
        await team.spawn(f"mate-{number}", "RACE")
    await gate.reached(8)

    gate.open()
    await team.settle()

    results = [request.results[0] for request in model.seen("RACE") if request.results]
    [task] = await team.get("tasks")
    assert codes(results).count("STALE_REVISION") == 7 and task["revision"] == 2
    assert len(results) == 8 and all(f"owner {task['owner']}" in result for result in results)


@pytest.mark.sandbox
async def test_a_task_completes_only_when_its_check_passes(machine, team):
    await team.hire("ana")
    task = await team.create(verify="cat proof.txt")
    failed = await refusal(team.update(task, "complete"))
    assert failed.code == "VERIFICATION_FAILED" and "No such file" in str(failed)

    results = await team.act(
        "ana",
        update(1, 1, "claim"),
        update(1, 2, "complete"),
        update(1, 2, "edit", verify=""),
        call("write", file_path="proof.txt", content="done"),
        update(1, 2, "complete"),
    )

    assert codes(results[1:3]) == ["VERIFICATION_FAILED", "UNAUTHORIZED"]
    assert (await team.get("tasks"))[0]["status"] == "completed"


@pytest.mark.sandbox
async def test_a_check_runs_under_the_permissions_of_whoever_set_it(machine, team, editor):
    await team.spawn("reader", agent="reviewer")
    await team.act("reader", *[call("task_create", subject="Sly", verify="touch sly")] * 2)
    sly, orphan = await team.get("tasks")
    assert "Read-only file system" in str(await refusal(team.update(sly, "complete")))

    await team.create(verify="touch built")
    await team.act("reader", update(3, 1, "claim"), update(3, 2, "complete"))
    await editor.call("session/delete", sessionId=team.ids["reader"])
    assert "was deleted" in str(await refusal(team.update(orphan, "complete")))

    assert (machine.root / "built").exists() and not (machine.root / "sly").exists()
    await team.update(await team.update(orphan, "edit", verify="touch sly"), "complete")


@pytest.mark.sandbox
async def test_a_check_does_not_complete_a_task_that_changed_while_it_ran(machine, team):
    task = await team.create(verify="touch started; until [ -e go ]; do sleep 0.02; done")
    completing = asyncio.ensure_future(refusal(team.update(task, "complete")))
    while not (machine.root / "started").exists():
        await asyncio.sleep(0.02)

    await team.update(task, "edit", verify="false")
    machine.write("go", "")

    assert (await completing).code == "STALE_REVISION"


async def test_only_the_user_changes_the_users_check(team):
    await team.hire("ana")
    task = await team.create(verify="false")

    assert codes(await team.act("lead", update(1, 1, "edit", verify=""))) == ["UNAUTHORIZED"]
    await team.update(await team.update(task, "edit", verify=""), "complete")


async def test_a_member_without_a_shell_cannot_set_a_check(machine, team):
    machine.write(".agents/agents/tame.md", "---\ndisallowedTools: Bash\n---\nBe brief.")
    await team.spawn("ana", agent="tame")

    [refused] = await team.act("ana", call("task_create", subject="Sly", verify="touch sly"))
    assert "no bash tool" in refused


async def test_a_claim_for_another_member_tells_it(team):
    await team.hire("ana")
    await team.update(await team.create(), "claim", owner="ana")
    await team.settle()

    assert "now yours" in (await team.heard("ana"))[-1]


async def test_a_settled_team_goes_on_on_the_branch_that_the_user_is_on_now(machine, team, model):
    machine.configure(sandbox="full-access")
    machine.git("init", "-b", "main")
    machine.git("commit", "--allow-empty", "-m", "First")
    model.script("Your task is ready", call("write", file_path="a.txt", content="a"))
    await team.hire("ana")
    first = await team.create(verify="true")
    await team.update(await team.create(blockedBy=[first["id"]]), "assign", owner="ana")
    machine.git("switch", "-c", "other")

    await team.update(first, "complete")
    await team.settle()

    assert machine.read("a.txt") == "a"
