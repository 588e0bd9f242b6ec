"""A user's machine for one test: a workspace, a home folder and a config."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.editor import CADRE, Editor


class Machine:
    def __init__(self, folder, model):
        self.model = model
        self.root = folder / "my projèct"
        self.home = folder / "home"
        self.config = self.home / "config.toml"
        self.editors = []
        self.root.mkdir()
        self.home.mkdir()
        self.environment = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(self.home),
            "USERPROFILE": str(self.home),
            "SYSTEMROOT": os.environ.get("SYSTEMROOT", ""),  # Windows has no sockets without it.
            "LANG": "C.UTF-8",
            "CADRE_CONFIG": str(self.config),
        }
        self.configure()

    def configure(self, api="chat", endpoint=None, limits=None, **keys):
        """Writes the whole config. A running server sees it at its next use."""
        tables = {
            "": {"model": "local/m"} | keys,
            "[endpoints.local]": {"api": api, "base_url": self.model.url} | (endpoint or {}),
            "[limits]": limits or {},
        }
        text = "".join(f"{name}\n{_toml(table)}" for name, table in tables.items())
        draft = self.config.with_suffix(".draft")
        draft.write_text(text, "utf-8")
        draft.replace(self.config)

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def read(self, path):
        return (self.root / path).read_bytes().decode()

    async def editor(self, **options):
        """Starts one more server on the workspace."""
        editor = Editor(self.root, self.environment)
        self.editors.append(editor)
        return await editor.start(**options)

    def cadre(self, *arguments, **options):
        """Runs a command to its end."""
        options = {"capture_output": True, "text": True, "timeout": 100} | options
        return subprocess.run([CADRE, *arguments], cwd=self.root, env=self.environment, **options)

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *arguments]
        return subprocess.check_output(command, cwd=self.root, env=self.environment, text=True)


def _toml(table):
    lines = []
    for key, value in table.items():
        if isinstance(value, dict):
            lines += [f"{key}.{line}\n" for line in _toml(value).splitlines()]
        elif value is not None:
            lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}\n")
    return "".join(lines)
