import asyncio
import re
import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]


@pytest.fixture
def neovim(machine):
    """Runs a Lua story in real Neovim, set up exactly as docs/neovim.md says."""
    program = shutil.which("nvim") or shutil.which("nvim", path=REPOSITORY / ".tools/nvim/bin")
    if not program:
        pytest.skip("needs Neovim: micromamba create -p .tools/nvim -c conda-forge nvim")

    page = (REPOSITORY / "docs/neovim.md").read_text(encoding="utf-8")
    place, snippet = re.search(r"as `~/(.+?)`.*?```lua\n(.*?)```", page, re.DOTALL).groups()
    plugin = machine.home / place
    plugin.parent.mkdir(parents=True)
    plugin.write_text(snippet, encoding="utf-8")
    init = machine.home / "init.lua"
    init.write_text("vim.o.loadplugins = true")

    async def run(story, folder="."):
        script = machine.home / "story.lua"
        script.write_text((HERE / "user.lua").read_text() + story, encoding="utf-8")
        process = await asyncio.create_subprocess_exec(
            *(program, "--headless", "-n", "-i", "NONE", "-u", init, "-l", script),
            cwd=machine.root / folder,
            env=machine.environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        try:
            output = (await asyncio.wait_for(process.communicate(), 100))[0].decode()
        finally:
            if process.returncode is None:
                process.kill()
        logs = "".join(log.read_text() for log in machine.home.rglob("lsp.log"))
        assert process.returncode == 0 and "traceback" not in (output + logs).lower(), output + logs

    return run
