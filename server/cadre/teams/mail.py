"""Mail between members. It travels through their inboxes, and so arrives exactly once."""

import time
from contextlib import AbstractAsyncContextManager
from typing import Annotated, Literal, TypeAlias

from msgspec import Struct

from cadre.agent.events import MessageEvent, NoticeEvent, Sender
from cadre.agent.services import Services
from cadre.agent.sessions import new_id
from cadre.agent.views import PREVIEW
from cadre.delegation.activations import Activations
from cadre.delegation.control import Control
from cadre.errors import Code, Refusal
from cadre.teams.roster import Actor, Seat

MailStatus: TypeAlias = Literal["queued", "delivered"]

MOST_BYTES = 64 * 1024
MOST_LISTED = 200


class Mail(Struct, frozen=True):
    message_id: str
    from_: Annotated[str, "A member's name, or `user`."]
    to: str
    text: str
    text_cut: Annotated[bool, "This is its first 2,000 characters. The recipient's log has all."]
    wake: bool
    status: Annotated[MailStatus, "`delivered` once it is in the recipient's history."]
    sent_at: float


class Mailbox:
    def __init__(self, services: Services, activations: Activations, control: Control) -> None:
        self._services, self._activations, self._control = services, activations, control
        self._store, self._inbox = services.store, services.inbox

    async def send(self, actor: Actor, to: Seat, id: str, text: str, wake: bool) -> MailStatus:
        if status := self._inbox.status(to.header.id, id):
            return status
        if to.name == actor.signature:
            raise Refusal(Code.INVALID_PARAMS, f"You are {to.name}. `to` must be another member.")
        if (size := len(text.encode())) > MOST_BYTES:
            raise Refusal(
                Code.LIMIT_EXCEEDED,
                f"The message has {size:,} bytes, and the limit is {MOST_BYTES:,}. "
                "Put the text in a file, and send its path.",
            )

        most = self._services.settings.current().limits.max_pending_mail
        async with self.transaction(actor, to if wake else None):
            if status := self._inbox.status(to.header.id, id):
                return status
            if (unread := self._unread(to)) < most:
                self.post(actor, to, id, text, wake)
                return "queued"
            if wake and not self._inbox.has_waking(to.header.id):  # Or nothing would make room.
                self.notify(to, f"Mail from {actor.signature} found your mailbox full.", wake=True)
        raise Refusal(
            Code.LIMIT_EXCEEDED,
            f"{to.name} has {unread} unread messages, which is the limit "
            "(`limits.max_pending_mail`). This one was not sent. Send it when they are read.",
        )

    def transaction(self, actor: Actor, waking: Seat | None) -> AbstractAsyncContextManager[object]:
        """The user's waking mail also resumes a member that was interrupted."""
        if actor.is_user and waking:
            return self._control.addressing(waking.header.id)
        return self._store.transaction()

    def post(self, actor: Actor, to: Seat, id: str, text: str, wake: bool) -> None:
        """Inside a transaction."""
        sender = None if actor.is_user else Sender(actor.header.id, actor.name)
        header = self._services.sessions.header(to.header.id)  # It may be gone by now.
        self._activations.deliver(header, MessageEvent(id, text, sender), wake=wake, defer=True)
        self._store.execute(
            "INSERT INTO mail (team_id, session_id, message_id, sender, recipient, preview, cut, "
            "sent_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(actor.team_id, header.id, id, actor.signature, to.name),
            *(text[:PREVIEW], len(text) > PREVIEW, time.time()),
        )
        self._store.touch("team", actor.team_id)

    def notify(self, to: Seat, text: str, wake: bool, id: str | None = None) -> None:
        """Tells a member something in Cadre's own voice, inside a transaction."""
        notice = NoticeEvent(id or new_id(), text)
        self._activations.deliver(to.header, notice, wake=wake, defer=True)

    def latest(self, team_id: str) -> tuple[Mail, ...]:
        rows = self._store.rows(
            "SELECT mail.*, wake, data IS NULL AS taken FROM mail "
            "JOIN inbox USING (session_id, message_id) "
            "WHERE team_id = ? ORDER BY mail.number DESC LIMIT ?",
            *(team_id, MOST_LISTED),
        )
        return tuple(
            Mail(
                message_id=row["message_id"],
                from_=row["sender"],
                to=row["recipient"],
                text=row["preview"],
                text_cut=bool(row["cut"]),
                wake=bool(row["wake"]),
                status="delivered" if row["taken"] else "queued",
                sent_at=row["sent_at"],
            )
            for row in reversed(rows)
        )

    def _unread(self, to: Seat) -> int:
        unread: int = self._store.value(
            "SELECT count(*) FROM inbox INDEXED BY pending_input "
            "CROSS JOIN mail USING (session_id, message_id) "
            "WHERE session_id = ? AND data IS NOT NULL",
            to.header.id,
        )
        return unread
