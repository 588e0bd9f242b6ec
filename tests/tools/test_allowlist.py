"""Which commands `allow_commands` covers."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cadre.tools.allowlist import is_listed

LISTED = ["npm install", "git status", "tail", "make && make check", ""]


@pytest.mark.parametrize(
    "command",
    [
        "npm install",
        "  npm   'install' @scope/left-pad@^1.2 --save=\"a; b\"\n",
        "npm install 2>&1 | tail -5 && git status >/dev/null; git status",
        "tail 'résumé $(not run).txt'",
        "make && make check",
    ],
)
def test_every_part_begins_with_a_listed_command(command):
    assert is_listed(command, LISTED)


@pytest.mark.parametrize(
    "command",
    [
        *(";", "npm", "npm installx", "'npm install'", "make", "make check", "./npm install"),
        *(f"npm install {joint} rm x" for joint in (";", "&&", "||", "|", "&", "|&", "\n", "\r")),
        *(f"tail {word}" for word in ("$(x)", "`x`", '"$(x)"', '"`x`"', "<(x)", "$X", "${X@P}")),
        *(f"tail {word}" for word in ("> x", ">>x", "< x", "<<E", "2>&1x", ">/dev/null.x", "*")),
        "PATH=. npm install",
        "tail() { rm x; }; tail",
        "tail # '\nrm x\n'",
        "tail \\'; rm x; \\'",
        'tail "\\"" ; rm x ; "\\""',
        "tail $'\\''; rm x; #'",
        "tail 'a’; rm x; ‘b'",
    ],
)
def test_nothing_else_gets_in(command):
    assert not is_listed(command, LISTED)


PIECES = [*" \n;|&'\"\\$()`#<>=,@%^-", "&&", "2>&1", " good ", " evil ", "; good", "; evil"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_bash_agrees_that_a_listed_command_runs_nothing_else(pieces):
    command = "good " + "".join(pieces)
    if is_listed(command, ["good"]):
        prelude = "PATH=/none; good() { :; }\n"
        result = subprocess.run(["bash", "-c", prelude + command], capture_output=True, text=True)
        assert "not found" not in result.stderr and "No such file" not in result.stderr
