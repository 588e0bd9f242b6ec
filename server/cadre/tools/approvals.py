"""Asks the user before a command or an MCP server runs unconfined, and remembers "always"."""

import hashlib
import logging
import os
import re
import secrets
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct, field

from cadre.config.settings import Settings, data_folder
from cadre.errors import Code, Refusal
from cadre.store.blobs import digest
from cadre.tools.allowlist import is_listed
from cadre.tools.tool import Caller
from cadre.wire.fields import NoParams

Answer: TypeAlias = Literal["once", "always", "deny"]

LONGEST_COMMAND = 700
"""VS Code cuts a notification at 1,000 characters, and the user must see all that they allow."""
MOST_OFFERS = 20
READ_ONLY, SERVER = ".read-only", ".mcp"
"""The endings of the grants that are not for an ordinary session's command."""


class Approval(Struct, frozen=True):
    id: str
    session_id: str
    label: str
    command: Annotated[str, "The whole command, on one line, with invisible characters spelt out."]
    reason: str
    waiting: Annotated[bool, "False if a child was refused already, and `always` is on offer."]
    question: Annotated[str, "All of it as one line, to put to the user."]


class ApprovalList(Struct, frozen=True):
    approvals: tuple[Approval, ...]


class AnswerApproval(Struct, frozen=True):
    approval_id: str
    answer: Annotated[Answer, "`always` holds for this exact command, in this project."]


class _Open(Struct):
    approval: Approval
    command: str
    grant: Path
    asking: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    closed: anyio.Event = field(default_factory=anyio.Event)
    answer: Answer = "deny"


