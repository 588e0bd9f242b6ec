from playwright.async_api import expect

from tests.external.agents import fake
from tests.support.model import Calls, Gate, Say, Tokens, call

PRICES = "rate = 1\n\n\n\nfee = 2\n"


def edit(old, new):
    return call("edit", file_path="prices.py", old_string=old, new_string=new)


async def test_two_delegated_agents_collide_and_one_is_reverted_from_problems(
    machine, model, vscode
):
    machine.configure(endpoint={"prices": {"input": 10, "output": 10}})
    machine.write("prices.py", PRICES)
    working = Gate("The rate is **raised** now.")
    first = Calls(edit("rate = 1", "rate = 5"), usage=Tokens(50_000, 0))
    model.script("Raise the rate", first, working)
    model.script("Round off the rate", edit("rate = 5", "rate = 10"), "Rounded.")

    async with vscode() as window:
        await window.open("prices.py")
        await window.page.keyboard.press("Shift+End")
        await window.run("Cadre: Delegate the Selection")
        await window.asked("Delegate a Task")
        await expect(window.box).to_contain_text("one answer · writes prices.py")
        await window.answer("Delegate a Task", "Raise the rate")
        await working.reached()
        assert "prices.py, lines 1-1:\nrate = 1" in model.seen("Raise the rate")[0].texts[-1]

        await expect(window.conversation.locator(".draft")).to_contain_text("The rat")
        await expect(window.status).to_contain_text("1 working · $0.50")
        await expect(window.editor).to_contain_text("Raise the rate works here")
        await expect(
            window.page.locator(".explorer-item[aria-label*='Claimed by']")
        ).to_be_visible()
        await window.conversation.locator(".call summary").click()
        await expect(window.conversation.locator("del")).to_have_text("− rate = 1")
        await expect(window.conversation.locator("ins")).to_have_text("+ rate = 5")

        await window.status.click()
        await expect(window.row("Agents", "Raise the rate")).to_contain_text("thinking")
        await window.delegate("Round off the rate")
        await expect(window.row("Agents", "Round off the rate")).to_contain_text("done")
        await window.run("Problems: Focus on Problems View")
        await window.problem("write-collision").click()
        await window.quick_fix("Revert what Round off the rate did")
        await expect(window.toast("Reverted prices.py")).to_be_visible()
        await expect(window.problem("write-collision")).to_have_count(0)
        assert machine.read("prices.py") == PRICES.replace("1", "5")

        working.open()
        await window.row("Agents", "Raise the rate").click()
        await expect(window.conversation.locator(".entries strong")).to_have_text("raised")
        await expect(window.conversation.locator(".draft")).to_be_empty()
        await expect(window.row("Changes", "prices.py")).to_have_count(1)
        await window.row("Changes", "prices.py").click()
        await expect(window.editor.locator(".editor.modified")).to_contain_text("rate = 5")

        machine.write("prices.py", PRICES.replace("1", "7"))
        await window.act(window.row("Changes", "Raise the rate"), "Revert Changes")
        await window.press(window.dialog, "Merge by Hand")
        await expect(window.editor.locator(".merge-editor")).to_contain_text("rate = 1")
        assert machine.read("prices.py") == PRICES.replace("1", "7")


async def test_a_killed_server_comes_back_and_resumes_without_redoing_anything(
    machine, model, vscode
):
    slow = Gate("The slow one is finished.")
    children = [
        call("subagent", description=name, prompt=name.upper()) for name in ("quick", "slow")
    ]
    model.script("Lead", Calls(*children), "Both are finished.")
    searches = [call("glob", pattern=f"{number}.txt") for number in range(120)]
    model.script("QUICK", Calls(*searches), "The quick one is finished.")
    model.script("SLOW", slow)
    model.script("Afterwards", "That came afterwards.")

    async with vscode() as window:
        await window.status.click()
        await window.chat("Lead")
        await slow.reached()
        await expect(window.row("Agents", "quick")).to_contain_text("done")
        await window.say("Afterwards", "Alt+Enter")
        await expect(window.conversation.locator(".pending")).to_contain_text("You: Afterwards")

        [server] = window.servers()
        server.kill()
        await expect(window.row("Agents", "slow")).to_contain_text("interrupted")
        await expect(window.conversation.locator("header")).to_contain_text("interrupted")
        assert len(model.seen("SLOW")) == 1

        await window.page.reload()
        slow.open()
        await window.press(window.toast("“Lead” was interrupted"), "Resume")
        await expect(window.row("Agents", "Lead")).to_contain_text("done")
        await window.row("Agents", "Lead").click()
        await expect(window.conversation.locator(".reply .markdown")).to_have_text(
            ["Both are finished.", "That came afterwards."]
        )
        assert (len(model.seen("QUICK")), len(model.seen("SLOW"))) == (2, 2)

        await window.row("Agents", "quick").click()
        await expect(window.conversation.locator("h1")).to_have_text("quick")
        await window.press(window.conversation, "Show earlier")
        await expect(window.conversation.locator(".call .codicon-check")).to_have_count(120)

        await window.run("Cadre: Delete Session")
        await window.pick("Delete", "Lead")
        await window.press(window.dialog, "Delete")
        await expect(window.view("Agents")).to_contain_text("No agent has worked here yet")
        await expect(window.conversation.locator(".blank")).to_be_visible()


