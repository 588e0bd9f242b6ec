"""Drives Claude Code through the Claude Agent SDK."""

import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import anyio
import claude_agent_sdk as sdk

from cadre.agent.events import Outcome
from cadre.agent.instructions import system_text
from cadre.agent.structured import submit_tool
from cadre.delegation.external.claude_progress import Progress
from cadre.delegation.external.link import AgentFailure, Link
from cadre.delegation.external.run import Run
from cadre.errors import Code, Refusal
from cadre.wire.codec import dumps

TOOLS = {
    "Read": "read",
    "Glob": "glob",
    "Grep": "grep",
    "Write": "write",
    "Edit": "edit",
    "NotebookEdit": "edit",
    "Bash": "bash",
    "Skill": "skill",
    "WebFetch": "web",
    "WebSearch": "web",
}
"""Those that it gets, with their names in a tool filter. The rest delegate, schedule or ask."""


async def drive(run: Run) -> Outcome:
    hook = sdk.HookMatcher(hooks=[partial(_decide, run)], on_failure="block")
    options = sdk.ClaudeAgentOptions(hooks={"PreToolUse": [hook]}, verbatim_prompts=True)
    environment = {"CLAUDE_CODE_ENTRYPOINT": "sdk-py", "CLAUDE_AGENT_SDK_VERSION": sdk.__version__}

    async with run.start("type", _arguments(run), environment) as link:
        client, progress = sdk.ClaudeSDKClient(options, Transport(link)), Progress(run)
        try:
            await client.connect()
            async for prompt in run.prompts():
                await client.query(prompt)
                async for message in client.receive_response():
                    await progress.follow(message)
                if progress.outcome.stop_reason != "completed":
                    break
        except sdk.ClaudeSDKError as error:
            raise AgentFailure(f"failed: {error}") from None
        finally:
            with anyio.CancelScope(shield=True):
                await client.disconnect()
    return progress.outcome


class Transport(sdk.Transport):
    """The SDK's own would hand Claude Code all our keys, and let it outlive a killed server."""

    def __init__(self, link: Link) -> None:
        self._link = link

    async def write(self, data: str) -> None:
        await self._link.send(json.loads(data))

    async def read_messages(self) -> AsyncIterator[dict[str, Any]]:
        while True:
            yield await self._link.receive()

    def is_ready(self) -> bool:
        return True

    async def connect(self) -> None:
        pass

    async def end_input(self) -> None:
        pass

    async def close(self) -> None:
        pass


def _arguments(run: Run) -> list[str]:
    header, schema = run.header, run.header.output_schema
    values = {
        "input-format": "stream-json",
        "output-format": "stream-json",
        # A repository's settings could run commands and choose the endpoint. CLAUDE.md would be
        # loaded with them, so it comes in our system text instead.
        "setting-sources": "user",
        "append-system-prompt": system_text(run.policy.access),
        "permission-mode": "dontAsk",
        "tools": ",".join(tool for tool, name in TOOLS.items() if header.tool_filter.passes(name)),
        "model": header.model,
        "effort": header.effort,
        "resume": run.recorder.conversation,
        "max-budget-usd": run.dollars_left(),
        "json-schema": None if schema is None else dumps(submit_tool(schema).parameters),
    }
    switches = ["--print", "--verbose", "--include-partial-messages"]
    if run.policy.read_only or header.tool_filter.allow is not None:
        switches.append("--strict-mcp-config")
    return switches + [f"--{name}={value}" for name, value in values.items() if value is not None]


async def _decide(run: Run, event: Any, *_: object) -> sdk.HookJSONOutput:
    """A hook sees every call, also those that Claude Code would make without asking."""
    decision: Any = {"hookEventName": "PreToolUse"}
    try:
        with run.callback():
            if await _permit(run, event["tool_name"], event["tool_input"]):
                decision["permissionDecision"] = "allow"
    except Refusal as refusal:
        decision |= {"permissionDecision": "deny", "permissionDecisionReason": refusal.message}
    return {"hookSpecificOutput": decision}


async def _permit(run: Run, tool: str, arguments: dict[str, Any]) -> bool:
    """False leaves it to the user's own rules in Claude Code."""
    policy = run.policy
    path = arguments.get("file_path") or arguments.get("notebook_path") or arguments.get("path")
    match TOOLS.get(tool):
        case "read" | "glob" | "grep":
            policy.permit_reading(path or ".")
        case "write" | "edit":
            await policy.permit_writing(path or ".")
        case "bash":
            await policy.permit_command(arguments["command"])
        case "web":
            policy.permit_network()
        case _:
            if tool.startswith("mcp__") and not run.header.tool_filter.passes(tool):
                raise Refusal(Code.UNAUTHORIZED, f"The tool `{tool}` is not available to you.")
            return False
    return True
