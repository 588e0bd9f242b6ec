"""Diffs, patches and the three-way merge behind a revert."""

import stat
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cadre.checkout.disk import Version
from cadre.checkout.text.edit import replace, rewrite
from cadre.checkout.text.lines import compare, differences, follow, split, written
from cadre.checkout.text.merge import Conflict, merge_text, undo
from cadre.checkout.text.patch import patch

seeded = settings(derandomize=True, max_examples=300, deadline=None)
texts = st.lists(st.sampled_from([b"a\n", b"b\n", b"c\n", b"\n", b" a\n", b"a\r\n"]), max_size=12)


def version(lines):
    return Version.of(b"".join(lines), stat.S_IFREG | 0o644)


@seeded
@given(texts, texts, st.sampled_from([differences, compare]))
def test_hunks_turn_the_old_text_into_the_new(old, new, diff):
    lines = list(old)
    for hunk in reversed(diff(old, new)):
        lines[hunk.start : hunk.end] = new[hunk.new_start : hunk.new_end]
    assert lines == new


edits = st.lists(
    st.tuples(st.sampled_from("AB"), st.integers(0, 30), st.integers(0, 2), st.integers(0, 2)),
    max_size=8,
)


def play(script):
    """Each writer's lines carry its letter, and no two lines are alike."""
    lines = [b"old %d\n" % number for number in range(16)]
    steps, removed = {"A": [], "B": []}, {"A": set(), "B": set()}
    for turn, (writer, at, cut, added) in enumerate(script):
        before, at = version(lines), at % (len(lines) + 1)
        removed[writer] |= set(lines[at : at + cut])
        lines[at : at + cut] = [b"%s %d %d\n" % (writer.encode(), turn, n) for n in range(added)]
        steps[writer].append((before, version(lines)))
    return lines, steps, removed


@settings(seeded, max_examples=600)
@given(edits)
def test_a_revert_never_alters_another_writers_lines(script):
    lines, steps, removed = play(script)
    try:
        result = split(undo(steps["A"], version(lines)).content)
    except Conflict:
        assert steps["B"]
        return

    kept = [line for line in lines if not line.startswith(b"A")]
    assert [line for line in result if line in kept] == kept
    assert set(result) - set(kept) == {line for line in removed["A"] if not line.startswith(b"A")}
    assert len(set(result)) == len(result)


def test_edits_on_neighbouring_lines_do_not_conflict():
    assert merge_text(b"A\nb\n", b"A\nB\n", b"a\nb\n") == b"a\nB\n"


def test_a_function_added_next_to_a_reverted_one_stays_whole():
    old, ours, theirs = b"x = 1\n", b"\n\ndef f():\n    pass\n", b"\n\ndef g():\n    pass\n"
    assert merge_text(old + ours, old + theirs + ours, old) == old + theirs
    assert merge_text(old + ours, old + ours + theirs, old) == old + theirs


def test_a_line_that_gains_a_follower_gains_a_line_end():
    assert merge_text(b"x\nnew", b"x\nnew\nmore\n", b"x\nold") == b"x\nold\nmore\n"


def test_reformatting_does_not_stand_in_the_way_of_a_revert_but_an_edit_does():
    before, after = b"a=1\nb=2\n", b"a=1\ncall('x',y)\nb=2\n"
    formatted = b'a = 1\ncall(\n    "x",\n    y,\n)\nb = 2\n'
    assert merge_text(after, formatted, before) == b"a = 1\nb = 2\n"
    with pytest.raises(Conflict):
        merge_text(after, formatted.replace(b'"x"', b'"x "'), before)


def test_lines_that_come_back_keep_the_indentation_and_line_ends_given_to_their_place():
    before, after = b"a()\nif b:\n  old()\nc()\ngone()\nd()\n", b"a()\nnew()\nc()\nd()\n"
    wrapped = b"with lock:\n  a()\n  new()\n  c()\n  d()\n"
    expected = b"with lock:\n  a()\n  if b:\n    old()\n  c()\n  gone()\n  d()\n"
    assert merge_text(after, wrapped, before) == expected

    before, after = (text.replace(b"\n", b"\r\n") for text in (before, after))
    assert merge_text(after, wrapped, before) == expected
    assert merge_text(b"if a:\n b()\n", b"if a:\n  b()\n", b"if a:\n  c()\n") == b"if a:\n  c()\n"


def test_only_real_edits_count_as_written():
    old, new = split(b"a=1\nb=2\nc='x';\n"), split(b'a = 1\nb = 3\nc = "x"\r\n')
    assert written(compare(old, new)) == [(1, 2)]


def test_spans_follow_the_text():
    old = split(b"a\nb\nc\nd\n")
    assert follow([(1, 3)], compare(old, split(b"0\na\n1\nb\nC\n2\nd\n"))) == [(3, 6)]
    assert follow([(1, 2)], compare(old, split(b"a\nb\n1\nc\nd\n"))) == [(1, 2)]
    assert follow([(1, 2)], compare(old, split(b"a\nc\nd\n"))) == [(1, 1)]


@settings(seeded, max_examples=60)
@given(
    st.none() | texts,
    st.none() | texts,
    st.sampled_from([b"", b"no line end", b"a\rb\n", b"caf\xe9\n", bytes(range(256))]),
)
def test_git_applies_the_patch(tmp_path_factory, old, new, tail):
    before, after = old and version(old), new and version([*new, tail])
    file = tmp_path_factory.mktemp("patch") / "a file é.txt"
    if before:
        file.write_bytes(before.content)
    if before or after:
        text = patch(file.name, before or None, after or None) if before != after else ""
        command = ["git", "apply", "--allow-empty", "--whitespace=nowarn"]
        subprocess.run(command, input=text.encode(), cwd=file.parent, check=True)
    assert (file.read_bytes() if file.exists() else None) == (after.content if after else None)


ends = st.lists(st.sampled_from([b"\n", b"\r\n"]), min_size=1, max_size=8)


@seeded
@given(ends, st.data(), st.sampled_from([b"", b"\xef\xbb\xbf"]), st.sampled_from([b"", b"end"]))
def test_an_edit_keeps_every_byte_outside_it(ends, data, bom, tail):
    lines = [f"<{number}😀>".encode() + end for number, end in enumerate(ends)]
    first = data.draw(st.integers(0, len(lines) - 1))
    last = data.draw(st.integers(first, len(lines) - 1))
    content = bom + b"".join(lines) + tail

    old = "\n".join(f"<{number}😀>" for number in range(first, last + 1))
    expected = content.replace(b"<%d" % first, b"[%d" % first)
    assert replace("f", content, old, "[" + old[1:], False) == (expected, 1)
    assert replace("f", content, old + "\n", "[" + old[1:] + "\n", False) == (expected, 1)
    assert rewrite("f", content, expected.decode("utf-8-sig").replace("\r\n", "\n")) == expected
