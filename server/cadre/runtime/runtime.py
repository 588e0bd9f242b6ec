"""Opens a workspace and wires its parts together."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import TaskStatus

from cadre.agent.events import NoticeEvent
from cadre.agent.header import Header
from cadre.agent.instructions import system_text
from cadre.agent.services import Preset, services_for
from cadre.agent.views import Views
from cadre.checkout.access import Access
from cadre.checkout.checkout import Checkout
from cadre.config.settings import Settings
from cadre.delegation.activations import Activations
from cadre.delegation.children import Children
from cadre.delegation.control import Control
from cadre.delegation.gate import Gate
from cadre.delegation.live import Live
from cadre.delegation.providers import Providers
from cadre.delegation.tools import DelegationTools
from cadre.errors import Refusal, StoreFailure
from cadre.runtime.board import Board
from cadre.runtime.choices import Choices
from cadre.runtime.operations import operations_of
from cadre.runtime.output import Watches
from cadre.runtime.places import Places
from cadre.runtime.retention import Retention
from cadre.runtime.transcript_files import Transcripts
from cadre.teams.teams import Teams
from cadre.tools.approvals import Approvals
from cadre.tools.mcp.servers import Mcp
from cadre.tools.search import Search
from cadre.tools.shell import Shell
from cadre.tools.tool import Caller
from cadre.wire.fields import Json
from cadre.workflows.workflows import Workflows

RETRY_SECONDS = 1

logger = logging.getLogger(__name__)


class Runtime:
    """Making one touches nothing. Reads work at once; anything that starts work needs `run`."""

    def __init__(self, root: Path, overrides: Json = None) -> None:
        self.on_warning: Callable[[str], None] = logger.warning
        self.settings = settings = Settings(overrides)
        self.access = access = Access(root, settings)
        self.services = services = services_for(access, settings)
        self.store = store = services.store
        self.views = views = Views(services)

        self.checkout = checkout = Checkout(access, store, services.holds, self._tell)
        self.approvals = Approvals(access.root, settings, store.announce)
        self.shell = shell = Shell(access, settings, self.approvals, checkout.command)
        self.search = search = Search(access, settings)
        self.places = Places(services, checkout, self.approvals, shell, search)

        self.live = live = Live(services)
        self.mcp = Mcp(access, settings, self.approvals, self._warn, checkout.command)
        self.providers = providers = Providers(services, self._preset, checkout, self.approvals)
        self.activations = activations = Activations(services, live, providers)
        activations.on_settled.append(self._forget_tools)
        self.gate = gate = Gate(services, providers, activations, checkout.claims)
        self.children = children = Children(services, live, gate, views, checkout)
        self.control = control = Control(services, live, activations, gate, views, checkout)
        self._delegating = delegating = DelegationTools(
            services, live, gate, children, activations, views, providers
        )

        self.teams = Teams(services, activations, gate, control, views, checkout, shell, delegating)
        self.workflows = Workflows(
            services, live, activations, gate, children, checkout, shell, search
        )

        self.output = Watches(services, views)
        self.transcripts = Transcripts(services, views)
        self.choices = Choices(services, providers)
        self.retention = Retention(
            services,
            [self.workflows.resumable_within, self.teams.unfinished_within],
            checkout.worktrees,
        )
        self.operations = operations_of(self)
        self._board = Board(self)

    async def call(self, operation: str, params: Json = None) -> Json:
        """Raises nothing but `Refusal`."""
        return await self.operations[operation].call(params)

    async def run(self, task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED) -> None:
        """Owns all work until `close`."""
        try:
            async with anyio.create_task_group() as background:
                background.start_soon(self._warm_up)
                background.start_soon(self.mcp.run)
                background.start_soon(persist, self.store.flush_behind)
                background.start_soon(persist, self.checkout.run)
                background.start_soon(persist, self._board.run)
                background.start_soon(persist, self.transcripts.run)
                await self.live.serve(task_status)
                background.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self.places.aclose()
                await self.services.models.aclose()
            with suppress(StoreFailure):
                self._board.finish()
            self.transcripts.close()
            self.store.close()

    def close(self) -> None:
        """Leaves live work interrupted. Call it before cancelling anything that holds a child."""
        self.live.close()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with anyio.create_task_group() as tasks:
            await tasks.start(self.run)
            try:
                yield
            except Exception as error:
                failure = error  # Raised below, where no exception group wraps it.
            else:
                return
            finally:
                self.close()
        raise failure

    async def _preset(self, header: Header) -> Preset:
        place, may_ask = await self.places.of(header), header.lifecycle == "root"
        tools = [
            *place.tools(may_ask),
            *self._delegating.for_session(header),
            *self.teams.tools_for(header),
        ]
        if not header.worktree:  # Scripts and MCP servers work in the main checkout.
            tools += self.workflows.tools_for(header)
            allowed = header.tool_filter.allow
            if allowed is None or any(name.startswith(("mcp__", "*")) for name in allowed):
                sandbox = self.services.permissions.sandbox(header)
                tools += await self.mcp.tools_for(Caller(header.writer, sandbox, may_ask))
        return Preset(system_text(place.access), tools)

    def _forget_tools(self, header: Header) -> None:
        if header.answers_once:
            self.mcp.forget(header.id)

    def _warn(self, message: str) -> None:
        self.on_warning(message)

    def _tell(self, session_id: str, message_id: str, text: str) -> None:
        if header := self.services.sessions.find(session_id):
            self.activations.deliver(header, NoticeEvent(message_id, text), wake=False)

    async def _warm_up(self) -> None:
        with suppress(Refusal):
            await self.services.models.open(None)


async def persist(follow: Callable[[], Awaitable[object]]) -> None:
    """Keeps a follower of the database going through failures, which requests report anyway."""
    while True:
        try:
            await follow()
        except* (StoreFailure, Refusal):
            pass
        except* Exception:
            logger.exception("%s failed", follow.__qualname__)
        await anyio.sleep(RETRY_SECONDS)
