"""What the user can do to any session."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated
from weakref import WeakValueDictionary

import anyio
from msgspec import Struct, field
from msgspec.structs import replace

from cadre.agent.budgets import Budget, covering
from cadre.agent.events import MessageEvent
from cadre.agent.header import OWN_PROVIDERS, Header
from cadre.agent.inbox import Delivery
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.agent.views import Session, SessionRef, Views
from cadre.checkout.checkout import Checkout
from cadre.delegation.activations import Activations
from cadre.delegation.gate import UNTITLED, CreateSession, Gate
from cadre.delegation.live import Live
from cadre.errors import Code, Refusal
from cadre.wire.fields import Name, Text
from cadre.wire.text import one_line


class Send(Struct, frozen=True):
    session_id: str
    text: Text
    delivery: Annotated[Delivery, "`steer` joins the next step; `queue` is a later turn."] = "steer"
    message_id: Annotated[Name | None, "Sending the same id again changes nothing."] = None


class Receipt(Struct, frozen=True):
    message_id: str


class Resume(Struct, frozen=True):
    session_id: str
    budget: Budget | None = None
    confirm_branch: Annotated[bool, "Go on even if the checkout is on another branch."] = False


class Configure(Struct, frozen=True):
    session_id: str
    title: Name | None = None
    model: Name | None = None
    effort: Name | None = None
    team: Annotated[bool | None, "Switches the team tools of a root on or off."] = None


class DeleteSession(Struct, frozen=True):
    session_id: str
    discard: Annotated[bool, "Delete it even with changes that wait in a worktree."] = False


class Control(Struct, frozen=True):
    _services: Services
    _live: Live
    _activations: Activations
    _gate: Gate
    _views: Views
    _checkout: Checkout
    _in_order: WeakValueDictionary[str, anyio.Lock] = field(default_factory=WeakValueDictionary)

    async def create(self, params: CreateSession) -> Session:
        """Creates a root: a session that the user talks to."""
        async with self._services.store.transaction():
            root = self._gate.create_root(params)
        return self._views.session(root.id)

    async def send(self, params: Send) -> Receipt:
        """Gives a session input. The receipt means that it is on disk, and will be seen once."""
        id, message_id = params.session_id, params.message_id or new_id()
        if not self._services.inbox.status(id, message_id):
            async with self.addressing(id) as header:
                if header.label == UNTITLED and (label := one_line(params.text)):
                    self._services.sessions.set_header(replace(header, label=label))
                self._activations.deliver(
                    header, MessageEvent(message_id, params.text), params.delivery
                )
        await self._services.store.flush()
        return Receipt(message_id)

    @asynccontextmanager
    async def addressing(self, id: str) -> AsyncIterator[Header]:
        """A transaction in which the user gives waking input. What was cut short goes on."""
        services = self._services
        async with self._in_order.setdefault(id, anyio.Lock(fast_acquire=True)):
            await self._live.heard(id)  # An earlier interrupt or stop must not catch this input.
            header = services.sessions.header(id)
            if self._live.would_revive(header.path):
                await self._check_resumable(header, confirmed=False)
            else:
                await self._checkout.adopt_branch(header.root_id)

        async with services.store.transaction():
            header = services.sessions.header(id)
            services.budgets.renew(id, services.settings.current().limits.budget_tokens)
            services.sessions.set_held(id, False)
            self._live.revive(header.path)
            yield header

    async def wait(self, params: SessionRef) -> Session:
        """Returns when nothing in the session's subtree is live."""
        header = self._services.sessions.header(params.session_id)
        await self._live.wait(header.id, header.path)
        return self._views.session(header.id)

    async def interrupt(self, params: SessionRef) -> None:
        """Cancels the current turn. From then on only the user wakes the session."""
        header = self._services.sessions.header(params.session_id)
        await self._live.interrupt(header.id, by_user=True)

    async def stop(self, params: SessionRef) -> None:
        """Ends all work in the session's subtree, and returns when it has ended."""
        await self._live.stop(self._services.sessions.header(params.session_id), by_user=True)

    async def resume(self, params: Resume) -> None:
        """Goes on with work that was interrupted, cancelled, failed or out of budget."""
        services, header = self._services, self._services.sessions.header(params.session_id)
        services.holds.require_owner(header.path)
        await self._check_resumable(header, params.confirm_branch)

        async with services.store.transaction():
            session = self._views.session(header.id)  # It may be gone by now.
            services.holds.require_owner(header.path)
            if params.budget:
                services.budgets.set(header.id, header.id, params.budget, session.usage)
            outcome = services.sessions.outcome(header.id)
            unfinished = outcome and outcome.stop_reason in ("cancelled", "error", "budget")
            if unfinished:
                services.budgets.check(covering(header))

            services.sessions.set_held(header.id, False)
            services.inbox.park(header.id, False)
            self._live.revive(header.path)
            if unfinished or services.inbox.has_waking(header.id):
                self._activations.wake(header)

    async def configure(self, params: Configure) -> Session:
        """Renames a session, or changes its model, effort or team from its next step on."""
        async with self._services.store.transaction():
            header = self._services.sessions.header(params.session_id)
            if params.team is not None:
                if header.parent_id:
                    raise Refusal(Code.INVALID_PARAMS, "Only a root can lead a `team`.")
                header = replace(header, team=params.team)
            if params.model:
                header = replace(
                    header, model=self._services.models.check(params.model), effort=None
                )
            label = one_line(params.title or header.label)
            header = replace(header, label=label, effort=params.effort or header.effort)
            self._services.sessions.set_header(header)
        return self._views.session(header.id)

    async def delete(self, params: DeleteSession) -> None:
        """Stops a session's subtree, and removes everything that is stored for it."""
        header = self._services.sessions.header(params.session_id)
        holds, worktrees = self._services.holds, self._checkout.worktrees
        while True:
            holds.require_owner(header.path)
            await worktrees.give_up(header.path, discard=params.discard)
            async with self._services.store.transaction():
                holds.require_owner(header.path)
                if not (holds.count(header.path) or worktrees.within(header.path)):
                    self._services.sessions.delete(header)
                    break
            await self._live.stop(header, by_user=True)
        self._services.store.reclaim()

    async def _check_resumable(self, header: Header, confirmed: bool) -> None:
        """Children would fail for good on a missing key, so that is refused before they start."""
        services = self._services
        for hold in services.holds.within(header.path):
            session = services.sessions.find(hold.id)
            if session and session.provider in OWN_PROVIDERS:
                services.models.check(session.model)
        await self._checkout.confirm_branch(header.root_id, confirmed)
