"""Who may do what to a task, and what the task is afterwards. Pure."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal, TypeAlias, assert_never

from msgspec import Struct
from msgspec.structs import replace

from cadre.checkout.wording import name_some
from cadre.errors import Code, Refusal
from cadre.teams.graph import Check, Graph, Snapshot, Terms
from cadre.teams.roster import LEAD, USER, Actor
from cadre.teams.wording import summary
from cadre.wire.fields import Name, Within

Action: TypeAlias = Literal["claim", "assign", "edit", "release", "complete", "reopen", "delete"]

LONGEST_TEXT = 16_384


class NewTask(Struct, frozen=True):
    subject: Name
    description: Annotated[str, Within(0, LONGEST_TEXT), "All that its owner needs to know."] = ""
    blocked_by: Annotated[tuple[str, ...], "Ids of tasks that must be completed first."] = ()
    write_scopes: Annotated[tuple[str, ...], "Paths or globs that it will change."] = ()
    verify: Annotated[
        str, Within(0, LONGEST_TEXT), "A command that must exit 0 to complete it."
    ] = ""


class TaskChange(Struct, frozen=True):
    task_id: str
    expected_revision: Annotated[int, "The revision that you last saw."]
    action: Action
    owner: Annotated[str | None, "For `assign`: a member's name."] = None
    subject: Annotated[Name | None, "For `edit`, like the fields after it."] = None
    description: Annotated[str | None, Within(0, LONGEST_TEXT)] = None
    blocked_by: tuple[str, ...] | None = None
    write_scopes: tuple[str, ...] | None = None
    verify: Annotated[str | None, Within(0, LONGEST_TEXT)] = None

    @property
    def edits(self) -> tuple[object, ...]:
        return self.subject, self.description, self.blocked_by, self.write_scopes, self.verify


class Actions(Struct, frozen=True):
    """What one actor can do to one state of the graph."""

    _graph: Graph
    _actor: Actor
    _parse_scopes: Callable[[Sequence[str]], tuple[str, ...]]

    def create(self, id: str, new: NewTask) -> Snapshot:
        terms = Terms(
            new.subject,
            new.description,
            self._graph.checked_blockers(id, new.blocked_by),
            self._parse_scopes(new.write_scopes),
            self._check(None, new.verify),
            self._actor.signature,
        )
        return Snapshot(id, terms)

    def update(self, change: TaskChange) -> Snapshot:
        task = self._graph.get(change.task_id)
        if change.expected_revision != task.revision:
            raise Refusal(
                Code.STALE_REVISION,
                f"{task.id} is not at revision {change.expected_revision}, so nothing was changed. "
                f"Decide again from how it is now: {summary(self._graph.view(task))}",
            )
        if change.action != "edit" and any(change.edits):
            message = f"`{change.action}` changes no fields. Leave them out, or `edit` first."
            raise Refusal(Code.INVALID_PARAMS, message)
        self._authorise(task, change)
        return replace(self._act(task, change), revision=task.revision + 1)

    def _authorise(self, task: Snapshot, change: TaskChange) -> None:
        name = self._actor.name
        if self._actor.leads:
            return
        if change.action == "assign" or (
            change.action == "claim" and (change.owner or name) != name
        ):
            message = "Only the lead assigns tasks. Claim it yourself, or ask the lead."
            raise Refusal(Code.UNAUTHORIZED, message)
        if change.action != "claim" and task.owner != name:
            way_out = f"It is {task.owner}'s." if task.owner else "Claim it first."
            message = f"Only the owner of {task.id} or the lead may {change.action} it. {way_out}"
            raise Refusal(Code.UNAUTHORIZED, message)

    def _act(self, task: Snapshot, change: TaskChange) -> Snapshot:
        match change.action:
            case "claim":
                owner = change.owner or self._actor.name
                _require(task, change, task.status == "pending" or task.owner == owner)
                _require(task, change, task.status != "completed")
                self._require_ready(task)
                return replace(task, status="in_progress", owner=owner)
            case "assign":
                if not change.owner:
                    raise Refusal(Code.INVALID_PARAMS, "`assign` needs `owner`, a member's name.")
                _require(task, change, task.status != "completed")
                return replace(task, status="in_progress", owner=change.owner)
            case "edit":
                return replace(task, terms=self._edited(task, change))
            case "release":
                _require(task, change, task.status == "in_progress")
                return replace(task, status="pending", owner=None)
            case "complete":
                _require(task, change, task.status != "completed")
                self._require_ready(task)
                return replace(task, status="completed")
            case "reopen":
                _require(task, change, task.status == "completed")
                return replace(task, status="pending", owner=None)
            case "delete":
                if dependants := self._graph.dependants(task.id):
                    raise Refusal(
                        Code.INVALID_STATE,
                        f"{task.id} cannot be deleted, because it blocks {name_some(dependants)}. "
                        "Edit or delete those first.",
                    )
                return replace(task, status="deleted", owner=None, terms=Terms(task.terms.subject))
            case _:
                assert_never(change.action)

    def _edited(self, task: Snapshot, change: TaskChange) -> Terms:
        if change.owner and change.owner != task.owner:
            raise Refusal(Code.INVALID_PARAMS, "`edit` does not change the `owner`. Use `assign`.")
        if all(edit is None for edit in change.edits):
            raise Refusal(Code.INVALID_PARAMS, "`edit` needs a field to change, such as `subject`.")

        terms = replace(task.terms, subject=change.subject or task.terms.subject)
        if change.description is not None:
            terms = replace(terms, description=change.description)
        if change.blocked_by is not None:
            blockers = self._graph.checked_blockers(task.id, change.blocked_by)
            terms = replace(terms, blocked_by=blockers)
        if change.write_scopes is not None:
            terms = replace(terms, write_scopes=self._parse_scopes(change.write_scopes))
        if change.verify is not None:
            terms = replace(terms, check=self._check(terms.check, change.verify))
        return terms

    def _check(self, current: Check | None, command: str) -> Check | None:
        actor = self._actor
        if current and not actor.is_user and current.set_by != actor.name:
            if command == current.command:
                return current
            # Otherwise a model could complete any task by dropping its check.
            if current.set_by == USER:
                message = "The user set `verify`, and only they may change it. Ask them to."
                raise Refusal(Code.UNAUTHORIZED, message)
            if not actor.leads:
                message = f"Only the {LEAD}, or whoever set `verify`, may change it. Ask them to."
                raise Refusal(Code.UNAUTHORIZED, message)

        if not command.strip():
            return None
        if not (actor.is_user or actor.header.tool_filter.passes("bash")):
            message = "You have no bash tool, so you cannot set `verify`. Leave it out."
            raise Refusal(Code.UNAUTHORIZED, message)
        return Check(command, actor.signature)

    def _require_ready(self, task: Snapshot) -> None:
        if blockers := self._graph.open_blockers(task):
            message = f"{task.id} is not ready: {name_some(blockers)} must be completed first."
            raise Refusal(Code.TASK_NOT_READY, message)


def _require(task: Snapshot, change: TaskChange, allowed: bool) -> None:
    if not allowed:
        state = f"in progress with {task.owner}" if task.status == "in_progress" else task.status
        raise Refusal(Code.INVALID_STATE, f"You cannot {change.action} {task.id}: it is {state}.")
