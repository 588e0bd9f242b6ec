"""The folder that a session works in, with the file, search and shell tools for it."""

from typing import Any

from cadre.agent.header import Header
from cadre.agent.overflow import reaching_overflow
from cadre.agent.services import Services
from cadre.checkout.access import Access
from cadre.checkout.checkout import Checkout
from cadre.store.database import Store
from cadre.tools.approvals import Approvals
from cadre.tools.files import file_tools
from cadre.tools.search import Search
from cadre.tools.shell import Shell
from cadre.tools.tool import Tool


class Place:
    def __init__(
        self, access: Access, store: Store, checkout: Checkout, shell: Shell, search: Search
    ) -> None:
        self.access, self.shell = access, shell
        read, *writing = file_tools(checkout)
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
        self._workspace = Place(services.access, services.store, checkout, shell, search)

    async def of(self, header: Header) -> Place:
        return self._workspace

    async def aclose(self) -> None:
        await self._workspace.shell.aclose()
