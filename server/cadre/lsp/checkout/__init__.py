"""The checkout in an editor: diagnostics, code actions, code lenses and unsaved buffers."""

import anyio
from pygls.lsp.server import LanguageServer


class CheckoutFeatures:
    def __init__(self, server: LanguageServer, runtime: object) -> None: ...

    async def run(self) -> None:
        await anyio.sleep_forever()
