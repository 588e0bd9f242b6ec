"""Finds and reads the user's config. Nothing in a workspace is ever read as config."""

import os
import tomllib
from pathlib import Path

import platformdirs

from cadre.config.keys import Config
from cadre.config.stamps import stamp_of
from cadre.errors import Code, Refusal
from cadre.wire.codec import snake
from cadre.wire.fields import Json


def data_folder() -> Path:
    """Holds what a workspace must not be able to forge, such as approvals."""
    return platformdirs.user_data_path("cadre", appauthor=False)


def config_file() -> Path:
    if named := os.environ.get("CADRE_CONFIG"):
        return Path(named).expanduser().absolute()
    return platformdirs.user_config_path("cadre", appauthor=False) / "config.toml"


class Settings:
    """The config as it is now: a mended file takes effect without a restart."""

    def __init__(self, overrides: Json = None) -> None:
        self.file = config_file()
        self._overrides = overrides
        self._loaded: tuple[object, Config] | None = None

    def current(self) -> Config:
        """Work under way must not fail because the file is half edited, so it keeps the last."""
        try:
            return self.checked()
        except Refusal:
            if self._loaded is None:
                raise
            return self._loaded[1]

    def checked(self) -> Config:
        """Refuses a broken file. Whatever starts work asks this first."""
        stamp = stamp_of(self.file)

        if self._loaded is None or self._loaded[0] != stamp:
            self._loaded = (stamp, self._load())
        return self._loaded[1]

    def last_good(self) -> Config:
        """Never fails: with no usable file so far, it gives the defaults."""
        try:
            return self.current()
        except Refusal:
            return Config()

    def _load(self) -> Config:
        keys = self._read()
        _parse(keys, str(self.file))

        if model := os.environ.get("CADRE_MODEL"):
            keys["model"] = model
        return _parse(_merge(keys, self._overrides), "the editor's settings for Cadre")

    def _read(self) -> dict[str, Json]:
        try:
            return tomllib.loads(self.file.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            if not os.environ.get("CADRE_CONFIG"):
                return {}
            problem = "CADRE_CONFIG names it, but it does not exist. Create it or unset that."
        except OSError as error:
            problem = f"{error.strerror}. Make it a file that you can read."
        except UnicodeDecodeError:
            problem = "It is not UTF-8. Save it as UTF-8."
        except tomllib.TOMLDecodeError as error:
            problem = f"It is not valid TOML: {error}. Mend that line."
        raise Refusal(Code.INVALID_CONFIG, f"Cannot use the config {self.file}. {problem}")


def _parse(keys: Json, source: str) -> Config:
    try:
        return snake.parse(keys, Config)
    except Refusal as refusal:
        message = f"The config is wrong. {refusal.message} Mend it in {source}."
        raise Refusal(Code.INVALID_CONFIG, message) from None


def _merge(base: Json, overrides: Json) -> Json:
    if isinstance(overrides, dict):
        table = base if isinstance(base, dict) else {}
        return table | {key: _merge(table.get(key), value) for key, value in overrides.items()}
    empty_table = overrides == [] and not isinstance(base, list)  # As Lua editors send one.
    return base if overrides is None or empty_table else overrides
