"""External agents for a test's machine: a fake one, and real ones that use the scripted model."""

import json
import os
import shutil
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import anyio
import psutil
import pytest

LOCAL_TOOLS = Path(__file__).parents[2] / ".tools/opencode/node_modules/.bin"
OPENCODE = shutil.which("opencode", path=LOCAL_TOOLS) or shutil.which("opencode")

needs_opencode = pytest.mark.skipif(
    not OPENCODE, reason="needs OpenCode: npm install --prefix .tools/opencode opencode-ai@1.19.5"
)
needs_claude = pytest.mark.skipif(
    not find_spec("claude_agent_sdk"), reason="needs the `claude` extra"
)


def fake(machine, mode="", **keys):
    script = str(Path(__file__).with_name("fake_agent.py"))
    return {"type": "acp", "command": [sys.executable, script, str(machine.home), mode]} | keys


def requests_to_fake(machine):
    return [json.loads(line) for line in (machine.home / "requests").read_text().splitlines()]


def gate(machine):
    """Gives the function that lets the fake agent past `wait_for_test()`."""
    os.mkfifo(pipe := machine.home / "gate")
    return lambda: anyio.to_thread.run_sync(pipe.write_text, "", abandon_on_cancel=True)


def opencode(machine, **settings):
    model = {"cost": {"input": 1, "output": 2}, "limit": {"context": 100_000, "output": 1000}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": machine.model.url},
        "models": {"usual": model, "other": model},
    }
    settings |= {
        "autoupdate": False,
        "share": "disabled",
        "agent": {"title": {"disable": True}},
        "model": "scripted/usual",
        "enabled_providers": ["scripted"],
        "provider": {"scripted": provider},
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in off}
    # It installs a package for plugins whenever its config folder is new.
    env |= {"npm_config_offline": "true", "npm_config_registry": machine.model.url}
    env["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings)
    return {"type": "acp", "command": [OPENCODE, "acp"], "env": env, "start_timeout": 60}


def claude(machine, **keys):
    env = {
        "ANTHROPIC_BASE_URL": machine.model.url.removesuffix("/v1"),
        "ANTHROPIC_API_KEY": "scripted",
        "ANTHROPIC_MODEL": "claude-sonnet-4-5",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        "DISABLE_TELEMETRY": "1",
    }
    return {"type": "claude-sdk", "env": env} | keys


async def run(editor, prompt, provider="x", **options):
    return await editor.call("subagent/run", prompt=prompt, provider=provider, **options)


async def start(editor, prompt, provider="x", **options):
    job = await editor.call("subagent/startJob", prompt=prompt, provider=provider, **options)
    return job["jobId"]


async def until_doing(editor, id, activity):
    async def doing():
        return (await editor.get(id)).get("activity") == activity

    await editor.until(doing)


async def changed(editor, id):
    return [file["path"] for file in (await editor.call("changes/list", sessionId=id))["files"]]


async def steps(editor, id):
    """Each call's name with its result, after checking that the one follows the other."""
    events = await editor.events(id)
    pairs = []
    for event, following in zip(events, [*events[1:], None], strict=True):
        for call in event.get("calls", ()):
            assert following["callId"] == call["id"]
            pairs.append((call["name"], following["text"]))
    assert len(pairs) == sum(event["kind"] == "result" for event in events)
    return pairs


def processes(machine):
    """All that run in the workspace, but for its servers."""
    servers, found = {editor.process.pid for editor in machine.editors}, []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid not in servers and process.cwd() == str(machine.root):
                found.append(process)
    return found


async def until_no_process(machine):
    """For when their server is dead, and cannot say that they have gone."""
    with anyio.fail_after(20):
        while processes(machine):
            await anyio.sleep(0.02)
