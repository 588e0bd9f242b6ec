"""Puts the changes that no file tool made into the ledger, and never guesses who made them.

The checkout is swept before and after each command. So whatever a sweep finds was done while
exactly the commands that are running now were running.
"""

import math
import posixpath
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager, suppress
from os import stat_result

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.buffers import Buffers
from cadre.checkout.claims import Claim, Claims
from cadre.checkout.disk import Version
from cadre.checkout.findings.rules import Verdict
from cadre.checkout.findings.verdicts import Verdicts
from cadre.checkout.git import Git, is_same
from cadre.checkout.ledger import Change, Ledger
from cadre.checkout.tracking.baseline import Baseline, Entry
from cadre.checkout.tracking.commands import Commands, Suspects
from cadre.checkout.tracking.snapshots import Reader, Snapshot, changed_at, with_content
from cadre.checkout.tracking.tree import Survey, Tree
from cadre.checkout.writers import OUTSIDE, USER, Writer
from cadre.store.database import Store
from cadre.store.holds import Holds

SAVE_SECONDS = 0.06
"""How long a file may be missing or empty in the middle of an editor's save."""


class Tracker:
    def __init__(
        self,
        access: Access,
        store: Store,
        holds: Holds,
        git: Git,
        claims: Claims,
        buffers: Buffers,
        commands: Commands,
        ledger: Ledger,
        verdicts: Verdicts,
    ) -> None:
        self.baseline = Baseline(store)
        self._access = access
        self._store = store
        self._holds = holds
        self._git = git
        self._claims = claims
        self._buffers = buffers
        self._commands = commands
        self._ledger = ledger
        self._verdicts = verdicts
        self._tree = Tree(access, git)
        self._lock = anyio.Lock(fast_acquire=True)
        self._swept = -math.inf
        self._folders: set[str] = set()
        """As of the last sweep of the whole checkout."""
        self._claimed_since: dict[str, int] = {}
        self._followed: Callable[[str], bool] | None = None
        """Tells the folders that the watcher last swept, where a file without an entry is new."""

    def note_claims(self, claims: list[Claim]) -> None:
        """A change that is older than a claim did not intrude on it, however late it is found."""
        now = time.time_ns()
        self._claimed_since = {c.id: self._claimed_since.get(c.id, now) for c in claims}
        if not claims:
            self._followed = None

    @asynccontextmanager
    async def command(self, writer: Writer) -> AsyncIterator[None]:
        async with self._swept_clean():
            number, folders = await self._commands.start(writer), self._folders
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                try:
                    async with self._swept_clean():
                        if made := self._folders - folders:
                            async with self._store.transaction():
                                self._ledger.note_folders(made, writer.session_id)
                finally:
                    await self._commands.end(number)

    async def recover(self) -> None:
        """Records what commands did whose server died under them."""
        if self._commands.cut_short():
            async with self._swept_clean():
                pass

    async def sweep(
        self, wanted: Callable[[str], bool], dirty: Collection[str] | None
    ) -> list[str]:
        """For the watcher. Returns the wanted folders that exist and are not ignored."""
        await self.recover()
        async with self._lock:
            survey = await self._survey(wanted, dirty)
            changed = survey.changed
            emptied = (file for file, found in changed.items() if not (found and found.st_size))
            if any(map(self.baseline.known_stamp, emptied)):
                await anyio.sleep(SAVE_SECONDS)
                # A command may have moved the file to a folder that nobody watches.
                where = (None, None) if self._commands.suspects() else (wanted, dirty)
                changed = changed | (await self._survey(*where)).changed
            await self._absorb(changed)
            await self.baseline.note_ignored(survey.ignored, complete=False)
            self._followed = wanted
            return survey.folders

    async def catch_up(self, file: str, version: Version | None) -> None:
        """Makes sure that what led to this version is in the ledger, if it is anyone's concern."""
        running = self._commands.suspects() is not None
        if not (disk.is_inside(file) and (running or self._claimed_since)):
            return
        entry = self.baseline.entries([file]).get(file)
        is_behind = not is_same(entry.version, version) if entry else running and bool(version)
        if is_behind:
            async with self._lock:
                survey = await self._survey(lambda f: not f or file.startswith(f"{f}/"), None)
                await self._absorb(survey.changed)

    @asynccontextmanager
    async def _swept_clean(self) -> AsyncIterator[None]:
        asked = time.monotonic()
        async with self._lock:
            if self._swept <= asked:  # Commands that queue up share one sweep.
                started, cut_short = time.monotonic(), self._commands.cut_short()
                survey = await self._survey(None, None)
                await self._absorb(survey.changed)
                self._remove_leftovers(survey.ignored)
                await self.baseline.note_ignored(survey.ignored, complete=True)
                await self._commands.end(*cut_short)
                self._swept, self._folders = started, set(survey.folders)
            yield

    def _remove_leftovers(self, names: set[str]) -> None:
        """A server that is killed in the middle of a write leaves its staged file behind."""
        for name in (name for name in names if disk.STAGED in name):
            if (server := disk.stager_of(name)) and not self._holds.alive(server):
                with suppress(OSError):
                    (self._access.root / name).unlink()

    async def _survey(
        self, wanted: Callable[[str], bool] | None, dirty: Collection[str] | None
    ) -> Survey:
        while True:
            survey = await run_sync(self._tree.survey, await self.baseline.stamps(), wanted, dirty)
            if not (survey.changed and self._git.is_busy()):
                return survey
            while self._git.is_busy():
                await anyio.sleep(0.02)
            dirty = None

    async def _absorb(self, changed: dict[str, stat_result | None]) -> None:
        if not changed:
            return
        suspects = self._commands.suspects()
        since = min([*self._claimed_since.values(), suspects.since if suspects else math.inf])
        reader = await run_sync(self._reader, changed, since)

        verdicts: list[tuple[int, Verdict]] = []
        for files in reader.batches():
            while files:
                files = await self._absorb_batch(reader, files, verdicts)
        if verdicts:
            async with self._store.transaction():
                self._verdicts.keep(verdicts)

    async def _absorb_batch(
        self, reader: Reader, files: list[str], verdicts: list[tuple[int, Verdict]]
    ) -> list[str]:
        """Adds to the verdicts. Returns the files whose entries someone else moved on meanwhile."""
        entries = self.baseline.entries(files, content=True)
        snapshots = await run_sync(reader.read, files, entries)

        # Asked only after the files are read: a command that began or ended in between was swept
        # by its own server, which moved the entries on, and then this batch looks at them again.
        suspects, claims = self._commands.suspects(), self._claims.live()
        found = [
            self._attribute(reader, s, entries.get(s.file), suspects, claims) for s in snapshots
        ]
        if changes := list(filter(None, found)):
            changes = await run_sync(with_content, self._git, changes)
        pairs = zip(changes, await self._verdicts.judge(changes), strict=True)
        judged = {change.file: (change, own) for change, own in pairs}

        branch = self._git.branch()
        async with self._store.transaction():
            current = self.baseline.entries(files)
            overtaken = [file for file in files if current.get(file) != entries.get(file)]
            for snapshot in (s for s in snapshots if s.file not in overtaken):
                self.baseline.put(snapshot.file, snapshot.stamp, snapshot.version)
                if snapshot.version is None:
                    self.baseline.forget_stamp(snapshot.file)
                change, own = judged.get(snapshot.file, (None, []))
                if change and (seq := self._ledger.record(replace(change, branch=branch))):
                    verdicts += [(seq, verdict) for verdict in own]
                    self._buffers.expect(change.file, change.after)
        return overtaken

    def _attribute(
        self,
        reader: Reader,
        snapshot: Snapshot,
        entry: Entry | None,
        suspects: Suspects | None,
        claims: list[Claim],
    ) -> Change | None:
        """`None` if the change concerns no agent."""
        file, after, twin = snapshot.file, snapshot.version, reader.twins.get(snapshot.file)
        # An old file without an entry is not new: it has only stopped being ignored.
        if not snapshot.differs or not (entry or snapshot.when >= reader.news_since):
            return None
        by_user = self._buffers.saved_by_user(file, snapshot.found, after)

        if suspects and not by_user and (entry or snapshot.when >= suspects.since):
            author = suspects.author
            # Only a command that has left the sandbox can write a protected file.
            if snapshot.by_git or self._access.is_protected(file):
                author = replace(author, other=OUTSIDE.other)
            before = entry.version if entry else self._unseen(snapshot)
            return Change(file, author, before, after, author.agents[0].session_id, twin=twin)

        intruded = (
            claim
            for claim in claims
            if snapshot.when >= self._claimed_since.get(claim.id, math.inf)
            and claim.covers(file, self._claims.ignore_case)
        )
        if snapshot.by_git or not (claim := next(intruded, None)):
            return None
        last = self._ledger.last(file)
        if last and last.after == after:  # Back as it was last recorded, as when a stash is popped.
            return None
        followed = bool(self._followed and self._followed(posixpath.dirname(file)))
        before = reader.before(snapshot, entry) or self._unseen(snapshot, followed)
        saved_at = disk.time_of(entry.stamp) if entry else 0
        if by_user and last and last.in_buffer and saved_at <= last.at * 1e9:
            before = self._ledger.load(last.after)  # The save carries an agent's edit with it.
        return Change(
            file, USER if by_user else OUTSIDE, before, after, claim.session_id, twin=twin
        )

    def _unseen(self, snapshot: Snapshot, followed: bool = True) -> Version | None:
        """What was there before a file that has no entry. A revert deletes it only if nothing."""
        if snapshot.version and (not followed or self.baseline.was_ignored(snapshot.file)):
            return Version(disk.UNSEEN, snapshot.version.mode)
        return None

    def _reader(self, changed: dict[str, stat_result | None], news_since: float) -> Reader:
        root, head_moved = self._access.root, self._git.head_moved()
        needs_git = any(
            not self.baseline.known_stamp(file) or changed_at(root, file, found) <= head_moved
            for file, found in changed.items()
        )
        index = self._git.index(changed) if needs_git else {}
        removed = self._git.removed() if None in changed.values() else set()
        return Reader(root, changed, self._renames(changed), index, removed, head_moved, news_since)

    def _renames(self, changed: dict[str, stat_result | None]) -> dict[str, str]:
        gone = {
            stamp.partition("/")[0]: file
            for file, found in changed.items()
            if found is None and (stamp := self.baseline.known_stamp(file))
        }
        twins: dict[str, str] = {}
        for file, found in changed.items() if gone else ():
            if found and (old := gone.get(disk.stamp(found).partition("/")[0])):
                twins |= {old: file, file: old}
        return twins
