-- The folders that agents have made. A revert removes these once they are empty, and no others.
CREATE TABLE new_folders (
    name TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE
) WITHOUT ROWID;
CREATE INDEX new_folders_by_session ON new_folders (session_id);
