"""Naming a model, and what it costs."""

import json
import subprocess
import sys

import pytest

from cadre.config.endpoints import Endpoint, key_variables, with_built_in
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal
from cadre.models.messages import ModelError
from tests.support.model import Raw, Say, Tokens

LOCAL = {"api": "chat", "base_url": "http://127.0.0.1:8080/v1"}


@pytest.mark.parametrize(
    ("name", "table", "words"),
    [
        (None, LOCAL, "No model is configured"),
        ("locl/m", LOCAL, "The endpoints are local, anthropic"),
        ("local/", LOCAL, "names no model"),
        ("m", LOCAL, "names no endpoint"),
        ("claude-sonnet-5", LOCAL, "ANTHROPIC_API_KEY is not set"),
        ("local/m", LOCAL | {"api_key_env": "UNSET_KEY"}, "UNSET_KEY is not set"),
        ("local/m", LOCAL | {"api_key_env": "gsk_secret"}, "names no variable"),
        ("local/m", {"base_url": LOCAL["base_url"]}, "`api` is missing"),
        ("local/m", {"api": "chat"}, "`base_url`"),
        ("local/m", LOCAL | {"base_url": "localhost:8080"}, "`base_url`"),
        ("local/m", LOCAL | {"base_url": "http://localhost:port"}, "`base_url`"),
        ("local/m", LOCAL | {"base_url": "http://me:secret@localhost"}, "no password"),
    ],
)
async def test_a_config_that_cannot_work_is_refused(name, table, words, models, configure):
    configure(local=table)
    with pytest.raises(Refusal, match=words) as raised:
        models.check(name)
    assert raised.value.code == Code.INVALID_CONFIG and "secret" not in raised.value.message


async def test_a_bare_name_works_only_when_it_is_unambiguous(models, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    monkeypatch.setenv("CADRE_MODEL", "codex-mini")
    assert models.check(None) == "openai/codex-mini"

    monkeypatch.setenv("OPENROUTER_API_KEY", "key")
    assert models.check("gpt-5") == "openai/gpt-5"
    assert models.check("openrouter/openai/gpt-5") == "openrouter/openai/gpt-5"
    with pytest.raises(Refusal, match="ENDPOINT/MODEL"):
        models.check("codex-max")


async def test_a_model_stays_the_same_until_its_config_changes(models, configure):
    model = await models.open("ollama/m")
    assert model is await models.open("ollama/m")
    assert (model.name, model.context_window) == ("ollama/m", 4096)

    configure(ollama={"context_window": 32768})
    assert (await models.open("ollama/m")).context_window == 32768
    assert (
        with_built_in(Settings().current().endpoints)["ollama"].base_url
        == "http://127.0.0.1:11434/v1"
    )


def test_a_built_in_key_stays_secret_when_its_endpoint_uses_another():
    assert {"OPENAI_API_KEY", "MINE"} <= key_variables({"openai": Endpoint(api_key_env="MINE")})


async def test_configured_prices_count_cached_input_apart(api, model, models, start, heard):
    model.script("GO", Say("Hi", usage=Tokens(1_000_000, 100_000, cached=500_000)))
    assert (await (await start(api)).ask(heard)).usage.usd is None
    assert not (await models.open("local/m")).priced

    prices = {"prices.input": 2, "prices.output": 10, "prices.cached_input": 0.5}
    reply = await (await start(api, endpoint=prices)).ask(heard)
    assert reply.usage.usd == pytest.approx(1 + 0.25 + 1)
    assert (await models.open("local/m")).estimate(1000).usd == pytest.approx(0.002)


async def test_a_known_model_has_list_prices_with_cache_writes(model, models, start, heard):
    body = (
        b'{"type": "message", "content": [], "usage": {"input_tokens": 1000, "output_tokens": 100,'
        b' "cache_read_input_tokens": 10000, "cache_creation_input_tokens": 4000}}'
    )
    model.script("GO", Raw(body))
    name = "anthropic/claude-haiku-4-5"
    bare = {"base_url": model.url.removesuffix("/v1")}
    usage = (await (await start("messages", name=name, endpoint=bare)).ask(heard)).usage

    assert (usage.input_tokens, usage.cached_tokens) == (15_000, 10_000)
    assert usage.usd == pytest.approx((1000 * 1 + 10_000 * 0.1 + 4000 * 1.25 + 100 * 5) / 1e6)
    assert (await models.open(name)).context_window == 200_000


async def test_openrouter_costs_what_it_says_that_it_charged(model, models, start, heard):
    async def cost(name, **usage):
        choice = {"message": {"content": "Hi"}, "finish_reason": "stop"}
        usage |= {"prompt_tokens": 1_000_000, "completion_tokens": 1}
        model.script("GO", Raw(json.dumps({"choices": [choice], "usage": usage}).encode()))
        return (await (await start("chat", name=name)).ask(heard)).usage.usd

    upstream = {"cost_details": {"upstream_inference_cost": 2}}
    assert await cost("openrouter/openai/gpt-5", cost=2, **upstream) == 2
    assert await cost("openrouter/openai/gpt-5", cost=0.5, is_byok=True, **upstream) == 2.5
    assert await cost("openrouter/openai/gpt-5") == pytest.approx(1.25, abs=0.001)
    assert await cost("openrouter/not/listed", cost=0.25) == 0.25
    assert (await models.open("openrouter/not/listed")).priced
    assert await cost("local/m", cost=7) is None


async def test_an_endpoint_lists_its_models(api, model, models, configure, monkeypatch):
    configure(local={"api": api, "base_url": model.url, "api_key_env": "LOCAL_KEY"})
    model.names, model.key = ["models/b", "a"], "right"
    monkeypatch.setenv("LOCAL_KEY", "wrong")
    with pytest.raises(ModelError, match="refused the key"):
        await models.available("local")

    monkeypatch.setenv("LOCAL_KEY", "right")
    assert await models.available("local") == ["a", "b"]


def test_nothing_heavy_is_imported_before_it_is_needed(configure):
    configure(local=LOCAL)
    program = """
import sys, anyio
from cadre.config.settings import Settings
from cadre.models.catalog import Models
models = Models(Settings())
models.check("local/m")
assert "aiohttp" not in sys.modules
anyio.run(models.open, "local/m")
assert "genai_prices" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
