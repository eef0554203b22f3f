-- Columns hold what is searched or constrained. The rest of a record is JSON, in `state`.
-- Times are milliseconds since the Unix epoch.

CREATE TABLE meta (
    key   TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT;

-- Small records that are only ever read by their kind and key.
CREATE TABLE notes (
    kind TEXT NOT NULL,
    key  TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (kind, key)
) STRICT;

CREATE TABLE workspaces (
    id    TEXT PRIMARY KEY,
    path  TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL
) STRICT;

CREATE TABLE sessions (
    ordinal     INTEGER PRIMARY KEY AUTOINCREMENT,
    id          TEXT NOT NULL UNIQUE,
    name        TEXT NOT NULL COLLATE NOCASE,
    agent       TEXT NOT NULL,
    placement   TEXT NOT NULL,
    project     TEXT,
    parent      TEXT,
    workspace   TEXT NOT NULL REFERENCES workspaces (id),
    -- Sessions that share the user's own directory each began at a commit of their own.
    base_commit TEXT,
    key         TEXT UNIQUE,
    busy        INTEGER NOT NULL,
    seq         INTEGER NOT NULL DEFAULT 0,
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    -- A removed session is archived too.
    archived_at INTEGER,
    removed_at  INTEGER,
    has_needs   INTEGER NOT NULL DEFAULT 0,
    state       TEXT NOT NULL,
    context     TEXT NOT NULL
) STRICT;
CREATE INDEX sessions_by_name ON sessions (name);
CREATE UNIQUE INDEX one_session_per_name ON sessions (name, placement) WHERE archived_at IS NULL;
CREATE INDEX sessions_by_placement ON sessions (placement);
CREATE INDEX sessions_by_workspace ON sessions (workspace);
CREATE INDEX sessions_by_parent ON sessions (parent) WHERE parent IS NOT NULL;
CREATE INDEX busy_sessions ON sessions (busy) WHERE busy;
CREATE INDEX sessions_with_needs ON sessions (has_needs) WHERE has_needs;

CREATE TABLE turns (
    session   INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number    INTEGER NOT NULL,
    status    TEXT NOT NULL,
    key       TEXT,
    title     TEXT NOT NULL,
    after_seq INTEGER NOT NULL,
    retracted INTEGER NOT NULL DEFAULT 0,
    state     TEXT NOT NULL,
    reply     TEXT,
    PRIMARY KEY (session, number)
) STRICT;
CREATE UNIQUE INDEX turns_by_key ON turns (session, key) WHERE key IS NOT NULL;
CREATE INDEX open_turns ON turns (session, status) WHERE status IN ('queued', 'running');

-- Apart from `turns`, so that a change of state does not rewrite an attachment.
CREATE TABLE prompts (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    turn    INTEGER NOT NULL,
    blocks  TEXT NOT NULL,
    PRIMARY KEY (session, turn)
) STRICT;

CREATE TABLE launches (
    session     INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number      INTEGER NOT NULL,
    turn        INTEGER,
    claimed_at  INTEGER NOT NULL,
    outcome     TEXT,
    resolved_at INTEGER,
    PRIMARY KEY (session, number)
) STRICT, WITHOUT ROWID;

-- A run has ended once it is confirmed gone, or was quarantined and then forgotten.
CREATE TABLE runs (
    session      INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number       INTEGER NOT NULL,
    conversation TEXT,
    ended_at     INTEGER,
    state        TEXT NOT NULL,
    checkpoint   TEXT,
    PRIMARY KEY (session, number)
) STRICT;
CREATE UNIQUE INDEX one_run_per_session ON runs (session) WHERE ended_at IS NULL;
CREATE UNIQUE INDEX one_run_per_conversation ON runs (conversation) WHERE ended_at IS NULL;

CREATE TRIGGER keep_sessions_with_runs BEFORE DELETE ON sessions
WHEN EXISTS (SELECT 1 FROM runs WHERE session = old.ordinal AND ended_at IS NULL)
BEGIN
    SELECT RAISE(ABORT, 'the session has a run that is not confirmed gone');
END;

-- `seq` is the cursor after the event. For `text` and `thought`, `body` is the text itself and
-- spans as many numbers as it has bytes. For other kinds it is the event's JSON.
CREATE TABLE events (
    session   INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq       INTEGER NOT NULL,
    at        INTEGER NOT NULL,
    turn      INTEGER,
    kind      TEXT NOT NULL,
    tool      TEXT,
    first_seq INTEGER,
    body      TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX events_in_order ON events (session, seq);
CREATE INDEX events_by_tool ON events (session, tool, seq) WHERE tool IS NOT NULL;
