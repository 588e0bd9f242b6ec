"""The models that the config makes available: the rest of Cadre's way into this package."""

from typing import TYPE_CHECKING

import anyio
from anyio import to_thread

from cadre.config.keys import Config
from cadre.config.settings import Settings
from cadre.models.failures import SILENT, Failure
from cadre.models.model import Model
from cadre.models.prices import find_terms
from cadre.models.routes import Route, Server, find_route, find_server

if TYPE_CHECKING:
    from cadre.models.transport import Transport

__all__ = ["Model", "Models"]

LISTING_SECONDS = 10


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._config: Config | None = None
        self._routes: dict[str | None, Route] = {}
        """By the name asked for, under that config."""
        self._models: dict[Route, Model] = {}
        self._transports: dict[Server, Transport] = {}
        self._loading = anyio.Lock()

    def check(self, name: str | None) -> str:
        """The full ENDPOINT/MODEL name, if the config lets it be used. `None` is the default."""
        return self._route(name).name

    async def open(self, name: str | None) -> Model:
        """The same object for as long as the config stays the same."""
        route = self._route(name)
        if route not in self._models:
            async with self._loading:
                if route not in self._models:
                    self._models[route] = await to_thread.run_sync(self._load, route)
        return self._models[route]

    async def available(self, endpoint: str) -> list[str]:
        """The names that the endpoint lists, without its own name before them. Asks once."""
        server = find_server(self._settings, endpoint)
        async with self._loading:
            transport = await to_thread.run_sync(self._transport, server)
        try:
            with anyio.move_on_after(LISTING_SECONDS):
                return await transport.model_names()
            raise Failure(SILENT)
        except Failure as failure:
            raise failure.final(server) from None

    async def aclose(self) -> None:
        with anyio.move_on_after(1, shield=True):
            for transport in list(self._transports.values()):
                await transport.aclose()

    def _route(self, name: str | None) -> Route:
        if (config := self._settings.current()) is not self._config:
            self._config, self._routes = config, {}
        if name not in self._routes:
            self._routes[name] = find_route(self._settings, name)
        return self._routes[name]

    def _load(self, route: Route) -> Model:
        return Model(route, find_terms(route), self._transport(route.server))

    def _transport(self, server: Server) -> "Transport":
        from cadre.models.transport import Transport

        if server not in self._transports:
            self._transports[server] = Transport(server)
        return self._transports[server]
