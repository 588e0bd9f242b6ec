"""What a script says of its progress. It is stored when the script waits, not at each word."""

from collections import deque

from cadre.wire.codec import dumps
from cadre.wire.fields import Json
from cadre.wire.text import one_line
from cadre.workflows.journal import Journal
from cadre.workflows.parts import Parts

LOG_LINES = 50
LONGEST_LINE = 500


class Progress:
    def __init__(self, parts: Parts, run_id: str, journal: Journal) -> None:
        self._parts, self._run_id, self._journal = parts, run_id, journal
        self._log: deque[str] = deque(maxlen=LOG_LINES)
        self._logged = 0
        self._columns: dict[str, object] = {}
        self._value: str | None = None
        self._kept: list[str] = []

    def say(self, text: Json) -> None:
        self._log.append(one_line(text if isinstance(text, str) else dumps(text), LONGEST_LINE))
        self._logged += 1
        self._columns["logged"] = self._logged

    def set_phase(self, phase: str) -> None:
        self._columns["phase"] = phase

    def set_round(self, number: int, value: Json) -> None:
        self._columns["round"], self._value = number, dumps(value)

    def keep(self, key: str) -> None:
        """The script has made a call that an earlier one had made."""
        self._kept.append(key)

    async def save(self) -> None:
        if not (self._columns or self._kept):
            return
        runs = self._parts.runs
        async with self._parts.services.store.transaction():
            runs.set(self._run_id, log=dumps(list(self._log)), **self._columns)
            if self._value:
                runs.set_value(self._run_id, self._value)
            for key in self._kept:
                self._journal.keep(key)
            self._columns, self._value, self._kept = {}, None, []
