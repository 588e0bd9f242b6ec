from tests.support.model import Calls, Gate, call
from tests.teams.crew import mail, update

WAIT = call("wait")
STANDSTILL = "Nobody else is working"


async def until_waiting(team, name):
    async def waiting():
        return (await team.editor.get(team.ids[name])).get("activity") == "wait"

    await team.editor.until(waiting)


async def test_wait_returns_at_once_when_nobody_works_or_all_wait_for_each_other(team):
    await team.hire("ana", "ben")
    assert (await team.act("lead", WAIT))[0].startswith(STANDSTILL)

    waits = {"ana": call("wait", ids=["ben"]), "ben": call("wait", ids=["ana"]), "lead": WAIT}
    gates = {name: Gate(wait) for name, wait in waits.items()}
    markers = [await team.start(name, gate) for name, gate in gates.items()]
    for name, gate in gates.items():
        gate.open()
        if name != "lead":
            await until_waiting(team, name)
    await team.settle()

    assert team.results(markers[-1])[0].startswith(STANDSTILL)
    assert all(len(team.results(marker)) == 1 for marker in markers)


async def test_wait_misses_no_change_and_reports_none_twice(team, editor):
    await team.hire("ana", "busy")
    await team.start("busy", Gate())
    task, thinking = await team.create("Seen"), Gate(WAIT)
    own = call("task_create", subject="Own")
    steps = call("task_list"), thinking, own, call("wait", timeout=0), WAIT
    marker = await team.start("ana", *steps)
    await thinking.reached()

    await team.update(await team.create("Brief"), "delete")
    thinking.open()
    await team.model.until(lambda: len(team.model.seen(marker)) == len(steps))
    await until_waiting(team, "ana")
    await team.update(task, "claim")
    await editor.wait(team.ids["ana"])

    _, missed, _, nothing, live = team.results(marker)
    assert "task-2 (revision 2, deleted)" in missed and "Seen" not in missed
    assert nothing.startswith("The time is up") and "Own" not in nothing
    assert "task-1 (revision 2, in_progress" in live and "Brief" not in live


async def test_mail_ends_a_wait_and_its_sender_can_wait_for_the_answer(team):
    await team.hire("ana", "ben")
    asking, answering = Gate(Calls(mail("ben", "Which?"), WAIT)), Gate(mail("ana", "That."))
    ana, ben = await team.start("ana", asking), await team.start("ben", WAIT, answering)
    await until_waiting(team, "ben")

    asking.open()
    await answering.reached()
    answering.open()
    await team.settle()

    assert team.results(ana)[1].startswith("There is news")
    assert team.results(ben)[0].startswith("There is news")


async def test_a_wait_for_named_teammates_outlasts_changes_to_tasks(team):
    await team.hire("ana")
    await team.create()
    gate = Gate(update(1, 1, "claim"))
    await team.start("ana", gate, update(1, 2, "complete"))
    marker = await team.start("lead", call("wait", ids=["ana"]))
    await until_waiting(team, "lead")

    gate.open()
    await team.settle()

    [result] = team.results(marker)
    assert result.startswith("They have settled") and "revision 3, completed" in result
