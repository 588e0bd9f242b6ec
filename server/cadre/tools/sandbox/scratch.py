"""Folders that exist only while commands need them, and that a killed server cannot leak.

Whoever needs such a folder holds a shared lock on it. Locks die with their process, so anybody who
gets the exclusive lock knows that the folder is unused.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cadre.checkout.access import real
from cadre.checkout.walks import open_up

PREFIX = "cadre-sandbox-"
NOTICE = "# Hidden from agents by Cadre: see its `secret_files` setting.\n"
INSTALLED_IN_CACHE = ("ms-playwright", "Cypress", "node", "pypoetry")
"""Tools that keep programs, and not just copies, in the user's cache folder."""


class Scratch:
    """The private temp and cache folders of one server's commands."""

    def __init__(self, workspace: Path) -> None:
        temp = real(tempfile.gettempdir())
        # The path of macOS's own leaves too few of a socket's 104 bytes for `multiprocessing`.
        if sys.platform == "darwin" or temp.is_relative_to(workspace):
            temp = real("/tmp")
        for other in temp.glob(f"{PREFIX}*/ready"):
            with suppress(OSError), _lease(other.parent, _remove_tree):
                pass

        self.folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=temp))
        self._exit = ExitStack()
        self._exit.enter_context(_lease(self.folder, _remove_tree))

        self.temp = self.folder / "tmp"
        self.cache = self.folder / "cache"
        self.notice = self.folder / "notice"
        """What a hidden file reads as. It is a comment, so that dotenv loaders accept it."""
        self.blank = self.folder / "blank"
        """What a placeholder reads as. It ignores itself, so that `git clean` passes it by."""

        for folder in (self.temp, self.cache, self.blank):
            folder.mkdir()
        self.notice.write_text(NOTICE)
        (self.blank / ".gitignore").write_text("*\n")
        user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        for name in INSTALLED_IN_CACHE:
            if os.path.isdir(user_cache / name):
                (self.cache / name).symlink_to(user_cache / name)
        (self.folder / "ready").touch()

    def is_intact(self) -> bool:
        """Systems clear old files out of the temp folder, also under a running server."""
        return all(map(os.path.exists, (self.temp, self.cache, self.notice, self.blank)))

    def close(self) -> None:
        self._exit.close()


def is_placeholder(path: Path) -> bool:
    """They are dated 1970. Putting anything into one changes that, and makes it the user's."""
    with suppress(OSError):
        return path.stat().st_mtime_ns == 0 and _is_empty(path)
    return False


def hold_places(paths: list[Path], held: ExitStack) -> list[Path]:
    """What to mount over so that these paths can be neither changed nor created."""
    places = set(map(_first_missing, paths))
    for place in places:
        held.enter_context(_placeholder(place))
    return sorted(filter(os.path.exists, places))


def _first_missing(path: Path) -> Path:
    """The path itself, or the topmost of its parents that does not exist either."""
    while not os.path.isdir(path.parent) or is_placeholder(path.parent):
        path = path.parent
    return path


@contextmanager
def _placeholder(path: Path) -> Iterator[None]:
    """Keeps an empty folder at a path that is free, because only what exists can be mounted over.

    Removing it would lift the mount in every sandbox that uses it, other servers' too.
    """
    with ExitStack() as held:
        while True:
            try:
                path.mkdir()
                os.utime(path, ns=(0, 0))
            except FileExistsError:
                pass
            except OSError:
                break  # Then no command can create it either.
            try:
                if _is_empty(path):
                    held.enter_context(_lease(path, _remove_placeholder))
                break
            except FileNotFoundError:
                if path.is_symlink():
                    break
                # Its last holder removed it just now.
        yield


@contextmanager
def _lease(folder: Path, remove: Callable[[Path], None]) -> Iterator[None]:
    if sys.platform == "win32":
        raise OSError("Windows has no sandbox")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        if not os.path.samestat(os.fstat(descriptor), os.stat(folder)):
            raise FileNotFoundError(folder)
        try:
            yield
        finally:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove(folder)
    finally:
        os.close(descriptor)


def _is_empty(path: Path) -> bool:
    with suppress(NotADirectoryError, PermissionError):
        return not os.listdir(path)
    return False


def _remove_placeholder(folder: Path) -> None:
    if is_placeholder(folder):
        folder.rmdir()


def _remove_tree(folder: Path) -> None:
    open_up(folder)
    shutil.rmtree(folder, ignore_errors=True)
