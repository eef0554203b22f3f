-- `events.kind` is now the event's own kind. Format 1 had `json` for all but text and thoughts.
-- Old tool calls and prompts keep `json`: they are the bulk of a database, rewriting them would
-- take as much disk space again, and nothing searches for them by kind. So does a damaged event.
UPDATE events SET kind = body ->> '$.kind'
WHERE kind = 'json' AND tool IS NULL
  AND iif(json_valid(body), body ->> '$.kind', NULL) NOT IN ('prompt', 'text', 'thought');

CREATE INDEX standing_events ON events (session, kind, seq)
WHERE kind IN ('plan', 'usage', 'commands', 'options');

-- The session has been deleted, and its rows are being removed in slices. No query returns it.
ALTER TABLE sessions ADD COLUMN deleted INTEGER NOT NULL DEFAULT 0;
CREATE INDEX deleted_sessions ON sessions (deleted) WHERE deleted;
