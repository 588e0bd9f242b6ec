"""Which shell runs a command on this system, and how the command gets to it unchanged."""

import os
import shutil
import sys
from pathlib import Path

from cadre.checkout.access import Access
from cadre.errors import Code, Refusal

WINDOWS = sys.platform == "win32"


def shell_name(access: Access) -> str:
    if not WINDOWS:
        return "bash"
    return "Git Bash" if _git_bash(access) else "PowerShell"


def invocation(command: str, access: Access) -> tuple[list[str], dict[str, str]]:
    """The command line, and the variables that it needs."""
    if not WINDOWS:
        return [_bash(access), "--norc", "-c", "--", command], {}
    if bash := _git_bash(access):
        # It would halve the backslashes of an argument, and cut it short at 8 KB.
        return [bash, "-c", 'eval "unset CADRE_COMMAND; $CADRE_COMMAND"'], {
            "CADRE_COMMAND": command
        }
    script = f"[Console]::OutputEncoding = [Text.Encoding]::UTF8; {command}"
    return [_powershell(access), "-NoProfile", "-NonInteractive", "-Command", script], {}


def _bash(access: Access) -> str:
    if bash := access.program("bash") or shutil.which("bash", path=os.defpath):
        return bash
    raise Refusal(Code.INVALID_STATE, "Commands need bash, which is not installed. Install it.")


def _git_bash(access: Access) -> str | None:
    """The `bash` on the PATH is WSL's, which has other programs and other paths."""
    git = access.program("git.exe")
    places = [str(folder / "bin" / "bash.exe") for folder in Path(git).parents[1:3]] if git else []
    return next(filter(os.path.isfile, places), None)


def _powershell(access: Access) -> str:
    """By its full path: Windows looks for a bare name in the workspace first."""
    built_in = os.path.expandvars(r"%SystemRoot%\System32\WindowsPowerShell\v1.0\powershell.exe")
    return access.program("pwsh.exe") or built_in
