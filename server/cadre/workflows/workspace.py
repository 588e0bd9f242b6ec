"""The hooks that reach the workspace, each with the permissions of the run's parent."""

from typing import assert_never

from cadre.checkout.ledger import Ledger
from cadre.checkout.writers import Pause
from cadre.errors import Code, Refusal
from cadre.tools.shell import Finished
from cadre.tools.tool import Caller, ToolError
from cadre.wire.fields import Json
from cadre.workflows.hooks import (
    ChangedCall,
    GlobCall,
    ReadCall,
    RunCall,
    RunnableCall,
    WorkspaceCall,
)
from cadre.workflows.journal import HookResult, Journal, JournalEntry
from cadre.workflows.parts import Parts
from cadre.workflows.runs import StoredRun

UNKNOWN = "The command was interrupted, outcome unknown: it may have had some or all of its effect."
NO_SHELL = "You have no bash tool, so your scripts cannot run commands either."
MISSING = "Not found: "
INTERRUPTED, TIMED_OUT = -1, 124


class Workspace:
    def __init__(self, parts: Parts, run: StoredRun, journal: Journal) -> None:
        self._parts, self._run, self._journal = parts, run, journal
        self._lacks_shell = run.by_model and not run.parent.tool_filter.passes("bash")

    async def answer(
        self, call: WorkspaceCall, key: str, entry: JournalEntry | None, mark: int
    ) -> HookResult:
        """`mark` is where the ledger was at the script's last `changed`."""
        parts, parent = self._parts, self._run.parent
        sandbox = parts.services.permissions.sandbox(parent)
        caller = Caller(parent.writer, sandbox, may_ask=parent.lifecycle == "root")
        if isinstance(call, RunnableCall):  # Its refusal is not journaled, so a resume asks again.
            await self._require_runnable(call.command, caller)
            return HookResult()
        try:
            match call:
                case GlobCall(pattern):
                    return HookResult(await parts.search.glob(pattern, None, caller.roams))
                case ReadCall(path):  # It does not count as the parent's model having read it.
                    return HookResult(await parts.checkout.files.read(path, None, caller.roams))
                case ChangedCall():
                    return await self._changed(mark)
                case RunCall() if self._lacks_shell:
                    return HookResult(failure=NO_SHELL)
                case RunCall() if entry and not call.idempotent:
                    return HookResult(
                        _ran(Finished(INTERRUPTED, UNKNOWN), interrupted=True), failure=UNKNOWN
                    )
                case RunCall():
                    return await self._command(call, key, caller)
                case _:
                    assert_never(call)
        except (Refusal, ToolError) as error:
            missing = isinstance(error, Refusal) and error.code == Code.NOT_FOUND
            return HookResult(failure=MISSING * missing + str(error))

    async def _require_runnable(self, command: str, caller: Caller) -> None:
        try:
            if self._lacks_shell:
                raise Refusal(Code.UNAUTHORIZED, NO_SHELL)
            await self._parts.shell.check(command, caller)
        except Refusal as refusal:
            message = f"No round can be checked with `verify`. {refusal.message}"
            raise Refusal(refusal.code, message) from None

    async def _changed(self, since: int) -> HookResult:
        mark, files = await self._parts.checkout.changed_since(since)
        if self._run.kind == "ralph":  # What other sessions write is no progress of the loop's.
            rounds = set(self._journal.children())
            own = {
                change.file
                for change in Ledger(self._parts.services.store).since(since)
                if any(rounds.intersection(agent.path.split("/")) for agent in change.author.agents)
            }
            files = [file for file in files if file in own]
        return HookResult(sorted(files), mark=mark)

    async def _command(self, call: RunCall, key: str, caller: Caller) -> HookResult:
        store = self._parts.services.store
        async with store.transaction():
            self._journal.begin(key, "run")
        await store.flush()
        try:
            finished = await self._parts.shell.run(call.command, caller, call.timeout)
        except Pause:  # It comes before the command starts.
            async with store.transaction():
                self._journal.forget(key)
            raise
        return HookResult(_ran(finished))


def as_error(failure: str) -> OSError:
    """What a script gets for a call that was refused."""
    return FileNotFoundError(failure) if failure.startswith(MISSING) else OSError(failure)


def _ran(finished: Finished, interrupted: bool = False) -> Json:
    """The code is never None, which `if result["exit_code"]` would take for a success."""
    timed_out = finished.exit_code is None
    return {
        "exit_code": TIMED_OUT if timed_out else finished.exit_code,
        "output": finished.output,
        "timed_out": timed_out,
        "interrupted": interrupted,
        "truncated": finished.truncated,
    }
