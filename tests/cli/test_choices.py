import json

from tests.external.agents import fake


async def test_an_external_agent_needs_no_model_and_comes_with_its_caveats(machine):
    machine.configure(model=None, providers={"x": fake(machine)})
    machine.write("flow.py", "await agent('say(\"scripted\")')")

    done = machine.cadre("run", "--provider", "x", "say('from outside')")
    flow = machine.cadre("workflow", "flow.py", "--provider", "x")

    assert (done.returncode, done.stdout) == (0, "from outside\n") and "sandbox" in done.stderr
    assert (flow.returncode, flow.stdout) == (0, "scripted\n")
    assert machine.cadre("run", "--provider", "nobody", "hi").returncode == 2


async def test_a_kind_of_agent_can_be_chosen(machine, model):
    done = machine.cadre("run", "--agent", "reviewer", "--json", "Look at this.")

    assert json.loads(done.stdout)["sandbox"] == "read-only"
    assert "You review code" in model.requests[0].texts[0]


async def test_the_list_shows_the_newest_work_unless_asked_for_all(machine, editor):
    for number in range(21):
        await editor.create(title=f"work {number}.")

    newest, everything = machine.cadre("list"), machine.cadre("list", "--all")

    assert (
        "work 0." not in newest.stdout and "work 20." in newest.stdout and "--all" in newest.stderr
    )
    assert len(everything.stdout.splitlines()) == 21
