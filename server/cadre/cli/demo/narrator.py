"""Prints what the agents do and what the editor is shown, as the server reports it."""

import json
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import anyio

from cadre.agent.calls import describe
from cadre.cli.demo.editor import Editor
from cadre.cli.demo.sample import PYTHON, test_verdict
from cadre.cli.terminal import show
from cadre.models.messages import Call
from cadre.wire.fields import Json
from cadre.wire.text import one_line

WIDTH = 100
SEVERITIES = {1: ("ERROR", "red"), 2: ("WARNING", "yellow")}


def say(text: str, lead_in: str = "  ", colour: str | None = None) -> None:
    hanging = " " * len(lead_in)
    show(textwrap.fill(text, WIDTH, initial_indent=lead_in, subsequent_indent=hanging), colour)


class Narrator:
    def __init__(self, editor: Editor, folder: Path) -> None:
        self._editor, self._folder = editor, folder
        self._cursors: dict[str, str] = {}
        self._calls: dict[tuple[str, str], Call] = {}
        self._shown: dict[str, Json] = {}
        self._telling = anyio.Lock()
        self.agents: dict[str, str] = {}
        """Names, by session id."""

    async def lead(self, prompt: str) -> Json:
        """Gives a new team's lead a prompt, and returns its session when all have settled."""
        request = self._editor.request
        id = (await request("cadre/session/create", title="lead", team=True))["id"]
        self.agents[id] = "lead"
        await request("cadre/session/send", sessionId=id, text=prompt)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._follow)
            session = await request("cadre/session/wait", sessionId=id)
            await self.catch_up()
            tasks.cancel_scope.cancel()
        return session

    async def catch_up(self) -> None:
        """Returns when all that had happened has been published by the server, and printed."""
        async with self._telling:
            diagnostics = await self._published()
            for name, entry in await self._new_entries():
                for line in self._lines(name, entry["event"]):
                    say(line, f"  {name:5} ")
            self._tell_changes(diagnostics)

    async def _follow(self) -> None:
        while True:
            news = self._editor.news
            await self.catch_up()
            await news.wait()

    async def _published(self) -> dict[str, Json]:
        while True:
            news = self._editor.news
            findings = (await self._editor.request("cadre/finding/list"))["findings"]
            published = {each["data"]["id"]: each for each in self._editor.diagnostics}
            if published.keys() == {finding["id"] for finding in findings}:
                return published
            await news.wait()

    async def _new_entries(self) -> list[tuple[str, Json]]:
        request, entries = self._editor.request, []
        team = await request("cadre/session/list", parentId=next(iter(self.agents)))
        self.agents |= {session["id"]: session["label"] for session in team["sessions"]}
        for id, name in self.agents.items():
            page = await request("cadre/session/events", sessionId=id, cursor=self._cursors.get(id))
            for entry in page["events"]:
                self._cursors[id] = str(entry["seq"])
                entries.append((name, entry))
        return sorted(entries, key=lambda pair: pair[1]["seq"])

    def _lines(self, name: str, event: Json) -> Iterator[str]:
        """A call is told when it has ended, with its outcome. A wait is told when it begins."""
        if event["kind"] == "reply":
            if event["text"].strip():
                yield f'"{one_line(event["text"], 600)}"'
            for call in (Call(**fields) for fields in event["calls"]):
                self._calls[name, call.id] = call
                if call.name == "wait":
                    yield _deed(call)
        elif event["kind"] == "result":
            call = self._calls[name, event["callId"]]
            if call.name != "wait":
                yield " -> ".join(filter(None, (_deed(call), _outcome(call, event))))

    def _tell_changes(self, diagnostics: dict[str, Json]) -> None:
        for id, gone in self._shown.items():
            if id not in diagnostics:
                say(f"{gone['code']} at {self._place(gone)}", "  ==> CLEARED ", "green")
        for id, new in diagnostics.items():
            if id not in self._shown:
                word, colour = SEVERITIES[new["severity"]]
                say(f"{new['code']} at {self._place(new)}", f"  ==> {word} ", colour)
                say(new["message"], "      ", colour)
        self._shown = diagnostics

    def _place(self, diagnostic: Json) -> str:
        path = unquote(diagnostic["uri"].removeprefix(f"{self._folder.as_uri()}/"))
        return f"{path}:{diagnostic['range']['start']['line'] + 1}"


def _deed(call: Call) -> str:
    try:
        arguments = json.loads(call.arguments)
        if call.name == "task_update":
            return f"task_update {arguments['action']}"
        if call.name == "wait":
            return f"wait for {', '.join(arguments['ids'])}"
        if call.name == "bash":
            return f"bash {one_line(arguments['command'].replace(shlex.quote(PYTHON), 'python'))}"
    except (ValueError, LookupError, TypeError, AttributeError):
        pass  # A real model may send anything.
    return call.name if call.name.startswith("task_") else describe(call)


def _outcome(call: Call, result: Json) -> str:
    if result["isError"] or call.name in ("task_create", "task_update"):
        return one_line(result["text"].partition("\n")[0], 200)
    return test_verdict(result["text"]) if call.name == "bash" else ""
