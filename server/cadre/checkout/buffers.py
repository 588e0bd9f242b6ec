"""The editor's open documents: which are unsaved, here and in other servers' editors.

LSP does not say whether a document is saved. One is taken for unsaved when it changes to a text
that the file has not had, so a clean document that only lags behind the disk is not.
"""

from codecs import BOM_UTF8
from contextlib import suppress
from os import stat_result
from pathlib import Path

import anyio
from msgspec import Struct, field

from cadre.checkout import disk
from cadre.checkout.disk import Version, content_of
from cadre.checkout.editor import Editor
from cadre.checkout.text.encoding import fingerprint, is_utf8
from cadre.checkout.wakeup import Wakeup
from cadre.errors import Code, Refusal
from cadre.store.database import Store
from cadre.store.holds import Holds

SHARE_EVERY_SECONDS = 0.05


class Document(Struct):
    text: str = ""
    version: int = 0
    unsaved: str | None = None
    """The fingerprint of its text, while that is unsaved."""
    on_disk: set[str] = field(default_factory=set)
    """The fingerprints that the file has had since the editor last caught up with it."""


class Buffers:
    def __init__(self, root: Path, store: Store, holds: Holds, changed: Wakeup) -> None:
        self.editor: Editor | None = None
        self.documents: dict[str, Document] = {}
        self._root = root
        self._store = store
        self._holds = holds
        self._changed = changed
        self._saved: dict[str, str] = {}
        self._shared: dict[str, tuple[str | None, str | None]] = {}
        self._shared_as: str | None = None
        self._unshared = Wakeup()
        self._new_saves: set[str] = set()
        self._has_saved = Wakeup()

    def update(self, file: str, text: str, version: int) -> None:
        """The editor has opened or changed a document."""
        is_new = file not in self.documents
        document = self.documents.setdefault(file, Document())
        document.text, document.version = text, version

        typed, content = fingerprint(text.encode()), self._content(file)
        # A file in another encoding cannot be compared with its document.
        if content is None or typed == fingerprint(content) or (is_new and not is_utf8(content)):
            document.on_disk = {typed}
        document.unsaved = None if typed in document.on_disk else typed
        self._announce()

    def saved(self, file: str) -> None:
        if document := self.documents.get(file):
            document.unsaved, document.on_disk = None, {fingerprint(document.text.encode())}
        with suppress(OSError):
            self._saved[file] = disk.stamp(disk.status(self._root / file))
        self._new_saves.add(file)
        self._has_saved.send()
        self._announce()

    async def next_saves(self) -> set[str]:
        await self._has_saved.wait()
        files, self._new_saves = self._new_saves, set()
        return files

    def close(self, file: str) -> None:
        self.documents.pop(file, None)
        self._announce()

    def expect(self, file: str, version: Version | None) -> None:
        """The editor may be about to load this version."""
        if document := self.documents.get(file):
            document.on_disk.add(fingerprint(content_of(version)))

    def unsaved(self, file: str) -> Version | None:
        """The file as it would be saved, if its document has unsaved text."""
        document = self.documents.get(file)
        if not document or not document.unsaved:
            return None
        content = self._content(file) or b""
        if fingerprint(content) == document.unsaved:
            return None
        found = disk.status(self._root / file)
        bom = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
        text = document.text.encode().removeprefix(bom)
        return Version.of(bom + text, found.st_mode if found else disk.NEW_FILE)

    def require_free(self, file: str) -> None:
        sql = "SELECT server FROM buffers WHERE file = ? AND unsaved IS NOT NULL AND server != ?"
        if any(
            self._holds.alive(row[0]) for row in self._store.rows(sql, file, self._holds.server)
        ):
            raise Refusal(
                Code.OWNED_ELSEWHERE,
                f"{file} has unsaved changes in another window, so it was not changed. "
                "Try again once the user has saved it.",
            )

    def saved_by_user(self, file: str, found: stat_result | None, version: Version | None) -> bool:
        """Whether some editor put this on the disk. Its word that it did may be on the way."""
        rows = self._store.rows("SELECT unsaved, saved FROM buffers WHERE file = ?", file)
        document = self.documents.get(file)
        states = [*map(tuple, rows), (document and document.unsaved, self._saved.get(file))]
        return version is not None and any(
            saved == disk.stamp(found) or (unsaved and unsaved == fingerprint(content_of(version)))
            for unsaved, saved in states
        )

    async def share(self) -> None:
        """Keeps the other servers informed, from the moment that there is a database."""
        self._shared_as = None
        while True:
            unsaved = {file: doc.unsaved for file, doc in self.documents.items() if doc.unsaved}
            if self._store.exists:
                files = unsaved.keys() | self._saved.keys()
                await self._publish({f: (unsaved.get(f), self._saved.get(f)) for f in files})
            if self._store.exists or not unsaved:
                with anyio.move_on_after(1 if unsaved else None):  # Our name may change.
                    await self._unshared.wait()
            else:
                await anyio.sleep(SHARE_EVERY_SECONDS)

    async def _publish(self, states: dict[str, tuple[str | None, str | None]]) -> None:
        server = self._holds.server
        shared = self._shared if server == self._shared_as else {}
        if states == shared:
            return
        async with self._store.transaction():
            self._holds.enlist()
            for (other,) in self._store.rows("SELECT DISTINCT server FROM buffers"):
                if not self._holds.alive(other) or (other == server and not shared):
                    self._store.execute("DELETE FROM buffers WHERE server = ?", other)
            for file in shared.keys() - states.keys():
                self._store.execute(
                    "DELETE FROM buffers WHERE file = ? AND server = ?", file, server
                )
            for file, state in states.items() - shared.items():
                self._store.execute(
                    "REPLACE INTO buffers VALUES (?, ?, ?, ?)", file, server, *state
                )
        self._shared, self._shared_as = states, server

    def _content(self, file: str) -> bytes | None:
        """`None` if it cannot be read."""
        path = self._root / file
        with suppress(OSError):
            version = disk.load(path, disk.status(path))
            return version.content if version else b""
        return None

    def _announce(self) -> None:
        self._unshared.send()
        self._changed.send()
