"""The folder that a session works in, with the file, search and shell tools for it."""

from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from cadre.agent.header import Header
from cadre.agent.overflow import reaching_overflow
from cadre.agent.services import Services
from cadre.checkout.access import Access
from cadre.checkout.checkout import Checkout
from cadre.checkout.editing.files import Files
from cadre.checkout.worktrees.isolated import Isolated
from cadre.checkout.worktrees.worktree import Worktree
from cadre.checkout.writers import Writer
from cadre.errors import Code, Refusal, StoreFailure
from cadre.store.database import Store
from cadre.tools.approvals import Approvals
from cadre.tools.files import file_tools
from cadre.tools.search import Search
from cadre.tools.shell import Shell
from cadre.tools.tool import Caller, Tool

SETUP_OUTPUT = 2000


class Place:
    def __init__(
        self, access: Access, store: Store, files: Files, shell: Shell, search: Search
    ) -> None:
        self.access, self.shell = access, shell
        read, *writing = file_tools(files)
        shared = [reaching_overflow(read, store), *writing, *search.tools()]
        self._tools = {may_ask: [*shared, shell.tool(may_ask)] for may_ask in (True, False)}

    def tools(self, may_ask: bool) -> list[Tool[Any]]:
        return self._tools[may_ask]


class Places:
    def __init__(
        self,
        services: Services,
        checkout: Checkout,
        approvals: Approvals,
        shell: Shell,
        search: Search,
    ) -> None:
        self._store, self._settings = services.store, services.settings
        self._worktrees, self._approvals = checkout.worktrees, approvals
        self._workspace = Place(services.access, services.store, checkout.files, shell, search)
        self._isolated: dict[Worktree, Place] = {}

    async def of(self, header: Header) -> Place:
        """Makes the session's worktree at first need."""
        if not header.worktree:
            return self._workspace
        for gone in [worktree for worktree in self._isolated if not worktree.ready]:
            if place := self._isolated.pop(gone, None):
                await place.shell.aclose()

        worktree = await self._worktrees.open(header.worktree, partial(self._set_up, header.writer))
        if worktree not in self._isolated:
            self._isolated[worktree] = self._place_in(worktree)
        return self._isolated[worktree]

    async def aclose(self) -> None:
        for place in (self._workspace, *self._isolated.values()):
            await place.shell.aclose()
        with suppress(StoreFailure):
            await self._worktrees.release_ended()

    def _place_in(self, worktree: Worktree) -> Place:
        access, store, settings = worktree.access, self._store, self._settings
        medium = Isolated(worktree, store)
        shell = Shell(access, settings, self._approvals, medium.command)
        return Place(access, store, Files(access, store, medium), shell, Search(access, settings))

    async def _set_up(self, writer: Writer, access: Access) -> None:
        """The command is the user's own and may have to install things, so it is not confined."""
        if not (command := self._settings.current().worktree_setup):
            return
        shell = Shell(access, self._settings, self._approvals, lambda _: nullcontext())
        finished = await shell.run(command, Caller(writer, "full-access", may_ask=False))
        if finished.exit_code != 0:
            raise Refusal(
                Code.INVALID_CONFIG,
                f"The worktree could not be prepared: `worktree_setup` {finished.ending}. "
                f"Mend it in the config, then resume.\n{finished.output[-SETUP_OUTPUT:]}".rstrip(),
            )
