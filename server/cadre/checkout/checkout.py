"""One workspace's checkout: wires its parts together, for the layers above."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Any

import anyio

from cadre.checkout.access import Access
from cadre.checkout.claims import Claims
from cadre.checkout.files import Files
from cadre.checkout.writers import Writer
from cadre.config.settings import Settings
from cadre.store.database import Store
from cadre.store.holds import Holds


class Checkout:
    def __init__(
        self,
        access: Access,
        store: Store,
        holds: Holds,
        settings: Settings,
        tell: Callable[[str, str, str], None],
    ) -> None:
        self.claims = Claims(access.root, store, holds)
        self.files = Files(access)

    async def run(self) -> None:
        await anyio.sleep_forever()

    def command(self, writer: Writer) -> AbstractAsyncContextManager[object]:
        return nullcontext()

    def operations(self) -> dict[str, Callable[..., Awaitable[Any]]]:
        return {}

    async def confirm_branch(self, root_session_id: str, confirmed: bool) -> None: ...

    async def adopt_branch(self, root_session_id: str) -> None: ...

    async def mark(self) -> int:
        raise NotImplementedError

    async def changed_since(self, mark: int) -> tuple[int, list[str]]:
        raise NotImplementedError
