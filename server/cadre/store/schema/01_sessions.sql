-- The latest change to each thing. Readers follow `seq`.
CREATE TABLE feed (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    key TEXT NOT NULL,
    UNIQUE (kind, key)
);
-- It counts on from the clock, so that readers can follow a database that is made anew.
INSERT INTO sqlite_sequence VALUES ('feed', CAST(julianday() * 86400000 AS INTEGER) * 10);

-- One row for each piece of work that is live, or was when its server ended.
CREATE TABLE holds (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    path TEXT NOT NULL,
    server TEXT NOT NULL,
    pool TEXT,
    busy INTEGER NOT NULL DEFAULT 1,
    signal TEXT,
    sweep_from TEXT
) WITHOUT ROWID;
CREATE INDEX holds_by_path ON holds (path, server);

CREATE TABLE sessions (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    parent_id TEXT,
    path TEXT NOT NULL UNIQUE,  -- The ids from the root down, each followed by a slash.
    origin TEXT UNIQUE,         -- The tool call or script call that started it.
    lifecycle TEXT NOT NULL,
    header TEXT NOT NULL,
    held INTEGER NOT NULL DEFAULT 0,  -- The user interrupted it, so only the user wakes it.
    asked INTEGER NOT NULL DEFAULT 0,  -- Its parent wrote to it, and awaits its settlement.
    activity TEXT,
    stop_reason TEXT,
    outcome TEXT,
    input_tokens INTEGER NOT NULL DEFAULT 0,  -- Usage covers the whole subtree.
    cached_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0,
    usd REAL,
    created_at REAL NOT NULL,
    woken_at REAL,
    updated_at REAL NOT NULL
);
CREATE INDEX sessions_by_parent ON sessions (parent_id, number);
CREATE INDEX jobs ON sessions (number) WHERE lifecycle = 'job';
CREATE INDEX out_of_budget ON sessions (path) WHERE stop_reason = 'budget';

-- The calls whose children the user deleted, so that a resume does not start them again.
CREATE TABLE deleted_origins (
    origin TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX deleted_origins_by_session ON deleted_origins (session_id);

CREATE TABLE events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    kind TEXT NOT NULL,
    at REAL NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX events_by_session ON events (session_id, seq);
CREATE INDEX landmarks ON events (session_id, kind, seq) WHERE kind IN ('setup', 'compaction', 'end');

-- A taken message leaves its row behind, without content, so that a repeat is recognised.
CREATE TABLE inbox (
    number INTEGER PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    message_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    delivery TEXT NOT NULL,
    wake INTEGER NOT NULL,
    parked INTEGER NOT NULL,
    data TEXT,
    UNIQUE (session_id, message_id)
);
CREATE INDEX pending_input ON inbox (session_id, number) WHERE data IS NOT NULL;

-- `id` is a session's or a run's; `session_id` is the session that it goes with.
CREATE TABLE budgets (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    tokens INTEGER,
    usd REAL,
    renews INTEGER NOT NULL,
    spent_tokens REAL NOT NULL DEFAULT 0,
    spent_usd REAL NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE INDEX budgets_by_session ON budgets (session_id);

-- Large content, stored once. It goes with the last session that uses it.
CREATE TABLE blobs (
    hash TEXT PRIMARY KEY,
    content BLOB NOT NULL
);
CREATE TABLE blob_uses (
    hash TEXT NOT NULL,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    PRIMARY KEY (hash, session_id)
) WITHOUT ROWID;
CREATE INDEX blob_uses_by_session ON blob_uses (session_id);
CREATE TRIGGER drop_unused_blob AFTER DELETE ON blob_uses
WHEN NOT EXISTS (SELECT 1 FROM blob_uses WHERE hash = old.hash)
BEGIN
    DELETE FROM blobs WHERE hash = old.hash;
END;
