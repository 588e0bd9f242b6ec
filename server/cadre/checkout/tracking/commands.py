"""The commands that agents are running, in every server: the suspects for a change."""

import time

from msgspec import Struct

from cadre.checkout.writers import OUTSIDE, Author, Writer
from cadre.store.database import Store
from cadre.store.holds import Holds

CLOCK_SLACK = 50_000_000
"""The nanoseconds by which a file system's clock may lag behind ours."""


class Suspects(Struct, frozen=True):
    author: Author
    since: int
    """When the first of their commands started, in nanoseconds."""


class Commands:
    def __init__(self, store: Store, holds: Holds) -> None:
        self._store = store
        self._holds = holds
        self._ours: set[int] = set()
        """Still running here, even while a shutdown makes this server count as dead."""

    async def start(self, writer: Writer) -> int:
        async with self._store.transaction():
            self._holds.enlist()
            [(number,)] = self._store.execute(
                "INSERT INTO commands (session_id, label, path, server, started) "
                "VALUES (?, ?, ?, ?, ?) RETURNING number",
                *(writer.session_id, writer.label, writer.path, self._holds.server, time.time_ns()),
            )
        self._ours.add(number)
        return int(number)

    async def end(self, *numbers: int) -> None:
        self._ours.difference_update(numbers)
        if numbers:
            async with self._store.transaction():
                for number in numbers:
                    self._store.execute("DELETE FROM commands WHERE number = ?", number)

    def cut_short(self) -> list[int]:
        """Those whose server ended before it could record what they did."""
        return [
            number
            for number, server in self._store.rows("SELECT number, server FROM commands")
            if number not in self._ours
            and (server == self._holds.server or not self._holds.alive(server))
        ]

    def suspects(self) -> Suspects | None:
        if not (rows := self._store.rows("SELECT * FROM commands ORDER BY number")):
            return None
        agents = dict.fromkeys(Writer(row["session_id"], row["label"], row["path"]) for row in rows)
        # Nobody knows what else has happened since a server died.
        other = OUTSIDE.other if self.cut_short() else None
        return Suspects(Author(tuple(agents), other), rows[0]["started"] - CLOCK_SLACK)
