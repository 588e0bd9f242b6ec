"""What the user can do with a team, and what the runtime needs of teams."""

from collections.abc import Awaitable, Callable
from functools import cache
from itertools import islice
from typing import Annotated, Any

from msgspec import Struct

from cadre.agent.events import StopReason
from cadre.agent.header import Header
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.agent.views import Session, Views
from cadre.checkout.checkout import Checkout
from cadre.delegation.activations import Activations
from cadre.delegation.control import Control
from cadre.delegation.gate import Gate
from cadre.delegation.tools import DelegationTools
from cadre.store.holds import Status, lineage
from cadre.teams.actions import NewTask, TaskChange
from cadre.teams.graph import Task
from cadre.teams.mail import Mail, Mailbox, MailStatus
from cadre.teams.roster import NewTeammate, Roster
from cadre.teams.task_table import TaskTable
from cadre.teams.tasks import Tasks
from cadre.teams.tools import TeamTools
from cadre.tools.shell import Shell
from cadre.tools.tool import Tool
from cadre.wire.fields import Name, Text

MOST_OPEN_TASKS = 256


class TeamRef(Struct, frozen=True):
    team_id: Annotated[str, "The id of the root that leads it."]


class Member(Struct, frozen=True):
    name: str
    session_id: str
    status: Status
    stop_reason: StopReason | None


class Team(Struct, frozen=True):
    members: Annotated[tuple[Member, ...], "The lead first."]
    tasks: tuple[Task, ...]
    mail: Annotated[tuple[Mail, ...], "The latest 200, oldest first."]


class SpawnTeammate(NewTeammate, frozen=True, kw_only=True):
    team_id: str


class Spawned(Struct, frozen=True):
    session_id: str


class SendMail(Struct, frozen=True):
    team_id: str
    to: Annotated[str, "A teammate's name, or `lead`."]
    text: Text
    wake: Annotated[bool, "Quiet mail leaves a settled member settled."] = True
    message_id: Annotated[Name | None, "Sending a member the same id again changes nothing."] = None


class MailReceipt(Struct, frozen=True):
    message_id: str
    status: MailStatus


class CreateTask(NewTask, frozen=True, kw_only=True):
    team_id: str


class UpdateTask(TaskChange, frozen=True, kw_only=True):
    team_id: str


class TaskRef(Struct, frozen=True):
    team_id: str
    id: str


class Teams:
    def __init__(
        self,
        services: Services,
        activations: Activations,
        gate: Gate,
        control: Control,
        views: Views,
        checkout: Checkout,
        shell: Shell,
        delegation_tools: DelegationTools,
    ) -> None:
        self._store, self._views, self._checkout = services.store, views, checkout
        self._roster = roster = Roster(services, gate)
        self._mailbox = mailbox = Mailbox(services, activations, control)
        self._table = table = TaskTable(services, roster, checkout.claims)
        self._tasks = tasks = Tasks(services, table, roster, mailbox, checkout.claims, shell)
        self._tools = TeamTools(
            services, gate, views, delegation_tools, roster, mailbox, table, tasks
        )
        activations.on_settled.append(tasks.flag_abandoned)

    def operations(self) -> dict[str, Callable[[Any], Awaitable[Any]]]:
        return {
            "team/get": self.get,
            "team/spawn": self.spawn,
            "team/send": self.send,
            "task/create": self.create_task,
            "task/update": self.update_task,
        }

    def tools_for(self, header: Header) -> list[Tool[Any]]:
        """Each replaces the delegation tool of the same name."""
        return self._tools.for_member(header) if header.team else []

    def tasks_changed(
        self, keys: list[str], sessions: list[Session]
    ) -> tuple[list[Task], list[TaskRef]]:
        """The tasks that have changed, given the feed's keys and sessions, and those that are gone.

        An interrupted owner leaves no word of its tasks on the feed: its server may have died.
        """
        interrupted = [s.id for s in sessions if s.team and s.status == "interrupted"]
        refs = [*(key.split("/") for key in keys), *self._table.in_progress_with(interrupted)]
        graph, tasks, deleted = cache(self._table.graph), [], []
        for ref in dict.fromkeys(TaskRef(*ref) for ref in refs):
            if task := graph(ref.team_id).views.get(ref.id):
                tasks.append(task)
            else:
                deleted.append(ref)
        return tasks, deleted

    def open_tasks(self) -> list[Task]:
        """The workspace's unfinished tasks, team by team, newest team first."""
        graphs = map(self._table.graph, self._table.teams_with_open_tasks(MOST_OPEN_TASKS))
        tasks = (t for graph in graphs for t in graph.views.values() if t.status != "completed")
        return list(islice(tasks, MOST_OPEN_TASKS))

    def unfinished_within(self, path: str) -> bool:
        """Whether the team that this session leads, or is below, has tasks left to do."""
        return self._table.has_open_tasks(lineage(path)[0])

    async def get(self, params: TeamRef) -> Team:
        """Reads a team's members, tasks and latest mail."""
        team_id = self._roster.user(params.team_id).team_id
        names = {seat.header.id: seat.name for seat in self._roster.seats(team_id)}
        members = tuple(
            Member(names[session.id], session.id, session.status, session.stop_reason)
            for session in self._views.sessions(list(names))
        )
        tasks = tuple(self._table.graph(team_id).views.values())
        return Team(members, tasks, self._mailbox.latest(team_id))

    async def spawn(self, params: SpawnTeammate) -> Spawned:
        """Adds a teammate, which starts at once, and gives the lead the team tools."""
        user = self._roster.user(params.team_id)
        await self._checkout.adopt_branch(user.team_id)
        teammate = await self._roster.add(user, params)
        await self._store.flush()
        return Spawned(teammate.id)

    async def send(self, params: SendMail) -> MailReceipt:
        """Mails a member. The receipt means that it is on disk, and will be seen once."""
        user, id = self._roster.user(params.team_id), params.message_id or new_id()
        to = self._roster.seat(user.team_id, params.to)
        status = await self._mailbox.send(user, to, id, params.text, params.wake)
        await self._store.flush()
        return MailReceipt(id, status)

    async def create_task(self, params: CreateTask) -> Task:
        """Adds a pending task."""
        task = await self._tasks.create(self._roster.user(params.team_id), params)
        await self._store.flush()
        return task

    async def update_task(self, params: UpdateTask) -> Task:
        """Changes a task with the lead's authority. Completing it runs its `verify` first."""
        user = self._roster.user(params.team_id)
        await self._checkout.adopt_branch(user.team_id)
        task = await self._tasks.update(user, params)
        await self._store.flush()
        return task
