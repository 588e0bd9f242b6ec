"""The named ways to run a child, and what each is able to do."""

from typing import Annotated, Literal, Protocol, TypeAlias, get_args

from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.events import Outcome, SetupEvent
from cadre.agent.header import Header, Seed
from cadre.agent.loop import Agent
from cadre.agent.services import Services, ToolSet
from cadre.checkout.checkout import Checkout
from cadre.errors import Code, Refusal
from cadre.tools.approvals import Approvals

Capability: TypeAlias = Literal["outputSchema", "maxDepth", "toolFilter", "persona", "continuable"]


class Worker(Protocol):
    """Takes the turns of one session during one activation."""

    @property
    def unfinished(self) -> bool:
        """Whether it has a turn to go on with, even without new input."""

    @property
    def finished(self) -> Outcome | None:
        """The outcome of its open turn, if the log shows that the turn is over already."""

    async def turn(self) -> Outcome:
        """Takes its input from the inbox. A failure is an outcome."""

    def conclude(self, outcome: Outcome) -> bool:
        """Ends the turn in the log, inside a transaction. False if it stays open to be resumed."""


class Provider(Protocol):
    @property
    def description(self) -> str: ...

    @property
    def capabilities(self) -> tuple[Capability, ...]: ...

    @property
    def outside(self) -> tuple[str, ...]: ...

    def prepare(self, child: Header, parent: Header) -> Header:
        """Completes or refuses a child that does not exist yet, inside a transaction."""

    def open(self, header: Header) -> Worker: ...


class InProcess(Struct, frozen=True):
    """Cadre's own agent. Spawn and fork differ only in the history that they start from."""

    services: Services
    tool_set: ToolSet
    description: str
    forks: bool
    capabilities: tuple[Capability, ...] = get_args(Capability)
    outside: tuple[str, ...] = ()

    def prepare(self, child: Header, parent: Header) -> Header:
        last = self.services.log.latest(parent.id, "setup")
        used = last.event if last and isinstance(last.event, SetupEvent) else parent
        check = self.services.models.check
        model = check(child.model or used.model)
        same_model = child.model is None or model == used.model
        return replace(
            child,
            model=model if child.model or used.model else None,
            effort=child.effort or (used.effort if same_model else None),
            max_tokens=used.max_tokens,
            seed=self._seed(parent) if self.forks else None,
        )

    def open(self, header: Header) -> Worker:
        return Agent(self.services, self.tool_set, header)

    def _seed(self, parent: Header) -> Seed | None:
        seq = self.services.log.last_completed_turn(parent.id)
        return Seed(parent.id, seq) if seq else parent.seed


class ProviderInfo(Struct, frozen=True):
    name: str
    external: bool
    description: str
    capabilities: tuple[Capability, ...]
    outside: Annotated[
        tuple[str, ...], "A sentence for each guarantee that does not hold. Show them in a picker."
    ]


class Providers:
    """Cadre's own two, and the external agents that the config names now."""

    def __init__(
        self, services: Services, tool_set: ToolSet, checkout: Checkout, approvals: Approvals
    ) -> None:
        self._services, self._checkout, self._approvals = services, checkout, approvals
        self._own: dict[str, Provider] = {
            "spawn": InProcess(services, tool_set, "Starts with no history.", forks=False),
            "fork": InProcess(services, tool_set, "Knows its parent's conversation.", forks=True),
        }

    def all(self) -> tuple[ProviderInfo, ...]:
        return tuple(map(self._describe, self._names()))

    def get(self, name: str) -> Provider:
        if name not in self._names():
            self._services.settings.current()  # A mistake in its table is the likelier cause.
            known = ", ".join(self._names())
            raise Refusal(Code.NOT_FOUND, f"There is no provider `{name}`. Known: {known}.")
        return self._find(name)

    def open(self, header: Header) -> Worker:
        """Works even if the session's provider has left the config. Its turn then says so."""
        return self._find(header.provider).open(header)

    def _names(self) -> list[str]:
        return list(self._own | self._services.settings.last_good().providers)

    def _find(self, name: str) -> Provider:
        if name in self._own:
            return self._own[name]
        from cadre.delegation.external.provider import External

        return External(name, self._services, self._checkout, self._approvals)

    def _describe(self, name: str) -> ProviderInfo:
        provider, external = self._find(name), name not in self._own
        try:
            details = provider.description, provider.capabilities, provider.outside
        except Refusal as refusal:
            details = refusal.message, (), ()
        return ProviderInfo(name, external, *details)
