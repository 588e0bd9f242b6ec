"""Takes changes back by a three-way merge, so that everyone else's edits stay."""

import secrets
from collections.abc import Sequence

import anyio

from cadre.checkout.branches import Branches
from cadre.checkout.changes.batch import MOST_NAMED, BatchMerge
from cadre.checkout.changes.protocol import Merged, MergePlan
from cadre.checkout.findings.verdicts import Tell
from cadre.checkout.ledger import Change, Ledger, by_file
from cadre.checkout.wording import name_some
from cadre.checkout.writers import USER
from cadre.store.database import Store


class Reverts:
    def __init__(
        self, store: Store, branches: Branches, ledger: Ledger, batch: BatchMerge, tell: Tell
    ) -> None:
        self._store = store
        self._branches = branches
        self._ledger = ledger
        self._batch = batch
        self._tell = tell

    async def plan(self, changes: Sequence[Change]) -> MergePlan:
        files = by_file(changes)
        return await self._batch.plan(files, lambda file: self._ledger.steps(files[file]))

    async def revert(
        self, changes: Sequence[Change], session_id: str, clean_only: bool, confirmed: bool
    ) -> Merged:
        """`session_id` is whose revert it is, for undoing it."""
        for branch in {change.branch for change in changes}:
            await self._branches.confirm(branch, "Revert", confirmed)
        plan = await self.plan(changes)
        self._batch.require_clean(plan, "Revert", "reverted", clean_only)
        files, revert = by_file(changes), secrets.token_hex(8)
        restored = [old for new in changes if new.revert for old in self._ledger.undone_by(new)]

        async def take_back(file: str) -> None:
            own = files[file]
            await self._batch.write(
                *(file, self._ledger.steps(own), USER, session_id, self._ledger.is_new_folder),
                alongside=lambda _: self._ledger.mark_undone(own, revert),
                revert=None if own[0].revert else revert,
            )

        with anyio.CancelScope(shield=True):
            done = await self._batch.carry_out(plan, take_back, lambda f: not files[f][0].before)
            deed = "brought back" if restored else "reverted"
            await self._announce(deed, restored or changes, set(done.paths), revert)
        return done

    async def _announce(
        self, deed: str, changes: Sequence[Change], written: set[str], revert: str
    ) -> None:
        files: dict[str, dict[str, None]] = {}
        for change in changes:
            if change.file in written and (agent := change.author.agent):
                files.setdefault(agent.session_id, {})[change.file] = None
        async with self._store.transaction():
            for session_id, names in files.items():
                text = f"The user {deed} your changes to {name_some(sorted(names), MOST_NAMED)}."
                self._tell(session_id, revert, text)
