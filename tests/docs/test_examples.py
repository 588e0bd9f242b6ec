"""What the manual shows must work."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
from msgspec import structs

from cadre.cli.main import main
from cadre.config.endpoints import BUILT_IN
from cadre.config.keys import Config, Limits
from cadre.wire.codec import snake
from tests.support.model import call

REPOSITORY = Path(__file__).parents[2]
PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
IDS = {"ID", "3f9a"}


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


def command_lines(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    ours = [line for line in lines if line.startswith(("cadre ", "export "))]
    return [shlex.split(line, comments=True) for line in ours]


@pytest.mark.sandbox
@pytest.mark.parametrize("page", [*filter(command_lines, PAGES)], ids=lambda page: page.name)
def test_a_pages_command_lines_work_one_after_the_other(page, machine, model):
    """An id stands for the work that the page last started, or else for some earlier work."""

    def write_a_file(request):
        write = call("write", file_path=f"{len(model.requests)}.txt", content="new\n")
        return write if request.step == 0 and "write" in request.tools else "Done."

    def run(*arguments):
        done = machine.cadre(*arguments)
        assert done.returncode == 0 and done.stdout, (arguments, done.stdout, done.stderr)
        return re.findall(r"^(?:Session|Run) (\w+)", done.stderr, re.MULTILINE)

    model.default(write_a_file)
    machine.configure(model=None, endpoints={name: {"base_url": model.url} for name in BUILT_IN})
    machine.environment["CADRE_MODEL"] = "local/m"
    machine.git("init", "-q")
    machine.git("commit", "-q", "--allow-empty", "-m", "Start")

    ids = []
    for program, *arguments in command_lines(page):
        if program == "export":
            machine.environment.update(setting.split("=", 1) for setting in arguments)
            continue
        if not ids and set(arguments) & IDS:
            ids += run("run", "Work", *["--worktree"] * (page.name == "worktrees.md"))
        ids += run(*(ids[-1] if word in IDS else word for word in arguments))


def test_the_commands_and_options_in_running_text_exist():
    text = " ".join(page.read_text() for page in PAGES)
    mentions = [mention.split() for mention in re.findall(r"`cadre\s+([a-z][^`]*)`", text)]
    assert mentions
    for name, *arguments in mentions:
        options = {option for param in main.commands[name].params for option in param.opts}
        assert {word for word in arguments if word.startswith("--")} <= options


def test_ci_runs_the_readmes_test_command():
    command = next(block for block in blocks(PAGES[0], "sh") if "pytest" in block).strip()
    assert command in (REPOSITORY / ".ci/run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for target in re.findall(r"\]\((?!https?:|#|command:)([^)#]+)", prose):
        assert (page.parent / target).exists(), target
