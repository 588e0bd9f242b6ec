"""Three-way merges that keep everyone else's edits."""

import stat
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from cadre.checkout.disk import Version, content_of
from cadre.checkout.text.encoding import is_binary, with_newlines
from cadre.checkout.text.lines import compare, split

Step: TypeAlias = tuple[Version | None, Version | None]
"""A file before and after a change."""


class Conflict(Exception):
    """Both sides changed the same lines, in different ways."""


class _Edit(NamedTuple):
    start: int
    end: int
    lines: list[bytes]
    cosmetic: bool


def undo(steps: Sequence[Step], current: Version | None, force: bool = False) -> Version | None:
    for before, after in reversed(steps):
        current = merge(after, current, before, force)
    return current


def merge(
    base: Version | None, current: Version | None, target: Version | None, force: bool = False
) -> Version | None:
    """Does to `current` what turns `base` into `target`. With `force`, the target wins."""
    if current == base:
        return target
    if target in (base, current):
        return current

    if base and current and target:
        mode = target.mode if current.mode == base.mode else current.mode
        if current.digest in (base.digest, target.digest):
            return Version(target.digest, mode, target.content)
        if base.digest == target.digest:
            return Version(current.digest, mode, current.content)
        if is_text(base) and is_text(current) and is_text(target):
            contents = content_of(base), content_of(current), content_of(target)
            return Version.of(merge_text(*contents, force), mode)
    if force or (target is None and _only_reformatted(base, current)):
        return target
    raise Conflict


def merge_text(base: bytes, current: bytes, target: bytes, force: bool = False) -> bytes:
    """Edits on neighbouring lines do not conflict, and nor does reformatting of our own lines."""
    lines = split(base)
    # Among repeated lines an edit has no one place, so try it both as late and as early as it goes.
    placements = [list(_placements(lines, split(side))) for side in (target, current)]
    for ours, theirs in product(*placements):
        kept, in_the_way = _sort_out(ours, theirs)
        if not in_the_way:
            return _apply(lines, _restyled(lines, ours, theirs) + kept)
    if force:
        return _apply(lines, ours + kept)
    raise Conflict


def includes(current: bytes, before: bytes, after: bytes) -> bool | None:
    """Whether a text has this change in it. `None` if those very lines have changed otherwise."""
    current, before, after = map(with_newlines, (current, before, after))
    try:
        return current == after or merge_text(before, current, after) == current
    except Conflict:
        return None


def with_markers(base: bytes, current: bytes, target: bytes, target_name: str) -> bytes:
    """For the user to merge by hand."""
    from merge3 import Merge3

    sides = [split(side + b"\n" * (side[-1:] not in b"\n")) for side in (base, current, target)]
    return b"".join(Merge3(sides[0], sides[1], sides[2]).merge_lines(b"now", target_name.encode()))


def is_text(version: Version | None) -> bool:
    if version is None or version.content is None:
        return False
    return stat.S_ISREG(version.mode) and not is_binary(version.content)


def _only_reformatted(base: Version | None, current: Version | None) -> bool:
    if not (is_text(base) and is_text(current)):
        return False
    return all(
        hunk.cosmetic for hunk in compare(split(content_of(base)), split(content_of(current)))
    )


def _placements(base: list[bytes], side: list[bytes]) -> Iterator[list[_Edit]]:
    edits = [
        _Edit(hunk.start, hunk.end, side[hunk.new_start : hunk.new_end], hunk.cosmetic)
        for hunk in compare(base, side)
    ]
    yield edits

    early: list[_Edit] = []
    for start, end, lines, cosmetic in edits:
        floor = early[-1].end + 1 if early else 0
        if start == end:
            shift = 0
            while start - shift > floor and base[start - shift - 1] == lines[~(shift % len(lines))]:
                shift += 1
            lines = (base[start - shift : start] + lines)[: len(lines)]
            start = end = start - shift
        elif not lines:
            while start > floor and base[start - 1] == base[end - 1]:
                start, end = start - 1, end - 1
        early.append(_Edit(start, end, lines, cosmetic))
    if early != edits:
        yield early


def _sort_out(ours: list[_Edit], theirs: list[_Edit]) -> tuple[list[_Edit], list[_Edit]]:
    """Their edits that can stand beside ours, and those that conflict."""
    kept, in_the_way = [], []
    for edit in theirs:
        first = bisect_left(ours, edit.start, key=lambda our: our.end)
        last = bisect_left(ours, edit.end + 1, key=lambda our: our.start)
        met = [our for our in ours[first:last] if _collide(our, edit)]
        if not met:
            kept.append(edit)
        elif not (edit.cosmetic and _span(met, edit)) and [edit[:3]] != [our[:3] for our in met]:
            in_the_way.append(edit)
    return kept, in_the_way


def _restyled(base: list[bytes], ours: list[_Edit], theirs: list[_Edit]) -> list[_Edit]:
    """Our lines take the indentation and line end that the other side has given to their place."""
    restyled = {e.start: e.lines[0] for e in theirs if e.cosmetic and e.lines and e.start < e.end}
    return [
        edit._replace(lines=_like(edit.lines, base[edit.start], restyled[edit.start]))
        if edit.lines and edit.start in restyled
        else edit
        for edit in ours
    ]


def _like(lines: list[bytes], was: bytes, now: bytes) -> list[bytes]:
    old, new = _indentation(was), _indentation(now)
    if was.strip() and now.strip() and _indentation(lines[0]) == old:
        lines = [
            new + line[len(old) :] if line.strip() and line.startswith(old) else line
            for line in lines
        ]
    old, new = _line_end(was), _line_end(now)
    if old and new:
        lines = [line.removesuffix(old) + new if _line_end(line) == old else line for line in lines]
    return lines


def _indentation(line: bytes) -> bytes:
    return line.removesuffix(line.lstrip(b" \t"))


def _line_end(line: bytes) -> bytes:
    return line.removeprefix(line.rstrip(b"\r\n"))


def _collide(one: _Edit, other: _Edit) -> bool:
    same_place = one.start == one.end == other.start == other.end
    return same_place or (one.start < other.end and other.start < one.end)


def _span(ours: list[_Edit], edit: _Edit) -> bool:
    """Whether our edits replace every line that this one does."""
    shared = sum(min(our.end, edit.end) - max(our.start, edit.start) for our in ours)
    return shared == edit.end - edit.start


def _apply(base: list[bytes], edits: list[_Edit]) -> bytes:
    lines: list[bytes] = []
    done = 0
    for edit in sorted(edits, key=lambda edit: edit[:2]):
        lines += base[done : edit.start] + edit.lines
        done = edit.end
    lines += base[done:]

    # What was the last line, and had no line end, may now be followed by others.
    line_end = b"\r\n" if base and base[0].endswith(b"\r\n") else b"\n"
    ended = [line if line.endswith((b"\n", b"\r")) else line + line_end for line in lines[:-1]]
    return b"".join(ended + lines[-1:])
