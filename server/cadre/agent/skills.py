"""Skills: instructions that an agent is told of, and reads when a task calls for them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

from msgspec import Struct

from cadre.agent.front_matter import FrontMatter
from cadre.checkout.access import Access
from cadre.tools.setup_files import Parsed, SetupFiles
from cadre.wire.text import one_line, printable

FOLDERS = (".agents/skills", ".claude/skills", ".github/skills")
HEADING = "Skills. Before a task that one of these fits, read its file and follow it."
LONGEST_DESCRIPTION = 1024
ROOM_FOR_DESCRIPTIONS = 16_000


class Skill(Struct, frozen=True):
    name: str
    description: str
    path: Path


def skills_text(access: Access) -> str:
    """For the system text. The more skills there are, the less is said of each."""
    skills = {skill.name: skill for skill in reversed(_cached_files(access).items())}
    if not skills:
        return ""

    width = min(LONGEST_DESCRIPTION, ROOM_FOR_DESCRIPTIONS // len(skills))
    lines = [
        f"- {name} ({printable(skill.path.relative_to(access.root).as_posix())}): "
        + one_line(skill.description, width)
        for name, skill in sorted(skills.items())
    ]
    return "\n".join([HEADING, *lines])


def skill_files(access: Access) -> SetupFiles[Skill]:
    return SetupFiles(access, partial(_find, [access.root / name for name in FOLDERS]), _parse)


_cached_files = lru_cache(maxsize=8)(skill_files)


def _find(folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        with suppress(OSError):
            for name in sorted(os.listdir(folder)):
                if os.path.lexists(path := folder / name / "SKILL.md"):
                    yield path


def _parse(path: Path, text: str) -> Parsed[Skill]:
    matter = FrontMatter(text)
    if matter.text("disable-model-invocation").lower() == "true":
        return Parsed()
    name = one_line(matter.text("name") or path.parent.name, 64)
    return Parsed((Skill(name, matter.description(), path),))
