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
from cadre.delegation.external.claude_calls import TOOLS, decide
from cadre.delegation.external.claude_progress import Progress
from cadre.delegation.external.link import AgentFailure, Link
from cadre.delegation.external.run import Run
from cadre.wire.codec import dumps


async def drive(run: Run) -> Outcome:
    hook = sdk.HookMatcher(hooks=[partial(decide, run)], on_failure="block")
    options = sdk.ClaudeAgentOptions(hooks={"PreToolUse": [hook]}, verbatim_prompts=True)
    environment = {"CLAUDE_CODE_ENTRYPOINT": "sdk-py", "CLAUDE_AGENT_SDK_VERSION": sdk.__version__}

    async with run.start("type", _arguments(run), environment) as link:
        transport = Transport(link, system_text(run.policy.access))
        client, progress = sdk.ClaudeSDKClient(options, transport), Progress(run)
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

    def __init__(self, link: Link, system: str) -> None:
        self._link, self._system = link, system

    async def write(self, data: str) -> None:
        message = json.loads(data)
        if message.get("request", {}).get("subtype") == "initialize":
            # The SDK would put it on the command line, which has no room for a long AGENTS.md.
            message["request"]["appendSystemPrompt"] = self._system
        await self._link.send(message)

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
