"""One turn of an external agent: all that its driver gets."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext

import anyio
from msgspec.structs import replace

from cadre.agent.budgets import OutOfBudget, covering
from cadre.agent.events import MessageEvent, NoticeEvent, Outcome
from cadre.agent.header import Header
from cadre.agent.history import History, spoken
from cadre.agent.instructions import briefing
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.checkout.writers import Pause
from cadre.config.providers import ExternalAgent
from cadre.delegation.external.link import AgentFailure, Link
from cadre.delegation.external.policy import Policy
from cadre.delegation.external.recorder import Recorder
from cadre.errors import StoreFailure
from cadre.tools.environment import (
    SECRET_NAME,
    SHORTEST_KEY,
    child_environment,
    conceal_own_secrets,
    hide_keys,
    model_keys,
)
from cadre.tools.output import plain
from cadre.tools.process import attached

STDERR_SHOWN = 2000
GO_ON = (
    "You were interrupted. Go on with your task. Your last calls may have had some or all of their "
    "effect, so check before you repeat one."
)


def is_cut_short(services: Services, header: Header, history: History) -> bool:
    """Whether the agent was given a turn that it did not complete."""
    outcome = services.sessions.outcome(header.id)
    failed = outcome is not None and outcome.stop_reason != "completed"
    return history.in_turn or (failed and bool(history.items))


class Run:
    def __init__(
        self,
        services: Services,
        header: Header,
        history: History,
        agent: ExternalAgent,
        policy: Policy,
    ) -> None:
        self.header, self.agent, self.policy = header, agent, policy
        self.recorder = Recorder(services, header, history, self.hide_keys)
        self._services, self._history = services, history
        self.config = services.settings.current()
        passed = {name: os.environ[name] for name in agent.pass_env if name in os.environ}
        self._given = passed | agent.env
        secrets = (value for name, value in self._given.items() if SECRET_NAME.match(name))
        self._keys = [*model_keys(self.config), *(s for s in secrets if len(s) >= SHORTEST_KEY)]
        self._scope = anyio.CancelScope()
        self._stop: Exception | None = None
        self._prompted = False
        self._link: Link | None = None

    @asynccontextmanager
    async def start(
        self, tag: str, arguments: Sequence[str] = (), environment: Mapping[str, str] = {}
    ) -> AsyncIterator[Link]:
        """Starts the agent's command. `tag` is a key that each of its messages has."""
        command = [*self.policy.command_line(self.agent.command), *arguments]
        variables = child_environment(self.config) | dict(environment) | self._given
        variables["PWD"] = str(self.policy.folder)  # OpenCode trusts it over the real one.
        conceal_own_secrets(self.config)
        async with (
            attached(command, self.policy.folder, variables) as process,
            anyio.create_task_group() as tasks,
        ):
            self._link = Link(process, tag, self.heard)
            tasks.start_soon(self._link.drain_stderr)
            yield self._link
            tasks.cancel_scope.cancel()

    async def prompts(self) -> AsyncIterator[str]:
        """What to tell the agent once it is ready, and then whatever came while it worked."""
        yield await self._take_input()
        while self._services.inbox.has_waking(self.header.id) and self._has_budget():
            await self.recorder.flush()
            yield await self._take_input()

    def heard(self) -> None:
        """The agent is alive."""
        if self._prompted:
            self._scope.deadline = anyio.current_time() + self.agent.idle_timeout

    def check_budget(self) -> None:
        """For the moments at which the agent is about to ask its model again."""
        self._services.budgets.check(covering(self.header))

    def dollars_left(self) -> float | None:
        budgets = self._services.budgets.binding(covering(self.header))
        return min((b.usd - b.spent_usd for b in budgets if b.usd is not None), default=None)

    @contextmanager
    def callback(self) -> Iterator[None]:
        """Goes around code that a library calls, and from which a stop would not get out."""
        try:
            yield
        except (AgentFailure, OutOfBudget, Pause, StoreFailure) as stop:
            self._stop = self._stop or stop
            self._scope.cancel()
            raise

    def hide_keys(self, text: str) -> str:
        return hide_keys(text, self._keys)

    def explain(self, failure: str) -> str:
        stderr = self.hide_keys(plain(self._link.stderr)).strip() if self._link else ""
        ending = f"\nThe end of its stderr:\n{stderr[-STDERR_SHOWN:]}" if stderr else ""
        return f"The agent `{self.header.provider}` {self.hide_keys(failure)}{ending}"

    async def supervise(self, drive: Callable[["Run"], Awaitable[Outcome]]) -> Outcome:
        policy, agent = self.policy, self.agent
        async with (
            nullcontext() if policy.read_only else policy.checkout.command(self.header.writer)
        ):
            self._scope.deadline = anyio.current_time() + agent.start_timeout
            try:
                with self._scope:
                    outcome = await drive(self)
                    if not self._stop:
                        return outcome
            finally:
                with anyio.CancelScope(shield=True):
                    await self.recorder.flush()

        if self._prompted:
            silence = f"said nothing for {agent.idle_timeout:g} s (`idle_timeout`)"
        else:
            silence = f"was not ready after {agent.start_timeout:g} s (`start_timeout`)"
        raise self._stop or AgentFailure(f"{silence}, and was stopped.")

    def _has_budget(self) -> bool:
        return self._services.budgets.allows(covering(self.header))

    async def _take_input(self) -> str:
        """Input is logged before it is sent, so the log tells whether the agent may have begun."""
        async with self._services.store.transaction():
            inputs = self._services.inbox.take(self.header.id, new_turn=True)
            if not self._prompted and is_cut_short(self._services, self.header, self._history):
                inputs.insert(0, NoticeEvent(new_id(), GO_ON))
            for position, input in enumerate(inputs):
                if isinstance(input, MessageEvent) and input.task:
                    # It has no `submit_result`. Its driver asks for the value in its own way.
                    told = briefing(replace(self.header, output_schema=None))
                    inputs[position] = replace(input, briefing=told)
                self._history.record(inputs[position])

        self._prompted = True
        self.heard()
        return "\n\n".join(map(spoken, inputs))
