"""Sandbox modes of sessions. A database may come with a cloned repository, so a mode wider than
the user's default counts only with a seal made from a key that is kept outside the workspace."""

import hmac
import secrets
from contextlib import suppress
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from cadre.agent.header import Header
from cadre.config.keys import SandboxMode
from cadre.config.settings import Settings, data_folder
from cadre.errors import Code, Refusal

MODES: tuple[SandboxMode, ...] = get_args(SandboxMode)


def narrowest(*modes: SandboxMode | None) -> SandboxMode:
    return min((mode for mode in modes if mode), key=MODES.index)


class Permissions:
    def __init__(self, root: Path, settings: Settings) -> None:
        self._root = root
        self._settings = settings

    def sealed(self, header: Header) -> Header:
        return replace(header, seal=self._seal(header)) if self._needs_seal(header) else header

    def sandbox(self, header: Header) -> SandboxMode:
        if self._needs_seal(header) and header.seal != self._seal(header):
            return self._settings.current().sandbox
        return header.sandbox

    def _needs_seal(self, header: Header) -> bool:
        return narrowest(header.sandbox, self._settings.current().sandbox) != header.sandbox

    def _seal(self, header: Header) -> str:
        grant = f"{self._root}\0{header.path}\0{header.sandbox}"
        return hmac.new(_key(), grant.encode(errors="replace"), "sha256").hexdigest()


def _key() -> bytes:
    file = data_folder() / "permissions.key"
    try:
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = file.with_name(f"permissions.{secrets.token_hex(8)}")
            draft.touch(mode=0o600)
            draft.write_bytes(secrets.token_bytes(32))
            with suppress(FileExistsError):  # Another server was first.
                file.hardlink_to(draft)
            draft.unlink()
        return file.read_bytes()
    except OSError as error:
        raise Refusal(
            Code.INVALID_CONFIG,
            f"Cannot record a wider sandbox mode in {file}: {error.strerror}. "
            "Make that folder writable, or set `sandbox` in the config.",
        ) from error
