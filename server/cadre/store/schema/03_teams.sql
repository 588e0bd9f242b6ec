-- A row outlives its session, so that a name is never given out again.
CREATE TABLE teammates (
    number INTEGER PRIMARY KEY,
    team_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    session_id TEXT NOT NULL UNIQUE,
    UNIQUE (team_id, name)
);

-- Who wrote to whom. The message itself is the inbox row with the same session and id.
CREATE TABLE mail (
    number INTEGER PRIMARY KEY,
    team_id TEXT NOT NULL,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    message_id TEXT NOT NULL,
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    preview TEXT NOT NULL,
    cut INTEGER NOT NULL,
    sent_at REAL NOT NULL,
    UNIQUE (session_id, message_id)
);
CREATE INDEX mail_by_team ON mail (team_id, number);

-- A deleted task leaves its row and subject behind, so that its id is never used again.
CREATE TABLE tasks (
    number INTEGER PRIMARY KEY,
    team_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    status TEXT NOT NULL,
    owner TEXT,
    terms TEXT NOT NULL,
    clock INTEGER NOT NULL,  -- Counts the team's changes. This was the task's latest.
    changed_by TEXT NOT NULL,
    UNIQUE (team_id, id)
);
CREATE INDEX tasks_by_clock ON tasks (team_id, clock);
CREATE INDEX open_tasks ON tasks (team_id) WHERE status IN ('pending', 'in_progress');

-- The tool calls that changed a task, so that one which is run again after a crash does not.
CREATE TABLE task_calls (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    key TEXT NOT NULL,
    task_id TEXT NOT NULL,
    PRIMARY KEY (session_id, key)
) WITHOUT ROWID;

-- The tool calls that showed a member the tasks, and where the team's clock stood.
CREATE TABLE task_looks (
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    clock INTEGER NOT NULL,
    key TEXT NOT NULL,
    PRIMARY KEY (session_id, clock)
) WITHOUT ROWID;

-- The packages below know nothing of teams, so triggers follow what they do to members.

CREATE TRIGGER release_tasks_of_deleted_member BEFORE DELETE ON sessions
BEGIN
    REPLACE INTO feed (kind, key)
    SELECT 'task', team_id || '/' || id FROM tasks
    WHERE team_id = coalesce((SELECT team_id FROM teammates WHERE session_id = old.id), old.id);

    REPLACE INTO feed (kind, key) SELECT 'team', team_id FROM teammates WHERE session_id = old.id;

    UPDATE tasks SET
        status = 'pending', owner = NULL, revision = revision + 1, changed_by = 'user',
        clock = (SELECT max(clock) + 1 FROM tasks AS other WHERE other.team_id = tasks.team_id)
    WHERE status = 'in_progress'
        AND (team_id, owner) = (SELECT team_id, name FROM teammates WHERE session_id = old.id);
END;

CREATE TRIGGER unflag_tasks_of_woken_owner AFTER INSERT ON holds
BEGIN
    REPLACE INTO feed (kind, key)
    SELECT 'task', team_id || '/' || id FROM teammates CROSS JOIN tasks USING (team_id)
    WHERE session_id = new.id AND owner = name AND status = 'in_progress';
END;

CREATE TRIGGER announce_delivered_mail AFTER UPDATE OF data ON inbox
BEGIN
    REPLACE INTO feed (kind, key)
    SELECT 'team', team_id FROM mail
    WHERE session_id = new.session_id AND message_id = new.message_id;
END;
