import json
import os
import shutil
import sys
from pathlib import Path

from playwright.async_api import expect

from tests.support.model import Gate, call

KEY = "sk-a-key-for-the-scripted-model"
INDEX_SETTINGS = ("PIP_", "UV_", "SSL_", "REQUESTS_CA", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


def let_it_reach_the_package_index(machine):
    machine.environment |= {
        name: value for name, value in os.environ.items() if name.upper().startswith(INDEX_SETTINGS)
    }
    for name in (".config/pip", ".config/uv", ".pip", ".cache/pip", ".cache/uv"):
        if (own := Path.home() / name).exists():
            (machine.home / name).parent.mkdir(exist_ok=True)
            (machine.home / name).symlink_to(own)


async def test_the_first_run_asks_for_python_installs_the_server_and_keeps_the_key_secret(
    machine, model, vscode
):
    programs = machine.home / "bin"
    programs.mkdir()
    for name in ("sh", "bash", "env", "uname"):
        (programs / name).symlink_to(shutil.which(name))
    machine.environment |= {"PATH": str(programs), "VSCODE_CLI": "1"}  # No login shell's PATH.
    let_it_reach_the_package_index(machine)
    machine.config.write_text("")
    model.key = KEY
    model.script("Say hello", "Hello from the **scripted** model.")

    async with vscode(server=None) as window:
        await window.status.click()
        missing = window.toast("Cadre needs uv, or Python 3.11 or newer")
        await expect(missing).to_be_visible()

        (programs / "python3").symlink_to(Path(sys.executable).resolve())
        await window.press(missing, "Try Again")
        await expect(window.toast("fetching its libraries with pip")).to_be_visible()
        choose = window.view("Agents").get_by_role("button", name="Choose Model")
        await choose.click(timeout=240_000)

        await window.pick("Choose Model", "Another endpoint")
        await window.answer("Endpoint's Address", model.url)
        await window.pick("Which API", "Chat Completions")
        await window.answer("Key for local", "sk-a-key-with-a-typo")
        await window.pick("Choose Model: local", "Enter another key")
        await window.answer("Key for local", KEY)
        await window.pick("Choose Model: local", "scripted")
        await expect(window.view("Agents")).to_contain_text("No agent has worked here yet")
        assert not (machine.root / ".cadre").exists()

        await window.chat("Say hello")
        await expect(window.conversation.locator(".reply strong")).to_have_text("scripted")
        assert all(str(window.data) in " ".join(each.cmdline()) for each in window.servers())

    stored = [*window.data.rglob("*.json"), *window.data.rglob("*.log")]
    stored += (machine.root / ".cadre").glob("state.db*")
    assert [file for file in stored if KEY.encode() in file.read_bytes()] == []


async def test_each_folder_has_its_own_server_and_none_can_choose_the_model_or_the_program(
    machine, model, vscode
):
    other = machine.home / "other"
    (other / ".vscode").mkdir(parents=True)
    (other / "todo.py").write_text("# TODO: write the SECOND file\n")
    wishes = {"cadre.model": "planted/m", "cadre.serverPath": "/planted"}
    (other / ".vscode/settings.json").write_text(json.dumps(wishes))
    workspace = machine.home / "both.code-workspace"
    folders = [{"path": str(machine.root)}, {"path": str(other)}]
    workspace.write_text(json.dumps({"folders": folders, "settings": wishes}))
    model.script("FIRST", call("write", file_path="first.txt", content="1\n"), Gate())
    model.script("SECOND", call("edit", file_path="todo.py", old_string="TODO", new_string="DONE"))

    async with vscode(workspace=workspace) as window:
        assert window.servers() == []
        await window.run("Cadre: Delegate a Task")
        await window.pick("Folder", machine.root.name)
        await window.answer("Delegate a Task", "Write the FIRST")
        await expect(window.status).to_contain_text("1 working")
        assert len(window.servers()) == 1

        await window.run("Cadre: New Chat")
        await window.pick("Folder", "other")
        await expect(window.conversation.locator(".blank")).to_be_visible()
        await window.open("todo.py")
        await window.page.keyboard.press("End")
        await window.page.keyboard.insert_text(", unsaved")
        await window.quick_fix("Delegate this TODO")
        await expect(window.editor).to_contain_text("# DONE: write the SECOND file, unsaved")
        await window.status.click()
        await expect(window.row("Changes", "todo.py")).to_be_visible()
        await expect(window.row("Changes", "first.txt")).to_be_visible()
        await expect(window.row("Agents", "other")).to_be_visible()
        assert len(window.servers()) == 2
        assert machine.read("first.txt") == "1\n"
        assert (other / "todo.py").read_text() == "# TODO: write the SECOND file\n"

        await window.run("Cadre: Stop All Agents")
        await expect(window.row("Agents", "Write the FIRST")).to_contain_text("stopped")

        (other / ".mcp.json").write_text(json.dumps({"mcpServers": {"clock": {"command": "date"}}}))
        await window.run("Cadre: Show MCP Servers")
        await window.pick("Folder", "other")
        await expect(window.choice("clock")).to_contain_text("needs-approval")


async def test_an_untrusted_workspace_starts_no_server_but_can_play_the_demo(machine, vscode):
    machine.write(".cadre/state.db", b"")

    async with vscode({"security.workspace.trust.enabled": True}) as window:
        await window.status.click()
        await expect(window.view("Agents")).to_contain_text("only in a trusted workspace")
        await window.run("Cadre: New Chat")
        await expect(window.toast("only in a trusted workspace")).to_be_visible()
        assert window.servers() == []

        await window.press(window.view("Agents"), "Try the Demo")
        await expect(window.row("Agents", "Demo")).to_contain_text("scripted model")
        await expect(window.row("Agents", "ada")).to_be_visible()
        await expect(window.row("Tasks", "Fix the prices")).to_be_visible()

        await window.run("Cadre: End the Demo")
        await expect(window.view("Agents")).to_contain_text("only in a trusted workspace")
