"""Turns an ACP agent's updates into text, calls, results and usage."""

from acp import schema

from cadre.delegation.external.run import Run
from cadre.models.messages import Usage
from cadre.wire.codec import dumps


class Progress:
    def __init__(self, run: Run) -> None:
        self._run, self._recorder = run, run.recorder
        self._calls: dict[str, schema.ToolCallUpdate] = {}
        self._over: set[str] = set()
        self._counts_as_it_goes = False

    async def follow(self, update: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._recorder.text(text)
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)):
                self._recorder.reasoning(text)
            case schema.ToolCallStart():
                self._over.discard(update.tool_call_id)
                await self._advance(update)
            case schema.ToolCallProgress() if update.tool_call_id not in self._over:
                await self._advance(update)
            case schema.SessionUpdateTokenUsage():
                self._counts_as_it_goes = True
                await self._recorder.charge(_usage(update.usage))
            case schema.UsageUpdate():
                await self._note_totals(update)

    async def begin(self, news: schema.ToolCall | schema.ToolCallUpdate) -> schema.ToolCallUpdate:
        """Logs a call, and gives all that is known of it."""
        call = self._merge(news)
        arguments = call.raw_input if isinstance(call.raw_input, dict) else None
        name = call.name or call.kind or "tool"
        await self._recorder.call(call.tool_call_id, name, arguments or {"description": call.title})
        return call

    async def refuse(self, call: schema.ToolCallUpdate, reason: str) -> None:
        """The agent cannot be told why, but the user can."""
        await self._end(call, reason, is_error=True)

    async def finish(self, usage: schema.Usage | None) -> None:
        if usage and not self._counts_as_it_goes:
            await self._recorder.charge(_usage(usage))

    async def _advance(self, news: schema.ToolCall | schema.ToolCallUpdate) -> None:
        # The arguments of a pending call may still be streaming.
        if self._merge(news).status != "pending":
            call = await self.begin(news)
            if call.status in ("completed", "failed"):
                await self._end(call, _output(call), call.status == "failed")
                self._run.check_budget()

    async def _end(self, call: schema.ToolCallUpdate, text: str, is_error: bool) -> None:
        del self._calls[call.tool_call_id]
        self._over.add(call.tool_call_id)
        await self._recorder.result(call.tool_call_id, text, is_error)

    def _merge(self, news: schema.ToolCall | schema.ToolCallUpdate) -> schema.ToolCallUpdate:
        id = news.tool_call_id
        known = self._calls.get(id) or schema.ToolCallUpdate(tool_call_id=id)
        changes = {name: value for name, value in news if value and hasattr(known, name)}
        self._calls[id] = known.model_copy(update=changes)
        return self._calls[id]

    async def _note_totals(self, update: schema.UsageUpdate) -> None:
        if update.cumulative_usage:
            self._counts_as_it_goes = True
            await self._recorder.charge_up_to(_usage(update.cumulative_usage))
        if update.cost and update.cost.currency.upper() == "USD":
            await self._recorder.charge_up_to(Usage(usd=update.cost.amount))


def _usage(usage: schema.Usage | schema.CumulativeUsage) -> Usage:
    """Agents differ on whether `inputTokens` holds cached input, but the total always does."""
    output = min(usage.output_tokens or 0, usage.total_tokens)
    input = usage.total_tokens - output
    return Usage(input, min(usage.cached_read_tokens or 0, input), output)


def _output(call: schema.ToolCallUpdate) -> str:
    texts = []
    for part in call.content or ():
        match part:
            case schema.ContentToolCallContent(content=schema.TextContentBlock(text=text)):
                texts.append(text)
            case schema.Diff():
                texts.append(f"Changed {part.path}.")
    return "\n".join(texts) or (dumps(call.raw_output) if call.raw_output else "")
