"""The real shell and search tools on a real folder, without a server around them."""

import json
import os
import subprocess
import sys
from contextlib import nullcontext

import pytest

from cadre.checkout.access import Access
from cadre.checkout.writers import Writer
from cadre.config.settings import Settings
from cadre.tools.approvals import Approvals
from cadre.tools.search import Query, Search
from cadre.tools.shell import Shell
from cadre.tools.tool import Caller


class Toolbox:
    def __init__(self, root, home):
        self.root, self.home = root, home
        self.settings = Settings()
        self.access = Access(root, self.settings)
        self.approvals = Approvals(root, self.settings, lambda: None)
        self.shell = Shell(self.access, self.settings, self.approvals, lambda _: nullcontext())
        self.search = Search(self.access, self.settings)

    def configure(self, **keys):
        lines = (f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        self.settings.file.write_text("".join(lines))

    def write(self, files, folder=None):
        for name, text in files.items():
            path = (folder or self.root) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.check_output(command, cwd=self.root, text=True)

    def commit(self, files):
        self.write(files)
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "First")

    def caller(self, sandbox="workspace-write", may_ask=True):
        return Caller(Writer("session", "worker", "session/"), sandbox, may_ask)

    async def run(self, command, sandbox="workspace-write", **options):
        return await self.shell.run(command, self.caller(sandbox), **options)

    async def find(self, tool, pattern, path=None):
        [run] = [each.run for each in self.search.tools() if each.name == tool]
        return await run(Query(pattern, path), self.caller())


@pytest.fixture
async def toolbox_at(tmp_path, monkeypatch):
    """Opens a workspace at a path below a made-up home folder."""
    home = tmp_path / "home"
    home.mkdir()
    (home / "cadre.toml").touch()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("CADRE_CONFIG", str(home / "cadre.toml"))
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    for name in ("XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    opened = []

    def open_at(path):
        (home / path).mkdir(parents=True, exist_ok=True)
        opened.append(Toolbox((home / path).resolve(), home))
        return opened[-1]

    yield open_at
    for each in opened:
        await each.shell.aclose()


@pytest.fixture
def toolbox(toolbox_at):
    return toolbox_at("my projét")
