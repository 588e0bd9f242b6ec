"""Working in a worktree: who gets one, and that the main checkout is out of reach from it."""

import pytest

from tests.checkout.desk import numbered
from tests.support.editor import refusal
from tests.support.model import Calls, call
from tests.teams.crew import Crew, update
from tests.worktrees.isolated import folder_of, isolated

DEFINITION = "---\nname: apart\ndescription: Works apart.\nisolation: worktree\n---\nWork.\n"


@pytest.mark.sandbox
async def test_commands_cannot_write_the_main_checkout_or_see_what_it_hides(desk, machine):
    machine.write(".env", "TOKEN=hunter2\n")
    other, child = await isolated(desk, "other"), await isolated(desk)
    main = f"'{machine.root}'"

    assert await child.bash("pwd; git status --short") == str(child.folder)
    assert await child.bash(f"head -1 {main}/a.py") == "a0 = 0"
    assert "Read-only" in await child.bash(f"echo x >> {main}/a.py")
    assert "Read-only" in await child.bash("echo x > .git")
    hidden = await child.bash(f"cat {main}/.env; ls -A {main}/.cadre")
    assert hidden.startswith("# Hidden from agents") and "\n" not in hidden
    assert await child.bash("ls -A ..") == child.folder.name != other.folder.name
    assert machine.read("a.py") == numbered("a")


async def test_file_tools_and_search_work_on_the_worktree_alone(desk, machine):
    machine.configure(sandbox="full-access")
    child = await isolated(desk)
    machine.write("later.py", "needle = 1\n")

    assert "Read it first" in await child.write("a.py", "")
    await child.edit("a.py", "a1 = 1", "needle = 2")
    assert await child.do("grep", pattern="needle") == "a.py:2:needle = 2"
    assert await child.do("glob", pattern="*.py") == "a.py\nb.py"
    assert "outside the workspace" in await child.write(str(machine.root / "c.py"), "")

    await child.read("b.py")
    (child.folder / "b.py").write_text("changed = 1\n")
    assert "since you read it" in await child.write("b.py", "")
    assert machine.read("a.py") == numbered("a") and not (machine.root / "c.py").exists()


@pytest.mark.sandbox
async def test_the_users_filters_and_files_are_not_drawn_in_by_what_a_child_leaves(desk, machine):
    desk.commit({"docs/notes.txt": "public\n"})
    (machine.home / "notes.txt").write_text("private\n")
    child = await isolated(desk)
    machine.git("config", "filter.mark.clean", f"touch '{machine.home}/ran'; cat")
    await child.bash(
        "echo '* filter=mark' > .gitattributes; git init -q inner; echo x > inner/x; "
        "rm -r docs; ln -s ~ docs; echo more >> a.py"
    )

    diff = (await child.changes("diff"))["diff"]
    assert "private" not in diff and "-public" in diff
    assert await child.changes("apply") == {
        "paths": [".gitattributes", "a.py", "docs", "docs/notes.txt", "inner/x"]
    }
    await child.finish()
    await desk.editor.call("session/delete", sessionId=child.id)
    assert not (machine.home / "ran").exists() and not (machine.root / "inner/.git").exists()
    assert (machine.home / "notes.txt").read_text() == "private\n"


async def test_it_claims_nothing_and_works_through_a_branch_switch(desk, machine):
    await desk.agent("owner", "a.py")
    child = await isolated(desk, "iso", "a.py")
    claims = (await desk.editor.call("claim/list"))["claims"]
    assert [claim["label"] for claim in claims] == ["owner"]

    machine.git("checkout", "-qb", "other")
    assert await child.edit("a.py", "a1 = 1", "a1 = 'iso'") == "Edited a.py."
    assert await desk.findings() == []

    applying = desk.editor.request("changes/apply", sessionId=child.id)
    assert "done on main" in await desk.answer("Cancel")
    assert (await refusal(applying)).code == "BRANCH_CHANGED"
    assert await child.changes("apply", confirmed=True) == {"paths": ["a.py"]}
    assert await desk.findings() == [("foreign-write", "a.py")]


async def test_a_model_isolates_by_argument_or_definition_and_hears_that_changes_wait(
    desk, machine, model
):
    machine.write(".agents/agents/apart.md", DEFINITION)
    for name in ("one", "two"):
        model.script(f"<{name}>", Calls(call("write", file_path=name, content="")), "Written.")
    by_argument = call("subagent", description="one", prompt="<one>", isolation="worktree")
    by_definition = call(
        "subagent_fork", description="two", prompt="<two>", agent="apart", mode="job"
    )
    model.script("<root>", Calls(by_argument), Calls(by_definition), Calls(call("wait")), "Done.")
    root = await desk.editor.ask("Hello.")
    await desk.editor.ask("<root>", root["id"])

    answer, started, *_ = await desk.editor.events(root["id"], "result")
    notice, *_ = await desk.editor.events(root["id"], "notice")
    for event in (answer, started, notice):
        assert "until the user applies them" in event["text"]
    assert "private git worktree" in model.seen("<two>")[0].texts[-1]
    assert not list(machine.root.glob("[ot][nw][eo]"))

    refused = await refusal(desk.editor.call("changes/apply", sessionId=root["id"]))
    for child in await desk.editor.children(root["id"]):
        assert child["id"] in str(refused)
        applied = await desk.editor.call("changes/apply", sessionId=child["id"])
        assert applied == {"paths": [child["label"]]}


async def test_descendants_share_it_and_nothing_there_reaches_the_main_checkout(desk, machine):
    machine.configure(limits={"max_depth": 3})
    child = await isolated(desk)
    below = await desk.agent("below", parentId=child.id)
    await below.write("c.py", "c = 1\n")
    assert await folder_of(desk.editor, below.id) == child.folder
    assert await child.changed() == ["c.py"] and not (machine.root / "c.py").exists()
    assert child.id in str(await refusal(below.changes("apply")))

    for method, params in [
        ("subagent/run", {"prompt": "Go.", "isolation": "worktree"}),
        ("workflow/start", {"name": "hook", "script": "return await run('touch hooked')"}),
    ]:
        refused = await refusal(desk.editor.call(method, parentId=child.id, **params))
        assert refused.code == "UNSUPPORTED_CAPABILITY"


async def test_an_isolated_teammate_neither_claims_nor_verifies_in_the_main_checkout(desk, machine):
    machine.write(".agents/agents/apart.md", DEFINITION)
    team = Crew(desk.editor, desk.model, await desk.editor.create(team=True))
    await team.spawn("ann", agent="apart")
    await team.settle()
    await team.create(verify="touch verified", writeScopes=["a.py"])

    _, result = await team.act("ann", update(1, 1, "claim"), update(1, 2, "complete"))
    assert "would run in the main checkout" in result
    assert (await desk.editor.call("claim/list"))["claims"] == []
    assert not (machine.root / "verified").exists()
