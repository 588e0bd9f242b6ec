"""Agents that do what a test tells them, and a user with documents open, on a real server."""

import asyncio
import os
from collections import defaultdict
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from lsprotocol import types

from tests.support.model import Calls, Gate, call

MOST_STEPS = 400


def numbered(name, count=12):
    return "".join(f"{name}{number} = {number}\n" for number in range(count))


def watches(editor):
    """How many inotify watches its server has."""
    count = 0
    for details in Path(f"/proc/{editor.process.pid}/fdinfo").iterdir():
        with suppress(FileNotFoundError):
            count += details.read_text().count("inotify wd:")
    return count


async def caught_up(desk, name):
    """Makes a change that must be noticed, after which every earlier one has been."""
    desk.machine.write(f"src/{name}", "A marker.\n")
    await desk.shown("foreign-write", f"src/{name}")
    return [finding for finding in await desk.findings() if ".mark" not in finding[1]]


class Agent:
    """A session that stays at work, waiting for its model, between the test's orders."""

    def __init__(self, desk, label):
        self.desk, self.marker = desk, f"<{label}>"
        self._gates = defaultdict(Gate)
        self._step = 0
        desk.model.script(self.marker, *[self._reply] * MOST_STEPS)

    async def _reply(self, request):
        gate = self._gates[request.step]
        await gate.hold()
        return gate.then

    def order(self, reply):
        gate = self._gates[self._step]
        gate.then, self._gates[self._step + 1] = reply, Gate()
        self._step += 1
        gate.open()

    async def ready(self):
        await self._gates[self._step].reached()
        return self.desk.model.seen(self.marker)[-1]

    async def do(self, tool, **arguments):
        self.order(Calls(call(tool, **arguments)))
        return (await self.ready()).results[-1]

    async def read(self, path, **options):
        return await self.do("read", file_path=path, **options)

    async def write(self, path, content):
        return await self.do("write", file_path=path, content=content)

    async def edit(self, path, old, new, **options):
        return await self.do("edit", file_path=path, old_string=old, new_string=new, **options)

    async def bash(self, command):
        return await self.do("bash", command=command)

    @asynccontextmanager
    async def running(self, first="true", wait=True):
        """Runs a command that goes on for as long as the block does."""
        pipe = self.desk.root / f"pipe-{self.id}"
        os.mkfifo(pipe)
        self.order(Calls(call("bash", command=f"{first}; cat {pipe.name}")))
        with await asyncio.to_thread(open, pipe, "w"):
            yield
        if wait:
            await self.ready()
        pipe.unlink()

    async def finish(self):
        self.order("Done.")
        await self.desk.editor.wait(self.id)

    async def told(self):
        """Every notice that its model has had, one step from now."""
        await self.do("glob", pattern="nothing")
        return "\n".join((await self.ready()).texts[1:])

    async def changes(self, method, **params):
        return await self.desk.editor.call(f"changes/{method}", sessionId=self.id, **params)

    async def changed(self):
        return [file["path"] for file in (await self.changes("list"))["files"]]


class Document:
    """An open document. Like an editor, it takes an edit only for the version that it is at."""

    def __init__(self, desk, path):
        self.desk, self.path, self.uri = desk, path, desk.uri(path)
        self.text, self.version = desk.machine.read(path), 1
        self._client = desk.editor.client
        item = types.TextDocumentItem(self.uri, "python", self.version, self.text)
        self._client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        desk.editor.on_edit = self.apply

    def type(self, text, change=None):
        self.text, self.version = text, self.version + 1
        change = change or types.TextDocumentContentChangeWholeDocument(text)
        document = types.VersionedTextDocumentIdentifier(self.version, self.uri)
        self._client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def apply(self, params):
        [change] = params.edit.document_changes
        if change.text_document.version != self.version:
            return types.ApplyWorkspaceEditResult(applied=False)
        lines = [line.decode() for line in self.text.encode().splitlines(keepends=True)]
        for edit in reversed(change.edits):
            lines[edit.range.start.line : edit.range.end.line] = [edit.new_text]
        self.type("".join(lines))
        return types.ApplyWorkspaceEditResult(applied=True)

    def save(self):
        self.desk.machine.write(self.path, self.text)
        document = types.TextDocumentIdentifier(self.uri)
        self._client.text_document_did_save(types.DidSaveTextDocumentParams(document))

    def close(self):
        document = types.TextDocumentIdentifier(self.uri)
        self._client.text_document_did_close(types.DidCloseTextDocumentParams(document))


class Desk:
    def __init__(self, machine, editor):
        self.machine, self.editor = machine, editor
        self.model, self.root = machine.model, machine.root

    def commit(self, files=None):
        for path, content in (files or {}).items():
            self.machine.write(path, content)
        self.machine.git("-c", "init.defaultBranch=main", "init", "-q")
        self.machine.git("add", "-A")
        self.machine.git("commit", "-qm", "Work")

    async def agent(self, label, *scopes, **options):
        agent = Agent(self, label)
        started = await self.editor.call(
            "subagent/startContinuable",
            **{"prompt": agent.marker, "label": label, "writeScopes": scopes} | options,
        )
        agent.id = started["childId"]
        await agent.ready()
        return agent

    def open(self, path):
        return Document(self, path)

    async def settle(self):
        """Returns once the server has handled all that the editor has sent."""
        await self.editor.call("claim/list")

    def uri(self, path):
        return (self.root / path).as_uri()

    def diagnostics(self, code, path=None):
        """The current ones of a kind, each with its `path`."""
        prefix = unquote(self.root.as_uri()) + "/"
        return [
            diagnostic | {"path": file}
            for uri, diagnostics in self.editor.diagnostics.items()
            for diagnostic in diagnostics
            if path in (None, file := unquote(uri).removeprefix(prefix))
            if diagnostic["code"] == code
        ]

    async def shown(self, code, path):
        return await self.editor.until(lambda: self.diagnostics(code, path))

    async def shown_at(self, code, path, *lines):
        def there():
            ranges = [diagnostic["range"] for diagnostic in self.diagnostics(code, path)]
            return [(at["start"]["line"], at["end"]["line"]) for at in ranges] == list(lines)

        await self.editor.until(there)
        return self.diagnostics(code, path)[0]

    async def cleared(self, code, path=None):
        await self.editor.until(lambda: not self.diagnostics(code, path))

    async def findings(self):
        """Those about changes, as (code, path)."""
        findings = (await self.editor.call("finding/list"))["findings"]
        return sorted((found["code"], found["path"]) for found in findings if "author" in found)

    async def actions(self, path, line):
        at = types.Position(line, 0)
        document, context = (
            types.TextDocumentIdentifier(self.uri(path)),
            types.CodeActionContext([]),
        )
        params = types.CodeActionParams(document, types.Range(at, at), context)
        actions = await self.editor.client.text_document_code_action_async(params)
        return {action.title: action for action in actions}

    async def choose(self, path, line, title):
        command = (await self.actions(path, line))[title]
        return await self.editor.command(command.command, *command.arguments)

    async def answer(self, title):
        await self.editor.until(lambda: self.editor.questions)
        question, choice = self.editor.questions.pop()
        assert title in [action.title for action in question.actions]
        choice.set_result(title)
        return question.message
