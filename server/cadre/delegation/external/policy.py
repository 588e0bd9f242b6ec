"""What an external agent may do, as far as it asks. No answer waits for the user."""

import os
import sys
from pathlib import Path

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.checkout import Checkout
from cadre.errors import Code, Refusal
from cadre.tools.approvals import Approvals
from cadre.tools.sandbox import seatbelt
from cadre.tools.tool import Caller

WRITABLE_BUT_FOR = '(version 1) (allow default) (deny file-write* (subpath (param "FOLDER")))'


class Policy:
    """Each method returns if the agent may go ahead, and raises a `Refusal` if not."""

    def __init__(
        self,
        access: Access,
        checkout: Checkout,
        approvals: Approvals,
        caller: Caller,
        network: bool,
    ) -> None:
        self.access, self.checkout, self.caller = access, checkout, caller
        self.folder = access.root
        """Where the agent works."""
        self.read_only = caller.sandbox == "read-only"
        self._approvals, self._network = approvals, network
        self._read_through_us: set[str] = set()

    async def read_file(self, path: str) -> str:
        text = await self.checkout.files.read(path, self.caller.writer, self.caller.roams)
        self._read_through_us.add(self._name(path))
        return text

    async def write_file(self, path: str, content: str) -> None:
        self.caller.require_writing()
        await self.checkout.files.write(path, content, self.caller.writer, self.caller.roams)

    def permit_reading(self, path: str) -> Path:
        """Gives the real path that it judged."""
        return self.access.resolve(path, anywhere=self.caller.roams)

    async def permit_writing(self, *paths: str) -> None:
        self.caller.require_writing()
        if not paths:
            self.permit_other("change files that it does not name")
        for path in paths:
            file = self._name(path, write=True)
            if file not in self._read_through_us and self.checkout.buffers.unsaved(file):
                message = f"{file} has unsaved text in the editor. Ask the user to save it."
                raise Refusal(Code.STALE_REVISION, message)
        await self._catch_up()

    async def permit_command(self, command: str) -> None:
        if not (self.caller.roams or self._approvals.allows(command, self.caller)):
            await self._approvals.require(command, self.caller, "it is an external agent")
        await self._catch_up()

    def permit_network(self) -> None:
        if not (self.caller.roams or self._network):
            message = "This session has no network (the user's `network` setting). Work without it."
            raise Refusal(Code.UNAUTHORIZED, message)

    def permit_other(self, what: str) -> None:
        if not self.caller.roams:
            message = f"This session may not {what}, which needs `full-access`. Work without it."
            raise Refusal(Code.UNAUTHORIZED, message)

    def command_line(self, command: tuple[str, ...]) -> list[str]:
        """An agent need not ask before it writes, so for a read-only one the system forbids it."""
        name = os.path.expanduser(command[0])
        program = name if os.path.isabs(name) else self.access.program(name)
        if not (program and os.path.isfile(program)):
            raise Refusal(
                Code.INVALID_CONFIG,
                f"The program `{command[0]}` was not found. Install it outside the workspace, or "
                "give its full path in the provider's `command`.",
            )
        return [*(self._confinement() if self.read_only else ()), program, *command[1:]]

    def _confinement(self) -> list[str]:
        folder = str(self.folder)
        if sys.platform == "darwin":
            return [seatbelt.PROGRAM, "-D", f"FOLDER={folder}", "-p", WRITABLE_BUT_FOR]
        if bubblewrap := self.access.program("bwrap"):
            mounts = ["--dev-bind", "/", "/", "--ro-bind", folder, folder]
            return [bubblewrap, *mounts, "--cap-drop", "ALL", "--chdir", folder, "--"]
        raise Refusal(
            Code.UNSUPPORTED_CAPABILITY,
            "An external agent cannot be kept read-only without bubblewrap. "
            "Install that, or use `spawn`.",
        )

    def _name(self, path: str, write: bool = False) -> str:
        resolved = self.access.resolve(path, write=write, anywhere=self.caller.roams)
        return disk.name_of(resolved, self.folder)

    async def _catch_up(self) -> None:
        """Pauses if the user has switched branch, and puts the changes so far in the ledger."""
        if not self.read_only:
            async with self.checkout.command(self.caller.writer):
                pass
