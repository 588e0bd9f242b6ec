"""What the user can choose from: models, providers and agents."""

import os
from typing import Annotated

from msgspec import Struct

from cadre.agent.services import Services
from cadre.config.endpoints import BUILT_IN, Endpoint, with_built_in
from cadre.config.keys import SandboxMode
from cadre.delegation.providers import ProviderInfo, Providers
from cadre.errors import Code, Refusal
from cadre.models.messages import ModelError
from cadre.wire.fields import NoParams


class EndpointInfo(Struct, frozen=True):
    name: str
    built_in: bool
    base_url: str | None
    key_variable: str | None
    has_key: bool


class AgentInfo(Struct, frozen=True):
    name: str
    description: str


class WorkspaceInfo(Struct, frozen=True):
    root: str
    config_file: str
    model: Annotated[str | None, "The default model, if it can be used."]
    problem: Annotated[str | None, "Otherwise why not, and the fix."]
    sandbox: SandboxMode
    endpoints: tuple[EndpointInfo, ...]
    providers: tuple[ProviderInfo, ...]
    agents: tuple[AgentInfo, ...]


class ListModels(Struct, frozen=True):
    endpoint: str


class ModelList(Struct, frozen=True):
    models: Annotated[tuple[str, ...], "Each as ENDPOINT/MODEL."]


class Choices:
    def __init__(self, services: Services, providers: Providers) -> None:
        self._services, self._providers = services, providers

    async def describe(self, _: NoParams) -> WorkspaceInfo:
        """Says which model is set, and which endpoints, providers and agents there are."""
        services, config = self._services, self._services.settings.last_good()
        try:
            services.settings.checked()
            model, problem = services.models.check(None), None
        except Refusal as refusal:
            model, problem = None, refusal.message

        return WorkspaceInfo(
            root=str(services.access.root),
            config_file=str(services.settings.file),
            model=model,
            problem=problem,
            sandbox=config.sandbox,
            endpoints=tuple(
                _describe_endpoint(name, endpoint)
                for name, endpoint in with_built_in(config.endpoints).items()
            ),
            providers=self._providers.all(),
            agents=tuple(
                AgentInfo(name, definition.description)
                for name, definition in services.definitions.all().items()
            ),
        )

    async def list_models(self, params: ListModels) -> ModelList:
        """Asks an endpoint for its models."""
        try:
            names = await self._services.models.available(params.endpoint)
        except ModelError as error:
            raise Refusal(Code.INVALID_CONFIG, str(error)) from None
        return ModelList(tuple(f"{params.endpoint}/{name}" for name in names))


def _describe_endpoint(name: str, endpoint: Endpoint) -> EndpointInfo:
    has_key = bool(endpoint.api_key_env and os.environ.get(endpoint.api_key_env))
    return EndpointInfo(name, name in BUILT_IN, endpoint.base_url, endpoint.api_key_env, has_key)
