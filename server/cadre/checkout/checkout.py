"""One workspace's checkout: wires its parts together, for the layers above."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio

from cadre.checkout.access import Access
from cadre.checkout.branches import Branches
from cadre.checkout.buffers import Buffers
from cadre.checkout.changes.batch import BatchMerge
from cadre.checkout.changes.changes import Changes
from cadre.checkout.changes.reverts import Reverts
from cadre.checkout.claims import Claim, Claims
from cadre.checkout.editing.files import Files
from cadre.checkout.editing.shared import Shared
from cadre.checkout.editing.writes import Writes
from cadre.checkout.findings.findings import Findings
from cadre.checkout.findings.locations import Locations
from cadre.checkout.findings.overlaps import find_overlaps
from cadre.checkout.findings.verdicts import Tell, Verdicts
from cadre.checkout.git import Git
from cadre.checkout.ledger import Ledger, by_file
from cadre.checkout.tracking.commands import Commands
from cadre.checkout.tracking.tracker import Tracker
from cadre.checkout.tracking.watcher import Watcher
from cadre.checkout.wakeup import Wakeup
from cadre.checkout.worktrees.applies import Applies
from cadre.checkout.worktrees.worktrees import Worktrees
from cadre.checkout.writers import Writer
from cadre.store.database import Store
from cadre.store.holds import Holds

BASELINE_PATIENCE_SECONDS = 0.5


class Checkout:
    def __init__(self, access: Access, store: Store, holds: Holds, tell: Tell) -> None:
        root, git, wakeup = access.root, Git(access), Wakeup()
        self.claims = claims = Claims(root, store, holds)
        self.buffers = buffers = Buffers(root, store, holds, wakeup)
        self._branches = branches = Branches(store, git, buffers)
        self._ledger = ledger = Ledger(store)
        self._verdicts = verdicts = Verdicts(store, holds, git, claims, ledger, tell)

        commands = Commands(store, holds)
        tracker = Tracker(access, store, holds, git, claims, buffers, commands, ledger, verdicts)
        writes = Writes(root, store, holds, git, buffers, ledger, verdicts, tracker)
        batch = BatchMerge(access, buffers, writes)
        reverts = Reverts(store, branches, ledger, batch, tell)
        self.worktrees = worktrees = Worktrees(access, store, holds, git, buffers)
        applies = Applies(store, branches, batch, worktrees)
        locations = Locations(root, git, buffers, ledger, verdicts, writes)

        self.files = Files(access, store, Shared(root, buffers, branches, ledger, writes))
        self.changes = changes = Changes(
            root, store, ledger, tracker, writes, reverts, worktrees, applies
        )
        self.findings = Findings(
            root, claims, buffers, ledger, verdicts, locations, changes, reverts, wakeup
        )
        self.writes, self.reverts = writes, reverts

        self._root, self._store, self._holds, self._tell = root, store, holds, tell
        self._wakeup, self._tracker = wakeup, tracker
        self._watcher = Watcher(root, buffers, tracker)
        self._told: set[str] = set()

    def operations(self) -> dict[str, Callable[..., Awaitable[Any]]]:
        return {
            "changes/list": self.changes.listing,
            "changes/agents": self.changes.agents,
            "changes/diff": self.changes.diff,
            "changes/texts": self.changes.texts,
            "changes/planRevert": self.changes.plan_revert,
            "changes/revert": self.changes.revert,
            "changes/undoRevert": self.changes.undo_revert,
            "changes/planApply": self.changes.plan_apply,
            "changes/apply": self.changes.apply,
            "changes/discard": self.changes.discard,
            "changes/mergeView": self.changes.merge_view,
            "claim/list": self.claims.listing,
            "finding/list": self.findings.listing,
            "finding/diff": self.findings.diff,
            "finding/revert": self.findings.revert,
            "finding/mergeView": self.findings.merge_view,
            "finding/dismiss": self.findings.dismiss,
        }

    async def run(self) -> None:
        """The background work, until it is cancelled. It does nothing while nothing is claimed."""
        async with anyio.create_task_group() as tasks:
            for task in (self._follow, self._follow_saves, self._watcher.run, self.buffers.share):
                tasks.start_soon(task)
            await self.worktrees.run()

    @asynccontextmanager
    async def command(self, writer: Writer) -> AsyncIterator[None]:
        """Goes around a command that may write. On exit, its changes are in the ledger."""
        await self._branches.require(writer)
        async with self._tracker.command(writer):
            yield

    async def take_baseline(self) -> None:
        """After a claim is made, so that a change right after it is shown on its exact lines."""
        self._watch(self.claims.live())
        with anyio.move_on_after(BASELINE_PATIENCE_SECONDS):
            await self._watcher.swept()

    async def adopt_branch(self, root_session_id: str) -> None:
        """What the user has a settled root do is meant for the branch that they are on now."""
        if not self._holds.count(f"{root_session_id}/"):
            await self._branches.adopt(root_session_id)

    async def confirm_branch(self, root_session_id: str, confirmed: bool) -> None:
        await self._branches.resume(root_session_id, confirmed)

    def mark(self) -> int:
        """The present moment, for `changed_since`. It can be stored."""
        return self._ledger.position()

    async def changed_since(self, mark: int) -> tuple[int, list[str]]:
        """A new mark, and the files that agents' tools and commands have left different."""
        files = by_file(self._ledger.since(mark))
        changed = [file for file, own in files.items() if own[0].before != own[-1].after]
        return self._ledger.position(), changed

    async def _follow_saves(self) -> None:
        """Keeps what the user saved apart from what a running command does to the file next."""
        while True:
            for file in await self.buffers.next_saves():
                with suppress(OSError):
                    await self._tracker.catch_up(file, await self.writes.saved(file))

    async def _follow(self) -> None:
        seen: tuple[list[Claim], bool, object] | None = None
        while True:
            claims = self.claims.live()
            concerned = bool(claims) and self._takes_part()
            state = (claims, concerned, self._verdicts.signature())
            if state == seen:
                await self._store.changed()
                continue

            self._wakeup.send()
            if seen is None or state[:2] != seen[:2]:
                self._watch(claims)
                await self._announce_overlaps(claims if concerned else [])
            seen = state

    def _watch(self, claims: list[Claim]) -> None:
        self._tracker.note_claims(claims)
        self._watcher.follow(claims if claims and self._takes_part() else [])

    def _takes_part(self) -> bool:
        """A command that only looks, such as `cadre list`, leaves the watching to others."""
        ours = self._holds.server
        return bool(self.buffers.editor) or any(h.server == ours for h in self._holds.within(""))

    async def _announce_overlaps(self, claims: list[Claim]) -> None:
        overlaps = find_overlaps(claims, self._root, self.claims.ignore_case)
        if fresh := [overlap for overlap in overlaps if overlap.id not in self._told]:
            async with self._store.transaction():
                for overlap in fresh:
                    for claim in overlap.claims:
                        advice = f"You are {claim.label}. Use edit there, and keep others' changes."
                        self._tell(claim.session_id, overlap.id, f"{overlap.message()} {advice}")
        self._told = {overlap.id for overlap in overlaps}
