"""A session's activation, from the input that wakes it to the notice of its settlement."""

import logging
from collections.abc import Callable

import anyio
from msgspec.structs import replace

from cadre.agent.budgets import covering
from cadre.agent.events import Input, MessageEvent, NoticeEvent, Outcome
from cadre.agent.header import Header
from cadre.agent.inbox import Delivery
from cadre.agent.instructions import briefing, whereabouts
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.checkout.writers import Pause
from cadre.delegation.live import Live, Work
from cadre.delegation.providers import Providers, Worker
from cadre.errors import Code, Refusal, StoreFailure, first_leaf
from cadre.store.holds import Signal, lineage, root_path

KIND = "session"
CANCELLED = Outcome("cancelled")
GO_ON = "You had stopped at a budget, which now allows more. Go on."

logger = logging.getLogger(__name__)


class Activations:
    """Methods that are not async work inside the caller's transaction."""

    def __init__(self, services: Services, live: Live, providers: Providers) -> None:
        self._services, self._live, self._providers = services, live, providers
        self._sessions, self._inbox, self._holds = services.sessions, services.inbox, services.holds
        self.on_settled: list[Callable[[Header], None]] = []
        """Called inside the transaction in which a session settles."""
        live.runners[KIND] = self

    def begin(self, child: Header, task: MessageEvent) -> None:
        """Gives a new child its task, and starts it."""
        self._inbox.put(child.id, _briefed(child, task), "steer", wake=True, parked=False)
        self._start(child)

    def deliver(
        self,
        to: Header,
        input: Input,
        delivery: Delivery = "steer",
        *,
        wake: bool = True,
        defer: bool = False,
    ) -> None:
        """Puts input in an inbox, once. With `defer`, a full pool delays it instead of refusing."""
        if self._inbox.status(to.id, input.id):
            return
        if to.answers_once and not self._holds.get(to.id):
            if isinstance(input, MessageEvent):
                raise Refusal(
                    Code.UNSUPPORTED_CAPABILITY,
                    f"{to.label} ({to.id}) was started for one answer, and has ended. "
                    "Start a new agent, as continuable if you want to talk with it.",
                )
            wake = False

        if isinstance(input, MessageEvent):
            input = self._accept(to, input)

        held = self._sessions.is_held(to.id)
        self._inbox.put(to.id, input, delivery, wake, parked=held)
        if wake and not held:
            self._inbox.park(to.id, False)
            if not defer or self._holds.get(to.id) or self._has_slot(to):
                self.wake(to, "wake")

    def wake(self, header: Header, signal: Signal = "resume") -> None:
        if hold := self._holds.get(header.id):
            self._live.signal(hold, signal)
        else:
            self._start(header)

    async def run(self, work: Work) -> None:
        header = self._sessions.header(work.id)
        worker = self._providers.open(header)
        has_turn = self._has_turn(work, worker)
        if not has_turn and self._sessions.is_held(work.id):  # It was revived with an ancestor.
            work.scope.cancel()

        while True:
            outcome: Outcome | Pause | None = None
            with work.scope:
                if has_turn:
                    outcome = await _turn(worker)
                else:
                    await work.nudged()

            async with self._services.store.transaction():
                cancelled, work.scope = work.scope.cancel_called, anyio.CancelScope()
                if cancelled and not _is_final(outcome):
                    outcome = worker.finished or CANCELLED
                if isinstance(outcome, Pause):
                    return self._suspend(work.id, str(outcome))
                if outcome:
                    self._conclude(work.id, worker, outcome, park=work.asked <= {"wake"})
                if cancelled or work.ending:
                    self._stop_dependants(header, work)

                has_turn = self._has_turn(work, worker)
                if not has_turn and self._holds.count(header.path) == 1:
                    return self._settle(header, work.ending)
                if not (has_turn or self._holds.live_within(header.path, besides=work.id)):
                    return self._suspend(work.id, "Work that it waits for was interrupted.")
                self._holds.mark(work.id, busy=has_turn)

    def close(self, id: str, signal: Signal) -> None:
        header = self._sessions.header(id)
        worker = self._providers.open(header)
        self._conclude(id, worker, worker.finished or CANCELLED)
        if self._holds.get(id):
            self._settle(header, signal)

    def stalled(self, path: str) -> list[str]:
        stopped = self._sessions.out_of_budget(path)
        return [header.id for header in stopped if not self._holds.get(header.id)]

    def revive(self, id: str, path: str) -> None:
        header, top = self._sessions.header(id), self._sessions.header(lineage(path)[-1])
        if self._sessions.is_held(id):  # The user interrupted it after it had stalled.
            self.close(id, "stop")
        # A run takes up its own children, so that it never has too many at once.
        elif header.runs == top.runs and self._services.budgets.allows(covering(header)):
            self._inbox.park(id, False)
            if self._has_slot(header):
                self.wake(header)
            elif not self._inbox.has_waking(id):  # Input is what waits for a slot.
                self.deliver(header, NoticeEvent(new_id(), GO_ON), defer=True)

    def _start(self, header: Header) -> None:
        if not self._has_slot(header):
            raise Refusal(
                Code.ACTIVATION_LIMIT_REACHED,
                f"{self._pool_size()} continuable agents are active already, which is the limit "
                "(`limits.max_active_subagents`). Wait for one to settle, or stop one.",
            )
        self._live.start(header.id, KIND, header.path, header.pool)
        self._sessions.set_woken(header.id)

    def _accept(self, to: Header, message: MessageEvent) -> MessageEvent:
        if message.sender and message.sender.id == to.parent_id and to.started_by == "user":
            self._sessions.set_asked(to.id, True)
        self._inbox.require_room(to.id)
        return _briefed(to, message) if self._inbox.never_messaged(to.id) else message

    def _has_turn(self, work: Work, worker: Worker) -> bool:
        asked, work.asked = work.asked, set()
        if work.ending:
            return False
        if self._inbox.has_waking(work.id):
            return True
        if asked <= {"wake"} or not worker.unfinished or self._sessions.is_held(work.id):
            return False
        outcome = self._sessions.outcome(work.id)
        return "resume" in asked or bool(outcome and outcome.stop_reason == "budget")

    def _conclude(self, id: str, worker: Worker, outcome: Outcome, park: bool = True) -> None:
        """A turn that stays open must not be taken again and again for the input that waits."""
        if not worker.conclude(outcome) and park:
            self._inbox.park(id)
        if not outcome.output.strip():
            earlier = self._sessions.outcome(id)
            if earlier and self._sessions.header(id).answers_once:
                outcome = replace(outcome, output=earlier.output)
        self._sessions.set_outcome(id, outcome)

    def _stop_dependants(self, header: Header, work: Work) -> None:
        """Catches what began too late for a stop, or had not been taken up again by its call."""
        for hold in self._holds.within(header.path):
            if hold.id == header.id:
                continue
            child = self._sessions.find(hold.id) if hold.kind == KIND else None
            if work.ending:
                self._inbox.park(hold.id)
                self._live.signal(hold, "sweep")
            elif child and child.parent_id == header.id and _belongs_to_a_turn(child):
                self._live.sweep(child.path)

    def _suspend(self, id: str, reason: str) -> None:
        self._sessions.set_activity(id, reason)
        self._live.suspend(id)

    def _settle(self, header: Header, ending: Signal | None) -> None:
        self._live.release(header.id)
        if header.parent_id and header.lifecycle != "one-shot":
            self._notify(self._sessions.header(header.parent_id), header, ending)
        for listener in self.on_settled:
            listener(header)

        # Input that came during a stop, or found the pool full, goes now.
        if header.pool or ending:
            for id in self._inbox.waking_within(root_path(header.path)):
                waiting = self._sessions.header(id)
                if not (waiting.answers_once or self._holds.get(id)) and self._has_slot(waiting):
                    self.wake(waiting)

    def _notify(self, parent: Header, child: Header, ending: Signal | None) -> None:
        outcome = self._sessions.outcome(child.id) or CANCELLED
        text = f"{child.label} ({child.id}) has settled: {outcome.stop_reason}."
        text = " ".join(filter(None, (text, outcome.error, whereabouts(child))))
        notice = NoticeEvent(new_id(), text, child.id, outcome.stop_reason, outcome.output or None)
        awaited = child.started_by == "agent" or self._sessions.was_asked(child.id)
        self._sessions.set_asked(child.id, False)
        self.deliver(parent, notice, wake=awaited and ending != "sweep", defer=True)

    def _has_slot(self, header: Header) -> bool:
        if header.pool is None:
            return True
        return self._holds.count(root_path(header.path), header.pool) < self._pool_size()

    def _pool_size(self) -> int:
        return self._services.settings.last_good().limits.max_active_subagents


def _briefed(header: Header, first: MessageEvent) -> MessageEvent:
    told = "\n\n".join(filter(None, (briefing(header), first.briefing)))
    return replace(first, briefing=told or None)


def _is_final(outcome: Outcome | Pause | None) -> bool:
    return isinstance(outcome, Outcome) and outcome.stop_reason != "budget"


def _belongs_to_a_turn(child: Header) -> bool:
    return child.lifecycle == "one-shot" and child.started_by == "agent" and not child.runs


async def _turn(worker: Worker) -> Outcome | Pause:
    """A failure becomes a value, so that no other session is harmed by it."""
    try:
        return await worker.turn()
    except Pause as pause:
        return pause
    except Exception as error:
        if isinstance(cause := first_leaf(error), StoreFailure):
            raise
        logger.exception("A turn failed")
        return Outcome("error", error=f"Cadre failed unexpectedly: {cause!r}")
