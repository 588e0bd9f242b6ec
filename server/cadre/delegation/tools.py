"""The tools with which a model delegates, and talks to its parent and children."""

from functools import partial
from typing import Annotated, Any, Literal

import anyio
from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.budgets import OutOfBudget
from cadre.agent.events import MessageEvent, Sender
from cadre.agent.header import Header, Isolation
from cadre.agent.instructions import whereabouts
from cadre.agent.services import Services
from cadre.agent.views import Views
from cadre.delegation.activations import Activations
from cadre.delegation.children import Children
from cadre.delegation.gate import Delegation, Gate, Launch
from cadre.delegation.live import Live
from cadre.delegation.providers import Providers
from cadre.errors import Code, Refusal
from cadre.store.holds import lineage
from cadre.tools.tool import Caller, Tool, ToolError
from cadre.wire.fields import Json, Name, NoParams, Text, Within
from cadre.wire.text import one_line

MOST_LISTED = 100

SUBAGENT = (
    "Delegate a task to a new agent, which sees none of this conversation: put all it needs in the "
    "prompt. Calls in one reply run in parallel. Do small things yourself."
)
FORK = "Like subagent, but the agent knows this conversation up to your last finished turn."
MODE = (
    "foreground (default) returns its answer. job and continuable return its id at once, and a "
    "notice brings its answer; a continuable one takes more messages."
)


class Fork(Struct, frozen=True):
    description: Annotated[str, "A few words, shown to the user"]
    prompt: Text
    mode: Annotated[Literal["foreground", "job", "continuable"], MODE] = "foreground"
    agent: Name | None = None
    write_scopes: Annotated[
        tuple[str, ...], "Paths or globs it will change; keep agents apart"
    ] = ()


class Subagent(Fork, frozen=True):
    provider: Name = "spawn"
    model: Annotated[Name | None, "Only if the user names one"] = None
    output_schema: Annotated[dict[str, Json] | None, "JSON Schema for its answer"] = None
    isolation: Isolation | None = None


class SendMessage(Struct, frozen=True):
    to: Annotated[str, "A child's id, or parent"]
    text: Text


class InterruptAgent(Struct, frozen=True):
    id: str


class Wait(Struct, frozen=True):
    ids: tuple[str, ...] = ()
    timeout: Annotated[float, Within(0, 86_400), "Seconds"] = 3600


