"""Keeps the text of users, files and models from acting on a terminal or an editor."""

import re

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
MARKUP = re.compile(r"[\\`*_\[\]<>|&~]")


def valid(text: str) -> str:
    """JSON and file names can hold half of a surrogate pair, which no file or database can."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def printable(text: str) -> str:
    """Shows control characters as escapes. Line feeds and tabs stay."""
    return CONTROLS.sub(lambda match: ascii(match[0])[1:-1], valid(text).replace("\r\n", "\n"))


def inert(text: str) -> str:
    """For an editor's notifications, where `[text](command:...)` would become a live link."""
    return printable(text).replace("](", "]\u200b(")


def one_line(text: str, width: int = 60) -> str:
    words = " ".join(printable(text[: width * 4]).split())
    return words if len(words) <= width else words[: width - 1] + "…"


def literal_markdown(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", printable(text))
