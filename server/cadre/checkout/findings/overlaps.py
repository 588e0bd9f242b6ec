"""Where the claims of different agents overlap. Pure, but for a look at what is a file."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from cadre.checkout.claims import Claim
from cadre.checkout.scopes import base, covers, has_extension, rivals
from cadre.checkout.wording import name_some
from cadre.store.blobs import digest

MOST_OVERLAPS = 200


class Overlap(Struct, frozen=True):
    claims: tuple[Claim, Claim]
    files: tuple[str, ...]
    areas: tuple[tuple[str, str], ...]
    """Pairs of scopes that share more than one file."""

    @property
    def id(self) -> str:
        return digest(repr([(claim.id, claim.session_id) for claim in self.claims]).encode())

    def message(self, file: str | None = None) -> str:
        one, other = self.claims
        places = [file] if file else [*self.files, *(_describe(*area) for area in self.areas)]
        return f"{one.title} and {other.title} have both claimed {name_some(places)}."

    def holds(self, file: str, ignore_case: bool) -> bool:
        return any(all(covers(scope, file, ignore_case) for scope in area) for area in self.areas)


def find_overlaps(claims: Sequence[Claim], root: Path, ignore_case: bool) -> list[Overlap]:
    if len({claim.session_id for claim in claims}) < 2:
        return []
    # For each scope, every agent's oldest claim on it: many tasks may name the same folder.
    holders: dict[str, dict[str, int]] = defaultdict(dict)
    for index, claim in enumerate(claims):
        for scope in claim.scopes:
            holders[scope].setdefault(claim.session_id, index)

    shared: dict[tuple[int, int], list[tuple[str, str]]] = defaultdict(list)
    meets = rivals(holders, ignore_case)
    for i, one in enumerate(claims):
        if len(shared) >= MOST_OVERLAPS:
            break
        own = sorted(scope for scope in one.scopes if holders[scope][one.session_id] == i)
        meetings = ((a, b, j) for a in own for b in sorted(meets[a]) for j in holders[b].values())
        for a, b, j in meetings:
            other = claims[j]
            if i < j and not (
                one.session_id == other.session_id
                or _handed_down(one, other, b, ignore_case)
                or _handed_down(other, one, a, ignore_case)
            ):
                shared[i, j].append((a, b))

    found = (
        _overlap((claims[i], claims[j]), shared[i, j], root, ignore_case)
        for i, j in sorted(shared)[:MOST_OVERLAPS]
    )
    return [overlap for overlap in found if overlap.files or overlap.areas]


def _overlap(
    claims: tuple[Claim, Claim], pairs: list[tuple[str, str]], root: Path, ignore_case: bool
) -> Overlap:
    files, areas = [], []
    for pair in pairs:
        named = [scope for scope in pair if _is_file(scope, root)]
        if not named:
            areas.append(pair)
        files += [f for f in named if all(covers(scope, f, ignore_case) for scope in pair)]
    return Overlap(claims, tuple(dict.fromkeys(files)), tuple(areas))


def _handed_down(parent: Claim, child: Claim, scope: str, ignore_case: bool) -> bool:
    """A scope read as a path is covered by the scopes that hold it, wildcards and all."""
    is_child = not child.task and child.path.startswith(parent.path)
    return is_child and parent.covers(scope, ignore_case)


def _is_file(scope: str, root: Path) -> bool:
    if os.path.lexists(root / scope):
        return not os.path.isdir(root / scope)
    return base(scope) == scope and has_extension(scope.rpartition("/")[2])


def _describe(one: str, other: str) -> str:
    if covers(one, other):
        return other
    return one if covers(other, one) else f"files in both {one} and {other}"
