"""The queue of approvals, and what "always" covers."""

from contextlib import asynccontextmanager

import anyio
import pytest

from cadre.config.settings import data_folder
from cadre.errors import Code, Refusal
from cadre.tools.approvals import AnswerApproval


@asynccontextmanager
async def user(toolbox, ask):
    async with anyio.create_task_group() as tasks:
        await tasks.start(_serve, toolbox, ask)
        yield
        tasks.cancel_scope.cancel()


async def _serve(toolbox, ask, task_status):
    task_status.started()
    await toolbox.approvals.serve(ask)


def answering(answer, asked=None):
    async def ask(approval):
        if asked is not None:
            asked.append(approval)
        return answer

    return ask


async def silent(approval):
    await anyio.sleep_forever()


async def require(toolbox, command="git commit", **caller):
    """Returns why it was refused."""
    try:
        await toolbox.approvals.require(command, toolbox.caller(**caller), "to commit")
    except Refusal as refusal:
        assert refusal.code == Code.UNAUTHORIZED
        return refusal.message
    return None


async def test_always_covers_that_command_in_that_project_for_every_server(toolbox, toolbox_at):
    async with user(toolbox, answering("once")):
        assert await require(toolbox) is None
    assert not toolbox.approvals.allows("git commit", toolbox.caller())
    async with user(toolbox, answering("always")):
        assert await require(toolbox) is None

    later, child = toolbox_at(toolbox.root).approvals, toolbox.caller(may_ask=False)
    assert later.allows("git commit", child)
    assert not later.allows("git commit --amend", child)
    assert not later.allows("git commit", toolbox.caller("read-only"))
    assert not toolbox_at("other").approvals.allows("git commit", child)
    assert list(toolbox.root.iterdir()) == []


async def test_the_user_is_told_when_a_read_only_session_asks(toolbox):
    async with user(toolbox, answering("always", asked := [])):
        await require(toolbox, sandbox="read-only")
    assert "read-only" in asked[0].question
    assert toolbox.approvals.allows("git commit", toolbox.caller("read-only"))


async def test_the_answer_is_no_when_the_user_is_absent_leaves_or_cannot_be_reached(toolbox):
    assert "nobody to ask" in await require(toolbox)

    async def broken(approval):
        raise ConnectionError

    async with user(toolbox, broken):
        assert "did not allow" in await require(toolbox)

    async def refused():
        assert "did not allow" in await require(toolbox)

    async with anyio.create_task_group() as tasks, user(toolbox, silent):
        tasks.start_soon(refused)
        await anyio.wait_all_tasks_blocked()
        assert len(toolbox.approvals.pending()) == 1
    assert toolbox.approvals.pending() == ()


async def test_a_cancelled_command_withdraws_its_question(toolbox):
    withdrawn = anyio.Event()

    async def ask(approval):
        command.cancel()
        try:
            await anyio.sleep_forever()
        finally:
            withdrawn.set()

    async with user(toolbox, ask):
        with anyio.CancelScope() as command:
            await require(toolbox)
        await withdrawn.wait()
        assert toolbox.approvals.pending() == ()


async def test_the_question_hides_nothing_of_the_command(toolbox):
    async with user(toolbox, answering("deny", asked := [])):
        await require(toolbox, "ls é\r\x1b[2K\u202e\nrm [a](command:b) ⏎")
        assert "too long" in await require(toolbox, f"ls{' ' * 700}; rm x")

    [approval] = asked
    shown = "ls é<U+000D><U+001B>[2K<U+202E>⏎rm [a]<U+0028>command:b) <U+23CE>"
    assert approval.question == f"worker asks to run this outside the sandbox (to commit): {shown}"


async def test_childrens_refusals_do_not_flood_the_user(toolbox):
    for number in [*range(30), 29, 29]:
        assert "Ask your parent" in await require(toolbox, f"echo {number}", may_ask=False)

    offers = toolbox.approvals.pending()
    assert [offer.command for offer in offers] == [f"echo {number}" for number in range(10, 30)]
    with pytest.raises(Refusal, match="always or deny"):
        await toolbox.approvals.answer(AnswerApproval(offers[0].id, "once"))

    await require(toolbox, "echo 29", sandbox="read-only", may_ask=False)
    assert "read-only" in toolbox.approvals.pending()[-1].question


async def test_an_always_that_cannot_be_kept_says_so_and_stays_open(toolbox):
    toolbox.write({"approvals": "a file in the way"}, data_folder())
    await require(toolbox, may_ask=False)

    [offer] = toolbox.approvals.pending()
    with pytest.raises(Refusal, match="Cannot keep the approval"):
        await toolbox.approvals.answer(AnswerApproval(offer.id, "always"))
    assert toolbox.approvals.pending() == (offer,)
