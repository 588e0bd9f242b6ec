"""`cadre list`: the work of a workspace as a tree, newest first."""

import time

from cadre.agent.views import MOST_IN_A_PAGE, ListSessions, Session
from cadre.cli.lookup import as_listed, find, runs_of, title
from cadre.cli.terminal import note, show, show_json
from cadre.cli.wording import count, spending, state
from cadre.cli.workspace import command
from cadre.runtime.runtime import Runtime
from cadre.wire.codec import camel
from cadre.wire.text import one_line
from cadre.workflows.protocol import Run

FEW_ROOTS = 20
FEW_CHILDREN = 8


@command
async def list_work(runtime: Runtime, id: str | None, everything: bool, as_json: bool) -> bool:
    work = None if id is None else find(runtime, id)
    if isinstance(work, Run):
        agents = [s for s in await _below(runtime, work.parent_id) if s.run_id == work.id]
        if as_json:
            show_json({"sessions": camel.dump(agents), "runs": [camel.dump(work)]})
        else:
            show(row(work), bold=True)
            await _show_trees(runtime, agents, whole=True, depth=1)
    elif as_json:
        parent_id = work.id if work else None
        sessions = camel.dump(await _below(runtime, parent_id))
        runs = await runtime.call("workflow/list", {"parentId": parent_id})
        show_json({"sessions": sessions, **runs})
    elif work:
        await _show_trees(runtime, [runtime.views.session(work.id)], whole=True)
    elif (newest := await runtime.views.list_sessions(ListSessions(limit=FEW_ROOTS))).sessions:
        roots = await _below(runtime, None) if everything else list(newest.sessions)
        await _show_trees(runtime, roots, whole=False)
        if newest.next_cursor and not everything:
            note("There is older work too: cadre list --all")
    else:
        note(f'There is no work in {runtime.access.root} yet. Start some: cadre run "PROMPT"')
    return True


def row(work: Session | Run, depth: int = 0) -> str:
    when = time.strftime("%b %d %H:%M", time.localtime(work.updated_at))
    label = "  " * depth + one_line(title(work))
    return f"{work.id}  {state(work):11}  {when}  {spending(work.usage):>22}  {label}"


async def _below(runtime: Runtime, parent_id: str | None) -> list[Session]:
    sessions: list[Session] = []
    cursor = None
    while True:
        params = ListSessions(parent_id, cursor=cursor, limit=MOST_IN_A_PAGE)
        page = await runtime.views.list_sessions(params)
        sessions += page.sessions
        if not (cursor := page.next_cursor):
            return sessions


async def _show_trees(
    runtime: Runtime, sessions: list[Session], whole: bool, depth: int = 0
) -> None:
    for session in sessions:
        work = session if session.parent_id else await as_listed(runtime, session)
        show(row(work, depth), bold=depth == 0)
        parent = session if isinstance(work, Run) else work
        for run in () if isinstance(work, Run) else await runs_of(runtime, parent.id):
            show(row(run, depth + 1))
        if not parent.children:
            continue

        if whole:
            children = await _below(runtime, parent.id)
        else:
            page = await runtime.views.list_sessions(ListSessions(parent.id, limit=FEW_CHILDREN))
            children = list(page.sessions)
        await _show_trees(runtime, children, whole, depth + 1)
        if (rest := parent.children - len(children)) > 0:
            show(f"{'':14}and {count(rest, 'more agent')}: cadre list {work.id}")
