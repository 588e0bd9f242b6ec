"""The commands that set agents to work, and wait for them."""

from pathlib import Path

import click
from msgspec.structs import replace

from cadre.agent.header import OWN_PROVIDERS, Header
from cadre.agent.views import SessionRef
from cadre.cli.lookup import find, find_session, sole_work
from cadre.cli.progress import Progress, attended
from cadre.cli.reports import report_run, report_session
from cadre.cli.terminal import note, show, show_json
from cadre.cli.workspace import command
from cadre.delegation.control import DeleteSession, Send
from cadre.errors import Code, Refusal
from cadre.runtime.runtime import Runtime
from cadre.wire.codec import camel
from cadre.wire.fields import Json
from cadre.workflows.protocol import Run


@command
async def run(runtime: Runtime, prompt: str, options: dict[str, Json], as_json: bool) -> bool:
    message = camel.parse({"sessionId": "", "text": prompt}, Send)
    runtime.services.models.check(options["model"])

    root = None
    async with attended(runtime) as progress:
        created = await runtime.call("session/create", options)
        root = runtime.services.sessions.header(created["id"])
        await _begin(runtime, progress, f"Session {root.id}", root)
        await runtime.control.send(replace(message, session_id=root.id))
        await _wait(runtime, root)
    if root is None:
        raise click.Abort
    return await report_session(runtime, root.id, progress, as_json)


@command
async def delegate(runtime: Runtime, params: dict[str, Json], as_json: bool) -> bool:
    """Only a child can be an external agent or have a worktree, so this is a job under a root."""
    _check_provider(runtime, params["provider"], params["model"])

    job = None
    async with attended(runtime) as progress:
        started = await runtime.call("subagent/startJob", params)
        job = runtime.services.sessions.header(started["jobId"])
        await _begin(runtime, progress, f"Session {job.id}", job)
        await _wait(runtime, job)
    if job is None:
        raise click.Abort
    return await report_session(runtime, job.id, progress, as_json)


@command
async def send(runtime: Runtime, id: str, text: str, as_json: bool) -> bool:
    header = await find_session(runtime, id)
    message = {"sessionId": header.id, "text": text}
    _check_model(runtime, header)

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
    return await report_session(runtime, header.id, progress, as_json)


@command
async def start_run(
    runtime: Runtime, operation: str, params: Json, root: dict[str, Json], as_json: bool
) -> bool:
    """`root` holds the options that only a session can have."""
    _check_provider(runtime, params.get("provider"), root["model"])

    run = None
    async with attended(runtime) as progress:
        run_id = await _start_under(runtime, operation, params, root)
        [run] = runtime.workflows.runs([run_id])
        parent = runtime.services.sessions.header(run.parent_id)
        await _begin(runtime, progress, f"Run {run.id}", parent)
        await _wait(runtime, parent)
    if run is None:
        raise click.Abort
    return await report_run(runtime, run.id, progress, as_json)


@command
async def resume(
    runtime: Runtime, id: str, params: dict[str, Json], for_a_run: dict[str, Json], as_json: bool
) -> bool:
    work = find(runtime, id)
    if isinstance(work, Header):
        work = await sole_work(runtime, work.id) or work
    if isinstance(work, Run):
        return await _resume_run(runtime, work, params | for_a_run, as_json)
    if any(for_a_run.values()):
        message = f"--retry-failed and --script are for runs, and {work.id} is a session."
        raise Refusal(Code.INVALID_PARAMS, f"{message} See `cadre list {work.id}`.")
    return await _resume_session(runtime, work, params, as_json)


async def _resume_session(runtime: Runtime, header: Header, params: Json, as_json: bool) -> bool:
    _check_model(runtime, header)
    async with attended(runtime) as progress:
        await _begin(runtime, progress, f"Session {header.id}", header)
        await runtime.call("session/resume", params | {"sessionId": header.id})
        await _wait(runtime, header)
    return await report_session(runtime, header.id, progress, as_json)


async def _resume_run(runtime: Runtime, run: Run, params: Json, as_json: bool) -> bool:
    parent = runtime.services.sessions.header(run.parent_id)
    children = runtime.services.sessions.children(parent.id)
    if all(child.provider in OWN_PROVIDERS for child in children):
        _check_model(runtime, parent)
    async with attended(runtime) as progress:
        await _begin(runtime, progress, f"Run {run.id}", parent)
        await runtime.call("workflow/resume", params | {"runId": run.id})
        await _wait(runtime, parent)
    return await report_run(runtime, run.id, progress, as_json)


async def _start_under(runtime: Runtime, operation: str, params: Json, root: Json) -> str:
    """A run makes its own root, unless that must differ from the config."""
    parent_id = None
    if any(root.values()):
        title = params.get("name") or params["objective"]
        parent_id = (await runtime.call("session/create", root | {"title": title}))["id"]
    try:
        return str((await runtime.call(operation, params | {"parentId": parent_id}))["runId"])
    except Refusal:
        if parent_id:
            await runtime.control.delete(DeleteSession(parent_id))
        raise


def _check_provider(runtime: Runtime, name: str | None, model: str | None) -> None:
    """An external agent brings its own model, and the user is told what Cadre cannot promise."""
    if name is None or name in OWN_PROVIDERS:
        runtime.services.models.check(model)
    else:
        runtime.providers.get(name)
        note("\n".join(next(p.outside for p in runtime.providers.all() if p.name == name)))


def _check_model(runtime: Runtime, header: Header) -> None:
    """Bad config is refused before anything changes, unless another process would ask the model."""
    if header.provider in OWN_PROVIDERS and not _runs_elsewhere(runtime, header):
        runtime.services.models.check(header.model)


def _runs_elsewhere(runtime: Runtime, header: Header) -> bool:
    holds = runtime.services.holds
    return holds.owner(header.path) != holds.server


async def _begin(runtime: Runtime, progress: Progress, title: str, header: Header) -> None:
    root = runtime.access.root
    note(title if root == Path.cwd() else f"{title}, in {root}")
    await progress.follow(header)


async def _wait(runtime: Runtime, header: Header) -> None:
    """For its whole tree: a child's answer may wake its parent, which would be left half done."""
    await runtime.control.wait(SessionRef(header.root_id))
