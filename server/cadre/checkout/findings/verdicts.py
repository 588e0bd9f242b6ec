"""Judges changes as they are recorded, keeps the verdicts and tells the agents concerned."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from anyio.to_thread import run_sync
from msgspec import Struct
from msgspec.structs import replace

from cadre.checkout.claims import Claims
from cadre.checkout.findings.rules import Verdict, Work, judge
from cadre.checkout.git import Git
from cadre.checkout.ledger import Change, Ledger, parse_change
from cadre.checkout.writers import Writer
from cadre.store.blobs import digest
from cadre.store.database import Store
from cadre.store.holds import Holds
from cadre.wire.stored import pack, unpack

Tell: TypeAlias = Callable[[str, str, str], None]
"""Takes a session's id, an id for the notice and its text. A repeated id is ignored."""

MOST_FILES = 10
"""When one sweep finds the same fault in more files than this, the rest are only counted."""
MOST_STEPS = 20

ADVICE = {
    "out-of-scope-write": "Keep to your scopes, or say in your answer why you could not.",
    "foreign-write": "Read the file again before you change it, and keep the other's changes.",
    "write-collision": "Read the file again, and keep what both changes were for.",
}


class Case(Struct, frozen=True):
    """A verdict that still stands."""

    number: int
    head: int
    """The move of HEAD after which it was last found uncommitted."""
    verdict: Verdict
    change: Change


class Verdicts:
    def __init__(
        self, store: Store, holds: Holds, git: Git, claims: Claims, ledger: Ledger, tell: Tell
    ) -> None:
        self._store = store
        self._holds = holds
        self._git = git
        self._claims = claims
        self._ledger = ledger
        self._tell = tell

    async def judge(self, changes: Sequence[Change]) -> list[list[Verdict]]:
        if not changes:
            return []
        claims, ignore_case = self._claims.live(), self._claims.ignore_case
        working = self._holds.live_ids() | {claim.session_id for claim in claims}
        earlier = [self._earlier(change, working) for change in changes]
        if not claims and not any(earlier):
            return [[] for _ in changes]
        cases = list(zip(changes, earlier, strict=True))
        return await run_sync(lambda: [judge(c, claims, work, ignore_case) for c, work in cases])

    def keep(self, verdicts: Iterable[tuple[int, Verdict]]) -> None:
        """Inside a transaction. Each verdict comes with its change's place in the ledger."""
        groups: dict[str, dict[str, tuple[int, Verdict]]] = {}
        for seq, verdict in verdicts:
            groups.setdefault(identify(replace(verdict, file="")), {})[verdict.file] = (
                seq,
                verdict,
            )

        for files in groups.values():
            group = [item for item in files.values() if item[1].renamed_to not in files]
            more = f" The same goes for {len(group) - MOST_FILES:,} more files."
            shown = group[:MOST_FILES]
            for seq, verdict in shown:
                if len(group) > MOST_FILES:
                    verdict = replace(verdict, message=verdict.message + more)
                sql = "INSERT INTO verdicts SELECT NULL, seq, ?, ? FROM changes WHERE seq = ?"
                self._store.execute(sql, pack(verdict), self._git.head_moved(), seq)
            self._announce([verdict for _, verdict in shown], more * (len(group) > MOST_FILES))
            self._store.touch("finding", "")

    def standing(self) -> list[Case]:
        rows = self._store.rows(
            "SELECT * FROM verdicts CROSS JOIN changes USING (seq) "
            "WHERE undone_by IS NULL ORDER BY number"
        )
        return [Case(r["number"], r["head"], _verdict(r["data"]), parse_change(r)) for r in rows]

    def signature(self) -> object:
        """A cheap value that changes whenever the ledger or the verdicts do."""
        row = self._store.row(
            "SELECT (SELECT max(seq) FROM changes), (SELECT count(*) FROM verdicts), "
            "(SELECT seq FROM feed WHERE kind = 'finding' AND key = '')"
        )
        return row and tuple(row)

    async def update(self, cases: Sequence[Case]) -> None:
        if cases:
            async with self._store.transaction():
                for case in cases:
                    sql = "UPDATE verdicts SET head = ?, data = ? WHERE number = ?"
                    self._store.execute(sql, case.head, pack(case.verdict), case.number)

    async def close(self, cases: Sequence[Case]) -> None:
        """Ends them for good."""
        if cases:
            async with self._store.transaction():
                for case in cases:
                    self._store.execute("DELETE FROM verdicts WHERE number = ?", case.number)
                self._store.touch("finding", "")

    def _earlier(self, change: Change, working: set[str]) -> list[Work]:
        author = change.author
        if author.other or change.before is None:
            return []
        others = working - {agent.session_id for agent in author.agents}
        changes: dict[Writer, list[Change]] = {}
        for earlier in self._ledger.made_by(others, change.file) if others else ():
            writer = earlier.author.agents[0]
            if not any(self._handed_over(earlier, writer, agent) for agent in author.agents):
                changes.setdefault(writer, []).append(earlier)
        return [Work(w, self._ledger.steps(own)[-MOST_STEPS:]) for w, own in changes.items()]

    def _handed_over(self, change: Change, parent: Writer, child: Writer) -> bool:
        """What a parent wrote before it delegated is what the child was given to work on."""
        sql = "SELECT at <= created_at FROM changes, sessions WHERE seq = ? AND sessions.id = ?"
        is_below = child.path.startswith(parent.path)
        return is_below and bool(self._store.value(sql, change.seq, child.session_id))

    def _announce(self, verdicts: list[Verdict], more: str) -> None:
        for first in verdicts[:1]:
            text = " ".join(verdict.message for verdict in verdicts) + more
            notice = digest(" ".join(map(identify, verdicts)).encode())
            for writer in filter(None, [*first.author.agents, first.party]):
                advice = f"You are {writer.label}. {ADVICE[first.code]}"
                self._tell(writer.session_id, notice, f"{text} {advice}")


def identify(verdict: Verdict) -> str:
    """The same for every time that one author does one kind of wrong to one agent in one file."""
    agents = [agent.session_id for agent in verdict.author.agents]
    party = verdict.party and verdict.party.session_id
    return digest(repr((verdict.code, verdict.file, agents, verdict.author.other, party)).encode())


@lru_cache(maxsize=4096)
def _verdict(stored: str) -> Verdict:
    return unpack(stored, Verdict)
