"""All the MCP servers of a workspace, and which of their tools each session gets."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Any, Literal

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct

from cadre.checkout.access import Access
from cadre.checkout.writers import Writer
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal
from cadre.tools.approvals import Approvals
from cadre.tools.mcp.declarations import CONFIG, Declaration, server_files
from cadre.tools.mcp.listing import Listed
from cadre.tools.mcp.names import prefix
from cadre.tools.mcp.server import Server
from cadre.tools.tool import Caller, Tool, ToolError
from cadre.wire.fields import Json

MOST_TOOLS = 100
"""OpenAI's API takes 128, and Cadre has its own."""


class ListMcpServers(Struct, frozen=True):
    start: Annotated[bool, "First start those that need no more approval, to check them."] = False


class McpServerInfo(Struct, frozen=True):
    name: str
    source: Annotated[str, "`config`, `.mcp.json` or `.vscode/mcp.json`."]
    state: Literal["needs-approval", "denied", "idle", "starting", "running", "failed"]
    problem: Annotated[str | None, "Why it is not available, and the fix."]
    tools: Annotated[tuple[str, ...], "As models see them, once it has started."]


class McpServerList(Struct, frozen=True):
    servers: tuple[McpServerInfo, ...]
    errors: Annotated[tuple[str, ...], "In the workspace's files, each as `FILE:LINE: message`."]


