"""Tries out what Cadre needs, and says how to mend what fails. It leaves nothing behind."""

import os
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import click
from msgspec import Struct

from cadre.agent.drafts import Draft
from cadre.agent.skills import skill_files
from cadre.checkout.writers import Writer
from cadre.cli.terminal import show, show_json
from cadre.cli.workspace import command
from cadre.errors import Refusal, StoreFailure
from cadre.models.messages import ModelError, Said, ToolSpec
from cadre.runtime.runtime import Runtime
from cadre.tools.mcp.servers import ListMcpServers, McpServerInfo
from cadre.tools.search import Query
from cadre.tools.tool import Caller
from cadre.wire.codec import camel

PATIENCE_SECONDS = 30
A_TOOL = ToolSpec("unused", "Do not call this.", {"type": "object", "properties": {}})
"""Some models and servers answer plain chat, and refuse any request that has tools."""


class Check(Struct, frozen=True):
    name: str
    ok: bool
    detail: str


class Problem(Exception):
    """What a check found, and the fix."""


@command
async def doctor(runtime: Runtime, model: str | None, as_json: bool) -> bool:
    checks = []
    try:
        async for check in _checks(runtime, model):
            checks.append(check)
            if not as_json:
                line = f"{'ok' if check.ok else 'FAIL':4}  {check.name:8}  {check.detail}"
                show(line, None if check.ok else "red")
    finally:
        await runtime.shell.aclose()
        await runtime.services.models.aclose()

    failed = {check.name for check in checks if not check.ok}
    if as_json:
        show_json({"ok": not failed, "checks": camel.dump(checks)})
    if failed & {"config", "model"}:
        raise click.exceptions.Exit(2)
    return not failed


async def _checks(runtime: Runtime, model: str | None) -> AsyncIterator[Check]:
    """A check that needs one that failed is left out."""
    yield (config := await _check("config", _config(runtime)))
    if config.ok:
        yield (named := await _check("model", _model(runtime, model)))
        if named.ok:
            yield await _check("key", _key(runtime, model))
        yield await _check("sandbox", _sandbox(runtime))
        yield await _check("search", _search(runtime))
        for check in (*_agent_files(runtime), *await _mcp(runtime)):
            yield check
    yield await _check("database", _database(runtime))


async def _check(name: str, trial: Awaitable[str]) -> Check:
    try:
        return Check(name, True, await trial)
    except (Problem, Refusal, StoreFailure, ModelError) as problem:
        return Check(name, False, str(problem))


async def _config(runtime: Runtime) -> str:
    runtime.settings.current()
    file = runtime.settings.file
    return str(file) if file.exists() else f"There is no {file}, so the defaults hold."


async def _model(runtime: Runtime, name: str | None) -> str:
    model = await runtime.services.models.open(name)
    prices = "" if model.priced else " Its prices are unknown, so give budgets in tokens."
    return f"{model.name}, taken to have a window of {model.context_window:,} tokens.{prices}"


async def _key(runtime: Runtime, name: str | None) -> str:
    """Only a real request proves it: some endpoints list their models to anyone."""
    config, model = runtime.settings.current(), await runtime.services.models.open(name)
    conversation = model.conversation(
        "",
        [A_TOOL],
        effort=None if name else config.effort,
        max_tokens=config.max_tokens,
        cache_key="doctor",
    )
    conversation.append(Said("Reply with the word OK."))

    draft, endpoint = Draft(), f"The endpoint {model.route.server}"
    with anyio.move_on_after(PATIENCE_SECONDS) as timer:
        await conversation.ask(draft)
    if timer.cancelled_caught and not (draft.texts or draft.reasonings):
        silence = f"{endpoint} did not answer within {PATIENCE_SECONDS} s."
        raise Problem(f"{draft.trouble or silence} Check `base_url`, or try again later.")
    return f"{endpoint} answered a short request."


async def _sandbox(runtime: Runtime) -> str:
    mode = runtime.settings.current().sandbox
    if mode == "full-access":
        return 'It is switched off by sandbox = "full-access".'
    if problem := await runtime.shell.sandbox_problem():
        raise Problem(problem)
    return f"It confined a test command. The mode is {mode}."


async def _search(runtime: Runtime) -> str:
    grep = next(tool for tool in runtime.search.tools() if tool.name == "grep")
    caller = Caller(Writer("doctor", "doctor", "doctor/"), "full-access", may_ask=False)
    with TemporaryDirectory() as folder:
        Path(folder, "haystack").write_text("needle\n")
        if "needle" not in await grep.run(Query("needle", folder), caller):
            raise Problem("A test search found nothing. Install ripgrep, or correct `ripgrep`.")
    return "A test search found its text."


def _agent_files(runtime: Runtime) -> list[Check]:
    return [
        *(Check("agents", False, error) for error in runtime.services.definitions.errors()),
        *(Check("skills", False, error) for error in skill_files(runtime.access).errors()),
    ]


async def _mcp(runtime: Runtime) -> list[Check]:
    """It starts the servers that need no more approval, and ends them again."""
    runtime.on_warning = lambda _: None  # The checks say the same.
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(runtime.mcp.run)
        listed = await runtime.mcp.list_servers(ListMcpServers(start=True))
        tasks.cancel_scope.cancel()
    errors = [Check("mcp", False, error) for error in listed.errors]
    return [*errors, *map(_mcp_server, listed.servers)]


def _mcp_server(server: McpServerInfo) -> Check:
    subject = f"`{server.name}` ({server.source})"
    if server.problem:
        return Check("mcp", False, f"{subject} is not available. {server.problem}")
    if server.state == "needs-approval":
        return Check("mcp", True, f"{subject} was not tried. A session will ask you to approve it.")
    return Check("mcp", True, f"{subject} started. Tools: {len(server.tools)}.")


async def _database(runtime: Runtime) -> str:
    store = runtime.store
    if store.exists and (verdict := store.value("PRAGMA quick_check(1)")) != "ok":
        raise Problem(f"{store.file} is damaged ({verdict}). Move {store.folder} away.")
    for path in (store.folder, store.file) if store.exists else (runtime.access.root,):
        if not os.access(path, os.W_OK):
            raise Problem(f"{path} is read-only. Make it writable, or work in a copy.")
    return f"{store.file} {'is sound' if store.exists else 'will come with the first session'}."
