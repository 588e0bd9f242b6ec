"""Which model a file's `model` stands for. A workspace picks only among those the user named."""

import re

from cadre.config.endpoints import with_built_in
from cadre.config.keys import Config


def find_model(wanted: str, config: Config, is_users: bool) -> str | None:
    """`wanted` is an alias (`sonnet`), an id, or a title (`Claude Sonnet 4.5 (copilot)`)."""
    aliases = config.model_aliases
    if wanted in aliases:
        return aliases[wanted]
    endpoint, _, model = wanted.partition("/")
    if is_users and model and endpoint in with_built_in(config.endpoints):
        return wanted

    named = [name for name in (config.model, *aliases.values()) if name]
    words = _words(wanted)
    same = (name for name in named if wanted in (name, name.partition("/")[2]))
    by_alias = (aliases[alias] for alias in aliases if _words(alias) <= words)
    by_family = (name for name in named if words <= _words(name))
    return next(same, None) or next(by_alias, None) or next(by_family, None)


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", name.lower().partition("(")[0])) or {name}
