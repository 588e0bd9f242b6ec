"""What the user can do with workflows and Ralph loops, and their wiring, for the layers above."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio
from msgspec.structs import replace

from cadre.agent.header import Header
from cadre.agent.services import Services
from cadre.checkout.checkout import Checkout
from cadre.checkout.writers import Pause
from cadre.delegation.activations import Activations
from cadre.delegation.children import Children
from cadre.delegation.gate import Gate
from cadre.delegation.live import Live
from cadre.errors import Code, Refusal
from cadre.tools.search import Search
from cadre.tools.shell import Shell
from cadre.tools.tool import Tool
from cadre.wire.codec import NULL
from cadre.wire.fields import NoParams
from cadre.workflows.interpreter import check
from cadre.workflows.parts import Parts
from cadre.workflows.plans import check_script, check_total, plan_ralph, plan_workflow
from cadre.workflows.protocol import (
    CheckScript,
    DeleteRun,
    ListRuns,
    ResumeRun,
    Run,
    RunInFull,
    RunList,
    RunRef,
    SavedList,
    ScriptCheck,
    ScriptProblem,
    StartRalph,
    StartWorkflow,
    WorkflowResult,
)
from cadre.workflows.runner import Runner
from cadre.workflows.runs import Runs
from cadre.workflows.saved import Saved
from cadre.workflows.script import Script, ScriptError
from cadre.workflows.tools import WorkflowTools


class Workflows:
    def __init__(
        self,
        services: Services,
        live: Live,
        activations: Activations,
        gate: Gate,
        children: Children,
        checkout: Checkout,
        shell: Shell,
        search: Search,
    ) -> None:
        self.saved = saved = Saved(services.access)
        self._services, self._gate, self._runs = services, gate, Runs(services)
        parts = Parts(
            services, live, activations, gate, children, checkout, shell, search, self._runs, saved
        )
        self._runner = Runner(parts)
        self._tools = WorkflowTools(parts, self._runner)

    def operations(self) -> dict[str, Callable[[Any], Awaitable[Any]]]:
        return {
            "workflow/start": self.start,
            "workflow/wait": self.wait,
            "workflow/cancel": self.cancel,
            "workflow/resume": self.resume,
            "workflow/get": self.get,
            "workflow/list": self.list_runs,
            "workflow/delete": self.delete,
            "workflow/listSaved": self.list_saved,
            "workflow/check": self.check,
            "ralph/start": self.start_ralph,
        }

    def tools_for(self, header: Header) -> list[Tool[Any]]:
        return self._tools.for_session(header)

    def runs(self, ids: list[str]) -> list[Run]:
        return self._runs.views(ids)

    def resumable_within(self, path: str) -> bool:
        return bool(self._runs.unfinished_within(path))

    def starting_with(self, prefix: str) -> list[str]:
        return self._runs.starting_with(prefix)

    async def start(self, params: StartWorkflow) -> RunRef:
        """Checks a script and starts it. The run is on disk when this returns."""
        self._gate.providers.get(params.provider)
        limits = self._services.settings.current().limits
        meta, plan = await plan_workflow(params, self.saved, limits)
        id = await self._runner.start(params.parent_id, "workflow", meta, plan, params.budget)
        await self._services.store.flush()
        return RunRef(id)

    async def start_ralph(self, params: StartRalph) -> RunRef:
        """Starts a loop that gives one objective to a fresh agent in each round."""
        meta, plan = plan_ralph(params, self._services.settings.current().limits)
        id = await self._runner.start(params.parent_id, "ralph", meta, plan, params.budget)
        await self._services.store.flush()
        return RunRef(id)

    async def wait(self, params: RunRef) -> WorkflowResult:
        """Waits for a run's result. Cancelling the request leaves the run working."""
        try:
            run = await self._runner.wait(params.run_id)
        except Pause as pause:
            interrupted = self._runs.in_full(params.run_id)
            run = replace(interrupted, stop_reason="error", error=str(pause).strip())
        return WorkflowResult(
            stop_reason=run.stop_reason or "cancelled",
            value=NULL if run.value is None and run.stop_reason == "completed" else run.value,
            error=run.error,
            agents_started=run.counts.started,
            agents_failed=run.counts.failed,
            usage=run.usage,
        )

    async def cancel(self, params: RunRef) -> None:
        """Ends a run's script and all its agents, and returns when they have ended."""
        await self._runner.cancel(params.run_id)

    async def resume(self, params: ResumeRun) -> None:
        """Goes on with a run that did not complete, or with a changed one. Nothing is redone."""
        run = self._runs.stored(params.run_id)
        check_total(params.max_total_agents, self._services.settings.current().limits)
        if params.script is not None:
            if run.kind == "ralph":
                raise Refusal(Code.INVALID_PARAMS, "A Ralph loop takes no `script`. Leave it out.")
            await check_script(Script(run.name, params.script))
        await self._runner.resume(params)

    async def get(self, params: RunRef) -> RunInFull:
        """Reads one run, with its script, args and value."""
        return self._runs.in_full(params.run_id)

    async def list_runs(self, params: ListRuns) -> RunList:
        """Lists the runs of one session, or of the workspace."""
        parent_id = params.parent_id and self._services.sessions.header(params.parent_id).id
        return RunList(tuple(self._runs.views(self._runs.newest(parent_id))))

    async def delete(self, params: DeleteRun) -> None:
        """Cancels a run, and removes it with its journal and its agents' sessions."""
        await self._runner.delete(params.run_id, params.discard)

    async def list_saved(self, _: NoParams) -> SavedList:
        """Lists the workflows in `.agents/workflows/`, and those that come with Cadre."""
        return SavedList(tuple(await anyio.to_thread.run_sync(self.saved.all)))

    async def check(self, params: CheckScript) -> ScriptCheck:
        """Looks for a syntax error in a script, without running it."""
        try:
            await check(Script("script", params.script))
        except ScriptError as error:
            return ScriptCheck(ScriptProblem(error.problem, error.line or 1))
        return ScriptCheck()
