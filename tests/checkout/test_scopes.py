"""What a write scope means, and when two of them overlap."""

import re
from functools import cache
from itertools import product
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cadre.checkout.scopes import covers, normalise, overlapping
from cadre.errors import Code, Refusal

ROOT = Path("/nowhere/project")


def overlap(one, other, ignore_case=False):
    groups = [normalise([scope], ROOT) for scope in (one, other)]
    return overlapping(groups, ignore_case) == [{1}, {0}]


def test_every_spelling_of_a_folder_means_the_same():
    spellings = ["src", "./src", "src/", "src\\", "src/**", "a/../src", " src ", f"{ROOT}/src"]
    assert normalise(spellings, ROOT) == ("src",)
    assert normalise([".", "**", "./", str(ROOT)], ROOT) == ("**",)
    assert normalise(["src/*.{ts,tsx}"], ROOT) == ("src/*.ts", "src/*.tsx")


@pytest.mark.parametrize(
    "scopes",
    [
        [".."],
        ["src/../../x"],
        ["/etc"],
        [f"{ROOT}-2"],
        ["~/x"],
        ["C:\\x"],
        [""],
        ["a\0"],
        ["!src"],
        ["x" * 600],
        ["{a,b}" * 40],
        [str(number) for number in range(300)],
    ],
)
def test_a_scope_that_leaves_the_workspace_or_is_unbounded_is_refused(scopes):
    with pytest.raises(Refusal) as refused:
        normalise(scopes, ROOT)
    assert refused.value.code == Code.INVALID_SCOPE


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/a", "src/ab", False),
        ("src", "src/a/b.py", True),
        ("**/*.py", "**/*.md", False),
        ("**/*.py", "README.md", False),
        ("**/*.py", "docs", True),
        ("src/*.py", "src/api", False),
        ("src/test_*", "src/*_io.py", True),
        ("lib/v1.2", "lib/v1.2/a.py", True),
        ("lib/v1.2/", "**/*.py", True),
        ("a[0-4].py", "a[5-9].py", False),
        ("a[!0-4].py", "a[!5-9].py", True),
        ("app/[id]", "app/[id]/page.tsx", True),
        ("SRC", "src/a.py", False),
    ],
)
def test_overlap_is_by_whole_segments_and_globs(one, other, expected):
    assert overlap(one, other) == expected


def test_letter_case_is_ignored_where_the_file_system_ignores_it():
    assert overlap("SRC", "src/a.py", ignore_case=True)
    assert covers("SRC/*.py", "src/A.PY", ignore_case=True)


def test_a_folder_with_a_dot_in_its_name_is_known_for_a_folder(tmp_path):
    (tmp_path / "v1.2").mkdir()
    assert normalise(["v1.2"], tmp_path) == normalise(["v1.2/"], tmp_path)


def test_brackets_also_stand_for_themselves():
    assert covers("app/[id]/*.tsx", "app/[id]/page.tsx")


FOLDERS = ["a", "b", "ab", "a*", "*b", "?", "*", "[ab]", "**"]
FILES = ["a.a", "b.b", "*.a", "a*.b", "?.?"]
NAMES = ["a", "b", "ab", "a.a", "a.b", "b.a", "b.b"]
PATHS = [
    "/".join([*folders, name])
    for depth in range(5)
    for folders in product(["a", "b", "ab"], repeat=depth)
    for name in NAMES
]
scopes = st.builds(
    lambda folders, last: normalise(["/".join([*folders, last])], ROOT)[0],
    st.lists(st.sampled_from(FOLDERS), max_size=1),
    st.sampled_from([*FOLDERS, *FILES, "**/a.a", "**/*.b", "**/b"]),
)


@cache
def covered(scope):
    """By a regular expression, over every short path."""
    pattern = ""
    for segment in scope.split("/"):
        one = re.escape(segment).replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
        pattern += "(?:[^/]+/)*" if segment == "**" else one.replace(r"\[ab\]", "[ab]") + "/"
    pattern += "" if "." in segment else ".*"
    return {path for path in PATHS if re.fullmatch(pattern, path + "/")}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(scopes)
def test_covering_agrees_with_brute_force(scope):
    assert {path for path in PATHS if covers(scope, path)} == covered(scope)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.lists(scopes, max_size=2), max_size=6))
def test_overlap_agrees_with_brute_force(groups):
    files = [set().union(*map(covered, group)) for group in groups]
    assert overlapping(groups) == [
        {j for j, theirs in enumerate(files) if j != i and ours & theirs}
        for i, ours in enumerate(files)
    ]
