"""The `cadre` command."""

import gc
import sys

import click


@click.group()
def main() -> None:
    """Runs a team of LLM coding agents in one checkout."""


@main.command()
@click.option("--stdio", is_flag=True, help="Accepted because some editors pass it.")
def serve(stdio: bool) -> None:
    """Run the language server on standard input and output."""
    gc.disable()  # Importing makes many objects and no garbage.
    from cadre.lsp.server import serve

    gc.freeze()
    gc.enable()
    sys.exit(serve())
