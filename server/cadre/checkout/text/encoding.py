"""Tells text from other content, and reads it whatever its BOM and line ends."""

from codecs import BOM_UTF8

from cadre.store.blobs import digest


def is_binary(content: bytes) -> bool:
    return b"\0" in content[:8000]


def is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


def decode(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


def fingerprint(content: bytes) -> str:
    """The same for a file and for an editor's buffer of it, which may add a last line end."""
    return digest(with_newlines(content.removeprefix(BOM_UTF8)).removesuffix(b"\n"))


def with_newlines(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n")
