"""`python -m cadre` is the `cadre` command."""

from cadre.cli.main import main

main(prog_name="cadre")
