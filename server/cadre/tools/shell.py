"""Runs commands where their caller may run them, and the `bash` tool."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from typing import Annotated

import anyio
from msgspec import Struct

from cadre.checkout.access import Access
from cadre.checkout.writers import Writer
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal
from cadre.tools.approvals import Approvals
from cadre.tools.environment import child_environment, conceal_own_secrets, hide_keys, model_keys
from cadre.tools.interpreter import invocation, shell_name
from cadre.tools.output import Output
from cadre.tools.process import execute
from cadre.tools.sandbox.sandbox import Sandbox
from cadre.tools.tool import Caller, Tool
from cadre.wire.fields import Within
from cadre.wire.schema import schema_of

TOOL_TIMEOUT = 120
LONGEST_TIMEOUT = 3600

BLOCKED_WRITE = r"Read-only file system|EROFS|resource busy|Operation not permitted"
BLOCKED_NETWORK = (
    r"Network is unreachable|Could not resolve|name resolution|Name or service not known"
    r"|nodename nor servname|ENOTFOUND|EAI_AGAIN|ENETUNREACH|dns error|no such host"
)
NO_NETWORK = "The sandbox has no network."


class Finished(Struct, frozen=True):
    exit_code: int | None
    """None if it timed out."""
    output: str
    truncated: bool = False

    @property
    def ending(self) -> str:
        return "timed out" if self.exit_code is None else f"exited with {self.exit_code}"


class Bash(Struct, frozen=True):
    command: Annotated[str, Within(1, 100_000)]
    timeout: Annotated[float | None, Within(0.001, LONGEST_TIMEOUT), "seconds, default 120"] = None
    escalate: Annotated[str | None, "why it must leave the sandbox; the user is asked"] = None


class Shell:
    def __init__(
        self,
        access: Access,
        settings: Settings,
        approvals: Approvals,
        around: Callable[[Writer], AbstractAsyncContextManager[object]],
    ) -> None:
        self._access = access
        self._settings = settings
        self._approvals = approvals
        self._around = around
        self._sandbox = Sandbox(access, settings)

    async def run(
        self,
        command: str,
        caller: Caller,
        timeout: float | None = None,
        escalate: str | None = None,
    ) -> Finished:
        """The timeout starts once the command is allowed."""
        if caller.writer.isolated and not self._access.worktree:
            raise Refusal(
                Code.UNAUTHORIZED,
                f"That command would run in the main checkout, and {caller.writer.label} works in "
                "a worktree. It can be run once the user has applied those changes.",
            )
        config = self._settings.current()
        arguments, variables = invocation(command, self._access)
        confined = await self._must_confine(command, caller, escalate)
        writes = not confined or caller.sandbox != "read-only"
        output, code = Output(), None

        async with self._around(caller.writer) if writes else nullcontext():
            with anyio.move_on_after(timeout or LONGEST_TIMEOUT):
                if confined:
                    code = await self._sandbox.run(arguments, output.take, writable=writes)
                else:
                    conceal_own_secrets(config)
                    root, environment = self._access.root, child_environment(config) | variables
                    code = await execute(arguments, root, environment, output.take, kept=True)

        text = hide_keys(output.text(), model_keys(config))
        if confined and code and (cause := _obstacle(text, caller, config.network)):
            way = "run it again with `escalate`" if caller.may_ask else "ask your parent to run it"
            text = f"{text.rstrip()}\n[{cause} If the task needs this, {way}.]\n"
            # Not for writes: those are mostly git commands, which would undo a sibling's work.
            if cause == NO_NETWORK and not caller.may_ask:
                self._approvals.offer(command, caller, "it needs the network")
        return Finished(code, text, truncated=bool(output.dropped))

    async def check(self, command: str, caller: Caller) -> None:
        """Refuses now what `run` would refuse without asking anyone."""
        if not self._may_leave(command, caller) and (problem := await self._sandbox.problem()):
            with _explained_by(problem):
                self._approvals.check(command, caller)

    def tool(self, may_ask: bool) -> Tool[Bash]:
        schema = schema_of(Bash)
        if not may_ask:
            del schema["properties"]["escalate"]

        description = (
            f"Run a {shell_name(self._access)} command from the workspace root. No input. "
            "Its background processes end with it."
        )
        return Tool("bash", description, Bash, self._bash, "write", schema=schema)

    async def sandbox_problem(self) -> str | None:
        """Why commands cannot be sandboxed here, and the fix."""
        return await self._sandbox.problem()

    async def aclose(self) -> None:
        await self._sandbox.aclose()

    async def _bash(self, arguments: Bash, caller: Caller) -> str:
        timeout = arguments.timeout or TOOL_TIMEOUT
        finished = await self.run(arguments.command, caller, timeout, arguments.escalate)

        output = finished.output.rstrip()
        if finished.exit_code == 0:
            return output or "(no output)"
        if finished.exit_code is None:
            return f"{output}\n[timed out: killed after {timeout:g} s]".lstrip("\n")
        return f"{output}\n[exit code {finished.exit_code}]".lstrip("\n")

    async def _must_confine(self, command: str, caller: Caller, escalate: str | None) -> bool:
        if self._may_leave(command, caller):
            return False
        if escalate and escalate.strip():
            await self._approvals.require(command, caller, escalate)
            return False
        if not (problem := await self._sandbox.problem()):
            return True

        with _explained_by(problem):
            await self._approvals.require(command, caller, "no sandbox works here")
        return False

    def _may_leave(self, command: str, caller: Caller) -> bool:
        return caller.roams or self._approvals.allows(command, caller)


@contextmanager
def _explained_by(problem: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{refusal.message} {problem}") from None


def _obstacle(output: str, caller: Caller, network: bool) -> str | None:
    """What a failed command seems to have run into."""
    ending = output[-4000:]
    if not network and re.search(BLOCKED_NETWORK, ending):
        return NO_NETWORK
    if not network and re.search("Connection refused|ECONNREFUSED", ending):
        return "Each sandboxed command has its own localhost, without the user's services."
    if not re.search(BLOCKED_WRITE, ending):
        return None
    if caller.sandbox == "read-only":
        return "This session is read-only: only $TMPDIR is writable."
    return "The sandbox lets you write only $TMPDIR and the workspace, but not .git or hooks."
