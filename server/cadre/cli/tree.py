"""The live tree of agents. It never outgrows the terminal, however many there are."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from cadre.agent.views import Session
from cadre.cli.wording import FAILURES, spending, state
from cadre.wire.text import one_line, printable

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
MOST_ROWS = 20
MARKS = {"waiting": ("…", "cyan"), "completed": ("✓", "green")} | dict.fromkeys(
    FAILURES, ("✗", "red")
)
AT_REST = ("■", "yellow")


class LiveTree:
    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._live: Live | None = None

    def draw(self, lines: Sequence[str], sessions: dict[str, Session]) -> None:
        if self._live is None:
            self._live = Live(console=self._console, auto_refresh=False)
            self._live.start()
        if lines:
            self._console.print(Text(printable("\n".join(lines))))
        room = max(1, min(MOST_ROWS, self._console.height - 3))
        self._live.transient = len(sessions) < 2
        self._live.update(Group(*_rows(sessions, room)), refresh=True)

    def leave(self) -> None:
        """The tree stays on the screen as it last was, if it is more than its root."""
        if live := self._live:
            self._live = None
            live.stop()


def _rows(sessions: dict[str, Session], room: int) -> Iterator[Text]:
    shown = _most_telling(sessions, room)
    below: dict[str | None, list[Session]] = defaultdict(list)
    for session in sessions.values():
        if session.id in shown:
            below[session.parent_id if session.parent_id in shown else None].append(session)

    def branch(parent_id: str, indent: str) -> Iterator[Text]:
        for child in below[parent_id]:
            fork, rail = ("└ ", "  ") if child is below[parent_id][-1] else ("├ ", "│ ")
            yield _row(indent + fork, child)
            yield from branch(child.id, indent + rail)

    for top in below[None]:
        yield _row("", top)
        yield from branch(top.id, "")

    if hidden := Counter(state(s) for s in sessions.values() if s.id not in shown):
        counts = ", ".join(f"{number:,} {name}" for name, number in hidden.most_common())
        yield Text(f"  and {hidden.total():,} more: {counts}", "dim", no_wrap=True)


def _most_telling(sessions: dict[str, Session], room: int) -> set[str]:
    """Parents, then those at work, then failures, then the newest."""

    def rank(session: Session) -> tuple[bool, bool, bool, float]:
        failed = session.stop_reason in FAILURES
        return session.children > 0, session.status != "settled", failed, session.created_at

    return {session.id for session in sorted(sessions.values(), key=rank)[-room:]}


def _row(indent: str, session: Session) -> Text:
    mark = MARKS.get(state(session), AT_REST)
    detail = state(session)
    if session.status == "running":
        mark = SPINNER[int(time.monotonic() * 10) % len(SPINNER)], "cyan"
        detail = one_line(session.activity or detail, 200)
    return Text.assemble(
        (indent, "dim"),
        mark,
        (f" {one_line(session.label, 40)}", "bold"),
        (f"  {session.id[:6]}  {spending(session.usage)}  ", "dim"),
        detail,
        no_wrap=True,
        overflow="ellipsis",
    )
