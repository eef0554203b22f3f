-- A `tool_output` row is a piece of a running call's output. Its `first_seq` is the call's, and
-- its `tool` is null, so that the call's own row is found without passing over its pieces.
CREATE INDEX tool_output ON events (session, first_seq, seq) WHERE kind = 'tool_output';

DROP INDEX standing_events;
CREATE INDEX standing_events ON events (session, kind, seq)
WHERE kind IN ('plan', 'usage', 'commands', 'options', 'settings');
