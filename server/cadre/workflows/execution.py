"""Executes a run once: replays what its journal has, and performs and journals the rest."""

import json
import os
from collections import Counter
from functools import partial
from itertools import count

import anyio
from msgspec import Struct, field
from msgspec.structs import replace

from cadre.agent.budgets import OutOfBudget
from cadre.checkout.writers import Pause
from cadre.errors import Code, Refusal
from cadre.wire.codec import dumps
from cadre.wire.text import one_line
from cadre.workflows.agents import Agents, Outage
from cadre.workflows.commits import Commits
from cadre.workflows.deliveries import Deliveries
from cadre.workflows.hooks import (
    AgentCall,
    Awaited,
    Effect,
    LogCall,
    PhaseCall,
    ProgressCall,
    WorkflowCall,
    WorkspaceCall,
    fingerprint,
    is_check,
    parse_call,
)
from cadre.workflows.interpreter import interpreting
from cadre.workflows.journal import HookResult, Journal, JournalEntry
from cadre.workflows.lanes import Lane
from cadre.workflows.parts import Parts
from cadre.workflows.progress import Progress
from cadre.workflows.runs import Ending, StoredRun
from cadre.workflows.script import Script, ScriptError
from cadre.workflows.steps import Sent, Step
from cadre.workflows.workspace import Workspace, as_error

MOST_CALLS = 50_000
MOST_CHARACTERS = 256_000_000
MOST_NESTING = 3
NESTED_AT_ONCE = 16
"""For each level of nesting, so that a script never waits for a slot that its caller holds."""


class Frame(Struct):
    """One script at work: the run's own, or a nested one."""

    script: Script
    key: str
    """Of the call that nests it. The keys of its own calls start with it."""
    depth: int
    phase: str | None
    mark: int
    deliveries: Deliveries
    latest_work: int
    """The latest batch in which an agent ended, of those that the script has heard of."""
    occurrences: Counter[str] = field(default_factory=Counter)
    unanswered: dict[int, "Pending"] = field(default_factory=dict)


class Pending(Struct):
    frame: Frame
    sent: Sent
    call: Awaited
    key: str
    entry: JournalEntry | None
    latest_work: int
    """Its frame's when the call was made. Its own agents count once it has ended."""


