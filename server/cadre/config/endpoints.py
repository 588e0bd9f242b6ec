"""The `[endpoints.NAME]` tables: where models are served."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict, replace

from cadre.wire.fields import Name, Positive, Seconds, Within

Api: TypeAlias = Literal["chat", "responses", "messages"]
Dollars: TypeAlias = Annotated[float, Within(0)]


class Prices(Struct, frozen=True):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached_input: Dollars | None = None
    cache_write: Dollars | None = None


class Endpoint(Struct, frozen=True):
    """`api` and `base_url` may be left out only where a built-in endpoint supplies them."""

    api: Api | None = None
    base_url: str | None = None
    api_key_env: Name | None = None
    context_window: Positive | None = None
    prices: Prices | None = None
    idle_timeout: Seconds | None = None


BUILT_IN = {
    "anthropic": Endpoint("messages", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "openai": Endpoint("responses", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "deepseek": Endpoint("chat", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "openrouter": Endpoint("chat", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "gemini": Endpoint(
        "chat", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"
    ),
    "ollama": Endpoint("chat", "http://127.0.0.1:11434/v1", prices=Prices(0, 0)),
}


def with_built_in(endpoints: dict[str, Endpoint]) -> dict[str, Endpoint]:
    """A table with a built-in endpoint's name changes only the keys that it sets."""
    merged = dict(BUILT_IN)
    for name, endpoint in endpoints.items():
        keys = {key: value for key, value in asdict(endpoint).items() if value is not None}
        merged[name] = replace(merged.get(name, endpoint), **keys)
    return merged


def key_variables(endpoints: dict[str, Endpoint]) -> set[str]:
    """Every environment variable that may hold a model key."""
    every = (*BUILT_IN.values(), *endpoints.values())
    return {endpoint.api_key_env for endpoint in every if endpoint.api_key_env}
