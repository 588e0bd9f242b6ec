"""Reads the files in which people describe agents, skills and MCP servers, as they change."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Generic, TypeVar

from msgspec import Struct

from cadre.checkout.access import Access
from cadre.checkout.disk import name_of
from cadre.config.stamps import stamp_of
from cadre.errors import Refusal

T = TypeVar("T")

LARGEST_FILE = 200_000
MOST_FILES = 300


class Problem(Struct, frozen=True):
    line: int
    """Counted from one."""
    message: str
    is_error: bool = True
    """Otherwise the file is sound, but Cadre does not do all that it says."""


class Broken(Exception):
    """Nothing in the file can be used."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Parsed(Struct, Generic[T], frozen=True):
    items: tuple[T, ...] = ()
    problems: tuple[Problem, ...] = ()


class SetupFiles(Generic[T]):
    """One kind of file. Each is parsed again only when it, or `context()`, has changed."""

    def __init__(
        self,
        access: Access,
        find: Callable[[], Iterable[Path]],
        parse: Callable[[Path, str], Parsed[T]],
        context: Callable[[], object] = tuple,
    ) -> None:
        self._access, self._find, self._parse, self._context = access, find, parse, context
        self._known: dict[Path, tuple[object, Parsed[T]]] = {}

    def read(self, buffers: Mapping[Path, str] = {}) -> dict[Path, Parsed[T]]:
        """`buffers` stand in for the files that an editor has open."""
        known: dict[Path, tuple[object, Parsed[T]]] = {}
        for path in self._find():
            if len(known) == MOST_FILES:
                message = f"Only {MOST_FILES} such files are read, and this is past them."
                known[path] = (None, Parsed((), (Problem(1, f"{message} Remove some."),)))
                break
            version = (buffers.get(path, stamp_of(path)), self._context())
            entry = self._known.get(path)
            if entry is None or entry[0] != version:
                entry = (version, self._load(path, buffers.get(path)))
            known[path] = entry
        self._known = known
        return {path: parsed for path, (_, parsed) in known.items()}

    def items(self) -> list[T]:
        return [item for parsed in self.read().values() for item in parsed.items]

    def errors(self) -> list[str]:
        """Each as `FILE:LINE: what is wrong`."""
        return [
            f"{name_of(path, self._access.root)}:{problem.line}: {problem.message}"
            for path, parsed in self.read().items()
            for problem in parsed.problems
            if problem.is_error
        ]

    def _load(self, path: Path, buffer: str | None) -> Parsed[T]:
        try:
            text = self._text(path) if buffer is None else buffer.removeprefix("\ufeff")
            if len(text) > LARGEST_FILE:
                raise Broken(1, f"The file has over {LARGEST_FILE:,} characters. Shorten it.")
            return self._parse(path, text.replace("\r\n", "\n"))
        except Broken as broken:
            return Parsed((), (Problem(broken.line, str(broken)),))

    def _text(self, path: Path) -> str:
        try:
            if path.is_relative_to(self._access.root):
                path = self._access.resolve(str(path))
            if not os.path.isfile(path):
                raise Broken(1, "This is not a file, or it is a link to none. Mend or remove it.")
            with path.open(encoding="utf-8-sig") as file:
                return file.read(LARGEST_FILE + 1)
        except Refusal:
            message = "The file is a secret one, or a link leads from it out of the workspace."
            raise Broken(1, f"{message} Put a copy in its place.") from None
        except UnicodeDecodeError:
            raise Broken(1, "The file is not UTF-8. Save it as UTF-8.") from None
        except OSError as error:
            raise Broken(1, f"{error.strerror}. Make it a file that you can read.") from None
