"""Tells the user on standard error how one root's work goes, and puts its questions to them."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager

import anyio
from msgspec.structs import replace

from cadre.agent.calls import describe
from cadre.agent.events import Event, MessageEvent, NoticeEvent, ReplyEvent, ResultEvent
from cadre.agent.header import Header
from cadre.agent.views import Session, SessionRef
from cadre.cli import asking
from cadre.cli.lookup import has_own_root
from cadre.cli.screen import Screen, open_screen
from cadre.cli.terminal import writing_progress
from cadre.cli.wording import FAILURES, unseen_log
from cadre.cli.workspace import running
from cadre.runtime.runtime import Runtime
from cadre.runtime.updates import DidChange, Updates
from cadre.teams.graph import Task
from cadre.tools.approvals import Answer, Approval
from cadre.wire.text import one_line
from cadre.workflows.protocol import Run

PAUSE_SECONDS = 0.1


class Progress:
    def __init__(self, runtime: Runtime, screen: Screen, can_ask: bool) -> None:
        self.sessions: dict[str, Session] = {}
        """Those of the root's tree that have changed while it was followed."""
        self.changed_files = False
        self.halted = True
        """The command was ended from outside, and not by its work."""
        self._runtime, self._screen, self._can_ask = runtime, screen, can_ask
        self._updates = Updates(runtime)
        self._root_id = self._followed_id = ""
        self._root_is_shown = True
        self._runs: dict[str, Run] = {}
        self._answer: list[str] = []
        self._said: set[str] = set()
        self._turn = anyio.Lock()

    async def follow(self, header: Header) -> None:
        """Follows this session's words and calls, and every agent under its root."""
        self._root_is_shown = not await has_own_root(self._runtime, header)
        self._root_id, self._followed_id = header.root_id, header.id
        self.sessions[header.root_id] = self._runtime.views.session(header.root_id)
        await self._runtime.output.watch(SessionRef(header.id))

    def failed_agents(self) -> int:
        return sum(self._is_other(s) and s.stop_reason in FAILURES for s in self.sessions.values())

    async def run(self) -> None:
        while True:
            await anyio.sleep(PAUSE_SECONDS)
            async with self._turn:
                await self.draw()

    async def ask(self, approval: Approval) -> Answer:
        """Nothing is drawn while a question is open, so that none scrolls away."""
        async with self._turn:
            await self.draw()
            self.leave()
            return await asking.ask(approval)

    async def draw(self) -> None:
        if not self._root_id:
            return
        lines = []
        while outputs := [output for output in self._runtime.output.take() if output.events]:
            lines += [line for entry in outputs[0].events for line in self._narrate(entry.event)]

        change = self._updates.take() or DidChange()
        sessions = [session for session in change.sessions if self._is_ours(session)]
        self.sessions |= {session.id: session for session in sessions}
        self.changed_files |= not self.sessions.keys().isdisjoint(change.changed_files)

        lines += [line for run in change.runs for line in self._take_run(run)]
        lines += self._once(
            *self._tasks(change.tasks),
            *self._troubles(sessions),
            *self._refusals(change.approvals or ()),
        )
        self._show(lines)
        if change.findings and (found := self._once(*await self._findings())):
            self._show(found)

    async def finish(self) -> None:
        """What was live is interrupted now, which nothing has put on the feed."""
        await self.draw()
        live = [id for id, session in self.sessions.items() if session.status != "settled"]
        self.sessions |= {session.id: session for session in self._runtime.views.sessions(live)}
        self._runs = {run.id: run for run in self._runtime.workflows.runs(list(self._runs))}
        self._show([])

    def leave(self) -> None:
        with writing_progress():
            self._screen.leave()

    def _show(self, lines: list[str]) -> None:
        parents = {
            run.parent_id: _with_run(self.sessions[run.parent_id], run)
            for run in self._runs.values()
        }
        shown = self.sessions | parents
        if not self._root_is_shown:
            del shown[self._root_id]
        with writing_progress():
            self._screen.draw(lines, shown)

    def _is_other(self, session: Session) -> bool:
        """How the followed session ends is for the command to report."""
        return session.id not in (self._root_id, self._followed_id)

    def _is_ours(self, session: Session) -> bool:
        if session.id in self.sessions or session.parent_id in self.sessions:
            return True
        header = self._runtime.services.sessions.find(session.id)
        return header is not None and header.root_id == self._root_id

    def _narrate(self, event: Event) -> Iterator[str]:
        """An answer is held back: unless more follows, it is the result."""
        if isinstance(event, MessageEvent | NoticeEvent | ReplyEvent):
            yield from self._answer
            self._answer = []
        match event:
            case ReplyEvent():
                self._answer = [f"| {line}" for line in event.text.strip().splitlines()]
                if event.calls:
                    yield from (*self._answer, *(f"> {describe(call)}" for call in event.calls))
                    self._answer = []
            case ResultEvent(is_error=True):
                yield f"! {one_line(event.text, 300)}"

    def _take_run(self, run: Run) -> Iterator[str]:
        if run.parent_id not in self.sessions:
            return
        before, self._runs[run.id] = self._runs.get(run.id), run
        yield from (f"| {line}" for line in unseen_log(run, before))
        if run.phase and not (before and before.phase == run.phase):
            yield f"Phase: {one_line(run.phase, 200)}"
        yield from self._once(run.warning) if run.warning else ()

    def _tasks(self, tasks: Sequence[Task]) -> Iterator[str]:
        for task in (task for task in tasks if task.team_id == self._root_id):
            owner = f" ({task.owner})" if task.owner else ""
            yield f"{task.title}: {task.status.replace('_', ' ')}{owner}"

    def _troubles(self, sessions: list[Session]) -> Iterator[str]:
        for session in sessions:
            draft = self._runtime.services.drafts.open.get(session.id)
            if draft and draft.trouble:
                yield f"Retrying. {draft.trouble}"
            elif self._is_other(session) and session.error:
                yield f"An agent stopped. {one_line(session.error, 1000)}"

    def _refusals(self, approvals: Sequence[Approval]) -> Iterator[str]:
        for approval in () if self._can_ask else approvals:
            yield f"{approval.question}\nTo allow it, add it to `allow_commands` in the config."

    async def _findings(self) -> list[str]:
        return [
            f"{finding.code}: {one_line(finding.message, 1000)}"
            for finding in await self._runtime.checkout.findings.current()
            if any(agent.session_id in self.sessions for agent in finding.agents)
        ]

    def _once(self, *lines: str) -> list[str]:
        fresh = [line for line in dict.fromkeys(lines) if line not in self._said]
        self._said.update(fresh)
        return fresh


@asynccontextmanager
async def attended(runtime: Runtime) -> AsyncIterator[Progress]:
    """Runs the runtime with progress shown. Without a terminal there is nobody to ask."""
    can_ask = asking.can_ask()
    progress = Progress(runtime, open_screen(), can_ask)
    try:
        async with running(runtime), anyio.create_task_group() as tasks:
            tasks.start_soon(progress.run)
            if can_ask:
                tasks.start_soon(runtime.approvals.serve, progress.ask)
            try:
                yield progress
                progress.halted = False
            finally:
                runtime.close()  # Before open questions are withdrawn, which would deny them.
                tasks.cancel_scope.cancel()
        await progress.finish()
    finally:
        progress.leave()


def _with_run(parent: Session, run: Run) -> Session:
    """A session's row tells of its run. A root that was made for the run has no other story."""
    if not parent.woken_at:
        parent = replace(parent, status=run.status, stop_reason=run.stop_reason)
    if run.status != "running":
        return parent
    stage = f"round {run.round}" if run.round else run.phase or run.name
    return replace(parent, activity=f"{stage}: {run.counts.completed} of {run.counts.started} done")
