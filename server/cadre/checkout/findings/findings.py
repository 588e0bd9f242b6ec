"""The five findings, worked out from the claims, the ledger and the open documents."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import anyio
from msgspec import Struct

from cadre.checkout.buffers import Buffers
from cadre.checkout.changes.changes import Changes
from cadre.checkout.changes.protocol import Confirmed, Diff, Merged, MergeView
from cadre.checkout.changes.reverts import Reverts
from cadre.checkout.claims import Claim, Claims
from cadre.checkout.findings.locations import Located, Locations
from cadre.checkout.findings.overlaps import find_overlaps
from cadre.checkout.findings.verdicts import Verdicts
from cadre.checkout.ledger import Change, Ledger
from cadre.checkout.wakeup import Wakeup
from cadre.checkout.wording import name_some
from cadre.checkout.writers import Writer
from cadre.errors import Code, Refusal
from cadre.store.blobs import digest
from cadre.wire.fields import Name, NoParams

MOST_TOUCHED = 50


class Lines(Struct, frozen=True):
    first: Annotated[int, "Counted from zero."]
    last: int


class Finding(Struct, frozen=True):
    id: str
    code: Literal[
        "scope-overlap", "out-of-scope-write", "foreign-write", "write-collision", "claimed-file"
    ]
    message: str
    path: Annotated[str | None, "Absent if its place is the lines of its claims on the board."]
    lines: tuple[Lines, ...]
    agents: Annotated[tuple[Writer, ...], "Whose claim or lines it is about, then who wrote."]
    claims: Annotated[tuple[str, ...], "The ids of the live claims that it is about."]
    author: Annotated[str | None, "Who made the change, in words."] = None
    writer_id: Annotated[str | None, "The session that made it, if that is certain."] = None


class FindingList(Struct, frozen=True):
    findings: tuple[Finding, ...]


class OfFinding(Struct, frozen=True):
    id: Name


class RevertFinding(Struct, frozen=True):
    id: Name
    confirmed: Confirmed = False


class Findings:
    def __init__(
        self,
        root: Path,
        claims: Claims,
        buffers: Buffers,
        ledger: Ledger,
        verdicts: Verdicts,
        locations: Locations,
        changes: Changes,
        reverts: Reverts,
        wakeup: Wakeup,
    ) -> None:
        self._root = root
        self._claims = claims
        self._buffers = buffers
        self._ledger = ledger
        self._verdicts = verdicts
        self._locations = locations
        self._changes = changes
        self._reverts = reverts
        self._wakeup = wakeup
        self._dismissed: set[str] = set()

    async def changed(self) -> None:
        """Waits until they may be different. It is for one listener."""

        async def wake_when_outdated() -> None:
            await self._locations.outdated()
            self._wakeup.send()

        async with anyio.create_task_group() as looking:
            looking.start_soon(wake_when_outdated)
            await self._wakeup.wait()
            looking.cancel_scope.cancel()

    async def current(self) -> list[Finding]:
        located = await self._locations.located()
        claims = self._claims.live()
        passing = [*self._overlaps(claims), *self._open_files(claims)]
        self._dismissed &= {finding.id for finding in passing}
        shown = [finding for finding in passing if finding.id not in self._dismissed]
        return [self._written(found, claims) for found in located] + shown

    async def listing(self, params: NoParams) -> FindingList:
        """Lists the conflicts in the workspace, as its diagnostics show them."""
        return FindingList(tuple(await self.current()))

    async def dismiss(self, params: OfFinding) -> None:
        """Hides a finding: one about a change for good, one about claims while they last."""
        if located := [found for found in await self._locations.located() if found.id == params.id]:
            await self._verdicts.close(located[0].cases)
        elif any(finding.id == params.id for finding in await self.current()):
            self._dismissed.add(params.id)
        else:
            raise _gone(params.id)
        self._wakeup.send()

    async def diff(self, params: OfFinding) -> Diff:
        """Shows what the writer that a finding is about did to its file."""
        return await self._changes.diff_of(await self.behind(params.id))

    async def merge_view(self, params: OfFinding) -> MergeView:
        """Gives the sides of a finding's revert that conflicts, for merging by hand."""
        return await self._changes.merge_view_of(await self.behind(params.id))

    async def revert(self, params: RevertFinding) -> Merged:
        """Takes back what the writer that a finding is about did to its file."""
        changes = await self.behind(params.id)
        return await self._reverts.revert(changes, changes[0].session_id, False, params.confirmed)

    async def behind(self, id: str) -> list[Change]:
        for found in await self._locations.located():
            if found.id == id:
                change = found.cases[0].change
                if agent := change.author.agent:
                    return self._ledger.made_by([agent.session_id], change.file)
                return [case.change for case in found.cases]
        raise _gone(id)

    def _written(self, found: Located, claims: Sequence[Claim]) -> Finding:
        verdict = found.cases[-1].verdict
        agents = tuple(filter(None, [verdict.party, *verdict.author.agents]))
        ids = {agent.session_id for agent in agents}
        return Finding(
            *(found.id, verdict.code, verdict.message, verdict.file),
            lines=tuple(Lines(start, max(start, end - 1)) for start, end in found.spans),
            agents=agents,
            claims=tuple(claim.id for claim in claims if claim.session_id in ids),
            author=verdict.author.title,
            writer_id=verdict.author.agent.session_id if verdict.author.agent else None,
        )

    def _overlaps(self, claims: Sequence[Claim]) -> Iterator[Finding]:
        for overlap in find_overlaps(claims, self._root, self._claims.ignore_case):
            places: list[str | None] = [*overlap.files]
            if overlap.areas:
                touched = [
                    f for claim in overlap.claims for f in self._ledger.touched_by(claim.path)
                ]
                known = dict.fromkeys([*self._buffers.documents, *touched])
                inside = [file for file in known if overlap.holds(file, self._claims.ignore_case)]
                places += [None, *inside[:MOST_TOUCHED]]
            for file in dict.fromkeys(places):
                message = overlap.message(file)
                yield _about_claims(overlap.id, "scope-overlap", message, file, overlap.claims)

    def _open_files(self, claims: Sequence[Claim]) -> Iterator[Finding]:
        for file in self._buffers.documents if claims else ():
            if covering := self._claims.covering(file, claims):
                id = digest(repr((file, [claim.id for claim in covering])).encode())
                verb = "has" if len(covering) == 1 else "have"
                owners = name_some([claim.title for claim in covering])
                message = f"{owners} {verb} claimed {file}, and may change it."
                yield _about_claims(id, "claimed-file", message, file, covering)


def _about_claims(
    id: str,
    code: Literal["scope-overlap", "claimed-file"],
    message: str,
    file: str | None,
    claims: Sequence[Claim],
) -> Finding:
    agents = tuple(dict.fromkeys(claim.owner for claim in claims))
    lines = (Lines(0, 0),) if file else ()
    return Finding(id, code, message, file, lines, agents, tuple(claim.id for claim in claims))


def _gone(id: str) -> Refusal:
    return Refusal(Code.NOT_FOUND, f"There is no finding {id}. It may have been resolved already.")
