"""Which lines differ between two texts, and which of those differences are only formatting."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple, TypeAlias

Span: TypeAlias = tuple[int, int]
"""Lines counted from zero, without the last. An empty span is the place between two lines."""

MOST_COMPARISONS = 40_000

_TOKEN = re.compile(rb"""\"[^"\n]*"|'[^'\n]*'|[\w\x80-\xff]+|\S""")
_OPTIONAL = re.compile(rb"^\xef\xbb\xbf|,(?=\s*(?:[])}]|\Z))|;(?=\s*?(?:\n|\}|\Z))")


class Hunk(NamedTuple):
    """Lines `start` to `end` of the old text became `new_start` to `new_end` of the new one."""

    start: int
    end: int
    new_start: int
    new_end: int
    cosmetic: bool = False


def split(content: bytes | None) -> list[bytes]:
    """Unlike `str.splitlines`, this breaks lines exactly where editors do."""
    return (content or b"").splitlines(keepends=True)


def differences(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """A patience diff. `difflib` alone takes minutes on a long file with repeated lines."""
    found: list[Hunk] = []
    pending = [Hunk(0, len(old), 0, len(new))]
    while pending:
        start, end, new_start, new_end, _ = pending.pop()
        while start < end and new_start < new_end and old[start] == new[new_start]:
            start, new_start = start + 1, new_start + 1
        while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
            end, new_end = end - 1, new_end - 1
        if start == end and new_start == new_end:
            continue

        anchors = _anchors(old[start:end], new[new_start:new_end])
        if not anchors:
            found.append(Hunk(start, end, new_start, new_end))
            continue
        edges = [(start + i, new_start + j) for i, j in [(-1, -1), *anchors]] + [(end, new_end)]
        for (i, j), (next_i, next_j) in pairwise(edges):
            if (next_i, next_j) != (i + 1, j + 1):
                pending.append(Hunk(i + 1, next_i, j + 1, next_j))
    return sorted(found)


def compare(old: Sequence[bytes], new: Sequence[bytes]) -> list[Hunk]:
    """The differences, with those that only reformat set apart as cosmetic."""
    coarse = differences(old, new)
    hunks = [piece for hunk in coarse for piece in _refine(old, new, hunk)]
    if len(coarse) > 1 and not all(hunk.cosmetic for hunk in hunks):
        # Rewrapping can move words across a line that did not change.
        first, last = coarse[0], coarse[-1]
        if _words(old[first.start : last.end]) == _words(new[first.new_start : last.new_end]):
            return [hunk._replace(cosmetic=True) for hunk in hunks]
    return hunks


def written(hunks: Iterable[Hunk]) -> list[Span]:
    """Where the new text really differs."""
    return join((hunk.new_start, hunk.new_end) for hunk in hunks if not hunk.cosmetic)


def follow(spans: Iterable[Span], hunks: Sequence[Hunk]) -> list[Span]:
    """Where these lines are in the new text, edited or not."""
    return join(
        (_moved(start, hunks, False), _moved(end, hunks, end > start)) for start, end in spans
    )


def surviving(spans: Iterable[Span], hunks: Sequence[Hunk]) -> set[int]:
    """The lines of the new text that are still these lines, however they are formatted."""
    lines = {line for span in follow(spans, hunks) for line in range(*span)}
    return lines.difference(*(range(*span) for span in written(hunks)))


def join(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        else:
            joined.append((start, end))
    return joined


def _moved(edge: int, hunks: Sequence[Hunk], is_end: bool) -> int:
    """Lines that were inserted right at an edge stay outside the span."""
    index = bisect_left(hunks, edge + (not is_end), key=lambda hunk: hunk.start)
    if index == 0:
        return edge
    hunk = hunks[index - 1]
    if edge >= hunk.end:
        return edge - hunk.end + hunk.new_end
    return hunk.new_end if is_end else hunk.new_start


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pairs of equal lines, in order: the most that are unique, else what `difflib` finds."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_new[line] == in_old[line] == 1}
    if not places:
        if len(old) * len(new) > MOST_COMPARISONS or in_old.keys().isdisjoint(in_new):
            return [(i, i) for i, (a, b) in enumerate(zip(old, new, strict=False)) if a == b]
        blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        return [(i + step, j + step) for i, j, size in blocks for step in range(size)]

    piles: list[int] = []
    previous: dict[int, tuple[int, int]] = {}
    for i, line in enumerate(old):
        if (j := places.get(line)) is not None:
            pile = bisect_left(piles, j)
            previous[j] = (i, piles[pile - 1] if pile else -1)
            piles[pile : pile + 1] = [j]

    anchors, j = [], piles[-1]
    while j >= 0:
        i, earlier = previous[j]
        anchors.append((i, j))
        j = earlier
    return anchors[::-1]


def _refine(old: Sequence[bytes], new: Sequence[bytes], hunk: Hunk) -> Iterator[Hunk]:
    """Splits a hunk in which some lines were edited and others only reformatted."""
    before, after = old[hunk.start : hunk.end], new[hunk.new_start : hunk.new_end]
    pieces = [Hunk(0, len(before), 0, len(after))]
    if before and after:
        pieces = differences(
            [_words([line]) for line in before], [_words([line]) for line in after]
        )
    same = _words(before) == _words(after)

    i = 0
    closing = Hunk(len(before), len(before), len(after), len(after))
    for start, end, new_start, new_end, _ in [*pieces, closing]:
        for line in range(i, start):
            at, new_at = hunk.start + line, hunk.new_start + new_start - start + line
            yield Hunk(at, at + 1, new_at, new_at + 1, cosmetic=True)
        if start < end or new_start < new_end:
            cosmetic = same or _words(before[start:end]) == _words(after[new_start:new_end])
            at, new_at = hunk.start, hunk.new_start
            yield Hunk(at + start, at + end, new_at + new_start, new_at + new_end, cosmetic)
        i = end


def _words(lines: Sequence[bytes]) -> bytes:
    """What formatters leave alone: all but spacing, kinds of quote and optional punctuation."""
    return b" ".join(_TOKEN.findall(_OPTIONAL.sub(b"", b"".join(lines)))).replace(b"'", b'"')
