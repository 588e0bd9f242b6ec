"""Standard output for results, and standard error for all else. No text acts on a terminal."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

import click

from cadre.wire.text import printable


def show(text: str, colour: str | None = None, bold: bool | None = None) -> None:
    """Prints a result, and a line end."""
    with _writing_result():
        colour = None if os.environ.get("NO_COLOR") else colour
        text = printable(text)
        click.echo(click.style(text, colour, bold=bold) if colour or bold else text)


def show_json(value: object) -> None:
    show(json.dumps(value))


def show_exactly(text: str) -> None:
    """For a file or a program to take. It must not be called for a terminal."""
    with _writing_result():
        click.echo(text.encode(), nl=False)


def note(text: str, end: str = "\n") -> None:
    with writing_progress():
        click.echo(printable(text) + end, nl=False, err=True)


def is_terminal(stream: TextIO | None) -> bool:
    return bool(stream and stream.isatty())


@contextmanager
def writing_progress() -> Iterator[None]:
    """Work goes on when nobody reads about it any longer."""
    try:
        yield
    except OSError:
        _abandon(sys.stderr)


@contextmanager
def _writing_result() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        _abandon(sys.stdout)
        if not isinstance(error, BrokenPipeError):
            note(f"Error: Cannot write the result: {error.strerror}.")
        raise click.exceptions.Exit(1) from None


def _abandon(stream: TextIO) -> None:
    """Python would try to write what is left of it once more at exit, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
