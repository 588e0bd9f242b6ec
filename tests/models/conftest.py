"""Real adapters, aimed at a scripted server through a real config file."""

import json
import os

import pytest

from cadre.config.endpoints import key_variables
from cadre.config.settings import Settings
from cadre.models.catalog import Models
from cadre.models.messages import Said, ToolSpec
from tests.support.model import ScriptedModel
from tests.support.model.listener import Heard

READ = ToolSpec("read", "Read a file.", {"type": "object", "properties": {"file_path": {}}})


@pytest.fixture(params=["chat", "responses", "messages"])
def api(request):
    return request.param


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model
    assert not model.violations


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Writes the config from keys, with a table for each endpoint."""
    file = tmp_path / "config.toml"
    file.touch()
    monkeypatch.setenv("CADRE_CONFIG", str(file))
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    for name in ("CADRE_MODEL", *key_variables({}), *proxies):
        monkeypatch.delenv(name, raising=False)

    def configure(**endpoints):
        lines = [
            f"endpoints.{name}.{key} = {json.dumps(value)}"
            for name, keys in endpoints.items()
            for key, value in keys.items()
        ]
        file.with_suffix(".new").write_text("\n".join(lines))
        file.with_suffix(".new").replace(file)

    return configure


@pytest.fixture
async def models(configure):
    models = Models(Settings())
    yield models
    await models.aclose()


@pytest.fixture
def start(model, models, configure):
    """Starts a conversation that has been told "GO", or that holds `history`."""

    async def start(api, *history, name="local/m", endpoint=None, system="Be brief.", **options):
        table = {"api": api, "base_url": model.url} | (endpoint or {})
        configure(**{name.partition("/")[0]: table})
        options = {"effort": None, "max_tokens": None, "cache_key": "root"} | options
        conversation = (await models.open(name)).conversation(system, [READ], **options)
        for message in history or [Said("GO")]:
            conversation.append(message)
        return conversation

    return start


@pytest.fixture
def heard():
    return Heard()
