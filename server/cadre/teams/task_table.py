"""Stores tasks, and what each member has done to them and seen of them."""

from functools import lru_cache

from cadre.agent.services import Services
from cadre.checkout.claims import Claims
from cadre.store.database import Row
from cadre.teams.graph import Graph, Snapshot, Terms
from cadre.teams.roster import Actor, Roster
from cadre.wire.stored import pack, unpack

OPEN = "status IN ('pending', 'in_progress')"


class TaskTable:
    """What writes does so inside the caller's transaction."""

    def __init__(self, services: Services, roster: Roster, claims: Claims) -> None:
        self._services, self._roster, self._claims = services, roster, claims
        self._store = services.store

    def graph(self, team_id: str) -> Graph:
        sql = "SELECT * FROM tasks WHERE team_id = ? AND status != 'deleted' ORDER BY number"
        tasks = {row["id"]: _snapshot(row) for row in self._store.rows(sql, team_id)}
        stopped = self._stopped(team_id) if tasks else {}
        return Graph(team_id, tasks, stopped, self._claims.ignore_case)

    def teams_with_open_tasks(self, limit: int) -> list[str]:
        """Those whose tasks are newest come first."""
        rows = self._store.rows(
            f"SELECT team_id FROM tasks WHERE {OPEN} "
            "GROUP BY team_id ORDER BY max(number) DESC LIMIT ?",
            limit,
        )
        return [row[0] for row in rows]

    def has_open_tasks(self, team_id: str) -> bool:
        return bool(self._store.value(f"SELECT 1 FROM tasks WHERE team_id = ? AND {OPEN}", team_id))

    def in_progress_with(self, session_ids: list[str]) -> list[Row]:
        """The team's id and the task's, for each task that one of these teammates owns."""
        sql = (
            "SELECT team_id, id FROM teammates CROSS JOIN tasks USING (team_id) "
            "WHERE session_id = ? AND owner = name AND status = 'in_progress'"
        )
        return [row for id in session_ids for row in self._store.rows(sql, id)]

    def next_id(self, team_id: str) -> str:
        count = self._store.value("SELECT count(*) FROM tasks WHERE team_id = ?", team_id)
        return f"task-{count + 1}"

    def put(self, actor: Actor, task: Snapshot) -> None:
        self._store.execute(
            "INSERT INTO tasks (team_id, id, revision, status, owner, terms, clock, changed_by) "
            "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT DO UPDATE "
            "SET revision = ?3, status = ?4, owner = ?5, terms = ?6, clock = ?7, changed_by = ?8",
            *(actor.team_id, task.id, task.revision, task.status, task.owner),
            *(pack(task.terms), self._clock(actor.team_id) + 1, actor.signature),
        )
        if actor.call:
            sql = "INSERT INTO task_calls (session_id, key, task_id) VALUES (?, ?, ?)"
            self._store.execute(sql, actor.header.id, actor.call, task.id)

    def changed_in_call(self, actor: Actor) -> Snapshot | None:
        """The task that this very tool call changed, before a crash."""
        row = self._store.row(
            "SELECT * FROM tasks WHERE team_id = ? "
            "AND id = (SELECT task_id FROM task_calls WHERE session_id = ? AND key = ?)",
            *(actor.team_id, actor.header.id, actor.call),
        )
        return _snapshot(row) if row else None

    def unseen(self, actor: Actor) -> list[Snapshot]:
        """What others changed since the member's last look, not counting this call's own."""
        rows = self._store.rows(
            "SELECT * FROM tasks WHERE team_id = ?1 AND changed_by != ?2 AND clock > coalesce("
            "(SELECT clock FROM task_looks WHERE session_id = ?3 AND key != ?4 "
            "ORDER BY clock DESC LIMIT 1), 0) ORDER BY clock",
            *(actor.team_id, actor.name, actor.header.id, actor.call),
        )
        return list(map(_snapshot, rows))

    def mark_seen(self, actor: Actor) -> None:
        sql = "INSERT OR IGNORE INTO task_looks (session_id, clock, key) VALUES (?, ?, ?)"
        self._store.execute(sql, actor.header.id, self._clock(actor.team_id), actor.call)

    def _clock(self, team_id: str) -> int:
        return self._store.value("SELECT max(clock) FROM tasks WHERE team_id = ?", team_id) or 0

    def _stopped(self, team_id: str) -> dict[str, str]:
        services, stopped = self._services, {}
        for seat in self._roster.seats(team_id)[1:]:
            status = services.holds.status(id := seat.header.id)
            if status == "interrupted":
                stopped[seat.name] = "interrupted"
            elif status == "settled" and not services.inbox.has_waking(id):
                reason = services.sessions.outcome(id)
                failed = reason and reason.stop_reason != "completed"
                stopped[seat.name] = reason.stop_reason if reason and failed else "its turn ended"
        return stopped


def _snapshot(row: Row) -> Snapshot:
    return Snapshot(row["id"], _terms(row["terms"]), row["revision"], row["status"], row["owner"])


@lru_cache(maxsize=1024)
def _terms(text: str) -> Terms:
    return unpack(text, Terms)
