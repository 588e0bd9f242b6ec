import json
import subprocess
import sys

from tests.external.agents import fake
from tests.support.model import call

AS_ON_WINDOWS = """
import os, types, click.core
click.core.os = types.SimpleNamespace(**vars(os) | {"name": "nt"})
import cadre.__main__
"""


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


async def test_the_lists_titles_line_up_whatever_was_spent(machine, editor):
    machine.configure(endpoint={"prices": {"input": 3, "output": 15}})
    await editor.create(title="Unused")
    machine.cadre("run", "Priced")

    priced, unused = machine.cadre("list").stdout.splitlines()

    assert "$" in priced and priced.index("Priced") == unused.index("Unused")


def test_a_run_in_a_worktree_is_one_thing_with_its_root_and_offers_only_what_waits(
    cadre, machine, model
):
    machine.git("init")
    machine.git("commit", "--allow-empty", "-m", "Start")
    model.script("WRITE", call("write", file_path="a.txt", content="a\n"))

    looking = cadre.at_terminal("run", "--worktree", "LOOK")
    assert looking.finish() == 0
    wrote = cadre("run", "--worktree", "WRITE")

    assert "└" not in looking.text and "cadre apply" not in looking.text
    writer, looker = (row.split()[0] for row in cadre("list").stdout.splitlines())
    assert f"cadre apply {writer}" in wrote.stderr
    assert cadre("gc", "--older-than", "0", "--dry-run").stdout.startswith(looker)
    cadre("delete", looker)
    assert [root["label"] for root in cadre.roots()] == ["WRITE"]


async def test_a_prompt_is_not_expanded_where_click_would_do_that(machine, model):
    command = [sys.executable, "-c", AS_ON_WINDOWS, "run", "Explain $SOME_KEY"]
    environment = machine.environment | {"SOME_KEY": "secret"}

    subprocess.run(command, cwd=machine.root, env=environment, check=True)

    assert model.requests[0].texts[-1].endswith("Explain $SOME_KEY")
