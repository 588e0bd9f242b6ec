"""Follows the verdicts that stand: where their lines are now, and whether they are over."""

from contextlib import suppress
from itertools import chain, cycle, islice, product
from pathlib import Path
from typing import Literal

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
from cadre.checkout.text.lines import Span, compare, follow, join, split, surviving, written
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
        await self._follow_head()
        for case in self._verdicts.standing():
            groups.setdefault(identify(case.verdict), []).append(case)

        located: dict[object, Located] = {}
        states = {
            cases[0].change.file: self._state(cases[0].change.file) for cases in groups.values()
        }
        for id, cases in groups.items():
            file = cases[0].change.file
            with suppress(OSError):
                key = (*((case.number, case.head) for case in cases), states[file])
                found = self._located.get(key) or await self._locate(id, cases)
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

    async def _locate(self, id: str, cases: list[Case]) -> Located:
        current = await self._writes.current(cases[0].change.file)
        loaded = [self._load(case) for case in cases[-MOST_FOLLOWED:]]
        is_undone = loaded[0].change.before == current
        spans = await run_sync(lambda: [[] if is_undone else _spans(c, current) for c in loaded])
        shelved = [_shelved(case, not own) for case, own in zip(loaded, spans, strict=True)]
        await self._verdicts.update([case for case in shelved if case not in loaded])
        return Located(id, tuple(cases), tuple(join(chain(*spans))))

    async def _follow_head(self) -> None:
        """Ends the cases that a commit or a reset has settled, and shelves those of a stash."""
        cases = self._verdicts.standing()
        head = self._head = self._git.head_moved() if cases else 0
        if not (older := [case for case in cases if case.head != head]):
            return

        names = {case.change.file: f"HEAD:./{case.change.file}" for case in older}
        contents = await run_sync(self._git.contents, list(names.values()))
        has_stash = await run_sync(self._git.has_stash)
        over, kept = [], []
        for case in older:
            file, fate = case.change.file, "uncommitted"
            with suppress(OSError):
                sides = contents.get(names[file]), await self._writes.current(file)
                fate = await run_sync(_fate, self._load(case), *sides)
            if fate == "committed" or (fate == "gone" and not has_stash):
                over.append(case)
            else:
                kept.append(replace(_shelved(case, True) if fate == "gone" else case, head=head))
        await self._verdicts.close(over)
        await self._verdicts.update(kept)


def _shelved(case: Case, shelved: bool) -> Case:
    return replace(case, verdict=replace(case.verdict, shelved=shelved))


def _fate(
    case: Case, head: bytes | None, current: Version | None
) -> Literal["committed", "uncommitted", "gone"]:
    """Lines that are as HEAD has them were committed, unless the change is no longer in them."""

    def is_head(version: Version | None) -> bool:
        if version is None or head is None:
            return version is None and head is None
        return fingerprint(content_of(version)) == fingerprint(head)

    if is_head(case.change.after):
        return "committed"
    if not is_head(current):
        if head is None or not (is_text(case.change.after) and is_text(current)):
            return "uncommitted"
        uncommitted = written(compare(split(head), split(content_of(current))))
        pairs = product(_spans(case, current), uncommitted)
        if any(start <= last and first <= end for (start, end), (first, last) in pairs):
            return "uncommitted"
    return "committed" if _is_present(case, current) else "gone"


def _spans(case: Case, current: Version | None) -> list[Span]:
    """Nothing for a change that has been undone."""
    before, after = case.change.before, case.change.after
    if (after is None or case.verdict.shelved) and not _is_present(case, current):
        return []
    with suppress(Conflict):
        if current != after and merge(after, current, before) == current:
            return []
    if not (is_text(after) and is_text(current)):
        return [(0, 0)]
    return follow(_judged(case), compare(split(content_of(after)), split(content_of(current))))


def _is_present(case: Case, current: Version | None) -> bool:
    """Whether the file has any of what the change did, as the change left it."""
    after = case.change.after
    if not (is_text(after) and is_text(current)):
        return (after and after.digest) == (current and current.digest)
    hunks = compare(split(content_of(after)), split(content_of(current)))
    edits = [hunk for hunk in hunks if not hunk.cosmetic]
    removals = (start for start, end in _judged(case) if start == end)
    return bool(surviving(_judged(case), hunks)) or any(
        all(not edit.start <= line <= edit.end for edit in edits) for line in removals
    )


def _judged(case: Case) -> list[Span]:
    return [(start, end) for start, end in case.verdict.spans]
