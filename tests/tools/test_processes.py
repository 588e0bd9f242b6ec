"""No process outlives its owner, in the sandbox or outside it."""

import os
import sys

import anyio
import pytest

from tests.support.model import call

STUBBORN = """
import os, signal, time

signal.signal(signal.SIGTERM, signal.SIG_IGN)
signal.signal(signal.SIGHUP, signal.SIG_IGN)
pulse = os.open("pulse", os.O_WRONLY)
os.setsid()
if os.fork() == 0:
    time.sleep(100)
os.write(pulse, b"alive")
"""
LEAVES_A_DAEMON = "python stubborn.py; sleep 100 & echo started"
NEVER_ENDS = f"trap '' TERM; {LEAVES_A_DAEMON}; sleep 100"

everywhere = pytest.mark.parametrize(
    "mode", [pytest.param("workspace-write", marks=pytest.mark.sandbox), "full-access"]
)


class Daemon:
    """A grandchild that ignores SIGTERM, leaves its session, and holds a pipe while it lives."""

    def __init__(self, machine):
        machine.write("stubborn.py", STUBBORN)
        os.mkfifo(machine.root / "pulse")
        self._pulse = machine.root / "pulse"

    def __enter__(self):
        self._pipe = os.open(self._pulse, os.O_RDONLY | os.O_NONBLOCK)
        return self

    def __exit__(self, *_):
        os.close(self._pipe)

    async def started(self):
        assert await self._read() == b"alive"

    async def ended(self):
        assert await self._read() == b""

    async def _read(self):
        with anyio.fail_after(20):
            await anyio.wait_readable(self._pipe)
        return os.read(self._pipe, 5)


@everywhere
async def test_nothing_is_left_after_a_finish_a_timeout_or_an_interrupt(
    machine, model, editor, mode
):
    machine.configure(sandbox=mode)
    daemon = Daemon(machine)
    model.script("FINISH", call("bash", command=LEAVES_A_DAEMON))
    model.script("TIME OUT", call("bash", command=NEVER_ENDS, timeout=1.5))
    model.script("INTERRUPT", call("bash", command=NEVER_ENDS))

    for marker in ("FINISH", "TIME OUT", "INTERRUPT"):
        with daemon:
            await editor.send(root := await editor.create(), marker)
            await daemon.started()
            if marker == "INTERRUPT":
                await editor.call("session/interrupt", sessionId=root)
            await daemon.ended()
            await editor.wait(root)

    assert model.seen("FINISH")[-1].results == ["started"]
    assert model.seen("TIME OUT")[-1].results == ["started\n[timed out: killed after 1.5 s]"]


@everywhere
@pytest.mark.parametrize("ending", ["end of input", "kill -9"])
async def test_nothing_is_left_when_the_server_ends(machine, model, editor, mode, ending):
    machine.configure(sandbox=mode)
    model.script("WORK", call("bash", command=NEVER_ENDS))

    with Daemon(machine) as daemon:
        await editor.send(await editor.create(), "WORK")
        await daemon.started()
        if ending == "kill -9":
            editor.process.kill()
        else:
            editor.process.stdin.close()
        await daemon.ended()
    await editor.process.wait()


@pytest.mark.sandbox
async def test_the_next_command_clears_the_folders_of_a_killed_server(machine, model):
    (temp := machine.home / "temp").mkdir()
    machine.environment["TMPDIR"] = str(temp)
    model.script("WORK", call("bash", command=NEVER_ENDS))
    model.script("LATER", call("bash", command="true"))

    with Daemon(machine) as daemon:
        first = await machine.editor()
        await first.send(await first.create(), "WORK")
        await daemon.started()
        await first.kill()
    assert len(os.listdir(temp)) == 1

    second = await machine.editor()
    await second.ask("LATER")
    await second.client.shutdown_session()
    await second.process.wait()
    assert os.listdir(temp) == []
    assert sorted(os.listdir(machine.root)) == [".cadre", "pulse", "stubborn.py"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
async def test_the_servers_secrets_cannot_be_read_through_proc(machine, model):
    model.key = "short-key"
    machine.environment |= {"OWN": model.key, "DEPLOY_TOKEN": "hunter2", "PLAIN": "visible"}
    machine.configure(sandbox="full-access", endpoint={"api_key_env": "OWN"})
    editor = await machine.editor()
    command = f"cat /proc/{{self,$PPID,{editor.process.pid}}}/environ | tr '\\0' ' '"
    model.script("LOOK", call("bash", command=command), "The key still works.")

    assert (await editor.ask("LOOK"))["output"] == "The key still works."
    [result] = model.seen("LOOK")[-1].results
    assert result.count("PLAIN=visible") == 3
    assert "hunter2" not in result and model.key not in result
