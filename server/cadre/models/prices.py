"""What a model costs and how much it can read, from the config or else from genai-prices."""

from collections.abc import Callable
from functools import partial

from msgspec import Struct

from cadre.config.endpoints import BUILT_IN, Prices
from cadre.models.messages import Usage
from cadre.models.routes import Route, maker

USUAL_WINDOW = 128_000
OLLAMA_WINDOW = 4096
"""Ollama's smallest default, whatever the model could read."""


class Tokens(Struct):
    """`input` includes what was read from the cache and what was written to it."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    charged: float | None = None
    """What the server says that they cost, in a currency that it does not name."""


class Terms(Struct, frozen=True):
    context_window: int | None = None
    price: Callable[[Tokens], float] | None = None

    def usage(self, tokens: Tokens) -> Usage:
        usd = self.price(tokens) if self.price else None
        return Usage(tokens.input, tokens.cache_read, tokens.output, usd)


def find_terms(route: Route) -> Terms:
    """Slow the first time that it needs the price list."""
    endpoint = route.server.endpoint
    if "ollama" in route.server.run_by:
        listed = Terms(OLLAMA_WINDOW)
    elif endpoint.prices and endpoint.context_window:
        listed = Terms()
    else:
        listed = _listed(route)

    price = listed.price
    if endpoint.prices:
        price = partial(_configured_price, endpoint.prices)
    elif "openrouter" in route.server.run_by and route.server.api == "chat":
        price = partial(_charged_price, listed)
    return Terms(endpoint.context_window or listed.context_window, price)


def _charged_price(listed: Terms, tokens: Tokens) -> float:
    """OpenRouter has many sellers for one model, so a list is good only for an estimate."""
    return (listed.usage(tokens).usd or 0) if tokens.charged is None else tokens.charged


def _configured_price(prices: Prices, tokens: Tokens) -> float:
    dollars = tokens.input * prices.input + tokens.output * prices.output
    if prices.cached_input is not None:
        dollars += tokens.cache_read * (prices.cached_input - prices.input)
    if prices.cache_write is not None:
        dollars += tokens.cache_write * (prices.cache_write - prices.input)
    return dollars / 1_000_000


def _listed(route: Route) -> Terms:
    """The provider's own list, or for a gateway that of the model's maker."""
    server = route.server
    open_weights = route.model.startswith("deepseek")  # Anyone may serve these, on any terms.
    sellers = (server.name, None if open_weights else maker(route.model))
    addresses = [BUILT_IN[name].base_url for name in sellers if name in BUILT_IN]
    if server.url.scheme == "https":
        addresses.insert(0, server.url.geturl())

    for address in addresses:
        try:
            return look_up(route.model, address)
        except LookupError:
            continue
    return Terms()


def look_up(name: str, address: str | None) -> Terms:
    import genai_prices

    listing = genai_prices.calc_price(genai_prices.Usage(), name, provider_api_url=address)

    def price(tokens: Tokens) -> float:
        usage = genai_prices.Usage(
            input_tokens=tokens.input,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
            output_tokens=tokens.output,
        )
        return float(listing.model.calc_price(usage, listing.provider).total_price)

    return Terms(listing.model.context_window, price)
