"""Each fault gets its cause and its fix, and the session can go on afterwards."""

import socket

from tests.support.editor import refusal
from tests.support.model import Gate, call


async def test_a_session_goes_on_once_a_model_is_configured(machine, model, editor):
    machine.configure(model=None)
    session = await editor.ask("hello")
    assert session["stopReason"] == "error"
    assert "model" in session["error"] and str(machine.config) in session["error"]
    assert (await refusal(editor.call("subagent/run", prompt="hi"))).code == "INVALID_CONFIG"

    machine.configure()
    await editor.call("session/resume", sessionId=session["id"])

    assert (await editor.wait(session["id"]))["stopReason"] == "completed"
    assert [request.texts for request in model.requests] == [["hello"]]


async def test_a_wrong_key_is_named_but_never_stored(machine, model):
    machine.environment |= {"OLD_KEY": "sk-old-0123456789", "NEW_KEY": "sk-new-0123456789"}
    machine.configure(endpoint={"api_key_env": "OLD_KEY"})
    model.key = "sk-new-0123456789"
    editor = await machine.editor()

    session = await editor.ask("hello")
    assert session["stopReason"] == "error" and "OLD_KEY" in session["error"]

    machine.configure(endpoint={"api_key_env": "NEW_KEY"})
    assert (await editor.ask("again", session["id"]))["stopReason"] == "completed"
    for file in (machine.root / ".cadre").iterdir():
        assert b"0123456789" not in file.read_bytes()


async def test_a_dead_endpoint_is_an_error_and_not_a_hang(machine, editor):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        machine.configure(endpoint={"base_url": f"http://{address}/v1"})
        session = await editor.ask("hello")
    assert session["stopReason"] == "error" and address in session["error"]

    machine.configure()
    assert (await editor.ask("again", session["id"]))["stopReason"] == "completed"


async def test_a_broken_config_names_the_key_and_can_be_mended(machine):
    machine.config.write_text("model = \n")
    editor = await machine.editor()
    error = await refusal(editor.create())
    assert error.code == "INVALID_CONFIG" and "line 1" in str(error)

    machine.configure(limits={"max_dept": 2})
    assert "Did you mean `max_depth`?" in str(await refusal(editor.create()))
    machine.configure(network="yes")
    assert "`network` must be true or false" in str(await refusal(editor.create()))
    assert not (machine.root / ".cadre").exists()

    machine.configure()
    saved_on_windows = machine.config.read_text().replace("\n", "\r\n").encode("utf-8-sig")
    machine.config.write_bytes(saved_on_windows)
    assert (await editor.ask("hello"))["stopReason"] == "completed"


async def test_the_editor_may_set_config_but_a_workspace_may_not(machine, model):
    for name in ("config.toml", "cadre.toml", ".cadre/config.toml"):
        machine.write(name, 'model = "local/theirs"\nsandbox = "full-access"\n')
    editor = await machine.editor(options={"model": "local/mine", "limits": {"max_depth": 0}})

    session = await editor.ask("hello")

    assert session["sandbox"] == "workspace-write"
    assert model.requests[0].body["model"] == "mine"
    assert "subagent" not in model.requests[0].tools


async def test_a_half_edited_config_fails_nothing_that_is_under_way(machine, model, editor):
    gate = Gate(call("glob", pattern="*"))
    model.script("LEAD", call("subagent", description="child", prompt="CHILD"))
    model.script("CHILD", gate, "child is done")
    root = await editor.create()
    await editor.send(root, "LEAD")
    await gate.reached()

    machine.config.write_text("model = ")
    gate.open()

    assert (await editor.wait(root))["stopReason"] == "completed"
    assert model.requests[-1].results == ["child is done"]
    assert (await refusal(editor.send(root, "more"))).code == "INVALID_CONFIG"
