"""How the file tools reach the checkout that everyone shares."""

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from cadre.checkout import disk
from cadre.checkout.branches import Branches
from cadre.checkout.buffers import Buffers
from cadre.checkout.disk import Version
from cadre.checkout.editing.writes import Revise, Writes
from cadre.checkout.ledger import Change, Ledger
from cadre.checkout.writers import OUTSIDE, USER, Author, Writer


class Shared(Struct, frozen=True):
    _root: Path
    _buffers: Buffers
    _branches: Branches
    _ledger: Ledger
    _writes: Writes

    async def current(self, file: str) -> Version | None:
        return await self._writes.current(file)

    async def write(
        self, file: str, writer: Writer, revise: Revise, alongside: Callable[[Change], None]
    ) -> Change:
        await self._branches.require(writer)
        author = Author((writer,))
        return await self._writes.apply(file, author, writer.session_id, revise, alongside)

    def changers(self, writer: Writer, file: str, since: int, current: Version | None) -> str:
        history = self._ledger.history(file, since)
        authors = [change.author for change in history if change.author != Author((writer,))]
        if not history or history[-1].after != current:
            found = disk.status(self._root / file)
            typed = self._buffers.unsaved(file) or self._buffers.saved_by_user(file, found, current)
            authors.append(USER if typed else OUTSIDE)
        return " and ".join(dict.fromkeys(author.title for author in authors))