class Approvals:
    def __init__(self, root: Path, settings: Settings, on_change: Callable[[], None]) -> None:
        self._root = root
        self._settings = settings
        self._on_change = on_change
        self._open: dict[str, _Open] = {}
        self._user: tuple[TaskGroup, Callable[[Approval], Awaitable[Answer]]] | None = None

    async def serve(self, ask: Callable[[Approval], Awaitable[Answer]]) -> None:
        """Until this is cancelled there is somebody to ask."""
        async with anyio.create_task_group() as tasks:
            self._user = (tasks, ask)
            try:
                for entry in self._open.values():
                    tasks.start_soon(self._put, entry, ask)
                await anyio.sleep_forever()
            finally:
                self._user = None
                for entry in tuple(self._open.values()):
                    self._close(entry, "deny")

    def pending(self) -> tuple[Approval, ...]:
        return tuple(entry.approval for entry in self._open.values())

    async def list(self, params: NoParams) -> ApprovalList:
        """Lists the commands that wait for an answer, and those that children were refused."""
        return ApprovalList(self.pending())

    async def answer(self, params: AnswerApproval) -> None:
        """Allows a command once or always, or denies it."""
        if not (entry := self._open.get(params.approval_id)):
            message = f"Approval {params.approval_id} is not open. It was answered or withdrawn."
            raise Refusal(Code.NOT_FOUND, message)
        if params.answer == "once" and not entry.approval.waiting:
            message = "That command was refused already, so nothing waits. Answer always or deny."
            raise Refusal(Code.INVALID_STATE, message)
        self._settle(entry, params.answer)

    def allows(self, command: str, caller: Caller) -> bool:
        """Whether the user has said beforehand that this may run outside the sandbox."""
        if os.path.exists(self._grant(command, READ_ONLY)):
            return True
        return caller.sandbox != "read-only" and (
            is_listed(command, self._settings.current().allow_commands)
            or os.path.exists(self._grant(command))
        )

    async def require(self, command: str, caller: Caller, reason: str) -> None:
        """Returns once the user has allowed the command."""
        grant = self._grant(command)
        if caller.sandbox == "read-only":
            grant, reason = self._grant(command, READ_ONLY), f"a read-only session; {reason}"

        if not caller.may_ask and _fits(command):
            self._offer(command, grant, caller, reason)
        self.check(command, caller)
        if await self._ask(command, grant, caller, reason) == "deny":
            raise _not_run("the user did not allow it. Do not try another way around that.")

    def check(self, command: str, caller: Caller) -> None:
        """Refuses a command that cannot be put to the user."""
        if not _fits(command):
            raise _not_run(
                "it needs the user's approval, and is too long to show them in full "
                f"(over {LONGEST_COMMAND} characters). Shorten it, or put its text in a file."
            )
        if not caller.may_ask:
            raise _not_run(
                "a child cannot run commands outside the sandbox. Ask your parent to run it, or "
                "work without it. The user can add it to `allow_commands`."
            )
        if not self._user:
            raise _not_run(
                "it needs the user's approval, and there is nobody to ask. Work without it, "
                "unless the user adds it to `allow_commands`."
            )

    def offer(self, command: str, caller: Caller, reason: str) -> None:
        """Shows the user a child's command that the sandbox stopped, with "always" on offer."""
        if caller.sandbox != "read-only" and _fits(command):
            self._offer(command, self._grant(command), caller, reason)

    def allows_server(self, definition: str) -> bool:
        return os.path.exists(self._grant(definition, SERVER))

    async def ask_for_server(
        self, definition: str, shown: str, caller: Caller, reason: str
    ) -> Answer | None:
        """None for a child, which does not wait: the user is offered "always" instead."""
        grant = self._grant(definition, SERVER)
        if not _fits(shown):
            message = f"It is too long to show for approval (over {LONGEST_COMMAND} characters)."
            raise Refusal(Code.LIMIT_EXCEEDED, f"{message} Define it in your own config.")
        if not self._user:
            message = "It needs your approval, and there is nobody to ask."
            advice = "Allow it always in an editor or a terminal, or define it in your own config."
            raise Refusal(Code.UNAUTHORIZED, f"{message} {advice}")
        if caller.may_ask:
            return await self._ask(shown, grant, caller, reason)
        self._offer(shown, grant, caller, reason)
        return None

    async def _ask(self, command: str, grant: Path, caller: Caller, reason: str) -> Answer:
        entry = self._add(command, grant, caller, reason)
        try:
            await entry.closed.wait()
        finally:
            self._close(entry, "deny")
        return entry.answer

    def _offer(self, command: str, grant: Path, caller: Caller, reason: str) -> None:
        offers = [entry for entry in self._open.values() if not entry.approval.waiting]
        if all(entry.grant != grant for entry in offers):
            if len(offers) >= MOST_OFFERS:
                self._close(offers[0], "deny")
            self._add(command, grant, caller, reason)

    def _add(self, command: str, grant: Path, caller: Caller, reason: str) -> _Open:
        label, shown = _visible(caller.writer.label)[:40], _visible(command)
        reason = _visible(reason)[:180]
        wish = "asks to run" if caller.may_ask else "was not allowed to run"
        approval = Approval(
            id=secrets.token_hex(6),
            session_id=caller.writer.session_id,
            label=label,
            command=shown,
            reason=reason,
            waiting=caller.may_ask,
            question=f"{label} {wish} this outside the sandbox ({reason}): {shown}",
        )
        self._open[approval.id] = entry = _Open(approval, command, grant)
        if self._user:
            tasks, ask = self._user
            tasks.start_soon(self._put, entry, ask)
        self._on_change()
        return entry

    async def _put(self, entry: _Open, ask: Callable[[Approval], Awaitable[Answer]]) -> None:
        answer: Answer = "deny"
        with entry.asking:
            try:
                answer = await ask(entry.approval)
                self._settle(entry, answer)
            except Exception:
                logging.getLogger(__name__).exception("Cannot ask for an approval, or keep it")
                self._close(entry, answer)

    def _settle(self, entry: _Open, answer: Answer) -> None:
        if answer == "always" and not entry.closed.is_set():
            try:
                entry.grant.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                entry.grant.write_text(f"{self._root}\n{entry.command}\n", "utf-8", "replace")
            except OSError as error:
                message = f"Cannot keep the approval in {entry.grant.parent}: {error.strerror}."
                raise Refusal(Code.STORE_FAILED, f"{message} Mend that, or allow once.") from None
            for twin in [other for other in self._open.values() if other.grant == entry.grant]:
                self._close(twin, answer)
        self._close(entry, answer)

    def _close(self, entry: _Open, answer: Answer) -> None:
        if self._open.pop(entry.approval.id, None):
            entry.answer = answer
            entry.asking.cancel()
            entry.closed.set()
            self._on_change()

    def _grant(self, command: str, ending: str = "") -> Path:
        """One file for each "always", so that servers need no lock and users can delete one."""
        project = digest(os.fsencode(os.path.realpath(self._root)))
        name = hashlib.sha256(command.strip().encode()).hexdigest()
        return data_folder() / "approvals" / project / (name + ending)


def _visible(text: str) -> str:
    """One line in which nothing is hidden: no control code, no change of direction, no link."""

    def spell(match: re.Match[str]) -> str:
        character = match[0]
        if character == "\n":
            return "⏎"
        honest = character.isprintable() and character not in "⏎("
        return character if honest else f"<U+{ord(character):04X}>"

    return re.sub(r"[^ -~]|(?<=\])\(", spell, text)


def _fits(command: str) -> bool:
    return len(_visible(command)) <= LONGEST_COMMAND


def _not_run(why: str) -> Refusal:
    return Refusal(Code.UNAUTHORIZED, f"The command was not run: {why}")
