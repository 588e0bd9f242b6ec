"""The `workflow` and `ralph` tools. A call stays open until its run ends, also across restarts."""

from typing import Annotated, Any

from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.budgets import OutOfBudget
from cadre.agent.header import Header
from cadre.checkout.writers import Pause
from cadre.tools.tool import Caller, Tool, ToolError
from cadre.wire.codec import dumps
from cadre.wire.fields import Json, Name, Positive, Within
from cadre.workflows.journal import Journal
from cadre.workflows.parts import Parts
from cadre.workflows.plans import plan_ralph, plan_workflow
from cadre.workflows.protocol import (
    Command,
    Meta,
    Objective,
    ResumeRun,
    Run,
    RunInFull,
    Source,
    StartRalph,
    StartWorkflow,
)
from cadre.workflows.runner import Runner

WORKFLOW = """\
Run many agents from a sandboxed Python script; only its returned JSON value comes back. For large \
fan-outs, not a few tasks. Top-level await and return work; no files, network or generators. \
Await these:
agent(prompt, label=, schema=, agent=, model=, write_scopes=): a new agent's answer, parsed if \
given a JSON Schema; None if it failed
parallel([agent(...), ...]): their results
pipeline(items, *stages): each item goes through stage(previous[, item, index]) at its own pace
glob(pattern), read(path), run(command): {exit_code, output}
workflow(name, args): a saved one
phase(title) and log(text) show progress."""
RALPH = (
    "Only if the user asks for a Ralph loop: give one objective to a fresh agent in each round, "
    "until one reports it complete or blocked."
)
MENDING = (
    "To go on, call workflow again now, with the same name and a mended script: calls with "
    "unchanged inputs keep their results, run and read too. To repeat one, change its input. "
    "Another name starts afresh."
)


class Workflow(Struct, frozen=True):
    name: Name
    description: Annotated[str, Within(1, 4000)]
    script: Source
    args: Annotated[Json, "The script's args"] = None


class Ralph(Struct, frozen=True):
    objective: Objective
    max_rounds: Positive | None = None
    verify: Annotated[Command | None, "Complete counts only if this command exits 0"] = None


class WorkflowTools:
    def __init__(self, parts: Parts, runner: Runner) -> None:
        self._parts, self._runs, self._runner = parts, parts.runs, runner
        self._settings = parts.services.settings
        self._offered: list[Tool[Any]] = [
            Tool("workflow", WORKFLOW, Workflow, self._workflow),
            Tool("ralph", RALPH, Ralph, self._ralph),
        ]
        self._hidden = [replace(tool, offer="never") for tool in self._offered]

    def for_session(self, header: Header) -> list[Tool[Any]]:
        tools = self._offered if self._parts.gate.may_delegate(header) else self._hidden
        return tools if self._settings.current().ralph_tool else tools[:1]

    async def _workflow(self, arguments: Workflow, caller: Caller) -> str:
        run = await self._finish(
            await self._earlier(caller) or await self._start(arguments, caller)
        )
        if run.stop_reason != "completed":
            raise ToolError(f"{_ended(run)}\n{MENDING}" if _mendable(run) else _ended(run))

        summary = f"Completed. Agents: {run.counts.started}, of which failed: {run.counts.failed}."
        if failure := Journal(self._parts.services.store, run.id).last_failure():
            summary = f"{summary} The last was {failure}"
        return f"{summary}\n{dumps(run.value)}"

    async def _start(self, arguments: Workflow, caller: Caller) -> str:
        parent_id = caller.writer.session_id
        self._parts.gate.check_room(self._parts.services.sessions.header(parent_id))
        meta = Meta(arguments.name, arguments.description)
        params = StartWorkflow(parent_id, meta, arguments.script, args=arguments.args)
        _, plan = await plan_workflow(params, self._parts.saved, self._settings.current().limits)

        # By a later turn the workspace has moved on, and the same name means another job.
        turn_end = self._parts.services.log.latest(parent_id, "end")
        for run in self._runs.views(self._runs.last_called(parent_id, meta.name)):
            if _mendable(run) and not (turn_end and turn_end.at > run.updated_at):
                mended = ResumeRun(run.id, plan.script, retry_failed=True)
                await self._runner.resume(mended, plan.args, caller.key)
                return run.id
        return await self._runner.start(parent_id, "workflow", meta, plan, origin=caller.key)

    async def _ralph(self, arguments: Ralph, caller: Caller) -> str:
        if not (id := await self._earlier(caller)):
            parent_id = caller.writer.session_id
            params = StartRalph(arguments.objective, None, arguments.max_rounds, arguments.verify)
            meta, plan = plan_ralph(params, self._settings.current().limits)
            id = await self._runner.start(parent_id, "ralph", meta, plan, origin=caller.key)

        run = await self._finish(id)
        if run.stop_reason != "completed":
            raise ToolError(f"{_ended(run)}\n{dumps(run.value)}")
        basis = "verified" if run.value["verified"] else "self-reported"
        status = f"complete, {basis}" if run.value["status"] == "complete" else run.value["status"]
        return f"The loop ended {status}.\n{dumps(run.value)}"

    async def _earlier(self, caller: Caller) -> str | None:
        if id := self._runs.started_by(caller.key):
            await self._runner.carry_on(id)
        return id

    async def _finish(self, id: str) -> RunInFull:
        run = await self._runner.hold(id)
        if run.stop_reason == "budget":
            raise OutOfBudget(run.error or "")
        if self._runs.stored(id).stalled:  # Told of an outage, the model would start all over.
            raise Pause(run.error)
        return run


def _ended(run: Run) -> str:
    ending = run.error or "The user cancelled it."
    return f"The run did not complete. {ending}\nAgents that had finished: {run.counts.completed}."


def _mendable(run: Run) -> bool:
    return run.stop_reason == "error" and run.counts.completed > 0
