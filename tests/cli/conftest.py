"""A user at a command line, with or without a terminal."""

import json
import os
import re
import select
import subprocess

import pytest

from tests.support.editor import CADRE, PATIENCE


class User:
    def __init__(self, machine):
        self.machine = machine
        self.started = []

    def __call__(self, *arguments, expect=0, folder=None, through=(), input="", text=True):
        """Runs a command to its end. None may ever show a traceback."""
        done = subprocess.run(
            [*through, CADRE, *arguments],
            cwd=folder or self.machine.root,
            env=self.machine.environment,
            input=input if text else input.encode(),
            capture_output=True,
            text=text,
            timeout=PATIENCE,
        )
        assert "Traceback" not in str(done.stderr), done.stderr
        assert done.returncode == expect, (done.stdout, done.stderr)
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def roots(self):
        return self.json("list")["sessions"]

    def children(self, id):
        return self.json("list", id)["sessions"]

    def start(self, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [CADRE, *arguments],
            cwd=self.machine.root,
            env=self.machine.environment,
            text=True,
            **pipes | options,
        )
        self.started.append(process)
        return process

    def at_terminal(self, *arguments):
        self.machine.environment |= {"TERM": "xterm", "COLUMNS": "120", "LINES": "24"}
        ours, theirs = pytest.importorskip("pty").openpty()
        process = self.start(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        return Terminal(process, ours)


class Terminal:
    def __init__(self, process, descriptor):
        self.process, self.descriptor = process, descriptor
        self.raw = b""

    @property
    def text(self):
        """All that was ever written, without colours and cursor moves."""
        return re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|\r", "", self.raw.decode(errors="replace"))

    def type(self, line):
        os.write(self.descriptor, f"{line}\n".encode())

    def until(self, text, times=1):
        while self.text.count(text) < times:
            assert self._read(), f"{text!r} never came in:\n{self.text}"

    def finish(self):
        while self._read():
            pass
        os.close(self.descriptor)
        return self.process.wait(PATIENCE)

    def _read(self):
        assert select.select([self.descriptor], [], [], PATIENCE)[0], self.text
        try:
            chunk = os.read(self.descriptor, 65536)
        except OSError:  # Linux's way to say that the other side has closed.
            chunk = b""
        self.raw += chunk
        return bool(chunk)


@pytest.fixture
def cadre(machine):
    user = User(machine)
    yield user
    for process in user.started:
        with process:
            process.kill()
