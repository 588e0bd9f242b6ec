"""The `glob` tool, and the `grep` tool with each of its two programs."""

import os
import shutil
from pathlib import Path

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cadre.errors import Refusal
from cadre.tools.globs import Glob

FILES = {
    ".gitignore": "build/\n*.log\n",
    ".github/ci.yml": "needle\n",
    "src/b.py": "one\r\nneedle 42\r\n",
    "src/é a.ts": "needle --flag\n",
    "src/[id]/page.ts": "",
    "src/debug.log": "needle\n",
    "src/.env": "needle\n",
    "src/tls.pem": "needle\n",
    "src/image.bin": "\0needle\n",
    "build/out.py": "needle\n",
    ".cadre/.gitignore": "*\n",
    ".cadre/board.md": "needle\n",
    "top.py": "",
}


@pytest.fixture(params=["rg", "git"])
def program(request, toolbox, monkeypatch):
    """Leaves only one search program on the PATH, and git for the test's own use."""
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")
    (programs := toolbox.home / "programs").mkdir()
    for name in {request.param, "git"}:
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))


@pytest.fixture(params=["repository", "plain folder"])
def project(request, toolbox):
    (toolbox.commit if request.param == "repository" else toolbox.write)(FILES)
    toolbox.write({"outside/leak.py": "needle\n"}, toolbox.home)
    (toolbox.root / "link").symlink_to(toolbox.home / "outside")
    os.mkfifo(toolbox.root / "src/pipe.py")
    return toolbox


async def test_glob_lists_sorted_files_that_are_neither_ignored_nor_secret(project):
    glob = project.search.glob
    sources = ["src/[id]/page.ts", "src/b.py", "src/image.bin", "src/é a.ts"]

    assert await glob("**") == [".github/ci.yml", ".gitignore", *sources, "top.py"]
    assert await glob("src/**") == await glob("**/*", "src") == sources
    assert await glob("*.py") == await glob("./top.py") == ["top.py"]
    assert await glob("**/*.{py,yml}") == [".github/ci.yml", "src/b.py", "top.py"]
    assert await glob(f"{project.root}/src/?.py") == ["src/b.py"]
    assert await glob("src/[id]/*") == ["src/[id]/page.ts"]
    assert await glob("missing/*") == await glob("src/.env") == []
    assert await project.find("glob", "*.ts") == "No files match. **/ looks deeper."


async def test_grep_finds_text_that_is_neither_ignored_nor_secret(project, program):
    in_source = "src/b.py:2:needle 42\nsrc/é a.ts:1:needle --flag"

    assert await project.find("grep", "needle") == f".github/ci.yml:1:needle\n{in_source}"
    assert await project.find("grep", "needle", "src") == in_source
    assert await project.find("grep", r"(?i)NEEDLE \d+$", "src/b.py") == "src/b.py:2:needle 42"
    assert await project.find("grep", "--flag") == "src/é a.ts:1:needle --flag"
    assert await project.find("grep", "haystack") == "No matches."


async def test_a_bad_ignore_rule_or_file_name_stops_no_search(toolbox, program):
    toolbox.write({".gitignore": "{a\n*.log\n", "a.log": "needle", "src/a.py": "needle"})
    toolbox.write({os.fsdecode(b"caf\xe9.txt"): ""})

    assert await toolbox.find("glob", "**/a.*") == await toolbox.find("glob", "src/*") == "src/a.py"
    assert await toolbox.find("grep", "needle") == "src/a.py:1:needle"


@pytest.mark.sandbox
async def test_glob_keeps_a_repositorys_ignore_rules_in_its_subfolder_while_a_command_runs(
    toolbox, toolbox_at
):
    toolbox.commit({".gitignore": "build/\n", "web/a.py": "needle", "web/build/b.py": "needle"})
    web = toolbox_at(toolbox.root / "web")
    os.mkfifo(gate := web.root / "gate")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(web.run, "cat gate")
        async with await anyio.open_file(gate, "w"):
            assert await web.find("glob", "**") == "a.py"

    toolbox.write({".gitignore": "*\n"}, toolbox.home)
    assert await web.find("glob", "**") == "a.py"


@pytest.mark.parametrize("tool", ["glob", "grep"])
async def test_a_search_cannot_be_pointed_at_what_is_closed(project, tool):
    reasons = {"..": "outside", "link": "outside", "src/.env": "secret_files"}
    for path, reason in (reasons | dict.fromkeys(["gone", "src/pipe.py"], "not a file")).items():
        with pytest.raises(Refusal, match=reason):
            await project.find(tool, "x", path)
    with pytest.raises(Refusal, match="outside"):
        await project.find("glob", "../**")


async def test_grep_explains_a_bad_pattern_and_takes_no_path_for_an_option(toolbox, program):
    toolbox.write({"--version": "needle\n", "-": "needle\n"})
    for name in ("--version", "-"):
        assert await toolbox.find("grep", "needle", name) == f"{name}:1:needle"
    with pytest.raises(Refusal, match="The search failed"):
        await toolbox.find("grep", "call(")


async def test_many_results_and_long_lines_are_capped(toolbox, program):
    toolbox.write({f"few/{number}.txt": "needle\n" for number in range(250)})
    toolbox.write({"flood": "needle\n" * 1_000_000, "wide": "needle" + "x" * 3_000_000 + "\n"})

    hint = "shown. Narrow the pattern or the path.]"
    assert (await toolbox.find("glob", "few/*")).endswith(f"[200 of 250 {hint}")
    assert (await toolbox.find("grep", "needle", "few")).endswith(f"[200 of 250 {hint}")
    assert (await toolbox.find("grep", "needle", "flood")).endswith(f"[200 of many {hint}")
    assert (await toolbox.find("grep", "needle", "wide")).startswith(
        f"wide:1:needle{'x' * 294} [cut]"
    )


async def test_explosive_patterns_end(toolbox):
    toolbox.write({"/".join(["a"] * 40) + "/" + "a" * 200: ""})
    assert await toolbox.search.glob("**/a/" * 20 + "*a" * 40 + "*b") == []
    assert await toolbox.search.glob("**/a/" * 20 + "b/**") == []
    with pytest.raises(Refusal, match="alternatives"):
        await toolbox.search.glob("{a,b}" * 40)


async def test_a_wrong_ripgrep_setting_is_named(toolbox):
    toolbox.configure(ripgrep="/missing/rg")
    with pytest.raises(Refusal, match="/missing/rg"):
        await toolbox.find("grep", "x")


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    names = ["ab", "a/b", "a/a/b", "a/a/ab", "b/ab", "b/a/a", "b/b/a/b"]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root, names


NAMES = st.sampled_from(["a", "b", "*", "?", "a*", "*b", "[!a]"])


@settings(derandomize=True, deadline=None)
@given(st.lists(NAMES | st.just("**"), max_size=4), NAMES)
def test_globs_mean_what_they_mean_to_pathlib(tree, folders, last):
    root, names = tree
    pattern = "/".join([*folders, last])
    expected = {path.relative_to(root) for path in root.glob(pattern) if path.is_file()}
    assert {Path(name) for name in names if Glob(pattern).matches(name)} == expected
