"""The `agent` hook: starts a run's children or takes them up again, and waits out outages."""

from itertools import count

import anyio

from cadre.agent.budgets import OutOfBudget, counted_tokens
from cadre.agent.events import Outcome
from cadre.agent.header import Header
from cadre.delegation.gate import Delegation, Launch
from cadre.errors import Code, Refusal
from cadre.wire.codec import dumps
from cadre.wire.text import one_line
from cadre.workflows.commits import Commits
from cadre.workflows.hooks import AgentCall
from cadre.workflows.journal import HookResult, Journal, JournalEntry
from cadre.workflows.parts import Parts
from cadre.workflows.protocol import LONGEST_HANDOFF
from cadre.workflows.runs import StoredRun

OUTAGE_SECONDS = 15
"""How long a child goes on trying after the retries of its own request have failed."""


class Outage(Exception):
    """An endpoint stays out of use. That is no failure of the child that met it."""


class Agents:
    def __init__(self, parts: Parts, run: StoredRun, journal: Journal, commits: Commits) -> None:
        self._parts, self._run, self._journal, self._commits = parts, run, journal, commits
        self._services = parts.services
        limit = self._services.settings.last_good().limits.max_total_agents
        self._most = min(limit, run.plan.max_total_agents or limit)
        self._called = journal.agents()
        self._unanswered = 0
        self._answered, self._tokens, self._usd = 0, 0.0, 0.0

    def expect(self, entry: JournalEntry | None) -> None:
        """Counts a call when it is made, so that too many are refused before any is paid for."""
        self._called += not (entry and entry.current)
        self._unanswered += not (entry and entry.batch)
        if self._called > self._most:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"This is one agent too many: the run's limit is {self._most:,} "
                "(`maxTotalAgents`, `limits.max_total_agents`). Give each agent more of the work.",
            )

    async def answer(self, call: AgentCall, key: str, entry: JournalEntry | None) -> HookResult:
        child = await self._commits.make(lambda: self._begin(call, key, entry))
        outcome = await self._outcome(child)
        if outcome.stop_reason == "budget":
            raise OutOfBudget(outcome.error or "")
        self._note_cost(child)
        if outcome.stop_reason != "completed":
            return HookResult(failure=f"{child.label}: {outcome.error or outcome.stop_reason}")
        if self._run.kind == "ralph" and (size := len(dumps(outcome.structured))) > LONGEST_HANDOFF:
            problem = f"its handoff has {size} characters, and the limit is {LONGEST_HANDOFF}."
            return HookResult(failure=f"{child.label}: {problem}")
        return HookResult(outcome.output if call.schema is None else outcome.structured)

    def _begin(self, call: AgentCall, key: str, entry: JournalEntry | None) -> Header:
        child = self._services.sessions.find(entry.child_id) if entry and entry.child_id else None
        if child:
            self._take_up(child)
        else:
            child = self._admit(call)
            self._journal.begin(key, "agent", child.id)
        self._warn_of_budget()
        return child

    def _admit(self, call: AgentCall) -> Header:
        request = Delegation(
            call.prompt,
            self._run.parent.id,
            call.provider or self._run.plan.provider,
            label=call.label,
            agent=call.agent,
            model=call.model,
            output_schema=call.schema,
            write_scopes=call.write_scopes,
        )
        phase = one_line(call.phase or "") or None
        launch = Launch("one-shot", "agent", run_id=self._run.id, phase=phase)
        return self._parts.gate.admit(request, launch)

    def _take_up(self, child: Header) -> None:
        """Has a child go on from its own log, unless it had finished."""
        outcome = self._services.sessions.outcome(child.id)
        self._services.inbox.park(child.id, False)
        self._parts.live.revive(child.path)
        if not outcome or outcome.outage or outcome.stop_reason in ("cancelled", "budget"):
            self._parts.activations.wake(child)

    async def _outcome(self, child: Header) -> Outcome:
        outcome = await self._parts.children.outcome(child)
        deadline = anyio.current_time() + OUTAGE_SECONDS
        for attempt in count():
            if not outcome.outage:
                break
            if (left := deadline - anyio.current_time()) <= 0:
                raise Outage(outcome.error)
            await self._warn(f"Waiting for the model. {outcome.error}")
            await anyio.sleep(min(2**attempt, left))
            async with self._services.store.transaction():
                self._take_up(child)
            outcome = await self._parts.children.outcome(child)
            await self._warn(None)
        return outcome

    async def _warn(self, warning: str | None) -> None:
        async with self._services.store.transaction():
            self._parts.runs.set(self._run.id, warning=warning)

    def _note_cost(self, child: Header) -> None:
        usage = self._parts.runs.usage_of(child.id)
        self._unanswered -= 1
        self._answered += 1
        self._tokens += counted_tokens(usage)
        self._usd += usage.usd or 0

    def _warn_of_budget(self) -> None:
        """Takes the agents still to answer to cost what the others did on average."""
        if not self._answered:
            return
        tokens, usd = (
            cost / self._answered * self._unanswered for cost in (self._tokens, self._usd)
        )
        for budget in self._services.budgets.binding(self._run.budgets):
            if budget.tokens is not None and budget.spent_tokens + tokens > budget.tokens:
                amounts = f"{budget.tokens:,} tokens", f"{budget.spent_tokens + tokens:,.0f}"
            elif budget.usd is not None and budget.spent_usd + usd > budget.usd:
                amounts = f"${budget.usd:g}", f"${budget.spent_usd + usd:.2f}"
            else:
                continue
            warning = "On course to pass its budget of {}: it will take about {}.".format(*amounts)
            self._parts.runs.warn_once(self._run.id, warning)
            return
