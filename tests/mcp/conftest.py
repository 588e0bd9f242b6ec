import sys
from pathlib import Path

import pytest


class Plain:
    """How to declare plain_server.py, and what has happened to it."""

    def __init__(self, journal):
        self._journal = journal

    def declared(self, **keys):
        script = Path(__file__).with_name("plain_server.py")
        return {"command": sys.executable, "args": [str(script), str(self._journal)]} | keys

    @property
    def events(self):
        return self._journal.read_text().splitlines() if self._journal.exists() else []

    @property
    def pids(self):
        return [int(event.split()[1]) for event in self.events if event.startswith("start")]


@pytest.fixture
def plain(tmp_path):
    return Plain(tmp_path / "journal")
