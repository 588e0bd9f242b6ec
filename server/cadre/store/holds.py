"""Root locks: which server runs which work.

Live work has a hold that names its server, and each server keeps one file locked for as long as it
lives. So a root belongs to the living server with a hold in its tree, and work whose server is
dead was interrupted. Nothing has to be written when a server ends.

A path is the session ids from a root down, each followed by a slash.
"""

import secrets
from contextlib import suppress
from typing import Literal, TypeAlias, get_args

from filelock import BaseFileLock, FileLock, Timeout
from msgspec import Struct

from cadre.errors import Code, Refusal, StoreFailure
from cadre.store.database import Store

Status: TypeAlias = Literal["running", "waiting", "settled", "interrupted"]
Signal: TypeAlias = Literal["wake", "retry", "resume", "interrupt", "stop", "sweep"]
"""From the weakest up. `retry` takes up a turn that stopped at a budget, and `resume` any that was
cut short. `sweep` is a stop that comes down from an ancestor."""

WITHIN = "path >= ?1 AND path < ?1 || '~'"
"""SQL for the subtree whose path is the first parameter."""


def lineage(path: str) -> list[str]:
    return path.split("/")[:-1]


def root_path(path: str) -> str:
    return path[: path.index("/") + 1]


class Hold(Struct, frozen=True):
    id: str
    kind: str
    path: str
    server: str
    pool: str | None
    busy: bool
    signal: Signal | None
    sweep_from: str | None
    """The path of the subtree that the signal is for."""


