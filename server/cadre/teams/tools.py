"""The tools with which a model leads a team, or works in one."""

from typing import Annotated, Any

from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.header import Header
from cadre.agent.services import Services
from cadre.agent.views import Views
from cadre.checkout.wording import name_some
from cadre.delegation.gate import Gate
from cadre.delegation.tools import (
    MOST_LISTED,
    DelegationTools,
    InterruptAgent,
    SendMessage,
    Wait,
)
from cadre.errors import Code, Refusal
from cadre.teams.actions import NewTask, TaskChange
from cadre.teams.mail import Mailbox
from cadre.teams.roster import LEAD, PARENT, Actor, NewTeammate, Roster, Seat
from cadre.teams.task_table import TaskTable
from cadre.teams.tasks import Tasks
from cadre.teams.waiting import Ending, Waits
from cadre.teams.wording import in_full, state, summary, with_warnings
from cadre.tools.tool import Caller, Tool
from cadre.wire.fields import NoParams, Text

SPAWN = (
    "Add a lasting, named agent to your team. It starts now, in this same checkout, and sees only "
    "its prompt, the tasks and mail. Create the tasks first, with write scopes that keep teammates "
    "apart. Then end your turn: their reports and mail wake you."
)
CREATE = "Add a task to the team's list, for a member to claim or the lead to assign."
UPDATE = (
    "Change a task. Anyone may claim a ready one. The lead may assign one, also a blocked one: "
    "its owner is woken when it is ready. The other actions are for its owner or the lead."
)
SEND = "Mail a member or one of your agents. It arrives at their next step."
WAIT = (
    "Wait until the given agents settle, or without ids for mail or a task change since you last "
    "looked. Returns at once if nobody else is working."
)
HEADLINES: dict[Ending, str] = {
    "mail": "There is news, which follows.",
    "tasks": "Tasks have changed.",
    "settled": "They have settled.",
    "standstill": "Nobody else is working, so no news can come. Act, or end your turn.",
    "timeout": "The time is up.",
}


class TeamMessage(Struct, frozen=True):
    to: Annotated[str, "A teammate's name, lead, or a child's id"]
    text: Text
    wake: Annotated[bool, "false leaves an idle member idle"] = True


