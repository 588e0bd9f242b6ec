"""Drives an agent that speaks the Agent Client Protocol."""

import re
import shlex
from contextlib import suppress
from typing import Any, TypeVar

import anyio
from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from cadre import __version__
from cadre.agent.events import Outcome, StopReason
from cadre.checkout.writers import Pause
from cadre.delegation.external.acp_progress import Progress
from cadre.delegation.external.link import AgentFailure, Link
from cadre.delegation.external.run import Run
from cadre.errors import Code, Refusal, StoreFailure
from cadre.wire.fields import Json
from cadre.wire.text import one_line

M = TypeVar("M", bound=BaseModel)

STOPPED_SHORT: dict[str, tuple[StopReason, str]] = {
    "max_tokens": ("max-tokens", "reached its output limit."),
    "max_turn_requests": ("error", "reached its own limit of model requests."),
    "refusal": ("refusal", "declined to answer."),
    "cancelled": ("error", "cancelled its own work."),
}


class Answer(schema.PromptResponse):
    usage: schema.Usage | None = None
    """From an earlier draft of the protocol, which OpenCode follows."""


async def drive(run: Run) -> Outcome:
    async with run.start("jsonrpc") as link:
        client = Client(run, link)
        try:
            return await client.converse()
        finally:
            with anyio.CancelScope(shield=True):
                await client.connection.close()


class Transport:
    """A failure ends the connection, and is raised where a request finds it closed."""

    def __init__(self, link: Link) -> None:
        self.failure = AgentFailure("closed the connection.")
        self._link = link

    async def send(self, message: dict[str, Any]) -> None:
        await self._link.send(message)

    async def receive(self) -> dict[str, Any] | None:
        try:
            return await self._link.receive()
        except AgentFailure as failure:
            self.failure = failure
            return None

    async def close(self) -> None:
        pass


