"""Write scopes: their normal form, the files that they cover, and which of them overlap.

A scope covers what it matches and everything below that. One exception keeps `**/*.py` apart from
`**/*.md`: a last segment with an extension is taken for a file, not a folder.
"""

import os
import posixpath
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice, takewhile
from pathlib import Path

from cadre.checkout.braces import alternatives
from cadre.errors import Code, Refusal

MOST_SCOPES = 256
LONGEST_SCOPE = 512
ANY_DEPTH = "**"
UNCLAIMABLE = (".git/", ".cadre/")

_TOKEN = re.compile(r"\[!?[^]]+\]|.", re.DOTALL)
_WILDCARD = re.compile(r"[*?]|\[!?[^]]+\]")


def normalise(given: Sequence[str], root: Path) -> tuple[str, ...]:
    scopes: list[str] = []
    for scope in given:
        if len(scope) > LONGEST_SCOPE:
            raise _invalid(scope[:40] + "...", f"is longer than {LONGEST_SCOPE} characters")
        scopes += [_normal_form(one, root) for one in islice(alternatives(scope), MOST_SCOPES + 1)]
        if len(scopes) > MOST_SCOPES:
            message = f"There are more than {MOST_SCOPES} write scopes. Name their folders instead."
            raise Refusal(Code.INVALID_SCOPE, message)
    return tuple(dict.fromkeys(scopes))


def covers(scope: str, file: str, ignore_case: bool = False) -> bool:
    if os.path.isabs(file) or file.startswith(UNCLAIMABLE):
        return False
    if ignore_case:
        scope, file = scope.lower(), file.lower()
    if f"{file}/".startswith(f"{scope}/"):
        return True
    if not _WILDCARD.search(scope):
        return False

    names = file.split("/")
    reached = {0}
    for segment in _pattern(scope):
        if segment == ANY_DEPTH:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _fits(names[at], segment)}
        if not reached:
            return False
    return len(names) in reached


def base(scope: str) -> str:
    """The part before any wildcard, which holds everything that the scope covers."""
    return "/".join(takewhile(lambda name: not _WILDCARD.search(name), scope.split("/")))


def overlapping(groups: Sequence[Sequence[str]], ignore_case: bool = False) -> list[set[int]]:
    """For each group of scopes, the indexes of the other groups that it overlaps."""
    holders = defaultdict(set)
    for index, group in enumerate(groups):
        for scope in group:
            holders[scope].add(index)

    reach = {
        scope: set[int]().union(*map(holders.__getitem__, others))
        for scope, others in rivals(holders, ignore_case).items()
    }
    return [
        set().union(*(reach[scope] for scope in group)) - {index}
        for index, group in enumerate(groups)
    ]


def rivals(scopes: Iterable[str], ignore_case: bool = False) -> dict[str, set[str]]:
    """For each scope, those that could cover the same file, itself included."""
    root = _Node()
    ends = [(scope, root.add(scope, ignore_case)) for scope in set(scopes)]
    found: dict[str, set[str]] = {scope: set() for scope, _ in ends}

    def join(some: Collection[str], others: Collection[str]) -> None:
        for side, other_side in ((some, others), (others, some)):
            for scope in side:
                found[scope].update(other_side)

    covering: dict[_Node, set[str]] = defaultdict(set)
    for one, other in _meetings(root):
        if one.takes_all:
            covering[other].update(one.scopes)
        elif other.takes_all:
            covering[one].update(other.scopes)
        elif one.scopes and other.scopes:
            join(one.scopes, other.scopes)
    for scope, end in ends:  # What looked like a file is a folder, if a scope lies inside it.
        if not end.repeats and not _WILDCARD.search(scope):
            covering[end].add(scope)

    for node, wide in covering.items():
        join(wide, {*node.scopes, *node.scopes_below()})
    return found


def _normal_form(given: str, root: Path) -> str:
    scope = given.strip().replace("\\", "/")
    if not scope or not scope.isprintable():
        raise _invalid(given, "is empty or holds control characters")
    if scope.startswith("!"):
        raise _invalid(given, "excludes files, which scopes cannot do")

    if os.path.isabs(scope) and Path(real := os.path.realpath(scope)).is_relative_to(root):
        scope = Path(real).relative_to(root).as_posix() + "/" * scope.endswith("/")
    names = posixpath.normpath(scope).split("/")
    if names[0] in ("", "..", "~") or re.fullmatch("[A-Za-z]:", names[0]):
        raise _invalid(given, f"is outside the workspace {root}")

    is_folder = scope.endswith(("/", "/**"))
    while names and names[-1] in (".", ANY_DEPTH):
        names.pop()
    scope = "/".join(names)
    if names and has_extension(names[-1]) and (is_folder or os.path.isdir(root / scope)):
        return f"{scope}/{ANY_DEPTH}"
    return scope or ANY_DEPTH


