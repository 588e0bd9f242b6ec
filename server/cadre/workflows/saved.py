"""Saved workflows: the workspace's own, and those that come with Cadre."""

from contextlib import suppress
from pathlib import Path

from cadre.checkout.access import Access
from cadre.errors import Code, Refusal
from cadre.wire.text import one_line
from cadre.workflows.protocol import LONGEST_SCRIPT, SavedWorkflow
from cadre.workflows.script import SCRIPTS, Script

FOLDER = ".agents/workflows"
SHIPPED = SCRIPTS / "shipped"


class Saved:
    """Its methods read files. None runs anything: a cloned repository may have written them."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def holds(self, path: Path) -> bool:
        return path.suffix == ".py" and path.parent == self._access.root / FOLDER

    def all(self) -> list[SavedWorkflow]:
        """Those that can be read. Starting one of the others says what is wrong with it."""
        found = []
        for name, file in sorted(self._files().items()):
            with suppress(Refusal):
                script = self._read(name, file)
                about = name, script.docstring()
                if self.holds(file):
                    found.append(SavedWorkflow(*about, "workspace", script.text))
                else:
                    found.append(SavedWorkflow(*about, "built-in", script.text))
        return found

    def script(self, name: str) -> Script:
        files = self._files()
        if name not in files:
            raise Refusal(
                Code.NOT_FOUND,
                f"There is no saved workflow `{one_line(name)}`. "
                f"Known: {', '.join(sorted(files))}. Yours go in {FOLDER}/NAME.py.",
            )
        return self._read(name, files[name])

    def _files(self) -> dict[str, Path]:
        """The workspace's take the place of shipped ones of the same name."""
        files = [*SHIPPED.glob("*.py"), *(self._access.root / FOLDER).glob("*.py")]
        return {file.stem: file for file in files if file.is_file()}

    def _read(self, name: str, file: Path) -> Script:
        # A link must not bring in a secret, or a file from outside.
        path = self._access.resolve(str(file)) if self.holds(file) else file
        try:
            with path.open(encoding="utf-8") as opened:
                text = opened.read(LONGEST_SCRIPT + 1)
            if len(text) <= LONGEST_SCRIPT:
                return Script(name, text)
            problem = f"It has over {LONGEST_SCRIPT:,} characters. Put data in files that it reads."
        except UnicodeDecodeError:
            problem = "It is not UTF-8. Save it as UTF-8."
        except OSError as error:
            problem = f"{error.strerror}."
        raise Refusal(Code.INVALID_SCRIPT, f"Cannot use {FOLDER}/{file.name}. {problem}")
