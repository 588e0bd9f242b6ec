"""Finds the session or the run that the start of an id names."""

from cadre.agent.header import Header
from cadre.agent.views import Session
from cadre.errors import Code, Refusal
from cadre.runtime.runtime import Runtime
from cadre.workflows.protocol import ListRuns, Run


def find(runtime: Runtime, prefix: str) -> Header | Run:
    sessions, workflows = runtime.services.sessions, runtime.workflows
    found: list[Header | Run] = [
        *map(sessions.header, sessions.starting_with(prefix)),
        *workflows.runs(workflows.starting_with(prefix)),
    ]
    if not found:
        message = f"No id in {runtime.access.root} starts with {prefix}. See `cadre list`."
        raise Refusal(Code.NOT_FOUND, message)
    if len(found) > 1:
        candidates = "".join(f"\n  {each.id}  {title(each)}" for each in found)
        message = f"Several ids start with {prefix}. Give more of one, such as:{candidates}"
        raise Refusal(Code.INVALID_PARAMS, message)
    return found[0]


def title(work: Header | Session | Run) -> str:
    return f"{work.kind}: {work.name}" if isinstance(work, Run) else work.label


async def find_session(runtime: Runtime, prefix: str) -> Header:
    """A run will do, if it has a root to itself."""
    work = find(runtime, prefix)
    if isinstance(work, Header):
        return work
    if await own_run(runtime, work.parent_id):
        return runtime.services.sessions.header(work.parent_id)
    raise Refusal(
        Code.INVALID_PARAMS,
        f"{work.id} is a run, and this takes a session. Give its parent, {work.parent_id}, or one "
        f"of the agents in `cadre list {work.id}`.",
    )


async def runs_of(runtime: Runtime, session_id: str) -> tuple[Run, ...]:
    return (await runtime.workflows.list_runs(ListRuns(session_id))).runs


async def own_run(runtime: Runtime, session_id: str) -> Run | None:
    """The run that this root was made for, if nothing else has happened in it.

    `cadre workflow` and `cadre ralph` make such roots. To the user, the two are one thing.
    """
    session = runtime.views.session(session_id)
    if session.woken_at or session.pending or len(runs := await runs_of(runtime, session_id)) != 1:
        return None
    children = runtime.services.sessions.children(session_id)
    return runs[0] if all(child.runs for child in children) else None
