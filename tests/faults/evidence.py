"""What the workspace holds at one moment, read without the server's help."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import psutil

from tests.faults.cast import APPENDED, EDITED, REWRITTEN, UNSAVED
from tests.faults.faults import database


class Evidence:
    """The work goes on meanwhile. So what was promised is read first, and what was kept after."""

    def __init__(self, user, result=None):
        self.user, self.cast, self.result = user, user.cast, result
        """The result is the workflow's. It is there once all the work has ended."""
        self.deeds = {token: replace(deed) for token, deed in self.cast.deeds.copy().items()}
        self.answers = self.cast.answers.copy()

        self.files = {file: user.machine.read(file) for file in (EDITED, REWRITTEN, APPENDED)}
        self.files[UNSAVED] = user.buffer

        with database(user) as connection:
            rows = connection.execute
            rows("BEGIN")
            self.logs = _by_session(rows("SELECT session_id, data FROM events ORDER BY seq"))
            self.inboxes = _by_session(
                rows("SELECT session_id, data FROM inbox WHERE data IS NOT NULL ORDER BY number")
            )
            self.tasks = [json.loads(terms) for (terms,) in rows("SELECT terms FROM tasks")]
            self.damage = [row for row in rows("PRAGMA integrity_check") if row != ("ok",)]
            self.damage += rows("PRAGMA foreign_key_check")
        self.kept = {reply["text"].split()[0] for id in self.logs for reply in self.replies(id)}
        """The replies that reached a log."""

    def received(self, id, kind):
        """A session's input of one kind, in order: what it has had, and then what waits."""
        return [event for event in self.logs[id] + self.inboxes[id] if event["kind"] == kind]

    def replies(self, id):
        return [event for event in self.logs[id] if event["kind"] == "reply"]


def orphans(machine):
    """The processes that work in this machine's folders, and have no living server above them."""
    servers = {e.process.pid for e in machine.editors if e.process.returncode is None}
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(str(machine.root.parent)):
                lineage = {process.pid, *(parent.pid for parent in process.parents())}
                found += [process.cmdline()] if servers.isdisjoint(lineage) else []
    return found


def _by_session(rows):
    events = defaultdict(list)
    for id, data in rows:
        events[id].append(json.loads(data))
    return events
