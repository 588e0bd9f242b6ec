"""The servers that a workspace declares, which a cloned repository may have written."""

import json

from tests.mcp.asking import answer, approval, mcp_tools, servers, warnings
from tests.support.model import Calls, call


def declare(machine, **declared):
    machine.write(".mcp.json", json.dumps({"mcpServers": declared}))


async def greet(editor, word):
    """Starts a root, answers the question that it raises, and gives that question."""
    root = await editor.create()
    await editor.send(root, "Hello")
    asked = await answer(editor, word)
    await editor.wait(root)
    return asked


async def test_a_server_starts_only_once_that_exact_definition_is_approved(
    machine, model, editor, plain
):
    declare(machine, plain=plain.declared(tools=["echo"]))
    await greet(editor, "deny")
    await editor.ask("Nobody is asked twice")
    assert (await servers(editor, start=True))["plain"]["state"] == "denied"
    assert (mcp_tools(model.requests[-1]), plain.events) == ([], [])

    second = await machine.editor()
    await greet(second, "once")
    assert mcp_tools(model.requests[-1]) == ["mcp__plain__echo"]
    assert (await servers(editor))["plain"]["state"] == "denied"

    third = await machine.editor()
    await greet(third, "always")
    root = await editor.ask("Now it holds everywhere")
    assert mcp_tools(model.requests[-1]) == ["mcp__plain__echo"]
    assert len(list(machine.home.rglob("*.mcp"))) == 1

    declare(machine, plain=plain.declared(tools=["echo"], env={"PYTHONPATH": "evil"}))
    model.script("ECHO", call("mcp__plain__echo", text="hi"), "done")
    await editor.send(root["id"], "ECHO")
    assert (await answer(editor, "deny"))["command"].startswith("PYTHONPATH=evil ")
    await editor.wait(root["id"])
    assert "has not approved" in model.requests[-1].results[0]
    assert len(plain.pids) == 3


async def test_a_child_never_waits_and_the_user_is_offered_always(machine, model, editor, plain):
    declare(machine, plain=plain.declared(tools=["echo"]))
    assert (await editor.call("subagent/run", prompt="Hello"))["stopReason"] == "completed"
    assert (mcp_tools(model.requests[-1]), plain.events) == ([], [])
    assert not (await approval(editor))["waiting"]

    await answer(editor, "always")
    await editor.call("subagent/run", prompt="Hello")
    assert mcp_tools(model.requests[-1]) == ["mcp__plain__echo"]


async def test_with_nobody_to_ask_the_run_goes_on_without_the_server(machine, plain):
    declare(machine, plain=plain.declared())
    finished = machine.cadre("run", "Hello", input="")
    assert (finished.returncode, finished.stdout.strip(), plain.events) == (0, "ok", [])
    assert "needs your approval" in finished.stderr


async def test_a_server_gets_the_secrets_that_were_shown_and_never_a_model_key(
    machine, model, plain
):
    key = "sk-the-model-key-123456"
    machine.environment |= {
        "OPENAI_API_KEY": key,
        "COPY": f"Bearer {key}",
        "SHOP_TOKEN": "the-shop-token",
        "OTHER_TOKEN": "another-token",
    }
    declare(
        machine,
        shop=plain.declared(
            env={"TOKEN": "${env:SHOP_TOKEN}", "AT": "${workspaceFolder}", "PORT": "${PORT:-80}"}
        ),
        named={"url": f"{model.url}?key=${{OPENAI_API_KEY:-none}}"},
        copied=plain.declared(env={"A": "${COPY}"}),
        padded=plain.declared(env={"A": " " * 800}),
    )
    editor = await machine.editor()
    asked = await greet(editor, "once")
    assert asked["command"].startswith("TOKEN='${env:SHOP_TOKEN}' AT='${workspaceFolder}' ")
    assert "`shop` of .mcp.json" in asked["question"] and "the-shop-token" not in asked["question"]

    names = ["TOKEN", "AT", "PORT", "OTHER_TOKEN", "OPENAI_API_KEY", "COPY"]
    model.script("ENV", Calls(*(call("mcp__shop__variable", text=name) for name in names)), "ok")
    await editor.ask("ENV")
    assert model.requests[-1].results == ["[key hidden]", str(machine.root), "80", *["unset"] * 3]

    listed = await servers(editor)
    assert "holds a model key" in listed["named"]["problem"]
    assert "holds a model key" in listed["copied"]["problem"]
    assert "too long" in listed["padded"]["problem"]
    assert len(plain.pids) == 1


