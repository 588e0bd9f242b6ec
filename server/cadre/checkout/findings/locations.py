"""Follows the verdicts that stand: where their lines are now, and whether they are over."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import cycle, islice, product
from pathlib import Path

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct
from msgspec.structs import replace

from cadre.checkout import disk
from cadre.checkout.buffers import Buffers
from cadre.checkout.disk import Version, content_of
from cadre.checkout.editing.writes import Writes
from cadre.checkout.findings.verdicts import Case, Verdicts, identify
from cadre.checkout.git import Git
from cadre.checkout.ledger import Ledger
from cadre.checkout.text.encoding import fingerprint
from cadre.checkout.text.lines import Span, compare, follow, join, split, written
from cadre.checkout.text.merge import Conflict, is_text, merge

MOST_FOLLOWED = 30
FILES_A_SECOND = 16


class Located(Struct, frozen=True):
    """The cases of one author against one agent in one file."""

    id: str
    cases: tuple[Case, ...]
    spans: tuple[Span, ...]


class Locations:
    def __init__(
        self,
        root: Path,
        git: Git,
        buffers: Buffers,
        ledger: Ledger,
        verdicts: Verdicts,
        writes: Writes,
    ) -> None:
        self._root = root
        self._git = git
        self._buffers = buffers
        self._ledger = ledger
        self._verdicts = verdicts
        self._writes = writes
        self._located: dict[object, Located] = {}
        self._states: dict[str, object] = {}
        self._head = 0

    async def located(self) -> list[Located]:
        groups: dict[str, list[Case]] = {}
        for case in await self._uncommitted():
            groups.setdefault(identify(case.verdict), []).append(case)

        located: dict[object, Located] = {}
        states = {
            cases[0].change.file: self._state(cases[0].change.file) for cases in groups.values()
        }
        for id, cases in groups.items():
            file = cases[0].change.file
            with suppress(OSError):
                key = (*(case.number for case in cases), states[file])
                if not (found := self._located.get(key)):
                    current = await self._writes.current(file)
                    loaded = [self._load(case) for case in cases[-MOST_FOLLOWED:]]
                    spans = await run_sync(_locate, loaded, current)
                    found = Located(id, tuple(cases), tuple(spans))
                located[key] = found
        self._located, self._states = located, states
        return [found for found in located.values() if found.spans]

    async def outdated(self) -> None:
        """Returns once a commit, or a change to one of their files, may have moved them on."""
        # Nothing is watched for the sake of old findings, so this is noticed by looking.
        turns = cycle(self._states.items())
        while self._states:
            await anyio.sleep(1)
            some = islice(turns, min(len(self._states), FILES_A_SECOND))
            moved = any(self._state(file) != state for file, state in some)
            if moved or self._head != self._git.head_moved():
                return
        await anyio.sleep_forever()

    def _state(self, file: str) -> object:
        document, found = self._buffers.documents.get(file), None
        with suppress(OSError):
            found = disk.status(f"{self._root}/{file}")
        return found and disk.settled_stamp(found), document and document.unsaved

    def _load(self, case: Case) -> Case:
        before, after = map(self._ledger.load, (case.change.before, case.change.after))
        return replace(case, change=replace(case.change, before=before, after=after))

    async def _uncommitted(self) -> list[Case]:
        cases = self._verdicts.standing()
        head = self._head = self._git.head_moved() if cases else 0
        if not (older := [case for case in cases if case.head != head]):
            return cases

        names = {case.change.file: f"HEAD:./{case.change.file}" for case in older}
        contents = await run_sync(self._git.contents, list(names.values()))
        committed = []
        for case in older:
            file = case.change.file
            with suppress(OSError):
                sides = contents.get(names[file]), await self._writes.current(file)
                if await run_sync(_is_committed, self._load(case), *sides):
                    committed.append(case)
        await self._verdicts.close(committed, older, head)
        return [case for case in cases if case not in committed]


def _is_committed(case: Case, head: bytes | None, current: Version | None) -> bool:
    """HEAD has the file as the change left it, or has its lines as they are now."""
    versions = (case.change.after, current)
    if head is None:
        return None in versions
    if any(v and fingerprint(content_of(v)) == fingerprint(head) for v in versions):
        return True
    if not (is_text(case.change.after) and is_text(current)):
        return False
    uncommitted = written(compare(split(head), split(content_of(current))))
    pairs = product(_locate([case], current), uncommitted)
    return not any(start <= last and first <= end for (start, end), (first, last) in pairs)


def _locate(cases: Sequence[Case], current: Version | None) -> list[Span]:
    """Nothing for a change that has been undone by hand."""
    if cases[0].change.before == current:
        return []
    lines = split(content_of(current))
    spans: list[Span] = []
    for case in cases:
        before, after = case.change.before, case.change.after
        if after is None and current is not None:
            continue
        with suppress(Conflict):
            if current != after and merge(after, current, before) == current:
                continue
        if is_text(after) and is_text(current):
            judged = [(start, end) for start, end in case.verdict.spans]
            spans += follow(judged, compare(split(content_of(after)), lines))
        else:
            spans.append((0, 0))
    return join(spans)
