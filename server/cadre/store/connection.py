"""Opens `.cadre/state.db`, creating or migrating it when needed."""

import os
import sqlite3
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from cadre.errors import StoreFailure

MIGRATIONS = sorted(Path(__file__).with_name("schema").glob("*.sql"))
"""Applied in order. The count of them is the format version, so a released one never changes."""


def connect(file: Path) -> sqlite3.Connection:
    _prepare_folder(file)
    # SQLite cannot make its log in a read-only folder. Without a log, the file holds everything.
    immutable = not (os.access(file.parent, os.W_OK) or os.path.exists(f"{file}-wal"))
    address = f"file:{quote(os.fsencode(file), safe='')}?immutable={immutable:d}"
    connection = sqlite3.connect(address, uri=True, isolation_level=None, cached_statements=256)
    try:
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise StoreFailure(
                f"{file} has format {version}, and this Cadre reads formats up to "
                f"{len(MIGRATIONS)}. It was left as it is. Upgrade Cadre."
            )
        connection.execute("PRAGMA synchronous = NORMAL")
        if version < len(MIGRATIONS):
            with FileLock(file.with_name("migration.lock")):
                _migrate(connection)
        connection.execute("PRAGMA wal_autocheckpoint = 4000")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA busy_timeout = 0")  # Its waiting would hold up the event loop.
    except BaseException:
        connection.close()
        raise

    connection.row_factory = sqlite3.Row
    return connection


def _prepare_folder(file: Path) -> None:
    # A cloned repository could point either of these at something of the user's.
    for path in (file.parent, file):
        if path.is_symlink():
            raise StoreFailure(f"{path} is a symbolic link, which Cadre won't follow. Remove it.")

    file.parent.mkdir(mode=0o700, exist_ok=True)
    with suppress(FileExistsError), open(file.with_name(".gitignore"), "x") as ignore:
        ignore.write("*\n")
    with suppress(FileExistsError):
        file.touch(mode=0o600, exist_ok=False)


def _migrate(connection: sqlite3.Connection) -> None:
    from sqlite_utils import Database, Migrations  # Slow to import, and seldom needed.

    migrations = Migrations("cadre")
    for script in MIGRATIONS:

        @migrations(name=script.stem)
        def apply(database: Database, script: Path = script) -> None:
            statement = ""  # `executescript` tests for the end after each character, for 20 ms.
            for line in script.read_text(encoding="utf-8").splitlines(keepends=True):
                if sqlite3.complete_statement(statement := statement + line):
                    database.execute(statement)
                    statement = ""

    database = Database(connection, execute_plugins=False)
    database.execute("PRAGMA auto_vacuum = INCREMENTAL")
    database.enable_wal()
    with database.atomic():
        migrations.apply(database)
        database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
