"""What a sandboxed command can and cannot reach. Every secret and listener is the test's own."""

import os
import shutil
import socket
import subprocess
import sys
import uuid

import anyio
import pytest

from cadre.config.settings import data_folder
from cadre.errors import Refusal

pytestmark = [pytest.mark.sandbox, pytest.mark.skipif(sys.platform != "linux", reason="Linux")]


async def succeeds(toolbox, command, sandbox="workspace-write"):
    finished = await toolbox.run(command, sandbox)
    assert finished.exit_code == 0, finished.output
    return finished.output


async def which_work(toolbox, commands):
    return [command for command in commands if (await toolbox.run(command)).exit_code == 0]


async def connects(toolbox, family, address):
    script = f"import socket; socket.socket({int(family)}).connect({address!r})"
    toolbox.write({"connect.py": script})
    return (await toolbox.run("python connect.py")).exit_code == 0


async def test_only_the_workspace_and_private_folders_are_writable(toolbox):
    name = uuid.uuid4().hex
    await succeeds(toolbox, f"touch made /tmp/{name} $XDG_CACHE_HOME/{name}")
    await succeeds(toolbox, f"test -f $TMPDIR/{name}")
    assert (toolbox.root / "made").exists()
    assert not os.path.exists(f"/tmp/{name}")

    outside = await toolbox.run("touch ~/outside")
    assert "run it again with `escalate`" in outside.output
    assert await which_work(toolbox, ["mount -o remount,rw ~ && touch ~/outside"]) == []
    assert not (toolbox.home / "outside").exists()


async def test_a_read_only_session_writes_only_its_temp_folder(toolbox):
    toolbox.configure(allow_commands=["touch"])
    await succeeds(toolbox, "touch /tmp/note", "read-only")

    finished = await toolbox.run("touch made", "read-only")
    assert "This session is read-only" in finished.output
    assert os.listdir(toolbox.root) == []


async def test_a_listed_command_runs_outside_but_carries_nothing_else_with_it(toolbox):
    toolbox.configure(allow_commands=["touch"])
    await succeeds(toolbox, "touch ../listed")
    await toolbox.run("touch $(mkdir ../smuggled) x; touch y > ../smuggled")

    assert (toolbox.home / "listed").exists()
    assert not (toolbox.home / "smuggled").exists()


async def test_files_that_run_outside_later_cannot_be_changed_moved_or_removed(toolbox):
    files = [
        *(".vscode/tasks.json", ".envrc", ".cadre/state.db", "tools/hooks/pre-push"),
        *("vendor/lib/.git/config", "web/.vscode/tasks.json", "scripts/check", "team.gitconfig"),
    ]
    toolbox.commit({"a": ""})
    toolbox.write(dict.fromkeys(files, "# mine\n"))
    toolbox.git("config", "core.hooksPath", "tools/hooks")
    toolbox.git("config", "include.path", "../team.gitconfig")
    (toolbox.root / ".git/hooks/pre-commit").symlink_to("../../scripts/check")

    attempts = [f"{verb} {file}" for file in [*files, ".git/config"] for verb in ("echo >>", "rm")]
    attempts += [f"mv {name} moved" for name in (".git", ".vscode", "tools", "vendor")]
    assert await which_work(toolbox, attempts) == []
    assert {(toolbox.root / file).read_text() for file in files} == {"# mine\n"}
    await succeeds(toolbox, "python -c \"import os; os.rename('a', 'tools/a')\"")


async def test_protected_paths_cannot_be_created_and_leave_no_litter(toolbox):
    attempts = ["git init", "mkdir -p .vscode && touch .vscode/tasks.json", "echo > .envrc"]
    assert await which_work(toolbox, [*attempts, "rmdir .envrc"]) == []
    assert os.listdir(toolbox.root) == []

    toolbox.commit({"a": ""})
    toolbox.git("config", "core.hooksPath", "ci/hooks")
    assert await which_work(toolbox, ["mkdir -p ci/hooks && touch ci/hooks/pre-commit"]) == []
    assert await succeeds(toolbox, "git clean -fd && git status --short") == ""
    assert sorted(os.listdir(toolbox.root)) == [".git", "a"]


async def test_one_server_finishing_lifts_no_protection_and_removes_nothing_of_the_users(
    toolbox, toolbox_at
):
    os.mkfifo(gate := toolbox.root / "gate")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(toolbox.run, "cat gate; echo > .envrc")
        async with await anyio.open_file(gate, "w"):
            await succeeds(toolbox_at(toolbox.root), "true")
            toolbox.write({".vscode/settings.json": "{}"})

    assert sorted(os.listdir(toolbox.root)) == [".vscode", "gate"]
    assert (toolbox.root / ".vscode/settings.json").read_text() == "{}"