class Holds:
    def __init__(self, store: Store) -> None:
        self.server = secrets.token_hex(8)
        self._store = store
        self._lock: BaseFileLock | None = None
        self._others: set[str] = set()
        self._dead: set[str] = set()

    def get(self, id: str) -> Hold | None:
        row = self._store.row("SELECT * FROM holds WHERE id = ?", id)
        return Hold(**row) if row else None

    def within(self, path: str) -> list[Hold]:
        """Children come before their parents."""
        rows = self._store.rows(f"SELECT * FROM holds WHERE {WITHIN} ORDER BY path DESC", path)
        return [Hold(**row) for row in rows]

    def live_ids(self) -> set[str]:
        """Every session and run that some living server works on."""
        rows = self._store.rows("SELECT id, server FROM holds")
        living = {server for server in {row["server"] for row in rows} if self.alive(server)}
        return {row["id"] for row in rows if row["server"] in living}

    def is_live(self, id: str) -> bool:
        return self.status(id) in ("running", "waiting")

    def live_within(self, path: str, besides: str = "") -> bool:
        return self._living_server(path, besides) is not None

    def count(self, path: str, pool: str | None = None) -> int:
        sql = f"SELECT count(*) FROM holds WHERE {WITHIN} AND (?2 IS NULL OR pool = ?2)"
        return self._store.value(sql, path, pool) or 0

    def count_children(self, path: str) -> int:
        sql = f"SELECT count(*) FROM holds WHERE {WITHIN} AND path != ?1"
        return self._store.value(sql, path) or 0

    def status(self, id: str, path: str | None = None) -> Status:
        """With a path, work below it counts too."""
        if own := self._store.row("SELECT server, busy FROM holds WHERE id = ?", id):
            if not self.alive(own["server"]):
                return "interrupted"
            return "running" if own["busy"] else "waiting"
        if path and self._store.value(f"SELECT 1 FROM holds WHERE {WITHIN} LIMIT 1", path):
            return "waiting" if self.live_within(path) else "interrupted"
        return "settled"

    def owner(self, path: str) -> str:
        """The server that runs this path's root: the living one that does already, else us."""
        return self._living_server(root_path(path)) or self.server

    def require_owner(self, path: str) -> None:
        if self.owner(path) != self.server:
            raise Refusal(
                Code.OWNED_ELSEWHERE,
                f"Session {lineage(path)[0]} is running in another window or terminal. "
                "Do this there, or wait until its work has settled.",
            )

    def take(self, id: str, kind: str, path: str, pool: str | None, signal: Signal) -> bool:
        """Marks work as live. False if another server owns its root, and is asked to run it."""
        owner = self.owner(path)
        ours = owner == self.server
        if ours:
            self.enlist()
        self._store.execute(
            "REPLACE INTO holds (id, kind, path, server, pool, busy, signal) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(id, kind, path, owner, pool, signal == "resume", None if ours else signal),
        )
        self._touch(id, kind, path)
        return ours

    def mark(self, id: str, busy: bool) -> None:
        sql = "UPDATE holds SET busy = ?1 WHERE id = ?2 AND busy != ?1 RETURNING kind"
        for (kind,) in self._store.execute(sql, busy, id).fetchall():
            self._store.touch(kind, id)

    def release(self, id: str) -> None:
        sql = "DELETE FROM holds WHERE id = ? RETURNING kind, path"
        for kind, path in self._store.execute(sql, id).fetchall():
            self._touch(id, kind, path)

    def suspend(self, id: str) -> None:
        """Leaves one piece of work as a crash would, by naming no server for it."""
        sql = "UPDATE holds SET server = '', signal = NULL WHERE id = ? RETURNING kind, path"
        for kind, path in self._store.execute(sql, id).fetchall():
            self._touch(id, kind, path)

    def signal(self, hold: Hold, signal: Signal, sweep_from: str | None) -> None:
        """Leaves word for the server that has the hold, unless a stronger word waits there."""
        strength = (None, *get_args(Signal)).index
        if strength(signal) >= strength(hold.signal):
            sql = "UPDATE holds SET signal = ?, sweep_from = ? WHERE id = ?"
            self._store.execute(sql, signal, sweep_from, hold.id)

    def clear_signal(self, id: str) -> None:
        self._store.execute("UPDATE holds SET signal = NULL, sweep_from = NULL WHERE id = ?", id)

    def signalled(self) -> list[Hold]:
        sql = "SELECT * FROM holds WHERE server = ? AND signal IS NOT NULL ORDER BY path DESC"
        return [Hold(**row) for row in self._store.rows(sql, self.server)]

    def alive(self, server: str) -> bool:
        if server == self.server:
            return True
        # The name comes from the database, which may have come with a cloned repository.
        if server in self._dead or not server.isalnum():
            return False

        file = self._store.folder / f"server-{server}.lock"
        try:
            if file.exists():
                with FileLock(file, blocking=False):
                    pass
                file.unlink(missing_ok=True)
        except Timeout:
            self._others.add(server)
            return True
        except OSError:
            pass  # A folder that we cannot write to has no server of ours in it.
        self._dead.add(server)
        return False

    async def notice_deaths(self) -> None:
        """Puts the work of servers that we saw alive, and that have since died, on the feed."""
        for server in [server for server in self._others if not self.alive(server)]:
            self._others.discard(server)
            await self._report(server)

    def abandon(self) -> None:
        """Does to our work what a crash would: from now on it reads as interrupted."""
        if self._lock:
            self._lock.release()
            with suppress(OSError):
                (self._store.folder / f"server-{self.server}.lock").unlink()
        self._others.add(self.server)
        self._dead.add(self.server)
        self.server, self._lock = secrets.token_hex(8), None
        self._store.announce()

    async def _report(self, server: str) -> None:
        if rows := self._store.rows("SELECT * FROM holds WHERE server = ?", server):
            async with self._store.transaction():
                for row in rows:
                    self._touch(row["id"], row["kind"], row["path"])

    def enlist(self) -> None:
        """Makes this server count as alive to others."""
        file = self._store.folder / f"server-{self.server}.lock"
        if self._lock and file.exists():
            return
        if self._lock:  # Its file was removed.
            self._lock.release()
        try:
            lock = FileLock(file)
            lock.acquire()
        except OSError as error:
            fix = "Check that the folder is writable and has space."
            raise StoreFailure(f"Cannot create {file}: {error.strerror}. {fix}") from error
        self._lock = lock

    def _living_server(self, path: str, besides: str = "") -> str | None:
        sql = f"SELECT server FROM holds WHERE {WITHIN} AND id != ?2 LIMIT 1"
        first: str | None = self._store.value(sql, path, besides)
        if first is None or self.alive(first):
            return first
        sql = f"SELECT DISTINCT server FROM holds WHERE {WITHIN} AND id != ?2"
        return next(
            (row[0] for row in self._store.rows(sql, path, besides) if self.alive(row[0])), None
        )

    def _touch(self, id: str, kind: str, path: str) -> None:
        self._store.touch(kind, id)
        for ancestor in lineage(path):
            self._store.touch("session", ancestor)
