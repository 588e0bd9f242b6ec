"""Finds a workspace's secret and protected paths, reading only the folders that have changed."""

import os
import threading
import time
from pathlib import Path

from msgspec import Struct

from cadre.checkout.access import PROTECTED, Access, real
from cadre.config.settings import Settings

INSTALLED = frozenset({"node_modules", "site-packages", "__pycache__", ".git", ".cadre"})
"""Not searched. Packages ship `*.pem` files, such as certifi's, that they cannot work without."""

COARSEST_CLOCK = 1_000_000_000
"""A folder that changed this recently, in ns, may change again and keep the same time."""


class Found(Struct, frozen=True):
    secrets: list[Path]
    protected: list[Path]


class _Listing(Struct, frozen=True):
    changed: int | None
    folders: list[str]
    secrets: list[str]
    protected: list[str]


class Survey:
    def __init__(self, access: Access, settings: Settings) -> None:
        self._access = access
        self._settings = settings
        self._lock = threading.Lock()
        self._patterns: tuple[str, ...] = ()
        self._listings: dict[str, _Listing] = {}
        self._latest = (0, Found([], []))

    def take(self) -> Found:
        """Blocks. Commands that start together share one pass."""
        asked = time.monotonic_ns()
        with self._lock:
            if self._latest[0] <= asked:
                self._latest = (time.monotonic_ns(), self._walk())
            return self._latest[1]

    def _walk(self) -> Found:
        patterns = self._settings.current().secret_files
        known = self._listings if patterns == self._patterns else {}
        listings, secrets, protected = {}, [], []

        queue = [os.path.join(self._access.root, "")]
        for folder in queue:
            try:
                changed = os.stat(f"{folder}.").st_ctime_ns  # The dot tests that we may enter.
                listing = known.get(folder)
                if not listing or listing.changed != changed:
                    listing = self._list(folder, changed)
            except PermissionError:
                secrets.append(folder)  # Or a command could open it up and read what is inside.
                continue
            except OSError:
                continue
            listings[folder] = listing
            queue += listing.folders
            secrets += listing.secrets
            protected += listing.protected

        self._patterns, self._listings = patterns, listings
        return Found(list(map(real, secrets)), list(map(real, protected)))

    def _list(self, folder: str, changed: int) -> _Listing:
        settled = time.time_ns() - changed > COARSEST_CLOCK
        listing = _Listing(changed if settled else None, [], [], [])
        prefix = folder.removeprefix(os.path.join(self._access.root, ""))

        with os.scandir(folder) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name in PROTECTED:
                    listing.protected.append(entry.path)
                # People name virtual environments `.env` too.
                if self._access.is_secret(prefix + entry.name + "/" * is_folder):
                    if not os.path.exists(f"{entry.path}/pyvenv.cfg"):
                        listing.secrets.append(entry.path)
                elif is_folder and entry.name not in INSTALLED:
                    listing.folders.append(f"{entry.path}/")
        return listing
