"""The commands that read, stop and remove stored work."""

import time
from collections.abc import Iterator

from cadre.agent.log import Entry
from cadre.agent.views import MOST_IN_A_PAGE, ListSessions, Session, SessionRef
from cadre.cli.terminal import note, show, show_json
from cadre.cli.wording import count, spending, state
from cadre.cli.workspace import command, find_session, running
from cadre.runtime.runtime import Runtime
from cadre.runtime.transcript import render
from cadre.wire.codec import camel

FEW_CHILDREN = 8


@command
async def list_work(runtime: Runtime, id: str | None, as_json: bool) -> bool:
    parent_id = None if id is None else find_session(runtime, id).id
    sessions = await _children(runtime, parent_id)
    if as_json:
        show_json({"sessions": camel.dump(sessions)})
    elif parent_id:
        await _show_tree(runtime, runtime.views.session(parent_id), most=None)
    elif not sessions:
        note(f'There is no work in {runtime.access.root} yet. Start some: cadre run "PROMPT"')
    else:
        for root in sessions:
            await _show_tree(runtime, root, FEW_CHILDREN)
    return True


@command
async def log(runtime: Runtime, id: str, follow: bool, as_json: bool) -> bool:
    id, seq = find_session(runtime, id).id, 0

    def unread() -> Iterator[Entry]:
        nonlocal seq
        while page := runtime.views.entries(id, seq, MOST_IN_A_PAGE):
            seq = page[-1].seq
            yield from page

    def show_unread() -> None:
        for entry in unread():
            if as_json:
                show_json(camel.dump(entry))
            elif text := render(entry):
                show(text.removesuffix("\n"))

    if as_json and not follow:
        show_json({"events": camel.dump(list(unread()))})
        return True

    if follow:
        async with running(runtime):
            while runtime.views.session(id).status in ("running", "waiting"):
                show_unread()
                await runtime.store.changed()
    show_unread()
    for waiting in (await runtime.views.pending(SessionRef(id))).input:
        note(f"In its inbox, not yet seen: {waiting.text}")
    return True


@command
async def stop(runtime: Runtime, id: str, as_json: bool) -> bool:
    id = find_session(runtime, id).id
    async with running(runtime):
        await runtime.control.stop(SessionRef(id))

    session = runtime.views.session(id)
    show_json(camel.dump(session)) if as_json else show(_row(session))
    return session.status == "settled"


@command
async def delete(runtime: Runtime, id: str, as_json: bool) -> bool:
    header = find_session(runtime, id)
    async with running(runtime):
        await runtime.control.delete(SessionRef(header.id))
        show_json({}) if as_json else show(f"Deleted {header.id}: {header.label}")
        return True
    return False


async def _children(runtime: Runtime, parent_id: str | None) -> list[Session]:
    sessions: list[Session] = []
    cursor = None
    while True:
        params = ListSessions(parent_id, cursor=cursor, limit=MOST_IN_A_PAGE)
        page = await runtime.views.list_sessions(params)
        sessions += page.sessions
        if not (cursor := page.next_cursor):
            return sessions


async def _show_tree(runtime: Runtime, session: Session, most: int | None) -> None:
    show(_row(session), bold=session.parent_id is None)
    if not session.children:
        return
    if most is None:
        children = await _children(runtime, session.id)
    else:
        page = await runtime.views.list_sessions(ListSessions(session.id, limit=most))
        children = list(page.sessions)

    for child in children:
        await _show_tree(runtime, child, most)
    if rest := session.children - len(children):
        show(f"{'':12}  and {count(rest, 'more agent')}: cadre list {session.id}")


def _row(session: Session) -> str:
    when = time.strftime("%b %d %H:%M", time.localtime(session.updated_at))
    label = "  " * session.depth + session.label
    return f"{session.id}  {state(session):11}  {when}  {spending(session.usage):>13}  {label}"
