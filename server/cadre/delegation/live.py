"""Owns the task of every activation and run that this server has a hold on."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Protocol

import anyio
from anyio.abc import TaskGroup, TaskStatus

from cadre.agent.header import Header
from cadre.agent.services import Services
from cadre.errors import Code, Refusal, StoreFailure, first_leaf
from cadre.store.holds import Hold, Signal, lineage

QUICKEST_POLL_SECONDS, SLOWEST_POLL_SECONDS = 0.05, 0.25
"""Other servers are followed closely while they commit, and cheaply while they do not."""
CANCELLING = ("interrupt", "stop", "sweep")

logger = logging.getLogger(__name__)


class Work:
    """The in-memory side of a hold."""

    def __init__(self, id: str, path: str) -> None:
        self.id, self.path = id, path
        self.scope = anyio.CancelScope()
        """What an interrupt or a stop cancels. Its runner enters it, and replaces it after."""
        self.ending: Signal | None = None
        self.asked: set[Signal] = set()
        """Its runner clears this when it has acted on it."""
        self.ended = anyio.Event()
        self._nudge = anyio.Event()

    def obey(self, signal: Signal) -> None:
        self._nudge.set()
        if signal not in CANCELLING:
            self.asked.add(signal)
        elif not self.ending:
            self.asked.clear()
            self.scope.cancel()
            self.ending = None if signal == "interrupt" else signal

    async def nudged(self) -> None:
        """Waits for input, a signal, or the end of work below it."""
        await self._nudge.wait()
        self._nudge = anyio.Event()


class Runner(Protocol):
    """Runs one kind of work. All but `run` are called inside a transaction."""

    async def run(self, work: Work) -> None:
        """Ends with `Live.release` or `Live.suspend`, unless the server ends first."""

    def close(self, id: str, signal: Signal) -> None:
        """Ends, as cancelled, work that is interrupted or stalled."""

    def stalled(self, path: str) -> list[str]:
        """The work in a subtree that a budget or an outage stopped, and nobody has resumed."""

    def revive(self, id: str, path: str) -> None:
        """Starts one of those again, as part of that subtree, if its budgets now allow it."""


class Live:
    def __init__(self, services: Services) -> None:
        self.runners: dict[str, Runner] = {}
        self.on_failure: Callable[[str], None] = logger.error
        self._store, self._holds = services.store, services.holds
        self._sessions, self._inbox = services.sessions, services.inbox
        self._store.on_lost = self._halt_if_working
        self._work: dict[str, Work] = {}
        self._failure: StoreFailure | None = None
        self._tasks: TaskGroup | None = None
        self._closed = False

    @property
    def halting(self) -> bool:
        """While it is, cancelled work must be left just as it is, to be resumed later."""
        return self._tasks is None or self._tasks.cancel_scope.cancel_called

    async def serve(self, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Runs until `close`. A failed database is treated like a crash and a restart."""
        while not self._closed:
            try:
                async with anyio.create_task_group() as self._tasks:
                    task_status.started()
                    task_status = anyio.TASK_STATUS_IGNORED
                    await self._follow_other_servers()
            finally:
                self._store.barred = None
                for work in self._work.values():
                    work.ended.set()
                self._work, self._tasks = {}, None
                self._holds.abandon()

    def close(self) -> None:
        self._closed = True
        if self._tasks:
            self._tasks.cancel_scope.cancel()

    def start(
        self, id: str, kind: str, path: str, pool: str | None = None, signal: Signal = "resume"
    ) -> None:
        """Takes a hold, inside a transaction. The work starts when that commits."""
        if self._closed:
            raise Refusal(Code.INVALID_STATE, "Cadre is shutting down. Start it again first.")
        if self._holds.take(id, kind, path, pool, signal):
            self._store.after_commit(partial(self._obey, id, kind, path, signal))

    def release(self, id: str) -> None:
        self._holds.release(id)
        self._store.after_commit(partial(self._forget, id))

    def suspend(self, id: str) -> None:
        """Ends the work but keeps its hold, so that it shows as interrupted."""
        self._holds.suspend(id)
        self._store.after_commit(partial(self._forget, id))

    def signal(self, hold: Hold, signal: Signal, sweep_from: str | None = None) -> None:
        """Reaches the work in whichever server runs it. Interrupted work can only be stopped."""
        if hold.server == self._holds.server:
            self._store.after_commit(partial(self._obey, hold.id, hold.kind, hold.path, signal))
        elif self._holds.alive(hold.server):
            self._holds.signal(hold, signal, sweep_from)
        elif signal in ("stop", "sweep"):
            self.runners[hold.kind].close(hold.id, signal)

    def sweep(self, path: str) -> None:
        """Stops a subtree, children first."""
        top = lineage(path)[-1]
        self._inbox.park_within(path)
        for kind, runner in self.runners.items():
            for id in runner.stalled(path):
                runner.close(id, "stop" if (kind, id) == ("session", top) else "sweep")
        for hold in sorted(self._holds.within(path), key=lambda hold: hold.id == top):
            self.signal(hold, "stop" if hold.id == top else "sweep", path)

    def would_revive(self, path: str) -> bool:
        interrupted = not all(self._holds.alive(hold.server) for hold in self._holds.within(path))
        return interrupted or any(runner.stalled(path) for runner in self.runners.values())

    def revive(self, path: str) -> None:
        """Starts again what was interrupted or stalled in a subtree."""
        for hold in self._holds.within(path):
            if self._holds.alive(hold.server):
                self.signal(hold, "retry")
            else:
                self.start(
                    hold.id, hold.kind, hold.path, hold.pool, "resume" if hold.busy else "retry"
                )
        for runner in self.runners.values():
            for id in runner.stalled(path):
                runner.revive(id, path)

    async def stop(self, top: Header, by_user: bool = False) -> None:
        """Sweeps a subtree, and returns when it has been released, child first."""
        async with self._store.transaction():
            if by_user:
                self._sessions.set_held(top.id, True)
            ours = self._holds.owner(top.path) == self._holds.server
            swept = [work for work in self._work.values() if work.path.startswith(top.path)]
            self.sweep(top.path)

        if not ours:
            await self.wait(top.id, top.path)
            if self._holds.count(top.path):  # Its server ended first.
                await self.stop(top)
        for work in swept:  # Not for the path, since a later message may have woken it again.
            await work.ended.wait()

    async def interrupt(self, id: str, by_user: bool = False) -> None:
        """Cancels a session's turn and parks its input, and returns when the turn is over."""
        async with self._store.transaction():
            if by_user:
                self._sessions.set_held(id, True)
            self._inbox.park(id)
            work = self._work.get(id)
            scope = work and work.scope
            if hold := self._holds.get(id):
                self.signal(hold, "interrupt")

        while work and work.scope is scope and not work.ended.is_set():
            await self._store.changed()
        await self.heard(id)

    async def heard(self, id: str) -> None:
        """Returns when no interrupt or stop is on its way from another server to this work."""
        while (hold := self._holds.get(id)) and hold.signal in CANCELLING:
            if not self._holds.alive(hold.server):
                return
            await self._store.changed()

    async def wait(self, id: str, path: str | None = None) -> None:
        """Returns when this work is no longer live, nor, given its path, any below it."""
        failure = self._failure
        while True:
            if work := self._work.get(id):
                await work.ended.wait()
            elif self._holds.is_live(id) or (path and self._holds.live_within(path)):
                await self._store.changed()
            else:
                return
            if self._failure and self._failure is not failure:
                raise self._failure

    def _obey(self, id: str, kind: str, path: str, signal: Signal) -> None:
        if self._tasks is None or self.halting:
            return
        if id not in self._work:
            self._work[id] = Work(id, path)
            self._tasks.start_soon(self._run, self.runners[kind], self._work[id], name=id)
        self._work[id].obey(signal)

    def _forget(self, id: str) -> None:
        if work := self._work.pop(id, None):
            work.ended.set()
            for ancestor in filter(None, map(self._work.get, lineage(work.path))):
                ancestor.obey("wake")

    async def _run(self, runner: Runner, work: Work) -> None:
        try:
            await runner.run(work)
        except* StoreFailure as failures:
            self._halt(first_leaf(failures))
        except* Exception as errors:
            logger.exception("Work on %s failed", work.id)
            await self._give_up(work, f"Cadre failed unexpectedly: {first_leaf(errors)!r}")

    async def _give_up(self, work: Work, cause: str) -> None:
        """Leaves one piece of work interrupted, and lets all other work go on."""
        try:
            async with self._store.transaction():
                self.suspend(work.id)
        except StoreFailure as failure:
            self._halt(failure)
        else:
            self.on_failure(cause)

    def _halt_if_working(self, failure: StoreFailure) -> None:
        if self._work:  # Otherwise the next request will report it.
            self._store.barred = failure  # Or its last writes would go to another database.
            self._halt(failure)

    def _halt(self, cause: object) -> None:
        if self._tasks and not self.halting:
            self._failure = StoreFailure(str(cause))
            self._tasks.cancel_scope.cancel()
            self.on_failure(str(cause))

    async def _follow_other_servers(self) -> None:
        pause = QUICKEST_POLL_SECONDS
        while True:
            await anyio.sleep(pause)
            pause = min(pause * 1.2, SLOWEST_POLL_SECONDS)
            try:
                if self._store.changed_elsewhere():
                    pause = QUICKEST_POLL_SECONDS
                    await self._hear_signals()
                    self._store.announce()
                await self._holds.notice_deaths()
            except StoreFailure as failure:
                self._halt_if_working(failure)

    async def _hear_signals(self) -> None:
        if self._holds.signalled():
            async with self._store.transaction():
                holds = self._holds.signalled()
                for hold in holds:
                    self._holds.clear_signal(hold.id)
                    self.signal(hold, hold.signal or "wake")
                # Agents have gone on starting and waking each other since the stop was asked for.
                for path in {hold.sweep_from for hold in holds if hold.sweep_from}:
                    self.sweep(path)
