"""The life of one MCP server: started at first need, shared, and started again after a crash."""

from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib import import_module
from typing import TYPE_CHECKING, Literal, TypeAlias

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct, field

from cadre.checkout.access import Access
from cadre.config.settings import Settings
from cadre.errors import Refusal
from cadre.tools.approvals import Approvals
from cadre.tools.environment import conceal_own_secrets
from cadre.tools.mcp.consent import Consent
from cadre.tools.mcp.declarations import Declaration
from cadre.tools.mcp.launch import Launch, prepare
from cadre.tools.mcp.listing import Listed, by_model_name
from cadre.tools.tool import ToolError
from cadre.wire.fields import Json
from cadre.wire.text import one_line

if TYPE_CHECKING:
    from cadre.tools.mcp.client import Connection

State: TypeAlias = Literal["idle", "starting", "running", "failed"]

LONGEST_PROBLEM = 800
MAY_HAVE_ACTED = "The call may have had its effect: check before you repeat it."


class _Run(Struct):
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    waited_for: anyio.Event = field(default_factory=anyio.Event)
    """Set once it is up, has failed, or has taken too long."""
    ended: anyio.Event = field(default_factory=anyio.Event)
    link: "tuple[Connection, Launch] | None" = None


class Server:
    def __init__(
        self,
        declaration: Declaration,
        access: Access,
        settings: Settings,
        approvals: Approvals,
        report: Callable[[str], None],
    ) -> None:
        self.declaration = declaration
        self.consent = Consent(declaration, approvals)
        self.tools: dict[str, Listed] = {}
        """By the names that models see, as of its latest start."""
        self.problem: str | None = None
        self._access, self._settings, self._report = access, settings, report
        self._run: _Run | None = None

    @property
    def state(self) -> State:
        if self._run:
            return "running" if self._run.link else "starting"
        return "failed" if self.problem else "idle"

    def launch(self) -> Launch:
        """Refuses a declaration that could not start."""
        return prepare(self.declaration, self._access, self._settings.last_good())

    async def start(self, tasks: TaskGroup) -> None:
        """A slow start goes on after the wait for it, as a first download may take minutes."""
        if self._run is None:
            self._run = _Run()
            tasks.start_soon(self._keep, self._run)
        await self._run.waited_for.wait()

    def stop(self) -> None:
        if self._run:
            self._run.scope.cancel()
            self._run = None

    def fail(self, problem: str) -> None:
        """The user hears of it once, however many agents run into it."""
        problem = one_line(problem, LONGEST_PROBLEM)
        if problem != self.problem:
            self.problem = problem
            name, source = one_line(self.declaration.name), self.declaration.source
            self._report(f"The MCP server `{name}` ({source}) is not available. {problem}")

    async def call(self, tasks: TaskGroup, tool: str, arguments: dict[str, Json]) -> str:
        for _ in range(2):
            with suppress(ConnectionRefusedError):  # It has forgotten us, and so did nothing.
                return await self._call(tasks, tool, arguments)
        raise ToolError("Its server keeps no connection open. Work without it.")

    async def _call(self, tasks: TaskGroup, tool: str, arguments: dict[str, Json]) -> str:
        await self.start(tasks)
        if not (run := self._run) or not run.link:
            raise ToolError(f"Its server is not available. {self.problem} Work without it.")

        (connection, launch), seconds = run.link, self.declaration.server.call_timeout
        try:
            with anyio.move_on_after(seconds):
                return launch.hide(await connection.call(tool, arguments))
        except ToolError as error:
            raise ToolError(launch.hide(str(error))) from None
        except ConnectionError as error:
            run.scope.cancel()
            await run.ended.wait()
            if isinstance(error, ConnectionRefusedError):
                raise
            cause = self.problem or "The connection was lost."
            raise ToolError(f"Its server stopped. {cause} {MAY_HAVE_ACTED}") from None
        raise ToolError(f"No answer came in {seconds:g} s. {MAY_HAVE_ACTED}")

    async def _keep(self, run: _Run) -> None:
        try:
            with run.scope:
                launch = self.launch()
                conceal_own_secrets(self._settings.last_good())
                await anyio.to_thread.run_sync(import_module, "cadre.tools.mcp.client")
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._end_waiting, run)
                    await self._serve(run, launch)
                    tasks.cancel_scope.cancel()
        except Refusal as refusal:
            self.fail(refusal.message)
        finally:
            if self._run is run:
                self._run = None
            run.waited_for.set()
            run.ended.set()

    async def _serve(self, run: _Run, launch: Launch) -> None:
        from cadre.tools.mcp.client import connect

        name, wanted = self.declaration.name, self.declaration.server.tools
        try:
            async with connect(launch.target) as connection:
                listed = await connection.tools()
                chosen = (t for t in listed if any(fnmatchcase(t.name, want) for want in wanted))
                self.tools, self.problem = by_model_name(name, chosen), None
                run.link = (connection, launch)
                run.waited_for.set()
                await anyio.sleep_forever()
        except Refusal as refusal:
            self.fail(launch.hide(refusal.message))

    async def _end_waiting(self, run: _Run) -> None:
        seconds = self.declaration.server.start_timeout
        await anyio.sleep(seconds)
        if not run.waited_for.is_set():
            self.fail(f"It has not answered in {seconds:g} s. If it does, new sessions get it.")
            run.waited_for.set()
