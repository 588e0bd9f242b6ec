"""Takes an external agent's turn, and never gives it the same task twice."""

import json
import pkgutil
from collections.abc import Callable

import anyio
from msgspec.structs import replace

from cadre.agent.budgets import OutOfBudget
from cadre.agent.calls import close_step
from cadre.agent.events import EndEvent, Outcome
from cadre.agent.header import Header
from cadre.agent.history import History
from cadre.agent.services import Services
from cadre.agent.structured import Submission, submit_tool
from cadre.config.providers import ExternalAgent
from cadre.delegation.external.kinds import kind_of
from cadre.delegation.external.link import AgentFailure
from cadre.delegation.external.policy import Policy
from cadre.delegation.external.run import Run, is_cut_short
from cadre.errors import Refusal, first_leaf
from cadre.tools.tool import ToolError
from cadre.wire.codec import dumps

NOT_REPEATED = (
    "cannot take up its conversation again, and Cadre does not repeat its task. It may have done "
    "some or all of it: check its changes, then start a new one for what is left."
)


class ExternalWorker:
    def __init__(
        self,
        services: Services,
        header: Header,
        set_up: Callable[[Header], tuple[ExternalAgent, Policy]],
    ) -> None:
        self._services, self._header, self._set_up = services, header, set_up
        self._history = History(header, services.log, services.sessions)

    @property
    def unfinished(self) -> bool:
        return is_cut_short(self._services, self._header, self._history)

    @property
    def finished(self) -> None:
        """Its last words look the same in the log whether it ended or broke off."""

    async def turn(self) -> Outcome:
        async with self._services.store.transaction():
            close_step(self._history)
            self._services.sessions.set_activity(self._header.id, "starting")
        try:
            run = Run(self._services, self._header, self._history, *self._set_up(self._header))
        except Refusal as refusal:
            return Outcome("error", error=refusal.message)

        try:
            return await self._answer(run)
        except Exception as error:
            cause = first_leaf(error)
            if isinstance(cause, AgentFailure):
                return Outcome("error", run.recorder.answer, error=run.explain(str(cause)))
            if isinstance(cause, OutOfBudget):
                return Outcome("budget", run.recorder.answer, error=cause.message)
            if isinstance(cause, Refusal):
                return Outcome("error", run.recorder.answer, error=cause.message)
            raise cause from None

    def conclude(self, outcome: Outcome) -> bool:
        if self._history.in_turn:
            close_step(self._history)
            self._history.record(EndEvent(outcome.stop_reason, outcome.error))
        # Input that it has not taken must not start a failing agent over and over.
        return outcome.stop_reason == "completed"

    async def _answer(self, run: Run) -> Outcome:
        if self._history.items and not run.recorder.conversation:
            raise AgentFailure(NOT_REPEATED)
        run.check_budget()
        driver = kind_of(run.agent.type).driver
        try:
            drive = await anyio.to_thread.run_sync(pkgutil.resolve_name, driver)
        except ImportError as error:
            raise AgentFailure(f"needs a package that is not installed: {error}.") from None

        outcome = await run.supervise(drive)
        outcome = replace(outcome, output=run.hide_keys(outcome.output) or run.recorder.answer)
        if outcome.stop_reason != "completed":
            return outcome
        if (schema := self._header.output_schema) is not None:
            try:
                await submit_tool(schema).run(Submission(outcome.structured), run.policy.caller)
            except ToolError as error:
                problems = str(error).partition("\n")[2]
                raise AgentFailure(f"gave a result that does not fit: {problems}") from None
            output = run.hide_keys(dumps(outcome.structured))
            return replace(outcome, output=output, structured=json.loads(output))
        if run.recorder.last_error:
            raise AgentFailure(f"stopped at a call that failed: {run.recorder.last_error[:2000]}")
        return outcome
