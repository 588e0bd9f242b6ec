"""A team's tasks at one moment, and what follows from them. Pure."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, TypeAlias

from msgspec import Struct

from cadre.checkout.scopes import overlapping
from cadre.checkout.wording import name_some
from cadre.errors import Code, Refusal
from cadre.wire.text import one_line

TaskStatus: TypeAlias = Literal["pending", "in_progress", "completed", "deleted"]


class Check(Struct, frozen=True):
    command: str
    set_by: str
    """The member under whose permissions it runs, or the user, who has the lead's."""


class Terms(Struct, frozen=True):
    """What a task asks for."""

    subject: str
    description: str = ""
    blocked_by: tuple[str, ...] = ()
    write_scopes: tuple[str, ...] = ()
    check: Check | None = None
    created_by: str = ""


class Snapshot(Struct, frozen=True):
    id: str
    terms: Terms
    revision: int = 1
    status: TaskStatus = "pending"
    owner: str | None = None


class Task(Struct, frozen=True):
    team_id: str
    id: Annotated[str, "Unique within its team."]
    revision: int
    subject: str
    description: str
    status: Annotated[TaskStatus, "`deleted` only in the answer to `delete`."]
    owner: str | None
    blocked_by: tuple[str, ...]
    write_scopes: tuple[str, ...]
    verify: str | None
    ready: Annotated[bool, "Its blockers are completed."]
    owner_stopped: Annotated[bool, "It could be worked on, but its owner is not working."]
    warnings: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.id}: {one_line(self.subject)}"

    @property
    def underway(self) -> bool:
        """A task that was assigned ahead of its blockers claims no files until they are done."""
        return self.status == "in_progress" and self.ready


class Graph(Struct, frozen=True, dict=True):
    team_id: str
    tasks: Mapping[str, Snapshot]
    """Without the deleted ones."""
    stopped: Mapping[str, str]
    """The teammates that are not working, each with the reason."""
    ignore_case: bool = False

    def get(self, id: str) -> Snapshot:
        if id not in self.tasks:
            known = name_some(list(self.tasks), 10) or "none yet"
            raise Refusal(Code.NOT_FOUND, f"There is no task `{one_line(id)}`. Tasks: {known}.")
        return self.tasks[id]

    def open_blockers(self, task: Snapshot) -> list[str]:
        return [id for id in task.terms.blocked_by if self.tasks[id].status != "completed"]

    def dependants(self, id: str) -> list[str]:
        return [task.id for task in self.tasks.values() if id in task.terms.blocked_by]

    def checked_blockers(self, id: str, given: Iterable[str]) -> tuple[str, ...]:
        """Refuses blockers that do not exist, or that would make a task wait for itself."""
        blockers = tuple(self.get(blocker).id for blocker in dict.fromkeys(given))
        edges = {task.id: task.terms.blocked_by for task in self.tasks.values()} | {id: blockers}
        try:
            TopologicalSorter(edges).prepare()
        except CycleError as error:
            ring = error.args[1][:0:-1]
            start = ring.index(id)
            cycle = " -> ".join([*ring[start:], *ring[:start], id])
            message = f"These tasks would each wait for the next: {cycle}. Drop one of the links."
            raise Refusal(Code.DEPENDENCY_CYCLE, message) from None
        return blockers

    @cached_property
    def views(self) -> dict[str, Task]:
        return {id: self.view(task) for id, task in self.tasks.items()}

    def view(self, task: Snapshot) -> Task:
        terms, warnings = task.terms, []
        if rivals := self._rivals.get(task.id):
            warnings.append(f"Its write scopes overlap those of {name_some(rivals)}.")
        if stopped := self._is_underway(task) and self.stopped.get(task.owner or ""):
            warnings.append(f"Its owner {task.owner} has stopped ({stopped}) without finishing.")
        return Task(
            team_id=self.team_id,
            id=task.id,
            revision=task.revision,
            subject=terms.subject,
            description=terms.description,
            status=task.status,
            owner=task.owner,
            blocked_by=terms.blocked_by,
            write_scopes=terms.write_scopes,
            verify=terms.check.command if terms.check else None,
            ready=not self.open_blockers(task),
            owner_stopped=bool(stopped),
            warnings=tuple(warnings),
        )

    def _is_underway(self, task: Snapshot) -> bool:
        return task.status == "in_progress" and not self.open_blockers(task)

    @cached_property
    def _rivals(self) -> dict[str, list[str]]:
        """For each unfinished task, those underway whose write scopes overlap its own."""
        tasks = [task for task in self.tasks.values() if task.status != "completed"]
        underway = {
            index: f"{task.id} ({task.owner})"
            for index, task in enumerate(tasks)
            if task.terms.write_scopes and self._is_underway(task)
        }
        if not underway:
            return {}
        overlaps = overlapping([task.terms.write_scopes for task in tasks], self.ignore_case)
        return {
            task.id: [name for index, name in underway.items() if index in others]
            for task, others in zip(tasks, overlaps, strict=True)
            if others
        }
