"""The agent loop."""

import anyio
from msgspec.structs import replace

from cadre.agent import structured
from cadre.agent.budgets import OutOfBudget
from cadre.agent.calls import StepRun, close_step
from cadre.agent.events import EndEvent, Input, NoticeEvent, Outcome, ReplyEvent
from cadre.agent.header import Header
from cadre.agent.history import History
from cadre.agent.overflow import MOST_FOR_ONE, cap, room
from cadre.agent.prompt import Prompt
from cadre.agent.services import Services, ToolSet
from cadre.agent.sessions import new_id
from cadre.errors import Refusal
from cadre.models.messages import ModelError

STOPPED_SHORT = {
    "max-tokens": "The reply reached its output limit. Raise `max_tokens`, or ask it to go on.",
    "refusal": "The model declined to answer.",
}


class Agent:
    """Works on one session for one activation. Where it is in a turn is read from the log."""

    def __init__(self, services: Services, tool_set: ToolSet, header: Header) -> None:
        self._services, self._tool_set, self._id = services, tool_set, header.id
        self._structured = header.output_schema is not None
        self._history = History(header, services.log, services.sessions)

    @property
    def unfinished(self) -> bool:
        return self._history.unfinished

    @property
    def finished(self) -> Outcome | None:
        """The outcome of the open turn, if the log shows that it is over."""
        answer = self._answer
        if answer and answer.finish != "completed":
            return Outcome(answer.finish, answer.text, error=STOPPED_SHORT[answer.finish])
        if self._structured:
            return structured.verdict(self._history.turn)
        return Outcome("completed", answer.text) if answer else None

    async def turn(self) -> Outcome:
        try:
            return await self._steps()
        except OutOfBudget as stop:
            return Outcome("budget", error=stop.message)
        except Refusal as refusal:
            return Outcome("error", error=refusal.message, outage=True)
        except ModelError as error:
            return Outcome("error", error=str(error), outage=error.fault == "outage")
        except Exception:
            # A transaction may have been rolled back after history had taken its events.
            if header := self._services.sessions.find(self._id):  # Unless the database is gone.
                self._history = History(header, self._services.log, self._services.sessions)
            raise

    def conclude(self, outcome: Outcome) -> bool:
        """Ends the turn in the log, inside a transaction. False if it stays open to be resumed."""
        if outcome.stop_reason == "budget" or (outcome.outage and self._history.open_step):
            return False
        if self._history.in_turn:
            close_step(self._history)
            self._history.record(EndEvent(outcome.stop_reason, outcome.error))
        return True

    async def _steps(self) -> Outcome:
        history, prompt = self._history, None
        if history.open_step:
            prompt = await self._prompt(None)
            await self._step_run(prompt).recover()

        while not (outcome := self.finished):
            await self._take_input()
            prompt = await self._prompt(prompt)
            await prompt.ask()
            if history.open_step:
                await self._step_run(prompt).run()
        return outcome

    @property
    def _answer(self) -> ReplyEvent | None:
        """The turn's last event, if that is a reply without calls."""
        last = self._history.turn[-1] if self._history.turn else None
        return last if isinstance(last, ReplyEvent) and not last.calls else None

    async def _take_input(self) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()
        new_turn = not self._history.in_turn
        if new_turn or self._answer or self._services.inbox.has_steering(self._id):
            async with self._services.store.transaction():
                if self._answer:  # It did not end the turn, so a structured result is still due.
                    self._history.record(NoticeEvent(new_id(), structured.REMINDER))
                inputs = self._services.inbox.take(self._id, new_turn)
                setup = self._history.setup
                most = room(setup.window if setup else MOST_FOR_ONE, len(inputs))
                for input in inputs:
                    self._history.record(self._capped(input, most))

    def _capped(self, input: Input, most: int) -> Input:
        """What the agent is asked to do is never cut. Reports from other agents are."""
        store = self._services.store
        if isinstance(input, NoticeEvent):
            return replace(input, quote=input.quote and cap(store, self._id, input.quote, most))
        if input.sender and not input.task:
            return replace(input, text=cap(store, self._id, input.text, most))
        return input

    async def _prompt(self, current: Prompt | None) -> Prompt:
        """A new one for each turn, and when the session is reconfigured during a turn."""
        header = self._services.sessions.header(self._id)
        if current and current.header == header:
            return current

        preset = await self._tool_set(header)
        tools = list(preset.tools)
        if header.output_schema is not None:
            tools.append(structured.submit_tool(header.output_schema))
        passes = header.tool_filter.passes
        allowed = {tool.name: tool for tool in tools if tool.offer == "always" or passes(tool.name)}
        model = await self._services.models.open(header.model)
        return Prompt(self._services, header, self._history, model, preset.system, allowed)

    def _step_run(self, prompt: Prompt) -> StepRun:
        return StepRun(self._services, prompt.header, self._history, prompt.tools, prompt.window)
