"""The tools of the servers in the user's config."""

import json
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cadre.tools.mcp.listing import Listed, by_model_name
from cadre.tools.mcp.names import prefix
from tests.mcp.asking import mcp_tools, servers
from tests.support.model import Calls, call
from tests.support.model.requests import is_name


async def test_the_reference_time_server_works_with_every_model_api(machine, model, editor):
    time = {"command": "mcp-server-time", "args": ["--local-timezone", "UTC"]}
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    convert = "mcp__time__convert_time"
    model.script("WHEN", Calls(call(convert, **noon), call(convert, **noon | {"time": "x"})), "ok")

    for api in ("chat", "responses", "messages"):
        machine.configure(api, mcp={"time": time})
        await editor.ask("WHEN")

        request = model.requests[-1]
        assert mcp_tools(request) == [convert, "mcp__time__get_current_time"]
        assert "T21:00:00+09:00" in json.loads(request.results[0])["target"]["datetime"]
        assert "HH:MM" in request.results[1]


async def test_one_server_starts_at_first_need_and_all_agents_share_it(machine, model, plain):
    machine.configure(mcp={"plain": plain.declared()})
    editor = await machine.editor()
    root = await editor.create()
    assert (await servers(editor))["plain"]["state"] == "idle"
    assert plain.events == []

    children = [call("subagent", description=name, prompt="CHILD") for name in "ab"]
    model.script("LEAD", Calls(*children), "done")
    model.script("CHILD", call("mcp__plain__pid"), lambda request: request.results[0])
    await editor.ask("LEAD", root)

    [pid] = plain.pids
    assert model.seen("LEAD")[-1].results == [str(pid)] * 2
    assert (await servers(editor))["plain"]["state"] == "running"


async def test_every_kind_of_result_becomes_text_and_odd_names_reach_their_tools(
    machine, model, editor, plain
):
    machine.configure(mcp={"plain": plain.declared()})
    names = ["mixed", "structured", "fail", "files_read", "files_read_2"]

    def calls(request):
        long = next(name for name in request.tools if "very" in name)
        return Calls(*(call(f"mcp__plain__{name}") for name in names), call(long))

    model.script("GO", calls, "done")
    root = await editor.ask("GO")

    assert model.requests[-1].results == [
        "A chart\n[image/png, not shown]\n[memo://1]\nIts data",
        '{"café":1}',
        "No such ticket",
        "files.read",
        "files/read",
        "very_" * 20 + "long",
    ]
    failed = [event["isError"] for event in await editor.events(root["id"], "result")]
    assert failed == [False, False, True, False, False, False]
    assert b"anyOf" not in json.dumps(model.requests[0].body["tools"][-13:]).encode()


async def test_reading_calls_overlap_and_what_others_write_can_be_reverted(
    machine, model, editor, plain
):
    machine.configure(mcp={"plain": plain.declared()})
    machine.write("notes.txt", "mine\n")
    meetings = [call("mcp__plain__meet", text=text) for text in "ab"]
    read = call("read", file_path="notes.txt")
    model.script("GO", Calls(*meetings, read, call("mcp__plain__scribble"), read), "done")
    root = await editor.ask("GO")

    assert model.requests[-1].results == ["a", "b", "1\tmine", "done", "1\tscribbled"]
    await editor.call("changes/revert", sessionId=root["id"])
    assert machine.read("notes.txt") == "mine\n"


async def test_a_read_only_session_gets_only_what_the_user_allowed_it(
    machine, model, editor, plain
):
    machine.configure(mcp={"plain": plain.declared()})
    await editor.ask("Hello", sandbox="read-only")
    assert (mcp_tools(model.requests[-1]), plain.events) == ([], [])

    machine.configure(mcp={"plain": plain.declared()}, mcp_read_only=["plain/ec*"])
    calls = [call(f"mcp__plain__{name}", text="hi") for name in ("echo", "variable")]
    model.script("GO", Calls(*calls), "done")
    root = await editor.ask("GO", sandbox="read-only")
    request = model.requests[-1]
    assert mcp_tools(request) == ["mcp__plain__echo"]
    assert request.results[0] == "hi"
    assert "not available to you" in request.results[1]

    machine.configure(mcp={"plain": plain.declared()}, mcp_read_only=["plain/pid"])
    await editor.ask("GO", root["id"])
    assert "mcp_read_only" in model.requests[-1].results[2]


async def test_a_session_keeps_its_tools_and_a_new_one_gets_the_change(
    machine, model, editor, plain
):
    one = {"one": plain.declared(tools=["echo", "pi?"])}
    machine.configure(mcp=one)
    old = await editor.ask("Hello")
    first = model.requests[-1]
    assert mcp_tools(first) == ["mcp__one__echo", "mcp__one__pid"]

    machine.configure(mcp=one | {"two": plain.declared(tools=["echo"])})
    machine.write(".claude/agents/picky.md", "---\ntools: Read, two/*, mcp__one__pid\n---\nHi")
    await editor.ask("Hello", agent="picky")
    assert model.requests[-1].tools == ["read", "mcp__one__pid", "mcp__two__echo"]

    await editor.ask("Again", old["id"])
    assert model.requests[-1].body["tools"] == first.body["tools"]


@pytest.fixture
def web():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script, number = Path(__file__).with_name("web_server.py"), listener.fileno()
        process = subprocess.Popen([sys.executable, script, str(number)], pass_fds=[number])
        process.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with process:
        yield process
        process.kill()


async def test_servers_are_reached_over_http_with_their_headers(machine, model, web):
    machine.environment["WEB_TOKEN"] = "the-right-token"
    headers = {"Authorization": "Bearer ${WEB_TOKEN}"}
    machine.configure(
        mcp={
            "web": {"url": f"{web.url}/mcp", "headers": headers},
            "old": {"url": f"{web.url}/mcp?old", "headers": headers},
            "sse": {"url": f"{web.url}/sse", "headers": headers, "type": "sse"},
            "locked": {"url": f"{web.url}/mcp"},
        }
    )
    editor = await machine.editor()
    sums = [call(f"mcp__{name}__add", a=2, b=3) for name in ("web", "old", "sse")]
    model.script("ADD", Calls(*sums), "done")
    root = await editor.ask("ADD")
    assert model.requests[-1].results == ["5"] * 3
    assert "401" in (await servers(editor))["locked"]["problem"]

    urlopen(f"{web.url}/forget").close()
    await editor.ask("ADD", root["id"])
    assert model.requests[-1].results == ["5"] * 6

    web.kill()
    web.wait()
    assert (await editor.ask("ADD", root["id"]))["stopReason"] == "completed"
    assert all("Its server" in result for result in model.requests[-1].results[6:])
    assert "cannot be reached" in (await servers(editor))["web"]["problem"]


@given(st.text(max_size=80), st.sets(st.text(max_size=80) | st.text("a._", max_size=3)))
def test_any_names_become_valid_and_unique_whatever_their_order(server, names):
    tools = [Listed(name, "", {}, False) for name in names]
    named = by_model_name(server, tools)

    assert {tool.name for tool in named.values()} == names
    assert all(is_name(name) and name.startswith(prefix(server)) for name in named)
    assert list(by_model_name(server, reversed(tools)).items()) == list(named.items())
