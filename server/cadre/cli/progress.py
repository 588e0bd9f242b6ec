"""Tells the user on standard error how one root's work goes, and puts its questions to them."""

import os
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Protocol

import anyio

from cadre.agent.calls import describe
from cadre.agent.events import Event, MessageEvent, NoticeEvent, ReplyEvent, ResultEvent
from cadre.agent.header import Header
from cadre.agent.views import Session, SessionRef
from cadre.cli import asking
from cadre.cli.terminal import is_terminal, note, writing_progress
from cadre.cli.wording import FAILURES, state
from cadre.cli.workspace import running
from cadre.runtime.runtime import Runtime
from cadre.runtime.updates import DidChange, Updates
from cadre.tools.approvals import Answer, Approval
from cadre.wire.text import one_line

PAUSE_SECONDS = 0.1


class Screen(Protocol):
    def draw(self, lines: Sequence[str], sessions: dict[str, Session]) -> None:
        """Adds lines for good, and shows how the sessions stand."""

    def leave(self) -> None:
        """Lets others write, until the next `draw`."""


class PlainLines:
    """For a log or a pipe: a line when an agent starts, and one when it ends."""

    def __init__(self) -> None:
        self._states: dict[str, str] = {}

    def draw(self, lines: Sequence[str], sessions: dict[str, Session]) -> None:
        if lines := [*lines, *self._news(sessions)]:
            note("\n".join(lines))

    def leave(self) -> None:
        pass

    def _news(self, sessions: dict[str, Session]) -> Iterator[str]:
        for id, session in sessions.items():
            now = "started" if session.status in ("running", "waiting") else state(session)
            if session.parent_id and now != self._states.get(id):
                self._states[id] = now
                yield f"{'  ' * session.depth}{session.label} ({id}): {now}"


class Progress:
    def __init__(self, runtime: Runtime, screen: Screen, can_ask: bool) -> None:
        self.sessions: dict[str, Session] = {}
        """Those of the root's tree that have changed while it was followed."""
        self.changed_files = False
        self._runtime, self._screen, self._can_ask = runtime, screen, can_ask
        self._updates = Updates(runtime)
        self._root_id = ""
        self._answer: list[str] = []
        self._said: set[str] = set()
        self._turn = anyio.Lock()

    async def follow(self, header: Header) -> None:
        """Follows this session's words and calls, and every agent under its root."""
        self._root_id = header.root_id
        self.sessions[header.root_id] = self._runtime.views.session(header.root_id)
        await self._runtime.output.watch(SessionRef(header.id))

    def failed_children(self) -> list[Session]:
        return [s for s in self.sessions.values() if s.parent_id and s.stop_reason in FAILURES]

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

        warnings = [*self._troubles(sessions), *self._refusals(change.approvals or ())]
        lines += self._once(warnings)
        with writing_progress():
            self._screen.draw(lines, self.sessions)
            if change.findings and (found := self._once(await self._findings())):
                self._screen.draw(found, self.sessions)

    def leave(self) -> None:
        with writing_progress():
            self._screen.leave()

    def _is_ours(self, session: Session) -> bool:
        if session.id in self.sessions or session.parent_id in self.sessions:
            return True
        return self._runtime.services.sessions.header(session.id).root_id == self._root_id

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

    def _troubles(self, sessions: list[Session]) -> Iterator[str]:
        for session in sessions:
            draft = self._runtime.services.drafts.open.get(session.id)
            if draft and draft.trouble:
                yield f"Retrying. {draft.trouble}"
            elif session.parent_id and session.error:
                yield f"An agent failed. {one_line(session.error, 1000)}"

    def _refusals(self, approvals: Sequence[Approval]) -> Iterator[str]:
        for approval in () if self._can_ask else approvals:
            yield f"{approval.question}\nTo allow it, add it to `allow_commands` in the config."

    async def _findings(self) -> list[str]:
        return [
            f"{finding.code}: {one_line(finding.message, 1000)}"
            for finding in await self._runtime.checkout.findings.current()
            if any(agent.session_id in self.sessions for agent in finding.agents)
        ]

    def _once(self, lines: list[str]) -> list[str]:
        fresh = [line for line in dict.fromkeys(lines) if line not in self._said]
        self._said.update(fresh)
        return fresh


@asynccontextmanager
async def attended(runtime: Runtime) -> AsyncIterator[Progress]:
    """Runs the runtime with progress shown. Without a terminal there is nobody to ask."""
    can_ask = is_terminal(sys.stdin) and is_terminal(sys.stderr)
    progress = Progress(runtime, _screen(), can_ask)
    try:
        async with running(runtime), anyio.create_task_group() as tasks:
            tasks.start_soon(progress.run)
            if can_ask:
                tasks.start_soon(runtime.approvals.serve, progress.ask)
            try:
                yield progress
            finally:
                runtime.close()  # Before open questions are withdrawn, which would deny them.
                tasks.cancel_scope.cancel()
        await progress.draw()
    finally:
        progress.leave()


def _screen() -> Screen:
    if not is_terminal(sys.stderr) or os.environ.get("TERM") == "dumb":
        return PlainLines()
    from cadre.cli.tree import LiveTree

    return LiveTree()
