"""Any text at all, for the parsers whose own tests draw only well-formed input."""

import re
from contextlib import suppress
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from cadre.agent.front_matter import FrontMatter
from cadre.checkout.scopes import covers, normalise, overlapping
from cadre.checkout.text.edit import replace
from cadre.errors import Refusal
from cadre.tools.setup_files import Broken

ROOT = Path("/no such folder")


def text_of(*pieces, least=0, most=12):
    return st.lists(st.sampled_from(pieces), min_size=least, max_size=most).map("".join)


SCOPES = text_of(*"ab./\\*?[]!-{},~: \0é", "**", "..", "C:", "a.b", "[a-b]", f"{ROOT}/")


@given(SCOPES, SCOPES)
def test_any_scope_is_refused_or_stays_inside_and_overlaps_both_ways(one, other):
    with suppress(Refusal):
        groups = [normalise([one], ROOT), normalise([other], ROOT)]

        for scope in groups[0]:
            assert not scope.startswith("/") and ".." not in scope.split("/")
        assert overlapping(groups) in ([set(), set()], [{1}, {0}])
        for file in ("a", "a.b", "a/b", "b/a.b"):
            if all(any(covers(scope, file) for scope in group) for group in groups):
                assert overlapping(groups) == [{1}, {0}]


LINES = ("a", "b", "é", "\n", "\r\n")


@given(text_of(*LINES), text_of(*LINES, least=1, most=3), text_of(*LINES, most=4), st.booleans())
def test_an_edit_is_a_plain_replacement_whatever_the_line_ends(text, old, new, everywhere):
    plain, wanted, replacement = (part.replace("\r\n", "\n") for part in (text, old, new))
    matches = len(re.findall(f"(?={wanted})", plain))
    try:
        edited, count = replace("file", text.encode(), old, new, everywhere)
    except Refusal:
        assert matches == 0 or (matches > 1 and not everywhere)
    else:
        assert (count == matches == 1) or (everywhere and count == plain.count(wanted) > 0)
        assert edited.decode().replace("\r\n", "\n") == plain.replace(wanted, replacement)
        assert b"\r" not in edited or "\r" in text


KEYS = ("\ntools:", "\ndescription:", "\nname: ", "\n---\n", "\n  ", "\n- ")


@given(text_of(*KEYS, *"a\n\t :,#-[]{}'\"|>&*!?%@`\\\0\x85\u2028é", "!!", "<<", most=25))
def test_any_agent_file_is_read_or_refused_on_one_of_its_lines(source):
    text = f"---{source}\n---\nWork."
    try:
        matter = FrontMatter(text)
        assert isinstance(matter.description(), str) and "\n" not in matter.text("name")
        if tools := matter.get("tools"):
            assert isinstance(tools.value(), str | list | dict)
    except Broken as broken:
        assert 1 <= broken.line <= text.count("\n")
