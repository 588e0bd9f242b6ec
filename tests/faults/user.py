"""The person at the editor: starts the work, types and writes, and gets it going again."""

import asyncio
from contextlib import suppress

from lsprotocol import types

from tests.faults.cast import APPENDED, BEAT, EDITED, END, MEMBERS, REWRITTEN, UNSAVED, WORKFLOW
from tests.support.editor import Refused

TOP_UP = 120_000
PATIENCE = 45
CANCELLED = types.LSPErrorCodes.RequestCancelled


class Stuck(Exception):
    """The work does not go on, and nothing that the user is shown says why."""


class User:
    def __init__(self, machine, cast):
        self.machine, self.cast = machine, cast
        self.ids = {}
        self.lines = []
        """What the user has added, as (file, token)."""
        self.letters = {}
        """By token, each message's recipient."""
        self.receipts = set()
        self.buffer, self._version = "Never saved.\n" + END, 1
        self._uri = (machine.root / UNSAVED).as_uri()
        self._sending = []

    async def begin(self, in_git):
        for file in (EDITED, REWRITTEN, UNSAVED):
            self.machine.write(file, END)
        self.machine.write(APPENDED, "")
        if in_git:
            self.machine.git("init", "-q", "--initial-branch=main", "--template=")
            self.machine.git("add", "-A")
            self.machine.git("commit", "-qm", "Begin")
        self.move_to(await self.machine.editor())

        self.cast.budget = TOP_UP
        self.root = await self.editor.create(team=True, budget={"tokens": TOP_UP})
        self.cast.winding_up = True  # Nobody mails a member that is not there yet.
        self.ids["lead"] = (await self.editor.ask("You are lead", self.root))["id"]
        for name in MEMBERS[1:]:
            mate = {"teamId": self.root, "name": name, "prompt": f"You are {name}"}
            self.ids[name] = (await self.editor.call("team/spawn", **mate))["sessionId"]
        self.cast.winding_up = False
        run = {"parentId": self.root, "name": "flow", "script": WORKFLOW}
        self.run = (await self.editor.call("workflow/start", **run))["runId"]

    def move_to(self, editor):
        """Like a real editor, it hands a new server the unsaved text."""
        self.editor, editor.on_edit = editor, self._take_edit
        item = types.TextDocumentItem(self._uri, "plaintext", self._version, self.buffer)
        editor.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        for id in self.ids.values():
            editor.notify("session/watch", sessionId=id)

    def potter(self, editor=None):
        """Types a line, adds one on disk and writes to each member, and waits for no answer."""
        token = self.cast.token("user")
        self._type(f"{token}\n{self.buffer}")
        self.lines.append((UNSAVED, token))

        token = self.cast.token("user")
        with suppress(OSError), open(self.machine.root / APPENDED, "ab", buffering=0) as file:
            file.write(f"{token}\n".encode())
            self.lines.append((APPENDED, token))

        for name in MEMBERS:
            token = self.cast.token("user")
            self.letters[token] = name
            self._send(editor or self.editor, token)

    async def insist(self):
        """Sends again, under the same id, each message that has had no receipt."""
        await self._hear_back()
        for token in self.letters.keys() - self.receipts:
            self._send(self.editor, token)
        await self._hear_back()

    async def tend_until(self, condition):
        try:
            async with asyncio.timeout(PATIENCE):
                while not condition():
                    await self.tend()
                    await asyncio.sleep(BEAT / 2)
        except TimeoutError:
            raise Stuck(await self._look()) from None

    async def tend(self):
        """Does what the messages ask for. False if nothing had stopped."""
        states = await self._look()
        stops = {state.get("stopReason", state["status"]) for state in states}
        for state in states:
            if state.get("stopReason") == "error" and "The endpoint" not in state["error"]:
                raise Stuck(state)

        if "budget" in stops:
            await self.top_up()
        elif "interrupted" in stops or states[-1].get("stopReason") == "error":
            await self._resume(self.root)
        for state in states[:-1]:
            if state.get("stopReason") == "error":
                await self._resume(state["id"])
        return bool(stops & {"budget", "interrupted", "error"})

    async def top_up(self):
        self.cast.budget += TOP_UP
        await self._resume(self.root, budget={"tokens": self.cast.budget})

    async def finish(self):
        """Lets all the work come to its end, and gives the workflow's result."""
        self.cast.winding_up = True
        await self.top_up()
        await self.insist()
        await self.editor.wait(self.root)
        while await self.tend():
            await self.editor.wait(self.root)
        self.diff = (await self.editor.call("changes/diff", sessionId=self.root))["diff"]
        return await self.editor.call("workflow/wait", runId=self.run)

    async def _look(self):
        members = [self.editor.request("session/get", sessionId=id) for id in self.ids.values()]
        return await asyncio.gather(*members, self.editor.request("workflow/get", runId=self.run))

    async def _resume(self, id, **options):
        try:
            await self.editor.call("session/resume", sessionId=id, **options)
        except Refused as refusal:
            if refusal.code != "BUDGET_EXHAUSTED":
                raise
            await self.top_up()

    def _send(self, editor, token):
        to, letter = self.letters[token], {"text": token, "messageId": token}
        if to == "lead":
            request = editor.request("session/send", sessionId=self.root, **letter)
        else:
            request = editor.request("team/send", teamId=self.root, to=to, **letter)
        self._sending.append((token, request))

    async def _hear_back(self):
        while self._sending:
            token, request = self._sending.pop()
            try:
                await request
                self.receipts.add(token)
            except Refused as refusal:
                if refusal.code != "STORE_FAILED" and refusal.number != CANCELLED:
                    raise
            except RuntimeError:
                pass  # Its server has died.

    def _type(self, text):
        self.buffer, self._version = text, self._version + 1
        document = types.VersionedTextDocumentIdentifier(self._version, self._uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.editor.client.text_document_did_change(
            types.DidChangeTextDocumentParams(document, [change])
        )

    def _take_edit(self, params):
        [change] = params.edit.document_changes
        if applied := change.text_document.version == self._version:
            lines = self.buffer.splitlines(keepends=True)
            for edit in reversed(change.edits):
                lines[edit.range.start.line : edit.range.end.line] = [edit.new_text]
            self._type("".join(lines))
        return types.ApplyWorkspaceEditResult(applied=applied)
