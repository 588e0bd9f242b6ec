"""A `[providers.NAME]` table as a provider."""

from msgspec import Struct
from msgspec.structs import replace

from cadre.agent.header import Header
from cadre.agent.services import Services
from cadre.checkout.checkout import Checkout
from cadre.config.providers import ExternalAgent
from cadre.delegation.external.kinds import Kind, kind_of
from cadre.delegation.external.policy import Policy
from cadre.delegation.external.worker import ExternalWorker
from cadre.delegation.providers import Capability, Worker
from cadre.errors import Code, Refusal
from cadre.tools.approvals import Approvals
from cadre.tools.tool import Caller


class External(Struct, frozen=True):
    """It reads its table at each use, since that may have changed or gone since the last."""

    name: str
    _services: Services
    _checkout: Checkout
    _approvals: Approvals

    @property
    def description(self) -> str:
        return self._table().description or self._kind().description

    @property
    def capabilities(self) -> tuple[Capability, ...]:
        return self._kind().capabilities

    @property
    def outside(self) -> tuple[str, ...]:
        return self._kind().outside

    def prepare(self, child: Header, parent: Header) -> Header:
        agent, policy = self._set_up(self._services.permissions.sealed(child))
        if agent.command:
            policy.command_line(agent.command)
        elif policy.read_only:
            message = (
                f"`{self.name}` has no `command`, so it cannot be kept read-only. Use `spawn`."
            )
            raise Refusal(Code.UNSUPPORTED_CAPABILITY, message)
        return child

    def open(self, header: Header) -> Worker:
        return ExternalWorker(self._services, header, self._set_up)

    def _set_up(self, header: Header) -> tuple[ExternalAgent, Policy]:
        """The one place that says in which folder and checkout the agent works."""
        agent = self._table()
        caller = Caller(header.writer, self._services.permissions.sandbox(header), may_ask=False)
        network = self._services.settings.last_good().network
        policy = Policy(self._services.access, self._checkout, self._approvals, caller, network)
        return replace(agent, command=self._kind().command(agent.command)), policy

    def _kind(self) -> Kind:
        return kind_of(self._table().type)

    def _table(self) -> ExternalAgent:
        settings = self._services.settings
        if agent := settings.last_good().providers.get(self.name):
            return agent
        message = f"The provider `{self.name}` is no longer in {settings.file}. Put it back."
        raise Refusal(Code.NOT_FOUND, message)
