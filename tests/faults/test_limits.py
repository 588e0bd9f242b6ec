"""Each size limit that the docs state, at it and just past it, in a server with 1 GB of memory."""

import asyncio
import json
from functools import reduce

import psutil
import pytest

from tests.checkout.desk import Desk
from tests.lsp.test_protocol import Raw as RawEditor
from tests.lsp.test_protocol import frame, request
from tests.support.editor import refusal
from tests.support.model import Gate, Raw
from tests.teams.crew import Crew
from tests.workflows.runs import finish

KB, MB = 2**10, 2**20
WIDEST = "😀"
"""Four bytes in memory and on disk, and twelve in JSON."""


def cap(process):
    """It counts what is writable, and not the address space that threads and Monty reserve."""
    psutil.Process(process.pid).rlimit(psutil.RLIMIT_DATA, (1024 * MB, 1024 * MB))


@pytest.fixture
async def editor(machine):
    machine.configure(endpoint={"context_window": 10**8}, limits={"budget_tokens": 10**9})
    editor = await machine.editor()
    cap(editor.process)
    yield editor
    assert (await editor.ask("Still there?"))["output"] == "ok"


async def ends_at(limit, attempt, cause):
    """Gives the result at the limit."""
    assert cause in str(await refusal(attempt(limit + 1)))
    return await attempt(limit)


def nested(levels):
    return reduce(lambda inner, _: [inner], range(levels), 1)


def test_one_message(machine):
    editor = RawEditor(machine)
    with editor.process as server:
        cap(server)
        editor.ask(request(1, "initialize", editor.start))
        body = request(2, "cadre/session/create", {"model": "?"}).partition(b"\r\n\r\n")[2]
        largest = body.replace(b"?", WIDEST.encode().ljust(64 * MB - len(body) + 1, b"a"))

        assert "`model` must be at most" in editor.ask(frame(largest))["error"]["message"]
        assert "over the limit" in editor.ask(frame(largest + b" "))["error"]["message"]
        assert editor.ask(request(3, "cadre/session/list", {}))["result"] == {"sessions": []}


async def test_params(editor, model):
    def run(**params):
        return editor.call("subagent/run", **{"prompt": "Hello"} | params)

    def with_schema(size):
        return run(outputSchema={"title": "a" * (size - len('{"title":""}'))})

    def start(args):
        return editor.call("workflow/start", name="deep", script="1", args=args)

    await ends_at(4_000_000, lambda size: run(prompt=WIDEST * size), "4,000,000")
    assert model.requests[-1].texts == [WIDEST * 4_000_000]
    await ends_at(200, lambda size: editor.create(effort=WIDEST * size), "200")
    await ends_at(100, lambda levels: start(nested(levels)), "100")
    await ends_at(8_000_000, lambda size: start("a" * (size - 2)), "8,000,000")
    await ends_at(512, lambda size: run(writeScopes=["a/" * 255 + "b" * (size - 510)]), "512")
    await ends_at(100_000, with_schema, "100,000")
    await ends_at(256, lambda count: run(writeScopes=[f"{n}/*" for n in range(count)]), "256")


async def test_an_inbox_and_a_page_of_events(editor, model):
    model.script("HOLD", held := Gate())
    many, long = await editor.create(), await editor.create()
    for root, count, text in [(many, 1000, "a"), (long, 4, "a" * 4_000_000)]:
        await editor.send(root, "HOLD")
        await held.reached(1 + (root == long))
        await asyncio.gather(*(editor.send(root, text) for _ in range(count)))
        assert "inbox is full" in str(await refusal(editor.send(root, "One more.")))

    held.open()
    assert (await editor.wait(many))["stopReason"] == "completed"
    assert (await editor.wait(long))["stopReason"] == "completed"
    page = await editor.call("session/events", sessionId=long)
    assert [e["event"]["kind"] for e in page["events"]].count("message") == 3
    assert len(await editor.events(long, "message")) == 5


async def test_teams(editor, model):
    team = Crew(editor, model, await editor.create())
    await team.hire(*(f"mate-{letter}" for letter in "abcdefgh"))
    assert "max_teammates" in str(await refusal(team.spawn("ninth")))

    def mail(size):
        return team.send("mate-a", "a" * size, wake=False)

    def create(size):
        return team.create(description=WIDEST * size)

    await ends_at(64 * KB, mail, "65,536")
    for _ in range(63):
        await mail(64 * KB)
    assert "max_pending_mail" in str(await refusal(mail(1)))

    await ends_at(16_384, create, "16,384")
    for _ in range(255):
        await team.create(description="a" * 16_384)
    assert "max_tasks" in str(await refusal(create(1)))
    assert len(await team.get("tasks")) == 256


