-- A claim without a task counts only while its session is live.
CREATE TABLE claims (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    label TEXT NOT NULL,
    path TEXT NOT NULL,
    scopes TEXT NOT NULL,
    task TEXT
);
CREATE INDEX claims_by_session ON claims (session_id);
CREATE INDEX task_claims ON claims (number) WHERE task IS NOT NULL;

-- The text of each file as an agent last saw it, and where the ledger stood then.
CREATE TABLE reads (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    file TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (session_id, file)
) WITHOUT ROWID;

CREATE TABLE branches (
    session_id TEXT PRIMARY KEY REFERENCES sessions (id) ON DELETE CASCADE,
    branch TEXT NOT NULL
) WITHOUT ROWID;

-- The ledger.
CREATE TABLE changes (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,  -- Whom it is kept for.
    file TEXT NOT NULL,
    author TEXT NOT NULL,
    path TEXT,  -- The path of the one agent that made it, or '' if that is uncertain.
    before TEXT,
    before_mode INTEGER,
    after TEXT,
    after_mode INTEGER,
    in_buffer INTEGER NOT NULL,
    branch TEXT,
    revert TEXT,    -- The revert that it is a part of.
    undone_by TEXT, -- The revert that took it back.
    at REAL NOT NULL
);
CREATE INDEX changes_by_session ON changes (session_id);
CREATE INDEX changes_by_file ON changes (file, seq);
CREATE INDEX changes_by_path ON changes (path);

-- What was wrong with a change, by the claims of that moment.
CREATE TABLE verdicts (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    seq INTEGER NOT NULL REFERENCES changes (seq) ON DELETE CASCADE,
    data TEXT NOT NULL,
    head INTEGER NOT NULL  -- When git's HEAD had last moved.
);
CREATE INDEX verdicts_by_change ON verdicts (seq);

-- Commands that are running, or were when their server ended.
CREATE TABLE commands (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    label TEXT NOT NULL,
    path TEXT NOT NULL,
    server TEXT NOT NULL,
    started INTEGER NOT NULL
);
CREATE INDEX commands_by_session ON commands (session_id);

-- Each file as it was last seen. There is no content where git has it, or it is too large.
CREATE TABLE baseline (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    file TEXT NOT NULL UNIQUE,
    stamp TEXT NOT NULL,
    digest TEXT NOT NULL,
    mode INTEGER NOT NULL,
    content BLOB
);
CREATE TRIGGER drop_idle_baseline AFTER DELETE ON sessions
WHEN NOT EXISTS (SELECT 1 FROM holds)
    AND NOT EXISTS (SELECT 1 FROM commands)
    AND NOT EXISTS (SELECT 1 FROM claims WHERE task IS NOT NULL)
BEGIN
    DELETE FROM baseline;
END;

-- The files and folders that sweeps pass over, so that none counts as new once they no longer do.
CREATE TABLE ignored (name TEXT PRIMARY KEY) WITHOUT ROWID;

-- What each server's editor has done to a file.
CREATE TABLE buffers (
    file TEXT NOT NULL,
    server TEXT NOT NULL,
    unsaved TEXT,  -- The fingerprint of its unsaved text.
    saved TEXT,    -- The file's stamp when the editor last saved it.
    PRIMARY KEY (file, server)
) WITHOUT ROWID;
