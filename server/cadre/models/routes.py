"""Turns a model's name into where and how to reach it, or says what the config lacks."""

import os
import re
from functools import cached_property
from urllib.parse import SplitResult, urlsplit

from attrs import field, frozen
from msgspec import Struct

from cadre.config.endpoints import BUILT_IN, Api, Endpoint, with_built_in
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal

FAMILIES = re.compile(
    r"(?P<anthropic>claude-)|(?P<openai>gpt-\d|o\d)|(?P<gemini>gemini-)|(?P<deepseek>deepseek-)"
)


@frozen
class Server:
    """An endpoint that has all it needs."""

    name: str
    api: Api
    url: SplitResult
    key: str = field(repr=False)
    endpoint: Endpoint

    @cached_property
    def host(self) -> str:
        return self.url.hostname or ""

    @cached_property
    def run_by(self) -> set[str]:
        """The built-in endpoints whose name or address it has."""
        return {name for name in BUILT_IN if name == self.name or self._has_address_of(name)}

    def _has_address_of(self, built_in: str) -> bool:
        known = urlsplit(BUILT_IN[built_in].base_url or "")
        return self.url.port == known.port if known.port else self.host == known.hostname

    def __str__(self) -> str:
        return f"`{self.name}` ({self.url._replace(query='').geturl()})"


class Route(Struct, frozen=True, cache_hash=True):
    server: Server
    model: str

    @property
    def name(self) -> str:
        return f"{self.server.name}/{self.model}"


def maker(model: str) -> str | None:
    """The built-in endpoint of the company that makes models with such names."""
    match = FAMILIES.match(model)
    return match.lastgroup if match else None


def find_route(settings: Settings, name: str | None) -> Route:
    config = settings.current()
    name = name or config.model
    if not name:
        raise _refusal(
            f'No model is configured. Set model = "ENDPOINT/MODEL" in {settings.file}, or '
            f"CADRE_MODEL, or pass --model. {_choices(config.endpoints)}"
        )

    endpoint, slash, model = name.partition("/")
    if not slash:
        endpoint, model = _only_endpoint(name, config.endpoints), name
    if not model:
        raise _refusal(f"`{name}` names no model. Write it as {endpoint}/MODEL.")
    return Route(find_server(settings, endpoint), model)


def find_server(settings: Settings, name: str) -> Server:
    configured = settings.current().endpoints
    endpoint = with_built_in(configured).get(name)
    table = f"[endpoints.{name}] in {settings.file}"
    if endpoint is None:
        raise _refusal(f"There is no endpoint `{name}`. {_choices(configured)} Or add {table}.")
    if endpoint.api is None:
        raise _refusal(f'`api` is missing from {table}. Add "chat", "responses" or "messages".')

    url = _address(endpoint.base_url or "")
    if url is None:
        raise _refusal(
            f"`base_url` is missing or wrong in {table}. Give an http:// or https:// address "
            'with no password in it, such as "http://127.0.0.1:8080/v1".'
        )
    # Anthropic's SDK adds the version itself, so its imitators publish addresses without it.
    if endpoint.api == "messages" and not url.path.endswith("/v1"):
        url = url._replace(path=f"{url.path}/v1")

    # A built-in endpoint that was moved to another address may not need its usual key there.
    own = configured.get(name, Endpoint())
    optional = bool(own.base_url and not own.api_key_env)
    return Server(name, endpoint.api, url, _key(name, endpoint.api_key_env, optional), endpoint)


def _only_endpoint(model: str, configured: dict[str, Endpoint]) -> str:
    """Never guesses between two, since that would send the user's code to the wrong one."""
    if built_in := maker(model):
        return built_in
    endpoints = with_built_in(configured)
    keyed = {name for name in BUILT_IN if os.environ.get(endpoints[name].api_key_env or "")}
    if len(keyed) == 1 and configured.keys() <= keyed and model not in endpoints:
        return keyed.pop()
    raise _refusal(
        f"The model `{model}` names no endpoint. Write it as ENDPOINT/MODEL. {_choices(configured)}"
    )


def _address(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text.strip())
        usable = url.scheme in ("http", "https") and url.port != 0 and url.username is None
    except ValueError:
        return None
    if usable and url.hostname and " " not in url.netloc:
        return url._replace(path=url.path.rstrip("/"), fragment="")
    return None


def _key(endpoint: str, variable: str | None, optional: bool) -> str:
    if variable is None or (optional and not os.environ.get(variable)):
        return ""
    if variable not in os.environ and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable):
        # It may be the key itself, so it is not shown.
        raise _refusal(
            f"`api_key_env` of the endpoint `{endpoint}` names no variable that is set. "
            "Put the key in an environment variable, and give that variable's name."
        )
    key = os.environ.get(variable, "").strip()
    if not re.fullmatch(r"[ -~]+", key):
        problem = "holds characters that no key has" if key else "is not set"
        raise _refusal(
            f"The endpoint `{endpoint}` needs a key, but {variable} {problem}. "
            "Set it to your key, then start Cadre or your editor again."
        )
    return key


def _choices(configured: dict[str, Endpoint]) -> str:
    return f"The endpoints are {', '.join(configured | BUILT_IN)}."


def _refusal(message: str) -> Refusal:
    return Refusal(Code.INVALID_CONFIG, message)
