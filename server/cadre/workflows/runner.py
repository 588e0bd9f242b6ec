"""The life of a run: its start, each resume, and the end that leaves no child behind."""

import anyio
from msgspec.structs import replace

from cadre.agent.budgets import Budget
from cadre.agent.header import Header
from cadre.checkout.writers import Pause
from cadre.delegation.gate import CreateSession
from cadre.delegation.live import Work
from cadre.errors import Code, Refusal
from cadre.store.holds import Signal
from cadre.workflows.journal import Journal
from cadre.workflows.parts import Parts
from cadre.workflows.protocol import Kind, Meta, ResumeRun, RunInFull
from cadre.workflows.runs import Ending, Plan, StoredRun

KIND = "run"
CANCELLED = Ending("cancelled")


class Runner:
    """Methods that are not async work inside the caller's transaction."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._runs, self._live = parts, parts.runs, parts.live
        self._services = services = parts.services
        self._store, self._holds = services.store, services.holds
        parts.live.runners[KIND] = self

    async def start(
        self,
        parent_id: str | None,
        kind: Kind,
        meta: Meta,
        plan: Plan,
        budget: Budget | None = None,
        origin: str | None = None,
    ) -> str:
        parts = self._parts
        if parent_id:
            await parts.checkout.adopt_branch(self._services.sessions.header(parent_id).root_id)
        mark = parts.checkout.mark()

        async with self._store.transaction():
            parent = parts.gate.parent_for(parent_id, CreateSession(meta.name))
            parts.gate.check_room(parent)
            run = self._runs.stored(self._runs.insert(parent, kind, meta, plan, mark, origin))
            if budget:
                self._set_budget(run, budget)
            self._services.budgets.check(run.budgets)
            self._live.start(run.id, KIND, parent.path)
        return run.id

    async def resume(self, params: ResumeRun, args: str | None = None, origin: str = "") -> None:
        """With `origin`, another tool call takes the run over."""
        run = self._runs.stored(params.run_id)
        self._holds.require_owner(run.parent.path)
        await self._parts.checkout.confirm_branch(run.parent.root_id, params.confirm_branch)
        changes = params.script is not None or params.retry_failed
        if changes or params.max_total_agents:
            self._require_stopped(run.id)
        if changes:  # Those that the script still wants go on from their logs.
            await self._dismiss_children(run.id)

        async with self._store.transaction():
            run = self._runs.stored(run.id)
            self._holds.require_owner(run.parent.path)
            if params.budget:
                self._set_budget(run, params.budget)
            if changes:
                self._require_stopped(run.id)
                Journal(self._store, run.id).reopen(params.retry_failed)
                self._runs.set_value(run.id, "null")
            elif self._holds.is_live(run.id) or run.stop_reason == "completed":
                return

            if run.stop_reason == "budget":
                self._services.budgets.check(run.budgets)
            plan = replace(
                run.plan,
                script=run.plan.script if params.script is None else params.script,
                args=args or run.plan.args,
                max_total_agents=params.max_total_agents or run.plan.max_total_agents,
            )
            self._runs.set_plan(run.id, plan)
            if origin:
                self._runs.set(run.id, origin=origin)
            self._restart(run)

    async def carry_on(self, id: str) -> None:
        """Starts again a run that was interrupted or stalled, for the call that waits for it."""
        async with self._store.transaction():
            run = self._runs.stored(id)
            if self._holds.status(id) == "interrupted":
                self._restart(run)
            elif run.stalled:
                self.revive(id, run.parent.path)

    async def wait(self, id: str) -> RunInFull:
        """Raises `Pause` if the run is interrupted rather than settled."""
        await self._live.wait(id)
        run = self._runs.in_full(id)
        if run.status == "running":  # Resumed before we could look.
            return await self.wait(id)
        if run.status == "interrupted":
            raise Pause(f"Run {id} was interrupted, and can be resumed. {run.error or ''}")
        return run

    async def hold(self, id: str) -> RunInFull:
        """Waits for a run. If the holder is cancelled, so is the run."""
        try:
            return await self.wait(id)
        except anyio.get_cancelled_exc_class():
            if not self._live.halting:
                with anyio.CancelScope(shield=True):
                    await self.cancel(id)
            raise

    async def cancel(self, id: str) -> None:
        async with self._store.transaction():
            if hold := self._holds.get(id):
                self._live.signal(hold, "stop")
            elif self._runs.stored(id).stalled:
                self.close(id, "stop")
        await self._live.wait(id)
        await self._wait_for(self._children(id, unfinished=True))

    async def delete(self, id: str, discard: bool) -> None:
        worktrees = self._parts.checkout.worktrees
        while True:
            self._holds.require_owner(self._runs.stored(id).parent.path)
            await self.cancel(id)
            for child in self._children(id):
                await worktrees.give_up(child.path, discard)
            async with self._store.transaction():
                children = self._children(id)
                busy = [
                    c for c in children if self._holds.count(c.path) or worktrees.within(c.path)
                ]
                if not (busy or self._holds.get(id)):
                    for child in children:
                        self._services.sessions.delete(child)
                    self._runs.delete(id)
                    return self._store.after_commit(self._store.reclaim)
                self._stop(busy)
            await self._wait_for(busy)

    async def run(self, work: Work) -> None:
        from cadre.workflows.execution import Execution  # Most servers never need it.

        async with self._store.transaction():
            self._runs.reopen(work.id)  # It may have been revived along with its parent.

        ending: Ending | Pause = CANCELLED
        with work.scope:
            ending = await Execution(self._parts, self._runs.stored(work.id)).run()
        if work.ending and _keeps_children(ending):
            ending = CANCELLED
        if not _keeps_children(ending):
            await self._dismiss_children(work.id)

        async with self._store.transaction():
            if isinstance(ending, Pause):
                self._runs.set(work.id, error=str(ending).strip())
                self._live.suspend(work.id)
            else:
                self._runs.end(work.id, ending)
                self._live.release(work.id)

    def close(self, id: str, signal: Signal) -> None:
        self._stop(self._children(id, unfinished=True))
        self._runs.end(id, CANCELLED)
        self._live.release(id)

    def stalled(self, path: str) -> list[str]:
        return self._runs.stalled_within(path)

    def revive(self, id: str, path: str) -> None:
        run = self._runs.stored(id)
        if self._services.budgets.allows(run.budgets):
            self._restart(run)

    def _restart(self, run: StoredRun) -> None:
        self._runs.reopen(run.id)
        self._live.start(run.id, KIND, run.parent.path)

    def _require_stopped(self, id: str) -> None:
        if self._holds.is_live(id):
            message = f"Run {id} is still working. Cancel it, or wait for it, and then resume it."
            raise Refusal(Code.INVALID_STATE, message)

    def _set_budget(self, run: StoredRun, budget: Budget) -> None:
        spent = self._runs.views([run.id])[0].usage
        self._services.budgets.set(run.id, run.parent.id, budget, spent)
        self._runs.set(run.id, warning=None)

    async def _dismiss_children(self, id: str) -> None:
        async with self._store.transaction():
            children = self._children(id, unfinished=True)
            self._stop(children)
        await self._wait_for(children)

    def _children(self, id: str, unfinished: bool = False) -> list[Header]:
        ids = Journal(self._store, id).children(unfinished)
        return [self._services.sessions.header(child_id) for child_id in ids]

    def _stop(self, children: list[Header]) -> None:
        for child in children:
            self._live.sweep(child.path)

    async def _wait_for(self, children: list[Header]) -> None:
        for child in children:
            await self._live.wait(child.id, child.path)


def _keeps_children(ending: Ending | Pause) -> bool:
    return isinstance(ending, Pause) or ending.stalled