async def test_scripts(editor, machine):
    async def ends_at(limit, script, cause):
        assert cause in (await finish(editor, script.format(limit + 1)))["error"]
        assert (await finish(editor, script.format(limit)))["stopReason"] == "completed"

    nesting = "args and await workflow('nest', args - 1)"
    machine.write(".agents/workflows/nest.py", nesting)
    await ends_at(3, "await workflow('nest', {} - 1)", "3 deep")
    await ends_at(4096, "await pipeline(range({}), str)", "4096")
    await ends_at(8_000_000, "'a' * ({} - 2)", "8,000,000")
    await ends_at(50_000, "for n in range({}): log('')", "50,000")

    assert (await finish(editor, f"len('a' * {240 * MB})"))["value"] == 240 * MB
    assert "256 MB" in (await finish(editor, f"len('a' * {257 * MB})"))["error"]


async def test_a_scripts_text_and_data(editor, machine):
    def start(size):
        return finish(editor, "n = 1\n" * (size // 6 - 1) + "n" + " " * (size % 6) + "# end")

    assert (await ends_at(200_000, start, "200,000"))["value"] == 1

    machine.write("large.txt", "a" * 15_990_000)
    reads = "for n in range({}): size = len(await read('large.txt'))"
    assert (await finish(editor, reads.format(16)))["stopReason"] == "completed"
    assert "256,000,000" in (await finish(editor, reads.format(17)))["error"]


async def test_files_and_what_a_model_is_shown(editor, machine, model):
    machine.write("AGENTS.md", "a" * 63_999 + "YZ")
    lines = "0123456789abcde\n" * (MB - 1) + "the last line..\n"
    machine.write("largest.txt", lines)
    machine.write("too-large.txt", lines + "\n")
    agent = await Desk(machine, editor).agent("reader")
    assert "aY\n[Cut here" in model.requests[-1].system

    assert "over 16 MB" in await agent.read("too-large.txt")
    assert 47_000 < len(await agent.read("largest.txt")) <= 48_000
    assert "would be over 16 MB" in await agent.edit("largest.txt", "last", "final")
    assert "Edited" in await agent.edit("largest.txt", "last", "LAST")
    assert "+the LAST line" in (await agent.changes("diff"))["diff"]
    await agent.changes("revert")
    assert machine.read("largest.txt") == lines


@pytest.mark.sandbox
async def test_commands_and_what_they_can_destroy(editor, machine):
    desk = Desk(machine, editor)
    desk.commit({"tracked": "a" * 16 * MB, "tracked-over": "a" * (16 * MB + 1)})
    machine.write("new", "b" * MB)
    machine.write("new-over", "b" * (MB + 1))
    agent = await desk.agent("remover")

    await agent.bash("rm tracked* new*")
    reverted = await agent.changes("revert")
    assert reverted["paths"] == ["new", "tracked"] and len(reverted["skipped"]) == 2
    assert (machine.read("new"), machine.read("tracked")) == ("b" * MB, "a" * 16 * MB)

    length = "len((await run('head -c {} /dev/zero | tr -c a a'))['output'])"
    assert (await finish(editor, length.format(1_000_000)))["value"] == 1_000_000
    assert (await finish(editor, length.format(1200 * MB)))["value"] < 1_000_100


async def test_replies(editor, model):
    def padded(size):
        choice = {"delta": {"content": "ok"}, "finish_reason": "stop"}
        ending = b"data: %s\n\n" % json.dumps({"choices": [choice]}).encode()
        return Raw(b":" * (size - len(ending) - 1) + b"\n" + ending)

    for limit, reply in [(4_000_000, lambda size: WIDEST * size), (128 * MB, padded)]:
        model.script("LONG", reply(limit))
        assert (await editor.ask("LONG"))["stopReason"] == "completed"
        model.script("LONG", reply(limit + MB))
        assert f"over {limit:,}" in (await editor.ask("LONG"))["error"]


async def test_agent_files(editor, machine):
    for name, size in [("longest", 200_000), ("too-long", 200_001)]:
        machine.write(f".claude/agents/{name}.md", "---\n---\nWork.\n".ljust(size, WIDEST))

    assert (await editor.call("subagent/run", prompt="Hi", agent="longest"))["output"] == "ok"
    refused = await refusal(editor.call("subagent/run", prompt="Hi", agent="too-long"))
    assert "200,000" in str(refused)
