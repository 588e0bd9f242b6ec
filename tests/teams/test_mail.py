import asyncio

from tests.support.editor import refusal
from tests.support.model import Calls, Gate
from tests.teams.crew import Crew, codes, mail


async def statuses(team):
    return [letter["status"] for letter in await team.get("mail")]


async def test_quiet_mail_waits_for_the_turn_that_waking_mail_starts(team, editor, model):
    await team.hire("ana", "ben")
    assert (await team.send("ben", "One", wake=False))["status"] == "queued"
    await team.act("ana", mail("ben", "Two", wake=False))
    assert await team.heard("ben") == ["Stand by."]
    assert await statuses(team) == ["queued", "delivered", "queued"]

    await team.act("ana", mail("ben", "Three"), mail("parent", "Four"))

    assert await team.heard("ben") == ["Stand by.", "One", "Two", "Three"]
    letters = [m for m in await team.get("mail") if m["to"] != "ana"]
    assert [(m["from"], m["to"], m["wake"], m["status"]) for m in letters] == [
        ("user", "ben", False, "delivered"),
        ("ana", "ben", False, "delivered"),
        ("ana", "ben", True, "delivered"),
        ("ana", "lead", True, "delivered"),
    ]
    texts = next(request.texts for request in model.requests if "One" in request.texts)
    assert texts[2] == f'<agent_message from="ana ({team.ids["ana"]})">\nTwo\n</agent_message>'
    assert any(team.id in change["teams"] for change in editor.seen("cadre/didChange"))


async def test_a_repeated_id_is_the_same_message_to_each_member(team, editor):
    await team.hire("ana", "ben")
    editor.notify("team/send", teamId=team.id, to="ana", text="Once", messageId="m")
    await asyncio.gather(*(team.send(to, "Once", messageId="m") for to in ("ana", "ben") * 3))
    await team.settle()

    receipt = await team.send("ana", "Twice", messageId="m")

    assert receipt == {"messageId": "m", "status": "delivered"}
    assert await team.heard("ana") == await team.heard("ben") == ["Stand by.", "Once"]
    assert len(await team.get("mail")) == 2


async def test_bad_mail_is_refused_with_the_cause(team):
    await team.hire("ana")
    unknown = await refusal(team.send("anna", "Hello"))
    assert unknown.code == "NOT_FOUND" and "Members: lead, ana." in str(unknown)
    assert codes(await team.act("ana", mail("ana", "Me"))) == ["INVALID_PARAMS"]

    largest = "é" * 32 * 1024
    assert (await refusal(team.send("ana", largest + "."))).code == "LIMIT_EXCEEDED"
    await team.send("ana", largest, wake=False)
    for number in range(63):
        await team.send("ana", "Hello", wake=False, messageId=str(number))
    assert (await refusal(team.send("ana", "65th", wake=False))).code == "LIMIT_EXCEEDED"
    assert (await team.send("ana", "Hello", messageId="0"))["status"] == "queued"

    assert (await refusal(team.send("ana", "Wake up."))).code == "LIMIT_EXCEEDED"
    await team.settle()
    assert largest in await team.heard("ana")
    await team.send("ana", "There is room again.")


async def test_a_team_shows_only_its_latest_mail_and_the_start_of_each(machine, team):
    machine.configure(limits={"max_pending_mail": 500})
    texts = [f"{number:03}" * 1000 for number in range(210)]
    await asyncio.gather(*(team.send("lead", text, wake=False) for text in texts))

    letters = await team.get("mail")

    assert [letter["text"] for letter in letters] == [text[:2000] for text in texts[10:]]
    assert all(letter["textCut"] for letter in letters)


async def test_mail_that_finds_the_pool_full_goes_when_a_slot_frees(machine, team, editor, model):
    await team.hire("ana", "ben")
    machine.configure(limits={"max_active_subagents": 1})
    gate = Gate()
    marker = await team.start("ana", mail("ben", "From ana"), gate)
    await gate.reached()

    await team.send("ben", "From the user")
    assert team.results(marker)[0].startswith("Queued for ben")
    assert await statuses(team) == ["delivered", "queued", "queued"]
    gate.open()
    await team.settle()

    assert await team.heard("ben") == ["Stand by.", "From ana", "From the user"]


async def test_only_the_users_mail_wakes_a_member_that_the_user_interrupted(team, editor):
    await team.hire("ana", "ben")
    await editor.call("session/interrupt", sessionId=team.ids["ben"])

    [result] = await team.act("ana", mail("ben", "Wake up"))
    assert "Only the user" in result and await team.heard("ben") == ["Stand by."]

    await team.send("ben", "Go on")
    await team.settle()
    assert await team.heard("ben") == ["Stand by.", "Wake up", "Go on"]


async def test_a_lead_that_first_hears_by_mail_is_still_told_its_persona(editor, model):
    team = Crew(editor, model, await editor.create(agent="reviewer"))
    await team.send("lead", "Hello")
    await team.settle()
    assert "You review code" in model.requests[0].texts[0]


async def test_teammates_that_answer_each_other_for_ever_stop_at_the_budget(editor, model):
    team = Crew(editor, model, await editor.create(budget={"tokens": 30_000}))
    await team.hire("ana", "ben")
    model.script("PING", Calls(mail("ana", "PONG"), usage=(990, 10)))
    model.script("PONG", Calls(mail("ben", "PING"), usage=(990, 10)))

    await team.send("ben", "PING")
    lead = await team.settle()

    assert "budget" in [member.get("stopReason") for member in await team.get("members")]
    assert len(await team.get("mail")) > 5
    assert lead["status"] == "settled" and lead["budget"]["spentTokens"] < 35_000