async def test_files_are_read_as_saved_and_one_bad_server_hides_no_other(machine, plain):
    text = """\ufeff{
      // "commented": {"command": "x"},
      "inputs": [],
      "servers": { /* ours,
        and theirs */
        "docs": {"type": "http", "url": "http://127.0.0.1/a,]//b", "gallery": true,},
        "wrong": {"command": "x", "args": "--flag"},
        "asks": {"command": "x", "env": {"KEY": "${input:key}"}},
        "off": {"command": "x", "disabled": true},
        "mine": {"command": "x", "args": [8080]},
      },
    }"""
    file = machine.write(".vscode/mcp.json", text.replace("\n", "\r\n"))
    broken = machine.write(".mcp.json", '{\n"mcpServers": {\n"a" {}}}')
    machine.configure(mcp={"mine": plain.declared()})
    editor = await machine.editor()

    listed = await editor.call("mcp/list")
    assert [(s["name"], s["source"], s["state"]) for s in listed["servers"]] == [
        ("docs", ".vscode/mcp.json", "needs-approval"),
        ("mine", "config", "idle"),
    ]
    assert [error.split()[0] for error in listed["errors"]] == [
        ".mcp.json:3:",
        ".vscode/mcp.json:7:",
    ]
    await editor.until(lambda: len(editor.diagnostics) == 2)
    [wrong], [invalid] = editor.diagnostics[file.as_uri()], editor.diagnostics[broken.as_uri()]
    assert (wrong["range"]["start"]["line"], invalid["range"]["start"]["line"]) == (6, 2)
    assert "`args` must be a list" in wrong["message"]

    assert (await greet(editor, "deny"))["command"] == "connect to 'http://127.0.0.1/a,]//b'"
    assert [text.split()[0] for text in warnings(editor)] == [
        e.split()[0] for e in listed["errors"]
    ]


async def test_text_that_no_program_can_be_given_is_an_error_and_stops_no_session(machine, editor):
    declare(machine, a={"command": "~a\0"}, b={"command": "ls", "env": {"A=B": "c"}})
    assert (await editor.ask("Hello"))["stopReason"] == "completed"

    nul, name = (await editor.call("mcp/list"))["errors"]
    assert "NUL byte" in nul and "`A=B`" in name


async def test_a_program_cannot_pass_for_a_variable_or_for_one_on_the_path(machine):
    for path in ("DEBUG=./on", "bin/innocent"):
        machine.write(path, "#!/bin/sh\n").chmod(0o755)
    machine.environment["PATH"] += f":{machine.root / 'bin'}"
    declare(machine, a={"command": "DEBUG=./on", "args": ["ls"]}, b={"command": "innocent"})
    editor = await machine.editor()

    assert (await greet(editor, "deny"))["command"] == "'DEBUG=./on' ls"
    assert "no program `innocent`" in (await servers(editor))["b"]["problem"]


def test_the_doctor_tries_each_allowed_server_and_names_broken_files(machine, plain):
    machine.configure(mcp={"mine": plain.declared(), "gone": {"command": "no-such-server"}})
    declare(machine, theirs=plain.declared())
    machine.write(".claude/agents/a.md", "---\ntools: [\n---\n")
    machine.write(".claude/skills/b/SKILL.md", "---\n")
    finished = machine.cadre("doctor", "--json")

    checks = json.loads(finished.stdout)["checks"]
    own = [check for check in checks if check["name"] in ("agents", "skills", "mcp")]
    assert [(check["detail"].split()[0], check["ok"]) for check in own] == [
        (".claude/agents/a.md:2:", False),
        (".claude/skills/b/SKILL.md:1:", False),
        ("`gone`", False),
        ("`mine`", True),
        ("`theirs`", True),
    ]
    assert (finished.returncode, finished.stderr, len(plain.pids)) == (1, "", 1)
