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
    """A run that has a root to itself stands for that root, and a job's own root for the job."""
    work = find(runtime, prefix)
    if isinstance(work, Header):
        sole = await sole_work(runtime, work.id)
        return sole if isinstance(sole, Header) else work
    if await has_own_root(runtime, work):
        return runtime.services.sessions.header(work.parent_id)
    raise Refusal(
        Code.INVALID_PARAMS,
        f"{work.id} is a run, and this takes a session. Give its parent, {work.parent_id}, or one "
        f"of the agents in `cadre list {work.id}`.",
    )


async def runs_of(runtime: Runtime, session_id: str) -> tuple[Run, ...]:
    return (await runtime.workflows.list_runs(ListRuns(session_id))).runs


async def sole_work(runtime: Runtime, root_id: str) -> Header | Run | None:
    """The run or the job that this root was made for, if nothing else has happened in it.

    `cadre workflow`, `ralph` and `run --worktree` make such roots. To the user, the two are one.
    """
    services, root = runtime.services, runtime.views.session(root_id)
    if root.parent_id or root.team or root.woken_at or services.inbox.has_waking(root_id):
        return None
    children = [child for child in services.sessions.children(root_id) if not child.runs]
    match await runs_of(runtime, root_id), children:
        case [run], []:
            return run
        case [], [job] if job.label == root.label:
            return job
    return None


async def has_own_root(runtime: Runtime, work: Header | Run) -> bool:
    sole = await sole_work(runtime, work.parent_id) if work.parent_id else None
    return sole is not None and sole.id == work.id


async def as_listed(runtime: Runtime, session: Session) -> Session | Run:
    work = await sole_work(runtime, session.id)
    return runtime.views.session(work.id) if isinstance(work, Header) else work or session