class DelegationTools:
    def __init__(
        self,
        services: Services,
        live: Live,
        gate: Gate,
        children: Children,
        activations: Activations,
        views: Views,
        providers: Providers,
    ) -> None:
        self._services, self._live, self._gate, self._children = services, live, gate, children
        self._activations, self._views, self._providers = activations, views, providers
        self._send = Tool(
            "send_message",
            "Send a message to a running or continuable agent. It arrives at their next step.",
            SendMessage,
            self.send_message,
            "idempotent",
        )
        self._steering: list[Tool[Any]] = [
            Tool("list_agents", "List your agents and their states.", NoParams, self.list_agents),
            Tool(
                "interrupt_agent",
                "Cancel an agent's current turn, or a job.",
                InterruptAgent,
                self.interrupt_agent,
                "idempotent",
            ),
            Tool(
                "wait",
                "Wait until the given agents settle, or without ids until there is any news.",
                Wait,
                self.wait,
            ),
        ]
        self._spawn: Tool[Any] = Tool("subagent", SUBAGENT, Subagent, self._subagent)
        self._fork: Tool[Any] = Tool(
            "subagent_fork", FORK, Fork, partial(self._subagent, provider="fork")
        )
        every: tuple[Tool[Any], ...] = (self._spawn, self._fork, *self._steering, self._send)
        self._hidden = [replace(tool, offer="never") for tool in every]

    def for_session(self, header: Header) -> list[Tool[Any]]:
        """A session is shown only what it can use."""
        if self._gate.may_delegate(header):
            return [*self._starting_tools(), *self._steering, self._send]
        if header.lifecycle in ("job", "continuable"):
            return [*self._hidden, self._send]
        return self._hidden

    def _starting_tools(self) -> list[Tool[Any]]:
        """They name the agents and the external providers that there are now."""
        agents = {name: d.description for name, d in self._services.definitions.all().items()}
        external = {p.name: p.description for p in self._providers.all() if p.external}

        shown = dict(self._spawn.parameters["properties"], agent=_choice(agents))
        if external:
            shown["provider"] = _choice(external)
        else:
            del shown["provider"]
        plain = {name: _undescribed(shown[name]) for name in self._fork.parameters["properties"]}
        return [
            replace(tool, schema=tool.parameters | {"properties": properties})
            for tool, properties in ((self._spawn, shown), (self._fork, plain))
        ]

    async def _subagent(self, arguments: Fork, caller: Caller, provider: str = "spawn") -> str:
        request = Delegation(
            arguments.prompt,
            caller.writer.session_id,
            provider,
            label=arguments.description,
            agent=arguments.agent,
            write_scopes=arguments.write_scopes,
        )
        if isinstance(arguments, Subagent):
            request = replace(
                request,
                provider=arguments.provider,
                model=arguments.model,
                output_schema=arguments.output_schema,
                isolation=arguments.isolation,
            )

        if arguments.mode != "foreground":
            child = await self._children.start(request, Launch(arguments.mode, "agent", caller.key))
            return (
                f"Started {arguments.mode} {child.id}. A notice will bring its answer: "
                f"go on with other work, call wait, or end your turn. {whereabouts(child) or ''}"
            ).rstrip()

        child = await self._children.start(request, Launch("one-shot", "agent", caller.key))
        outcome, where = await self._children.hold(child), whereabouts(child)
        if outcome.stop_reason == "budget":
            raise OutOfBudget(outcome.error or "")
        if outcome.stop_reason != "completed":
            partial_text = f"\nIts text so far:\n{outcome.output}" if outcome.output else ""
            raise ToolError(
                f"The agent did not finish: {outcome.stop_reason}. {outcome.error or ''} "
                f"{where or 'What it changed is still in the workspace.'}{partial_text}"
            )
        answer = outcome.output or "The agent finished without an answer."
        return f"{answer}\n\n[{where}]" if where else answer

    async def send_message(self, arguments: SendMessage, caller: Caller) -> str:
        async with self._services.store.transaction():
            me = self._services.sessions.header(caller.writer.session_id)
            to = self._agent(me.parent_id if arguments.to == "parent" else arguments.to, me)
            if to.parent_id != me.id and to.id != me.parent_id:
                message = "You may message only your parent and your own children."
                raise Refusal(Code.UNAUTHORIZED, message)
            sender = Sender(me.id, me.label if to.id == me.parent_id else "parent")
            self._activations.deliver(to, MessageEvent(caller.key, arguments.text, sender))

        if self._services.sessions.is_held(to.id):
            return f"Stored for {to.id}. The user interrupted it, and only the user can wake it."
        return f"Sent to {to.id}."

    async def interrupt_agent(self, arguments: InterruptAgent, caller: Caller) -> str:
        target = self._descendant(arguments.id, caller)
        if target.lifecycle == "job":
            await self._live.stop(target)
        else:
            await self._live.interrupt(target.id)
        return self._describe([target.id])

    async def list_agents(self, _: NoParams, caller: Caller) -> str:
        children = self._services.sessions.children(caller.writer.session_id)
        return self._describe([child.id for child in children]) or "You have no agents."

    async def wait(self, arguments: Wait, caller: Caller) -> str:
        me, holds = caller.writer, self._services.holds
        ids = [self._descendant(id, caller).id for id in arguments.ids]

        unsettled = list(ids)

        def is_anyone_live() -> bool:
            while unsettled and not holds.is_live(unsettled[-1]):
                unsettled.pop()
            return bool(unsettled) if ids else holds.live_within(me.path, me.session_id)

        headline = "Nothing is left to wait for. Any answers follow as notices."
        with anyio.move_on_after(arguments.timeout) as timer:
            while is_anyone_live():
                if self._services.inbox.has_urgent(me.session_id, notices=not ids):
                    headline = "There is news, which follows."
                    break
                await self._services.store.changed()
        if timer.cancelled_caught:
            headline = "The time is up."
        shown = ids or [hold.id for hold in holds.within(me.path) if hold.id != me.session_id]
        return f"{headline}\n{self._describe(shown)}".strip()

    def _agent(self, id: str | None, me: Header) -> Header:
        if id and (header := self._services.sessions.find(id)):
            return header
        children = self._services.sessions.children(me.id)[-MOST_LISTED:]
        known = ["parent"] * bool(me.parent_id) + [f"{c.id} ({c.label})" for c in children]
        message = f"There is no such agent. You know: {', '.join(known) or 'nobody'}."
        raise Refusal(Code.NOT_FOUND, message)

    def _descendant(self, id: str, caller: Caller) -> Header:
        me = self._services.sessions.header(caller.writer.session_id)
        target = self._agent(id, me)
        if me.id not in lineage(target.path)[:-1]:
            raise Refusal(Code.UNAUTHORIZED, f"{id} is not one of your agents, or of theirs.")
        return target

    def _describe(self, ids: list[str]) -> str:
        sessions = self._views.sessions(ids)
        sessions.sort(key=lambda session: (session.status == "settled", -session.created_at))
        lines = [
            f"{s.id} {s.lifecycle}, {s.stop_reason or s.status}: {s.label}"
            for s in sessions[:MOST_LISTED]
        ]
        more = [f"And {len(sessions) - MOST_LISTED} more."] * (len(sessions) > MOST_LISTED)
        return "\n".join(lines + more)


def _choice(options: dict[str, str]) -> dict[str, Json]:
    lines = "\n".join(f"{name}: {one_line(text, 200)}" for name, text in options.items())
    return {"type": "string", "description": f"Optional. One of:\n{lines}"}


def _undescribed(schema: dict[str, Json]) -> dict[str, Json]:
    return {key: value for key, value in schema.items() if key != "description"}
