CREATE TABLE runs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,  -- Its parent.
    path TEXT NOT NULL,  -- Its parent's.
    origin TEXT UNIQUE,  -- The tool call that waits for it.
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    description TEXT NOT NULL,
    mark INTEGER NOT NULL,  -- Where the ledger was when it started.
    phase TEXT,
    round INTEGER,
    log TEXT NOT NULL DEFAULT '[]',  -- The latest lines.
    logged INTEGER NOT NULL DEFAULT 0,
    warning TEXT,
    stop_reason TEXT,
    stalled INTEGER NOT NULL DEFAULT 0,  -- By a budget or an outage, so it goes on with its parent.
    error TEXT,
    created_at REAL NOT NULL,
    updated_at REAL NOT NULL
);
CREATE INDEX runs_by_session ON runs (session_id, number);
CREATE INDEX runs_by_path ON runs (path);
CREATE TRIGGER forget_run AFTER DELETE ON runs
BEGIN
    DELETE FROM budgets WHERE id = old.id;
    DELETE FROM feed WHERE kind = 'run' AND key = old.id;
    INSERT INTO feed (kind, key) VALUES ('run', old.id);
END;

-- What can be large is kept apart from the row that changes with every log line.
CREATE TABLE run_contents (
    run_id TEXT PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
    plan TEXT NOT NULL,
    value TEXT NOT NULL DEFAULT 'null'
);

-- One row for each hook call that has begun.
CREATE TABLE journal (
    run_id TEXT NOT NULL REFERENCES runs (id) ON DELETE CASCADE,
    key TEXT NOT NULL,  -- Its script, its inputs and their occurrence.
    hook TEXT NOT NULL,
    child_id TEXT REFERENCES sessions (id) ON DELETE SET NULL,
    current INTEGER NOT NULL DEFAULT 1,  -- Called since the last mend or retry.
    batch INTEGER,  -- Set when it ends. A script gets its results a batch at a time, lowest first.
    mark INTEGER,  -- For `changed`, where the ledger was.
    failure TEXT,
    value TEXT,
    PRIMARY KEY (run_id, key)
);
CREATE INDEX journal_by_child ON journal (child_id);
