"""What the config file and the editor's settings come to."""

import pytest

from cadre.config.settings import Settings
from cadre.errors import Refusal


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    file = tmp_path / "config.toml"
    file.write_text('model = "file/m"\nallow_commands = ["rm"]\nlimits.max_depth = 3\n')
    monkeypatch.setenv("CADRE_CONFIG", str(file))
    monkeypatch.delenv("CADRE_MODEL", raising=False)
    return file


def test_the_editor_wins_over_the_environment_and_that_over_the_file(monkeypatch):
    monkeypatch.setenv("CADRE_MODEL", "environment/m")
    assert Settings({"model": None}).current().model == "environment/m"

    keys = {"model": "editor/m", "allow_commands": [], "limits": {"max_tasks": 7}}
    config = Settings(keys).current()
    assert (config.model, config.allow_commands) == ("editor/m", ())
    assert (config.limits.max_depth, config.limits.max_tasks) == (3, 7)


def test_an_empty_lua_table_changes_nothing_at_any_depth():
    assert Settings([]).current() == Settings({"limits": []}).current() == Settings().current()
    assert Settings({"mcp": {"a": {"command": "a", "env": []}}}).current().mcp["a"].env == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('mcp_read_only = ["time"]', "SERVER/TOOL"),
        ('providers.fork = { type = "acp", command = ["x"] }', "`providers.fork`"),
        ('endpoints."a/b".api = "chat"', "endpoint `a/b`"),
    ],
)
def test_config_that_would_be_ignored_is_refused(file, text, cause):
    file.write_text(text)
    with pytest.raises(Refusal, match=cause):
        Settings().current()
