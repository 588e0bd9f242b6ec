"""How a command's input, output and environment are handled, in the sandbox and outside it."""

import os
from contextlib import asynccontextmanager

import pytest

from cadre.checkout.writers import Pause
from cadre.errors import Code, Refusal
from cadre.tools.output import Output, plain
from cadre.tools.shell import Bash, Shell

everywhere = pytest.mark.parametrize(
    "mode", [pytest.param("workspace-write", marks=pytest.mark.sandbox), "full-access"]
)


@everywhere
async def test_the_model_gets_plain_output_and_how_the_command_ended(toolbox, mode):
    async def bash(command, timeout=None):
        return await toolbox.shell.tool(True).run(Bash(command, timeout), toolbox.caller(mode))

    assert await bash("pwd") == str(toolbox.root)
    assert await bash("cat") == "(no output)"
    assert await bash("echo out; echo err >&2; exit 3") == "out\nerr\n[exit code 3]"
    assert await bash(r"printf '\033[31mré\033[0md\377'") == "réd\ufffd"
    assert (await bash("kill -9 $$")).endswith("[exit code 137]")
    assert await bash("yes | head -1") == "y"
    assert "command not found" in await bash("--version")
    assert (await bash("sleep 100", 0.05)) == "[timed out: killed after 0.05 s]"


@everywhere
async def test_text_that_no_command_line_can_hold_is_refused(toolbox, mode):
    with pytest.raises(Refusal, match="NUL byte"):
        await toolbox.run("echo \0", mode)
    with pytest.raises(Refusal, match="too long"):
        await toolbox.run("#" * 3_000_000, mode)


@everywhere
async def test_huge_output_keeps_its_head_and_tail(toolbox, mode):
    output = (
        await toolbox.run("echo first; yes filler | head -c 20000000; echo last", mode)
    ).output
    assert output.startswith("first\n") and output.endswith("last\n")
    assert "\n[19,000,011 bytes left out]\n" in output


def test_output_below_the_limit_is_whole_even_where_its_halves_meet():
    output = Output()
    output.take(b"a" + "é".encode() * 400_000)
    assert output.text() == "a" + "é" * 400_000


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("\x1b]8;;https://example.com\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("\x1b]0;title\x07\x1b(B\x1b[?25l\x1bcword\x07\x9b", "word"),
        ("10%\r50%\r100%\r\nnext\tline\r\n", "100%\nnext\tline\n"),
        ("\x1b]never ended\nstill here", "never ended\nstill here"),
    ],
)
def test_escape_codes_are_stripped(raw, text):
    assert plain(raw.encode()) == text


@everywhere
async def test_no_secret_is_in_the_environment(toolbox, mode, monkeypatch):
    endpoint = '[endpoints.own]\napi = "chat"\nbase_url = "http://127.0.0.1"\napi_key_env = "OWN"'
    toolbox.settings.file.write_text(endpoint)
    names = "OWN COPY_OF_OWN OPENAI_API_KEY GH_TOKEN AWS_SECRET_ACCESS_KEY PGPASSWORD db_pass"
    for name in names.split():
        monkeypatch.setenv(name, "hunter2-the-model-key" if "OWN" in name else "hunter2")
    monkeypatch.setenv("DATABASE_URL", "postgres://me:hunter2@localhost/db")
    harmless = ["TOKENIZERS_PARALLELISM", "KEYBOARD", "GIT_AUTHOR_NAME", "GIT_CONFIG_KEY_9"]
    for name in harmless:
        monkeypatch.setenv(name, "kept")

    output = (await toolbox.run("env", mode)).output
    assert "hunter2" not in output and "[key hidden]" not in output
    assert [name for name in harmless if f"{name}=kept" not in output] == []

    toolbox.write({"notes": "it is hunter2-the-model-key"})
    assert (await toolbox.run("cat notes", mode)).output == "it is [key hidden]"


@pytest.mark.sandbox
async def test_the_checkout_hears_of_commands_that_may_write_and_can_pause_them(toolbox):
    @asynccontextmanager
    async def pause(writer):
        raise Pause(writer.label)
        yield

    shell = Shell(toolbox.access, toolbox.settings, toolbox.approvals, pause)
    assert (await shell.run("true", toolbox.caller("read-only"))).exit_code == 0
    for mode in ("workspace-write", "full-access"):
        with pytest.raises(Pause, match="worker"):
            await shell.run("touch made", toolbox.caller(mode))
    await shell.aclose()
    assert os.listdir(toolbox.root) == []


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="bubblewrap is for Linux")
@pytest.mark.parametrize(
    ("bwrap", "cause"),
    [
        (None, "apt install bubblewrap"),
        ("echo 'bwrap: no permission' >&2; exit 1", "no permission.*user namespaces"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "did not confine"),
    ],
)
async def test_without_a_proven_sandbox_only_listed_commands_run(
    toolbox, monkeypatch, bwrap, cause
):
    programs = toolbox.home / "programs"
    programs.mkdir()
    (programs / "rm").symlink_to("/bin/rm")
    if bwrap:
        (programs / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (programs / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    toolbox.configure(allow_commands=["echo"])

    assert (await toolbox.run("echo one && echo two")).output == "one\ntwo\n"
    await toolbox.shell.check("echo one", toolbox.caller())
    with pytest.raises(Refusal, match=f"nobody to ask.*{cause}"):
        await toolbox.shell.check("make", toolbox.caller())
    for command, mode in [("echo > made", "workspace-write"), ("echo one", "read-only")]:
        with pytest.raises(Refusal, match=f"nobody to ask.*{cause}") as refusal:
            await toolbox.run(command, mode)
        assert refusal.value.code == Code.UNAUTHORIZED
    assert os.listdir(toolbox.root) == []


async def test_on_windows_the_model_is_told_its_shell_and_git_bash_gets_the_exact_command(
    toolbox, monkeypatch
):
    """This system's bash stands in, laid out as Git for Windows is."""
    monkeypatch.setattr("cadre.tools.interpreter.WINDOWS", True)
    assert "a PowerShell command" in toolbox.shell.tool(True).description

    for name in ("cmd/git.exe", "bin/bash.exe"):
        (program := toolbox.home / "Git" / name).parent.mkdir(parents=True)
        program.symlink_to("/bin/bash")
    monkeypatch.setenv("PATH", str(toolbox.home / "Git/cmd"), prepend=os.pathsep)
    assert "a Git Bash command" in toolbox.shell.tool(True).description

    finished = await toolbox.run(r"""echo '\\ "$x" *'; env | grep CADRE_COMMAND""", "full-access")
    assert (finished.exit_code, finished.output) == (1, '\\\\ "$x" *\n')


def test_only_a_root_is_offered_escalate(toolbox):
    root, child = (toolbox.shell.tool(may_ask).parameters for may_ask in (True, False))
    assert list(root["properties"]) == ["command", "timeout", "escalate"]
    assert list(child["properties"]) == ["command", "timeout"]
