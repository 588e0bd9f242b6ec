"""A copy of the sample project, and the running of its tests."""

import filecmp
import os
import re
import shlex
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec import Struct

from cadre.checkout.access import Access
from cadre.config.settings import Settings
from cadre.errors import Code, Refusal
from cadre.tools.environment import child_environment
from cadre.tools.output import Output
from cadre.tools.process import execute
from cadre.tools.sandbox.sandbox import Sandbox
from cadre.wire.fields import Json

PROJECT = Path(__file__).with_name("sample-project")
PYTHON = Path(sys.executable).resolve().as_posix()
"""The tests need nothing that is installed, and the sandbox hides an environment under /tmp."""
TEST = [PYTHON, "-B", "-m", "unittest"]
TEST_COMMAND = shlex.join(TEST)


def test_verdict(output: str) -> str:
    """How the last test run in some text ended, such as `FAILED (failures=4)`."""
    verdicts: list[str] = re.findall(r"^(OK|FAILED \(.*\))\r?$", output, re.MULTILINE)
    return verdicts[-1] if verdicts else ""


class Sample(Struct, frozen=True):
    folder: Path
    no_sandbox: str | None
    """Why the tests run outside the sandbox, if they do."""
    _sandbox: Sandbox
    _settings: Settings

    @property
    def config(self) -> dict[str, Json]:
        allowed = [TEST_COMMAND] if self.no_sandbox else []
        return {"sandbox": "workspace-write", "allow_commands": allowed, "limits": {"max_depth": 1}}

    async def test(self) -> tuple[bool, str]:
        """Whether they pass, and what they printed."""
        output = Output()
        if self.no_sandbox:
            environment = child_environment(self._settings.current())
            code = await execute(TEST, self.folder, environment, output.take, kept=True)
        else:
            code = await self._sandbox.run(TEST, output.take, writable=False)
        return code == 0, output.text()


@asynccontextmanager
async def sample_in(folder: Path) -> AsyncIterator[Sample]:
    _fill(folder)
    settings = Settings()
    access = Access(folder, settings)
    sandbox = Sandbox(access, settings)
    try:
        problem = await sandbox.problem()
        if not problem and await sandbox.run([PYTHON, "-c", ""], Output().take, writable=False):
            problem = f"The sandbox hides {PYTHON}."
        yield Sample(access.root, problem, sandbox, settings)
    finally:
        await sandbox.aclose()


def _fill(folder: Path) -> None:
    """An earlier copy is left as it is. Nothing is ever overwritten."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = [name for name in os.listdir(folder) if not name.startswith(".")]
        if "README.md" in names and filecmp.cmp(folder / "README.md", PROJECT / "README.md"):
            return
        if names:
            message = f"{folder} holds other files. Give the demo a new or empty folder."
            raise Refusal(Code.INVALID_PARAMS, message)

        # Not `copytree`, which would pass on the modes of a read-only installation.
        for file in (*PROJECT.glob("*.md"), *PROJECT.rglob("*.py")):
            copy = folder / file.relative_to(PROJECT)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, copy)
    except OSError as error:
        message = f"Cannot copy the sample project to {folder}: {error.strerror}."
        raise Refusal(Code.INVALID_PARAMS, f"{message} Give another --folder.") from None