class Client:
    def __init__(self, run: Run, link: Link) -> None:
        self._run, self._policy = run, run.policy
        self._progress: Progress | None = None
        """Missing until the first prompt, because a loaded session replays its past."""
        self._in_order = anyio.Lock(fast_acquire=True)
        self._transport = Transport(link)
        self.connection = Connection(self._handle, self._transport)

    async def converse(self) -> Outcome:
        run, session = self._run, await self._open_session()
        self._progress = Progress(run)
        async for prompt in run.prompts():
            blocks = [{"type": "text", "text": prompt}]
            answer = await self._ask(Answer, "session/prompt", sessionId=session, prompt=blocks)
            await self._progress.finish(answer.usage)
            if answer.stop_reason != "end_turn":
                reason, what = STOPPED_SHORT[answer.stop_reason]
                return Outcome(reason, error=run.explain(what))
        return Outcome("completed")

    async def _open_session(self) -> str:
        header, recorder = self._run.header, self._run.recorder
        hello = await self._ask(
            schema.InitializeResponse,
            "initialize",
            protocolVersion=PROTOCOL_VERSION,
            clientCapabilities={"fs": {"readTextFile": True, "writeTextFile": True}},
            clientInfo={"name": "cadre", "version": __version__},
        )
        if hello.protocol_version != PROTOCOL_VERSION:
            versions = f"ACP {hello.protocol_version}, and Cadre speaks {PROTOCOL_VERSION}"
            raise AgentFailure(f"speaks {versions}. Use a release of it that does too.")
        able = hello.agent_capabilities or schema.AgentCapabilities()
        resumes = bool(able.session_capabilities and able.session_capabilities.resume)

        place = {"cwd": str(self._policy.folder), "mcpServers": []}
        opened: schema.LoadSessionResponse | schema.NewSessionResponse
        if session := recorder.conversation:
            method = "session/resume" if resumes else "session/load"
            opened = await self._ask(schema.LoadSessionResponse, method, sessionId=session, **place)
        else:
            opened = await self._ask(schema.NewSessionResponse, "session/new", **place)
            session = opened.session_id
            recorder.conversation = session if resumes or able.load_session else None

        options = opened.config_options
        for category, value in (("model", header.model), ("thought_level", header.effort)):
            if value is None:
                continue
            if not (option := next((o for o in options or () if o.category == category), None)):
                raise AgentFailure(
                    f"offers no way to choose `{value}`. Set that in its own config."
                )
            choice = {"sessionId": session, "configId": option.id, "value": value}
            kind = schema.SetSessionConfigOptionResponse
            options = (await self._ask(kind, "session/set_config_option", **choice)).config_options
        return session

    async def _ask(self, kind: type[M], method: str, **params: Json) -> M:
        try:
            try:
                return kind.model_validate(await self.connection.send_request(method, params) or {})
            finally:
                async with self._in_order:  # What it said before it answered comes first.
                    pass
        except ConnectionError:
            raise self._transport.failure from None
        except RequestError as error:
            problem = one_line(f"{error} {error.data or ''}", 1000)
            raise AgentFailure(f"failed at `{method}`: {problem}") from None
        except ValidationError as error:
            problem = one_line(str(error), 300)
            raise AgentFailure(f"gave an answer to `{method}` that is not ACP: {problem}") from None

    async def _handle(self, method: str, params: Json, is_notification: bool) -> Json:
        async with self._in_order:
            try:
                with self._run.callback():
                    if not is_notification:
                        return await self._serve(method, params)
                    if method == "session/update" and self._progress:
                        # The protocol grows, and what is not understood is only not shown.
                        with suppress(ValidationError):
                            update = schema.SessionNotification.model_validate(params).update
                            await self._progress.follow(update)
            except (Refusal, Pause, StoreFailure) as error:
                missing = isinstance(error, Refusal) and error.code == Code.NOT_FOUND
                if not is_notification:
                    raise RequestError(-32002 if missing else -32603, str(error)) from None
        return None

    async def _serve(self, method: str, params: Json) -> Json:
        match method:
            case "fs/read_text_file":
                read = schema.ReadTextFileRequest.model_validate(params)
                return {"content": _lines(await self._policy.read_file(read.path), read)}
            case "fs/write_text_file":
                write = schema.WriteTextFileRequest.model_validate(params)
                await self._policy.write_file(write.path, write.content)
                return {}
            case "session/request_permission":
                return await self._decide(schema.RequestPermissionRequest.model_validate(params))
        raise RequestError.method_not_found(method)

    async def _decide(self, request: schema.RequestPermissionRequest) -> Json:
        """Never for always, which the agent would keep beyond this session."""
        wanted = "reject_once"
        if self._progress:
            call = await self._progress.begin(request.tool_call)
            try:
                await self._permit(call)
                wanted = "allow_once"
            except Refusal as refusal:
                await self._progress.refuse(call, refusal.message)

        for option in request.options:
            if option.kind == wanted:
                return {"outcome": {"outcome": "selected", "optionId": option.option_id}}
        return {"outcome": {"outcome": "cancelled"}}

    async def _permit(self, call: schema.ToolCallUpdate) -> None:
        paths = [location.path for location in call.locations or ()]
        paths += [part.path for part in call.content or () if isinstance(part, schema.Diff)]
        match call.kind, call.raw_input:
            case "read" | "search" | "think", _:
                for path in paths:
                    self._policy.permit_reading(path)
            case "edit" | "delete" | "move", _:
                await self._policy.permit_writing(*paths)
            case "execute", {"command": str(command)}:
                await self._policy.permit_command(command)
            case "execute", {"command": list(words)}:
                await self._policy.permit_command(shlex.join(map(str, words)))
            case "fetch", _:
                self._policy.permit_network()
            case _:
                self._policy.permit_other(f"use `{one_line(call.title or 'that tool')}`")


def _lines(text: str, read: schema.ReadTextFileRequest) -> str:
    first = max((read.line or 1) - 1, 0)
    last = None if read.limit is None else first + read.limit
    return "".join(re.findall(r"[^\n]*\n|[^\n]+", text)[first:last])
