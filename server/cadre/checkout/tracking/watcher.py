"""Watches the claimed folders, and only while they are claimed, for changes from outside."""

import logging
import os
import posixpath
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import anyio
from anyio.to_thread import run_sync

from cadre.checkout import disk
from cadre.checkout.buffers import Buffers
from cadre.checkout.claims import Claim
from cadre.checkout.scopes import base
from cadre.checkout.tracking.tracker import Tracker
from cadre.checkout.wakeup import Wakeup

logger = logging.getLogger(__name__)

QUIET_MS = 50
"""Also how often the watcher wakes when idle. A change shows after one to two of these."""
LONGEST_BATCH_MS = 250


class Watcher:
    def __init__(self, root: Path, buffers: Buffers, tracker: Tracker) -> None:
        self._root = root
        self._buffers = buffers
        self._tracker = tracker
        self._bases: frozenset[str] = frozenset()
        self._wakeup = Wakeup()
        self._dirty: set[str] | None = None
        self._watched: set[str] = set()
        self._gave_up = False
        self._swept: anyio.Event | None = None

    def follow(self, claims: Sequence[Claim]) -> None:
        bases = frozenset(base(scope).lower() for claim in claims for scope in claim.scopes)
        if bases != self._bases:
            if not bases <= self._bases:
                self._dirty = None
                self._swept = self._swept or anyio.Event()
            self._bases = bases
            self._wakeup.send()

    async def swept(self) -> None:
        """Returns once the folders that it follows have their baseline."""
        if self._swept:
            await self._swept.wait()

    async def run(self) -> None:
        self._dirty, self._watched = None, set()
        stop = anyio.Event()
        async with anyio.create_task_group() as listeners:
            try:
                while True:
                    folders = await self._sweep()
                    if not folders:
                        stop.set()
                        self._watched = set()
                    elif not self._gave_up and not self._watched.issuperset(folders):
                        await run_sync(import_module, "watchfiles")
                        stop.set()
                        stop, self._watched = anyio.Event(), set(folders)
                        listeners.start_soon(self._listen, folders, stop)
                    await self._wakeup.wait()
            finally:
                stop.set()

    async def _sweep(self) -> list[str]:
        dirty, self._dirty = self._dirty, set()
        bases = self._bases
        folders = await self._tracker.sweep(_leads_to(bases), dirty) if bases else []
        if self._swept and self._bases <= bases:
            self._swept.set()
            self._swept = None
        return folders

    async def _listen(self, folders: list[str], stop: anyio.Event) -> None:
        from watchfiles import Change, awatch

        # Only Linux pays for each folder, ignored or not, under a recursive watch.
        one_by_one = sys.platform == "linux"
        batches = awatch(
            *(
                [os.path.join(self._root, folder) for folder in folders]
                if one_by_one
                else [self._root]
            ),
            recursive=not one_by_one,
            watch_filter=None,
            step=QUIET_MS,
            debounce=LONGEST_BATCH_MS,
            stop_event=stop,
            ignore_permission_denied=False,
        )
        # This sweep starts only once the watches are set, so nothing can fall between the two.
        self._dirty = None
        self._wakeup.send()
        try:
            async for batch in batches:
                for change, path in batch:
                    self._notice(disk.name_of(Path(path), self._root), change != Change.modified)
        except* (OSError, RuntimeError) as errors:  # Once it has begun, they come in a group.
            if self._is_passing(error := errors.exceptions[0], folders):
                self._watched = set()
            else:
                self._give_up(error)
            self._dirty = None
            self._wakeup.send()

    def _is_passing(self, error: Exception, folders: list[str]) -> bool:
        """A folder that went meanwhile ends a watch, and so does any name that is not UTF-8."""
        if isinstance(error, FileNotFoundError):
            return not all(os.path.isdir(self._root / folder) for folder in folders)
        return "Unable to decode path" in str(error)

    def _notice(self, name: str, came_or_went: bool) -> None:
        if came_or_went:
            self._watched.discard(name)  # A folder that is made anew has lost its watch.
        folder = posixpath.dirname(name)
        if folder in self._watched and disk.STAGED not in name:
            if self._dirty is not None:
                self._dirty |= {folder, name}
            self._wakeup.send()

    def _give_up(self, error: Exception) -> None:
        self._gave_up = True
        message = (
            f"Cadre cannot watch {self._root}: {error}. Changes from outside are now noticed only "
            "when an agent writes or runs a command. On Linux, raise fs.inotify.max_user_watches "
            "and max_user_instances, then restart Cadre."
        )
        (self._buffers.editor.warn if self._buffers.editor else logger.warning)(message)


def _leads_to(bases: frozenset[str]) -> Callable[[str], bool]:
    """Tells the folders that are above or inside one of these."""
    above = {"/".join(b.split("/")[:depth]) for b in bases for depth in range(b.count("/") + 2)}
    inside = tuple(f"{b}/" if b else "" for b in bases)
    return lambda folder: (name := folder.lower()) in above or name.startswith(inside)