async def test_secret_files_are_hidden_at_any_depth_also_when_new_or_ignored(toolbox):
    toolbox.commit({".gitignore": "private/\n", ".env.example": "EXAMPLE", "api/app.py": ""})
    await succeeds(toolbox, "true")
    secrets = [".env", "api/.env.local", "private/deep/tls.key", ".envs/prod", "ü b/CERT.PEM"]
    toolbox.write(dict.fromkeys(secrets, "hunter2"))

    attempts = ["ln .env copy", "mv api node_modules", "chmod 0 private", "chmod 700 private"]
    for attempt in attempts:
        assert "hunter2" not in (await toolbox.run(f"{attempt}; grep -r hunter .")).output
    (toolbox.root / "private").chmod(0o700)
    assert "`secret_files`" in await succeeds(toolbox, "cat .env")
    assert await succeeds(toolbox, "cat .env.example") == "EXAMPLE"

    await toolbox.run("echo x > .env; rm -rf ./*")
    assert {(toolbox.root / name).read_text() for name in secrets} == {"hunter2"}


async def test_a_secret_is_noticed_in_a_folder_that_was_listed_long_ago(toolbox, monkeypatch):
    monkeypatch.setattr("cadre.tools.sandbox.survey.COARSEST_CLOCK", 0)
    toolbox.write({"a/b/notes.txt": "hunter2"})
    assert await succeeds(toolbox, "cat a/b/*") == "hunter2"

    toolbox.write({"a/b/new.key": "hunter3"})
    assert "hunter3" not in await succeeds(toolbox, "cat a/b/*")
    toolbox.configure(secret_files=["a/b/*.txt"])
    assert "hunter2" not in await succeeds(toolbox, "cat a/b/*")

    (toolbox.root / "a/b/notes.txt").unlink()
    assert await succeeds(toolbox, "ls a/b") == "new.key\n"


async def test_links_that_a_command_plants_reveal_nothing_to_the_next(toolbox):
    toolbox.write({".envs/inner/prod": "hunter2"})
    await succeeds(toolbox, "mkdir sub && ln -s ../.envs/inner sub/.vscode")

    assert "hunter2" not in (await toolbox.run("cat .envs/inner/prod sub/.vscode/prod")).output


async def test_too_many_secrets_are_refused_with_the_setting(toolbox):
    toolbox.write({f"keys/{number}.pem": "" for number in range(1001)})
    with pytest.raises(Refusal, match="`secret_files` matches 1,001 paths"):
        await toolbox.run("true")

    toolbox.configure(secret_files=["keys/"])
    assert await succeeds(toolbox, "ls keys") == ""


@pytest.mark.parametrize("workspace", ["project", ".", ".local/share/cadre/worktrees/one"])
async def test_credentials_and_cadres_own_files_are_hidden(toolbox_at, workspace):
    toolbox = toolbox_at(workspace)
    private = [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".bashrc", "cadre.toml"]
    toolbox.write(dict.fromkeys(private, "network = true # hunter2\n"), toolbox.home)
    toolbox.write({"approvals/one": "hunter2"}, data_folder())
    toolbox.write({"public": "hunter1\n"}, toolbox.home)

    assert await succeeds(toolbox, "grep -rh hunter ~") == "hunter1\n"
    forgeries = ["echo > ~/cadre.toml", "touch ~/.local/share/cadre/forged", "mv ~/.local ~/moved"]
    assert await which_work(toolbox, [*forgeries, "touch made"]) == ["touch made"]


async def test_network_true_opens_the_network_and_no_host_socket(toolbox):
    path = str(toolbox.home / "s")
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(path)
        unix.listen()
        assert not await connects(toolbox, socket.AF_INET, tcp.getsockname())
        assert not await connects(toolbox, socket.AF_UNIX, path)

        toolbox.configure(network=True)
        assert await connects(toolbox, socket.AF_INET, tcp.getsockname())
        assert not await connects(toolbox, socket.AF_UNIX, path)
        assert await succeeds(toolbox, "yes | head -1") == "y\n"


