"""The hooks that reach the workspace, each with the permissions of the run's parent."""

from typing import assert_never

from cadre.checkout.writers import Pause
from cadre.errors import Refusal
from cadre.tools.files import read_text
from cadre.tools.tool import Caller, ToolError
from cadre.workflows.hooks import ChangedCall, GlobCall, ReadCall, RunCall, WorkspaceCall
from cadre.workflows.journal import Entry, Journal, Result
from cadre.workflows.parts import Parts
from cadre.workflows.runs import Record

UNKNOWN = "The command was interrupted, outcome unknown: it may have had some or all of its effect."


class Workspace:
    def __init__(self, parts: Parts, run: Record, journal: Journal) -> None:
        self._parts, self._run, self._journal = parts, run, journal

    async def answer(self, call: WorkspaceCall, key: str, entry: Entry | None, mark: int) -> Result:
        """`mark` is where the ledger was at the script's last `changed`."""
        parts, parent = self._parts, self._run.parent
        sandbox = parts.services.permissions.sandbox(parent)
        caller = Caller(parent.writer, sandbox, may_ask=parent.lifecycle == "root")
        try:
            match call:
                case GlobCall(pattern):
                    return Result(await parts.search.glob(pattern, None, sandbox == "full-access"))
                case ReadCall(path):
                    return Result(await read_text(parts.checkout, path, caller))
                case ChangedCall():
                    mark, files = await parts.checkout.changed_since(mark)
                    return Result(sorted(files), mark=mark)
                case RunCall() if entry and not call.idempotent:
                    return Result({"exit_code": None, "output": UNKNOWN}, failure=UNKNOWN)
                case RunCall():
                    return await self._command(call, key, caller)
                case _:
                    assert_never(call)
        except (Refusal, ToolError) as error:
            return Result(failure=str(error))

    async def _command(self, call: RunCall, key: str, caller: Caller) -> Result:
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
        return Result({"exit_code": finished.exit_code, "output": finished.output})
