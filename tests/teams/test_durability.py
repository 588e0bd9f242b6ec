"""Teams across `kill -9`, and across two servers."""

import asyncio
import json
import sqlite3
from contextlib import closing
from itertools import pairwise

from tests.support.editor import Refused, refusal
from tests.support.model import Calls, Gate, call
from tests.teams.crew import mail, until_shown, update


def query(machine, sql):
    with closing(sqlite3.connect(machine.root / ".cadre/state.db")) as database, database:
        return database.execute(sql).fetchall()


async def resumed(machine, team):
    team = team.seen_from(await machine.editor())
    await team.editor.call("session/resume", sessionId=team.id)
    return team


async def test_fifty_messages_arrive_once_and_in_order_through_kills(machine, team, model):
    def send_more(request):
        """Like a model, it repeats only the calls that it is told were not started."""
        calls = [call for message in request.messages for call in message.calls]
        made = zip(calls, request.results, strict=True)
        done = {
            json.loads(c.arguments)["text"] for c, result in made if "not started" not in result
        }
        left = [n for n in range(50) if f"#{n}" not in done][:10]
        letters = [mail("bem" if n == 17 else "ben", f"#{n}") for n in left]
        return Calls(*letters) if letters else "All sent."

    def kill_at(count):
        while query(machine, "SELECT count(*) FROM mail WHERE sender = 'ana'")[0][0] < count:
            pass
        team.editor.process.kill()

    await team.hire("ana", "ben")
    marker = await team.start("ana", *[send_more] * 20)
    for count in (3, 15, 24, 36):
        await asyncio.to_thread(kill_at, count)
        await team.editor.process.wait()
        team = await resumed(machine, team)
    await team.settle()

    expected = [f"#{number}" for number in range(50) if number != 17]
    assert (await team.heard("ben"))[1:] == expected
    seen = [r.texts for r in model.requests if "You are ben" in r.texts[0]][-1]
    assert [text.splitlines()[1] for text in seen[1:]] == expected
    assert [letter["status"] for letter in await team.get("mail")] == ["delivered"] * 50
    [misaddressed] = [result for result in team.results(marker) if "NOT_FOUND" in result]
    assert "Members: lead, ana, ben." in misaddressed
    assert (await team.editor.get(team.ids["ana"]))["output"] == "All sent."


async def test_a_call_whose_result_a_crash_lost_takes_effect_once(machine, team, model):
    await team.hire("ana")
    await team.create("By the user")
    calls = [
        call("wait"),
        call("task_create", subject="By the lead"),
        update(2, 1, "claim"),
        mail("ana", "Hello", wake=False),
        call("spawn_teammate", name="ben", prompt="BUSY"),
    ]
    model.script("BUSY", Gate())
    gates = [Gate(step) for step in [*calls, "Finished."]]
    marker = await team.start("lead", *gates)

    for gate, following in pairwise(gates):
        gate.open()
        await following.reached()
        await team.editor.kill()
        # The call's effect and its result are two commits. This is the state between them.
        last_result = "SELECT max(seq) FROM events WHERE kind = 'result'"
        query(machine, f"DELETE FROM events WHERE seq = ({last_result})")
        before = team.results(marker)
        team = await resumed(machine, team)
        await following.reached(2)
        assert team.results(marker) == before

    assert "By the user" in team.results(marker)[0]
    assert [task["revision"] for task in await team.get("tasks")] == [1, 2]
    assert [letter["text"] for letter in await team.get("mail")] == [marker, "Hello"]
    assert [child["label"] for child in await team.editor.children(team.id)] == ["ana", "ben"]


async def test_a_crash_while_members_are_added_leaves_no_orphan(machine, team, editor):
    params = {"teamId": team.id, "prompt": "Hello"}
    requests = [editor.request("team/spawn", name=f"mate-{n}", **params) for n in range(8)]
    first = await requests[0]
    await editor.kill()
    for request in requests:
        request.cancel()

    team = await resumed(machine, team)
    await team.settle()

    members = (await team.get("members"))[1:]
    children = await team.editor.children(team.id)
    assert [member["sessionId"] for member in members] == [child["id"] for child in children]
    assert members[0]["sessionId"] == first["sessionId"]
    assert {member["stopReason"] for member in members} == {"completed"}


async def test_a_second_server_mails_and_changes_tasks_while_the_first_runs(machine, team, model):
    await team.hire("ana")
    await team.start("lead", Gate())
    other = team.seen_from(await machine.editor())
    model.script("now yours", update(1, 2, "complete"))
    assert (await refusal(other.spawn("ben"))).code == "OWNED_ELSEWHERE"

    await other.send("ana", "From afar", wake=False)
    await other.update(await other.create(), "assign", owner="ana")
    await other.editor.wait(team.ids["ana"])

    assert (await team.heard("ana"))[1] == "From afar"
    assert (await other.get("tasks"))[0]["status"] == "completed"

    for _ in range(10):
        task = await other.create()
        race = [crew.update(task, "claim") for crew in (team, other) * 4]
        ends = await asyncio.gather(*race, return_exceptions=True)
        assert [end.code for end in ends if isinstance(end, Refused)] == ["STALE_REVISION"] * 7


async def test_an_editor_is_told_of_tasks_whose_owner_died_with_another_server(machine, team):
    await team.hire("ana")
    other = await machine.editor()
    team.model.script("now yours", working := Gate())
    await team.update(await team.create(), "assign", owner="ana")
    await working.reached()
    await until_shown(other, "task-1", owner="ana", ownerStopped=False)

    await team.editor.kill()
    await until_shown(other, "task-1", ownerStopped=True)
    await other.call("session/resume", sessionId=team.id)
    await until_shown(other, "task-1", ownerStopped=False, warnings=[])
