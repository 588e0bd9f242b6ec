"""Shows what an external agent does, logs it, and bills what it reports."""

from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from msgspec import Struct

from cadre.agent.budgets import covering
from cadre.agent.calls import UNKNOWN, describe
from cadre.agent.drafts import Draft
from cadre.agent.events import ReplyEvent, ResultEvent
from cadre.agent.header import Header
from cadre.agent.history import History
from cadre.agent.overflow import MOST_FOR_ONE, cap
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.agent.views import Views
from cadre.models.messages import Call, Usage
from cadre.wire.codec import dumps
from cadre.wire.fields import Json


class _Step(Struct):
    reply: ReplyEvent
    result: ResultEvent | None = None


class Recorder:
    """An agent's calls may overlap in any way, but in the log nothing comes between a call and its
    result. So each call is a step of its own, which is logged once those before it are over."""

    def __init__(
        self, services: Services, header: Header, history: History, hide: Callable[[str], str]
    ) -> None:
        replies = [event for _, event in history.items if isinstance(event, ReplyEvent)]
        self.conversation: str | None = replies[-1].native if replies else None
        """The agent's own name for this conversation, if it can reopen it. Replies store it."""
        self.answer = ""
        """The last thing that it said."""
        self.last_error: str | None = None
        """Of its last call, if it has said nothing since."""
        self._services, self._header, self._history, self._hide = services, header, history, hide
        self._draft: Draft | None = None
        self._showing = ExitStack()
        self._steps: deque[_Step] = deque()
        self._running: dict[str, _Step] = {}
        self._charged = Views(services).session(header.id).usage

    def text(self, delta: str) -> None:
        self._open_draft().text(delta)

    def reasoning(self, delta: str) -> None:
        self._open_draft().reasoning(delta)

    def discard(self) -> None:
        """Drops the text of a request that the agent is making again."""
        self._showing.close()
        self._draft = None

    async def call(self, id: str, name: str, arguments: Json) -> None:
        if id not in self._running:
            self._running[id] = self._cut(Call(new_id(), name, self._hide(dumps(arguments))))
            await self._log()

    async def result(self, id: str, text: str, is_error: bool) -> None:
        if step := self._running.pop(id, None):
            text = self._hide(text) or "(no output)"
            step.result = ResultEvent(step.reply.calls[0].id, text, is_error)
            self.last_error = text if is_error else None
            await self._log()

    async def charge(self, usage: Usage) -> None:
        if usage != Usage():
            async with self._services.store.transaction():
                self._services.budgets.charge(covering(self._header), usage)
                self._services.sessions.add_usage(self._header, usage)
            self._charged = _combined(self._charged, usage, lambda a, b: a + b)

    async def charge_up_to(self, total: Usage) -> None:
        """Takes the running total of the whole conversation."""
        await self.charge(beyond(total, self._charged))

    async def flush(self) -> None:
        """Logs all that is left, once the agent has stopped working."""
        for step in self._running.values():
            step.result = ResultEvent(step.reply.calls[0].id, UNKNOWN, is_error=True)
        self._running.clear()
        if self._draft:
            self._cut()
        await self._log()

    def _open_draft(self) -> Draft:
        if self._draft is None:
            self._draft = Draft()
            self._showing.enter_context(self._services.drafts.showing(self._header.id, self._draft))
        return self._draft

    def _cut(self, *calls: Call) -> _Step:
        draft = self._draft or Draft()
        self.discard()
        text, reasoning = (self._hide("".join(parts)) for parts in (draft.texts, draft.reasonings))
        if text.strip():
            self.answer, self.last_error = text, None
        reply = ReplyEvent(text, reasoning, calls, (), "completed", Usage(), self.conversation)
        self._steps.append(_Step(reply))
        return self._steps[-1]

    async def _log(self) -> None:
        store, id = self._services.store, self._header.id
        async with store.transaction():
            while self._steps:
                step = self._steps[0]
                if not self._history.open_step:
                    self._history.record(step.reply)
                if step.result:
                    text = cap(store, id, step.result.text, MOST_FOR_ONE)
                    self._history.record(
                        ResultEvent(step.result.call_id, text, step.result.is_error)
                    )
                elif step.reply.calls:
                    break
                self._steps.popleft()

            latest = next(reversed(self._running.values()), None)
            activity = describe(latest.reply.calls[0]) if latest else "thinking"
            self._services.sessions.set_activity(id, activity)


def beyond(total: Usage, counted: Usage) -> Usage:
    return _combined(total, counted, lambda a, b: max(a - b, 0))


def _combined(first: Usage, second: Usage, combine: Callable[[float, float], float]) -> Usage:
    return Usage(
        int(combine(first.input_tokens, second.input_tokens)),
        int(combine(first.cached_tokens, second.cached_tokens)),
        int(combine(first.output_tokens, second.output_tokens)),
        combine(first.usd or 0, second.usd or 0) or None,
    )
