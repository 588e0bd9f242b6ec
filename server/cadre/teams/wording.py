"""Tasks and members as models read them."""

from cadre.agent.views import Session
from cadre.teams.graph import Task
from cadre.wire.text import one_line


def summary(task: Task) -> str:
    """Such as `task-2 (revision 3, in_progress, owner api): Add paging`."""
    facts = [f"revision {task.revision}", task.status]
    if task.owner:
        facts.append(f"owner {task.owner}")
    if task.status in ("pending", "in_progress"):
        facts.append("ready" if task.ready else f"blocked by {' '.join(task.blocked_by)}")
    return f"{task.id} ({', '.join(facts)}): {one_line(task.subject, 200)}"


def with_warnings(task: Task) -> str:
    return "\n  Warning: ".join([summary(task), *task.warnings])


def for_owner(task: Task) -> str:
    """It leaves the warnings out: they may be stale by the time that mail is read."""
    return summary(task) + _terms(task)


def in_full(task: Task) -> str:
    return with_warnings(task) + _terms(task)


def state(name: str, session: Session) -> str:
    reason = f" ({session.stop_reason})" if session.stop_reason else ""
    return f"{name}: {session.status}{reason}"


def _terms(task: Task) -> str:
    lines = task.description.splitlines()
    if task.write_scopes:
        lines.append(f"Write scopes: {', '.join(task.write_scopes)}")
    if task.verify:
        lines.append(f"Completing it runs: {task.verify}")
    return "".join(f"\n  {line}" for line in lines)