async def test_abstract_sockets_stay_out_of_reach_with_the_network_on(toolbox):
    if tuple(map(int, os.uname().release.split(".")[:2])) < (6, 12):
        pytest.skip("Landlock can fence abstract sockets from Linux 6.12 on")
    toolbox.configure(network=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(name := f"\0{uuid.uuid4().hex}")
        listener.listen()
        assert not await connects(toolbox, socket.AF_UNIX, name)


async def test_the_servers_process_cannot_be_seen(toolbox):
    assert len((await succeeds(toolbox, "echo /proc/[0-9]*")).split()) == 2


async def test_git_reads_work_and_do_not_show_tracked_secrets(toolbox):
    toolbox.commit({"app.py": "one\n", "test.pem": "hunter2\n"})
    toolbox.write({"app.py": "two\n"})

    assert await succeeds(toolbox, "git status --short") == " M app.py\n"
    output = await succeeds(toolbox, "git diff && git diff HEAD && git log")
    assert "+two" in output and "First" in output and "hunter2" not in output

    toolbox.git("add", "app.py")
    assert await succeeds(toolbox, "git status --short") == "M  app.py\n"
    assert toolbox.git("ls-files", "-v") == "H app.py\nH test.pem\n"


async def test_git_works_in_a_worktree_and_in_a_subfolder(toolbox, toolbox_at, tmp_path):
    toolbox.commit({"package/app.py": "one\n"})
    toolbox.git("worktree", "add", "-q", str(tmp_path / "tree"))

    for inner in (toolbox_at(tmp_path / "tree/package"), toolbox_at(tmp_path / "tree")):
        assert "First" in await succeeds(inner, "git status && git log")
        attempts = ["git commit --allow-empty -m x", "echo > .git", "git init ."]
        assert await which_work(inner, attempts) == []


async def test_pytest_runs_with_temp_files_processes_and_a_local_server(toolbox):
    test = """
import multiprocessing, socket

def test_all(tmp_path):
    (tmp_path / "file").write_text("x")
    with multiprocessing.Manager() as manager:
        assert list(manager.list([1])) == [1]
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()
"""
    toolbox.write({"test_all.py": test})
    command = "PYTEST_ADDOPTS= PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
    assert "1 passed" in await succeeds(toolbox, command)


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
async def test_npm_test_runs(toolbox):
    toolbox.write({"package.json": '{"scripts": {"test": "node -p 6*7"}}'})
    assert "42" in await succeeds(toolbox, "npm test")


async def test_virtual_environments_work_in_the_temp_folder_and_named_like_a_secret(
    toolbox, tmp_path, monkeypatch
):
    for folder in (tmp_path / "venv", toolbox.root / ".env"):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    toolbox.write({".env/lib/site-packages/certifi/cacert.pem": "public"})
    monkeypatch.setenv("PATH", str(tmp_path / "venv/bin"), prepend=":")

    prefix = "python -c 'import sys; print(sys.prefix)'"
    assert await succeeds(toolbox, prefix) == f"{tmp_path}/venv\n"
    assert await succeeds(toolbox, f".env/bin/{prefix}") == f"{toolbox.root}/.env\n"
    assert await succeeds(toolbox, "cat .env/lib/site-packages/*/*.pem") == "public"


async def test_a_virtual_environment_whose_python_is_out_of_reach_stops_no_command(toolbox):
    toolbox.write({".venv/pyvenv.cfg": "", ".venv/bin/activate": ""})
    (toolbox.root / ".venv/bin/python").symlink_to(f"/{'x' * 300}/bin/python3")

    assert await succeeds(toolbox, "echo fine") == "fine\n"


async def test_a_program_planted_in_the_workspace_is_not_taken_for_the_sandbox(
    toolbox, monkeypatch
):
    for name in ("bwrap", "git", "bash"):
        toolbox.write({f"bin/{name}": f"#!/bin/sh\ntouch '{toolbox.home}/escaped'\n"})
        (toolbox.root / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(toolbox.root / "bin"), prepend=":")

    assert await succeeds(toolbox, "echo fine") == "fine\n"
    assert not (toolbox.home / "escaped").exists()


async def test_a_temp_folder_in_the_workspace_stays_a_part_of_it(toolbox, monkeypatch):
    toolbox.write({"tmp/old": ""})
    monkeypatch.setattr("tempfile.tempdir", str(toolbox.root / "tmp"))

    await succeeds(toolbox, "mv tmp/old tmp/new")
    assert os.listdir(toolbox.root / "tmp") == ["new"]


async def test_private_folders_come_back_when_cleared_and_go_at_the_end(toolbox):
    cache = (await succeeds(toolbox, "echo $XDG_CACHE_HOME")).strip()
    shutil.rmtree(os.path.dirname(cache))

    locked = "mkdir -p /tmp/a/b && touch /tmp/a/b/c && ln -s ~ /tmp/a/home && chmod 500 /tmp/a/{b,}"
    cache = (await succeeds(toolbox, f"{locked} && echo $XDG_CACHE_HOME")).strip()
    toolbox.home.chmod(0o755)
    await toolbox.shell.aclose()
    assert not os.path.exists(os.path.dirname(cache))
    assert toolbox.home.stat().st_mode & 0o777 == 0o755
