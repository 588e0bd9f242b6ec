"""Turns the change feed into batches of what changed."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Struct

from cadre.agent.views import Session
from cadre.teams.graph import Task
from cadre.teams.teams import TaskRef
from cadre.tools.approvals import Approval
from cadre.workflows.protocol import Run

if TYPE_CHECKING:
    from cadre.runtime.runtime import Runtime


class DidChange(Struct, frozen=True):
    """Each thing comes whole, as it is now. Merge them by id."""

    sessions: tuple[Session, ...] = ()
    deleted_sessions: tuple[str, ...] = ()
    runs: tuple[Run, ...] = ()
    deleted_runs: tuple[str, ...] = ()
    tasks: tuple[Task, ...] = ()
    deleted_tasks: tuple[TaskRef, ...] = ()
    teams: Annotated[tuple[str, ...], "Teams whose roster or mail changed."] = ()
    changed_files: Annotated[tuple[str, ...], "Sessions whose `changes/list` is out of date."] = ()
    findings: Annotated[bool, "`finding/list` or `claim/list` may be out of date."] = False
    approvals: Annotated[tuple[Approval, ...] | None, "The whole queue, if it changed."] = None


class Updates:
    """One reader's place in the feed. It starts at the present."""

    def __init__(self, runtime: "Runtime") -> None:
        self._runtime = runtime
        self._position = runtime.store.position()
        self._approvals: tuple[Approval, ...] = ()
        self._troubles: dict[str, str] = {}

    def take(self) -> DidChange | None:
        runtime = self._runtime
        self._position, keys = runtime.store.changes(self._position)

        # Retries are not stored, so they are not on the feed.
        troubles = {id: d.trouble for id, d in runtime.services.drafts.open.items() if d.trouble}
        stirred = {id for id, _ in troubles.items() ^ self._troubles.items()}
        self._troubles = troubles

        ids = list(stirred.union(keys.get("session", ())))
        sessions = runtime.views.sessions(ids) if ids else []
        runs = runtime.workflows.runs(keys["run"]) if "run" in keys else []
        tasks, deleted_tasks = runtime.teams.tasks_changed(keys.get("task", []), sessions)
        approvals, earlier = runtime.approvals.pending(), self._approvals
        self._approvals = approvals

        change = DidChange(
            sessions=tuple(sessions),
            deleted_sessions=tuple(set(ids) - {session.id for session in sessions}),
            runs=tuple(runs),
            deleted_runs=tuple(set(keys.get("run", ())) - {run.id for run in runs}),
            tasks=tuple(tasks),
            deleted_tasks=tuple(deleted_tasks),
            teams=tuple(keys.get("team", ())),
            changed_files=tuple(keys.get("change", ())),
            findings="finding" in keys or "claim" in keys or any(s.write_scopes for s in sessions),
            approvals=approvals if approvals != earlier else None,
        )
        return change if change != DidChange() else None
