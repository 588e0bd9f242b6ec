"""Reads the arguments that are more than a word: texts, budgets, JSON and scripts."""

import json
import re
import sys
from pathlib import Path

import click

AMOUNT = r"(\d{1,15}(?:\.\d+)?|\.\d+)"
TOKENS = re.compile(rf"{AMOUNT}([km]?)")
DOLLARS = re.compile(rf"\${AMOUNT}|{AMOUNT} ?(?:usd|\$)")
SCALES = {"": 1, "k": 1000, "m": 1_000_000}
MOST_READ = 2**24
"""More than a prompt or a script may have, so that a cut one is still refused."""


def text(given: str) -> str:
    """`-` stands for all of standard input."""
    if given == "-":
        given = sys.stdin.buffer.read(MOST_READ).decode("utf-8-sig", "replace") if sys.stdin else ""
    if not given.strip():
        raise click.BadParameter("It is empty.")
    return given


def identifier(given: str) -> str:
    """An empty prefix, as from an unset variable, would match whatever is there."""
    if not re.fullmatch(r"[ -~]+", given):
        raise click.BadParameter("Give an id from `cadre list`, or the start of one.")
    return given.lower()


def budget(given: str) -> dict[str, float]:
    plain = re.sub(r"_|,(?=\d{3}\b)", "", given.strip().lower())
    if match := DOLLARS.fullmatch(plain):
        if usd := float(match[1] or match[2]):
            return {"usd": usd}
    elif match := TOKENS.fullmatch(plain):
        tokens = float(match[1]) * SCALES[match[2]]
        if tokens >= 1 and (match[2] or tokens.is_integer()):
            return {"tokens": round(tokens)}
    raise click.BadParameter(
        f"{given!r} is not a budget. Give tokens, as 500k or 2m, or dollars, as 2usd or '$2' "
        "(a shell needs those quotes)."
    )


def json_value(given: str) -> object:
    try:
        return json.loads(given)
    except (ValueError, RecursionError) as error:
        example = """'{"folder": "src"}'"""
        raise click.BadParameter(f"It is not JSON: {error}. An example: {example}") from None


def script(given: str) -> str:
    try:
        with open(given, encoding="utf-8") as file:
            return file.read(MOST_READ)
    except UnicodeDecodeError:
        raise click.BadParameter(f"{given!r} is not UTF-8. Save it as UTF-8.") from None
    except OSError as error:
        raise click.BadParameter(f"Cannot read {given!r}: {error.strerror}.") from None


def workflow(given: str) -> dict[str, str]:
    """A bare name that is no file here names a saved workflow."""
    path = Path(given)
    if path.name == given and path.suffix != ".py" and not path.is_file():
        return {"name": given}
    return {"name": path.stem, "script": script(given)}
