"""Changes tasks, and carries out what follows: checks, claims, and word to those concerned."""

from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.header import Header
from cadre.agent.overflow import shorten
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.checkout.claims import Claims
from cadre.errors import Code, Refusal
from cadre.teams.actions import Actions, NewTask, TaskChange
from cadre.teams.graph import Graph, Snapshot, Task
from cadre.teams.mail import Mailbox
from cadre.teams.roster import LEAD, USER, Actor, Roster, Seat
from cadre.teams.task_table import TaskTable
from cadre.teams.wording import for_owner, summary
from cadre.tools.shell import Shell
from cadre.tools.tool import Caller

MOST_OUTPUT = 8000
GO_AHEAD = "Do it, then complete it with task_update."


def task_key(task: Task) -> str:
    """Names a task on the feed and among the claims."""
    return f"{task.team_id}/{task.id}"


class Tasks(Struct, frozen=True):
    _services: Services
    _table: TaskTable
    _roster: Roster
    _mailbox: Mailbox
    _claims: Claims
    _shell: Shell

    async def create(self, actor: Actor, new: NewTask) -> Task:
        if repeated := self._repeated(actor):
            return repeated
        most = self._services.settings.current().limits.max_tasks
        async with self._services.store.transaction():
            graph = self._table.graph(actor.team_id)
            if len(graph.tasks) >= most:
                raise Refusal(
                    Code.LIMIT_EXCEEDED,
                    f"This team has {most:,} tasks, which is the limit (`limits.max_tasks`). "
                    "Delete some that are completed.",
                )
            task = self._actions(graph, actor).create(self._table.next_id(actor.team_id), new)
            return self._commit(actor, graph, task)

    async def update(self, actor: Actor, change: TaskChange) -> Task:
        if repeated := self._repeated(actor):
            return repeated
        owner = self._roster.seat(actor.team_id, change.owner) if change.owner else None
        change = replace(change, owner=owner.name if owner else None)
        if change.action == "complete":
            # The rules are applied again below, since anything may change while the check runs.
            graph = self._table.graph(actor.team_id)
            await self._verify(actor, self._actions(graph, actor).update(change))

        assignee = (
            owner
            if change.action in ("assign", "claim") and owner and _hears(owner, actor)
            else None
        )
        async with self._mailbox.transaction(actor, assignee):
            graph = self._table.graph(actor.team_id)
            task = self._commit(actor, graph, self._actions(graph, actor).update(change))
            if not assignee:
                return task
            next_step = GO_AHEAD if task.ready else "Do not start until it is ready."
            text = f"This task is now yours. {next_step}\n{for_owner(task)}"
            self._mailbox.post(actor, assignee, new_id(), text, wake=task.ready)
            return self._table.graph(actor.team_id).views[task.id]

    def flag_abandoned(self, header: Header) -> None:
        """Called in the transaction in which a session settles."""
        if not (header.team and header.parent_id):
            return
        lead = self._roster.seat(header.root_id, LEAD)
        name = self._roster.seat(header.root_id, header.id).name
        for task in self._table.graph(header.root_id).views.values():
            if task.owner == name and task.owner_stopped:
                text = (
                    f"{name} has stopped without completing {summary(task)}\n"
                    "Message it, or assign or release the task."
                )
                # Whether the lead wakes is up to the notice of the settlement itself.
                self._mailbox.notify(lead, text, False, f"{task_key(task)}@{task.revision}")
                self._services.store.touch("task", task_key(task))

    def _actions(self, graph: Graph, actor: Actor) -> Actions:
        return Actions(graph, actor, self._claims.parse)

    def _repeated(self, actor: Actor) -> Task | None:
        task = self._table.changed_in_call(actor)
        return self._table.graph(actor.team_id).view(task) if task else None

    async def _verify(self, actor: Actor, task: Snapshot) -> None:
        if not (check := task.terms.check):
            return
        name = LEAD if check.set_by == USER else check.set_by
        if not (setter := self._roster.find(actor.team_id, name)):
            raise Refusal(
                Code.VERIFICATION_FAILED,
                f"The `verify` command of {task.id} cannot run, because {check.set_by}, who set "
                "it, was deleted. The lead can set it again with `edit`.",
            )

        sandbox = self._services.permissions.sandbox(setter.header)
        caller = Caller(actor.header.writer, sandbox, may_ask=actor.leads and setter.name == LEAD)
        finished = await self._shell.run(check.command, caller)
        if finished.exit_code != 0:
            raise Refusal(
                Code.VERIFICATION_FAILED,
                f"{task.id} is not completed, because `{check.command}` {finished.ending}. "
                "Mend the cause, then complete it again.\n"
                f"{shorten(finished.output, MOST_OUTPUT)}".rstrip(),
            )

    def _commit(self, actor: Actor, before: Graph, task: Snapshot) -> Task:
        """One change can alter the readiness and the warnings of any other task."""
        self._table.put(actor, task)
        after = self._table.graph(actor.team_id)
        changed = after.view(task)

        for new in (after.views | {task.id: changed}).values():
            if (old := before.views.get(new.id)) != new:
                self._services.store.touch("task", task_key(new))
                if old and (old.revision, old.ready) != (new.revision, new.ready):
                    self._keep_claim(new)
                    self._tell_owner(actor, old, new)
                    if before.get(new.id).terms.created_by == LEAD:
                        self._await_report(actor, new)
        return changed

    def _keep_claim(self, task: Task) -> None:
        if task.underway and task.owner:
            owner = self._roster.seat(task.team_id, task.owner)
            writer = replace(owner.header.writer, label=owner.name)
            self._claims.put(task_key(task), writer, task.write_scopes, task.title)
        else:
            self._claims.drop(task_key(task))

    def _tell_owner(self, actor: Actor, old: Task, new: Task) -> None:
        if old.status != "in_progress" or not old.owner:
            return
        owner = self._roster.seat(old.team_id, old.owner)
        if new.owner == old.owner and new.underway and not old.underway and owner.header.team:
            text = f"Your task is ready. {GO_AHEAD}\n{for_owner(new)}"
            self._mailbox.notify(owner, text, wake=True)
        elif _hears(owner, actor):
            text = f"A change by {actor.signature} has affected your task. It is now:"
            self._mailbox.notify(owner, f"{text}\n{for_owner(new)}", wake=False)

    def _await_report(self, actor: Actor, task: Task) -> None:
        """A report on a task that the lead made wakes it, even if the user added the owner."""
        if task.owner and task.owner != LEAD and (task.underway or task.owner == actor.name):
            owner = self._roster.seat(task.team_id, task.owner)
            self._services.sessions.set_asked(owner.header.id, True)


def _hears(member: Seat, actor: Actor) -> bool:
    """Nobody is told of their own doing, nor is a lead that has no team tools to act with."""
    return member.header.team and member.name != actor.signature
