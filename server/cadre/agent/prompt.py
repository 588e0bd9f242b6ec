"""One session's requests to its model: a stable prefix, within the window and the budget."""

from contextlib import suppress
from functools import lru_cache

import anyio
from msgspec import Struct
from msgspec.structs import replace

from cadre.agent import compaction
from cadre.agent.budgets import covering
from cadre.agent.calls import Tools, describe, is_ordered
from cadre.agent.drafts import Draft
from cadre.agent.events import ReplyEvent, SetupEvent
from cadre.agent.header import Header
from cadre.agent.history import History
from cadre.agent.services import Services
from cadre.models.catalog import Model
from cadre.models.messages import Conversation, ModelError, Reply, Said, ToolSpec, Usage
from cadre.store.blobs import digest, get_blob, put_blob
from cadre.wire.stored import pack, unpack

WORTH_COMPACTING = 0.1
"""The least share of the window that a compaction must drop, unless the provider demands it."""


class Prefix(Struct, frozen=True):
    system: str
    tools: tuple[ToolSpec, ...]


class Prompt:
    def __init__(
        self,
        services: Services,
        header: Header,
        history: History,
        model: Model,
        system: str,
        tools: Tools,
    ) -> None:
        self.header, self.tools = header, tools
        self.window = model.context_window
        self._services, self._history, self._model = services, history, model
        self._budgets = covering(header)
        self._prefix = self._choose_prefix(system)
        self._conversation: Conversation | None = None
        self._appended = 0

    async def ask(self) -> None:
        """Adds the model's next reply to history."""
        await self._record_setup()
        if self._current().tokens > self.window * compaction.FULL:
            with suppress(ModelError):  # History still fits, so it need not go without a summary.
                await self._compact(self.window * compaction.KEPT, self.window * WORTH_COMPACTING)

        for shrinks_left in (2, 1, 0):
            try:
                await self._request(self._current(), is_step=True)
                return
            except ModelError as error:
                if error.fault != "overflow":
                    raise
                await self._shrink(error, shrinks_left)

    def _choose_prefix(self, system: str) -> Prefix:
        """Keeps what was recorded, even if AGENTS.md or an agent file has changed since."""
        offered = [tool for tool in self.tools.values() if tool.offer != "never"]
        specs = {t.name: ToolSpec(t.name, t.description, t.parameters) for t in offered}
        setup = self._history.setup
        stored = get_blob(self._services.store, setup.prefix) if setup else None
        if stored is None:
            return Prefix(system, tuple(specs.values()))

        recorded = _parse_prefix(stored)
        if self.header.seed:  # A fork shows its parent's tools, to share its parent's cache.
            needed = {tool.name: specs[tool.name] for tool in offered if tool.offer == "always"}
            specs = {spec.name: spec for spec in recorded.tools} | needed
        elif list(specs) == [spec.name for spec in recorded.tools]:
            return recorded
        return Prefix(recorded.system, tuple(specs.values()))

    async def _record_setup(self) -> None:
        if self._conversation:
            return
        config, header = self._services.settings.current(), self.header
        content = pack(self._prefix).encode()
        effort = header.effort or (None if header.model else config.effort)
        max_tokens = header.max_tokens or config.max_tokens
        setup = SetupEvent(self._model.name, digest(content), self.window, effort, max_tokens)
        recorded = self._history.setup
        if not recorded or setup != replace(recorded, window=self.window):
            async with self._services.store.transaction():
                put_blob(self._services.store, content, header.id)
                self._history.record(setup)

    def _current(self) -> Conversation:
        if self._conversation is None:
            self._conversation, self._appended = self._empty_conversation(), 0
        for message in self._history.messages(self._appended):
            self._conversation.append(message)
        self._appended = len(self._history.items)
        return self._conversation

    def _empty_conversation(self) -> Conversation:
        setup = self._history.setup
        assert setup
        conversation = self._model.conversation(
            self._prefix.system,
            self._prefix.tools,
            effort=setup.effort,
            max_tokens=setup.max_tokens,
            cache_key=self.header.root_id,
        )
        if self._history.compaction:
            conversation.append(Said(compaction.stand_in(self._history.compaction)))
        return conversation

    async def _request(self, conversation: Conversation, is_step: bool) -> Reply:
        """A request counts as in flight until it is billed, however long the database is busy."""
        services, model, draft = self._services, self._model, Draft()
        estimate = model.estimate(conversation.tokens)
        unpriced = None if model.priced else model.name
        binding = await services.budgets.wait_for_room(self._budgets, unpriced)

        reply = None
        with services.budgets.reserving(binding, estimate):
            try:
                with services.drafts.showing(self.header.id, draft if is_step else Draft()):
                    reply = await conversation.ask(draft)
                return reply
            finally:
                if bills := [*draft.wasted, reply.usage] if reply else draft.wasted:
                    with anyio.CancelScope(shield=True):
                        async with services.store.transaction():
                            self._charge(bills)
                            if reply and is_step:
                                self._record(reply)

    def _charge(self, bills: list[Usage]) -> None:
        for usage in bills:
            self._services.budgets.charge(self._budgets, usage)
            self._services.sessions.add_usage(self.header, usage)

    def _record(self, reply: Reply) -> None:
        calls = reply.calls
        ordered = tuple(n for n, call in enumerate(calls) if is_ordered(call, self.tools))
        self._history.record(
            ReplyEvent(
                reply.text, reply.reasoning, calls, ordered, reply.finish, reply.usage, reply.native
            )
        )
        self._services.sessions.set_activity(self.header.id, describe(calls[0]) if calls else None)

    async def _shrink(self, error: ModelError, shrinks_left: int) -> None:
        """The provider's word stands over our estimate, and over the configured window."""
        self.window = min(self.window, self._current().tokens)
        keep = self.window * compaction.KEPT
        try:
            shrunk = shrinks_left == 2 and await self._compact(keep)
        except ModelError:
            shrunk = await self._compact(keep, ask_model=False)
        if not (shrunk or (shrinks_left and await self._compact(0, ask_model=False))):
            advice = "Nothing is left to compact. Send a shorter message, or use a larger model."
            raise ModelError("overflow", f"{error} {advice}") from error

    async def _compact(self, keep: float, least: float = 0, ask_model: bool = True) -> bool:
        items = self._history.items
        cut = compaction.cut_point(items, keep)
        if compaction.tokens_in(items[:cut]) <= least:
            return False

        reply = await self._summary(cut) if ask_model else Reply()
        usable = reply.finish == "completed" and not reply.calls and reply.text.strip()
        async with self._services.store.transaction():
            event = compaction.compacted(self._history, cut, self.window, usable or None)
            self._history.record(event)
        self._conversation = None
        return True

    async def _summary(self, cut: int) -> Reply:
        """Asks with the usual prefix, which the provider has cached. Raises only for an outage."""
        conversation = self._empty_conversation()
        for message in self._history.messages(0, cut):
            conversation.append(message)
        words = min(2000, int(self.window * compaction.STAND_IN / 2))
        conversation.append(Said(compaction.ASK_FOR_SUMMARY.format(words=words)))
        try:
            if conversation.tokens < self.window:
                return await self._request(conversation, is_step=False)
        except ModelError as error:
            if error.fault == "outage":
                raise
        return Reply()


@lru_cache(maxsize=16)
def _parse_prefix(content: bytes) -> Prefix:
    return unpack(content, Prefix)
