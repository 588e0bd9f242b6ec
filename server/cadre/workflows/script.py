"""A script's text: its docstring, its errors, and the marks that tell which line it is on."""

import ast
import re
import warnings
from itertools import accumulate
from pathlib import Path

from attrs import field, frozen

from cadre.wire.text import one_line, printable
from cadre.workflows.marks import PRIVATE, marks, unused_main

SCRIPTS = Path(__file__).with_name("scripts")
FILE_NAME = "<workflow>"
LONGEST_PROBLEM = 2000
JAVASCRIPT = re.compile(r"^\s*(const|let|var|function|export)\s+\w|^\s*//|=>|===", re.MULTILINE)

warnings.filterwarnings("ignore", module=FILE_NAME)  # Such as for "\d", which works as meant.


class ScriptError(Exception):
    """Ends a run. `str` gives the problem with the line's number and text."""

    def __init__(self, script: "Script", problem: str, line: int | None) -> None:
        self.problem, self.line = printable(problem[:LONGEST_PROBLEM]), line
        lines = script.text.split("\n")
        if line and 0 < line <= len(lines):
            quoted = one_line(lines[line - 1].strip(), 200)
            super().__init__(f"{script.name}, line {line}: {self.problem}\n    {quoted}")
        else:
            super().__init__(f"{script.name}: {self.problem}")


def _plain(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@frozen
class Script:
    name: str
    text: str = field(converter=_plain)

    def docstring(self) -> str:
        try:
            return ast.get_docstring(self._tree()) or ""
        except ScriptError:
            return ""

    def marked(self) -> str:
        """The text with calls to the prelude put in, each on the line that it names.

        The sandbox gives no line for a timeout, and hands a function or a cycle over as a string.
        So loops and hook calls say where they are, and the value is checked before it leaves.
        """
        tree, source = self._tree(), self.text.encode()
        if main := unused_main(tree):
            problem = "Nothing returns the value of `main`. End with `return await main()`."
            raise ScriptError(self, problem, main.lineno)

        starts = [0, 0, *accumulate(len(line) + 1 for line in source.split(b"\n"))]
        insertions = []
        for node, function, line in marks(tree):
            assert node.end_lineno and node.end_col_offset is not None
            opening = f"{PRIVATE}{function}({line}, (".encode()
            insertions.append((starts[node.lineno] + node.col_offset, opening))
            insertions.append((starts[node.end_lineno] + node.end_col_offset, b"))"))

        pieces, done = [], 0
        for offset, text in sorted(insertions, key=lambda insertion: insertion[0]):
            gap = b" " if source[offset - 1 : offset].isalpha() else b""  # As in `return[1]`.
            pieces += [source[done:offset], gap, text]
            done = offset
        return b"".join([*pieces, source[done:]]).decode()

    def _tree(self) -> ast.Module:
        try:
            return ast.parse(self.text, FILE_NAME)
        except SyntaxError as error:
            hint = " Scripts are Python, not JavaScript." * bool(JAVASCRIPT.search(self.text))
            problem = f"SyntaxError: {error.msg.rstrip('.')}.{hint}"
            raise ScriptError(self, problem, error.lineno) from None
        except (ValueError, RecursionError, MemoryError):
            problem = "SyntaxError: it is nested too deeply, or holds a NUL character."
            raise ScriptError(self, problem, None) from None