async def test_the_user_approves_commands_and_raises_a_budget_and_model_text_stays_text(
    machine, model, vscode
):
    link = "[x](command:workbench.action.closeFolder)"
    hostile = f"<img src=x onerror=alert(1)> {link} ![i]({model.url}/i.png) [j](javascript:1)"
    machine.configure(limits={"budget_tokens": 40_000})
    away = Gate(call("bash", command="echo two > two.txt", escalate=link))
    model.script(
        "Begin",
        Calls(call("subagent", description=f"{link} $(bug)", prompt="CHILD"), text=hostile),
        call("bash", command="echo one > one.txt", escalate=hostile),
        away,
        Calls(call("read", file_path=hostile), usage=Tokens(50_000, 0)),
        Say("Within the budget again."),
    )

    async with vscode() as window:
        await window.status.click()
        await window.chat("Begin")
        approval = window.conversation.locator(".approval")
        await expect(approval).to_contain_text("echo one > one.txt")
        await expect(window.row("Agents", "Begin")).to_contain_text("needs approval")
        await expect(window.conversation.locator(".markdown")).to_contain_text("<img src=x")
        await expect(window.conversation.locator("img, a:not([href^=http])")).to_have_count(0)
        await expect(window.toast("outside the sandbox")).to_have_count(0)
        await window.press(approval, "Allow Once")

        await away.reached()
        await expect(window.row("Agents", "Begin")).to_contain_text("thinking")
        child = window.view("Agents").locator(".label-name", has_text="[x]")
        tooltip = await window.tooltip(child, link)
        await expect(tooltip.locator("a[data-href], a[href], .codicon-bug")).to_have_count(0)
        await child.click()
        await expect(window.conversation.locator("h1")).to_contain_text(link)

        away.open()
        question = window.toast("echo two > two.txt")
        await expect(question).to_contain_text("command:workbench")
        await expect(question.locator("a[href^=command]")).to_have_count(0)
        await window.press(question, "Deny")

        await expect(window.row("Agents", "Begin")).to_contain_text("out of budget")
        await window.act(window.row("Agents", "Begin"), "Raise Budget")
        await window.answer("Budget of Begin", "1M")
        await expect(window.row("Agents", "Begin")).to_contain_text("done")
        assert machine.read("one.txt") == "one\n"
        assert not (machine.root / "two.txt").exists()


async def test_a_fork_in_a_worktree_is_interrupted_and_its_changes_are_discarded_or_applied(
    machine, model, vscode
):
    machine.configure(providers={"stranger": fake(machine)})
    machine.write("prices.py", PRICES)
    model.script("Remember", "I will.")
    model.script("Waive the fee", edit("fee = 2", "fee = 0"), "Waived.")
    model.script("And then?", call("write", file_path="note.txt", content="Waived.\n"), Gate())

    async with vscode() as window:
        await window.status.click()
        await window.chat("Remember")
        await expect(window.row("Agents", "Remember")).to_contain_text("done")

        await window.run("Cadre: Delegate a Task")
        await window.type("Delegate a Task", "Waive the fee")
        await window.press(window.box, "Choose Who Does It")
        await window.pick("Who Does It", "A fork of “Remember”")
        for option, shown in (
            ("One Answer or Continuable", "Fork · continuable"),
            ("Shared Checkout or Own Worktree", "continuable · own worktree"),
        ):
            await window.press(window.box, option)
            await expect(window.box).to_contain_text(shown)
        await window.page.keyboard.press("Enter")
        await expect(window.toast("git")).to_be_visible()

        for command in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            machine.git(*command)
        await window.asked("Delegate a Task")
        await window.page.keyboard.press("Enter")
        await expect(window.conversation.locator(".entries")).to_contain_text("Waived.")
        await expect(window.row("Agents", "Remember")).to_contain_text("done")
        await window.page.reload()  # A settled tree is drawn folded, until it works again.
        await window.menu(window.row("Changes", "Waive the fee"), "Open Conversation")
        await expect(window.conversation.locator(".entries")).to_contain_text("Waived.")
        await window.say("And then?")
        await expect(window.conversation.locator(".draft")).to_contain_text("done")
        await window.act(window.row("Agents", "Waive the fee"), "Interrupt")
        await expect(window.conversation.locator(".entries")).to_contain_text("Turn ended: stopped")
        assert "Remember" in model.seen("Waive the fee")[0].texts[0]

        await window.act(window.row("Changes", "note.txt"), "Discard Unapplied Changes")
        await window.press(window.dialog, "Discard")
        writer = window.row("Changes", "Waive the fee")
        await expect(writer).to_contain_text("1 file to apply")
        await window.act(writer, "Review Changes")
        await expect(window.editor).to_contain_text("fee = 0")
        assert machine.read("prices.py") == PRICES
        await window.act(writer, "Apply Changes")
        await expect(window.toast("Applied prices.py")).to_be_visible()
        assert machine.read("prices.py") == PRICES.replace("2", "0")
        assert not (machine.root / "note.txt").exists()

        await window.act(writer, "Revert Changes")
        await expect(window.toast("Reverted prices.py")).to_be_visible()
        assert machine.read("prices.py") == PRICES
        await window.press(window.toast("Reverted prices.py"), "Undo")
        await expect(window.toast("Brought back prices.py")).to_be_visible()
        assert machine.read("prices.py") == PRICES.replace("2", "0")

        await window.run("Cadre: Delegate a Task")
        await window.type("Delegate a Task", "say('From outside.')")
        await window.press(window.box, "Choose Who Does It")
        await expect(window.choice("stranger")).to_contain_text("runs outside the sandbox")
        await window.pick("Who Does It", "stranger")
        await expect(window.box).to_contain_text("stranger · one answer")
        await window.page.keyboard.press("Enter")
        await expect(window.conversation.locator(".reply")).to_have_text(["From outside."])
        await expect(window.conversation.get_by_role("button", name="Send")).to_be_disabled()
