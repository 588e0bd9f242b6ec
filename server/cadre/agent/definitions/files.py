"""Finds agent files, and reads each into a definition."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from cadre.agent.definitions.definition import Definition
from cadre.agent.definitions.model_names import find_model
from cadre.agent.definitions.tool_lists import choose_tools
from cadre.agent.front_matter import Field, FrontMatter
from cadre.checkout.access import Access
from cadre.config.keys import Config
from cadre.config.settings import Settings
from cadre.tools.setup_files import Broken, Parsed, Problem, SetupFiles
from cadre.wire.text import one_line

FOLDERS = (".agents/agents", ".claude/agents", ".github/agents")
HOME_FOLDERS = (".agents/agents", ".claude/agents", ".copilot/agents")
MOST_SUBFOLDERS = 100
LONGEST_NAME = 100


def agent_files(access: Access, settings: Settings) -> SetupFiles[Definition]:
    """Of two with the same name, the one that comes first counts."""
    root, home = access.root, Path.home()
    folders = [*(root / name for name in FOLDERS), *(home / name for name in HOME_FOLDERS)]

    def find() -> Iterator[Path]:
        return (path for folder in folders for path in _files_in(folder))

    def parse(path: Path, text: str) -> Parsed[Definition]:
        return _parse(path, text, settings.last_good(), is_users=not path.is_relative_to(root))

    return SetupFiles(access, find, parse, settings.last_good)


def _files_in(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in islice(os.walk(top), MOST_SUBFOLDERS):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(names):
            if name.lower().endswith(".md") and not name.lower().startswith((".", "readme.")):
                yield Path(folder, name)


def _parse(path: Path, text: str, config: Config, is_users: bool) -> Parsed[Definition]:
    if not path.stem.endswith(".agent") and "---" not in text:
        message = "This is no agent, since it has no front matter between `---` lines."
        return Parsed((), (Problem(1, message, is_error=False),))

    matter = FrontMatter(text)
    tools = choose_tools(matter)
    model, model_problems = _model(matter.get("model"), config, is_users)
    read_only = (
        tools.read_only
        or matter.text("permissionMode") == "plan"
        or matter.text("sandbox") == "read-only"
    )
    definition = Definition(
        name=one_line(matter.text("name") or path.stem.removesuffix(".agent"), LONGEST_NAME),
        description=matter.description(),
        persona=matter.body,
        tool_filter=tools.filter,
        sandbox="read-only" if read_only else None,
        model=model,
        isolation="worktree" if _is_isolated(matter.get("isolation")) else None,
    )
    return Parsed((definition,), (*tools.problems, *model_problems))


def _model(field: Field | None, config: Config, is_users: bool) -> tuple[str | None, list[Problem]]:
    """Copilot's files may list several, the best first."""
    if field is None:
        return None, []
    value = field.value()
    wanted = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in wanted):
        raise Broken(field.line, "`model` must be a name, as in `model: inherit`.")

    for name in wanted or [""]:
        if name.lower() in ("", "inherit"):
            return None, []
        if model := find_model(name, config, is_users):
            return model, []
    message = (
        f"Your config names no model like `{one_line(wanted[0])}`, so this agent uses the "
        "session's. To choose one, add it under [model_aliases]."
    )
    return None, [Problem(field.line, message, is_error=False)]


def _is_isolated(field: Field | None) -> bool:
    """A slip here must not put the agent to work in the shared checkout."""
    if field is None or field.text().lower() in ("", "none", "false", "null"):
        return False
    if field.text().lower() != "worktree":
        raise Broken(field.line, "`isolation` can only be `worktree`. Write that, or leave it out.")
    return True
