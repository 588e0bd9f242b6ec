"""The environment that child processes get: the server's, without its secrets."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from cadre.config.endpoints import key_variables
from cadre.config.keys import Config

SECRET_NAME = re.compile(
    r"(?i)(?!GIT_CONFIG_KEY_).*"
    r"((^|_)(KEYS?|PASS|PAT|AUTH|DSN)|APIKEY|TOKENS?|SECRETS?|PASSW(OR)?D|PASSPHRASE|CREDENTIALS?|_PWD)"
    r"($|_(?!SOCK$))"
)
PASSWORD_IN_URL = r"://[^/@:\s]*:[^/@\s]+@"
SHORTEST_KEY = 12
"""Local model servers take stand-ins such as `ollama`, which also occur in ordinary text."""

UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
}


def model_keys(config: Config) -> list[str]:
    values = (os.environ.get(name, "").strip() for name in key_variables(config.endpoints))
    return [value for value in values if len(value) >= SHORTEST_KEY]


def hide_keys(text: str, keys: Iterable[str]) -> str:
    for key in sorted(keys, key=len, reverse=True):  # One may be a part of another.
        text = text.replace(key, "[key hidden]")
    return text


def child_environment(config: Config) -> dict[str, str]:
    names, keys = key_variables(config.endpoints), model_keys(config)
    return {
        name: value
        for name, value in os.environ.items()
        if name not in names
        and not SECRET_NAME.match(name)
        and not re.search(PASSWORD_IN_URL, value)
        and not any(key in value for key in keys)
    } | UNATTENDED


def conceal_own_secrets(config: Config) -> None:
    """Blanks them in /proc/PID/environ, which a command outside the sandbox could read."""
    with suppress(OSError), open("/proc/self/mem", "r+b", buffering=0) as memory:
        with open("/proc/self/stat", "rb") as status:
            start, end = map(int, status.read().rpartition(b")")[2].split()[47:49])
        public = child_environment(config)

        memory.seek(start)
        for entry in memory.read(end - start).split(b"\0"):
            name = os.fsdecode(entry.partition(b"=")[0])
            if name in os.environ and name not in public:
                os.putenv(name, os.environ[name])  # Moves libc's copy out of this block.
                memory.seek(start)
                memory.write(bytes(len(entry)))
            start += len(entry) + 1
