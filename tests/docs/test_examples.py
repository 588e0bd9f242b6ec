"""What the manual shows must work."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from msgspec import structs

from cadre.cli.main import main
from cadre.config.keys import Config, Limits
from cadre.wire.codec import snake

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_every_config_example_is_a_valid_config():
    examples = [tomllib.loads(block) for page in PAGES for block in blocks(page, "toml")]
    configs = [snake.parse(keys, Config) for keys in examples if "project" not in keys]
    assert len(configs) >= 5 and Config() not in configs


def test_every_config_key_is_in_the_manual_with_each_limits_default():
    page = (REPOSITORY / "docs/config.md").read_text()
    for field in structs.fields(Config):
        assert f"`{field.name}`" in page
    for field in structs.fields(Limits):
        assert f"| `{field.name}` | {field.default:,} |" in page


def test_every_command_line_uses_commands_and_options_that_exist():
    lines = [
        shlex.split(line, comments=True)
        for page in PAGES
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", " ").splitlines()
        if line.startswith("cadre ")
    ]
    assert lines
    for _, name, *arguments in lines:
        options = {option for param in main.commands[name].params for option in param.opts}
        assert {word for word in arguments if word.startswith("--")} <= options


def test_ci_runs_the_readmes_test_command():
    command = next(block for block in blocks(PAGES[0], "sh") if "pytest" in block).strip()
    assert command in (REPOSITORY / ".ci/run").read_text()


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:|#|command:)([^)#]+)", prose):
        assert (page.parent / target).exists(), target
