"""Reads and writes files for agents, so that no update is lost."""

from pathlib import Path

from cadre.checkout import disk, text
from cadre.checkout.access import Access
from cadre.checkout.writers import Writer


class Files:
    def __init__(self, access: Access) -> None:
        self._access = access

    async def read(self, given: str, reader: Writer | None, anywhere: bool) -> str:
        return text.decode(self._access.resolve(given, anywhere=anywhere).read_bytes())

    async def write(self, given: str, content: str, writer: Writer, anywhere: bool) -> str:
        self._put(self._access.resolve(given, write=True, anywhere=anywhere), content.encode())
        return f"Wrote {given}."

    async def edit(
        self, given: str, old: str, new: str, everywhere: bool, writer: Writer, anywhere: bool
    ) -> str:
        path = self._access.resolve(given, write=True, anywhere=anywhere)
        self._put(path, text.replace(given, path.read_bytes(), old, new, everywhere)[0])
        return f"Edited {given}."

    def _put(self, path: Path, content: bytes) -> None:
        with disk.staging(path, disk.Version.of(content, disk.NEW_FILE)) as (prepare, commit):
            prepare()
            commit()
