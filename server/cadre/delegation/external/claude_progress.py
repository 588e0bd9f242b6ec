"""Turns Claude Code's messages into text, calls, results, usage and an outcome."""

from functools import cache
from typing import Any

import anyio
import claude_agent_sdk as sdk

from cadre.agent.events import Outcome
from cadre.config.endpoints import BUILT_IN
from cadre.delegation.external.link import AgentFailure
from cadre.delegation.external.recorder import beyond
from cadre.delegation.external.run import Run
from cadre.models.anthropic import Tally
from cadre.models.messages import Usage
from cadre.models.prices import Terms, look_up


class Progress:
    def __init__(self, run: Run) -> None:
        self.outcome = Outcome("error", error=run.explain("gave no result."))
        self._run, self._recorder = run, run.recorder
        self._terms = Terms()
        self._tally, self._counted = Tally(), Usage()
        """Of the request in flight."""
        self._streaming = False

    async def follow(self, message: sdk.Message) -> None:
        match message:
            case sdk.StreamEvent(parent_tool_use_id=None):
                self._recorder.conversation = message.session_id
                await self._stream(message.event)
            case sdk.AssistantMessage(content=blocks) | sdk.UserMessage(content=list(blocks)):
                for block in blocks:
                    await self._block(block)
            case sdk.SystemMessage(subtype="status", data={"status": "requesting"}):
                self._run.check_budget()
            case sdk.ResultMessage():
                await self._recorder.charge_up_to(_total(message))
                self.outcome = self._outcome(message)

    async def _stream(self, event: dict[str, Any]) -> None:
        match event:
            case {"type": "message_start", "message": message}:
                if self._streaming:
                    self._recorder.discard()
                self._terms = await anyio.to_thread.run_sync(_terms, message.get("model", ""))
                self._tally, self._counted, self._streaming = Tally(), Usage(), True
                await self._count(message.get("usage"))
            case {"type": "content_block_delta", "delta": {"text": text}}:
                self._recorder.text(text)
            case {"type": "content_block_delta", "delta": {"thinking": text}}:
                self._recorder.reasoning(text)
            case {"type": "message_delta"}:
                self._streaming = False
                await self._count(event.get("usage"))

    async def _block(self, block: object) -> None:
        match block:
            case sdk.ToolUseBlock():
                await self._recorder.call(block.id, block.name, block.input)
            case sdk.ToolResultBlock(content=content):
                if isinstance(content, list):
                    content = "\n".join(part["text"] for part in content if "text" in part)
                await self._recorder.result(block.tool_use_id, content or "", bool(block.is_error))

    async def _count(self, counts: dict[str, Any] | None) -> None:
        """Claude Code gives the cost only at the end, which a stopped run never reaches."""
        before, self._counted = self._counted, self._terms.usage(self._tally.take(counts))
        await self._recorder.charge(beyond(self._counted, before))

    def _outcome(self, result: sdk.ResultMessage) -> Outcome:
        if result.subtype == "error_max_budget_usd":
            self._run.check_budget()
            return Outcome("budget", error=self._run.explain("reached its cap in dollars."))
        if result.stop_reason == "refusal":
            return Outcome("refusal", error=self._run.explain("declined to answer."))
        if result.is_error:
            problem = " ".join(result.errors or ()) or result.result or result.subtype
            raise AgentFailure(f"failed: {problem}")
        if self._run.header.output_schema is None:
            return Outcome("completed", result.result or "")
        match result.structured_output:
            case {"result": value}:
                return Outcome("completed", structured=value)
        raise AgentFailure("answered without the structured result that it was asked for.")


def _total(result: sdk.ResultMessage) -> Usage:
    models = (result.model_usage or {}).values()
    read = sum(model["cacheReadInputTokens"] for model in models)
    fresh = sum(model["inputTokens"] + model["cacheCreationInputTokens"] for model in models)
    output = sum(model["outputTokens"] for model in models)
    return Usage(fresh + read, read, output, result.total_cost_usd)


@cache
def _terms(model: str) -> Terms:
    try:
        return look_up(model, BUILT_IN["anthropic"].base_url)
    except LookupError:
        return Terms()