class TeamTools:
    def __init__(
        self,
        services: Services,
        gate: Gate,
        views: Views,
        delegation: DelegationTools,
        roster: Roster,
        mailbox: Mailbox,
        table: TaskTable,
        tasks: Tasks,
    ) -> None:
        self._services, self._gate, self._views = services, gate, views
        self._delegation, self._roster, self._mailbox = delegation, roster, mailbox
        self._table, self._tasks, self._waits = table, tasks, Waits(services, table)

        shared: list[Tool[Any]] = [
            Tool("send_message", SEND, TeamMessage, self._send, "idempotent"),
            Tool("list_agents", "List the team and your agents.", NoParams, self._list_agents),
            Tool("wait", WAIT, Wait, self._wait),
            Tool("task_create", CREATE, NewTask, self._create, "idempotent"),
            Tool("task_update", UPDATE, TaskChange, self._update, "idempotent"),
            Tool("task_list", "List the team's tasks.", NoParams, self._list_tasks),
        ]
        self._shared = [replace(tool, offer="always") for tool in shared]
        self._spawning = _both(
            Tool("spawn_teammate", SPAWN, NewTeammate, self._spawn, "idempotent")
        )
        about = "Cancel the current turn of a teammate (by name) or an agent, or a job."
        self._interrupting = _both(
            Tool("interrupt_agent", about, InterruptAgent, self._interrupt, "idempotent")
        )

    def for_member(self, header: Header) -> list[Tool[Any]]:
        leads = header.parent_id is None
        has_agents = leads or self._gate.may_delegate(header)
        return [*self._shared, self._spawning[leads], self._interrupting[has_agents]]

    async def _spawn(self, arguments: NewTeammate, caller: Caller) -> str:
        await self._roster.add(self._actor(caller), arguments)
        return f"{arguments.name} has joined and is working. A notice will bring its report."

    async def _send(self, arguments: TeamMessage, caller: Caller) -> str:
        actor = self._actor(caller)
        to = self._resolve(actor, arguments.to)
        if not isinstance(to, Seat):
            return await self._delegation.send_message(SendMessage(to.id, arguments.text), caller)

        await self._mailbox.send(actor, to, caller.key, arguments.text, arguments.wake)
        holds, id = self._services.holds, to.header.id
        if self._services.sessions.is_held(id) or holds.status(id) == "interrupted":
            return f"Stored for {to.name}, which was interrupted. Only the user can wake it."
        if arguments.wake and not holds.is_live(id):
            return f"Queued for {to.name}. It wakes when one of the active agents settles."
        return f"Sent to {to.name}."

    async def _interrupt(self, arguments: InterruptAgent, caller: Caller) -> str:
        actor = self._actor(caller)
        target = self._resolve(actor, arguments.id)
        if isinstance(target, Seat) and not actor.leads:
            raise Refusal(Code.UNAUTHORIZED, "Only the lead interrupts members. Ask it to.")
        return await self._delegation.interrupt_agent(InterruptAgent(_id(target)), caller)

    async def _list_agents(self, _: NoParams, caller: Caller) -> str:
        return self._states(self._actor(caller))

    async def _wait(self, arguments: Wait, caller: Caller) -> str:
        actor = self._actor(caller)
        ids = [_id(self._resolve(actor, id)) for id in arguments.ids]
        ending = await self._waits.wait(actor, ids, arguments.timeout)

        async with self._services.store.transaction():
            graph = self._table.graph(actor.team_id)
            changed = [with_warnings(graph.view(task)) for task in self._table.unseen(actor)]
            self._table.mark_seen(actor)
        lines = [HEADLINES[ending], *changed, self._to_claim(actor), self._states(actor)]
        return "\n".join(filter(None, lines))

    async def _create(self, arguments: NewTask, caller: Caller) -> str:
        return with_warnings(await self._tasks.create(self._actor(caller), arguments))

    async def _update(self, arguments: TaskChange, caller: Caller) -> str:
        actor = self._actor(caller)
        task = await self._tasks.update(actor, arguments)
        if arguments.action == "complete":
            return f"{summary(task)}\n{self._to_claim(actor)}".strip()
        return in_full(task) if arguments.action == "claim" else with_warnings(task)

    async def _list_tasks(self, _: NoParams, caller: Caller) -> str:
        actor = self._actor(caller)
        async with self._services.store.transaction():
            tasks = self._table.graph(actor.team_id).views.values()
            self._table.mark_seen(actor)
        lines = [summary(task) if task.status == "completed" else in_full(task) for task in tasks]
        return "\n".join(lines) or "There are no tasks."

    def _actor(self, caller: Caller) -> Actor:
        return self._roster.agent(caller.writer.session_id, caller.key)

    def _resolve(self, actor: Actor, name_or_id: str) -> Seat | Header:
        """A member, or else one of the actor's own agents."""
        wanted = LEAD if name_or_id == PARENT else name_or_id
        agent = self._services.sessions.find(wanted)
        if agent and agent.path.startswith(actor.header.path) and not agent.team:
            return agent
        return self._roster.seat(actor.team_id, wanted)

    def _to_claim(self, actor: Actor) -> str:
        tasks = self._table.graph(actor.team_id).views.values()
        ready = [
            f"{t.id} (revision {t.revision})" for t in tasks if t.ready and t.status == "pending"
        ]
        return f"Ready to claim: {name_some(ready, 8)}." if ready else ""

    def _states(self, actor: Actor) -> str:
        names = {seat.header.id: seat.name for seat in self._roster.seats(actor.team_id)}
        names[actor.header.id] += " (you)"
        for child in self._services.sessions.children(actor.header.id)[-MOST_LISTED:]:
            names.setdefault(child.id, f"{child.id} ({child.lifecycle}, {child.label})")
        return "\n".join(state(names[s.id], s) for s in self._views.sessions(list(names)))


def _both(tool: Tool[Any]) -> dict[bool, Tool[Any]]:
    """The tool by whether it is offered. A hidden one can still say why it refuses."""
    return {True: tool, False: replace(tool, offer="never")}


def _id(agent: Seat | Header) -> str:
    return agent.header.id if isinstance(agent, Seat) else agent.id
