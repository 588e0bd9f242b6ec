from tests.support.editor import refusal
from tests.support.model import Calls, Gate, call
from tests.teams.crew import codes, mail, update

TASK_TOOLS = {"task_create", "task_update", "task_list"}


async def test_a_root_gets_the_team_tools_with_its_first_teammate(team, editor, model):
    await editor.ask("Hello", team.id)
    assert [member["name"] for member in await team.get("members")] == ["lead"]
    assert not TASK_TOOLS & set(model.requests[-1].tools)

    await team.hire("api-tests")
    teammate = model.requests[-1]
    await editor.ask("Again", team.id)

    assert TASK_TOOLS | {"spawn_teammate", "interrupt_agent"} < set(model.requests[-1].tools)
    assert TASK_TOOLS | {"send_message", "wait", "list_agents"} < set(teammate.tools)
    assert not {"spawn_teammate", "interrupt_agent", "subagent"} & set(teammate.tools)
    assert "You are api-tests" in teammate.texts[0]
    [child] = await editor.children(team.id)
    assert (child["label"], child["lifecycle"]) == ("api-tests", "continuable")
    assert (await team.get("members"))[1] == {
        "name": "api-tests",
        "sessionId": child["id"],
        "status": "settled",
        "stopReason": "completed",
    }
    assert (await refusal(editor.call("team/get", teamId=child["id"]))).code == "NOT_FOUND"


async def test_names_are_kebab_case_and_never_reused_and_eight_is_the_limit(team, editor):
    for name in ("Ana", "a b", "-a", "a--b", "é", "a\n", "lead", "user", "parent", ""):
        assert (await refusal(team.spawn(name))).code == "INVALID_PARAMS"
    assert (await refusal(team.spawn("ana", agent="unknown"))).code == "NOT_FOUND"
    assert not (await editor.get(team.id))["team"]

    await team.hire("ana", *(f"mate-{number}" for number in range(7)))
    assert (await refusal(team.spawn("ninth"))).code == "LIMIT_EXCEEDED"

    await editor.call("session/delete", sessionId=team.ids["ana"])
    assert "has been used" in str(await refusal(team.spawn("ana")))
    assert (await refusal(team.send("ana", "Hello"))).code == "NOT_FOUND"
    await team.hire("ninth")
    assert len(await editor.children(team.id)) == 8


async def test_teammates_pass_the_same_gate_as_any_child(machine, team):
    machine.configure(limits={"max_depth": 0})
    assert (await refusal(team.spawn("ana"))).code == "DEPTH_EXCEEDED"
    assert len(await team.get("members")) == 1


async def test_only_the_lead_adds_and_interrupts_teammates(team, editor, model):
    gate = Gate()
    model.script("BUSY", gate)
    await team.hire("ana")
    await team.spawn("ben", "BUSY")
    await gate.reached()
    calls = call("spawn_teammate", name="cy", prompt="Hello"), call("interrupt_agent", id="ben")

    marker = await team.start("ana", Calls(*calls))
    await editor.wait(team.ids["ana"])
    assert codes(team.results(marker)) == ["UNAUTHORIZED"] * 2

    *_, listed = await team.act("lead", *calls, call("list_agents"))
    assert "lead (you): running" in listed and "ben: settled (cancelled)" in listed
    assert [member["name"] for member in await team.get("members")] == ["lead", "ana", "ben", "cy"]


async def test_a_lead_that_ends_its_turn_is_woken_by_a_report(editor, model):
    gate = Gate("FOUND it")
    model.script("LEAD", call("spawn_teammate", name="ana", prompt="SEARCH"), "They are at work.")
    model.script("SEARCH", gate)
    model.script("FOUND", "Ana found it.")
    root = await editor.create(team=True)
    await editor.send(root, "LEAD")
    await editor.until_status(root, "waiting")

    gate.open()

    assert (await editor.wait(root))["output"] == "Ana found it."


async def test_a_teammate_of_the_user_wakes_the_lead_only_for_work_it_wanted(team, model):
    await team.hire("ana")
    assert len(model.requests) == 1

    await team.act("lead", call("task_create", subject="Wanted"))
    await team.act("ana", update(1, 1, "claim"), update(1, 2, "complete"))

    assert len(await team.heard("lead", "notice")) == 2


async def test_a_forked_teammate_begins_with_the_bytes_of_its_lead(team, editor, model):
    await editor.call("session/configure", sessionId=team.id, team=True)
    await editor.ask("Some history", team.id)
    await team.spawn("ana", provider="fork")
    await team.settle()

    lead, fork = model.requests
    assert (fork.body["tools"], fork.system) == (lead.body["tools"], lead.system)
    assert fork.texts[0] == "Some history"


async def test_a_lead_still_reaches_children_that_are_not_teammates(team, editor, model):
    await team.hire("ana")
    started = await editor.call("subagent/startContinuable", parentId=team.id, prompt="Hello")
    child = team.ids["child"] = started["childId"]
    await team.settle()
    assert not TASK_TOOLS & set(model.requests[-1].tools)

    results = await team.act("lead", mail(child, "More"), call("wait", ids=[child]))

    assert results[0] == f"Sent to {child}." and f"{child} (continuable" in results[1]
    assert codes(await team.act("ana", mail(child, "Not yours"))) == ["NOT_FOUND"]
    assert await team.heard("child") == ["Hello", "More"]
