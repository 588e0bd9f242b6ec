"""Chat Completions, and the many servers that imitate it."""

from cadre.models.assembly import Assembly, Part, count, label
from cadre.models.body import Body, is_object
from cadre.models.events import DONE
from cadre.models.prices import Tokens
from cadre.wire.fields import Json

REASONING_FIELDS = ("reasoning_content", "reasoning")
CALL_FIELDS = ("index", "id", "type", "function")
UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
"""What Gemini asks for on a call that it did not sign."""


class ChatAssembly(Assembly):
    def __init__(self) -> None:
        super().__init__()
        self._kept = self.begin(Part("kept")).fields
        self._text = self.begin(Part("text")).pieces
        self._calls: dict[int | None, Part] = {}
        """By index. `None` stands for the latest."""
        self._reasoning_field: str | None = None

    def take(self, event: Json) -> None:
        if usage := event.get("usage"):
            self._take_usage(usage)
        if choices := event.get("choices"):
            choice = choices[0]
            delta = choice.get("delta") or choice.get("message") or {}
            content = delta.get("content")
            if isinstance(content, list):
                content = "".join(block.get("text") or "" for block in content)
            self.write(content, self._text, self.said)
            if len(delta) > ("content" in delta):
                self._take_rest(delta)
            if reason := choice.get("finish_reason"):
                self._finish(reason)
        elif event is DONE:
            self.over = True
            calls = [part for part in self.parts if part.kind == "call"]
            intact = all(is_object(call.content) for call in calls)
            if not self.finish and intact and (calls or self.said):
                self._finish("stop")

    def _take_rest(self, delta: Json) -> None:
        for field in REASONING_FIELDS:
            if isinstance(delta.get(field), str) and self._reasoning_field in (None, field):
                self._reasoning_field = field
                self.write(delta[field], self.thought)
        for detail in delta.get("reasoning_details") or ():
            self._take_detail(detail)
        if extra := delta.get("extra_content"):
            self._kept["extra_content"] = extra
        if refusal := delta.get("refusal"):
            self.refused = True
            self.write(refusal, self._text, self.said)
        for call in delta.get("tool_calls") or ():
            self._take_call(call)

    def _take_detail(self, detail: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and wants the block back."""
        details = self._kept.setdefault("reasoning_details", [])
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type"))
        last = details[-1] if details else {}
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if field and same and not last.get("signature"):
            text = (last.get(field) or "") + (detail.get(field) or "")
            last |= {key: value for key, value in detail.items() if value} | {field: text}
        else:
            details.append(detail)

    def _take_call(self, delta: Json) -> None:
        function = delta.get("function") or {}
        call_id, name = label(delta.get("id")), label(function.get("name"))
        index = delta.get("index")
        call = self._calls.get(index)
        if call is None or _starts_another(call, call_id, name):
            call = self.begin(Part("call"))
        self._calls[index] = self._calls[None] = call

        call.id, call.name = call.id or call_id, call.name or name
        call.fields |= {key: item for key, item in delta.items() if item and key not in CALL_FIELDS}
        self.write_arguments(function.get("arguments"), call)

    def _take_usage(self, usage: Json) -> None:
        details = usage.get("prompt_tokens_details") or {}
        prompt = count(usage.get("prompt_tokens"))
        # Gemini counts thinking, which is billed as output, only in the total.
        beyond_prompt = count(usage.get("total_tokens")) - prompt if prompt else 0
        self.tokens = Tokens(
            input=prompt,
            cache_read=count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
            cache_write=count(details.get("cache_write_tokens")),
            output=max(count(usage.get("completion_tokens")), beyond_prompt),
            charged=_charged(usage),
        )

    def _finish(self, reason: str) -> None:
        self.end(reason)
        if self._reasoning_field and "reasoning_details" not in self._kept:
            self._kept[self._reasoning_field] = "".join(self.thought)


def _charged(usage: Json) -> float | None:
    """With the user's own key behind it, OpenRouter's `cost` is only its fee."""
    costs = [usage.get("cost")]
    if usage.get("is_byok"):
        costs.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    return sum(costs) if all(isinstance(c, int | float) and 0 <= c < 1e6 for c in costs) else None


def _starts_another(call: Part, call_id: str, name: str) -> bool:
    """Gemini gives all its calls one index, and at times no id."""
    if call_id and call.id:
        return call_id != call.id
    ended = bool(call.pieces) and call.pieces[-1].rstrip().endswith("}")
    return bool(name and call.name) and (name != call.name or (ended and is_object(call.content)))


class ChatBody(Body):
    path = "chat/completions"
    assembly = ChatAssembly
    ids_may_repeat = True

    def options(self) -> dict[str, Json]:
        setup, server, model = self.setup, self.setup.route.server, self.setup.route.model
        openai = "openai" in server.run_by or server.host.endswith(".openai.azure.com")
        claude = "openrouter" in server.run_by and "anthropic/" in model
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in setup.tools
        ]
        return {
            "model": model,
            "stream": True,
            "stream_options": {"include_usage": True},
            "tools": [{"type": "function", "function": function} for function in functions] or None,
            "reasoning_effort": setup.effort,
            "max_completion_tokens" if openai else "max_tokens": setup.max_tokens,
            "prompt_cache_key": setup.cache_key if "openai" in server.run_by else None,
            "cache_control": {"type": "ephemeral"} if claude else None,
            "messages": [{"role": "system", "content": setup.system}] if setup.system else [],
        }

    def add_said(self, text: str) -> None:
        self.add({"role": "user", "content": text})

    def add_reply(self, parts: list[Part]) -> None:
        message: dict[str, Json] = {"role": "assistant", "content": None}
        run_by = self.setup.route.server.run_by
        if "deepseek" in run_by:  # It insists on the field, even in another model's reply.
            message["reasoning_content"] = ""
        for part in parts:
            if part.kind == "kept":
                message |= part.fields
            elif part.kind == "text":
                message["content"] = (message["content"] or "") + part.content
            else:
                calls = message.setdefault("tool_calls", [])
                function = {"name": part.name, "arguments": part.content}
                fields = part.fields or (UNSIGNED if "gemini" in run_by and not calls else {})
                calls.append({"id": part.id, "type": "function", "function": function, **fields})
        self.add(message)

    def add_result(self, call_id: str, text: str, is_error: bool) -> None:
        self.add({"role": "tool", "tool_call_id": call_id, "content": text})
