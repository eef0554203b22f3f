//! Copying messages from the transcripts into the search index, a slice at a time.
//!
//! A commit only marks its session as due, so neither streaming nor a turn's end waits for this.

use rusqlite::{Connection, OptionalExtension, Row, params};

use super::{commit::execute, failure::Fallible, search::searchable};
use crate::model::{HitKind, head, limits, tail, word};

/// A slice ends with the row that uses this up. Other writes wait for it: a few milliseconds.
const SLICE_BYTES: usize = 128 * 1024;
/// What a row counts as besides its size.
const ROW_BYTES: usize = 256;
/// Ids for the messages of one millisecond.
pub const IDS_PER_MILLISECOND: i64 = 1024;
/// The kinds of event that can come in the middle of a reply without ending it.
const BESIDE_REPLIES: [&str; 8] =
    ["usage", "plan", "commands", "options", "settings", "diagnostic", "raw", "tool_output"];

pub fn mark_due(db: &Connection, session: i64) -> Fallible<()> {
    let sql = "INSERT INTO index_cursors (session) VALUES (?)
               ON CONFLICT DO UPDATE SET is_due = 1 WHERE NOT is_due";
    execute(db, sql, [session]).map(drop)
}

pub fn is_behind(db: &Connection) -> Fallible<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM index_cursors WHERE is_due")?.exists([])?)
}

/// Indexes some of what is due, newest session first. Returns whether more is left.
pub fn index_slice(db: &Connection) -> Fallible<bool> {
    let sql = "SELECT session, seq, reply FROM index_cursors WHERE is_due ORDER BY session DESC";
    let mut room = SLICE_BYTES;
    while room > 0 {
        let cursor = |row: &Row<'_>| Ok((row.get(0)?, row.get(1)?, row.get(2)?));
        let due = db.prepare_cached(sql)?.query_row([], cursor).optional()?;
        let Some((session, seq, reply)) = due else { return Ok(false) };
        Indexer::resume(db, session, seq, reply)?.run(&mut room)?;
    }
    is_behind(db)
}

struct Message {
    after_seq: u64,
    at: i64,
    turn: Option<u32>,
    kind: HitKind,
    text: String,
}

struct Indexer<'a> {
    db: &'a Connection,
    session: i64,
    seq: u64,
    /// The reply that more text may yet be added to.
    reply: Option<Message>,
}

