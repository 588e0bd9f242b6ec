"""Each kind of bad script is told its line and its fault, and leaves nothing behind."""

import asyncio

import psutil
import pytest

from tests.support.editor import Refused
from tests.support.model import Gate
from tests.workflows.runs import agents_of, finish, processes, result, start, until_run

# The fault is always in the last line.
UNREADABLE = {
    "x = = 1": "SyntaxError",
    "const notes = await Promise.all(files.map(f => agent(f)));": "Python, not JavaScript",
    "def lines():\n    yield 1": "does not yet support yield",
    "async def main(): return await agent('a')": "return await main()",
    "break": "outside loop",
}
FAILING = {
    "agent('a', lable='x')": "Did you mean `label`?",
    "agent('a', 'label')": "Too many arguments",
    "agent(7)": "`prompt` must be a string",
    "for name in 'ab': agent(name)": "never awaited",
    "parallel([agent('a'), agent('b')]); return 'done'": "never awaited",
    "pipeline(['a'], agent); return 'done'": "never awaited",
    "later = pipeline(['a'], agent)": "never awaited",
    "async def ask(name): await agent(name)\nlater = parallel([ask('a')]); 1": "never awaited",
    "async def work(): pass\nwork(); return 'done'": "never awaited",
    "calls = [agent(name) for name in 'ab']": "ended before this agent() call",
    "first = agent('a')\nawait agent(f'Merge {first}')": "not awaited",
    "def two(a, b): pass\nawait pipeline([1], lambda item: two(item))": "two() missing 1",
    "agent(agent('a'))": "was not awaited",
    "await agent('a', agent='nobody')": "no agent `nobody`",
    "await agent('a', model='nowhere/m')": "nowhere",
    "await agent('a', provider='nobody')": "no provider",
    "await agent('a', write_scopes=['../outside'])": "outside",
    "await agent('a', schema={'type': 5})": "JSON Schema",
    "await agent('a', schema={'items': len})": "['schema']['items']",
    "await parallel(['a'])": "got a str",
    "await parallel([lambda: 1] * 4097)": "4096",
    "await pipeline(range(4097), str)": "4096",
    "await pipeline([1], 'stage')": "one function for each stage",
    "await pipeline([1], lambda item: item.nothing)": "AttributeError",
    "await parallel([agent(str(n)) for n in range(1001)])": "limit is 1,000",
    "await workflow('nothing')": "no saved workflow",
    "await read('missing.txt')": "missing.txt",
    "Promise.all([])": "The hooks are agent",
    "return lambda: 1": "is a function",
    "return {'a': [{1}]}": "['a'][0] is a set",
    "return {1: 'a'}": "not a string",
    "return [float('nan')]": "is nan",
    "return -float('inf')": "is -inf",
    "return b'bytes'": "is a bytes",
    "loop = []\nloop.append(loop)\nloop": "cycle",
    "return 'x' * 9_000_000": "over the limit",
    "open('/etc/hostname')": "no files, network or environment",
    "import socket": "only a few modules",
    "import os\nos.getenv('HOME')": "no files, network or environment",
    "text = 'x' * 10**10": "256 MB",
    "heap = []\nwhile True: heap.append('x' * 10**7)": "256 MB",
    "heap = []\nwhile True: heap.append([0] * 1000)": "256 MB",
    "while True: log('x' * 1_000_000)": "Is a loop endless?",
}


def assert_names_last_line(error, script, fault):
    lines = script.split("\n")
    assert f"line {len(lines)}:" in error and lines[-1].strip() in error and fault in error, error


async def test_bad_syntax_is_refused_with_its_line(editor):
    for ending, fault in UNREADABLE.items():
        script = f"x = 'é'\n{ending}"
        with pytest.raises(Refused) as refused:
            await start(editor, script)
        assert refused.value.code == "INVALID_SCRIPT"
        assert_names_last_line(str(refused.value), script, fault)

    for script in ("(" * 50_000, "1" + "+1" * 50_000, "x = '\0'"):
        with pytest.raises(Refused, match="SyntaxError"):
            await start(editor, script)
    assert processes(editor) == []


async def test_a_fault_ends_the_run_with_its_line_before_any_agent_is_paid_for(model, editor):
    for ending, fault in FAILING.items():
        script = f"x = 'é'\n{ending}"
        ended = await finish(editor, script)
        assert ended["stopReason"] == "error", script
        assert_names_last_line(ended["error"], script, fault)

    assert model.requests == []
    assert processes(editor) == []


async def test_an_error_names_the_innermost_line_and_stops_the_agents_at_work(model, editor):
    model.script("HELD", held := Gate())
    model.script("FIRST", first := Gate())
    script = """
        def share(text):
            return len(text) / 0
        waiting = agent("HELD")
        share(await agent("FIRST"))
    """
    id = await start(editor, script)
    await held.reached()
    first.open()

    error = (await result(editor, id))["error"]
    assert error == "test, line 2: ZeroDivisionError: division by zero\n    return len(text) / 0"
    assert [a["stopReason"] for a in await agents_of(editor, id)] == ["cancelled", "completed"]


async def test_a_refused_agent_is_named_among_those_that_start_with_it(model, editor):
    model.default(Gate())
    script = "first = agent('a')\nbad = agent('b', agent='nobody')\nawait parallel([first, bad])"
    id = await start(editor, script)

    assert (await result(editor, id))["error"].startswith("test, line 2: There is no agent")
    assert [(a["label"], a["stopReason"]) for a in await agents_of(editor, id)] == [
        ("a", "cancelled")
    ]


async def test_a_script_cannot_catch_its_misuse_of_a_hook_or_a_cap(editor):
    for misuse in ("await agent('a', colour=1)", "await parallel(7)", "await agent('a')"):
        script = f"await agent('one')\ntry:\n    {misuse}\nexcept BaseException:\n    pass"
        ended = await finish(editor, script, maxTotalAgents=1)
        assert (ended["stopReason"], ended["agentsStarted"]) == ("error", 1)
        assert "line 3:" in ended["error"]


async def test_an_endless_loop_is_ended_while_the_server_goes_on_working(editor):
    script = "n = 0\nfor _ in [1]: pass\nwhile n >= 0: n += 1"
    spinning = await start(editor, script)
    assert (await finish(editor, "await agent('meanwhile')"))["value"] == "re: meanwhile"
    assert (await until_run(editor, spinning, bool))["status"] == "running"

    assert_names_last_line((await result(editor, spinning))["error"], script, "5 s")
    assert processes(editor) == []


async def test_no_script_process_outlives_a_cancel_or_a_killed_server(model, editor):
    model.script("HELD", held := Gate())
    spin = "await glob('*')\nwhile True: pass"
    cancelled = await start(editor, spin)
    await editor.call("workflow/cancel", runId=cancelled)
    assert processes(editor) == []

    await start(editor, spin)
    await start(editor, "await agent('HELD')")
    await held.reached()
    workers = processes(editor)
    assert [worker.environ() for worker in workers] == [{}, {}]
    await editor.kill()

    async with asyncio.timeout(60):
        while any(map(is_at_work, workers)):
            await asyncio.sleep(0.01)


def is_at_work(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
