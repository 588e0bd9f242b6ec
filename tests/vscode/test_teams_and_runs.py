from playwright.async_api import expect

from tests.support.model import Fail, Gate, call

WORKFLOW = '''"""Greets everyone."""
phase("greet")
greetings = await parallel([agent(f"Greet {name}", label=name) for name in args["names"]])
log("All were asked.")
return greeting
'''


async def test_the_user_builds_a_team_and_follows_its_tasks_in_the_list_and_the_graph(
    model, vscode
):
    model.script("Wait for a task", call("send_message", to="lead", text="I am ready."), Gate())
    model.default(Gate())

    async with vscode() as window:
        await window.status.click()
        await window.run("Cadre: New Team")
        await window.act(window.row("Tasks", "New session"), "Add Teammate")
        await window.answer("Teammate's Name", "ada")
        await window.answer("Add ada", "Wait for a task")
        await window.pick("Who Does It", "A fresh agent")
        await expect(window.conversation.locator(".mail")).to_contain_text("Mail fromada")

        for subject, owner in (("Lay the floor", "ada"), ("Raise the <b>walls</b>", "Nobody yet")):
            await window.run("Cadre: Create Task")
            await window.answer("Create Task", subject)
            await window.pick("Assign Task", owner)
            await expect(window.row("Tasks", subject)).to_be_visible()
        floor, walls = window.row("Tasks", "Lay the floor"), window.row("Tasks", subject)
        await expect(floor).to_contain_text("ada · in progress")

        await window.run("Cadre: Show Task Graph")
        await window.graph.get_by_role("button", name=subject).click()
        await window.pick("Edit task-2", "Blockers")
        await window.pick("Blockers", "Lay the floor")
        await window.press(window.box, "OK")
        await expect(walls).to_contain_text("after task-1")
        await expect(window.graph.locator("polyline")).to_have_count(1)

        await window.act(floor, "Complete Task")
        await expect(walls).to_contain_text("ready")
        await expect(window.graph.locator(".facts")).to_contain_text(["done", "ready"])


async def test_a_workflow_is_stopped_resumed_mended_and_retried_and_a_ralph_loop_is_verified(
    machine, model, vscode
):
    machine.write(".agents/workflows/greet.py", WORKFLOW)
    slow = Gate("Hello, Ben.")
    model.script("Greet ada", "Hello, Ada.")
    model.script("Greet ben", slow)
    model.script("Greet cy", Fail(400, "Not this one.", then="Hello, Cy."))
    for objective, status in (("Finish it", "complete"), ("Give up", "blocked")):
        report = {"status": status, "summary": "All is well."}
        model.script(objective, call("submit_result", result=report))
    machine.configure(sandbox="full-access")

    async with vscode() as window:
        await window.status.click()
        await expect(window.view("Agents")).to_contain_text("No agent has worked here yet")
        await window.open(".agents/workflows/greet.py")
        await window.page.keyboard.type("=")
        await expect(window.editor.locator(".squiggly-error")).to_be_visible()
        await window.page.keyboard.press("Backspace")
        await expect(window.editor.locator(".squiggly-error")).to_have_count(0)

        await window.editor.get_by_role("button", name="Run workflow").click()
        await window.answer("Arguments of greet", '{"names": ["ada", "ben", "cy"]}')
        run = window.row("Agents", "greet").first
        await expect(run).to_contain_text("greet · 1/3 · 1 failed")
        await expect(window.row("Agents", "cy")).to_contain_text("failed")

        await window.act(run, "Stop")
        await expect(run).to_contain_text("stopped")
        slow.open()
        await window.act(run, "Resume")
        await window.press(window.toast("line 5"), "Mend Script")
        resume = window.editor.get_by_role("button", name="Resume “greet” with this script")
        await expect(resume).to_be_visible()
        await window.editor.get_by_text("return greeting").click()
        await window.page.keyboard.press("End")
        await window.page.keyboard.insert_text("s")
        await resume.click()
        await expect(run).to_contain_text("done · 2/3 · 1 failed")

        await window.act(run, "Retry Failed Agents")
        await window.press(window.toast("greet: done · 3/3"), "Show Result")
        for text in ("Hello, Ben.", "Hello, Cy.", "All were asked."):
            await expect(window.editor).to_contain_text(text)
        assert [len(model.seen(f"Greet {name}")) for name in ("ada", "cy")] == [1, 2]

        await window.menu(window.row("Agents", "ada"), "Delete Session")
        await window.press(window.dialog, "Delete")
        await expect(window.row("Agents", "ada")).to_have_count(0)
        await expect(window.row("Agents", "ben")).to_be_visible()

        await window.run("Cadre: Start Ralph Loop")
        await window.answer("Ralph Loop", "Finish it")
        await window.answer("Verify Command", "true")
        await window.press(window.toast("round 1"), "Show Result")
        await expect(window.editor).to_contain_text("All is well.")
        await expect(window.row("Agents", "Finish it")).to_contain_text("complete, verified")

        await window.run("Cadre: Start Ralph Loop")
        await window.answer("Ralph Loop", "Give up")
        await window.answer("Verify Command", "")
        await expect(window.row("Agents", "Give up")).to_contain_text("blocked · round 1")


async def test_deleting_an_agent_beside_a_run_leaves_the_run(editor, vscode):
    run = await editor.call("workflow/start", name="greet", script="await agent('Greet')")
    await editor.call("workflow/wait", **run)
    root = (await editor.call("workflow/get", **run))["parentId"]
    await editor.call("subagent/run", parentId=root, prompt="Sweep up")

    async with vscode() as window:
        await window.status.click()
        await window.row("Agents", "greet").first.locator(".monaco-tl-twistie").click()
        await window.menu(window.row("Agents", "Sweep up"), "Delete Session")
        await window.press(window.dialog, "Delete")
        await expect(window.row("Agents", "Sweep up")).to_have_count(0)

    assert len((await editor.call("workflow/list"))["runs"]) == 1
