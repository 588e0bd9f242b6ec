"""Large content, stored once by its hash, for as long as a session uses it."""

from hashlib import sha256

from cadre.store.database import Store


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def put_blob(store: Store, content: bytes, session_id: str) -> str:
    key = digest(content)
    store.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", key, content)
    store.execute("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)", key, session_id)
    return key


def get_blob(store: Store, key: str) -> bytes | None:
    content: bytes | None = store.value("SELECT content FROM blobs WHERE hash = ?", key)
    return content
