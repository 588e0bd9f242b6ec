"""Live transcript files, for editors that have no extension. They end with the server."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import anyio
from msgspec import Struct

from cadre.agent.services import Services
from cadre.agent.views import MOST_IN_A_PAGE, SessionRef, Views
from cadre.errors import Code, Refusal
from cadre.runtime.transcript import render

PAUSE_SECONDS = 0.2


class TranscriptFile(Struct, frozen=True):
    path: str


class Transcripts:
    def __init__(self, services: Services, views: Views) -> None:
        self._services, self._views = services, views
        self._folder: Path | None = None
        self._written: dict[str, int] = {}
        self._wanted = anyio.Event()

    async def open(self, params: SessionRef) -> TranscriptFile:
        """Writes a session's transcript to a text file, which then grows as the session works."""
        id = self._services.sessions.header(params.session_id).id
        try:
            self._folder = self._folder or Path(tempfile.mkdtemp(prefix="cadre-transcripts-"))
            self._written.setdefault(id, 0)
            self._append(id)
        except OSError as error:
            message = f"Cannot write the transcript: {error}. Use `cadre log {id}`."
            raise Refusal(Code.INVALID_STATE, message) from None
        self._wanted.set()
        return TranscriptFile(str(self._file(id)))

    async def run(self) -> None:
        await self._wanted.wait()
        while True:
            with suppress(OSError):
                if sum(map(self._append, self._written)):
                    await anyio.sleep(PAUSE_SECONDS)
                    continue
            await self._services.store.changed()

    def close(self) -> None:
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    def _file(self, id: str) -> Path:
        assert self._folder
        return self._folder / f"{''.join(filter(str.isalnum, id))}.log"

    def _append(self, id: str) -> int:
        """Returns how many entries were new."""
        count = 0
        while entries := self._views.entries(id, self._written[id], MOST_IN_A_PAGE):
            with self._file(id).open("a", encoding="utf-8") as file:
                file.writelines(map(render, entries))
            self._written[id], count = entries[-1].seq, count + len(entries)
        return count
