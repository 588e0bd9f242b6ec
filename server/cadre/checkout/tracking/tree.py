"""Finds the files that differ from the baseline, without entering ignored folders."""

import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from os import stat_result

from msgspec import Struct, field

from cadre.checkout import disk
from cadre.checkout.access import Access
from cadre.checkout.git import Git
from cadre.checkout.walks import unignored

NOISE = (
    *(".git", ".cadre", f"{disk.STAGED}*", ".DS_Store", "node_modules/", ".venv/", "__pycache__/"),
    *(".pytest_cache/", "pytest-cache-files-*/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/"),
    *("*~", ".*.sw?", "4913", ".#*", "*___jb_tmp___", "*___jb_old___", "*.vsctmp", "*.crswap"),
)
"""Left out unless git tracks them: caches, and the scratch files of editors."""


class Survey(Struct, frozen=True):
    changed: dict[str, stat_result | None]
    folders: list[str]
    ignored: set[str]
    """What was passed over in the folders that were looked at."""


class _Listing(Struct):
    stamp: str
    rules: str
    """The stamp of its `.gitignore`."""
    files: set[str] = field(default_factory=set)
    folders: list[str] = field(default_factory=list)
    ignored: set[str] = field(default_factory=set)


class Tree:
    """Its methods are slow, and for one thread at a time."""

    def __init__(self, access: Access, git: Git) -> None:
        self._access = access
        self._git = git
        self._prefix = os.path.join(access.root, "")
        self._listings: dict[str, _Listing] = {}
        self._tracked_at: int | None = None
        self._tracked: dict[str, set[str]] = {}

    def survey(
        self,
        stamps: Mapping[str, Mapping[str, str]],
        wanted: Callable[[str], bool] | None = None,
        dirty: Collection[str] | None = None,
    ) -> Survey:
        """Looks in the wanted folders. With `dirty`, others that it has seen count as unchanged."""
        if wanted is None:
            self._note_tracked()
        folders, suspects = self._refresh(wanted, dirty)
        ignored = {name for folder in suspects for name in self._listings[folder].ignored}
        # Folders that have gone, and ignored ones with files that we follow all the same.
        unlisted = (stamps.keys() | self._tracked.keys()) - set(folders)
        suspects |= {folder: set() for folder in filter(wanted, unlisted)}

        changed = {}
        for folder, files in suspects.items():
            known = stamps.get(folder, {})
            for file in files.union(known, self._tracked.get(folder, ())):
                try:
                    found = disk.status(self._prefix + file)
                except OSError:
                    continue
                if (disk.stamp(found) != known[file]) if file in known else disk.is_file(found):
                    changed[file] = found
        visible = {file: changed[file] for file in self._access.without_secrets(changed)}
        return Survey(visible, folders, ignored)

    def _note_tracked(self) -> None:
        """Git follows a file that it tracks even if it is ignored, and so do we."""
        if self._tracked_at != (moved := self._git.head_moved()):
            self._tracked_at, self._tracked = moved, {}
            for file in self._git.tracked():
                self._tracked.setdefault(file.rpartition("/")[0], set()).add(file)

    def _refresh(
        self, wanted: Callable[[str], bool] | None, dirty: Collection[str] | None
    ) -> tuple[list[str], dict[str, set[str]]]:
        """The wanted folders, and the files of those in which something may have changed."""
        folders, suspects = [], {}
        renewed: set[str] = set()
        pending = [""]
        while pending:
            folder = pending.pop()
            listing = self._listings.get(folder)
            if dirty is None or folder in dirty or listing is None or folder in renewed:
                if folder not in renewed:
                    renewed |= self._renew(folder, listing)
                listing = self._listings[folder]
                suspects[folder] = listing.files
            folders.append(folder)
            pending += filter(wanted, listing.folders)
        return folders, suspects

    def _renew(self, folder: str, old: _Listing | None) -> set[str]:
        """Lists a folder again if it has changed, and returns the folders that were listed."""
        new = self._blank(folder)
        if old and (old.stamp, old.rules) == (new.stamp, new.rules) and "?" not in old.stamp:
            return set()

        deep = old is None or old.rules != new.rules
        listings = {folder: new}
        for name in self._walk(folder, deep):
            with suppress(OSError, KeyError):
                parent = listings[name.rpartition("/")[0]]
                if not stat.S_ISDIR(os.lstat(self._prefix + name).st_mode):
                    parent.files.add(name)
                    continue
                parent.folders.append(name)
                if deep:
                    listings[name] = self._blank(name)

        for name, listing in listings.items():
            listing.ignored = self._passed_over(name, listing)
        for gone in set(old.folders if old else ()) - set(new.folders):
            self._forget(gone)
        self._listings |= listings
        return set(listings)

    def _passed_over(self, folder: str, listing: _Listing) -> set[str]:
        prefix = f"{folder}/" if folder else ""
        try:
            names = {prefix + name for name in os.listdir(self._prefix + folder)}
        except OSError:
            return set()
        others = names.difference(listing.files, listing.folders)
        return set(self._access.without_secrets(others)) if others else others

    def _forget(self, folder: str) -> None:
        if listing := self._listings.pop(folder, None):
            for inner in listing.folders:
                self._forget(inner)

    def _blank(self, folder: str) -> _Listing:
        path = self._prefix + folder
        with suppress(PermissionError):
            if found := disk.status(path):
                rules = disk.status(os.path.join(path, ".gitignore"))
                return _Listing(disk.settled_stamp(found), disk.stamp(rules))
        return _Listing("?", "")

    def _walk(self, folder: str, deep: bool) -> Iterator[str]:
        paths = unignored(
            self._access.root / folder,
            read_ignore_files=False,
            require_git=self._git.folder() is not None,
            overrides=[f"!{pattern}" for pattern in NOISE],
            max_depth=None if deep else 1,
        )
        for path in paths:
            if (name := path[len(self._prefix) :].replace(os.sep, "/")) != folder:
                yield name
