"""Which paths the file tools may use."""

import pytest

from cadre.errors import Refusal


def refusal(toolbox, path, **options):
    try:
        toolbox.access.resolve(path, **options)
    except Refusal as refusal:
        return refusal.message
    return ""


def test_paths_stay_inside_the_workspace_however_they_are_spelt(toolbox):
    root = toolbox.root
    (root / "out").symlink_to(toolbox.home)
    (root / "dangling").symlink_to(toolbox.home / "new")

    for path in ("../x", "~", "~/x", "/etc/x", "out/x", "dangling", "a/../../x", f"{root}-2/x"):
        assert "outside the workspace" in refusal(toolbox, path)
    for path in ("a", "./b/../a", f"{root}/a", f"~/{root.name}/a", f"out/{root.name}/a"):
        assert toolbox.access.resolve(path, write=True) == root / "a"
    assert toolbox.access.resolve("~$draft.docx") == root / "~$draft.docx"
    assert toolbox.access.resolve("~/x", anywhere=True) == toolbox.home / "x"
    assert "NUL" in refusal(toolbox, "a\0b")


def test_secret_files_are_refused_by_name_and_through_links(toolbox):
    (toolbox.root / "harmless").symlink_to(".env")
    (toolbox.root / "tls.key").symlink_to("data")

    for path in (".env", "a/.env.local", ".ENV", ".envs/prod", "a.pem", "harmless", "tls.key"):
        assert "`secret_files`" in refusal(toolbox, path)
    for path in (".env.example", "environment.py", "keys.py"):
        assert refusal(toolbox, path) == ""


def test_a_home_folder_as_workspace_keeps_its_credentials_and_cadres_files(toolbox_at):
    toolbox = toolbox_at(".")
    for path in (".ssh/config", "cadre.toml", ".local/share/cadre/approvals/x"):
        assert "hidden" in refusal(toolbox, path, write=True)


def test_what_git_and_editors_run_is_read_only(toolbox):
    toolbox.commit({"a": ""})
    assert refusal(toolbox, ".husky/pre-commit", write=True) == ""
    toolbox.git("config", "core.hooksPath", ".husky/_")
    (toolbox.root / ".vscode").symlink_to("editor")

    protected = [".git/config", "sub/.git", ".GIT/hooks/x", ".git./x", ".cadre/board.md"]
    for path in (*protected, ".vscode/tasks.json", ".husky/_/x", ".husky/pre-commit"):
        assert "read-only" in refusal(toolbox, path, write=True)
        assert refusal(toolbox, path) == ""
    assert "read-only" in refusal(toolbox, "editor/tasks.json", write=True)
    for path in (".gitignore", ".github/workflows/ci.yml", ".husky-notes"):
        assert refusal(toolbox, path, write=True) == ""


def test_the_folder_that_a_git_file_names_is_read_only(toolbox):
    toolbox.git("init", "-q", "--separate-git-dir", "store")
    for path in (".git", "store/config"):
        assert "read-only" in refusal(toolbox, path, write=True)


def test_a_broken_secret_pattern_names_its_setting(toolbox):
    toolbox.configure(secret_files=["a\\"])
    with pytest.raises(Refusal, match="`secret_files` is wrong"):
        toolbox.access.resolve("a")
