"""Whether the user lets a declared server start. A workspace's needs their approval."""

import anyio

from cadre.tools.approvals import Answer, Approvals
from cadre.tools.mcp.declarations import Declaration
from cadre.tools.tool import Caller
from cadre.wire.codec import snake
from cadre.wire.text import one_line


class Consent:
    """For one exact declaration. "Once" and "deny" hold for as long as Cadre runs."""

    def __init__(self, declaration: Declaration, approvals: Approvals) -> None:
        self._declaration, self._approvals = declaration, approvals
        self._definition = snake.dumps(declaration)
        self._answer: Answer | None = None
        self._mentioned = False
        self._asking = anyio.Lock()

    @property
    def given(self) -> bool:
        if self._declaration.is_users or self._answer in ("once", "always"):
            return True
        return self._approvals.allows_server(self._definition)

    @property
    def denied(self) -> bool:
        return self._answer == "deny" and not self.given

    async def seek(self, caller: Caller) -> bool:
        """Roots wait for one shared question. A child at most leaves an offer."""
        if caller.may_ask:
            async with self._asking:
                if not (self.given or self._answer):
                    self._answer = await self._ask(caller)
        elif not (self.given or self._mentioned):
            await self._ask(caller)
        return self.given

    async def _ask(self, caller: Caller) -> Answer | None:
        self._mentioned, declaration = True, self._declaration
        reason = f"the MCP server `{one_line(declaration.name, 30)}` of {declaration.source}"
        if declaration.server.command:
            reason += "; it gets your environment without its secrets, and any ${VARIABLE} shown"
        else:
            reason += "; it is sent what agents give its tools, and any ${VARIABLE} shown"
        shown = declaration.shown
        return await self._approvals.ask_for_server(self._definition, shown, caller, reason)
