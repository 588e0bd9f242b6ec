"""Lets a member wait for news, but never for a team in which nobody is working."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import anyio
from msgspec import Struct

from cadre.agent.services import Services
from cadre.store.holds import root_path
from cadre.teams.roster import Actor
from cadre.teams.task_table import TaskTable

Ending: TypeAlias = Literal["mail", "tasks", "settled", "standstill", "timeout"]


class _Wait(Struct, frozen=True):
    actor: Actor
    ids: Sequence[str]


class Waits:
    """One server runs a whole team, so who is waiting need not be stored."""

    def __init__(self, services: Services, table: TaskTable) -> None:
        self._holds, self._inbox, self._store = services.holds, services.inbox, services.store
        self._table = table
        self._waits: list[_Wait] = []

    async def wait(self, actor: Actor, ids: Sequence[str], timeout: float) -> Ending:
        self._waits.append(wait := _Wait(actor, ids))
        try:
            with anyio.move_on_after(timeout):
                while not (ending := self._news(wait) or self._standstill(actor)):
                    await self._store.changed()
                return ending
            return "timeout"
        finally:
            self._waits.remove(wait)

    def _news(self, wait: _Wait) -> Ending | None:
        me = wait.actor.header.id
        if not wait.ids:
            if self._inbox.has_steering(me):
                return "mail"
            return "tasks" if self._table.unseen(wait.actor) else None
        if not any(self._holds.is_live(id) or self._inbox.has_waking(id) for id in wait.ids):
            return "settled"
        return "mail" if self._inbox.has_urgent(me, notices=False) else None

    def _standstill(self, actor: Actor) -> Ending | None:
        """Whoever is told so stops waiting, and so is one for whom the others can wait."""
        holds = self._holds.within(root_path(actor.header.path))
        others = (hold.id for hold in holds if hold.id != actor.header.id)
        return None if any(map(self._can_progress, others)) else "standstill"

    def _can_progress(self, id: str) -> bool:
        if waits := [wait for wait in self._waits if wait.actor.header.id == id]:
            return all(map(self._news, waits))
        status = self._holds.status(id)
        return status == "running" or (status == "waiting" and self._inbox.has_waking(id))