class Mcp:
    def __init__(
        self,
        access: Access,
        settings: Settings,
        approvals: Approvals,
        report: Callable[[str], None],
        around: Callable[[Writer], AbstractAsyncContextManager[object]],
    ) -> None:
        """`around` goes around a call that may change the workspace, as around a command."""
        self._access, self._settings, self._approvals = access, settings, approvals
        self._report, self._around = report, around
        self._files = server_files(access)
        self._servers: dict[str, Server] = {}
        self._given: dict[tuple[str, bool], dict[str, list[Tool[Any]]]] = {}
        """Each session's tools by server, kept so that its prompt stays the same."""
        self._reported: set[str] = set()
        self._running = anyio.Event()
        self._tasks: TaskGroup

    async def run(self) -> None:
        """Owns the servers. They end when this is cancelled."""
        async with anyio.create_task_group() as self._tasks:
            self._running.set()
            await anyio.sleep_forever()

    def operations(self) -> dict[str, Callable[[Any], Awaitable[Any]]]:
        return {"mcp/list": self.list_servers}

    async def list_servers(self, params: ListMcpServers) -> McpServerList:
        """Lists the MCP servers of the config and the workspace, each with its state."""
        servers = self._current().values()
        async with anyio.create_task_group() as starts:
            for server in servers:
                if params.start and server.consent.given:
                    starts.start_soon(self._start, server)
        return McpServerList(tuple(map(_describe, servers)), tuple(self._files.errors()))

    async def tools_for(self, caller: Caller) -> list[Tool[Any]]:
        """Starts what the session needs. A root may wait here for the user's approval."""
        key = (caller.writer.session_id, caller.sandbox == "read-only")
        given, servers = self._given.get(key), self._current()
        if given is None:
            self._report_once(*self._files.errors())
            servers = {name: servers[name] for name in servers if self._may_need(caller, name)}
        else:
            servers = {name: servers[name] for name in servers if name in given}

        if servers:
            async with anyio.create_task_group() as starts:
                for server in servers.values():
                    starts.start_soon(self._make_ready, server, caller)
        if given is None:
            given = self._given[key] = self._choose(servers, caller)
        return [tool for tools in given.values() for tool in tools]

    def forget(self, session_id: str) -> None:
        for read_only in (True, False):
            self._given.pop((session_id, read_only), None)

    def _current(self) -> dict[str, Server]:
        """Follows the declarations. Of two with like names the first counts: the user's."""
        own = self._settings.last_good().mcp
        every = [*(Declaration(name, CONFIG, own[name]) for name in own), *self._files.items()]
        declared = {d.name: d for d in {prefix(d.name): d for d in reversed(every)}.values()}

        kept = {}
        for name, server in self._servers.items():
            if server.declaration == declared.get(name):
                kept[name] = server
            else:
                server.stop()
        self._servers = {n: kept.get(n) or self._server(declared[n]) for n in sorted(declared)}
        return self._servers

    def _server(self, declaration: Declaration) -> Server:
        return Server(declaration, self._access, self._settings, self._approvals, self._report)

    async def _make_ready(self, server: Server, caller: Caller) -> None:
        consent = server.consent
        if server.state == "failed" and consent.given and not caller.may_ask:
            return  # A thousand children must not each try it again.
        try:
            if not (consent.given or consent.denied):
                server.launch()  # The user is not asked about a server that could not start.
            if await consent.seek(caller):
                await self._start(server)
        except Refusal as refusal:
            server.fail(refusal.message)

    async def _start(self, server: Server) -> None:
        await self._running.wait()
        if server in self._servers.values():
            await server.start(self._tasks)

    def _choose(self, servers: dict[str, Server], caller: Caller) -> dict[str, list[Tool[Any]]]:
        chosen, room = {}, MOST_TOOLS
        for name, server in servers.items():
            tools = [
                self._tool(name, model_name, listed)
                for model_name, listed in server.tools.items()
                if self._may_call(caller, name, listed)
            ]
            if len(tools) > room:
                self._report_once(
                    f"Agents get {MOST_TOOLS} MCP tools at most, so some of `{name}` are left out. "
                    "Choose among each server's tools with its `tools` key."
                )
            if tools := tools[:room]:
                chosen[name], room = tools, room - len(tools)
        return chosen

    def _tool(self, server: str, name: str, listed: Listed) -> Tool[Any]:
        return Tool(
            name,
            listed.description,
            dict[str, Json],
            partial(self._call, server, listed),
            "none" if self._only_reads(server, listed) else "write",
            schema=listed.schema,
        )

    async def _call(
        self, name: str, tool: Listed, arguments: dict[str, Json], caller: Caller
    ) -> str:
        server = self._current().get(name)
        if not server or not server.consent.given:
            problem = "was changed, and the user has not approved that" if server else "was removed"
            raise ToolError(f"Its server {problem}. Work without it.")
        if not self._may_call(caller, name, tool):
            message = "This session is read-only, and `mcp_read_only` does not list that tool."
            raise Refusal(Code.UNAUTHORIZED, f"{message} Work without it.")

        async with nullcontext() if self._only_reads(name, tool) else self._around(caller.writer):
            return await server.call(self._tasks, tool.name, arguments)

    def _may_need(self, caller: Caller, server: str) -> bool:
        return caller.sandbox != "read-only" or bool(self._read_only_patterns(server))

    def _may_call(self, caller: Caller, server: str, tool: Listed) -> bool:
        return caller.sandbox != "read-only" or self._is_vouched_for(server, tool)

    def _only_reads(self, server: str, tool: Listed) -> bool:
        return tool.claims_read_only or self._is_vouched_for(server, tool)

    def _is_vouched_for(self, server: str, tool: Listed) -> bool:
        return any(fnmatchcase(tool.name, pattern) for pattern in self._read_only_patterns(server))

    def _read_only_patterns(self, server: str) -> list[str]:
        entries = (entry.rpartition("/") for entry in self._settings.last_good().mcp_read_only)
        return [tool for name, _, tool in entries if name == server]

    def _report_once(self, *messages: str) -> None:
        for message in messages:
            if message not in self._reported:
                self._reported.add(message)
                self._report(message)


def _describe(server: Server) -> McpServerInfo:
    consent = server.consent
    return McpServerInfo(
        server.declaration.name,
        server.declaration.source,
        server.state if consent.given else "denied" if consent.denied else "needs-approval",
        server.problem,
        tuple(server.tools),
    )
