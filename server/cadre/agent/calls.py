"""Runs the tool calls of a step, so that each gets exactly one result."""

import json
import logging
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import anyio
from msgspec.structs import replace

from cadre.agent.budgets import OutOfBudget
from cadre.agent.events import ResultEvent
from cadre.agent.header import Header
from cadre.agent.history import History, OpenStep
from cadre.agent.overflow import cap, room
from cadre.agent.services import Services
from cadre.checkout.writers import Pause
from cadre.errors import Code, Refusal, StoreFailure
from cadre.models.messages import Call
from cadre.tools.tool import Caller, Tool, ToolError
from cadre.wire.codec import snake
from cadre.wire.text import one_line, valid

Tools: TypeAlias = Mapping[str, Tool[Any]]

NOT_STARTED = "This call was not started: the work was interrupted first. It had no effect."
UNKNOWN = (
    "This call was interrupted, outcome unknown: it may have had some or all of its effect. "
    "Check before you repeat it."
)

logger = logging.getLogger(__name__)


def is_ordered(call: Call, tools: Tools) -> bool:
    return call.name in tools and tools[call.name].effect != "none"


def describe(call: Call) -> str:
    """A call in a few words, such as `read src/app.py`."""
    try:
        arguments = json.loads(call.arguments)
        subject = next(value for value in arguments.values() if isinstance(value, str))
        for key in ("file_path", "command", "description"):
            subject = arguments.get(key, subject)
    except (ValueError, AttributeError, StopIteration, RecursionError):
        subject = ""
    return one_line(f"{call.name} {subject}", 100)


def close_step(history: History) -> None:
    """Gives each call of an interrupted step its result, inside a transaction."""
    if step := history.open_step:
        for number, batch in enumerate(list(_batches(step))):
            for position in batch:
                text = NOT_STARTED if number or position in step.unstarted else UNKNOWN
                history.record(ResultEvent(step.reply.calls[position].id, text, is_error=True))


class StepRun:
    def __init__(
        self, services: Services, header: Header, history: History, tools: Tools, window: int
    ) -> None:
        assert history.open_step
        self._step = history.open_step
        self._store, self._header, self._history = services.store, header, history
        self._tools = tools
        self._pool = anyio.Semaphore(services.settings.current().limits.max_parallel_tools)
        self._caller = Caller(
            header.writer,
            services.permissions.sandbox(header),
            may_ask=header.lifecycle == "root",
            room=room(window, len(self._step.reply.calls)),
        )
        self._stop: Pause | OutOfBudget | None = None

    async def run(self) -> None:
        self._step.unstarted.update(range(len(self._step.reply.calls)))
        for batch in _batches(self._step):
            await self._run_batch(batch)

    async def recover(self) -> None:
        """Goes on with a step that an earlier activation left open."""
        current = next(_batches(self._step))
        tool = self._tools.get(self._step.reply.calls[current[0]].name)
        if current[0] in self._step.reply.ordered and (tool is None or tool.effect == "write"):
            async with self._store.transaction():
                close_step(self._history)
        else:
            await self._run_batch(current)
            await self._skip_rest()

    async def _run_batch(self, batch: list[int]) -> None:
        if len(batch) == 1:
            await self._run_call(batch[0])
        else:
            async with anyio.create_task_group() as calls:
                for position in batch:
                    await self._pool.acquire()
                    calls.start_soon(self._run_pooled, position)

        if self._stop:
            if batch[0] in self._step.reply.ordered:
                await self._skip_rest()  # Recovery could not tell that it had no effect.
            raise self._stop

    async def _run_pooled(self, position: int) -> None:
        try:
            await self._run_call(position)
        finally:
            self._pool.release()

    async def _run_call(self, position: int) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        self._step.unstarted.discard(position)
        call, failed = self._step.reply.calls[position], True
        caller = replace(self._caller, key=f"{self._header.id}:{self._step.seq}:{position}")
        try:
            tool = self._tool(call.name)
            text, failed = await tool.run(_arguments(call, tool), caller), False
        except (Pause, OutOfBudget) as stop:
            self._stop = stop
            return
        except ToolError as error:
            text = str(error)
        except Refusal as refusal:
            text = f"{refusal.code}: {refusal.message}"
        except StoreFailure:
            raise
        except Exception as error:
            logger.exception("The tool %s failed", call.name)
            text = f"The tool failed unexpectedly: {error!r}"

        text = valid(text) or "(no output)"
        async with self._store.transaction():
            shown = cap(self._store, self._header.id, text, caller.room)
            self._history.record(ResultEvent(call.id, shown, failed))

    async def _skip_rest(self) -> None:
        async with self._store.transaction():
            for call in self._step.reply.calls:
                if call.id not in self._step.results:
                    self._history.record(ResultEvent(call.id, NOT_STARTED, is_error=True))

    def _tool(self, name: str) -> Tool[Any]:
        if tool := self._tools.get(name):
            return tool
        offered = ", ".join(tool.name for tool in self._tools.values() if tool.offer != "never")
        raise ToolError(f"The tool `{name}` is not available to you. You have: {offered}.")


def _batches(step: OpenStep) -> Iterator[list[int]]:
    """The calls still without results, in groups that run one after another.

    So the log alone tells which calls may have been running: those of the first group.
    """
    batch: list[int] = []
    for position, call in enumerate(step.reply.calls):
        if call.id in step.results:
            continue
        if position in step.reply.ordered:
            yield from filter(None, (batch, [position]))
            batch = []
        else:
            batch.append(position)
    if batch:
        yield batch


def _arguments(call: Call, tool: Tool[Any]) -> Any:
    try:
        value = json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError) as error:
        problem = f"The arguments are not valid JSON ({error}). Call {call.name} again."
        raise Refusal(Code.INVALID_PARAMS, problem) from None
    return snake.parse(value, tool.arguments)
