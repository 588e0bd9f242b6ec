"""Fills in a declaration's variables, and works out exactly what to start or connect to."""

import os
import re
import shutil
from pathlib import Path

from attrs import field, frozen

from cadre.checkout.access import Access
from cadre.config.endpoints import key_variables
from cadre.config.keys import Config
from cadre.errors import Code, Refusal
from cadre.tools.environment import child_environment, hide_keys, model_keys
from cadre.tools.mcp.declarations import Declaration, check

VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>[^${}:]+)(?::-(?P<default>[^${}]*))?\}")
SHORTEST_SECRET = 8


@frozen
class Program:
    command: tuple[str, ...]
    folder: Path
    environment: dict[str, str] = field(repr=False)


@frozen
class Address:
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    is_sse: bool


@frozen
class Launch:
    target: Program | Address
    secrets: frozenset[str] = field(repr=False)

    def hide(self, text: str) -> str:
        """Servers echo what they were given, in results and in errors."""
        return hide_keys(text, self.secrets)


def prepare(declaration: Declaration, access: Access, config: Config) -> Launch:
    server, variables = declaration.server, _Variables(declaration, access.root, config)
    check(server)
    fill = variables.fill

    target: Program | Address
    if server.url:
        headers = {name: fill(value) for name, value in server.headers.items()}
        target = Address(fill(server.url), headers, server.type == "sse")
        if not target.url.lower().startswith(("http://", "https://")):
            raise _refusal("Its `url` must begin with http:// or https://.")
    else:
        folder = access.root / os.path.expanduser(fill(server.cwd or "."))
        command = (_find(fill(server.command or ""), folder, access), *map(fill, server.args))
        given = {name: fill(value) for name, value in server.env.items()}
        target = Program(command, folder, variables.public | given)
    return Launch(target, frozenset(variables.secrets))


class _Variables:
    def __init__(self, declaration: Declaration, root: Path, config: Config) -> None:
        self.public = child_environment(config)
        self.secrets = set(model_keys(config))
        self._config, self._is_users = config, declaration.is_users
        self._predefined = {
            "workspaceFolder": str(root),
            "workspaceFolderBasename": root.name,
            "CLAUDE_PROJECT_DIR": str(root),
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def fill(self, text: str) -> str:
        """In one pass: what a variable holds is never taken for another variable."""
        return VARIABLE.sub(lambda match: self._value(match["name"], match["default"]), text)

    def _value(self, name: str, default: str | None) -> str:
        if name in self._predefined:
            return self._predefined[name]
        value = os.environ.get(name)
        if value and not self._is_users and self._is_model_key(name, value):
            raise _refusal(
                f"It asks for {name}, which holds a model key, and a workspace may not have those. "
                "If you mean it to have the key, declare it in your own config."
            )
        if not value and default is not None:
            return default
        if value is None:
            raise _refusal(f"It needs {name}. Set that, then start Cadre or your editor again.")

        if name not in self.public:
            # Word by word too, as an error may quote it with its line ends escaped or joined.
            self.secrets |= {
                part for part in (value, *value.split()) if len(part) >= SHORTEST_SECRET
            }
        return value

    def _is_model_key(self, name: str, value: str) -> bool:
        names = {variable.upper() for variable in key_variables(self._config.endpoints)}
        return name.upper() in names or any(key in value for key in model_keys(self._config))


def _find(command: str, folder: Path, access: Access) -> str:
    """A bare name never finds a program in the workspace: the approval would not show that."""
    command = os.path.expanduser(command)
    found = shutil.which(folder / command) if os.path.dirname(command) else access.program(command)
    if found:
        return str(found)
    advice = "Put its arguments in `args`." if " " in command else "Install it, or give its path."
    raise _refusal(f"There is no program `{command}`. {advice}")


def _refusal(message: str) -> Refusal:
    return Refusal(Code.INVALID_CONFIG, message)
