"""Reads the files that a survey found changed. All of it belongs in a thread."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from os import stat_result
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from cadre.checkout import disk
from cadre.checkout.disk import LARGEST_FILE, Version
from cadre.checkout.git import BLOB, Git, Indexed, is_same
from cadre.checkout.ledger import Change
from cadre.checkout.tracking.baseline import LARGEST_COPY, Entry

BATCH_FILES = 200
BATCH_BYTES = 8 * 2**20


class Snapshot(Struct, frozen=True):
    file: str
    found: stat_result | None
    stamp: str
    version: Version | None
    differs: bool
    """From its entry in the baseline."""
    when: int
    by_git: bool
    """It is as git has it, and HEAD has moved since it changed: a checkout, pull or stash."""


class Reader(Struct, frozen=True):
    """What is known about one survey's files before they are read."""

    root: Path
    surveyed: Mapping[str, stat_result | None]
    twins: Mapping[str, str]
    """The old name of each renamed file by its new one, and the new by the old."""
    index: Mapping[str, Indexed]
    removed_by_git: Collection[str]
    head_moved: int
    news_since: float
    """A file that has no entry and is older than this is only being met for the first time."""

    def batches(self) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for file in sorted(self.surveyed):
            found = self.surveyed[file]
            batch.append(file)
            size += found.st_size if found and found.st_size <= LARGEST_FILE else 0
            if len(batch) == BATCH_FILES or size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch

    def read(self, files: list[str], entries: Mapping[str, Entry]) -> list[Snapshot]:
        is_real = cache(lambda folder: disk.is_real(self.root / folder))
        snapshots = []
        for file in files:
            with suppress(OSError):  # Unreadable, or gone as we looked: the next survey sees.
                reachable = is_real(file.rpartition("/")[0])
                found = disk.status(f"{self.root}/{file}") if reachable else None
                snapshots.append(self._snapshot(file, found, entries.get(file)))
        return snapshots

    def before(self, snapshot: Snapshot, entry: Entry | None) -> Version | None:
        if entry:
            return entry.version
        indexed = self.index.get(snapshot.file)
        if indexed and snapshot.version:
            return Version(BLOB + indexed.blob, snapshot.version.mode)
        return None

    def _snapshot(self, file: str, found: stat_result | None, entry: Entry | None) -> Snapshot:
        stamp = disk.settled_stamp(found) if found else ""
        when = changed_at(self.root, file, found)
        if found and file in self.twins:  # Moving a folder leaves its files' times as they were.
            when = max(when, changed_at(self.root, self.twins[file], None))
        indexed = self.index.get(file)
        as_in_git = indexed is None if found is None else bool(indexed and indexed.clean)
        by_git = as_in_git and when <= self.head_moved
        if found is None and entry and file in self.removed_by_git:  # Its folder's time misleads.
            by_git = disk.time_of(entry.stamp) <= self.head_moved

        is_news = (
            not entry.version.digest.startswith(disk.LARGE) if entry else when >= self.news_since
        )
        unmoved = disk.stamp(found) == disk.stamp(self.surveyed[file])
        with_git = as_in_git and unmoved and not is_news
        if with_git and found and indexed and indexed.size == found.st_size:
            version = Version(BLOB + indexed.blob, found.st_mode)
            return Snapshot(file, found, stamp, version, True, when, by_git)

        loaded = disk.load(self.root / file, found, LARGEST_FILE if is_news else LARGEST_COPY)
        differs = not is_same(entry.version if entry else None, loaded)
        kept = loaded if differs or not entry else entry.version
        return Snapshot(file, found, stamp, kept, differs, when, by_git)


def changed_at(root: Path, file: str, found: stat_result | None) -> int:
    """For a file that is gone, when the nearest folder that is left changed."""
    while found is None and file:
        file = file.rpartition("/")[0]
        with suppress(OSError):
            found = disk.status(root / file)
    return found.st_ctime_ns if found else 0


def with_content(git: Git, changes: list[Change]) -> list[Change]:
    """The ledger keeps its own copy of what git had, since git may prune it."""
    fill = loaded_from_git(git, (side for c in changes for side in (c.before, c.after)))
    filled = (replace(c, before=fill(c.before), after=fill(c.after)) for c in changes)
    return [change for change in filled if change.before != change.after]


def loaded_from_git(
    git: Git, versions: Iterable[Version | None]
) -> Callable[[Version | None], Version | None]:
    """Fetches all at once, and gives a function that puts the content into any of them."""
    digests = [version.digest for version in versions if version]
    contents = git.contents([name.removeprefix(BLOB) for name in digests if name.startswith(BLOB)])

    def fill(version: Version | None) -> Version | None:
        content = contents.get(version.digest.removeprefix(BLOB)) if version else None
        return Version.of(content, version.mode) if version and content is not None else version

    return fill
