-- What can be searched: each prompt, each reply and each tool call's title. `events` cannot be
-- indexed itself, since its rows are rewritten and end in the middle of words. An `id` is the
-- message's time times 1024, plus a count, so the index gives hits in order of time.
CREATE TABLE messages (
    id        INTEGER PRIMARY KEY,
    session   INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    after_seq INTEGER NOT NULL,
    turn      INTEGER,
    kind      TEXT NOT NULL,
    text      TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX messages_in_order ON messages (session, after_seq);

CREATE VIRTUAL TABLE message_words USING fts5 (
    text, content = messages, content_rowid = id, columnsize = 0,
    tokenize = 'unicode61 remove_diacritics 2'
);
-- Otherwise the words of a deleted message stay in the index until a later merge.
INSERT INTO message_words (message_words, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER index_message AFTER INSERT ON messages BEGIN
    INSERT INTO message_words (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER reindex_message AFTER UPDATE OF text ON messages BEGIN
    INSERT INTO message_words (message_words, rowid, text) VALUES ('delete', old.id, old.text);
    INSERT INTO message_words (rowid, text) VALUES (new.id, new.text);
END;
CREATE TRIGGER unindex_message AFTER DELETE ON messages BEGIN
    INSERT INTO message_words (message_words, rowid, text) VALUES ('delete', old.id, old.text);
END;

-- How far each transcript has been indexed. `reply` is the `after_seq` of the message that text
-- which comes straight after `seq` belongs to.
CREATE TABLE index_cursors (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    seq     INTEGER NOT NULL DEFAULT 0,
    reply   INTEGER,
    is_due  INTEGER NOT NULL DEFAULT 1
) STRICT;
CREATE INDEX due_cursors ON index_cursors (session) WHERE is_due;

INSERT INTO index_cursors (session) SELECT ordinal FROM sessions WHERE NOT deleted;
