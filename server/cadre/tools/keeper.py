"""A script that runs one command and leaves none of its processes behind.

The keeper's input is a pipe from the server. It closes when the server cancels the command or dies
in any way, and the keeper then kills all that the command started. It imports little, and nothing
of Cadre's, because every command outside the sandbox waits for it to start.

The first argument is `relay` if the command is to get what comes through that pipe, else `closed`.
"""

import _thread
import ctypes
import os
import signal
import sys
import time
from _queue import SimpleQueue
from collections.abc import Callable

chunks: SimpleQueue[bytes] = SimpleQueue()


def command_input(relay: bool) -> int:
    """A thread of its own writes to it, so a command that never reads cannot hide the end."""
    if not relay:
        return os.open(os.devnull, os.O_RDONLY)
    readable, writable = os.pipe()

    def write() -> None:
        while True:
            rest = memoryview(chunks.get())
            while rest:
                rest = rest[os.write(writable, rest) :]

    _thread.start_new_thread(write, ())
    return readable


def read_to_end(then: Callable[[], object]) -> None:
    while chunk := os.read(0, 65536):
        chunks.put(chunk)
    then()


if sys.platform == "win32":
    import subprocess

    class JobLimits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION on 64-bit Windows."""

        _fields_ = (
            ("times", ctypes.c_int64 * 2),
            ("flags", ctypes.c_uint32),
            ("rest", ctypes.c_uint64 * 15),
        )

    def keep(command: list[str], relay: bool) -> int:
        """Joins a job object that kills its members when the keeper, its one holder, exits."""
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))
        limits = JobLimits(flags=0x2000)  # JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        if not (
            kernel.SetInformationJobObject(job, 9, ctypes.byref(limits), ctypes.sizeof(limits))
            and kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1))
        ):
            raise ctypes.WinError(ctypes.get_last_error())

        child = subprocess.Popen(command, stdin=command_input(relay))
        _thread.start_new_thread(read_to_end, (child.kill,))
        return ctypes.c_int(child.wait()).value  # A crash's code is too large for `os._exit`.

else:
    SIGNALS = {signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
    MARK = f"CADRE_KEEPER_{os.getpid()}"
    PR_SET_CHILD_SUBREAPER = 36

    def keep(command: list[str], relay: bool) -> int:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        signal.signal(signal.SIGCHLD, lambda *_: None)  # macOS drops it unless it has a handler.
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)

        child = os.posix_spawn(
            command[0],
            command,
            os.environ | {MARK: "1"},
            file_actions=[(os.POSIX_SPAWN_DUP2, command_input(relay), 0)],
            setpgroup=0,
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
        try:
            _thread.start_new_thread(read_to_end, (lambda: send(os.getpid(), signal.SIGTERM),))
            while (received := signal.sigwait(SIGNALS)) == signal.SIGCHLD:
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] == child:
                        code = os.waitstatus_to_exitcode(ended[1])
                        return code if code >= 0 else 128 - code
            return 128 + received
        finally:
            # Enough for an agent to save its conversation, or for git to remove its lock files.
            sweep(child, patience=1 if relay else 0.005)

    def sweep(group: int, patience: float) -> None:
        deadline = time.monotonic() + patience
        alive = send(-group, signal.SIGTERM)
        while alive and time.monotonic() < deadline:
            time.sleep(0.005)
            reap()
            alive = send(-group, 0)
        if alive:
            send(-group, signal.SIGKILL)

        if sys.platform == "linux":
            # Whatever left the group becomes our child once its own parent is dead.
            while killed := [pid for pid in children() if send(pid, signal.SIGKILL)]:
                for pid in killed:
                    os.waitpid(pid, 0)
        else:
            for line in os.popen("/bin/ps -xEww -o pid=,command="):
                if f"{MARK}=" in line:
                    send(int(line.split()[0]), signal.SIGKILL)

    def reap() -> bool:
        """Whether any child is left."""
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return False
        return True

    def children() -> list[int]:
        names = os.listdir("/proc") if reap() else ()
        return [int(name) for name in names if name.isdigit() and is_child(name)]

    def is_child(pid: str) -> bool:
        try:
            with open(f"/proc/{pid}/stat", "rb") as status:
                return int(status.read().rpartition(b")")[2].split()[1]) == os.getpid()
        except OSError:
            return False

    def send(pid: int, number: int) -> bool:
        try:
            os.kill(pid, number)
        except OSError:
            return False
        return True


if __name__ == "__main__":
    try:
        os._exit(keep(sys.argv[2:], relay=sys.argv[1] == "relay"))
    except OSError as error:
        sys.exit(f"Cannot start {sys.argv[2]}: {error.strerror}.")