class Execution:
    def __init__(self, parts: Parts, run: StoredRun) -> None:
        self._parts, self._run, self._store = parts, run, parts.services.store
        self._journal = journal = Journal(self._store, run.id)
        self._commits = Commits(self._store)
        self._agents = Agents(parts, run, journal, self._commits)
        self._workspace = Workspace(parts, run, journal)
        self._progress = Progress(parts, run.id, journal)
        self._batch_numbers = count(journal.last_batch() + 1)

        limits = parts.services.settings.last_good().limits
        self._agent_lane = Lane(limits.max_concurrent_agents or os.cpu_count() or 1)
        self._tool_lane = Lane(limits.max_parallel_tools)
        self._nested_lanes = [Lane(NESTED_AT_ONCE) for _ in range(MOST_NESTING + 1)]

        self._calls = self._characters = self._working = 0
        self._stall: Ending | Pause | None = None
        self._ending: Ending | Pause | None = None

    async def run(self) -> Ending | Pause:
        """Leaves no process behind. The children that it no longer waits for are the caller's."""
        run = self._run
        frame = self._frame(Script(run.name, run.plan.script), "", None)
        async with anyio.create_task_group() as self._tasks:
            try:
                self._end(Ending("completed", await self._drive(frame, run.plan.args)))
            except ScriptError as error:
                self._fail(error)
        assert self._ending
        return self._ending

    def _frame(self, script: Script, key: str, call: Pending | None) -> Frame:
        depth, phase = (call.frame.depth + 1, call.frame.phase) if call else (0, None)
        deliveries, latest_work = Deliveries(self._batch_numbers), call.latest_work if call else 0
        return Frame(script, key, depth, phase, self._run.mark, deliveries, latest_work)

    async def _drive(self, frame: Frame, args: str) -> str:
        """The script's value, as JSON."""
        seed, now = self._run.id + frame.key, self._run.created_at
        async with interpreting(frame.script, seed, now) as interpreter:
            step = await interpreter.start(args)
            while True:
                self._take_in(frame, step)
                if not (step.waiting and frame.deliveries.ready):
                    await self._progress.save()
                if isinstance(step.ending, ScriptError):
                    raise step.ending
                if step.ending is not None:
                    return step.ending
                answers = await frame.deliveries.take() if step.waiting else {}
                for id in answers:
                    frame.latest_work = max(frame.latest_work, frame.unanswered.pop(id).latest_work)
                step = await interpreter.resume(answers)

    def _take_in(self, frame: Frame, step: Step) -> None:
        """Starts a step's calls, unless one of them is refused or the script has ended."""
        try:
            made = [pending for sent in step.calls if (pending := self._accept(frame, sent))]
        except ScriptError as error:
            made, step.ending = [], error
        frame.unanswered.update((pending.sent.id, pending) for pending in made)
        if isinstance(step.ending, str):
            step.ending = _forgotten_await(frame) or step.ending

        for pending in () if step.ending else made:
            if pending.entry and pending.entry.batch:
                self._deliver(pending, pending.entry.batch, pending.entry.result)
            else:
                self._lane_for(pending).add(partial(self._perform, pending), self._tasks)

    def _accept(self, frame: Frame, sent: Sent) -> Pending | None:
        try:
            self._count(calls=1, characters=len(sent.input))
            match call := parse_call(sent.hook, sent.input):
                case LogCall(text):
                    self._progress.say(text)
                case PhaseCall(title):
                    frame.phase = one_line(title)
                    self._progress.set_phase(frame.phase)
                case ProgressCall(number, value):
                    self._progress.set_round(number, value)
                case _:
                    return self._look_up(frame, sent, call)
        except Refusal as refusal:
            raise ScriptError(frame.script, refusal.message, sent.line) from None
        return None

    def _look_up(self, frame: Frame, sent: Sent, call: Awaited) -> Pending:
        inputs = fingerprint(sent.hook, call)
        frame.occurrences[inputs] += 1
        key = f"{frame.key}{inputs}.{frame.occurrences[inputs]}/"
        entry = self._journal.find(key)
        if isinstance(call, AgentCall):
            self._agents.expect(entry)
            call = replace(call, phase=call.phase or frame.phase)
        if entry and not entry.current:
            self._progress.keep(key)
        if entry and entry.batch and entry.batch < frame.latest_work and is_check(call):
            entry = None  # After a retry or a mend, it predates the work that it is to check.
        return Pending(frame, sent, call, key, entry, frame.latest_work)

    def _lane_for(self, pending: Pending) -> Lane:
        if isinstance(pending.call, WorkflowCall):
            return self._nested_lanes[pending.frame.depth]
        return self._agent_lane if isinstance(pending.call, AgentCall) else self._tool_lane

    async def _perform(self, pending: Pending) -> None:
        try:
            if isinstance(call := pending.call, WorkflowCall):
                await self._record(pending, await self._nest(pending, call))
            elif not self._stall:
                await self._work(pending, call)
        except Refusal as refusal:
            self._fail(ScriptError(pending.frame.script, refusal.message, pending.sent.line))
        except ScriptError as error:
            self._fail(error)

    async def _work(self, pending: Pending, call: AgentCall | WorkspaceCall) -> None:
        """After a stall nothing starts, but what is under way is paid for, so it may finish."""
        key, entry = pending.key, pending.entry
        self._working += 1
        try:
            if isinstance(call, AgentCall):
                result = await self._agents.answer(call, key, entry)
            else:
                result = await self._workspace.answer(call, key, entry, pending.frame.mark)
            await self._record(pending, result)
        except (OutOfBudget, Outage, Pause) as cause:
            self._stall = self._stall or _stalled(cause)
        finally:
            self._working -= 1
        if self._stall and not self._working:
            self._end(self._stall)

    async def _nest(self, pending: Pending, call: WorkflowCall) -> HookResult:
        caller, key = pending.frame, pending.key
        if caller.depth == MOST_NESTING:
            message = f"Workflows nest at most {MOST_NESTING} deep. Does one call itself?"
            raise Refusal(Code.LIMIT_EXCEEDED, message)
        script = await anyio.to_thread.run_sync(self._parts.saved.script, call.name)
        args = dumps({} if call.args is None else call.args)
        return HookResult(json.loads(await self._drive(self._frame(script, key, pending), args)))

    async def _record(self, pending: Pending, result: HookResult) -> None:
        await anyio.lowlevel.checkpoint_if_cancelled()  # A child that a stop ended has not failed.
        self._count(calls=0, characters=len(dumps(result.value)))

        def end() -> None:
            batch = pending.frame.deliveries.open_batch()
            self._journal.end(pending.key, pending.sent.hook, batch, result)
            self._store.after_commit(partial(self._deliver, pending, batch, result))

        await self._commits.make(end)

    def _deliver(self, pending: Pending, batch: int, result: HookResult) -> None:
        frame, answer = pending.frame, result.value
        if isinstance(pending.call, AgentCall):
            pending.latest_work = batch
        elif isinstance(pending.call, WorkflowCall):
            pending.latest_work = self._journal.last_agent_batch(pending.key)
        elif result.failure and answer is None:
            answer = as_error(result.failure)
        frame.mark = result.mark or frame.mark
        frame.deliveries.put(batch, pending.sent.id, answer)

    def _count(self, calls: int, characters: int) -> None:
        self._calls += calls
        self._characters += characters
        if self._calls > MOST_CALLS or self._characters > MOST_CHARACTERS:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"A run may make {MOST_CALLS:,} hook calls with {MOST_CHARACTERS:,} characters in "
                "all, and this one is over that limit. Is a loop endless?",
            )

    def _fail(self, error: ScriptError) -> None:
        # Ralph's script is not the user's, so its lines would tell them nothing.
        ours = self._run.kind == "ralph"
        text = error.problem.removeprefix("RuntimeError: ") if ours else str(error)
        if failure := self._journal.last_failure():
            text = f"{text}\nThe last agent that failed was {failure}"
        self._end(Ending("error", error=text))

    def _end(self, ending: Ending | Pause) -> None:
        self._ending = self._ending or ending
        self._tasks.cancel_scope.cancel()


def _forgotten_await(frame: Frame) -> ScriptError | None:
    for pending in frame.unanswered.values():
        if isinstance(pending.call, Effect):
            problem = f"The script ended before this {pending.sent.hook}() call did. Await it."
            return ScriptError(frame.script, problem, pending.sent.line)
    return None


def _stalled(cause: OutOfBudget | Outage | Pause) -> Ending | Pause:
    if isinstance(cause, OutOfBudget):
        return Ending("budget", error=cause.message, stalled=True)
    if isinstance(cause, Outage):
        return Ending("error", error=f"{cause} Then resume the run: nothing is lost.", stalled=True)
    return cause
