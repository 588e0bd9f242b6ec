"""OpenAI's Responses API, with nothing stored on its side."""

from cadre.models.assembly import Assembly, Kind, Part, count, label
from cadre.models.body import Body
from cadre.models.failures import reported
from cadre.models.prices import Tokens
from cadre.wire.fields import Json

WITHOUT_REASONING = ("gpt-3", "gpt-4", "chatgpt-")
"""These models refuse to be asked for it."""


class ResponsesAssembly(Assembly):
    """Deltas are shown as they come, but the finished items have the last word."""

    def __init__(self) -> None:
        super().__init__()
        self._items: dict[object, Part] = {}
        """By place, by id, and under `None` the one that is still streaming."""

    def take(self, event: Json) -> None:
        kind = event.get("type", "").removeprefix("response.")
        match kind:
            case "output_text.delta" | "refusal.delta":
                self.refused |= kind == "refusal.delta"
                self.write(event["delta"], self._part(event, "text").pieces, self.said)
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self.write(event["delta"], self.thought)
            case "reasoning_summary_part.added" if self.thought:
                self.write("\n\n", self.thought)
            case "function_call_arguments.delta":
                self.write_arguments(event["delta"], self._part(event, "call"))
            case "function_call_arguments.done":
                self._settle(self._part(event, "call"), event.get("arguments"))
            case "output_item.added":
                self._take_item(event["item"], event.get("output_index"), new=True)
            case "output_item.done":
                self._take_item(event["item"], event.get("output_index"))
                self._items.pop(None, None)
            case "completed" | "incomplete" | "failed" | "done":
                self._end({"status": kind} | (event.get("response") or {}))
            case "" if "output" in event:
                self._end(event)

    def _part(self, event: Json, kind: Kind, *, new: bool = False) -> Part:
        keys = [key for key in (event.get("item_id"), event.get("output_index")) if key is not None]
        known = (self._items.get(key) for key in (*keys, None))
        part = next((part for part in known if part and part.kind == kind), None)
        if part is None or new:
            part = self.begin(Part(kind))
        self._items |= dict.fromkeys([*keys, None], part)
        return part

    def _take_item(self, item: Json, place: int | None, new: bool = False) -> None:
        where = {"item_id": item.get("id"), "output_index": place}
        match item.get("type"):
            case "message":
                part = self._part(where, "text", new=new)
                part.fields |= {key: item[key] for key in ("id", "phase") if item.get(key)}
                blocks = [] if new else item.get("content") or []
                self.refused |= any(block.get("refusal") for block in blocks)
                texts = (block.get("text") or block.get("refusal") or "" for block in blocks)
                self._settle(part, "".join(texts))
            case "function_call":
                part = self._part(where, "call", new=new)
                if part.id and item.get("call_id") not in (None, part.id):
                    part = self._part(where, "call", new=True)
                part.id = label(item.get("call_id")) or part.id
                part.name = label(item.get("name")) or part.name
                part.fields |= {"id": item["id"]} if item.get("id") else {}
                self._settle(part, item.get("arguments"))
            case "reasoning":
                part = self._part(where, "kept", new=new)
                if item.get("encrypted_content"):
                    part.fields = {"summary": []} | item
                    part.fields.pop("status", None)

    def _settle(self, part: Part, content: Json) -> None:
        if part.pieces and content and isinstance(content, str):
            self.rewrite(content, part)
        elif part.kind == "call":
            self.write_arguments(content, part)
        else:
            self.write(content, part.pieces, self.said)

    def _end(self, response: Json) -> None:
        usage = response.get("usage") or {}
        details = usage.get("input_tokens_details") or {}
        self.tokens = Tokens(
            input=count(usage.get("input_tokens")),
            cache_read=count(details.get("cached_tokens")),
            cache_write=count(details.get("cache_write_tokens")),
            output=count(usage.get("output_tokens")),
        )
        if response.get("status") in ("failed", "cancelled"):
            raise reported(response.get("error") or "no reason was given")

        if output := response.get("output"):
            self._take_output(output)
        self.parts = [part for part in self.parts if part.kind != "kept" or part.fields]
        if not any(part.kind == "kept" for part in self.parts):
            for part in self.parts:  # An id is refused without the reasoning that came before it.
                part.fields.pop("id", None)

        reason = (response.get("incomplete_details") or {}).get("reason")
        if self.refused or reason == "content_filter":
            self.finish = "refusal"
        else:
            self.finish = "max-tokens" if response.get("status") == "incomplete" else "completed"
        self.over = True

    def _take_output(self, output: Json) -> None:
        """Imitators may have streamed these items with other ids and places, or with none."""
        streamed = self.parts
        self.parts = []
        kinds = {"message": "text", "function_call": "call", "reasoning": "kept"}
        waiting = {
            kind: [p for p in reversed(streamed) if p.kind == kind] for kind in kinds.values()
        }
        for item in output:
            earlier = waiting.get(kinds.get(item.get("type"), ""))
            self._items = {0: self.begin(earlier.pop())} if earlier else {}
            self._take_item(item, 0)
        self.parts[:0] = [part for parts in waiting.values() for part in reversed(parts)]


class ResponsesBody(Body):
    path = "responses"
    assembly = ResponsesAssembly

    def options(self) -> dict[str, Json]:
        setup, model = self.setup, self.setup.route.model
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
                "strict": False,  # Strict tools can have no optional arguments.
            }
            for tool in setup.tools
        ]
        reasons = not model.startswith(WITHOUT_REASONING)
        return {
            "model": model,
            "stream": True,
            "store": False,
            "include": ["reasoning.encrypted_content"] if reasons else None,
            "tools": tools or None,
            "instructions": setup.system or None,
            "reasoning": {"effort": setup.effort} if setup.effort else None,
            "max_output_tokens": setup.max_tokens,
            "prompt_cache_key": setup.cache_key,
            "input": [],
        }

    def add_said(self, text: str) -> None:
        self.add({"role": "user", "content": text})

    def add_reply(self, parts: list[Part]) -> None:
        while parts[-1].kind == "kept":  # Reasoning is refused unless something follows it.
            parts.pop()
        for part in parts:
            self.add(_item(part) | part.fields)

    def add_result(self, call_id: str, text: str, is_error: bool) -> None:
        self.add({"type": "function_call_output", "call_id": call_id, "output": text})


def _item(part: Part) -> dict[str, Json]:
    if part.kind == "kept":
        return {}
    if part.kind == "call":
        call = {"call_id": part.id, "name": part.name, "arguments": part.content}
        return {"type": "function_call", **call}
    if "id" not in part.fields:
        return {"role": "assistant", "content": part.content}
    content = [{"type": "output_text", "text": part.content, "annotations": []}]
    return {"type": "message", "role": "assistant", "status": "completed", "content": content}
