"""Where MCP servers are declared: the user's config, and the workspace's two JSON files."""

import json
import os
import re
import shlex
from pathlib import Path

from msgspec import Struct

from cadre.checkout.access import Access
from cadre.config.mcp import McpServer
from cadre.errors import Code, Refusal
from cadre.tools.setup_files import Broken, Parsed, Problem, SetupFiles
from cadre.wire.codec import snake
from cadre.wire.fields import Json
from cadre.wire.text import one_line

CONFIG = "config"
FILES = (".mcp.json", ".vscode/mcp.json")
MOST_IN_A_FILE = 50
KEYS = ("command", "args", "env", "cwd", "url", "headers", "type", "tools")
TYPES = {"local": "stdio", "streamable-http": "http", "streamableHttp": "http"}

STRING = r'("(?:\\.|[^"\\\n])*"?)'
COMMENT = re.compile(STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
TRAILING_COMMA = re.compile(STRING + r"|,(?=\s*[}\]])")


class Declaration(Struct, frozen=True):
    name: str
    source: str
    """One of `FILES`, or `CONFIG`."""
    server: McpServer

    @property
    def is_users(self) -> bool:
        return self.source == CONFIG

    @property
    def shown(self) -> str:
        """All that it does. Variables stand as their names, so that no secret is shown."""
        server = self.server
        if server.url:
            headers = [shlex.quote(f"{name}: {value}") for name, value in server.headers.items()]
            return " with header ".join([f"connect to {shlex.quote(server.url)}", *headers])
        folder = [f"cd {shlex.quote(server.cwd)} &&"] if server.cwd else []
        env = [f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in server.env.items()]
        program = shlex.quote(server.command or "")
        if "=" in program and program == server.command:  # It would pass for a variable.
            program = f"'{program}'"
        return " ".join([*folder, *env, program, *map(shlex.quote, server.args)])


def check(server: McpServer) -> None:
    if bool(server.command) == bool(server.url):
        raise Refusal(Code.INVALID_CONFIG, "Give it either a `command` or a `url`.")
    if server.type and (server.type == "stdio") != bool(server.command):
        needed = "command" if server.type == "stdio" else "url"
        raise Refusal(Code.INVALID_CONFIG, f"The type `{server.type}` needs a `{needed}`.")
    texts = [server.command, server.cwd, *server.args, *server.env, *server.env.values()]
    if any("\0" in text for text in texts if text):
        raise Refusal(Code.INVALID_CONFIG, "It holds a NUL byte. Remove that.")
    for name in server.env:
        if "=" in name:
            raise Refusal(Code.INVALID_CONFIG, f"`{one_line(name)}` cannot name a variable.")


def server_files(access: Access) -> SetupFiles[Declaration]:
    sources = {access.root / name: name for name in FILES}

    def find() -> list[Path]:
        return [path for path in sources if os.path.lexists(path)]

    return SetupFiles(access, find, lambda path, text: _parse(sources[path], text))


def _parse(source: str, text: str) -> Parsed[Declaration]:
    text = TRAILING_COMMA.sub(_blank, COMMENT.sub(_blank, text))
    declarations, problems = [], []
    for name, keys in _servers(text).items():
        if isinstance(keys, dict) and (keys.get("disabled") or keys.get("enabled") is False):
            continue
        line, subject = _line_of(name, text), f"The server `{one_line(name)}`"
        try:
            server = snake.parse(_known(keys), McpServer)
            check(server)
        except Refusal as refusal:
            problems.append(Problem(line, f"{subject} is wrong. {refusal.message}"))
            continue

        if keys.get("envFile") or "${input:" in snake.dumps(server):
            message = (
                f"{subject} is left out, as Cadre has no `${{input:...}}` or `envFile`. "
                "Use `${env:NAME}`, or declare a server of that name in your config."
            )
            problems.append(Problem(line, message, is_error=False))
        else:
            declarations.append(Declaration(snake.parse(name, str), source, server))
    return Parsed(tuple(declarations), tuple(problems))


def _blank(match: re.Match[str]) -> str:
    """Strings stay, and so does the place of every line."""
    return match[1] or re.sub(".", " ", match[0])


def _servers(text: str) -> dict[str, Json]:
    try:
        document = json.loads(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", 1), getattr(error, "msg", "It is too large")
        raise Broken(line, f"This is not valid JSON: {cause}. Mend it.") from None

    match document:
        case {"mcpServers": dict(servers)} | {"servers": dict(servers)}:
            if len(servers) > MOST_IN_A_FILE:
                raise Broken(1, f"The file has over {MOST_IN_A_FILE} servers. Remove some.")
            return servers
        case dict() if document.keys() <= {"inputs", "$schema"}:
            return {}
    raise Broken(1, 'Write the servers as {"mcpServers": {"NAME": {...}}}, or under "servers".')


def _known(keys: Json) -> Json:
    """Other products have keys of their own, and take numbers for text."""
    if not isinstance(keys, dict):
        raise Refusal(Code.INVALID_CONFIG, "Make it an object with a `command` or a `url`.")
    known = {key: keys[key] for key in KEYS if key in keys}
    if isinstance(kind := known.get("type"), str):
        known["type"] = TYPES.get(kind, kind)
    if isinstance(args := known.get("args"), list):
        known["args"] = [_as_text(value) for value in args]
    if isinstance(env := known.get("env"), dict):
        known["env"] = {name: _as_text(value) for name, value in env.items() if value is not None}
    return known


def _as_text(value: Json) -> Json:
    return json.dumps(value) if isinstance(value, int | float) else value


def _line_of(name: str, text: str) -> int:
    key = re.search(re.escape(json.dumps(name, ensure_ascii=False)) + r"\s*:", text)
    return text.count("\n", 0, key.start()) + 1 if key else 1
