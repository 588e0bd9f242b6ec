"""The front matter of agent and skill files, which is often not quite YAML.

Plain values are taken as they stand, colons and all. YAML reads only the values that need it, one
at a time, so a key that Cadre has no use for cannot break a file.
"""

import re
from textwrap import dedent

from msgspec import Struct

from cadre.tools.setup_files import Broken
from cadre.wire.fields import Json

OPENING = re.compile(r"\s*---+[ \t]*\n")
CLOSING = re.compile(r"^---+[ \t]*$", re.MULTILINE)
KEY = re.compile(r"""["']?([\w-]+)["']?[ \t]*:""")
STRAY_TOOLS = re.compile(r"\s+(disallowed)?tools\s*:|(disallowed)?tools\b", re.IGNORECASE)
"""Taken for more of the description, such a line would leave the agent with every tool."""
STRUCTURED = re.compile(r"""\s*["'|>\[{]|[ \t]*(#.*)?\n\s*([-#"'\[]|\S+:\s)""")
COMMENT = re.compile(r"(^|\s)#.*")
LONGEST_YAML = 10_000
NOT_A_FIELD = "Write this as `key: value`, from the start of the line."


class Field(Struct, frozen=True):
    key: str
    line: int
    source: str
    """All that follows the colon."""

    def value(self) -> Json:
        """A string, or a list or dict of them."""
        if STRUCTURED.match(self.source):
            return self._as_yaml()
        if stray := re.search(r"\n\S", self.source):
            raise Broken(self.line + self.source.count("\n", 0, stray.end()), NOT_A_FIELD)
        return COMMENT.sub("", self.source).strip()

    def text(self) -> str:
        if not isinstance(value := self.value(), str):
            raise Broken(self.line, f"`{self.key}` must be text. Put it in quotes.")
        return " ".join(value.split())

    def prose(self) -> str:
        """Here `#` starts no comment, and `\\n` is how Claude Code writes a line end."""
        text = self.text() if self.source.lstrip().startswith(tuple("\"'|>")) else self.source
        return " ".join(text.replace("\\n", " ").split())

    def _as_yaml(self) -> Json:
        import yaml

        if len(self.source) > LONGEST_YAML:
            message = f"`{self.key}` has over {LONGEST_YAML:,} characters. Shorten it."
            raise Broken(self.line, message)
        try:
            return yaml.load(f"value: {self.source.expandtabs(2)}\n", yaml.BaseLoader)["value"]
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
            cause = getattr(error, "problem", None) or "it cannot be read"
            message = f"`{self.key}` is not valid YAML: {cause}. Check its quotes and brackets."
            raise Broken(self.line, message) from None


class FrontMatter:
    def __init__(self, text: str) -> None:
        if not (opening := OPENING.match(text)):
            raise Broken(1, "The file must begin with `---`, then `description: ...`, then `---`.")
        first = opening[0].count("\n") + 1
        if not (closing := CLOSING.search(text, opening.end())):
            raise Broken(first - 1, "The front matter never ends. Put a `---` line after it.")

        self.body = text[closing.end() :].strip()
        self._fields = _fields(dedent(text[opening.end() : closing.start()]), first)

    def get(self, *keys: str) -> Field | None:
        """Letter case, `-` and `_` make no difference to a key."""
        wanted = set(map(_plain, keys))
        found = [field for field in self._fields if _plain(field.key) in wanted]
        if len(found) > 1:
            message = f"`{found[1].key}` is on line {found[0].line} already. Remove one of them."
            raise Broken(found[1].line, message)
        return found[0] if found else None

    def text(self, key: str) -> str:
        return field.text() if (field := self.get(key)) else ""

    def description(self) -> str:
        """Without one, the first line of the body."""
        field = self.get("description")
        return (field and field.prose()) or self.body.partition("\n")[0].strip("# ")


def _fields(text: str, first: int) -> list[Field]:
    entries: list[tuple[str, int, list[str]]] = []
    for number, line in enumerate(text.split("\n"), first):
        if key := KEY.match(line):
            entries.append((key[1], number, [line[key.end() :]]))
        elif not line.strip() or line.startswith("#"):
            if entries:
                entries[-1][2].append("")
        elif not entries or (STRAY_TOOLS.match(line) and entries[-1][2][0].strip(" \t|>-+")):
            raise Broken(number, NOT_A_FIELD)
        else:
            entries[-1][2].append(line)
    return [Field(key, number, "\n".join(lines)) for key, number, lines in entries]


def _plain(key: str) -> str:
    return re.sub("[-_]", "", key.lower())
