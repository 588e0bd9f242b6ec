"""Sessions and their logs as editors see them. Reading never changes anything."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.budgets import Allowance
from cadre.agent.events import Input, Outcome, ReplyEvent, StopReason
from cadre.agent.header import Isolation, Lifecycle
from cadre.agent.log import END_OF_LOG, Entry
from cadre.agent.overflow import stored_text
from cadre.agent.services import Services
from cadre.agent.sessions import not_found, parse_header
from cadre.checkout.worktrees.folders import folder_of
from cadre.config.keys import SandboxMode
from cadre.errors import Code, Refusal
from cadre.models.messages import Usage
from cadre.store.database import Row
from cadre.store.holds import WITHIN, Status
from cadre.wire.fields import Json, Positive
from cadre.wire.stored import pack, unpack

MOST_IN_A_PAGE = 1000
PREVIEW = 2000

SELECT = """
SELECT *,
    (SELECT count(*) FROM sessions AS child WHERE child.parent_id = sessions.id) AS children,
    (SELECT count(*) FROM inbox WHERE session_id = sessions.id AND data IS NOT NULL) AS pending
FROM sessions
"""


class Session(Struct, frozen=True, kw_only=True):
    id: str
    parent_id: str | None
    depth: int
    label: str
    status: Status
    stop_reason: Annotated[StopReason | None, "Present once it has settled after a turn."]
    output: Annotated[str | None, "Its last answer."]
    output_cut: Annotated[bool, "Lists and updates hold the first 2,000 characters only."]
    structured: Json | None
    error: str | None
    usage: Annotated[Usage, "Of its whole subtree."]
    budget: Allowance | None
    activity: Annotated[str | None, "What it is doing, or why it was interrupted."]
    lifecycle: Lifecycle
    provider: str
    model: Annotated[str | None, "Missing when it follows the config."]
    effort: str | None
    agent: str | None
    sandbox: SandboxMode
    write_scopes: tuple[str, ...]
    isolation: Isolation | None
    worktree: Annotated[str | None, "The folder. It goes once nothing waits there to be applied."]
    team: Annotated[bool, "It leads a team, or is a teammate."]
    run_id: Annotated[str | None, "The workflow run that it works for."]
    phase: str | None
    children: int
    pending: Annotated[int, "Input in its inbox that the model has not seen yet."]
    created_at: float
    woken_at: Annotated[float | None, "When its latest activation began."]
    updated_at: float


class SessionRef(Struct, frozen=True):
    session_id: str


class ListSessions(Struct, frozen=True):
    parent_id: Annotated[str | None, "Without it, the roots, newest first."] = None
    recursive: bool = False
    cursor: str | None = None
    limit: Annotated[Positive, "At most 1,000 come at once."] = 200


class SessionPage(Struct, frozen=True):
    sessions: tuple[Session, ...]
    next_cursor: str | None = None


class ListEvents(Struct, frozen=True):
    session_id: str
    cursor: Annotated[str | None, "A `nextCursor`, or an event's `seq` as a string."] = None
    limit: Annotated[Positive, "At most 1,000 come at once."] = 500
    backwards: Annotated[bool, "Page from the end. Each page is still oldest first."] = False


class EventPage(Struct, frozen=True):
    events: tuple[Entry, ...]
    next_cursor: str | None = None


class PendingInput(Struct, frozen=True):
    input: tuple[Input, ...]


class ContentRef(Struct, frozen=True):
    address: Annotated[str, "The `cadre://` address named in a text that was cut."]


class Content(Struct, frozen=True):
    text: str


class Views:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store

    def session(self, id: str) -> Session:
        if row := self._store.row(f"{SELECT} WHERE id = ?", id):
            return self._view(row, whole=True)
        raise not_found(id)

    def sessions(self, ids: Sequence[str]) -> list[Session]:
        """Those that still exist, oldest first."""
        sql = f"{SELECT} WHERE id IN (SELECT value FROM json_each(?)) ORDER BY number"
        return [self._view(row) for row in self._store.rows(sql, pack(ids))]

    def entries(self, id: str, past: int, limit: int, backwards: bool = False) -> list[Entry]:
        return list(map(_public, self._services.log.page(id, past, limit, backwards)))

    async def get(self, params: SessionRef) -> Session:
        """Reads one session."""
        return self.session(params.session_id)

    async def list_sessions(self, params: ListSessions) -> SessionPage:
        """Lists the roots, or the children of a session."""
        limit, parent_id = min(params.limit, MOST_IN_A_PAGE), params.parent_id
        if parent_id is None:
            subject, past = None, _position(params.cursor, END_OF_LOG)
            where = "?1 IS NULL" if params.recursive else "parent_id IS ?1"
            where += " AND number < ?2 ORDER BY number DESC"
        else:
            path = self._services.sessions.header(parent_id).path
            subject, past = path if params.recursive else parent_id, _position(params.cursor, 0)
            where = f"{WITHIN} AND path != ?1" if params.recursive else "parent_id = ?1"
            where += " AND number > ?2 ORDER BY number"

        rows = self._store.rows(f"{SELECT} WHERE {where} LIMIT ?3", subject, past, limit + 1)
        cursor = str(rows[limit - 1]["number"]) if len(rows) > limit else None
        return SessionPage(tuple(map(self._view, rows[:limit])), cursor)

    async def list_events(self, params: ListEvents) -> EventPage:
        """Reads a session's log. A fork's holds its own events only."""
        id = self._services.sessions.header(params.session_id).id
        limit = min(params.limit, MOST_IN_A_PAGE)
        past = _position(params.cursor, END_OF_LOG if params.backwards else 0)
        entries = self.entries(id, past, limit, params.backwards)
        more = entries and self._services.log.next_seq(id, entries[-1].seq, params.backwards)
        cursor = str(entries[-1].seq) if more else None
        return EventPage(tuple(sorted(entries, key=lambda entry: entry.seq)), cursor)

    async def pending(self, params: SessionRef) -> PendingInput:
        """Reads the input that waits in a session's inbox."""
        id = self._services.sessions.header(params.session_id).id
        return PendingInput(tuple(self._services.inbox.pending(id)))

    async def content(self, params: ContentRef) -> Content:
        """Reads the whole of a result or report that was cut for the model."""
        if (text := stored_text(self._store, params.address)) is None:
            raise Refusal(Code.NOT_FOUND, "Nothing is stored at that address.")
        return Content(text)

    def _view(self, row: Row, whole: bool = False) -> Session:
        header = parse_header(row["header"])
        status = self._services.holds.status(row["id"], header.path)
        ended = row["outcome"] and status == "settled"
        outcome = unpack(row["outcome"], Outcome) if ended else None
        cut = bool(outcome and not whole and len(outcome.output) > PREVIEW)
        draft = self._services.drafts.open.get(row["id"])
        worktree = header.worktree and folder_of(self._services.access.root, header.worktree)
        return Session(
            id=row["id"],
            parent_id=row["parent_id"],
            depth=header.depth,
            label=header.label,
            status=status,
            stop_reason=outcome.stop_reason if outcome else None,
            output=outcome.output[: PREVIEW if cut else None] if outcome else None,
            output_cut=cut,
            structured=outcome.structured if outcome and not cut else None,
            error=outcome.error if outcome else None,
            usage=Usage(
                row["input_tokens"], row["cached_tokens"], row["output_tokens"], row["usd"]
            ),
            budget=self._services.budgets.allowance(row["id"]),
            activity=(draft.trouble or "thinking") if draft else row["activity"],
            lifecycle=header.lifecycle,
            provider=header.provider,
            model=header.model,
            effort=header.effort,
            agent=header.agent,
            sandbox=header.sandbox,
            write_scopes=header.write_scopes,
            isolation="worktree" if worktree else None,
            worktree=str(worktree) if worktree else None,
            team=header.team,
            run_id=header.runs[-1] if header.runs else None,
            phase=header.phase,
            children=row["children"],
            pending=row["pending"],
            created_at=row["created_at"],
            woken_at=row["woken_at"],
            updated_at=row["updated_at"],
        )


def _public(entry: Entry) -> Entry:
    if isinstance(entry.event, ReplyEvent) and entry.event.native is not None:
        return replace(entry, event=replace(entry.event, native=None))
    return entry


def _position(cursor: str | None, default: int) -> int:
    if cursor is None:
        return default
    if not (cursor.isdecimal() and len(cursor) < 19):
        raise Refusal(Code.INVALID_PARAMS, "`cursor` must be the `nextCursor` of an earlier page.")
    return int(cursor)
