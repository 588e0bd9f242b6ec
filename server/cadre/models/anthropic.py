"""Anthropic's Messages API."""

import json

from cadre.models.assembly import Assembly, Part, count, label
from cadre.models.body import Body
from cadre.models.prices import Tokens
from cadre.wire.fields import Json

CACHED = {"type": "ephemeral"}
USUAL_MAX_TOKENS = 32_000
"""The API requires a limit."""


class Tally:
    """The usage of one reply. Each event gives running totals, and leaves some out."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def take(self, usage: Json) -> Tokens:
        counts = self._counts
        counts |= {key: count(value) for key, value in (usage or {}).items() if count(value)}
        read = counts.get("cache_read_input_tokens", 0)
        written = counts.get("cache_creation_input_tokens", 0)
        total = counts.get("input_tokens", 0) + read + written
        return Tokens(total, read, written, counts.get("output_tokens", 0))


class AnthropicAssembly(Assembly):
    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int | None, Part] = {}
        self._inputs: list[tuple[Part, Json]] = []
        """The arguments that each call began with, which count only if no others follow."""
        self._tally = Tally()

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                self._take_delta(event.get("index"), event["delta"])
            case "content_block_start":
                self._start(event.get("index"), event["content_block"])
            case "message_start":
                self.tokens = self._tally.take((event.get("message") or {}).get("usage"))
            case "message_delta":
                self.tokens = self._tally.take(event.get("usage"))
                if reason := (event.get("delta") or {}).get("stop_reason"):
                    self._finish(reason)
            case "message_stop":
                self.over = True
                if not self.finish:
                    self._finish("end_turn")
            case "message" if "content" in event:
                for index, block in enumerate(event["content"]):
                    self._start(index, block)
                self.tokens = self._tally.take(event.get("usage"))
                self._finish(event.get("stop_reason") or "end_turn")

    def _start(self, index: int | None, block: Json) -> None:
        match block.get("type"):
            case "text":
                part = self.begin(Part("text"))
                self.write(block.get("text"), part.pieces, self.said)
            case "tool_use":
                part = Part("call", id=label(block.get("id")), name=label(block.get("name")))
                self._inputs.append((self.begin(part), block.get("input")))
            case "thinking" | "redacted_thinking":
                part = self.begin(Part("kept", block))
                self.write(block.get("thinking"), part.pieces, self.thought)
            case _:
                part = Part("kept")  # Takes the deltas of a block that is of no use here.
        self._blocks[index] = part

    def _take_delta(self, index: int | None, delta: Json) -> None:
        if "text" in delta and index not in self._blocks:
            self._start(index, {"type": "text"})
        part = self._blocks[index]
        if "text" in delta:
            self.write(delta["text"], part.pieces, self.said)
        elif "partial_json" in delta:
            self.write_arguments(delta["partial_json"], part)
        elif "thinking" in delta:
            self.write(delta["thinking"], part.pieces, self.thought)
        elif "signature" in delta:
            part.fields["signature"] = (part.fields.get("signature") or "") + delta["signature"]

    def _finish(self, reason: str) -> None:
        for call, arguments in self._inputs:
            if not call.pieces:
                self.write_arguments(arguments, call)
        for part in self.parts:
            if part.fields.get("type") == "thinking":
                part.fields = {"signature": ""} | part.fields | {"thinking": part.content}
        self.end(reason)


class AnthropicBody(Body):
    """The user's last message stays open, since a step's results and texts must share one."""

    path = "messages"
    assembly = AnthropicAssembly
    _user_is_open = False

    def options(self) -> dict[str, Json]:
        setup = self.setup
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in setup.tools
        ]
        system = [{"type": "text", "text": setup.system, "cache_control": CACHED}]
        return {
            "model": setup.route.model,
            "stream": True,
            "tools": tools or None,
            "system": system if setup.system.strip() else None,
            "max_tokens": setup.max_tokens or min(USUAL_MAX_TOKENS, setup.context_window // 4),
            "thinking": {"type": "adaptive"} if setup.effort else None,
            "output_config": {"effort": setup.effort} if setup.effort else None,
            # Here it marks the last block, wherever that is, so that no message ever changes.
            "cache_control": CACHED,
            "messages": [],
        }

    def add_said(self, text: str) -> None:
        self._add_user_block({"type": "text", "text": text})

    def add_reply(self, parts: list[Part]) -> None:
        if self._user_is_open:
            self.close()
            self._user_is_open = False
        self.add({"role": "assistant", "content": [_block(part) for part in parts]})

    def add_result(self, call_id: str, text: str, is_error: bool) -> None:
        block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
        self._add_user_block(block | {"is_error": True} if is_error else block)

    def _add_user_block(self, block: Json) -> None:
        if not self._user_is_open:
            self.open({"role": "user", "content": []})
            self._user_is_open = True
        self.add(block)


def _block(part: Part) -> dict[str, Json]:
    if part.kind == "call":
        arguments = json.loads(part.content)
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    return {"type": "text", "text": part.content} if part.kind == "text" else part.fields
