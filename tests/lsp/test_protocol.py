import asyncio
import json
import subprocess
import sys
from itertools import takewhile

import pytest
from lsprotocol import types

from tests.support.editor import CADRE, refusal
from tests.support.model import Cut, Gate, Say, call


def frame(message):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def request(id, method, params):
    return frame({"jsonrpc": "2.0", "id": id, "method": method, "params": params})


class Raw:
    """An editor that sends whatever bytes it likes, and reads only when asked to."""

    def __init__(self, machine):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [CADRE, "serve", "--stdio"],
            cwd=machine.root,
            env=machine.environment,
            stdin=pipe,
            stdout=pipe,
        )
        self.start = {"processId": None, "rootUri": machine.root.as_uri(), "capabilities": {}}

    def send(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def ask(self, data):
        self.send(data)
        while True:
            headers = b"".join(takewhile(bytes.strip, self.process.stdout))
            message = json.loads(self.process.stdout.read(int(headers.split()[1])))
            if "method" not in message:
                return message
            if "id" in message:
                self.send(frame({"jsonrpc": "2.0", "id": message["id"], "result": None}))


@pytest.fixture
def raw(machine):
    raw = Raw(machine)
    with raw.process:
        yield raw
        raw.process.kill()


async def test_malformed_params_name_the_field(editor):
    root = await editor.create()
    cases = [
        ("session/send", {"sessionId": root}, "`text` is required"),
        ("session/send", {"sessionId": root, "text": ""}, "`text` must not be empty"),
        ("session/send", {"sessionId": 7, "text": "a"}, "`sessionId` must be a string"),
        ("session/send", {"sessionId": root, "text": "a", "delivery": "now"}, "`delivery` must be"),
        ("session/send", {"sessionId": root, "text": "a" * 4_000_001}, "`text` must be at most"),
        ("session/create", {"budget": {"tokens": -1}}, "`budget.tokens` must be at least 0"),
        ("session/create", {"budget": {}}, "`budget` needs"),
        ("session/list", {"cursor": "x"}, "`cursor`"),
        ("subagent/run", {"prompt": "a", "writeScopes": "src"}, "`writeScopes` must be a list"),
        ("subagent/run", {"prompt": "a", "writeScope": []}, "Did you mean `writeScopes`?"),
    ]
    for method, params, message in cases:
        error = await refusal(editor.call(method, **params))
        assert error.number == -32602 and message in str(error)

    assert (await refusal(editor.get("nobody"))).code == "NOT_FOUND"
    assert (await editor.ask("still there?", root))["output"] == "ok"


def test_every_request_gets_an_answer(raw):
    assert raw.ask(request(1, "cadre/session/list", {}))["error"]["code"] == -32002
    assert raw.ask(request(2, "initialize", {"capabilities": 7}))["error"]["code"] == -32602
    assert raw.ask(request(3, "initialize", raw.start))["result"]["serverInfo"]["name"] == "cadre"

    answers = {
        frame(b"{not json"): -32700,
        frame(b"[" * 100_000): -32700,
        frame(b"[1, 2]"): -32600,
        request(4, "cadre/no/such", {"a-b": {"jsonrpc": "2.0"}}): -32601,
        request(5, "cadre/session/get", "text"): -32602,
        request(6, "cadre/session/get", {"sessionId": {"jsonrpc": "2.0", "id": 1}}): -32602,
        request(7, "textDocument/codeAction", {"textDocument": 7}): -32602,
        request(8, "workspace/executeCommand", {"command": "nothing"}): -32602,
        request(9, "initialize", raw.start): -32600,
    }
    for data, number in answers.items():
        assert raw.ask(data)["error"]["code"] == number, data[:200]

    half_a_pair = raw.ask(request(10, "cadre/session/create", {"title": "a\ud83db"}))
    assert half_a_pair["result"]["label"] == "a?b"
    assert raw.ask(request(11, "shutdown", None)) == {"jsonrpc": "2.0", "id": 11, "result": None}
    assert raw.ask(request(12, "cadre/session/list", {}))["error"]["code"] == -32600
    raw.send(frame({"jsonrpc": "2.0", "method": "exit"}))
    assert raw.process.wait() == 0


def test_an_editor_that_stops_reading_stalls_no_agent(raw, model):
    model.script("GO", *[Say("words " * 5000, calls=[call("glob", pattern="*")])] * 10)
    raw.ask(request(1, "initialize", raw.start))
    root = {"sessionId": raw.ask(request(2, "cadre/session/create", {}))["result"]["id"]}
    raw.ask(request(3, "cadre/session/watch", root))
    last = Gate()
    model.script("LAST", last)

    for text in ("GO", "LAST"):
        send = root | {"text": text, "delivery": "queue"}
        raw.send(frame({"jsonrpc": "2.0", "method": "cadre/session/send", "params": send}))
        raw.send(b"".join(request(n, "cadre/session/events", root) for n in range(100, 600)))

    last.wait_reached()
    raw.process.stdin.close()
    assert raw.process.wait() == 0


async def test_the_server_ends_with_its_editor(machine):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        editor = await machine.editor(process_id=parent.pid)
        await editor.create()
        parent.kill()

    assert await editor.process.wait() == 0


async def test_shutdown_answers_what_was_waiting(model, editor):
    gate = Gate()
    model.script("HOLD", gate)
    run = editor.request("subagent/run", prompt="HOLD")
    await gate.reached()

    await editor.client.shutdown_session()

    assert (await refusal(run)).number == -32800


async def test_every_request_is_also_a_command(editor):
    commands = editor.initialized.capabilities.execute_command_provider.commands
    assert {"cadre.session.create", "cadre.subagent.run", "cadre.changes.revert"} <= set(commands)

    assert (await editor.command("cadre.subagent.run", {"prompt": "hi"}))["output"] == "ok"
    assert len((await editor.command("cadre.session.list"))["sessions"]) == 1
    assert (
        await refusal(editor.command("cadre.session.get", {"sessionId": "x"}))
    ).code == "NOT_FOUND"


async def test_a_failed_notification_is_shown_as_plain_text(editor):
    editor.notify("session/send", sessionId="[x](command:evil)\x1b[2J", text="hi")

    (shown,) = await editor.until(lambda: editor.seen(types.WINDOW_SHOW_MESSAGE))

    assert "no session" in shown["message"]
    assert "](" not in shown["message"] and "\x1b" not in shown["message"]


async def test_only_watched_sessions_stream_and_a_dropped_attempt_is_taken_back(model, editor):
    doomed, retry = Gate(Cut("lost words for ever")), Gate("kept words")
    model.script("GO", lambda request: retry if doomed.arrivals else doomed)
    watched = await editor.create()
    editor.notify("session/watch", sessionId=watched)
    await editor.ask("not watched")

    def screen():
        text = ""
        for output in editor.seen("cadre/output"):
            text = ("" if output["reset"] else text) + output["text"]
        return text

    editor.notify("session/send", sessionId=watched, text="GO")
    await editor.until(lambda: screen().startswith("lost"))
    doomed.open()
    await editor.until(lambda: screen().startswith("kept"))
    retry.open()
    await editor.wait(watched)

    outputs = editor.seen("cadre/output")
    assert {output["sessionId"] for output in outputs} == {watched} and screen() == ""
    streamed = [entry["event"] for output in outputs for entry in output["events"]]
    assert streamed == (await editor.events(watched))[1:]


async def test_changes_come_in_batches_that_add_up_to_the_truth(editor):
    root = await editor.create()
    runs = [editor.request("subagent/run", parentId=root, prompt="hi") for _ in range(60)]
    first, *_ = await asyncio.gather(*runs)
    await editor.call("session/delete", sessionId=first["sessionId"])
    await editor.wait(root)

    known = {}
    for change in editor.seen("cadre/didChange"):
        known |= {session["id"]: session for session in change["sessions"]}
        known = {id: known[id] for id in known.keys() - set(change["deletedSessions"])}

    truth = (await editor.call("session/list", recursive=True))["sessions"]
    assert known == {session["id"]: session for session in truth} and len(truth) == 60


async def test_a_root_at_work_has_a_progress_bar_that_can_stop_it(model, editor):
    model.script("HOLD", Gate())
    root = await editor.create(title="Fix [it](command:evil)")
    editor.request("subagent/run", parentId=root, prompt="HOLD", workDoneToken="mine")

    def reports(ours):
        return [p for p in editor.seen(types.PROGRESS) if (p["token"] == "mine") == ours]

    begin = (await editor.until(lambda: reports(ours=False)))[0]
    assert begin["value"]["title"].startswith("Fix") and "](" not in begin["value"]["title"]
    editor.client.window_work_done_progress_cancel(
        types.WorkDoneProgressCancelParams(begin["token"])
    )

    await editor.until(lambda: reports(ours=False)[-1]["value"]["kind"] == "end")
    assert [report["value"]["kind"] for report in reports(ours=True)] == ["begin", "end"]
    assert (await editor.children(root))[0]["stopReason"] == "cancelled"


async def test_lists_and_logs_come_in_pages(editor):
    roots = [(await editor.ask(f"number {n}"))["id"] for n in range(5)]

    async def pages(method, key, **params):
        found, page = [], {"nextCursor": None}
        while "nextCursor" in page:
            page = await editor.call(method, limit=2, cursor=page["nextCursor"], **params)
            found.append(page[key])
        return found

    listed = await pages("session/list", "sessions")
    assert [session["id"] for page in listed for session in page] == roots[::-1]
    forwards = await pages("session/events", "events", sessionId=roots[0])
    backwards = await pages("session/events", "events", sessionId=roots[0], backwards=True)
    assert [e for page in forwards for e in page] == [e for page in backwards[::-1] for e in page]
    assert len(forwards) == 3


def test_a_malformed_answer_counts_as_a_refusal_at_once(raw, machine, model):
    file = machine.write("a.txt", "saved\n")
    model.script("GO", call("edit", file_path="a.txt", old_string="typed", new_string="changed"))
    raw.ask(request(1, "initialize", raw.start))
    document = {"uri": file.as_uri(), "languageId": "", "version": 1, "text": "typed\n"}
    raw.send(frame({"method": "textDocument/didOpen", "params": {"textDocument": document}}))

    raw.ask(request(2, "cadre/subagent/run", {"prompt": "GO"}))

    assert "did not take the edit" in model.requests[-1].results[0]


async def test_a_watch_that_begins_in_the_middle_of_a_reply_gets_its_text_so_far(model, editor):
    gate = Gate("some words")
    model.script("GO", gate)
    root = await editor.create()
    await editor.send(root, "GO")
    await gate.reached()
    await editor.until_status(root, "running")

    await editor.call("session/watch", sessionId=root)

    await editor.until(lambda: "some" in str(editor.seen("cadre/output")))