impl<'a> Indexer<'a> {
    fn resume(db: &'a Connection, session: i64, seq: u64, reply: Option<u64>) -> Fallible<Self> {
        let sql =
            "SELECT after_seq, id, turn, text FROM messages WHERE session = ? AND after_seq = ?";
        let message = |row: &Row<'_>| {
            Ok(Message {
                after_seq: row.get(0)?,
                at: row.get::<_, i64>(1)? / IDS_PER_MILLISECOND,
                turn: row.get(2)?,
                kind: HitKind::Reply,
                text: row.get(3)?,
            })
        };
        let reply =
            db.prepare_cached(sql)?.query_row(params![session, reply], message).optional()?;
        Ok(Self { db, session, seq, reply })
    }

    fn run(mut self, room: &mut usize) -> Fallible<()> {
        // Format 1 gave prompts and tool calls the kind `json`.
        let sql = "SELECT seq, at, turn, kind, octet_length(body) AS bytes,
                       iif(tool IS NULL, NULL, first_seq) AS call_seq,
                       CASE WHEN kind = 'text' THEN body
                            WHEN kind NOT IN ('prompt', 'tool', 'json') OR NOT json_valid(body) THEN NULL
                            WHEN tool IS NOT NULL THEN substr(body ->> '$.tool.title', 1, ?3)
                            WHEN body ->> '$.kind' = 'prompt' THEN substr(body ->> '$.text', 1, ?3)
                       END AS text
                   FROM events WHERE session = ?1 AND seq > ?2 ORDER BY seq";
        let mut select = self.db.prepare_cached(sql)?;
        let mut rows = select.query(params![self.session, self.seq, limits::SEARCHED_BYTES])?;
        *room = room.saturating_sub(ROW_BYTES).max(1);
        while *room > 0
            && let Some(row) = rows.next()?
        {
            *room = room.saturating_sub(ROW_BYTES + row.get::<_, usize>("bytes")?);
            self.take(row)?;
        }
        self.reply.iter().try_for_each(|reply| self.put(reply))?;
        let sql = "UPDATE index_cursors SET seq = ?, reply = ?, is_due = ? WHERE session = ?";
        let reply = self.reply.map(|reply| reply.after_seq);
        execute(self.db, sql, params![self.seq, reply, *room == 0, self.session]).map(drop)
    }

    fn take(&mut self, row: &Row<'_>) -> Fallible<()> {
        let (seq, kind): (u64, String) = (row.get("seq")?, row.get("kind")?);
        let call_seq: Option<u64> = row.get("call_seq")?;
        // A damaged row is passed over, or it would hold up every session's indexing.
        let text = row.get::<_, Option<String>>("text").ok().flatten();
        let (at, turn) = (row.get("at")?, row.get("turn")?);
        let message = |after_seq, kind, text| Message { after_seq, at, turn, kind, text };
        let last = std::mem::replace(&mut self.seq, seq);
        if let Some(text) = text.as_deref().filter(|_| kind == "text") {
            // The row may have grown since its start was read.
            let unread = tail(text, usize::try_from(seq - last).unwrap_or(usize::MAX));
            let start = seq - unread.len() as u64;
            // A gap is a tool call's row, which moves to the end each time that the call changes.
            if start != last {
                self.end_reply()?;
            }
            let reply =
                self.reply.get_or_insert_with(|| message(start, HitKind::Reply, String::new()));
            let room = limits::SEARCHED_BYTES.saturating_sub(reply.text.len());
            reply.text += &searchable(head(unread, room));
            return Ok(());
        }
        let is_beside =
            BESIDE_REPLIES.contains(&kind.as_str()) || call_seq.is_some_and(|it| it < seq);
        if !is_beside || seq != last + 1 {
            self.end_reply()?;
        }
        let Some(text) = text else { return Ok(()) };
        let text = searchable(head(&text, limits::SEARCHED_BYTES));
        self.put(&match call_seq {
            Some(first) => message(first.saturating_sub(1), HitKind::Tool, text),
            None => message(seq - 1, HitKind::Prompt, text),
        })
    }

    fn end_reply(&mut self) -> Fallible<()> {
        self.reply.take().map_or(Ok(()), |reply| self.put(&reply))
    }

    /// Adds the message, or brings its text up to date.
    fn put(&self, message: &Message) -> Fallible<()> {
        let Message { after_seq, at, turn, kind, text } = message;
        let sql = "INSERT INTO messages (id, session, after_seq, turn, kind, text) VALUES (?, ?, ?, ?, ?, ?)
                   ON CONFLICT (session, after_seq) DO UPDATE SET text = excluded.text
                   WHERE text <> excluded.text";
        let values = params![self.free_id(*at)?, self.session, after_seq, turn, word(kind), text];
        execute(self.db, sql, values).map(drop)
    }

    /// The next id of that millisecond, or else of the first later one that has any left.
    fn free_id(&self, at: i64) -> Fallible<i64> {
        let sql = "SELECT coalesce(max(id) + 1, ?1) FROM messages WHERE id >= ?1 AND id < ?2";
        let mut first = at.max(0) * IDS_PER_MILLISECOND;
        loop {
            let end = first + IDS_PER_MILLISECOND;
            match self.db.prepare_cached(sql)?.query_row([first, end], |row| row.get(0))? {
                id if id < end => return Ok(id),
                _ => first = end,
            }
        }
    }
}
