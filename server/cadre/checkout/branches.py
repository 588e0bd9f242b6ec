"""Keeps work on the git branch that it was meant for."""

from cadre.checkout.buffers import Buffers
from cadre.checkout.git import Git
from cadre.checkout.writers import Pause, Writer
from cadre.errors import Code, Refusal
from cadre.store.database import Store
from cadre.store.holds import lineage


class Branches:
    def __init__(self, store: Store, git: Git, buffers: Buffers) -> None:
        self._store = store
        self._git = git
        self._buffers = buffers

    async def adopt(self, root_id: str) -> None:
        """Records the current branch as the one that this root works on."""
        if (branch := self._git.branch()) and branch != self._recorded(root_id):
            async with self._store.transaction():
                sql = "REPLACE INTO branches SELECT id, ? FROM sessions WHERE id = ?"
                self._store.execute(sql, branch, root_id)

    async def require(self, writer: Writer) -> None:
        """Before a write or a command."""
        root_id = lineage(writer.path)[0]
        recorded = self._recorded(root_id)
        if recorded is None:
            await self.adopt(root_id)
        elif switch := self._switch(recorded):
            raise Pause(f"{switch} Switch back and resume, or resume here and confirm.")

    async def resume(self, root_id: str, confirmed: bool) -> None:
        await self.confirm(self._recorded(root_id), "Resume", confirmed)
        await self.adopt(root_id)

    async def confirm(self, recorded: str | None, action: str, confirmed: bool) -> None:
        """Returns if the checkout is on the recorded branch, or the user wants to go on anyway."""
        if confirmed or not (switch := self._switch(recorded)):
            return
        editor, yes = self._buffers.editor, f"{action} here"
        if not editor or await editor.choose(f"{switch} {yes}?", yes, "Cancel") != yes:
            fix = f"Switch back, or confirm that you want to {action.lower()} here."
            raise Refusal(Code.BRANCH_CHANGED, f"{switch} {fix}")

    def _switch(self, recorded: str | None) -> str | None:
        branch = self._git.branch()
        if recorded and branch and recorded != branch:
            return f"This work was done on {recorded}, and the checkout is now on {branch}."
        return None

    def _recorded(self, root_id: str) -> str | None:
        sql = "SELECT branch FROM branches WHERE session_id = ?"
        branch: str | None = self._store.value(sql, root_id)
        return branch
