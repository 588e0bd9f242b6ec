"""The commands that set agents to work, and wait for them."""

from pathlib import Path

import click
from attrs import evolve

from cadre.agent.header import Header
from cadre.agent.views import Session, SessionRef
from cadre.cli.progress import Progress, attended
from cadre.cli.terminal import note, show, show_json
from cadre.cli.wording import count, spending, state
from cadre.cli.workspace import command, find_session
from cadre.delegation.control import Send
from cadre.runtime.runtime import Runtime
from cadre.wire.codec import camel
from cadre.wire.fields import Json


@command
async def run(runtime: Runtime, prompt: str, options: dict[str, Json], as_json: bool) -> bool:
    message = camel.parse({"sessionId": "", "text": prompt}, Send)
    runtime.services.models.check(options["model"])

    root = None
    async with attended(runtime) as progress:
        created = await runtime.call("session/create", options)
        root = runtime.services.sessions.header(created["id"])
        await _begin(runtime, progress, root)
        await runtime.control.send(evolve(message, session_id=root.id))
        await _wait(runtime, root)
    if root is None:
        raise click.Abort
    return _report(runtime.views.session(root.id), progress, as_json)


@command
async def send(runtime: Runtime, id: str, text: str, as_json: bool) -> bool:
    header = find_session(runtime, id)
    message = {"sessionId": header.id, "text": text}
    if not _runs_elsewhere(runtime, header):
        runtime.services.models.check(header.model)

    async with attended(runtime) as progress:
        await progress.follow(header)
        receipt = await runtime.call("session/send", message)
        if _runs_elsewhere(runtime, header):
            note(
                f"Delivered to {header.id}, which runs in another window or terminal. "
                f"Follow it with: cadre log --follow {header.id}"
            )
            show_json(receipt) if as_json else show(receipt["messageId"])
            return True
        await _wait(runtime, header)
    return _report(runtime.views.session(header.id), progress, as_json)


@command
async def resume(runtime: Runtime, id: str, budget: Json, this_branch: bool, as_json: bool) -> bool:
    header = find_session(runtime, id)
    params = {"sessionId": header.id, "budget": budget, "confirmBranch": this_branch}

    async with attended(runtime) as progress:
        await _begin(runtime, progress, header)
        await runtime.call("session/resume", params)
        await _wait(runtime, header)
    return _report(runtime.views.session(header.id), progress, as_json)


def _runs_elsewhere(runtime: Runtime, header: Header) -> bool:
    holds = runtime.services.holds
    return holds.owner(header.path) != holds.server


async def _begin(runtime: Runtime, progress: Progress, header: Header) -> None:
    root = runtime.access.root
    note(f"Session {header.id}" + ("" if root == Path.cwd() else f" in {root}"))
    await progress.follow(header)


async def _wait(runtime: Runtime, header: Header) -> None:
    """For its whole tree: a child's answer may wake its parent, which would be left half done."""
    await runtime.control.wait(SessionRef(header.root_id))


def _report(session: Session, progress: Progress, as_json: bool) -> bool:
    failed = [child for child in progress.failed_children() if child.id != session.id]
    facts = [state(session).capitalize(), spending(session.usage)]
    if session.children:
        facts += [count(session.children, "agent"), *[f"{len(failed):,} failed"] * bool(failed)]
    note(", ".join(facts) + ".")

    if reason := session.error or (session.status == "interrupted" and session.activity):
        note(reason)
    if progress.changed_files:
        note(f"See the changes with: cadre diff {session.id}")
    if state(session) in ("interrupted", "cancelled", "error", "budget"):
        more = " --budget TOTAL" * (session.stop_reason == "budget")
        note(f"Resume it with: cadre resume {session.id}{more}")

    if as_json:
        show_json(camel.dump(session))
    elif session.output:
        show(session.output.rstrip("\n"))
    return session.stop_reason == "completed" and not failed