def _invalid(scope: str, problem: str) -> Refusal:
    fix = "Give a path or glob inside the workspace, such as src/api or tests/**/*.py."
    return Refusal(Code.INVALID_SCOPE, f"The write scope {scope!r} {problem}. {fix}")


def has_extension(name: str) -> bool:
    return "." in name[1:]


def _pattern(scope: str) -> list[str]:
    segments = scope.split("/")
    closed = segments[-1] == ANY_DEPTH or has_extension(segments[-1])
    return segments if closed else [*segments, ANY_DEPTH]


def _fits(name: str, segment: str) -> bool:
    """Brackets also stand for themselves, as in the route `app/[id]`."""
    return name == segment or fnmatchcase(name, segment)


class _Node:
    """A trie of patterns by segment, so that scopes which part ways are never compared."""

    def __init__(self, repeats: bool = False) -> None:
        self.repeats = repeats
        self.deep: _Node | None = None
        self.children: dict[str, _Node] = {}
        self.globs: dict[str, tuple[str, str]] = {}
        """For the children with wildcards, the text before the first and after the last."""
        self.scopes: list[str] = []

    @property
    def takes_all(self) -> bool:
        """It ends a scope with `**`, and so meets all that lies below any node that it meets."""
        return self.repeats and not (self.children or self.deep)

    def add(self, scope: str, ignore_case: bool) -> "_Node":
        node = self
        for segment in _pattern(scope.lower() if ignore_case else scope):
            node = node._child(segment)
        node.scopes.append(scope)
        return node

    def scopes_below(self) -> Iterator[str]:
        for child in filter(None, (self.deep, *self.children.values())):
            yield from child.scopes
            yield from child.scopes_below()

    def _child(self, segment: str) -> "_Node":
        if segment == ANY_DEPTH:
            self.deep = self.deep or _Node(repeats=True)
            return self.deep
        if segment not in self.children:
            self.children[segment] = _Node()
            if len(parts := _WILDCARD.split(segment)) > 1:
                self.globs[segment] = (parts[0], parts[-1])
        return self.children[segment]


def _meetings(root: _Node) -> set[tuple[_Node, _Node]]:
    """The pairs of nodes that one path can reach."""
    seen = {(root, root)}
    pending = [(root, root)]
    while pending:
        one, other = pending.pop()
        if one.takes_all or other.takes_all:
            continue
        steps = _steps(one, other) if one is other else _steps(one, other) + _steps(other, one)
        for a, b in steps:
            if (a, b) not in seen and (b, a) not in seen:
                seen.add((a, b))
                pending.append((a, b))
    return seen


def _steps(one: _Node, other: _Node) -> list[tuple[_Node, _Node]]:
    steps = [(one.deep, other)] if one.deep else []
    if not other.children:
        return steps
    if one.repeats:
        steps += [(one, child) for child in other.children.values()]
    for name in one.children.keys() & other.children.keys():
        steps.append((one.children[name], other.children[name]))

    # Of two segments that meet, one starts with all that the other has before a wildcard.
    names = sorted(other.children) if one.globs else []
    for glob, (head, tail) in one.globs.items():
        for name in islice(names, bisect_left(names, head), None):
            if not name.startswith(head):
                break
            if name == glob:
                continue
            if name in other.globs:
                ending = other.globs[name][1]
                meets = (ending.endswith(tail) or tail.endswith(ending)) and _globs_meet(glob, name)
            else:
                meets = name.endswith(tail) and fnmatchcase(name, glob)
            if meets:
                steps.append((one.children[glob], other.children[name]))
    return steps


@lru_cache(maxsize=65536)
def _globs_meet(one: str, other: str) -> bool:
    """Whether some name matches both globs."""
    a, b = _TOKEN.findall(one), _TOKEN.findall(other)
    seen = set()
    pending = [(0, 0)]
    while pending:
        i, j = place = pending.pop()
        if place in seen or i > len(a) or j > len(b):
            continue
        seen.add(place)
        if "*" in (*a[i : i + 1], *b[j : j + 1]):
            pending += [(i + 1, j), (i, j + 1)]
        elif i < len(a) and j < len(b) and _characters_meet(a[i], b[j]):
            pending.append((i + 1, j + 1))
    return (len(a), len(b)) in seen


def _characters_meet(one: str, other: str) -> bool:
    if len(one) == len(other) == 1:
        return one == other or "?" in (one, other)
    # Two sets of ranges that meet do so at the end of a range, or next to one.
    edges = {chr(ord(character) + step) for character in one + other for step in (-1, 0, 1)}
    return any(fnmatchcase(edge, one) and fnmatchcase(edge, other) for edge in edges)
