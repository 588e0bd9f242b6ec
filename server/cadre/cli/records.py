"""The commands that read, stop and remove stored work."""

from collections.abc import Iterator

from cadre.agent.log import Entry
from cadre.agent.views import MOST_IN_A_PAGE, SessionRef
from cadre.cli.listing import row
from cadre.cli.lookup import as_listed, find, has_own_root, title
from cadre.cli.terminal import note, show, show_json
from cadre.cli.wording import count, unseen_log
from cadre.cli.workspace import command, running
from cadre.delegation.control import DeleteSession
from cadre.runtime.runtime import Runtime
from cadre.runtime.transcript import render
from cadre.wire.codec import camel
from cadre.wire.text import one_line
from cadre.workflows.protocol import DeleteRun, Run, RunRef


@command
async def log(runtime: Runtime, id: str, follow: bool, as_json: bool) -> bool:
    work = find(runtime, id)
    if isinstance(work, Run):
        await _log_run(runtime, work.id, follow, as_json)
    else:
        await _log_session(runtime, work.id, follow, as_json)
    return True


@command
async def stop(runtime: Runtime, id: str, as_json: bool) -> bool:
    work = find(runtime, id)
    if runtime.services.holds.is_live(work.id):
        note("Waiting for the window or terminal that runs it. One that is suspended cannot hear.")
    async with running(runtime):
        if isinstance(work, Run):
            await runtime.workflows.cancel(RunRef(work.id))
        else:
            await runtime.control.stop(SessionRef(work.id))

    runs = runtime.workflows.runs([work.id])
    now = runs[0] if runs else runtime.views.session(work.id)
    show_json(camel.dump(now)) if as_json else show(row(now))
    return now.status == "settled"


@command
async def delete(runtime: Runtime, id: str, discard: bool, as_json: bool) -> bool:
    work = find(runtime, id)
    async with running(runtime):
        if work.parent_id and await has_own_root(runtime, work):
            await runtime.control.delete(DeleteSession(work.parent_id, discard))
        elif isinstance(work, Run):
            await runtime.workflows.delete(DeleteRun(work.id, discard))
        else:
            await runtime.control.delete(DeleteSession(work.id, discard))
        show_json({}) if as_json else show(f"Deleted {work.id}: {title(work)}")
        return True
    return False


@command
async def collect(runtime: Runtime, days: float | None, dry_run: bool, as_json: bool) -> bool:
    result = await runtime.call("workspace/gc", {"olderThanDays": days, "dryRun": dry_run})
    ids = result["sessions"]
    if as_json:
        show_json(result)
    elif dry_run:
        for session in runtime.views.sessions(ids):
            show(row(await as_listed(runtime, session)))
        note(f"This would delete {count(len(ids), 'session')}, agents and runs included.")
    else:
        show(
            f"Deleted {count(len(ids), 'session')}, and freed {result['freedBytes'] / 1e6:.1f} MB."
        )
    for folder in result["keptWorktrees"]:
        note(f"Kept the worktree {folder}, which has unapplied changes.")
    return True


async def _log_session(runtime: Runtime, id: str, follow: bool, as_json: bool) -> None:
    seq = 0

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

    if follow:
        async with running(runtime):
            while runtime.views.session(id).status in ("running", "waiting"):
                show_unread()
                await runtime.store.changed()
    if as_json and not follow:
        show_json({"events": camel.dump(list(unread()))})
    else:
        show_unread()
    for waiting in (await runtime.views.pending(SessionRef(id))).input:
        note(f"In its inbox, not yet seen: {one_line(waiting.text, 200)}")


async def _log_run(runtime: Runtime, id: str, follow: bool, as_json: bool) -> None:
    seen: Run | None = None

    async def catch_up() -> Run:
        nonlocal seen
        run = await runtime.workflows.get(RunRef(id))
        for line in () if as_json else unseen_log(run, seen):
            show(line)
        seen = run
        return run

    if follow:
        async with running(runtime):
            while (await catch_up()).status == "running":
                await runtime.store.changed()
    run = await catch_up()
    if as_json:
        show_json(camel.dump(run))
    else:
        note("\n".join(filter(None, (row(run), run.error))))
