"""Starting children, and holding the ones that answer once."""

from typing import Annotated

import anyio
from msgspec import Struct

from cadre.agent.events import Outcome, StopReason
from cadre.agent.header import Header, Lifecycle
from cadre.agent.services import Services
from cadre.agent.views import MOST_IN_A_PAGE, Session, Views
from cadre.checkout.checkout import Checkout
from cadre.checkout.writers import Pause
from cadre.delegation.activations import CANCELLED
from cadre.delegation.gate import Delegation, Gate, Launch
from cadre.delegation.live import Live
from cadre.errors import Code, Refusal
from cadre.models.messages import Usage
from cadre.wire.fields import Json


class RunResult(Struct, frozen=True):
    session_id: str
    stop_reason: StopReason
    output: Annotated[str, "The child's own last answer."]
    usage: Usage
    structured: Json | None = None
    error: str | None = None


class JobRef(Struct, frozen=True):
    job_id: Annotated[str, "A job's id is its session's."]


class ListJobs(Struct, frozen=True):
    parent_id: str | None = None


class JobList(Struct, frozen=True):
    jobs: Annotated[tuple[Session, ...], "The latest 1,000, oldest first."]


class Continuable(Struct, frozen=True):
    child_id: str
    message_id: str


class Children:
    def __init__(
        self, services: Services, live: Live, gate: Gate, views: Views, checkout: Checkout
    ) -> None:
        self._services, self._live, self._gate = services, live, gate
        self._views, self._checkout = views, checkout
        self._store = services.store

    async def start(self, request: Delegation, launch: Launch) -> Header:
        """Starts a child, or finds the one that this origin started before a restart."""
        if launch.origin and (child := self._services.sessions.started_by(launch.origin)):
            async with self._store.transaction():
                self._live.revive(child.path)
            return child
        async with self._store.transaction():
            return self._gate.admit(request, launch)

    async def hold(self, child: Header) -> Outcome:
        """Waits for a child's outcome. If the holder is cancelled, the child is stopped."""
        try:
            return await self.outcome(child)
        except anyio.get_cancelled_exc_class():
            if not self._live.halting:
                with anyio.CancelScope(shield=True):
                    await self._live.stop(child)
            raise

    async def outcome(self, child: Header) -> Outcome:
        """Raises `Pause` if the child is interrupted rather than settled."""
        await self._live.wait(child.id)
        if self._services.holds.get(child.id):
            reason = self._views.session(child.id).activity if not self._live.halting else None
            raise Pause(f"Session {child.id} was interrupted, and can be resumed. {reason or ''}")
        return self._services.sessions.outcome(child.id) or CANCELLED

    async def run(self, params: Delegation) -> RunResult:
        """Runs a child for one answer. Cancelling the request stops the child."""
        child = await self._start_for_user(params, "one-shot")
        return self._result(child, await self.hold(child))

    async def start_job(self, params: Delegation) -> JobRef:
        """Starts a child that works for one answer in the background."""
        child = await self._start_for_user(params, "job")
        await self._store.flush()
        return JobRef(child.id)

    async def start_continuable(self, params: Delegation) -> Continuable:
        """Starts a child that takes further messages. The prompt is stored when this returns."""
        child = await self._start_for_user(params, "continuable")
        await self._store.flush()
        return Continuable(child.id, message_id=child.id)

    async def wait_for_job(self, params: JobRef) -> RunResult:
        """Waits for a job's result. Cancelling the request leaves the job running."""
        job = self._job(params)
        return self._result(job, await self.outcome(job))

    async def cancel_job(self, params: JobRef) -> None:
        """Stops a job, and returns when it has ended."""
        await self._live.stop(self._job(params))

    async def list_jobs(self, params: ListJobs) -> JobList:
        """Lists the jobs of one session, or of the workspace."""
        parent_id = params.parent_id and self._services.sessions.header(params.parent_id).id
        ids = self._services.sessions.newest_jobs(parent_id, MOST_IN_A_PAGE)
        return JobList(tuple(self._views.sessions(ids)))

    async def _start_for_user(self, request: Delegation, lifecycle: Lifecycle) -> Header:
        if request.parent_id:
            parent = self._services.sessions.header(request.parent_id)
            await self._checkout.adopt_branch(parent.root_id)
        return await self.start(request, Launch(lifecycle, "user"))

    def _job(self, ref: JobRef) -> Header:
        job = self._services.sessions.find(ref.job_id)
        if job is None or job.lifecycle != "job":
            raise Refusal(Code.NOT_FOUND, "There is no job with that id. `job/list` lists them.")
        return job

    def _result(self, child: Header, outcome: Outcome) -> RunResult:
        usage = next((session.usage for session in self._views.sessions([child.id])), Usage())
        return RunResult(
            child.id, outcome.stop_reason, outcome.output, usage, outcome.structured, outcome.error
        )
