"""A folder for one round, and two ways to leave its server no room to write."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def round_folder(own_disk):
    """With `own_disk` it is a small tmpfs, if this user may mount one."""
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cadre-faults-"))
        mount = ["mount", "-t", "tmpfs", "-o", "size=96m", "cadre-faults", folder]
        if own_disk and subprocess.run(mount, capture_output=True).returncode == 0:
            cleanup.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        yield Path(folder)


@contextmanager
def filled(folder, room):
    with tempfile.TemporaryFile(dir=folder) as ballast:
        while (excess := shutil.disk_usage(folder).free - room) > 0:
            with suppress(OSError):  # The server took some of the space meanwhile.
                os.posix_fallocate(ballast.fileno(), ballast.seek(0, os.SEEK_END), excess)
        yield


@contextmanager
def file_size_limited(pid, room):
    server = psutil.Process(pid)
    usual = server.rlimit(psutil.RLIMIT_FSIZE)
    server.rlimit(psutil.RLIMIT_FSIZE, (room, usual[1]))
    try:
        yield
    finally:
        with suppress(psutil.NoSuchProcess):
            server.rlimit(psutil.RLIMIT_FSIZE, usual)
